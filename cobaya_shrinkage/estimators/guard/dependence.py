"""Mocks that are tied to each other: copies, views of one box, and pairs with opposite phases.

A correlation ρ between two mocks costs the covariance ρ², so each test looks for both signs.
"""

from collections.abc import Iterator

import numpy as np
from scipy import special

from cobaya_shrinkage.estimators.guard.finding import HARMFUL, LEVEL, Finding, Names
from cobaya_shrinkage.estimators.guard.modes import Modes, unit_rows
from cobaya_shrinkage.support.arrays import Array, IntArray

# Of many mocks only some are compared with all others, so that the cost is linear in n.
_MOST_PAIRS, _SOME = 2**22, 128
# One mock's closeness to its two nearest has about this scatter for independent mocks.
_CLOSENESS_SCATTER = 0.35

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


def _groups(first: IntArray, second: IntArray) -> list[IntArray]:
    """Return the sets of rows that the pairs connect."""
    from scipy.sparse import coo_array, csgraph  # Late, since only a finding needs them.

    size = max(first.max(), second.max()) + 1
    graph = coo_array((np.ones(len(first)), (first, second)), shape=(size, size))
    labels = csgraph.connected_components(graph, directed=False)[1]
    order = np.argsort(labels, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
    return [rows for rows in groups if len(rows) > 1]


def spoils(redundancy: float, n_mocks: int, n_bins: int) -> bool:
    """Say whether this much redundancy would make the error bars too tight.

    The noise of a covariance costs an error bar about d / (n − d) of itself. That is corrected
    for n mocks, and redundancy raises it in proportion.
    """
    return redundancy * n_bins / max(n_mocks - n_bins, n_bins) > HARMFUL


def find_dependence(modes: Modes, n_bins: int, names: Names) -> Iterator[Finding]:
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
        yield Finding("dependent_mocks", spoils(redundancy, n, n_bins), message, names.of(spare))
