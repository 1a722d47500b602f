"""What a galaxy model needs of a cosmology: the linear spectrum and the distances at one z."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.polynomial import legendre, polynomial

from cobaya_shrinkage.measurement.loader import read_curve
from cobaya_shrinkage.models import eisenstein_hu
from cobaya_shrinkage.support import cache
from cobaya_shrinkage.support.arrays import Array

SPEED_OF_LIGHT = 299792.458  # km/s
# The fields whose spectrum galaxies may trace, by Cobaya's names.
FIELDS = {"delta_nonu": "baryons and cold dark matter", "delta_tot": "all matter"}
# Dense enough for a spline to follow the acoustic wiggles to 1e-5.
TEMPLATE_K = np.geomspace(1e-4, 30, 1500)
# A table must hold the turnover and the scales that feed the loops. Power laws serve beyond.
_LEAST_RANGE = (0.005, 1.0)

# The variance in spheres of 8 Mpc/h is the sum of a spectrum at these k, with these weights.
_SIGMA8_K = np.geomspace(1e-4, 20, 400)
_X = 8 * _SIGMA8_K
_TOP_HAT = 3 * (np.sin(_X) - _X * np.cos(_X)) / _X**3
_SIGMA8_WEIGHTS = _SIGMA8_K**3 * _TOP_HAT**2 * np.log(_X[1] / _X[0]) / (2 * np.pi**2)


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


def _solve_with_camb(cosmology: Mapping[str, Any], z: float) -> dict[str, Array]:
    """Return the "power" of baryons and cold dark matter at `TEMPLATE_K`, and the "distances"."""
    import camb

    try:
        settings = camb.set_params(redshifts=[z], kmax=10.0, WantCls=False, **cosmology)
        results = camb.get_results(settings)
    except (camb.CAMBError, ValueError, TypeError) as error:
        raise ValueError(f"CAMB cannot solve the `fiducial_cosmology`: {error}") from None
    spline = results.get_matter_power_interpolator(
        nonlinear=False, var1="delta_nonu", var2="delta_nonu", extrap_kmax=2 * TEMPLATE_K[-1]
    )
    transverse = (1 + z) * results.angular_diameter_distance(z) * settings.h
    return {
        "power": spline.P(z, TEMPLATE_K),
        "distances": np.array([transverse, results.hubble_parameter(z) / settings.h]),
    }


def _continued(spline: Any, k: Array) -> Array:
    """Return P from a spline of ln P in ln k, with a power law beyond each end."""
    inside = np.clip(np.log(k), *spline.x[[0, -1]])
    return np.exp(spline(inside) + spline(inside, 1) * (np.log(k) - inside))


@dataclass(frozen=True, eq=False)
class Cosmology:
    """A cosmology at the sample's redshift.

    Attributes
    ----------
    power : callable
        From k in h/Mpc to the linear P in (Mpc/h)³.
    sigma8 : float
    distances : Distances or None
        A spectrum from a file has none.
    key : str
        Identifies a fixed one in the cache. For a file, it is the hash of its content.
    f : float
        The growth rate d ln σ8 / d ln a, where the spectrum is known at several times.
    """

    power: Callable[[Array], Array]
    sigma8: float
    distances: Distances | None
    key: str = ""
    f: float = np.nan

    @classmethod
    def eisenstein_hu(cls, z: float) -> Self:
        """Return the paper's spectrum."""
        key = cache.digest(eisenstein_hu.PLANCK_2015, cache.stamp("colossus"), z)
        # With σ8 in the cache too, a warm start does not import colossus.
        sigma8 = cache.cached(key, lambda: {"sigma8": np.array(eisenstein_hu.sigma8(z))})["sigma8"]
        distances = Distances.flat(eisenstein_hu.PLANCK_2015["Om0"], z)
        return cls(partial(eisenstein_hu.linear_power, z=z), float(sigma8), distances, key)

    @classmethod
    def camb(cls, parameters: Mapping[str, Any], z: float) -> Self:
        """Return the cosmology that CAMB finds for its `parameters`."""
        key = cache.digest(sorted(parameters.items()), cache.stamp("camb"), z, len(TEMPLATE_K))
        solved = cache.cached(key, lambda: _solve_with_camb(parameters, z))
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
        from scipy.interpolate import CubicSpline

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
        function = partial(_continued, CubicSpline(np.log(k), np.log(power), bc_type="natural"))
        key = hashlib.sha256(k.tobytes() + power.tobytes()).hexdigest()
        return cls(function, float(_SIGMA8_WEIGHTS @ function(_SIGMA8_K)) ** 0.5, distances, key)

    @classmethod
    def growing(cls, k: Array, log_a: Array, grid: Array, distances: Distances) -> Self:
        """Return the cosmology at `log_a` = 0, from spectra of shape (log_a, k) around that."""
        from scipy.interpolate import CubicSpline

        series, log_k = polynomial.polyfit(log_a, np.log(grid), len(log_a) - 1)[:2], np.log(k)
        spline = CubicSpline(log_k, series, axis=1)  # Of ln P, and of its slope in ln a.
        below, above = (np.diff(series) / np.diff(log_k))[0, [0, -1]]

        def power(k: Array) -> Array:
            """Return the spectrum, continued as a power law at either end."""
            inside = np.clip(np.log(k), log_k[0], log_k[-1])
            beyond = np.log(k) - inside
            return np.exp(spline(inside)[0] + beyond * np.where(beyond < 0, below, above))

        parts = _SIGMA8_WEIGHTS * power(_SIGMA8_K)
        slopes = spline(np.clip(np.log(_SIGMA8_K), log_k[0], log_k[-1]))[1]
        return cls(power, parts.sum() ** 0.5, distances, f=parts @ slopes / parts.sum() / 2)

    def distortion(self, fiducial: Distances | None) -> tuple[float, float]:
        """Return q∥ and q⊥: the true distances over those that the measurement assumed, if any."""
        if fiducial is None or (own := self.distances) is None:
            return 1.0, 1.0
        return fiducial.hubble / own.hubble, own.transverse / fiducial.transverse
