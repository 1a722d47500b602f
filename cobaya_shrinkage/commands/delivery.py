"""What `estimate` and `export` write: the stored estimate, a bare matrix, or the data's file."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from cobaya_shrinkage._version import __version__
from cobaya_shrinkage.analysis.analysis import Analysis
from cobaya_shrinkage.estimators import stored
from cobaya_shrinkage.estimators.result import Estimate
from cobaya_shrinkage.estimators.table import DEFAULT_ESTIMATOR
from cobaya_shrinkage.formats import lsstypes, sacc, text, twopoint
from cobaya_shrinkage.formats.disk import GZIP
from cobaya_shrinkage.measurement.measurement import Measurement
from cobaya_shrinkage.statistics import Bins
from cobaya_shrinkage.support import validation
from cobaya_shrinkage.support.arrays import IntArray
from cobaya_shrinkage.support.files import replacing

_FITS, _HDF5 = (".fits", ".fit", ".sacc"), (".h5", ".hdf5", ".hdf")
_ENDINGS = {"SACC": _FITS + _HDF5, "twopoint": _FITS, "lsstypes": _HDF5}


@dataclass
class Report:
    """The files that a command wrote, what it chose, and what the user should look into."""

    paths: list[Path]
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        warnings = [f"Warning: {line}" for line in self.warnings]
        return "\n".join([*self.notes, *warnings, *(f"Wrote {path}." for path in self.paths)])


class Delivery:
    """An output file whose name and kind agree.

    `matrix` is the "covariance" or the "precision" that it holds, or None for the whole estimate.
    """

    def __init__(self, path: Path, matrix: str | None) -> None:
        ending = path.suffix.lower()
        self.path, self.is_data_file = path, ending in (*_FITS, *_HDF5)
        self.matrix = "covariance" if self.is_data_file else matrix
        if matrix is not None:
            validation.choice("matrix", matrix, ("covariance", "precision"))
        if self.is_data_file and matrix == "precision":
            raise ValueError(
                f"A {ending} file is the data's file again, which holds a covariance. Leave out "
                "`--matrix precision`, or name the file .npy or .txt."
            )
        if ending == ".npy" and not matrix:
            raise ValueError(
                "A .npy file holds one matrix. Say which, with `--matrix covariance` or "
                "`--matrix precision`, or name the file .npz for the whole estimate."
            )
        if not self.matrix:
            stored.check_name(path)
        elif ending in (".npz", ".csv", ".gz", ".pkl", ".json"):
            raise ValueError(f"A bare matrix cannot be a {ending} file. Name it .npy, or .txt.")

    def write(self, analysis: Analysis, fit: Estimate, report: Report) -> None:
        """Write an analysis's record `fit`, and tell the `report` what the file holds."""
        measurement, notes = analysis.measurement, report.notes
        notes += measurement.notes
        if not self.matrix:
            fit.save(self.path)
            notes += analysis.describe(fit.origin["n_parameters"])
            notes.append(
                "The file holds the whole estimate. For one matrix alone, give `--matrix`."
            )
            return
        order = "the data file's" if self.is_data_file else _order(measurement.bins)
        self._write_matrix(fit, measurement, order)
        notes += analysis.describe(None)
        if measurement.templates_added is not None:
            notes.append("The window's template columns are not in the matrix: marginalise them.")
        notes.append(f"The order of the bins is {order}.")
        notes.append(
            f"Every correction is inside the {self.matrix} ({fit.form('gaussian').note}): use it "
            "in a plain Gaussian, and switch off the other code's own."
        )
        if fit.estimator != DEFAULT_ESTIMATOR and fit.noise != "none":
            report.warnings.append(
                f"Other codes put this matrix into a plain Gaussian, where the error bars of "
                f"`{fit.estimator}` are not honest unless the mocks far outnumber the bins. Only "
                f"`{DEFAULT_ESTIMATOR}` is calibrated for that."
            )

    def _write_matrix(self, fit: Estimate, measurement: Measurement, order: str) -> None:
        about = {"corrected": True, "estimator": fit.estimator, "version": __version__}
        mark = stored.as_json(about | {"n_mocks": None if fit.noise == "none" else fit.n_mocks})
        matrix = fit.precision if self.matrix == "precision" else fit.corrected_covariance
        with replacing(self.path) as draft:
            if self.is_data_file:
                self._write_into(draft, fit, measurement, mark)
            elif self.path.suffix.lower() == ".npy":
                with draft.open("wb") as file:
                    np.save(file, matrix)
            else:
                use = "Use it in a plain Gaussian, with no Hartlap or other factor."
                text.write(draft, matrix, str(self.matrix), [mark, use, f"The order is {order}."])

    def _write_into(self, draft: Path, fit: Estimate, measurement: Measurement, mark: str) -> None:
        """Write the data's file again, cut to the kept columns and with their covariance."""
        source, kind, columns = self.source(measurement)
        order = np.argsort(columns)
        content = columns[order], fit.corrected_covariance[np.ix_(order, order)], mark
        try:
            if kind == "SACC":
                return sacc.write(draft, source, *content, self.path.suffix.lower() in _FITS)
            return (twopoint if kind == "twopoint" else lsstypes).write(draft, source, *content)
        except ValueError as error:
            raise ValueError(f"{source} cannot be written again: {error}") from None

    def source(self, measurement: Measurement) -> tuple[Path, str, IntArray]:
        """Return the data's file, its format and its kept columns, if it can be written again."""
        source, described = measurement.file or (Path(), "")
        kind = next((kind for kind in _ENDINGS if kind in described), None)
        if kind is None or source.read_bytes().startswith(GZIP):
            raise ValueError(
                f"{self.path} would be the data's file again with this covariance inside, so "
                "`data` must be one SACC, twopoint or lsstypes file, unpacked. Give it, or write "
                "the matrix alone: `--matrix covariance -o NAME.npy`."
            )
        if self.path.suffix.lower() not in (endings := _ENDINGS[kind]):
            raise ValueError(
                f"{source} is in the {kind} format, which cannot be {self.path.suffix}. Name the "
                f"output {endings[0]}."
            )
        if measurement.columns is None:
            raise ValueError(
                f"The bins were joined, so they are no longer those of {source}. Leave out "
                "`rebin` (or set it to 1), or write the matrix alone with `--matrix covariance`."
            )
        return source, kind, measurement.columns


def _order(bins: Bins) -> str:
    """Name the first three segments and the last, each with its first and last bin."""
    runs = np.split(np.arange(len(bins)), np.flatnonzero(bins.segment[1:] != bins.segment[:-1]) + 1)
    named = [f"{len(run)} bins from {bins.label(run[0])} to {bins.label(run[-1])}" for run in runs]
    if len(named) > 4:
        named[3:-1] = [f"{len(runs) - 4} more segments"]
    return "; then ".join(named)
