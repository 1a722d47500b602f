"""What a file holds as a covariance, a window, or a list of values."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cobaya_shrinkage.formats import coordinates
from cobaya_shrinkage.formats.contents import (
    CORRECTED_MARK,
    Contents,
    Matrix,
    counts,
    labels,
    numbers,
)
from cobaya_shrinkage.formats.header import NUMBER
from cobaya_shrinkage.formats.names import meaning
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
    headings = [name.rstrip("'") for name in names]
    return table, [] if all(map(NUMBER.fullmatch, headings)) else headings


def matrix_in(contents: Contents, kinds: tuple[str, ...], statistic: str | None) -> Matrix:
    """Return a file's matrix, under the first of the names `kinds` that it has."""
    if contents.kind:
        if kinds[-1] not in contents.matrices:
            raise ValueError(f"it is {contents.kind}, not a {kinds[-1]} matrix.")
        return contents.matrices[kinds[-1]]
    if contents.bare is not None or contents.table:
        return _bare_matrix(contents, "covariance" in kinds)
    names, position = coordinates.by_meaning(contents, statistic)
    known = {sense: contents.named[name] for sense, name in names.items()}
    choices = [[names[kind]] for kind in (*kinds, "value") if kind in names]
    choices.append([name for name in contents.named if meaning(name) is None])
    square = ([name for name in choice if contents.named[name].ndim == 2] for choice in choices)
    if len(found := next(filter(None, square), [])) != 1:
        raise ValueError(
            f"it holds {', '.join(contents.named)}, but no matrix named `{kinds[0]}`. Rename it."
        )
    values = numbers(f"`{found[0]}`", contents.named[found[0]])
    if "window_ells_out" in known:
        known["segment"] = known["window_ells_out"]
    stated, rows, theory = coordinates.among(known, position, statistic), None, None
    if "window" in kinds and {"window_k", "window_ells"} <= known.keys():
        theory = theory_bins(known["window_k"], known["window_ells"], values.shape[1])
    if any(coordinates.lengths(stated)):
        rows = coordinates.bins_of(stated, len(values))
        rows = coordinates.placed(rows)[0] if "x" in stated else rows
    return Matrix(values, rows, theory)


def theory_bins(k: NDArray[Any], ells: NDArray[Any], size: int) -> Bins:
    """Return the bins of a window's columns."""
    if not np.isfinite(k := numbers("`window_k`", k).ravel()).all():
        raise ValueError("its `window_k` holds a value that is not finite.")
    return coordinates.bins_of({"x": k, "segment": labels(ells)}, size)


def _bare_matrix(contents: Contents, is_covariance: bool) -> Matrix:
    mark = " ".join(contents.remarks[0].split()[1:4]) if contents.remarks else ""
    if mark == f"{CORRECTED_MARK} corrected precision":
        raise ValueError("it is a precision matrix. Write it again with `--matrix covariance`.")
    values, headings = plain_numbers(contents)
    # Under the header `i j value`, `values` has lost the first index as a label of its rows.
    named = list(contents.named.values())
    whole = np.column_stack(named) if len(named) == 3 else contents.bare
    if is_covariance and whole is not None and (listed := _from_list(whole)) is not None:
        values, headings = listed, []
    values = np.atleast_2d(values)
    if values.ndim != 2 or not values.size:
        raise ValueError(f"its array has the shape {values.shape}, and so is no matrix.")
    corrected = mark == f"{CORRECTED_MARK} corrected covariance"
    return Matrix(values, headings=() if corrected else headings, corrected=corrected)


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
    choices: list[NDArray[Any] | None] = []
    if contents.kind:
        bins = None if contents.vector is None else contents.vector.bins
        choices += [bins[s] for s in senses if bins is not None and s in bins.coordinates]
    elif contents.bare is not None:
        choices.append(contents.bare)
    else:
        held, names = contents.named, coordinates.by_meaning(contents, None)[0]
        choices += [held[names[sense]] for sense in senses if sense in names]
        choices += [held.get(option), *(held.values() if len(held) == 1 else ())]
        choices.append(np.column_stack(list(held.values())) if contents.table else None)
    array = next((choice for choice in choices if choice is not None), np.empty(0))
    numbered = array.ndim == 2 and len(array) > 1 and array.shape[1] == 2
    if numbered and (counts(array[:, 0]) or counts(array[:, 0], 1)):
        is_flag = option == "mask" and np.isin(array[:, 1], (0, 1)).all()
        array = array[:, 1].astype(bool) if is_flag else array[:, 1]
    if array.squeeze().ndim > 1 or not array.size:
        raise ValueError(
            f"it must hold one row or one column, rows of `index value`, or an array named "
            f"`{option}`."
        )
    return array.ravel()
