"""`Multipoles` with its files filled in: the four BOSS DR12 samples, and the demo survey."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from cobaya.log import get_logger

from cobaya_shrinkage.datasets import boss, demo
from cobaya_shrinkage.estimators.table import ESTIMATORS
from cobaya_shrinkage.likelihoods.multipoles import Multipoles, Preset

# BOSS DR12's fiducial cosmology, with Ωm = 0.31 and σ8 = 0.8.
_BOSS = {"H0": 67.6, "ombh2": 0.022, "omch2": 0.119, "ns": 0.97, "As": 2.05e-9, "mnu": 0.06}
# The Planck 2015 cosmology of the demo survey, with Ωm = 0.3089 and σ8 = 0.8159.
_DEMO = {"H0": 67.74, "ombh2": 0.0223, "omch2": 0.11944, "ns": 0.9667, "As": 2.067e-9, "mnu": 0.0}
_MARK = ".{}.just_installed"


class Demo(Multipoles):
    """A small synthetic survey with a known b and f, which ships with the package."""

    _synthetic = True
    _fiducial_omegam = demo.FIDUCIAL_OMEGAM
    _fiducial_cosmology = _DEMO

    @classmethod
    def _preset(cls, options: Mapping[str, Any], packages_path: str | None) -> Preset:
        return demo.preset(options)


class Boss(Multipoles):
    """A sample of the BOSS DR12 release of Beutler & McDonald 2021."""

    _sample = ""
    _fiducial_omegam = boss.FIDUCIAL_OMEGAM
    _fiducial_cosmology = _BOSS

    @classmethod
    def _preset(cls, options: Mapping[str, Any], packages_path: str | None) -> Preset:
        command = boss.install_command(cls._sample)
        if not (options["path"] or packages_path):
            raise ValueError(
                f"The BOSS data are not installed. Run `{command} -p FOLDER`, or set `path` to "
                "the folder that holds the files."
            )
        folder = str(options["path"] or cls.get_path(str(packages_path)))
        filled, notes = boss.preset(cls._sample, folder, options)
        estimator = options["estimator"]
        lacking = filled.get("mocks") is None and options["covariance"] is None
        if lacking and estimator and ESTIMATORS[estimator].needs_mocks:
            raise ValueError(
                f"`estimator: {estimator}` needs the mocks themselves, and {folder} holds only "
                f"their covariance. Run `{command}` to fetch them."
            )
        return filled, notes

    @classmethod
    def get_path(cls, path: str) -> str:
        """Return the release's folder under Cobaya's packages path."""
        return str(Path(path, "data", "boss_dr12_multipoles"))

    @classmethod
    def is_installed(cls, path: str, data: bool = True, **_: Any) -> bool:
        """Return whether the folder `path` holds the sample, with nothing left to try for.

        Cobaya also asks this right after an installation. Optional files that could not be had do
        not fail that one check, for which `install` leaves a mark.
        """
        with suppress(OSError):
            Path(path, _MARK.format(cls._sample)).unlink()
            return boss.is_installed(cls._sample, path)
        return not data or boss.is_complete(cls._sample, path)

    @classmethod
    def install(
        cls,
        path: str,
        data: bool = True,
        force: bool = False,
        no_progress_bars: bool = False,
        **_: Any,
    ) -> bool:
        """Download the sample's files under the packages path `path`, for `cobaya-install`."""
        from cobaya_shrinkage.datasets.download import install

        if not data:
            return True
        log, folder = get_logger(cls.__name__), Path(cls.get_path(path))
        try:
            notes = install(cls._sample, folder, progress_bar=not no_progress_bars, force=force)
        except ValueError as error:
            log.error("%s", error)
            return False
        if not boss.is_complete(cls._sample, folder):
            Path(folder, _MARK.format(cls._sample)).touch()
        for note in notes:
            log.warning("%s", note)
        return True


class BossNgcZ1(Boss):
    """BOSS DR12 multipoles of the North Galactic Cap at z = 0.38."""

    _sample = "NGC_z1"


class BossSgcZ1(Boss):
    """BOSS DR12 multipoles of the South Galactic Cap at z = 0.38."""

    _sample = "SGC_z1"


class BossNgcZ3(Boss):
    """BOSS DR12 multipoles of the North Galactic Cap at z = 0.61."""

    _sample = "NGC_z3"


class BossSgcZ3(Boss):
    """BOSS DR12 multipoles of the South Galactic Cap at z = 0.61."""

    _sample = "SGC_z3"
