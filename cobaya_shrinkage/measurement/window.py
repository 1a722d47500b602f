"""The one matrix from the theory to the kept bins."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from cobaya_shrinkage.formats.contents import Vectors
from cobaya_shrinkage.formats.coordinates import labelled
from cobaya_shrinkage.formats.matrices import theory_bins
from cobaya_shrinkage.formats.names import SPECTRUM
from cobaya_shrinkage.measurement.alignment import aligned
from cobaya_shrinkage.measurement.matching import match
from cobaya_shrinkage.measurement.measurement import Window
from cobaya_shrinkage.measurement.opening import about
from cobaya_shrinkage.measurement.options import MULTIPOLES, MultipoleFiles
from cobaya_shrinkage.measurement.rebinning import edges_of
from cobaya_shrinkage.measurement.selection import Selection
from cobaya_shrinkage.statistics import Bins
from cobaya_shrinkage.support.arrays import Array

_AXES = ("window_k", "window_ells", "window_ells_out")
_nodes = cache(np.polynomial.legendre.leggauss)


def kept_rows(cuts: Selection, ells: tuple[int, ...] | None = None, width: int = 0) -> Array:
    """Return the window's rows for the kept bins, never renormalised.

    `ells` are the multipoles of its rows and `width` its number of columns, where the user says.
    """
    window = cuts.inputs.matrices["window"]
    rows = window.bins if window.bins and (window.bins.is_located or not ells) else None
    if rows and ells and not rows.is_labelled and len(rows) % len(ells) == 0:
        rows = labelled(rows, np.repeat(ells, len(rows) // len(ells)))
    # Its columns are vectors on the data's bins, as mocks are, and their numbers settle its way.
    ids = np.arange(width) if width in window.values.shape else None
    columns = replace(window, values=window.values.T, bins=rows, ids=ids, header=(), by_row=True)
    values, project = aligned(cuts, "window", columns, ells)
    kept = project(values).T
    for row in np.flatnonzero(~np.isfinite(kept).all(axis=1)):
        raise ValueError(f"{window.source} is NaN or infinite for {cuts.bins.label(row)}.")
    return kept


def window_of(cuts: Selection, files: MultipoleFiles) -> tuple[Window, Array | None]:
    """Return the map from the theory's multipoles, and the covariance of the window's templates.

    It holds the wide-angle matrix and the window; with no window, the average over the bins.
    """
    inputs, (spectrum, rows) = cuts.inputs, cuts.part(cuts.raw["statistic"] == SPECTRUM)
    edges, templates = edges_of(spectrum.whole)[spectrum.kept], None
    if given := "window" in inputs.matrices:
        weights, theory, templates = _from_file(spectrum, files)
        k, ell = theory.x, theory["ell"]
    else:
        for option in ("wide_angle", *_AXES):
            if getattr(files, option):
                raise ValueError(f"`{option}` belongs to a `window`, and none is given.")
        source = "as the data state them" if cuts.raw.states("edges").any() else "inferred from k"
        inputs.note("window", f"no window, so the model is averaged over the bins, {source}")
        (weights, k), ell = _bin_average(edges), spectrum.bins["ell"][:, None]
    grid, ells = np.unique(k), np.unique(ell)
    columns = np.searchsorted(ells, ell) * grid.size + np.searchsorted(grid, k)
    # BAO entries come last, and bypass the window.
    matrix = np.zeros((len(rows), ells.size * grid.size))
    np.add.at(matrix, (np.arange(len(weights))[:, None], columns), weights)
    added = (
        None
        if templates is None
        else np.pad(templates @ templates.T, (0, len(rows) - len(weights)))
    )
    return Window(matrix, grid, tuple(ells.tolist()), edges, given), added


def _from_file(cuts: Selection, files: MultipoleFiles) -> tuple[Array, Bins, Array | None]:
    """Return the window with its columns' bins, and its templates at one σ each."""
    inputs, window, templates = cuts.inputs, cuts.inputs.matrices["window"], None
    wide = inputs.vectors("wide_angle", files.wide_angle) if files.wide_angle else None
    k, ells, theory = inputs.array("window_k"), files.window_ells or (), window.theory
    size = 0 if k is None else k.size * len(ells)
    with about("window"):
        _check_axes(files, k, window, theory or (wide.theory if wide else None))
        matrix = kept_rows(cuts, files.window_ells_out, len(wide.values) if wide else size)
        if theory is not None:
            matrix, theory, templates = _split(cuts, files, matrix, theory)
        if theory and (count := int(window.facts.get("averaged", 1))) > 1:
            matrix, theory = _spread(matrix, theory, count)
            inputs.note("window", f"it is coarse, so each {count} theory bins are k²-averaged")
        if wide is not None:
            matrix, theory = _times(matrix, theory, wide), wide.theory or theory
        theory = theory or theory_bins(k, ells, size)
        if wide is not None and len(theory) != matrix.shape[1]:  # It makes the odd from the even.
            theory = theory.take(theory["ell"] % 2 == 0)
        if len(theory) != matrix.shape[1]:
            raise ValueError(
                f"{(wide or window).source} has {matrix.shape[1]} columns, but the window's axes, "
                f"or `window_k` and `window_ells`, make {len(theory)}. Correct them."
            )
        # P(k) vanishes at k = 0.
        used = matrix.any(axis=0) & np.isin(theory["ell"], MULTIPOLES) & (theory.x > 0)
        matrix = matrix[:, used]
        for row in np.flatnonzero(~matrix.any(axis=1)):
            raise ValueError(f"its row for {cuts.bins.label(row)} is zero. Cut that bin.")
        if window.theory is None:
            _check_peaks(cuts, window.source, matrix, theory.take(used))
    inputs.note(
        "window",
        f"{(wide or window).source} has the columns ℓ = {', '.join(theory.groups('ell'))}, with k "
        f"from {theory.x.min():.4g} to {theory.x.max():.4g}. Any ℓ but 0, 2 and 4 is taken as zero",
    )
    return matrix, theory.take(used), templates


