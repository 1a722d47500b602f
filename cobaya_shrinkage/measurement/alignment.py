"""Bringing mocks, a covariance or a window to the kept bins.

A file that states its bins is matched by their values. A bare one is matched by its size.
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cobaya_shrinkage.formats.contents import Vectors, rows_of
from cobaya_shrinkage.formats.coordinates import ascending, labelled
from cobaya_shrinkage.formats.disk import reading
from cobaya_shrinkage.formats.names import BAO, SPECTRUM
from cobaya_shrinkage.measurement.matching import difference, match
from cobaya_shrinkage.measurement.opening import SETS
from cobaya_shrinkage.measurement.rebinning import Projection, coarseness, rebinned
from cobaya_shrinkage.measurement.selection import Selection
from cobaya_shrinkage.statistics import Bins
from cobaya_shrinkage.statistics.catalogue import counted
from cobaya_shrinkage.support.arrays import Array, Flags, IntArray

# A row is the bins' positions if it lies this many times nearer to them than any mock does. That
# lets a centre stand for a mean k, and is too close for chance even with two bins.
_LABEL_CLOSENESS = 1e4


class _Listing(NamedTuple):
    """One way in which a file may list the data's bins: in words, its bins, and the map from it."""

    description: str
    bins: Bins
    projection: Projection


def aligned(
    cuts: Selection, option: str, held: Vectors, ells: Sequence[int] | None = None
) -> tuple[Array, Callable[[Array], Array]]:
    """Return a file's vectors as rows, and the map from those to the kept bins.

    `ells` are the multipoles of a bare array in order, where the user gives them.
    """
    inputs, name, shape = cuts.inputs, held.source, held.values.shape
    if stated := held.bins or _headed(cuts, () if held.columns else held.header):
        return held.values, locate(cuts, stated, name, None if option in SETS else inputs.warnings)
    listings = [*_listings(cuts, ells)]

    def fitting(one: tuple[int, ...]) -> list[_Listing]:
        return [listing for listing in listings if _has_shape(listing.bins, one)]

    with reading(name):
        turned = held.turned(fitting)
    if turned is None:
        has = f"the shape {shape[::-1] if option == 'window' else shape}"
        has += "" if held.ids is None else f", for {held.ids.size} vectors,"
        sizes = {len(each.bins): each.description for each in listings[::-1]}
        listed = " or ".join(f"{size} ({how})" for size, how in sorted(sizes.items())[::-1])
        hint = " `bao: false` leaves out their BAO entries." * (BAO in cuts.bins["statistic"])
        raise ValueError(
            f"{name} has {has} and does not state its bins, but the data {inputs.name} "
            f"have {listed or 'other multipoles as their'} bins. Give it one of these sizes."
            f"{hint}{inputs.reading}"
        )
    listing, *others = fitting(turned.shape[1:])
    for other in others:
        if not np.array_equal(other.projection.index, listing.projection.index):
            raise ValueError(
                f"The bins of {name} may be {listing.description}, or {other.description}. Save "
                "it as .npz, with `k` and `ells`."
            )
    if not ells:
        _check_order(cuts, name)
    if option in SETS and held.ids is None and _names_the_bins(rows_of(turned), listing.bins):
        raise ValueError(
            f"one row or column of {name} holds the bins' positions or numbers, and is no mock. "
            "Remove it, start that row with #, or name that column as in `k mock1 mock2`."
        )
    read = f"{len(turned)} vectors" if option in SETS else f"{turned.shape[1]} rows"
    inputs.note(option, f"{name} is read as {read}, with the bins {listing.description}")
    return rows_of(turned), listing.projection


def _listings(cuts: Selection, ells: Sequence[int] | None = None) -> Iterator[_Listing]:
    """Yield the ways in which a file may list the bins, the most usual first."""
    for factor in dict.fromkeys((cuts.factor, 1)):
        level, means = cuts.level(factor)
        stage = "before the cuts" if factor == cuts.factor else "before rebinning"
        stages = [(stage, np.ones(len(level), dtype=bool))]
        stages += [] if ells else [(stage, level.states("low"))]
        if factor == cuts.factor:
            stages += [("after the cuts", level["in_cuts"]), ("after the mask", level["kept"])]
        # Each has the places in `level` of its entries, with -1 for any that the data lack.
        ways = [(stage, _in_blocks(level, present, ells)) for stage, present in stages]
        if factor == 1 and cuts.file_size > len(level) and not ells:
            ways.append(("in the data's file", _inverse(level["place"], cuts.file_size)))
        padded = Bins.join([level, Bins.blank(1)])
        for stage, entries in ways:
            if ((projection := means.at(_inverse(entries, len(level)))).index >= 0).all():
                bins = padded.take(entries)
                which = f"ℓ = {', '.join(filter(None, bins.segments))} " if cuts.file_size else ""
                yield _Listing(which + stage, bins, projection)


def _inverse(entries: IntArray, size: int) -> IntArray:
    """Return where each number below `size` stands among the entries, or -1."""
    places = np.full(size + 1, -1)
    places[entries] = np.arange(entries.size)
    return places[:-1]


def _in_blocks(level: Bins, present: Flags, ells: Sequence[int] | None) -> IntArray:
    """Return the places of the bins that are present: in their own order, or in that of `ells`."""
    if not ells:
        return np.flatnonzero(present)
    blocks = {name: at[present[at]] for name, at in level.segments.items()}
    # A multipole that the data lack is as long as their first.
    absent = np.full(next(iter(blocks.values())).size, -1)
    return np.concatenate([blocks.get(str(ell), absent) for ell in ells])


