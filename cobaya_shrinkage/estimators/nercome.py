"""NERCOME: non-linear shrinkage by sample splitting (Looijmans et al. 2025, section 2.3)."""

import itertools
import math

import numpy as np

from cobaya_shrinkage.arrays import Array, IntArray
from cobaya_shrinkage.estimators.contract import Request, Result
from cobaya_shrinkage.estimators.sample import centred
from cobaya_shrinkage.progress import progress

# The search keeps the better half of the splits each time their draws have doubled.
_FIRST_ROUND = 16
_BATCH_ELEMENTS = 1_000_000


def candidate_splits(n_mocks: int) -> list[int]:
    """Return the splits to search: all up to 50 mocks, and the paper's short list above."""
    if n_mocks <= 50:
        return list(range(2, n_mocks - 1))
    root = math.sqrt(n_mocks)
    fractions = [n_mocks * twentieths / 20 for twentieths in range(2, 19)]
    return sorted(
        {round(s) for s in (*fractions, 2 * root, n_mocks - 1.5 * root, n_mocks - 2.5 * root)}
    )


class _Average:
    """The running sums of Z and S₂ for one split, in the coordinates that the mocks span."""

    def __init__(self, rows: Array, n_bins: int, split: int, draws: int, graded: bool) -> None:
        n, rank = rows.shape
        self.rows, self.n_bins, self.split, self.graded = rows, n_bins, split, graded
        self.goal = min(math.comb(n, min(split, n - split, 64)), draws)
        self.exhaustive = self.goal < draws or math.comb(n, split) == draws
        self.count = 0
        self.signal = np.zeros((rank, rank))  # Z less its isotropic part
        self.isotropic = 0.0
        self.weights = np.zeros(n)  # each mock's weight in S₂
        self.spread = 0.0  # the sum of ‖Z − S₂‖²
        self._orders: IntArray | None = None

    def _every_order(self) -> IntArray:
        """Return each possible split once, shuffled so that any first few are a fair sample."""
        if self._orders is None:
            n = len(self.rows)
            size = min(self.split, n - self.split)
            chosen = np.zeros((self.goal, n), dtype=bool)
            subsets = np.array(list(itertools.combinations(range(n), size)))
            np.put_along_axis(chosen, subsets, True, axis=1)
            orders = np.argsort(~chosen if size == self.split else chosen, axis=1)
            self._orders = np.random.default_rng(0).permutation(orders)
        return self._orders

    def _axes(self, first: Array) -> Array:
        """Return the eigenvectors of each S₁ with a non-zero eigenvalue, as rows."""
        if self.graded:
            return np.linalg.svd(first, full_matrices=False)[2]
        if self.split >= first.shape[2]:
            return np.linalg.eigh(first.mT @ first)[1].mT
        axes = np.linalg.eigh(first @ first.mT)[1].mT @ first
        return axes / np.sqrt(np.vecdot(axes, axes))[..., None]

    def add(self, orders: IntArray) -> None:
        """Add draws. Each row orders the mocks, and its first `split` form the first part."""
        if self.exhaustive:
            orders = self._every_order()[self.count : self.count + len(orders)]
        if not len(orders):
            return
        held_out = orders[:, self.split :]
        divisor = held_out.shape[1] - 1
        axes = self._axes(self.rows[orders[:, : self.split]])
        second = self.rows[held_out] / math.sqrt(divisor)
        along = second @ axes.mT
        variances = np.sum(along**2, axis=1)
        # The eigenvectors of S₁'s null space are arbitrary, so it gets the mean of S₂ over it.
        nullity = self.n_bins - axes.shape[1]
        null = np.zeros(len(orders))
        if nullity:
            null = np.sum((second - along @ axes) ** 2, axis=(1, 2)) / nullity
        stacked = axes.reshape(-1, axes.shape[2])
        self.signal += (stacked.T * (variances - null[:, None]).ravel()) @ stacked
        self.isotropic += null.sum()
        self.weights += np.bincount(held_out.ravel(), minlength=len(self.rows)) / divisor
        gram = second @ second.mT if second.shape[1] < second.shape[2] else second.mT @ second
        self.spread += np.sum(gram**2) - np.sum(variances**2) - nullity * np.sum(null**2)
        self.count += len(orders)

    def distance(self) -> float:
        """Return an unbiased forecast of Q² (equation 10) once all the draws are in."""
        rank = self.rows.shape[1]
        gap = self.signal + self.isotropic * np.eye(rank) - (self.rows.T * self.weights) @ self.rows
        so_far = (np.sum(gap**2) + (self.n_bins - rank) * self.isotropic**2) / self.count**2
        if self.count == self.goal:
            return float(so_far)
        variance = (self.spread - self.count * so_far) / (self.count - 1)
        return float(so_far - variance * (1 / self.count - 1 / self.goal))


def _race(averages: list[_Average], seed: int) -> _Average:
    """Return the best split with all its draws, dropping the worse ones along the way.

    All splits see the same random orders, so most of the noise cancels between them.
    """
    n, rank = averages[0].rows.shape
    goal = max(average.goal for average in averages)
    rounds = []
    if not all(average.exhaustive for average in averages):
        rounds = [_FIRST_ROUND << step for step in range(math.ceil(math.log2(len(averages))))]
    batch = max(1, _BATCH_ELEMENTS // (n * rank))
    edges = sorted({*range(0, goal, batch), *(end for end in rounds if end < goal), goal})
    rng = np.random.default_rng(seed)
    for start, stop in progress(itertools.pairwise(edges), "NERCOME", len(edges) - 1):
        orders = rng.permuted(np.tile(np.arange(n), (stop - start, 1)), axis=1)
        for average in averages:
            average.add(orders)
        if stop in rounds:
            averages = sorted(averages, key=_Average.distance)[: math.ceil(len(averages) / 2)]
    return min(averages, key=_Average.distance)


def nercome(request: Request) -> Result:
    """Return Z averaged over draws, at the split that brings it closest to the mean of S₂."""
    n, d = request.mocks.shape
    if request.split is not None and not 2 <= request.split <= n - 2:
        raise ValueError(f"`split` must be from 2 to {n - 2} for {n} mocks, not {request.split}.")
    rows = centred(request.mocks)
    scales = rows.std(axis=0)
    # Products of the mocks square their dynamic range: past this one, take singular vectors.
    graded = bool(scales.max() > 1e4 * scales.min())
    span = None
    if d > n:
        span, triangle = np.linalg.qr(rows.T)
        rows = np.ascontiguousarray(triangle.T)

    splits = candidate_splits(n) if request.split is None else [request.split]
    best = _race([_Average(rows, d, s, request.draws, graded) for s in splits], request.seed)
    covariance = best.signal if span is None else span @ best.signal @ span.T
    covariance[np.diag_indices(d)] += best.isotropic
    return Result(
        covariance / best.count,
        {"split": best.split, "draws": best.count},
        f"split {best.split} of {n}, {best.count} draws",
    )
