"""Helpers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cobaya_shrinkage.statistics import Bins as Axis
from cobaya_shrinkage.support.arrays import Array


def labels(values: NDArray[Any]) -> NDArray[Any]:
    """Return labels as whole numbers where they are that, and else as text."""
    values = np.ravel(values)
    whole = values.dtype.kind in "biuf" and np.isfinite(values).all() and not (values % 1).any()
    return values.astype(int if whole else str)


def ascending(axis: Axis) -> Axis:
    """Label a vector that names no multipoles as ℓ = 0, 2, 4: one for each run of its positions."""
    if len(axis.segments) > 1:
        ell = 2 * np.unique(axis["segment"], return_inverse=True)[1]
    else:
        ell = 2 * np.maximum(np.cumsum((axis.x == axis.x[0]) & (np.diff(axis.x) != 0).all()) - 1, 0)
    return axis.having(segment=ell, label=ell, ell=ell)


def shell_mean(edges: Array) -> Array:
    """Return the mean radius of spherical shells, given as rows of inner and outer radius."""
    low, high = edges.T
    with np.errstate(invalid="ignore", divide="ignore"):
        return 0.75 * (high**4 - low**4) / (high**3 - low**3)
