"""What all the likelihoods share: start-up, the step, and the record beside the chain."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from cobaya import mpi
from cobaya.likelihood import Likelihood
from cobaya.theory import Provider
from cobaya.typing import empty_dict

from cobaya_shrinkage.analysis.analysis import Analysis, analyse, from_export
from cobaya_shrinkage.analysis.inputs import load_inputs
from cobaya_shrinkage.analysis.misfit import linear_misfit
from cobaya_shrinkage.estimators import migration
from cobaya_shrinkage.estimators.method import Method
from cobaya_shrinkage.estimators.result import Estimate
from cobaya_shrinkage.estimators.stored import as_json
from cobaya_shrinkage.estimators.table import DEFAULT_ESTIMATOR
from cobaya_shrinkage.forms.density import Density
from cobaya_shrinkage.forms.family import plain_gaussian
from cobaya_shrinkage.likelihoods import chains, repeats, supplied
from cobaya_shrinkage.likelihoods.component import Component
from cobaya_shrinkage.measurement.measurement import Measurement
from cobaya_shrinkage.models.amplitudes import WithAmplitudes, marginal_priors
from cobaya_shrinkage.models.prediction import GalaxyPrediction
from cobaya_shrinkage.models.protocol import Linearization, Model, Params, linearize
from cobaya_shrinkage.models.protocol import TheoryError as TheoryError
from cobaya_shrinkage.models.tabulated import FixedTables
from cobaya_shrinkage.support.arrays import Array
from cobaya_shrinkage.theories import internals, points
from cobaya_shrinkage.theories.reporting import reported

_QUADRATICS = ("quadratic_form", "t_squared")


class ShrinkageLikelihood(Component):
    """The base of `Multipoles` and `DataVector`, which add their files and their model.

    After start-up, `measurement` holds the data after the cuts, `estimate` the `Estimate`, and
    `priors` the priors of the marginalised parameters.
    """

    _synthetic = False
    _files: type
    predictor: GalaxyPrediction | None
    density: Density
    _options: dict[str, Any]
    _resolved: dict[str, Any]

    def __init__(self, info: Mapping[str, Any] = empty_dict, *args: Any, **kwargs: Any) -> None:
        self.predictor, self.started = None, False
        super().__init__(info, *args, **kwargs)
        if not kwargs.get("initialize", True):
            return
        if not hasattr(self, "_options"):  # Cobaya's habit is to override `initialize` outright.
            ShrinkageLikelihood.initialize(self)
        if kwargs.get("standalone", True) and not self.get_requirements():
            # With no Cobaya model around it, every default parameter counts as fitted.
            with reported(self.log):
                names = list(getattr(self, "params", None) or ())
                self._start(names, names)

    @classmethod
    def get_modified_defaults(
        cls, defaults: dict[str, Any], input_options: Any = empty_dict
    ) -> Any:
        """Leave the estimator open where the input may be a finished matrix."""
        options = {**defaults, **input_options}
        given = {name for name in ("data", "mocks", "covariance") if options[name] is not None}
        unsettled = "covariance" in given or given == {"data"}
        if unsettled and defaults["estimator"] == DEFAULT_ESTIMATOR:
            defaults["estimator"] = None
        return super().get_modified_defaults(defaults, input_options)

    @classmethod
    def _read(
        cls, options: Mapping[str, Any], packages_path: str | None
    ) -> tuple[Measurement, Estimate | None]:
        """Return the measurement, and the export if one was given as `covariance`."""
        return load_inputs(options, Method.of(options), cls._files)

    def _make_model(self) -> Model:
        """Return the model, once `measurement` is there."""
        raise NotImplementedError

    def _with_amplitudes(self, others: list[str]) -> WithAmplitudes:
        """Return the model that adds the `others`, which are not marginalised, at their values."""
        if self.predictor is not None:
            return WithAmplitudes(self._model, [*self.priors], others)
        model, valued = self.provider.model, []
        for row, name in enumerate(self._model.linear, 1):
            if name not in model.parameterization.input_params():
                if name in others:
                    self._say([f"The template `{name}` has no parameter, and is left out."])
            elif not supplied.is_applied(model, self, self.prediction, name, row):
                valued.append(name)
        return WithAmplitudes(self._model, [*self.priors], valued, self.provider.get_param)

    def _fiducial(self) -> Linearization | None:
        """Return the user's model around the centre of the parameters' `ref`."""
        if self.provider is None:
            return None
        model = self.provider.model
        internals.ready_theories(model, self)
        sampled = points.sampled_parameters(model)
        start = {name: line.start for name, line in sampled.items()}
        steps = {name: sampled[name].bracket(start[name]) for name in points.reaching(model, self)}
        return linearize(self.prediction, start, steps)

    def _resolve(self, defaults: Mapping[str, Any]) -> None:
        """Give null options what they stand for. The chain stores that, and a resume keeps it."""
        taken = migration.applying(defaults, self._options)
        self._options, self._resolved = self._options | taken, self._resolved | taken

    def initialize(self) -> None:
        """Check the options and read the files, on one MPI rank for all."""
        cobayas = Likelihood.get_defaults()
        self._options = {k: getattr(self, k) for k in self._own_defaults() if k not in cobayas}
        self._resolved = {}
        self._suffix = self._options["param_suffix"] or ""
        with reported(self.log):
            if not isinstance(self._suffix, str) or not re.fullmatch(r"\w*", self._suffix):
                raise ValueError("`param_suffix` must be text of letters, digits and underscores.")
            record = chains.record_path(self.get_name())
            self._resolve(chains.resolved_earlier(self.version, self._options, record))
            if self._resolved:
                self._say([f"As when this chain began: {as_json(self._resolved)}."])
            self._method = Method.of(self._options)
            read = mpi.from_root(self._read)
            self.measurement, self._export = read(self._options, self.packages_path)
            self._say(self.measurement.notes, self.measurement.warnings)
            self._model = self._make_model()

    def _derived_names(self) -> list[str]:
        return [*(name + self._suffix for name in _QUADRATICS), *self._amplitude_names()]

    def _amplitude_names(self) -> list[str]:
        """Return the templates that are known before a user's model has run."""
        if self.predictor is not None:
            return [*self.predictor.linear]
        named = (self._options[key] for key in ("marginalize", "linear_priors"))
        return [str(name) for part in named if isinstance(part, list | Mapping) for name in part]

    def get_can_provide_params(self) -> list[str]:
        """Offer the derived parameters; once they are assigned, only those that were asked for."""
        names = [*super().get_can_provide_params(), *self._derived_names()]
        if isinstance(self.output_params, list):
            return [name for name in names if name in self.output_params]
        return names

    def initialize_with_provider(self, provider: Provider) -> None:
        """Build the estimate, count the parameters and bind the form."""
        if self.started and self.provider is not None:
            return super().initialize_with_provider(provider)
        super().initialize_with_provider(provider)
        parameters = provider.model.parameterization
        with reported(self.log):
            # `post` turns the derived parameters that it does not refresh into constants.
            own = ShrinkageLikelihood._derived_names(self)
            frozen = [name for name in own if name in parameters.constant_params()]
            chains.watch_reweighting(self.log, self.get_name(), self._options, frozen)
            return self._start(points.reaching(provider.model, self), parameters.input_params())

    def _checks(self, stop: str) -> bool:
        """Return whether a start-up check is due. A chain that exists has been through them."""
        return stop not in self._method.allow and not internals.is_resuming()

    def _refuse_repeats(self, sampled: Sequence[str]) -> None:
        model = self.provider.model
        for other in model.likelihood.values():
            if other is self:
                return
            if isinstance(other, ShrinkageLikelihood) and other._checks("repeated_data"):
                common = [name for name in points.reaching(model, other) if name in sampled]
                problem = repeats.problem(other.measurement, self.measurement, common)
                if problem and self._synthetic and self._options["data"] is None:
                    self._say((), [f"{other} and {self} {problem} The demo survey runs on."])
                elif problem:
                    raise ValueError(f"{other} and {self} {problem} {repeats.WAY_OUT}")

    def _check_fit(self, around: Linearization) -> None:
        if problem := linear_misfit(self.analysis, around):
            self._say((), [problem])

    def _start(self, sampled: Sequence[str], given: Collection[str]) -> None:
        """Finish start-up; `sampled` reach this likelihood, and `given` have values."""
        if self.provider is not None and self._checks("repeated_data"):
            self._refuse_repeats(sampled)
        self._expand = self._model.expand
        self.around = around = self._fiducial()
        defaults, options = self._model.linear, self._options
        self.priors = marginal_priors(
            options["marginalize"], options["linear_priors"], defaults, given, self._suffix
        )
        if others := [name for name in defaults if name not in self.priors]:
            self._expand = self._with_amplitudes(others).expand
        self.n_counted = len(sampled) + len(self.priors)

        self.analysis, unwritten = mpi.from_root(self._analyse)(around)
        self._bind_forms()
        if around is not None:
            # Priors that cannot be integrated over must fail here, and not in the chain.
            kept = around.templates[[name in self.priors for name in defaults]]
            self.density(np.eye(1 + len(kept)), np.vstack([around.vector, kept]))
            if self._checks("misfit"):
                self._check_fit(self.around or around)
        if unwritten is not None:
            mpi.from_root(lambda: self.record().save(unwritten))()
        self.started = True
        self._log_choices(sampled)

    def _log_choices(self, sampled: Sequence[str]) -> None:
        counted = ", ".join(sampled) + (
            f"; marginalised: {', '.join(self.priors)}" if self.priors else ""
        )
        if self.analysis.method.n_parameters is not None:
            counted = "set by n_parameters"
        fitted = f"Fitted parameters: p = {self.analysis.n_parameters(self.n_counted)} ({counted})."
        self._say([*self.analysis.describe(self.n_counted), fitted], self.analysis.warnings)

    def _analyse(self, around: Linearization | None) -> tuple[Analysis, Path | None]:
        """Return the analysis, and where its record is still to be written."""

        def build(finished: Estimate | None) -> Analysis:
            if self._export is None:
                return analyse(self.measurement, self._method, around, finished)
            name = str(self._options["covariance"])
            return from_export(self.measurement, self._method, self._export, name)

        path = chains.record_path(self.get_name())
        if path is None or not internals.is_resuming():
            return build(None), path
        written = {key: value for key, value in self._options.items() if key not in self._resolved}
        analysis, stored = chains.resume(path, self.version, self.measurement, written, build)
        return analysis, None if stored else path

    def _bind_forms(self) -> None:
        form, priors = self.analysis.form(self.n_counted), list(self.priors.values())
        self.density = self.analysis.density(form, priors, self.analysis.method.normalize)
        self.density.compress = isinstance(self.predictor and self.predictor.source, FixedTables)
        asked = [name for name in self.output_params if name in self._amplitude_names()]
        if absent := [name for name in asked if name not in self.priors]:
            raise ValueError(f"`{absent[0]}` must be under `marginalize` to be derived.")
        self._drawn = {name: row for row, name in enumerate(self.priors) if name in asked}
        quadratic_form, t_squared = (name + self._suffix for name in _QUADRATICS)
        self._quadratics = {
            name: self.analysis.density(
                plain_gaussian("") if name == t_squared else self.estimate.form("gaussian"), priors
            )
            for name in (quadratic_form, t_squared)
            if name in self.output_params
        }

    @property
    def estimate(self) -> Estimate:
        """The covariance estimate, with `covariance_scale` inside."""
        return self.analysis.estimate

    def with_every_mock(self) -> Measurement:
        """Return the measurement as it is with no `n_mocks` and no `mock_set`."""
        if self._options["n_mocks"] is None:
            return self.measurement
        return self.reread({"n_mocks": None, "mock_set": 0})

    def reread(self, changes: Mapping[str, Any]) -> Measurement:
        """Return the measurement as it is with some options changed."""
        return mpi.from_root(self._read)({**self._options, **changes}, self.packages_path)[0]

    def record(self) -> Estimate:
        """Return the estimate with its options and hashes, as `export` stores it."""
        record = self.analysis.record(self.n_counted, chains.without_arrays(self._options))
        return replace(record, origin={**record.origin, "resolved": self._resolved})

    def get_version(self) -> dict[str, Any] | None:
        """Return the fingerprint that Cobaya stores with the run.

        Cobaya asks for it once all components have started, and before it overwrites the old one.
        So this is also where a resume can still be refused for what the model gives.
        """
        if self.provider is not None:
            with reported(self.log):
                chains.check_rows(self.provider.model, self.get_name(), self.version, self._options)
        # Cobaya cannot resume an `external` class that has a version. The record guards those.
        if getattr(self, "external", None) is not None:
            return None
        return chains.fingerprint(self.analysis, self._options, self._resolved)

    def prediction(self, point: Params) -> Array:
        """Return the model vector, then each marginalised template, at a sampled `point`."""
        inputs = internals.run_theories(self.provider.model, self, point)
        if inputs is None:
            raise TheoryError(
                f"The theory fails at {dict(point)}. Give the parameters a `ref` and priors at "
                "which it works; `stop_at_error: true` in its block shows why it fails."
            )
        return np.dot(*self._expand(inputs))

    def _derive(self, params: Params, weights: Array, basis: Array) -> dict[str, float]:
        """Return the χ² and the marginalised parameters that were asked for, at a prediction."""
        derived = {
            name: form.quadratic_form(weights, basis) for name, form in self._quadratics.items()
        }
        if self._drawn:
            drawn = self.density.draw_amplitudes(weights, basis)
            derived |= {name: drawn.item(row) for name, row in self._drawn.items()}
        return derived

    def calculate(self, state: dict[str, Any], want_derived: bool = True, **params: float) -> None:
        """Store ln L; Cobaya's own version spends as long on bookkeeping as a step takes."""
        state["logp"] = self.logp(state["derived"], **params)

    def logp(self, _derived: dict[str, float] | None = None, **params: float) -> float:
        """Return ln L, and fill `_derived` with the derived parameters that were asked for."""
        weights, basis = self._expand(params)
        if _derived is not None and self.output_params:
            _derived.update(self._derive(params, weights, basis))
        wall = 0.0 if self.predictor is None else self.predictor.latest.penalty
        return self.density(weights, basis) - wall
