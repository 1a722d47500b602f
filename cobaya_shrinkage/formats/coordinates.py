"""From a file's named coordinates to the bins of a vector."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cobaya_shrinkage.formats.contents import Contents, Named, Vectors, labels, numbers, rows_of
from cobaya_shrinkage.formats.names import FACTS, POSITIONS, multipole_of
from cobaya_shrinkage.statistics import STATISTICS, Bins
from cobaya_shrinkage.support.arrays import Array, Flags

_FIELDS, _SIDES = ("kind", "first", "second"), ("k1", "k2", "k3")


def by_meaning(contents: Contents, statistic: str | None) -> dict[str, str]:
    """Return the file's own name for each meaning that it has. One is the ``position``."""
    names: dict[str, str] = {}
    for name, sense in contents.senses.items():
        if sense and sense != "skip":
            first = names.setdefault(sense, name)
            if first != name and not np.array_equal(contents.named[first], contents.named[name]):
                raise ValueError(
                    f"`{first}` and `{name}` stand for the same thing. Pick one with `columns`."
                )
    varying = {s for s in FACTS if s in names and np.unique(contents.named[names[s]]).size > 1}
    has_multipoles = STATISTICS[statistic or "generic"].symbol
    is_placed = has_multipoles or names.keys() & {"edges", "low", "triangles", "k1"}
    # These words are coordinates only in company, and the facts only while they do not vary.
    is_paired = {"first", "second"} <= names.keys()
    is_paired &= not contents.table or bool(names.keys() & {"ell", "kind"})
    loose = {*varying, *(() if is_paired else _FIELDS), *(() if {*_SIDES} <= {*names} else _SIDES)}
    positions = POSITIONS if is_placed else (*POSITIONS, "ell", *varying & {"z"})
    if position := next((sense for sense in positions if sense in names), None):
        names["position"] = names[position] if position == "centre" else names.pop(position)
    # A position that stands beside the mean is the centre.
    if "x" in names:
        names.setdefault("centre", names["x"])
    return {sense: name for sense, name in names.items() if sense not in loose}


def among(known: Named, statistic: str | None) -> Named:
    """Return the coordinates among a file's arrays, which `known` has under their meanings."""
    own = {"position": "x", "centre": "centre", "n_modes": "n_modes"}
    found = {own[s]: numbers(f"`{s}`", known[s]).ravel() for s in own if s in known}
    if (edges := _edges(known, found.get("centre"))) is not None:
        found["edges"] = edges
        found.setdefault("x", edges.mean(axis=1))
    sides = np.column_stack([known[k] for k in _SIDES]) if "k1" in known else known.get("triangles")
    if sides is not None and sides.ndim == 2 and 3 in sides.shape:
        found["triangles"] = numbers("`triangles`", sides if sides.shape[1] == 3 else sides.T)
    if statistic != "generic":
        found |= {name: labels(known[name]) for name in _FIELDS if name in known}

    # The labels are those of the segments, the multipoles or the fields, and of redshift bins.
    tags = [labels(known[sense]) for sense in ("segment", "ell") if sense in known][:1]
    if not tags and "first" in found:
        pair = joined("-" if "kind" in found else " x ", [found["first"], found["second"]])
        tags = [joined("/", [found["kind"], pair]) if "kind" in found else pair]
    if "bin" in known and all(len(tag) == known["bin"].size for tag in tags):
        both = joined("-", [*tags, labels(known["bin"])])
        # A `bin` that is the same in all rows says nothing, nor one that only numbers them.
        if (np.unique(tags[0]).size if tags else 1) < np.unique(both).size < both.size:
            tags = [both]
    return found | ({"segment": tags[0]} if tags else {})


def joined(mark: str, tags: list[NDArray[Any]]) -> NDArray[Any]:
    """Return one label from each row's several."""
    rows = zip(*(tag.tolist() for tag in tags), strict=True)
    return np.array([mark.join(map(str, row)) for row in rows]) if tags[1:] else tags[0]


def _edges(known: Named, centre: Array | None) -> Array | None:
    if "edges" in known:
        edges = numbers("`edges`", known["edges"])
        return (np.c_[edges[:-1], edges[1:]] if edges.ndim == 1 else edges).reshape(-1, 2)
    if all(known.get(side, np.empty(0)).size > 1 for side in ("low", "high")):
        return np.column_stack([numbers(f"`{side}`", known[side]) for side in ("low", "high")])
    steps = np.diff(np.unique([] if centre is None else centre))
    # Centres that were printed to a few digits are even to a part in a thousand.
    if centre is not None and steps.size and np.ptp(steps) < 1e-3 * steps.mean():
        return centre[:, None] + steps.mean() * np.array([-0.5, 0.5])
    return None


