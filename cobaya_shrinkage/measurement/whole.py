"""The whole vector of any statistic: the data on the bins that files and options give them."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cobaya_shrinkage.formats import columns, names
from cobaya_shrinkage.formats.contents import Said, Vectors, labels, rises, rows_of
from cobaya_shrinkage.formats.coordinates import ascending, labelled
from cobaya_shrinkage.formats.names import BAO, multipole_of
from cobaya_shrinkage.measurement.opening import Inputs, about, of_part, parts_of
from cobaya_shrinkage.measurement.options import VectorFiles
from cobaya_shrinkage.measurement.selection import Selection, cut
from cobaya_shrinkage.measurement.window import kept_rows
from cobaya_shrinkage.statistics import STATISTICS, Bins, JointBins
from cobaya_shrinkage.statistics.catalogue import counted, typed
from cobaya_shrinkage.support.arrays import Array

# The first column of this many true mocks rises by chance once in 40,320 sets.
_TOO_MANY_TO_RISE = 8


def select(inputs: Inputs) -> tuple[Selection, dict[str, Any]]:
    """Return the selection, and the fields of the `Measurement` that describe its bins."""
    files = inputs.files
    assert isinstance(files, VectorFiles)
    raw, stated = _whole(inputs)
    if inputs.for_model and (raw["bandpowers"] == 1).any():
        inputs.note("data", "its bandpower windows are not applied: the model must do that")
    if not raw.is_located and not (files.xmin is files.xmax is None):
        raise ValueError(
            f"`xmin` and `xmax` cut on positions, and {inputs.name} states none. Give them as "
            "`x`, or choose columns by their places with `mask`."
        )
    wanted = (raw["statistic"] != BAO) | (getattr(files, "bao", None) is not False)
    cuts = replace(cut(inputs, raw, wanted, [*raw.segments], 1), stated=stated)

    bins, notes = typed(counted(raw).take(cuts.kept), parts_of(files.statistic).values())
    kinds = bins.statistic
    if isinstance(bins, JointBins):
        kinds = ", ".join(f"{name} is {block.statistic}" for name, block in bins.blocks.items())
    source = "as the files state" if raw.states("statistic").any() else "as the files state none"
    inputs.note("statistic", kinds + ("" if files.statistic or notes else f", {source}"), *notes)
    if len(raw.segments) > 1:
        sizes = [f"{label} ({columns.size})" for label, columns in raw.segments.items()]
        listed = ", ".join(sizes[:8]) + ", …" * bool(sizes[8:])
        inputs.note(inputs.main, f"before any cut, the segments and their sizes are {listed}")
    with about("window"):
        mixing = kept_rows(cuts) if (window := inputs.matrices.get("window")) else None
    if window and window.theory:
        inputs.note("window", f"the model's segments are {', '.join(window.theory.segments)}")
    return cuts, {"bins": bins, "full_bins": typed(raw)[0], "mixing": mixing}


def part_of(inputs: Inputs, name: str, borrow: bool = True) -> Bins:
    """Return one part of the data's bins, each with its ``value``.

    If its file states no positions, it may `borrow` the bins of another that has its length.
    """
    data, mocks = inputs.data[name], of_part(inputs.sets.get("mocks", {}), name)
    bins = data.bins or Bins.blank(data.values.size)
    others = [mocks, *(() if name else inputs.matrices.values())]
    for other in (each.bins for each in others if each and borrow and not bins.is_located):
        if other is not None and len(other) == len(bins) and other.is_located:
            # Labels of the data's own stay, so the other file must list its segments alike.
            alike = [*map(len, other.segments.values())] == [*map(len, bins.segments.values())]
            if data.bins is None or alike:
                own = {k: v for k, v in bins.coordinates.items() if bins.states(k).any()}
                bins = other.having(**own)
                break
    x = bins.x if inputs.positions is None and bins.states("x").all() else inputs.positions
    with about(inputs.main, data.source):
        return bins.having(**data.facts, value=_flat(data, x, inputs.said(name)))


def _flat(data: Vectors, x: Array | None, said: Said) -> Array:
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
        if (turned := data.turned(lambda shape: shape[1] == x.size)) is not None:
            values = lines = turned[0]
            # A mean position may lie a few per cent from the nominal one.
            is_placed = min(np.median(np.abs(np.sort(lines) - x), axis=1)) < np.median(x) / 20
    if is_placed or data.table:
        raise columns.unnamed(data.values[0], said, is_placed and (data.table or x is not None))
    return values.ravel()


def declared(inputs: Inputs, bins: Bins, part: str) -> Bins:
    """Return one part's bins as those of the statistic that the user names, if they name one.

    Columns that the file states as something else stay so.
    """
    statistic, stated = inputs.said(part).statistic, bins.groups("statistic").keys() - {""}
    if statistic is None or (statistic != "generic" and (statistic in stated or stated == {BAO})):
        return bins
    if stated and statistic != "generic":
        raise ValueError(
            f"it holds {' and '.join(sorted(stated))}, and not {statistic}. Leave out "
            "`statistic`, `kmin`, `kmax` and `ells`, and cut with `xmin` and `xmax`, or "
            "with `skip` in `columns`. In a YAML, use `DataVector`."
        )
    bins, kind = bins.having(statistic=statistic), STATISTICS[statistic]
    is_alone = len(bins.segments) == 1
    if "first" in kind.stated_by:
        fields = (_fields(str(label) or part, is_alone) for label in bins["label"])
        first, second = zip(*fields, strict=True)
        return bins.having(first=first, second=second)
    for label in bins.groups("label") if kind.symbol else ():
        if label and multipole_of(label, statistic) < 0:
            raise ValueError(
                f"{label!r} is not a multipole of {statistic}. Name its columns with `columns`, "
                f"as in [{', '.join(kind.header)}], or use `DataVector` for other statistics."
            )
    if not kind.symbol or bins.states("label").any():
        return bins
    if is_alone and (ell := multipole_of(part, statistic)) >= 0:
        return bins.having(ell=ell)
    bins = ascending(bins)
    inputs.note(
        inputs.main, f"it names no multipoles, so ℓ = {', '.join(bins.segments)} is assumed"
    )
    return bins


def _with_kinds(bins: Bins, part: str) -> Bins:
    """Give real-space correlations the kinds and samples of their names, if they state none."""
    if "kind" in bins.coordinates or (bins["statistic"] != names.CORRELATIONS).any():
        return bins
    own = np.where(bins.states("label"), bins["label"].astype(str), bins["column"])
    kind, first, second = zip(*(names.correlation_of(n, part) for n in own.tolist()), strict=True)
    return bins.having(kind=kind, first=first, second=second)


def _fields(label: str, is_alone: bool) -> list[str]:
    """Return a spectrum's two fields. One that stands alone under any other label has one."""
    if (fields := names.fields_of(label)) or is_alone:
        return fields or [label or "0"] * 2
    raise ValueError(
        f"{label!r} does not name two fields. Name the spectra as in `cl_a_b`, with `columns` or "
        "`segment`, or give the arrays `first` and `second`."
    )


