"""Mocks that lie far outside the others: as a whole, in one entry, or by a placeholder.

Every test starts from each mock's offset from the *other* mocks, bin by bin, in units of their
scatter. No covariance is inverted, so the tests work with fewer mocks than bins.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

from cobaya_shrinkage.estimators.guard.finding import TOO_WIDE, Finding, Names, listed
from cobaya_shrinkage.estimators.guard.modes import LEAST_MOCKS, informative
from cobaya_shrinkage.estimators.guard.rounding import are_counts
from cobaya_shrinkage.estimators.intake import column_name
from cobaya_shrinkage.statistics import Bins
from cobaya_shrinkage.support.arrays import Array, Flags, IntArray
from cobaya_shrinkage.support.linalg import equal_rows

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
# An exact zero stands out from this many σ. Any other value may repeat by rounding, so it must
# lie where Student's t puts this chance.
_FAR_ZERO, _CHANCE = 5.0, 1e-6
# Zeros pass if rare events, each with a weight, would leave the same pattern this often.
_AS_EVENTS = 0.01


def _trimmed_mean(values: Array) -> Array:
    """Return each row's mean without its largest tenth, so that no few bins decide it."""
    d = values.shape[1]
    kept = max(d - max(d // 10, 1), 1)
    return np.partition(values, kept - 1, axis=1)[:, :kept].mean(axis=1)


class _Offsets:
    """Each mock's offsets from the core, which is all mocks but the `suspects` and itself.

    Attributes
    ----------
    deviations : ndarray, shape (n, d)
        From the core's mean, in units of its scatter.
    squares : ndarray, shape (n, d)
        Student's t², with a mock of the core left out of its own yardstick.
    signal : ndarray, shape (d,)
        The core's mean over its scatter.
    """

    def __init__(self, mocks: Array, suspects: IntArray) -> None:
        self.core = np.delete(np.arange(len(mocks)), suspects)
        kept, m = mocks[self.core], self.core.size
        mean, scatter = kept.mean(axis=0), kept.std(axis=0, ddof=1)
        self.deviations, self.signal = (mocks - mean) / scatter, mean / scatter
        self.squares = self.deviations**2
        share = self.squares[self.core] * (m / (m - 1) ** 2)
        self.squares[self.core] = (m - 2) * share / np.maximum(1 - share, 1e-12)
        self.squares[suspects] *= m / (m + 1)

    def as_a_whole(self) -> Flags:
        """Apply Grubbs's test to the logarithm of the distances.

        Correlated bins and heavy tails both widen the spread of the other mocks' distances, and so
        the limit. A log-normal has a longer tail than a χ² of any number of modes.
        """
        logs = np.log(_trimmed_mean(self.squares) + 1e-3)
        others = logs[self.core]
        squares = _PRIOR_MOCKS * _PRIOR_SPREAD**2 + len(others) * others.var()
        spread = np.sqrt(squares / (_PRIOR_MOCKS + len(others) - 1))
        return logs > max(others.mean() + _SPREADS * spread, others.max() + np.log(_GAP))

    def in_signal(self, row: int) -> bool:
        """Say whether a mock has another signal where that is well measured, as a failed job has.

        Among few mocks, a rare draw of one coherent mode stands out as a broken mock does. But such
        a draw seldom moves a well-measured amplitude far, so weaker evidence will then do.
        """
        # Among few mocks some single bins scatter far too little, so their neighbours count too.
        around = sliding_window_view(np.pad(np.abs(self.signal), 2, mode="reflect"), 5)
        well = np.minimum(around[:, 2], np.median(around, axis=1)) > 1 / _WELL_MEASURED
        if well.sum() < 4 or self.core.size < 5:
            return False
        floor = (_LEAST_SCATTER * self.signal[well]) ** 2
        shifts = self.deviations[:, well] / np.sqrt(1 + floor)
        signal = self.signal[well] / np.sqrt(1 + floor)
        distances = np.vecdot(shifts, shifts)
        explained = (shifts[row] @ signal) ** 2 / (signal @ signal)
        if explained < max(_AMPLITUDE**2 * (signal @ signal), _COHERENT * distances[row]):
            return False
        direction = shifts[row] / np.sqrt(distances[row])
        along = (shifts[self.core] @ direction).var(ddof=1) + direction**2 @ (floor / (1 + floor))
        limits = _EACH_BIN * well.sum(), _ALONG * along, _GAP * distances[self.core].max()
        return bool(distances[row] > max(limits))

    def in_a_bin(self) -> Array:
        """Return each mock's largest offset in σ, where no Gaussian would give it, and else 0."""
        largest = np.sqrt(self.squares.max(axis=1))
        limit = max(_FAR, -special.stdtrit(self.core.size - 2, 5e-12))
        return np.where(largest > limit, largest, 0)

    def growth(self, rows: IntArray) -> float:
        """Return how much these mocks widen the error bar of a typical bin, or of the amplitude."""
        n = len(self.squares)
        excess = np.maximum(self.squares[rows].sum(axis=0) - len(rows), 0) / n
        typical = np.expm1(_trimmed_mean(np.log1p(excess)[None])[0])
        amplitudes = self.deviations @ self.signal
        scatter = amplitudes[self.core].var() or np.inf
        return float(np.sqrt(1 + max(typical, np.sum(amplitudes[rows] ** 2) / scatter / n)) - 1)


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


def find_outliers(mocks: Array, names: Names) -> Finding | None:
    """Return the mocks that are far outside the others, the worst first."""
    if len(mocks) < LEAST_MOCKS or not (mocks := informative(mocks)).size:
        return None
    for suspects in _suspects(mocks):
        offsets = _Offsets(mocks, suspects)
        whole = offsets.as_a_whole()
        failed = [row for row in suspects if offsets.in_signal(row)]
        # Counts scatter together with their field's density, and have no shot noise to leave in.
        if failed and not are_counts(np.delete(mocks, failed, axis=0)):
            whole[failed] = True
        in_a_bin = offsets.in_a_bin()
        if (whole | (in_a_bin > 0))[suspects].all():
            break
    rows = np.flatnonzero(whole | (in_a_bin > 0))
    if not rows.size:
        return None
    rows = rows[np.argsort(-offsets.squares[rows].max(axis=1))]
    stops = whole.any() and offsets.growth(np.flatnonzero(whole)) > TOO_WIDE
    # One entry matters once it has made its bin's error bar several times too wide.
    stops |= in_a_bin.max() > max(_ABSURD, 4 * np.sqrt(len(mocks)))
    sizes = np.maximum(np.abs(offsets.deviations).max(axis=1), in_a_bin)
    named = [f"{names.one(row)} (by up to {sizes[row]:.3g}σ)" for row in rows.tolist()]
    message = f"Far outside the other mocks: {listed(named)}."
    return Finding("outliers", bool(stops), message, names.of(rows))


def _placeholder_sizes(columns: Array, values: Array) -> Array:
    """Return each column's value in σ of its other entries, or 0 if it may be a measurement."""
    n, others = len(columns), columns != values
    m = others.sum(axis=0)
    distance = np.abs(columns.mean(axis=0, where=others) - values)
    # Counts in steps of the smallest gap would have at least Poisson's variance.
    gaps = np.diff(np.sort(columns, axis=0), axis=0)
    poisson = distance * gaps.min(axis=0, where=gaps > 0, initial=np.inf)
    offsets = distance / np.sqrt(np.maximum(columns.var(axis=0, where=others, ddof=1), poisson))
    # At the rate that leaves this many mocks empty, the chance that each other has one event.
    rate = np.log(n / (n - m))
    is_rare = (rate / np.expm1(rate)) ** m < _AS_EVENTS
    student = np.maximum(-special.stdtrit(m - 1, _CHANCE), _FAR_ZERO)
    stands_out = np.where(values == 0, is_rare & (offsets > _FAR_ZERO), offsets > student)
    growth = np.sqrt(1 + m * (n - m) * (offsets / n) ** 2) - 1
    return np.where(stands_out & (growth > TOO_WIDE), offsets, 0)


def find_placeholders(mocks: Array, names: Names, bins: Bins | None) -> Finding | None:
    """Return the mocks that hold a mark, or one exact value, as a pipeline writes for an empty bin.

    A mark is a zero, or a negative whole number in a bin of positive fractions.
    """
    # A flat or a repeated mock is at fault as a whole, which other tests say.
    sound = np.ptp(mocks, axis=1) > 0
    sound[[second for _, second in equal_rows(mocks)]] = False
    if sound.sum() < LEAST_MOCKS:
        return None
    rows, kept, named, holders = np.flatnonzero(sound), mocks[sound], [], set()
    for ends in (kept.min(axis=0), kept.max(axis=0)):
        counts = np.sum(kept == ends, axis=0)
        is_mark, whole = ends == 0, np.flatnonzero((ends < 0) & (ends % 1 == 0))
        is_mark[whole] = np.sum((kept[:, whole] < 0) | (kept[:, whole] % 1 == 0), axis=0) == 1
        suspects = np.flatnonzero(((counts > 1) | is_mark) & (counts <= len(kept) - 3))
        sizes = _placeholder_sizes(kept[:, suspects], ends[suspects]) if suspects.size else suspects
        for column, size in zip(suspects[sizes > 0], sizes[sizes > 0], strict=True):
            holders.update(some := rows[kept[:, column] == ends[column]])
            where = f"{column_name(column, bins)} is exactly {ends[column]:g}"
            named.append(f"{where} in {names.groups([some])} at {size:.3g}σ")
    if not named:
        return None
    message = (
        f"Far outside the other mocks, as a placeholder for an empty bin would be (mend it, or cut "
        f"the bin with `mask`): {listed(named)}."
    )
    return Finding("outliers", True, message, names.of([*holders]))
