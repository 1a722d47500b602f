"""The posterior of a statistic's mean over the parameters, from whitened simulations.

The fit is made where the simulations' own noise is white, along the modes in which their means
vary most. A mode that stands out from the noise is a group of its own, and the others form one.
Each is a constant, a plane and curved terms, made orthogonal so that their errors are independent.
"""

from itertools import combinations

import numpy as np
from numpy.polynomial.polynomial import polyvander
from scipy import special

from cobaya_shrinkage.simulations.curvature import Curvature, powers_for
from cobaya_shrinkage.simulations.seeds import Seeds
from cobaya_shrinkage.support.arrays import Array

# The draws of the slopes' population, the sweeps behind each, and its least signal over the noise.
# That is so low that a direction with no sign of a signal mostly gets none.
_DRAWS, _SWEEPS, _LEAST = 48, 20, 1e-6
# The modes and the shape are taken as known, which leaves the curved terms' variance this short.
_MARGIN = 1.3


def signal_fits(power: Array, d: int, least: float) -> tuple[Array, Array]:
    """Return a grid of signal variances, and ln L on it for each sum of d squares in `power`."""
    grid = np.geomspace(least, 100 * (1 + power.max() / d), 120)
    return grid, -(d * np.log1p(grid) + power[..., None] / (1 + grid)) / 2


def draw_gains(slopes: Array, count: int, least: float, rng: np.random.Generator) -> Array:
    """Return `count` roots R of G = R Rᵀ for (p, d) `slopes`, with no signal below `least`.

    Each bin's true slopes are N(0, F), and are measured as b with unit noise. Given F, they have
    the mean G b and the covariance G, with the gain G = F/(F + 1). F is poorly known just where it
    matters, so it is drawn, under a prior that is uniform in its axes and its log eigenvalues.

    Each draw ends one Gibbs chain. Given the axes, the eigenvalues are independent; given those,
    twice the angle of a turn in the plane of two axes has a von Mises distribution.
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


class Surface:
    """The mean at any point, from (n, p) `points` and a `root` of their own noise's covariance.

    Its error is taken to be diagonal in the `axes` of the average error, which are columns.
    """

    def __init__(self, points: Array, seeds: Seeds, root: Array) -> None:
        count, d, n = len(points), len(root), points.shape[1] + 1
        self.half, self._powers = np.ptp(points, axis=0) / 2, powers_for(points)
        self._centre = points.min(axis=0) + self.half
        terms = seeds.whiten(self._terms(points))
        frame, triangle = np.linalg.qr(terms[:, :n], mode="complete")
        terms, means = frame.T @ terms[:, n:], frame.T @ np.linalg.solve(root, seeds.means.T).T

        _, singular, modes = np.linalg.svd(means[1:], full_matrices=count <= d)
        edge = np.sqrt(count - 1) + np.sqrt(d)  # Of pure noise (Marchenko & Pastur 1967).
        group = np.minimum(np.arange(d), np.sum(singular > edge))
        self.members, means = np.eye(group[-1] + 1)[group], means @ modes.T
        self.curvature = fit = Curvature(terms[n:], means[n:], self._powers[n:], self.members)
        self.surprise = fit.surprise(frame[:, n:].T @ seeds.whiten(np.eye(count)))
        self._to_plane, self._overlap = np.linalg.inv(triangle[:n]), terms[:n] @ fit.basis
        self.sigma = np.sqrt(self.members @ fit.noise)
        self.slopes = means[1:n] / self.sigma
        roots = draw_gains(self.slopes, _DRAWS, _LEAST, np.random.default_rng(0))
        self._gains = np.hstack(list(roots @ roots.mT))

        # What the polynomial cannot follow shows as more noise, and is there at new points too.
        rough = np.maximum(fit.noise - 2, 0) * np.mean(1 / seeds.counts)
        plane, curved = (np.mean(part**2, axis=0) for part in self.coordinates(points))
        average = self.members @ (rough + plane.sum() * fit.noise + curved @ fit.variances)
        self.axes = np.linalg.svd(root @ modes.T * np.sqrt(average))[0]
        self.to_axes = modes @ root.T @ self.axes
        shares = self.members.T @ self.to_axes**2
        self._plane, self._curved = means[:n] @ self.to_axes, fit.means @ self.to_axes
        self._own, self._doubts = fit.noise @ shares, _MARGIN * fit.variances @ shares
        offset = self._own * self._to_plane[0, 0] ** 2 + seeds.offsets(self._own, _DRAWS)
        self._floor = offset.clip(0) + rough @ shares

    def _terms(self, points: Array) -> Array:
        table = polyvander((points - self._centre) / self.half, self._powers.max())
        return table[:, np.arange(len(self.half)), self._powers].prod(axis=-1)

    def coordinates(self, points: Array) -> tuple[Array, Array]:
        """Return the constant with the plane, and the curved terms, at (n, p) points."""
        terms, size = self._terms(points), len(self._to_plane)
        plane = terms[:, :size] @ self._to_plane
        return plane, terms[:, size:] @ self.curvature.basis - plane @ self._overlap

    def predict(self, points: Array) -> tuple[Array, Array]:
        """Return the means and their variances along `axes`, each of shape (n, draws, d)."""
        plane, curved = self.coordinates(points)
        shrunk = (plane[:, 1:] @ self._gains).reshape(len(points), _DRAWS, len(self.half))
        means = shrunk @ self._plane[1:]
        means += (plane[:, :1] * self._plane[0] + curved @ self._curved)[:, None]
        variances = shrunk @ plane[:, 1:, None] * self._own
        variances += self._floor
        variances += (curved**2 @ self._doubts)[:, None]
        return means, variances
