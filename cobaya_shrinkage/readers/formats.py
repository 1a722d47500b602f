"""Sending a file to the reader of its format, and keeping what is slow to parse in the cache."""

import json
from collections.abc import Callable
from dataclasses import fields
from typing import Any, TypeVar, cast

import numpy as np

from cobaya_shrinkage.readers import boss, hdf5, lsstypes, numpy_files, pypower, sacc, text
from cobaya_shrinkage.readers.axis import Axis
from cobaya_shrinkage.readers.contents import Arrays, Contents, Described, Matrix, Named, Vectors
from cobaya_shrinkage.readers.files import GZIP, File, gunzip, is_archive, is_text, reading
from cobaya_shrinkage.support import cache

# Smaller text is parsed faster than it is found in the cache.
_WORTH_CACHING = 100_000
# Up to this size, an array is read faster from JSON than as a member of the cache's archive.
_SHORT = 400
_CLASSES = {kind.__name__: kind for kind in (Arrays, Described, Matrix, Vectors)}

T = TypeVar("T")


def _read_hdf5(name: str, raw: bytes) -> Contents:
    root = hdf5.load(raw)
    if lsstypes.recognises(root):
        return lsstypes.read(root)
    return sacc.read(name, raw) if sacc.is_root(root) else hdf5.read(root)


# Each takes a file's name and content. What none of them recognises is read as a text table.
FORMATS: tuple[tuple[Callable[[str, bytes], bool], Callable[[str, bytes], Contents]], ...] = (
    (numpy_files.recognises, numpy_files.read),
    (hdf5.recognises, _read_hdf5),
    (sacc.recognises, sacc.read),
    (boss.is_spectrum, boss.read_spectrum),
    (boss.is_matrix, boss.read_matrix),
    (pypower.recognises, pypower.read),
)


def parse(name: str, raw: bytes) -> Contents:
    """Return what a file holds, from its path and its content."""
    with reading(name):
        if raw.startswith(GZIP):
            raw = gunzip(name, raw)
        reader = next((read for recognises, read in FORMATS if recognises(name, raw)), None)
        return reader(name, raw) if reader else text.read(raw)


def read(file: File) -> Contents:
    """Parse a file on disk, through the cache if it is large text."""
    name = str(file.path)
    if is_archive(file):
        raise ValueError(f"{name} is an archive, which only `mocks` can be. Give one file.")
    if file.size < _WORTH_CACHING or not is_text(name.removesuffix(".gz")):
        return parse(name, file.read())
    return cached(cache.digest(file.digest, file.path.name), lambda: parse(name, file.read()))


def cached(key: str, work: Callable[[], T]) -> T:
    """Return a reader's result through the cache, which holds it as JSON and plain arrays."""
    arrays: Named = {}

    def encode(item: Any) -> dict[str, Any]:
        if isinstance(item, Axis):
            return {".bins": item.coordinates}
        if not isinstance(item, np.ndarray):
            state = {field.name: getattr(item, field.name) for field in fields(item)}
            return {".class": type(item).__name__, **state}
        if 0 < item.size <= _SHORT and item.dtype.char in "dlU":
            return {".list": item.tolist(), "dtype": item.dtype.str}
        arrays[name := str(len(arrays))] = item
        return {".array": name}

    def encoded() -> Named:
        layout = json.dumps(work(), default=encode)
        return arrays | {"layout": np.frombuffer(layout.encode(), np.uint8)}

    def decode(item: dict[str, Any]) -> Any:
        if ".class" in item:
            return _CLASSES[item.pop(".class")](**item)
        if ".bins" in item:
            return Axis.of(item[".bins"])
        if ".list" in item:
            return np.array(item[".list"], item["dtype"])
        return stored[item[".array"]] if ".array" in item else item

    stored = cache.cached(key, encoded)
    return cast(T, json.loads(stored["layout"].tobytes(), object_hook=decode))
