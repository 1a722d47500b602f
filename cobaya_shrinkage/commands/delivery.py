"""What `estimate` and `export` write: the stored estimate, a bare matrix, or the data's file."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cobaya_shrinkage._version import __version__
from cobaya_shrinkage.analysis.analysis import Analysis
from cobaya_shrinkage.estimators import stored
from cobaya_shrinkage.estimators.result import Estimate
from cobaya_shrinkage.estimators.stored import as_json
from cobaya_shrinkage.estimators.table import DEFAULT_ESTIMATOR
from cobaya_shrinkage.formats import fits, hdf5, lsstypes, sacc, text, twopoint
from cobaya_shrinkage.measurement.measurement import Measurement
from cobaya_shrinkage.statistics import Bins
from cobaya_shrinkage.support import validation
from cobaya_shrinkage.support.arrays import Array
from cobaya_shrinkage.support.files import replacing

MATRICES = ("covariance", "precision")
_FITS, _HDF5 = (".fits", ".fit", ".sacc"), (".h5", ".hdf5", ".hdf")
_ENDINGS = {"sacc": _FITS + _HDF5, "twopoint": _FITS, "lsstypes": _HDF5}


@dataclass(frozen=True)
class Report:
    """The files that a command wrote, what it chose, and what the user should look into."""

    paths: list[Path]
    notes: list[str]
    warnings: list[str]

    def __str__(self) -> str:
        warnings = [f"Warning: {line}" for line in self.warnings]
        return "\n".join([*self.notes, *warnings, *(f"Wrote {path}." for path in self.paths)])


@dataclass(frozen=True)
class Delivery:
    """An output file whose name and kind agree.

    Attributes
    ----------
    path : Path
    matrix : str or None
        "covariance" or "precision", for that matrix alone.
    """

    path: Path
    matrix: str | None = None

    def __post_init__(self) -> None:
        if self.matrix is not None:
            validation.choice("matrix", self.matrix, MATRICES)
        ending = self.path.suffix.lower()
        if self.is_data_file and self.matrix == "precision":
            raise ValueError(
                f"A {ending} file is the data's file again, which holds a covariance. Leave out "
                "`--matrix precision`, or name the file .npy or .txt."
            )
        if ending == ".npy" and not self.matrix:
            raise ValueError(
                "A .npy file holds one matrix. Say which, with `--matrix covariance` or "
                "`--matrix precision`, or name the file .npz for the whole estimate."
            )
        if self.matrix and ending in (".npz", ".csv", ".gz", ".pkl", ".json"):
            raise ValueError(f"A bare matrix cannot be a {ending} file. Name it .npy, or .txt.")
        if not self.matrix and not self.is_data_file:
            stored.check_name(self.path)

    @property
    def is_data_file(self) -> bool:
        """Whether it is the user's data file again."""
        return self.path.suffix.lower() in (*_FITS, *_HDF5)

    def describe(self, analysis: Analysis, record: Estimate) -> list[str]:
        """Return the lines that say what was chosen, and what the file holds."""
        if not self.matrix and not self.is_data_file:
            whole = "The file holds the whole estimate. For one matrix alone, give `--matrix`."
            return [*analysis.describe(record.origin["n_parameters"]), whole]
        lines = analysis.describe(None)
        if analysis.measurement.templates_added is not None:
            lines.append("The window's template columns are not in the matrix: marginalise them.")
        order = "the data file's" if self.is_data_file else _order(analysis.measurement.bins)
        return [
            *lines,
            f"The order of the bins is {order}.",
            f"Every correction is inside the {self.matrix or 'covariance'} "
            f"({analysis.estimate.form('gaussian').note}): use it in a plain Gaussian, and switch "
            "off the other code's own.",
        ]

    def write(self, fit: Estimate, measurement: Measurement) -> list[str]:
        """Write the file, and return warnings about its use."""
        if not self.matrix and not self.is_data_file:
            fit.save(self.path)
            return []
        about = {"corrected": True, "estimator": fit.estimator, "version": __version__}
        about |= {"n_mocks": None if fit.noise == "none" else fit.n_mocks}
        matrix = fit.precision if self.matrix == "precision" else fit.corrected_covariance
        if self.is_data_file:
            self._write_into(fit.origin["options"], measurement, matrix, as_json(about))
        elif self.path.suffix.lower() == ".npy":
            with replacing(self.path) as draft, draft.open("wb") as file:
                np.save(file, matrix)
        else:
            notes = [as_json(about), "Use it in a plain Gaussian, with no Hartlap or other factor."]
            notes.append(f"The order is {_order(measurement.bins)}.")
            with replacing(self.path) as draft:
                text.write(draft, matrix, str(self.matrix), notes)
        if fit.estimator == DEFAULT_ESTIMATOR or fit.noise == "none":
            return []
        return [
            f"Other codes put this matrix into a plain Gaussian, where the error bars of "
            f"`{fit.estimator}` are not honest unless the mocks far outnumber the bins. Only "
            f"`{DEFAULT_ESTIMATOR}` is calibrated for that."
        ]

    def _write_into(
        self, options: Mapping[str, Any], measurement: Measurement, covariance: Array, mark: str
    ) -> None:
        source, kind = self.source(options)
        if measurement.columns is None:
            raise ValueError(
                f"The bins were joined, so they are no longer those of {source}. Leave out "
                "`rebin` (or set it to 1), or write the matrix alone with `--matrix covariance`."
            )
        order = np.argsort(measurement.columns)
        content = measurement.columns[order], covariance[np.ix_(order, order)], mark
        with replacing(self.path) as draft:
            try:
                if kind == "sacc":
                    return sacc.write(draft, source, *content, self.path.suffix.lower() in _FITS)
                return (twopoint if kind == "twopoint" else lsstypes).write(draft, source, *content)
            except ValueError as error:
                raise ValueError(f"{source} cannot be written again: {error}") from None

    def source(self, options: Mapping[str, Any]) -> tuple[Path, str]:
        """Return the data's file, and its format."""
        data, kind = options.get("data"), None
        source = Path(options.get("path") or "").expanduser()
        if isinstance(data, str | os.PathLike):
            source = source / Path(data).expanduser()
            kind = _kind(source) if source.is_file() else None
        if kind is None:
            raise ValueError(
                f"{self.path} would be the data's file again with this covariance inside, so "
                "`data` must be one SACC, twopoint or lsstypes file. Give it, or write the matrix "
                "alone: `--matrix covariance -o NAME.npy`."
            )
        if self.path.suffix.lower() not in (endings := _ENDINGS[kind]):
            raise ValueError(
                f"{source} is in the {kind} format, which cannot be {self.path.suffix}. Name the "
                f"output {endings[0]}."
            )
        return source, kind


def _order(bins: Bins) -> str:
    """Name the first three segments and the last, each with its first and last bin."""
    runs = np.split(np.arange(len(bins)), np.flatnonzero(bins.segment[1:] != bins.segment[:-1]) + 1)
    named = [f"{len(run)} bins from {bins.label(run[0])} to {bins.label(run[-1])}" for run in runs]
    if len(named) > 4:
        named[3:-1] = [f"{len(runs) - 4} more segments"]
    return "; then ".join(named)


def _kind(path: Path) -> str | None:
    if not hdf5.recognises(path.name, raw := path.read_bytes()):
        if twopoint.recognises(path.name, raw):
            return "twopoint"
        return "sacc" if fits.recognises(path.name, raw) and b"SACC" in raw else None
    with hdf5.optional("h5py").File(path, "r") as file:
        return "sacc" if sacc.is_root(file) else "lsstypes" if "name" in file else None
