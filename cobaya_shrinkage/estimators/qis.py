"""Quadratic-inverse shrinkage of the eigenvalues (Ledoit & Wolf 2022)."""

import numpy as np
from scipy.linalg import svd

from cobaya_shrinkage.estimators.contract import Request, Result
from cobaya_shrinkage.estimators.sample import centred


def qis(request: Request) -> Result:
    """Return S with its eigenvalues replaced by their shrunk values, at the same trace."""
    n, d = request.mocks.shape
    rank, ratio = min(d, n - 1), d / (n - 1)
    # Singular values of the mocks keep twice the dynamic range of the eigenvalues of S.
    _, singular, axes = svd(centred(request.mocks), full_matrices=False, check_finite=False)
    if singular[rank - 1] <= 1e-15 * singular[0]:
        raise ValueError(
            f"The {n} mocks span fewer than the {rank} directions that `qis` needs: some columns "
            "or mocks are sums of others. Cut them, or use `estimator: covariance_shrinkage`."
        )
    eigenvalues, axes = singular[:rank] ** 2 / (n - 1), axes[:rank]

    x = 1 / eigenvalues
    bandwidth = min(ratio**2, ratio**-2) ** 0.35 / d**0.35
    gap = 1 - x / x[:, None]
    kernel = 1 / (gap**2 + bandwidth**2)
    theta = np.mean(gap * kernel, axis=0)
    amplitude = theta**2 + (bandwidth * kernel.mean(axis=0)) ** 2
    if d == rank:
        bracket = (1 - ratio) ** 2 + 2 * ratio * (1 - ratio) * theta + ratio**2 * amplitude
        shrunk, null = eigenvalues / bracket, 0.0
    else:
        shrunk, null = eigenvalues / amplitude, 1 / ((ratio - 1) * x.mean())

    covariance = (axes.T * (shrunk - null)) @ axes
    covariance[np.diag_indices(d)] += null
    covariance *= eigenvalues.sum() / np.trace(covariance)
    return Result(covariance, {"bandwidth": bandwidth}, f"bandwidth {bandwidth:.3g}")
