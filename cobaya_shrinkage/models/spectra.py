"""The linear spectra that stay fixed during a run."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from cobaya_shrinkage.measurement.loader import read_curve
from cobaya_shrinkage.models import eisenstein_hu, installed
from cobaya_shrinkage.models.cosmology import SIGMA8_K, Cosmology, Distances, sigma8_squared
from cobaya_shrinkage.models.fiducial import TEMPLATE_K, solve_with_camb
from cobaya_shrinkage.support import cache
from cobaya_shrinkage.support.arrays import Array

# A table must hold the turnover and the scales that feed the loops. Power laws serve beyond.
_LEAST_RANGE = (0.005, 1.0)


class _Interpolated:
    """A cubic spline of ln P in ln k, continued as a power law at each end."""

    def __init__(self, k: Array, power: Array) -> None:
        from scipy.interpolate import CubicSpline

        self._spline = CubicSpline(np.log(k), np.log(power), bc_type="natural")

    def __call__(self, k: Array) -> Array:
        inside = np.clip(np.log(k), *self._spline.x[[0, -1]])
        return np.exp(self._spline(inside) + self._spline(inside, 1) * (np.log(k) - inside))


@dataclass(frozen=True, eq=False)
class FixedSpectrum:
    """A linear spectrum at the sample's redshift.

    Attributes
    ----------
    power : callable
        From k in h/Mpc to P in (Mpc/h)³.
    sigma8 : float
    distances : Distances or None
        Those of its cosmology, where that is known.
    key : str
        Identifies it in the cache. For a file, it is the hash of its content.
    """

    power: Callable[[Array], Array]
    sigma8: float
    distances: Distances | None
    key: str

    @classmethod
    def eisenstein_hu(cls, z: float) -> Self:
        """Return the paper's spectrum."""
        key = cache.digest(eisenstein_hu.PLANCK_2015, installed.stamp("colossus"), z)
        # With σ8 in the cache too, a warm start does not import colossus.
        sigma8 = cache.cached(key, lambda: {"sigma8": np.array(eisenstein_hu.sigma8(z))})["sigma8"]
        distances = Distances.flat(eisenstein_hu.PLANCK_2015["Om0"], z)
        return cls(partial(eisenstein_hu.linear_power, z=z), float(sigma8), distances, key)

    @classmethod
    def camb(cls, cosmology: Mapping[str, Any], z: float) -> Self:
        """Return the spectrum of a cosmology, which is given as CAMB's parameters."""
        key = cache.digest(sorted(cosmology.items()), installed.stamp("camb"), z, len(TEMPLATE_K))
        solved = cache.cached(key, lambda: solve_with_camb(cosmology, z))
        distances = Distances(*solved["distances"].tolist())
        return cls.tabulated(TEMPLATE_K, solved["power"], "CAMB's spectrum", distances)

    @classmethod
    def read(cls, name: str, folder: str | None) -> Self:
        """Return the spectrum in a file, whose `name` starts in `folder`."""
        k, power, digest = read_curve(name, Path(folder).expanduser() if folder else None)
        return replace(cls.tabulated(k, power, f"The `power_spectrum` {name}"), key=digest)

    @classmethod
    def tabulated(
        cls, k: Array, power: Array, what: str, distances: Distances | None = None
    ) -> Self:
        """Return the spectrum through a table; `what` names it in errors."""
        k, power = k[np.argsort(k)], power[np.argsort(k)]
        if not (k[0] > 0 and (np.diff(k) > 0).all() and (power > 0).all()):
            raise ValueError(
                f"{what} must hold distinct k and a linear P that are all above zero. Give k in "
                "h/Mpc and P in (Mpc/h)³, not their logarithms."
            )
        if k[0] > _LEAST_RANGE[0] or k[-1] < _LEAST_RANGE[1]:
            raise ValueError(
                f"{what} covers k = {k[0]:.3g} to {k[-1]:.3g} h/Mpc, and the model needs at least "
                f"{_LEAST_RANGE[0]:g} to {_LEAST_RANGE[1]:g}. Tabulate it from 1e-4 to 10."
            )
        function = _Interpolated(k, power)
        key = hashlib.sha256(k.tobytes() + power.tobytes()).hexdigest()
        return cls(function, sigma8_squared(function(SIGMA8_K)) ** 0.5, distances, key)

    def seen_from(self, fiducial: Distances | None) -> Cosmology:
        """Return it as a measurement sees it that assumed `fiducial`, or else its own distances."""
        if fiducial is None or self.distances is None:
            return Cosmology(self.power)
        own = self.distances
        return Cosmology(
            self.power, fiducial.hubble / own.hubble, own.transverse / fiducial.transverse
        )
