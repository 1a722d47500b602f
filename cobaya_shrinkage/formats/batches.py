"""Files that hold many mocks."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cobaya_shrinkage.formats import columns
from cobaya_shrinkage.formats import names as words
from cobaya_shrinkage.formats.contents import WHICH_WAY, Contents, Said, Vectors, labels, rises
from cobaya_shrinkage.formats.matrices import plain_numbers
from cobaya_shrinkage.formats.names import is_series, is_value, meaning, multipole_of, stem_of
from cobaya_shrinkage.formats.vectors import interpret

_ONE = (
    "it holds one measurement. Give a folder, glob or archive of them, or number stacked tables "
    "in a `mock` column."
)


def is_batch(contents: Contents, said: Said) -> bool:
    """Say whether one of several files holds many mocks. Names or shapes settle it, or we stop."""
    names, array, table = [*contents.named], contents.bare, contents.table
    held = {sense: contents.named[name] for name, sense in contents.senses.items()}
    grids = [name for name in names if contents.named[name].squeeze().ndim > 1]
    has_ids = np.unique(held.get("ids", 0)).size > 1
    if has_ids or "mocks" in held or _of_mocks(names) or any(multipole_of(n) >= 0 for n in grids):
        return True
    if held.keys() & {"segment", "first"} or ("ell" in held and held.keys() & words.POSITIONS):
        return np.ndim(held.get("value", 0)) > 2
    if table and is_series(names) and not (said.columns or any(map(words.is_known, names))):
        array = np.column_stack([*contents.named.values()])
    elif names:
        values = (a for n, a in contents.named.items() if is_value(n) or meaning(n) == "value")
        array = next(values, None)
    elif columns.named(contents, said).bare is None:
        return False
    if array is None or array.ndim < 2:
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


def _of_mocks(names: Sequence[str]) -> bool:
    """Say whether several names number mocks, as ``mock_0`` and ``sim12`` do."""
    return sum(name != stem_of(name) and meaning(stem_of(name)) == "ids" for name in names) > 1


def mocks_in(contents: Contents, said: Said) -> Vectors | dict[int, Contents]:
    """Return all the mocks in one file; or, where it stacks their tables, each by its number."""
    if contents.kind:
        raise ValueError(_ONE if "data" in contents.parts else f"it is {contents.kind}, not mocks.")
    # `columns` is for a file of many mocks only if it names their numbers, or only skips.
    given = {meaning(name) for name in said.columns or ()}
    if ("ids" in given and isinstance(said.columns, Sequence)) or given == {"skip"}:
        contents, said = columns.named(contents, said), replace(said, columns=None)
    if tables := _tables(contents, said):
        return tables
    if gathered := _one_each(contents, said):
        return interpret(gathered, "mocks", replace(said, one_mock_per="row"))
    if contents.bare is None and not contents.table:
        return interpret(columns.named(contents, said), "mocks", said)

    # A column of remarks holds no mock, nor does one of facts or seeds.
    senses, (first, *others) = contents.senses, contents.named or ["none"]
    unused = [n for n in senses if senses[n] in words.FACTS]
    unused += [n for n in others if senses[n] == "skip" and n.strip("'")]
    unused += [n for n, c in contents.named.items() if c.dtype.kind == "U" and not senses[n]]
    kept = {name: column for name, column in contents.named.items() if name not in unused}
    values, header = plain_numbers(replace(contents, named=kept))
    _refuse_strays(header, alone=True)
    notes = [*contents.notes, *([f"not used: {', '.join(unused)}"] if unused else [])]
    mocks = Vectors(values, header=header, notes=notes, renamed=bool(contents.origins))
    if column := _numbering(contents):
        return replace(mocks, ids=labels(contents.named[column]), one_mock_per="row")
    if (contents.frame or meaning(first) == "skip") and not (said.size or said.one_mock_per):
        raise ValueError(f"its first column has no name, and may number bins or mocks. {WHICH_WAY}")
    return replace(mocks, one_mock_per=said.one_mock_per)


def _numbering(contents: Contents) -> str | None:
    """Return the name of a table's column of the mocks' numbers."""
    return next((n for n, s in contents.senses.items() if s == "ids" and contents.table), None)


def _tables(contents: Contents, said: Said) -> dict[int, Contents] | None:
    """Return each mock's table by its number, if the file stacks them."""
    if column := _numbering(contents):
        held, ids = dict(contents.named), labels(contents.named[column])
        order = np.argsort(held.pop(column), kind="stable")
        blocks = np.split(order, 1 + np.flatnonzero(ids[order][1:] != ids[order][:-1]))
        if len(blocks) < ids.size:
            return {
                ids[rows[0]]: replace(contents, named={name: held[name][rows] for name in held})
                for rows in blocks
            }
    # A bare array is such a stack if all its tables share a first column.
    elif (array := contents.bare) is not None and array.ndim == 3 and min(array.shape) > 1:
        for tables in (array, array.swapaxes(1, 2)):
            if (tables[:, :, 0] == tables[0, :, 0]).all() and np.ptp(tables[0, :, 0]) > 0:
                if not said.columns:
                    raise columns.unnamed(tables[0], said)
                return {n: Contents(bare=one, table=True) for n, one in enumerate(tables, start=1)}
    return None


