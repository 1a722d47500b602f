"""The likelihood of a statistic whose model is a suite of simulations."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any
from warnings import catch_warnings

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from cobaya_shrinkage.analysis.analysis import Analysis
from cobaya_shrinkage.analysis.estimation import estimate
from cobaya_shrinkage.estimators.intake import real_array, rows_of
from cobaya_shrinkage.estimators.method import GUARD_STOPS, Method
from cobaya_shrinkage.estimators.result import Estimate
from cobaya_shrinkage.simulations.forecast import Forecast, forecast
from cobaya_shrinkage.simulations.seeds import NOISELESS, Seeds
from cobaya_shrinkage.simulations.suite import Suite, richest
from cobaya_shrinkage.simulations.surface import Surface
from cobaya_shrinkage.statistics import Bins
from cobaya_shrinkage.support import validation
from cobaya_shrinkage.support.arrays import Array


def _checked(name: str, values: ArrayLike, size: int) -> Array:
    if (array := real_array(name, values)).shape[-1:] != (size,) or not np.isfinite(array).all():
        raise ValueError(f"`{name}` must be finite, with a last axis of {size}, not {array.shape}.")
    return array


def _own_root(seeds: Seeds, mocks: Estimate, directions: Array) -> Array:
    """Return a root of the covariance that the seeds leave. They cancel coherent noise best."""
    # The samples may be too few for a shape, or a bin may cancel exactly.
    with suppress(ValueError), catch_warnings(action="ignore"):
        if seeds.are_matched and seeds.own > NOISELESS:
            bins = mocks.bins and Bins(mocks.bins.x, mocks.bins.segment)
            rows = seeds.scatter[:: 1 + len(seeds.scatter) // 1000] @ mocks.factor.T
            own = estimate(rows, bins=bins, directions=directions, allow=GUARD_STOPS)
            return mocks.whitener @ own.factor
    return np.sqrt(seeds.own) * np.eye(mocks.n_bins)


class SimulatedModel:
    """A model made of simulations, with their noise and the error of their interpolation.

    Parameters
    ----------
    simulations : array_like of shape (points, realisations, d), or a list of (realisations, d)
        Realisations in the same place may share a seed.
    parameters, names : array_like of shape (points, p), and p names
    mocks : array_like of shape (n, d), or Estimate, optional
        They give the covariance and nothing else. By default, the point with most realisations.
    bins, allow
        As in `estimate`. "outliers" covers the simulations too.
    covariance_scale : float
        The data's covariance over the mocks'. The simulations' noise is never scaled.
    """

    def __init__(
        self,
        simulations: Any,
        parameters: ArrayLike,
        names: Sequence[str],
        *,
        mocks: ArrayLike | Estimate | None = None,
        bins: Bins | None = None,
        covariance_scale: float = 1,
        allow: Any = (),
    ) -> None:
        allow = Method(covariance_scale=covariance_scale, allow=allow).allow
        self.suite = suite = Suite(simulations, parameters, names)
        self._extrapolates = "extrapolation" in allow
        self._origin, directions = suite.plane.vector, suite.plane.directions
        if not isinstance(mocks, Estimate):
            rows = suite.rows[richest(suite.rows)] if mocks is None else mocks
            rows = rows_of("mocks", rows, len(self._origin))
            mocks = estimate(rows, bins=bins, directions=directions, allow=allow)
        self.estimate, self.form = mocks, mocks.form(n_parameters=len(names))
        # With any Hartlap factor inside, the noise is one. The form wants its χ² without.
        self._scale, self._hartlap = covariance_scale, mocks.form("gaussian").scale
        mocks = mocks.scaled(self._hartlap)
        white = [(rows - self._origin) @ mocks.whitener.T for rows in suite.rows]
        self._seeds = seeds = Seeds(white)
        self._surface = surface = Surface(suite.points, seeds, _own_root(seeds, mocks, directions))
        for index in np.argsort(-surface.surprise).tolist() if "outliers" not in allow else ():
            suite.refuse_broken(index, white[index], surface.surprise[index])
        self._to_axes, self._axes = mocks.whitener.T @ surface.axes, mocks.factor @ surface.axes

    def __str__(self) -> str:
        seeds = self._seeds
        share = f", whose seeds share {seeds.shared / (seeds.own + seeds.shared):.0%} of the noise"
        return f"{seeds.counts.sum()} simulations{share if len(seeds.scatter) else ''}."

    def _batched(self, points: ArrayLike, function: Callable[[Array, Array], Array]) -> Any:
        """Return `function` of the predictions at (..., p) points, in batches that fit a cache."""
        array = _checked("points", points, len(self.suite.names))
        rows, size = array.reshape(-1, array.shape[-1]), 1 + 1500 // len(self._origin)
        parts = (self._surface.predict(rows[i : i + size]) for i in range(0, len(rows) or 1, size))
        found = np.concatenate([function(*part) for part in parts])
        return found.reshape(array.shape[:-1] + found.shape[1:])[()]

    def loglike(self, data: ArrayLike, points: ArrayLike) -> Any:
        """Return ln L of the (d,) `data` at (..., p) `points`, up to a constant."""
        along = (_checked("data", np.ravel(data), len(self._origin)) - self._origin) @ self._to_axes

        def mixture(means: Array, variances: Array) -> Array:
            means -= along
            variances += self._scale
            logs = self.form.log_kernel(self._hartlap * np.vecdot(means, means / variances))
            logs -= np.log(variances / self._scale).sum(axis=-1) / 2
            return np.logaddexp.reduce(logs, axis=1) - np.log(logs.shape[1])

        return self._batched(points, mixture)

    def mean(self, points: ArrayLike) -> Array:
        """Return the model, of shape (..., d), at (..., p) `points`."""
        return self._origin + self._batched(points, lambda m, _: m.mean(axis=1)) @ self._axes.T

    def error(self, points: ArrayLike) -> Array:
        """Return the (d, d) covariance of the error of `mean`, averaged over (n, p) `points`."""
        variances = self._batched(points, lambda m, v: v.mean(axis=1) + m.var(axis=1))
        return self._axes * np.atleast_2d(variances).mean(axis=0) @ self._axes.T

    def sample(self, data: ArrayLike, priors: Sequence[Any], n: int = 500) -> tuple[Array, Array]:
        """Return (n, p) draws of the posterior, and the quantiles that the `priors` take to them.

        The likelihood comes in by steps that keep half the weight (Del Moral et al. 2006), and the
        draws then move along their own differences (ter Braak 2006).
        """
        rng, p, power = np.random.default_rng(0), len(priors), 0.0

        def prior(cube: Array) -> Array:
            return np.column_stack([ppf(u) for ppf, u in zip(priors, cube.T, strict=True)])

        logs = self.loglike(data, prior(cube := rng.random((n, p))))
        while power < 1:
            steps = (1 - power) * 0.7 ** np.arange(100)
            weights = special.softmax(steps[:, None] * logs, axis=1)
            chosen = np.argmax(np.sum(weights**2, axis=1) < 2 / n)
            kept = rng.choice(n, n, p=weights[chosen])
            cube, logs, power = cube[kept], logs[kept], power + steps[chosen] if chosen else 1
            for _ in range(5 if power < 1 else 10):
                tried = (cube + (rng.permutation(cube) - rng.permutation(cube)) / np.sqrt(p)) % 1
                new = self.loglike(data, prior(tried))
                moved = rng.exponential(size=n) > power * (logs - new)
                cube[moved], logs[moved] = tried[moved], new[moved]
        return prior(cube), cube

    def forecast(self, point: ArrayLike | Mapping[str, float] | None = None) -> Forecast:
        """Return the errors that exact derivatives would give, by default at the median point."""
        names, middle = self.suite.names, np.median(self.suite.points, axis=0)
        if point is None or isinstance(point, Mapping):
            given = {validation.choice("point", key, names): x for key, x in (point or {}).items()}
            point = [given.get(name, x) for name, x in zip(names, middle, strict=True)]
        asked = _checked("point", np.ravel(point), len(names))
        # Beyond the simulations the slopes are guesses, and a steep guess passes for information.
        inside = asked if self._extrapolates else asked.clip(self.suite.low, self.suite.high)
        at = dict(zip(names, inside.tolist(), strict=True))
        if not np.allclose(inside, asked):
            warnings.warn(
                f"The simulations end at {at}, so the forecast is for there.", stacklevel=2
            )
        return forecast(self._surface, at, self._scale, self.estimate, self._seeds.counts.sum())


def model_of(analysis: Analysis) -> SimulatedModel:
    """Return the model of a run's suite, under its estimate and its options."""
    suite, scale = analysis.measurement.suite, analysis.method.covariance_scale
    given, mocks = (suite.rows, suite.points, suite.names), analysis.estimate.scaled(1 / scale)
    return SimulatedModel(*given, mocks=mocks, covariance_scale=scale, allow=analysis.method.allow)
