"""Shrinkage covariances and their likelihoods, for Cobaya or any other sampler."""

import lazy_loader

# The names are in `__init__.pyi`. Each is imported on first use, so that a script which needs only
# `estimate` never loads Cobaya.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