def _one_each(contents: Contents, said: Said) -> Contents | None:
    """Gather a column or an array for each mock into one, if the file has that."""
    senses = contents.senses
    held = {n: a for n, a in contents.named.items() if a.dtype.kind != "U" or senses[n]}
    each, ids = [name for name in held if senses[name] is None and held[name].ndim], {}
    is_placed = not {*senses.values()}.isdisjoint((*words.POSITIONS, "ell", "k1", "low", "bin"))
    are_several = len(each) > 1 and not all(map(is_value, each))
    if contents.table and is_placed and not _numbering(contents):
        _refuse_strays(each if are_several else (), alone=False)
        if not are_several or not (is_series(each) or said.one_mock_per == "column"):
            hint = " If each column is a mock, set `one_mock_per: column`." * are_several
            raise ValueError(_ONE + hint)
    elif contents.table or not (are_several and is_series(each)) or "mocks" in senses.values():
        return None
    else:
        ids = {"ids": np.array([int(re.findall(r"\d+", name)[-1]) for name in each])}
        is_flat, is_bare = held[each[0]].ndim == 1, stem_of(each[0]) in ("", "arr")
        if is_bare and not is_flat and (ids["ids"] % 2).any():
            raise ValueError(
                f"its arrays {each[0]} to {each[-1]} may be mocks or segments. Name them `mock_0`, "
                "`mock_1` and on if they are mocks, and else as in `bin_0`."
            )
        if not (_of_mocks(each) or (is_flat and (is_placed or is_bare))):
            return None
    stem = stem_of(each[0])
    about = {n: a for n, a in held.items() if n not in each and senses[n] not in ("data", "value")}
    values = np.array([held[name] for name in each])
    about |= ids | {stem if is_value(stem) and multipole_of(stem) >= 0 else "mocks": values}
    note = f"each of {each[0]} to {each[-1]} is one mock"
    return Contents(about, origins=contents.origins, notes=[note])


def _refuse_strays(header: Sequence[str], alone: bool) -> None:
    """Refuse a column, such as ``mean``, that is not named as a numbered series of others is.

    Where the columns may be bins, they may form several series, and a stray stands `alone`.
    """
    stems = [stem_of(name) for name in header]
    counts = Counter(stems)
    usual, count = counts.most_common(1)[0] if counts else ("", 0)
    for name, stem in zip(header, stems, strict=True):
        is_numbered = count > 1 + alone and usual not in header
        if is_numbered and stem != usual and (counts[stem] == 1 or not alone):
            raise ValueError(
                f"its column `{name}` is not named like the others ({usual}#), so it may be no "
                f"mock. Name it like them, or set `columns: {{skip: {name}}}`."
            )
