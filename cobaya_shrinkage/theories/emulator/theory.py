"""The Cobaya theory that stands in for a Boltzmann code and the loop integrals."""

import math
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from cobaya.theory import Provider

from cobaya_shrinkage.support import cache, validation
from cobaya_shrinkage.support.arrays import Array
from cobaya_shrinkage.theories import internals, parallel
from cobaya_shrinkage.theories.emulator.exact_steps import ExactCode
from cobaya_shrinkage.theories.emulator.host import Predictor
from cobaya_shrinkage.theories.emulator.stand_in import StandIn
from cobaya_shrinkage.theories.emulator.surrogate import Prediction, Surrogate
from cobaya_shrinkage.theories.emulator.training import Compute, Training
from cobaya_shrinkage.theories.reporting import reported

_ENDING = "emulator.npz"


class Emulator(StandIn):
    """Write it in place of `camb`: it trains and tests itself at start-up, then a step is cheap.

    After start-up, `summary` is a sentence on its accuracy, and `n_exact_steps` what this run paid.
    """

    tolerance: float
    max_steps: int
    jobs: int | None
    _at_resume_prefer_new = [*StandIn._at_resume_prefer_new, "max_steps", "jobs", "path"]  # noqa: RUF012

    def initialize(self) -> None:
        """Check the options, and load the Boltzmann code."""
        self.predictor: Predictor | None = None  # With none, the code itself answers.
        self._surrogate: Surrogate | None = None
        self._lead = 0.0  # That of the points inside the trained region over those outside.
        self.summary, self.n_exact_steps = "", 0
        with reported(self.log):
            validation.number("tolerance", self.tolerance, positive=True)
            validation.integer("max_steps", self.max_steps, 1)
            if self.jobs is not None:
                validation.integer("jobs", self.jobs, 1)
            if not isinstance(self.version, Mapping | None):
                raise ValueError("The emulator fills in `version` itself. Leave it out.")
            super().initialize()

    def initialize_with_provider(self, provider: Provider) -> None:
        """Train, once every likelihood is ready to say where the posterior is."""
        super().initialize_with_provider(provider)
        with reported(self.log):
            self.exact = exact = ExactCode(self)
        if self._surrogate is not None and exact.keys.items() <= self._surrogate.keys.items():
            return
        self.predictor, likelihoods = None, provider.model.likelihood.values()
        if not all(like.provider and getattr(like, "started", True) for like in likelihoods):
            return  # A likelihood's own start-up is asking, and gets exact answers.
        if not (exact.requests and exact.varying):
            self.summary = f"No galaxy tables vary in this run, so {self.code} is called directly."
            self.mpi_info("%s", self.summary)
            return
        for theory in provider.model.theory.values():
            if theory.provider is None:
                theory.initialize_with_provider(provider)
        with reported(self.log):
            _ = exact.model  # All ranks build it at once, in case a theory's start-up needs them.
            found = parallel.led_by_root(self._obtain, exact.kept_step, "Exact steps", self.jobs)
        self._surrogate, self.summary, self.n_exact_steps, samples = found
        self.predictor = self._watched
        self.forget()
        self.mpi_info("%s", self.summary)
        self._propose(samples)

    def _load(self, path: Path) -> Surrogate:
        surrogate = Surrogate.from_arrays(cache.read(path))
        if not self.exact.keys.items() <= surrogate.keys.items():
            raise ValueError("it was trained for other parameters, samples or distances")
        return surrogate

    def _resumed(self, path: Path) -> Surrogate:
        try:
            surrogate = self._load(path)
            if self.version and surrogate.fingerprint() != self.version["emulator"]:
                raise ValueError("it is another run's")
        except ValueError as error:
            raise ValueError(
                f"Cannot resume without the chain's emulator, {path}: {error}. A new one "
                "would change the chain's target. Put the file back, or start a new chain."
            ) from None
        return surrogate

    def _stored(self) -> Surrogate | None:
        """Return the emulator of the chain that `post` reweights, or the cached one, if any."""
        chain = internals.reweighted()
        earlier = [Path(f"{chain.prefix}.{_ENDING}")] if chain and chain.prefix else []
        for path in [*earlier, self.exact.trained]:
            with suppress(ValueError):
                return self._load(path)
        return None

    def _obtain(self, compute: Compute) -> tuple[Surrogate, str, int, Array | None]:
        """Return the chain's own emulator, or a stored one that passes, or a new one.

        With it come the summary, the exact steps that it cost, and any samples of the first mode.
        """
        if (own := internals.beside_chain(_ENDING)) and internals.is_resuming():
            return self._resumed(own), "Going on with the chain's own emulator.", 0, None
        training = Training(self, compute, self._stored())
        surrogate, errors = training.run(self.tolerance, self.max_steps)
        if surrogate.keys == self.exact.keys:
            with suppress(OSError):
                cache.write(self.exact.trained, surrogate.arrays())
            cache.trim()
        if own:
            cache.write(own, surrogate.arrays())
        summary = f"The emulator passed after {training.n_steps} new exact steps: {errors}."
        return surrogate, summary, training.n_steps, training.modes[0]

    def _propose(self, samples: Array | None) -> None:
        """Give a new MCMC the covariance of these samples, unless the user has given it one."""
        mcmc = internals.mcmc_options()
        if samples is not None and str(mcmc.get("covmat", "no MCMC")) in ("None", "auto"):
            mcmc["covmat"] = np.atleast_2d(np.cov(samples.T)).tolist()
            mcmc["covmat_params"] = [*self.provider.model.parameterization.sampled_params()]
            self.mpi_info("The MCMC has no `covmat`, and takes that of the training's samples.")

    def forget(self) -> None:
        """Have every component drop the results that earlier predictors gave it."""
        for component in self.provider.model.components:
            component.set_cache_size(3)

    def _watched(self, inputs: Array) -> Prediction:
        """Predict, and warn once if most points so far have been outside the trained region."""
        assert self._surrogate is not None
        found = self._surrogate(inputs)
        self._lead += -1 if next(iter(found.tables.values())).penalty else 1
        if self._lead < 0:
            self._lead = math.inf
            self.mpi_warning(
                "Most points so far, such as %s, lie outside the region that the emulator was "
                "trained on. There ln L is rough, and is lowered on purpose. That does no harm on "
                "a sampler's way in; for ln L at such points themselves, use `%s`.",
                self.exact.describe(inputs),
                self.code,
            )
        return found

    def get_version(self) -> dict[str, str] | None:
        """Return the fingerprint that Cobaya stores with the run."""
        # Cobaya cannot resume an `external` class that has a version.
        if self._surrogate is None or getattr(self, "external", None) is not None:
            return None
        return {self.code: self.code_version, "emulator": self._surrogate.fingerprint()}

    @classmethod
    def compare_versions(cls, version_a: Any, version_b: Any, equal: bool = True) -> bool:
        """Leave the comparison of fingerprints to start-up."""
        return False

    def _inputs(self, params: Mapping[str, float]) -> Array:
        return np.array([params[name] for name in self.exact.varying], dtype=float)

    def covers(self, point: Mapping[str, float]) -> bool:
        """Return whether the sampled parameters `point` lie in the trained region."""
        parameters = self.provider.model.parameterization
        inputs = parameters.to_input([point[name] for name in parameters.sampled_params()])
        return not (self._surrogate and self._surrogate.region.reach(self._inputs(inputs)) > 1)

    def calculate(self, state: dict[str, Any], want_derived: bool = True, **params: float) -> bool:
        """Store the tables, the distances and the derived parameters."""
        if self.predictor is not None:
            found = self.predictor(self._inputs(self.provider.params))
        elif step := self.exact.step(self.provider.params):
            found = self.exact.prediction(step)
        else:
            return False
        state["tables"], state["numbers"] = found
        if want_derived:
            state["derived"] = {name: found.numbers[name].item() for name in self.output_params}
        return True
