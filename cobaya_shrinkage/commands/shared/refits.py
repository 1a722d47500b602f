"""An estimator run again on parts of the mocks, so that the others can test it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from cobaya_shrinkage.analysis.analysis import Analysis
from cobaya_shrinkage.estimators.build import build
from cobaya_shrinkage.estimators.contract import Request
from cobaya_shrinkage.estimators.result import Estimate
from cobaya_shrinkage.estimators.table import ESTIMATORS
from cobaya_shrinkage.support.arrays import Array, IntArray

_MOST_HELD_OUT = 2048
_MOST_FOLDS = 32  # Each one's matrix is kept.
# Maps a function over tasks, under a label for the progress bar.
Mapper = Callable[[Callable[[Any], Any], Sequence[Any], str], list[Any]]
# The rows that were held out, and the estimate that was built without them.
Refit = tuple[IntArray, Estimate]


@dataclass(frozen=True, eq=False)
class Trial:
    """The rows to estimate from and those to test on, as set number `index` of size `n_mocks`."""

    n_mocks: int
    index: int
    train: IntArray
    test: IntArray


def disjoint_sets(n_mocks: int, total: int, most: int) -> list[Trial]:
    """Return consecutive sets of mocks, each tested on the mocks outside it."""
    rows = np.arange(total)
    return [
        Trial(n_mocks, index, rolled[:n_mocks], rolled[n_mocks:][:_MOST_HELD_OUT])
        for index in range(min(total // n_mocks, most))
        for rolled in [np.roll(rows, -index * n_mocks)]
    ]


def folds(n_mocks: int, total: int, count: int) -> list[Trial]:
    """Return `count` folds that test each mock once, each on up to `n_mocks` of the others."""
    rows = np.arange(total)
    return [
        Trial(n_mocks, index, np.roll(rows, -test[-1] - 1)[: min(n_mocks, total - len(test))], test)
        for index, test in enumerate(np.array_split(rows, min(count, total)))
    ]


def held_out_noise(mocks: Array, rows: IntArray | slice = slice(None)) -> Array:
    """Return mocks less the mean of all, at the variance that they have around the true mean."""
    return (mocks[rows] - mocks.mean(axis=0)) * np.sqrt(len(mocks) / (len(mocks) - 1))


@dataclass(frozen=True, eq=False)
class Recipe:
    """An estimator with its options, and all the mocks. It works at the mocks' own volume."""

    estimator: str
    request: Request
    standardize: bool | None = None

    @classmethod
    def of(cls, analysis: Analysis) -> Self:
        """Return the recipe of an analysis that has mocks."""
        assert analysis.request is not None
        return cls(analysis.estimate.estimator, analysis.request, analysis.method.standardize)

    @property
    def spare(self) -> int:
        """How many of the mocks the estimator could do without."""
        n, d = self.request.mocks.shape
        return n - ESTIMATORS[self.estimator].least_mocks(d)

    def estimate(self, rows: IntArray) -> Estimate:
        """Return the estimate from these rows of the mocks."""
        part = replace(self.request, mocks=self.request.mocks[rows])
        if not np.ptp(part.mocks, axis=0).all():
            raise ValueError("A bin has the same value in all of these mocks.")
        return build(self.estimator, part, self.standardize)

    def cross_validation(self) -> list[Trial]:
        """Return folds that each hold out a tenth of the spare mocks, so that little changes."""
        n, held_out = len(self.request.mocks), max(math.ceil(self.spare / 10), 1)
        return folds(n, n, min(math.ceil(n / held_out), _MOST_FOLDS))

    def refits(
        self,
        trials: Sequence[Trial],
        mapper: Mapper,
        label: str,
        keep: Callable[[Trial, Estimate], Any] = lambda _, estimate: replace(estimate),
    ) -> list[tuple[IntArray, Any]]:
        """Return each trial's held-out rows with what `keep` gives, unless the estimator fails.

        By default that is the estimate, without its factor, which is as large.
        """

        def attempt(trial: Trial) -> tuple[IntArray, Any] | None:
            try:
                return trial.test, keep(trial, self.estimate(trial.train))
            except ValueError:
                return None

        return [*filter(None, mapper(attempt, trials, label))]
