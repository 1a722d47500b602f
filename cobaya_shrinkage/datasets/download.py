"""Fetching a BOSS sample, and checking what arrives.

The release publishes no hashes. Instead, each file must parse in full before it gets its name, and
the mocks must reproduce the release's own covariance.
"""

import os
import time
from collections import deque
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from cobaya_shrinkage.datasets import boss
from cobaya_shrinkage.formats import registry
from cobaya_shrinkage.formats.disk import reading, tar_members
from cobaya_shrinkage.measurement.loader import load
from cobaya_shrinkage.measurement.options import MultipoleFiles
from cobaya_shrinkage.support.files import replacing

BASE_URL = (
    "https://raw.githubusercontent.com/fbeutler/fbeutler.github.io/"
    "617ca87c2529e2348ff6aba540be52b8a35e834e/hub/"
)
TRIES = 3
# Mocks wait here until they have passed the check. Readers pass over a hidden folder.
_UNCHECKED = ".unchecked"


def _check(name: str, path: Path) -> None:
    """Raise ValueError unless the file at `path` is a whole one of the kind that `name` says."""
    if name.endswith(".tar.gz"):
        with reading(name), path.open("rb") as stream:
            deque(tar_members(stream), maxlen=0)
    elif not registry.parse(name, path.read_bytes()).kind:
        raise ValueError(f"{name} is not a file of the release.")


def _fetch(path: Path, progress_bar: bool, force: bool) -> None:
    """Download one file, unless it is there and whole. It is replaced only by a whole one."""
    import pooch
    import requests

    if not force and _is_whole(path):
        return
    url = f"{(os.environ.get('COBAYA_SHRINKAGE_BOSS_URL') or BASE_URL).rstrip('/')}/{path.name}"
    for attempt in range(1, TRIES + 1):
        try:
            with replacing(path) as draft:
                pooch.HTTPDownloader(progressbar=progress_bar, timeout=60)(url, draft, None)
                return _check(path.name, draft)
        except (ValueError, requests.RequestException) as error:
            status = getattr(getattr(error, "response", None), "status_code", None)
            if attempt == TRIES or status in (403, 404, 410):
                raise ConnectionError(f"{url} failed {attempt} times ({error})") from None
        time.sleep(attempt)


def _is_whole(path: Path) -> bool:
    with suppress(ValueError, OSError):
        _check(path.name, path)
        return True
    return False


def _install_mocks(names: boss.Release, folder: Path, progress_bar: bool, force: bool) -> None:
    """Fetch the mocks, and keep them if they reproduce the release's covariance."""
    lacking = [name for name in names.mocks if force or not _is_whole(folder / name)]
    new = {name: folder / _UNCHECKED / name for name in lacking}
    for path in new.values():
        _fetch(path, progress_bar, force)
    files = partial(MultipoleFiles, path=str(folder), data=names.data, rebin=boss.REBIN)
    try:
        released = load(files(covariance=names.covariance, covariance_n_mocks=np.inf)).covariance
        mocks = load(files(mocks=tuple(str(new.get(name, name)) for name in names.mocks))).mocks
        assert released is not None
        assert mocks is not None
        sigma = np.sqrt(np.diag(released))
        if not (off := np.abs((np.cov(mocks.T) - released) / np.outer(sigma, sigma)).max()) < 1e-8:
            raise ValueError(f"That of {len(mocks)} mocks is off by {off:.1e} of the variance.")
    except ValueError as error:
        for path in new.values():
            path.unlink()
        raise ValueError(
            f"The mocks do not reproduce the release's covariance, {names.covariance}. {error} "
            "No new mocks were kept. Install again with `--force` to fetch every file anew."
        ) from None
    for name, path in new.items():
        path.replace(folder / name)


def install(
    sample: str, folder: boss.Folder, *, progress_bar: bool = True, force: bool = False
) -> list[str]:
    """Fetch the files of a BOSS sample that a folder lacks, or has damaged.

    The address is `BASE_URL`, or the environment variable ``COBAYA_SHRINKAGE_BOSS_URL``.

    Parameters
    ----------
    sample : str
        One of `boss.SAMPLES`.
    folder : path
    progress_bar : bool
    force : bool
        Whether to fetch the files that are there too.

    Returns
    -------
    list of str
        Notes for the log. They name the fine window and the mocks if those could not be had; the
        sample runs without them, and a later call tries them again.

    Raises
    ------
    ValueError
        If a file that every run needs cannot be had, or the mocks fail their check.
    """
    names, folder = boss.Release(sample), Path(folder).expanduser().absolute()
    again = f"Run `{boss.install_command(sample)}` to try again."
    notes = []
    try:
        (folder / _UNCHECKED).mkdir(parents=True, exist_ok=True)
        for name in (names.data, names.wide_angle, names.coarse_window, names.covariance):
            _fetch(folder / name, progress_bar, force)
        try:
            _fetch(folder / names.fine_window, progress_bar, force)
        except ConnectionError as error:
            notes.append(f"No fine window: {error}. Without it, the coarse one is used. {again}")
        try:
            _install_mocks(names, folder, progress_bar, force)
            notes.append("The mocks reproduce the release's covariance.")
        except ConnectionError as error:
            notes.append(f"No mocks: {error}. Without them, their covariance is used. {again}")
    except ConnectionError as error:
        raise ValueError(
            f"Cannot install BOSS {sample}: {error}. Check the connection, or name a mirror in "
            f"COBAYA_SHRINKAGE_BOSS_URL. {again}"
        ) from None
    except OSError as error:
        raise ValueError(f"Cannot write to {folder}: {error}. Choose another folder.") from None
    finally:
        with suppress(OSError):
            (folder / _UNCHECKED).rmdir()
    return notes
