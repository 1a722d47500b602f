"""What a file holds as one measurement, or as mocks. A name that leaves doubt is refused."""

import re
from collections.abc import Sequence

import numpy as np

from cobaya_shrinkage.readers import columns, coordinates
from cobaya_shrinkage.readers.axis import Axis, labels
from cobaya_shrinkage.readers.contents import Arrays, Contents, Described, Said, Vectors, numbers
from cobaya_shrinkage.readers.header import stated_units
from cobaya_shrinkage.readers.names import (
    BAO,
    BAO_ENTRIES,
    BOUND,
    CONVENTIONS,
    DISTANCES,
    POSITIONS,
    is_error_bar,
    is_known,
    is_unit,
    meaning,
    multipole_of,
    plain,
)
from cobaya_shrinkage.support.arrays import Array

_VALUES = ("value", "data", "mocks")
_FACTS = ("z", "shot_noise", *DISTANCES)


def measurement_in(contents: Contents, said: Said) -> Vectors:
    """Return the one measurement that a file holds."""
    if isinstance(contents, Described):
        if contents.vector is None:
            raise ValueError(f"it is {contents.kind}, not a measurement.")
        return contents.vector
    contents, origins = columns.named(contents, said)
    if contents.bare is None:
        return interpret(contents, "data", said, origins)
    values = np.atleast_1d(numbers("Its array", contents.bare).squeeze())
    if not values.size:
        raise ValueError("its array is empty.")
    return Vectors(values[None], notes=contents.notes, table=contents.table)


def interpret(contents: Arrays, role: str, said: Said, origins: columns.Origins) -> Vectors:
    """Return the ``data`` or the ``mocks`` among named arrays."""
    names = coordinates.by_meaning(contents)
    held = _holding_values(contents, names, role, said)
    unplaced = contents.table and not names.keys() - {"ids", "shot_noise", "n_modes"}
    if unplaced and held[1:] and (first := _unknown_position(contents, held, said)):
        names["x"], held = first, held[1:]
    known = {sense: contents.named[name] for sense, name in names.items() if name not in held}
    found = coordinates.among(known, said.statistic)
    arrays = [np.atleast_1d(numbers(f"`{name}`", contents.named[name])) for name in held]
    if len({array.shape for array in arrays}) > 1 or not arrays[0].size:
        shapes = ", ".join(f"{n} {a.shape}" for n, a in zip(held, arrays, strict=True))
        raise ValueError(f"its arrays are empty or differ in shape: {shapes}. Pick with `columns`.")
    values = np.stack(arrays, axis=-2) if held[1:] else arrays[0]
    if held[1:]:
        found["segment"] = np.char.lower(held)

    ids = labels(known["ids"]) if role == "mocks" and "ids" in known else None
    count = 1 if role == "data" else None if ids is None else ids.size
    values = values[None] if role == "data" or values.ndim == 1 else values
    position = names.get(coordinates.position_among(known, said.statistic) or "", "")
    axis, notes = None, list(contents.notes)
    if coordinates.states_bins(found):
        values, how, _ = coordinates.oriented(values, found, count)
        axis = coordinates.axis_of(found, values.shape[1])
        notes += [how] if role == "mocks" else []
    elif role == "data":
        values = np.atleast_1d(values.squeeze())[None]
    if not held[1:] and "segment" not in found and values.ndim == 2:
        name = held[0].lower()
        # A lone column is no segment. Its name still says what it holds, as `xi2` or `xim` does.
        if multipole_of(name) >= 0 or name in BAO_ENTRIES:
            axis = axis or (Axis.blank(values.shape[1]) if role == "data" else None)
            if axis is not None and len(axis.segments) == 1:
                axis = coordinates.labelled(axis, np.full(len(axis), name)).having(segment=None)
        elif axis is not None and meaning(name) not in _VALUES and not said.presumed:
            axis = axis.having(column=name)

    stated = "" if axis is None else _stated(axis, position, "ell" in known)
    if wrong := _wrong_unit(contents, origins, said.statistic or stated, position, held):
        if said.statistic:
            raise ValueError(f"{wrong}. Convert it, and correct the header.")
        stated, notes = "generic", [*notes, f"{wrong}, so the statistic is generic"]
    if axis is not None:
        axis = axis.having(statistic=stated)
    if not contents.table:
        notes += _passed_over(
            contents, [*held, *names.values()], values if role == "mocks" else None
        )
    # These hold for the whole vector, however often a table repeats them.
    held_once = (n for n in _FACTS if n in known and known[n].size and known[n].dtype.kind in "iuf")
    facts = {name: float(known[name].flat[0]) for name in held_once if np.ptp(known[name]) == 0}
    return Vectors(
        values,
        axis,
        facts,
        ids,
        sources=[origins.get(name, name) for name in held] if contents.table else (),
        reading=_reading(contents, names, position, held) if contents.table else "",
        notes=notes,
        table=contents.table,
        renamed=contents.renamed,
    )


def _passed_over(contents: Arrays, used: list[str], mocks: Array | None) -> list[str]:
    """Name the arrays that are not used, and refuse any that may be the weights of the `mocks`."""
    unused = {name: array for name, array in contents.named.items() if name not in used}
    shape = (-1,) if mocks is None else mocks.shape
    for name, array in unused.items():
        each = array.shape == shape[:1] != shape[1:]
        each |= "weight" in name.lower() and shape[0] in array.shape
        if each and array.dtype.kind in "iuf" and not meaning(name) and np.ptp(array) > 0:
            raise ValueError(
                f"its array `{name}` has a number for each mock. If those are weights, they cannot "
                "be used: every estimator needs mocks of equal volume, so merge or split the "
                f"sub-samples until they have that. If not, set `columns: {{skip: {name}}}`."
            )
    return [f"not used: {', '.join(unused)}"] if unused else []


