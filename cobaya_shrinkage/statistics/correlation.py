"""Correlation-function multipoles: their bins and their covariance (Grieb et al. 2016)."""

from functools import cached_property, partial

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from cobaya_shrinkage.statistics import arguments
from cobaya_shrinkage.statistics.generic import Bins, coordinate
from cobaya_shrinkage.statistics.physical import (
    MU,
    MU_WEIGHTS,
    QUADRUPOLE,
    SHARED_K,
    Physical,
    Values,
    column_edges,
    linear_shape,
    overlap,
    polynomials,
    unit_of,
)
from cobaya_shrinkage.statistics.scoring import PhysicalFit, fit_with_units
from cobaya_shrinkage.support.arrays import Array, IntArray

# Beyond this k, in h/Mpc, shot noise is all that matters to bins wider than 1 Mpc/h.
_LARGEST_K = 3.0
_MOST_NODES = 1500
# The scatter of ξ falls about as this power of s.
_SLOPE = -1.1
# The relative variance of coherent fluctuations is this squared over the volume in (Mpc/h)³.
_COHERENT = 200.0


class CorrelationBins(Bins):
    """The columns of correlation-function multipoles: `x` is s and `segment` is ℓ.

    Parameters
    ----------
    s : array_like, shape (d,)
        Each column's separation, in Mpc/h.
    ell : array_like, shape (d,)
        Each column's multipole.
    """

    statistic, citation = "correlation_multipoles", "Grieb2016"
    description = "correlation-function multipoles"
    position, x_label, symbol, doubtful_end = "s", "s [Mpc/h]", "ξ", -1
    header, units = ("s", "xi0", "xi2", "xi4"), ("Mpc/h",)
    position_names = "[sr](avg|eff|mean|mid|cen|cent|cent(er|re)s?|min|max)?|sep(aration)?"
    multipole_names = r"(?:xi(?:ell|l)?|corr)(\d)[sr]?"

    def __init__(self, s: ArrayLike, ell: ArrayLike) -> None:
        s = arguments.scales("s", s)
        ell = arguments.even_multipoles(ell, s.size)
        super().__init__(s, ell)
        self._state(ell=ell)

    s = Bins.x
    ell = coordinate("ell")

    def physical(self, mocks: Array) -> PhysicalFit:
        """Return the Gaussian covariance (Grieb et al. 2016)."""
        mean, sigma = mocks.mean(axis=0), mocks.std(axis=0)
        # Multipoles are often stored as s²ξ. That is worth a fit unless their scatter falls.
        log_s = np.log(self.s) - np.log(self.s).mean()
        falls = log_s @ np.log(sigma / np.sqrt(2 * self.ell + 1)) <= _SLOPE / 2 * log_s @ log_s
        model = partial(CorrelationCovariance, self, mean, sigma)
        return fit_with_units(model, self.s ** (0 if falls else 2), mocks)


