"""Parsed files, kept on disk between runs, and the limit on all that the cache holds.

An entry is an uncompressed ``.npz`` archive, named by a hash of the input's content and of the
readers' own source, so neither a changed file nor a changed parser can meet an old entry. The
archive's checksums reveal damage. Any trouble with the cache costs only the time to parse again.
"""

import hashlib
import os
from collections.abc import Callable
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


def fetch(key: str) -> Arrays:
    """Return the arrays that `store` was given under this key, or none."""
    # NumPy and zipfile report a damaged archive through many unrelated exceptions.
    with suppress(Exception):
        return _load(_entry(key))
    return {}


def cached(key: str, work: Callable[[], Arrays]) -> Arrays:
    """Return what `work` returns, from disk if it has run before."""
    if not (arrays := fetch(key)):
        store(key, arrays := work())
    return arrays


def _load(entry: Path) -> Arrays:
    with entry.open("rb") as stream, np.load(stream, allow_pickle=False) as archive:
        owner, *names = archive[_MANIFEST].tolist()
        if owner != entry.name:
            raise ValueError("This entry was written for another input.")
        arrays = {}
        for place, name in enumerate(names):
            with archive.zip.open(f"arr_{place}.npy") as member:
                arrays[name] = np.lib.format.read_array(member, allow_pickle=False)
                # zipfile compares the checksum only once a member is read to its end.
                if member.read():
                    raise ValueError("This entry is damaged.")
    mark_used(entry)
    return arrays


def store(key: str, arrays: Arrays) -> None:
    """Keep named arrays of numbers or text. The `key` has all that they depend on."""
    entry = _entry(key)
    with suppress(OSError):
        entry.parent.mkdir(parents=True, exist_ok=True)
        manifest: dict[str, Any] = {_MANIFEST: np.array([entry.name, *arrays])}
        with replacing(entry) as draft, draft.open("wb") as stream:
            np.savez(stream, *arrays.values(), **manifest)
        trim()


def mark_used(entry: Path) -> None:
    """Make an entry the last that `trim` would remove."""
    with suppress(OSError):
        os.utime(entry)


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
