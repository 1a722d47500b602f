"""Many mocks in one file: an array, or a table with a row, a column or a block of rows each."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from string import digits

import numpy as np

from cobaya_shrinkage.readers import columns
from cobaya_shrinkage.readers.axis import labels
from cobaya_shrinkage.readers.contents import Arrays, Contents, Described, Said, Vectors, numbers
from cobaya_shrinkage.readers.matrices import plain_numbers
from cobaya_shrinkage.readers.names import DISTANCES, POSITIONS, is_known, meaning, multipole_of
from cobaya_shrinkage.readers.stack import Stack
from cobaya_shrinkage.readers.vectors import interpret, measurement_in
from cobaya_shrinkage.support.arrays import Array

_ONE = (
    "it holds one measurement. Give a folder, glob or archive of them, or number stacked tables "
    "in a `mock` column."
)
# A measurement may have a row for each of ℓ = 0 to 4.
_MOST_MULTIPOLES = 5


def is_batch(contents: Contents, said: Said, size: int | None) -> bool:
    """Say whether one of several files holds many mocks, for data of `size` values.

    With no data, `size` is 0 for files that the user listed, and None for any others.
    """
    if isinstance(contents, Described):
        return False
    if (array := contents.bare) is None:
        if contents.table and not said.columns and _is_series(list(contents.named)):
            array = np.column_stack(list(contents.named.values()))
        else:
            return any(_holds_many(*item, contents.table) for item in contents.named.items())
    if array.ndim != 2 or array.dtype.kind == "U" or 1 in array.shape:
        return array.ndim == 3
    is_table = isinstance(said.columns, Sequence) and len(said.columns) in array.shape
    if is_table or columns.rises(array[:, 0]) or columns.rises(array[::-1, 0]):
        return False
    if size is None and len(array) > _MOST_MULTIPOLES:
        raise ValueError(
            f"its array of shape {array.shape} may be one mock or a batch of them. Give `data`, "
            "whose length settles it; or, if they are batches, list the files one by one."
        )
    return array.size > size if size else len(array) > _MOST_MULTIPOLES


def _is_series(names: Sequence[str]) -> bool:
    """Say whether a header only numbers its columns, and so says no more than a bare array."""
    return len({name.rstrip(digits) for name in names}) == 1 and not any(map(is_known, names))


def _holds_many(name: str, array: np.ndarray, table: bool) -> bool:
    """Say whether a named array has more dimensions, or more numbers, than one mock's would."""
    if (sense := meaning(name, table)) == "ids":
        return np.unique(array).size > 1
    if sense == "mocks":
        return array.ndim > 1
    rank = array.squeeze().ndim
    return rank > 1 if multipole_of(name) >= 0 else sense == "value" and rank > 2


def mocks_in(contents: Contents, said: Said) -> Vectors:
    """Return all the mocks in one file."""
    if isinstance(contents, Described):
        raise ValueError(_ONE if contents.vector else f"it is {contents.kind}, not mocks.")
    if isinstance(said.columns, Sequence) and "ids" in map(meaning, said.columns):
        contents, said = columns.named(contents, said)[0], replace(said, columns=None)
    if contents.bare is not None:
        array = numbers("Its array", contents.bare)
        return as_tables(Vectors(array, notes=contents.notes), said)
    if not contents.table:
        contents, origins = columns.named(contents, said)
        return interpret(contents, "mocks", said, origins)

    # A column of remarks holds no mock.
    held = {n: c for n, c in contents.named.items() if c.dtype.kind != "U" or meaning(n, True)}
    contents, senses = replace(contents, named=held), {meaning(n, table=True): n for n in held}
    ids = labels(contents.named[senses["ids"]]) if "ids" in senses else None
    if ids is not None and np.unique(ids).size < ids.size:
        return _stacked(contents, ids, said)
    if ids is None and senses.keys() & {*POSITIONS, "ell", "k1", "low"}:
        return _by_column(contents, said)
    facts = [senses[sense] for sense in ("z", *DISTANCES) if sense in senses]
    kept = {name: column for name, column in contents.named.items() if name not in facts}
    values, headings = plain_numbers(replace(contents, named=kept))
    _refuse_strays(headings, alone=True)
    return Vectors(values, ids=ids, headings=headings, renamed=contents.renamed)


def _stacked(contents: Arrays, ids: np.ndarray, said: Said) -> Vectors:
    stack, order = Stack(), np.argsort(ids, kind="stable")
    distinct, starts = np.unique(ids[order], return_index=True)
    held = {name: column for name, column in contents.named.items() if meaning(name) != "ids"}
    for number, rows in zip(distinct, np.split(order, starts[1:]), strict=True):
        block = replace(contents, named={name: column[rows] for name, column in held.items()})
        stack.add(f"mock {number}", measurement_in(block, said))
    return stack.finish(distinct)


def _by_column(contents: Arrays, said: Said) -> Vectors:
    """Read a table that has the bins' coordinates, and then a column for each mock."""
    each = [name for name in contents.named if meaning(name, table=True) is None]
    if len(each) < 2 or all(map(is_known, each)):
        raise ValueError(_ONE)
    _refuse_strays(each, alone=False)
    stem = each[0].rstrip(digits).rstrip("_-")
    about = {n: c for n, c in contents.named.items() if meaning(n) not in (None, "data", "value")}
    values = np.array([numbers(f"`{name}`", contents.named[name]) for name in each])
    named = about | {stem if is_known(stem) and multipole_of(stem) >= 0 else "mocks": values}
    return replace(
        interpret(replace(contents, named=named, table=False), "mocks", said, {}), notes=()
    )


def _refuse_strays(headings: Sequence[str], alone: bool) -> None:
    """Refuse a column, such as ``mean``, that is not named as a numbered series of others is.

    Where the columns may be bins, they may form several series, and a stray stands `alone`.
    """
    stems = [name.rstrip(digits) for name in headings]
    counts = Counter(stems)
    usual, count = counts.most_common(1)[0] if counts else ("", 0)
    for name, stem in zip(headings, stems, strict=True):
        is_series = count > 1 + alone and usual not in headings
        if is_series and stem != usual and (counts[stem] == 1 or not alone):
            raise ValueError(
                f"its column `{name}` is not named like the others ({usual}#), so it may be no "
                "mock. Remove it, or name it like them."
            )


def as_tables(mocks: Vectors, said: Said) -> Vectors:
    """Read a bare array of one table a mock, known by a first column that all of them share."""
    if mocks.axis is None and mocks.values.ndim == 3 and min(mocks.values.shape) > 1:
        for tables in (mocks.values, mocks.values.swapaxes(1, 2)):
            if (tables[:, :, 0] == tables[0, :, 0]).all() and np.ptp(tables[0, :, 0]) > 0:
                return replace(_each_table(tables, said), ids=mocks.ids, names=mocks.names)
    return mocks


def _each_table(tables: Array, said: Said) -> Vectors:
    stack = Stack()
    for number, table in enumerate(tables, start=1):
        mock = measurement_in(Arrays(bare=table, table=True), said)
        if mock.axis is None:
            raise columns.unnamed(table.shape[1], said.statistic)
        stack.add(f"mock {number}", mock)
    return stack.finish(np.arange(1, len(tables) + 1))
