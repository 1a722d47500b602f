"""LSST DESC's SACC files, FITS or HDF5, through the `sacc` package.

The order is the file's own, that of ``Sacc.mean``. A segment is one data type of one set of
tracers, such as ``galaxy_shear_xi_plus/src0-src1``. The format does not say whether its covariance
came from mocks.
"""

import warnings
from pathlib import Path

import numpy as np

from cobaya_shrinkage.readers.fields import NOTES, Fields
from cobaya_shrinkage.readers.hdf5 import Group, optional

FITS = b"SIMPLE  ="
_SCALES = ("ell", "theta", "k", "s", "r", "radius")


def recognises(root: Group) -> bool:
    """Say whether an HDF5 file was written by sacc."""
    return "sacc_hdf5_version" in root or "tracer" in root


def read(name: str, fits: bool) -> Fields:
    """Return the data vector of the file at `name`, its bins, and its covariance if it has one."""
    if not Path(name).is_file():
        raise ValueError("sacc reads only from disk. Unpack the archive, and give its folder.")
    reader = optional("sacc").Sacc
    with warnings.catch_warnings():
        # astropy only warns of a file that was cut short, and reads the tables before the cut.
        warnings.filterwarnings("error", message=".*(truncated|Error validating header).*")
        content = reader.load_fits(name) if fits else reader.load_hdf5(name)
    if not content.data:
        raise ValueError("it holds no SACC data points.")
    segment = np.array([f"{point.data_type}/{'-'.join(point.tracers)}" for point in content.data])
    x = np.empty(segment.size)
    for label in np.unique(segment):
        places = np.flatnonzero(segment == label)
        scale = next((tag for tag in _SCALES if tag in content.data[places[0]].tags), None)
        x[places] = [content.data[p].tags[scale] if scale else n for n, p in enumerate(places)]
    fields = {"x": x, "segment": segment, "value": np.array(content.mean, dtype=float)}
    if content.covariance is not None:
        fields["covariance"] = np.array(content.covariance.dense, dtype=float)
    if any(point.tags.get("window") is not None for point in content.data):
        fields[NOTES] = np.array(["its bandpower windows are not applied: the model must do that"])
    return fields
