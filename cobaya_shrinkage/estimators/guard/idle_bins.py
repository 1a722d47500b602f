"""Bins with no variance of their own: constant, nearly always empty, or fixed by other bins.

A shrinkage estimator would give such a bin one, and so count information that is not there.
"""

from collections.abc import Collection, Iterator
from itertools import pairwise

import numpy as np

from cobaya_shrinkage.estimators.guard.finding import LEVEL, listed
from cobaya_shrinkage.estimators.guard.modes import side_by_side
from cobaya_shrinkage.estimators.guard.rounding import epsilons, lattice_errors, rounding_errors
from cobaya_shrinkage.estimators.intake import column_name
from cobaya_shrinkage.statistics import Bins
from cobaya_shrinkage.support.arrays import Array, Flags, IntArray
from cobaya_shrinkage.support.linalg import cholesky, threads_for, whitener

# A bin is nearly always empty if at most this share of the mocks, and fewer than this many, differ.
_RARE, _ENOUGH_EVENTS = 0.1, 10
# Sound bins may well predict each other to this share of their scatter, but never to the second.
_CORRELATED, _EXACT = 0.1, 3e-4
# A relation holds in every mock, so it is sought in this many, and then tested on all.
_SEARCHED = 12
_RIDGE = 1e-11

# Columns to cut, each with its reason.
_Idle = Iterator[tuple[int, str]]


class _Columns:
    """Some `places` of the mocks, as the files hold them.

    The rows stand for `n` independent mocks: fewer than they are, if they are resamples.
    """

    def __init__(self, mocks: Array, bins: Bins | None, places: IntArray, n: int) -> None:
        self.bins, self.places, self.n = bins, places, min(n, len(mocks))
        self.values = mocks.take(places, axis=1)
        self.deviations = self.values - self.values.mean(axis=0)
        self.sigma = np.sqrt(np.einsum("ij,ij->j", self.deviations, self.deviations) / len(mocks))

    def name(self, column: int) -> str:
        return column_name(self.places[column], self.bins)

    def errors(self, places: IntArray | slice) -> Array:
        """Return these columns' rounding errors, and then their coarseness, as two rows."""
        ordered = np.sort(self.values[:, places], axis=0)
        rounding = rounding_errors(ordered)
        return np.array([rounding, np.maximum(rounding, lattice_errors(ordered))])

    def unlikely(self, dof: int | IntArray) -> Array:
        """Return the share of its scatter to which no relation holds by luck."""
        return np.power(LEVEL / len(self.sigma) ** 2, 1 / np.maximum(dof, 0.1))

    def holds(self, residuals: Array, errors: Array, dof: int | IntArray) -> Flags:
        """Say which relations hold, from their residuals and `errors`, as shares of their scatter.

        A residual must lie three times nearer to the rounding than to the scatter, in the
        logarithm, which lets the last of many digits differ. Coarse values agree more easily.
        """
        rounding, coarseness = errors
        is_rounding = residuals < np.maximum(0.8 * rounding**0.75, _EXACT)
        luck = np.maximum(residuals / _CORRELATED, np.sqrt(np.e) * coarseness)
        return is_rounding & (luck < self.unlikely(dof))


def _neighbours(points: Array) -> tuple[IntArray, IntArray, Array]:
    """Return pairs of columns that some row sorts side by side, and their mean squared distance."""
    order = np.argsort(points, axis=1)
    one, other = order[:, :-1].ravel(), order[:, 1:].ravel()
    in_order = np.ascontiguousarray(points.T).take(order, axis=0)
    gaps = in_order[:, 1:] - in_order[:, :-1]
    squares = np.einsum("ijk,ijk->ij", gaps, gaps).ravel() / len(points)
    return np.minimum(one, other), np.maximum(one, other), squares


