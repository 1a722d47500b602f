"""DESI's HDF5 files, as lsstypes writes them: spectrum, window, covariance and likelihood.

An observable is a tree. A branch lists its children, in the order of the data vector, in
``labels_values``. A leaf has its coordinates, their edges, and ``value``, which is normalised and
has the shot noise, ``num_shotnoise / norm``, already subtracted. A window has one row for each
entry of its ``observable`` and one column for each of its ``theory``.
"""

from pathlib import Path
from typing import Any

import numpy as np

from cobaya_shrinkage.formats.contents import CORRECTED_MARK, Contents, Vectors
from cobaya_shrinkage.formats.hdf5 import ATTRIBUTES, Group, load, optional
from cobaya_shrinkage.formats.names import BAO, BAO_ENTRIES, SPECTRUM
from cobaya_shrinkage.statistics import Bins
from cobaya_shrinkage.support.arrays import Array, Flags, IntArray

_STATISTICS = {
    "mesh2spectrumpole": SPECTRUM,
    "count2correlationpole": "correlation_multipoles",
    "mesh2correlationpole": "correlation_multipoles",
    "mesh3spectrumpole": "bispectrum",
}
# The attributes that become coordinates. A leaf inherits those of the branches above it.
_COORDINATES = {
    "zeff": "z",
    "DH_over_rd_fid": "dh_over_rd",
    "DM_over_rd_fid": "dm_over_rd",
    "DV_over_rd_fid": "dv_over_rd",
    "DH_over_DM_fid": "dh_over_dm",
    "prior_variance": "prior_variance",
}


def _texts(dataset: Any) -> list[str]:
    return np.ravel(dataset).astype(str).tolist()


def _kind(group: Group) -> str:
    # Older files spell the type without underscores.
    return _texts(group["name"])[0].replace("_", "")


def _bins(group: Group, about: dict[str, Any], path: tuple[str, ...] = ()) -> Bins:
    """Return a tree's entries, each with its ``value``.

    `path` has the labels on the way to it, and `about` those and the attributes by name.
    """
    about = about | group[ATTRIBUTES]
    if "labels_values" not in group:
        return _leaf(group, about, path)
    if _kind(group).startswith("count2") and "poles" not in _kind(group):
        raise ValueError("it holds pair counts. Project them onto multipoles in lsstypes first.")
    # A child with several labels joins them, as ``2-0`` for ``ells-wa_orders``.
    names = _texts(group.get("labels_names", "ells"))[0].split("-")
    branches = []
    for label in _texts(group["labels_values"]):
        own = dict(zip(names, label.split("-", len(names) - 1), strict=False))
        branches.append(_bins(group[label], about | own, (*path, label)))
    return Bins.join(branches)


def _leaf(group: Group, about: dict[str, Any], path: tuple[str, ...]) -> Bins:
    value = np.ravel(group["value" if "value" in group else _texts(group["values_names"])[0]]).real
    size, name = value.size, "/".join(path)
    found: dict[str, Any] = {"segment": name, "label": name, "value": value}
    coordinates = _texts(group.get("coords_names", []))
    if len(coordinates) == 1 and group[coordinates[0]].shape == (size,):
        found |= {"x": group[coordinates[0]], "edges": group.get(f"{coordinates[0]}_edges")}
        if found["edges"] is not None:
            found["x"] = np.where(np.isnan(found["x"]), found["edges"].mean(axis=1), found["x"])
    elif len(coordinates) == 1 and group[coordinates[0]].shape == (size, 3):
        found["triangles"] = group[coordinates[0]]
    # lsstypes fills in ones where it was given no counts.
    if "nmodes" in group and (group["nmodes"] != 1).any():
        found["n_modes"] = np.ravel(group["nmodes"])
    for attribute in _COORDINATES.keys() & about.keys():
        stated = np.ravel(about[attribute])
        if stated.dtype.kind in "iuf" and stated.size in (1, size):
            found[_COORDINATES[attribute]] = np.broadcast_to(stated, size).astype(float)

    ell = str(np.squeeze(group.get("meta", {}).get("ell", about.get("ells"))))
    # A term of the wide-angle expansion is no multipole of the spectrum itself.
    if _kind(group) in _STATISTICS and ell.isdecimal() and about.get("wa_orders", "0") == "0":
        found |= {"statistic": _STATISTICS[_kind(group)], "ell": int(ell)}
        if ell == "0" and "num_shotnoise" in group:
            found["shot_noise"] = np.nanmean((group["num_shotnoise"] / group["norm"]).real)
    elif path[-1:] and path[-1] in BAO_ENTRIES:
        found |= {"statistic": BAO, "label": path[-1]}
    return Bins.blank(size).having(**found, block="/".join(path[:-1]))


