"""Noisy fields on the sky, of which some pairs are measured: what the angular statistics share."""

from abc import abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cobaya_shrinkage.statistics.physical import NoTargetError, Physical, Values
from cobaya_shrinkage.support.arrays import Array

# Eigenvalues of the fields' correlations are kept above a floor, so that Ĉ is positive definite.
# It starts high, where wrong guesses of the missing pairs do little harm, and the fit lowers it.
_FLOOR = 0.05
# A field with no auto-spectrum is first taken to correlate this well with its closest partner.
_CLOSEST = 0.5


class FieldCovariance(Physical):
    """A covariance that follows from Ĉ: the spectra of all pairs of fields, with their noise.

    The measured pairs' spectra come from the mocks' mean. Each field's noise is fitted, and so are
    the spectrum of a field that has no auto-spectrum, and each missing pair's correlation.
    """

    shaping, adjustable = ("responses", "rise"), True
    priors: dict[str, Any]
    log_ell: Array  # (bands,): less its mean
    parts: Array  # (d, bands): each band's part in each column's mean
    sizes: Array  # (1 + fields,): the usual scatter of the amplitude, and of each field's δ

    def __init__(self, labels: NDArray[np.str_]) -> None:
        """Find the fields and the pairs, from the (2, d) labels of each column's fields."""
        self.names, place = np.unique(labels, return_inverse=True)
        self.fields, n = np.sort(place.reshape(2, -1), axis=0), len(self.names)
        self.pairs, self.pair = np.unique(self.fields, axis=1, return_inverse=True)
        absent = np.ones((n, n), dtype=bool)
        absent[*self.pairs] = False
        self.unseen, self.missing = np.flatnonzero(absent.diagonal()), np.triu(absent, 1).nonzero()
        # At zero, two auto-spectra would not tell which way their correlation lies.
        self.expected = np.full(self.missing[0].size, 0.05)
        self.priors = {
            "noise": np.full(n, 1.2),
            "unseen": np.outer([0.15, 1], np.ones(self.unseen.size)),
            "missing": np.full(self.expected.size, 0.15),
            "floor": 2.0,
            "rise": 0.1,
            "responses": np.full(n, 0.4),
        }
        self._last: tuple[Values, Array] | None = None

    def _start(self, spectra: Array, usual: Array, white: Array, weights: Array) -> float:
        """Set the signal and a first guess of the noise, and return the misfit of the variances.

        `spectra` has the shape (bands, pairs). `usual` and `white` are the shapes of a signal and
        of noise. The (d, bands) `weights` take Ĉ^aa Ĉ^bb + (Ĉ^ab)² to each column's variance over
        that of the mocks, up to one factor.
        """
        from scipy import optimize  # Slow to import.

        (a, b), n, unseen = self.pairs, len(self.names), self.unseen
        self.signal = np.zeros((len(usual), n, n))
        self.signal[:, a, b] = self.signal[:, b, a] = spectra
        sizes = np.median(np.abs(self.signal) / usual[:, None, None], axis=0)
        if not (sizes[unseen].any(axis=1).all() and sizes[a, b][a == b].all()):
            raise NoTargetError("it needs each field's signal in the mocks' mean")

        def misfit(logs: Array) -> Array:
            level = sizes.diagonal().copy()
            level[unseen] = sizes[unseen].max(axis=1) * np.exp(logs[n:])
            self.signal[:, unseen, unseen] = np.outer(usual, level[unseen])
            self.noise = np.outer(white * np.median(usual / white), level * np.exp(logs[:n]))
            total = np.maximum(np.einsum("bii->bi", self.signal), 0) + self.noise
            knox = total[:, a] * total[:, b] + np.where(a == b, total[:, a], spectra) ** 2
            excess = np.log(np.vecdot(weights, knox.T[self.pair]))
            closest = np.max(sizes / np.sqrt(np.outer(level, level)), axis=0)[unseen]
            return np.r_[excess - excess.mean(), logs[:n] / 10, np.log(closest / _CLOSEST)]

        best = optimize.least_squares(misfit, np.zeros(n + unseen.size), ftol=1e-10).x
        return float(np.sum(misfit(best) ** 2))

    @abstractmethod
    def _spectra(self, values: Values) -> tuple[Array, Array]:
        """Return new arrays of the signal and the noise, as the statistic's numbers make them."""

    def _roots(self, values: Values) -> Array:
        """Return a square root of Ĉ, of shape (bands, fields, fields)."""
        if self._last is None or self._last[0] is not values:
            (spectra, noise), (a, b) = self._spectra(values), self.missing
            own = np.einsum("bii->bi", spectra)  # A view.
            own[:, self.unseen] *= np.exp(np.vander(self.log_ell, 2) @ values["unseen"])
            left_out = np.sqrt(own[:, a].clip(0) * own[:, b].clip(0))
            left_out *= np.tanh(self.expected + values["missing"])
            spectra[:, a, b] = spectra[:, b, a] = left_out
            own[:] = np.maximum(own + noise, noise / 10)
            scale, floor = np.sqrt(own)[:, :, None], _FLOOR * np.exp(values["floor"])
            rates, vectors = np.linalg.eigh(spectra / scale / scale.mT)
            rates = floor * np.logaddexp(rates / floor, 0) + floor**2 / 2
            self._last = values, scale * (vectors * np.sqrt(rates[:, None])) @ vectors.mT
        return self._last[1]

    def coherent(self, values: Values) -> Array:
        """Return the amplitude, and the response to each field's modes larger than the survey.

        They correlate between fields as the lowest bands do, and δC^ab = (δ_a + δ_b) C^ab.
        """
        roots = self._roots(values)[: max(1, len(self.log_ell) // 3)]
        roots = roots / np.linalg.norm(roots, axis=2, keepdims=True)
        root = np.linalg.cholesky(np.mean(roots @ roots.mT, axis=0))
        root *= (self.sizes[1:] * np.exp(values["responses"]))[:, None]
        mean = self.parts @ np.exp(values["rise"] * self.log_ell)
        return np.column_stack([self.sizes[0] * mean, mean[:, None] * root[self.fields].sum(0)])
