"""HDF5 files as nested arrays, and packages that only some users need."""

import io
import math
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from cobaya_shrinkage.readers import limits
from cobaya_shrinkage.readers.fields import Fields

HDF5 = b"\x89HDF\r\n\x1a\n"
ZEFF = ".zeff"

Group = dict[str, Any]


def optional(package: str) -> ModuleType:
    """Import an optional dependency, or say how to get it."""
    try:
        return import_module(package)
    except ImportError:
        raise ValueError(f"this format needs `{package}`: run `pip install {package}`.") from None


def load(raw: bytes) -> Group:
    """Return a file's groups as dictionaries of arrays, with any ``zeff`` attribute as `ZEFF`.

    h5py's low-level calls are used: a mock is dozens of tiny datasets, and its wrappers would
    take most of the time.
    """
    h5py = optional("h5py")
    with h5py.File(io.BytesIO(raw), "r") as file:
        names: list[bytes] = []
        h5py.h5o.visit(file.id, names.append)
        items = {name: h5py.h5o.open(file.id, name) for name in names}
        layouts = {
            name: (item.shape or (), item.dtype)
            for name, item in items.items()
            if isinstance(item, h5py.h5d.DatasetID)
        }
        size = sum(math.prod(shape) * kind.itemsize for shape, kind in layouts.values())
        limits.check_bytes("Unpacked, it", size)
        groups: dict[bytes, Group] = {b"": {}}
        for name, item in items.items():
            parent, _, own = name.rpartition(b"/")
            if name in layouts:
                array = np.zeros(*layouts[name])
                item.read(h5py.h5s.ALL, h5py.h5s.ALL, array)
                is_text = h5py.check_string_dtype(array.dtype)
                groups[parent][own.decode()] = (
                    np.char.decode(array.astype(bytes)) if is_text else array
                )
            else:
                groups[parent][own.decode()] = groups[name] = {}
        for name, group in groups.items():
            if h5py.h5a.exists(file.id, b"zeff", obj_name=name or b"."):
                group[ZEFF] = np.ravel(file[name or "/"].attrs["zeff"])[:1]
    return groups[b""]


def read(root: Group) -> Fields:
    """Return the datasets at the top of a plain file, which are then read as those of a .npz."""
    fields = {name.lstrip("."): item for name, item in root.items() if not isinstance(item, dict)}
    if not fields:
        raise ValueError(
            "this HDF5 file is neither lsstypes' nor SACC's, and has no datasets at its top. "
            "Save its arrays as .npz."
        )
    return fields
