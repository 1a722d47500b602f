"""A fit to every mock, under an estimate that was built without it."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy import special

from cobaya_shrinkage.analysis.intervals import half_width
from cobaya_shrinkage.commands.check.subject import Subject
from cobaya_shrinkage.commands.shared.linearised import LinearFits
from cobaya_shrinkage.commands.shared.refits import Refit, held_out_noise
from cobaya_shrinkage.commands.shared.wording import Measured
from cobaya_shrinkage.estimators.result import Estimate
from cobaya_shrinkage.support.arrays import Array, IntArray
from cobaya_shrinkage.support.linalg import least_quadratic
from cobaya_shrinkage.support.progress import progress

# The linearised fits stand if this many agree with full ones to this share of an error bar.
_COMPARED, _AGREEMENT = 12, 0.05
# Otherwise the mocks are fitted in full. 300 settle a coverage to 3%, and 100 to 5%, which must
# do where many parameters make a fit dear.
_MOST_IN_FULL, _FEWER_IN_FULL, _MANY_PARAMETERS = 300, 100, 5
# CPU seconds for one new point, past which full fits would take hours: a Boltzmann code.
_SLOW = 0.05
RESIDUALS = "the residuals"


def _linear_fits(subject: Subject, refits: Sequence[Refit], residuals: Array) -> list[LinearFits]:
    """Fit the rows that each refit holds out. Its copy keeps the factors from piling up."""
    return [
        subject.linear_fits(replace(estimate), subject.form(estimate), residuals[rows])
        for rows, estimate in refits
    ]


def _gaussian_equivalent(deviates: Array, dof: float) -> Array:
    """Return how many Gaussian σ are as unlikely as each deviate of a t."""
    if math.isinf(dof):
        return np.abs(deviates)
    return -special.ndtri(np.maximum(special.stdtr(max(dof, 0.5), -np.abs(deviates)), 1e-300))


def _log_moments(dof: float) -> Array:
    """Return the mean and the variance of ln(χ²/dof)."""
    return np.array([special.digamma(dof / 2) - math.log(dof / 2), special.polygamma(1, dof / 2)])


def _residual_ratio(subject: Subject, refits: Sequence[Refit], noise: Array) -> Measured:
    """Return the ratio in the directions that no parameter absorbs, from the mocks' least χ²."""
    logs, dof = [], subject.dof
    for rows, estimate in refits:
        least = least_quadratic(noise[rows], estimate.covariance, subject.directions)
        mean, variance = _log_moments(dof)
        if estimate.noise == "wishart":  # Then it is a multiple of F(dof, n − dof).
            n = estimate.n_mocks
            below = _log_moments(n - dof)
            mean, variance = mean - below[0] + math.log((n - 1) / (n - dof)), variance + below[1]
        logs.append(np.log(least / dof) - mean)
    every = np.concatenate(logs)
    error = math.sqrt(max(every.var(ddof=1), variance) / (len(every) - 1)) / 2
    ratio = math.exp(every.mean() / 2)
    return Measured(ratio, ratio * error)


def ratios(subject: Subject, refits: Sequence[Refit], scale: float = 1) -> dict[str, Measured]:
    """Return the mocks' scatter over its prediction: for each parameter, then for the residuals.

    It takes the linear response of the best fit to a mock's noise, whose distribution under a
    right covariance is known whatever the priors and the model's curvature. The mocks' variance
    is first multiplied by `scale`.
    """
    noise = held_out_noise(subject.mocks) * math.sqrt(scale)
    fits = _linear_fits(subject, refits, noise)
    parts = [_gaussian_equivalent(one.shifts / one.scatters, one.dof) for one in fits]
    squares = np.concatenate(parts) ** 2
    rms = np.sqrt(squares.mean(axis=0))
    # Heavy tails make a scatter less certain; light ones in a few mocks are only luck.
    errors = rms * np.sqrt(np.maximum(squares.var(axis=0) / rms**4, 2) / (len(squares) - 1)) / 2
    found = dict(zip(subject.names, map(Measured, rms, errors), strict=True))
    return found | ({RESIDUALS: _residual_ratio(subject, refits, noise)} if subject.dof else {})


