"""The sample covariance, and mocks that stand in for one."""

import numpy as np

from cobaya_shrinkage.estimators.contract import Request, Result
from cobaya_shrinkage.support.arrays import Array
from cobaya_shrinkage.support.linalg import cholesky


def centred(mocks: Array) -> Array:
    """Return the mocks less their mean."""
    return mocks - mocks.mean(axis=0)


def sample_covariance(mocks: Array) -> Array:
    """Return S = YᵀY/(n − 1) of (n, d) mocks (Looijmans et al. 2025, equation 1)."""
    deviations = centred(mocks)
    return deviations.T @ deviations / (len(mocks) - 1)


def sample(request: Request) -> Result:
    """Return S. Its corrections belong to the likelihood form."""
    return Result(sample_covariance(request.mocks))


def worth_of(squared_loss: float, n_bins: int) -> float:
    """Return the n at which the sample covariance has this loss², about d(d + 1)/(n − d)."""
    return n_bins + n_bins * (n_bins + 1) / squared_loss


def pseudo_mocks(covariance: Array, n_mocks: int, mean: Array | None, seed: int = 0) -> Array:
    """Return (n, d) mocks with exactly this sample covariance and mean; n must exceed d.

    Given S, Gaussian mocks are a uniformly random orthonormal frame times a factor of S, so
    these have the distribution of the mocks that S came from.
    """
    noise = np.random.default_rng(seed).standard_normal((n_mocks, len(covariance)))
    frame, triangle = np.linalg.qr(centred(noise))
    frame *= np.sign(np.diag(triangle)) * np.sqrt(n_mocks - 1)
    deviations = frame @ cholesky(covariance, "The covariance").T
    return deviations if mean is None else deviations + mean
