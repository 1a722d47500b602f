"""Fetching a BOSS sample, and checking what arrives.

The release publishes no hashes. Instead, each file must parse in full before it gets its name, and
the mocks must reproduce the release's own covariance.
"""

import os
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from cobaya_shrinkage.datasets import boss
from cobaya_shrinkage.formats import registry
from cobaya_shrinkage.formats.disk import reading, tar_members
from cobaya_shrinkage.measurement.loader import load
from cobaya_shrinkage.measurement.options import MultipoleFiles

BASE_URL = (
    "https://raw.githubusercontent.com/fbeutler/fbeutler.github.io/"
    "617ca87c2529e2348ff6aba540be52b8a35e834e/hub/"
)
RETRIES = 2
# Mocks wait here until they have passed the check. Readers pass over a hidden folder.
_UNCHECKED = ".unchecked"


class _UnavailableError(Exception):
    """A file cannot be had. Not a ValueError, which pooch would try again."""


def _check(name: str, path: Path) -> None:
    """Raise ValueError unless the file at `path` is a whole one of the kind that `name` says."""
    if name.endswith(".tar.gz"):
        with reading(name), path.open("rb") as stream:
            deque(tar_members(stream), maxlen=0)
    elif not registry.parse(name, path.read_bytes()).kind:
        raise ValueError(f"{name} is not a file of the release.")


def _is_whole(path: Path) -> bool:
    try:
        _check(path.name, path)
    except (ValueError, OSError):
        return False
    return True


def _fetch(name: str, folder: Path, progress_bar: bool) -> None:
    """Download one file. What the folder has under that name is replaced only by a whole one."""
    import pooch
    import requests

    base = (os.environ.get("COBAYA_SHRINKAGE_BOSS_URL") or BASE_URL).rstrip("/") + "/"
    transfer = pooch.HTTPDownloader(progressbar=progress_bar, timeout=60)

    def download(url: str, draft: str, owner: Any) -> None:
        try:
            transfer(url, draft, owner)
        except requests.HTTPError as error:
            if error.response is not None and error.response.status_code in (403, 404, 410):
                raise _UnavailableError(f"{url} is not on the server") from None
            raise
        _check(name, Path(draft))

    # pooch keeps any file that is there if it has no hash for it, so it is given a name of its own.
    draft = folder / f".{name}.{os.getpid()}"
    source = pooch.Pooch(
        folder, base, {draft.name: None}, urls={draft.name: base + name}, retry_if_failed=RETRIES
    )
    try:
        source.fetch(draft.name, downloader=download)
        draft.replace(folder / name)
    except (ValueError, requests.RequestException) as error:
        raise _UnavailableError(f"{base}{name} failed {RETRIES + 1} times ({error})") from None
    finally:
        draft.unlink(missing_ok=True)


def _mismatch(names: boss.Release, folder: Path, mocks: list[Path]) -> str | None:
    """Say how the mocks fail to reproduce the release's covariance, if they do."""
    common: dict[str, Any] = {"path": folder, "data": names.data, "rebin": boss.REBIN}
    try:
        files = MultipoleFiles(**common, covariance=names.covariance, covariance_n_mocks=np.inf)
        released = load(files).covariance
        values = load(MultipoleFiles(**common, mocks=tuple(map(str, mocks)))).mocks
    except ValueError as error:
        return str(error)
    assert released is not None
    assert values is not None
    sigma = np.sqrt(np.diag(released))
    error_size = np.abs((np.cov(values.T) - released) / np.outer(sigma, sigma)).max()
    if error_size < 1e-8:
        return None
    return f"The covariance of {len(values)} mocks is off by {error_size:.1e} of the variance."


def _install_mocks(names: boss.Release, folder: Path, progress_bar: bool, force: bool) -> str:
    """Fetch and check the mocks, and return a note."""
    waiting = folder / _UNCHECKED
    paths = []
    for name in names.mocks:
        whole = (path for path in (folder / name, waiting / name) if not force and _is_whole(path))
        path = next(whole, None)
        if path is None:
            _fetch(name, waiting, progress_bar)
        paths.append(path or waiting / name)
    fault = _mismatch(names, folder, paths)
    for path in paths:
        if path.parent == waiting and fault:
            path.unlink()
        elif path.parent == waiting:
            path.replace(folder / path.name)
    if fault:
        raise ValueError(
            f"The mocks do not reproduce the release's covariance, {names.covariance}. {fault} "
            "No new mocks were kept. Install again with `--force` to fetch every file anew."
        )
    return "The mocks reproduce the release's covariance."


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
    names, folder = boss.release(sample), Path(folder).expanduser().absolute()
    again = f"Run `{boss.install_command(sample)}` to try again."
    notes = []

    def ensure(name: str) -> None:
        if force or not _is_whole(folder / name):
            _fetch(name, folder, progress_bar)

    try:
        (folder / _UNCHECKED).mkdir(parents=True, exist_ok=True)
        for name in (names.data, names.wide_angle, names.coarse_window, names.covariance):
            ensure(name)
        try:
            ensure(names.fine_window)
        except _UnavailableError as error:
            notes.append(f"No fine window: {error}. Without it, the coarse one is used. {again}")
        try:
            notes.append(_install_mocks(names, folder, progress_bar, force))
        except _UnavailableError as error:
            notes.append(f"No mocks: {error}. Without them, their covariance is used. {again}")
    except _UnavailableError as error:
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
