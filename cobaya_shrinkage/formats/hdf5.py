"""HDF5 files as nested arrays, and packages that only some users need."""

import io
import math
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from cobaya_shrinkage.formats.contents import Contents
from cobaya_shrinkage.support import limits

# A group's attributes stand in it under this name, which no dataset can have.
ATTRIBUTES = "."

Group = dict[str, Any]


def optional(package: str) -> ModuleType:
    """Import an optional dependency, or say how to get it."""
    try:
        return import_module(package)
    except ImportError:
        name = package.partition(".")[0]
        raise ValueError(f"this format needs `{name}`: run `pip install {name}`.") from None


def load(raw: bytes) -> Group:
    """Return a file's groups as dictionaries of arrays, each with its `ATTRIBUTES`.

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
            has_any = h5py.h5a.get_num_attrs(items.get(name, file.id))
            group[ATTRIBUTES] = dict(file[name or "/"].attrs) if has_any else {}
    return groups[b""]


def read(root: Group) -> Contents:
    """Return the datasets at the top of a plain file, which are then read as those of a .npz."""
    named = {name.lstrip("."): item for name, item in root.items() if not isinstance(item, dict)}
    if not named:
        raise ValueError(
            "this HDF5 file is neither lsstypes' nor SACC's, and has no datasets at its top. "
            "Save its arrays as .npz."
        )
    if len(named) == 1 and (table := next(iter(named.values()))).dtype.names:
        return Contents({name: table[name] for name in table.dtype.names}, table=table.ndim == 1)
    z = root[ATTRIBUTES].get("zeff")
    return Contents(named if z is None else named | {"zeff": np.asarray(z)})
