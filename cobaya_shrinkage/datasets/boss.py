"""The four BOSS DR12 samples, as released by Beutler & McDonald 2021 (arXiv:2106.06324)."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Release:
    """The names of one sample's files."""

    data: str
    wide_angle: str
    coarse_window: str
    covariance: str
    fine_window: str
    mocks: tuple[str, ...]


def release(sample: str) -> Release:
    """Return the names of the files of a sample, such as ``NGC_z1``."""
    choice("sample", sample, SAMPLES)
    stem = f"BOSS_DR12_{sample}_V6C_1_1_1_1_1"
    return Release(
        data=f"ps1D_BOSS_DR12_{sample}_COMPnbar_TSC_700_700_700_400_renorm.dat",
        wide_angle=f"M_{stem}_1200_2000.matrix.gz",
        coarse_window=f"W_{stem}_10_200_200_averaged_v1.matrix.gz",
        covariance=f"C_{N_MOCKS}_{stem}_10_200_200_prerecon.matrix.gz",
        fine_window=f"W_{stem}_10_200_2000_averaged_v1.matrix.gz",
        mocks=tuple(f"Patchy_V6C_BOSS_DR12_{sample}_{half}.tar.gz" for half in (1, 2)),
    )


def install_command(sample: str) -> str:
    """Return the command that fetches a sample."""
    return f"cobaya-install cobaya_shrinkage.Boss{sample.title().replace('_', '')}"


def _found(sample: str, folder: Folder) -> tuple[dict[str, Any], dict[str, str]]:
    """Return the best files in a folder by option, and the first name missing for the others."""
    names = release(sample)
    choices: dict[str, list[tuple[str, ...]]] = {
        "data": [(names.data,)],
        "wide_angle": [(names.wide_angle,)],
        "window": [(names.fine_window,), (names.coarse_window,)],
        "mocks": [names.mocks],
        "covariance": [(names.covariance,)],
    }
    found: dict[str, Any] = {}
    missing = {}
    for option, groups in choices.items():
        whole = [g for g in groups if all(Path(folder, n).expanduser().is_file() for n in g)]
        if whole:
            found[option] = list(whole[0]) if option == "mocks" else whole[0][0]
        else:
            missing[option] = groups[-1][0]
    return found, missing


def is_installed(sample: str, folder: Folder) -> bool:
    """Say whether a folder holds enough of a sample to run it, if only with the fall-backs."""
    return set(_found(sample, folder)[1]) in (set(), {"mocks"}, {"covariance"})


def is_complete(sample: str, folder: Folder) -> bool:
    """Say whether a folder holds the fine window and the mocks too, so nothing is left to fetch."""
    found, missing = _found(sample, folder)
    return not missing and found["window"] == release(sample).fine_window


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
    found, missing = _found(sample, folder)
    own = missing | found | {"z": SAMPLES[sample]}
    if "mocks" in found:
        del own["covariance"]
    else:
        del own["mocks"]
        own["covariance_n_mocks"] = N_MOCKS
    if given.get("data") is None:
        own["rebin"] = REBIN
    options = overridden(own, given) | {"path": os.fspath(folder)}

    def is_ours(option: str) -> bool:
        return option in options and given.get(option) is None

    fetch = f"Run `{install_command(sample)}`"
    for option in filter(is_ours, missing):
        raise ValueError(
            f"The BOSS {sample} data are not installed: {folder} lacks {missing[option]}. "
            f"{fetch}, or set `path` to the folder that holds the files."
        )
    notes = []
    if is_ours("window") and options["window"] != release(sample).fine_window:
        notes.append(f"The fine window is not in {folder}, so the coarse one is used.")
    if is_ours("covariance"):
        for option in MOCK_SELECTION:
            if given.get(option) not in (None, 0, "all", [], ()):
                raise ValueError(
                    f"`{option}` needs the mocks themselves, and {folder} holds only their "
                    f"covariance. {fetch} to fetch them."
                )
        notes.append(
            f"The mocks are not in {folder}, so the release's covariance of {N_MOCKS} mocks is "
            f"used. {fetch} to fetch them."
        )
    return options, tuple(notes)
