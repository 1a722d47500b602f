"""Arrays that state nothing: the sizes of the other files say how to read them, or we stop."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cobaya_shrinkage.formats import columns
from cobaya_shrinkage.formats.contents import Said, Vectors, rises
from cobaya_shrinkage.formats.coordinates import labelled
from cobaya_shrinkage.formats.disk import reading
from cobaya_shrinkage.formats.names import BAO, BAO_ENTRIES
from cobaya_shrinkage.formats.orientation import oriented
from cobaya_shrinkage.measurement.opening import Inputs, about
from cobaya_shrinkage.measurement.rebinning import Projection
from cobaya_shrinkage.measurement.selection import Selection
from cobaya_shrinkage.statistics import Bins
from cobaya_shrinkage.support.arrays import Array, IntArray

# A row is the bins' positions if it lies this many times nearer to them than any mock does. That
# lets a centre stand for a mean k, and is too close for chance even with two bins.
_LABEL_CLOSENESS = 1e4
# The first column of this many true mocks rises by chance once in 40,320 sets.
_TOO_MANY_TO_RISE = 8


class Listing(NamedTuple):
    """One way in which an array that states nothing may list the data's bins.

    `entries` are its columns' places in `bins`, or -1 for a column that the data do not have.
    """

    description: str
    bins: Bins
    entries: IntArray
    segments: int
    projection: Projection


def _listings(cuts: Selection, ells: Sequence[int] | None = None) -> Iterator[Listing]:
    """Yield the ways in which a bare array may list the bins, the most usual first.

    `ells` are its multipoles in order, where the user gives them.
    """
    orders = [list(map(str, ells))] if ells else cuts.orders or [list(cuts.raw.segments)]
    for stage, factor, present in cuts.stages():
        level, projection = cuts.level(factor)[0], cuts.from_level(factor)
        blocks = {name: at[present[at]] for name, at in level.segments.items()}
        # A multipole that the data lack, or that is not fitted, is as long as their first.
        absent = np.full(next(iter(blocks.values())).size, -1)
        for order in orders:
            listed = np.flatnonzero(present)
            if ells or cuts.orders:
                listed = np.concatenate([blocks.get(name, absent) for name in order])
            places = np.full(len(level), -1)
            places[listed[listed >= 0]] = np.flatnonzero(listed >= 0)
            if (places[projection.index] >= 0).all():
                held = [name for name in order if blocks.get(name, absent).size]
                which = f"ℓ = {', '.join(held)} " if ells or cuts.orders else ""
                yield Listing(f"{which}{stage}", level, listed, len(held), projection.at(places))
    if cuts.file_size > len(cuts.raw) and not ells:
        places, listed = cuts.raw["place"], np.full(cuts.file_size, -1)
        listed[places] = np.arange(len(cuts.raw))
        yield Listing("in the data's file", cuts.raw, listed, 1, cuts.from_level(1).at(places))


def listing_of(cuts: Selection, size: int, ells: Sequence[int] | None = None) -> Listing | None:
    """Return the listing of that size, if there is one."""
    fitting = [listing for listing in _listings(cuts, ells) if listing.entries.size == size]
    for other in fitting[1:]:
        if not np.array_equal(other.projection.index, fitting[0].projection.index):
            raise ValueError(
                f"its {size} bins may be {fitting[0].description}, or {other.description}. "
                "Save it as .npz, with `k` and `ells`."
            )
    return fitting[0] if fitting else None


def sizes(cuts: Selection, ells: Sequence[int] | None = None) -> str:
    """Say which sizes a bare array may have."""
    sizes = {each.entries.size: each.description for each in [*_listings(cuts, ells)][::-1]}
    listed = " or ".join(f"{size} ({how})" for size, how in sorted(sizes.items())[::-1])
    have = f"the data {cuts.inputs.name} have {listed or 'other multipoles as their'} bins."
    hint = " `bao: false` leaves out their BAO entries." * (BAO in cuts.bins["statistic"])
    return have + hint + cuts.inputs.reading


def headed(cuts: Selection, headings: Sequence[str]) -> Bins | None:
    """Return the bins of a table of plain numbers, if its header names the segments."""
    if not headings:
        return None
    bins = labelled(Bins.blank(len(headings)), np.char.lower(headings))
    named = bins.segments.keys() & {*cuts.raw.segments, *cuts.raw.groups("label")} - {""}
    if named or 1 < len(bins.segments) == len(cuts.raw.segments):
        return bins
    numbered = [re.fullmatch(r"(.*?)(\d+)", name) for name in headings]
    for one, other in pairwise(numbered) if listing_of(cuts, len(headings)) else ():
        if one and other and one[1] == other[1] and int(one[2]) > int(other[2]):
            raise ValueError(
                f"its header has `{one[0]}` before `{other[0]}`, so its columns may not be in "
                "the data's order. Put them in that order."
            )
    return None


def data_vector(data: Vectors, x: Array | None, said: Said) -> Array:
    """Return one measurement as a vector, where other files or options give the positions `x`.

    An array of segments by bins is read if its name or its shape says that it is one, and nothing
    in it can be a position. A table's columns always need names.
    """
    values: Array = data.values[0]
    if values.ndim != 2:
        return values.ravel()
    lines: Array = values if values.shape[1] > len(values) else values.T
    is_placed = not data.by_row or rises(lines[0])
    if x is not None:
        x = np.sort(x[: np.append(np.flatnonzero(x == x[0]), x.size)[1]])
        if turned := oriented(data.values, lambda shape: shape[1] == x.size, "row"):
            values = lines = turned.rows.reshape(-1, x.size)
            # A mean position may lie a few per cent from the nominal one.
            is_placed = min(np.median(np.abs(np.sort(lines) - x), axis=1)) < np.median(x) / 20
    if is_placed or data.table:
        raise columns.unnamed(data.values[0], said, is_placed and (data.table or x is not None))
    return values.ravel()


def mock_rows(option: str, source: str, mocks: Vectors, cuts: Selection) -> Array:
    """Return a bare array of mocks as one a row, on the kept bins."""
    shape, count = mocks.values.shape, None if mocks.ids is None else mocks.ids.size

    def fits(one: tuple[int, ...]) -> bool:
        listing = listing_of(cuts, math.prod(one))
        if listing is None or len(one) == 1 or listing.segments > 1:
            return listing is not None and (len(one) == 1 or listing.segments == one[0])
        # One segment may have its positions several times over.
        period = np.unique(listing.bins.x[listing.entries], equal_nan=False).size
        return period in (one[1], listing.entries.size)

    is_square = shape == shape[:1] * 2 and fits(shape[1:])
    if is_square and np.allclose(mocks.values, mocks.values.T, atol=0):
        raise ValueError(f"{source} is a symmetric matrix, not mocks. Give it as `covariance`.")
    with reading(source):
        turned = oriented(mocks.values, fits, mocks.one_mock_per, mocks.by_row, count)
    if turned is None or (listing := listing_of(cuts, turned.rows.shape[1])) is None:
        raise ValueError(
            f"{source} has the shape {shape} and does not state its bins, but {sizes(cuts)} "
            "Give one row a mock, with the data's bins."
        )
    cuts.check_order(source)
    if count is None and _names_the_bins(turned.rows, listing):
        raise ValueError(
            f"one row or column of {source} holds the bins' positions or numbers, and is no mock. "
            "Remove it, start that row with #, or name that column as in `k mock1 mock2`."
        )
    cuts.inputs.note(option, f"shape {shape}: {turned.how}, with the bins {listing.description}")
    return listing.projection(turned.rows)


def _names_the_bins(rows: Array, listing: Listing) -> bool:
    """Say whether a row at either end holds the bins' positions, multipoles or numbers."""
    place = np.flatnonzero(listing.entries >= 0)
    stated = listing.bins.take(listing.entries[place])
    labels = [stated.x, stated["ell"], place, place + 1, *np.atleast_2d(stated["triangles"].T)]
    near = np.r_[rows[:10], rows[10:][-10:]][:, place]
    distances = (np.fmax.reduce(np.abs(near - label), axis=1) for label in labels)
    # With one or two bins, a true mock can equal any of these.
    return place.size > 2 and any(_LABEL_CLOSENESS * d.min() < np.median(d) for d in distances)