def _whole(inputs: Inputs) -> tuple[Bins, Bins | None]:
    """Return the whole vector's bins, and those that its files state if options change them."""
    x, segment = inputs.positions, inputs.array("segment")
    parts = {name: part_of(inputs, name) for name in inputs.data}
    ends = np.cumsum([*map(len, parts.values())])
    x = None if x is None else one_a_column("x", x.astype(float), ends[-1], np.tile)
    if segment is not None:
        segment = one_a_column("segment", labels(segment), ends[-1], np.repeat)
    final, stated = [], []
    for (name, bins), end in zip(parts.items(), ends, strict=True):
        own, data = slice(end - len(bins), end), inputs.data[name]
        is_own = data.bins is not None and data.bins.is_located
        stated.append(_prefixed(bins if is_own or x is None else bins.having(x=x[own]), name))
        if x is not None:
            bins = _moved(inputs, bins, x[own], is_own)
        if segment is not None:
            ell, bins = bins["ell"], labelled(bins, segment[own])
            bins = bins.having(ell=np.where(ell < 0, bins["ell"], ell))
        with about(inputs.main, data.source):
            bins = _prefixed(_with_kinds(declared(inputs, bins, name), name), name)
        final.append(bins if segment is None else bins.having(segment=segment[own]))
    raw = Bins.join(final).having(place=np.arange(ends[-1]))
    return raw, None if x is None and segment is None else Bins.join(stated)


