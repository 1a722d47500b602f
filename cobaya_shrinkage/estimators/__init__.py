"""From mocks to an `Estimate`, with NumPy and SciPy alone."""

from cobaya_shrinkage.estimators.build import estimate
from cobaya_shrinkage.estimators.result import Estimate

__all__ = ["Estimate", "estimate"]
