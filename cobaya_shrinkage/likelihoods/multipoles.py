"""The likelihood of power-spectrum multipoles."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from cobaya import mpi
from cobaya.theory import Provider, Theory
from cobaya.tools import resolve_packages_path
from cobaya.typing import empty_dict, unset_params

from cobaya_shrinkage.analysis.best_fit import Sampled
from cobaya_shrinkage.analysis.misfit import misfit
from cobaya_shrinkage.estimators import migration
from cobaya_shrinkage.estimators.result import Estimate
from cobaya_shrinkage.likelihoods.base import ShrinkageLikelihood
from cobaya_shrinkage.likelihoods.parameters import default_parameters, follow_narrowed_priors
from cobaya_shrinkage.likelihoods.supplied import SuppliedModel, TheoryResult
from cobaya_shrinkage.measurement.measurement import Measurement
from cobaya_shrinkage.measurement.options import MultipoleFiles
from cobaya_shrinkage.models.bao import Bao
from cobaya_shrinkage.models.box import in_a_box
from cobaya_shrinkage.models.choices import ModelChoice
from cobaya_shrinkage.models.galaxies import Sample
from cobaya_shrinkage.models.noise import fitted_shot_noise
from cobaya_shrinkage.models.protocol import Linearization, Model, Params
from cobaya_shrinkage.models.source import GalaxyPrediction
from cobaya_shrinkage.support import validation
from cobaya_shrinkage.support.arrays import Array
from cobaya_shrinkage.theories import internals, points, sources
from cobaya_shrinkage.theories.reporting import reported

_KAISER_BIAS = (
    "The `kaiser` model is biased on real data: on the mean of the BOSS mocks at k < 0.1, its f is "
    "3.5σ low. It serves to reproduce the paper and to compare estimators; else use `one_loop`."
)


def _sample(
    options: Mapping[str, Any], measurement: Measurement, export: Estimate | None
) -> Sample:
    """Return what the linear parameters depend on. A shot noise that nothing states is fitted."""
    bins, covariance = measurement.spectrum, measurement.covariance
    noise = options["noise_scale"] or bins.shot_noise
    if not noise and export is not None:
        noise, covariance = migration.shot_noise_in(export.origin["options"]), export.covariance
    noise = noise or fitted_shot_noise(measurement, covariance)
    return Sample(np.unique(bins.ell).tolist(), noise, options["tracer"])


class Multipoles(ShrinkageLikelihood):
    """Galaxy power-spectrum multipoles from your own files, with a covariance from few mocks."""

    _files = MultipoleFiles
    # A preset's own.
    _fiducial_omegam: float | None = None
    _fiducial_cosmology: Mapping[str, float] | None = None

    @classmethod
    def get_modified_defaults(
        cls, defaults: dict[str, Any], input_options: Any = empty_dict
    ) -> Any:
        """Add the default priors of the chosen model's parameters."""
        defaults = super().get_modified_defaults(defaults, input_options)
        options = {**cls._own_defaults(), **defaults, **input_options}

        def sample() -> Sample:
            """Read the files ahead of start-up: sampled linear parameters depend on them."""
            packages_path = internals.packages_path() or resolve_packages_path()
            return _sample(options, *cls._read(options, packages_path))

        earlier = (internals.resumed_options() or {}).get("params")
        parameters = default_parameters(options, sample, earlier)
        defaults["params"] = parameters | (defaults.get("params") or {})
        return defaults

    @classmethod
    def _preset(
        cls, options: Mapping[str, Any], packages_path: str | None
    ) -> tuple[Mapping[str, Any], tuple[str, ...]]:
        """Return the file options that a preset fills in, and its notes for the log."""
        return {}, ()

    @classmethod
    def _read(
        cls, options: Mapping[str, Any], packages_path: str | None
    ) -> tuple[Measurement, Estimate | None]:
        choice, (filled, notes) = ModelChoice.of(options), cls._preset(options, packages_path)
        predicts_bao = choice.varies or choice.template is not None
        bao = predicts_bao if options["bao"] is None else options["bao"]
        measurement, export = super()._read({**options, **filled, "bao": bao}, packages_path)
        if options["bao"] and not measurement.bao:
            raise ValueError("`bao` is true, but the data hold no BAO entries. Remove that line.")
        if measurement.bao and not predicts_bao:
            raise ValueError(
                "BAO entries need distances that vary: a `template`, or `power_spectrum: "
                "boltzmann`. Choose one, or unset `bao`."
            )
        if options["box_size"] is not None:
            size = validation.number("box_size", options["box_size"], positive=True)
            measurement = in_a_box(measurement, size)
        if measurement.z is None:
            raise ValueError(
                "`z` is missing, and the files do not state it. Give the sample's redshift."
            )
        return replace(measurement, notes=(*notes, *measurement.notes)), export

    def _make_model(self) -> Model:
        choice = ModelChoice.of(self._options)
        window, z = self.measurement.window, self.measurement.z
        assert window is not None
        assert z is not None
        if (galaxy_model := choice.galaxies) is None:
            request = {"k": window.k, "ells": list(window.ells), "z": z}
            self._needs: dict[str, Any] = {"pk_multipoles": request}
            result = TheoryResult(self, "pk_multipoles", request)
            shape = (len(window.ells), len(window.k))
            return SuppliedModel(result, "The theory's `pk_multipoles`", shape, window.matrix)

        run = internals.model_being_built()
        theories = () if run is None else run.theory.values()
        sources.check_theories(theories, choice.power_spectrum)
        self._resolve(choice.defaults(self._fiducial_cosmology, self._fiducial_omegam))
        self._resolve({"bao": bool(self.measurement.bao)})
        choice = ModelChoice.of(self._options)
        choice.check_redshift(z)
        sample = _sample(self._options, self.measurement, self._export)
        galaxies = galaxy_model(window, sample)
        self._say([*choice.describe(z), *galaxies.notes], choice.cautions(self._options["bao"]))
        if self.model == "kaiser" and not self._synthetic:
            self._say((), [_KAISER_BIAS])
        if galaxies.linear:
            self._settle_noise(sample.shot_noise)

        spectrum = mpi.from_root(choice.spectrum)(z, self._options["path"])
        if choice.spectrum_file:
            hashes = {**self.measurement.hashes, "power_spectrum": spectrum.key}
            self.measurement = replace(self.measurement, hashes=hashes)
            self._say([f"That spectrum has σ8 = {spectrum.sigma8:.4f}, taken as at z = {z:g}."])
        source = sources.choose(self, theories, choice, galaxies, z, self._suffix, spectrum)
        if source.helpers:  # A resume by prefix hands these back with the helper's share.
            self.input_params = self.output_params = unset_params
        self._needs = dict(source.requirements)
        self.predictor = GalaxyPrediction(galaxies, source, self._suffix, self._bao(choice, z))
        return self.predictor

    def _settle_noise(self, noise: float) -> None:
        origin = "`noise_scale`" if self._options["noise_scale"] else "as stated"
        if not (self._options["noise_scale"] or self.measurement.spectrum.shot_noise):
            origin = "fitted to the scatter; `shot_noise` states it"
            self._resolve({"noise_scale": noise})
        self._say([f"The noise terms' priors scale with a shot noise of {noise:.0f} ({origin})."])

    def _bao(self, choice: ModelChoice, z: float) -> Bao | None:
        if not (entries := self.measurement.bao):
            return None
        if choice.varies:
            redshifts = [entry.z or z for entry in entries]
            distances = sources.BaoDistances(self, redshifts)
            self._needs |= distances.requirements
            return Bao(entries, distances, redshifts)
        self._say(["The BAO entries share qiso and qap: the template must be their fiducial's."])
        return Bao(entries)

    def _fiducial(self) -> Linearization | None:
        if (predictor := self.predictor) is None:
            return super()._fiducial()
        if predictor.source.cheap:
            return predictor.fiducial()
        return mpi.from_root(sources.around_fixed_cosmology)(predictor, self.measurement)

    def _check_fit(self, around: Linearization) -> None:
        if self.predictor is not None and self.predictor.source.cheap and self.model == "one_loop":
            return self.check_fit()
        return super()._check_fit(around)

    def check_fit(self, point: Params | None = None) -> None:
        """Stop if the one-loop model cannot fit the data. Any cosmology is held at `point`."""
        predictor = self.predictor
        if predictor is None or self.model != "one_loop" or not self._checks("misfit"):
            return
        own = {name: Sampled.linear(prior) for name, prior in self.priors.items()}
        if self.provider is not None:
            model = self.provider.model
            own |= points.fixed_parameters(model) | points.sampled_parameters(model)
        with reported(self.log):
            if point is not None:
                self.prediction(point)
            problem = misfit(self.analysis, predictor, own, predictor.latest if point else None)
            # The paper's target is known to be far too small, and has its own warning.
            if problem and self._method.target == "analytical":
                self._say((), [problem])
            elif problem:
                raise ValueError(f"{problem} To run all the same, set `allow: [misfit]`.")

    def get_requirements(self) -> dict[str, Any]:
        """Ask for what the source of the tables needs, or for the user's multipoles."""
        return self._needs

    def get_helper_theories(self) -> dict[str, Theory]:
        """Give the tables of a varying cosmology a speed block of their own."""
        return {} if self.predictor is None else dict(self.predictor.source.helpers)

    def get_can_support_params(self) -> list[str]:
        """Take all of the model's parameters, also those that a cosmology would give."""
        return (
            [] if self.predictor is None else [*self.predictor.linear, *self.predictor.parameters]
        )

    def _derived_names(self) -> list[str]:
        names = [] if self.predictor is None else ["fsigma8", "qpar", "qper"]
        return [*super()._derived_names(), *(name + self._suffix for name in names)]

    def _derive(self, params: Params, weights: Array, basis: Array) -> dict[str, float]:
        derived, suffix = super()._derive(params, weights, basis), self._suffix
        if self.predictor is not None:
            values = self.predictor.values(self.predictor.latest, params)
            values["fsigma8" + suffix] = values["f" + suffix] * values["sigma8" + suffix]
            derived |= {name: values[name] for name in self.output_params if name in values}
        return derived

    def initialize_with_provider(self, provider: Provider) -> None:
        """Refuse to share biases with another sample by accident, then finish start-up."""
        if self.predictor is not None:
            with reported(self.log):
                for other in provider.model.likelihood.values():
                    self._refuse_twin(other)
                follow_narrowed_priors(provider.model, self.params)
                self.predictor.source.connect(provider)
        super().initialize_with_provider(provider)

    def _refuse_twin(self, other: Theory) -> None:
        built_in = isinstance(other, Multipoles) and other.predictor is not None
        if built_in and other is not self and other._suffix == self._suffix:
            raise ValueError(
                f"{self} and {other} would share the parameters `b{self._suffix}` and the rest. "
                "Give each its own `param_suffix`, such as `_ngc`. To share one on purpose, tie it "
                "under `params`: `b_sgc: 'lambda b_ngc: b_ngc'`."
            )
