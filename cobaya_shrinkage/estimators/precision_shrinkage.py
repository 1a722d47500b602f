"""Direct linear shrinkage of the precision (Looijmans et al. 2025, section 2.4)."""

import numpy as np
from scipy.linalg import svdvals

from cobaya_shrinkage.estimators.contract import Request, Result
from cobaya_shrinkage.estimators.sample import sample_covariance
from cobaya_shrinkage.estimators.targets import fixed_target
from cobaya_shrinkage.statistics import MultipoleBins
from cobaya_shrinkage.support.linalg import NotPositiveDefiniteError, cholesky, inverse


def precision_shrinkage(request: Request) -> Result:
    """Return the inverse of αS⁻¹ + βΠ₀, with α and β of equation 12."""
    n, d = request.mocks.shape
    factor = cholesky(sample_covariance(request.mocks), "The sample covariance")
    precision = inverse(factor)
    covariance_target = fixed_target(request)
    if covariance_target is None:
        # Equation 16 depends on the order of the columns: the paper's is by ℓ, then k.
        bins = request.bins
        order = np.lexsort((bins.k, bins.ell)) if isinstance(bins, MultipoleBins) else np.arange(d)
        target = np.zeros((d, d))
        target[order, order] = svdvals(factor) ** -2.0
    else:
        target = inverse(cholesky(covariance_target, "The target"))

    # Equation 12a's denominator over ‖Π₀‖² is the squared part of S⁻¹ that Π₀ does not span.
    overlap = np.vdot(precision, target) / np.vdot(target, target)
    distance = np.sum((precision - overlap * target) ** 2)
    if distance <= 1e-24 * np.vdot(precision, precision):
        raise ValueError(
            "Precision shrinkage is undefined when its target is proportional to the sample "
            "covariance. Use another `target`, or `estimator: sample`."
        )
    alpha = float(1 - d / n - np.trace(precision) ** 2 / (n * distance))
    beta = float((1 - d / n - alpha) * overlap)
    try:
        covariance = inverse(cholesky(alpha * precision + beta * target))
    except NotPositiveDefiniteError:
        raise ValueError(
            f"Precision shrinkage gave an indefinite matrix (alpha = {alpha:.4g}, beta = "
            f"{beta:.4g}) from {n} mocks for {d} bins, as it can when the target is close to the "
            "sample's precision. Use another `target`, `estimator: covariance_shrinkage` or "
            "`estimator: empirical_bayes`."
        ) from None
    shares = dict.fromkeys(("target", "approximate_mocks"), max(1 - alpha / (1 - d / n), 0))
    summary = f"alpha {alpha:.6g}, beta {beta:.4g}"
    return Result(covariance, {"alpha": alpha, "beta": beta}, summary, shares=shares)