class CorrelationCovariance(Physical):
    """The Gaussian modes of a smooth P(k, μ) with shot noise, and the pairs lost at the edges.

    P is a linear shape with a free tilt, raised on small scales, times the Kaiser factor and a
    Lorentzian damping. Power is in units of its monopole at k = 0.1 h/Mpc.
    """

    name = "correlation"

    def __init__(self, bins: CorrelationBins, mean: Array, sigma: Array, units: Array) -> None:
        self.bins, self.rank, self.mean, self.sigma = bins, bins.s, mean, sigma
        self.low, self.high = column_edges(bins.s, bins.ell, bins.edges)
        reach = min(2 * np.pi / np.median(self.high - self.low), _LARGEST_K)
        step = max(min(0.005, 1 / self.high.max()), reach / _MOST_NODES)
        self.k: Array = np.arange(step / 2, max(reach, 2 * step), step)
        self.bessel, self.units = self._bessel(self.k), units
        scale = units * (2 * bins.ell + 1)
        self.angles = scale[:, None] * polynomials(bins.ell) * np.sqrt(MU_WEIGHTS)
        self.priors = {
            "noise": 0.8,
            "beta": 0.12,
            "damping": 0.5,
            "tilt": 0.12,
            "halos": 0.6,
            "edges": 0.05,
            "depth": 0.03,
            "weights": 0.08,
        }

    def _bessel(self, k: Array) -> Array:
        """Return each bin's mean of i^ℓ j_ℓ(ks), times the root of the measure k² dk/π²."""
        nodes, gauss = np.polynomial.legendre.leggauss(6)
        s = self.low[:, None] + np.outer(self.high - self.low, (nodes + 1) / 2)
        weights: Array = gauss * s**2 / (s**2 @ gauss)[:, None]
        ell = self.bins.ell[:, None]
        mean = sum(
            weights[:, [node]] * special.spherical_jn(ell, s[:, [node]] * k)
            for node in range(nodes.size)
        )
        return (-1.0) ** (ell // 2) * mean * k * np.sqrt(np.gradient(k)) / np.pi

    @cached_property
    def _shared_bessel(self) -> Array:
        return self._bessel(SHARED_K)

    @staticmethod
    def _power(values: Values, k: Array) -> tuple[Array, float]:
        """Return P, of shape (μ, k), and the shot noise."""
        beta, mu = 0.25 + values["beta"], MU[:, None]
        kaiser = (1 + beta * mu**2) ** 2 / (1 + 2 * beta / 3 + beta**2 / 5)
        fingers = 1 + (k * mu * 2.5 * np.exp(values["damping"])) ** 2
        halos = 1 + 4 * k * np.exp(values["halos"])
        shape = linear_shape(k) * (k / 0.1) ** (values["tilt"] - 0.15) * halos
        return kaiser * shape / fingers, 0.9 * np.exp(values["noise"])

    def _weights(self, values: Values, columns: IntArray) -> Array:
        """Return the columns' (d, μ) weights, which grow as the survey's edges lose pairs."""
        rate = 0.08 + values["edges"] + (0.02 + values["depth"]) * QUADRUPOLE
        return self.angles[columns] * np.exp(np.outer(self.bins.s[columns] / 100, rate))

    def covariance(self, values: Values, columns: IntArray) -> Array:
        """Return the covariance; see `Physical`."""
        power, noise = self._power(values, self.k)
        weights, low, high = self._weights(values, columns), self.low[columns], self.high[columns]
        modes = weights[..., None] * self.bessel[columns, None]
        modes *= np.sqrt(power * (power + 2 * noise))
        modes = modes.reshape(len(columns), -1)
        # The integral of noise² converges slowly in k, but is only a count of pairs.
        pairs = 3 / (2 * np.pi) * overlap((low**3, high**3), (low**3, high**3), 1)
        # Uneven weights make it count for a little more or less than in the cross term.
        pairs *= noise**2 * np.exp(values["weights"])
        return modes @ modes.T + pairs * (weights @ weights.T)

    def response(self, values: Values, columns: IntArray) -> Array:
        """Return the response to the shared modes; see `Physical`."""
        power, noise = self._power(values, SHARED_K)
        weights = self._weights(values, columns)[..., None]
        return weights * self._shared_bessel[columns, None] * (power + noise)

    def coherent(self, values: Values) -> Array:
        """Return the amplitude, and one of each higher multipole in proportion to the monopole."""
        power, ell = self._power(values, self.k)[0], self.bins.ell
        transform = self.bessel @ (power * self.k).T * np.sqrt(self.k[1] - self.k[0]) / (2 * np.pi)
        smooth = np.sum(self.angles * np.sqrt(MU_WEIGHTS) * transform, axis=1)
        tidal = (
            self.units
            * (transform @ MU_WEIGHTS)
            * 3
            * np.sqrt(2 * ell + 1)
            / np.maximum(ell, 1) ** 2
        )
        higher = [tidal * (ell == value) for value in np.unique(ell[ell > 0])]
        return _COHERENT * np.column_stack(
            [self.mean / unit_of(self.mean, smooth, self.sigma), *higher]
        )
