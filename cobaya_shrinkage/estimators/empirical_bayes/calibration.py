"""Cross-validation: how well a family predicts held-out mocks, and the mending of its error bars.

A small error in many correlations adds up along a smooth direction, and those are the directions
that parameters move along. So the family is fitted again without each fold of the mocks, and the
held-out mocks measure the true scatter: over all directions, and of the best fit along each one.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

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
# The power of the expected misfit that widens all errors: too tight does more harm than too wide.
MARGIN = 0.25
# A direction is dropped if less than this share of its length is new.
_DEGENERATE = 1e-4
# From this many mocks, a fit hardly moves when a fold is left out, and is not made again.
_MANY = 90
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
    scale : float
        The factor on the whole covariance.
    directions : ndarray, shape (d, p)
        Whitened by the family's root, and orthonormal under the fit's precision.
    stretch : ndarray, shape (p, p)
        The further factor on the covariance of the best fit along them.
    loss : float
        The loss that the fit expects of itself, against the true covariance.
    """

    fit: FittedTarget
    score: float
    scale: float
    directions: Array
    stretch: Array
    loss: float

    @property
    def family(self) -> Family:
        """The family that was fitted."""
        return self.fit.evidence.family

    def covariance(self) -> Array:
        """Return the calibrated mean covariance, for the user's own columns."""
        factor = colour(self.family.root, self.fit.root())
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


def shrunk_covariance(errors: Array, doubt: Array, n_joint: int) -> Array:
    """Return the covariance of (p, m) errors, shrunk to the identity where they allow it.

    Each σ is its posterior mean, under a Student-t prior of scale `doubt` on ln σ², whose
    tails let a clear failure be mended in full. The first `n_joint` rows keep a share of their
    correlations.
    """
    m = errors.shape[1]
    measured = errors @ errors.T / m
    variances = measured.diagonal()
    centre = np.log(variances)
    logs = np.linspace(np.minimum(centre, 0) - 3, np.maximum(centre, 0) + 3, 401)
    log_posterior = -m / 2 * (logs + variances * np.exp(-logs))
    log_posterior -= student_cost(logs / doubt)
    weights = np.exp(log_posterior - log_posterior.max(axis=0))
    sigma = np.average(np.exp(logs / 2), weights=weights, axis=0)
    correlation = np.eye(len(sigma))
    joint = np.s_[:n_joint, :n_joint]
    share = 1 / (1 + max(n_joint, 2) / (m * doubt[0] ** 2))
    correlation[joint] *= 1 - share
    correlation[joint] += share * (measured / np.sqrt(np.outer(variances, variances)))[joint]
    return correlation * np.outer(sigma, sigma)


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

    # Each number that was fitted to a held-out mock too flatters ln L by 1/m, and χ² by 2/m.
    seen = (family.n_fitted + (fit.n_fitted if m >= _MANY else 0)) / m
    fold = np.arange(m) % FOLDS
    errors = np.empty((len(kept), m))
    chi_squared, log_volumes = 2 * seen * m, m * log_determinant(family.root)
    for held_out in fold == np.unique(fold)[:, None]:
        if m < _MANY:
            trained = fit_family(family, contrasts[:, ~held_out], fit)
        else:
            trained = replace(fit, evidence=Evidence(family, contrasts[:, ~held_out]))
        white, log_volume = trained.whiten(np.column_stack([directions, contrasts[:, held_out]]))
        along, residuals = np.hsplit(white, [len(kept)])
        # In units of the whole fit's errors: a fold's own are noisy, which would inflate the pulls.
        errors[:, held_out] = np.linalg.solve(along.T @ along, along.T @ residuals)
        chi_squared += np.sum(residuals**2)
        log_volumes += log_volume * held_out.sum()
        tick()
    scale = chi_squared / (m * d)
    score = family.log_odds - log_volumes - m * d / 2 * np.log(scale)

    # The posterior's own estimate of the relative variance of the covariance in one direction.
    misfit = (d + 1) / (fit.kappa + m + d + 1)
    margin = (1 - misfit) ** -MARGIN
    loss = np.sqrt(d * misfit + 2 * (family.n_fitted + fit.n_fitted) / m)
    # What a target gets wrong gathers in the few smoothest directions, and is shared among them.
    n_joint = sum(index < wanted.n_joint for index in kept)
    among = np.where(np.arange(len(kept)) < n_joint, n_joint, len(kept))
    doubt = np.sqrt(
        DIRECTION_DOUBT**2 + misfit + (LOSS_DOUBT * loss**2) ** 2 * 2 / np.maximum(among, 2)
    )
    stretch = shrunk_covariance(errors / np.sqrt(scale), doubt, n_joint)
    return Calibrated(fit, score, scale * margin, directions, stretch, loss)
