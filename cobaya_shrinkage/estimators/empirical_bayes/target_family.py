"""A family of targets T(θ), with the priors on θ.

Every target of this estimator has the form

    T = R [D B⁻¹ E² B⁻ᵀ D + U Uᵀ] Rᵀ.

R is a fixed Cholesky factor. The diagonal matrices D and E are the scale of each column and of
its innovation. B is unit lower triangular and sparse: it regresses each column on a few earlier
ones. The columns of U are coherent fluctuations, either of a given shape or learned. The logs of
D, E and the shapes' amplitudes, the entries of B and the learned columns are all linear in θ.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from cobaya_shrinkage.estimators.empirical_bayes.parts import Effect, Parts
from cobaya_shrinkage.estimators.empirical_bayes.scatter import Scatter
from cobaya_shrinkage.support.arrays import Array, IntArray


class Fields(NamedTuple):
    """The parts of a target that are linear in θ, or a gradient with respect to them."""

    scale: Array  # (d,): ln D
    innovation: Array  # (d,): ln E
    link: Array  # (links,): the coefficient of each regression of a column on an earlier one
    factor: Array  # (factors, d): the learned columns of U
    amplitude: Array  # (shapes,): the log amplitude of the other columns of U


# One mock's Fisher information on a unit change of one entry, near a white target.
_INFORMATION = {"scale": 2.0, "innovation": 2.0, "link": 1.0, "factor": 1.0, "amplitude": 0.3}


@dataclass(frozen=True, eq=False)
class Family:
    """The targets of one kind.

    Attributes
    ----------
    name : str
    scatter : Scatter
        The columns that it describes.
    root : ndarray, shape (d,) or (d, d)
        R: a diagonal, or a lower-triangular matrix.
    parts : Parts
    kappa : float
        The prior median of κ/d.
    log_odds : float
        The log of the family's prior weight.
    n_fitted : float
        How many numbers in `root` were fitted to these same mocks.
    n_known, n_shaping : int, float
        How many of the first shapes come from theory, and how many numbers in them were fitted.
    """

    name: str
    scatter: Scatter
    root: Array
    parts: Parts
    kappa: float
    log_odds: float = 0.0
    n_fitted: float = 0.0
    n_known: int = 0
    n_shaping: float = 0.0

    @cached_property
    def effects(self) -> list[Effect]:
        """The effects that have parameters: a segment may be too short for one."""
        return [effect for effect in self.parts.effects if 0 not in effect.basis.shape]

    @cached_property
    def shapes(self) -> Array:
        """The (d, shapes) coherent fluctuations."""
        return np.column_stack([np.zeros((len(self.root), 0)), *self.parts.shapes])

    @cached_property
    def absolute(self) -> Array:
        """One for each shape that is in the data's units, and else zero."""
        return np.array(self.parts.absolute, dtype=float)

    @cached_property
    def links(self) -> IntArray:
        """Each link as d × its column + its parent, ascending."""
        d = len(self.root)
        links = [t.places * d + t.parents for t in self.effects if t.parents is not None]
        return np.unique(np.concatenate([[], *links])).astype(int)

    @cached_property
    def _places(self) -> dict[str, tuple[slice, tuple[int, ...]]]:
        """Each field's place in the stacked fields, and its shape."""
        d = len(self.root)
        factors = len({effect.row for effect in self.effects if effect.field == "factor"})
        shapes = [(d,), (d,), self.links.shape, (factors, d), self.shapes.shape[1:]]
        ends = np.cumsum([0, *(int(np.prod(shape)) for shape in shapes)])
        return {
            name: (slice(ends[i], ends[i + 1]), shapes[i]) for i, name in enumerate(Fields._fields)
        }

    @cached_property
    def _design(self) -> sparse.csr_array:
        """The matrix that takes θ to the stacked fields."""
        rows, columns, values, count, d = [], [], [], 0, len(self.root)
        for effect in self.effects:
            entries = sparse.coo_array(effect.basis)
            places = effect.places + effect.row * d
            if effect.parents is not None:
                places = np.searchsorted(self.links, places * d + effect.parents)
            values.append(entries.data)
            rows.append(places[entries.coords[0]] + self._places[effect.field][0].start)
            columns.append(entries.coords[1] + count)
            count += effect.basis.shape[1]
        return sparse.csr_array(
            (np.concatenate(values), (np.concatenate(rows), np.concatenate(columns))),
            shape=(self._places["amplitude"][0].stop, count),
        )

    @cached_property
    def _adjoint(self) -> sparse.csc_array:
        return self._design.T

    @cached_property
    def effect_of(self) -> IntArray:
        """The index of each parameter's effect."""
        return np.repeat(
            np.arange(len(self.effects)), [effect.basis.shape[1] for effect in self.effects]
        )

    @cached_property
    def information(self) -> Array:
        """Roughly, one mock's Fisher information on each parameter."""
        unit = np.array([_INFORMATION[effect.field] for effect in self.effects])
        return unit[self.effect_of] * self._design.power(2).sum(axis=0)

    def fields(self, theta: Array) -> Fields:
        """Return the fields at θ."""
        stacked = self._design @ theta
        return Fields(*(stacked[place].reshape(shape) for place, shape in self._places.values()))

    def pull_back(self, gradient: Fields) -> Array:
        """Turn a gradient with respect to the fields into one with respect to θ."""
        return self._adjoint @ np.concatenate([part.ravel() for part in gradient])


def student_cost(departure: Array) -> Array:
    """Return minus the log of a unit Student-t prior, of 3 degrees of freedom, over its peak."""
    return 2 * np.log1p(departure**2 / 3)


def whiten(root: Array, columns: Array) -> Array:
    """Return R⁻¹ times `columns`, for a diagonal or lower-triangular R."""
    if root.ndim == 1:
        return columns / root[:, None]
    return linalg.solve_triangular(root, columns, lower=True, check_finite=False)


def colour(root: Array, columns: Array) -> Array:
    """Return R times `columns`, for a diagonal or lower-triangular R."""
    if root.ndim == 1:
        return columns * root[:, None]
    return linalg.blas.dtrmm(1.0, root, columns, lower=True)


def log_determinant(root: Array) -> float:
    """Return ln|R|, for a diagonal or lower-triangular R."""
    return float(np.log(root if root.ndim == 1 else root.diagonal()).sum())
