"""The tables of a fixed cosmology and of a template, with all slow work done beforehand."""

import itertools
import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from cobaya_shrinkage.models.cosmology import Cosmology, Distances
from cobaya_shrinkage.models.galaxies import GalaxyModel, Parameter, true_coordinates
from cobaya_shrinkage.models.prediction import Tables
from cobaya_shrinkage.models.protocol import Params
from cobaya_shrinkage.support import cache
from cobaya_shrinkage.support.arrays import Array
from cobaya_shrinkage.support.progress import progress

_DILATIONS = {
    "qiso": Parameter(r"q_\mathrm{iso}", {"min": 0.8, "max": 1.2}, 1.0, 0.005),
    "qap": Parameter(r"q_\mathrm{AP}", {"min": 0.8, "max": 1.2}, 1.0, 0.01),
}
TEMPLATES: Mapping[str, Mapping[str, Parameter]] = {
    "standard": _DILATIONS,
    "shapefit": _DILATIONS | {"dm": Parameter(r"\Delta m", {"min": -3.0, "max": 3.0}, 0.0, 0.02)},
}

# So wide that even a sampler's wildest proposals stay inside. Three such series cover the prior.
_SLOPES = (0.0, 1.5, 10)
# The length of a series over a slow parameter's default prior.
_FIXED_TERMS, _TEMPLATE_TERMS = 8, 6
# The true k and μ at which the spectra are tabulated, for a spline and a polynomial in μ².
_K = np.r_[0.01, 0.5, 1, 2, 3, 5:20:2.5, 20:300:5, 300:600:20, np.geomspace(600, 2e4, 20)] / 1000
_MU = np.cos(np.pi * (np.arange(5) + 0.5) / 10)
# The default priors shrink no distance by more than this factor.
_REACH = 1 / (0.8 * 0.8 ** (2 / 3))


# A parameter's centre and half width in a series, and the number of terms.
Spans = dict[str, tuple[float, float, int]]
_CONSTANT = np.ones(1)


def _spans(galaxies: GalaxyModel, suffix: str, size: int, local: bool = False) -> Spans:
    """Return the slow parameters' default priors, or if `local`, just room for a derivative."""
    spans = {}
    for name in galaxies.slow:
        line = galaxies.parameters[name]
        low, high = line.prior["min"], line.prior["max"]
        whole = (low + high) / 2, (high - low) / 2, size
        spans[name + suffix] = (line.fiducial, 2 * line.step, 3) if local else whole
    return spans


class Series:
    """A slow function of a few parameters as a Chebyshev series, which is kept in the cache.

    A point outside the spans gets a further series of the same width, never an extrapolation.

    Parameters
    ----------
    function : callable
        From one value a span to an array with one table a row.
    spans : dict
    key : str
        All that the function depends on, for the cache.
    finish : callable
        A linear map of such an array to the shape (rows, columns), applied after the cache.
    """

    def __init__(
        self,
        function: Callable[..., Array],
        spans: Spans,
        key: str,
        finish: Callable[[Array], Array] = np.asarray,
    ) -> None:
        self._function, self._key, self._finish = function, key, finish
        self._axes = [(name, *span[:2], np.arange(float(span[2]))) for name, span in spans.items()]
        self._spans = [*spans.values()]
        home = (0,) * len(spans)
        self._cells = {home: self._load(home)}

    def _load(self, cell: tuple[int, ...]) -> Array:
        key = cache.digest(self._key, self._spans, cell)
        return self._finish(cache.cached(key, lambda: {"series": self._tabulate(cell)})["series"])

    def _tabulate(self, cell: tuple[int, ...]) -> Array:
        grids = []
        vandermonde: Any = np.eye(1)
        for (centre, half_width, size), place in zip(self._spans, cell, strict=True):
            nodes = chebyshev.chebpts1(size)
            grids.append(centre + half_width * (2 * place + nodes))
            vandermonde = np.kron(vandermonde, chebyshev.chebvander(nodes, size - 1))
        points = list(itertools.product(*grids))
        tables = np.array([self._function(*point) for point in progress(points, "Loop tables")])
        series = np.einsum("on,nt...->to...", np.linalg.inv(vandermonde), tables)
        return series.reshape(-1, *tables.shape[2:])

    def __call__(self, params: Params) -> tuple[Array, Array]:
        """Return the coefficients, of shape (terms × orders, columns), and the polynomials."""
        cell: tuple[int, ...] = ()
        polynomials: Array = _CONSTANT
        for name, centre, half_width, orders in self._axes:
            x = (params[name] - centre) / half_width
            place = 0 if -1 <= x <= 1 else round(x / 2)
            own: Array = np.cos(orders * math.acos(x - 2 * place))
            polynomials = (polynomials[:, None] * own).ravel() if cell else own
            cell += (place,)
        if cell not in self._cells:
            self._cells[cell] = self._load(cell)
        return self._cells[cell], polynomials


