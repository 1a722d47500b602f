"""Files that hold many mocks."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cobaya_shrinkage.formats import columns
from cobaya_shrinkage.formats.contents import Contents, Said, Vectors, labels, numbers, rises
from cobaya_shrinkage.formats.matrices import plain_numbers
from cobaya_shrinkage.formats.names import (
    FACTS,
    POSITIONS,
    is_known,
    is_series,
    is_value,
    meaning,
    multipole_of,
    stem_of,
)
from cobaya_shrinkage.formats.orientation import WHICH_WAY
from cobaya_shrinkage.formats.vectors import interpret

_ONE = (
    "it holds one measurement. Give a folder, glob or archive of them, or number stacked tables "
    "in a `mock` column."
)


def is_batch(contents: Contents, said: Said) -> bool:
    """Say whether one of several files holds many mocks. Names or shapes settle it, or we stop."""
    names, array, table = list(contents.named), contents.bare, contents.table
    senses = {meaning(name, table): values for name, values in contents.named.items()}
    many = [a for n, a in contents.named.items() if a.squeeze().ndim > 1 and multipole_of(n) >= 0]
    has_ids = "ids" in senses and np.unique(senses["ids"]).size > 1
    is_labelled = senses.keys() & {"segment", "first", *["ell"] * bool(senses.keys() & POSITIONS)}
    if has_ids or np.ndim(senses.get("mocks", 0)) > 1 or _of_mocks(names) or many:
        return True
    if table and is_series(names) and not (said.columns or any(map(is_known, names))):
        array = np.column_stack(list(contents.named.values()))
    elif names and not is_labelled:
        values = (a for n, a in contents.named.items() if is_value(n) or meaning(n) == "value")
        array = next(values, None)
    elif names:
        return np.ndim(senses.get("value", 0)) > 2
    if (
        array is None
        or array.ndim < 2
        or (not names and columns.named(contents, said).bare is None)
    ):
        return False
    is_one = names or not table or 1 in array.shape
    if is_one and (array.size == said.size or said.one_mock_per == "file"):
        return False
    if said.one_mock_per in ("row", "column") or len(array) != said.size == array[0].size:
        return True
    if 1 in array.shape:
        return False
    if table and names:
        line = columns.line(["x", *names[1:]] if rises(array[:, 0]) else names, said)
    elif table or (not names and array.ndim == 2 and (rises(array[0]) or rises(array[:, 0]))):
        line = columns.likeliest(array, said)
    else:
        line = "`one_mock_per: file`"
    raise ValueError(
        f"its array of shape {array.shape} may be one mock or a batch of them. If it is one, the "
        f"likeliest reading is {line}. If it is a batch: {WHICH_WAY}"
    )


def _of_mocks(names: Sequence[str]) -> list[str]:
    """Return the names that number mocks, as ``mock_0`` and ``sim12`` do, if there are several."""
    found = [name for name in names if name != stem_of(name) and meaning(stem_of(name)) == "ids"]
    return found if found[1:] else []


def mocks_in(contents: Contents, said: Said) -> Vectors | dict[int, Contents]:
    """Return all the mocks in one file; or, where it stacks their tables, each by its number."""
    if contents.kind:
        raise ValueError(_ONE if contents.vector else f"it is {contents.kind}, not mocks.")
    # `columns` is for a file of many mocks only if it names their numbers, or only skips.
    given = {meaning(name) for name in said.columns or ()}
    if ("ids" in given and isinstance(said.columns, Sequence)) or given == {"skip"}:
        contents, said = columns.named(contents, said), replace(said, columns=None)
    senses = {meaning(name, table=True): name for name in contents.named}
    if contents.table and "ids" in senses:
        ids = labels(contents.named[senses["ids"]])
        if np.unique(ids).size < ids.size:
            return _stacked(contents, senses["ids"], ids)
    elif found := _one_each(
        contents, bool(senses.keys() & {*POSITIONS, "ell", "k1", "low", "bin"}), said
    ):
        return found
    if contents.bare is None and not contents.table:
        return interpret(columns.named(contents, said), "mocks", said)
    if contents.bare is not None and (tables := _tables(contents.bare)) is not None:
        if not said.columns:
            raise columns.unnamed(tables[0], said)
        return {n: Contents(bare=table, table=True) for n, table in enumerate(tables, start=1)}

    # A column of remarks holds no mock, nor does one of facts or seeds.
    first, *others = contents.named or ["none"]
    unused = [n for n in contents.named if meaning(n, True) in FACTS]
    unused += [n for n in others if meaning(n) == "skip" and n.strip("'")]
    unused += [n for n, c in contents.named.items() if c.dtype.kind == "U" and not meaning(n, True)]
    kept = {name: column for name, column in contents.named.items() if name not in unused}
    values, headings = plain_numbers(replace(contents, named=kept))
    _refuse_strays(headings, alone=True)
    notes = [*contents.notes, *([f"not used: {', '.join(unused)}"] if unused else [])]
    mocks = Vectors(values, headings=headings, notes=notes, renamed=bool(contents.origins))
    if "ids" in senses:
        return replace(mocks, ids=ids, one_mock_per="row")
    if (contents.frame or meaning(first) == "skip") and not (said.size or said.one_mock_per):
        raise ValueError(f"its first column has no name, and may number bins or mocks. {WHICH_WAY}")
    return replace(mocks, one_mock_per=said.one_mock_per)


def _stacked(contents: Contents, column: str, ids: np.ndarray) -> dict[int, Contents]:
    order = np.argsort(ids, kind="stable")
    distinct, starts = np.unique(ids[order], return_index=True)
    held = {name: values for name, values in contents.named.items() if name != column}
    return {
        number: replace(contents, named={name: values[rows] for name, values in held.items()})
        for number, rows in zip(distinct.tolist(), np.split(order, starts[1:]), strict=True)
    }


def _one_each(contents: Contents, is_placed: bool, said: Said) -> Vectors | None:
    """Read a column or an array for each mock, beside any coordinates, if the file is that."""
    held = {n: a for n, a in contents.named.items() if a.dtype.kind != "U" or meaning(n, True)}
    each, ids = [n for n, a in held.items() if meaning(n, contents.table) is None and a.ndim], {}
    if contents.table and is_placed:
        if len(each) < 2 or all(map(is_value, each)):
            raise ValueError(_ONE)
        _refuse_strays(each, alone=False)
        if not (is_series(each) or said.one_mock_per == "column"):
            raise ValueError(f"{_ONE} If each column is a mock, set `one_mock_per: column`.")
    elif contents.table or len(each) < 2 or not is_series(each) or "mocks" in map(meaning, held):
        return None
    else:
        ids = {"ids": np.array([int(re.findall(r"\d+", name)[-1]) for name in each])}
        is_flat, is_bare = held[each[0]].ndim == 1, stem_of(each[0]) in ("", "arr")
        if not _of_mocks(each) and is_bare and not is_flat and (ids["ids"] % 2).any():
            raise ValueError(
                f"its arrays {each[0]} to {each[-1]} may be mocks or segments. Name them `mock_0`, "
                "`mock_1` and on if they are mocks, and else as in `bin_0`."
            )
        if not (_of_mocks(each) or (is_flat and (is_placed or is_bare))) or all(
            map(is_value, each)
        ):
            return None
    stem = stem_of(each[0])
    about = {n: a for n, a in held.items() if n not in each and meaning(n) not in ("data", "value")}
    values = np.array([numbers(f"`{name}`", held[name]) for name in each])
    about |= ids | {stem if is_value(stem) and multipole_of(stem) >= 0 else "mocks": values}
    found = interpret(Contents(about), "mocks", replace(said, one_mock_per="row"))
    notes = [note for note in found.notes if note.startswith("not used")]
    notes.append(f"each of {each[0]} to {each[-1]} is one mock")
    return replace(found, notes=notes, renamed=bool(contents.origins))


def _refuse_strays(headings: Sequence[str], alone: bool) -> None:
    """Refuse a column, such as ``mean``, that is not named as a numbered series of others is.

    Where the columns may be bins, they may form several series, and a stray stands `alone`.
    """
    stems = [stem_of(name) for name in headings]
    counts = Counter(stems)
    usual, count = counts.most_common(1)[0] if counts else ("", 0)
    for name, stem in zip(headings, stems, strict=True):
        is_numbered = count > 1 + alone and usual not in headings
        if is_numbered and stem != usual and (counts[stem] == 1 or not alone):
            raise ValueError(
                f"its column `{name}` is not named like the others ({usual}#), so it may be no "
                f"mock. Name it like them, or set `columns: {{skip: {name}}}`."
            )


def _tables(array: np.ndarray) -> np.ndarray | None:
    """Return a bare array as one table a mock, if all share a first column. `columns` names it."""
    for tables in (array, array.swapaxes(1, 2)) if array.ndim == 3 and min(array.shape) > 1 else ():
        if (tables[:, :, 0] == tables[0, :, 0]).all() and np.ptp(tables[0, :, 0]) > 0:
            return tables
    return None
