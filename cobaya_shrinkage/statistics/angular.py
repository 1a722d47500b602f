"""Angular auto- and cross-spectra: their bins and their covariance (Knox 1995)."""

import numpy as np
from numpy.typing import ArrayLike

from cobaya_shrinkage.statistics import arguments
from cobaya_shrinkage.statistics.generic import Bins, coordinate
from cobaya_shrinkage.statistics.physical import (
    Leakage,
    NoTargetError,
    Physical,
    Values,
    column_edges,
    shells,
)
from cobaya_shrinkage.statistics.scoring import PhysicalFit, fit_physical
from cobaya_shrinkage.support.arrays import Array, IntArray

# Beyond its own cuts, a spectrum goes on about as this power of ℓ.
_SLOPE = -1.1
# Eigenvalues of the fields' correlations are kept above a floor, so that Ĉ is positive definite.
# It starts high, where wrong guesses of the missing pairs do little harm, and the fit lowers it.
_FLOOR = 0.1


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


def _square_root(spectra: Array, floor: float) -> Array:
    """Return a root of (bands, fields, fields) spectra, with negative eigenvalues lifted."""
    scale = np.sqrt(np.einsum("bii->bi", spectra))[:, :, None]
    values, vectors = np.linalg.eigh(spectra / scale / scale.mT)
    values = (values + np.hypot(values, floor)) / 2 + floor**2 / 10
    return scale * (vectors * np.sqrt(values[:, None])) @ vectors.mT


