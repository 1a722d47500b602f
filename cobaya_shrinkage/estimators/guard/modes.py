"""The mocks' principal components, from which the tests of independence get their null.

Whatever the covariance of independent Gaussian mocks, their unit scores on the components are a
uniformly random orthonormal frame, independent of the components' variances (Läuter 1996). So a
test that takes the variances as given holds for correlated bins, and for fewer mocks than bins.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from cobaya_shrinkage.statistics import Bins
from cobaya_shrinkage.support.arrays import Array, IntArray

# Dependence shows in any bins, so more than these would add only to the cost.
MOST_BINS = 96
# Fewer mocks than this say too little of each other to be judged.
LEAST_MOCKS = 5


@dataclass(frozen=True, eq=False)
class Modes:
    """Standardized mocks and their principal components, the largest first.

    Attributes
    ----------
    mocks : ndarray, shape (n, d)
    scores : ndarray, shape (n, rank)
        Orthonormal columns.
    variances : ndarray, shape (rank,)
    """

    mocks: Array
    scores: Array
    variances: Array

    @classmethod
    def of(cls, mocks: Array) -> Self:
        """Return the modes of (n, d) mocks with no constant column."""
        standardized = (mocks - mocks.mean(axis=0)) / mocks.std(axis=0)
        scores, sizes, _ = np.linalg.svd(standardized, full_matrices=False)
        kept = sizes > 1e-7 * sizes[0]
        return cls(standardized, scores[:, kept], sizes[kept] ** 2)

    @cached_property
    def weights(self) -> Array:
        """The variances with the strong ones flattened, as far as makes them sum to (n − 1)/4.

        Unflattened, any two mocks that share one coherent mode would look alike. With all n − 1
        flattened, every pair would be equally far apart.
        """
        floors = self.variances[0] * np.geomspace(1e-4, 1e2, 61)[:, None]
        weights = self.variances / (self.variances + floors)
        return weights[np.argmax(weights.sum(axis=1) <= (len(self.mocks) - 1) / 4)]

    def directions(self, scores: Array | None = None) -> Array:
        """Return each mock as a unit vector: without their lengths, heavy tails do no harm."""
        return unit_rows((self.scores if scores is None else scores) * np.sqrt(self.weights))


def unit_rows(points: Array) -> Array:
    """Return each row over its length."""
    return points / (np.linalg.norm(points, axis=-1, keepdims=True) + 1e-300)


def informative(mocks: Array) -> Array:
    """Return the columns that have a scatter to judge by, as rare counts have not."""
    varied = np.sum(mocks == np.median(mocks, axis=0), axis=0) <= len(mocks) / 2
    return mocks if varied.all() else mocks[:, varied]


def some_bins(mocks: Array) -> Array:
    """Return at most `MOST_BINS` evenly spread columns."""
    d = mocks.shape[1]
    return mocks[:, np.linspace(0, d - 1, min(d, MOST_BINS)).astype(int)]


def side_by_side(bins: Bins | None, n_bins: int) -> IntArray:
    """Return the order of the columns that keeps each segment together, and by position."""
    return np.arange(n_bins) if bins is None else np.lexsort((bins.x, bins.segment.astype(str)))
