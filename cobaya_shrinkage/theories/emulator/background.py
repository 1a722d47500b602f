"""Cobaya's getters for functions of redshift, served from values that a theory has stored."""

from typing import Any

import numpy as np
from cobaya.log import LoggedError
from cobaya.theory import Theory

from cobaya_shrinkage.models.cosmology import SPEED_OF_LIGHT
from cobaya_shrinkage.support.arrays import Array

FUNCTIONS = (
    "Hubble",
    "angular_diameter_distance",
    "comoving_radial_distance",
    "sigma8_z",
    "fsigma8",
)


class Background(Theory):
    """A theory whose state has, under "numbers", each function's values at its `redshifts`."""

    redshifts: dict[str, Array]

    def _at(self, name: str, z: Any) -> Array:
        z, known = np.atleast_1d(z), self.redshifts[name]
        places = known[:-1].searchsorted(z - 1e-9)
        if np.abs(known[places] - z).max() > 1e-9:
            raise LoggedError(self.log, f"`{name}` was asked for at z = {known}, but not at {z}.")
        return self.current_state["numbers"][name][places]

    def get_Hubble(self, z: Any, units: str = "km/s/Mpc") -> Array:
        """Return H(z), in km/s/Mpc or 1/Mpc."""
        return self._at("Hubble", z) / {"km/s/Mpc": 1.0, "1/Mpc": SPEED_OF_LIGHT}[units]

    def get_angular_diameter_distance(self, z: Any) -> Array:
        """Return D_A(z) in Mpc."""
        return self._at("angular_diameter_distance", z)

    def get_comoving_radial_distance(self, z: Any) -> Array:
        """Return χ(z) in Mpc."""
        return self._at("comoving_radial_distance", z)

    def get_sigma8_z(self, z: Any) -> Array:
        """Return the Boltzmann code's σ8(z)."""
        return self._at("sigma8_z", z)

    def get_fsigma8(self, z: Any) -> Array:
        """Return the Boltzmann code's fσ8(z)."""
        return self._at("fsigma8", z)