def _has_shape(bins: Bins, shape: tuple[int, ...]) -> bool:
    """Say whether a vector with these bins can have a shape: (bins,), or (segments, bins)."""
    if len(shape) == 1 or math.prod(shape) != len(bins):
        return shape == (len(bins),)
    first = bins.x[next(iter(bins.segments.values()))]
    # One segment may have its positions several times over.
    period = np.unique(first, equal_nan=False).size
    return shape[1] in (first.size, period) or period == len(bins)


def _names_the_bins(rows: Array, bins: Bins) -> bool:
    """Say whether a row at either end holds the bins' positions, multipoles or numbers."""
    place, near = np.arange(len(bins)), np.r_[rows[:10], rows[10:][-10:]]
    labels = [bins.x, bins["ell"], place, place + 1, *np.atleast_2d(bins["triangles"].T)]
    distances = (np.fmax.reduce(np.abs(near - label), axis=1) for label in labels)
    # With one or two bins, a true mock can equal any of these.
    return place.size > 2 and any(_LABEL_CLOSENESS * d.min() < np.median(d) for d in distances)


def _headed(cuts: Selection, header: Sequence[str]) -> Bins | None:
    """Return the bins of a table of plain numbers, if its header names the segments."""
    if not header:
        return None
    bins = labelled(Bins.blank(len(header)), np.char.lower(header))
    named = bins.segments.keys() & {*cuts.raw.segments, *cuts.raw.groups("label")} - {""}
    if named or 1 < len(bins.segments) == len(cuts.raw.segments):
        return bins
    are_bins = any(len(listing.bins) == len(bins) for listing in _listings(cuts))
    for one, other in pairwise(re.fullmatch(r"(.*?)(\d+)", name) for name in header):
        if are_bins and one and other and one[1] == other[1] and int(one[2]) > int(other[2]):
            raise ValueError(
                f"its header has `{one[0]}` before `{other[0]}`, so its columns may not be in "
                "the data's order. Put them in that order."
            )
    return None


def _check_order(cuts: Selection, name: str) -> None:
    """Refuse a file that states no bins, if it may follow either the data's file or ours."""
    if (np.diff(cuts.raw["place"]) < 0).any():
        raise ValueError(
            f"{name} does not state its bins, and the data {cuts.inputs.name} are not in the "
            "order that it must then have: ℓ ascending, and k ascending within each. Put both "
            "in that order, or save it as .npz, with `k` and `ells`."
        )


def locate(
    cuts: Selection, other: Bins, name: str, warnings: list[str] | None
) -> Callable[[Array], Array]:
    """Return the map to the kept bins from those of the file `name`, matched by value.

    Bins that it has beyond the data's range are refused, unless there is a list of `warnings`.
    """
    if cuts.file_size and cuts.inputs.for_model and not other.is_labelled:
        other = ascending(other)
        if len(other.segments) > 1:
            _check_order(cuts, name)
    factor, data = cuts.factor, f"the data {cuts.inputs.name}"
    if not other.is_located:
        if len(other) > len(other.segments):
            _check_order(cuts, name)
        for listing in _listings(cuts):
            if ((projection := listing.projection.at(match(listing.bins, other))).index >= 0).all():
                return projection
    elif cuts.raw["statistic"][0] == SPECTRUM:
        ratio = coarseness(other, cuts.raw)
        # Finer bins, at least two to one of the data's, can be joined by their modes. Mean k
        # blur the ratio of a half, and each of up to three multipoles must fill one bin.
        if ratio < 0.6 and other.states("n_modes").any() and round(1 / ratio) <= len(other) / 3:
            other, joining = rebinned(other, round(1 / ratio))
            onward = locate(cuts, other, name, warnings)
            return lambda values: onward(joining(values))
        if round(ratio) and cuts.factor % round(ratio) == 0:
            factor = round(ratio)
    level, means = cuts.level(factor)
    places = match(level, other)
    if cuts.stated is not None and (places < 0).any():
        places = np.maximum(places, match(cuts.stated, other))
    for lacking in means.index[(places[means.index] < 0) & (means.weights > 0)]:
        hint = "`bao: false`" if level["statistic"][lacking] == BAO else "`rebin`"
        raise ValueError(
            f"{name} and {data} do not have the same bins: {difference(level, lacking, other)}. "
            f"Give both the same bins, {f'set {hint}, ' if cuts.file_size else ''}or cut this one."
            f"{cuts.inputs.reading}"
        )
    # Bins inside the cuts that only the other file has may mean that the data are damaged.
    spare = (other["n_modes"] != 0) & (_inverse(places, len(other)) < 0)
    for ours in level.segments.values() if spare.any() else ():
        theirs = np.isin(other.segment, other.segment[places[ours][places[ours] >= 0]])
        inside = counted(other).within(level["low"][ours[0]], level["high"][ours[0]])
        extra = spare & theirs & inside
        between = extra & (other.x > level.x[ours].min()) & (other.x < level.x[ours].max())
        if extra.any():
            message = (
                f"{name} has {other.label(np.argmax(1 * extra + between))}, inside the cuts, which "
                f"{data} lack. Check that the data are complete, or cut that bin."
            )
            if warnings is None or between.any():
                raise ValueError(message)
            warnings.append(message)
            break
    return means.at(places)
