"""The emulator's exact steps: the run's own model, with the Boltzmann code in its place."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from cobaya import mpi
from cobaya.model import Model

from cobaya_shrinkage.models.protocol import Params
from cobaya_shrinkage.support import cache
from cobaya_shrinkage.support.arrays import Array
from cobaya_shrinkage.theories import boltzmann, parallel
from cobaya_shrinkage.theories.emulator import storage
from cobaya_shrinkage.theories.emulator.code_block import CodeBlock
from cobaya_shrinkage.theories.emulator.surrogate import Prediction

T = TypeVar("T")
Step = dict[str, Array]
Compute = Callable[[Sequence[Params]], list[Step | None]]

# These options move no result.
_IDLE = ("stop_at_error", "speed", "version", "input_params", "output_params")


@dataclass(frozen=True, eq=False)
class ExactCode:
    """Everything that the emulator stands in for. It can be sent to other processes.

    Attributes
    ----------
    block : CodeBlock
    version : str
        The code's.
    info : mapping
        From `block.run_without_emulator`.
    fixed, varying
        The values of the emulator's inputs that are fixed, and the names of the others.
    requests : mapping
        The galaxy samples, by their likelihoods' names.
    derived, redshifts
        The derived parameters, and the redshifts of each function of z.
    """

    block: CodeBlock
    version: str
    info: Mapping[str, Any]
    fixed: Mapping[str, Any]
    varying: Sequence[str]
    requests: Mapping[str, boltzmann.TableRequest]
    derived: Sequence[str]
    redshifts: Mapping[str, Array]

    @cached_property
    def labels(self) -> dict[str, str]:
        """Return each output's name within a step, which holds all that it stands on."""
        labels = {name: cache.digest(name) for name in self.derived}
        labels |= {name: cache.digest(name, z.tolist()) for name, z in self.redshifts.items()}
        for name, wish in self.requests.items():
            given = wish.f if wish.f in {*self.fixed, *self.varying} else None
            labels[name] = cache.digest(wish.galaxies.digest(), wish.identity, given)
        return labels

    @cached_property
    def keys(self) -> dict[str, str]:
        """Return what an emulator must have been trained for, in terms that any machine shares."""
        code, options = self.block.name, self.block.settings
        settings = {k: v for k, v in options.items() if k not in ("stop_at_error", "path") and v}
        keys = {"": cache.digest(code, _ordered(settings), _ordered(self.fixed), [*self.varying])}
        keys |= {name: self.labels[name] for name in [*self.derived, *self.redshifts]}
        for name, wish in self.requests.items():
            galaxies = wish.galaxies
            sums = [np.abs(galaxies.window).sum(), wish.z, *vars(wish.fiducial).values()]
            shape = len(galaxies.window), galaxies.orders.tolist(), wish.field
            keys[name] = cache.digest([f"{value:.6g}" for value in sums], shape)
        return keys

    @cached_property
    def folder(self) -> Path:
        """The place of the steps, named by how the code is called and then by its outputs."""
        blocks = {
            name: {key: value for key, value in block.items() if key not in _IDLE}
            for name, block in self.info["theory"].items()
        }
        call = cache.digest(self.keys[""], self.version, _ordered(blocks))
        outputs = cache.digest(sorted(self.labels.values()))
        return cache.folder() / "emulator" / f"{call[:24]}-{outputs[:24]}"

    @property
    def trained(self) -> Path:
        """The place of the latest emulator with these outputs."""
        return self.folder / f"trained-{cache.digest(self.keys)[:24]}.npz"

    def describe(self, inputs: Array) -> str:
        """Return the `varying` inputs with their names."""
        return ", ".join(f"{k} = {v:.4g}" for k, v in zip(self.varying, inputs, strict=True))

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the model: a Boltzmann code cannot be sent, so each process builds its own."""
        return {name: value for name, value in vars(self).items() if name != "model"}

    @cached_property
    def model(self) -> Model:
        """The model in which the code runs."""
        info = self.info
        # A code may use up the options of a request.
        likelihood = deepcopy(info["likelihood"])
        return Model(info["params"], likelihood, None, info["theory"], info["packages_path"])

    def step(self, values: Params) -> Step | None:
        """Return every output at the `values` of all the run's inputs; None if the code fails."""
        model, provider = self.model, self.model.provider
        point = {name: values[name] for name in model.parameterization.sampled_params()}
        if not np.isfinite(model.loglike(point)[0]):
            return None
        own = {name: values[name] for name in self.varying}
        if (solved := boltzmann.solve(provider, self.requests, {**self.fixed, **own})) is None:
            return None
        step = {"inputs": np.array([*own.values()], float)}
        for name in self.derived:
            step[self.labels[name]] = np.array([provider.get_param(name)], float)
        for name, z in self.redshifts.items():
            step[self.labels[name]] = np.asarray(getattr(provider, f"get_{name}")(z), float)
        for name, (multipoles, growth) in solved.items():
            step |= {self.labels[name]: multipoles, f"{self.labels[name]} growth": growth}
        return step if all(np.isfinite(part).all() for part in step.values()) else None

    def kept_step(self, values: Params) -> Step | None:
        """Return `step`, once it is on disk, so that no kill can lose it."""
        if (step := self.step(values)) is not None:
            name = cache.digest(step["inputs"].tolist())[:24]
            with suppress(OSError):
                storage.write(self.folder / f"step-{name}.npz", step)
        return step

    def prediction(self, step: Step) -> Prediction:
        """Return a step with each sample's window applied."""
        labels = self.labels
        return Prediction(
            {k: wish.galaxies.convolve(step[labels[k]]) for k, wish in self.requests.items()},
            {name: step[f"{labels[name]} growth"].tolist() for name in self.requests},
            {name: step[labels[name]] for name in [*self.derived, *self.redshifts]},
        )


def _ordered(value: Any) -> Any:
    """Return options in a form whose text does not depend on the order that they were given in."""
    if isinstance(value, Mapping):
        return sorted((str(key), _ordered(item)) for key, item in value.items())
    return value


def with_all_ranks(code: ExactCode, jobs: int | None, work: Callable[[Compute], T]) -> T:
    """Run `work` on the first MPI rank, and give its result to all.

    `work` gets a function from points to their steps, which all ranks or cores share.
    """
    _ = code.model  # All ranks build it at once, in case a theory's start-up needs them all.

    def compute(rows: Sequence[Params]) -> list[Step | None]:
        return parallel.spread(code.kept_step, rows, "Exact steps", jobs)

    def lead() -> T:
        try:
            return work(lambda rows: compute(mpi.share(rows)))
        finally:
            mpi.share(None)

    while not mpi.is_main_process() and (rows := mpi.share()) is not None:
        try:
            compute(rows)
        except Exception:  # The first rank has heard of it too, and ends the run.
            logging.getLogger(__name__).exception("An exact step failed.")
    return mpi.from_root(lead)()
