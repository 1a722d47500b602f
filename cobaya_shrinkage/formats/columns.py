"""Naming a file's columns, and the reasons for which one is data.

The `columns` option always wins, and then the file's header. What neither settles is refused, with
the line for the likeliest reading.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cobaya_shrinkage.formats.contents import Columns, Contents, Named, Said, counts, numbers, rises
from cobaya_shrinkage.formats.header import names_in
from cobaya_shrinkage.formats.names import (
    BRACKETS,
    FACTS,
    POSITIONS,
    SPECTRUM,
    erring,
    is_known,
    is_series,
    is_value,
    meaning,
    multipole_of,
    stem_of,
)
from cobaya_shrinkage.statistics import STATISTICS

# Meanings that a name has only in company, or while it is the same in every row.
_LOOSE = (*FACTS, "k1", "k2", "k3", "kind", "first", "second")
# What libraries call columns that have no names.
_AUTOMATIC = ("", "arr", "col", "column", "f", "v")
# This only shapes a line to paste. No column is read or left out for it.
_HARDLY_DATA = re.compile(r"sig(ma)?|std|var|(?i:weights?|n_?(mod|pair|gal|cell|obj).*|[dr]{2})")


def line(columns: Columns, said: Said) -> str:
    """Return the `columns` option as it is to be pasted."""
    value = {**said.others, said.part: columns} if said.part else columns
    style = {"default_flow_style": True, "sort_keys": False, "width": math.inf}
    return f"`columns: {import_module('yaml').safe_dump(value, **style).strip()}`"


def likeliest(table: NDArray[Any], said: Said, is_placed: bool = True) -> str:
    """Return the line for a table whose columns nothing names.

    It is the data's header, if that fits. Else a column that rises is the position; if none does,
    it is the first, unless the table is not `is_placed`.
    """
    is_placed = is_placed or rises(table[0]) or rises(table[:, 0])
    is_wide = len(table) < table.shape[1] and (rises(table[0]) or not is_placed)
    lines = table if is_wide else table.T
    if len(said.header) == len(lines):
        return line([_clean(name) for name in said.header], said)
    usual = STATISTICS[said.statistic or "generic"].header
    values = [name for name in usual if is_value(name) or name == "value"]
    positions, rising = list(usual[: -len(values)]), [rises(column) for column in lines]
    start = rising.index(True) if any(rising) else 0
    if not (is_placed or any(rising)):
        positions, values = [], values if values[1:] else [f"value{n}" for n in range(len(lines))]
    elif len(lines) > 2 and len(positions) == 1 and all(rising[:2]):
        # An index, a lower edge or a centre often stands before the position.
        is_before = counts(lines[0] - lines[0, 0]) or np.allclose(lines[0], lines[1], rtol=0.7)
        positions = ["skip"] * is_before + positions
    names = [*values, *["skip"] * len(lines)][: len(lines) - len(positions)]
    return line([*names[:start], *positions, *names[start:]], said)


def _clean(name: str) -> str:
    return re.sub(r"[^\w.-]", "", BRACKETS.sub("", name)) or "skip"


def unnamed(table: NDArray[Any], said: Said, is_placed: bool = True) -> ValueError:
    """Return the refusal of such a table."""
    return ValueError(
        f"it has {table.shape[1]} columns and no header that names each of them. Say what they "
        f"are, with `skip` for each that holds no data. The likeliest is "
        f"{likeliest(table, said, is_placed)}."
    )


def named(contents: Contents, said: Said) -> Contents:
    """Return one measurement's arrays under their final names. A plain array stays bare."""
    table = contents.bare
    if table is None:
        held = {name: array for name, array in contents.named.items() if array.ndim}
    elif table.ndim == 2:
        held = {str(place): column for place, column in enumerate(_upright(table, said).T)}
    else:
        return contents
    if isinstance(said.columns, Mapping):
        origins, rest = _mapped(contents, held, said.columns)
    else:
        origins, rest = _listed(contents, held, said.columns or ()), []
    if origins:
        given = {new: _typed(held[old]) for new, old in origins.items() if meaning(new) != "skip"}
        scalars = [name for name in contents.named if name not in held]
        given |= {name: contents.named[name] for name in (*rest, *scalars)}
        is_table = contents.table or table is not None
        return replace(contents, named=given, bare=None, table=is_table, origins=origins)
    if table is None or not contents.table or (1 in table.shape and table.dtype.kind != "U"):
        return contents
    # A header that does not fit must not leave a quadrupole to pass for the monopole.
    words = chain.from_iterable(map(names_in, contents.remarks))
    if table.shape[1] != 2 or any(is_known(word) and multipole_of(word) > 0 for word in words):
        return contents
    return replace(contents, named={"x": _typed(held["0"]), "value": _typed(held["1"])}, bare=None)


