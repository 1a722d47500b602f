"""The mocks as this estimator sees them: sorted columns, a mean, and independent contrasts."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from cobaya_shrinkage.estimators.empirical_bayes.segments import Segments
from cobaya_shrinkage.statistics import Bins
from cobaya_shrinkage.support.arrays import Array

# A segment's mean counts as a signal if its root-mean-square is this many standard errors.
_SIGNIFICANT = 3.0


@dataclass(frozen=True, eq=False)
class Scatter:
    """The mocks, with their columns sorted by segment and x; those with a physical target first.

    Attributes
    ----------
    mocks : ndarray, shape (n, d)
    bins : Bins or None
    segments : Segments
        Without bins, one segment in the order given.
    n_modelled : int
        The number of columns that have a physical target.
    transform : sparse array, shape (d, d)
        Takes a vector as the user has it to these columns. Its determinant is ±1.
    """

    mocks: Array
    bins: Bins | None
    segments: Segments
    n_modelled: int
    transform: sparse.csr_array

    @classmethod
    def of(cls, mocks: Array, bins: Bins | None) -> Self:
        """Sort the columns of (n, d) mocks."""
        d = mocks.shape[1]
        unchanged = sparse.eye_array(d, format="csr")
        if bins is None:
            return cls(mocks, None, Segments(np.linspace(1, d, d), np.zeros(d, int)), 0, unchanged)
        segment = np.unique(bins.segment, return_inverse=True)[1]
        # Columns of equal x go by a key that depends on neither their order nor their units.
        order = np.lexsort((mocks[0] / mocks.std(axis=0), bins.x, segment, ~bins.modelled))
        segments = Segments.of(bins.x[order], segment[order])
        return cls(
            mocks[:, order], bins.take(order), segments, bins.modelled.sum(), unchanged[order]
        )

    def part(self, columns: slice) -> Self:
        """Return some whole segments."""
        places = np.arange(self.mocks.shape[1])[columns]
        return type(self)(
            self.mocks[:, columns],
            None if self.bins is None else self.bins.take(places),
            Segments.of(self.segments.x[columns], self.segments.segment[columns]),
            int(np.sum(places < self.n_modelled)),
            self.transform[columns],
        )

    def sorted(self, covariance: Array) -> Array:
        """Return a covariance of the user's columns as one of these."""
        return self.transform @ (self.transform @ covariance).T

    def restore(self, covariance: Array) -> Array:
        """Return a covariance of these columns as one of the user's."""
        if self.transform.nnz == len(covariance):
            return self.transform.T @ (self.transform.T @ covariance).T
        from scipy.sparse.linalg import splu  # Slow to import, and rarely needed.

        solve = splu(self.transform.tocsc()).solve
        return solve(solve(covariance).T)

    @cached_property
    def sigma(self) -> Array:
        """The sample standard deviations."""
        return self.mocks.std(axis=0, ddof=1)

    @cached_property
    def signal(self) -> Array:
        """The mocks' mean, or zero in the segments where it is only noise."""
        mean, segment = self.mocks.mean(axis=0), self.segments.segment
        power = np.bincount(segment, (mean / self.sigma) ** 2) / np.bincount(segment)
        return mean * (len(self.mocks) * power > _SIGNIFICANT**2)[segment]

    @cached_property
    def contrasts(self) -> Array:
        """The (d, n − 1) Helmert contrasts: each mock less the mean of those before it.

        They are scaled to the covariance of one mock. For Gaussian mocks they are independent of
        each other and of the mean.
        """
        deviations = np.ascontiguousarray((self.mocks - self.mocks.mean(axis=0)).T)
        before = np.arange(1, len(self.mocks))
        contrasts = deviations[:, 1:] - np.cumsum(deviations[:, :-1], axis=1) / before
        return contrasts * np.sqrt(before / (before + 1))

    @cached_property
    def level(self) -> Array:
        """A first guess of σ that follows any change of units: a power law in each segment."""
        if self.bins is None:
            return self.sigma
        return self.sigma * np.exp(-self.segments.detrend(np.log(self.sigma)))
