"""The linear model of Kaiser 1987 (Looijmans et al. 2025, equation 13)."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from cobaya_shrinkage.models.galaxies import BIAS, BIAS_TIMES_SIGMA8, GROWTH_RATE, GalaxyModel
from cobaya_shrinkage.support.arrays import Array


class Kaiser(GalaxyModel):
    """P(k, μ) = (b + fμ²)² P_lin(k): three tables, for b², bf and f²."""

    parameters: ClassVar = {"b": BIAS, "f": GROWTH_RATE}
    arguments: ClassVar[tuple[str, ...]] = ("b", "f")
    orders = np.ones(3)
    k_limit = 10.0
    n_mu = 8

    def spectra(self, power: Callable[[Array], Array], k: Array, mu: Array, *slow: float) -> Array:
        """Return P, 2μ²P and μ⁴P."""
        angles = np.array([np.ones_like(mu), 2 * mu**2, mu**4])
        return angles[:, :, None] * power(k.ravel()).reshape(k.shape)

    def weights(self, *values: float) -> Array:
        """Return b², bf and f²."""
        b, f = values
        weights = np.empty((1, 3))  # Faster than `np.array`, which would be much of a step.
        weights[0, 0], weights[0, 1], weights[0, 2] = b * b, b * f, f * f
        return weights


class PhysicalKaiser(Kaiser):
    """The same, with bσ8 in place of b."""

    parameters: ClassVar = {"b1p": BIAS_TIMES_SIGMA8, "f": GROWTH_RATE}
    arguments = ("b1p", "f", "sigma8")

    def weights(self, *values: float) -> Array:
        """Return b², bf and f²."""
        b1p, f, sigma8 = values
        return super().weights(b1p / sigma8, f)
