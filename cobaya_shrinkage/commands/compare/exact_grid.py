"""Exact posteriors with no MCMC, on a grid of up to two parameters."""

import itertools
import math

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import logsumexp

from cobaya_shrinkage.analysis.best_fit import BestFit, Term
from cobaya_shrinkage.commands.shared.linearised import Marginals, Surface
from cobaya_shrinkage.estimators.result import Estimate
from cobaya_shrinkage.forms.family import Form
from cobaya_shrinkage.support.arrays import Array
from cobaya_shrinkage.support.progress import progress


class GridModel:
    """The full model of one or two parameters on a grid that reaches 40σ, or the priors' bounds.

    The model is evaluated on a coarse grid and splined, which is exact up to cubics such as
    Kaiser's. The grid is densest at the best fit.
    """

    def __init__(self, fit: BestFit, term: Term, reference: Estimate) -> None:
        self.axes, nodes, splines, log_priors = [], [], [], []
        for line, best, error in zip(fit.parameters, fit.values, fit.errors, strict=True):
            bounds = np.array([line.low, line.high])
            low, high = np.arcsinh(np.clip((bounds - best) / error, -40, 40) / 4)
            fine = np.clip(best + 4 * error * np.sinh(np.linspace(low, high, 161)), *bounds)
            coarse = fine[::8]
            nodes.append(coarse)
            self.axes.append(fine)
            splines.append(CubicSpline(coarse, np.eye(len(coarse)))(fine))
            log_priors.append(line.log_prior(fine))
        self._log_prior = np.sum(np.meshgrid(*log_priors, indexing="ij"), axis=0)
        corners = progress([*itertools.product(*nodes)], "Model grid")
        points = (fit.point | dict(zip(fit.names, corner, strict=True)) for corner in corners)
        residuals = term.data - np.array([term.rows(point)[0] for point in points])

        # The residuals span few directions (four for Kaiser), so each estimate costs little.
        left, singular, right = np.linalg.svd(residuals @ reference.whitener.T, full_matrices=False)
        rank = int(np.sum(singular > 1e-10 * singular[0]))
        self._basis = right[:rank] @ reference.factor.T
        weights = (left * singular)[:, :rank].reshape(*map(len, nodes), rank)
        for axis, spline in enumerate(splines):
            weights = np.moveaxis(np.tensordot(spline, weights, (1, axis)), 0, axis)
        self._weights = np.ascontiguousarray(weights)

        cells = [np.gradient(x) * np.r_[0.5, np.ones(len(x) - 2), 0.5] for x in self.axes]
        volume = sum(np.meshgrid(*map(np.log, cells), indexing="ij"))
        self._log_measure = self._log_prior + volume
        exact = self.surface(reference).log_density + volume
        exact -= logsumexp(exact)
        self._others = [tuple({*range(len(nodes))} - {axis}) for axis in range(len(nodes))]
        self._exact = [logsumexp(exact, axis=rest) if rest else exact for rest in self._others]
        self.reference = self.marginals(reference, reference.form("gaussian"))

    def _quadratic(self, fit: Estimate) -> Array:
        unit = self._basis @ fit.whitener.T
        flat = self._weights.reshape(-1, len(unit))
        return np.einsum("ij,ij->i", flat @ (unit @ unit.T), flat).reshape(self._log_prior.shape)

    def marginals(self, fit: Estimate, form: Form) -> Marginals:
        """Return the marginal posteriors of the data."""
        log_mass = form.log_kernel(self._quadratic(fit)) + self._log_measure
        mass = np.exp(np.maximum(log_mass - log_mass.max(), -200))
        mass /= mass.sum()
        moments = []
        for axis, others, exact in zip(self.axes, self._others, self._exact, strict=True):
            marginal = mass.sum(axis=others)
            mean = marginal @ axis
            deviation = math.sqrt(marginal @ (axis - mean) ** 2)
            moments.append([mean, deviation, marginal @ (np.log(marginal) - exact)])
        return Marginals(*np.transpose(moments))

    def surface(self, fit: Estimate) -> Surface:
        """Return the posterior under the Gaussian form."""
        log_likelihood = fit.form("gaussian").log_kernel(self._quadratic(fit))
        return Surface(self.axes, log_likelihood + self._log_prior)