def _prefixed(bins: Bins, name: str) -> Bins:
    """Put the name of a part of a joint vector in front of its segments and blocks."""
    if not name:
        return bins
    several = len(bins.segments) > 1
    return bins.having(
        segment=[f"{name}/{label}" if several else name for label in bins.segment],
        block=[f"{name}/{block}" if block else name for block in bins["block"]],
    )


def _moved(inputs: Inputs, bins: Bins, x: Array, is_own: bool) -> Bins:
    """Return the bins at the user's positions."""
    # Positions that were copied from the file, to six digits, are the same ones.
    if np.allclose(bins.x, x, rtol=1e-5, atol=0):
        return bins.having(x=x)
    if is_own and np.allclose(np.sort(bins.x), np.sort(x), rtol=1e-5, atol=0):
        raise ValueError(
            f"`x` has the positions of {inputs.name} in another order, but the vector keeps its "
            "file's order. Remove `x`, or reorder the file."
        )
    if is_own:
        inputs.note("x", "replaces the positions that the data's file states")
    # What the file says of its statistic holds for its own positions only.
    statistic = None if bins.is_located else bins["statistic"]
    return bins.having(x=x, edges=None, centre=None, statistic=statistic)


def one_a_column(option: str, values: NDArray[Any], size: int, spread: Callable) -> NDArray[Any]:
    """Return an option with one value a column. Positions may repeat, and labels name blocks."""
    if size % values.size or (option == "x" and values.size == 1 < size):
        raise ValueError(f"`{option}` has {values.size} values, but the data have {size} columns.")
    return spread(values, size // values.size)


def stand_in(inputs: Inputs) -> None:
    """Let zeros stand in for data that are not given, on the bins of the mocks."""
    sets = inputs.sets["mocks"]
    size = inputs.positions.size if inputs.positions is not None and len(sets) == 1 else 0
    for name, mocks in sets.items():
        if (bins := mocks.bins) is None:
            with about("mocks", mocks.source):
                sets[name], bins = _with_no_data(mocks, size)
        inputs.data[name] = replace(mocks, values=np.zeros((1, len(bins))), bins=bins)


def _with_no_data(mocks: Vectors, size: int) -> tuple[Vectors, Bins]:
    """Return a bare array as rows, and its bins. Only the `size` of any positions can turn it."""
    mocks = replace(mocks, by_row=mocks.by_row or not size or mocks.values.ndim == 3)
    turned = mocks.turned(lambda one: not size or math.prod(one) == size or one[-1] % size == 0)
    if turned is None:
        raise ValueError(f"it has the shape {mocks.values.shape}. Give one column for each bin.")
    if turned.ndim == 3 and turned.shape[1] > turned.shape[2] and not (mocks.one_mock_per or size):
        raise ValueError(
            f"each mock has the shape {turned.shape[1:]}, and may be a table. Save each as a file, "
            "and name its `columns`; or, if it is segments by bins, set `one_mock_per: row`."
        )
    start, width = rows_of(turned[:_TOO_MANY_TO_RISE])[:, 0], turned[0].size
    # Fewer are enough if they rise in equal steps, which no noise does.
    is_even = len(start) > 3 and np.allclose(np.diff(start), start[1] - start[0], rtol=1e-6, atol=0)
    if rises(start) and (is_even or len(start) == _TOO_MANY_TO_RISE):
        raise ValueError(
            "its first column rises, so it may hold positions or numbers, and no data. Name it in "
            "a header, or give `data`, whose length settles it."
        )
    stated = Bins.blank(width)
    if mocks.header and set(mocks.header) <= set(names.BAO_ENTRIES):
        stated = labelled(stated, np.array(mocks.header)).having(statistic=BAO)
    elif turned.ndim == 3:
        stated = stated.having(segment=np.arange(width) // turned.shape[2])
    return replace(mocks, values=rows_of(turned), one_mock_per="row"), stated
