"""What families of targets are assembled from: groups of parameters, and coherent shapes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import sparse

from cobaya_shrinkage.support.arrays import Array, IntArray

# A width that leaves a log scale free, and the doubt about ln(width) where the mocks choose it.
FREE = 10.0
DOUBT = 1.2


@dataclass(frozen=True, eq=False)
class Effect:
    """Parameters that share a prior N(0, τ²), and their effect on one field.

    Attributes
    ----------
    field : str
        A name in `Fields`.
    basis : ndarray or sparse array, shape (size, parameters)
        The field's change for a unit change of each parameter.
    width : float
        τ, or its prior median if `doubt` is above zero.
    doubt : float
        The prior standard deviation of ln τ.
    columns : ndarray or None
        The column that each row of `basis` acts on, or its shape; by default the first ones.
    parents : ndarray or None
        For a link, the earlier column that each of `columns` is regressed on.
    row : int
        For a factor, which one.
    start : ndarray or None
        Where the search starts, if not at zero.
    """

    field: Literal["scale", "innovation", "link", "factor", "amplitude"]
    basis: Array | sparse.sparray
    width: float
    doubt: float = DOUBT
    columns: IntArray | None = None
    parents: IntArray | None = None
    row: int = 0
    start: Array | None = None

    @property
    def places(self) -> IntArray:
        """The `columns`, also where they are the default."""
        return np.arange(self.basis.shape[0]) if self.columns is None else self.columns

    def moved(self, by: int) -> "Effect":
        """Return the same effect on later columns, or shapes."""
        parents = None if self.parents is None else self.parents + by
        return replace(self, columns=self.places + by, parents=parents)


@dataclass(frozen=True, eq=False)
class Parts:
    """Terms and coherent shapes, for all of a vector's columns or for some.

    Attributes
    ----------
    effects : sequence of Effect
    shapes : sequence of ndarray
        Coherent fluctuations at zero log amplitude, after whitening by R.
    absolute : sequence of bool
        True for a shape in the data's units, like the mean; false for one in units of D.
    """

    effects: Sequence[Effect]
    shapes: Sequence[Array] = ()
    absolute: Sequence[bool] = ()

    def __add__(self, other: "Parts") -> "Parts":
        later = [e.moved(len(self.shapes) * (e.field == "amplitude")) for e in other.effects]
        shapes, absolute = [*self.shapes, *other.shapes], [*self.absolute, *other.absolute]
        return Parts([*self.effects, *later], shapes, absolute)

    def placed(self, first: int, d: int) -> "Parts":
        """Return the same parts, for columns that start at `first` in a vector of length `d`."""
        effects = [effect.moved(first * (effect.field != "amplitude")) for effect in self.effects]
        shapes = [np.pad(shape, (first, d - first - len(shape))) for shape in self.shapes]
        return Parts(effects, shapes, self.absolute)
