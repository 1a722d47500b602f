"""Loading power-spectrum multipoles, with any BAO entries that go with them."""

import math
import sys
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from cobaya_shrinkage.measurement import loading, statistic
from cobaya_shrinkage.measurement.checks import MULTIPOLES
from cobaya_shrinkage.measurement.cuts import ranges_of
from cobaya_shrinkage.measurement.grid import Grid
from cobaya_shrinkage.measurement.inputs import Inputs
from cobaya_shrinkage.measurement.loading import Loaded
from cobaya_shrinkage.measurement.measurement import BaoEntry, Measurement
from cobaya_shrinkage.measurement.options import MultipoleFiles
from cobaya_shrinkage.measurement.rebinning import coarseness
from cobaya_shrinkage.measurement.window import window_of
from cobaya_shrinkage.readers.axis import Axis
from cobaya_shrinkage.readers.coordinates import axis_of
from cobaya_shrinkage.readers.matching import match
from cobaya_shrinkage.readers.names import BAO, DISTANCES, SPECTRUM, multipole_of
from cobaya_shrinkage.support.arrays import Array


def load_multipoles(
    files: MultipoleFiles, exported: bool = False, presumed: bool = False
) -> Measurement:
    """Read, match, rebin, cut and check the files of a power-spectrum analysis.

    The parameters are those of `load_vector`.

    Returns
    -------
    Measurement
        With the multipoles sorted by (ℓ, k) and followed by any BAO entries, and a `Window`.
    """
    inputs = Inputs(files, SPECTRUM, presumed)
    loaded = loading.read_files(inputs, exported)
    grid, values = spectrum_grid(inputs, files, loaded, sort=True)
    z = _stated(grid.raw["z"][grid.raw["statistic"] == SPECTRUM])
    if z is not None:
        inputs.note("z", f"the data's file says {z:g}, and {files.z or z:g} is used")
    window, templates = window_of(inputs, files, loaded.matrices.get("window"), grid)
    found = measure_spectrum(inputs, loaded, grid, values)
    if templates is not None and not presumed and files.window_templates is not False:
        added = templates if found.added is None else found.added + templates
        found = replace(found, added=added, templates_added=templates)
    return replace(found, window=window, z=z if files.z is None else files.z)


def measure_spectrum(inputs: Inputs, loaded: Loaded, grid: Grid, values: Array) -> Measurement:
    """Return the measurement on a grid of `spectrum_grid`."""
    kept = grid.bins
    is_bao = kept["statistic"] == BAO
    blocks = kept.having(block=np.where(is_bao, BAO, "spectrum"))
    if is_bao.all():
        raise ValueError("The cuts leave BAO entries alone. Widen `kmin` and `kmax`.")
    bins, _ = statistic.bins_of(blocks, [SPECTRUM])
    # DESI's files keep the fiducial distances with the window's theory.
    window = loading.carried(inputs).get("window")
    known = kept if window is None or window.theory is None else Axis.join([kept, window.theory])
    bao = []
    for column in np.flatnonzero(is_bao).tolist():
        name = str(kept["label"][column])
        facts = (known[fact][known["label"] == name] for fact in ("z", *DISTANCES))
        bao.append(BaoEntry(column, name, *map(_stated, facts)))
    return replace(loading.measure(inputs, loaded, grid, values, bins), bao=tuple(bao))


def _stated(values: Array) -> float | None:
    return next((value for value in values.tolist() if not math.isnan(value)), None)


def spectrum_grid(
    inputs: Inputs, files: MultipoleFiles, loaded: Loaded, sort: bool
) -> tuple[Grid, Array]:
    """Return the cut grid of the even multipoles and the BAO entries, and the data on it."""
    axis, values, size = _whole(inputs, files, loaded, sort)
    held = [segment for segment in axis.segments if segment.isdecimal()]
    bao = [segment for segment in axis.segments if not segment.isdecimal()]
    ells = [str(ell) for ell in files.ells or held]
    for ell in sorted(set(ells) - set(held)):
        raise ValueError(
            f"`ells` asks for ℓ = {ell}, but the data {loaded.name} have only "
            f"ℓ = {', '.join(held)}.{loaded.reading}"
        )
    limits = ranges_of(axis, ells, {"kmin": files.kmin, "kmax": files.kmax})
    # P(k) is not modelled at k = 0.
    ranges = {ell: (max(low, sys.float_info.min), high) for ell, (low, high) in limits.items()}
    ranges |= dict.fromkeys(bao, (-math.inf, math.inf))
    orders = [[*sorted(some), *bao] for some in (held, ells)] if sort else []
    factor = files.rebin or _implied_rebin(loaded, axis)
    grid = Grid(
        loaded.name, axis, ranges, factor, orders=orders, file_size=size, reading=loaded.reading
    )
    grid = loading.cut(inputs, grid, "kmin", "kmax")
    _describe(inputs, grid)
    return grid, values


