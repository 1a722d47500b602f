"""`Method` is in `estimators.method`."""

from cobaya_shrinkage.estimators.method import Method as Method
