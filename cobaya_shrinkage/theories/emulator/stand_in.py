"""The emulator's place in a run, which is that of its Boltzmann code."""

from collections.abc import Mapping
from copy import deepcopy
from functools import cached_property
from typing import Any

import numpy as np
from cobaya.component import ComponentNotFoundError
from cobaya.input import get_default_info, update_info
from cobaya.log import LoggedError
from cobaya.model import as_requirement_list
from cobaya.theory import Theory, TheoryCollection
from cobaya.tools import str_to_list
from cobaya.typing import empty_dict

from cobaya_shrinkage.models.cosmology import SPEED_OF_LIGHT
from cobaya_shrinkage.support.arrays import Array
from cobaya_shrinkage.theories import internals
from cobaya_shrinkage.theories.boltzmann import TableTheory, product

Needs = list[tuple[str, Any]]

_OWN = ("code", "tolerance", "max_steps", "jobs", "speed", "version")
# Cobaya takes these in any block, whatever its defaults.
_WIRING = ("params", "input_params", "output_params", "requires", "provides", "renames")
# It claims these too, so that it is the one to say why they cannot be had.
_REFUSED = (
    *("Cl", "unlensed_Cl", "lensed_scal_Cl", "source_Cl", "Pk_grid", "Pk_interpolator", "sigma_R"),
    *("angular_diameter_distance_2", "CAMBdata", "CLASS_background", "CLASS_thermodynamics"),
)


