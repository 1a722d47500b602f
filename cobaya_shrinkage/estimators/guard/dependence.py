"""Mocks that are not independent draws of one sample: copies, views, pairs, or two samples.

A correlation ρ between two mocks costs the covariance ρ², so each test looks for both signs.
"""

from collections.abc import Iterator

import numpy as np
from scipy import special

from cobaya_shrinkage.estimators.guard.finding import HARMFUL, LEVEL, Finding, Names
from cobaya_shrinkage.estimators.guard.modes import (
    LEAST_MOCKS,
    Modes,
    informative,
    some_bins,
    unit_rows,
)
from cobaya_shrinkage.support.arrays import Array, IntArray
from cobaya_shrinkage.support.linalg import equal_rows

# Of many mocks only some are compared with all others, so that the cost is linear in n.
_MOST_PAIRS, _SOME = 2**22, 128
# One mock's closeness to its two nearest has about this scatter for independent mocks.
_CLOSENESS_SCATTER = 0.35
# Two samples are sought along this many leading components.
_COMPONENTS = 3

# Pairs of mocks that are alike, as two lists of rows, and their redundancy: the mean, over mocks,
# of the sum of ρ² with all others. The n mocks are worth n / (1 + redundancy) independent ones.
_Links = tuple[IntArray, IntArray, float]


