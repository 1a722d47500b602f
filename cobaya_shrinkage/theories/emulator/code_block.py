"""The Boltzmann code's block within the emulator's, and its place among the run's components."""

import math
from collections.abc import Collection, Mapping
from copy import deepcopy
from functools import cached_property
from typing import Any

from cobaya.component import ComponentNotFoundError
from cobaya.input import get_default_info, update_info
from cobaya.likelihood import Likelihood
from cobaya.log import LoggedError
from cobaya.model import Model, as_requirement_list
from cobaya.theory import Theory, TheoryCollection

from cobaya_shrinkage.theories import internals

Needs = list[tuple[str, Any]]

_OWN = ("code", "tolerance", "max_steps", "jobs", "speed", "version")
# Cobaya takes these in any block, whatever its defaults.
_WIRING = ("params", "input_params", "output_params", "requires", "provides", "renames")


def code_defaults(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the defaults of the code that the emulator's `options` name."""
    code, path = str(options["code"]), options.get("python_path")
    try:
        defaults = get_default_info(code, "theory", component_path=path, input_options=options)
    except ComponentNotFoundError:
        raise LoggedError(
            "emulator", f"`code: {code}` is unknown. Use `camb` or `classy`."
        ) from None
    return {name: value for name, value in defaults.items() if name not in _OWN}


class _RestOfRun(Likelihood):
    """Takes the other components' parameters and makes their requests, but computes nothing."""

    def logp(self, **_: Any) -> float:
        return 0.0


class CodeBlock:
    """The block that the user would have written for the code, had there been no emulator.

    Attributes
    ----------
    name : str
    settings : dict
        The code's own options.
    needs : list
        What the code has so far asked of other components, with the options of each request.
    stop_at_error : bool or None
        The block's or the whole run's, once Cobaya has settled it.
    """

    def __init__(self, emulator: Theory) -> None:
        given = vars(emulator)
        self.name, self._packages_path = given["code"], emulator.packages_path
        self.settings = {name: getattr(emulator, name) for name in code_defaults(given)}
        self.settings["python_path"] = given.get("python_path")
        self._wiring = {name: given[name] for name in _WIRING if name in given}
        self.needs: Needs = []
        self.stop_at_error: bool | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the code, which cannot be sent to another process."""
        return {name: value for name, value in vars(self).items() if name != "parts"}

    @cached_property
    def parts(self) -> Mapping[str, Theory]:
        """The code and its helpers, which are only asked what they take and give."""
        info = update_info({"theory": {self.name: self.settings | self._wiring}})
        return TheoryCollection(info["theory"], self._packages_path)

    def _from_outside(self, part: Theory, requirements: Any) -> Needs:
        others = [other for other in self.parts.values() if other is not part]
        within = {name for other in others for name in other.get_can_provide_methods()}
        within |= {name for other in others for name in other.get_can_provide()}
        needs = [need for need in as_requirement_list(requirements or []) if need[0] not in within]
        self.needs += needs
        return needs

    def requirements(self) -> Needs:
        """Return what the code always needs of other components."""
        parts = self.parts.values()
        return [
            need for part in parts for need in self._from_outside(part, part.get_requirements())
        ]

    def must_provide(self, requirements: Mapping[str, Any]) -> Needs:
        """Return what the code needs of other components to meet these `requirements`."""
        code = self.parts[self.name]
        return self._from_outside(code, code.must_provide(**deepcopy(requirements)))

    def inputs(self, model: Model, emulator: Theory) -> list[str]:
        """Return the run's parameters that reach the code, be it through other theories."""
        parts = [emulator, *internals.upstream(model, emulator)]
        names = {name for part in parts for name in part.input_params}
        names |= {name for name, _ in self.needs if name in model.input_params}
        if stale := sorted(names.intersection(_left_to_post(model))):
            raise ValueError(
                f"{self.name} needs `{stale[0]}`, which `post` reads from the chain only after "
                "the emulator's test. List it under `params` in both `remove` and `add`."
            )
        return sorted(names)

    def _feeding_blocks(self, model: Model, feeders: list[Theory]) -> dict[str, Any]:
        """Return the blocks of the theories that feed the code. A helper comes with its host."""
        blocks, names = model.info()["theory"], {part: name for name, part in model.theory.items()}
        found = {}
        for feeder in feeders:
            block = blocks.get(names.get(feeder), {})
            if feeder not in names or block.get("external") is feeder:
                raise ValueError(
                    f"{self.name} needs a result of `{feeder}`, which the emulator cannot start a "
                    f"second time. Give that as the class of a theory, or write `{self.name}:` in "
                    "the emulator's place."
                )
            if block:
                block["params"] = getattr(feeder, "params", {})
                found[names[feeder]] = block | {"stop_at_error": feeder.stop_at_error}
        return found

    def run_without_emulator(
        self, model: Model, emulator: Theory, asked: Needs, not_its: Collection[str]
    ) -> dict[str, Any]:
        """Return the run's input with the code in the emulator's place, and no costly likelihood.

        Cobaya then decides afresh what reaches the code, so an input that the emulator misses
        still moves its exact steps. `asked` are the run's requests of the code, and `not_its` the
        parameters that the emulator takes for another purpose.
        """
        feeders = internals.upstream(model, emulator)
        block: dict[str, Any] = self.settings | self._wiring | {"stop_at_error": self.stop_at_error}
        if block.get("input_params"):
            block["input_params"] = [name for name in block["input_params"] if name not in not_its]
        theory = {self.name: block} | self._feeding_blocks(model, feeders)

        ours, constants = [emulator, *feeders], model.parameterization.constant_params()
        names = [name for name in model.input_params if name not in _left_to_post(model)]
        # Nothing is drawn from this prior: it only marks the parameters that a step is given.
        params = {name: constants.get(name, {"prior": {"min": 0, "max": 1}}) for name in names}
        params |= {name: {"derived": True} for part in ours for name in part.output_params}
        taken = {name for part in ours for name in part.input_params}.difference(
            not_its, *(part.input_params for part in model.components if part not in ours)
        )
        rest = {"external": _RestOfRun, "requires": asked}
        rest["input_params"] = [name for name in names if name not in taken]
        info = update_info({"theory": theory, "likelihood": {"rest": rest}})
        return info | {"params": params, "packages_path": self._packages_path}


def _left_to_post(model: Model) -> list[str]:
    """Return the chain's derived parameters, which `post` holds as NaN until it reads a row."""
    constants = model.parameterization.constant_params().items()
    return [name for name, value in constants if isinstance(value, float) and math.isnan(value)]