def laid_out(held: Vectors, found: Named) -> tuple[Array, Bins | None]:
    """Return vectors as rows, with their bins; or as they are, if no coordinates were `found`.

    A coordinate comes once an entry or as one side of a grid. Failing that, the positions may
    repeat, or each label stand for several entries.
    """
    positions = next((len(found[name]) for name in ("x", "triangles") if name in found), 0)
    segments = len(found.get("segment", ()))
    if not (positions or segments):
        return held.values, None

    def exactly(shape: tuple[int, ...]) -> bool:
        each = math.prod(shape) == (positions or segments) and segments in (0, 1, math.prod(shape))
        grid = (segments or shape[0], positions or shape[-1])
        return each or shape in (grid, (positions * segments,))

    def in_blocks(shape: tuple[int, ...]) -> bool:
        return not (positions and segments) and math.prod(shape) % (positions or segments) == 0

    if (turned := held.turned(exactly)) is None and (turned := held.turned(in_blocks)) is None:
        raise ValueError(
            f"its values have the shape {held.values.squeeze().shape}, which does not fit its "
            f"{positions} positions and {segments} labels. Save them to match."
        )
    size, spread = turned[0].size, {}
    for name, array in found.items():
        if not len(array) or size % len(array) or 1 < len(array) < size == segments:
            raise ValueError(f"`{name}` has {len(array)} entries, but there are {size} bins.")
        times = size // len(array)
        is_label = name in ("segment", *_FIELDS)
        spread[name] = np.repeat(array, times) if is_label else np.concatenate([array] * times)
    bins = Bins.blank(size).having(**spread)
    if segments:
        return rows_of(turned), labelled(bins, bins.segment)
    runs = np.arange(size) // positions if size > positions else None
    return rows_of(turned), bins.having(segment=runs)


def labelled(bins: Bins, segment: NDArray[Any]) -> Bins:
    """Return the bins with these labels, and with the multipoles that they name."""
    ell = np.empty(len(bins), dtype=int)
    for name, columns in bins.having(segment=segment).segments.items():
        ell[columns] = multipole_of(name)
    return bins.having(segment=segment, label=segment, ell=ell)


def ascending(bins: Bins) -> Bins:
    """Label a vector that names no multipoles as ℓ = 0, 2, 4: one for each run of its positions."""
    if len(bins.segments) > 1:
        ell = 2 * np.unique(bins.segment, return_inverse=True)[1]
    else:
        ell = 2 * np.maximum(np.cumsum((bins.x == bins.x[0]) & (np.diff(bins.x) != 0).all()) - 1, 0)
    return bins.having(segment=ell, label=ell, ell=ell)


def placed(bins: Bins) -> tuple[Bins, Flags]:
    """Give a position to each empty bin, which has no mean one; and say which had none at all.

    It is the bin's centre. Failing that it follows from the neighbours, so that a cut can remove
    the bin: it must not be kept.
    """
    if "n_modes" in bins.coordinates and not (bins["n_modes"] >= 0).all():
        raise ValueError("its numbers of modes must be finite, and zero or more.")
    centre = bins["edges"].mean(axis=1) if "edges" in bins.coordinates else bins["centre"]
    # Codes write NaN or zero for the mean of nothing.
    is_empty = (bins["n_modes"] == 0) | (np.nan_to_num(bins.x, posinf=0, neginf=0) == 0)
    x = np.where(bins["n_modes"] == 0, np.nan_to_num(bins.x), bins.x)
    x = np.where(is_empty & np.isfinite(centre), centre, x)
    lost = ~np.isfinite(x)
    for rows in bins.segments.values() if lost.any() else ():
        known, place = np.flatnonzero(~lost[rows]), np.arange(rows.size)
        if known.size < min(2, rows.size):
            raise ValueError(f"the position of its bin {np.argmax(lost) + 1} is no number.")
        stated, after = x[rows[known]], np.clip(np.searchsorted(known, place), 1, known.size - 1)
        slope = np.diff(stated, prepend=0)[after] / np.diff(known, prepend=-1)[after]
        guess = stated[after] + slope * (place - known[after])
        x[rows] = np.where(lost[rows], np.maximum(guess, stated.min() / 10), x[rows])
    return bins.having(x=x), lost
