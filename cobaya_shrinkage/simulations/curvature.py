"""What a plane leaves of the means: a Gaussian process in a basis of polynomials.

The variance of a term falls with its powers, at rates that the means choose. Each group of modes
has its own amplitude and its own noise, and both are averaged over.
"""

from itertools import combinations_with_replacement

import numpy as np
from scipy import optimize, special

from cobaya_shrinkage.support.arrays import Array, IntArray

_MOST_TERMS, _MOST_DEGREE = 300, 12
# The prior of the rates' logarithms: its centre, and the scatter that they share beside their own.
_RATE, _COMMON = -1.0, 1.5
# The noise is about what was measured, or rarely anything at all. These are the weights of two
# inverse-gamma priors, the samples that they are worth, and their sums of squares.
_ODDS, _DOF, _SQUARES = np.reshape([1, 0.02, 30, 0.1, 30, 1e-7], (3, 2, 1, 1))


def powers_for(points: Array) -> IntArray:
    """Return the (terms, p) powers of a polynomial, to the degree that the points can show."""
    count, p = points.shape
    most = min(max(len(np.unique(column)) for column in points.T) - 1, count - p, _MOST_DEGREE)
    degrees = [n for n in range(most + 1) if n < 3 or special.comb(n + p, p) <= _MOST_TERMS]
    terms = (term for n in degrees for term in combinations_with_replacement(range(p), n))
    return np.array([[term.count(i) for i in range(p)] for term in terms])


class Curvature:
    """The posterior of the curved terms (Rasmussen & Williams 2006, chapters 2 and 5).

    Parameters
    ----------
    terms, values : ndarray, shapes (m, terms) and (m, d)
        In the m combinations of the points that no plane reaches. The noise is about one.
    powers : ndarray, shape (terms, p)
    members : ndarray, shape (d, groups)
        One where a mode is in a group.

    Attributes
    ----------
    basis : ndarray, shape (terms, terms)
        Takes the terms to combinations whose errors are independent.
    means, variances : ndarray, shapes (terms, d) and (terms, groups)
        Of those combinations' coefficients.
    noise : ndarray, shape (groups,)
    """

    def __init__(self, terms: Array, values: Array, powers: IntArray, members: Array) -> None:
        sizes, degree = members.sum(axis=0), powers.sum(axis=1)
        frame, triangle = np.linalg.qr(terms)
        reached = frame.T @ values
        beyond = np.sum((values - frame @ reached) ** 2, axis=0) @ members
        # The axes are the prior of the noise, the ratio of curvature to noise, and the group.
        ratios, dof = np.exp(np.arange(-9, 30, 0.25))[:, None], _DOF + len(values) * sizes
        constant = special.gammaln(dof / 2) - special.gammaln(_DOF / 2)
        constant += _DOF / 2 * np.log(_SQUARES) + np.log(_ODDS)

        def evidence(strengths: Array, along: Array) -> tuple[Array, Array]:
            spread = 1 + ratios * strengths
            total = _SQUARES + beyond + (1 / spread) @ (along**2 @ members)
            volume = np.log(spread).sum(axis=1, keepdims=True) * sizes
            return constant - (dof * np.log(total) + volume) / 2, total / dof

        # A term's log variance is linear in its powers, and in how many parameters it joins.
        design = np.column_stack([_COMMON * degree, powers, np.count_nonzero(powers, axis=1)])
        orderings = special.gammaln(degree + 1) - special.gammaln(powers + 1).sum(axis=1)

        def widths(shape: Array) -> Array:
            raw = np.exp((orderings + _RATE * degree + design @ shape) / 2)
            return raw / np.linalg.norm(triangle * raw)

        def cost(shape: Array) -> float:
            scaled = triangle * widths(shape)
            strengths, axes = np.linalg.eigh(scaled @ scaled.T)
            fits = evidence(strengths.clip(0), axes.T @ reached)[0]
            return shape @ shape / 2 - special.logsumexp(fits, axis=(0, 1)).sum()

        start, options = np.zeros(design.shape[1]), {"eps": 1e-3, "gtol": 0.05, "maxiter": 15}
        best = widths(optimize.minimize(cost, start, bounds=[(-5, 5)], options=options).x)
        # The strongest modes choose the shape. A weak one may still curve in other parameters.
        best = np.hypot(best, widths(start))
        left, singular, right = np.linalg.svd(triangle * best)
        unseen = (0, len(powers) - len(singular))
        singular, along = np.pad(singular, unseen), np.pad(left.T @ reached, (unseen, (0, 0)))
        fits, levels = evidence(singular**2, along)
        weights = special.softmax(fits, axis=(0, 1))
        chances, noises = weights.sum(axis=0), np.sum(weights * levels, axis=0)
        kept = (ratios / (1 + ratios * singular**2)).T
        gains = singular[:, None] * kept
        doubt = (gains**2 @ chances - (gains @ chances) ** 2) * (along**2 @ members) / sizes
        self.basis, self.means = best[:, None] * right.T, gains @ chances @ members.T * along
        # Few points leave the amplitude so long a tail that σ has a useful mean, and σ² has none.
        self.variances = (np.sqrt(kept) @ np.sqrt(noises * chances)) ** 2 + doubt.clip(0)
        self.noise = noises.sum(axis=0)
        self._terms, self._values, self._kept = terms, values, kept @ chances @ members.T

    def surprise(self, moves: Array) -> Array:
        """Return how far each point lies from the fit to the others, in σ² of its worst mode.

        The columns of `moves` are the changes of the values as each point moves by one.
        """
        terms, values, dof = self._terms @ self.basis, self._values, max(len(self._values) - 1, 1)
        left, weight = values - terms @ self.means, np.sum(moves**2, axis=0)[:, None]
        known = np.maximum(weight - (moves.T @ terms) ** 2 @ self._kept, 1e-9 * weight + 1e-12)
        own = (moves.T @ left) ** 2 / known
        ratios = own / np.maximum((np.sum(values * left, axis=0) - own) / dof, 1)
        # With few points to spare, the others' scatter is itself uncertain: a Student t.
        return np.max(ratios * (special.stdtr(dof, -np.sqrt(ratios)) < 1e-9), axis=1)
