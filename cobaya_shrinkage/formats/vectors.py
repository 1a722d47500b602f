"""What named arrays are as one measurement, or as mocks."""

import re
from dataclasses import replace

import numpy as np

from cobaya_shrinkage.formats import columns, coordinates, treecorr
from cobaya_shrinkage.formats import names as words
from cobaya_shrinkage.formats.contents import Contents, Named, Said, Vectors, labels, numbers
from cobaya_shrinkage.formats.names import BAO, BAO_ENTRIES, FACTS, meaning, multipole_of, plain
from cobaya_shrinkage.formats.text import is_unit, stated_units
from cobaya_shrinkage.statistics import STATISTICS, Bins
from cobaya_shrinkage.support.arrays import Array


def measurement_in(contents: Contents, said: Said) -> Vectors:
    """Return the one measurement that a file holds."""
    if contents.kind:
        return contents.part("data")
    header = [*contents.named] * contents.table
    contents, is_angular = (contents, False) if said.columns else treecorr.estimator(contents)
    if (contents := columns.named(contents, said)).bare is None:
        found = replace(interpret(contents, "data", said), header=header)
        if is_angular and found.bins:
            return replace(found, bins=found.bins.having(statistic=words.CORRELATIONS))
        return found
    values = contents.bare.squeeze()
    values = values if values.ndim == 2 else values.ravel()
    if not values.size:
        raise ValueError("its array is empty.")
    if values.dtype.kind == "U" and values.ndim == 2:
        raise columns.unnamed(values, said)
    return Vectors(numbers("Its array", values)[None], one_mock_per="row", table=contents.table)


def interpret(contents: Contents, role: str, said: Said) -> Vectors:
    """Return the ``data`` or the ``mocks`` among named arrays."""
    names = coordinates.by_meaning(contents, said.statistic)
    held, position = columns.holding_values(contents, names, role, said), names.get("position", "")
    known = {sense: contents.named[name] for sense, name in names.items() if name not in held}
    found = coordinates.among(known, said.statistic)
    values = _stacked(contents, held, found)
    if role == "data":
        read = Vectors(values[None], one_mock_per="row", by_row=True)
    else:
        ids = labels(known["ids"]) if "ids" in known else None
        # With no positions to go by, it is the data's bins that refuse a wrong order.
        by_row = role in names or ids is not None or (bool(held[1:]) and not position)
        way = said.one_mock_per
        read = Vectors(np.atleast_2d(values), ids=ids, one_mock_per=way, by_row=by_row)
    values, bins = coordinates.laid_out(read, found)
    values = np.atleast_1d(values.squeeze())[None] if role == "data" else values
    if "segment" not in found and values.ndim == 2:
        bins = _with_lone_name(bins, held[0].lower(), values.shape[1] * (role == "data"))

    notes = [*contents.notes]
    stated = "" if bins is None else _stated(bins, position, "ell" in known)
    if wrong := _wrong_unit(contents, said.statistic or stated, position, held):
        if said.statistic:
            raise ValueError(f"{wrong}. Convert it, and correct the header.")
        stated, notes = "generic", [*notes, f"{wrong}, so the statistic is generic"]
    own = [contents.origins.get(name, name) for name in held]
    shown = (n if o == n else f"{o} as {n}" for n, o in zip(held, own, strict=True))
    reading = f"values from {', '.join(shown)}" + f", positions from {position}" * bool(position)
    if bins is not None and "x" in found:
        bins, lost = coordinates.placed(bins)
        if lost.any():
            values = np.where(lost, np.nan, values)
            reading += f"; the position of its bin {lost.argmax() + 1} is no number"
    used = {*held, *(name for sense, name in names.items() if sense not in ("data", "value"))}
    if unused := {n: a for n, a in contents.named.items() if n.strip("'") and n not in used}:
        reading += f"; not used: {', '.join(unused)}"
    if role == "mocks":
        _refuse_weights(unused, values.shape, said)
    facts = (n for n in FACTS if n in known and known[n].dtype.kind in "iuf" and known[n].size)
    return replace(
        read,
        values=values,
        bins=bins and bins.having(statistic=stated),
        facts={name: float(known[name].flat[0]) for name in facts},
        columns=own if contents.table else (),
        notes=[*notes, reading],
        table=contents.table,
        renamed=bool(contents.origins),
    )


