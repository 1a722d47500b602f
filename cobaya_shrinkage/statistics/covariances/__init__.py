from cobaya_shrinkage.statistics import bispectrum, correlation, power  # noqa: D104, F401
