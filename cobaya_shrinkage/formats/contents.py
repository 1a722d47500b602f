"""What a format's reader returns, and what that is read as."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cobaya_shrinkage.statistics import Bins
from cobaya_shrinkage.support.arrays import Array, IntArray

# Our writers leave this on a covariance that holds every correction.
CORRECTED_MARK = "cobaya_shrinkage"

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
        The names of the columns in the data's table, if it has them.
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
    """One or more realisations of a data vector.

    Attributes
    ----------
    values : ndarray
        Of shape (n, len(bins)). With no bins, as the file has it: for one measurement, behind a
        leading dimension of one.
    bins : Bins or None
    facts : mapping
        Numbers that hold for all columns, such as ``z`` and ``shot_noise``.
    ids, names : ndarray of shape (n,) or None, and sequence of str
        The mocks' numbers, and their files, where they have them.
    one_mock_per : str or None
        For mocks with no bins: ``row`` or ``column``, where the user or the files settle it.
    by_row : bool
        Whether a name says that the first dimension counts the mocks, if shapes leave it open.
    faults : sequence
        The row of each mock that could not be read, and why. Its values are NaN.
    headings : sequence of str
        The header over a table of plain numbers.
    header, sources : sequence of str
        A table's own names for all its columns, and for those that the values are, in turn.
    reading : str
        How a table's columns were read, for the log and for messages.
    notes : sequence of str
    table, renamed : bool
        Whether it was a table, and whether `columns` applied to it.
    """

    values: Array
    bins: Bins | None = None
    facts: Mapping[str, float] = field(default_factory=dict)
    ids: IntArray | None = None
    names: Sequence[str] = ()
    one_mock_per: str | None = None
    by_row: bool = False
    faults: Sequence[tuple[int, str]] = ()
    headings: Sequence[str] = ()
    header: Sequence[str] = ()
    sources: Sequence[str] = ()
    reading: str = ""
    notes: Sequence[str] = ()
    table: bool = False
    renamed: bool = False

    def crossing(self, other: "Vectors") -> str | None:
        """Say how one `columns` list takes the wrong column of a table with another header."""
        for ours, theirs in zip(self.sources, other.sources, strict=False):
            is_crossed = ours != theirs and (ours in other.header or theirs in self.header)
            if is_crossed and self.renamed and other.renamed and self.header and other.header:
                return (
                    f"`columns` takes `{ours}` from one table and `{theirs}` from the other, as "
                    "their headers differ. List only the names that you want"
                )
        return None


@dataclass(frozen=True, eq=False)
class Matrix:
    """A covariance or a window.

    Attributes
    ----------
    values : ndarray
    rows, theory : Bins or None
        Only a window has `theory`, for its columns.
    headings : sequence of str
        The header over a table of plain numbers.
    corrected : bool
        Whether the file says that a covariance holds every correction.
    averaged : int
        How many finer bins the theory is to be averaged over, for each of a window's columns.
    """

    values: Array
    rows: Bins | None = None
    theory: Bins | None = None
    headings: Sequence[str] = ()
    corrected: bool = False
    averaged: int = 1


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
        For a format that says what everything in it is, such as "a SACC file". It has a `vector`,
        or `matrices` under ``covariance`` and ``window``, or both.
    """

    named: Named = field(default_factory=dict)
    bare: NDArray[Any] | None = None
    table: bool = False
    frame: bool = False
    origins: Mapping[str, str] = field(default_factory=dict)
    remarks: Sequence[str] = ()
    notes: Sequence[str] = ()
    kind: str = ""
    vector: Vectors | None = None
    matrices: Mapping[str, Matrix] = field(default_factory=dict)


def numbers(name: str, array: NDArray[Any]) -> Array:
    """Return `array` as real numbers. Of complex ones, as FFT codes save, take the real part."""
    try:
        return np.asarray(array.real, dtype=float)
    except (TypeError, ValueError):
        raise ValueError(f"{name} holds text, such as {str(array.flat[-1])!r}.") from None


def labels(values: NDArray[Any]) -> NDArray[Any]:
    """Return labels as whole numbers where they are that, and else as text."""
    values = np.ravel(values)
    whole = values.dtype.kind in "biuf" and np.isfinite(values).all() and not (values % 1).any()
    return values.astype(int if whole else str)


def rises(values: NDArray[Any]) -> bool:
    """Say whether some values could be positions in their usual order."""
    return values.dtype.kind in "iuf" and len(values) > 1 and bool((np.diff(values) > 0).all())


def counts(values: NDArray[Any], start: int = 0) -> bool:
    """Say whether some values are `start`, `start` + 1, and so on."""
    return np.array_equal(values, np.arange(start, start + len(values)))