def _upright(table: NDArray[Any], said: Said) -> NDArray[Any]:
    """Turn a table that has a row for each name in `columns`, unless its positions then fall."""
    if not isinstance(said.columns, Sequence) or not len(said.columns) == len(table) != len(
        table.T
    ):
        return table
    positions = (row for row, name in zip(table, said.columns, strict=True) if _role(name) == "x")
    return table.T if all(map(rises, positions)) else table


def _typed(column: NDArray[Any]) -> NDArray[Any]:
    """Return a column as numbers if it is that: beside labels, a bare table holds them as text."""
    try:
        return numbers("", column) if column.dtype.kind == "U" else column
    except ValueError:
        return column


def _listed(contents: Contents, held: Named, names: Sequence[str]) -> dict[str, str]:
    """Name each column in turn, or else pick some by their names; none if it is another file's."""
    if len(names) == len(held) and (contents.table or contents.bare is not None):
        return dict(zip(names, held, strict=True))
    own = {name.lower(): name for name in held}
    if all(name.lower() in own for name in names):
        return {name: own[name.lower()] for name in names}
    if _speaks_for_itself(contents):
        return {}
    raise ValueError(
        f"it has {len(held)} columns, but `columns` names {len(names)}. Name each, with `skip` "
        "for those that are not needed."
    )


def _speaks_for_itself(contents: Contents) -> bool:
    if contents.bare is not None:
        return 1 in contents.bare.shape or contents.bare.shape[1] == 2 or not contents.table
    return not contents.table or any(map(is_known, contents.named))


def _mapped(
    contents: Contents, held: Named, mapping: Mapping[str, str | int]
) -> tuple[dict[str, str], list[str]]:
    """Return the columns that a mapping names, and the others whose place these do not take."""
    sources: dict[str | int, str] = {name.lower(): name for name in held}
    if len(held) > 1 and (contents.table or contents.bare is not None):
        sources |= dict(enumerate(held))
    keys = {new: old.lower() if isinstance(old, str) else old for new, old in mapping.items()}
    if missing := [key for key in keys.values() if key not in sources]:
        by_name = any(isinstance(key, str) for key in missing)
        if _speaks_for_itself(contents) and (by_name or 0 not in sources):
            return {}, []
        raise ValueError(
            f"`columns` asks for {missing[0]!r}, but its columns are {', '.join(held)} "
            "(numbers count from 0)."
        )
    origins = {new: sources[key] for new, key in keys.items()}
    given = {_role(new) for new in origins}
    given |= {"value" for role in given if isinstance(role, int)}
    rest = [name for name in contents.named if name not in origins.values()]
    return origins, [name for name in rest if _role(name) not in given - {"skip"}]


def _role(name: str) -> str | int:
    """Return what a column is, as far as another can take its place."""
    if (sense := meaning(name, table=True)) in (None, "data"):
        return ell if (ell := multipole_of(name, SPECTRUM)) >= 0 else "value"
    return "x" if sense in POSITIONS else str(sense)


