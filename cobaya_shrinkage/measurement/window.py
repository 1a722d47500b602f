"""The one matrix from the theory to the kept bins."""

from functools import cache

import numpy as np

from cobaya_shrinkage.formats.contents import Matrix
from cobaya_shrinkage.formats.names import SPECTRUM
from cobaya_shrinkage.measurement.accepted import MULTIPOLES
from cobaya_shrinkage.measurement.bare import listing_of, sizes
from cobaya_shrinkage.measurement.measurement import Window
from cobaya_shrinkage.measurement.opening import Inputs, about
from cobaya_shrinkage.measurement.options import MultipoleFiles
from cobaya_shrinkage.measurement.rebinning import edges_of
from cobaya_shrinkage.measurement.selection import Selection
from cobaya_shrinkage.measurement.window_axes import (
    AXES,
    check_alignment,
    is_grid_of,
    require_axes,
    stated_or_said,
    with_wide_angle,
)
from cobaya_shrinkage.statistics import Bins
from cobaya_shrinkage.support.arrays import Array

_nodes = cache(np.polynomial.legendre.leggauss)


def mixing_of(cuts: Selection) -> Array:
    """Return the kept rows of the window of any statistic."""
    name, window = cuts.inputs.matrices["window"]
    with about("window"):
        mixing, rows = _kept_rows(name, window, cuts)
    model = f"the model has {mixing.shape[1]} entries"
    if window.theory is not None:
        model += f" ({', '.join(window.theory.segments)})"
    cuts.inputs.note("window", f"{name}: rows are {rows}; {model}")
    return mixing


def _kept_rows(
    name: str,
    window: Matrix,
    cuts: Selection,
    ells: tuple[int, ...] | None = None,
    width: int | None = None,
) -> tuple[Array, str]:
    """Return a window's rows for the kept bins, never renormalised, and what all its rows are.

    `ells` are the multipoles of its rows and `width` its number of columns, where the user says.
    """
    values, stated = window.values, window.rows
    if stated is not None and (stated.is_located or ells is None):
        held = [ell for ell in dict.fromkeys(stated["ell"].tolist()) if ell >= 0]
        if ells is not None and held and list(ells) != held:
            raise ValueError(f"{name} has ℓ = {held}. Remove `window_ells_out`.")
        project = cuts.locate(stated, name, cuts.inputs.warnings)
        rows = "the bins that the file states"
    else:
        shapes = values.shape, values.T.shape
        fit = [width in (None, w) and listing_of(cuts, h, ells) for h, w in shapes]
        if fit[1] and not fit[0]:
            values = values.T
            cuts.inputs.note("window", f"{name} is transposed, as only then do its axes fit")
        if (listing := listing_of(cuts, len(values), ells)) is None:
            said = f" for `window_ells_out` = {list(ells)}" if ells else ""
            raise ValueError(f"{name} has {len(values)} rows{said}, but {sizes(cuts, ells)}")
        project, rows = listing.projection, f"the data's bins, {listing.description}"
    kept = project(values.T).T
    for row in np.flatnonzero(~np.isfinite(kept).all(axis=1)):
        raise ValueError(f"{name} is NaN or infinite in the row of {cuts.bins.label(row)}.")
    return kept, rows


def window_of(
    inputs: Inputs, files: MultipoleFiles, cuts: Selection
) -> tuple[Window, Array | None]:
    """Return the map from the theory's multipoles, and the covariance of the window's templates.

    It holds the wide-angle matrix and the window; with no window, the average over the bins.
    """
    spectrum, rows = cuts.part(cuts.raw["statistic"] == SPECTRUM)
    edges, templates = edges_of(spectrum.whole)[spectrum.kept], None
    if (given := inputs.matrices.get("window")) is not None:
        window, templates = _from_file(inputs, files, *given, spectrum, edges)
    else:
        for option in ("wide_angle", *AXES):
            if getattr(files, option):
                raise ValueError(f"`{option}` belongs to a `window`, and none is given.")
        source = "as the data state them" if cuts.raw.states("edges").any() else "inferred from k"
        inputs.note("window", f"no window, so the model is averaged over the bins, {source}")
        window = _bin_average(edges, spectrum.bins["ell"])
    # BAO entries come last, and bypass the window.
    padding = (0, int(np.sum(~rows)))
    matrix = window.matrix if rows.all() else np.pad(window.matrix, (padding, (0, 0)))
    added = None if templates is None else np.pad(templates @ templates.T, padding)
    return Window(matrix, window.k, window.ells, edges, given is not None), added


