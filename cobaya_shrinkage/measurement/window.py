"""The one matrix from the theory to the kept bins."""

from functools import cache

import numpy as np

from cobaya_shrinkage.formats.contents import Matrix, Vectors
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
from cobaya_shrinkage.support.arrays import Array, IntArray

_AXES = ("window_k", "window_ells", "window_ells_out")
_nodes = cache(np.polynomial.legendre.leggauss)


def mixing_of(cuts: Selection) -> Array:
    """Return the kept rows of the window of any statistic."""
    name, window = cuts.inputs.matrices["window"]
    with about("window"):
        mixing = _kept_rows(cuts, name, window)
    segments = f" ({', '.join(window.theory.segments)})" if window.theory else ""
    cuts.inputs.note("window", f"{name}: the model has {mixing.shape[1]} entries{segments}")
    return mixing


def _kept_rows(
    cuts: Selection, name: str, window: Matrix, ells: tuple[int, ...] | None = None, width: int = 0
) -> Array:
    """Return a window's rows for the kept bins, never renormalised.

    `ells` are the multipoles of its rows and `width` its number of columns, where the user says.
    """
    rows = window.rows if window.rows and (window.rows.is_located or not ells) else None
    # Its columns are vectors on the data's bins, as mocks are, and their numbers settle its way.
    ids = np.arange(width) if width in window.values.shape else None
    columns = Vectors(window.values.T, rows, ids=ids, by_row=True)
    values, project = aligned(cuts, "window", name, columns, ells)
    kept = project(values).T
    for row in np.flatnonzero(~np.isfinite(kept).all(axis=1)):
        raise ValueError(f"{name} is NaN or infinite in the row of {cuts.bins.label(row)}.")
    return kept


def window_of(cuts: Selection, files: MultipoleFiles) -> tuple[Window, Array | None]:
    """Return the map from the theory's multipoles, and the covariance of the window's templates.

    It holds the wide-angle matrix and the window; with no window, the average over the bins.
    """
    inputs, (spectrum, rows) = cuts.inputs, cuts.part(cuts.raw["statistic"] == SPECTRUM)
    edges, templates = edges_of(spectrum.whole)[spectrum.kept], None
    if given := "window" in inputs.matrices:
        matrix, k, ells, templates = _from_file(spectrum, files, edges)
    else:
        for option in ("wide_angle", *_AXES):
            if getattr(files, option):
                raise ValueError(f"`{option}` belongs to a `window`, and none is given.")
        source = "as the data state them" if cuts.raw.states("edges").any() else "inferred from k"
        inputs.note("window", f"no window, so the model is averaged over the bins, {source}")
        matrix, k, ells = _bin_average(edges, spectrum.bins["ell"])
    # BAO entries come last, and bypass the window.
    padding = (0, int(np.sum(~rows)))
    matrix = matrix if rows.all() else np.pad(matrix, (padding, (0, 0)))
    added = None if templates is None else np.pad(templates @ templates.T, padding)
    return Window(matrix, k, tuple(ells.tolist()), edges, given), added


