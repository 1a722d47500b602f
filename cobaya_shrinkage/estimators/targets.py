"""The fixed shrinkage targets, each as a covariance."""

from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular

from cobaya_shrinkage.estimators.contract import Request
from cobaya_shrinkage.estimators.empirical_bayes.estimator import approximate_estimate
from cobaya_shrinkage.estimators.sample import centred
from cobaya_shrinkage.statistics import Bins, MultipoleBins
from cobaya_shrinkage.statistics.physical import (
    MU_WEIGHTS,
    NO_PHYSICS,
    NoTargetError,
    polynomials,
)
from cobaya_shrinkage.statistics.power import multipole_at_each_k
from cobaya_shrinkage.support.arrays import Array
from cobaya_shrinkage.support.linalg import cholesky

TARGETS = ("empirical", "analytical", "gaussian")


def mode_counts(bins: MultipoleBins) -> Array:
    """Return each column's number of modes, or k²Δk where only its shape is known."""
    if bins.n_modes is not None:
        return bins.n_modes
    widths = np.ones(len(bins))
    for ell in np.unique(bins.ell):
        columns = bins.ell == ell
        grid, place = np.unique(bins.k[columns], return_inverse=True)
        widths[columns] = np.gradient(grid)[place] if grid.size > 1 else grid
    return bins.k**2 * widths


def gaussian_covariance(mean: Array, bins: MultipoleBins) -> Array:
    """Return the Gaussian covariance of multipoles with no window, which couples equal k only.

    That is C_ℓℓ′ = (2ℓ+1)(2ℓ′+1)/N ∫ [P(k, μ) + shot noise]² L_ℓ L_ℓ′ dμ over −1 < μ < 1,
    with P(k, μ) from the multipoles in `mean`.
    """
    ells = np.unique(bins.ell)
    multipoles = np.column_stack([multipole_at_each_k(mean, bins, ell) for ell in ells])
    power = multipoles @ polynomials(ells) + (bins.shot_noise or 0.0)
    scale = (2 * bins.ell + 1) / np.sqrt(mode_counts(bins))
    blocks = scale[:, None] * power * polynomials(bins.ell) * np.sqrt(2 * MU_WEIGHTS)
    order = np.argsort(bins.k)
    shell = np.empty(len(bins), dtype=int)
    shell[order] = np.cumsum(np.diff(np.log(bins.k[order]), prepend=0) > 1e-5)
    return blocks @ blocks.T * (shell[:, None] == shell)


def usable_targets(bins: Bins | None) -> list[str]:
    """Return the names of the targets that these bins allow."""
    usable = {
        "empirical": True,
        "analytical": isinstance(bins, MultipoleBins) and bins.n_modes is not None,
        "gaussian": bins is not None and bins.modelled.all(),
    }
    return [name for name in TARGETS if usable[name]]


def variance_ratio(chi_squared: Array, dof: int) -> tuple[float, float]:
    """Return the true variance over the claimed one, and its error, from each centred mock's χ²."""
    n, ratio = len(chi_squared), chi_squared.mean() / dof
    # Heavy tails make it less certain, as far as they exceed the noise of their own measure.
    tails = chi_squared.var(ddof=1) / (2 * dof * ratio**2) - np.sqrt((2 + 12 / dof) / n)
    return float(ratio), float(ratio * np.sqrt(2 * max(tails, 1) / (dof * (n - 1))))


def amplitude(mocks: Array, covariance: Array) -> tuple[float, float]:
    """Return the factor on a covariance that makes the mocks most likely, and its error."""
    n, d = mocks.shape
    unit = solve_triangular(cholesky(covariance, "The target"), centred(mocks).T, lower=True)
    return variance_ratio(np.sum(unit**2, axis=0) * n / (n - 1), d)


def _at_amplitude_of(mocks: Array, shape: Array) -> Array:
    return shape * amplitude(mocks, shape)[0]


def gaussian_target(request: Request) -> Array:
    """Return the statistic's physical covariance, fitted to the mocks."""
    bins, mocks = request.bins, request.mocks
    if bins is None or not bins.modelled.all():
        raise ValueError(NO_PHYSICS)
    if isinstance(bins, MultipoleBins):
        # With no window and nothing but its amplitude fitted, it is the paper's target mended.
        return _at_amplitude_of(mocks, gaussian_covariance(mocks.mean(axis=0), bins))
    try:
        return bins.physical(mocks).total()
    except NoTargetError as error:
        raise ValueError(
            f"The `gaussian` target does not apply: {error}. Unset `target`."
        ) from None


def analytical_target(request: Request) -> Array:
    """Return diag(2P²/N) (Looijmans et al. 2025, equation 15); P defaults to the mocks' mean."""
    if not isinstance(bins := request.bins, MultipoleBins):
        raise ValueError(
            "The `analytical` target is for power-spectrum multipoles (in Python, "
            "`bins=MultipoleBins(...)`). Use `target: empirical`, or a covariance of your own."
        )
    if bins.n_modes is None:
        raise ValueError(
            "The `analytical` target needs each bin's number of modes, which the data do not "
            "give. Add an `n_modes` column, or use `target: gaussian`."
        )
    power = request.mocks.mean(axis=0) if request.fiducial is None else request.fiducial
    return np.diag(2 * power**2 / bins.n_modes)


def fixed_target(request: Request) -> Array | None:
    """Return the request's target as a matrix, or None for the empirical one.

    With approximate mocks it is their estimate, which any other target then serves in turn.
    """
    if request.approximate is not None:
        own = fixed_target(replace(request, mocks=request.approximate, approximate=None))
        second = approximate_estimate(request.approximate, own, request)
        return _at_amplitude_of(request.mocks, second.covariance)
    if not isinstance(request.target, str):
        return request.target
    if request.target == "empirical":
        return None
    return gaussian_target(request) if request.target == "gaussian" else analytical_target(request)
