"""Gaussian-process interpolation of many smooth outputs between scattered points."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve, lapack
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from cobaya_shrinkage.support.arrays import Array

# The logs of a correlation length (in spreads of the points), of the linear term's variance and
# of the noise's: the centre and width of each one's prior, and its bounds.
_LENGTH, _LINEAR, _NOISE = (2.5, 1.5, 0.0, 7.0), (-3.0, 4.0, -14.0, 6.0), (-18.0, 6.0, -25.0, -4.0)
# The outputs are strongly correlated, and count as this many independent ones.
_INDEPENDENT = 3


def _kernel(first: Array, second: Array, rates: Array, linear: float) -> tuple[Array, Array]:
    """Return the squared-exponential and the linear part of the prior covariance."""
    smooth = np.exp(-cdist(first * rates, second * rates, "sqeuclidean") / 2)
    return smooth, linear * (1 + first @ second.T)


def _most_likely(nodes: Array, outputs: Array) -> Array:
    """Return the logs of the lengths, the linear variance and the noise that fit the outputs best.

    This is the marginal likelihood of Rasmussen & Williams 2006, equations 5.8 and 5.9, with the
    outputs' common amplitude at its best value.
    """
    count, size = nodes.shape
    centre, width, low, high = np.transpose([*[_LENGTH] * size, _LINEAR, _NOISE])
    # Only the outputs' products with each other enter, so at most `count` columns are needed.
    outputs = np.transpose(np.linalg.qr(outputs.T, mode="r"))
    if not outputs.any():
        return centre

    def cost(logs: Array) -> tuple[float, Array]:
        rates, (linear, noise) = np.exp(-logs[:size]), np.exp(logs[size:])
        smooth, plane = _kernel(nodes, nodes, rates, linear)
        noise *= 1 + linear
        factor = cho_factor(smooth + plane + noise * np.eye(count))
        inverse = cho_solve(factor, np.eye(count))
        solved = cho_solve(factor, outputs)
        misfit = np.vdot(outputs, solved)
        value = count * np.log(misfit) / 2 + np.log(factor[0].diagonal()).sum()
        slope = (inverse - count * solved @ solved.T / misfit) / 2
        weighted, scaled = slope * smooth, nodes * rates
        lengths = 2 * (weighted.sum(axis=0) @ scaled**2 - np.sum(weighted @ scaled * scaled, 0))
        of_noise = noise * np.trace(slope)
        of_linear = np.vdot(slope, plane) + of_noise * linear / (1 + linear)
        pulls = (logs - centre) / width
        gradient = _INDEPENDENT * np.r_[lengths, of_linear, of_noise] + pulls / width
        return (_INDEPENDENT * value + pulls @ pulls / 2) / count, gradient / count

    bounds = list(zip(low, high, strict=True))
    return minimize(cost, centre, jac=True, bounds=bounds, tol=1e-5, options={"maxiter": 60}).x


@dataclass(frozen=True, eq=False)
class Kriging:
    """The means of Gaussian processes on the same points. A group of outputs shares one kernel.

    A kernel is a squared exponential with one length for each input, plus a linear term.

    Attributes
    ----------
    centre, spread : ndarray, shape (inputs,)
        They standardise the inputs.
    nodes : ndarray, shape (points, inputs)
        The standardised training points.
    rates : ndarray, shape (groups, inputs)
        One over the correlation lengths.
    variances : ndarray, shape (groups, 2)
        Those of the linear term and of the noise, over that of the smooth part.
    ends : ndarray of int, shape (groups - 1,)
        Where one group of outputs ends and the next begins.
    weights : ndarray, shape (outputs, points)
        The coefficients of each point's kernel.
    slopes : ndarray, shape (outputs, inputs)
    constants : ndarray, shape (outputs,)
    """

    centre: Array
    spread: Array
    nodes: Array
    rates: Array
    variances: Array
    ends: Any
    weights: Array
    slopes: Array
    constants: Array

    @classmethod
    def fit(cls, x: Array, groups: Sequence[Array], scale: Array | float = 1.0) -> Self:
        """Interpolate `groups` of shape (points, outputs), with errors in units of `scale`."""
        centre, spread = x.mean(axis=0), x.std(axis=0)
        spread = np.maximum(spread, 1e-9 * (np.abs(centre) + 1e-9))
        nodes, kernels, parts = (x - centre) / spread, [], []
        for y in groups:
            mean = y.mean(axis=0)
            logs = _most_likely(nodes, (y - mean) / scale)
            rates, (linear, noise) = np.exp(-logs[:-2]), np.exp(logs[-2:])
            noise *= 1 + linear
            prior = np.add(*_kernel(nodes, nodes, rates, linear)) + noise * np.eye(len(x))
            solved = cho_solve(cho_factor(prior), y - mean).T
            kernels.append((rates, (linear, noise)))
            parts.append((solved, linear * solved @ nodes, mean + linear * solved.sum(axis=1)))
        rates, variances = map(np.array, zip(*kernels, strict=True))
        ends = np.cumsum([y.shape[1] for y in groups])[:-1]
        weights, slopes, constants = (
            np.ascontiguousarray(np.concatenate(part)) for part in zip(*parts, strict=True)
        )
        return cls(centre, spread, nodes, rates, variances, ends, weights, slopes, constants)

    @cached_property
    def _ready(self) -> tuple[Array, list[Array]]:
        return -(self.rates**2) / 2, np.split(self.weights, self.ends)

    def __call__(self, x: Array) -> Array:
        """Return the outputs of all groups at one point."""
        exponents, weights = self._ready
        point = (x - self.centre) / self.spread
        offsets = self.nodes - point
        offsets *= offsets
        smooth = np.exp(exponents.dot(offsets.T))
        result = self.slopes.dot(point)
        result += self.constants
        result += np.concatenate([own.dot(smooth[index]) for index, own in enumerate(weights)])
        return result

    def uncertainty(self, x: Array) -> Array:
        """Return a covariance of the errors at the points `x`, in which all groups count alike."""
        everything, count = (
            np.vstack([self.nodes, (x - self.centre) / self.spread]),
            len(self.nodes),
        )
        total = np.zeros((len(x), len(x)))
        for rates, (linear, noise) in zip(self.rates, self.variances, strict=True):
            prior = np.add(*_kernel(everything, everything, rates, linear))
            prior += noise * np.eye(len(prior))
            known, cross = cho_factor(prior[:count, :count]), prior[:count, count:]
            left = prior[count:, count:] - cross.T @ cho_solve(known, cross)
            total += left / np.trace(left)
        return total / len(self.rates)


def most_informative(covariance: Array, count: int) -> list[int]:
    """Return the indices of points that are each the least known, once those before are known."""
    # These are the pivots of a Cholesky factorisation, which LAPACK counts from 1.
    _, pivots, rank, _ = lapack.dpstrf(covariance)
    return (pivots[: min(count, rank)] - 1).tolist()
