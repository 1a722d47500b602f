"""The emulator's exact steps: a private Cobaya model around the Boltzmann code, and their cache."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from cobaya import mpi
from cobaya.input import update_info
from cobaya.model import Model

from cobaya_shrinkage.emulator import storage
from cobaya_shrinkage.emulator.surrogate import Prediction
from cobaya_shrinkage.likelihoods import boltzmann, parallel, spectrum
from cobaya_shrinkage.support import cache
from cobaya_shrinkage.support.arrays import Array

T = TypeVar("T")
Step = dict[str, Array]


@dataclass(frozen=True, eq=False)
class ExactCode:
    """Everything that the emulator stands in for. It can be sent to other processes.

    Attributes
    ----------
    theory : mapping
        The `theory:` block of the Boltzmann code.
    version : str
        The code's.
    fixed, varying
        The values of the inputs that are fixed, and the names of the others.
    requests : mapping
        The galaxy samples, by their likelihoods' names.
    derived, redshifts
        The derived parameters, and the redshifts of each function of z.
    """

    theory: Mapping[str, Mapping[str, Any]]
    version: str
    packages_path: str | None
    fixed: Mapping[str, Any]
    varying: Sequence[str]
    requests: Mapping[str, boltzmann.Request]
    derived: Sequence[str]
    redshifts: Mapping[str, Array]

    @cached_property
    def _labels(self) -> dict[str, str]:
        """Return each output's name within a step, which holds all that it stands on."""
        labels = {name: cache.digest(name) for name in self.derived}
        labels |= {name: cache.digest(name, z.tolist()) for name, z in self.redshifts.items()}
        for name, wish in self.requests.items():
            given = wish.f if wish.f in {*self.fixed, *self.varying} else None
            labels[name] = cache.digest(wish.galaxies.digest(window=False), wish.identity, given)
        return labels

    @cached_property
    def keys(self) -> dict[str, str]:
        """Return what an emulator must have been trained for, in terms that any machine shares."""
        ((code, options),) = self.theory.items()
        settings = {k: v for k, v in options.items() if k not in ("stop_at_error", "path") and v}
        keys = {"": cache.digest(code, _ordered(settings), _ordered(self.fixed), [*self.varying])}
        keys |= {name: self._labels[name] for name in [*self.derived, *self.redshifts]}
        for name, wish in self.requests.items():
            galaxies = wish.galaxies
            sums = [np.abs(galaxies.window).sum(), wish.z, *vars(wish.fiducial).values()]
            shape = len(galaxies.window), galaxies.orders.tolist(), wish.field
            keys[name] = cache.digest([f"{value:.6g}" for value in sums], shape)
        return keys

    @cached_property
    def folder(self) -> Path:
        """The place of the steps that this code made, with these settings and these inputs."""
        ((_, options),) = self.theory.items()
        key = cache.digest(self.keys[""], self.version, options.get("path"))
        return cache.folder() / "emulator" / key[:24]

    @property
    def trained(self) -> Path:
        """The place of the latest emulator with these outputs."""
        return self.folder / f"trained-{cache.digest(self.keys, self._labels)[:24]}.npz"

    def describe(self, inputs: Array) -> str:
        """Return the `varying` inputs with their names."""
        return ", ".join(f"{k} = {v:.4g}" for k, v in zip(self.varying, inputs, strict=True))

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the model: a Boltzmann code cannot be sent, so each process builds its own."""
        return {name: value for name, value in vars(self).items() if name != "_model"}

    @cached_property
    def _model(self) -> Model:
        given = {wish.f for wish in self.requests.values()}
        params: dict[str, Any] = {name: {"prior": {"min": 0, "max": 1}} for name in self.varying}
        params = {k: v for k, v in {**params, **self.fixed}.items() if k not in given}
        params |= {name: {"derived": True} for name in self.derived}
        info = update_info({"theory": self.theory, "likelihood": {"one": {}}, "params": params})
        quiet = logging.getLogger("model")
        level = quiet.level
        quiet.setLevel(logging.ERROR)  # It calls the code unused until the requirements come.
        try:
            model = Model(
                info["params"], info["likelihood"], None, info["theory"], self.packages_path
            )
        finally:
            quiet.setLevel(level)
        code = spectrum.supplier(model.theory.values())
        needs = [(name, {"z": z}) for name, z in self.redshifts.items()]
        for wish in self.requests.values():
            needs += wish.requirements(code).items()
        model.add_requirements(needs)
        return model

    def step(self, inputs: Array) -> Step | None:
        """Return every output at the `varying` inputs, or None where the code fails."""
        model, values = self._model, dict(zip(self.varying, inputs.tolist(), strict=True))
        own = {name: values[name] for name in model.parameterization.sampled_params()}
        loglikes, derived = model.loglikes(own, as_dict=True)
        if not np.isfinite(loglikes["one"]):
            return None
        solved = boltzmann.solve(model.provider, self.requests, {**self.fixed, **values})
        if solved is None:
            return None
        step = {"inputs": inputs}
        step |= {self._labels[name]: np.array([derived[name]], float) for name in self.derived}
        for name, z in self.redshifts.items():
            step[self._labels[name]] = np.asarray(getattr(model.provider, f"get_{name}")(z), float)
        for name, (multipoles, growth) in solved.items():
            step |= {self._labels[name]: multipoles, f"{self._labels[name]} growth": growth}
        return step if all(np.isfinite(part).all() for part in step.values()) else None

    def kept_step(self, inputs: Array) -> Step | None:
        """Return `step`, once it is on disk, so that no kill can lose it."""
        if (step := self.step(inputs)) is not None:
            name = cache.digest(inputs.tolist(), sorted(step))[:24]
            with suppress(OSError):
                storage.write(self.folder / f"step-{name}.npz", step)
        return step

    def stored_steps(self) -> list[Step]:
        """Return the cached steps that have every output. A damaged one is as good as none."""
        steps = []
        for path in sorted(self.folder.glob("step-*.npz")):
            with suppress(ValueError):
                steps.append(storage.read(path))
        return [step for step in steps if step.keys() >= set(self._labels.values())]

    def prediction(self, step: Step) -> Prediction:
        """Return a step with each sample's window applied."""
        labels = self._labels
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


def with_all_ranks(
    code: ExactCode, jobs: int | None, work: Callable[[Callable[[Array], list[Step | None]]], T]
) -> T:
    """Run `work` on the first MPI rank, and give its result to all.

    `work` gets a function from rows of inputs to their steps, which all ranks or cores share.
    """

    def compute(rows: Array) -> list[Step | None]:
        return parallel.spread(code.kept_step, list(rows), "Exact steps", jobs)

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
