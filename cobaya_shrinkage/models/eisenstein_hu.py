"""The paper's fixed linear spectrum: Eisenstein & Hu 1998 with wiggles, at Planck 2015."""

from functools import cache
from typing import Any

from cobaya_shrinkage.support.arrays import Array

PLANCK_2015 = {"H0": 67.74, "Om0": 0.3089, "Ob0": 0.0486, "ns": 0.9667, "sigma8": 0.8159}


@cache
def _cosmology() -> Any:
    # Imported here: a run with a Boltzmann code never needs it.
    from colossus.cosmology.cosmology import Cosmology

    return Cosmology(name="planck15", flat=True, persistence="", interpolation=False, **PLANCK_2015)


def linear_power(k: Array, z: float) -> Array:
    """Return the linear matter spectrum in (Mpc/h)³ at wavenumbers `k` in h/Mpc."""
    cosmology = _cosmology()
    growth = cosmology.growthFactor(z)
    return growth**2 * cosmology.matterPowerSpectrum(k, model="eisenstein98")


def sigma8(z: float) -> float:
    """Return the spectrum's σ8 at redshift `z`."""
    return float(PLANCK_2015["sigma8"] * _cosmology().growthFactor(z))