class FixedTables:
    """The `Source` of one spectrum, distorted only by a `fiducial` cosmology other than its own.

    With `local`, its series are short, and serve only for derivatives at the fiducial point.
    """

    def __init__(
        self,
        galaxies: GalaxyModel,
        cosmology: Cosmology,
        fiducial: Distances | None,
        suffix: str,
        local: bool = False,
    ) -> None:
        qpar, qper = cosmology.distortion(fiducial)
        self._values = {"sigma8": cosmology.sigma8, "qpar": qpar, "qper": qper}
        spans = _spans(galaxies, suffix, _FIXED_TERMS, local)
        key = cache.digest("fixed", galaxies.digest(), cosmology.key, self._values)
        multipoles = partial(galaxies.multipoles, cosmology.power, qpar, qper)
        self._series = Series(multipoles, spans, key, galaxies.convolve)
        self._constant = None if spans else Tables(self._series({})[0], self._values)

    def __call__(self, params: Params) -> Tables:
        """Return the series' coefficients, with its polynomials at the slow parameters."""
        if self._constant is not None:
            return self._constant
        basis, polynomials = self._series(params)
        return Tables(basis, self._values, polynomials)


def _tilt(k: Array) -> Array:
    """Return d ln P / d dm, for the pivot 0.03 h/Mpc and the steepness 0.6."""
    return np.tanh(0.6 * np.log(k / 0.03)) / 0.6


class TemplateTables:
    """The `Source` of a spectrum at any dilation and slope (Brieden et al. 2021).

    P(k, μ) is tabulated in the true coordinates, as a series in the model's slow parameters and
    the slope. A step sums that series, and interpolates to where the dilations move each k and μ.
    """

    def __init__(
        self,
        galaxies: GalaxyModel,
        cosmology: Cosmology,
        fiducial: Distances | None,
        suffix: str,
        tilted: bool,
    ) -> None:
        from scipy.interpolate import CubicSpline

        self._galaxies, self._cosmology, self._suffix = galaxies, cosmology, suffix
        self._undilated, self._tilted = cosmology.distortion(fiducial), tilted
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
        spans = _spans(galaxies, suffix, _TEMPLATE_TERMS) | (
            {"dm" + suffix: _SLOPES} if tilted else {}
        )
        key = cache.digest("template", galaxies.digest(), cosmology.key)
        self._series = Series(self._true_spectra, spans, key)

    def _true_spectra(self, *values: float) -> Array:
        slow = values[: len(self._galaxies.slow)]
        (dm,) = values[len(slow) :] or (0.0,)

        def power(k: Array) -> Array:
            return self._cosmology.power(k) * np.exp(dm * _tilt(k))

        spectra = self._galaxies.spectra(power, np.tile(self._grid, (_MU.size, 1)), _MU, *slow)
        return (spectra / np.exp(dm * self._growth)).reshape(len(spectra), -1)

    def __call__(self, params: Params) -> Tables:
        """Return the tables, the whole distortion, and the σ8 of the untilted template."""
        qiso, qap = params["qiso" + self._suffix], params["qap" + self._suffix]
        dm = params["dm" + self._suffix] if self._tilted else 0.0
        qpar = self._undilated[0] * qiso * abs(qap) ** (2 / 3)
        qper = self._undilated[1] * qiso / abs(qap) ** (1 / 3)
        k, mu = true_coordinates(self._k, self._galaxies.mu, qpar, qper)
        # Past the grid, which only the last bins of a wider prior reach, the spectra level off.
        along_k = self._spline(np.minimum(k, self._grid[-1]))

        coefficients, polynomials = self._series(params)
        spectra = polynomials @ coefficients.reshape(-1, polynomials.size, coefficients.shape[1])
        spectra = (
            np.vander(mu**2, _MU.size)
            @ self._from_mu
            @ spectra.reshape(-1, _MU.size, self._grid.size)
        )
        spectra *= np.exp(dm * self._growth)
        seen = spectra.transpose(1, 0, 2) @ along_k.transpose(0, 2, 1)
        basis = (seen @ self._observe).sum(axis=0) / (qpar * qper**2)
        return Tables(basis, {"sigma8": self._cosmology.sigma8, "qpar": qpar, "qper": qper})
