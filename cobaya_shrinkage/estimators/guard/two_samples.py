"""Two samples in one set of mocks, such as two redshifts."""

import numpy as np
from scipy import special

from cobaya_shrinkage.estimators.guard.finding import HARMFUL, LEVEL, Finding, Names
from cobaya_shrinkage.estimators.guard.modes import Modes
from cobaya_shrinkage.support.arrays import Array, IntArray

_COMPONENTS = 3


def _best_split(scores: Array, order: IntArray, any_order: bool) -> tuple[float, IntArray]:
    """Return the log chance of the best split of unit `scores` in `order`, and its first part.

    The share of the variance that a fixed split explains has a beta distribution. The chance
    counts every split that might have been chosen.
    """
    n = len(scores)
    least = max(2, n // 4 + 1 if any_order else min(n // 8, 10))
    sizes = np.arange(least, n - least + 1)
    explained = np.cumsum(scores[order])[sizes - 1] ** 2 * n / (sizes * (n - sizes))
    # The tail's leading term, which bounds it and does not underflow.
    half = (n - 2) / 2
    chances = half * np.log(np.maximum(1 - explained, 1e-300)) - np.log(explained + 1e-300) / 2
    chances += np.log(len(sizes) / half) - special.betaln(half, 0.5)
    if any_order:
        chances -= np.log(n + 1) + special.betaln(sizes + 1, n - sizes + 1)
    return float(chances.min()), order[: sizes[chances.argmin()]]


def find_two_samples(modes: Modes, names: Names) -> Finding | None:
    """Return a split of the mocks into two samples with different means, if there is one."""
    mocks, components, n = modes.mocks, modes.scores, len(modes.mocks)
    splits = [_best_split(scores, np.arange(n), False) for scores in components.T[:_COMPONENTS]]
    # With few bins, a statistic may well have two peaks of its own.
    if components.shape[1] >= _COMPONENTS:
        splits.append(_best_split(components[:, 0], np.argsort(components[:, 0]), True))
    chance, first = min(splits, key=lambda split: split[0])
    if chance > np.log(LEVEL / len(splits)):
        return None
    second = np.setdiff1d(np.arange(n), first)
    offset = mocks[first].mean(axis=0) - mocks[second].mean(axis=0)
    between = offset**2 * len(first) * len(second) / n**2
    within = np.maximum(1 - between, 1e-12)
    message = (
        f"The mocks are two samples, whose means differ by up to "
        f"{np.max(np.abs(offset) / np.sqrt(within)):.2g}σ in a bin: "
        f"{names.groups(sorted([first, second], key=np.min))}. Their difference would pass for "
        "noise: check their redshifts, cosmologies and pipelines."
    )
    growth = np.mean(within**-0.5) - 1
    fewer = names.of(min(second, first, key=len))
    return Finding("dependent_mocks", bool(growth > HARMFUL), message, fewer)
