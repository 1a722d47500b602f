"""Letting a user override any one of a preset's files."""

from collections.abc import Mapping
from typing import Any

# The preset's options that go with each of its files, and so are void beside the user's own.
_TIED = {
    "data": ("rebin",),
    "mocks": ("covariance", "covariance_n_mocks"),
    "covariance": ("mocks", "covariance_n_mocks"),
}


def overridden(own: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Return a preset's `own` options under those of the user's that are not None."""
    given = {name: value for name, value in given.items() if value is not None}
    void = {tied for name in given for tied in _TIED.get(name, ())}
    if "window" in given and not _takes_odd_multipoles(given):
        void.add("wide_angle")
    return {name: value for name, value in own.items() if name not in void} | given


def _takes_odd_multipoles(given: Mapping[str, Any]) -> bool:
    """Say whether the user's window may need the preset's wide-angle matrix in front of it."""
    ells = given.get("window_ells")
    if isinstance(ells, list | tuple):
        return 1 in ells
    return given["window"] is not False and not str(given["window"]).endswith((".h5", ".hdf5"))
