"""Resampled measurements of one survey, made to scatter as independent mocks would."""

import numpy as np

from cobaya_shrinkage.estimators.method import Method
from cobaya_shrinkage.estimators.sample import centred
from cobaya_shrinkage.support.arrays import Array

# With this many resamples for each direction that they span, their own noise hardly counts.
_PLENTY = 15


def _from_jackknife(left_out: Array) -> Array:
    """Return one row for each of the n leave-one-out measurements.

    The jackknife covariance is (n − 1)/n times their sum of squares (Efron 1982). Tukey's
    pseudo-values, which undo each region's absence, are nearly independent; brought √n closer to
    their mean, they have that sample covariance.
    """
    n = len(left_out)
    return -(n - 1) / np.sqrt(n) * centred(left_out)


def _from_bootstrap(resamples: Array, n_regions: int, seed: int) -> Array:
    """Return one Gaussian row for each region, with the resamples' covariance.

    However many they are, resamples of N regions estimate (N − 1)/N times the regions' own sample
    covariance, so they know no more than N mocks. The rows are a random orthonormal frame in their
    N − 1 leading components. Few resamples add noise, and the two reciprocal degrees of freedom
    then sum to that of the rows.
    """
    (count, d), n = resamples.shape, n_regions
    if count < _PLENTY * min(d, n - 1):
        n = 1 + max(round(1 / (1 / (n - 1) + 1 / (count - 1))), 1)
    deviations = centred(resamples)
    sigma = deviations.std(axis=0, ddof=1)
    unit = deviations / np.where(sigma > 0, sigma, 1)
    scores = np.linalg.svd(unit, full_matrices=False)[0][:, : n - 1]
    # The polar factor, unlike a QR factor, does not depend on the signs of the components.
    noise = centred(np.random.default_rng(seed).standard_normal((n, count)) @ scores)
    left, _, right = np.linalg.svd(noise, full_matrices=False)
    rows = left @ right @ (scores.T @ unit)
    # Each bin keeps the variance that a non-linear statistic has in the other components.
    kept = rows.std(axis=0, ddof=1)
    return rows * sigma / np.where(kept > 0, kept, 1) * np.sqrt(n_regions / (n_regions - 1))


def as_mocks(measurements: Array, method: Method) -> Array:
    """Return read-only (n, d) rows whose sample covariance estimates that of the whole survey."""
    if method.resampling is None:
        return measurements
    if method.n_regions is None:
        deviations = _from_jackknife(measurements)
    else:
        deviations = _from_bootstrap(measurements, method.n_regions, method.seed)
    mocks: Array = measurements.mean(axis=0) + deviations
    mocks.flags.writeable = False
    return mocks
