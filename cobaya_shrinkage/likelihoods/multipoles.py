"""The likelihood of power-spectrum multipoles."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np
from cobaya import mpi
from cobaya.theory import Provider, Theory
from cobaya.typing import empty_dict, unset_params

from cobaya_shrinkage.analysis.inputs import load_inputs
from cobaya_shrinkage.analysis.record import Record
from cobaya_shrinkage.forms.density import LinearPrior
from cobaya_shrinkage.likelihoods import boltzmann, chains, fit_check, internals, sample, sources
from cobaya_shrinkage.likelihoods.bao import TheoryRatios
from cobaya_shrinkage.likelihoods.base import ShrinkageLikelihood
from cobaya_shrinkage.likelihoods.parameters import default_parameters, follow_narrowed_priors
from cobaya_shrinkage.likelihoods.supplied import SuppliedModel, TheoryResult
from cobaya_shrinkage.measurement import load_multipoles
from cobaya_shrinkage.measurement.measurement import Measurement
from cobaya_shrinkage.measurement.options import MultipoleFiles
from cobaya_shrinkage.models.bao import Bao
from cobaya_shrinkage.models.choices import FIDUCIALS, ModelChoice
from cobaya_shrinkage.models.galaxies import GalaxyModel, Sample
from cobaya_shrinkage.models.linear import WithAmplitudes
from cobaya_shrinkage.models.protocol import Linearization, Model, Params
from cobaya_shrinkage.models.source import GalaxyPrediction, Source
from cobaya_shrinkage.support.arrays import Array

_KAISER_BIAS = (
    "The `kaiser` model is biased on real data: on the mean of the BOSS mocks at k < 0.1, its f is "
    "3.5σ low. It serves to reproduce the paper and to compare estimators; else use `one_loop`."
)
# Under the first conventions, the noise priors were those of this shot noise for any sample.
_FIRST_SHOT_NOISE = 2000.0


def _as_meant(options: Mapping[str, Any], conventions: int) -> Mapping[str, Any]:
    """Return the options without those that did nothing when a chain began."""
    if conventions == 2 and options["template"] and not options["power_spectrum"]:
        return {**options, "power_spectrum": "eisenstein_hu"}
    if conventions == 1 and options["power_spectrum"] != "boltzmann":
        return {**options, **dict.fromkeys(FIDUCIALS)}
    return options


class Multipoles(ShrinkageLikelihood):
    """Galaxy power-spectrum multipoles from your own files, with a covariance from few mocks."""

    _fiducial_omegam = 0.0  # A preset's own.
    _fiducial_cosmology: Mapping[str, float] | None = None

    @classmethod
    def get_modified_defaults(
        cls, defaults: dict[str, Any], input_options: Any = empty_dict
    ) -> Any:
        """Add the default priors of the chosen model's parameters."""
        defaults = super().get_modified_defaults(defaults, input_options)
        options = {**cls._own_defaults(), **defaults, **input_options}
        options["version"] = (internals.resumed_options() or options).get("version")
        conventions = chains.conventions(options["version"])

        def facts() -> Sample:
            """Read the files ahead of start-up: sampled linear parameters depend on them."""
            if conventions == 1:
                ells = (0, 2, 4) if options["ells"] is None else np.ravel(options["ells"]).tolist()
                return Sample(ells, _FIRST_SHOT_NOISE)
            path = internals.packages_path()
            ahead = cls(options, packages_path=path, initialize=False, standalone=False)
            ahead._load(ahead._read)
            return ahead._sample_facts()[0]

        parameters = default_parameters(_as_meant(options, conventions), facts)
        defaults["params"] = parameters | (defaults.get("params") or {})
        return defaults

    def _option_names(self) -> list[str]:
        files = [field.name for field in fields(MultipoleFiles)]
        cosmology = [field.name for field in fields(ModelChoice)]
        return [*super()._option_names(), *files, *cosmology, "box_size"]

    def _preset(self, options: Mapping[str, Any]) -> tuple[Mapping[str, Any], tuple[str, ...]]:
        """Return the file options that a preset fills in, and its notes for the log."""
        return {}, ()

    def _read(self, options: Mapping[str, Any]) -> tuple[Measurement, Record | None]:
        if self._choice.galaxies is not None and (run := internals.model_being_built()) is not None:
            boltzmann.check_theories(run.theory.values(), self._choice.power_spectrum)
        filled, notes = self._preset(options)
        bao = self._predicts_bao() if options["bao"] is None else options["bao"]
        measurement, export = load_inputs(
            {**options, **filled, "bao": bao},
            self._method,
            MultipoleFiles,
            load_multipoles,
            first_release=self._conventions == 1,
        )
        if options["bao"] and not measurement.bao:
            raise ValueError("`bao` is true, but the data hold no BAO entries. Remove that line.")
        if measurement.bao and not self._predicts_bao():
            raise ValueError(
                "BAO entries need distances that vary: a `template`, or `power_spectrum: "
                "boltzmann`. Choose one, or unset `bao`."
            )
        if options["box_size"] is not None:
            measurement = sample.in_a_box(measurement, options["box_size"])
        if measurement.z is None:
            raise ValueError(
                "`z` is missing, and the files do not state it. Give the sample's redshift."
            )
        return replace(measurement, notes=(*notes, *measurement.notes)), export

    @property
    def _choice(self) -> ModelChoice:
        return ModelChoice.of(_as_meant(self._options, self._conventions))

    def _predicts_bao(self) -> bool:
        """Return whether the model has distances that vary, to fit BAO entries with."""
        return self._conventions > 1 and (self._choice.varies or self._choice.template is not None)

    def _sample_facts(self) -> tuple[Sample, str]:
        """Return the multipoles and the shot noise, with where that comes from."""
        bins = self.measurement.spectrum
        earlier = self.version if isinstance(self.version, Mapping) else {}
        if self._conventions == 1:
            noise, origin = _FIRST_SHOT_NOISE, "as when this chain began"
        elif bins.shot_noise:
            noise, origin = bins.shot_noise, "as stated"
        else:
            noise = earlier.get("fitted_shot_noise") or sample.shot_noise_from_scatter(
                self.measurement, self._export, str(self._options["covariance"])
            )
            self._settled["fitted_shot_noise"] = noise
            origin = "fitted to the scatter; `shot_noise` states it"
        ells = np.unique(bins.ell).tolist()
        note = f"The noise terms' priors scale with a shot noise of {noise:.0f} ({origin})."
        return Sample(ells, noise, self._choice.tracer or "lrg"), note

    def _make_model(self) -> Model:
        choice, window, z = self._choice, self.measurement.window, self.measurement.z
        choice = replace(choice, **choice.defaults(self._fiducial_cosmology))
        assert window is not None
        assert z is not None
        request = {"k": window.k, "ells": list(window.ells), "z": z}
        self._needs: dict[str, Any] = {"pk_multipoles": request}
        self.galaxies: GalaxyModel | None = None
        self.source: Source | None = None
        if choice.galaxies is None:
            result = TheoryResult(self, "pk_multipoles", request)
            shape = (len(window.ells), len(window.k))
            return SuppliedModel(result, "The theory's `pk_multipoles`", shape, window.matrix)

        facts, noise_note = self._sample_facts()
        self.galaxies = galaxies = choice.galaxies(window, facts)
        notes = [*choice.describe(z), *galaxies.notes, *([noise_note] if galaxies.linear else [])]
        self._say(notes, [_KAISER_BIAS] if self.model == "kaiser" and not self._synthetic else [])
        self._say((), choice.cautions(bool(self.measurement.bao)))
        fiducial, spectrum = choice.fiducial(z, self._fiducial_omegam or None), None
        if name := choice.spectrum_file:
            spectrum, digest = mpi.from_root(sample.read_spectrum)(name, self._options)
            hashes = {**self.measurement.hashes, "power_spectrum": digest}
            self.measurement = replace(self.measurement, hashes=hashes)
            self._say([f"That spectrum has σ8 = {spectrum.sigma8:.4f}, taken as at z = {z:g}."])
        self.source = sources.choose(self, choice, galaxies, z, fiducial, self._suffix, spectrum)
        self._say(self.source.notes)
        if self.source.helpers:  # A resume by prefix hands these back with the helper's share.
            self.input_params = self.output_params = unset_params
        self._needs = dict(self.source.requirements)
        self.predictor = GalaxyPrediction(galaxies, self.source, self._suffix, self._bao(z))
        return self.predictor

    def _bao(self, z: float) -> Bao | None:
        if not (entries := self.measurement.bao):
            return None
        if self._choice.varies:
            ratios = TheoryRatios(self, entries, z)
            self._needs |= ratios.requirements
            return Bao(entries, ratios)
        self._say(["The BAO entries share qiso and qap: the template must be their fiducial's."])
        return Bao(entries)

    def _linear(self) -> dict[str, LinearPrior]:
        if self.galaxies is None:
            return super()._linear()
        return {
            name + self._suffix: LinearPrior(line.prior["loc"], line.prior["scale"])
            for name, line in self.galaxies.linear.items()
        }

    def _amplitude_names(self) -> list[str]:
        return super()._amplitude_names() if self.galaxies is None else [*self._linear()]

    def _with_amplitudes(self, others: list[str]) -> Model:
        if self.galaxies is None:
            return super()._with_amplitudes(others)
        return WithAmplitudes(self._model, [*self._linear()], [*self.priors], others)

    def _fiducial(self) -> Linearization | None:
        if (predictor := self.predictor) is None:
            return super()._fiducial()
        if predictor.source.cheap:
            return predictor.fiducial()
        return mpi.from_root(sources.stand_in)(predictor, self.measurement)

    def _check_fit(self, around: Linearization) -> None:
        if self.source is not None and self.source.cheap and self.model == "one_loop":
            return self.check_fit()
        return super()._check_fit(around)

    def check_fit(self, point: Params | None = None) -> None:
        """Stop if the one-loop model cannot fit the data. Any cosmology is held at `point`."""
        predictor = self.predictor
        if predictor is None or self.model != "one_loop" or not self._checks("misfit"):
            return
        with self._reported():
            tables = None
            if point is not None:
                self.prediction(point)
                tables = predictor.latest
            model = None if self.provider is None else self.provider.model
            problem = fit_check.problem(model, self.analysis, predictor, self.priors, tables)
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
        return {} if self.source is None else dict(self.source.helpers)

    def get_can_support_params(self) -> list[str]:
        """Take all of the model's parameters, also those that a cosmology would give."""
        return [] if self.predictor is None else [*self._linear(), *self.predictor.parameters]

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
        for other in provider.model.likelihood.values():
            twin = (
                isinstance(other, Multipoles)
                and other is not self
                and other._suffix == self._suffix
            )
            if twin and "external" not in (self.model, other.model):
                with self._reported():
                    raise ValueError(
                        f"{self} and {other} would share the parameters `b{self._suffix}` and the "
                        "rest. Give each its own `param_suffix`, such as `_ngc`. To share one on "
                        "purpose, tie it under `params`: `b_sgc: 'lambda b_ngc: b_ngc'`."
                    )
        options = _as_meant(self._options, self._conventions)
        follow_narrowed_priors(
            provider.model, default_parameters(options, lambda: self._sample_facts()[0])
        )
        if self.source is not None:
            with self._reported():
                self.source.connect(provider)
        super().initialize_with_provider(provider)
