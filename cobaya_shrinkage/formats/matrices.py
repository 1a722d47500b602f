"""What a file holds as a covariance, a window, or a list of values."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cobaya_shrinkage.formats import coordinates
from cobaya_shrinkage.formats.contents import CORRECTED_MARK, Contents, Vectors, counts, numbers
from cobaya_shrinkage.formats.names import meaning
from cobaya_shrinkage.formats.text import NUMBER
from cobaya_shrinkage.statistics import Bins
from cobaya_shrinkage.support.arrays import Array


def plain_numbers(contents: Contents) -> tuple[Array, list[str]]:
    """Return a table or a bare array as numbers, less any column of row labels, and its header."""
    if contents.bare is not None:
        return numbers("Its array", contents.bare), []
    names = [name for name in contents.named if meaning(name) != "ids"]
    senses = [meaning(name) for name in names]
    if len(senses) > 1 and senses[0] in ("skip", "bin") and senses.count(senses[0]) == 1:
        del names[0]
    table = np.column_stack([numbers(f"`{name}`", contents.named[name]) for name in names])
    header = [name.rstrip("'") for name in names]
    return table, [] if all(map(NUMBER.fullmatch, header)) else header


def matrix_in(contents: Contents, kinds: tuple[str, ...], statistic: str | None) -> Vectors:
    """Return a file's matrix, under the first of the names `kinds` that it has."""
    if contents.kind:
        return contents.part(kinds[-1])
    if contents.bare is not None or contents.table:
        return _bare_matrix(contents, "covariance" in kinds)
    senses = {n: sense for n, sense in contents.senses.items() if contents.named[n].ndim == 2}
    choices = ([n for n in senses if senses[n] == kind] for kind in (*kinds, "value", None))
    if len(found := next(filter(None, choices), [])) != 1:
        raise ValueError(
            f"it holds {', '.join(contents.named)}, but no matrix named `{kinds[0]}`. Rename it."
        )
    values, theory = numbers(f"`{found[0]}`", contents.named[found[0]]), None
    known = {s: contents.named[n] for s, n in coordinates.by_meaning(contents, statistic).items()}
    if "window_ells_out" in known:
        known["segment"] = known["window_ells_out"]
    if "window" in kinds and {"window_k", "window_ells"} <= known.keys():
        theory = theory_bins(known["window_k"], known["window_ells"], values.shape[1])
    stated = coordinates.among(known, statistic)
    rows = coordinates.laid_out(Vectors(values.T, one_mock_per="row"), stated)[1]
    rows = coordinates.placed(rows)[0] if rows and "x" in stated else rows
    return Vectors(values, rows, theory=theory)


def theory_bins(k: Any, ells: Any, size: int) -> Bins:
    """Return the bins of a window's columns."""
    axes = coordinates.among({"position": np.array(k), "segment": np.array(ells)}, None)
    bins = coordinates.laid_out(Vectors(np.empty((1, size)), one_mock_per="row"), axes)[1]
    if bins is None or not np.isfinite(bins.x).all():
        raise ValueError("its `window_k` must hold finite numbers.")
    return bins


def _bare_matrix(contents: Contents, is_covariance: bool) -> Vectors:
    mark = " ".join(contents.remarks[0].split()[1:4]) if contents.remarks else ""
    if mark == f"{CORRECTED_MARK} corrected precision":
        raise ValueError("it is a precision matrix. Write it again with `--matrix covariance`.")
    values, header = plain_numbers(contents)
    # Under the header `i j value`, `values` has lost the first index as a label of its rows.
    named = list(contents.named.values())
    whole = np.column_stack(named) if len(named) == 3 else contents.bare
    if is_covariance and whole is not None and (listed := _from_list(whole)) is not None:
        values, header = listed, []
    values = np.atleast_2d(values)
    if values.ndim != 2 or not values.size:
        raise ValueError(f"its array has the shape {values.shape}, and so is no matrix.")
    corrected = mark == f"{CORRECTED_MARK} corrected covariance"
    return Vectors(values, facts={"corrected": corrected}, header=() if corrected else header)


def _from_list(table: NDArray[Any]) -> Array | None:
    """Return the matrix that rows of ``i j value`` list, whole or by one triangle, if they do."""
    if table.dtype.kind not in "iuf" or table.shape[1:] != (3,) or np.array_equal(table, table.T):
        return None
    indices = table[:, :2]
    if not len(table) or (indices % 1 != 0).any() or indices.min() not in (0, 1):
        return None
    rows, columns = (indices - indices.min()).astype(int).T
    size = max(rows.max(), columns.max()) + 1
    pairs = np.unique(np.sort([rows, columns], axis=0), axis=1).shape[1]
    repeats = np.unique([rows, columns], axis=1).shape[1] < len(table)
    if repeats or pairs != math.comb(size + 1, 2):
        raise ValueError(
            f"it lists {len(table)} entries as `i j value`, but a covariance of {size} bins has "
            f"{size**2}, or {math.comb(size + 1, 2)} in one triangle. List each of them once."
        )
    matrix = np.empty((size, size))
    matrix[columns, rows] = table[:, 2]
    matrix[rows, columns] = table[:, 2]
    return matrix


def list_in(contents: Contents, option: str, senses: tuple[str, ...]) -> NDArray[Any]:
    """Return the list that an `option` asks of a file: its only one, or that with a meaning."""
    held = {s: contents.named[n] for s, n in coordinates.by_meaning(contents, None).items()}
    if contents.kind and (bins := contents.part("data").bins):
        held = bins.coordinates
    array = next((held[s] for s in senses if s in held), contents.named.get(option, contents.bare))
    if array is None:
        is_one = contents.table or len(contents.named) == 1
        array = np.column_stack([*contents.named.values()]) if is_one else np.empty(0)
    numbered = array.ndim == 2 and len(array) > 1 and array.shape[1] == 2
    if numbered and (counts(array[:, 0]) or counts(array[:, 0], 1)):
        is_flag = option == "mask" and np.isin(array[:, 1], (0, 1)).all()
        array = array[:, 1].astype(bool) if is_flag else array[:, 1]
    if array.squeeze().ndim > 1 or not array.size:
        raise ValueError(
            f"it must hold one row or one column, rows of `index value`, or an array named "
            f"`{option}`."
        )
    return array[array != option] if array.dtype.kind == "U" else array.ravel()
