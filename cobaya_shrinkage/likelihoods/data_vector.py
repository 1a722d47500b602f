"""The likelihood of any summary statistic."""

import inspect
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from cobaya import mpi
from cobaya.typing import empty_dict

from cobaya_shrinkage.likelihoods.base import ShrinkageLikelihood
from cobaya_shrinkage.likelihoods.supplied import SuppliedModel, TheoryResult
from cobaya_shrinkage.measurement.measurement import Measurement
from cobaya_shrinkage.measurement.options import VectorFiles
from cobaya_shrinkage.models.protocol import Linearization, Model
from cobaya_shrinkage.simulations.model import model_of
from cobaya_shrinkage.simulations.suite import Suite, are_steps, default_priors, load_suite
from cobaya_shrinkage.statistics import Bins
from cobaya_shrinkage.support import validation
from cobaya_shrinkage.support.arrays import Array
from cobaya_shrinkage.theories.reporting import reported

# A posterior is only its prior if its quantiles in that keep 85% of their spread.
_ONLY_PRIOR = 0.85 / 12**0.5


class DataVector(ShrinkageLikelihood):
    """Any summary statistic, with a covariance from few mocks and a model of your own.

    The model is the result of a Cobaya theory, named by `model`. A subclass may define
    `model_vector(self, **params)` instead. Either gives the whole vector before the cuts, or a
    pair of that and a dictionary of linear templates to marginalise. Or give `simulations`.
    """

    _files = VectorFiles

    @classmethod
    def get_modified_defaults(cls, defaults: Any, input_options: Any = empty_dict) -> Any:
        """Add the priors that span any simulations. If those are faulty, start-up says how."""
        options = {**defaults, **input_options}
        with suppress(ValueError):
            if options["simulations"]:
                defaults["params"] = default_priors(options) | (defaults.get("params") or {})
        return super().get_modified_defaults(defaults, input_options)

    @classmethod
    def _read(cls, options: Mapping[str, Any], packages_path: str | None) -> Any:
        if options["simulations"] is None:
            return super()._read(options, packages_path)
        return load_suite(options, cls._files)

    @property
    def full_bins(self) -> Bins:
        """The `x` and `segment` of each entry of the whole vector, for use in `model_vector`."""
        assert self.measurement.full_bins is not None
        return self.measurement.full_bins

    def _make_model(self) -> Model:
        if (self.model is None) + (self.simulations is None) != 1 + hasattr(self, "model_vector"):
            raise ValueError(
                "A `DataVector` needs exactly one model: `model`, the name of a result of one of "
                "your Cobaya theories; `simulations`; or a subclass that defines `model_vector`."
            )
        if suite := self.measurement.suite:
            self._names, d = [name + self._suffix for name in suite.names], len(suite.plane.vector)
            return SuppliedModel(self._mean, "The model", (d,), np.arange(d))
        mixing = self.measurement.mixing
        selection = np.asarray(self.measurement.columns if mixing is None else mixing)
        size = len(self.full_bins) if mixing is None else mixing.shape[1]
        shape, reading = (size,), self.measurement.reading
        if self.model is None:
            return SuppliedModel(self.model_vector, "`model_vector`", shape, selection, reading)
        result = TheoryResult(self, validation.text("model", self.model), {})
        return SuppliedModel(result, f"The theory's `{self.model}`", shape, selection, reading)

    def initialize_with_params(self) -> None:
        """Refuse a parameter of the simulations that has no prior, before Cobaya misnames that."""
        with reported(self.log):
            for name in sorted({*self._names} - {*self.input_params}) if self.simulations else ():
                raise ValueError(f"Steps around a point span no range. Give `{name}` a prior.")

    def _mean(self, **params: float) -> Array:
        return self.simulated.mean([params[name] for name in self._names])

    def _fiducial(self) -> Linearization | None:
        return self.measurement.suite.plane if self.simulations else super()._fiducial()

    def _bind_forms(self) -> None:
        if self.simulations:
            self._simulate(self.analysis.measurement, self._priors(self.measurement.suite))
        super()._bind_forms()

    def _priors(self, suite: Suite) -> list[Any]:
        """Return each parameter's quantile function. One that has no prior spans the suite."""
        run, found = self.provider and self.provider.model, list[Any]()
        self._pdfs = dict(zip(run.prior.params, run.prior.pdf, strict=True)) if run else {}
        fixed = run.parameterization.constant_params() if run else {}
        free = "extrapolation" in self._method.allow or are_steps(suite.points)
        for name, low, high in zip(self._names, suite.low, suite.high, strict=True):
            flat = partial(np.interp, xp=[0, 1], fp=[fixed.get(name, low), fixed.get(name, high)])
            found.append(self._pdfs[name].ppf if name in self._pdfs else flat)
            a, b = found[-1]([0, 1])
            if not free and max(low - a, b - high) > 1e-3 * (high - low):
                raise ValueError(
                    f"The prior of `{name}` spans {a:g} to {b:g}, but the simulations only {low:g} "
                    f"to {high:g}. Narrow it, or set `allow: [extrapolation]`."
                )
        return found

    def _simulate(self, found: Measurement, priors: list[Any]) -> None:
        """Build the model of the simulations, and sample this likelihood's own `posterior`."""
        if found.added is not None or found.mixing is not None:
            raise ValueError("`simulations` take no `window` or `covariance_add`. Remove that.")
        self.simulated = model = mpi.from_root(model_of)(self.analysis)
        model.form = self.analysis.form(self.n_counted)
        points, cube = model.sample(found.data, priors)
        self.posterior, error = dict(zip(self._names, points.T, strict=True)), model.error(points)
        wide = np.intersect1d([*self._pdfs], np.array(self._names)[cube.std(axis=0) > _ONLY_PRIOR])
        self._say([str(model)], [f"The posterior of `{name}` is only its prior." for name in wide])
        # The commands count the model's error as they do a window's templates: no export holds it.
        found = replace(found, added=error, templates_added=error)
        self.analysis = replace(self.analysis, measurement=found)
        self.around = replace(found.suite.plane, vector=model.mean(points).mean(axis=0))

    def logp(self, _derived: dict[str, float] | None = None, **params: float) -> float:
        """Return ln L, and fill `_derived` with the derived parameters that were asked for."""
        if not self.simulations:
            return super().logp(_derived, **params)
        if _derived is not None and self.output_params:
            _derived.update(self._derive(params, *self._expand(params)))
        point = [params[name] for name in self._names]
        return self.density.constant + self.simulated.loglike(self.measurement.data, point)

    def get_requirements(self) -> Any:
        """Ask for the theory's result."""
        return super().get_requirements() if self.model is None else {self.model: None}

    def _arguments(self) -> list[inspect.Parameter]:
        own = getattr(self, "model_vector", None)
        return [] if own is None else list(inspect.signature(own).parameters.values())

    def get_can_support_params(self) -> list[str]:
        """Take the parameters that `model_vector` names, or the simulations."""
        if self.simulations:
            return self._names
        return [item.name for item in self._arguments() if item.kind is not item.VAR_KEYWORD]

    def get_allow_agnostic(self) -> bool:
        """Take all unclaimed parameters, if `model_vector` takes any."""
        return any(item.kind is item.VAR_KEYWORD for item in self._arguments())
