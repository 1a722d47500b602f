"""The linear spectrum, the growth and the distances at one redshift, from a Cobaya theory."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from cobaya.theory import Provider, Theory
from numpy.polynomial import polynomial

from cobaya_shrinkage.models.cosmology import (
    FIELDS,
    SIGMA8_K,
    SIGMA8_WEIGHTS,
    TEMPLATE_K,
    Cosmology,
    Distances,
)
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


def requirements(theory: Theory, z: float, k_max: float, field: str) -> dict[str, Any]:
    """Return what `read` needs of `theory`, for a model that reaches `k_max` in h/Mpc."""
    # Ending at 2/Mpc moves the one-loop ln L of BOSS by 0.01, and ending at 1/Mpc by 0.07.
    request = {"z": _redshifts(z), "k_max": max(2.0, 1.2 * k_max), "nonlinear": False}
    return {
        str(product(theory)): request | {"vars_pairs": [(field, field)]},
        "Hubble": {"z": [0.0, z]},
        "angular_diameter_distance": {"z": [z]},
    }


def _missing_field(field: str, error: Exception) -> ValueError:
    """Return the stop for a theory that cannot give the spectrum of `field`."""
    other = next(name for name in FIELDS if name != field)
    return ValueError(
        f"The theory gives no linear spectrum of `{field}`, {FIELDS[field]} ({error!r}). If it "
        f"has that of {FIELDS[other]}, set `matter_field: {other}` in the likelihood."
    )


def check_field(theory: Theory, z: float, field: str) -> None:
    """Put our request to a theory, so that its refusal can be given a way out."""
    name = str(product(theory))
    if any(kind.__name__ in ("CAMB", "classy") for kind in type(theory).__mro__):
        return  # CAMB and CLASS have both fields, and take no request before their parameters.
    try:
        theory.must_provide(**{name: requirements(theory, z, 0.0, field)[name]})
    except Exception as error:  # Each theory has its own way to say so.
        raise _missing_field(field, error) from error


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


def read(provider: Provider, z: float, field: str) -> tuple[Cosmology, float] | None:
    """Return the cosmology and f = d ln σ8 / d ln a at `z`; None if the code has failed."""
    from scipy.interpolate import CubicSpline

    today, hubble = provider.get_Hubble([0.0, z])
    h = today / 100
    transverse = (1 + z) * np.asarray(provider.get_angular_diameter_distance(z)).item() * h
    k, redshifts, grid = _grid(provider, z, field)
    if not (np.all(grid > 0) and np.isfinite([grid.sum(), hubble, transverse]).all()):
        return None
    # ln P and its slope in ln a, at `z`.
    log_a = np.log((1 + z) / (1 + redshifts))
    series = polynomial.polyfit(log_a, np.log(grid * h**3), len(log_a) - 1)[:2]
    log_k = np.log(k / h)
    spline = CubicSpline(log_k, series, axis=1)
    below, above = (np.diff(series) / np.diff(log_k))[0, [0, -1]]

    def power(k: Array) -> Array:
        """Return the spectrum, continued as a power law at either end."""
        inside = np.clip(np.log(k), log_k[0], log_k[-1])
        beyond = np.log(k) - inside
        return np.exp(spline(inside)[0] + beyond * np.where(beyond < 0, below, above))

    tabulated = power(SIGMA8_K)
    variance = float(SIGMA8_WEIGHTS @ tabulated)
    slope = spline(np.clip(np.log(SIGMA8_K), log_k[0], log_k[-1]))[1]
    cosmology = Cosmology(power, variance**0.5, Distances(transverse, hubble / h))
    return cosmology, float(SIGMA8_WEIGHTS @ (tabulated * slope)) / variance / 2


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
    power, distances = found[0].power(TEMPLATE_K), found[0].distances
    return Cosmology.tabulated(TEMPLATE_K, power, "The theory's spectrum", distances)
