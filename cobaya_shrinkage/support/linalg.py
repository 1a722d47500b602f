"""Cholesky factors and inverses that refuse a singular matrix instead of hiding it."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import lapack
from threadpoolctl import ThreadpoolController

from cobaya_shrinkage.support.arrays import Array

# A column counts as dependent once the earlier ones explain all but this share of its variance.
# Being a ratio, the test is blind to each column's units.
_LEAST_PIVOT = 1e-12
_WORTH_THREADS = 500
_controller = cache(ThreadpoolController)


class NotPositiveDefiniteError(ValueError):
    """A matrix that should be a covariance is singular or indefinite."""

    def __init__(self, what: str, column: int) -> None:
        super().__init__(
            f"{what} is not positive definite: column {column} (counted from 0) has no variance "
            "of its own once the columns before it are known."
        )
        self.what, self.column = what, column

    def __reduce__(self) -> tuple[type, tuple[str, int]]:
        return type(self), (self.what, self.column)


def threads_for(n_bins: int) -> AbstractContextManager[object]:
    """Return a context with one BLAS thread, unless the matrices are large enough to gain.

    Many small products are several times slower with threads, above all on a busy machine.
    """
    return (
        nullcontext() if n_bins > _WORTH_THREADS else _controller().limit(limits=1, user_api="blas")
    )


def cholesky(matrix: Array, what: str = "The matrix") -> Array:
    """Return the lower factor L of `matrix` = LLᵀ; `what` names it in the error."""
    factor, failed = lapack.dpotrf(matrix.T, lower=True, clean=True)
    if failed:
        raise NotPositiveDefiniteError(what, failed - 1)
    dependent = ~(np.diag(factor) ** 2 > _LEAST_PIVOT * np.diag(matrix))
    if dependent.any():
        raise NotPositiveDefiniteError(what, int(np.argmax(dependent)))
    return factor


def inverse(factor: Array) -> Array:
    """Return the inverse of LLᵀ from its lower factor L."""
    lower, _ = lapack.dpotri(factor, lower=True)
    full = lower + lower.T
    np.fill_diagonal(full, np.diag(lower))
    return full


def whitener(factor: Array) -> Array:
    """Return L⁻¹, which turns residuals of covariance LLᵀ into unit ones."""
    return lapack.dtrtri(factor, lower=True)[0]


def symmetric(
    values: ArrayLike, size: int, what: str, label: Callable[[int], str] = "row {}".format
) -> Array:
    """Return a user's matrix as floats, once it is finite, symmetric and `size` by `size`.

    `what` names the matrix in an error, and `label` names a row.
    """
    matrix = np.asarray(values, dtype=float)
    if matrix.shape != (size, size):
        raise ValueError(
            f"{what} must be {size} by {size}, like the data after the cuts, "
            f"but its shape is {matrix.shape}."
        )
    if not np.isfinite(matrix).all():
        row, column = np.argwhere(~np.isfinite(matrix))[0]
        raise ValueError(f"{what} is NaN or infinite for {label(row)} and {label(column)}.")
    scale = np.sqrt(np.abs(np.diag(matrix)))
    # The integrals behind a published covariance can leave its halves a few per cent of the
    # variance apart. Those of a triangle or a Cholesky factor differ by its whole correlation.
    scale = np.maximum(np.outer(scale, scale), np.finfo(float).tiny)
    strongest = np.max(np.abs(matrix - np.diag(np.diag(matrix))) / scale)
    unequal = np.abs(matrix - matrix.T) > np.clip(strongest / 2, 1e-4, 0.05) * scale
    if unequal.any():
        row, column = np.argwhere(unequal)[0]
        raise ValueError(
            f"{what} is not symmetric for {label(row)} and {label(column)}. Give the covariance, "
            "not a factor of it."
        )
    return (matrix + matrix.T) / 2


def correlation(covariance: Array) -> Array:
    """Return a covariance in units of each column's error."""
    errors = np.sqrt(np.diag(covariance))
    return covariance / np.outer(errors, errors)


def with_added(covariance: Array, added: Array | None) -> Array:
    """Return an estimated covariance plus the known one, if there is one."""
    return covariance if added is None else covariance + added


def square_root(matrix: Array, what: str) -> Array:
    """Return K, of shape (d, rank), with KKᵀ equal to a positive semi-definite `matrix`."""
    scale = np.sqrt(np.abs(np.diag(matrix)))
    scale[scale == 0] = 1
    values, vectors = np.linalg.eigh(matrix / np.outer(scale, scale))
    if values[0] < -1e-4 * max(values[-1], 1):
        raise ValueError(f"{what} has a negative variance along some direction: no covariance has.")
    kept = values > 1e-12 * values[-1]
    return scale[:, None] * vectors[:, kept] * np.sqrt(values[kept])


def least_quadratic(residuals: Array, covariance: Array, directions: Array | None = None) -> Array:
    """Return the least rᵀC⁻¹r of each residual, once any `directions` are fitted out."""
    unit = whitener(cholesky(covariance))
    span = unit[:, :0] if directions is None else np.linalg.qr(unit @ directions)[0]
    left = residuals @ unit.T
    left = left - left @ span @ span.T
    return np.vecdot(left, left)


def equal_rows(rows: Array) -> list[tuple[int, int]]:
    """Return each row that repeats an earlier one, after it. Only equal sums are compared."""
    _, group, counts = np.unique(rows.sum(axis=1), return_inverse=True, return_counts=True)
    seen: dict[bytes, int] = {}
    suspects = np.flatnonzero(counts[group] > 1).tolist()
    pairs = [(seen.setdefault(rows[index].tobytes(), index), index) for index in suspects]
    return [(first, index) for first, index in pairs if first != index]
