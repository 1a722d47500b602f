"""The emulator's exact steps, in the run's own model with the Boltzmann code, and their cache."""

import math
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
from cobaya.input import update_info
from cobaya.likelihood import Likelihood
from cobaya.model import Model

from cobaya_shrinkage.models.protocol import Params
from cobaya_shrinkage.support import cache
from cobaya_shrinkage.support.arrays import Array
from cobaya_shrinkage.theories import boltzmann, internals, points
from cobaya_shrinkage.theories.emulator.stand_in import Needs, StandIn
from cobaya_shrinkage.theories.emulator.surrogate import Prediction

Step = dict[str, Array]

# These options move no result.
_IDLE = ("stop_at_error", "speed", "version", "input_params", "output_params")
# A step that is taken again must agree to this part of each row's largest value.
_SAME = 1e-5


def _steps(folder: Path) -> Iterator[Step]:
    for path in sorted(folder.glob("step-*.npz")):
        with suppress(ValueError):  # A damaged one is as good as none.
            yield cache.read(path)


class _RestOfRun(Likelihood):
    """Takes the other components' parameters and makes their requests, but computes nothing."""

    def logp(self, **_: Any) -> float:
        return 0.0


def _run_without(emulator: StandIn, asked: Needs, given: list[str]) -> dict[str, Any]:
    """Return the run's input with the code in the emulator's place, and no costly likelihood.

    Cobaya then decides afresh what reaches the code, so an input that the emulator misses still
    moves its exact steps. `asked` are the run's requests of the code, and `given` its parameters.
    """
    model = emulator.provider.model
    growth_rates = boltzmann.TableTheory.get_can_support_params(emulator)
    block: dict[str, Any] = emulator.block | {"stop_at_error": emulator.code_stops}
    if block.get("input_params"):
        block["input_params"] = [name for name in block["input_params"] if name not in growth_rates]
    theory, ours = {emulator.code: block}, [emulator, *internals.upstream(model, emulator)]
    blocks, names = model.info()["theory"], {part: name for name, part in model.theory.items()}
    for feeder in ours[1:]:
        block = blocks.get(names.get(feeder), {})
        if feeder not in names or block.get("external") is feeder:
            raise ValueError(
                f"{emulator.code} needs a result of `{feeder}`, which the emulator cannot start a "
                f"second time. Give that as the class of a theory, or write `{emulator.code}:` in "
                "the emulator's place."
            )
        if block:  # A helper has none, and comes with its host.
            block["params"] = getattr(feeder, "params", {})
            theory[names[feeder]] = block | {"stop_at_error": feeder.stop_at_error}

    constants = model.parameterization.constant_params()
    # Nothing is drawn from this prior: it only marks the parameters that a step is given.
    params = {name: constants.get(name, {"prior": {"min": 0, "max": 1}}) for name in given}
    params |= {name: {"derived": True} for part in ours for name in part.output_params}
    taken = {name for part in ours for name in part.input_params}.difference(
        growth_rates, *(part.input_params for part in model.components if part not in ours)
    )
    rest = {"external": _RestOfRun, "requires": asked}
    rest["input_params"] = [name for name in given if name not in taken]
    info = update_info({"theory": theory, "likelihood": {"rest": rest}})
    return info | {"params": params, "packages_path": emulator.packages_path}


def _ordered(value: Any, skipped: tuple[str, ...] = ()) -> Any:
    """Return options in a form whose text does not depend on the order that they were given in."""
    if isinstance(value, Mapping):
        return sorted((str(k), _ordered(item)) for k, item in value.items() if k not in skipped)
    return value


