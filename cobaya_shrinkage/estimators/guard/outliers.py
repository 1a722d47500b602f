"""Mocks that lie far outside the others.

Every test starts from each mock's offset from the *other* mocks, bin by bin, in units of their
scatter. No covariance is inverted, so the tests work with fewer mocks than bins.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import special

from cobaya_shrinkage.estimators.guard.finding import TOO_WIDE, Finding, Names, listed
from cobaya_shrinkage.estimators.guard.rounding import are_counts
from cobaya_shrinkage.support.arrays import Array, IntArray

# A broken mock's squared distance is at least this many times that of any sound one.
_GAP = 5.0
# Its logarithm is this many spreads out. Before the mocks are seen, the spread is taken to be
# that of a χ² of five modes, with the weight of a few mocks.
_SPREADS, _PRIOR_SPREAD, _PRIOR_MOCKS = 6.0, 0.7, 6
# A bin is well measured if its scatter is below this share of its signal. It is never taken to
# be below the second, since few mocks often scatter too little by chance.
_WELL_MEASURED, _LEAST_SCATTER = 0.06, 0.02
# In those bins, a failed job is off by this share of the amplitude, by this mean χ² a bin, and
# by this t² along its own direction.
_AMPLITUDE, _EACH_BIN, _ALONG = 0.075, 8.5, 40.0
# That amplitude explains this share of its χ², where a heavy tail throws bins both ways.
_COHERENT = 0.4
# Single entries, in σ: named from the first, and a stop from the second.
_FAR, _ABSURD = 7.0, 60.0


@dataclass(frozen=True, eq=False)
class _Offsets:
    """Each mock's offsets from the core, which is all mocks but the suspects and itself.

    Attributes
    ----------
    deviations : ndarray, shape (n, d)
        From the core's mean, in units of its scatter.
    squares : ndarray, shape (n, d)
        Student's t², with a mock of the core left out of its own yardstick.
    core : ndarray of bool, shape (n,)
    signal : ndarray, shape (d,)
        The core's mean over its scatter.
    """

    deviations: Array
    squares: Array
    core: NDArray[np.bool_]
    signal: Array


def _offsets(mocks: Array, suspects: IntArray) -> _Offsets:
    core = np.ones(len(mocks), dtype=bool)
    core[suspects] = False
    kept, m = mocks[core], int(core.sum())
    mean, scatter = kept.mean(axis=0), kept.std(axis=0, ddof=1)
    deviations = (mocks - mean) / scatter
    squares = deviations**2
    share = squares[core] * (m / (m - 1) ** 2)
    squares[core] = (m - 2) * share / np.maximum(1 - share, 1e-12)
    squares[suspects] *= m / (m + 1)
    return _Offsets(deviations, squares, core, mean / scatter)


def _trimmed_mean(values: Array) -> Array:
    """Return each row's mean without its largest tenth, so that no few bins decide it."""
    d = values.shape[1]
    kept = max(d - max(d // 10, 1), 1)
    return np.partition(values, kept - 1, axis=1)[:, :kept].mean(axis=1)


def _off_as_a_whole(offsets: _Offsets) -> NDArray[np.bool_]:
    """Apply Grubbs's test to the logarithm of the distances.

    Correlated bins and heavy tails both widen the spread of the other mocks' distances, and so
    the limit. A log-normal has a longer tail than a χ² of any number of modes.
    """
    logs = np.log(_trimmed_mean(offsets.squares) + 1e-3)
    others = logs[offsets.core]
    squares = _PRIOR_MOCKS * _PRIOR_SPREAD**2 + len(others) * others.var()
    spread = np.sqrt(squares / (_PRIOR_MOCKS + len(others) - 1))
    return logs > max(others.mean() + _SPREADS * spread, others.max() + np.log(_GAP))


def _well_measured(signal: Array) -> NDArray[np.bool_]:
    """Return the bins with a high signal to noise, as their neighbours have.

    Among few mocks, some single bins scatter far too little by chance.
    """
    around = sliding_window_view(np.pad(signal, 2, mode="reflect"), 5)
    return np.minimum(signal, np.median(around, axis=1)) > 1 / _WELL_MEASURED


def _off_in_signal(offsets: _Offsets, row: int) -> bool:
    """Say whether a mock has another signal where that is well measured, as a failed job has.

    Among few mocks, a rare draw of one coherent mode stands out as a broken mock does. But such
    a draw seldom moves a well-measured amplitude far, so weaker evidence will then do.
    """
    well = _well_measured(np.abs(offsets.signal))
    if well.sum() < 4 or offsets.core.sum() < 5:
        return False
    floor = (_LEAST_SCATTER * offsets.signal[well]) ** 2
    shifts = offsets.deviations[:, well] / np.sqrt(1 + floor)
    signal = offsets.signal[well] / np.sqrt(1 + floor)
    distances = np.vecdot(shifts, shifts)
    explained = (shifts[row] @ signal) ** 2 / (signal @ signal)
    if explained < max(_AMPLITUDE**2 * (signal @ signal), _COHERENT * distances[row]):
        return False
    direction = shifts[row] / np.sqrt(distances[row])
    along = (shifts[offsets.core] @ direction).var(ddof=1) + direction**2 @ (floor / (1 + floor))
    limits = _EACH_BIN * well.sum(), _ALONG * along, _GAP * distances[offsets.core].max()
    return bool(distances[row] > max(limits))


def _off_in_a_bin(offsets: _Offsets) -> Array:
    """Return each mock's largest offset in σ, where no Gaussian would give it, and else 0."""
    largest = np.sqrt(offsets.squares.max(axis=1))
    limit = max(_FAR, -special.stdtrit(offsets.core.sum() - 2, 5e-12))
    return np.where(largest > limit, largest, 0)


def _suspects(mocks: Array) -> list[IntArray]:
    """Return the sets of mocks that may be broken together, the largest first.

    Broken mocks hide each other in the scatter, but not in a quantile: they stand before a gap in
    the distances that it gives. Up to a quarter of the mocks may be broken.
    """
    n = len(mocks)
    deviations = np.abs(mocks - np.median(mocks, axis=0))
    deviations /= np.partition(deviations, n - 1 - n // 4, axis=0)[n - 1 - n // 4]
    distances = np.vecdot(deviations, deviations)
    order = np.argsort(-distances)
    gaps = distances[order[: n // 4]] > 2 * distances[order[1 : n // 4 + 1]]
    return [order[:count] for count in sorted({1, *np.flatnonzero(gaps) + 1}, reverse=True)]


def _growth(offsets: _Offsets, rows: IntArray) -> float:
    """Return how much these mocks widen the error bar of a typical bin, or of the amplitude."""
    n = len(offsets.core)
    excess = np.maximum(offsets.squares[rows].sum(axis=0) - len(rows), 0) / n
    typical = np.expm1(_trimmed_mean(np.log1p(excess)[None])[0])
    amplitudes = offsets.deviations @ offsets.signal
    scatter = amplitudes[offsets.core].var() or np.inf
    return float(np.sqrt(1 + max(typical, np.sum(amplitudes[rows] ** 2) / scatter / n)) - 1)


def find_outliers(mocks: Array, names: Names) -> Finding | None:
    """Return the mocks that are far outside the others, the worst first.

    In no column of the (n, d) `mocks` may more than half the entries be equal.
    """
    for suspects in _suspects(mocks):
        offsets = _offsets(mocks, suspects)
        whole = _off_as_a_whole(offsets)
        failed = [row for row in suspects if _off_in_signal(offsets, row)]
        # Counts scatter together with their field's density, and have no shot noise to leave in.
        if failed and not are_counts(np.delete(mocks, failed, axis=0)):
            whole[failed] = True
        in_a_bin = _off_in_a_bin(offsets)
        if (whole | (in_a_bin > 0))[suspects].all():
            break
    rows = np.flatnonzero(whole | (in_a_bin > 0))
    if not rows.size:
        return None
    rows = rows[np.argsort(-offsets.squares[rows].max(axis=1))]
    stops = whole.any() and _growth(offsets, np.flatnonzero(whole)) > TOO_WIDE
    # One entry matters once it has made its bin's error bar several times too wide.
    stops |= in_a_bin.max() > max(_ABSURD, 4 * np.sqrt(len(mocks)))
    sizes = np.abs(offsets.deviations[rows])
    sizes = np.maximum(sizes.max(axis=1), in_a_bin[rows])
    named = [
        f"{names.one(r)} (by up to {s:.3g}σ)" for r, s in zip(rows.tolist(), sizes, strict=True)
    ]
    message = f"Far outside the other mocks: {listed(named)}."
    return Finding("outliers", bool(stops), message, names.of(rows))
