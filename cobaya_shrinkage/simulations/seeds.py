"""The noise of a suite's means, with whatever its points share through their seeds."""

import numpy as np
from scipy.linalg import helmert, solve_triangular

from cobaya_shrinkage.support.arrays import Array

# As shares of the mocks' variance: the least that counts, and what is taken for no noise at all.
_FLOOR, NOISELESS = 1e-8, 0.01


class Seeds:
    """Each point's whitened realisations, and how those of the same number correlate.

    That is measured on the largest block of points and numbers that is full. The points are taken
    to correlate alike, but for what stands out from the block's own noise (Ledoit & Wolf 2004): a
    point that is noisier, or that has other seeds.

    Attributes
    ----------
    own, shared : float
        The variance that a point has to itself, and that all share, over the mocks'.
    scatter : ndarray, shape (samples, d)
        Independent samples of the own noise. There are none unless two points are repeated.
    means : ndarray, shape (points, d)
        In the frame of `whiten`. A point is compared with others on its own seeds only.
    """

    def __init__(self, white: list[Array]) -> None:
        self._order = np.argsort([-len(rows) for rows in white], kind="stable")
        self.counts, d = np.array([len(white[i]) for i in self._order]), white[0].shape[1]
        self.own, self.shared, self.scatter = 1.0, 0.0, np.empty((0, d))
        self._root, self.means = np.eye(len(white)), np.empty((len(white), d))
        if last := int(np.argmax(np.arange(len(white)) * (self.counts - 1))):
            n = min(self.counts[last], 1000)
            self._measure(helmert(n) @ [white[index][:n] for index in self._order[: last + 1]])
        self.are_matched = self.shared > self.own / 4
        for n in np.unique(self.counts):
            first = self.whiten(np.array([rows[:n].mean(axis=0) for rows in white]))
            self.means[self.counts == n] = first[self.counts == n]

    def _measure(self, contrasts: Array) -> None:
        m, d, block = len(contrasts), contrasts.shape[2], contrasts.reshape(len(contrasts), -1)
        self.own = max(block.var(axis=0, ddof=1).mean(), _FLOOR)
        self.shared = max(np.mean(block**2) - self.own, 0.0)
        self._root = root = np.linalg.cholesky(self._root + self.shared / self.own)
        unit = solve_triangular(root[:m, :m], block, lower=True)
        excess = unit @ unit.T / (self.own * unit.shape[1]) - np.eye(m)
        # The bins' noise is not quite white, so they count as half as many.
        chance = 2 * m * (m + 1) / unit.shape[1]
        trust = 1 - chance / max(np.sum(excess**2), chance)
        root[:, :m] = root[:, :m] @ np.linalg.cholesky(np.eye(m) + trust * excess)
        self.scatter = solve_triangular(root[:m, :m], block, lower=True)[1:].reshape(-1, d)

    def whiten(self, values: Array) -> Array:
        """Return a function of the points in the frame where the means' noise is white."""
        solved = solve_triangular(self._root, values[self._order], lower=True)
        return np.sqrt(self.counts[:, None]) * solved

    def offsets(self, own: Array, draws: int) -> Array:
        """Return what each draw adds to the constant's variance, for modes of this `own` noise.

        The frame gives all modes one ratio of shared to own noise, but it is the sum that they have
        in common. Single realisations that scatter less than the mocks may share the rest, or be
        quieter. They cannot say which, so half the draws take each, and the data decide.
        """
        shared = np.zeros((draws, len(own)))
        if self.are_matched:
            shared += np.maximum(self.own + self.shared - own, 0) - own * self.shared / self.own
        elif not len(self.scatter) and own.mean() > NOISELESS:
            shared[::2] = max(1 - own.mean(), 0)
        return shared / self.counts[0]