def _code_defaults(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the defaults of the code that the emulator's `options` name."""
    code, path = str(options["code"]), options.get("python_path")
    try:
        defaults = get_default_info(code, "theory", component_path=path, input_options=options)
    except ComponentNotFoundError:
        raise LoggedError(
            "emulator", f"`code: {code}` is unknown. Use `camb` or `classy`."
        ) from None
    return {name: value for name, value in defaults.items() if name not in _OWN}


def _of_redshift(name: str) -> Any:
    """Return Cobaya's getter of that name, which looks up the redshifts that were asked for."""

    def getter(self: "StandIn", z: Any) -> Array:
        z, known = np.atleast_1d(z), self.redshifts[name]
        places = known[:-1].searchsorted(z - 1e-9)
        if np.abs(known[places] - z).max() > 1e-9:
            raise LoggedError(self.log, f"`{name}` was asked for at z = {known}, but not at {z}.")
        return self.current_state["numbers"][name][places]

    return getter


class StandIn(TableTheory):
    """Takes, asks for and offers what its `code` would. Its state holds results as "numbers".

    Attributes
    ----------
    settings, block : dict
        The code's own options, and the whole block that the user would have written for it.
    derived, redshifts
        What the run needs: derived parameters, and the redshifts of each function of z.
    """

    code: str
    stop_at_error: bool

    @classmethod
    def get_modified_defaults(
        cls, defaults: dict[str, Any], input_options: Any = empty_dict
    ) -> Any:
        """Take the Boltzmann code's own options too."""
        return defaults | _code_defaults({**defaults, **input_options})

    def initialize(self) -> None:
        """Load the Boltzmann code, to learn which parameters it takes and gives."""
        given, self.requests, self.identity = vars(self), {}, None
        self.derived: set[str] = set()
        self.redshifts: dict[str, Array] = {}
        self.settings = {name: getattr(self, name) for name in _code_defaults(given)}
        self.settings["python_path"] = given.get("python_path")
        self.block = self.settings | {name: given[name] for name in _WIRING if name in given}
        if not product(code := self._parts[self.code]) or isinstance(code, StandIn):
            raise ValueError(f"`code: {self.code}` gives no spectrum. Use `camb` or `classy`.")
        self.code_version = str(code.get_version())

    @cached_property
    def _parts(self) -> Mapping[str, Theory]:
        """The code and its helpers, which are only asked what they take and give."""
        info = update_info({"theory": {self.code: self.block}})
        return TheoryCollection(info["theory"], self.packages_path)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the code, which cannot be sent to another process."""
        return {name: value for name, value in super().__getstate__().items() if name != "_parts"}

    def initialize_with_params(self) -> None:
        """Leave `stop_at_error` to the code, whose failures it is about. One here is ours."""
        self.code_stops: bool = getattr(self, "code_stops", self.stop_at_error)
        self.stop_at_error = True

    def get_can_support_params(self) -> list[str]:
        """Take the code's parameters, and the samples' growth rates."""
        own = {name for part in self._parts.values() for name in part.get_can_support_params()}
        return [*own, *super().get_can_support_params()]

    def get_can_provide_params(self) -> list[str]:
        """Offer the code's derived parameters."""
        return [*{name for part in self._parts.values() for name in part.get_can_provide_params()}]

    def get_allow_agnostic(self) -> bool:
        """Take the parameters that nothing else does, if the code would."""
        return self._parts[self.code].get_allow_agnostic()

    def _other_theories(self) -> list[Theory]:
        run = self.provider.model if self.provider else internals.model_being_built()
        return [part for part in (run.theory.values() if run else ()) if part is not self]

    def get_can_provide(self) -> list[str]:
        """Offer the tables, and claim what only a Boltzmann code could give."""
        taken = {name for part in self._other_theories() for name in part.get_can_provide_methods()}
        return [*super().get_can_provide(), *(name for name in _REFUSED if name not in taken)]

    def _from_outside(self, part: Theory, requirements: Any) -> Needs:
        others = [other for other in self._parts.values() if other is not part]
        within = {name for other in others for name in other.get_can_provide_methods()}
        within |= {name for other in others for name in other.get_can_provide()}
        return [need for need in as_requirement_list(requirements or []) if need[0] not in within]

    def get_requirements(self) -> Needs:
        """Ask for what the code always needs of other components."""
        parts = self._parts.values()
        return [need for one in parts for need in self._from_outside(one, one.get_requirements())]

    def for_tables(self) -> Needs:
        """Return what the galaxy samples need of the code."""
        code = self._parts[self.code]
        return [need for wish in self.requests.values() for need in wish.requirements(code).items()]

    def must_provide(self, **requirements: Any) -> Needs:
        """Note what the run needs, refuse what cannot be emulated, and ask as the code would."""
        super().must_provide(**requirements)
        asked = self.for_tables() if requirements.pop(self.get_name(), False) is not False else []
        for name, options in requirements.items():
            if name in self.get_can_provide_methods() and options:
                self.redshifts[name] = np.union1d(self.redshifts.get(name, []), options["z"])
            elif name in _REFUSED or options:
                raise LoggedError(
                    self.log,
                    f"A component of this run needs `{name}`, but the emulator gives only galaxy "
                    f"tables, derived parameters and distances. Write `{self.code}:` in its place, "
                    "or run without that component and add it afterwards with `post`, together "
                    f"with `{self.code}`.",
                )
            else:
                self.derived.add(name)
        # The tables would take these from the theory that `provides` them, and not from the code.
        others, code, needs = self._other_theories(), self._parts[self.code], []
        elsewhere = {name for part in others for name in str_to_list(getattr(part, "provides", []))}
        for name, options in [*requirements.items(), *asked]:
            if name in elsewhere:
                needs.append((name, options))
            else:
                needs += self._from_outside(code, code.must_provide(**{name: deepcopy(options)}))
        return needs

    def get_param(self, p: str) -> float:
        """Return an input or a derived parameter."""
        state = self.current_state
        return state["params"][p] if p in state["params"] else state["numbers"][p].item()

    def get_Hubble(self, z: Any, units: str = "km/s/Mpc") -> Array:
        """Return H(z), in km/s/Mpc or 1/Mpc."""
        return self._hubble(z) / {"km/s/Mpc": 1.0, "1/Mpc": SPEED_OF_LIGHT}[units]

    _hubble = _of_redshift("Hubble")
    get_angular_diameter_distance = _of_redshift("angular_diameter_distance")
    get_comoving_radial_distance = _of_redshift("comoving_radial_distance")
    get_sigma8_z = _of_redshift("sigma8_z")
    get_fsigma8 = _of_redshift("fsigma8")
