"""Cross-validation: how well a family predicts held-out mocks, and the mending of its error bars.

A small error in many correlations adds up along a smooth direction, and those are the directions
that parameters move along. So the family is fitted again without each fold of the mocks, and the
held-out mocks measure the true scatter: over all directions, and of the best fit along each one.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy import linalg, special

from cobaya_shrinkage.estimators.empirical_bayes.directions import Directions
from cobaya_shrinkage.estimators.empirical_bayes.evidence import Evidence
from cobaya_shrinkage.estimators.empirical_bayes.search import FittedTarget, fit_family
from cobaya_shrinkage.estimators.empirical_bayes.target_family import (
    Family,
    colour,
    log_determinant,
    student_cost,
    whiten,
)
from cobaya_shrinkage.support.arrays import Array

FOLDS = 6
# The prior scatter of a direction's log variance around a target that fits well, and the share of
# the fit's expected squared loss that is added to it in quadrature.
DIRECTION_DOUBT, LOSS_DOUBT = 0.1, 0.3
# The most that this scatter can be, and the part of it that all of a model's directions share.
_MOST_DOUBT, _SHARED = 1.0, 0.4
# Below this ratio of its variance to that of independent bins, no mode dominates a direction.
_DOMINATED = 1.05
# The power of the expected misfit that widens all errors: too tight does more harm than too wide.
MARGIN = 0.25
# A direction is dropped if less than this share of its length is new.
_DEGENERATE = 1e-4
# From this many mocks, a fit hardly moves when a fold is left out, and is not made again. With over
# this many fitted numbers a mock it still matters along its modes, and a few steps forget the fold.
_MANY, _RICH, _FEW_STEPS = 90, 0.1, 2
# A family whose evidence is this far behind another's would get a weight below 10⁻⁵.
_HOPELESS = 12.0


@dataclass(frozen=True, eq=False)
class Calibrated:
    """A fit, and what the held-out mocks say of it.

    Attributes
    ----------
    fit : FittedTarget
    score : float
        The log density of the held-out mocks, at their own best scale, less a constant that all
        families share, and with the family's prior odds.
    held_out_scale : float
        The held-out χ²/d.
    directions : ndarray, shape (d, p)
        Whitened by the family's root, and orthonormal under the fit's precision.
    n_joint : int
        How many of the first of them are fitted together.
    errors : ndarray, shape (p, m)
        The held-out mocks' best fits along them.
    """

    fit: FittedTarget
    score: float
    held_out_scale: float
    directions: Array
    n_joint: int
    errors: Array

    @property
    def family(self) -> Family:
        """The family that was fitted."""
        return self.fit.evidence.family

    @property
    def misfit(self) -> float:
        """The posterior's own estimate of the relative variance of C in one direction."""
        d, m = self.fit.evidence.contrasts.shape
        return (d + 1) / (self.fit.kappa + m + d + 1)

    @property
    def scale(self) -> float:
        """The factor on the whole covariance."""
        return self.held_out_scale * (1 - self.misfit) ** -MARGIN

    @property
    def loss(self) -> float:
        """The loss that the fit expects of itself, against the true covariance."""
        d, m = self.fit.evidence.contrasts.shape
        return np.sqrt(d * self.misfit + 2 * (self.family.n_fitted + self.fit.n_fitted) / m)

    def _doubt(self, among: int) -> float:
        """Return the prior scatter of a log variance, for one of this many directions."""
        # What a target gets wrong gathers in the few smoothest directions, which share it.
        shared = (LOSS_DOUBT * self.loss**2) ** 2 * 2 / max(among, 2)
        return (1 / (DIRECTION_DOUBT**2 + self.misfit + shared) + _MOST_DOUBT**-2) ** -0.5

    @cached_property
    def stretch(self) -> Array:
        """The (p, p) further factor on the covariance of the best fit along the directions."""
        fit, errors, joint = self.fit, self.errors, self.n_joint
        m = fit.evidence.m
        if m >= _MANY and fit.n_fitted > _RICH * m and not self.family.n_known:
            refit = partial(fit_family, self.family, start=fit, steps=_FEW_STEPS)
            errors = _held_out(fit, self.directions, refit)[0]
        errors = errors / np.sqrt(self.held_out_scale)
        others = [shrunk_covariance(row[None], self._doubt(len(errors))) for row in errors[joint:]]
        first = self._along_modes(errors[:joint])
        rest = shrunk_covariance(np.linalg.solve(first, errors[:joint]), self._doubt(joint))
        return linalg.block_diag(first @ rest @ first, *others)

    def _along_modes(self, errors: Array) -> Array:
        """Return the (p, p) factor on σ of the combination that coherent modes dominate most.

        The estimate's error gathers there. It is singled out beforehand, so all m errors measure
        it, and it is doubted as far as the modes dominate it.
        """
        p, m = errors.shape
        plain = self.directions[:, :p] * np.exp(-self.fit.fields.scale)[:, None]
        strengths, axes = np.linalg.eigh(plain.T @ plain)
        if p == 1 or strengths[-1] < _DOMINATED:
            return np.eye(p)
        axis, doubt = axes[:, -1], self._doubt(p) * (1 - 1 / strengths[-1])
        log_variance = np.dot(*_posterior(np.mean((axis @ errors) ** 2), m, doubt, 0.0))
        return np.eye(p) + np.expm1(log_variance / 2) * np.outer(axis, axis)

    def covariance(self) -> Array:
        """Return the calibrated mean covariance, for the user's own columns."""
        # A mode whose shape has q fitted numbers scatters 1 + q/m times more than it seems to. The
        # folds cannot show that for theory's shapes, which they do not fit again.
        modes = (self.family.shapes * np.exp(self.fit.fields.amplitude))[:, : self.family.n_known]
        modes *= np.sqrt(self.family.n_shaping / self.fit.evidence.m)
        factor = colour(self.family.root, np.hstack([self.fit.root(), modes]))
        directions = colour(self.family.root, self.directions)
        covariance = factor @ factor.T
        covariance += directions @ (self.stretch - np.eye(len(self.stretch))) @ directions.T
        covariance *= self.scale
        return self.family.scatter.restore(covariance)