def _whole(
    inputs: Inputs, files: MultipoleFiles, loaded: Loaded, sort: bool
) -> tuple[Axis, Array, int]:
    """Return the entries that can be fitted, their values, and the length of the files' vector."""
    k, axes, vectors, flags = inputs.array("k"), [], [], []
    for name in loaded.data:
        axis, values = loaded.vector(inputs, name, k)
        with loaded.naming(inputs, name):
            axis = _located(axis, k, loaded.data[name].axis)
            axis, note = statistic.declared(axis, SPECTRUM, name)
            inputs.note(inputs.main, note)
            flags.append(fitted := _fitted(inputs, axis, name, files.bao))
        is_bao, segment = axis["statistic"] == BAO, axis["ell"]
        if (fitted & is_bao).any():
            segment = np.where(is_bao, axis["label"], segment.astype(str))
        block = name or np.where(is_bao, BAO, "spectrum")
        axes.append(axis.having(segment=segment, label=segment, block=block))
        vectors.append(values)
    axis, used = Axis.join(axes), np.flatnonzero(np.concatenate(flags))
    if files.shot_noise is not None:
        axis = axis.having(shot_noise=files.shot_noise)
    if sort:
        used = used[np.lexsort((axis.x[used], axis["ell"][used], axis["statistic"][used] == BAO))]
    # Version 0.1 took a bare array in the sorted order, whatever that of the data's file.
    places = np.sort(used) if inputs.presumed else used
    whole, size = axis.take(used).having(place=places), len(axis)
    with loaded.naming(inputs, ""):
        _check_shells(whole.take(whole["statistic"] == SPECTRUM))
    return whole, np.concatenate(vectors)[used], size


def _located(axis: Axis, k: Array | None, own: Axis | None) -> Axis:
    """Return a file's entries with their wavenumbers. `own` is what the file itself states."""
    if (axis["statistic"] == BAO).all():
        return axis.having(x=0.0)
    if k is None:
        if not axis.is_located:
            raise ValueError(
                f"it has {len(axis)} values but no wavenumbers, and no other file of that length "
                "states them. Give a table of k, P0, P2 and P4, or set `k`."
            )
        return axis
    if own is not None and own.is_located:
        spectrum, given = own.take(own["statistic"] != BAO), Axis.of({"x": np.unique(k)})
        for entries in spectrum.segments.values():
            if (match(Axis.of({"x": spectrum.x[entries]}), given) < 0).any():
                raise ValueError("it states other wavenumbers than `k`. Remove `k`.")
        return axis
    spread = axis_of({"x": k}, len(axis))
    if own is not None and own.is_labelled:
        return axis.having(x=spread.x)
    return spread.having(z=axis["z"], shot_noise=axis["shot_noise"])


def _fitted(inputs: Inputs, axis: Axis, part: str, bao: bool | None) -> NDArray[np.bool_]:
    """Return which of a file's entries can be fitted, and log the rest.

    `part` is its name in `data`, which may be that of one multipole.
    """
    is_spectrum, is_bao = (axis["statistic"] == kind for kind in (SPECTRUM, BAO))
    if part and is_bao.all():
        if bao is False:
            raise ValueError(
                "it holds BAO entries, but `bao` is false, or the model has no distances to fit "
                "them with. Set `template`, vary the cosmology, or leave the file out."
            )
        return is_bao
    if len(blocks := axis.take(is_spectrum).groups("block")) > 1:
        raise ValueError(
            f"it must hold one set of power-spectrum multipoles, but it holds {', '.join(blocks)}. "
            "Use `DataVector` for these."
        )
    ell = multipole_of(part, SPECTRUM)
    fitted = is_spectrum & np.isin(axis["ell"], MULTIPOLES) & ((axis["ell"] == ell) | (ell < 0))
    if not fitted.any():
        raise ValueError(f"it has no {'P0, P2 or P4' if ell < 0 else f'P{ell}'} to fit.")
    fitted |= is_bao & bool(bao)
    if (others := ~fitted & ~is_spectrum).any():
        names = np.unique(np.where(axis.states("block"), axis["block"], axis["segment"])[others])
        inputs.note(inputs.main, f"only the power spectrum is used; left out: {', '.join(names)}")
    return fitted


def _check_shells(axis: Axis) -> None:
    """Refuse wavenumbers that no binning of a power spectrum gives."""
    x, order = axis.x, np.lexsort((axis.x, axis["ell"]))
    if x.min(initial=0) < 0:
        raise ValueError(f"it has a negative wavenumber, {x.min():g}.")
    twice = (np.diff(x[order]) == 0) & (np.diff(axis["ell"][order]) == 0) & (x[order][1:] > 0)
    for place in order[1:][twice]:
        raise ValueError(f"it lists {axis.label(place)} twice. Remove one.")
    if axis.states("edges").all():
        edges = axis["edges"]
        width = edges[:, 1] - edges[:, 0]
        # A k that is rounded may lie just past its edge.
        for place in np.flatnonzero((width <= 0) | (np.abs(x - edges.mean(axis=1)) > 0.51 * width)):
            raise ValueError(f"{axis.label(place)} lies outside its bin, {edges[place].tolist()}.")


def _implied_rebin(loaded: Loaded, axis: Axis) -> int:
    """Return how many of the data's bins make one of a matrix, where both state their edges."""
    sides = [matrix.rows for _, matrix in loaded.matrices.values() if matrix.rows is not None]
    stated = [side for side in sides if side.states("edges").any() and axis.states("edges").any()]
    ratios = [coarseness(side, axis) for side in stated]
    # Edges are printed to a few digits. A ratio further from a whole number is another binning.
    return max([1, *(round(ratio) for ratio in ratios if abs(ratio - round(ratio)) < 0.01)])


def _describe(inputs: Inputs, grid: Grid) -> None:
    if grid.factor > 1:
        weights = "modes" if grid.raw.states("n_modes").any() else "k²"
        raw, whole = (np.sum(axis["statistic"] == SPECTRUM) for axis in (grid.raw, grid.whole))
        left_over = raw - whole * grid.factor
        inputs.note(
            "rebin",
            f"{grid.factor} bins are joined into one, weighted by {weights}"
            + (f"; {left_over} are left over at the highest k, and dropped" if left_over else ""),
        )
    for ell in sorted(grid.ranges.keys() - grid.bins.segments.keys()):
        if ell.isdecimal():
            inputs.warnings.append(f"The cuts leave no bin of P{ell}, though `ells` asks for it.")
