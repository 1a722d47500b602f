"""What a galaxy model needs from a cosmology, and the Alcock–Paczynski distortion."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.polynomial import legendre

from cobaya_shrinkage.support.arrays import Array

SPEED_OF_LIGHT = 299792.458  # km/s
# The fields whose spectrum galaxies may trace, by Cobaya's names.
FIELDS = {"delta_nonu": "baryons and cold dark matter", "delta_tot": "all matter"}


@dataclass(frozen=True)
class Distances:
    """D_M in Mpc/h and H in h km/s/Mpc, at the sample's redshift.

    The measured k are in h/Mpc, so in these units h itself distorts nothing.
    """

    transverse: float
    hubble: float

    @classmethod
    def flat(cls, omegam: float, z: float) -> Self:
        """Return the distances of a flat ΛCDM cosmology."""
        nodes, weights = legendre.leggauss(32)
        hubble = 100 * np.sqrt(omegam * (1 + z * np.append((nodes + 1) / 2, 1)) ** 3 + 1 - omegam)
        return cls(float(SPEED_OF_LIGHT * z / 2 * np.sum(weights / hubble[:-1])), float(hubble[-1]))


@dataclass(frozen=True)
class Cosmology:
    """A cosmology at the sample's redshift.

    Attributes
    ----------
    power : callable
        From k in h/Mpc to the linear spectrum in (Mpc/h)³.
    q_parallel, q_perpendicular : float
        True distances over the fiducial ones, along and across the line of sight.
    """

    power: Callable[[Array], Array]
    q_parallel: float = 1.0
    q_perpendicular: float = 1.0

    def true_coordinates(self, k: Array, mu: Array) -> tuple[Array, Array]:
        """Return the true k, of shape (μ, k), and the true μ, of each observed k and μ."""
        stretch = np.hypot(mu / self.q_parallel, np.sqrt(1 - mu**2) / self.q_perpendicular)
        return np.outer(stretch, k), mu / (self.q_parallel * stretch)

    @property
    def volume_ratio(self) -> float:
        """The true volume over the fiducial one."""
        return self.q_parallel * self.q_perpendicular**2


SIGMA8_K = np.geomspace(1e-4, 20, 400)
_X = 8 * SIGMA8_K
_TOP_HAT = 3 * (np.sin(_X) - _X * np.cos(_X)) / _X**3
_SIGMA8_WEIGHTS = SIGMA8_K**3 * _TOP_HAT**2 * np.log(_X[1] / _X[0]) / (2 * np.pi**2)


def sigma8_squared(power: Array) -> float:
    """Return the variance in spheres of 8 Mpc/h, for a spectrum tabulated at `SIGMA8_K`."""
    return float(_SIGMA8_WEIGHTS @ power)
