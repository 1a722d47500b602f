"""What each column of a data vector stands for."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cobaya_shrinkage.arrays import Array, IntArray


def _column(name: str, values: ArrayLike, size: int | None = None) -> Array:
    """Return one finite number a column, as a private copy."""
    try:
        column = np.array(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"`{name}` must hold numbers: {error}") from None
    if column.ndim != 1 or (size is not None and column.size != size):
        wanted = "" if size is None else f" ({size})"
        raise ValueError(
            f"`{name}` must have one value a column{wanted}, but its shape is {column.shape}."
        )
    if not np.isfinite(column).all():
        raise ValueError(f"`{name}` is not finite at column {np.argmin(np.isfinite(column))}.")
    return column


@dataclass(frozen=True, eq=False, init=False)
class Bins:
    """The columns of any binned statistic.

    Parameters
    ----------
    x : array_like, shape (d,)
        Each column's position: a scale, an angle or an index.
    segment : array_like, shape (d,), optional
        A label, number or text, for the piece that each column belongs to, such as a multipole
        or a tomographic pair. By default all columns form one segment.
    """

    x: Array
    segment: NDArray[Any]

    def __init__(self, x: ArrayLike, segment: ArrayLike | None = None) -> None:
        x = _column("x", x)
        labels = np.zeros(x.size, dtype=int) if segment is None else np.array(segment)
        if labels.shape != x.shape:
            raise ValueError(
                f"`segment` must have one label a column ({x.size}), "
                f"but its shape is {labels.shape}."
            )
        object.__setattr__(self, "x", x)
        object.__setattr__(self, "segment", labels)

    def __len__(self) -> int:
        return self.x.size

    def take(self, columns: IntArray) -> Self:
        """Return the bins of the given columns, in that order."""
        return type(self)(self.x[columns], self.segment[columns])

    def label(self, column: int) -> str:
        """Name a column for a message."""
        return f"segment {self.segment[column]}, x = {self.x[column]:.6g}"


@dataclass(frozen=True, eq=False, init=False)
class MultipoleBins(Bins):
    """The columns of power-spectrum multipoles: `x` is k and `segment` is ℓ.

    Parameters
    ----------
    k : array_like, shape (d,)
        Each column's mean wavenumber, in h/Mpc.
    ell : array_like, shape (d,)
        Each column's multipole.
    n_modes : array_like, shape (d,), optional
        The number of Fourier modes in each column's bin.
    shot_noise : float, optional
        The shot noise that was subtracted from the monopole, in the mocks' units.
    """

    n_modes: Array | None
    shot_noise: float | None

    def __init__(
        self,
        k: ArrayLike,
        ell: ArrayLike,
        n_modes: ArrayLike | None = None,
        shot_noise: float | None = None,
    ) -> None:
        k = _column("k", k)
        ell = _column("ell", ell, k.size)
        if (k <= 0).any():
            raise ValueError(f"`k` must be above zero, but column {np.argmin(k)} has {k.min()}.")
        if (ell < 0).any() or (ell % 2).any():
            raise ValueError(
                f"`ell` must hold even multipoles (0, 2, 4), not {np.unique(ell).tolist()}. "
                "Describe other statistics with `Bins`."
            )
        if n_modes is not None:
            n_modes = _column("n_modes", n_modes, k.size)
            if (n_modes <= 0).any():
                raise ValueError(f"Column {np.argmin(n_modes)} has no modes. Cut that bin.")
        if shot_noise is not None and not (np.ndim(shot_noise) == 0 and 0 <= shot_noise < np.inf):
            raise ValueError(f"`shot_noise` must be one number, zero or more, not {shot_noise!r}.")
        super().__init__(k, ell.astype(int))
        object.__setattr__(self, "n_modes", n_modes)
        object.__setattr__(self, "shot_noise", None if shot_noise is None else float(shot_noise))

    @property
    def k(self) -> Array:
        """Each column's mean wavenumber, in h/Mpc."""
        return self.x

    @property
    def ell(self) -> IntArray:
        """Each column's multipole."""
        return self.segment

    def take(self, columns: IntArray) -> Self:
        """Return the bins of the given columns, in that order."""
        n_modes = None if self.n_modes is None else self.n_modes[columns]
        return type(self)(self.k[columns], self.ell[columns], n_modes, self.shot_noise)

    def label(self, column: int) -> str:
        """Name a column for a message."""
        return f"P{self.ell[column]} at k = {self.k[column]:.6g}"
