"""DESI's HDF5 files, as lsstypes writes them: spectrum, window, covariance and likelihood.

An observable is a tree. A branch lists its children, in the order of the data vector, in
``labels_values``. A leaf has its coordinates, their edges, and ``value``, which is normalised and
has the shot noise, ``num_shotnoise / norm``, already subtracted. A window has one row for each
entry of its ``observable`` and one column for each of its ``theory``.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from cobaya_shrinkage.readers.axis import Axis
from cobaya_shrinkage.readers.contents import CORRECTED_MARK, Described, Matrix, Vectors
from cobaya_shrinkage.readers.hdf5 import ATTRIBUTES, Group
from cobaya_shrinkage.readers.names import BAO, BAO_ENTRIES, SPECTRUM
from cobaya_shrinkage.support.arrays import Array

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


@dataclass(frozen=True, eq=False)
class _Leaf:
    """A leaf, the labels on the way to it, and those labels and the attributes by name."""

    group: Group
    path: tuple[str, ...]
    about: dict[str, Any]

    @property
    def value(self) -> Array:
        name = "value" if "value" in self.group else _texts(self.group["values_names"])[0]
        return np.ravel(self.group[name]).real


def recognises(root: Group) -> bool:
    """Say whether an HDF5 file was written by lsstypes."""
    return "name" in root and any(key in root for key in ("observable", "labels_values", "value"))


def _texts(dataset: Any) -> list[str]:
    return np.ravel(dataset).tolist()


def _kind(group: Group) -> str:
    # Older files spell the type without underscores.
    return _texts(group["name"])[0].replace("_", "")


def _leaves(group: Group, about: dict[str, Any], path: tuple[str, ...] = ()) -> Iterator[_Leaf]:
    about = about | group[ATTRIBUTES]
    if "labels_values" not in group:
        yield _Leaf(group, path, about)
        return
    if _kind(group).startswith("count2") and "poles" not in _kind(group):
        raise ValueError("it holds pair counts. Project them onto multipoles in lsstypes first.")
    # A child with several labels joins them, as ``2-0`` for ``ells-wa_orders``.
    names = _texts(group.get("labels_names", "ells"))[0].split("-")
    for label in _texts(group["labels_values"]):
        own = dict(zip(names, label.split("-", len(names) - 1), strict=False))
        yield from _leaves(group[label], about | own, (*path, label))


def _entries(leaf: _Leaf) -> Axis:
    group, size, name = leaf.group, leaf.value.size, "/".join(leaf.path)
    found: dict[str, Any] = {"segment": name, "label": name}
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
    for attribute in _COORDINATES.keys() & leaf.about.keys():
        stated = np.ravel(leaf.about[attribute])
        if stated.dtype.kind in "iuf" and stated.size in (1, size):
            found[_COORDINATES[attribute]] = np.broadcast_to(stated, size).astype(float)

    ell = str(np.squeeze(group.get("meta", {}).get("ell", leaf.about.get("ells"))))
    # A term of the wide-angle expansion is no multipole of the spectrum itself.
    if _kind(group) in _STATISTICS and ell.isdecimal() and leaf.about.get("wa_orders", "0") == "0":
        found |= {"statistic": _STATISTICS[_kind(group)], "ell": int(ell)}
        if ell == "0" and "num_shotnoise" in group:
            found["shot_noise"] = np.nanmean((group["num_shotnoise"] / group["norm"]).real)
    elif leaf.path[-1:] and leaf.path[-1] in BAO_ENTRIES:
        found |= {"statistic": BAO, "label": leaf.path[-1]}
    return Axis.blank(size).having(**found, block="/".join(leaf.path[:-1]))


def _vector(tree: Group, about: dict[str, Any]) -> Vectors:
    leaves = list(_leaves(tree, about))
    values = np.concatenate([leaf.value for leaf in leaves])
    return Vectors(values[None], Axis.join([_entries(leaf) for leaf in leaves]))


def _matrix(group: Group) -> Matrix:
    sides = [group["observable"], group["theory" if "theory" in group else "observable"]]
    rows, columns = (Axis.join([_entries(leaf) for leaf in _leaves(side, {})]) for side in sides)
    if group["value"].shape != (shape := (len(rows), len(columns))):
        raise ValueError(f"its matrix has the shape {group['value'].shape}, but its axes {shape}.")
    return Matrix(group["value"].real, rows, columns, corrected=CORRECTED_MARK in group[ATTRIBUTES])


def read(root: Group) -> Described:
    """Return an observable, a matrix, or a likelihood's observable with its matrices."""
    kind, described = _kind(root), f"an lsstypes {_texts(root['name'])[0]}"
    if kind.endswith("matrix"):
        return Described(described, matrices={kind.removesuffix("matrix"): _matrix(root)})
    if kind != "gaussianlikelihood":
        return Described(described, _vector(root, {}))
    matrices = {part: _matrix(root[part]) for part in root.keys() & {"window", "covariance"}}
    return Described(described, _vector(root["observable"], root[ATTRIBUTES]), matrices)
