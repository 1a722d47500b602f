"""Cross-validation: how well a family predicts held-out mocks, and the mending of its error bars.

A small error in many correlations adds up along a smooth direction, and those are the directions
that parameters move along. So the family is fitted again without each fold of the mocks, and the
held-out mocks measure the true scatter: over all directions, and of the best fit along each one.
"""

from functools import cached_property

import numpy as np
from scipy import linalg, special

from cobaya_shrinkage.estimators.empirical_bayes.evidence import Posterior, condensed
from cobaya_shrinkage.estimators.empirical_bayes.scatter import Scatter
from cobaya_shrinkage.estimators.empirical_bayes.search import MOST_STEPS, FittedTarget, fit_family
from cobaya_shrinkage.estimators.empirical_bayes.target_family import (
    colour,
    log_determinant,
    whiten,
)
from cobaya_shrinkage.support.arrays import Array
from cobaya_shrinkage.support.progress import progress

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
# Each direction adds noise, so more segments than this get no amplitudes of their own.
_MOST_SEGMENTS = 6


def guessed_directions(scatter: Scatter) -> Array:
    """Return the (d, p) directions that most models have, for the user's own columns.

    Those are the amplitude, its slope in each block's x, and the amplitudes of a few segments.
    Where the mocks have no mean, an offset in units of σ stands in for it.
    """
    segments, x = scatter.segments, scatter.segments.x.copy()
    signal = np.where(scatter.signal == 0, scatter.level, scatter.signal)[:, None]
    blocks = getattr(scatter.bins, "block", 0 * x)
    for block in blocks == np.unique(blocks)[:, None]:
        x[block] = (x[block] - x[block].mean()) / (x[block].std() or 1)
    guesses = [signal, signal * x[:, None]]
    if len(segments.members) <= _MOST_SEGMENTS:
        guesses.append(segments.split(signal).toarray())
    return scatter.transform.T @ np.hstack(guesses)