def stand_in(inputs: Inputs) -> None:
    """Let zeros stand in for data that are not given, on the bins of the mocks or the matrix."""
    sets = inputs.sets.get("mocks", {})
    for name, mocks in sets.items():
        stated = mocks.bins
        if stated is None:
            with about("mocks"), reading(inputs.name):
                sets[name], stated = _with_no_data(inputs, mocks, len(sets) == 1)
        inputs.data[name] = replace(mocks, values=np.zeros((1, len(stated))), bins=stated)
    if not sets and "covariance" in inputs.matrices:
        matrix = inputs.matrices["covariance"][1]
        inputs.data[""] = Vectors(np.zeros((1, len(matrix.values))), matrix.rows)
    if not inputs.data:
        raise ValueError("There is nothing to read. Give `mocks`, or `covariance`.")


def _with_no_data(inputs: Inputs, mocks: Vectors, is_alone: bool) -> tuple[Vectors, Bins]:
    """Return an array that states no bins as rows, and its bins. Only positions can turn it."""
    size = inputs.positions.size if inputs.positions is not None and is_alone else 0
    way, count = mocks.one_mock_per, None if mocks.ids is None else mocks.ids.size

    def fits(shape: tuple[int, ...]) -> bool:
        return not size or math.prod(shape) == size or shape[-1] % size == 0

    by_row = mocks.by_row or not size or mocks.values.ndim == 3
    if (turned := oriented(mocks.values, fits, way, by_row, count)) is None:
        raise ValueError(
            f"it has the shape {mocks.values.shape}. Give one row a mock, with a column for each "
            "position."
        )
    if turned.shape[1:] and turned.shape[0] > turned.shape[1] and not (way or size):
        raise ValueError(
            f"each mock has the shape {turned.shape}, and may be a table. Save each as a file, and "
            "name its `columns`; or, if it is segments by bins, set `one_mock_per: row`."
        )
    start, width = turned.rows[:_TOO_MANY_TO_RISE, 0], turned.rows.shape[1]
    # Fewer are enough if they rise in equal steps, which no noise does.
    is_even = len(start) > 3 and np.allclose(np.diff(start), start[1] - start[0], rtol=1e-6, atol=0)
    if rises(start) and (is_even or len(start) == _TOO_MANY_TO_RISE):
        raise ValueError(
            "its first column rises, so it may hold positions or numbers, and no data. Name it in "
            "a header, or give `data`, whose length settles it."
        )
    stated = Bins.blank(width)
    if mocks.headings and set(mocks.headings) <= set(BAO_ENTRIES):
        stated = labelled(stated, np.array(mocks.headings)).having(statistic=BAO)
    elif turned.shape[1:]:
        stated = stated.having(segment=np.arange(width) // turned.shape[1])
    return replace(mocks, values=turned.rows, one_mock_per="row"), stated