def _from_file(
    cuts: Selection, files: MultipoleFiles, edges: Array
) -> tuple[Array, Array, IntArray, Array | None]:
    """Return the window on one ascending grid, its k and ℓ, and its templates at one σ each."""
    inputs, (name, window), templates = cuts.inputs, cuts.inputs.matrices["window"], None
    wide = inputs.matrix("wide_angle", files.wide_angle) if files.wide_angle else None
    k, ells, theory = inputs.array("window_k"), files.window_ells or (), window.theory
    with about("window"):
        _check_axes(files, k, name, window, theory or (wide.theory if wide else None))
        width = len(wide.values) if wide else 0 if k is None else k.size * len(ells)
        matrix = _kept_rows(cuts, name, window, files.window_ells_out, width)
        if theory is not None:
            matrix, theory, templates = _split(cuts, files, name, matrix, theory)
            matrix, theory = _spread(matrix, theory, window.averaged)
        if wide is not None:
            matrix, theory = _times(matrix, theory, wide), wide.theory or theory
        if theory is None:
            assert k is not None
            theory = theory_bins(k, np.array(ells), k.size * len(ells))
        if wide is not None and len(theory) != matrix.shape[1]:  # It makes the odd from the even.
            theory = theory.take(theory["ell"] % 2 == 0)
        if len(theory) != matrix.shape[1]:
            raise ValueError(
                f"{files.wide_angle or name} has {matrix.shape[1]} columns, but the window's axes, "
                f"or `window_k` and `window_ells`, make {len(theory)}. Correct them."
            )
        inputs.note(
            "window",
            f"{name}{' times `wide_angle`' * bool(wide)} has the columns ℓ = "
            f"{', '.join(theory.groups('ell'))}, with k from {theory.x.min():.4g} to "
            f"{theory.x.max():.4g}. Any ℓ but 0, 2 and 4 is taken as zero"
            + f". It is coarse, so each {window.averaged} k are averaged"
            * (window.averaged > 1),
        )
        # P(k) vanishes at k = 0.
        used = matrix.any(axis=0) & np.isin(theory["ell"], MULTIPOLES) & (theory.x > 0)
        for row in np.flatnonzero(~matrix[:, used].any(axis=1)):
            raise ValueError(f"its row for {cuts.bins.label(row)} is zero. Cut that bin.")
        tidy = _on_grid(matrix[:, used], theory.x[used], theory["ell"][used])
        if window.theory is None:
            _check_peaks(cuts, name, *tidy, np.diff(edges)[:, 0])
    return *tidy, templates


def _check_axes(
    files: MultipoleFiles, k: Array | None, name: str, window: Matrix, theory: Bins | None
) -> None:
    """Refuse a window unless each axis is stated by a file or an option, and alike if by both."""
    stated = dict(zip(_AXES, (theory, theory, window.rows), strict=True))
    if missing := [f"`{axis}`" for axis in _AXES if not (stated[axis] or getattr(files, axis))]:
        raise ValueError(
            f"{name} is a bare matrix of shape {window.values.shape}, so set {', '.join(missing)}. "
            "`window_k` and `window_ells` are the theory grid and the multipoles of its columns, "
            "and `window_ells_out` the multipoles of its rows. A wrong guess would move the "
            "result and hardly show in χ²."
        )
    differs: dict[str, object] = {}
    if theory and (theory := theory.take(theory["ell"] >= 0)):
        grid = Bins.of({"x": theory.x[theory["ell"] == theory["ell"][0]]})
        even = {ell for ell in files.window_ells or theory["ell"] if ell % 2 == 0}
        differs["window_ells"] = even != {ell for ell in theory["ell"] if ell % 2 == 0}
        differs["window_k"] = k is not None and (
            k.size != len(grid) or (match(Bins.of({"x": k}), grid) < 0).any()
        )
    if window.rows and window.rows.is_located and files.window_ells_out:
        held = tuple(ell for ell in dict.fromkeys(window.rows["ell"].tolist()) if ell >= 0)
        differs["window_ells_out"] = held not in ((), files.window_ells_out)
    for axis in filter(differs.get, _AXES):
        raise ValueError(f"{name} states its own axes, and `{axis}` differs from them. Remove it.")


def _split(
    cuts: Selection, files: MultipoleFiles, name: str, matrix: Array, theory: Bins
) -> tuple[Array, Bins, Array | None]:
    """Return the columns of the multipoles with their bins, and the templates at one σ each."""
    is_multipole = (theory["ell"] >= 0) & np.isin(theory["statistic"], ("", SPECTRUM))
    is_template = ~is_multipole & (theory["prior_variance"] >= 0)
    unknown = ~is_multipole & ~is_template & matrix.any(axis=0)
    if unknown.any() or not is_multipole.any():
        raise ValueError(
            f"{name} needs theory that is no multipole of P(k), and has no `prior_variance` to "
            f"marginalise it under: {', '.join(theory.take(unknown).segments)}. If those are "
            "wide-angle orders, fold them into the window first; or use `DataVector`."
        )
    templates = None
    if is_template.any() and files.window_templates is not False:
        templates = matrix[:, is_template] * np.sqrt(theory["prior_variance"][is_template])
        names = ", ".join(theory.take(is_template).segments)
        cuts.inputs.note("window", f"its templates ({names}) are marginalised under their priors")
    return matrix[:, is_multipole], theory.take(is_multipole), templates


