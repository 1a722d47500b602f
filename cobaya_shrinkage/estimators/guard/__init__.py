"""The guard on the mocks, which must be one sample of sound, independent realisations."""

from cobaya_shrinkage.estimators.guard.screening import guard, guard_overlap, inspect

__all__ = ["guard", "guard_overlap", "inspect"]
