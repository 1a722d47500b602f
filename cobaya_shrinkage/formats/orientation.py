"""Which way round an array is. Its shape and its name settle it, or the user does."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cobaya_shrinkage.support.arrays import Array

# For each number of dimensions, the orders that people save, the documented one first.
_ORDERS: dict[int, dict[str, tuple[int, ...]]] = {
    2: {"each row is one mock": (0, 1), "each column is one mock": (1, 0)},
    3: {
        "read as (mock, segment, bin)": (0, 1, 2),
        "read as (mock, bin, segment)": (0, 2, 1),
        "read as (segment, bin, mock)": (2, 0, 1),
        "read as (segment, mock, bin)": (1, 0, 2),
        "read as (bin, segment, mock)": (2, 1, 0),
    },
}
WHICH_WAY = (
    "Set `one_mock_per: row` if its first dimension counts the mocks, and `one_mock_per: column` "
    "if its last does."
)


class Orientation(NamedTuple):
    """An array with one mock a row, how it was turned for that, and the shape that a row had."""

    rows: Array
    how: str
    shape: tuple[int, ...]


def oriented(
    array: Array,
    fits: Callable[[tuple[int, ...]], object],
    one_mock_per: str | None = None,
    by_row: bool = False,
    count: int | None = None,
) -> Orientation | None:
    """Return the one way to read an array as rows of bins, or None if there is none.

    Parameters
    ----------
    array : ndarray
    fits : callable
        Says whether one row can have a shape: (bins,), or (segments, bins).
    one_mock_per : str, optional
        "row" or "column" says which end of the shape counts the mocks.
    by_row : bool
        Whether to take the documented order where several fit. They are else refused.
    count : int, optional
        The number of rows, where that is known.
    """
    found, first = [], {"row": 0, "column": array.ndim - 1}.get(one_mock_per or "")
    for how, order in _ORDERS.get(array.ndim, {}).items():
        turned = array.transpose(order)
        is_possible = turned.size and first in (None, order[0]) and count in (None, len(turned))
        if is_possible and fits(turned.shape[1:]):
            found.append(Orientation(turned.reshape(len(turned), -1), how, turned.shape[1:]))
    for other in () if by_row or first is not None else found[1:]:
        if not np.array_equal(other.rows, found[0].rows, equal_nan=True):
            raise ValueError(f"its shape {array.shape} fits either way round. {WHICH_WAY}")
    return found[0] if found else None