def holding_values(contents: Contents, names: dict[str, str], role: str, said: Said) -> list[str]:
    """Return the name of the one array of values, or those of the arrays for each segment.

    A column is data only for a reason: the user has named it; we know its name as a value; it is
    the only candidate; or all the candidates differ only in their digits.

    Parameters
    ----------
    contents : Contents
    names : dict
        The file's own name for each meaning.
    role : str
        ``data`` or ``mocks``.
    said : Said
    """
    arrays, table = contents.named, contents.table
    if role in names and not table:
        return [names[role]]
    whole = [names[sense] for sense in ("value", "data") if sense in names]
    whole = [name for name in whole if role == "data" or arrays[name].ndim > 1]
    free = [n for n in arrays if n not in names.values()]
    free = [n for n in free if meaning(n, table or arrays[n].ndim < 2) in (None, *_LOOSE)]
    free = [n for n in free if is_known(n) or (arrays[n].ndim and arrays[n].dtype.kind != "U")]
    if role == "mocks" and any(arrays[name].ndim > 1 for name in whole + free):
        free = [name for name in free if arrays[name].ndim > 1]
    errors = {n: erring(n, whole + free) for n in free if n not in contents.origins}
    candidates = [name for name in arrays if name in whole + free and not errors.get(name)]
    if not candidates:
        raise ValueError(
            f"it holds {', '.join(arrays)}, but nothing named `{role}`, and no multipoles or "
            f"segments. Say which is which with `columns`. {'; '.join(contents.notes)}"
        )
    known = [n for n in candidates if n in contents.origins or is_value(n, said.statistic)]
    ells = {n: ell for n in candidates if (ell := multipole_of(n, said.statistic)) >= 0}
    is_placed = bool(names.keys() & {*POSITIONS, "ell", "low", "edges", "k1", "triangles"})
    if len(set(ells.values())) < len(ells) and said.statistic:
        raise ValueError(
            f"two of {', '.join(ells)} stand for the same thing. Pick one with `columns`."
        )
    # Where the user has said that it is multipoles, no other column can belong to it.
    is_multipoles = is_placed and STATISTICS[said.statistic or "generic"].symbol
    if is_multipoles and (0 in ells.values() or (len(whole) == 1 and not ells)):
        return [*ells] or whole
    # In a series, the first may be a position under an automatic name.
    first = candidates[0]
    is_open = not is_placed and (stem_of(first.lower()) in _AUTOMATIC or rises(arrays[first]))
    is_open &= arrays[first].ndim == 1
    if known == candidates or not candidates[1:] or (is_series(candidates) and not is_open):
        return candidates
    if whole and not ells and not table:
        return whole[:1]
    likely = [name for name in candidates if name in (*known, *whole, *errors.values())]
    raise _undecided(contents, candidates, likely, is_placed, said)


def _undecided(
    contents: Contents, candidates: list[str], likely: list[str], is_placed: bool, said: Said
) -> ValueError:
    """Return the refusal of columns that may or may not be data. The `likely` ones probably are."""
    doubts = [name for name in candidates if name not in likely] or candidates
    new, kind = {n: _clean(n) for n in contents.named}, STATISTICS[said.statistic or "generic"]
    unknown = [name for name in doubts if not _HARDLY_DATA.fullmatch(new[name])] or list(doubts)
    if not is_placed and contents.named[doubts[0]].ndim == 1 and rises(contents.named[doubts[0]]):
        new[doubts[0]], unknown = "x", [name for name in unknown if name != doubts[0]]
        likely = [doubts[0], *(likely or unknown)]
    if kind.symbol and unknown and 0 not in map(multipole_of, likely):
        new[unknown[0]] = next(filter(is_value, kind.header))
        likely = [*likely, unknown[0]]
    # A name that has a meaning of its own, such as `z`, would not be taken as data.
    kept = {new[n] + "_value" * (meaning(n, True) in _LOOSE): n for n in likely or unknown}
    if contents.table and not contents.origins:
        taken = {old: name for name, old in kept.items()}
        used = (n for n in new if meaning(n, True) not in (None, "skip") and n not in candidates)
        taken |= {name: new[name] for name in used}
        # Where positions repeat, a column of whole numbers that repeat most likely labels the rows.
        repeating = [n for n, a in contents.named.items() if np.unique(a).size <= a.size / 2]
        tags = [n for n in repeating if n in doubts and not (contents.named[n] % 1).any()]
        tags = tags if any(meaning(name) in (*POSITIONS, "ell") for name in repeating) else []
        taken |= zip(tags, [name for name in ("segment", "bin") if name not in new], strict=False)
        columns: Columns = [taken.get(n, "skip") for n, a in contents.named.items() if a.ndim]
    else:
        columns = {**contents.origins, **{n: contents.origins.get(o, o) for n, o in kept.items()}}
    return ValueError(
        f"{', '.join(f'`{name}`' for name in doubts)} may or may not be data. Say what its columns "
        f"are, with `skip` for each that holds none. The likeliest is {line(columns, said)}."
    )
