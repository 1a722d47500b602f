"""The Cobaya theory that stands in for a Boltzmann code and the loop integrals."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from cobaya.model import Model
from cobaya.theory import Provider, Theory
from cobaya.tools import str_to_list
from cobaya.typing import empty_dict

from cobaya_shrinkage.models.source import Tables
from cobaya_shrinkage.support import validation
from cobaya_shrinkage.support.arrays import Array
from cobaya_shrinkage.theories import internals, points, spectrum
from cobaya_shrinkage.theories.boltzmann import GROWTH, TableTheory
from cobaya_shrinkage.theories.emulator import keeping
from cobaya_shrinkage.theories.emulator.background import FUNCTIONS, Background
from cobaya_shrinkage.theories.emulator.code_block import CodeBlock, Needs, code_defaults
from cobaya_shrinkage.theories.emulator.exact_steps import Compute, ExactCode, with_all_ranks
from cobaya_shrinkage.theories.emulator.host import Host, Predictor, forget
from cobaya_shrinkage.theories.emulator.surrogate import Prediction, Surrogate
from cobaya_shrinkage.theories.emulator.training import train
from cobaya_shrinkage.theories.reporting import reported

# It claims these too, so that it is the one to say why they cannot be had.
_REFUSED = (
    *("Cl", "unlensed_Cl", "lensed_scal_Cl", "source_Cl", "Pk_grid", "Pk_interpolator", "sigma_R"),
    *("angular_diameter_distance_2", "CAMBdata", "CLASS_background", "CLASS_thermodynamics"),
)


class Emulator(TableTheory, Background):
    """Write it in place of `camb`: it trains and tests itself at start-up, then a step is cheap.

    After start-up, `summary` is a sentence on its accuracy, and `n_exact_steps` what this run paid.
    """

    code: str
    tolerance: float
    max_steps: int
    jobs: int | None
    stop_at_error: bool
    _at_resume_prefer_new = [*TableTheory._at_resume_prefer_new, "max_steps", "jobs", "path"]  # noqa: RUF012

    @classmethod
    def get_modified_defaults(
        cls, defaults: dict[str, Any], input_options: Any = empty_dict
    ) -> Any:
        """Take the Boltzmann code's own options too."""
        return defaults | code_defaults({**defaults, **input_options})

    def initialize(self) -> None:
        """Load the Boltzmann code, to learn which parameters it takes and gives."""
        self.requests, self.redshifts = {}, {}
        self._derived: set[str] = set()
        self._predictor: Predictor | None = None
        self._surrogate: Surrogate | None = None
        self._lead = 0.0  # That of the points inside the trained region over those outside.
        self.summary, self.n_exact_steps = "", 0
        self._block = CodeBlock(self)
        with reported(self.log):
            validation.number("tolerance", self.tolerance, positive=True)
            validation.integer("max_steps", self.max_steps, 1)
            if self.jobs is not None:
                validation.integer("jobs", self.jobs, 1)
            if not isinstance(self.version, Mapping | None):
                raise ValueError("The emulator fills in `version` itself. Leave it out.")
            parts = self._block.parts
            if not spectrum.product(code := parts[self.code]) or isinstance(code, Emulator):
                raise ValueError(f"`code: {self.code}` gives no spectrum. Use `camb` or `classy`.")
        self._supported = {
            name for part in parts.values() for name in part.get_can_support_params()
        }
        self._provided = {name for part in parts.values() for name in part.get_can_provide_params()}
        self._agnostic, self._code_version = code.get_allow_agnostic(), str(code.get_version())

    def initialize_with_params(self) -> None:
        """Leave `stop_at_error` to the code, whose failures it is about. One here is ours."""
        if self._block.stop_at_error is None:
            self._block.stop_at_error, self.stop_at_error = self.stop_at_error, True

    def get_requirements(self) -> Needs:
        """Ask for what the code would."""
        return self._block.requirements()

    def get_can_support_params(self) -> list[str]:
        """Take the code's parameters, and the samples' growth rates."""
        return [*self._supported, *super().get_can_support_params()]

    def get_can_provide_params(self) -> list[str]:
        """Offer the code's derived parameters."""
        return [*self._provided]

    def get_allow_agnostic(self) -> bool:
        """Take the parameters that nothing else does, if the code would."""
        return self._agnostic

    def _other_theories(self) -> list[Theory]:
        run = self.provider.model if self.provider else internals.model_being_built()
        return [part for part in (run.theory.values() if run else ()) if part is not self]

    def get_can_provide(self) -> list[str]:
        """Offer the tables, and claim what only a Boltzmann code could give."""
        taken = {name for part in self._other_theories() for name in part.get_can_provide_methods()}
        return [*super().get_can_provide(), *(name for name in _REFUSED if name not in taken)]

    def _for_tables(self) -> Needs:
        code = self._block.parts[self.code]
        return [need for wish in self.requests.values() for need in wish.requirements(code).items()]

    def must_provide(self, **requirements: Any) -> Needs:
        """Note what the run needs, refuse what cannot be emulated, and ask as the code would."""
        super().must_provide(**requirements)
        asked = [*requirements.items()]
        for name, options in requirements.items():
            if name == self.get_name():
                asked += self._for_tables()
            elif name in FUNCTIONS:
                self.redshifts[name] = np.union1d(self.redshifts.get(name, []), options["z"])
            elif name in _REFUSED or options:
                with reported(self.log):
                    raise ValueError(
                        f"A component of this run needs `{name}`, but the emulator gives only "
                        "galaxy tables, derived parameters and distances. Write "
                        f"`{self.code}:` in its place, or run without that component and add it "
                        f"afterwards with `post`, together with `{self.code}`."
                    )
            else:
                self._derived.add(name)
        # The tables would take these from the theory that `provides` them, and not from the code.
        others = self._other_theories()
        elsewhere = {name for part in others for name in str_to_list(getattr(part, "provides", []))}
        needs = [need for need in asked if need[0] in elsewhere]
        for name, options in asked:
            if name != self.get_name() and name not in elsewhere:
                needs += self._block.must_provide({name: options})
        return needs

    def _exact_code(self, model: Model, values: Mapping[str, float]) -> ExactCode:
        moved = model.parameterization.sampled_input_dependence()
        moving = {*moved, *(name for inputs in moved.values() for name in inputs)}
        inputs = self._block.inputs(model, self)
        derived = sorted(self._derived - set(self.input_params))
        asked = [*self._for_tables(), *((name, None) for name in derived)]
        asked += [(name, {"z": z}) for name, z in self.redshifts.items()]
        growth_rates = TableTheory.get_can_support_params(self)
        return ExactCode(
            self._block,
            self._code_version,
            self._block.run_without_emulator(model, self, asked, growth_rates),
            {name: values[name] for name in inputs if name not in moving},
            [name for name in inputs if name in moving],
            self.requests,
            derived,
            dict(sorted(self.redshifts.items())),
        )

    def initialize_with_provider(self, provider: Provider) -> None:
        """Train, once every likelihood is ready to say where the posterior is."""
        super().initialize_with_provider(provider)
        model = provider.model
        start = [line.start for line in points.sampled_parameters(model).values()]
        values = dict(model.parameterization.to_input(start))
        with reported(self.log):
            self._exact = exact = self._exact_code(model, values)
        if self._surrogate is not None and keeping.serves(self._surrogate, exact):
            return
        self._use(None)
        likelihoods = model.likelihood.values()
        if not all(like.provider and getattr(like, "started", True) for like in likelihoods):
            return  # A likelihood's own start-up is asking, and gets exact answers.
        if not (exact.requests and exact.varying):
            self.summary = f"No galaxy tables vary in this run, so {self.code} is called directly."
            self.mpi_info("%s", self.summary)
            return
        for theory in model.theory.values():
            if theory.provider is None:
                theory.initialize_with_provider(provider)
        with reported(self.log):
            found = with_all_ranks(exact, self.jobs, partial(self._obtain, values))
        self._surrogate, self.summary, self.n_exact_steps = found
        self._use(self._watched)
        forget(model)
        self.mpi_info("%s", self.summary)

    def _obtain(self, values: Mapping[str, float], compute: Compute) -> tuple[Surrogate, str, int]:
        """Return the chain's own emulator, or a stored one that passes, or a new one."""
        exact = self._exact
        if resumed := keeping.resumed(exact, self.version):
            return resumed, "Going on with the chain's own emulator.", 0
        steps, taken, changed = keeping.cached_steps(exact, values)
        if changed:
            self.log.info("%s no longer gives the cached steps, so they are dropped.", self.code)
        stored = None if changed else keeping.candidate(exact)
        run = Host(self.provider.model, exact, compute, self._use, steps, taken)
        self.log.info(
            "%s over %s. The cache has %d exact steps.",
            "Checking a stored emulator" if stored else "Training",
            ", ".join(exact.varying),
            len(run.steps),
        )
        surrogate, errors = train(run, stored, self.tolerance, self.max_steps, self.log.info)
        keeping.keep(surrogate, exact)
        summary = f"The emulator passed after {run.n_computed} new exact steps: {errors}."
        return surrogate, summary, run.n_computed

    def _use(self, predictor: Predictor | None) -> None:
        self._predictor = predictor

    def _watched(self, inputs: Array) -> Prediction:
        """Predict, and warn once if most points so far have been outside the trained region."""
        assert self._surrogate is not None
        found = self._surrogate(inputs)
        self._lead += -1 if found.penalty else 1
        if self._lead < 0:
            self._lead = math.inf
            self.mpi_warning(
                "Most points so far, such as %s, lie outside the region that the emulator was "
                "trained on. There ln L is rough, and is lowered on purpose. That does no harm on "
                "a sampler's way in; for ln L at such points themselves, use `%s`.",
                self._exact.describe(inputs),
                self.code,
            )
        return found

    def get_version(self) -> dict[str, str] | None:
        """Return the fingerprint that Cobaya stores with the run."""
        # Cobaya cannot resume an `external` class that has a version.
        if self._surrogate is None or getattr(self, "external", None) is not None:
            return None
        return {self.code: self._code_version, "emulator": keeping.fingerprint(self._surrogate)}

    @classmethod
    def compare_versions(cls, version_a: Any, version_b: Any, equal: bool = True) -> bool:
        """Leave the comparison of fingerprints to start-up."""
        return False

    def _inputs(self, params: Mapping[str, float]) -> Array:
        return np.array([params[name] for name in self._exact.varying], dtype=float)

    def covers(self, point: Mapping[str, float]) -> bool:
        """Return whether the sampled parameters `point` lie in the trained region."""
        parameters = self.provider.model.parameterization
        inputs = parameters.to_input([point[name] for name in parameters.sampled_params()])
        return not (self._surrogate and self._surrogate.region.reach(self._inputs(inputs)) > 1)

    def _predict(self, values: Mapping[str, float]) -> Prediction | None:
        if self._predictor is not None:
            return self._predictor(self._inputs(values))
        step = self._exact.step(values)
        return None if step is None else self._exact.prediction(step)

    def calculate(self, state: dict[str, Any], want_derived: bool = True, **params: float) -> bool:
        """Store the tables, the distances and the derived parameters."""
        if (found := self._predict(self.provider.params)) is None:
            return False
        state["numbers"] = numbers = found.numbers
        state["tables"] = {
            name: Tables(
                basis, dict(zip(GROWTH, found.growth[name], strict=True)), None, found.penalty
            )
            for name, basis in found.tables.items()
        }
        if want_derived:
            state["derived"] = {name: numbers[name].item() for name in self.output_params}
        return True

    def get_param(self, p: str) -> float:
        """Return an input or a derived parameter."""
        state = self.current_state
        return state["params"][p] if p in state["params"] else state["numbers"][p].item()
