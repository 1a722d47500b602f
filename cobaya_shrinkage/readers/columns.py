"""Giving a table's columns their names, where the file does not or the user says otherwise."""

from collections.abc import Mapping, Sequence

import numpy as np

from cobaya_shrinkage.readers.fields import (
    BARE,
    NOTES,
    TABLE,
    Fields,
    column_meaning,
    meaning,
    named,
    pole,
)

Columns = Sequence[str] | Mapping[str, str | int] | None

# No power spectrum is measured at a larger wavenumber, in h/Mpc.
_LARGEST_K = 100.0
_IS_TABLE = {TABLE: np.array(True)}


def name_columns(fields: Fields, columns: Columns, multipoles: bool) -> Fields:
    """Return the fields of one measurement, named by the `columns` option or by convention."""
    array = fields.get(BARE)
    if array is not None:
        if array.ndim != 2 or array.dtype.kind not in "iuf":
            return fields
        if isinstance(columns, Sequence) and len(columns) in array.shape:
            table = array if array.shape[1] == len(columns) else array.T
            return _renamed(fields, list(zip(columns, table.T, strict=True))) | _IS_TABLE
        if 1 in array.shape:
            return fields
        if isinstance(columns, Sequence):
            raise ValueError(
                f"it has {array.shape[1]} columns, but `columns` names {len(columns)}. "
                "Name each, with `skip` for those that are not needed."
            )
        if columns and all(isinstance(place, int) for place in columns.values()):
            return _picked(fields, {str(n): c for n, c in enumerate(array.T)}, columns) | _IS_TABLE
        return _by_convention(fields, multipoles)
    if not columns:
        return fields
    held = named(fields)
    understood = multipoles and any(pole(meaning(name)) is not None for name in held)
    if isinstance(columns, Mapping):
        known = {name.lower() for name in held}
        if not any(str(source).lower() in known for source in columns.values()):
            if all(name.lower() in known for name in columns):
                return _picked(fields, held, {str(new): old for old, new in columns.items()})
            if understood or TABLE not in fields:
                return fields
        return _picked(fields, held, columns)
    if {name.lower() for name in columns} <= {name.lower() for name in held}:
        return _picked(fields, held, {name: name for name in columns})
    if understood or TABLE not in fields:
        return fields
    if len(columns) != len(held):
        raise ValueError(f"its columns are {', '.join(held)}, but `columns` is {list(columns)}.")
    return _renamed(fields, list(zip(columns, held.values(), strict=True)))


def _renamed(fields: Fields, pairs: Sequence[tuple[str, np.ndarray]]) -> Fields:
    about = {name: array for name, array in fields.items() if name[:1] == "." and name != BARE}
    return about | {name: array for name, array in pairs if meaning(name) != "skip"}


def _picked(fields: Fields, held: Fields, columns: Mapping[str, str | int]) -> Fields:
    """Take the columns that a mapping names, and any position or mode count beside them."""
    sources: dict[str | int, str] = {name.lower(): name for name in held} | dict(enumerate(held))
    pairs, taken = [], set()
    for name, source in columns.items():
        key = source.lower() if isinstance(source, str) else source
        if key not in sources:
            raise ValueError(
                f"`columns` asks for {source!r}, but its columns are {', '.join(held)} "
                "(numbers count from 0)."
            )
        pairs.append((name, held[sources[key]]))
        taken.add(sources[key])
    given = {column_meaning(name) for name in columns}
    if given & {"k", "x", "mean"}:
        given |= {"k", "x", "mean"}
    values_given = any(sense in (None, "data", "value", "mocks") for sense in given)
    for name in held.keys() - taken:
        sense = column_meaning(name)
        is_value = sense in (None, "data", "value")
        if sense not in given and not (is_value and values_given):
            pairs.append((name, held[name]))
    order = [*columns, *held]
    return _renamed(fields, sorted(pairs, key=lambda pair: order.index(pair[0])))


def _by_convention(fields: Fields, multipoles: bool) -> Fields:
    """Name a bare table k, P0, P2, P4, or x and its segments, if its first column can be that."""
    array = fields[BARE]

    def can_be_position(values: np.ndarray) -> bool:
        if multipoles:
            return bool(np.nanmedian(values) > 0 and np.nanmedian(values) < _LARGEST_K)
        return bool(TABLE in fields or (np.diff(values) > 0).all())

    wide = array.shape[1] > max(4, len(array))
    table = array.T if wide and (np.diff(array[0]) > 0).all() else array
    if (wide and table is array) or np.isnan(table[:, 0]).all() or not can_be_position(table[:, 0]):
        return fields
    count = table.shape[1] - 1
    if multipoles and count > 3:
        raise ValueError(
            f"it has {count + 1} columns and no header. Name them, as in "
            "`columns: [k, P0, skip, P2, skip]`."
        )
    if multipoles:
        names = ["k", "P0", "P2", "P4"][: count + 1]
    else:
        names = ["x", "value"] if count == 1 else ["x", *map(str, range(count))]
    note = f"no header, so its columns are taken as {', '.join(names)}; set `columns` if not"
    pairs = list(zip(names, table.T, strict=True))
    return _renamed(fields, pairs) | _IS_TABLE | {NOTES: np.array([note])}
