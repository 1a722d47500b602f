"""The average of a model over a periodic box's own modes, as a window."""

import math
from dataclasses import replace

import numpy as np
from numpy.polynomial import legendre

from cobaya_shrinkage.measurement.measurement import Measurement, Window
from cobaya_shrinkage.support.arrays import Array, IntArray

_ELLS = (0, 2, 4)
# Counting the modes takes a second at this many fundamental wavenumbers.
_MOST_MODES = 500
# Shells closer than this, in h/Mpc, share one evaluation of the model: that errs by 1e-4.
_THIN = 1e-4
# A file's k matches to within this share of a bin's width, or was not measured in this box.
_MATCH = 0.02


def _shells(largest: int) -> Array:
    """Return Σ μ⁰, μ², ... μ⁸ over the modes with each n² up to `largest`: (5, largest + 1)."""
    axis = np.arange(-math.isqrt(largest), math.isqrt(largest) + 1)
    across = np.bincount(np.add.outer(axis**2, axis**2).ravel(), minlength=largest + 1)
    sums, powers = np.zeros((5, largest + 1)), np.arange(5)[:, None]
    for along in axis[axis >= 0].astype(float) ** 2:
        start = int(along)
        sums[:, start:] += (2 if start else 1) * along**powers * across[: largest + 1 - start]
    sums[:, 0] = 0  # The mean density is no mode.
    return sums / np.maximum(np.arange(largest + 1.0), 1) ** powers


def _members(shells: Array, edges: Array) -> IntArray:
    """Return each bin's first shell and the one after its last. A lower edge belongs to its bin."""
    return np.searchsorted(shells, edges * (1 - 1e-9))


def _verified(k: Array, edges: Array, shells: Array, counts: Array, box_size: float) -> Array:
    """Return the edges that give the file's `k`: these, or these moved onto the box's own grid."""
    low, high = edges.T
    smooth = 0.75 * (high**4 - low**4) / (high**3 - low**3)
    half = math.pi / box_size
    total, moment = (np.r_[0, np.cumsum(part)] for part in (counts, counts * shells))
    snapped = half * np.round(edges / half)
    misses = []
    # Edges at multiples of the fundamental are rounded in a file, and decide whole shells.
    for trial in (edges, snapped):
        number, summed = (
            np.diff(part[_members(shells, trial)]).ravel() for part in (total, moment)
        )
        misses.append(np.abs(summed / np.maximum(number, 1) - k) / (high - low))
    if min(misses[0].max(), misses[1].max()) < _MATCH:
        return edges if misses[0].max() <= misses[1].max() else snapped
    nominal = min(np.max(np.abs(k - x) / (high - low)) for x in (smooth, (low + high) / 2))
    if nominal < _MATCH / 10 and np.diff(total[_members(shells, edges)]).all():
        return snapped if np.allclose(snapped, edges, rtol=1e-3) else edges
    worst = np.argmax(misses[0])
    raise ValueError(
        f"The bins do not fit a box of {box_size:g} Mpc/h: its modes between k = {low[worst]:.4g} "
        f"and {high[worst]:.4g} do not average to the data's k = {k[worst]:.5g}. Check `box_size`, "
        "give the bins' edges as the columns `k_min` and `k_max`, or raise `kmin` past that bin."
    )


def box_window(k: Array, edges: Array, ell: IntArray, box_size: float) -> Window:
    """Return the map from a model's multipoles to those that are measured in a periodic box.

    That is (2ℓ + 1) times the mean of P(k, μ) L_ℓ(μ) over each bin's modes, with the line of
    sight along an axis. `k`, `edges` and `ell` describe the bins, and lengths are in Mpc/h.
    """
    fundamental = 2 * math.pi / box_size
    reach = edges.max() / fundamental + 1
    if reach > _MOST_MODES:
        raise ValueError(
            f"`box_size: {box_size:g}` puts more than {_MOST_MODES} modes along each axis below "
            "`kmax`. It is in Mpc/h. So large a box needs no such average: unset `box_size`."
        )
    sums = _shells(int(reach**2))
    shells = fundamental * np.sqrt(np.flatnonzero(sums[0]))
    sums = sums[:, sums[0] > 0]
    members = _members(shells, _verified(k, edges, shells, sums[0], box_size))

    starts = np.union1d(np.flatnonzero(np.diff(shells // _THIN, prepend=-1)), members)
    starts = starts[(starts >= members.min()) & (starts <= members.max())]
    moments, first = np.add.reduceat(sums[:, : starts[-1]], starts[:-1], axis=1), starts[:-1]
    nodes = np.add.reduceat((sums[0] * shells)[: starts[-1]], first) / moments[0]
    inside = (first >= members[:, :1]) & (first < members[:, 1:])

    matrix = np.zeros((len(k), len(_ELLS), len(nodes)))
    for row, own in enumerate(ell.tolist()):
        for place, other in enumerate(_ELLS):
            product = legendre.Legendre.basis(own) * legendre.Legendre.basis(other)
            even = legendre.leg2poly(product.coef)[::2]
            matrix[row, place] = (2 * own + 1) * (even @ moments[: len(even)]) * inside[row]
    matrix /= (inside @ moments[0])[:, None, None]
    return Window(matrix.reshape(len(k), -1), nodes, _ELLS)


def in_a_box(measurement: Measurement, box_size: float) -> Measurement:
    """Return the measurement with the average over a periodic box's modes as its window."""
    window, bins = measurement.window, measurement.spectrum
    assert window is not None
    if window.given or window.edges is None:
        raise ValueError(
            "A periodic box has no survey window, so `box_size` takes its place. Unset one of "
            "them; `window: false` switches off a preset's."
        )
    box = box_window(bins.k, window.edges, bins.ell, box_size)
    box = replace(box, matrix=np.pad(box.matrix, [(0, len(measurement.bao)), (0, 0)]))
    note = f"`box_size`: the model is averaged over the modes of a box of {box_size:g} Mpc/h."
    return replace(measurement, window=box, notes=(*measurement.notes, note))