class ExactCode:
    """Everything that an emulator stands in for, in its run. It can be sent to other processes.

    Attributes
    ----------
    start : dict
        All the run's input parameters, at the centre of `ref`.
    fixed, varying
        The values of those that reach the code and are fixed, and the names of the others.
    labels : dict
        Each output's name within a step, which holds all that it stands on.
    keys : dict
        What an emulator must have been trained for, in terms that any machine shares.
    trained : Path
        The place in the cache of the latest emulator with these keys, beside the steps.
    """

    def __init__(self, emulator: StandIn) -> None:
        model, self.requests = emulator.provider.model, emulator.requests
        parameters = model.parameterization
        self.start = dict(parameters.to_input(points.start(model)))
        # `post` holds the chain's derived parameters as NaN until it reads a row.
        constants = parameters.constant_params().items()
        unknown = {name for name, x in constants if isinstance(x, float) and math.isnan(x)}
        inputs = sorted({*emulator.input_params, *internals.parameters_above(model, emulator)})
        if stale := unknown.intersection(inputs):
            raise ValueError(
                f"{emulator.code} needs `{min(stale)}`, which `post` reads from the chain only "
                "after the emulator's test. List it under `params` in both `remove` and `add`."
            )
        moved = parameters.sampled_input_dependence()
        moving = set(moved).union(*moved.values())
        self.fixed = {name: self.start[name] for name in inputs if name not in moving}
        self.varying = [name for name in inputs if name in moving]

        derived = sorted(emulator.derived - set(emulator.input_params))
        self._numbers: dict[str, Any] = dict.fromkeys(derived)
        self._numbers |= {name: {"z": z} for name, z in sorted(emulator.redshifts.items())}
        given = [name for name in model.input_params if name not in unknown]
        self._info = _run_without(emulator, [*emulator.for_tables(), *self._numbers.items()], given)
        self._name_outputs(emulator)

    def _name_outputs(self, emulator: StandIn) -> None:
        self.labels = {
            name: cache.digest(name, at["z"].tolist()) if at else cache.digest(name)
            for name, at in self._numbers.items()
        }
        settings = {name: value for name, value in emulator.settings.items() if value}
        options = _ordered(settings, ("stop_at_error", "path"))
        whole = cache.digest(emulator.code, options, _ordered(self.fixed), self.varying)
        self.keys = {"": whole} | self.labels
        for name, wish in self.requests.items():
            galaxies, f = wish.galaxies, wish.f if wish.f in {*self.fixed, *self.varying} else None
            self.labels[name] = cache.digest(galaxies.digest(), wish.identity, f)
            sums = [np.abs(galaxies.window).sum(), wish.z, *vars(wish.fiducial).values()]
            shape = len(galaxies.window), galaxies.orders.tolist(), wish.field
            self.keys[name] = cache.digest([f"{value:.6g}" for value in sums], shape)
        blocks = {name: _ordered(block, _IDLE) for name, block in self._info["theory"].items()}
        call = cache.digest(whole, emulator.code_version, _ordered(blocks))
        self._call, outputs = call[:24], cache.digest(sorted(self.labels.values()))
        self._folder = cache.folder() / "emulator" / f"{self._call}-{outputs[:24]}"
        self.trained = self._folder / f"trained-{cache.digest(self.keys)[:24]}.npz"

    def describe(self, inputs: Array) -> str:
        """Return the `varying` inputs with their names."""
        return ", ".join(f"{k} = {v:.4g}" for k, v in zip(self.varying, inputs, strict=True))

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the model: a Boltzmann code cannot be sent, so each process builds its own."""
        return {name: value for name, value in vars(self).items() if name != "model"}

    @cached_property
    def model(self) -> Model:
        """The model in which the code runs."""
        info = self._info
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
        if (solved := boltzmann.solve(provider, self.requests, self.fixed | own)) is None:
            return None
        step = {"inputs": np.array([*own.values()], float)}
        for name, at in self._numbers.items():
            value = getattr(provider, f"get_{name}")(at["z"]) if at else [provider.get_param(name)]
            step[self.labels[name]] = np.asarray(value, float)
        for name, (multipoles, growth) in solved.items():
            step |= {self.labels[name]: multipoles, f"{self.labels[name]} growth": growth}
        return step if all(np.isfinite(part).all() for part in step.values()) else None

    def kept_step(self, values: Params) -> Step | None:
        """Return `step`, once it is on disk, so that no kill can lose it."""
        if (step := self.step(values)) is not None:
            with suppress(OSError):  # Trouble with the cache costs only time.
                cache.write(
                    self._folder / f"step-{cache.digest(step['inputs'].tolist())[:24]}.npz", step
                )
        return step

    def _still_gives(self, old: Step) -> bool:
        new = self.step(self.start | dict(zip(self.varying, old["inputs"].tolist(), strict=True)))
        return new is not None and all(
            (np.abs(part - old[name]) <= _SAME * np.abs(part).max(axis=-1, keepdims=True)).all()
            for name, part in new.items()
        )

    def cached_steps(self) -> tuple[list[Step], int, bool]:
        """Return the cached steps that the code still gives, the steps taken, and if it changed.

        A folder holds the steps of one call of the code with one set of outputs. No name or version
        shows every edit of a code, so one step is taken again from each folder that has all our
        outputs. A run writes to its own, which is emptied first if it is out of date.
        """
        steps, taken, changed = [], 0, False
        for folder in sorted(self._folder.parent.glob(f"{self._call}-*")):
            usable = takewhile(lambda step: step.keys() >= {*self.labels.values()}, _steps(folder))
            if old := [*usable]:
                taken += 1
                if self._still_gives(old[0]):
                    steps += old
                elif folder == self._folder:
                    shutil.rmtree(folder, ignore_errors=True)
                    changed = True
        return steps, taken, changed

    def prediction(self, step: Step) -> Prediction:
        """Return a step with each sample's window applied."""
        labels = self.labels
        tables = {
            name: wish.tables(step[labels[name]], step[f"{labels[name]} growth"])
            for name, wish in self.requests.items()
        }
        return Prediction(tables, {name: step[labels[name]] for name in self._numbers})
