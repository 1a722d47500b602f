"""The one way from options to a `Measurement`: read the files, cut the bins, and match the rest."""

import math
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from cobaya_shrinkage.formats.contents import Vectors
from cobaya_shrinkage.measurement import pairing, power_spectrum, whole
from cobaya_shrinkage.measurement.alignment import aligned, locate
from cobaya_shrinkage.measurement.measurement import Measurement
from cobaya_shrinkage.measurement.opening import SETS, Inputs, about
from cobaya_shrinkage.measurement.options import READ_OPTIONS, AnyFiles, Files, MultipoleFiles
from cobaya_shrinkage.measurement.selection import Selection
from cobaya_shrinkage.statistics import Bins
from cobaya_shrinkage.support import validation
from cobaya_shrinkage.support.arrays import Array, IntArray
from cobaya_shrinkage.support.linalg import symmetric, with_added

MockFiles = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | Array


def load(files: Files, exported: bool = False) -> Measurement:
    """Read, match, rebin, cut and check the files of a measurement.

    Parameters
    ----------
    files : MultipoleFiles, VectorFiles or AnyFiles
        The first are sorted by (ℓ, k), followed by any BAO entries, and get a `Window`. The others
        keep the order of their files. The last have no model, and need no data: the mocks' mean
        stands in.
    exported : bool
        Whether the caller has the covariance from elsewhere, so that one inside the data's file is
        not wanted.
    """
    inputs = Inputs(files)
    if files.data is None and (inputs.for_model or files.mocks is None):
        raise ValueError("`data` is not set. Give the file that holds the measurement.")
    inputs.read(exported)
    if files.data is None:
        whole.stand_in(inputs)
    cuts, found = (power_spectrum if inputs.is_spectrum else whole).select(inputs)

    data = cuts.level(1)[1](cuts.raw["value"])
    for place in np.flatnonzero(~np.isfinite(data)):
        raise ValueError(
            f"`data`: {inputs.name} has {data[place]} (NaN or infinite) for "
            f"{cuts.bins.label(place)}. Correct it, or cut that bin.{inputs.reading}"
        )
    for option in inputs.sets:
        found[option], found[SETS[option]] = pairing.gather(option, cuts, data)
    if "mocks" in found and files.data is None:
        data = found["mocks"].mean(axis=0)
    elif "mocks" in found:
        inputs.warnings += pairing.offset_warnings(found["mocks"], data, cuts.bins)
        _note_replacement(cuts, found["mocks"])
    if "covariance" in inputs.matrices:
        found["covariance_n_mocks"] = _mock_count(inputs, inputs.matrices["covariance"])
    for option in sorted(inputs.matrices.keys() - {"window"}):
        found[option] = _on_bins(cuts, option, inputs.matrices[option])
    added = found.get("templates_added")
    for name in files.covariance_add or ():
        matrix = inputs.vectors("covariance_add", name)
        added = with_added(_on_bins(cuts, "covariance_add", matrix), added)
    return Measurement(
        data,
        **found,
        added=added,
        file=inputs.file,
        columns=cuts.bins["place"] if cuts.factor == 1 else None,
        places=cuts.kept,
        hashes=inputs.hashes,
        reading=inputs.reading,
        notes=tuple(dict.fromkeys(inputs.notes)),
        warnings=tuple(dict.fromkeys(inputs.warnings)),
    )


def _mock_count(inputs: Inputs, matrix: Vectors) -> float:
    """Return the number of mocks behind a covariance, which the user or the file must give."""
    name, count = matrix.source, inputs.files.covariance_n_mocks
    if matrix.facts.get("corrected"):
        if count is not None and math.isfinite(count):
            raise ValueError(
                f"The covariance in {name} is marked as holding every correction, so "
                f"`covariance_n_mocks: {count:g}` would correct it twice. Remove that line."
            )
        inputs.note("covariance", f"{name} is marked as corrected, and is used as given")
        return math.inf
    if count is None:
        raise ValueError(
            f"The covariance in {name} needs `covariance_n_mocks`. For a plain sample covariance, "
            "give the number of mocks behind it. Give `.inf` for an analytic matrix, or for one "
            "that is already corrected, as those of DESI's released likelihood files are: it is "
            "then used as given."
        )
    return count


