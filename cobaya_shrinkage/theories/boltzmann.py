"""What the galaxies take from the run's Boltzmann code: a cosmology, tables and BAO entries."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
from cobaya.theory import HelperTheory, Provider, Theory

from cobaya_shrinkage.measurement.measurement import BaoEntry
from cobaya_shrinkage.models.cosmology import (
    FIELDS,
    SPEED_OF_LIGHT,
    TEMPLATE_K,
    Cosmology,
    Distances,
)
from cobaya_shrinkage.models.galaxies import GalaxyModel
from cobaya_shrinkage.models.prediction import GROWTH, Bao, Tables, fiducial_value
from cobaya_shrinkage.models.protocol import Params
from cobaya_shrinkage.support.arrays import Array
from cobaya_shrinkage.theories import internals, points

# Cobaya pools the redshifts of all components, and CAMB fails on two that nearly agree. So ours
# lie on one lattice in ln(1 + z), which all samples share and no round number comes near.
_SPACING, _OFFSET = math.e / 80, 1 / math.pi


def product(theory: Theory) -> str | None:
    """Return the name under which a theory gives the matter spectrum, if it does."""
    offered = {*theory.get_can_provide_methods(), *theory.get_can_provide()}
    return next((name for name in ("Pk_grid", "Pk_interpolator") if name in offered), None)


def supplier(theories: Iterable[Theory], power_spectrum: str | None) -> Theory | None:
    """Return the Boltzmann code. Refuse one that is wanted but missing, or left out by accident."""
    code = next((theory for theory in theories if product(theory)), None)
    if power_spectrum == "boltzmann" and code is None:
        raise ValueError(
            "`power_spectrum: boltzmann` needs a Boltzmann code in the `theory:` block, such as "
            "`camb` or `cobaya_shrinkage.Emulator`. Add one, or fix the cosmology with "
            "`power_spectrum: eisenstein_hu`."
        )
    if power_spectrum is None and code is not None:
        raise ValueError(
            "This run has a Boltzmann code, so `power_spectrum` must be chosen: `boltzmann` to "
            "constrain the run's cosmology, or `fiducial` or `eisenstein_hu` to fit at a fixed "
            "one, which constrains none."
        )
    return code


def _redshifts(z: float) -> Array:
    first = max(math.floor(math.log1p(z) / _SPACING - _OFFSET) - 1, 0)
    return np.expm1(_SPACING * (np.arange(first, first + 4) + _OFFSET))


def _missing_field(field: str, error: Exception) -> ValueError:
    """Return the stop for a theory that cannot give the spectrum of `field`."""
    other = next(name for name in FIELDS if name != field)
    return ValueError(
        f"The theory gives no linear spectrum of `{field}`, {FIELDS[field]} ({error!r}). If it "
        f"has that of {FIELDS[other]}, set `matter_field: {other}` in the likelihood."
    )


def requirements(theory: Theory, z: float, k_max: float, field: str) -> dict[str, Any]:
    """Return what `read` needs of `theory`, for a model that reaches `k_max` in h/Mpc."""
    # Ending at 2/Mpc moves the one-loop ln L of BOSS by 0.01, and ending at 1/Mpc by 0.07.
    grid = {"z": _redshifts(z), "k_max": max(2.0, 1.2 * k_max), "nonlinear": False}
    request = {str(product(theory)): grid | {"vars_pairs": [(field, field)]}}
    # CAMB and CLASS have both fields, and take no request before their parameters.
    if not any(kind.__name__ in ("CAMB", "classy") for kind in type(theory).__mro__):
        try:
            theory.must_provide(**deepcopy(request))
        except Exception as error:  # Each theory has its own way to refuse, and none our way out.
            raise _missing_field(field, error) from error
    return request | {"Hubble": {"z": [0.0, z]}, "angular_diameter_distance": {"z": [z]}}


def _grid(provider: Provider, z: float, field: str) -> tuple[Array, Array, Array]:
    """Return k in 1/Mpc, four well-spaced redshifts around `z`, and P in Mpc³ at those."""
    wanted = _redshifts(z)
    try:
        if not hasattr(provider, "get_Pk_grid"):
            spline = provider.get_Pk_interpolator(var_pair=(field, field), nonlinear=False)
            return spline.k, wanted, spline.P(wanted, spline.k)
        k, redshifts, power = provider.get_Pk_grid(var_pair=(field, field), nonlinear=False)
    except Exception as error:
        raise _missing_field(field, error) from error
    # CLASS gives a grid of its own, and every code adds what other components have asked for.
    rows, free = [], np.ones(len(redshifts), dtype=bool)
    for node in wanted:
        if free.any():
            rows.append(int(np.argmin(np.where(free, np.abs(redshifts - node), np.inf))))
            free &= np.abs(np.subtract(redshifts, redshifts[rows[-1]])) > _SPACING / 4
    if len(rows) < 3 or not min(redshifts) - 0.02 < z < max(redshifts) + 0.02:
        raise ValueError(
            f"The theory's `Pk_grid` has the redshifts {np.round(redshifts, 3)}, but the growth "
            f"rate at z = {z:g} needs three or more around it, such as {wanted.round(3)}."
        )
    return np.asarray(k), np.asarray(redshifts)[rows], np.asarray(power)[rows]


def read(provider: Provider, z: float, field: str) -> Cosmology | None:
    """Return the cosmology at `z`; None if the code has failed."""
    today, hubble = provider.get_Hubble([0.0, z])
    h = today / 100
    transverse = (1 + z) * np.asarray(provider.get_angular_diameter_distance(z)).item() * h
    k, redshifts, grid = _grid(provider, z, field)
    if not (np.all(grid > 0) and np.isfinite([grid.sum(), hubble, transverse]).all()):
        return None
    log_a, distances = np.log((1 + z) / (1 + redshifts)), Distances(transverse, hubble / h)
    return Cosmology.growing(k / h, log_a, grid * h**3, distances)


def read_once(like: Theory, z: float, field: str) -> Cosmology:
    """Run the theory of the likelihood `like`, whose template its fixed cosmology is."""
    model = like.provider.model
    above = internals.upstream(model, like)
    if free := sorted({name for code in above for name in points.reaching(model, code)}):
        raise ValueError(
            f"A template holds its cosmology fixed, but this run samples {', '.join(free)}. "
            "Give each a value, or unset `template` to fit the cosmology itself."
        )
    internals.ready_theories(model, like)
    failed = internals.run_theories(model, like, points.start(model)) is None
    if failed or (found := read(like.provider, z, field)) is None:
        raise ValueError(
            "The theory fails at the template's cosmology. `stop_at_error: true` in its block "
            "shows why."
        )
    power = found.power(TEMPLATE_K)
    return Cosmology.tabulated(TEMPLATE_K, power, "The theory's spectrum", found.distances)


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
        return requirements(theory, self.z, self.galaxies.k[-1], self.field)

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
            if (cosmology := read(provider, wish.z, wish.field)) is None:
                return None
            f, q = params.get(wish.f, cosmology.f), cosmology.distortion(wish.fiducial)
            slow = [{"f": f}[key] for key in wish.galaxies.slow]  # A cosmology gives no other.
            multipoles = wish.galaxies.multipoles(cosmology.power, *q, *slow)
            solved[keys[name]] = multipoles, np.array([f, cosmology.sigma8, *q])
    return {name: solved[key] for name, key in keys.items()}


class TableTheory(Theory):
    """A component that keeps the `Tables` of the likelihoods in `requests`, in its state."""

    requests: dict[str, TableRequest]
    identity: Hashable  # That of the requests that it takes, or None if it takes all.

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
        self.requests, self.identity, self.requires = {}, first.identity, first.requirements(code)

    def calculate(self, state: dict[str, Any], want_derived: bool = True, **params: float) -> bool:
        """Work out each sample's tables."""
        if (solved := solve(self.provider, self.requests, params)) is None:
            return False
        state["tables"] = {name: self.requests[name].tables(*solved[name]) for name in solved}
        return True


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
