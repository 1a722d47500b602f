"""Named arrays on disk, written whole or not at all, and never pickled."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from cobaya_shrinkage.support.files import replacing


def write(path: Path, arrays: Mapping[str, Any]) -> None:
    """Write an ``.npz`` archive."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft, draft.open("wb") as stream:
        np.savez(stream, **arrays)


def read(path: Path) -> dict[str, Any]:
    """Return an archive's arrays, or raise a `ValueError` if it is missing or damaged."""
    try:
        with path.open("rb") as stream, np.load(stream, allow_pickle=False) as archive:
            return dict(archive)
    except MemoryError:
        raise
    except Exception as error:  # NumPy and zipfile report damage through unrelated exceptions.
        raise ValueError("it is damaged" if path.exists() else "it is missing") from error
