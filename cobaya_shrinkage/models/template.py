"""Template fits: a fixed spectrum with free dilations and a free slope (Brieden et al. 2021)."""

from collections.abc import Mapping

import numpy as np

from cobaya_shrinkage.models.cosmology import Cosmology, Distances
from cobaya_shrinkage.models.galaxies import GalaxyModel, Parameter
from cobaya_shrinkage.models.protocol import Params
from cobaya_shrinkage.models.series import Series, Span
from cobaya_shrinkage.models.source import Source, Tables
from cobaya_shrinkage.models.spectra import FixedSpectrum
from cobaya_shrinkage.support import cache
from cobaya_shrinkage.support.arrays import Array

_DILATIONS = {
    "qiso": Parameter(r"q_\mathrm{iso}", {"min": 0.8, "max": 1.2}, 1.0, 0.005),
    "qap": Parameter(r"q_\mathrm{AP}", {"min": 0.8, "max": 1.2}, 1.0, 0.01),
}
TEMPLATES: Mapping[str, Mapping[str, Parameter]] = {
    "standard": _DILATIONS,
    "shapefit": _DILATIONS | {"dm": Parameter(r"\Delta m", {"min": -3.0, "max": 3.0}, 0.0, 0.02)},
}

# So wide that even a sampler's wildest proposals stay inside. Three such series cover the prior.
_SLOPES = Span(0.0, 1.5, 10)
_TERMS = 6
# The true k and μ at which the spectra are tabulated, for a spline and a polynomial in μ².
_K = np.r_[0.01, 0.5, 1, 2, 3, 5:20:2.5, 20:300:5, 300:600:20, np.geomspace(600, 2e4, 20)] / 1000
_MU = np.cos(np.pi * (np.arange(5) + 0.5) / 10)
# The default priors shrink no distance by more than this factor.
_REACH = 1 / (0.8 * 0.8 ** (2 / 3))


def _tilt(k: Array) -> Array:
    """Return d ln P / d dm, for the pivot 0.03 h/Mpc and the steepness 0.6."""
    return np.tanh(0.6 * np.log(k / 0.03)) / 0.6


class TemplateSource(Source):
    """Tables at any dilation and slope, with no loop integral in a step.

    P(k, μ) is tabulated in the true coordinates, as a series in the model's slow parameters and
    the slope. A step sums that series, and interpolates to where the dilations move each k and μ.
    """

    def __init__(
        self,
        template: str,
        galaxies: GalaxyModel,
        spectrum: FixedSpectrum,
        fiducial: Distances | None = None,
        suffix: str = "",
    ) -> None:
        from scipy.interpolate import CubicSpline

        self.parameters = TEMPLATES[template]
        self._galaxies, self._spectrum, self._suffix = galaxies, spectrum, suffix
        self._undilated = spectrum.seen_from(fiducial)
        self._grid = _K[: np.searchsorted(_K, _REACH * galaxies.k[-1]) + 2]
        self._spline = CubicSpline(self._grid, np.eye(self._grid.size))
        self._from_mu = np.linalg.inv(np.vander(_MU**2))

        self._k, window = galaxies.k, galaxies.window
        if self._k.size > self._grid.size:  # Then a step is cheaper on the grid itself.
            self._k = self._grid[: np.searchsorted(self._grid, self._k[-1]) + 2]
            window = window @ CubicSpline(self._k, np.eye(self._k.size))(galaxies.k)
        self._observe = np.einsum("dlk,lm->mkd", window, galaxies.projection)

        # The series hold the spectra over the square of the tilt, as the loops scale. That leaves
        # a hundredth of the error.
        self._growth = 2.0 * (galaxies.orders > 0)[:, None, None] * _tilt(self._grid)
        spans = [galaxies.parameters[name].span(_TERMS) for name in galaxies.slow]
        self._slow = [name + suffix for name in galaxies.slow]
        if "dm" in self.parameters:
            spans, self._slow = [*spans, _SLOPES], [*self._slow, "dm" + suffix]
        key = cache.digest("template", galaxies.digest(), spectrum.key)
        self._series = Series(self._true_spectra, spans, key)

    def _true_spectra(self, *values: float) -> Array:
        slow = values[: len(self._galaxies.slow)]
        (dm,) = values[len(slow) :] or (0.0,)

        def power(k: Array) -> Array:
            return self._spectrum.power(k) * np.exp(dm * _tilt(k))

        spectra = self._galaxies.spectra(power, np.tile(self._grid, (_MU.size, 1)), _MU, *slow)
        return (spectra / np.exp(dm * self._growth)).reshape(len(spectra), -1)

    def tables(self, params: Params) -> Tables:
        """Return the tables, the whole distortion, and the σ8 of the untilted template."""
        qiso, qap = params["qiso" + self._suffix], params["qap" + self._suffix]
        dm = params["dm" + self._suffix] if "dm" in self.parameters else 0.0
        cosmology = Cosmology(
            self._spectrum.power,
            self._undilated.q_parallel * qiso * abs(qap) ** (2 / 3),
            self._undilated.q_perpendicular * qiso / abs(qap) ** (1 / 3),
        )
        k, mu = cosmology.true_coordinates(self._k, self._galaxies.mu)
        # Past the grid, which only the last bins of a wider prior reach, the spectra level off.
        along_k = self._spline(np.minimum(k, self._grid[-1]))

        coefficients, polynomials = self._series([params[name] for name in self._slow])
        spectra = polynomials @ coefficients.reshape(-1, polynomials.size, coefficients.shape[1])
        spectra = (
            np.vander(mu**2, _MU.size)
            @ self._from_mu
            @ spectra.reshape(-1, _MU.size, self._grid.size)
        )
        spectra *= np.exp(dm * self._growth)
        seen = spectra.transpose(1, 0, 2) @ along_k.transpose(0, 2, 1)
        basis = (seen @ self._observe).sum(axis=0) / cosmology.volume_ratio

        values = {"qpar": cosmology.q_parallel, "qper": cosmology.q_perpendicular}
        return Tables(basis, values | {"sigma8": self._spectrum.sigma8})
