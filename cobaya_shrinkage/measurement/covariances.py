"""The covariance files: the one given in place of mocks, the target, and those to be added."""

import math
from contextlib import suppress

import numpy as np

from cobaya_shrinkage.formats.contents import Matrix, Vectors
from cobaya_shrinkage.measurement.alignment import aligned, locate
from cobaya_shrinkage.measurement.opening import Inputs, about
from cobaya_shrinkage.measurement.selection import Selection
from cobaya_shrinkage.support.arrays import Array
from cobaya_shrinkage.support.linalg import symmetric


def mock_count(inputs: Inputs, name: str, matrix: Matrix) -> float:
    """Return the number of mocks behind a covariance, which the user or the file must give."""
    count = inputs.files.covariance_n_mocks
    if matrix.corrected:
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


def on_bins(cuts: Selection, option: str, name: str, matrix: Matrix) -> Array:
    """Return a covariance on the kept bins. It is cut before anything inverts it."""
    with about(option):
        if len(set(shape := matrix.values.shape)) > 1:
            raise ValueError(f"{name} must be a square matrix, but its shape is {shape}.")
        rows = Vectors(matrix.values, matrix.rows, headings=matrix.headings, by_row=True)
        project = aligned(cuts, option, name, rows)[1]
        cut = project(project(matrix.values).T).T
        for place in np.flatnonzero(np.diag(cut) < 0):
            raise ValueError(f"{name} has a negative variance for {cuts.bins.label(place)}.")
        even = symmetric(cut, len(cut), name, cuts.bins.label)
        if (np.abs(cut - even) > 1e-4 * np.sqrt(np.outer(np.diag(cut), np.diag(cut)))).any():
            cuts.inputs.note(option, f"{name} is slightly asymmetric, and is made symmetric")
        return even


def note_replacement(cuts: Selection, mocks: Array) -> None:
    """Log that mocks replace a covariance in the data's file, and how the errors compare."""
    inputs, matrix = cuts.inputs, cuts.inputs.carried().get("covariance")
    if matrix is None or matrix.rows is None:
        return
    note = f"they replace the covariance in {inputs.name}, with any systematics that it holds"
    # The matrix is not in use, so its faults neither stop the run nor reach the log.
    with suppress(ValueError, FloatingPointError), np.errstate(all="raise"):
        project = locate(cuts, matrix.rows, inputs.name, [])
        ratio = mocks.std(axis=0, ddof=1) / np.sqrt(np.diag(project(project(matrix.values).T)))
        note += (
            f". Their errors are {np.median(ratio):.2f} times its errors in the median bin "
            f"({ratio.min():.2f} to {ratio.max():.2f}). `covariance_add` adds systematics back"
        )
    inputs.note("mocks", note)
