"""Checks of the coordinates that a statistic is built from. Each returns a private copy."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cobaya_shrinkage.support.arrays import Array, IntArray


def labels(name: str, values: ArrayLike, size: int | None) -> NDArray[Any]:
    """Return one label, number or text, a column."""
    column = np.array(values)
    if column.ndim != 1 or (size is not None and column.size != size):
        wanted = "" if size is None else f" ({size})"
        raise ValueError(
            f"`{name}` must have one value a column{wanted}, but its shape is {column.shape}."
        )
    return column


def numbers(name: str, values: ArrayLike, size: int | None = None) -> Array:
    """Return one finite number a column."""
    try:
        column = np.array(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"`{name}` must hold numbers: {error}") from None
    if not np.isfinite(labels(name, column, size)).all():
        raise ValueError(f"`{name}` is not finite at column {np.argmin(np.isfinite(column))}.")
    return column


def scales(name: str, values: ArrayLike, size: int | None = None) -> Array:
    """Return one number above zero a column."""
    column = numbers(name, values, size)
    if (column <= 0).any():
        raise ValueError(
            f"`{name}` must be above zero, but column {np.argmin(column)} has {column.min()}."
        )
    return column


def even_multipoles(values: ArrayLike, size: int) -> IntArray:
    """Return one even ℓ a column."""
    ell = numbers("ell", values, size)
    if (ell < 0).any() or (ell % 2).any():
        raise ValueError(
            f"`ell` must hold even multipoles (0, 2, 4), not {np.unique(ell).tolist()}. "
            "Describe other statistics with `Bins` (`statistic: generic`)."
        )
    return ell.astype(int)


def mode_numbers(values: ArrayLike | None, size: int) -> Array | None:
    """Return each column's number of modes, if given."""
    if values is None:
        return None
    n_modes = numbers("n_modes", values, size)
    if (n_modes <= 0).any():
        raise ValueError(f"Column {np.argmin(n_modes)} has no modes. Cut that bin.")
    return n_modes
