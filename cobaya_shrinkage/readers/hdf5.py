"""Opening HDF5 files, and packages that only some users need."""

import io
from importlib import import_module
from types import ModuleType
from typing import Any

from cobaya_shrinkage.readers import limits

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
