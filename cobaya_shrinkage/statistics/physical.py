"""What a physical covariance offers, and the pieces that several of them share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.polynomial import legendre
from numpy.typing import NDArray
from scipy import special

from cobaya_shrinkage.support.arrays import Array, IntArray

Values = Mapping[str, Any]
Edges = tuple[Array, Array]  # low and high

# Gauss–Legendre nodes in 0 < μ < 1, with weights that sum to one: exact for P² L₄ L₄.
MU, MU_WEIGHTS = (part[5:] for part in legendre.leggauss(10))
QUADRUPOLE = (3 * MU**2 - 1) / 2
# The cells of k, in h/Mpc, in which the blocks of a joint vector share their Fourier modes.
_SHARED_CELLS = np.linspace(0, 0.6, 201)[:-1], np.linspace(0, 0.6, 201)[1:]
SHARED_K = np.mean(_SHARED_CELLS, axis=0)

NO_PHYSICS = (
    "The `gaussian` target is for a statistic whose physical covariance is known. Say which one "
    "with `statistic` (in Python, `bins=MultipoleBins(...)` and the like), or unset `target`."
)


class NoTargetError(ValueError):
    """The mocks or the bins do not give what a physical covariance needs."""


class Physical(ABC):
    """A covariance as a function of a few numbers, up to an overall factor.

    It is built from the bins, and from the mean and the standard deviation of the mocks.

    Attributes
    ----------
    name : str
        The target's name in the log.
    priors : mapping
        From each number's name to its prior width around zero; an array for several numbers.
    rank : ndarray, shape (d,)
        Orders the columns so that those which correlate most stand close together.
    shaping : tuple of str
        The numbers that set the shapes of the coherent fluctuations, and nothing else.
    group : int
        About how many columns of a long vector are fitted together.
    adjustable : bool
        Whether real mocks often depart from it, so that it is also tried with larger corrections.
    """

    name: str
    priors: Mapping[str, Any]
    rank: NDArray[Any]
    shaping: tuple[str, ...] = ()
    group, adjustable = 90, False

    @abstractmethod
    def covariance(self, values: Values, columns: IntArray) -> Array:
        """Return the covariance of the given columns, without the `coherent` fluctuations."""

    @abstractmethod
    def coherent(self, values: Values) -> Array:
        """Return the (d, q) fluctuations that span many bins, at the size that is usual.

        The first is that of the overall amplitude.
        """

    def response(self, values: Values, columns: IntArray) -> Array | None:
        """Return how the columns follow the power of the density field's modes, if they do.

        The shape is (columns, μ, k), on `MU` and `SHARED_K`, for fluctuations of unit variance.
        """
        return None


def polynomials(ell: IntArray, mu: Array = MU[None]) -> Array:
    """Return L_ℓ(μ) of each column's own ℓ, for μ of shape (d, ...): by default `MU` for each."""
    return special.eval_legendre(ell.reshape(-1, *[1] * (mu.ndim - 1)), mu)


def unit_of(mean: Array, model: Array, sigma: Array) -> float:
    """Return the mean's size over a model's, each measured against the mocks' scatter."""
    return float(np.linalg.norm(mean / sigma) / np.linalg.norm(model / sigma)) or 1.0


def bin_edges(x: Array) -> Edges:
    """Return the low and high edges of bins with these ascending centres, which may have gaps."""
    if x.size == 1:
        return 0.95 * x, 1.05 * x
    steps = np.diff(x)
    # A step of nearly twice both its neighbours is a bin that was cut, and not a wide one.
    neighbours = np.maximum(np.r_[np.inf, steps[:-1]], np.r_[steps[1:], np.inf])
    steps = np.where(steps > 1.8 * neighbours, neighbours, steps)
    # The end bins go on as the others do, evenly or geometrically.
    ends = steps[[0, -1]] * np.clip(
        steps[[0, -1]] / steps[[1 % steps.size, -2 % steps.size]], 0.4, 2.5
    )
    return np.maximum(x - np.r_[ends[0], steps] / 2, 0), x + np.r_[steps, ends[1]] / 2


