"""An inverse-Wishart prior around targets that the mocks choose, calibrated on held-out mocks."""

from cobaya_shrinkage.estimators.empirical_bayes.estimator import LEAST_MOCKS, empirical_bayes

__all__ = ["LEAST_MOCKS", "empirical_bayes"]
