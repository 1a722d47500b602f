"""The one way from options to a `Measurement`: read the files, cut the bins, and match the rest."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cobaya_shrinkage.formats import registry
from cobaya_shrinkage.formats.contents import Said
from cobaya_shrinkage.formats.disk import find_one, reading
from cobaya_shrinkage.formats.names import SPECTRUM
from cobaya_shrinkage.formats.vectors import measurement_in
from cobaya_shrinkage.measurement import covariances, pairing, power_spectrum, whole
from cobaya_shrinkage.measurement.measurement import Measurement
from cobaya_shrinkage.measurement.opening import SETS, Inputs
from cobaya_shrinkage.measurement.options import READ_OPTIONS, AnyFiles, Files
from cobaya_shrinkage.statistics import Bins
from cobaya_shrinkage.support import validation
from cobaya_shrinkage.support.arrays import Array, IntArray
from cobaya_shrinkage.support.linalg import with_added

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

    data = cuts.means(1)(cuts.raw["value"])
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
        covariances.note_replacement(cuts, found["mocks"])
    if "covariance" in inputs.matrices:
        found["covariance_n_mocks"] = covariances.mock_count(inputs, *inputs.matrices["covariance"])
    for option in sorted(inputs.matrices.keys() - {"window"}):
        found[option] = covariances.on_bins(cuts, option, *inputs.matrices[option])
    added = found.get("templates_added")
    for name in files.covariance_add or ():
        matrix = inputs.matrix("covariance_add", name)
        added = with_added(covariances.on_bins(cuts, "covariance_add", name, matrix), added)
    return Measurement(
        data,
        **found,
        added=added,
        columns=cuts.bins["place"] if cuts.factor == 1 else None,
        places=cuts.kept,
        hashes=inputs.hashes,
        reading=inputs.reading,
        notes=tuple(dict.fromkeys(inputs.notes)),
        warnings=tuple(dict.fromkeys(inputs.warnings)),
    )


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
    for name in options:
        if name.startswith(
            ("covariance", "approximate", "exclude_approx", "target", "mocks", "models")
        ):
            raise ValueError(f"`{name}` does not describe these mocks. Give it to `estimate`.")
        validation.choice("option", name, READ_OPTIONS)
    given: dict[str, Any] = {"mocks": source, **options}
    found = load(AnyFiles(**given))
    assert found.mocks is not None
    assert found.mock_ids is not None
    return Mocks(found.mocks, found.bins, found.mock_ids, (*found.notes, *found.warnings))


def read_curve(name: str, folder: Path | None) -> tuple[Array, Array, str]:
    """Return a tabulated linear spectrum: k in h/Mpc, P in (Mpc/h)³, and the file's SHA-256."""
    file = find_one(name, folder)
    with reading(file.path):
        curve = measurement_in(registry.read(file), Said(statistic=SPECTRUM))
        if curve.bins is None or not curve.bins.is_located or len(curve.bins.segments) > 1:
            raise ValueError("it must have two columns: k in h/Mpc, and P in (Mpc/h)³.")
    return curve.bins.x, curve.values[0], file.digest
