"""The four BOSS DR12 samples, as released by Beutler & McDonald 2021 (arXiv:2106.06324)."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cobaya_shrinkage.datasets.overrides import overridden
from cobaya_shrinkage.measurement.options import MOCK_SELECTION
from cobaya_shrinkage.support.validation import choice

SAMPLES = {"NGC_z1": 0.38, "SGC_z1": 0.38, "NGC_z3": 0.61, "SGC_z3": 0.61}
FIDUCIAL_OMEGAM = 0.31
N_MOCKS = 2048
REBIN = 10

Folder = str | os.PathLike[str]


class Release:
    """The names of the files of a sample, such as ``NGC_z1``."""

    def __init__(self, sample: str) -> None:
        stem = f"BOSS_DR12_{choice('sample', sample, SAMPLES)}_V6C_1_1_1_1_1"
        self.data = f"ps1D_BOSS_DR12_{sample}_COMPnbar_TSC_700_700_700_400_renorm.dat"
        self.wide_angle = f"M_{stem}_1200_2000.matrix.gz"
        self.coarse_window = f"W_{stem}_10_200_200_averaged_v1.matrix.gz"
        self.fine_window = f"W_{stem}_10_200_2000_averaged_v1.matrix.gz"
        self.covariance = f"C_{N_MOCKS}_{stem}_10_200_200_prerecon.matrix.gz"
        self.mocks = tuple(f"Patchy_V6C_BOSS_DR12_{sample}_{half}.tar.gz" for half in (1, 2))


def install_command(sample: str) -> str:
    """Return the command that fetches a sample."""
    return f"cobaya-install cobaya_shrinkage.Boss{sample.title().replace('_', '')}"


def _has(folder: Folder, *names: str) -> bool:
    return all(Path(folder, name).expanduser().is_file() for name in names)


def _best(sample: str, folder: Folder) -> dict[str, Any]:
    """Return the files by option: the fine window and the mocks, or what stands in for those."""
    names = Release(sample)
    window = names.fine_window if _has(folder, names.fine_window) else names.coarse_window
    best = {"data": names.data, "wide_angle": names.wide_angle, "window": window}
    if _has(folder, *names.mocks):
        return best | {"mocks": list(names.mocks)}
    return best | {"covariance": names.covariance}


def is_installed(sample: str, folder: Folder) -> bool:
    """Say whether a folder holds enough of a sample to run it, if only with the fall-backs."""
    return _has(folder, *(name for name in _best(sample, folder).values() if isinstance(name, str)))


def is_complete(sample: str, folder: Folder) -> bool:
    """Say whether a folder holds the fine window and the mocks too, so nothing is left to fetch."""
    names = Release(sample)
    extras = names.fine_window, names.covariance, *names.mocks
    return is_installed(sample, folder) and _has(folder, *extras)


def preset(
    sample: str, folder: Folder, given: Mapping[str, Any]
) -> tuple[dict[str, Any], tuple[str, ...]]:
    """Return the file options of a sample, and notes for the log.

    Parameters
    ----------
    sample : str
        One of `SAMPLES`.
    folder : path
        Where the release's files are. It is returned as ``path``.
    given : mapping
        The user's options. Each that is not None replaces the preset's.
    """
    best = _best(sample, folder)
    own = best | {"z": SAMPLES[sample], "rebin": REBIN}
    own |= {"covariance_n_mocks": N_MOCKS} if "covariance" in best else {}
    options = overridden(own, given) | {"path": os.fspath(folder)}
    ours = {key: name for key, name in best.items() if key in options and given.get(key) is None}
    fetch, notes = f"Run `{install_command(sample)}`", []
    for name in ours.values():
        if isinstance(name, str) and not _has(folder, name):
            raise ValueError(
                f"The BOSS {sample} data are not installed: {folder} lacks {name}. {fetch}, or "
                "set `path` to the folder that holds the files."
            )
    if ours.get("window") == Release(sample).coarse_window:
        notes.append(f"The fine window is not in {folder}, so the coarse one is used.")
    if "covariance" in ours:
        lacking = f"{folder} holds only the covariance of the {N_MOCKS} mocks. {fetch} for them."
        for option in MOCK_SELECTION:
            if given.get(option) not in (None, 0, "all", [], ()):
                raise ValueError(f"`{option}` needs the mocks themselves, and {lacking}")
        notes.append(f"The release's covariance is used, since {lacking}")
    return options, tuple(notes)
