"""The theory axis of a window: from its file, from a wide-angle matrix, or from the options."""

import numpy as np

from cobaya_shrinkage.formats.contents import Matrix
from cobaya_shrinkage.formats.matrices import theory_bins
from cobaya_shrinkage.measurement.matching import match
from cobaya_shrinkage.measurement.measurement import Window
from cobaya_shrinkage.measurement.opening import about
from cobaya_shrinkage.measurement.options import MultipoleFiles
from cobaya_shrinkage.measurement.selection import Selection
from cobaya_shrinkage.statistics import Bins
from cobaya_shrinkage.support.arrays import Array

AXES = ("window_k", "window_ells", "window_ells_out")


def require_axes(files: MultipoleFiles, name: str, window: Matrix, wide: Matrix | None) -> None:
    """Refuse a window whose axes neither a file nor the user gives."""
    has_theory = window.theory is not None or (wide is not None and wide.theory is not None)
    stated = (has_theory, has_theory, window.rows is not None)
    missing = [
        f"`{o}`" for o, known in zip(AXES, stated, strict=True) if not (known or getattr(files, o))
    ]
    if missing:
        raise ValueError(
            f"{name} is a bare matrix of shape {window.values.shape}, so set {', '.join(missing)}. "
            "`window_k` and `window_ells` are the theory grid and the multipoles of its columns, "
            f"and `window_ells_out` the multipoles of its rows. A wrong guess would move the "
            "result and hardly show in χ²."
        )


def is_grid_of(k: Array, theory: Bins) -> bool:
    """Say whether `k` is the grid of a window's theory."""
    first = Bins.of({"x": theory.x[next(iter(theory.segments.values()))]})
    return k.size == len(first) and bool((match(Bins.of({"x": k}), first) >= 0).all())


def with_wide_angle(
    files: MultipoleFiles, matrix: Array, theory: Bins | None, wide: Matrix
) -> tuple[Array, Bins | None]:
    """Return the window times the wide-angle matrix, and the columns of that, if stated."""
    differ = len(wide.values) != matrix.shape[1]
    if not differ and theory is not None and wide.rows is not None:
        differ = not np.array_equal(match(theory, wide.rows), np.arange(len(theory)))
    if differ:
        raise ValueError(
            f"its {matrix.shape[1]} columns are not the rows of `wide_angle` {files.wide_angle}, "
            f"whose shape is {wide.values.shape}. Give the matrix that goes with this window, or "
            "`wide_angle: false`."
        )
    if not np.isfinite(wide.values).all():
        raise ValueError(f"`wide_angle` {files.wide_angle} holds NaN or infinite values.")
    columns = wide.theory
    if columns is None and theory is not None:
        even = theory.take(np.flatnonzero(theory["ell"] % 2 == 0))
        columns = next((a for a in (theory, even) if len(a) == wide.values.shape[1]), None)
    return matrix @ wide.values, columns


def stated_or_said(
    files: MultipoleFiles, k: Array | None, name: str, size: int, stated: Bins | None
) -> Bins:
    """Return the axis of the columns, from the files or the options. Both must agree."""
    ells = files.window_ells
    if stated is not None:
        even = {label for label in stated.groups("ell") if int(label) % 2 == 0}
        if k is not None and not is_grid_of(k, stated):
            raise ValueError(
                f"{name} states its own theory grid, from k = {stated.x.min():.4g} to "
                f"{stated.x.max():.4g}, and `window_k` differs from it. Remove `window_k`."
            )
        if ells is not None and {str(ell) for ell in ells if ell % 2 == 0} != even:
            raise ValueError(
                f"{name} has ℓ = {', '.join(stated.groups('ell'))}. Remove `window_ells`."
            )
        return stated
    if k is None or ells is None:
        raise ValueError(f"set `window_k` and `window_ells` for the columns of {name}.")
    # `window_ells` are the window's columns. A wide-angle matrix makes the odd ones from the even.
    choices = [ells] + ([[ell for ell in ells if ell % 2 == 0]] if files.wide_angle else [])
    for choice in choices:
        if k.size * len(choice) == size:
            with about("window_k"):
                return theory_bins(k, np.array(choice), size)
    raise ValueError(
        f"{files.wide_angle or name} has {size} columns, but `window_k` and `window_ells` make "
        f"{k.size} × {len(ells)}. Correct them."
    )


def check_alignment(window: Window, cuts: Selection, widths: Array, name: str) -> None:
    """Refuse a bare window whose rows, on the user's theory grid, peak beside the data's bins."""
    blocks = window.matrix.reshape(len(widths), len(window.ells), -1)
    peaks, offsets = np.full((2, len(widths)), np.nan)
    for row, (k, ell) in enumerate(zip(cuts.bins.x, cuts.bins["ell"], strict=True)):
        response = blocks[row, window.ells.index(ell)] if ell in window.ells else np.zeros(1)
        # The peak alone: a window's wings are lopsided, and would pull the mean aside.
        core = response > 0.2 * np.abs(response).max()
        # A row that is spread over many bins says nothing about where its own bin is.
        if core.any() and widths[row] > 0 and np.ptp(window.k[core]) < 3 * widths[row]:
            peaks[row] = np.average(window.k[core], weights=response[core])
            offsets[row] = (peaks[row] - k) / widths[row]
    # A true window's rows peak within a fifth of a bin; a grid of edges or centres is half off.
    # The median speaks for the window only if most rows have a peak.
    if np.isfinite(offsets).mean() >= 0.5 and abs(shift := np.nanmedian(offsets)) > 0.3:
        row = int(np.argmax(np.abs(offsets) > 0.3))
        raise ValueError(
            f"{name} does not fit the bins of the data {cuts.inputs.name}. By `window_k`, its rows "
            f"lie {shift:+.2f} bins from theirs: that for {cuts.bins.label(row)} is centred on "
            f"k = {peaks[row]:.6g}. Check `window_k`, `window_ells` and `window_ells_out`."
        )