def _stacked(contents: Contents, held: list[str], found: Named) -> Array:
    """Return the values of one array, or of several as segments, which are added to `found`."""
    arrays = [np.atleast_1d(numbers(f"`{name}`", contents.named[name])) for name in held]
    if len({array.shape for array in arrays}) > 1 or not arrays[0].size:
        shapes = ", ".join(f"{n} {a.shape}" for n, a in zip(held, arrays, strict=True))
        raise ValueError(f"its arrays are empty or differ in shape: {shapes}. Pick with `columns`.")
    if not held[1:]:
        return arrays[0]
    segment = np.char.lower(held)
    if len(found.get("segment", ())) == arrays[0].shape[-1]:
        # The rows have labels too, so each label of each column is a segment.
        found |= {name: np.concatenate([array] * len(held)) for name, array in found.items()}
        segment = coordinates.joined("/", [segment.repeat(arrays[0].shape[-1]), found["segment"]])
    found["segment"] = segment
    return np.stack(arrays, axis=-2)


def _with_lone_name(bins: Bins | None, name: str, size: int) -> Bins | None:
    """Keep the name of a lone column, such as ``xi2`` or ``xim``, which is no segment."""
    if multipole_of(name) >= 0 or name in BAO_ENTRIES:
        bins = bins or (Bins.blank(size) if size else None)
        if bins is not None and len(bins.segments) == 1:
            return coordinates.labelled(bins, np.full(len(bins), name)).having(segment=None)
    elif bins is not None and meaning(name) not in ("value", "data", "mocks"):
        return bins.having(column=name)
    return bins


def _refuse_weights(unused: Named, shape: tuple[int, ...], said: Said) -> None:
    """Refuse arrays that may hold the weights of mocks of this shape."""
    names = []
    for name, array in unused.items():
        is_each = array.shape == shape[:1] != shape[1:]
        is_each |= "weight" in name.lower() and shape[0] in array.shape
        if is_each and array.dtype.kind in "iuf" and not meaning(name, True) and np.ptp(array):
            names.append(name)
    if names:
        given = dict(said.columns) if isinstance(said.columns, dict) else {}
        given |= {f"skip{n or ''}": name for n, name in enumerate(names, start=len(given))}
        raise ValueError(
            f"it has a number for each mock in `{'`, `'.join(names)}`. If those are weights, they "
            "cannot be used: every estimator needs mocks of equal volume, so merge or split the "
            f"sub-samples until they have that. If not, set {columns.line(given, said)}."
        )


def _stated(bins: Bins, position: str, has_ell: bool) -> str:
    """Return the statistic that a file's names state, or the empty text."""
    names = bins.groups("label")
    if all(name in BAO_ENTRIES for name in names):
        return BAO
    for statistic, kind in STATISTICS.items():
        if kind.stated_by and set(kind.stated_by) <= bins.coordinates.keys():
            return statistic
    for statistic, kind in STATISTICS.items():
        named = (multipole_of(n, statistic) >= 0 and (has_ell or not n.isdecimal()) for n in names)
        if all(named) and re.fullmatch(kind.position_names, plain(position)):
            return statistic
    return ""


def _wrong_unit(contents: Contents, statistic: str, position: str, held: list[str]) -> str | None:
    """Say which column has a stated unit that is not the statistic's own."""
    kind, stated = STATISTICS.get(statistic, Bins), stated_units(tuple(contents.remarks))
    groups = ([position, kind.position], [*held, "p", "pk"])
    for expected, group in zip(kind.units, groups, strict=False):
        for name in (*group, *(contents.origins.get(new, new) for new in group)):
            if (unit := stated.get(plain(name))) and not is_unit(unit, expected):
                return f"`{name}` is in {unit}, and not in {expected}"
    return None