def _from_file(
    inputs: Inputs, files: MultipoleFiles, name: str, window: Matrix, cuts: Selection, edges: Array
) -> tuple[Window, Array | None]:
    wide = inputs.matrix("wide_angle", files.wide_angle) if files.wide_angle else None
    k, theory, templates = inputs.array("window_k"), window.theory, None
    with about("window"):
        require_axes(files, name, window, wide)
        width = None if k is None else k.size * len(files.window_ells or ())
        width = width if wide is None else len(wide.values)
        matrix, rows = _kept_rows(name, window, cuts, files.window_ells_out, width)
        if theory is not None:
            matrix, theory, templates = _split(inputs, name, matrix, theory)
        if theory is not None and window.averaged > 1:
            k = None if k is not None and is_grid_of(k, theory) else k
            matrix, theory = _spread(matrix, theory, window.averaged)
            inputs.note("window", f"coarse, so each {window.averaged} theory bins are k²-averaged")
        if wide is not None:
            matrix, theory = with_wide_angle(files, matrix, theory, wide)
        theory = stated_or_said(files, k, name, matrix.shape[1], theory)
        result = _tidied(matrix, theory, cuts)
        if window.theory is None:
            check_alignment(result, cuts, np.diff(edges)[:, 0], name)
    ells = theory.groups("ell")
    inputs.note(
        "window",
        f"{name}, {' × '.join(map(str, window.values.shape))}: rows are {rows}; "
        f"{'after `wide_angle`, ' if wide else ''}columns are ℓ = {', '.join(ells)}, each with "
        f"{len(theory) // len(ells)} k from {theory.x.min():.4g} to {theory.x.max():.4g}",
    )
    return result, templates


def _split(
    inputs: Inputs, name: str, matrix: Array, theory: Bins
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
    if is_template.any() and getattr(inputs.files, "window_templates", None) is not False:
        templates = matrix[:, is_template] * np.sqrt(theory["prior_variance"][is_template])
        names = ", ".join(theory.take(is_template).segments)
        inputs.note("window", f"its templates ({names}) are marginalised under their priors")
    return matrix[:, is_multipole], theory.take(is_multipole), templates


def _spread(matrix: Array, theory: Bins, count: int) -> tuple[Array, Bins]:
    """Split each evenly spaced theory bin into `count`, weighted by k²."""
    width = theory.x[1] - theory.x[0]
    k = theory.x[:, None] + width * ((np.arange(count) + 0.5) / count - 0.5)
    weights = k**2 / (k**2).sum(axis=1, keepdims=True)
    fine = theory.take(np.repeat(np.arange(len(theory)), count)).having(x=k.ravel())
    return (matrix[..., None] * weights).reshape(len(matrix), -1), fine


def _tidied(matrix: Array, theory: Bins, cuts: Selection) -> Window:
    """Put the columns on one ascending grid, without those that the model or the rows lack."""
    used = matrix.any(axis=0)
    modelled = np.isin(theory["ell"], MULTIPOLES)
    if (used & ~modelled).any():
        others = ", ".join(map(str, np.unique(theory["ell"][used & ~modelled])))
        cuts.inputs.note("window", f"the theory's multipoles ℓ = {others} are taken as zero")
    # P(k) vanishes at k = 0.
    used &= modelled & (theory.x > 0)
    blank = ~matrix[:, used].any(axis=1)
    if blank.any():
        raise ValueError(f"its row for {cuts.bins.label(blank.argmax())} is zero. Cut that bin.")
    k, column = np.unique(theory.x[used], return_inverse=True)
    ells, block = np.unique(theory["ell"][used], return_inverse=True)
    tidy = np.zeros((len(matrix), ells.size * k.size))
    tidy[:, block * k.size + column] = matrix[:, used]
    return Window(tidy, k, tuple(ells.tolist()))


def _bin_average(edges: Array, ell: Array) -> Window:
    """Return the mean over each shell, weighted by k², by Gauss–Legendre quadrature."""
    shells, shell = np.unique(edges, axis=0, return_inverse=True)
    # Many bins are narrow ones, and need fewer nodes.
    nodes, weights = _nodes(5 if len(shells) <= 200 else 2)
    points = shells.mean(axis=1, keepdims=True) + np.diff(shells) / 2 * nodes
    weights = weights * points**2
    weights /= weights.sum(axis=1, keepdims=True)
    k, column = np.unique(points.ravel(), return_inverse=True)
    ells, block = np.unique(ell, return_inverse=True)
    shell = shell.ravel()
    columns = block[:, None] * k.size + column.reshape(points.shape)[shell]
    matrix = np.zeros((len(ell), ells.size * k.size))
    np.add.at(matrix, (np.arange(len(ell))[:, None], columns), weights[shell])
    return Window(matrix, k, tuple(ells.tolist()))
