"""The guard on the mocks, which must be one sample of sound, independent realisations."""

from cobaya_shrinkage.estimators.guard.idle_bins import refuse_idle_bins
from cobaya_shrinkage.estimators.guard.own_mean import refuse_own_mean
from cobaya_shrinkage.estimators.guard.screening import guard, guard_overlap, inspect

__all__ = ["guard", "guard_overlap", "inspect", "refuse_idle_bins", "refuse_own_mean"]
