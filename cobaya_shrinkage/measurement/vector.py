"""Loading any summary statistic, in the order of its files."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cobaya_shrinkage.measurement import loading, statistic
from cobaya_shrinkage.measurement.cuts import ranges_of
from cobaya_shrinkage.measurement.grid import Grid
from cobaya_shrinkage.measurement.inputs import Inputs, parts_of
from cobaya_shrinkage.measurement.loading import Loaded
from cobaya_shrinkage.measurement.measurement import Measurement
from cobaya_shrinkage.measurement.options import VectorFiles
from cobaya_shrinkage.measurement.window import mixing_of
from cobaya_shrinkage.readers.axis import Axis, labels
from cobaya_shrinkage.readers.coordinates import labelled
from cobaya_shrinkage.readers.names import BAO
from cobaya_shrinkage.support.arrays import Array


def load_vector(files: VectorFiles, exported: bool = False, presumed: bool = False) -> Measurement:
    """Read, match, cut and check the files of any statistic.

    The whole vector, which the model must follow, has the order of the data's file, or of the
    mapping of files.

    Parameters
    ----------
    files : VectorFiles
    exported : bool
        Whether the caller has the covariance from elsewhere, so that one inside the data's file is
        not wanted.
    presumed : bool
        See `Said`.

    Returns
    -------
    Measurement
        With `full_bins`, and `mixing` if there is a window.
    """
    inputs = Inputs(files, files.statistic, presumed)
    loaded = loading.read_files(inputs, exported)
    if any(part.facts.get("bandpowers") for part in loaded.data.values()):
        inputs.note("data", "its bandpower windows are not applied: the model must do that")
    return measure_vector(inputs, files, loaded)


def measure_vector(
    inputs: Inputs, files: VectorFiles, loaded: Loaded, bao: bool = True
) -> Measurement:
    """Return the measurement of any statistic, from files that have been read."""
    axis, stated, values = _whole(inputs, loaded)
    if not axis.is_located and not (files.xmin is files.xmax is None):
        raise ValueError(
            f"`xmin` and `xmax` cut on positions, and {loaded.name} states none. Give them as "
            "`x`, or choose columns by their places with `mask`."
        )
    ranges = ranges_of(axis, [*axis.segments], {"xmin": files.xmin, "xmax": files.xmax})
    ranges = {
        s: r for s, r in ranges.items() if bao or axis["statistic"][axis.segments[s][0]] != BAO
    }
    grid = Grid(loaded.name, axis, ranges, stated=stated, reading=loaded.reading)
    grid = loading.cut(inputs, grid, "xmin", "xmax")

    said = parts_of(files.statistic).values()
    bins, notes = statistic.bins_of(statistic.counted(axis).take(grid.kept), said)
    source = "as the files state" if axis.states("statistic").any() else "as the files state none"
    source = "" if files.statistic or notes else f", {source}"
    inputs.note("statistic", statistic.described(bins) + source, *notes)
    if len(axis.segments) > 1:
        sizes = [f"{label} ({entries.size})" for label, entries in axis.segments.items()]
        listed = ", ".join(sizes[:8]) + ", …" * bool(sizes[8:])
        inputs.note(inputs.main, f"before any cut, the segments and their sizes are {listed}")
    window = loaded.matrices.get("window")
    mixing = None if window is None else mixing_of(inputs, *window, grid)
    measurement = loading.measure(inputs, loaded, grid, values, bins)
    return replace(measurement, full_bins=statistic.bins_of(axis)[0], mixing=mixing)


def _whole(inputs: Inputs, loaded: Loaded) -> tuple[Axis, Axis | None, Array]:
    """Return the whole vector's bins, those that its files state if they differ, and its values."""
    x, segment = inputs.array("x"), inputs.array("segment")
    parts = {name: loaded.vector(inputs, name, x) for name in loaded.data}
    ends = np.cumsum([len(axis) for axis, _ in parts.values()])
    x = None if x is None else _one_a_column("x", x.astype(float), ends[-1], np.tile)
    if segment is not None:
        segment = _one_a_column("segment", labels(segment), ends[-1], np.repeat)
    axes, stated = [], []
    for (name, (axis, _)), end in zip(parts.items(), ends, strict=True):
        own, data = slice(end - len(axis), end), loaded.data[name]
        is_own = data.axis is not None and data.axis.is_located
        stated.append(_prefixed(axis if is_own or x is None else axis.having(x=x[own]), name))
        if x is not None:
            axis = _moved(inputs, loaded.name, axis, x[own], is_own)
        elif is_own and data.table and _is_shuffled(axis):
            inputs.warnings.append(
                f"The rows of {loaded.name} are not in order of position. The model, and any array "
                "that does not state its bins, must follow the file's order."
            )
        if segment is not None:
            ell = axis["ell"]
            axis = labelled(axis, segment[own])
            axis = axis.having(ell=np.where(ell < 0, axis["ell"], ell))
        if said := inputs.said(name).statistic:
            with loaded.naming(inputs, name):
                axis, note = statistic.declared(axis, said, name)
            inputs.note(inputs.main, note)
        named = _prefixed(axis, name)
        axes.append(named if segment is None else named.having(segment=segment[own]))
    axis = Axis.join(axes).having(place=np.arange(ends[-1]))
    values = np.concatenate([values for _, values in parts.values()])
    return axis, None if x is None and segment is None else Axis.join(stated), values


def _prefixed(axis: Axis, name: str) -> Axis:
    """Put the name of a part of a joint vector in front of its segments and blocks."""
    if not name:
        return axis
    several = len(axis.segments) > 1
    return axis.having(
        segment=[f"{name}/{label}" if several else name for label in axis["segment"]],
        block=[f"{name}/{block}" if block else name for block in axis["block"]],
    )


def _moved(inputs: Inputs, name: str, axis: Axis, x: Array, is_own: bool) -> Axis:
    """Return the bins at the user's positions."""
    # Positions that were copied from the file, to six digits, are the same ones.
    if np.allclose(axis.x, x, rtol=1e-5, atol=0):
        return axis.having(x=x)
    if is_own and np.allclose(np.sort(axis.x), np.sort(x), rtol=1e-5, atol=0):
        raise ValueError(
            f"`x` has the positions of {name} in another order, but the vector keeps its file's "
            "order. Remove `x`, or reorder the file."
        )
    if is_own:
        inputs.note("x", "replaces the positions that the data's file states")
    # What the file says of its statistic holds for its own positions only.
    return axis.having(x=x, edges=None, statistic=None if axis.is_located else axis["statistic"])


def _is_shuffled(axis: Axis) -> bool:
    steps = [np.diff(axis.x[entries]) for entries in axis.segments.values()]
    distinct = all(np.unique(axis.x[at]).size == at.size for at in axis.segments.values())
    return distinct and any((step > 0).any() and (step < 0).any() for step in steps)


def _one_a_column(
    option: str, values: NDArray[Any], size: int, spread: Callable[..., NDArray[Any]]
) -> NDArray[Any]:
    """Return an option with one value a column. Positions may repeat, and labels name blocks."""
    if size % values.size or (option == "x" and values.size == 1 < size):
        raise ValueError(f"`{option}` has {values.size} values, but the data have {size} columns.")
    return spread(values, size // values.size)
