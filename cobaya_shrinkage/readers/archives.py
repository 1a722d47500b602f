"""The members of tar and zip archives, read in memory one at a time."""

import tarfile
import zipfile
from collections.abc import Iterator
from typing import IO

from cobaya_shrinkage.readers import limits
from cobaya_shrinkage.readers.files import GZIP, File, inflating, is_hidden, is_text

_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")

Member = tuple[str, bytes]


def is_archive(file: File) -> bool:
    """Say whether a file is named as a tar or zip archive."""
    return file.path.name.lower().endswith(_SUFFIXES)


def members(file: File) -> Iterator[Member]:
    """Yield the name and content of each file in an archive, or of a plain file itself."""
    if not is_archive(file):
        yield str(file.path), file.read()
        return
    with file.open() as stream:
        unpack = _zip_members if file.path.suffix.lower() == ".zip" else tar_members
        for name, raw in unpack(stream):
            yield f"{file.path}/{name}", raw


def _check(name: str, size: int, total: int) -> None:
    limits.check_bytes(f"Its member {name}", size, text=is_text(name))
    limits.check_bytes("Unpacked, it", total)


def _zip_members(stream: IO[bytes]) -> Iterator[Member]:
    with zipfile.ZipFile(stream) as archive:
        entries = [e for e in archive.infolist() if not (e.is_dir() or is_hidden(e.filename))]
        limits.check_mocks(len(entries))
        total = sum(entry.file_size for entry in entries)
        for entry in entries:
            _check(entry.filename, entry.file_size, total)
        # Opening an entry compares its two copies of the name, so damage cannot hide a mock.
        for entry in archive.infolist():
            archive.open(entry).close()
        for entry in entries:
            yield entry.filename, archive.read(entry)


def tar_members(stream: IO[bytes]) -> Iterator[Member]:
    """Yield the files in a tar archive, and refuse one that is not whole."""
    gzipped = stream.read(2) == GZIP
    stream.seek(0)
    with tarfile.open(
        fileobj=inflating(stream) if gzipped else stream, mode="r:" if gzipped else "r:*"
    ) as archive:
        for entry in archive:
            _check(entry.name, entry.size, entry.offset_data + entry.size)
            if entry.isdir() or is_hidden(entry.name):
                continue
            content = archive.extractfile(entry) if entry.isfile() else None
            if content is None:
                raise ValueError(f"its member {entry.name} is a link. Pack the files themselves.")
            yield entry.name, content.read()
        # tarfile takes a bad header, or a cut between members, for the end. A true end is zeros,
        # and reading them also makes gzip compare its checksum.
        rest = archive.fileobj.read(2**24)
        if not rest or rest.strip(b"\0"):
            raise EOFError("the archive has no proper end")
