"""The likelihood of power-spectrum multipoles."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from cobaya import mpi
from cobaya.theory import Provider, Theory
from cobaya.tools import resolve_packages_path
from cobaya.typing import empty_dict, unset_params

from cobaya_shrinkage.analysis.best_fit import Sampled
from cobaya_shrinkage.analysis.misfit import misfit
from cobaya_shrinkage.estimators.result import Estimate
from cobaya_shrinkage.likelihoods import parameters
from cobaya_shrinkage.likelihoods.base import ShrinkageLikelihood
from cobaya_shrinkage.likelihoods.supplied import SuppliedModel, TheoryResult
from cobaya_shrinkage.measurement.measurement import Measurement
from cobaya_shrinkage.measurement.options import MultipoleFiles
from cobaya_shrinkage.models.box import in_a_box
from cobaya_shrinkage.models.choices import ModelChoice
from cobaya_shrinkage.models.galaxies import GalaxyModel
from cobaya_shrinkage.models.prediction import Bao, GalaxyPrediction, Source
from cobaya_shrinkage.models.protocol import Linearization, Model, Params
from cobaya_shrinkage.models.tabulated import TEMPLATES
from cobaya_shrinkage.support import validation
from cobaya_shrinkage.support.arrays import Array
from cobaya_shrinkage.theories import boltzmann, internals, points
from cobaya_shrinkage.theories.reporting import reported

Preset = tuple[Mapping[str, Any], tuple[str, ...]]

_KAISER_BIAS = (
    "The `kaiser` model is biased on real data: on the mean of the BOSS mocks at k < 0.1, its f is "
    "3.5σ low. It serves to reproduce the paper and to compare estimators; else use `one_loop`."
)


class Multipoles(ShrinkageLikelihood):
    """Galaxy power-spectrum multipoles from your own files, with a covariance from few mocks."""

    _files = MultipoleFiles
    _loops: dict[str, Theory]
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

        def sample() -> tuple[list[int], float]:
            """Read the files ahead of start-up: sampled linear parameters depend on them."""
            packages_path = internals.packages_path() or resolve_packages_path()
            return parameters.ells_and_noise(options, *cls._read(options, packages_path))

        earlier = (internals.resumed_options() or {}).get("params")
        usual = parameters.default_parameters(options, sample, earlier)
        defaults["params"] = usual | (defaults.get("params") or {})
        return defaults

    @classmethod
    def _preset(cls, options: Mapping[str, Any], packages_path: str | None) -> Preset:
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
        choice, self._loops = ModelChoice.of(self._options), {}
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
        code = boltzmann.supplier(theories, choice.power_spectrum)
        self._resolve(choice.defaults(self._fiducial_cosmology, self._fiducial_omegam))
        self._resolve({"bao": bool(self.measurement.bao)})
        self._choice = choice = ModelChoice.of(self._options)
        choice.check_redshift(z)
        ells, noise = parameters.ells_and_noise(self._options, self.measurement, self._export)
        galaxies = galaxy_model(window, ells, noise, choice.tracer)
        self._say([*choice.describe(z), *galaxies.notes], choice.cautions(self._options["bao"]))
        if self.model == "kaiser" and not self._synthetic:
            self._say((), [_KAISER_BIAS])
        if galaxies.linear:
            self._settle_noise(noise)

        self._cosmology = fixed = mpi.from_root(choice.cosmology)(z, self._options["path"])
        if choice.spectrum_file:
            hashes = {**self.measurement.hashes, "power_spectrum": fixed.key}
            self.measurement = replace(self.measurement, hashes=hashes)
            self._say([f"That spectrum has σ8 = {fixed.sigma8:.4f}, taken as at z = {z:g}."])
        self._needs, template = {}, TEMPLATES.get(str(choice.template), {})
        self.predictor = GalaxyPrediction(galaxies, template, self._suffix, self._bao(z))
        if choice.varies:
            self.predictor.source = self._follow(code, theories, galaxies, z)
        elif fixed is None:
            self._needs |= boltzmann.requirements(code, z, 8.0, choice.matter_field)
        return self.predictor

    def _follow(self, code: Theory, theories: Any, galaxies: GalaxyModel, z: float) -> Source:
        """Ask the run for the tables of its cosmology, and add a theory for them if none serves."""
        name, choice, assumed = self.get_name(), self._choice, self._choice.distances(z)
        assert assumed is not None
        wish = boltzmann.TableRequest(galaxies, z, assumed, choice.matter_field, "f" + self._suffix)
        servers = (one for one in theories if isinstance(one, boltzmann.TableTheory))
        if not (theory := next((s for s in servers if s.identity in (None, wish.identity)), None)):
            theory = boltzmann.ExactTables(f"{name}.tables", wish, code)
            self._loops[theory.get_name()] = theory
            # A resume by prefix hands these back with the helper's share.
            self.input_params = self.output_params = unset_params
        theory.requests[name], self._needs[theory.get_name()] = wish, {}
        return partial(theory.tables, name)

    def _settle_noise(self, noise: float) -> None:
        origin = "`noise_scale`" if self._options["noise_scale"] else "as stated"
        if not (self._options["noise_scale"] or self.measurement.spectrum.shot_noise):
            origin = "fitted to the scatter; `shot_noise` states it"
            self._resolve({"noise_scale": noise})
        self._say([f"The noise terms' priors scale with a shot noise of {noise:.0f} ({origin})."])

    def _bao(self, z: float) -> Bao | None:
        if not (entries := self.measurement.bao):
            return None
        if self._choice.varies:
            bao = boltzmann.TheoryBao(entries, self, z)
            self._needs |= bao.requirements
            return bao
        self._say(["The BAO entries share qiso and qap: the template must be their fiducial's."])
        return Bao(entries)

    def _fiducial(self) -> Linearization | None:
        """Tabulate the fixed cosmology. A varying one only borrows its directions from it."""
        if (predictor := self.predictor) is None:
            return super()._fiducial()
        choice, z, galaxies = self._choice, self.measurement.z, predictor.galaxies
        assert z is not None
        if choice.varies:
            bao = predictor.bao and Bao(self.measurement.bao)
            predictor = GalaxyPrediction(galaxies, {}, self._suffix, bao)
        cosmology = self._cosmology or boltzmann.read_once(self, z, choice.matter_field)
        predictor.source = mpi.from_root(choice.source)(galaxies, cosmology, z, self._suffix)
        return predictor.fiducial()

    def _check_fit(self, around: Linearization) -> None:
        if self.model == "one_loop" and not self._choice.varies:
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
        """Ask for what the tables need, or for the user's multipoles."""
        return self._needs

    def get_helper_theories(self) -> dict[str, Theory]:
        """Give the tables of a varying cosmology a speed block of their own."""
        return self._loops

    def get_can_support_params(self) -> list[str]:
        """Take all of the model's parameters, also those that a cosmology would give."""
        return [*self.predictor.linear, *self.predictor.parameters] if self.predictor else []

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
                parameters.follow_narrowed_priors(provider.model, self.params)
        super().initialize_with_provider(provider)

    def _refuse_twin(self, other: Theory) -> None:
        built_in = isinstance(other, Multipoles) and other.predictor is not None
        if built_in and other is not self and other._suffix == self._suffix:
            raise ValueError(
                f"{self} and {other} would share the parameters `b{self._suffix}` and the rest. "
                "Give each its own `param_suffix`, such as `_ngc`. To share one on purpose, tie it "
                "under `params`: `b_sgc: 'lambda b_ngc: b_ngc'`."
            )
