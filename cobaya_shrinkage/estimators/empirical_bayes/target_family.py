"""A family of targets T(θ), with the priors on θ.

Every target of this estimator has the form

    T = R [D B⁻¹ E² B⁻ᵀ D + U Uᵀ] Rᵀ.

R is a fixed Cholesky factor. The diagonal matrices D and E are the scale of each column and of
its innovation. B is unit lower triangular and sparse: it regresses each column on a few earlier
ones. The columns of U are coherent fluctuations, either of a given shape or learned. The logs of
D, E and the shapes' amplitudes, the entries of B and the learned columns are all linear in θ.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Literal, NamedTuple, Self

import numpy as np
from scipy import linalg, sparse

from cobaya_shrinkage.estimators.empirical_bayes.scatter import Scatter
from cobaya_shrinkage.support.arrays import Array, IntArray

# A width that leaves a log scale free, and the doubt about ln(width) where the mocks choose it.
FREE = 10.0
DOUBT = 1.2


class Fields(NamedTuple):
    """The parts of a target that are linear in θ, or a gradient with respect to them."""

    scale: Array  # (d,): ln D
    innovation: Array  # (d,): ln E
    link: Array  # (links,): the coefficient of each regression of a column on an earlier one
    factor: Array  # (factors × d,): the learned columns of U, end to end
    amplitude: Array  # (shapes,): the log amplitude of the other columns of U


# One mock's Fisher information on a unit change of one entry, near a white target.
_INFORMATION = {"scale": 2.0, "innovation": 2.0, "link": 1.0, "factor": 1.0, "amplitude": 0.3}
# No field has this many entries, so one integer can name a field and an entry of it.
_SPAN = 2**40


@dataclass(frozen=True, eq=False)
class Effect:
    """Parameters that share a prior N(0, τ²), and their effect on one field.

    Attributes
    ----------
    field : str
        A name in `Fields`.
    basis : ndarray or sparse array, shape (entries, parameters)
        The change of the field's entries for a unit change of each parameter.
    width : float
        τ, or its prior median if `doubt` is above zero.
    doubt : float
        The prior standard deviation of ln τ.
    first : int
        The place from which the entries are counted.
    pairs : ndarray of shape (entries, 2), or None
        For links: each column, and the earlier one that it is regressed on.
    start : ndarray or float
        Where the search starts.
    """

    field: Literal["scale", "innovation", "link", "factor", "amplitude"]
    basis: Array | sparse.sparray
    width: float
    doubt: float = DOUBT
    first: int = 0
    pairs: IntArray | None = None
    start: Array | float = 0.0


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
    effects : sequence of Effect
    kappa : float
        The prior median of κ/d.
    log_odds : float
        The log of the family's prior weight.
    n_fitted : float
        How many numbers in `root` were fitted to these same mocks.
    n_known, n_shaping : int, float
        How many of the first shapes come from theory, and how many numbers in them were fitted.
    shapes : sequence of ndarray
        Coherent fluctuations at zero log amplitude, after whitening by R.
    absolute : sequence of bool
        True for a shape in the data's units, like the mean; false for one in units of D.
    alarms : float
        The factor on the chances of a false stop for modes that it does not know: 0 never stops.
    """

    name: str
    scatter: Scatter
    root: Array
    effects: Sequence[Effect]
    kappa: float
    log_odds: float = 0.0
    n_fitted: float = 0.0
    n_known: int = 0
    n_shaping: float = 0.0
    shapes: Sequence[Array] = ()
    absolute: Sequence[bool] = ()
    alarms: float = 1.0

    def with_shapes(
        self, shapes: Array, n_absolute: int, common: float = 0.7, own: float = 0.5, first: int = 0
    ) -> Self:
        """Return the family with more (columns, q) `shapes`, which start at the column `first`.

        Their log amplitudes have a `common` part and one of their `own`, of these prior widths.
        """
        (size, count), before = shapes.shape, len(self.shapes)
        padded = np.pad(shapes.T, [(0, 0), (first, len(self.scatter.sigma) - first - size)])
        together = Effect("amplitude", np.ones((count, 1)), common, 0.7, before)
        apart = Effect("amplitude", np.eye(count), own, 0.5, before)
        return replace(
            self,
            effects=[*self.effects, together, apart],
            shapes=[*self.shapes, *padded],
            absolute=[*self.absolute, *(np.arange(count) < n_absolute)],
        )

    @cached_property
    def contrasts(self) -> Array:
        """The mocks' (d, m) contrasts, whitened by R."""
        return whiten(self.root, self.scatter.contrasts)

    @cached_property
    def design(self) -> "Design":
        """The map from θ to the fields."""
        return Design(self)


class Design:
    """A family's effects as one sparse matrix from θ to `Fields`, and its shapes as arrays."""

    def __init__(self, family: Family) -> None:
        d = len(family.root)
        self.shapes = np.column_stack([np.zeros((d, 0)), *family.shapes])
        self.absolute = np.array(family.absolute, dtype=float)
        # A segment may be too short for an effect to have any parameter.
        self.effects = effects = [each for each in family.effects if 0 not in each.basis.shape]
        self.effect_of = np.repeat(range(len(effects)), [each.basis.shape[1] for each in effects])

        def entries_of(effect: Effect) -> IntArray:
            field = _SPAN * Fields._fields.index(effect.field)
            if effect.pairs is None:
                return field + effect.first + np.arange(effect.basis.shape[0])
            return field + np.ravel_multi_index(tuple(effect.first + effect.pairs.T), (d, d))

        # D and E have all their entries, and the other fields those that some effect acts on.
        named = np.concatenate([*map(entries_of, effects), np.arange(d), _SPAN + np.arange(d)])
        entries, rows = np.unique(named, return_inverse=True)
        ends = entries.searchsorted(_SPAN * np.arange(len(Fields._fields) + 1))
        self._parts = [slice(*pair) for pair in pairwise(ends)]
        blocks = sparse.block_diag([sparse.coo_array(each.basis) for each in effects])
        self._matrix = sparse.csr_array(
            (blocks.data, (rows[blocks.row], blocks.col)), (entries.size, blocks.shape[1])
        )
        self._adjoint = self._matrix.T
        unit = np.array([_INFORMATION[each.field] for each in effects])
        self.information = unit[self.effect_of] * self._matrix.power(2).sum(axis=0)

        self.children, self.parents = np.divmod(entries[self._parts[2]] % _SPAN, d)
        pairs = self.children, self.parents
        self._links = sparse.csr_array((np.ones(self.children.size), pairs), (d, d))
        self._links_transposed = self._links.T

    def fields(self, theta: Array) -> Fields:
        """Return the fields at θ."""
        stacked = self._matrix @ theta
        return Fields(*(stacked[part] for part in self._parts))

    def pull_back(self, gradient: Fields) -> Array:
        """Turn a gradient with respect to the fields into one with respect to θ."""
        return self._adjoint @ np.concatenate(gradient)

    def links(self, fields: Fields, transposed: bool = False) -> sparse.sparray:
        """Return I − B or its transpose, in a matrix that the next call reuses."""
        matrix = self._links_transposed if transposed else self._links
        matrix.data = fields.link
        return matrix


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
