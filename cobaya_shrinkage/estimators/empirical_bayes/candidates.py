"""The families of targets that apply to a request."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import linalg

from cobaya_shrinkage.estimators.empirical_bayes import effects
from cobaya_shrinkage.estimators.empirical_bayes.effects import Widths
from cobaya_shrinkage.estimators.empirical_bayes.scatter import Scatter
from cobaya_shrinkage.estimators.empirical_bayes.target_family import Family, whiten
from cobaya_shrinkage.estimators.empirical_bayes.transforms import unconstrained, without_twins
from cobaya_shrinkage.statistics.physical import NO_PHYSICS, NoTargetError
from cobaya_shrinkage.statistics.scoring import SINGULAR
from cobaya_shrinkage.support.arrays import Array
from cobaya_shrinkage.support.linalg import NotPositiveDefiniteError, cholesky

# How far a physical covariance, a covariance that the user brings, and a power law are off.
PHYSICAL = Widths(smooth=0.005, neighbour=0.008, across=0.004, minor=0.003)
GIVEN = Widths(smooth=0.03, neighbour=0.04, across=0.015, minor=0.015)
GENERIC = Widths(smooth=0.1, neighbour=0.15, across=0.07, minor=0.03)
# Beside strong coherent modes, what is left is expected to be plain.
BESIDE_MODES = Widths(smooth=0.03, neighbour=0.03, across=0.015, minor=0.008)
# Filters and cuts of a map change a physical covariance from one bin to the next.
ADJUSTED = Widths(smooth=0.03, neighbour=0.01, across=0.015, minor=0.05)
# The prior medians of κ/d, and the log of the prior odds on a physical or given covariance.
PHYSICAL_KAPPA, GENERIC_KAPPA = 200.0, 20.0
PHYSICAL_ODDS, ADJUSTED_ODDS = 3.0, 1.0
# Theory's modes are trusted, unless the covariance is `adjustable` and the mocks plainly object.
_ADJUSTABLE_ALARMS = 0.01
# Up to this many generic columns of a joint vector are each regressed on all the others.
_FEW = 12


def physical_families(scatter: Scatter) -> Iterator[Family]:
    """Yield the families around the statistic's own covariance.

    Raises
    ------
    NoTargetError
    """
    modelled = scatter.part(slice(scatter.n_modelled))
    assert modelled.bins is not None
    fit = modelled.bins.physical(modelled.mocks)
    try:
        root = cholesky(fit.covariance)
    except NotPositiveDefiniteError:
        raise NoTargetError(SINGULAR) from None
    shapes, own = whiten(root, fit.coherent), effects.adjustments(modelled.segments, PHYSICAL)
    # Its amplitude is fitted again, and counted there.
    counts = fit.n_fitted - 1, shapes.shape[1], fit.n_shaping
    family = Family(fit.model.name, scatter, root, own, PHYSICAL_KAPPA, PHYSICAL_ODDS, *counts)
    family = family.with_shapes(shapes, shapes.shape[1], common=0.35, own=0.2)
    family = replace(family, alarms=_ADJUSTABLE_ALARMS * fit.model.adjustable)
    yield _with_other_blocks(family, modelled, shapes[:, 0])
    if fit.model.adjustable:
        own = effects.adjustments(modelled.segments, ADJUSTED)
        own += effects.reshaped_mode(modelled.segments, root, shapes, len(scatter.sigma))
        name = f"adjusted {family.name}"
        family = Family(name, scatter, root, own, GENERIC_KAPPA, ADJUSTED_ODDS, family.n_fitted)
        yield _with_other_blocks(family, modelled, shapes[:, 0])


def _with_other_blocks(family: Family, modelled: Scatter, amplitude: Array) -> Family:
    """Return a family of the `modelled` columns, with the others taken as generic."""
    scatter, d, first = family.scatter, len(family.scatter.sigma), len(amplitude)
    if first == d:
        return family
    rest = scatter.part(slice(first, d))
    family = family.with_shapes(*effects.smooth_shapes(rest, rest.level), first=first)
    more = [replace(effect, first=first) for effect in effects.power_law_effects(rest, GENERIC)]
    if d - first <= _FEW:
        more += effects.regression_effects(modelled.segments, d)
    elif rest.signal.any():
        # The two parts may share their amplitude.
        mean = rest.signal / rest.level
        both = np.r_[amplitude, mean / np.linalg.norm(mean) * np.linalg.norm(amplitude)]
        family = family.with_shapes(both[:, None] / 2, 1)
    root = linalg.block_diag(family.root, np.diag(rest.level))
    more = [*family.effects, *more]
    return replace(family, root=root, effects=more, kappa=GENERIC_KAPPA, alarms=1.0)


def _with_smooth_shapes(family: Family) -> Family:
    return family.with_shapes(*effects.smooth_shapes(family.scatter, family.root))


def given_families(
    name: str, scatter: Scatter, covariance: Array, kappa: float
) -> Iterator[Family]:
    """Yield a covariance with only its amplitude free, and then with corrections."""
    root = cholesky(scatter.sorted(covariance))
    root *= np.sqrt(np.mean(whiten(root, scatter.contrasts) ** 2))
    yield Family(name, scatter, root, [effects.amplitude_effect(len(root))], kappa, PHYSICAL_ODDS)
    own = effects.adjustments(scatter.segments, GIVEN)
    yield _with_smooth_shapes(Family(f"adjusted {name}", scatter, root, own, kappa, PHYSICAL_ODDS))


def empirical_families(scatter: Scatter) -> Iterator[Family]:
    """Yield the families that take all their structure from the mocks."""
    level, own = scatter.level, effects.power_law_effects(scatter, GENERIC)
    yield _with_smooth_shapes(Family("generic", scatter, level, own, GENERIC_KAPPA))
    if scatter.bins is not None:
        narrow, left = effects.beside_amplitude(scatter)
        own = effects.power_law_effects(scatter, BESIDE_MODES)
        own += effects.smooth_factors(scatter, narrow, left)
        yield Family("modes", scatter, narrow, own, GENERIC_KAPPA)
    if own := effects.learned_factors(whiten(level, scatter.contrasts)):
        yield Family("factors", scatter, level, [effects.unit_effect(scatter), *own], GENERIC_KAPPA)
    if scatter.bins is None:
        # Nothing says that these columns share a unit, so this family counts only if the mocks
        # look as if they did.
        common = np.full(len(level), np.sqrt(np.mean(level**2)))
        own = [effects.amplitude_effect(len(level))]
        own += effects.learned_factors(whiten(common, scatter.contrasts))
        yield _with_smooth_shapes(Family("isotropic", scatter, common, own, GENERIC_KAPPA))


def diagonal_family(scatter: Scatter) -> Family:
    """Return the last resort: the sample variances, with only their amplitude free."""
    own = [effects.amplitude_effect(len(scatter.sigma))]
    return Family("diagonal", scatter, scatter.sigma, own, kappa=1.0)


def _built_in(scatter: Scatter, target: str | Array | None, notes: list[str]) -> Iterator[Family]:
    named = target if isinstance(target, str) else None
    if scatter.n_modelled and named != "empirical":
        try:
            yield from physical_families(scatter)
            if named == "gaussian":
                return
        except NoTargetError as error:
            notes.append(f"The physical target does not apply: {error}.")
    yield from empirical_families(unconstrained(scatter))


def candidate_families(
    scatter: Scatter, target: str | Array | None, notes: list[str]
) -> Iterator[Family]:
    """Yield the families that `target` allows, the likeliest first, and note any left out."""
    if isinstance(target, np.ndarray):
        yield from given_families("user", scatter, target, PHYSICAL_KAPPA)
    elif target == "gaussian" and not scatter.n_modelled:
        raise ValueError(NO_PHYSICS)
    if (departures := without_twins(scatter)) is not None:
        for family in _built_in(departures, target, []):
            yield replace(family, name=f"{family.name} of twins")
    yield from _built_in(scatter, target, notes)
