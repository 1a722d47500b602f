"""How much of the measured slopes is signal, if the bins are draws from one population.

Each bin's p slopes are N(0, F), and are measured with unit noise. Given F, the true ones have the
mean G b and the covariance G, with the gain G = F/(F + 1). F is poorly known just where it
matters, so it is drawn from its posterior, under a prior that is uniform in its axes and in the
logarithms of its eigenvalues.
"""

from itertools import combinations

import numpy as np
from scipy import special

from cobaya_shrinkage.support.arrays import Array

_SWEEPS = 20


def signal_fits(power: Array, d: int, least: float) -> tuple[Array, Array]:
    """Return a grid of signal variances, and ln L on it for each sum of d squares in `power`."""
    grid = np.geomspace(least, 100 * (1 + power.max() / d), 120)
    return grid, -(d * np.log1p(grid) + power[..., None] / (1 + grid)) / 2


def draw_gains(slopes: Array, count: int, least: float, rng: np.random.Generator) -> Array:
    """Return `count` roots R of G = R Rᵀ for (p, d) `slopes`, with no eigenvalue below `least`.

    Each is the end of one Gibbs chain. Given the axes, the eigenvalues are independent; given
    those, twice the angle of a turn in the plane of two axes has a von Mises distribution.
    """
    p, d = slopes.shape
    left, spread, _ = np.linalg.svd(slopes)
    # Each axis carries the slopes along it, so that one turn moves both.
    axes = np.tile(np.hstack([left.T, np.eye(p, len(spread)) * spread]), (count, 1, 1))
    along = axes[..., p:]
    for _ in range(_SWEEPS):
        grid, fits = signal_fits(np.vecdot(along, along), d, least)
        below = special.softmax(fits, axis=-1).cumsum(axis=-1)[..., :-1]
        noise = 1 / (1 + grid[np.sum(below < rng.random((count, p, 1)), axis=-1)])
        for i, k in combinations(range(p), 2):
            both = along[:, i] + 1j * along[:, k]
            pull = (noise[:, k] - noise[:, i]) / 4 * np.sum(both**2, axis=-1)
            turn = np.exp(-0.5j * rng.vonmises(np.angle(pull), np.abs(pull)))
            turned = (axes[:, i] + 1j * axes[:, k]) * turn[:, None]
            axes[:, i], axes[:, k] = turned.real, turned.imag
    return axes[..., :p].mT * np.sqrt(1 - noise)[:, None]
