"""A SACC file again, through the `sacc` package, with another covariance."""

from pathlib import Path

from cobaya_shrinkage.readers.contents import CORRECTED_MARK
from cobaya_shrinkage.readers.hdf5 import optional
from cobaya_shrinkage.support.arrays import Array, IntArray


def write(
    path: Path, source: Path, kept: IntArray, covariance: Array, mark: str, fits: tuple[bool, bool]
) -> None:
    """Write the `kept` points of `source`, in ascending order, with their windows and tracers.

    `fits` says whether `source` and `path` are FITS; they are else HDF5.
    """
    reader = optional("sacc").Sacc
    content = (reader.load_fits if fits[0] else reader.load_hdf5)(str(source))
    content.covariance = None
    before = {tracer for point in content.data for tracer in point.tracers}
    content.keep_indices(kept)
    # Other codes refuse a tracer that has no points.
    emptied = before - {tracer for point in content.data for tracer in point.tracers}
    content.remove_tracers(emptied)
    for name, uncertainty in list(content.tracer_uncertainties.items()):
        if emptied.issuperset(uncertainty.tracer_names):
            del content.tracer_uncertainties[name]
        elif lost := emptied.intersection(uncertainty.tracer_names):
            raise ValueError(
                f"the cuts leave no point of {min(lost)}, which its tracer uncertainty {name} "
                "shares with others. Keep one, or write the matrix alone with `--matrix`."
            )
    content.add_covariance(covariance)
    content.metadata[CORRECTED_MARK] = mark
    (content.save_fits if fits[1] else content.save_hdf5)(str(path))
