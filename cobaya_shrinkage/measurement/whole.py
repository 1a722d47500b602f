"""The whole vector of any statistic, in the order of its files, and what is kept of it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cobaya_shrinkage.formats.contents import labels
from cobaya_shrinkage.formats.coordinates import ascending, labelled
from cobaya_shrinkage.formats.names import (
    BAO,
    CORRELATIONS,
    correlation_of,
    fields_of,
    multipole_of,
)
from cobaya_shrinkage.measurement import bare
from cobaya_shrinkage.measurement.cuts import ranges_of
from cobaya_shrinkage.measurement.opening import Inputs, of_part, parts_of
from cobaya_shrinkage.measurement.options import VectorFiles
from cobaya_shrinkage.measurement.selection import Selection
from cobaya_shrinkage.measurement.window import mixing_of
from cobaya_shrinkage.statistics import STATISTICS, Bins, JointBins
from cobaya_shrinkage.statistics.catalogue import counted, typed
from cobaya_shrinkage.support.arrays import Array


def select(inputs: Inputs, for_model: bool) -> tuple[Selection, Array, dict[str, Any]]:
    """Return the selection, the data on its raw bins, and those fields of the `Measurement`."""
    files = inputs.files
    assert isinstance(files, VectorFiles)
    if for_model and any(part.facts.get("bandpowers") for part in inputs.data.values()):
        inputs.note("data", "its bandpower windows are not applied: the model must do that")
    raw, stated, values = _whole(inputs)
    if not raw.is_located and not (files.xmin is files.xmax is None):
        raise ValueError(
            f"`xmin` and `xmax` cut on positions, and {inputs.name} states none. Give them as "
            "`x`, or choose columns by their places with `mask`."
        )
    ranges = ranges_of(raw, [*raw.segments], {"xmin": files.xmin, "xmax": files.xmax})
    if getattr(files, "bao", None) is False:
        entries = raw.take(raw["statistic"] == BAO).segments
        ranges = {segment: limits for segment, limits in ranges.items() if segment not in entries}
    cuts = Selection(inputs, raw, ranges, stated=stated).cut("`bao`", "xmin", "xmax")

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
    mixing = mixing_of(cuts) if "window" in inputs.matrices else None
    return cuts, values, {"bins": bins, "full_bins": typed(raw)[0], "mixing": mixing}


def part_of(inputs: Inputs, name: str) -> tuple[Bins, Array]:
    """Return one part of the data, on its own bins or else on those of a file of its length."""
    data, mocks = inputs.data[name], of_part(inputs.sets.get("mocks", {}), name)
    bins = data.bins or Bins.blank(data.values.size)
    others = [mocks.bins] if mocks else []
    others += [] if name else [matrix.rows for _, matrix in inputs.matrices.values()]
    for other in () if bins.is_located else others:
        if other is not None and len(other) == len(bins) and other.is_located:
            # Labels of the data's own stay, so the other file must list its segments alike.
            alike = [*map(len, other.segments.values())] == [*map(len, bins.segments.values())]
            if data.bins is None or alike:
                own = {k: v for k, v in bins.coordinates.items() if bins.states(k).any()}
                bins = other.having(**own)
                break
    x = bins.x if inputs.positions is None and bins.states("x").all() else inputs.positions
    with inputs.naming(name):
        return bins.having(**data.facts), bare.data_vector(data, x, inputs.said(name))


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
    bins, kind, is_alone = (
        bins.having(statistic=statistic),
        STATISTICS[statistic],
        len(bins.segments) == 1,
    )
    if "first" in kind.stated_by:
        names, inverse = np.unique(bins["label"].astype(str), return_inverse=True)
        fields = [_fields(name or part, is_alone) for name in names.tolist()]
        first, second = np.array(fields)[inverse].T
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
    if "kind" in bins.coordinates or (bins["statistic"] != CORRELATIONS).any():
        return bins
    own = np.where(bins.states("label"), bins["label"].astype(str), bins["column"])
    names, inverse = np.unique(own, return_inverse=True)
    kind, first, second = np.array([correlation_of(n, part) for n in names.tolist()])[inverse].T
    return bins.having(kind=kind, first=first, second=second)


def _fields(label: str, is_alone: bool) -> list[str]:
    """Return a spectrum's two fields. One that stands alone under any other label has one."""
    if (fields := fields_of(label)) or is_alone:
        return fields or [label or "0"] * 2
    raise ValueError(
        f"{label!r} does not name two fields. Name the spectra as in `cl_a_b`, with `columns` or "
        "`segment`, or give the arrays `first` and `second`."
    )


def _whole(inputs: Inputs) -> tuple[Bins, Bins | None, Array]:
    """Return the whole vector's bins, those that its files state if they differ, and its values."""
    x, segment = inputs.positions, inputs.array("segment")
    parts = {name: part_of(inputs, name) for name in inputs.data}
    ends = np.cumsum([len(bins) for bins, _ in parts.values()])
    x = None if x is None else _one_a_column("x", x.astype(float), ends[-1], np.tile)
    if segment is not None:
        segment = _one_a_column("segment", labels(segment), ends[-1], np.repeat)
    final, stated = [], []
    for (name, (bins, _)), end in zip(parts.items(), ends, strict=True):
        own, data = slice(end - len(bins), end), inputs.data[name]
        is_own = data.bins is not None and data.bins.is_located
        stated.append(_prefixed(bins if is_own or x is None else bins.having(x=x[own]), name))
        if x is not None:
            bins = _moved(inputs, bins, x[own], is_own)
        elif is_own and data.table and _is_shuffled(bins):
            inputs.warnings.append(
                f"The rows of {inputs.name} are not in order of position. The model, and any array "
                "that does not state its bins, must follow the file's order."
            )
        if segment is not None:
            ell, bins = bins["ell"], labelled(bins, segment[own])
            bins = bins.having(ell=np.where(ell < 0, bins["ell"], ell))
        with inputs.naming(name):
            bins = _prefixed(_with_kinds(declared(inputs, bins, name), name), name)
        final.append(bins if segment is None else bins.having(segment=segment[own]))
    raw = Bins.join(final).having(place=np.arange(ends[-1]))
    values = np.concatenate([values for _, values in parts.values()])
    return raw, None if x is None and segment is None else Bins.join(stated), values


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


def _is_shuffled(bins: Bins) -> bool:
    steps = [np.diff(bins.x[columns]) for columns in bins.segments.values()]
    distinct = all(np.unique(bins.x[at]).size == at.size for at in bins.segments.values())
    return distinct and any((step > 0).any() and (step < 0).any() for step in steps)


def _one_a_column(
    option: str, values: NDArray[Any], size: int, spread: Callable[..., NDArray[Any]]
) -> NDArray[Any]:
    """Return an option with one value a column. Positions may repeat, and labels name blocks."""
    if size % values.size or (option == "x" and values.size == 1 < size):
        raise ValueError(f"`{option}` has {values.size} values, but the data have {size} columns.")
    return spread(values, size // values.size)
