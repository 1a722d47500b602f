"""Changes of variables that turn an awkward statistic into one like any other.

Twins are blocks of a vector that are nearly the same measurement. No smooth family describes a
correlation of 0.999 well enough, so the later block is replaced by its departure from the earlier.

A constrained sum, such as a normalised histogram's, hardly varies. The families only add variance
to independent bins, and would mimic its lack along the sum with too little along every smooth
direction. So the sum's fluctuation is magnified to the size that independent bins would give it.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse, special

from cobaya_shrinkage.estimators.empirical_bayes.scatter import Scatter
from cobaya_shrinkage.estimators.empirical_bayes.segments import Segments
from cobaya_shrinkage.statistics.physical import bin_edges
from cobaya_shrinkage.support.arrays import Array, Flags, IntArray

# Below this correlation the families' own regressions do as well.
_LEAST = 0.9
# Of the many alignments that are tried, the best must be this many standard errors above it.
_SIGNIFICANT = 3.0
# A sum is constrained if it has under this share of independent bins' variance, at this p-value.
_SHARE, _CHANCE = 0.35, 0.003
# An exact constraint gets this share. The estimate is then singular, and is refused as such.
_EXACT = 1e-16


def _may_be_twins(scatter: Scatter, child: IntArray, parent: IntArray) -> Flags:
    """Return which pairs of columns are far enough apart, and not inside one physical target."""
    segments, lag = scatter.segments, child - parent
    blocks = getattr(scatter.bins, "block", 0 * segments.x)
    # Neighbours in one segment may correlate as strongly, and are no twins.
    reach = np.maximum(np.bincount(segments.segment)[segments.segment[child]] / 3, 3)
    apart = (segments.segment[parent] != segments.segment[child]) | (lag >= reach)
    known = (child < scatter.n_modelled) & (blocks[child] == blocks[parent])
    return (apart & ~known & (lag > 0)) | ((segments.x[child] == segments.x[parent]) & (lag == 1))


def _alignments(scatter: Scatter) -> Iterator[tuple[IntArray, IntArray]]:
    """Yield the columns of each segment that has a twin, and the earlier ones that they repeat."""
    segment, (d, m) = scatter.segments.segment, scatter.contrasts.shape
    unit = scatter.contrasts / np.linalg.norm(scatter.contrasts, axis=1, keepdims=True)
    correlation = np.abs(unit @ unit.T)

    def excess(child: IntArray, parent: IntArray) -> Array:
        return np.arctanh(np.minimum(correlation[child, parent], 1 - 1e-12)) - np.arctanh(_LEAST)

    for columns in scatter.segments.members:
        rows, parent = np.nonzero(correlation[columns, : columns[-1]] > _LEAST)
        possible = _may_be_twins(scatter, columns[rows], parent)
        child, parent = columns[rows][possible], parent[possible]
        if not child.size:
            continue
        strength = np.bincount(d * segment[parent] + child - parent, excess(child, parent))
        other, lag = divmod(int(np.argmax(strength)), d)
        child = columns[columns >= lag]
        child = child[(segment[child - lag] == other) & _may_be_twins(scatter, child, child - lag)]
        if excess(child, child - lag).sum() > _SIGNIFICANT * np.sqrt(child.size / (m - 2)):
            yield child, child - lag


def _coefficients(child: Array, parent: Array, log_x: Array) -> tuple[Array, float]:
    """Return each child's regression on its parent, shrunk to a power law, and its own share."""
    count, m = child.shape
    norms = np.vecdot(parent, parent)
    slopes = np.vecdot(child, parent) / norms
    left = child - slopes[:, None] * parent
    weights = np.abs(slopes) * np.sqrt(norms * (m - 1) / np.vecdot(left, left))
    basis, logs = np.vander(log_x - log_x.mean(), 2) * weights[:, None], np.log(np.abs(slopes))
    smooth = basis @ np.linalg.lstsq(basis, logs * weights)[0] / weights
    # James–Stein, with each misfit in units of its own error.
    own = np.clip(1 - (count - 2) / (np.sum(((logs - smooth) * weights) ** 2) + 1e-12), 0, 1)
    return np.sign(slopes) * np.exp(smooth + own * (logs - smooth)), max(own, min(2 / count, 1))


def without_twins(scatter: Scatter) -> Scatter | None:
    """Return the mocks with each twin replaced by its departure, and last, if there is one."""
    if not (found := list(_alignments(scatter))):
        return None
    segments, (d, m) = scatter.segments, scatter.contrasts.shape
    regression, labels, widen = sparse.lil_array((d, d)), segments.segment.copy(), np.ones(d)
    for child, parent in found:
        pair = scatter.contrasts[child], scatter.contrasts[parent]
        regression[child, parent], own = _coefficients(*pair, segments.log_x[child])
        labels[child] += d
        # The departures of new mocks are larger than those of the mocks that set the coefficients.
        widen[child] = np.sqrt((m + own) / (m - own))
    order = np.argsort(labels, kind="stable")
    change = sparse.csr_array(sparse.eye_array(d) - regression)[order]
    mocks = (change @ scatter.mocks.T).T
    mean = mocks.mean(axis=0)
    return replace(
        scatter,
        mocks=mean + (mocks - mean) * widen[order],
        bins=None if scatter.bins is None else scatter.bins.take(order),
        segments=Segments.of(segments.x[order], labels[order]),
        n_modelled=int(np.sum(labels[: scatter.n_modelled] < d)),
        transform=change @ scatter.transform,
    )


def _steadiest_sum(x: Array, mocks: Array) -> tuple[float, Array]:
    """Return the share and the weights of the plain sum, or of the integral if that is steadier."""
    sums = [np.ones(len(x))]
    if (np.diff(x) > 0).all():
        low, high = bin_edges(x - x[0] + np.ptp(x) + 1)  # Edges are for positive x.
        sums.append(high - low)
    shares = [np.var(mocks @ weights) / (weights**2 @ mocks.var(axis=0)) for weights in sums]
    return min(shares), sums[np.argmin(shares)]


def unconstrained(scatter: Scatter) -> Scatter:
    """Return the mocks with each constrained sum set free: a segment's, or the whole vector's."""
    (n, d), members = scatter.mocks.shape, scatter.segments.members
    most = _SHARE * special.chdtri(n - 1, 1 - _CHANCE) / (n - 1)
    for columns in members + [np.arange(d)] * (len(members) > 1):
        share, weights = _steadiest_sum(scatter.segments.x[columns], scatter.mocks[:, columns])
        if share > most:
            continue
        # Normalising takes from each bin in proportion to its mean.
        signal, change = scatter.signal[columns], sparse.eye_array(d, format="lil")
        shape = signal if (signal > 0).all() else scatter.level[columns] ** 2 * weights
        gain = max(share, _EXACT) ** -0.5
        block = np.eye(len(columns)) + (gain - 1) * np.outer(shape / (weights @ shape), weights)
        # A determinant of one lets the families' evidences be compared.
        change[np.ix_(columns, columns)] = block / gain ** (1 / len(columns))
        mocks, transform = (change @ scatter.mocks.T).T, change.tocsr() @ scatter.transform
        scatter = replace(scatter, mocks=mocks, transform=transform)
    return scatter
