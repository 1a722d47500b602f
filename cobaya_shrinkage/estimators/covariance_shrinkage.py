"""Linear shrinkage of the covariance (Looijmans et al. 2025, section 2.2)."""

import numpy as np

from cobaya_shrinkage.estimators.contract import Request, Result
from cobaya_shrinkage.estimators.sample import centred
from cobaya_shrinkage.estimators.targets import fixed_target


def covariance_shrinkage(request: Request) -> Result:
    """Return (1 − λ)S + λT, with the intensity λ of equation 9."""
    n = len(request.mocks)
    deviations = centred(request.mocks)
    gap = deviations.T @ deviations / (n - 1)
    squares = np.square(deviations, out=deviations)
    target = fixed_target(request)
    # Equation 8, summed over i and j, needs only Σₖ Σᵢⱼ (Wᵢⱼᵏ)² and Σᵢⱼ Sᵢⱼ².
    if target is None:
        target = np.diag(np.diag(gap))
        gap -= target
        # The diagonal drops out of both sums. The largest column is kept apart, since its own
        # term can outweigh all the rest beyond double precision.
        top = np.argmax(np.diag(target))
        largest = squares[:, top].copy()
        squares[:, top] = 0
        rest = squares.sum(axis=1)
        fourth_moments = 2 * largest @ rest + (rest @ rest - np.vdot(squares, squares))
        second_moments = np.vdot(gap, gap)
    else:
        fourth_moments, second_moments = np.sum(squares.sum(axis=1) ** 2), np.vdot(gap, gap)
        gap -= target
    noise = n / (n - 1) ** 3 * (fourth_moments - (n - 1) ** 2 / n * second_moments)
    distance = np.vdot(gap, gap)
    intensity = float(np.clip(noise / distance, 0, 1)) if distance else 1.0
    gap *= 1 - intensity
    gap += target
    shares = dict.fromkeys(("target", "approximate_mocks"), intensity)
    return Result(gap, {"intensity": intensity}, f"intensity {intensity:.4g}", shares=shares)