def _spread(matrix: Array, theory: Bins, count: int) -> tuple[Array, Bins]:
    """Split each evenly spaced theory bin into `count`, weighted by k²."""
    if count == 1:
        return matrix, theory
    width = theory.x[1] - theory.x[0]
    k = theory.x[:, None] + width * ((np.arange(count) + 0.5) / count - 0.5)
    weights = k**2 / (k**2).sum(axis=1, keepdims=True)
    fine = theory.take(np.repeat(np.arange(len(theory)), count)).having(x=k.ravel())
    return (matrix[..., None] * weights).reshape(len(matrix), -1), fine


def _times(matrix: Array, theory: Bins | None, wide: Matrix) -> Array:
    """Return the window times the wide-angle matrix."""
    fits = len(wide.values) == matrix.shape[1] and np.isfinite(wide.values).all()
    if fits and theory and wide.rows:
        fits = np.array_equal(match(theory, wide.rows), np.arange(len(theory)))
    if not fits:
        raise ValueError(
            f"`wide_angle`, of shape {wide.values.shape}, must be finite, with the window's "
            f"{matrix.shape[1]} columns as its rows. Give the matrix that goes with this window, "
            "or `wide_angle: false`."
        )
    return matrix @ wide.values


def _on_grid(weights: Array, k: Array, ell: IntArray) -> tuple[Array, Array, IntArray]:
    """Return each row's weights of the theory at `k` and `ell` on one grid, and its k and ℓ."""
    grid, ells = np.unique(k), np.unique(ell)
    columns = np.searchsorted(ells, ell) * grid.size + np.searchsorted(grid, k)
    matrix = np.zeros((len(weights), ells.size * grid.size))
    np.add.at(matrix, (np.arange(len(weights))[:, None], columns), weights)
    return matrix, grid, ells


def _bin_average(edges: Array, ell: IntArray) -> tuple[Array, Array, IntArray]:
    """Return the mean over each shell, weighted by k², by Gauss–Legendre quadrature."""
    # Many bins are narrow ones, and need fewer nodes.
    nodes, weights = _nodes(5 if len(np.unique(edges, axis=0)) <= 200 else 2)
    points = edges.mean(axis=1, keepdims=True) + np.diff(edges) / 2 * nodes
    weights = weights * points**2
    return _on_grid(weights / weights.sum(axis=1, keepdims=True), points, ell[:, None])


def _check_peaks(
    cuts: Selection, name: str, matrix: Array, grid: Array, ells: IntArray, widths: Array
) -> None:
    """Refuse a bare window whose rows, on the user's theory grid, peak beside the data's bins."""
    blocks, offsets = matrix.reshape(len(widths), ells.size, -1), np.full(len(widths), np.nan)
    for row, (k, ell) in enumerate(zip(cuts.bins.x, cuts.bins["ell"], strict=True)):
        response = blocks[row, ells == ell].sum(axis=0)
        # The peak alone: a window's wings are lopsided, and would pull the mean aside.
        core = response > 0.2 * np.abs(response).max()
        # A row that is spread over many bins says nothing about where its own bin is.
        if core.any() and np.ptp(grid[core]) < 3 * widths[row]:
            offsets[row] = (np.average(grid[core], weights=response[core]) - k) / widths[row]
    # A true window's rows peak within a fifth of a bin; a grid of edges or centres is half off.
    # The median speaks for the window only if most rows have a peak.
    if np.isfinite(offsets).mean() >= 0.5 and abs(shift := np.nanmedian(offsets)) > 0.3:
        raise ValueError(
            f"{name} does not fit the bins of the data {cuts.inputs.name}. By `window_k`, its rows "
            f"peak {shift:+.2f} bins from theirs. Check it, `window_ells` and `window_ells_out`."
        )