def _noise_levels(
    signal: Array, scatter: Array, field: IntArray, shape: Array
) -> tuple[float, float, Array]:
    """Fit scatter = f (signal + noise × shape) to the auto-spectra, with one noise a field.

    Returns the misfit, f and the noises, from a grid: they only start the full fit.
    """
    ceiling = np.median(np.sort(scatter / np.abs(signal))[: max(1, len(signal) // 4)])
    factors = ceiling * np.geomspace(1e-3, 1.5, 60)
    shares = np.geomspace(1e-3, 3, 40)
    costs, noises = [], []
    for own in field == np.unique(field)[:, None]:
        levels = np.outer(np.min(scatter[own] / shape[own]) / factors, shares)
        model = factors[:, None, None] * (np.abs(signal[own]) + levels[..., None] * shape[own])
        misfit = np.sum(np.log(model / scatter[own]) ** 2, axis=2)
        costs.append(misfit.min(axis=1))
        noises.append(levels[np.arange(factors.size), misfit.argmin(axis=1)])
    best = np.argmin(total := np.sum(costs, axis=0))
    return total[best], factors[best], np.array(noises)[:, best]


class AngularCovariance(Physical):
    """Cov(C^ab, C^cd) = (Ĉ^ac Ĉ^bd + Ĉ^ad Ĉ^bc)/modes within each band.

    Ĉ is the mocks' mean with a fitted noise in each field. A pair that the vector leaves out has
    a fitted correlation coefficient, and a missing auto-spectrum is a fitted power law.
    """

    name, shaping = "angular", ("responses", "rise")

    def __init__(self, bins: AngularBins, mean: Array, sigma: Array) -> None:
        labels = np.stack([bins.first.astype(str), bins.second.astype(str)])
        names, place = np.unique(labels, return_inverse=True)
        self.first, self.second = a, b = np.sort(place.reshape(2, -1), axis=0)
        n, pair = len(names), a * len(names) + b
        ell, edges, self.band = shells(bins.ell, pair, bins.edges)
        self.rank, self.mean = self.band, mean
        self.log_ell = np.log(ell) - np.log(ell).mean()
        self.leakage = Leakage(*edges)
        low, high = column_edges(bins.ell, pair, bins.edges)
        self.modes = (2 * bins.ell + 1) * (high - low) if bins.n_modes is None else bins.n_modes
        self.modes = self.modes / np.median(self.modes)

        auto, scatter = a == b, sigma * np.sqrt(self.modes / 2)
        if not auto.any() or np.median(mean[auto]) <= 0:
            raise NoTargetError("it needs an auto-spectrum that is positive in the mocks' mean")
        # Spectra are often stored as ℓC or ℓ²C, where white noise has that shape too.
        fits = [
            _noise_levels(
                mean[auto], scatter[auto], a[auto], np.exp(p * self.log_ell)[self.band[auto]]
            )
            for p in range(3)
        ]
        self.power = int(
            np.argmin([misfit * (1 + (p > 0)) for p, (misfit, _, _) in enumerate(fits)])
        )
        _, self.factor, levels = fits[self.power]
        self.noise = np.zeros(n)
        self.noise[np.unique(a[auto])] = levels

        self.signal, self.beyond = np.zeros((2, len(ell), n, n))
        for key in np.unique(pair):
            columns = np.flatnonzero(pair == key)[np.argsort(bins.ell[pair == key])]
            known = self.log_ell[self.band[columns]]
            flat = mean[columns] * np.exp(-(_SLOPE + self.power) * known)
            entries = (slice(None), [key // n, key % n], [key % n, key // n])
            self.signal[entries] = np.interp(self.log_ell, known, flat)[:, None]
            self.beyond[entries] = (self.log_ell - np.clip(self.log_ell, *known[[0, -1]]))[:, None]
        self.signal *= np.exp((_SLOPE + self.power) * self.log_ell)[:, None, None]

        self.unseen = np.setdiff1d(np.arange(n), a[auto])
        for field in self.unseen:
            # The scatter of a cross-spectrum is about the root of its two fields' power.
            columns = (a == field) | (b == field)
            other, band = (a + b - field)[columns], self.band[columns]
            theirs = np.abs(self.signal[band, other, other]) + self.noise[other]
            ours = (scatter[columns] / self.factor) ** 2 * 2
            self.noise[field] = np.median(ours / np.where(theirs > 0, theirs, np.sqrt(ours)))
        missing = np.triu(np.ones((n, n), dtype=bool), 1)
        missing[a, b] = False
        self.missing = np.nonzero(missing)
        self.priors = {
            "noise": np.full(n, 1.2),
            "noise_tilt": np.where(np.isin(np.arange(n), self.unseen), 0.7, 0.02),
            "missing": np.full(missing.sum(), 0.15),
            "missing_tilt": 0.1,
            "floor": 2.0,
            "beyond": 0.3,
            "mask": 0.1,
            "rise": 0.1,
            "modes": np.full(2, 0.02),
            # The lowest bands hold few multipoles, so their centres say little of their modes.
            "lowest": 0.1 / np.arange(1, 1 + min(len(ell), 4) * (bins.n_modes is None)),
            "responses": np.full(n, 0.4),
        }
        self._last: tuple[Values, Array] | None = None

    def _roots(self, values: Values) -> Array:
        """Return a square root of Ĉ, of shape (bands, fields, fields)."""
        if self._last is None or self._last[0] is not values:
            spectra = self.signal * np.exp(values["beyond"] * self.beyond)
            field = np.arange(self.noise.size)
            slopes = np.outer(self.log_ell, self.power + values["noise_tilt"])
            noise = self.noise * np.exp(values["noise"] + slopes)
            signal = np.maximum(spectra[:, field, field], 0)
            signal[:, self.unseen] = noise[:, self.unseen] / 2
            a, b = self.missing
            # At zero, two auto-spectra would not tell which way their correlation lies.
            left_out = (0.05 + values["missing"]) * np.sqrt(signal[:, a] * signal[:, b])
            left_out *= np.exp(values["missing_tilt"] * self.log_ell)[:, None]
            spectra[:, a, b] = spectra[:, b, a] = left_out
            spectra[:, field, field] = np.maximum(spectra[:, field, field] + noise, noise / 10)
            self._last = values, _square_root(spectra, _FLOOR * np.exp(values["floor"]))
        return self._last[1]

    def covariance(self, values: Values, columns: IntArray) -> Array:
        """Return the covariance; see `Physical`."""
        roots, band = self._roots(values), self.band[columns]
        a, b = roots[band, self.first[columns]], roots[band, self.second[columns]]
        leaked, mixed = self.leakage.root(band, values["mask"]), a @ b.T
        covariance = ((a @ a.T) * (b @ b.T) + mixed * mixed.T) * (leaked @ leaked.T)
        drift = np.vander(self.log_ell[band], 3)[:, :2] @ values["modes"]
        drift += np.pad(values["lowest"], (0, len(roots)))[band]
        scale = np.exp(drift) / np.sqrt(self.modes[columns])
        return covariance * np.outer(scale, scale)

    def coherent(self, values: Values) -> Array:
        """Return the response of the spectra to each field's modes larger than the survey.

        They correlate between fields as the lowest bands do, and δC^ab = (δ_a + δ_b) C^ab.
        """
        roots = self._roots(values)[: max(1, len(self.log_ell) // 3)]
        roots = roots / np.linalg.norm(roots, axis=2, keepdims=True)
        root = np.linalg.cholesky(np.mean(roots @ roots.mT, axis=0))
        root *= np.exp(values["responses"])[:, None]
        mean = self.mean * np.exp(values["rise"] * self.log_ell[self.band])
        shapes = mean[:, None] * (root[self.first] + root[self.second])
        size = 1.0 / np.sqrt(self.modes[self.first == self.second].sum() / self.noise.size)
        return size * np.column_stack([mean, shapes])
