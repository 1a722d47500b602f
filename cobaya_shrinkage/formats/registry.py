"""Sending a file to the reader of its format, and keeping what is slow to parse in the cache."""

import json
import re
from collections.abc import Callable
from dataclasses import fields
from typing import Any

import numpy as np

from cobaya_shrinkage.formats import (
    boss_release,
    hdf5,
    lsstypes,
    numpy_files,
    pypower,
    sacc,
    text,
    treecorr,
    twopoint,
)
from cobaya_shrinkage.formats.contents import Contents, Named, Vectors
from cobaya_shrinkage.formats.disk import GZIP, File, gunzip, is_archive, is_text, reading
from cobaya_shrinkage.statistics import Bins
from cobaya_shrinkage.support import cache

# Smaller text is parsed faster than it is found in the cache.
_WORTH_CACHING = 100_000
# Up to this size, an array is read faster from JSON than as a member of the cache's archive.
_SHORT = 400


def _read_hdf5(name: str, raw: bytes) -> Contents:
    """Read an HDF5 file, whose writer is told by the names at its top."""
    root = hdf5.load(raw)
    if "name" in root and root.keys() & {"observable", "labels_values", "value"}:
        return lsstypes.read(root)
    if root.keys() & {"sacc_hdf5_version", "tracer"}:
        return sacc.read(name, raw)
    return treecorr.read_group(root) or hdf5.read(root)


# How each format starts, and its reader, which takes the file's name and content. The first that
# matches is taken, and what none does is a text table.
FORMATS: dict[bytes, Callable[[str, bytes], Contents]] = {
    rb"\x93NUMPY|\x80[\x02-\x05]": numpy_files.read_npy,
    rb"PK\x03\x04": numpy_files.read_npz,
    rb"\x89HDF\r\n\x1a\n": _read_hdf5,
    rb"SIMPLE  =.*2PTDATA =": twopoint.read,
    rb"SIMPLE  =.*'meanlogr'": treecorr.read_fits,
    rb"SIMPLE  =": sacc.read,
    rb"## main": treecorr.read_text,
    boss_release.SPECTRUM_START: boss_release.read_spectrum,
    rb"(?=.{,8192}wnorm = ).{,8192}shotnoise = ": pypower.read,
}


def parse(name: str, raw: bytes) -> Contents:
    """Return what a file holds, from its path and its content."""
    with reading(name):
        if raw.startswith(GZIP):
            raw = gunzip(name, raw)
        for start, reader in FORMATS.items():
            if re.match(start, raw, re.DOTALL):
                return reader(name, raw)
        return boss_release.read_matrix(name, raw) or text.read(raw)


def read(file: File) -> Contents:
    """Parse a file on disk, through the cache if it is large text."""
    name = str(file.path)
    if is_archive(file):
        raise ValueError(f"{name} is an archive, which only `mocks` can be. Give one file.")
    if file.size < _WORTH_CACHING or not is_text(name.removesuffix(".gz")):
        return parse(name, file.read())
    key = cache.digest(file.digest, file.path.name)
    return recall(key) or remember(key, parse(name, file.read()))


def remember(key: str, result: Any) -> Any:
    """Put a reader's result into the cache, which holds JSON and plain arrays, and return it."""
    arrays: Named = {}

    def encode(item: Any) -> dict[str, Any]:
        if isinstance(item, Bins):
            return {".class": "Bins", "coordinates": item.coordinates}
        if not isinstance(item, np.ndarray):
            state = {field.name: getattr(item, field.name) for field in fields(item)}
            return {".class": type(item).__name__, **state}
        if 0 < item.size <= _SHORT and item.dtype.char in "dlU":
            return {".list": item.tolist(), "dtype": item.dtype.str}
        arrays[name := str(len(arrays))] = item
        return {".array": name}

    layout = np.frombuffer(json.dumps(result, default=encode).encode(), np.uint8)
    cache.store(key, arrays | {"layout": layout})
    return result


def recall(key: str) -> Any:
    """Return what `remember` was given under that key, or None."""
    makers = {kind.__name__: kind for kind in (Contents, Vectors)}

    def decode(item: dict[str, Any]) -> Any:
        if ".class" in item:
            return makers.get(item.pop(".class"), Bins.of)(**item)
        if ".list" in item:
            return np.array(item[".list"], item["dtype"])
        return stored[item[".array"]] if ".array" in item else item

    stored = cache.fetch(key)
    return json.loads(stored["layout"].tobytes(), object_hook=decode) if stored else None