def _part(group: Group, about: dict[str, Any]) -> Vectors:
    """Return a matrix with its axes, or an observable."""
    bins = _bins(group.get("observable", group), about)
    if not _kind(group).endswith("matrix"):
        return Vectors(bins["value"][None], bins.having(value=None))
    theory = _bins(group["theory"], {}) if "theory" in group else bins
    if group["value"].shape != (shape := (len(bins), len(theory))):
        raise ValueError(f"its matrix has the shape {group['value'].shape}, but its axes {shape}.")
    facts = {"corrected": CORRECTED_MARK in group[ATTRIBUTES]}
    return Vectors(group["value"].real, bins.having(value=None), facts, theory)


def read(root: Group) -> Contents:
    """Return an observable, a matrix, or a likelihood's observable with its matrices."""
    if (kind := _kind(root)).endswith("matrix"):
        parts = {kind.removesuffix("matrix"): _part(root, {})}
    else:
        matrices = root.keys() & {"window", "covariance"} if "observable" in root else ()
        parts = {part: _part(root[part], {}) for part in matrices}
        parts["data"] = _part(root, root[ATTRIBUTES])
    return Contents(kind=f"an lsstypes {_texts(root['name'])[0]}", parts=parts)


def _replace(group: Any, name: str, values: Any, dtype: Any = None) -> None:
    attributes, dtype = dict(group[name].attrs), dtype or group[name].dtype
    del group[name]
    group.create_dataset(name, data=values, dtype=dtype).attrs.update(attributes)


def _cut(tree: Any, loaded: Group, keep: Flags) -> None:
    """Keep some entries of a tree that is `loaded`. A branch that loses all is removed."""
    if keep.all():
        return
    if labels := _texts(loaded.get("labels_values", [])):
        sizes = [len(_bins(loaded[label], {})) for label in labels]
        parts = np.split(keep, np.cumsum(sizes)[:-1])
        for label, part in zip(labels, parts, strict=True):
            if part.any():
                _cut(tree[label], loaded[label], part)
            else:
                del tree[label]
        keep = np.array([part.any() for part in parts])
    elif any(
        loaded[name].shape != keep.shape for name in _texts(loaded.get("values_names", "value"))
    ):
        raise ValueError(
            f"the cuts take a part of {tree.name}, which has several axes, and lsstypes could not "
            "hold the rest. Keep all of it or none, or write the matrix alone with `--matrix`."
        )
    # Each list has one item an entry, or in a branch one a child, as its labels' `repr` do.
    for name in list(tree):
        if getattr(tree[name], "shape", ())[:1] == keep.shape and not name.endswith("_names"):
            _replace(tree, name, tree[name][()][keep])


def write(path: Path, source: Path, kept: IntArray, covariance: Array, mark: str) -> None:
    """Write `source` with the `kept` entries, in ascending order, and their `covariance`.

    The file is edited with h5py, so that whatever this package does not know of stays as it is. A
    likelihood stays a likelihood, with its window. A bare measurement has no place for a matrix,
    so it becomes the observable of a covariance file.
    """
    h5py, root = optional("h5py"), load(source.read_bytes())
    likelihood, observable = "observable" in root, root.get("observable", root)
    others = [root[name]["observable"] for name in root.keys() & {"window", "covariance"}]
    entries = _bins(observable, {}).segment
    if not all(np.array_equal(_bins(other, {}).segment, entries) for other in others):
        raise ValueError(
            "its window or covariance has other entries than its observable. Match them in "
            "lsstypes, or write the matrix alone with `--matrix`."
        )
    keep = np.isin(np.arange(entries.size), kept)
    with h5py.File(source, "r") as old, h5py.File(path, "w", track_order=True) as new:
        copy = new if likelihood else new.create_group("observable", track_order=True)
        copy.attrs.update(old.attrs)
        for name in old:
            old.copy(name, copy)
        if "observable/_version" in new:
            new.move("observable/_version", "_version")
        if likelihood and "covariance" not in new:
            new.copy("observable", new.create_group("covariance", track_order=True))
        matrix = new["covariance"] if likelihood else new
        if "value" not in matrix:
            matrix["name"], matrix["value"] = "covariance_matrix", covariance
        for holder in (new, *(new[name] for name in ("window", "covariance") if name in new)):
            _cut(holder["observable"], observable, keep)
        if "window" in new and not keep.all():
            _replace(new["window"], "value", new["window/value"][()][keep])
        _replace(matrix, "value", covariance, float)
        matrix.attrs[CORRECTED_MARK] = mark