@dataclass(frozen=True, eq=False)
class Pulls:
    """Each mock's best fit less that of the mocks' mean, over its own error bar.

    Attributes
    ----------
    rows : ndarray of int, shape (m,)
        The mocks.
    values, errors : ndarray, shape (m, reported parameters)
    expected : ndarray, shape (reported parameters,)
        Their scatter under a right covariance: below 1 where priors carry part of the error.
    reach : float
        The pull at which the 95.4% interval ends.
    how : str
        Whether these are full fits, or how well full fits confirm them.
    """

    rows: IntArray
    values: Array
    errors: Array
    expected: Array
    reach: float
    how: str = (
        "The fits are linearised, and no full fit could confirm them. In place of a Boltzmann "
        "code, cobaya_shrinkage.Emulator is fast enough for that."
    )

    @property
    def coverage(self) -> Array:
        """How often the 68.3% and 95.4% intervals hold the fit to the mean: shape (2, reported)."""
        return np.array([np.mean(np.abs(self.values) < end, axis=0) for end in (1, self.reach)])


def _linear_pulls(subject: Subject, refits: Sequence[Refit]) -> Pulls:
    offset = (subject.linear.centre - subject.mean_fit.values)[subject.tested]
    fits = _linear_fits(subject, refits, subject.deviations + subject.linear.residual)
    parts = [[one.shifts + offset, one.errors, one.scatters / one.scales] for one in fits]
    shifts, errors, shares = np.concatenate(parts, axis=1)
    rows = np.concatenate([rows for rows, _ in refits])
    reach = half_width(fits[-1].dof, 2) / half_width(fits[-1].dof)
    return Pulls(rows, shifts / errors, errors, np.median(shares, axis=0), reach)


def full_pull(subject: Subject, estimate: Estimate, row: int) -> Array:
    """Return one mock's pulls and errors from the full model; NaN if its fit does not converge."""
    try:
        best = subject.full_fit(subject.mocks[row], estimate, subject.form(estimate))
    except ValueError:
        return np.full((2, len(subject.tested)), np.nan)
    shifts = best.values - subject.mean_fit.values
    return np.array([shifts / best.errors, best.errors])[:, subject.tested]


def is_slow(subject: Subject) -> bool:
    """Return whether the model takes too long at a new point for a full fit to each mock."""
    best, seconds = subject.mean_fit, []
    lines = [(n, line) for n, line in zip(best.names, best.parameters, strict=True) if line.step]
    for share in (0.3, 0.7):  # Two points, since a first call can be slow for other reasons.
        moved = {n: np.dot(line.bracket(best.point[n]), [share, 1 - share]) for n, line in lines}
        start = time.process_time()
        subject.term.rows(best.point | moved)
        seconds.append(time.process_time() - start)
    return min(seconds) > _SLOW


def pulls_of(subject: Subject, refits: Sequence[Refit]) -> Pulls:
    """Return the linearised pulls where a sample agrees with full fits, and else full fits."""
    linear = _linear_pulls(subject, refits)
    if is_slow(subject):
        return linear
    tasks = [(estimate, row) for rows, estimate in refits for row in rows]
    fitted = cache(lambda place: full_pull(subject, *tasks[place]))

    def in_full(places: IntArray) -> Array:
        chosen = progress(places, "Fitting mocks in full", len(places))
        return np.stack([fitted(place) for place in chosen], axis=1)

    def spread(most: int) -> IntArray:
        return np.linspace(0, len(tasks) - 1, min(most, len(tasks))).round().astype(int)

    # The largest pulls strain a linear model most, so they are among those compared.
    places = np.union1d(spread(_COMPARED), np.abs(linear.values).argmax(axis=0))
    gap = float(np.nan_to_num(np.abs(in_full(places)[0] - linear.values[places]), nan=np.inf).max())
    if gap <= _AGREEMENT:
        how = f"The fits are linearised; a sample agreed with full fits to {gap:.2f}σ."
        return replace(linear, how=how)
    dear = len(subject.tested) >= _MANY_PARAMETERS
    values, errors = in_full(places := spread(_FEWER_IN_FULL if dear else _MOST_IN_FULL))
    done = np.isfinite(values).all(axis=1)
    if not done.any():
        return linear
    how = f"These are full fits to {done.sum()} mocks, since the model is not linear."
    rows = linear.rows[places][done]
    return replace(linear, rows=rows, values=values[done], errors=errors[done], how=how)