def _check_axes(files: MultipoleFiles, k: Any, window: Vectors, theory: Bins | None) -> None:
    """Refuse a window unless each axis is stated by a file or an option, and alike if by both."""
    name, stated = window.source, dict(zip(_AXES, (theory, theory, window.bins), strict=True))
    if missing := [f"`{axis}`" for axis in _AXES if not (stated[axis] or getattr(files, axis))]:
        raise ValueError(
            f"{name} is a bare matrix of shape {window.values.shape}, so set {', '.join(missing)}. "
            "`window_k` and `window_ells` are the theory grid and the multipoles of its columns, "
            "and `window_ells_out` the multipoles of its rows. A wrong guess would move the "
            "result and hardly show in χ²."
        )
    for axis, side in stated.items():
        if not (side and (side := side.take(side["ell"] >= 0)) and getattr(files, axis)):
            continue
        if axis == "window_k":
            grid = Bins.of({"x": side.x[side["ell"] == side["ell"][0]]})
            differs = k.size != len(grid) or -1 in match(Bins.of({"x": k}), grid)
        elif axis == "window_ells_out":
            differs = side.is_located and (*dict.fromkeys(side["ell"]),) != files.window_ells_out
        else:  # A wide-angle matrix has no odd ones among its columns.
            differs = any(ell % 2 == 0 for ell in {*getattr(files, axis)} ^ {*side["ell"]})
        if differs:
            raise ValueError(f"{name} states its own axes, and `{axis}` differs. Remove it.")


