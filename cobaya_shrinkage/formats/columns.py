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

from cobaya_shrinkage.formats import names as words
from cobaya_shrinkage.formats.contents import Columns, Contents, Named, Said, counts, numbers, rises
from cobaya_shrinkage.formats.names import erring, is_known, is_value, meaning, multipole_of
from cobaya_shrinkage.formats.text import names_in
from cobaya_shrinkage.statistics import STATISTICS

_NEVER_DATA = ("skip", "ell", *words.POSITIONS)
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
    return re.sub(r"[^\w.'-]", "", words.BRACKETS.sub("", name)) or "skip"


def unnamed(table: NDArray[Any], said: Said, is_placed: bool = True) -> ValueError:
    """Return the refusal of such a table."""
    return ValueError(
        f"it has {table.shape[1]} columns and no header that names each of them. Say what they "
        f"are, with `skip` for each that holds no data. The likeliest is "
        f"{likeliest(table, said, is_placed)}."
    )


def named(contents: Contents, said: Said) -> Contents:
    """Return one measurement's arrays under their final names. A plain array stays bare."""
    table, held = contents.bare, {name: a for name, a in contents.named.items() if a.ndim}
    if table is not None:
        if table.ndim != 2:
            return contents
        held = {str(place): column for place, column in enumerate(_upright(table, said).T)}
    is_table = contents.table or table is not None
    if origins := _origins(held, said, is_table):
        given = {new: _typed(held[old]) for new, old in origins.items() if meaning(new) != "skip"}
        # A list names all that is wanted. A mapping leaves those whose place it does not take.
        taken = {*map(_role, given)}
        taken |= {"value" for role in taken if isinstance(role, int)}
        for name, array in contents.named.items():
            is_left = isinstance(said.columns, Mapping) and _role(name) not in taken
            if name not in origins.values() and (is_left or not array.ndim):
                given.setdefault(name, array)
        return replace(contents, named=given, bare=None, table=is_table, origins=origins)
    if table is None or not contents.table or (1 in table.shape and table.dtype.kind != "U"):
        return contents
    # A header that does not fit must not leave a quadrupole to pass for the monopole.
    above = chain.from_iterable(map(names_in, contents.remarks))
    if table.shape[1] != 2 or any(is_known(word) and multipole_of(word) > 0 for word in above):
        return contents
    return replace(contents, named={"x": _typed(held["0"]), "value": _typed(held["1"])}, bare=None)


def _origins(held: Named, said: Said, is_table: bool) -> dict[str, str]:
    """Return the file's own name for each that `columns` gives; none if it does not fit."""
    header, columns = [*held] * is_table, said.columns or ()
    if not isinstance(columns, Mapping):
        keys = range(len(header)) if len(columns) == len(header) else columns
        columns = dict(zip(columns, keys, strict=True))
    own: dict[str | int, str] = {name.lower(): name for name in held} | dict(enumerate(header))
    wanted = {new: key.lower() if isinstance(key, str) else key for new, key in columns.items()}
    if not own.keys() >= {*wanted.values()}:
        return {}
    is_shared = isinstance(said.columns, Mapping) or len(said.header) == len(header)
    other: dict[str | int, str] = dict(enumerate(said.header if is_shared else ()))
    for new, key in wanted.items():
        ours, theirs = own[key], other.get(key, own[key])
        is_data = meaning(new, table=True) in (None, "value", "data")
        if is_data and ours != theirs and (ours in said.header or theirs in header):
            raise ValueError(
                f"`columns` takes `{ours}` from this table and `{theirs}` from another, as their "
                "headers differ. List only the names that you want."
            )
    return {new: own[key] for new, key in wanted.items()}


def _upright(table: NDArray[Any], said: Said) -> NDArray[Any]:
    """Turn a table that has a row for each name in `columns`, unless its positions then fall."""
    listed = said.columns if isinstance(said.columns, Sequence) else ()
    positions = (row for row, name in zip(table, listed, strict=False) if _role(name) == "x")
    is_wide = len(listed) == len(table) != len(table.T) and all(map(rises, positions))
    return table.T if is_wide else table


