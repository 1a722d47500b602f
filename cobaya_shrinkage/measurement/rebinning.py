"""Bin edges, and joining neighbouring bins."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cobaya_shrinkage.formats.names import BAO
from cobaya_shrinkage.measurement.matching import shell_mean
from cobaya_shrinkage.statistics import Bins
from cobaya_shrinkage.support.arrays import Array, IntArray


@dataclass(frozen=True, eq=False)
class Projection:
    """A weighted mean of m entries of a vector for each of d bins.

    Attributes
    ----------
    index, weights : ndarray, shape (d, m)
    """

    index: IntArray
    weights: Array

    def __call__(self, values: Array) -> Array:
        """Return the means along the last dimension, as a new array."""
        if self.index.shape[1] == 1:
            return np.take(values, self.index[:, 0], axis=-1)
        # An empty bin has no weight, and often NaN for a value.
        heaviest = np.take_along_axis(self.index, self.weights.argmax(axis=1)[:, None], axis=1)
        index = np.where(self.weights > 0, self.index, heaviest)
        return np.einsum("...dm,dm->...d", np.take(values, index, axis=-1), self.weights)

    def at(self, places: IntArray) -> Self:
        """Return the same means of another vector, which has each entry at these places."""
        return type(self)(places[self.index], self.weights)


def edges_of(bins: Bins) -> Array:
    """Return the bins' edges, shape (d, 2): those that are stated, or else inferred from k."""
    edges, stated = np.column_stack([bins.x, bins.x]), bins.states("edges")
    inferred: dict[bytes, Array] = {}
    for rows in bins.segments.values():
        if stated[rows].all():
            edges[rows] = bins["edges"][rows]
            continue
        rows = rows[np.argsort(bins.x[rows])]
        rows = rows[bins.x[rows] > 0] if bins.x[rows[0]] <= 0 else rows
        if rows.size > 1:
            if (key := bins.x[rows].tobytes()) not in inferred:
                inferred[key] = _inferred_edges(bins.x[rows])
            edges[rows] = inferred[key]
    return np.maximum(edges, 0)


def _inferred_edges(k: Array) -> Array:
    """Return the edges of a regular grid whose centres or mean k these are; else the midpoints."""
    steps = np.diff(k)
    # Centres that were printed to a few digits are even to a part in a thousand.
    if np.ptp(steps) > 1e-3 * steps.mean():
        typical = np.median(steps[len(steps) // 2 :])
        for width in [float(f"{typical:.{digits}g}") for digits in (1, 2, 3)] + [typical]:
            for start in (0.0, width / 2, (k[-1] - width**2 / (6 * k[-1]) - width / 2) % width):
                low = start + width * np.floor((k - start) / width)
                edges = np.column_stack([low, low + width])
                miss = np.minimum(abs(k - shell_mean(edges)), abs(k - edges.mean(axis=1))) / width
                # The few modes of the first bins put their mean well off that of a smooth shell.
                close = np.median(miss) < 0.02 and miss.max() < 0.3
                # Each bin must have a cell of its own, and most must fill neighbouring cells.
                if close and np.median(np.diff(low)) < 1.5 * width and np.diff(low).min() > 0:
                    return edges
    logarithmic = (
        np.ptp(np.diff(np.log(k))) / np.mean(np.diff(np.log(k))) < np.ptp(steps) / steps.mean()
    )
    scale = np.log(k) if logarithmic else k
    padded = np.r_[2 * scale[0] - scale[1], scale, 2 * scale[-1] - scale[-2]]
    bounds = (padded[1:] + padded[:-1]) / 2
    bounds = np.exp(bounds) if logarithmic else bounds
    return np.column_stack([bounds[:-1], bounds[1:]])


def rebinned(bins: Bins, factor: int) -> tuple[Bins, Projection]:
    """Join each `factor` neighbouring bins of each segment, from the lowest.

    The weights are the numbers of modes, or else the shells' volumes. Bins that are left over at
    the end of a segment are dropped, and BAO entries stay as they are.
    """
    if factor == 1:
        return bins, Projection(np.arange(len(bins))[:, None], np.ones((len(bins), 1)))
    groups = []
    for rows in bins.segments.values():
        if bins["statistic"][rows[0]] == BAO:
            rows = np.repeat(rows, factor)
        if rows.size < factor:
            raise ValueError(f"`rebin` is {factor}, but a multipole has only {rows.size} bins.")
        rows = rows[np.argsort(bins.x[rows], kind="stable")]
        groups.append(rows[: rows.size - rows.size % factor].reshape(-1, factor))
    index = np.concatenate(groups)
    edges = edges_of(bins)
    has_modes = bins.states("n_modes")
    counts = np.where(has_modes, bins["n_modes"], np.diff(edges**3)[:, 0])[index]
    total = counts.sum(axis=1)
    weights = np.where(total[:, None] > 0, counts, 1.0)
    projection = Projection(index, weights / weights.sum(axis=1, keepdims=True))
    joined = bins.take(index[:, 0]).having(
        x=projection(bins.x),
        centre=None,
        n_modes=np.where(has_modes[index[:, 0]], total, np.nan),
        edges=np.column_stack([edges[index[:, 0], 0], edges[index[:, -1], 1]]),
    )
    return joined, projection


def coarseness(bins: Bins, reference: Bins) -> float:
    """Return how many times wider `bins` are than those of `reference`."""

    def width(of: Bins) -> float:
        if of.states("edges").any():
            return float(np.nanmedian(np.diff(of["edges"])))
        x = np.sort(of.x[max(of.segments.values(), key=len)])
        return float(np.median(np.diff(x))) if x.size > 1 else 0.0

    widths = width(bins), width(reference)
    return widths[0] / widths[1] if widths[0] > 0 and widths[1] > 0 else 1.0