def _repeats(columns: _Columns) -> _Idle:
    """Yield the columns that repeat an earlier one, in any units and with either sign."""
    n, sigma = columns.n, columns.sigma
    first, second, squares = _neighbours(np.abs(columns.deviations[:_SEARCHED]) / sigma)
    near = squares < 8 * (_CORRELATED * columns.unlikely(n - 1)) ** 2
    if not near.any():
        return
    second, first = np.unique([second[near], first[near]], axis=1)
    one, other = (columns.deviations[:, places] / sigma[places] for places in (first, second))
    residuals = np.std(one - np.sign(np.sum(one * other, axis=0)) * other, axis=0) / np.sqrt(2)
    if not (alike := residuals < _CORRELATED).any():
        return
    first, second, residuals = first[alike], second[alike], residuals[alike]
    errors = np.hypot(*(columns.errors(at) / sigma[at] for at in (first, second))) / np.sqrt(2)
    same_units = np.abs(sigma[first] / sigma[second] - 1) < 2 * residuals + 1e-12
    # Few other columns could match one in every digit, so that takes less evidence.
    equal = (columns.values[:, first] == columns.values[:, second]).all(axis=0)
    equal &= (np.sqrt(np.e) * errors[1]) ** len(columns.values) * len(sigma) < 10 * LEVEL
    for pair in np.flatnonzero(equal | columns.holds(residuals, errors, n - 2 + same_units)):
        yield second[pair], f"{columns.name(second[pair])} repeats {columns.name(first[pair])}"


def _fixed_sums(columns: _Columns) -> _Idle:
    """Yield one column of each run whose sum is fixed, as that of a normalised histogram is.

    The running sums at the two ends of such a run are equal.
    """
    (rows, d), n, sigma = columns.values.shape, columns.n, columns.sigma
    running = np.zeros((min(rows, _SEARCHED) + 1, d + 1))
    np.cumsum(np.vstack([sigma**2, columns.deviations[:_SEARCHED]]), axis=1, out=running[:, 1:])
    starts, stops, squares = _neighbours(running[1:])
    limit = _CORRELATED * columns.unlikely(n - 1)
    near = squares < 4 * limit**2 * (running[0, stops] - running[0, starts])
    # A segment in small units is lost in the running sum of those before it.
    segment = np.zeros(d) if columns.bins is None else columns.bins.segment[columns.places]
    edges = [0, *np.flatnonzero(segment[1:] != segment[:-1]) + 1, d]
    runs = {*zip(starts[near], stops[near], strict=True), *pairwise(edges), (0, d)}
    for start, stop in sorted(runs, key=lambda run: (run[1] - run[0], run[0])):
        scatter = np.linalg.norm(sigma[start:stop])
        residual = columns.deviations[:, start:stop].sum(axis=1).std() / scatter
        if residual < limit:
            # Rounding errors add up, but a sum of counts is no coarser than one count.
            rounding, coarseness = columns.errors(slice(start, stop)) / scatter
            errors = np.array([np.linalg.norm(rounding), np.median(coarseness)])
            if columns.holds(residual, errors, n - 1):
                # Without a bin that hardly varies, the sum of the others would still be fixed.
                widest = start + int(np.argmax(sigma[start:stop]))
                ends = columns.name(start), columns.name(stop - 1)
                yield widest, "the sum from {} to {} is fixed".format(*ends)
                return


def _combinations(columns: _Columns) -> _Idle:
    """Yield the columns that the earlier ones explain, of as many as the mocks' rank."""
    n, d = columns.n, min(len(columns.sigma), columns.n - 1)
    if not 1 < d < len(columns.values) - 1:
        return
    sigma, dof = columns.sigma[:d], n - 1 - np.arange(d)
    unit = columns.deviations[:, :d] / sigma
    factor = cholesky(unit.T @ unit / len(unit) + _RIDGE * np.eye(d))
    suspects = np.flatnonzero(factor.diagonal() < _CORRELATED * columns.unlikely(dof))
    if not suspects.size:
        return
    pivots = factor.diagonal()[suspects]
    squares = (whitener(factor)[suspects] * pivots[:, None]) ** 2
    left = np.maximum(pivots**2 - _RIDGE * squares.sum(axis=1), 0)
    residuals = np.sqrt(left * n / dof[suspects])
    errors = np.sqrt((columns.errors(slice(d)) / sigma) ** 2 @ squares.T)
    # The bins of a smooth statistic nearly explain each other, so only rounding itself counts.
    is_rounding = residuals < np.maximum(2 * errors[0], 1e-6)
    for column in suspects[is_rounding & columns.holds(residuals, errors, dof[suspects])]:
        yield column, f"{columns.name(column)} is a combination of other columns"