def _independent(white: Array) -> list[int]:
    """Return the columns that add a direction to those before them."""
    kept: list[int] = []
    basis = white[:, :0]
    for index, column in enumerate(white.T):
        new = column - basis @ (basis.T @ column)
        if np.linalg.norm(new) > _DEGENERATE * np.linalg.norm(column):
            kept.append(index)
            basis = np.column_stack([basis, new / np.linalg.norm(new)])
    return kept


def _posterior(measured: Array, count: float, doubt: float, centre: float) -> tuple[Array, Array]:
    """Return grids of ln σ² and their weights, for variances `measured` on `count` errors each.

    The prior is a Student t of scale `doubt`, whose tails let a clear failure be mended in full.
    """
    seen = np.log(measured)
    logs = np.linspace(np.minimum(seen, centre) - 3, np.maximum(seen, centre) + 3, 401)
    cost = count / 2 * (logs + np.exp(seen - logs)) + student_cost((logs - centre) / doubt)
    return logs, special.softmax(-cost, axis=0)


def shrunk_covariance(errors: Array, doubt: float) -> Array:
    """Return the covariance of (p, m) errors, shrunk to the identity where they allow it.

    Only its eigenvalues are changed, so a rotation of the errors just rotates it. They scatter as
    variances of 2m/(p + 1) errors would, about a level that all mp errors measure. Each σ is its
    posterior mean.
    """
    p, m = errors.shape
    values, vectors = np.linalg.eigh(errors @ errors.T / m)
    level = np.dot(*_posterior(values.mean(), m * p, _SHARED * doubt, 0.0)) if p > 1 else 0.0
    # As p nears m the smallest fall to zero whatever the truth, so they are not believed.
    values = np.maximum(values, min((p - 1) / m, 1) * np.exp(min(level, 0)))
    logs, weights = _posterior(values, 2 * m / (p + 1), doubt, level)
    return vectors * np.sum(weights * np.exp(logs / 2), axis=0) ** 2 @ vectors.T


def _held_out(
    fit: FittedTarget, directions: Array, refit: Callable[[Array], FittedTarget]
) -> tuple[Array, float, float]:
    """Test each fold of the mocks on a `refit` to the others.

    Returns the (p, m) errors of their best fits along the (d, p) `directions`, and their sums of
    χ² and of ln|C|/2.
    """
    contrasts, p = fit.evidence.contrasts, directions.shape[1]
    fold = np.arange(fit.evidence.m) % FOLDS
    errors, chi_squared, log_volumes = np.empty((p, fold.size)), 0.0, 0.0
    for held_out in fold == np.unique(fold)[:, None]:
        trained = refit(contrasts[:, ~held_out])
        white, log_volume = trained.whiten(np.column_stack([directions, contrasts[:, held_out]]))
        along, residuals = np.hsplit(white, [p])
        # In units of the whole fit's errors: a fold's own are noisy, which would inflate the pulls.
        errors[:, held_out] = np.linalg.solve(along.T @ along, along.T @ residuals)
        chi_squared += np.sum(residuals**2)
        log_volumes += log_volume * held_out.sum()
    return errors, chi_squared, log_volumes


def calibrate(
    family: Family,
    wanted: Directions,
    rivals: Sequence[Calibrated],
    tick: Callable[[], object],
) -> Calibrated | None:
    """Fit a family to all the mocks, and test it on each fold after a fit to the others.

    Parameters
    ----------
    family : Family
    wanted : Directions
    rivals : sequence of Calibrated
        The families tested so far.
    tick : callable
        Called after each fit.

    Returns
    -------
    Calibrated or None
        None if the family fell too far behind a rival to earn any weight.

    Raises
    ------
    FitError
    """
    contrasts = whiten(family.root, family.scatter.contrasts)
    d, m = contrasts.shape
    # A rival's fitted numbers count twice against it, so that a doubtful case is still tested.
    bars = [rival.fit.merit - rival.fit.n_fitted - rival.family.n_fitted for rival in rivals]
    least = max(bars, default=-np.inf) - _HOPELESS
    fit = fit_family(family, contrasts, least=least)
    tick()
    if fit.merit < least:
        return None
    directions = whiten(family.root, family.scatter.transform @ wanted.vectors)
    white = fit.whiten(directions)[0]
    kept = _independent(white)
    directions = directions[:, kept] @ np.linalg.inv(np.linalg.qr(white[:, kept], mode="r"))

    def refit(subset: Array) -> FittedTarget:
        tick()
        if m < _MANY:
            return fit_family(family, subset, fit)
        return replace(fit, evidence=Evidence(family, subset))

    errors, chi_squared, log_volumes = _held_out(fit, directions, refit)
    # Each number that was fitted to a held-out mock too flatters ln L by 1/m, and χ² by 2/m.
    scale = (chi_squared + 2 * (family.n_fitted + (fit.n_fitted if m >= _MANY else 0))) / (m * d)
    log_volumes += m * log_determinant(family.root)
    score = family.log_odds - log_volumes - m * d / 2 * np.log(scale)
    n_joint = sum(index < wanted.n_joint for index in kept)
    return Calibrated(fit, score, scale, directions, n_joint, errors)
