"""The shape of a built-in galaxy model: slow tables, and fast weights of their rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import scipy
from numpy.polynomial import legendre

from cobaya_shrinkage.measurement.measurement import Window
from cobaya_shrinkage.support import cache
from cobaya_shrinkage.support.arrays import Array

# The share of a data bin's window that may lie beyond a model's range, and be left out.
_NEGLIGIBLE = 1e-3


@dataclass(frozen=True)
class Parameter:
    """A parameter's label, its default prior as Cobaya spells it, and where a chain starts."""

    latex: str
    prior: Mapping[str, Any]
    fiducial: float
    step: float


def normal(scale: float) -> dict[str, Any]:
    """Return a Gaussian prior around zero."""
    return {"dist": "norm", "loc": 0.0, "scale": scale}


# The fiducial values are those of the paper's analytical target.
BIAS = Parameter("b", {"min": 0.5, "max": 3.5}, 2.0, 0.02)
BIAS_TIMES_SIGMA8 = Parameter(r"b_1\sigma_8", {"min": 0.0, "max": 3.0}, 1.25, 0.015)
GROWTH_RATE = Parameter("f", {"min": 0.0, "max": 2.0}, 0.7, 0.05)


# The satellite fraction and the velocity dispersion in Mpc/h of each tracer (DESI 2024 V).
TRACERS = {"bgs": (0.15, 5.06), "lrg": (0.15, 6.19), "elg": (0.10, 3.11), "qso": (0.03, 5.68)}


def true_coordinates(k: Array, mu: Array, qpar: float, qper: float) -> tuple[Array, Array]:
    """Undo the Alcock–Paczynski distortion: return the true k, of shape (μ, k), and the true μ."""
    stretch = np.hypot(mu / qpar, np.sqrt(1 - mu**2) / qper)
    return np.outer(stretch, k), mu / (qpar * stretch)


class GalaxyModel(ABC):
    """Power-spectrum multipoles as weighted sums of tables, with the window folded in.

    A model gives `spectra`, which is slow, and `weights`, which is fast. Its linear parameters
    depend on the fitted `ells`, on the shot `noise` in (Mpc/h)³, and on any of the `TRACERS`.

    Attributes
    ----------
    parameters : mapping
        The parameters that enter non-linearly.
    slow : tuple of str
        Those that `spectra` takes, in its order.
    arguments : tuple of str
        What `weights` takes, in its order: parameters, or "sigma8".
    orders : ndarray, shape (terms,)
        The leading power of the linear spectrum in each table.
    k_limit : float
        The largest k, in h/Mpc, that the model gives.
    n_mu : int
        The number of Gauss–Legendre nodes in 0 < μ < 1.
    """

    parameters: ClassVar[dict[str, Parameter]]
    slow: ClassVar[tuple[str, ...]] = ()
    arguments: ClassVar[tuple[str, ...]]
    orders: Array
    k_limit: ClassVar[float]
    n_mu: ClassVar[int]

    def __init__(self, window: Window, ells: Sequence[int], noise: float, tracer: Any) -> None:
        self.linear = self.linear_parameters(ells, noise)
        if not set(window.ells) <= {0, 2, 4}:
            raise ValueError(
                f"The window takes the theory multipoles {list(window.ells)}, but the built-in "
                "models give only 0, 2 and 4. Leave the others out, or use `model: external`."
            )
        matrix = window.matrix.reshape(len(window.matrix), len(window.ells), -1)
        inside = window.k <= self.k_limit
        weight = np.abs(matrix).sum(axis=1)
        weight = weight[weight.any(axis=1)]  # BAO entries bypass the window.
        beyond = np.max(weight[:, ~inside].sum(axis=1) / weight.sum(axis=1))
        if beyond > _NEGLIGIBLE:
            raise ValueError(
                f"The window needs the model up to k = {window.k[-1]:.3g} h/Mpc, but the model "
                f"ends at {self.k_limit:g}, and {beyond:.1%} of one bin's weight lies beyond. "
                "Lower `kmax`, or use `model: external` with a theory that reaches so far."
            )
        self.notes: tuple[str, ...] = ()
        if not inside.all():
            self.notes = (
                f"The model ends at k = {self.k_limit:g} h/Mpc. The window's tail beyond that, at "
                f"most {beyond:.1e} of a bin's weight, is left out.",
            )
        self.k, self.ells = window.k[inside], window.ells
        self.window = matrix[:, :, inside]
        mu, weights = (part[self.n_mu :] for part in legendre.leggauss(2 * self.n_mu))
        self.mu, degrees = mu, np.array(self.ells)
        self.projection = (
            (2 * degrees[:, None] + 1) * legendre.legvander(mu, 4).T[degrees] * weights
        )

    @staticmethod
    def linear_parameters(ells: Sequence[int], noise: float) -> Mapping[str, Parameter]:
        """Return the parameters whose templates enter linearly, in the order of their rows."""
        return {}

    @abstractmethod
    def spectra(self, power: Callable[[Array], Array], k: Array, mu: Array, *slow: float) -> Array:
        """Return each table's P(k, μ), of shape (terms, μ, k); `k` has a row for each μ."""

    @abstractmethod
    def weights(self, *values: float) -> Array:
        """Return the tables' weights in the vector and in each template: (1 + q, terms)."""

    def multipoles(
        self, power: Callable[[Array], Array], qpar: float, qper: float, *slow: float
    ) -> Array:
        """Return the tables as they are observed but for the window: (terms, ℓ, k)."""
        spectra = self.spectra(power, *true_coordinates(self.k, self.mu, qpar, qper), *slow)
        return self.projection @ spectra / (qpar * qper**2)

    def convolve(self, multipoles: Array) -> Array:
        """Return (terms, d) from multipoles of shape (terms, ℓ, k)."""
        return multipoles.reshape(len(multipoles), -1) @ self.window.reshape(len(self.window), -1).T

    @property
    def identity(self) -> Hashable:
        """Equal for two models whose `multipoles` are."""
        return type(self).__name__, tuple(self.linear), tuple(self.ells), self.k.tobytes()

    def digest(self) -> str:
        """Return a hash of the code and the choices behind `multipoles`."""
        code = [cache.stamp(name) for name in (__package__, "velocileptors")]
        return cache.digest(code, scipy.__version__, self.identity)
