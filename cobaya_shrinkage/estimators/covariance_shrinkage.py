"""Linear shrinkage of the covariance (Looijmans et al. 2025, section 2.2)."""

import numpy as np

from cobaya_shrinkage.estimators.contract import Request, Result
from cobaya_shrinkage.estimators.sample import centred, sample_covariance
from cobaya_shrinkage.estimators.targets import fixed_target


def covariance_shrinkage(request: Request) -> Result:
    """Return (1 − λ)S + λT, with the intensity λ of equation 9."""
    n = len(request.mocks)
    covariance = sample_covariance(request.mocks)
    squares = centred(request.mocks) ** 2
    target = fixed_target(request)
    # Equation 8, summed over i and j, needs only Σₖ Σᵢⱼ (Wᵢⱼᵏ)² and Σᵢⱼ Sᵢⱼ².
    if target is None:
        # The diagonal drops out of both sums. It is left out, not subtracted, since it can
        # outweigh the rest beyond double precision.
        target = np.diag(np.diag(covariance))
        gap = covariance - target
        fourth_moments = 2 * np.vdot(squares[:, 1:], np.cumsum(squares[:, :-1], axis=1))
        distance = second_moments = np.vdot(gap, gap)
    else:
        gap = covariance - target
        fourth_moments = np.sum(squares.sum(axis=1) ** 2)
        distance, second_moments = np.vdot(gap, gap), np.vdot(covariance, covariance)
    noise = n / (n - 1) ** 3 * (fourth_moments - (n - 1) ** 2 / n * second_moments)
    intensity = float(np.clip(noise / distance, 0, 1)) if distance else 1.0
    covariance *= 1 - intensity
    covariance += intensity * target
    return Result(covariance, {"intensity": intensity}, f"intensity {intensity:.4g}")
