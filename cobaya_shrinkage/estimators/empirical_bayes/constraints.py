"""Segments whose sum hardly varies, such as a normalised histogram.

The families only add variance to independent bins, and would mimic the lack of it along the sum
with too little along every smooth direction. So the sum's fluctuation is magnified to the size that
independent bins would give it, and the result is a statistic like any other.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse, special

from cobaya_shrinkage.estimators.empirical_bayes.scatter import Scatter
from cobaya_shrinkage.statistics.physical import bin_edges
from cobaya_shrinkage.support.arrays import Array

# A sum is constrained if it has under this share of independent bins' variance, at this p-value.
_SHARE, _CHANCE = 0.35, 0.003
# An exact constraint gets this share. The estimate is then singular, and is refused as such.
_EXACT = 1e-16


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
