"""From a file's named coordinates to the bins of a vector."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cobaya_shrinkage.formats.contents import Contents, Named, labels, numbers
from cobaya_shrinkage.formats.names import FACTS, POSITIONS, meaning, multipole_of
from cobaya_shrinkage.statistics import STATISTICS, Bins
from cobaya_shrinkage.support.arrays import Array, Flags

# These may be given once a segment. All others may be given once for the bins of every segment.
_FIELDS = ("kind", "first", "second")
_OF_SEGMENTS = ("segment", *_FIELDS)
_SIDES = ("k1", "k2", "k3")


def by_meaning(contents: Contents, statistic: str | None) -> tuple[dict[str, str], str]:
    """Return the file's own name for each meaning that it has, and which is the position."""
    names: dict[str, str] = {}
    for name, array in contents.named.items():
        sense = meaning(name, contents.table or array.ndim < 2)
        if sense in names and not np.array_equal(contents.named[names[sense]], array):
            raise ValueError(
                f"`{names[sense]}` and `{name}` stand for the same thing. Say which to use with "
                "`columns`."
            )
        if sense is not None and sense != "skip":
            names.setdefault(sense, name)
    varying = {s for s in FACTS if s in names and np.unique(contents.named[names[s]]).size > 1}
    has_multipoles = STATISTICS[statistic or "generic"].symbol
    is_placed = has_multipoles or names.keys() & {"edges", "low", "triangles", "k1"}
    positions = POSITIONS if is_placed else (*POSITIONS, "ell", *varying & {"z"})
    position = next((sense for sense in positions if sense in names), "")
    # These words are coordinates only in company, and the facts only while they do not vary.
    loose = varying - {position}
    is_paired = {"first", "second"} <= names.keys()
    is_paired &= not contents.table or bool(names.keys() & {"ell", "kind"})
    loose |= {*(() if is_paired else _FIELDS), *(() if {*_SIDES} <= names.keys() else _SIDES)}
    return {sense: name for sense, name in names.items() if sense not in loose}, position


def among(known: Named, position: str, statistic: str | None) -> Named:
    """Return the coordinates among a file's arrays, which `known` has under their meanings."""

    def column(sense: str) -> Array:
        return numbers(f"`{sense}`", known[sense]).ravel()

    found: Named = {"x": column(position)} if position else {}
    # A position that stands beside the mean is the centre.
    for sense in {"centre", "x" if "centre" not in known and "mean" in known else ""} & {*known}:
        found["centre"] = column(sense)
    if (edges := _edges(known, found.get("centre"))) is not None:
        found["edges"] = edges
        found.setdefault("x", edges.mean(axis=1))
    if "n_modes" in known:
        found["n_modes"] = column("n_modes")
    if "k1" in known:
        found["triangles"] = np.column_stack([*map(column, _SIDES)])
    elif known.get("triangles", np.empty(0)).ndim == 2 and 3 in known["triangles"].shape:
        sides = numbers("`triangles`", known["triangles"])
        found["triangles"] = sides if sides.shape[1] == 3 else sides.T
    if statistic != "generic":
        found |= {name: labels(known[name]) for name in _FIELDS if name in known}
    if (segment := _segment(known, position, found)) is not None:
        found["segment"] = segment
    return found


def _segment(known: Named, position: str, found: Named) -> NDArray[Any] | None:
    """Return the labels: of the segments, the multipoles or the fields, and of redshift bins."""
    named = [sense for sense in ("segment", "ell") if sense in known and sense != position]
    tags = [labels(known[sense]) for sense in named[:1]]
    if not tags and "first" in found:
        tags = [joined("-" if "kind" in found else " x ", [found["first"], found["second"]])]
        tags = [joined("/", [found["kind"], *tags])] if "kind" in found else tags
    if "bin" in known and all(len(tag) == known["bin"].size for tag in tags):
        both = joined("-", [*tags, labels(known["bin"])])
        # A `bin` that is the same in all rows says nothing, nor one that only numbers them.
        if (np.unique(tags[0]).size if tags else 1) < np.unique(both).size < both.size:
            return both
    return tags[0] if tags else None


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


def lengths(found: Named) -> tuple[int, int]:
    """Return how many positions and how many labels there are; 0 if none."""
    positions = next((len(found[name]) for name in ("x", "triangles") if name in found), 0)
    return positions, len(found.get("segment", ()))


def fit_exactly(found: Named, shape: tuple[int, ...]) -> bool:
    """Say whether one vector of this shape has the coordinates once an entry, or as a grid."""
    positions, segments = lengths(found)
    if len(shape) == 2 and shape == (segments or shape[0], positions or shape[1]):
        return True
    each = math.prod(shape) == (positions or segments) and segments in (0, 1, math.prod(shape))
    return each or shape == (positions * segments,)


def fit_in_blocks(found: Named, shape: tuple[int, ...]) -> bool:
    """Say whether it has the positions several times over, or each label for several entries."""
    return not all(lengths(found)) and math.prod(shape) % max(lengths(found)) == 0


def bins_of(found: Named, size: int) -> Bins:
    """Return the bins of a vector, from coordinates that come once an entry or as a grid."""
    positions, segments = lengths(found)
    fitting = (positions, positions * segments) if positions and segments else (size,)
    if size not in fitting or size % (positions or 1) or size % (segments or 1):
        raise ValueError(
            f"it has {size} values a vector, which does not fit its {positions} positions and "
            f"{segments} labels."
        )

    def spread(name: str, array: NDArray[Any]) -> NDArray[Any]:
        if not len(array) or size % len(array) or 1 < len(array) < size == segments:
            raise ValueError(f"`{name}` has {len(array)} entries, but there are {size} bins.")
        if name in _OF_SEGMENTS:
            return np.repeat(array, size // len(array))
        return np.concatenate([array] * (size // len(array)))

    bins = Bins.blank(size).having(**{name: spread(name, array) for name, array in found.items()})
    if segments:
        return labelled(bins, bins.segment)
    return bins.having(segment=np.arange(size) // positions) if size > positions else bins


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
