"""Entries that a pipeline wrote for a bin that it could not measure, such as 0 or −999."""

import numpy as np
from scipy import special

from cobaya_shrinkage.estimators.guard.finding import TOO_WIDE, Finding, Names, listed
from cobaya_shrinkage.estimators.intake import column_name
from cobaya_shrinkage.statistics import Bins
from cobaya_shrinkage.support.arrays import Array
from cobaya_shrinkage.support.linalg import equal_rows

# An exact zero stands out from this many σ. Any other value may repeat by rounding, so it must
# lie where Student's t puts this chance.
_FAR, _CHANCE = 5.0, 1e-6
# Zeros pass if rare events, each with a weight, would leave the same pattern this often.
_AS_EVENTS = 0.01


def _offsets(columns: Array, values: Array) -> Array:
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
    student = np.maximum(-special.stdtrit(m - 1, _CHANCE), _FAR)
    stands_out = np.where(values == 0, is_rare & (offsets > _FAR), offsets > student)
    growth = np.sqrt(1 + m * (n - m) * (offsets / n) ** 2) - 1
    return np.where(stands_out & (growth > TOO_WIDE), offsets, 0)


def find_placeholders(mocks: Array, names: Names, bins: Bins | None) -> Finding | None:
    """Return the mocks that hold a mark, or one exact value, far outside the others in a bin.

    A mark is a zero, or a negative whole number in a bin of positive fractions.
    """
    # A flat or a repeated mock is at fault as a whole, which other tests say.
    sound = np.ptp(mocks, axis=1) > 0
    sound[[second for _, second in equal_rows(mocks)]] = False
    if sound.sum() < 5:
        return None
    rows, kept, found = np.flatnonzero(sound), mocks[sound], []
    for ends in (kept.min(axis=0), kept.max(axis=0)):
        counts = np.sum(kept == ends, axis=0)
        is_mark, whole = ends == 0, np.flatnonzero((ends < 0) & (ends % 1 == 0))
        is_mark[whole] = np.sum((kept[:, whole] < 0) | (kept[:, whole] % 1 == 0), axis=0) == 1
        suspects = np.flatnonzero(((counts > 1) | is_mark) & (counts <= len(kept) - 3))
        if suspects.size:
            offsets = _offsets(kept[:, suspects], ends[suspects])
            found += [
                (int(suspects[j]), ends[suspects[j]], offsets[j]) for j in offsets.nonzero()[0]
            ]
    if not found:
        return None
    holders = [rows[kept[:, column] == value] for column, value, _ in found]
    named = [
        f"{column_name(column, bins)} is exactly {value:g} in {names.groups([some])} at {size:.3g}σ"
        for (column, value, size), some in zip(found, holders, strict=True)
    ]
    message = (
        f"Far outside the other mocks, as a placeholder for an empty bin would be (mend it, or cut "
        f"the bin with `mask`): {listed(named)}."
    )
    return Finding("outliers", True, message, names.of(np.unique(np.concatenate(holders))))
