"""Angular auto- and cross-spectra: their bins and their covariance (Knox 1995)."""

import numpy as np
from numpy.typing import ArrayLike

from cobaya_shrinkage.statistics import arguments
from cobaya_shrinkage.statistics.fields import FieldCovariance
from cobaya_shrinkage.statistics.generic import Bins, coordinate
from cobaya_shrinkage.statistics.physical import (
    Leakage,
    NoTargetError,
    Values,
    column_edges,
    shells,
)
from cobaya_shrinkage.statistics.scoring import PhysicalFit, fit_physical
from cobaya_shrinkage.support.arrays import Array, IntArray

# Beyond its own cuts, a spectrum goes on about as this power of ℓ.
_SLOPE = -1.1


class AngularBins(Bins):
    """The columns of angular auto- and cross-spectra: `x` is ℓ, and a segment is a pair of fields.

    Parameters
    ----------
    ell : array_like, shape (d,)
        Each column's effective multipole.
    first, second : array_like, shape (d,)
        The labels, numbers or text, of each column's two fields. Pairs may be left out.
    n_modes : array_like, shape (d,), optional
        The number of modes in each column's band, (2ℓ + 1) Δℓ, up to a common factor.
    """

    statistic, description, citation = "angular_spectra", "angular spectra", "Knox1995"
    position = x_label = "ℓ"
    header, stated_by = ("ell", "cl_a_a", "cl_a_b", "cl_b_b"), ("first", "second")

    def __init__(
        self, ell: ArrayLike, first: ArrayLike, second: ArrayLike, n_modes: ArrayLike | None = None
    ) -> None:
        ell = arguments.scales("ell", ell)
        first = arguments.labels("first", first, ell.size)
        second = arguments.labels("second", second, ell.size)
        super().__init__(ell, [f"{a} x {b}" for a, b in zip(first, second, strict=True)])
        self._state(first=first, second=second, n_modes=arguments.mode_numbers(n_modes, ell.size))

    ell = Bins.x
    first = coordinate("first")
    second = coordinate("second")
    n_modes = coordinate("n_modes")

    def physical(self, mocks: Array) -> PhysicalFit:
        """Return the Gaussian covariance (Knox 1995)."""
        return fit_physical(AngularCovariance(self, mocks.mean(axis=0), mocks.std(axis=0)), mocks)


class AngularCovariance(FieldCovariance):
    """Cov(C^ab, C^cd) = (Ĉ^ac Ĉ^bd + Ĉ^ad Ĉ^bc)/modes within each band, mixed by a mask."""

    name = "angular"

    def __init__(self, bins: AngularBins, mean: Array, sigma: Array) -> None:
        super().__init__(np.stack([bins.first.astype(str), bins.second.astype(str)]))
        ell, edges, self.rank = shells(bins.ell, self.pair, bins.edges)
        self.leakage, n, bands = Leakage(*edges), len(self.names), np.eye(len(ell))[self.rank]
        self.log_ell = log_ell = np.log(ell) - np.log(ell).mean()
        low, high = column_edges(bins.ell, self.pair, bins.edges)
        self.modes = (2 * bins.ell + 1) * (high - low) if bins.n_modes is None else bins.n_modes
        self.modes = self.modes / np.median(self.modes)
        self.auto = np.equal(*self.fields)
        if not self.auto.any() or np.median(mean[self.auto]) <= 0:
            raise NoTargetError("it needs an auto-spectrum that is positive in the mocks' mean")

        nearest, self.beyond = [], np.zeros((len(ell), n, n))
        for pair, (a, b) in enumerate(self.pairs.T):
            columns = np.flatnonzero(self.pair == pair)[np.argsort(bins.ell[self.pair == pair])]
            known = log_ell[self.rank[columns]]
            nearest.append(np.interp(log_ell, known, mean[columns]))
            self.beyond[:, [a, b], [b, a]] = (log_ell - np.clip(log_ell, *known[[0, -1]]))[:, None]
        self.sizes = np.full(1 + n, np.sqrt(n / self.modes[self.auto].sum()))
        self.parts, weights = bands * mean[:, None], bands / (self.modes * sigma**2)[:, None]

        def start(power: int) -> float:
            spectra = np.transpose(nearest) * np.exp((_SLOPE + power) * self.beyond[:, *self.pairs])
            return self._start(spectra, ell ** (_SLOPE + power), ell**power, weights)

        # Spectra are often stored as ℓC or ℓ²C, where white noise has that shape too.
        start(min(range(3), key=lambda power: start(power) * (1 + (power > 0))))
        # The noise of a filtered map is not white, but falls as its signal does.
        ratios = np.log(np.hypot(np.einsum("bii->bi", self.signal) / self.noise, 0.05))
        self.filtered = ratios - ratios.mean(axis=0)
        self.priors |= {
            "filtered": np.full(n, 0.03),
            "splits": 0.3,
            "beyond": 0.3,
            "mask": 0.1,
            "modes": np.full(2, 0.02),
            # The lowest bands hold few multipoles, so their centres say little of their modes.
            "lowest": 0.1 / np.arange(1, 1 + min(len(ell), 4) * (bins.n_modes is None)),
        }

    def _spectra(self, values: Values) -> tuple[Array, Array]:
        noise = self.noise * np.exp(values["noise"] + values["filtered"] * self.filtered)
        return self.signal * np.exp(values["beyond"] * self.beyond), noise

    def covariance(self, values: Values, columns: IntArray) -> Array:
        """Return the covariance; see `Physical`."""
        roots, band, fields = self._roots(values), self.rank[columns], self.fields[:, columns]
        (a, b), leaked = roots[band, fields], self.leakage.root(band, values["mask"])
        covariance = (a @ a.T) * (b @ b.T) + (a @ b.T) * (b @ a.T)
        # Splitting the data, or removing each mock's own noise bias, changes an auto-spectrum's N².
        noise = self._spectra(values)[1][band, fields[0]] * self.auto[columns]
        own = np.outer(noise, noise) * np.equal.outer(fields[0], fields[0])
        covariance += 2 * np.expm1(values["splits"]) * own
        drift = np.vander(self.log_ell[band], 3)[:, :2] @ values["modes"]
        drift += np.pad(values["lowest"], (0, len(roots)))[band]
        leaked *= (np.exp(drift) / np.sqrt(self.modes[columns]))[:, None]
        return covariance * (leaked @ leaked.T)
