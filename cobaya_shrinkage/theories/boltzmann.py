"""Galaxy tables and BAO entries that follow the run's Boltzmann code, or its emulator."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from cobaya.theory import HelperTheory, Theory

from cobaya_shrinkage.measurement.measurement import BaoEntry
from cobaya_shrinkage.models.bao import Bao, fiducial_value
from cobaya_shrinkage.models.cosmology import SPEED_OF_LIGHT, Distances
from cobaya_shrinkage.models.galaxies import GalaxyModel
from cobaya_shrinkage.models.prediction import GROWTH, Tables
from cobaya_shrinkage.models.protocol import Params
from cobaya_shrinkage.support.arrays import Array
from cobaya_shrinkage.theories import spectrum


@dataclass(frozen=True, eq=False)
class TableRequest:
    """One likelihood's wish for tables. `f` is the name under which the user may give that."""

    galaxies: GalaxyModel
    z: float
    fiducial: Distances
    field: str
    f: str

    def __post_init__(self) -> None:
        if set(self.galaxies.slow) - {"f"}:
            raise ValueError(
                "A varying cosmology gives only f to the tables, and this model needs "
                f"{', '.join(self.galaxies.slow)}. Fix the cosmology, or use a `template`."
            )

    @property
    def identity(self) -> Hashable:
        """Equal for samples that can share their loop integrals, at one growth rate."""
        return self.galaxies.identity, self.z, self.fiducial, self.field

    def requirements(self, theory: Theory) -> dict[str, Any]:
        """Return what the tables need of the theory that gives the spectrum."""
        return spectrum.requirements(theory, self.z, self.galaxies.k[-1], self.field)

    def tables(self, multipoles: Array, growth: Array) -> Tables:
        """Return what `solve` has found, with the window applied."""
        values = dict(zip(GROWTH, growth.tolist(), strict=True))
        return Tables(self.galaxies.convolve(multipoles), values)


def solve(
    provider: Any, requests: Mapping[str, TableRequest], params: Params
) -> dict[str, tuple[Array, Array]] | None:
    """Return each sample's tables before its window, and its `GROWTH`; None if the code failed."""
    solved: dict[Hashable, tuple[Array, Array]] = {}
    keys = {name: (wish.identity, params.get(wish.f)) for name, wish in requests.items()}
    for name, wish in requests.items():
        if keys[name] not in solved:
            if (found := spectrum.read(provider, wish.z, wish.field)) is None:
                return None
            cosmology, f = found[0], params.get(wish.f, found[1])
            q, slow = cosmology.distortion(wish.fiducial), [f] * len(wish.galaxies.slow)
            multipoles = wish.galaxies.multipoles(cosmology.power, *q, *slow)
            solved[keys[name]] = multipoles, np.array([f, cosmology.sigma8, *q])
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

    def tables(self, likelihood: str, params: Params) -> Tables:
        """Return what it has just worked out. Given a likelihood's name, this is its `Source`."""
        return self.current_state["tables"][likelihood]


class ExactTables(TableTheory, HelperTheory):
    """The loop integrals at one redshift, which Cobaya gives a speed block of their own."""

    def __init__(self, name: str, first: TableRequest, code: Theory) -> None:
        # Cobaya already rejects the points where the Boltzmann code fails. A failure here is ours.
        info = {"speed": 5, "stop_at_error": True}
        super().__init__(info, name=name, timing=bool(code.timer), standalone=False)
        spectrum.check_field(code, first.z, first.field)
        self.requests, self.identity, self.requires = {}, first.identity, first.requirements(code)

    def calculate(self, state: dict[str, Any], want_derived: bool = True, **params: float) -> bool:
        """Work out each sample's tables."""
        if (solved := solve(self.provider, self.requests, params)) is None:
            return False
        state["tables"] = {name: self.requests[name].tables(*solved[name]) for name in solved}
        return True


def server(theories: Collection[Theory], wish: TableRequest) -> TableTheory | None:
    """Return the theory that can take this request too: the emulator, or another sample's loops."""
    servers = (theory for theory in theories if isinstance(theory, TableTheory))
    return next((s for s in servers if getattr(s, "identity", None) in (None, wish.identity)), None)


class TheoryBao(Bao):
    """BAO entries from the distances of the theory of the likelihood `like`, at their z or `z`."""

    def __init__(self, entries: Sequence[BaoEntry], like: Theory, z: float) -> None:
        super().__init__(entries)
        self._like = like
        self._z, self._places = np.unique([entry.z or z for entry in entries], return_inverse=True)
        self._fiducial = np.array([fiducial_value(one, entries, one.z or z) for one in entries])
        distances = {name: {"z": self._z} for name in ("Hubble", "angular_diameter_distance")}
        self.requirements = {**distances, "rdrag": None}

    def predict(self, values: Mapping[str, Any]) -> Array:
        """Return the entries at the run's current point."""
        provider, z = self._like.provider, self._z
        along = SPEED_OF_LIGHT / np.ravel(provider.get_Hubble(z))
        across = (1 + z) * np.ravel(provider.get_angular_diameter_distance(z))
        along, across = np.array([along, across])[:, self._places] / provider.get_param("rdrag")
        return super().predict({"qpar": along, "qper": across}) / self._fiducial
