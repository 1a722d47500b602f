"""Galaxy tables whose cosmology comes from the run's Boltzmann code, or from its emulator."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from cobaya.theory import HelperTheory, Theory

from cobaya_shrinkage.models.cosmology import Distances
from cobaya_shrinkage.models.galaxies import GalaxyModel
from cobaya_shrinkage.models.protocol import Params
from cobaya_shrinkage.models.source import Tables
from cobaya_shrinkage.support.arrays import Array
from cobaya_shrinkage.theories import spectrum

GROWTH = ("f", "sigma8", "qpar", "qper")


@dataclass(frozen=True, eq=False)
class TableRequest:
    """One likelihood's wish for tables. `f` is the name under which the user may give that."""

    galaxies: GalaxyModel
    z: float
    fiducial: Distances
    field: str
    f: str

    @property
    def identity(self) -> Hashable:
        """Equal for samples that can share their loop integrals, at one growth rate."""
        return self.galaxies.identity, self.z, self.fiducial, self.field

    def requirements(self, theory: Theory) -> dict[str, Any]:
        """Return what the tables need of the theory that gives the spectrum."""
        return spectrum.requirements(theory, self.z, self.galaxies.k[-1], self.field)


def solve(
    provider: Any, requests: Mapping[str, TableRequest], params: Params
) -> dict[str, tuple[Array, Array]] | None:
    """Return each sample's tables before its window, and its `GROWTH`; None if the code failed."""
    solved: dict[Hashable, tuple[Array, Array]] = {}
    keys = {name: (wish.identity, params.get(wish.f)) for name, wish in requests.items()}
    for name, wish in requests.items():
        if keys[name] not in solved:
            cosmology, f, sigma8 = spectrum.read(provider, wish.z, wish.fiducial, wish.field)
            f = params.get(wish.f, f)
            growth = np.array([f, sigma8, cosmology.q_parallel, cosmology.q_perpendicular])
            if not np.isfinite(growth).all():
                return None
            slow = [f] * len(wish.galaxies.slow)
            solved[keys[name]] = wish.galaxies.multipoles(cosmology, *slow), growth
    return {name: solved[key] for name, key in keys.items()}


class TableTheory(Theory):
    """A component that keeps the `Tables` of the likelihoods in `requests`, in its state."""

    requests: dict[str, TableRequest]

    def get_can_support_params(self) -> list[str]:
        """Take the user's growth rates, where the tables depend on them."""
        return [wish.f for wish in self.requests.values() if wish.galaxies.slow]

    def get_can_provide(self) -> list[str]:
        """Offer a result for the likelihoods to depend on."""
        return [self.get_name()]


class ExactTables(TableTheory, HelperTheory):
    """The loop integrals at one redshift, which Cobaya gives a speed block of their own."""

    def __init__(self, name: str, first: TableRequest, theory: Theory) -> None:
        # Cobaya already rejects the points where the Boltzmann code fails. A failure here is ours.
        info = {"speed": 5, "stop_at_error": True}
        super().__init__(info, name=name, timing=bool(theory.timer), standalone=False)
        self.requests, self.identity = {}, first.identity
        self._first, self._theory = first, theory

    def get_requirements(self) -> dict[str, Any]:
        """Ask for the linear spectrum and the distances."""
        return self._first.requirements(self._theory)

    def calculate(self, state: dict[str, Any], want_derived: bool = True, **params: float) -> bool:
        """Work out each sample's tables."""
        if (solved := solve(self.provider, self.requests, params)) is None:
            return False
        state["tables"] = {
            name: Tables(
                self.requests[name].galaxies.convolve(multipoles),
                dict(zip(GROWTH, growth.tolist(), strict=True)),
            )
            for name, (multipoles, growth) in solved.items()
        }
        return True
