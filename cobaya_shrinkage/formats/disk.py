"""Finding files, and getting at their bytes. Archives are read in memory, a member at a time."""

import glob
import hashlib
import io
import os
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import IO

# ISA-L unpacks more than twice as fast as zlib, and unpacking dominates a first read.
from isal import igzip

from cobaya_shrinkage.support import limits

GZIP = b"\x1f\x8b"
_BINARY = (".npy", ".npz", ".h5", ".hdf5", ".hdf", ".fits", ".sacc", ".zip", ".tar", ".gz", ".tgz")
# Large enough to unpack at full speed, and small beside the limits.
_CHUNK = 2**24
_ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")

Member = tuple[str, bytes]


class UnreadableError(ValueError):
    """A file cannot be used, and the message already names it."""


@contextmanager
def reading(name: object) -> Iterator[None]:
    """Put the file's name on whatever goes wrong while it is read."""
    try:
        yield
    except (UnreadableError, MemoryError):
        raise
    except ValueError as error:
        raise UnreadableError(f"Cannot use {name}: {error}") from None
    except PermissionError:
        raise UnreadableError(f"Cannot use {name}: you have no permission to read it.") from None
    except Exception as error:
        # zlib, tarfile, zipfile, h5py and astropy each have their own exceptions for damage.
        raise UnreadableError(
            f"Cannot use {name}: it is damaged or cut short ({type(error).__name__}: {error}). "
            "Copy or download it again."
        ) from error


def is_hidden(name: str) -> bool:
    """Tell a system's litter, such as macOS's ``._*`` and ``__MACOSX``, from a user's files."""
    parts = name.split("/")
    return parts[-1] in ("Thumbs.db", "desktop.ini") or any(
        part == "__MACOSX" or (part.startswith(".") and part not in (".", "..")) for part in parts
    )


class File:
    """A file on disk, whose hash is known to be that of the bytes that are read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with reading(path):
            status = path.stat()
            self.size, self._time = status.st_size, status.st_mtime_ns
            limits.check_bytes("It", self.size, text=is_text(path.name))

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the content."""
        with self.open() as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()

    @contextmanager
    def open(self) -> Iterator[io.BufferedReader]:
        """Open the file for reading bytes."""
        with reading(self.path), self.path.open("rb") as stream:
            yield stream
            if ((now := self.path.stat()).st_size, now.st_mtime_ns) != (self.size, self._time):
                raise ValueError("it changed while it was being read. Run again.")

    def read(self) -> bytes:
        """Return the content."""
        with self.open() as stream:
            return stream.read()


def is_text(name: str) -> bool:
    """Say whether a file's name puts it under the limit for text."""
    return not name.lower().endswith(_BINARY)


def find(pattern: str, folder: Path | None) -> list[File]:
    """Return the file of that name, the files under that folder, or those that a glob matches."""
    start, wanted = folder or Path(), Path(pattern).expanduser()
    with reading(path := start / wanted):
        # Unlike Path.glob, this takes absolute patterns too.
        matching = glob.iglob(str(wanted), root_dir=start, recursive=True)  # noqa: PTH207
        matches = [path] if path.exists() else [start / name for name in matching]
        paths = sorted({found for match in matches for found in _files_under(match)})
    if not paths:
        cause = "holds no files" if matches else "does not exist, or matches no file"
        raise ValueError(
            f"{path.absolute()} {cause}. Check the name, and `path`, where relative names start."
        )
    limits.check_mocks(len(paths))
    return [File(path) for path in paths]


def find_one(name: str, folder: Path | None) -> File:
    """Return the one file that a name stands for."""
    found = find(name, folder)
    if len(found) > 1:
        raise ValueError(f"{name} must be one file, but it stands for {len(found)}.")
    return found[0]


def _files_under(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for parent, folders, names in os.walk(path, followlinks=True):
        folders[:] = [name for name in folders if not is_hidden(name)]
        yield from (Path(parent, name) for name in names if not is_hidden(name))


def gunzip(name: str, raw: bytes) -> bytes:
    """Unpack a gzip file. A large one is measured first, without keeping any of it."""
    stream = igzip.open(io.BytesIO(raw))
    start = stream.read(8 * _CHUNK)
    size = 0
    for chunk in chain([start], iter(lambda: stream.read(_CHUNK), b"")):
        size += len(chunk)
        limits.check_bytes("Unpacked, it", size, text=is_text(name.removesuffix(".gz")))
    return start if size == len(start) else igzip.open(io.BytesIO(raw)).read(size)


def is_archive(file: File) -> bool:
    """Say whether a file is named as a tar or zip archive."""
    return file.path.name.lower().endswith(_ARCHIVES)


def members_of(file: File) -> Iterator[Member]:
    """Yield the name and content of each file in an archive, or of a plain file itself."""
    if not is_archive(file):
        yield str(file.path), file.read()
        return
    with file.open() as stream:
        unpack = _zip_members if file.path.suffix.lower() == ".zip" else tar_members
        for name, raw in unpack(stream):
            yield f"{file.path}/{name}", raw


def _check_member(name: str, size: int, total: int) -> None:
    limits.check_bytes(f"Its member {name}", size, text=is_text(name))
    limits.check_bytes("Unpacked, it", total)


def _zip_members(stream: IO[bytes]) -> Iterator[Member]:
    with zipfile.ZipFile(stream) as archive:
        limits.check_mocks(len(entries := archive.infolist()))
        total = sum(entry.file_size for entry in entries)
        for entry in entries:
            # Opening an entry compares its two copies of the name, so damage cannot hide a mock.
            with archive.open(entry) as member:
                if not (entry.is_dir() or is_hidden(entry.filename)):
                    _check_member(entry.filename, entry.file_size, total)
                    yield entry.filename, member.read()


def tar_members(stream: IO[bytes]) -> Iterator[Member]:
    """Yield the files in a tar archive, and refuse one that is not whole."""
    gzipped = stream.read(2) == GZIP
    stream.seek(0)
    with tarfile.open(
        fileobj=igzip.open(stream) if gzipped else stream, mode="r:" if gzipped else "r:*"
    ) as archive:
        for entry in archive:
            _check_member(entry.name, entry.size, entry.offset_data + entry.size)
            if entry.isdir() or is_hidden(entry.name):
                continue
            content = archive.extractfile(entry) if entry.isfile() else None
            if content is None:
                raise ValueError(f"its member {entry.name} is a link. Pack the files themselves.")
            yield entry.name, content.read()
        # tarfile takes a bad header, or a cut between members, for the end. A true end is zeros,
        # and reading them also makes gzip compare its checksum.
        rest = archive.fileobj.read(_CHUNK)
        if not rest or rest.strip(b"\0"):
            raise EOFError("the archive has no proper end")
