"""Resampled measurements of one survey, made to scatter as independent mocks would."""

import numpy as np

from cobaya_shrinkage.support.arrays import Array


def as_mocks(measurements: Array, resampling: str | None) -> Array:
    """Return read-only (n, d) rows whose sample covariance estimates that of the whole survey.

    The jackknife covariance of n leave-one-out measurements is (n − 1)/n times their sum of
    squares (Efron 1982). Tukey's pseudo-values, which undo each region's absence, are nearly
    independent; brought √n closer to their mean, they have that sample covariance.
    """
    if resampling is None:
        return measurements
    n, mean = len(measurements), measurements.mean(axis=0)
    mocks: Array = mean + (n - 1) / np.sqrt(n) * (mean - measurements)
    mocks.flags.writeable = False
    return mocks
