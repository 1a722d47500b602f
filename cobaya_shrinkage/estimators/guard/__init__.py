"""The guard on the mocks, which must be one sample of sound, independent realisations."""

from cobaya_shrinkage.estimators.guard.finding import Finding
from cobaya_shrinkage.estimators.guard.verdict import guard, guard_overlap, inspect

__all__ = ["Finding", "guard", "guard_overlap", "inspect"]
