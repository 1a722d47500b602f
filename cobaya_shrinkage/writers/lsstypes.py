"""An lsstypes file again, with another covariance. `readers/lsstypes.py` describes the layout.

The file is edited with h5py, so that whatever this package does not know of stays as it is.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cobaya_shrinkage.readers.contents import CORRECTED_MARK
from cobaya_shrinkage.readers.hdf5 import optional
from cobaya_shrinkage.support.arrays import Array, IntArray

Flags = NDArray[np.bool_]


def _texts(group: Any, name: str) -> list[str]:
    return np.ravel(group[name].asstr()[()]).tolist() if name in group and group[name].size else []


def _replace(group: Any, name: str, values: Any, dtype: Any = None) -> None:
    attributes, dtype = dict(group[name].attrs), dtype or group[name].dtype
    del group[name]
    group.create_dataset(name, data=values, dtype=dtype).attrs.update(attributes)


def _leaves(tree: Any, labels: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], int]]:
    """Yield each leaf's labels and size, in the order of the data vector."""
    if "labels_values" not in tree:
        yield labels, tree["value" if "value" in tree else _texts(tree, "values_names")[0]].size
    for label in _texts(tree, "labels_values"):
        yield from _leaves(tree[label], (*labels, label))


def _size(tree: Any) -> int:
    return sum(size for _, size in _leaves(tree))


def _cut(tree: Any, keep: Flags) -> None:
    """Keep some entries of a tree. A branch that loses all its entries is removed."""
    if keep.all():
        return
    if labels := _texts(tree, "labels_values"):
        parts = np.split(keep, np.cumsum([_size(tree[label]) for label in labels])[:-1])
        for label, part in zip(labels, parts, strict=True):
            if part.any():
                _cut(tree[label], part)
            else:
                del tree[label]
        # Each list of labels, such as their text and their `repr`, has one entry a child.
        for name in [name for name in tree if name.startswith("labels") and name != "labels_names"]:
            _replace(tree, name, tree[name][()][[part.any() for part in parts]])
        return
    if any(tree[name].shape != keep.shape for name in _texts(tree, "values_names") or ["value"]):
        raise ValueError(
            f"the cuts take a part of {tree.name}, which has several axes, and lsstypes could not "
            "hold the rest. Keep all of it or none, or write the matrix alone with `--matrix`."
        )
    for name in list(tree):
        if getattr(tree[name], "shape", ())[:1] == keep.shape and not name.endswith("_names"):
            _replace(tree, name, tree[name][()][keep])


def _copy(source: Any, target: Any) -> None:
    target.attrs.update(source.attrs)
    for name in source:
        source.copy(name, target)


def write(path: Path, source: Path, kept: IntArray, covariance: Array, mark: str) -> None:
    """Write `source` with the `kept` entries, in ascending order, and their `covariance`.

    A likelihood stays a likelihood, with its window. A bare measurement has no place for a matrix,
    so it becomes the observable of a covariance file.
    """
    h5py = optional("h5py")
    with h5py.File(source, "r") as old, h5py.File(path, "w", track_order=True) as new:
        likelihood = "observable" in old
        _copy(old, new if likelihood else new.create_group("observable", track_order=True))
        if "observable/_version" in new:
            new.move("observable/_version", "_version")
        if likelihood and "covariance" not in new:
            new.copy("observable", new.create_group("covariance", track_order=True))
        matrix = new["covariance"] if likelihood else new
        if "value" not in matrix:
            matrix["name"], matrix["value"] = "covariance_matrix", covariance

        observable = list(_leaves(new["observable"]))
        keep = np.isin(np.arange(_size(new["observable"])), kept)
        holders = [new, *(new[name] for name in ("window", "covariance") if name in new)]
        if any(list(_leaves(holder["observable"])) != observable for holder in holders):
            raise ValueError(
                "its window or covariance has other entries than its observable. Match them in "
                "lsstypes, or write the matrix alone with `--matrix`."
            )
        for holder in holders:
            _cut(holder["observable"], keep)
        if "window" in new and not keep.all():
            _replace(new["window"], "value", new["window/value"][()][keep])
        _replace(matrix, "value", covariance, float)
        matrix.attrs[CORRECTED_MARK] = mark
