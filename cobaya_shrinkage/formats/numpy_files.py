"""NumPy's ``.npy`` and ``.npz`` files. Nothing is ever unpickled."""

import io
import math
import zipfile
from typing import IO, Any

from numpy.lib import format as npy
from numpy.typing import NDArray

from cobaya_shrinkage.formats.contents import Contents
from cobaya_shrinkage.support import limits

_REFUSAL = (
    "it holds a pickle, which can run any code and so is never loaded. Load it yourself and save "
    "it as text (for pypower: `PowerSpectrumMultipoles.load(name).save_txt('poles.txt')`), or "
    "save plain arrays with `numpy.savez`."
)


def _array(stream: IO[bytes], size: int) -> NDArray[Any] | None:
    """Read one array from `size` bytes, or return None if it is a pickle."""
    first_version = npy.read_magic(stream) == (1, 0)
    read_header = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    if dtype.hasobject:
        return None
    stated = math.prod(shape) * dtype.itemsize
    limits.check_bytes(f"Its array of shape {shape}", max(stated, 8 * math.prod(shape)))
    if stated != size - stream.tell():
        raise EOFError(f"shape {shape} needs {stated} bytes, but {size - stream.tell()} follow")
    stream.seek(0)
    array = npy.read_array(stream, allow_pickle=False)
    return array.astype(str) if dtype.kind == "S" else array


def read_npy(name: str, raw: bytes) -> Contents:
    """Read one array, and refuse a pickle. A structured array is a table."""
    array = _array(io.BytesIO(raw), len(raw)) if raw.startswith(npy.MAGIC_PREFIX) else None
    if array is None:
        raise ValueError(_REFUSAL)
    if array.dtype.names:
        return Contents({name: array[name] for name in array.dtype.names}, table=array.ndim == 1)
    return Contents(bare=array)


def read_npz(name: str, raw: bytes) -> Contents:
    """Read an archive of arrays."""
    arrays = {}
    with zipfile.ZipFile(io.BytesIO(raw)) as archive:
        limits.check_bytes("Unpacked, it", sum(entry.file_size for entry in archive.infolist()))
        for entry in archive.infolist():
            if not entry.filename.endswith(".npy"):
                raise ValueError(
                    f"it holds {entry.filename}, so it is no .npz file. Give a text table "
                    "or a NumPy file; an archive of mocks must end in .zip."
                )
            with archive.open(entry) as member:
                key = entry.filename.removesuffix(".npy").lstrip(".")
                arrays[key] = _array(member, entry.file_size)
    named = {key: array for key, array in arrays.items() if array is not None}
    pickled = [key for key in arrays if key not in named]
    if pickled and not named:
        raise ValueError(_REFUSAL)
    notes = [f"pickled arrays are never loaded: {', '.join(pickled)}"] if pickled else []
    return (
        Contents(bare=named["arr_0"]) if list(named) == ["arr_0"] else Contents(named, notes=notes)
    )
