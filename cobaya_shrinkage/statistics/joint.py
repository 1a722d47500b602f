"""A vector that is made of several statistics: its bins, and the covariance between them."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from scipy import linalg

from cobaya_shrinkage.statistics.generic import Bins, coordinate
from cobaya_shrinkage.statistics.physical import MU, SHARED_K, Physical, Values
from cobaya_shrinkage.statistics.scoring import PhysicalFit, fit_physical
from cobaya_shrinkage.support.arrays import Array, Flags, IntArray

# Each block's share of the damping between a field and its reconstruction, in Mpc/h.
_DAMPING = 3.0


class JointBins(Bins):
    """The columns of several statistics, measured on the same mocks.

    Parameters
    ----------
    blocks : mapping
        From each block's name to its bins, in the order of the vector.

    Attributes
    ----------
    block : ndarray, shape (d,)
        The name of each column's block.
    """

    statistic = "joint"

    def __init__(self, blocks: Mapping[str, Bins]) -> None:
        parts = list(blocks.values()) if isinstance(blocks, Mapping) else []
        if not parts or not all(
            isinstance(p, Bins) and not isinstance(p, JointBins) for p in parts
        ):
            raise ValueError(
                "`JointBins` takes a mapping from each block's name to its bins, such as "
                "`{'pk': MultipoleBins(k, ell), 'bk': TriangleBins(triangles)}`."
            )
        self.blocks = {str(name): bins for name, bins in blocks.items()}
        segments = [
            name if len(set(bins.segment)) == 1 else f"{name} {label}"
            for name, bins in self.blocks.items()
            for label in bins.segment
        ]
        self.coordinates = Bins.join(parts).coordinates
        self._state(segment=segments, block=np.repeat([*self.blocks], [*map(len, parts)]))

    block = coordinate("block")

    def columns(self, name: str) -> IntArray:
        """Return the places in the vector of one block's columns."""
        return np.flatnonzero(self.block == name)

    def _places(self) -> IntArray:
        """Return each column's place in its own block."""
        places = np.empty(len(self), dtype=int)
        for name, bins in self.blocks.items():
            places[self.columns(name)] = np.arange(len(bins))
        return places

    def take(self, columns: IntArray | Flags) -> Self:
        """Return the bins of the given columns, in that order. A block may drop out."""
        taken, places = super().take(columns), self._places()[columns]
        taken.blocks = {
            name: bins.take(places[taken.columns(name)])
            for name, bins in self.blocks.items()
            if name in taken.block
        }
        return taken

    def physical(self, mocks: Array) -> PhysicalFit:
        """Return each block's own covariance, with those between them. All must be `modelled`."""
        places = [self.columns(name) for name in self.blocks]
        pairs = zip(self.blocks.values(), places, strict=True)
        fits = [bins.physical(mocks[:, place]) for bins, place in pairs]
        if len(fits) == 1:
            return fits[0]
        return fit_physical(JointCovariance(fits, places), mocks, sum(fit.n_fitted for fit in fits))

    @property
    def modelled(self) -> Flags:
        """Which columns belong to a statistic that has a `physical` covariance."""
        return np.isin(self.block, [n for n, bins in self.blocks.items() if bins.modelled.any()])

    def label(self, column: Any) -> str:
        """Name a column for a message."""
        name = self.block[column]
        return f"{name}: {self.blocks[name].label(self._places()[column])}"


class JointCovariance(Physical):
    """Each block's own covariance, and between two blocks that of the modes which they share.

    A mode counts with r exp(−k²Σ²/2), where Σ grows along the line of sight. r is one for the same
    galaxies and zero for separate volumes, and Σ is zero unless one field is reconstructed.
    """

    name = "joint"

    def __init__(self, blocks: Sequence[PhysicalFit], places: Sequence[IntArray]) -> None:
        self.places, d = places, sum(len(place) for place in places)
        self.own, self.rank = np.zeros((d, d)), np.empty(d)
        self.modes, self.block = np.zeros((d, MU.size, SHARED_K.size)), np.empty(d, dtype=int)
        self.shapes = [fit.coherent for fit in blocks]
        for index, (fit, place) in enumerate(zip(blocks, places, strict=True)):
            self.own[np.ix_(place, place)], self.block[place] = fit.covariance, index
            self.rank[place] = np.argsort(np.argsort(fit.model.rank)) / len(place)
            if (response := fit.model.response(fit.values, np.arange(len(place)))) is not None:
                self.modes[place] = response * np.sqrt(fit.amplitude)
        # Two statistics most often measure one sample, and two of a kind two samples.
        names = np.array([fit.model.name for fit in blocks])
        self.pairs = np.tril_indices(len(blocks), -1)
        self.centre = 1.0 * (names[self.pairs[0]] != names[self.pairs[1]])
        self.priors = {
            "shared": np.full(self.centre.size, 0.7),
            "damping": np.full(len(blocks), 0.7),
            "depth": 0.4,
        }

    def _loadings(self, values: Values) -> Array:
        """Return the Cholesky factor of the blocks' r, from partial correlations."""
        partial = np.eye(len(self.places))
        partial[self.pairs] = np.tanh(self.centre + values["shared"])
        left = np.cumprod(np.sqrt(1 - partial**2), axis=1)
        return partial * np.column_stack([np.ones(len(left)), left[:, :-1]])

    def covariance(self, values: Values, columns: IntArray) -> Array:
        """Return the covariance; see `Physical`."""
        block, loadings = self.block[columns], self._loadings(values)
        reach = np.outer(np.exp((0.5 + values["depth"]) * MU**2), SHARED_K) ** 2
        damping = np.exp(np.multiply.outer((_DAMPING * np.exp(values["damping"])) ** 2, -reach / 2))
        modes = (self.modes[columns] * damping[block]).reshape(len(columns), -1)
        between = loadings @ loadings.T - np.eye(len(loadings))
        return self.own[np.ix_(columns, columns)] + modes @ modes.T * between[np.ix_(block, block)]

    def coherent(self, values: Values) -> Array:
        """Return each block's fluctuations, with the amplitudes correlated as the modes are."""
        amplitude = np.concatenate([shapes[:, 0] for shapes in self.shapes])
        others = linalg.block_diag(*(shapes[:, 1:] for shapes in self.shapes))
        back = np.argsort(np.concatenate(self.places))
        loadings = self._loadings(values)[self.block]
        return np.column_stack([amplitude[back, None] * loadings, others[back]])
