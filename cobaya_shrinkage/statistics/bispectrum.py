"""Bispectrum multipoles: their bins and their covariance (Scoccimarro et al. 1998)."""

from itertools import permutations

import numpy as np
from numpy.typing import ArrayLike

from cobaya_shrinkage.statistics import arguments
from cobaya_shrinkage.statistics.generic import Bins, coordinate
from cobaya_shrinkage.statistics.physical import (
    MU,
    MU_WEIGHTS,
    QUADRUPOLE,
    Leakage,
    Physical,
    Values,
    bin_edges,
    linear_shape,
    overlap,
    polynomials,
    unit_of,
)
from cobaya_shrinkage.statistics.scoring import PhysicalFit, fit_physical
from cobaya_shrinkage.support.arrays import Array, IntArray

_NODES_A_SIDE = 12
_TURNS = 4


class TriangleBins(Bins):
    """The columns of a bispectrum: `x` is each triangle's perimeter, and `segment` is ℓ.

    Parameters
    ----------
    triangles : array_like, shape (d, 3)
        The centres of the three sides' bins, in h/Mpc.
    ell : array_like, shape (d,), optional
        Each column's multipole. By default, all are monopoles.
    """

    statistic, description, citation = "bispectrum", "the bispectrum", "Scoccimarro1998"
    position, x_label, symbol = "k", "k1 + k2 + k3 [h/Mpc]", "B"
    header, stated_by = ("k1", "k2", "k3", "B0", "B2", "B4"), ("triangles",)
    multipole_names = r"bk?(\d)"

    def __init__(self, triangles: ArrayLike, ell: ArrayLike | None = None) -> None:
        given = np.asarray(triangles, dtype=object)
        if given.ndim != 2 or given.shape[1] != 3:
            raise ValueError(
                f"`triangles` must have the shape (d, 3), three sides a column, not {given.shape}."
            )
        sides = np.column_stack([arguments.scales("triangles", k) for k in given.T])
        ell = arguments.even_multipoles(np.zeros(len(sides)) if ell is None else ell, len(sides))
        super().__init__(sides.sum(axis=1), ell)
        self._state(ell=ell, triangles=sides)

    triangles = coordinate("triangles")
    ell = coordinate("ell")

    def physical(self, mocks: Array) -> PhysicalFit:
        """Return the Gaussian covariance (Scoccimarro et al. 1998), and that of shared sides."""
        return fit_physical(BispectrumCovariance(self, mocks.mean(0), mocks.std(0)), mocks)


def side_shells(sides: Array) -> tuple[Array, IntArray]:
    """Return the distinct bins of k, and the bin of each of the (d, 3) sides.

    A file may give each triangle's own mean sides, so values much closer than the bins' step, which
    the largest gaps show, count as one.
    """
    values, place = np.unique(sides, return_inverse=True)
    gaps = np.diff(values, prepend=values[0])
    label = np.cumsum((gaps > gaps.max() / 4) | (gaps > 0.08 * values))[place.ravel()]
    return np.bincount(label, sides.ravel()) / np.bincount(label), label.reshape(sides.shape)


def cells(low: Array, high: Array) -> tuple[Array, Array]:
    """Integrate over the part of each cell where the triangle closes.

    Parameters
    ----------
    low, high : ndarray, shape (d, 3)
        The edges of the sides' bins, the longest last.

    Returns
    -------
    volume : ndarray, shape (d,)
        The integral of q₁q₂q₃, which counts the triangles.
    cosines : ndarray, shape (d, 3)
        The mean cosine between each side and the longest.
    """
    width = high - low
    q = low[..., None] + width[..., None] * (np.arange(_NODES_A_SIDE) + 0.5) / _NODES_A_SIDE
    a, b = q[:, 0, :, None], q[:, 1, None, :]
    least = np.maximum(low[:, 2, None, None], abs(a - b))
    most = np.minimum(high[:, 2, None, None], a + b)
    # The floor keeps a cell that these edges leave open, as mean sides of wide bins may.
    weight = a * b * np.maximum(most**2 - least**2, 1e-3 * (high**2 - low**2)[:, 2, None, None]) / 2
    c = np.sqrt((most**2 + least**2) / 2)
    cosines = [
        np.average(np.clip((x**2 + c**2 - y**2) / (2 * x * c), -1, 1), (1, 2), weight)
        for x, y in ((a, b), (b, a))
    ]
    volume = weight.mean(axis=(1, 2)) * width[:, 0] * width[:, 1]
    return volume, np.column_stack([*cosines, np.ones(len(low))])


