"""Posteriors with no MCMC, from the model linearised at its best fit."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import stats

from cobaya_shrinkage.analysis.best_fit import BestFit, half_width, variance_factor
from cobaya_shrinkage.estimators.result import Estimate
from cobaya_shrinkage.forms.family import Form
from cobaya_shrinkage.support.arrays import Array

# How often the intervals of one and two σ should hold the truth, by their names in a table.
NOMINAL = {"68": math.erf(0.5**0.5), "95": math.erf(2**0.5)}


@dataclass(frozen=True, eq=False)
class Surface:
    """The log posterior of the first one or two parameters, up to a constant, on a grid."""

    axes: list[Array]
    log_density: Array


@dataclass(frozen=True, eq=False)
class Marginals:
    """Each parameter's posterior mean, its standard deviation and its KL from the reference."""

    mean: Array
    deviation: Array
    kl: Array


@dataclass(frozen=True, eq=False)
class LinearFits:
    """Fits to m residuals, for k quantities that are linear in the parameters.

    Attributes
    ----------
    shifts : ndarray, shape (m, k)
        From the quantities' values at the priors' centres.
    variances : ndarray, shape (m, p)
        Of each posterior along its principal axes, as a share of the priors'.
    loadings : ndarray, shape (p, k)
        How far a prior's width along each axis moves each quantity.
    dof : float
        Each posterior is a t with so many degrees of freedom.
    """

    shifts: Array
    variances: Array
    loadings: Array
    dof: float

    @property
    def scales(self) -> Array:
        """The scale of each quantity's posterior."""
        return np.sqrt(self.variances @ self.loadings**2)

    @property
    def scatters(self) -> Array:
        """The part of each scale that noise in the data causes. The priors carry the rest."""
        return np.sqrt((self.variances * (1 - self.variances)) @ self.loadings**2)

    @property
    def errors(self) -> Array:
        """Half the width of each 68.3% interval."""
        return self.scales * half_width(self.dof)


@dataclass(frozen=True, eq=False)
class LinearModel:
    """The model as linear around its best fit, with each prior as a Gaussian of its own width.

    Attributes
    ----------
    centre, width : ndarray, shape (p,)
        The priors. One that is not Gaussian is centred on the best fit.
    design : ndarray, shape (d, p)
        The derivatives, times `width`.
    residual : ndarray, shape (d,)
        The data less the model at `centre`.
    reference : Marginals or None
    """

    centre: Array
    width: Array
    design: Array
    residual: Array
    reference: Marginals | None = None

    @classmethod
    def around(cls, fit: BestFit, data: Array, reference: Estimate | None) -> Self:
        """Return the model of a one-term fit."""
        lines = fit.parameters
        gaussian = [line.gaussian for line in lines]
        centre = np.where(gaussian, [line.mean for line in lines], fit.values)
        width = np.minimum([line.width for line in lines], 1e3 * fit.errors)
        residual = data - fit.vectors[0] - fit.jacobians[0] @ (centre - fit.values)
        parts = centre, width, fit.jacobians[0] * width, residual
        exact = cls(*parts).marginals(reference, reference.form("gaussian")) if reference else None
        return cls(*parts, exact)

    def fits(
        self, fit: Estimate, form: Form, residuals: Array, gradients: Array | None = None
    ) -> LinearFits:
        """Fit each row of `residuals`, for the parameters or for `gradients` of shape (k, p)."""
        d, p = self.design.shape
        left, singular, axes = np.linalg.svd(fit.whitener @ self.design, full_matrices=p > d)
        unit = residuals @ fit.whitener.T
        along = np.pad(unit @ left, ((0, 0), (0, p - len(singular))))
        singular = np.pad(singular, (0, p - len(singular)))
        outside = np.maximum(np.vecdot(unit, unit) - np.vecdot(along, along), 0)
        factor = np.ones((len(residuals), 1))
        for _ in range(3):
            free = factor / (factor + singular**2)
            constrained = p - float(np.mean(free.sum(axis=1)))
            misfit = outside + np.sum((free * along) ** 2, axis=1)
            factor = variance_factor(form, misfit, constrained)[:, None]
        spread = factor + singular**2
        loadings = axes * self.width if gradients is None else (axes * self.width) @ gradients.T
        shifts = (singular * along / spread) @ loadings
        return LinearFits(shifts, factor / spread, loadings, form.exponent - constrained)

    def coverage(self, fit: Estimate, form: Form, noise: Array, truths: Array) -> Array:
        """Return how often the 68.3% and 95.4% intervals hold the truth: shape (2, p).

        Each row of `noise` is a held-out mock less the mean. Its row of `truths` is drawn from
        the priors, so a parameter that its prior dominates is covered at the nominal rate too.
        """
        fits = self.fits(fit, form, noise + truths @ self.design.T)
        pulls = np.abs(fits.shifts - truths * self.width) / fits.scales
        return np.array([np.mean(pulls < half_width(fits.dof, level), axis=0) for level in (1, 2)])

    def marginals(self, fit: Estimate, form: Form) -> Marginals:
        """Return the marginal posteriors of the data."""
        fits = self.fits(fit, form, self.residual[None])
        mean, scale, dof = self.centre + fits.shifts[0], fits.scales[0], fits.dof
        deviation = scale * (math.sqrt(1 / (1 - 2 / dof)) if dof > 2 else math.inf)
        if (exact := self.reference) is None:
            return Marginals(mean, deviation, np.zeros_like(mean))
        entropy = stats.t.entropy(max(dof, 0.5)) + np.log(scale / exact.deviation)
        second_moment = (deviation**2 + (mean - exact.mean) ** 2) / exact.deviation**2
        return Marginals(mean, deviation, (math.log(2 * math.pi) + second_moment) / 2 - entropy)

    def surface(self, fit: Estimate) -> Surface:
        """Return the posterior of the first two parameters, under the Gaussian form."""
        fits = self.fits(fit, fit.form("gaussian"), self.residual[None])
        shown, mean = fits.loadings[:, :2], (self.centre + fits.shifts[0])[:2]
        precision = np.linalg.inv((shown.T * fits.variances[0]) @ shown)
        grid = mean[:, None] + np.outer(fits.scales[0, :2], np.linspace(-4, 4, 41))
        offsets = np.stack(np.meshgrid(*grid, indexing="ij"), axis=-1) - mean
        return Surface([*grid], -np.vecdot(offsets @ precision, offsets) / 2)
