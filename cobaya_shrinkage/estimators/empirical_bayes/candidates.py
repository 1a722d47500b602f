"""The families of targets that apply to a request."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import linalg

from cobaya_shrinkage.estimators.empirical_bayes.coherent import (
    beside_amplitude,
    given_shapes,
    learned_factors,
    smooth_factors,
    smooth_shapes,
)
from cobaya_shrinkage.estimators.empirical_bayes.constraints import unconstrained
from cobaya_shrinkage.estimators.empirical_bayes.effects import (
    Widths,
    adjustments,
    amplitude_effect,
    link_effects,
    regression_effects,
    unit_effects,
    variance_effects,
)
from cobaya_shrinkage.estimators.empirical_bayes.parts import Parts
from cobaya_shrinkage.estimators.empirical_bayes.scatter import Scatter
from cobaya_shrinkage.estimators.empirical_bayes.target_family import Family, whiten
from cobaya_shrinkage.estimators.empirical_bayes.twins import without_twins
from cobaya_shrinkage.statistics.physical import NO_PHYSICS, NoTargetError
from cobaya_shrinkage.statistics.scoring import SINGULAR
from cobaya_shrinkage.support.arrays import Array
from cobaya_shrinkage.support.linalg import NotPositiveDefiniteError, cholesky

LEAST_MOCKS = 6
# How far a physical covariance, a covariance that the user brings, and a power law are off.
PHYSICAL = Widths(smooth=0.005, neighbour=0.008, across=0.004, minor=0.003)
GIVEN = Widths(smooth=0.03, neighbour=0.04, across=0.015, minor=0.015)
GENERIC = Widths(smooth=0.1, neighbour=0.15, across=0.07, minor=0.03)
# Beside strong coherent modes, what is left is expected to be plain.
BESIDE_MODES = Widths(smooth=0.03, neighbour=0.03, across=0.015, minor=0.008)
# The prior medians of κ/d, and the log of the prior odds on a physical or given covariance.
PHYSICAL_KAPPA, GENERIC_KAPPA = 200.0, 20.0
PHYSICAL_ODDS = 3.0
# The correlation that one coherent term is expected to put between distant bins.
_COHERENCE = 0.01
# Up to this many generic columns of a joint vector are each regressed on all the others.
_FEW = 12


def _generic_parts(scatter: Scatter) -> Parts:
    """Return free power laws, with all that the mocks may add to them."""
    own = unit_effects(scatter) + variance_effects(scatter, GENERIC)
    own += link_effects(scatter.segments, GENERIC)
    return Parts(own) + smooth_shapes(scatter, scatter.level, _COHERENCE)


def physical_family(scatter: Scatter) -> Family:
    """Return the family around the statistic's own covariance. Other blocks get generic parts.

    Raises
    ------
    NoTargetError
    """
    d, first = len(scatter.sigma), scatter.n_modelled
    modelled = scatter.part(slice(first))
    assert modelled.bins is not None
    fit = modelled.bins.physical(modelled.mocks)
    try:
        root = cholesky(fit.covariance)
    except NotPositiveDefiniteError:
        raise NoTargetError(SINGULAR) from None
    shapes = whiten(root, fit.coherent)
    parts = adjustments(modelled.segments, PHYSICAL)
    parts += given_shapes(shapes, [True] * shapes.shape[1], 0.35, 0.2)
    kappa = PHYSICAL_KAPPA
    if first < d:
        rest = scatter.part(slice(first, d))
        root, kappa = linalg.block_diag(root, np.diag(rest.level)), GENERIC_KAPPA
        parts = parts.placed(0, d) + _generic_parts(rest).placed(first, d)
        if d - first <= _FEW:
            parts += Parts(regression_effects(modelled.segments, d))
        elif rest.signal.any():
            # The two parts may share their amplitude.
            own = rest.signal / rest.level
            common = np.r_[shapes[:, 0], own / np.linalg.norm(own) * np.linalg.norm(shapes[:, 0])]
            parts += given_shapes(common[:, None] / 2, [True], 0.7, 0.5)
    # Its amplitude is fitted again, and counted there.
    counts = fit.n_fitted - 1, shapes.shape[1], fit.n_shaping
    return Family(fit.model.name, scatter, root, parts, kappa, PHYSICAL_ODDS, *counts)


def given_families(
    name: str, scatter: Scatter, root: Array, kappa: float = PHYSICAL_KAPPA
) -> Iterator[Family]:
    """Yield a covariance, by its factor, with only its amplitude free and then with corrections."""
    root = root * np.sqrt(np.mean(whiten(root, scatter.contrasts) ** 2))
    alone = Parts([amplitude_effect(len(root))])
    yield Family(name, scatter, root, alone, kappa, PHYSICAL_ODDS)
    parts = adjustments(scatter.segments, GIVEN) + smooth_shapes(scatter, root, _COHERENCE)
    yield Family(f"adjusted {name}", scatter, root, parts, kappa, PHYSICAL_ODDS)


def empirical_families(scatter: Scatter) -> Iterator[Family]:
    """Yield the families that take all their structure from the mocks."""
    level, units = scatter.level, unit_effects(scatter)
    yield Family("generic", scatter, level, _generic_parts(scatter), GENERIC_KAPPA)
    if scatter.bins is not None:
        narrow, left = beside_amplitude(scatter)
        own = units + variance_effects(scatter, BESIDE_MODES)
        own += link_effects(scatter.segments, BESIDE_MODES)
        own += smooth_factors(scatter, narrow, left)
        yield Family("modes", scatter, narrow, Parts(own), GENERIC_KAPPA)
    if factors := learned_factors(whiten(level, scatter.contrasts)):
        yield Family("factors", scatter, level, Parts(units + factors), GENERIC_KAPPA)
    if scatter.bins is None:
        # Nothing says that these columns share a unit, so this family counts only if the mocks
        # look as if they did.
        common = np.full(len(level), np.sqrt(np.mean(level**2)))
        factors = learned_factors(whiten(common, scatter.contrasts))
        parts = Parts([amplitude_effect(len(level)), *factors])
        yield Family(
            "isotropic",
            scatter,
            common,
            parts + smooth_shapes(scatter, common, _COHERENCE),
            GENERIC_KAPPA,
        )


def diagonal_family(scatter: Scatter) -> Family:
    """Return the last resort: the sample variances, with only their amplitude free."""
    return Family(
        "diagonal", scatter, scatter.sigma, Parts([amplitude_effect(len(scatter.sigma))]), 1.0
    )


def _built_in(scatter: Scatter, target: str | Array | None, notes: list[str]) -> Iterator[Family]:
    named = target if isinstance(target, str) else None
    if scatter.n_modelled and named != "empirical":
        try:
            yield physical_family(scatter)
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
        yield from given_families("user", scatter, cholesky(scatter.sorted(target)))
    elif target == "gaussian" and not scatter.n_modelled:
        raise ValueError(NO_PHYSICS)
    if (departures := without_twins(scatter)) is not None:
        for family in _built_in(departures, target, []):
            yield replace(family, name=f"{family.name} of twins")
    yield from _built_in(scatter, target, notes)
