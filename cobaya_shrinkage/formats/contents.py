"""What a format's reader returns, and what that is read as."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cobaya_shrinkage.formats.names import meaning
from cobaya_shrinkage.statistics import Bins
from cobaya_shrinkage.support.arrays import Array, IntArray

# Our writers leave this on a covariance that holds every correction.
CORRECTED_MARK = "cobaya_shrinkage"
WHICH_WAY = (
    "Set `one_mock_per: row` if its first dimension counts the mocks, and `one_mock_per: column` "
    "if its last does."
)
# The orders in which people save the dimensions of mocks, the documented ones first.
_ORDERS = ((0, 1), (1, 0), (0, 1, 2), (0, 2, 1), (2, 0, 1), (1, 0, 2), (2, 1, 0))

Named = dict[str, NDArray[Any]]
Columns = Sequence[str] | Mapping[str, str | int]


@dataclass(frozen=True)
class Said:
    """What the user says of a file, through the options of the first three names.

    Attributes
    ----------
    columns, statistic, one_mock_per
    size : int
        The number of values in the data, or 0 if there are none.
    header : sequence of str
        The names of the columns in the data's table, or the first mock's, if it has them.
    part : str
        The file's name in a joint vector, and `others` the `columns` of the other parts: a line
        to paste needs both.
    """

    columns: Columns | None = None
    statistic: str | None = None
    one_mock_per: str | None = None
    size: int = 0
    header: Sequence[str] = ()
    part: str = ""
    others: Mapping[str, Columns] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Vectors:
    """A measurement, some mocks or a matrix: vectors that share their bins.

    Attributes
    ----------
    values : ndarray
        Of shape (n, len(bins)), but a window has one vector a column. With no bins, as the file
        has it: for one measurement, behind a leading dimension of one.
    bins, theory : Bins or None
        Only a window has `theory`, for its columns.
    facts : mapping
        Numbers that hold for all, such as ``z`` and ``shot_noise``. A covariance is ``corrected``
        if it holds every correction. A window's theory may be ``averaged`` over finer bins.
    source : str
        The file or files, for messages.
    ids, names : ndarray of shape (n,) or None, and sequence of str
        The mocks' numbers, and their files, where they have them.
    one_mock_per : str or None
        For mocks with no bins: ``row`` or ``column``, where the user or the files settle it.
    by_row : bool
        Whether a name says that the first dimension counts the mocks, if shapes leave it open.
    faults : sequence
        The row of each mock that could not be read, and why. Its values are NaN.
    header, columns : sequence of str
        A table's own names for its columns, and for those that the values are, in turn.
    notes : sequence of str
        How the file was read, for the log and for messages.
    table, renamed : bool
        Whether it was a table, and whether `columns` applied to it.
    """

    values: Array
    bins: Bins | None = None
    facts: Mapping[str, float] = field(default_factory=dict)
    theory: Bins | None = None
    source: str = ""
    ids: IntArray | None = None
    names: Sequence[str] = ()
    one_mock_per: str | None = None
    by_row: bool = False
    faults: Sequence[tuple[int, str]] = ()
    header: Sequence[str] = ()
    columns: Sequence[str] = ()
    notes: Sequence[str] = ()
    table: bool = False
    renamed: bool = False

    def turned(self, fits: Callable[[tuple[int, ...]], object]) -> Array | None:
        """Return bare values as (mock, bin) or (mock, segment, bin); None if no way round `fits`.

        That is asked of one mock's shape. If several do, and nothing else settles it, we stop.
        """
        shape, count = self.values.shape, None if self.ids is None else self.ids.size
        first = {"row": 0, "column": len(shape) - 1}.get(self.one_mock_per or "")
        orders = (way for way in _ORDERS if len(way) == len(shape) and first in (None, way[0]))
        ways = (way for way in map(self.values.transpose, orders) if count in (None, len(way)))
        found = [way for way in ways if way.size and fits(way.shape[1:])]
        for other in () if self.by_row or first is not None else found[1:]:
            if not np.array_equal(rows_of(other), rows_of(found[0]), equal_nan=True):
                raise ValueError(f"its shape {shape} fits either way round. {WHICH_WAY}")
        return found[0] if found else None


@dataclass(frozen=True, eq=False)
class Contents:
    """What one file holds: arrays of which only the names say anything, or else a `kind`.

    Attributes
    ----------
    named : mapping
        The arrays, or a table's columns.
    bare : ndarray or None
        In their place, the one array of a file that names nothing.
    table, frame : bool
        Whether it is a table, and whether a data frame's numbers stood around it.
    origins : mapping
        The file's own name for each that the user has given.
    remarks, notes : sequence of str
        The lines above a text table, and lines for the log.
    kind : str
        For a format that says what everything in it is, such as "a SACC file". Its `parts` are
        under ``data``, ``covariance`` and ``window``.
    """

    named: Named = field(default_factory=dict)
    bare: NDArray[Any] | None = None
    table: bool = False
    frame: bool = False
    origins: Mapping[str, str] = field(default_factory=dict)
    remarks: Sequence[str] = ()
    notes: Sequence[str] = ()
    kind: str = ""
    parts: Mapping[str, Vectors] = field(default_factory=dict)

    @property
    def senses(self) -> dict[str, str | None]:
        """What each name stands for. One column can be neither a matrix nor a set of mocks."""
        return {name: meaning(name, array.ndim < 2) for name, array in self.named.items()}

    def part(self, role: str) -> Vectors:
        """Return one of the `parts`."""
        if role not in self.parts:
            raise ValueError(f"it is {self.kind}, which holds no {role}. Give another file.")
        return self.parts[role]


def numbers(name: str, array: NDArray[Any]) -> Array:
    """Return `array` as real numbers. Of complex ones, as FFT codes save, take the real part."""
    try:
        return np.asarray(array.real, dtype=float)
    except (TypeError, ValueError):
        raise ValueError(
            f"{name} holds text, such as {str(array.flat[-1])!r}, and not numbers. Check that it "
            "is the right file, and was written in full."
        ) from None


def rows_of(array: Array) -> Array:
    """Return each mock's values as one row."""
    return array.reshape(len(array), -1)


def labels(values: NDArray[Any]) -> NDArray[Any]:
    """Return labels as whole numbers where they are that, and else as text."""
    values = np.ravel(values)
    whole = values.dtype.kind in "biuf" and np.isfinite(values).all() and not (values % 1).any()
    return values.astype(int if whole else str)


def rises(values: NDArray[Any]) -> bool:
    """Say whether some values could be positions in their usual order."""
    is_list = values.dtype.kind in "iuf" and values.size == len(values) > 1
    return is_list and bool((values[1:] > values[:-1]).all())


def counts(values: NDArray[Any], start: int = 0) -> bool:
    """Say whether some values are `start`, `start` + 1, and so on."""
    return np.array_equal(values, np.arange(start, start + len(values)))