def column_edges(x: Array, segment: NDArray[Any], stated: Array | None) -> Edges:
    """Return each column's low and high edge: as `stated`, or from its own segment's centres."""
    if stated is not None:
        return np.maximum(stated[:, 0], 0), stated[:, 1]
    low, high = np.empty(x.size), np.empty(x.size)
    for columns in segment == np.unique(segment)[:, None]:
        grid, place = np.unique(x[columns], return_inverse=True)
        low[columns], high[columns] = (edge[place] for edge in bin_edges(grid))
    return low, high


def shells(x: Array, segment: NDArray[Any], stated: Array | None) -> tuple[Array, Edges, IntArray]:
    """Return the distinct bins of x, their low and high edges, and each column's bin.

    Segments state the same bin with slightly different means, so values that are within a quarter
    of a bin's width count as one.
    """
    low, high = column_edges(x, segment, stated)
    reach = (high - low) / 4
    order = np.argsort(x, kind="stable")
    apart = np.diff(x[order]) > np.minimum(reach[order][1:], reach[order][:-1])
    shell = np.empty(x.size, dtype=int)
    shell[order] = np.cumsum(np.r_[False, apart])
    centre, low, high = (np.bincount(shell, each) / np.bincount(shell) for each in (x, low, high))
    return centre, bin_edges(centre) if stated is None else (low, high), shell


def overlap(bins: Edges, others: Edges = _SHARED_CELLS, power: float = 0.5) -> Array:
    """Return the correlation of white noise between two sets of bins.

    With a `power` of one it is the covariance of the bins' means, for noise of unit density.
    """
    (low, high), (first, last) = bins, others
    common = np.minimum.outer(high, last) - np.maximum.outer(low, first)
    return np.maximum(common, 0) / np.outer(high - low, last - first) ** power


class Leakage:
    """The mixing of neighbouring bins of k by a survey's window.

    The share of pairs that a survey holds falls with their separation s, about as exp(−cs). To
    first order in c that couples bins as 1/Δk², and the coupling is taken to all orders by a
    matrix exponential. A negative strength undoes a window, as window-free estimators do.
    """

    def __init__(self, low: Array, high: Array) -> None:
        width = high - low
        # The cut-off of the coupling at short distances: a survey some ten bins' lengths across.
        soft = np.median(width) / 8

        def ramp(u: Any) -> Array:
            return np.log1p((u / soft) ** 2) / 2

        a, b = high[:, None], low[:, None]
        coupling = ramp(a - low) + ramp(b - high) - ramp(a - high) - ramp(b - low)
        coupling *= np.median(width) / np.sqrt(np.outer(width, width)) / ramp(np.median(width))
        self._rates, self.modes = np.linalg.eigh(coupling)

    def root(self, bins: IntArray, strength: Array | float, bend: Array | float = 0.0) -> Array:
        """Return the weights of `modes` in these bins, whose products sum to their correlation.

        Neighbours correlate by about two thirds of `strength`, which broadcasts against `bins`.
        `bend` is the same for exp(−c²s²). Neither changes the variance to first order.
        """
        lost = np.multiply.outer(strength, self._rates - 2) + np.multiply.outer(
            bend, self._rates**2 - 5
        )
        return self.modes[bins] * np.exp(-lost / 2)


def linear_shape(k: Array) -> Array:
    """Return a linear spectrum of today's usual shape, which is one at k = 0.1 h/Mpc.

    It is the fit of Bardeen et al. (1986) with Γ = 0.16, times damped acoustic oscillations.
    """

    def smooth(k: Any) -> Any:
        q = k / 0.16
        series = 1 + 3.89 * q + (16.1 * q) ** 2 + (5.46 * q) ** 3 + (6.71 * q) ** 4
        return k**0.965 * (np.log1p(2.34 * q) / (2.34 * q)) ** 2 / np.sqrt(series)

    wiggles = 0.075 * np.sin(105 * k) * np.exp(-((k / 0.17) ** 2)) * np.tanh((k / 0.03) ** 2)
    return smooth(k) / smooth(0.1) * (1 + wiggles)