def _unvaried(columns: _Columns, keep_rare: bool) -> _Idle:
    """Yield the columns that have one value in all mocks, or in nearly all."""
    mocks, n = columns.values, len(columns.values)
    # The value that nearly all mocks share is the median of any 21.
    some = np.sort(mocks[: 2 * _ENOUGH_EVENTS + 1], axis=0)
    usual = some[len(some) // 2]
    slack = 10 * epsilons(some) * np.abs(usual)
    most = 0 if keep_rare else min(_RARE * n, _ENOUGH_EVENTS - 1)
    for column in np.flatnonzero(np.sum(np.abs(some - usual) > slack, axis=0) <= most).tolist():
        others = np.sum(np.abs(mocks[:, column] - usual[column]) > slack[column])
        if not others:
            yield column, f"every mock has the same value in {columns.name(column)}"
        elif others <= most:
            share = f"all but {others} of the {n} mocks"
            yield column, f"{columns.name(column)} is {usual[column]:g} in {share}"


def idle_bins(
    mocks: Array, bins: Bins | None, allow: Collection[str], n_independent: int
) -> dict[int, str]:
    """Return the columns to cut, each with its reason, so that none of the rest is idle.

    Parameters
    ----------
    mocks : ndarray, shape (n, d)
        As the files hold them, since their precision is read from their digits.
    bins : Bins or None
    allow : collection of str
        "outliers" keeps nearly empty bins. "dependent_mocks" keeps those that only a general
        combination explains, which dependent mocks can feign.
    n_independent : int
        The number of independent mocks that the rows stand for.
    """
    tests = [lambda columns: _unvaried(columns, "outliers" in allow), _repeats, _fixed_sums]
    tests += [] if "dependent_mocks" in allow else [_combinations]
    kept, reasons = side_by_side(bins, mocks.shape[1]), dict[int, str]()
    with threads_for(len(kept)):
        while kept.size:
            columns = _Columns(mocks, bins, kept, n_independent)
            # A test relies on those before it to have found nothing.
            if not (found := next(filter(None, (dict(test(columns)) for test in tests)), None)):
                break
            reasons |= {int(kept[column]): reason for column, reason in found.items()}
            kept = np.delete(kept, list(found))
    return reasons


def refuse_idle_bins(
    mocks: Array, bins: Bins | None, allow: Collection[str], n: int, places: IntArray | None
) -> None:
    """Stop with the cut that leaves out the `idle_bins`; `mask` knows each column by its place."""
    if not (reasons := idle_bins(mocks, bins, allow, n)):
        return
    places = np.arange(mocks.shape[1]) if places is None else places
    said = listed([reasons[column] for column in sorted(reasons)], "; ")
    hints = {
        "same value": "If a position was taken for a value, name the files' `columns` instead.",
        "in all but": "To keep bins that are nearly always empty, set `allow: [outliers]`.",
        "combination": "Mocks that are bootstrap resamples leave such combinations too: they need "
        "`resampling: bootstrap`, with the true `n_regions`.",
    }
    kept = sorted(np.delete(places, list(reasons)).tolist())
    raise ValueError(
        f"The mocks give some bins no variance of their own, so their covariance is singular: "
        f"{said}. Any estimator would give wrong errors. "
        + (f"Cut those bins: set `mask: {kept}`, or in Python keep these columns." if kept else "")
        + "".join(f" {hint}" for words, hint in hints.items() if words in said)
    )