def _typed(column: NDArray[Any]) -> NDArray[Any]:
    """Return a column as numbers if it is that: beside labels, a bare table holds them as text."""
    try:
        return numbers("", column) if column.dtype.kind == "U" else column
    except ValueError:
        return column


def _role(name: str) -> str | int:
    """Return what a column is, as far as another can take its place."""
    if (sense := meaning(name, table=True)) in (None, "data"):
        return ell if (ell := multipole_of(name, words.SPECTRUM)) >= 0 else "value"
    return "x" if sense in words.POSITIONS else str(sense)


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
    # What has a meaning that the file does not bear out, as a `z` that varies, is a candidate too.
    free = [n for n, sense in contents.senses.items() if sense not in (*names, *_NEVER_DATA)]
    free = [n for n in free if n not in names.values()]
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
    is_placed = bool(names.keys() & {"position", "ell", "low", "edges", "k1", "triangles"})
    if len(set(ells.values())) < len(ells) and said.statistic:
        raise ValueError(f"two of {', '.join(ells)} stand for the same thing. Pick with `columns`.")
    # Where the user has said that it is multipoles, no other column can belong to it.
    is_multipoles = is_placed and STATISTICS[said.statistic or "generic"].symbol
    if is_multipoles and (0 in ells.values() or (len(whole) == 1 and not ells)):
        return [*ells] or whole
    # In a series, the first may be a position under an automatic name.
    first = candidates[0]
    is_automatic = words.stem_of(first.lower()) in _AUTOMATIC and arrays[first].ndim == 1
    is_open = not is_placed and (is_automatic or rises(arrays[first]))
    if known == candidates or not candidates[1:] or (words.is_series(candidates) and not is_open):
        return candidates
    if whole and not ells and not table:
        return whole[:1]
    likely = [name for name in candidates if name in (*known, *whole, *errors.values())]
    raise _undecided(contents, candidates, likely, is_placed, said)


def _undecided(
    contents: Contents, candidates: list[str], likely: list[str], is_placed: bool, said: Said
) -> ValueError:
    """Return the refusal of columns that may or may not be data. The `likely` ones probably are."""
    arrays, kind = contents.named, STATISTICS[said.statistic or "generic"]
    doubts = [name for name in candidates if name not in likely] or candidates
    unknown = [name for name in doubts if not _HARDLY_DATA.fullmatch(_clean(name))] or doubts
    new = {}
    if not is_placed and rises(arrays[doubts[0]]):
        new[doubts[0]], unknown = "x", [name for name in unknown if name != doubts[0]]
    if kind.symbol and unknown and 0 not in map(multipole_of, likely):
        new[unknown[0]], unknown = next(filter(is_value, kind.header)), []
    for name in likely or unknown:
        # A name that has a meaning of its own, such as `z`, would not be taken as data.
        is_taken = meaning(name, table=True) not in (None, "value", "data")
        new.setdefault(name, _clean(name) + "_value" * is_taken)
    filed = {name: contents.origins.get(own, own) for own, name in new.items()}
    columns: Columns = {**contents.origins, **filed}
    if contents.table and not contents.origins:
        used = (name for name, sense in contents.senses.items() if sense not in (None, "skip"))
        new |= {name: _clean(name) for name in used if name not in candidates}
        # Where positions repeat, a column of whole numbers that repeat most likely labels the rows.
        repeating = [n for n, a in arrays.items() if np.unique(a).size <= a.size / 2]
        if any(_role(name) in ("x", "ell") for name in repeating):
            tags = [n for n in repeating if n in doubts and not (arrays[n] % 1).any()]
            new |= zip(tags, [n for n in ("segment", "bin") if n not in arrays], strict=False)
        columns = [new.get(name, "skip") for name, array in arrays.items() if array.ndim]
    return ValueError(
        f"{', '.join(f'`{name}`' for name in doubts)} may or may not be data. Say what its columns "
        f"are, with `skip` for each that holds none. The likeliest is {line(columns, said)}."
    )
