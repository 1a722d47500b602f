"""Where the emulator is trusted, and the coordinates in which it interpolates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from cobaya_shrinkage.support.arrays import Array

# The region reaches this many times as far as the farthest sample of the posterior.
_MARGIN = 1.6
# The spectrum changes fast as these sums near zero, within the given width: dark energy begins to
# matter at early times, and neutrinos cease to cluster. The names are CAMB's and CLASS's.
_EDGES = {("w", "wa"): 0.05, ("w0_fld", "wa_fld"): 0.05, ("mnu",): 0.05, ("m_ncdm",): 0.02}


def edges(varying: Sequence[str], logarithmic: Any, fixed: Mapping[str, Any]) -> Array:
    """Return rows of slopes and a constant that give the distance from each edge, in its widths."""
    linear = {name for name, log in zip(varying, logarithmic, strict=True) if not log}
    rows = [
        np.array([*(name in names for name in varying), sum(fixed.get(n, 0) for n in names)])
        / width
        for names, width in _EDGES.items()
        if linear >= set(names).intersection(varying) > set()
    ]
    return np.reshape(rows, (-1, len(varying) + 1))


def _coordinates(inputs: Array, logarithmic: Any) -> Array:
    # The far tail of a Gaussian prior may be negative, and is then just very far away.
    return np.log(np.maximum(inputs, 1e-300), out=inputs.copy(), where=logarithmic)


@dataclass(frozen=True, eq=False)
class Region:
    """An ellipsoid around the posterior, in the inputs or their logarithms."""

    logarithmic: Any
    centre: Array
    whitener: Array
    radius: Array

    @classmethod
    def around(cls, inputs: Array, logarithmic: Any) -> Self:
        """Return the region that holds samples of shape (count, inputs), with a margin."""
        x = _coordinates(inputs, logarithmic)
        centre, spread = x.mean(axis=0), np.maximum(x.std(axis=0), 1e-300)
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(((x - centre) / spread).T)))
        # Inputs that are tied to each other leave directions of no width.
        whitener = (axes / np.sqrt(np.maximum(variances, 1e-6))).T / spread
        farthest = np.linalg.norm((x - centre) @ whitener.T, axis=1).max()
        return cls(logarithmic, centre, whitener, np.array(_MARGIN * farthest))

    def coordinates(self, inputs: Array) -> Array:
        """Return the inputs, some as logarithms."""
        return _coordinates(inputs, self.logarithmic)

    def reach(self, inputs: Array) -> Array:
        """Return each point's distance from the centre, which is 1 on the boundary."""
        offsets = (self.coordinates(inputs) - self.centre) @ self.whitener.T
        return np.linalg.norm(offsets, axis=-1) / self.radius

    def holds(self, inputs: Array) -> bool:
        """Return whether one point lies among the samples themselves, and not in the margin."""
        return bool(self.reach(inputs) < 1 / _MARGIN)