def _on_bins(cuts: Selection, option: str, matrix: Vectors) -> Array:
    """Return a covariance on the kept bins. It is cut before anything inverts it."""
    name = matrix.source
    with about(option):
        if len(set(shape := matrix.values.shape)) > 1:
            raise ValueError(f"{name} must be a square matrix, but its shape is {shape}.")
        project = aligned(cuts, option, replace(matrix, by_row=True))[1]
        cut = project(project(matrix.values).T).T
        for place in np.flatnonzero(np.diag(cut) < 0):
            raise ValueError(f"{name} has a negative variance for {cuts.bins.label(place)}.")
        even = symmetric(cut, len(cut), name, cuts.bins.label)
        if (np.abs(cut - even) > 1e-4 * np.sqrt(np.outer(np.diag(cut), np.diag(cut)))).any():
            cuts.inputs.note(option, f"{name} is slightly asymmetric, and is made symmetric")
        return even


def _note_replacement(cuts: Selection, mocks: Array) -> None:
    """Log that mocks replace a covariance in the data's file, and how the errors compare."""
    inputs, matrix = cuts.inputs, cuts.inputs.carried.get("covariance")
    if matrix is None or matrix.bins is None:
        return
    note = f"they replace the covariance in {inputs.name}, with any systematics that it holds"
    # The matrix is not in use, so its faults neither stop the run nor reach the log.
    with suppress(ValueError, FloatingPointError), np.errstate(all="raise"):
        project = locate(cuts, matrix.bins, inputs.name, [])
        ratio = mocks.std(axis=0, ddof=1) / np.sqrt(np.diag(project(project(matrix.values).T)))
        note += (
            f". Their errors are {np.median(ratio):.2f} times its errors in the median bin "
            f"({ratio.min():.2f} to {ratio.max():.2f}). `covariance_add` adds systematics back"
        )
    inputs.note("mocks", note)


@dataclass(frozen=True, eq=False)
class Mocks:
    """A set of mocks, as `read_mocks` returns it.

    Attributes
    ----------
    values : ndarray, shape (n, d)
        One mock a row, in the order of their numbers.
    bins : Bins
    ids : ndarray, shape (n,)
        The mocks' numbers.
    notes : tuple of str
        How the files were read.
    """

    values: Array
    bins: Bins
    ids: IntArray
    notes: tuple[str, ...]


def read_mocks(source: MockFiles | Mapping[str, MockFiles], **options: Any) -> Mocks:
    """Read a set of mocks, in any format that the option `mocks` takes.

    Parameters
    ----------
    source : path, list, array or mapping
        An array or its file, a folder, a glob, an archive, or a list of files. A mapping from
        names to any of them joins several statistics, and pairs their mocks by number.
    **options
        The YAML options that describe files, choose mocks or cut bins, such as `columns`,
        `statistic`, `n_mocks`, `xmax`, or `ells`, `kmax` and `rebin` for P(k). No bin is cut
        unless they ask. With `data`, the mocks are brought to that file's bins and order.
    """
    others = ("covariance", "approximate", "exclude_approx", "target", "mocks", "models")
    for name in options:
        if name.startswith(others):
            raise ValueError(f"`{name}` does not describe these mocks. Give it to `estimate`.")
        validation.choice("option", name, READ_OPTIONS)
    given: dict[str, Any] = {"mocks": source, **options}
    found = load(AnyFiles(**given))
    assert found.mocks is not None
    assert found.mock_ids is not None
    return Mocks(found.mocks, found.bins, found.mock_ids, (*found.notes, *found.warnings))


def read_curve(name: str, folder: Path | None) -> tuple[Array, Array, str]:
    """Return a tabulated linear spectrum: k in h/Mpc, P in (Mpc/h)³, and the file's SHA-256."""
    inputs = Inputs(MultipoleFiles(path=str(folder or ".")))
    curve = inputs.vectors("power_spectrum", name)
    if curve.bins is None or not curve.bins.is_located or len(curve.bins.segments) > 1:
        raise ValueError(f"{name} must have two columns: k in h/Mpc, and P in (Mpc/h)³.")
    return curve.bins.x, curve.values[0], inputs.hashes["power_spectrum"]
