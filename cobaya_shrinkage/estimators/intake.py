"""What no estimator can work with: arrays of the wrong shape, and NaNs."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cobaya_shrinkage.statistics import Bins
from cobaya_shrinkage.support import limits, memory
from cobaya_shrinkage.support.arrays import Array, IntArray

# Each model adds a direction, and thins out what the mocks say of the others.
_FEW_MODELS = 20


def column_name(column: int, bins: Bins | None) -> str:
    """Name a column for a message."""
    return f"column {column}" + ("" if bins is None else f" ({bins.label(column)})")


def real_array(name: str, values: Any) -> Array:
    """Return `values` as floats, without a copy where none is needed."""
    if np.ma.is_masked(values):
        raise ValueError(f"`{name}` has masked entries. Cut those rows or columns.")
    try:
        return np.asarray(values).astype(float, casting="same_kind", copy=False)
    except (TypeError, ValueError):
        raise ValueError(f"`{name}` must be a rectangular array of real numbers.") from None


def rows_of(name: str, values: ArrayLike, n_bins: int) -> Array:
    """Return vectors of length `n_bins` as rows, whichever way round they came."""
    array = np.atleast_2d(real_array(name, values))
    if array.ndim != 2 or n_bins not in array.shape:
        raise ValueError(
            f"`{name}` must have {n_bins} columns, one a bin, but its shape is {array.shape}."
        )
    return array if array.shape[1] == n_bins else array.T


def finite_rows(name: str, values: ArrayLike, n_bins: int) -> Array:
    """Return what `rows_of` does, if it is finite."""
    rows = rows_of(name, values, n_bins)
    if not np.isfinite(rows).all():
        raise ValueError(f"`{name}` holds a NaN or an infinity.")
    return rows


def directions_of(derivatives: Any, models: Any, mocks: Array) -> Array | None:
    """Return the directions that the parameters move the model along, as rows, if any are given."""
    n_mocks, n_bins = mocks.shape
    rows = [] if derivatives is None else [finite_rows("directions", derivatives, n_bins)]
    if models is not None:
        vectors = finite_rows("models", models, n_bins)
        if len(vectors) > (most := max(n_mocks, _FEW_MODELS)):
            raise ValueError(
                f"`models` holds {len(vectors)} vectors, but {n_mocks} mocks can calibrate the "
                f"differences of {most} at most. Give the model at one point, and at a step from "
                "it in each parameter."
            )
        rows.append(vectors[1:] - vectors[0])
        are_mocks = sum((mocks == vector).all(axis=1).any() for vector in vectors) > 1
        if are_mocks or not rows[-1].any():
            raise ValueError(
                "`models` must hold two or more vectors that differ after the cuts, and not as two "
                "mocks do: their differences are the directions. Give the model at one point, and "
                "at a step from it in each parameter."
            )
    return np.vstack(rows) if rows else None


def checked_mocks(values: Any, bins: Bins | None, mock_ids: IntArray | None = None) -> Array:
    """Return a read-only (n, d) view of the mocks, or say what is wrong with them."""
    mocks = real_array("mocks", values)
    if mocks.ndim != 2 or not mocks.size:
        raise ValueError(f"`mocks` must have the shape (mocks, bins), not {mocks.shape}.")
    if bins is not None:
        mocks = rows_of("mocks", mocks, len(bins))
    limits.check_bins(mocks.shape[1])
    memory.check_room(mocks.shape[1])
    limits.check_mocks(len(mocks))
    mocks = np.ascontiguousarray(mocks).view()
    mocks.flags.writeable = False
    if len(mocks) < 2:
        raise ValueError("One mock has no scatter. Give more, as the rows of `mocks`.")
    if not np.isfinite(mocks).all():
        row, column = np.argwhere(~np.isfinite(mocks))[0]
        mock = f"the mock in row {row}" if mock_ids is None else f"mock {mock_ids[row]}"
        raise ValueError(
            f"There is a {mocks[row, column]} in {mock}, at {column_name(column, bins)}. Mend that "
            "mock, leave it out (`exclude_mock_ids`), or cut that bin."
        )
    return mocks
