"""The linear spectrum and the distances of a survey's fiducial cosmology, from CAMB."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cobaya_shrinkage.support import validation
from cobaya_shrinkage.support.arrays import Array

# Dense enough for a spline to follow the acoustic wiggles to 1e-5.
TEMPLATE_K = np.geomspace(1e-4, 30, 1500)
EXAMPLE = "fiducial_cosmology: {H0: 67.36, ombh2: 0.02237, omch2: 0.12, ns: 0.9649, As: 2.083e-9}"
# CAMB would fill these in with values of its own, which are no survey's.
_NEEDED = ("H0", "ombh2", "omch2", "ns", "As")


def check_cosmology(given: Any) -> None:
    """Refuse an option `fiducial_cosmology` that does not state a whole cosmology."""
    if missing := [name for name in _NEEDED if not isinstance(given, Mapping) or name not in given]:
        raise ValueError(
            f"`fiducial_cosmology` lacks {', '.join(missing)}. It takes CAMB's parameters, as in "
            f"`{EXAMPLE}`."
        )
    for name in _NEEDED:
        validation.number(f"fiducial_cosmology: {name}", given[name], positive=True)


def solve_with_camb(cosmology: Mapping[str, Any], z: float) -> dict[str, Array]:
    """Return what a template takes from CAMB at redshift `z`.

    "power" is the linear P of baryons and cold dark matter at `TEMPLATE_K`, in (Mpc/h)³.
    "distances" are D_M in Mpc/h and H in h km/s/Mpc.
    """
    import camb

    try:
        settings = camb.set_params(redshifts=[z], kmax=10.0, WantCls=False, **cosmology)
        results = camb.get_results(settings)
    except (camb.CAMBError, ValueError, TypeError) as error:
        raise ValueError(f"CAMB cannot solve the `fiducial_cosmology`: {error}") from None
    spline = results.get_matter_power_interpolator(
        nonlinear=False, var1="delta_nonu", var2="delta_nonu", extrap_kmax=2 * TEMPLATE_K[-1]
    )
    transverse = (1 + z) * results.angular_diameter_distance(z) * settings.h
    return {
        "power": spline.P(z, TEMPLATE_K),
        "distances": np.array([transverse, results.hubble_parameter(z) / settings.h]),
    }
