"""An inverse-Wishart prior around targets that the mocks choose, calibrated on held-out mocks."""

from cobaya_shrinkage.estimators.empirical_bayes.approximate import Approximate
from cobaya_shrinkage.estimators.empirical_bayes.candidates import LEAST_MOCKS
from cobaya_shrinkage.estimators.empirical_bayes.estimator import empirical_bayes
from cobaya_shrinkage.estimators.empirical_bayes.unknown_directions import check_directions

__all__ = ["LEAST_MOCKS", "Approximate", "check_directions", "empirical_bayes"]
