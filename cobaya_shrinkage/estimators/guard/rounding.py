"""The precision of a file's numbers, inferred from the numbers themselves."""

import numpy as np

from cobaya_shrinkage.support.arrays import Array

_MOST_DIGITS, _ENOUGH_ROWS, _LEAST_VALUES = 9, 48, 16


def epsilons(values: Array) -> Array:
    """Return each column's relative precision: that of float32 if it holds nothing finer."""
    with np.errstate(over="ignore"):
        is_single = (values.astype(np.float32) == values).all(axis=0)
    return np.where(is_single, np.finfo(np.float32).eps / 2, 1e-15)


def rounding_errors(ordered: Array) -> Array:
    """Return the root-mean-square rounding error of each sorted column, none of them constant.

    Text has a fixed number of significant digits, or of decimals. Each is taken to be the least
    that writes the whole column, and the coarser of the two holds.
    """
    rows = np.linspace(0, len(ordered) - 1, min(len(ordered), _ENOUGH_ROWS)).astype(int)
    sizes = np.abs(ordered[rows])
    slack, is_set = epsilons(sizes) * sizes, sizes > 0
    decades = 10 ** np.floor(np.log10(np.where(is_set, sizes, 1)))
    last_digits = np.zeros_like(sizes)
    for digits in range(_MOST_DIGITS, 0, -1):
        units = decades * 10.0 ** (1 - digits)
        np.copyto(last_digits, units, where=np.abs(np.rint(sizes / units) * units - sizes) <= slack)
    decimal = last_digits.min(axis=0, where=is_set, initial=np.inf)
    significant = (last_digits / decades).min(axis=0, where=is_set, initial=np.inf) * decades
    steps = np.maximum(np.maximum(significant * is_set, decimal), 1.5 * slack)
    return np.sqrt(np.mean(steps**2, axis=0) / 12)


def are_counts(values: Array) -> bool:
    """Say whether the values are whole numbers, or such numbers over one area or volume."""
    if (values % 1 == 0).all():
        return True
    gaps = np.diff(np.unique(values)[:_LEAST_VALUES])  # These lose the least as text.
    unit = gaps.sum() / np.rint(gaps / gaps.min()).sum()
    steps, decade = gaps / unit, np.log10(unit)
    is_text = abs(decade - np.rint(decade)) < 1e-3  # Its last digit makes equal steps too.
    return bool(not is_text and np.abs(steps - np.rint(steps)).max() < 0.1)


def lattice_errors(ordered: Array) -> Array:
    """Return the same for columns that repeat a value, as counts in any units do; else 0."""
    gaps = np.diff(ordered, axis=0)
    least = gaps.min(axis=0, where=gaps > 0, initial=np.inf)
    return np.where((gaps == 0).any(axis=0), least / np.sqrt(12), 0)
