"""Parsed files, kept on disk between runs, and the limit on all that the cache holds.

An entry is an uncompressed ``.npz`` archive, named by a hash of the input's content and of the
readers' own source, so neither a changed file nor a changed parser can meet an old entry. The
archive's checksums reveal damage. Any trouble with the cache costs only the time to parse again.
"""

import hashlib
import os
import zipfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cobaya_shrinkage.support.files import replacing

MAX_BYTES = 2 * 2**30
_MANIFEST = ".manifest"
# Our entries and their drafts. The user may keep other files in the same folder.
_ENTRIES = ("parsed-*.npz*", "emulator/*/step-*.npz*", "emulator/*/trained-*.npz*")

Arrays = dict[str, NDArray[Any]]


def folder() -> Path:
    """Return ``$COBAYA_SHRINKAGE_CACHE``, or else the user's cache folder for this package."""
    if chosen := os.environ.get("COBAYA_SHRINKAGE_CACHE"):
        return Path(chosen).expanduser()
    from platformdirs import user_cache_path

    return user_cache_path("cobaya_shrinkage")


def digest(*parts: object) -> str:
    """Return the SHA-256 of some strings, numbers, or lists of them."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()


@cache
def stamp(package: str) -> str:
    """Return a hash of a package's code, without importing it. A version would show no edit."""
    spec = find_spec(package)
    folders = (spec and spec.submodule_search_locations) or ()
    files = sorted(path for folder in folders for path in Path(folder).rglob("*"))
    code = (path.read_bytes() for path in files if path.suffix in (".py", ".so", ".dll"))
    return hashlib.sha256(b"".join(code)).hexdigest()


def parser_version() -> str:
    """Return a hash that changes with any edit of the readers."""
    packages = ("formats", "measurement", "statistics", "support")
    return digest(np.__version__, [stamp(f"cobaya_shrinkage.{name}") for name in packages])


def _entry(key: str) -> Path:
    return folder() / f"parsed-{digest(key, parser_version())}.npz"


def write(path: Path, arrays: Mapping[str, Any]) -> None:
    """Write an ``.npz`` archive, whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft, draft.open("wb") as stream:
        np.savez(stream, **arrays)


def read(path: Path) -> Arrays:
    """Return an archive's arrays, or raise a `ValueError` if it is missing or damaged."""
    if any(map(path.match, _ENTRIES)):
        with suppress(OSError):
            os.utime(path)  # It is now the last that `trim` would remove.
    try:
        with zipfile.ZipFile(path) as archive:
            return {name.removesuffix(".npy"): _array(archive, name) for name in archive.namelist()}
    except MemoryError:
        raise
    except Exception as error:  # NumPy and zipfile report damage through unrelated exceptions.
        raise ValueError("it is damaged" if path.exists() else "it is missing") from error


def _array(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    with archive.open(name) as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
        member.read()  # zipfile compares the checksum only once a member is read to its end.
        return array


def fetch(key: str) -> Arrays:
    """Return the arrays that `store` was given under this key, or none."""
    with suppress(ValueError, KeyError):
        arrays = read(entry := _entry(key))
        if arrays.pop(_MANIFEST).tolist() == [entry.name, *arrays]:
            return arrays
    return {}


def cached(key: str, work: Callable[[], Arrays]) -> Arrays:
    """Return what `work` returns, from disk if it has run before."""
    if not (arrays := fetch(key)):
        store(key, arrays := work())
    return arrays


def store(key: str, arrays: Arrays) -> None:
    """Keep named arrays of numbers or text. The `key` has all that they depend on."""
    entry = _entry(key)
    with suppress(OSError):
        write(entry, arrays | {_MANIFEST: np.array([entry.name, *arrays])})
        trim()


def trim() -> None:
    """Keep the most recently used entries, up to `MAX_BYTES`, and always the newest."""
    place, entries, total = folder(), [], 0
    for entry in (entry for pattern in _ENTRIES for entry in place.glob(pattern)):
        with suppress(OSError):  # Another run may be trimming too.
            status = entry.stat()
            entries.append((status.st_mtime_ns, status.st_size, entry))
    for rank, (_, size, entry) in enumerate(sorted(entries, reverse=True)):
        total += size
        if rank and total > MAX_BYTES:
            with suppress(OSError):
                entry.unlink()
                if entry.parent != place:
                    entry.parent.rmdir()  # This fails unless it is empty.