class BispectrumCovariance(Physical):
    """Gaussian triangles, mixed by a window, and the fluctuations of the sides that they share.

    The Gaussian part is (2ℓ+1)(2ℓ′+1) s ⟨L_ℓ L_ℓ′ P(k₁)P(k₂)P(k₃)⟩/V₁₂₃, averaged over the
    triangle's orientations, with μ that of its longest side and shot noise inside a smooth P.
    A shell with more power than usual also raises every triangle that has a side in it.
    """

    name = "bispectrum"

    def __init__(self, bins: TriangleBins, mean: Array, sigma: Array) -> None:
        self.ell = ell = bins.ell
        self.k, self.shell = side_shells(np.sort(bins.triangles, axis=1))
        low, high = bin_edges(self.k)
        self.leakage, self.to_shared = Leakage(low, high), overlap((low, high))
        self.modes = self.k**2 * (high - low)
        self.volume, cosines = cells(low[self.shell], high[self.shell])
        self.rank = triangle = np.unique(self.shell, axis=0, return_inverse=True)[1].ravel()

        turns = np.cos((np.arange(_TURNS) + 0.5) * np.pi / _TURNS)
        sines = np.sqrt(1 - cosines**2) * [1, -1, 0]
        across = np.outer(np.sqrt(1 - MU**2), turns).ravel()
        self.mu = cosines[..., None] * np.repeat(MU, _TURNS) + sines[..., None] * across
        longest = self.shell == self.shell[:, 2:]
        weights = np.average(polynomials(ell, self.mu), 1, longest[..., None] + 0 * self.mu)
        measure = np.sqrt(np.repeat(MU_WEIGHTS, _TURNS) / _TURNS)
        self.angles = (2 * ell + 1)[:, None] * weights * measure
        self.along = (2 * ell + 1)[:, None] * polynomials(ell, cosines)

        # The mean in the unit of the covariance, where B is about P₁P₂ + P₂P₃ + P₃P₁.
        power = self._power({"tilt": 0.0})
        tree = np.sum(power * np.roll(power, 1, axis=1), axis=1)
        monopole = np.bincount(triangle, mean * (ell == 0)).astype(float)[triangle]
        unit = unit_of(monopole, tree, sigma)
        self.monopole, self.mean = monopole / unit, mean / unit

        # Estimators differ in how they weigh flat triangles, the largest scales and equal sides.
        closed = self.volume / (self.k * (high - low))[self.shell].prod(axis=1)
        largest = np.sum((self.k[0] / self.k[self.shell]) ** 2, axis=1)
        features = [np.log(closed), largest, largest * (ell > 0)]
        for higher in np.unique(ell[ell > 0]):
            features += [(ell == higher) * (longest.sum(axis=1) == n) / 2 * n for n in (1, 2, 3)]
        self.features = np.column_stack(features)
        self.priors = {
            "noise": 0.8,
            "beta": 0.1,
            "tilt": 0.15,
            "window": 0.2,
            "features": np.full(len(features), 0.06),
            "sides": 0.5,
            "sides_tilt": 0.3,
            "sides_noise": 0.6,
            "sides_mu": 0.3,
        }

    def _power(self, values: Values) -> Array:
        """Return the (d, 3) monopole at each side."""
        return (linear_shape(self.k) * (self.k / 0.05) ** (values["tilt"] - 0.05))[self.shell]

    def _sides(self, values: Values, columns: IntArray) -> Array:
        """Return the columns' (d, μ, shell) response to the power in each shell."""
        ell, shell = self.ell[columns], self.shell[columns]
        noise = self._power(values)[columns].sum(axis=1) * np.exp(values["sides_noise"])
        isotropic = (self.monopole[columns] + noise)[:, None] * self.along[columns]
        angles = polynomials(ell) * (1 + (0.15 + values["sides_mu"]) * QUADRUPOLE)
        each = (
            isotropic[..., None] * angles[:, None] + (self.mean[columns] * (ell > 0))[:, None, None]
        )
        response = np.zeros((len(columns), MU.size, self.k.size))
        for side in range(3):
            response[np.arange(len(columns)), :, shell[:, side]] += each[:, side]
        size = 14 * np.exp(values["sides"]) * (self.k / 0.03) ** (values["sides_tilt"] - 0.4)
        return response * size * np.sqrt(MU_WEIGHTS[:, None] / self.modes)

    def covariance(self, values: Values, columns: IntArray) -> Array:
        """Return the covariance; see `Physical`."""
        kaiser = (1 + (0.33 + values["beta"]) * self.mu[columns] ** 2) ** 2
        power = self._power(values)[columns, :, None] * kaiser + 0.3 * np.exp(values["noise"])
        scale = np.exp(self.features[columns] @ values["features"]) / np.sqrt(self.volume[columns])
        modes = scale[:, None] * self.angles[columns] * np.sqrt(power.prod(axis=1))
        # Two cells correlate through each pairing of their sides, which also gives s = 6, 2 or 1.
        root = self.leakage.root(self.shell[columns].T, values["window"])
        pairs = [[first @ second.T for second in root] for first in root]
        shared = sum(pairs[0][a] * pairs[1][b] * pairs[2][c] for a, b, c in permutations(range(3)))
        sides = self._sides(values, columns).reshape(len(columns), -1)
        return modes @ modes.T * shared + sides @ sides.T

    def response(self, values: Values, columns: IntArray) -> Array:
        """Return the response to the shared modes; see `Physical`."""
        return self._sides(values, columns) @ self.to_shared

    def coherent(self, values: Values) -> Array:
        """Return the fluctuation of the overall amplitude."""
        return 150 * np.where(self.ell == 0, self.monopole, self.mean)[:, None]
