"""Opening FITS files, which SACC, twopoint and TreeCorr all write."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from cobaya_shrinkage.formats.hdf5 import optional


@contextmanager
def whole() -> Iterator[None]:
    """Refuse a file that was cut short. astropy only warns, and reads the tables before the cut."""
    with warnings.catch_warnings():
        warnings.filterwarnings("error", message=".*(truncated|Error validating header).*")
        yield


def load(raw: bytes) -> Any:
    """Return a file's extensions, as astropy's `HDUList`."""
    with whole():
        return optional("astropy.io.fits").open(io.BytesIO(raw), lazy_load_hdus=False)