def _split(
    cuts: Selection, files: MultipoleFiles, matrix: Array, theory: Bins
) -> tuple[Array, Bins, Array | None]:
    """Return the columns of the multipoles with their bins, and the templates at one σ each."""
    is_multipole = (theory["ell"] >= 0) & np.isin(theory["statistic"], ("", SPECTRUM))
    is_template = ~is_multipole & (theory["prior_variance"] >= 0)
    unknown = ~is_multipole & ~is_template & matrix.any(axis=0)
    if unknown.any() or not is_multipole.any():
        raise ValueError(
            f"{cuts.inputs.matrices['window'].source} needs theory that is no multipole of P(k), "
            f"and has no `prior_variance`: {', '.join(theory.take(unknown).segments)}. If those "
            "are wide-angle orders, fold them into the window first; or use `DataVector`."
        )
    templates = None
    if is_template.any() and files.window_templates is not False:
        templates = matrix[:, is_template] * np.sqrt(theory["prior_variance"][is_template])
        names = ", ".join(theory.take(is_template).segments)
        cuts.inputs.note("window", f"its templates ({names}) are marginalised under their priors")
    return matrix[:, is_multipole], theory.take(is_multipole), templates


def _spread(matrix: Array, theory: Bins, count: int) -> tuple[Array, Bins]:
    """Split each evenly spaced theory bin into `count`, weighted by k²."""
    width = theory.x[1] - theory.x[0]
    k = theory.x[:, None] + width * ((np.arange(count) + 0.5) / count - 0.5)
    weights = k**2 / (k**2).sum(axis=1, keepdims=True)
    fine = theory.take(np.repeat(np.arange(len(theory)), count)).having(x=k.ravel())
    return (matrix[..., None] * weights).reshape(len(matrix), -1), fine


def _times(matrix: Array, theory: Bins | None, wide: Vectors) -> Array:
    """Return the window times the wide-angle matrix."""
    fits = len(wide.values) == matrix.shape[1] and np.isfinite(wide.values).all()
    if fits and theory and wide.bins:
        fits = np.array_equal(match(theory, wide.bins), np.arange(len(theory)))
    if not fits:
        raise ValueError(
            f"`wide_angle`, of shape {wide.values.shape}, must be finite, with the window's "
            f"{matrix.shape[1]} columns as its rows. Give the matrix that goes with this window, "
            "or `wide_angle: false`."
        )
    return matrix @ wide.values


def _bin_average(edges: Array) -> tuple[Array, Array]:
    """Return Gauss–Legendre weights and their k, for the mean over each shell weighted by k²."""
    # Many bins are narrow ones, and need fewer nodes.
    nodes, weights = _nodes(5 if len(np.unique(edges[:, 0])) <= 200 else 2)
    points = edges.mean(axis=1, keepdims=True) + np.diff(edges) / 2 * nodes
    weights = weights * points**2
    return weights / weights.sum(axis=1, keepdims=True), points


def _check_peaks(cuts: Selection, name: str, matrix: Array, theory: Bins) -> None:
    """Refuse a bare window whose rows, on the user's theory grid, peak beside the data's bins."""
    widths, offsets = np.diff(edges_of(cuts.whole))[cuts.kept, 0], np.full(len(matrix), np.nan)
    for row, (k, ell) in enumerate(zip(cuts.bins.x, cuts.bins["ell"], strict=True)):
        response = matrix[row] * (theory["ell"] == ell)
        # The peak alone: a window's wings are lopsided, and would pull the mean aside.
        core = response > 0.2 * np.abs(response).max()
        # A row that is spread over many bins says nothing about where its own bin is.
        if core.any() and np.ptp(theory.x[core]) < 3 * widths[row]:
            offsets[row] = (np.average(theory.x[core], weights=response[core]) - k) / widths[row]
    # A true window's rows peak within a fifth of a bin; a grid of edges or centres is half off.
    # The median speaks for the window only if most rows have a peak.
    if np.isfinite(offsets).mean() >= 0.5 and abs(shift := np.nanmedian(offsets)) > 0.3:
        raise ValueError(
            f"{name} does not fit the bins of the data {cuts.inputs.name}. By `window_k`, its rows "
            f"peak {shift:+.2f} bins from theirs. Check it, `window_ells` and `window_ells_out`."
        )
