"""Letting a user override any one of a preset's files."""

from collections.abc import Mapping
from typing import Any


def overridden(own: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Return a preset's options under the user's, less those that the user's make void.

    Parameters
    ----------
    own : mapping
        The preset's file options.
    given : mapping
        The user's; None means that the option is not set.
    """
    given = {name: value for name, value in given.items() if value is not None}
    void: set[str] = set()
    if "covariance" in given:
        void |= {"mocks", "covariance_n_mocks"}
    if "mocks" in given:
        void |= {"covariance", "covariance_n_mocks"}
    if "window" in given and not _takes_odd_multipoles(given):
        void.add("wide_angle")
    return {name: value for name, value in own.items() if name not in void} | given


def _takes_odd_multipoles(given: Mapping[str, Any]) -> bool:
    """Say whether the user's window may need the preset's wide-angle matrix in front of it."""
    ells = given.get("window_ells")
    if isinstance(ells, list | tuple):
        return 1 in ells
    return given["window"] is not False and not str(given["window"]).endswith((".h5", ".hdf5"))
