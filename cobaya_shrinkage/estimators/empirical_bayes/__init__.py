"""An inverse-Wishart prior around targets that the mocks choose, calibrated on held-out mocks."""

from cobaya_shrinkage.estimators.empirical_bayes.unknown_directions import check_directions

__all__ = ["check_directions"]