class Calibration:
    """A fit to all the mocks, tested on each fold of them after a fit to the others.

    Parameters
    ----------
    fit : FittedTarget
    directions : ndarray, shape (d, p)
        Where the errors must be right, for the user's own columns.
    n_joint : int
        How many of the first directions are fitted together. Each other is calibrated alone.

    Attributes
    ----------
    score : float
        The log density of the held-out mocks, at their own best scale, less a constant that all
        families share, and with the family's prior odds.
    scale : float
        The factor on the whole covariance.
    loss : float
        The loss that the fit expects of itself, against the true covariance.
    """

    def __init__(self, fit: FittedTarget, directions: Array, n_joint: int) -> None:
        family, posterior, d, m = fit.family, fit.posterior, fit.posterior.d, fit.posterior.m
        directions = whiten(family.root, family.scatter.transform @ directions)
        white = posterior.whiten(directions)
        kept = _independent(white)
        self.fit, self._n_joint = fit, sum(index < n_joint for index in kept)
        # Orthonormal under the fit's precision.
        self._directions = directions[:, kept] @ np.linalg.inv(np.linalg.qr(white[:, kept], "r"))

        self._errors, chi_squared, log_volumes = self._held_out(MOST_STEPS if m < _MANY else 0)
        # Each number that was fitted to a held-out mock too flatters ln L by 1/m, and χ² by 2/m.
        chi_squared += 2 * (family.n_fitted + (fit.n_fitted if m >= _MANY else 0))
        self._held_out_scale = chi_squared / (m * d)
        log_volumes += m * log_determinant(family.root)
        self.score = family.log_odds - log_volumes - m * d / 2 * np.log(self._held_out_scale)
        # The posterior's own estimate of the relative variance of C in one direction.
        self._misfit = (d + 1) / (posterior.nu + m)
        self.scale = float(self._held_out_scale * (1 - self._misfit) ** -MARGIN)
        self.loss = np.sqrt(d * self._misfit + 2 * (family.n_fitted + fit.n_fitted) / m)

    def _held_out(self, steps: int) -> tuple[Array, float, float]:
        """Test each fold of the mocks, after this many steps of a fit to the others.

        Returns the (p, m) errors of their best fits along the directions, and their sums of χ²
        and of ln|C|/2.
        """
        family, whole, p = self.fit.family, self.fit.posterior, self._directions.shape[1]
        fold = np.arange(whole.m) % FOLDS
        errors, chi_squared, log_volumes = np.empty((p, fold.size)), 0.0, 0.0
        for held_out in progress(fold == np.unique(fold)[:, None], "Holding out mocks"):
            others, tested = family.contrasts[:, ~held_out], family.contrasts[:, held_out]
            if steps:
                trained = fit_family(family, others, self.fit, steps=steps).posterior
            else:
                trained = Posterior(whole.design, whole.fields, whole.kappa, *condensed(others))
            along, residuals = np.hsplit(trained.whiten(np.hstack([self._directions, tested])), [p])
            # In the whole fit's errors: a fold's own are noisy, which would inflate the pulls.
            errors[:, held_out] = np.linalg.solve(along.T @ along, along.T @ residuals)
            chi_squared += np.sum(residuals**2)
            log_volumes += trained.log_volume() * held_out.sum()
        return errors, chi_squared, log_volumes

    def _doubt(self, among: int) -> float:
        """Return the prior scatter of a log variance, for one of this many directions."""
        # What a target gets wrong gathers in the few smoothest directions, which share it.
        shared = (LOSS_DOUBT * self.loss**2) ** 2 * 2 / max(among, 2)
        return (1 / (DIRECTION_DOUBT**2 + self._misfit + shared) + _MOST_DOUBT**-2) ** -0.5

    @cached_property
    def stretch(self) -> Array:
        """The (p, p) further factor on the covariance of the best fit along the directions."""
        fit, errors, joint, m = self.fit, self._errors, self._n_joint, self.fit.posterior.m
        if m >= _MANY and fit.n_fitted > _RICH * m and not fit.family.n_known:
            errors = self._held_out(_FEW_STEPS)[0]
        errors = errors / np.sqrt(self._held_out_scale)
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
        plain = self._directions[:, :p] * np.exp(-self.fit.posterior.fields.scale)[:, None]
        strengths, axes = np.linalg.eigh(plain.T @ plain)
        if p == 1 or strengths[-1] < _DOMINATED:
            return np.eye(p)
        axis, doubt = axes[:, -1], self._doubt(p) * (1 - 1 / strengths[-1])
        log_variance = np.dot(*_posterior(np.mean((axis @ errors) ** 2), m, doubt, 0.0))
        return np.eye(p) + np.expm1(log_variance / 2) * np.outer(axis, axis)

    def covariance(self) -> Array:
        """Return the calibrated mean covariance, for the user's own columns."""
        family, posterior = self.fit.family, self.fit.posterior
        # A mode whose shape has q fitted numbers scatters 1 + q/m times more than it seems to. The
        # folds cannot show that for theory's shapes, which they do not fit again.
        modes = (family.design.shapes * np.exp(posterior.fields.amplitude))[:, : family.n_known]
        modes *= np.sqrt(family.n_shaping / posterior.m)
        factor = colour(family.root, np.hstack([posterior.root(), modes]))
        directions = colour(family.root, self._directions)
        covariance = factor @ factor.T
        covariance += directions @ (self.stretch - np.eye(len(self.stretch))) @ directions.T
        covariance *= self.scale
        return family.scatter.restore(covariance)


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

    The prior is Student's t₃ of scale `doubt`, whose tails let a clear failure be mended in full.
    """
    seen = np.log(measured)
    logs = np.linspace(np.minimum(seen, centre) - 3, np.maximum(seen, centre) + 3, 401)
    prior = 2 * np.log1p(((logs - centre) / doubt) ** 2 / 3)
    return logs, special.softmax(-count / 2 * (logs + np.exp(seen - logs)) - prior, axis=0)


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
