"""Files that hold many mocks."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from string import digits

import numpy as np

from cobaya_shrinkage.formats import columns
from cobaya_shrinkage.formats.contents import Contents, Said, Vectors, labels, numbers
from cobaya_shrinkage.formats.matrices import plain_numbers
from cobaya_shrinkage.formats.names import (
    FACTS,
    POSITIONS,
    is_known,
    is_series,
    is_value,
    meaning,
    multipole_of,
)
from cobaya_shrinkage.formats.orientation import WHICH_WAY
from cobaya_shrinkage.formats.vectors import interpret

_ONE = (
    "it holds one measurement. Give a folder, glob or archive of them, or number stacked tables "
    "in a `mock` column."
)


def is_batch(contents: Contents, said: Said) -> bool:
    """Say whether one of several files holds many mocks. Names or shapes settle it, or we stop."""
    names, array = list(contents.named), contents.bare
    if contents.table and is_series(names) and not (said.columns or any(map(is_known, names))):
        array = np.column_stack(list(contents.named.values()))
    if array is None:
        return any(_holds_many(*item, contents.table) for item in contents.named.items())
    if array.ndim != 2 or 1 in array.shape:
        return array.ndim == 3
    if not names and columns.named(contents, said).bare is None:
        return False
    if said.one_mock_per or len(array) != said.size == array.shape[1]:
        return True
    if array.size == said.size and (names or not contents.table):
        return False
    line = columns.line(names, said) if names else columns.likeliest(array, said)
    raise ValueError(
        f"its array of shape {array.shape} may be one mock or a batch of them. If it is one, say "
        f"what its columns are: the likeliest is {line}. If it is a batch: {WHICH_WAY}"
    )


def _holds_many(name: str, array: np.ndarray, table: bool) -> bool:
    """Say whether a named array has more dimensions, or more numbers, than one mock's would."""
    if (sense := meaning(name, table)) == "ids":
        return np.unique(array).size > 1
    if sense == "mocks":
        return array.ndim > 1
    rank = array.squeeze().ndim
    return rank > 1 if multipole_of(name) >= 0 else sense == "value" and rank > 2


def mocks_in(contents: Contents, said: Said) -> Vectors | dict[int, Contents]:
    """Return all the mocks in one file; or, where it stacks their tables, each by its number."""
    if contents.kind:
        raise ValueError(_ONE if contents.vector else f"it is {contents.kind}, not mocks.")
    if isinstance(said.columns, Sequence) and "ids" in map(meaning, said.columns):
        contents = columns.named(contents, said)
    senses = {meaning(name, table=True): name for name in contents.named}
    if contents.table and "ids" in senses:
        ids = labels(contents.named[senses["ids"]])
        if np.unique(ids).size < ids.size:
            return _stacked(contents, senses["ids"], ids)
    elif senses.keys() & {*POSITIONS, "ell", "k1", "low", "bin"} and (
        found := _one_each(contents, said)
    ):
        return found
    if contents.bare is None and not contents.table:
        return interpret(columns.named(contents, said), "mocks", said)
    if contents.bare is not None and (tables := _tables(contents.bare)) is not None:
        if not said.columns:
            raise columns.unnamed(tables[0], said)
        return {n: Contents(bare=table, table=True) for n, table in enumerate(tables, start=1)}

    # A column of remarks holds no mock, nor does one of facts.
    kept = {n: c for n, c in contents.named.items() if meaning(n, True) not in FACTS}
    kept = {n: c for n, c in kept.items() if c.dtype.kind != "U" or meaning(n, True)}
    values, headings = plain_numbers(replace(contents, named=kept))
    _refuse_strays(headings, alone=True)
    if "ids" in senses:
        return Vectors(
            values, ids=ids, by_row=True, headings=headings, renamed=bool(contents.origins)
        )
    if (contents.frame or "skip" in senses) and not (said.size or said.one_mock_per):
        raise ValueError(f"its first column has no name, and may number bins or mocks. {WHICH_WAY}")
    return Vectors(values, one_mock_per=said.one_mock_per, headings=headings, notes=contents.notes)


def _stacked(contents: Contents, column: str, ids: np.ndarray) -> dict[int, Contents]:
    order = np.argsort(ids, kind="stable")
    distinct, starts = np.unique(ids[order], return_index=True)
    held = {name: values for name, values in contents.named.items() if name != column}
    return {
        number: replace(contents, named={name: values[rows] for name, values in held.items()})
        for number, rows in zip(distinct.tolist(), np.split(order, starts[1:]), strict=True)
    }


def _one_each(contents: Contents, said: Said) -> Vectors | None:
    """Read the bins' coordinates, and then a column or an array for each mock, if it is that."""
    held = {n: a for n, a in contents.named.items() if a.dtype.kind != "U" or meaning(n, True)}
    each, ids = [n for n, a in held.items() if meaning(n, contents.table) is None and a.ndim], {}
    if contents.table:
        if len(each) < 2 or all(map(is_value, each)):
            raise ValueError(_ONE)
        _refuse_strays(each, alone=False)
        if not (is_series(each) or said.one_mock_per):
            raise ValueError(f"{_ONE} If each column is a mock, set `one_mock_per: column`.")
    else:
        if len(each) < 2 or not is_series(each) or "mocks" in map(meaning, held):
            return None
        ids = {"ids": np.array([int(re.findall(r"\d+", f"0 {name}")[-1]) for name in each])}
        # Arrays of several mocks each are segments, unless their numbers count: 0, 1, 2 and on.
        counting = len(each) > 5 and np.ptp(ids["ids"]) == len(each) - 1
        if all(map(is_value, each)) or (held[each[0]].ndim > 1 and not counting):
            return None
    stem = each[0].rstrip(digits).rstrip("_-")
    about = {n: a for n, a in held.items() if n not in each and meaning(n) not in ("data", "value")}
    values = np.array([numbers(f"`{name}`", held[name]) for name in each])
    about |= ids | {stem if is_value(stem) and multipole_of(stem) >= 0 else "mocks": values}
    found = interpret(Contents(about), "mocks", replace(said, one_mock_per="row"))
    return replace(found, notes=[f"each of {each[0]} to {each[-1]} is one mock", *found.notes[1:]])


def _refuse_strays(headings: Sequence[str], alone: bool) -> None:
    """Refuse a column, such as ``mean``, that is not named as a numbered series of others is.

    Where the columns may be bins, they may form several series, and a stray stands `alone`.
    """
    stems = [name.rstrip(digits) for name in headings]
    counts = Counter(stems)
    usual, count = counts.most_common(1)[0] if counts else ("", 0)
    for name, stem in zip(headings, stems, strict=True):
        is_numbered = count > 1 + alone and usual not in headings
        if is_numbered and stem != usual and (counts[stem] == 1 or not alone):
            raise ValueError(
                f"its column `{name}` is not named like the others ({usual}#), so it may be no "
                "mock. Remove it, or name it like them."
            )


def _tables(array: np.ndarray) -> np.ndarray | None:
    """Return a bare array as one table a mock, if all share a first column. `columns` names it."""
    for tables in (array, array.swapaxes(1, 2)) if array.ndim == 3 and min(array.shape) > 1 else ():
        if (tables[:, :, 0] == tables[0, :, 0]).all() and np.ptp(tables[0, :, 0]) > 0:
            return tables
    return None
