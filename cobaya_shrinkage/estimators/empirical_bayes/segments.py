"""The columns in order of segment and x: their neighbours, and smooth functions along them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from cobaya_shrinkage.support.arrays import Array, IntArray

_MOST_WAVES = 10


@dataclass(frozen=True, eq=False)
class Segments:
    """Columns sorted by segment and then by x.

    Attributes
    ----------
    x : ndarray, shape (d,)
    segment : ndarray, shape (d,)
        Numbered from zero.
    """

    x: Array
    segment: IntArray

    @classmethod
    def of(cls, x: Array, labels: IntArray) -> Self:
        """Return the segments that are the runs of equal labels."""
        return cls(x, np.cumsum(np.diff(labels, prepend=labels[0]) != 0))

    @cached_property
    def members(self) -> list[IntArray]:
        """The columns of each segment."""
        return np.split(np.arange(len(self.x)), np.flatnonzero(np.diff(self.segment)) + 1)

    @cached_property
    def position(self) -> IntArray:
        """Each column's place in its segment."""
        return np.concatenate([np.arange(len(columns)) for columns in self.members])

    @cached_property
    def along(self) -> Array:
        """Each column's place in its segment, between 0 and 1."""
        return (self.position + 0.5) / np.bincount(self.segment)[self.segment]

    @cached_property
    def log_x(self) -> Array:
        """The log of x, or of the place in the segment where x is not all positive."""
        return np.concatenate(
            [
                np.log(self.x[columns] if self.x[columns[0]] > 0 else self.position[columns] + 1.0)
                for columns in self.members
            ]
        )

    @cached_property
    def power_laws(self) -> sparse.csr_array:
        """An orthonormal basis for the log of a free power law of x in each segment."""
        means = np.bincount(self.segment, self.log_x) / np.bincount(self.segment)
        centred = self.log_x - means[self.segment]
        centred[np.abs(centred) < 1e-12] = 0
        basis = self.split(np.column_stack([np.ones(len(self.x)), centred]))
        return sparse.csr_array(basis / np.sqrt(basis.power(2).sum(axis=0)))

    def detrend(self, values: Any) -> Any:
        """Remove from each segment what a change of its units could put into a logarithm."""
        return values - self.power_laws @ (self.power_laws.T @ values)

    def waves(self, first: int = 1, count: int = _MOST_WAVES, damping: float = 1.5) -> Array:
        """Return cosines along the segments, damped as a power of j; zero where unresolved."""
        orders = np.arange(first, first + count)
        resolved = orders < np.bincount(self.segment)[self.segment, None]
        waves = np.cos(np.pi * np.outer(self.along, orders)) * resolved
        return (waves / (orders - first + 1) ** damping)[:, resolved.any(axis=0)]

    def split(self, basis: Array) -> sparse.csr_array:
        """Give each segment its own copy of the functions in `basis`, where they are not zero."""
        rows, functions = basis.nonzero()
        used, columns = np.unique(
            self.segment[rows] * basis.shape[1] + functions, return_inverse=True
        )
        return sparse.csr_array((basis[rows, functions], (rows, columns)), (len(basis), used.size))

    def earlier(self, lag: int) -> IntArray:
        """Return the column `lag` before each one in its segment, or itself if there is none."""
        return np.arange(len(self.x)) - lag * (self.position >= lag)

    def across(self, back: int, shift: int = 0) -> IntArray:
        """Return the column `shift` from the nearest x, `back` segments earlier, or itself."""
        parents = np.arange(len(self.x))
        for columns, others in zip(self.members[back:], self.members, strict=False):
            x = self.x[others]
            if np.array_equal(x, self.x[columns]):
                place = np.arange(len(x)) + shift
            else:
                place = np.searchsorted((x[1:] + x[:-1]) / 2, self.x[columns]) + shift
            inside = (place >= 0) & (place < len(x))
            parents[columns[inside]] = others[place[inside]]
        return parents