def _stated(axis: Axis, position: str, has_ell: bool) -> str:
    """Return the statistic that a file's names state, or the empty text."""
    names = axis.groups("label")
    if all(name in BAO_ENTRIES for name in names):
        return BAO
    for statistic, convention in CONVENTIONS.items():
        if convention.stated_by and set(convention.stated_by) <= axis.coordinates.keys():
            return statistic
    for statistic, convention in CONVENTIONS.items():
        named = all(
            multipole_of(n, statistic) >= 0 and (has_ell or not n.isdecimal()) for n in names
        )
        if named and re.fullmatch(convention.scale, plain(position)):
            return statistic
    return ""


def _wrong_unit(
    contents: Arrays, origins: columns.Origins, statistic: str, position: str, held: list[str]
) -> str | None:
    """Say which column has a stated unit that is not the statistic's own."""
    convention, stated = CONVENTIONS.get(statistic), stated_units(tuple(contents.remarks))
    if convention is None or not stated:
        return None
    groups = ([position, convention.position], [*held, "p", "pk"])
    for expected, group in zip(convention.units, groups, strict=False):
        for name in (*group, *(origins[new] for new in group if new in origins)):
            if (unit := stated.get(plain(name))) and not is_unit(unit, expected):
                return f"`{name}` is in {unit}, and not in {expected}"
    return None


def _reading(contents: Arrays, names: dict[str, str], position: str, held: list[str]) -> str:
    used = {*held, *(name for sense, name in names.items() if sense not in ("data", "value"))}
    unused = [name for name in contents.named if name.strip("'") and name not in used]
    text = f"values from {', '.join(held)}"
    text += f", positions from {position}" if position else ""
    return text + (f"; not used: {', '.join(unused)}" if unused else "")


def _holding_values(contents: Arrays, names: dict[str, str], role: str, said: Said) -> list[str]:
    """Return the name of the one array of values, or those of the arrays for each segment.

    `names` has the file's own name for each meaning, and `role` is ``data`` or ``mocks``.
    """
    table, typed = contents.table, said.statistic not in (None, "generic")
    if role in names and not table:
        return [names[role]]
    whole = [names[sense] for sense in ("value", "data") if sense in names]
    whole = [name for name in whole if role == "data" or contents.named[name].ndim > 1]
    free = [n for n in contents.named if meaning(n, table) not in (*names, "skip")]
    free = [name for name in free if contents.named[name].dtype.kind != "U" or is_known(name)]
    is_error = {n: not contents.renamed and is_error_bar(n, [*free, *whole]) for n in free}
    free = [name for name in free if not is_error[name]]
    multipoles = [name for name in free if multipole_of(name, said.statistic) >= 0]

    # Where the user has said which statistic it is, other columns cannot belong to it.
    if typed and multipoles:
        ells = [multipole_of(name) for name in multipoles]
        if len(set(ells)) < len(ells):
            raise _doubt(contents, f"two of {_listed(multipoles)} stand for the same thing")
        if table and min(ells) and (unknown := [name for name in free if name not in multipoles]):
            raise _doubt(contents, f"it names no monopole, and {_listed(unknown)} is not known")
        return multipoles
    if whole and not multipoles and (typed or not table):
        return whole[:1]
    if not whole + free:
        raise ValueError(
            f"it holds {', '.join(contents.named)}, but nothing named `{role}`, and no multipoles "
            f"or segments. Say which is which with `columns`. {'; '.join(contents.notes)}"
        )
    if not table or (said.presumed and free):
        return [name for name in free if is_error[name] is False] or free
    if (whole or "segment" in names) and len(whole + free) > 1:
        raise _doubt(contents, f"any of {_listed(whole + free)} may be the values")
    doubtful = [name for name in free if is_error[name] is None and free[1:]]
    if len(contents.named) > 2:
        doubtful += [name for name in free if BOUND.fullmatch(plain(name))]
    if not typed and names.keys() & POSITIONS:
        facts = (names[sense] for sense in ("z", "shot_noise") if sense in names)
        doubtful += [name for name in facts if np.unique(contents.named[name]).size > 1]
    if doubtful:
        raise _doubt(contents, f"{_listed(doubtful)} may or may not be part of the data")
    return whole + free


def _listed(names: Sequence[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _doubt(contents: Arrays, doubt: str) -> ValueError:
    own = [re.sub(r"[^\w.-]", "", name) or "skip" for name, a in contents.named.items() if a.ndim]
    return ValueError(
        f"{doubt}. Say what its columns are, starting from `columns: [{', '.join(own)}]`. Put "
        "`skip` for each that holds no data, and a name of its own, or `P0` for a monopole, for "
        "each that does."
    )


def _unknown_position(contents: Arrays, held: list[str], said: Said) -> str | None:
    """Of two columns the first is the position, whatever its name. Of more, it may be data."""
    if contents.renamed or is_known(held[0]) or not columns.rises(contents.named[held[0]]):
        return None
    if len(held) > 2 and not said.presumed:
        line = columns.line_to_paste(len(contents.named), said.statistic)
        raise ValueError(f"`{held[0]}` may be the position or data. Say which, as in {line}.")
    return held[0]