def _cosines(points: Array, most: int, own: float = np.nan) -> tuple[IntArray, Array]:
    """Return up to `most` evenly spread rows, and their cosines with all; `own` with themselves."""
    n = points.shape[-2]
    rows = np.arange(0, n, -(-n // most))
    cosines = points[..., rows, :] @ points.swapaxes(-1, -2)
    cosines[..., np.arange(len(rows)), rows] = own
    return rows, cosines


def _correlations(modes: Modes, first: IntArray, second: IntArray) -> Array:
    return np.vecdot(unit_rows(modes.mocks[first]), unit_rows(modes.mocks[second]))


def _normal_scores(mocks: Array) -> Array:
    """Return each column as the Gaussian quantiles of its ranks. Ties share the middle rank."""
    ranks = [
        np.searchsorted(ordered, column) + np.searchsorted(ordered, column, side="right")
        for column, ordered in zip(mocks.T, np.sort(mocks.T), strict=True)
    ]
    return special.ndtri(np.transpose(ranks) / (2 * len(mocks)))


def _least_gap(modes: Modes, chance: float) -> float:
    """Return the 1 − cosine below which two independent mocks fall with this chance.

    Their squared distance is a weighted sum over a random unit vector's entries. A beta
    distribution with its mean and variance has a longer lower tail, and the cosine has one degree
    of freedom less.
    """
    size, weights = len(modes.mocks) - 1, modes.weights / modes.weights[0]
    mean = weights.sum() / size
    variance = max(2 * (weights @ weights / size - mean**2) / (size + 2), 1e-12)
    total = mean * (1 - mean) / variance - 1
    if (shape := mean * total - 0.5) <= 0:
        return 0
    return float(special.betaincinv(shape, (1 - mean) * total, chance) / mean)


def _copies(modes: Modes, level: float) -> _Links | None:
    """Find the pairs that are each too close for chance."""
    n, d = modes.mocks.shape
    points = modes.directions()
    rows, cosines = _cosines(points, max(_MOST_PAIRS // n, _SOME), own=0)
    nearest = np.abs(cosines, out=cosines).argmax(axis=1)
    best = np.vecdot(points[rows], points[nearest])
    # Taking out their mean turns any two mocks a little away from each other.
    signs, leeway = np.sign(best), np.where(best < 0, n / (n - 2), 1)
    chance = 2 * level / (len(rows) * (n - 1))
    close = (1 - np.abs(best)) * leeway < _least_gap(modes, chance)
    if close.any():
        # The low draws of a skewed statistic crowd together, but differ in their ranks.
        ranked = unit_rows(_normal_scores(modes.mocks))
        least = np.minimum(0.85 * signs * _correlations(modes, rows, nearest), 1 - 4 / n)
        close &= signs * np.vecdot(ranked[rows], ranked[nearest]) > least
    # Copies of all mocks leave too few modes for that test, but agree in nearly every digit.
    gaps = modes.mocks[rows] - signs[:, None] * modes.mocks[nearest]
    gaps = np.linalg.norm(gaps, axis=1) * leeway / np.sqrt(d)
    if modes.variances[1:].sum() > 1e-3 * modes.variances[0]:  # On a line, any mocks may agree.
        close |= gaps < min(0.03, chance ** (1 / d))
    if not close.any():
        return None
    first, second = rows[close], nearest[close]
    return first, second, float(np.sum(_correlations(modes, first, second) ** 2) / len(rows))


def _in_order(modes: Modes, level: float) -> _Links | None:
    """Find mocks that resemble those a fixed number of places on, as a suite's views do.

    The order of independent mocks is arbitrary, so this test holds for any distribution.
    """
    points = modes.directions()
    n = len(points)
    lags = np.arange(1, n // 2 + 1)

    def mean_cosines(rows: Array) -> Array:
        power = np.sum(np.abs(np.fft.rfft(rows, 2 * n, axis=0)) ** 2, axis=1)
        return np.fft.irfft(power)[lags] / (n - lags) - (power[0] - n) / (n * (n - 1))

    variance = (np.sum((points.T @ points) ** 2) - n) / (n * (n - 1))
    means = mean_cosines(points)
    sizes = means * np.sqrt((n - lags) / variance)
    best = np.abs(sizes).argmax()
    if abs(sizes[best]) < -special.ndtri(level / len(lags)):
        return None
    found = sizes * np.sign(sizes[best]) > 2  # Groups that show at one lag show faintly at others.
    lag = int(lags[best])
    first = np.flatnonzero(np.vecdot(points[:-lag], points[lag:]) / means[best] > 1 / 2)
    correlations = mean_cosines(unit_rows(modes.mocks))[found]
    return first, first + lag, float(2 * (1 - lags[found] / n) @ correlations**2)


def _crowding(modes: Modes) -> Array:
    """Return by how many σ each mock's two highest cosines stand out more than in random frames.

    The second entry is the same for its two lowest.
    """
    n, rank = modes.scores.shape
    draws = int(np.clip(800 // n, 1, 32))
    noise = np.random.default_rng(0).standard_normal((draws, n, rank))
    frames = np.linalg.qr(noise - noise.mean(axis=1, keepdims=True))[0]
    rows, cosines = _cosines(modes.directions(np.concatenate([[modes.scores], frames])), _SOME)
    cosines = np.sort(cosines, axis=2)[..., :-1]
    mean = cosines.mean(axis=(1, 2))
    square = np.vecdot(cosines, cosines).mean(axis=1) / (n - 1)
    high, low = (cosines[..., ends].mean(axis=(1, 2)) for ends in (np.s_[-2:], np.s_[:2]))
    closeness = np.array([high - mean, mean - low]) / np.sqrt(np.maximum(square - mean**2, 1e-12))
    scatter = _CLOSENESS_SCATTER * np.sqrt((1 + 1 / draws) / len(rows))
    return (closeness[:, 0] - closeness[:, 1:].mean(axis=1)) / scatter


def _in_groups(modes: Modes, level: float) -> _Links | None:
    """Find groups in any order, of which no one pair is close enough to stand out."""
    sizes = _crowding(modes)
    if sizes[end := sizes.argmax()] < -special.ndtri(level):
        return None
    # Skewed bins crowd the mocks too, but their ranks do not.
    if _crowding(Modes.of(_normal_scores(modes.mocks)))[end] < 2.7:
        return None
    rows, cosines = _cosines(modes.directions(), _SOME)
    nearest = np.nanargmax(-cosines if end else cosines, axis=1)
    return rows, nearest, float(np.mean(_correlations(modes, rows, nearest) ** 2))


def _groups(first: IntArray, second: IntArray) -> list[list[int]]:
    """Return the sets of rows that the pairs connect."""
    from scipy.cluster.hierarchy import DisjointSet  # Late, since only a finding needs it.

    groups = DisjointSet(np.union1d(first, second))
    for pair in zip(first, second, strict=True):
        groups.merge(*pair)
    return sorted(sorted(rows) for rows in groups.subsets() if len(rows) > 1)


def _spoils(redundancy: float, n_mocks: int, n_bins: int) -> bool:
    """Say whether this much redundancy would make the error bars too tight.

    The noise of a covariance costs an error bar about d / (n − d) of itself. That is corrected
    for n mocks, and redundancy raises it in proportion.
    """
    return redundancy * n_bins / max(n_mocks - n_bins, n_bins) > HARMFUL


def _ties(modes: Modes, n_bins: int, names: Names) -> Iterator[Finding]:
    """Yield the near-copies and the correlated groups; `n_bins` is the whole vector's length."""
    n = len(modes.mocks)
    for test in (_copies, _in_order, _in_groups):
        # What costs under a thousandth of the mocks' worth deserves no warning.
        if (links := test(modes, LEVEL)) is None or (redundancy := links[2]) < 1e-3:
            continue
        groups, correlation = _groups(*links[:2]), np.median(_correlations(modes, *links[:2]))
        # Only pairing makes mocks opposite, and strongly so: a weak sign of it is seldom true.
        if -0.5 < correlation < 0 and test(modes, LEVEL / 100) is None:
            continue
        what = "near-copies of" if test is _copies and correlation > 0 else "correlated with"
        message = (
            f"Some mocks are {what} each other (ρ ≈ {correlation:.2f}), so that the {n} are worth "
            f"about {n / (1 + redundancy):.0f} independent ones: {names.groups(groups)}."
        )
        if correlation < 0:
            message += (
                " If these are fixed-and-paired simulations, no choice among them gives a "
                "covariance, since fixed amplitudes lack the cosmic variance."
            )
        # Only for copies is each group certain.
        spare = [row for rows in groups for row in rows[1:]] if test is _copies else []
        yield Finding("dependent_mocks", _spoils(redundancy, n, n_bins), message, names.of(spare))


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


def _two_samples(modes: Modes, names: Names) -> Finding | None:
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


def are_coarse(mocks: Array) -> bool:
    """Say whether two mocks may well agree by chance, as short vectors of counts do."""
    n, d = mocks.shape
    chance = n * (n - 1) / 2
    for column in some_bins(mocks).T:
        counts = np.unique(column, return_counts=True)[1]
        if (chance := chance * (counts @ counts - n) / (n * (n - 1) or 1)) < 1e-5:
            break
    return d < 2 or chance >= 1e-5


def find_repeats(mocks: Array, names: Names) -> Finding | None:
    """Return the mocks that are identical to earlier ones."""
    pairs = equal_rows(mocks)
    spare = [second for _, second in pairs]
    if not pairs or are_coarse(np.delete(mocks, spare, axis=0)):
        return None
    first, second = pairs[0]
    message = f"Two mocks are identical: {names.one(second)} repeats {names.one(first)}."
    if len(pairs) > 1:
        message = f"Some mocks are identical: {names.groups(pairs)}."
    # A repeat is always a slip and is easily mended, so only a very rare one is let pass.
    share = 2 * len(pairs) / len(mocks)
    stops = share >= 0.01 or _spoils(share, *mocks.shape)
    return Finding("dependent_mocks", stops, message, names.of(spare))


def find_dependence(mocks: Array, names: Names) -> Finding | None:
    """Return the worst sign that the mocks are not one sample of independent ones."""
    judged = informative(some_bins(mocks))
    if len(mocks) < LEAST_MOCKS or are_coarse(judged):
        return None
    modes = Modes.of(judged)
    others = list(_ties(modes, mocks.shape[1], names))
    if found := _two_samples(modes, names):
        # Two samples pass for correlated groups, and one group of many for a small sample.
        others.insert(0 if len(found.spare) > max(len(mocks) / 4, 2) else len(others), found)
    # The tests overlap, so the first of those that would stop speaks for all.
    return max(others, key=lambda finding: finding.stops, default=None)
