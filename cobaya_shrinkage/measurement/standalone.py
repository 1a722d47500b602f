"""Reading mocks for a covariance alone, with no model, and with or without the data."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from cobaya_shrinkage.measurement import loading
from cobaya_shrinkage.measurement.inputs import Inputs
from cobaya_shrinkage.measurement.loading import Loaded
from cobaya_shrinkage.measurement.measurement import Measurement
from cobaya_shrinkage.measurement.multipoles import measure_spectrum, spectrum_grid
from cobaya_shrinkage.measurement.options import (
    READ_OPTIONS,
    AnyFiles,
    Files,
    MultipoleFiles,
    VectorFiles,
)
from cobaya_shrinkage.measurement.vector import measure_vector
from cobaya_shrinkage.readers.axis import Axis
from cobaya_shrinkage.readers.columns import rises
from cobaya_shrinkage.readers.contents import Vectors
from cobaya_shrinkage.readers.coordinates import labelled
from cobaya_shrinkage.readers.names import BAO, BAO_ENTRIES, SPECTRUM
from cobaya_shrinkage.readers.orientation import orientations
from cobaya_shrinkage.statistics import Bins
from cobaya_shrinkage.support import validation
from cobaya_shrinkage.support.arrays import Array, IntArray

Source = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
# The first column of this many true mocks rises by chance once in 40,320 sets.
_TOO_MANY_TO_RISE = 8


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


def read_mocks(source: Source | Mapping[str, Source], **options: Any) -> Mocks:
    """Read a set of mocks, in any format that the option `mocks` takes.

    Parameters
    ----------
    source : path, list or mapping
        An array file, a folder, a glob, an archive, or a list of these. A mapping from names to
        any of them joins several statistics, and pairs their mocks by number.
    **options
        The YAML options that describe files, choose mocks or cut bins, such as `columns`,
        `statistic`, `n_mocks`, `xmax`, or `ells`, `kmax` and `rebin` for P(k). No bin is cut
        unless they ask. With `data`, the mocks are brought to that file's bins and order.
    """
    for name in options:
        if name.startswith(("covariance", "approximate", "exclude_approx", "target", "mocks")):
            raise ValueError(f"`{name}` does not describe these mocks. Give it to `estimate`.")
    found = read_measurement(mocks=source, **options)
    assert found.mocks is not None
    assert found.mock_ids is not None
    return Mocks(found.mocks, found.bins, found.mock_ids, (*found.notes, *found.warnings))


def read_measurement(**options: Any) -> Measurement:
    """Return `load_any` of the files that some of the `READ_OPTIONS` name."""
    for name in options:
        validation.choice("option", name, READ_OPTIONS)
    return load_any(AnyFiles(**options))


def load_any(files: AnyFiles, exported: bool = False, presumed: bool = False) -> Measurement:
    """Read the files of a covariance, in their own order. With no data, the mocks' mean stands in.

    Any option of `Multipoles` alone, such as `kmax`, says that the vector is a power spectrum.
    """
    spectrum, vector = (
        [f.name for f in fields(kind)[len(fields(Files)) :] if getattr(files, f.name) is not None]
        for kind in (MultipoleFiles, VectorFiles)
    )
    spectrum = [name for name in spectrum if name != "bao"]
    if spectrum and (clash := [name for name in vector if getattr(files, name) != SPECTRUM]):
        raise ValueError(
            f"`{spectrum[0]}` is for power-spectrum multipoles, and `{clash[0]}` for any "
            "statistic. Use `kmin`, `kmax` and `k`, or else `xmin`, `xmax` and `x`."
        )
    inputs = Inputs(files, SPECTRUM if spectrum else files.statistic, presumed)
    loaded = loading.read_files(inputs, exported, for_model=False)
    if files.data is None:
        # Other `Inputs` read them, so that a file of positions enters the hashes only once.
        positions = Inputs(files, None).array("k" if spectrum else "x")
        loaded = _with_stand_in(loaded, None if positions is None else positions.size)
    if not spectrum:
        return measure_vector(inputs, files, loaded, files.bao is not False)
    files = replace(files, bao=files.bao is not False)
    return measure_spectrum(inputs, loaded, *spectrum_grid(inputs, files, loaded, sort=False))


def _with_stand_in(loaded: Loaded, positions: int | None) -> Loaded:
    """Return the files with zeros for data, on the bins of the mocks or the covariance."""
    parts = dict(loaded.sets.get("mocks", {}))
    if not parts and "covariance" in loaded.matrices:
        matrix = loaded.matrices["covariance"][1]
        parts = {"": Vectors(np.zeros((1, len(matrix.values))), matrix.rows)}
    if not parts:
        raise ValueError("There is nothing to read. Give `mocks`, or `covariance`.")
    for name, mocks in parts.items():
        axis = mocks.axis or _bare_axis(mocks, positions if len(parts) == 1 else None, loaded.name)
        parts[name] = replace(mocks, values=np.zeros((1, len(axis))), axis=axis)
    return replace(loaded, data=parts)


def _bare_axis(mocks: Vectors, positions: int | None, name: str) -> Axis:
    """Return the bins of an array that states none: it has one mock a row, if that can be."""

    def fits(shape: tuple[int, ...]) -> bool:
        return positions is None or math.prod(shape) == positions or shape[-1] % positions == 0

    found = orientations(mocks.values, fits, None if mocks.ids is None else mocks.ids.size)
    if not found:
        raise ValueError(
            f"`mocks`: {name} has the shape {mocks.values.shape}. Give one row a mock, with a "
            "column for each position."
        )
    rows, _, shape = found[0]
    start, size = rows[:_TOO_MANY_TO_RISE, 0], rows.shape[1]
    # Fewer are enough if they rise in equal steps, which no noise does.
    is_even = len(start) > 3 and np.allclose(np.diff(start), start[1] - start[0], rtol=1e-6, atol=0)
    if rises(start) and (is_even or len(start) == _TOO_MANY_TO_RISE):
        raise ValueError(
            f"`mocks`: the first column of {name} rises, so it may hold positions or numbers, and "
            "no data. Name it in a header, or give `data`, whose length settles it."
        )
    axis = Axis.blank(size)
    if mocks.headings and set(mocks.headings) <= set(BAO_ENTRIES):
        return labelled(axis, np.array(mocks.headings)).having(statistic=BAO)
    return axis.having(segment=np.arange(size) // shape[1]) if shape[1:] else axis
