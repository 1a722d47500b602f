"""Opening HDF5 files, and reading plain ones as named arrays."""

import io
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from cobaya_shrinkage.readers import limits
from cobaya_shrinkage.readers.fields import Fields

HDF5 = b"\x89HDF\r\n\x1a\n"


def optional(package: str) -> ModuleType:
    """Import an optional dependency, or say how to get it."""
    try:
        return import_module(package)
    except ImportError:
        raise ValueError(f"this format needs `{package}`: run `pip install {package}`.") from None


def open_hdf5(raw: bytes) -> Any:
    """Open an HDF5 file in memory, once its datasets are known to be within the limit."""
    h5py = optional("h5py")
    root = h5py.File(io.BytesIO(raw), "r")
    sizes: list[int] = []
    root.visititems(lambda _, item: sizes.append(getattr(item, "nbytes", 0)))
    limits.check_bytes("Unpacked, it", sum(sizes))
    return root


def read(root: Any) -> Fields:
    """Return the datasets at the top of an open file, which are then read as those of a .npz."""
    h5py = optional("h5py")
    fields = {}
    for name, item in root.items():
        if isinstance(item, h5py.Dataset):
            is_text = h5py.check_string_dtype(item.dtype)
            fields[name] = np.array(item.asstr()[()], dtype=str) if is_text else np.array(item)
    if not fields:
        raise ValueError(
            "this HDF5 file is neither lsstypes' nor SACC's, and has no datasets at its top. "
            "Save its arrays as .npz."
        )
    return fields
