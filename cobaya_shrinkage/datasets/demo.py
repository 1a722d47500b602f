"""The synthetic survey that ships with the package. ``data/make_demo.py`` builds its files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cobaya_shrinkage.datasets.overrides import overridden

TRUTH = {"b": 2.0, "f": 0.75}
REDSHIFT = 0.5
FIDUCIAL_OMEGAM = 0.3089


def folder() -> Path:
    """Return where the files are: inside an installed package, or else in the checkout."""
    package = Path(__file__).resolve().parents[1]
    shipped = package / "demo_data"
    return shipped if shipped.is_dir() else package.parent / "data" / "demo"


def preset(given: Mapping[str, Any]) -> tuple[dict[str, Any], tuple[str, ...]]:
    """Return the file options of the synthetic survey, and notes for the log.

    Each of the user's options in `given` that is not None replaces the preset's. The preset's
    names are absolute, so the user's relative ones start at `path` as they always do.
    """
    files = ("data.txt", "mocks.npz", "window.npz", "wide_angle.npz")
    own = {Path(name).stem: str(folder() / name) for name in files}
    truth = " and ".join(f"{name} = {value:g}" for name, value in TRUTH.items())
    note = f"This is a synthetic survey, made from the Kaiser model with {truth}."
    return overridden(own | {"z": REDSHIFT}, given), (note,)
