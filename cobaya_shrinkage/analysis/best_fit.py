"""The best fit of one or more likelihoods, by Gauss–Newton steps, and its intervals."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import least_squares
from scipy.special import ndtr, stdtrit

from cobaya_shrinkage.forms.density import LinearPrior
from cobaya_shrinkage.forms.family import Form
from cobaya_shrinkage.models.protocol import Params, linearize
from cobaya_shrinkage.support.arrays import Array
from cobaya_shrinkage.support.linalg import cholesky, whitener, with_added
from cobaya_shrinkage.support.progress import counter


@dataclass(frozen=True)
class Sampled:
    """A sampled parameter, as its `params` entry describes it.

    Attributes
    ----------
    start : float
        The centre of `ref`, or else the prior's median.
    low, high : float
        The prior's bounds, which may be infinite.
    mean, width : float
        The prior's median and its standard deviation.
    gaussian : bool
        Whether the prior is a Gaussian.
    step : float
        A small step, for derivatives.
    log_prior : callable
    """

    start: float
    low: float
    high: float
    mean: float
    width: float
    gaussian: bool
    step: float
    log_prior: Callable[[Array], Array]

    @classmethod
    def linear(cls, prior: LinearPrior, step: float = 0.0) -> Self:
        """Describe a marginalised parameter in the same way."""

        def log_prior(x: Array) -> Array:
            return -(((x - prior.loc) / prior.scale) ** 2) / 2

        loc, scale = prior.loc, prior.scale
        return cls(loc, -math.inf, math.inf, loc, scale, scale < math.inf, step, log_prior)

    def bracket(self, value: float) -> tuple[float, float]:
        """Return two values around `value` to difference between, inside the prior."""
        return max(value - self.step, self.low), min(value + self.step, self.high)


@dataclass(frozen=True, eq=False)
class Term:
    """One likelihood in a fit.

    Attributes
    ----------
    name : str
    data : ndarray, shape (d,)
    covariance : ndarray, shape (d, d)
    form : Form
    rows : callable
        From the sampled parameters to the model vector and then the q templates: (1 + q, d).
    priors : mapping
        The prior of each template's amplitude.
    added : ndarray of shape (d, d), or None
        A known covariance, which the form does not correct.
    """

    name: str
    data: Array
    covariance: Array
    form: Form
    rows: Callable[[Params], Array]
    priors: Mapping[str, LinearPrior] = field(default_factory=dict)
    added: Array | None = None


@dataclass(frozen=True, eq=False)
class BestFit:
    """The peak of the posterior, with the marginalised parameters fitted like the others.

    Attributes
    ----------
    names : list of str
        The sampled parameters, then the marginalised ones.
    parameters : list of Sampled
        Their priors.
    values : ndarray
    covariance : ndarray
        Of the linearised model, scaled so that its diagonal gives the 68.3% intervals.
    vectors, jacobians : list of ndarray
        Each term's model, of shape (d,), and its derivatives, of shape (d, parameters).
    point : dict
        The sampled parameters, and those that were held.
    """

    names: list[str]
    parameters: list[Sampled]
    values: Array
    covariance: Array
    vectors: list[Array]
    jacobians: list[Array]
    point: dict[str, float]

    @property
    def errors(self) -> Array:
        """Half the width of each parameter's 68.3% interval."""
        return np.sqrt(np.diag(self.covariance))


def variance_factor(form: Form, misfit: Any, constrained: float) -> Any:
    """Return v, such that the posterior has the scale matrix v (JᵀC⁻¹J)⁻¹.

    `misfit` is the least rᵀC⁻¹r, and `constrained` the number of parameters that the data, and
    not their priors, constrain. A t posterior has m − `constrained` degrees of freedom.
    """
    if form.is_gaussian:
        return form.scale + 0 * misfit
    return (form.scale + misfit) / max(form.exponent - constrained, 0.5)


def half_width(dof: float, sigmas: int = 1) -> float:
    """Return half the 68.3% interval (or 95.4%, for two `sigmas`) of a t of unit scale."""
    return float(sigmas if math.isinf(dof) else stdtrit(max(dof, 0.5), ndtr(sigmas)))


class _Problem:
    """The terms' models, end to end, as a function of one vector of all their parameters."""

    def __init__(self, terms: Sequence[Term], sampled: Mapping[str, Sampled], held: Params) -> None:
        self.terms, self.sampled, self.held = terms, sampled, held
        self.names, self.parameters = list(sampled), list(sampled.values())
        for term in terms:
            for name, prior in term.priors.items():
                self.names.append(f"{name} ({term.name})" if name in self.names else name)
                self.parameters.append(Sampled.linear(prior))
        if not self.names:
            raise ValueError("No parameter is free, so there is nothing to fit. Give one a prior.")
        self.data = np.concatenate([term.data for term in terms])
        self.starts = np.cumsum([0, *(len(term.data) for term in terms[:-1])])
        self._tick = counter("Finding the best fit")

    def point(self, x: Array) -> dict[str, float]:
        return {**self.held, **dict(zip(self.sampled, x.tolist(), strict=False))}

    def rows(self, point: Params, x: Array) -> Array:
        """Return the vector, with the templates at their amplitudes in `x`, and the templates."""
        self._tick()
        amplitudes, row = x[len(self.sampled) :], 1
        rows = np.zeros((1 + len(amplitudes), len(self.data)))
        for term, start in zip(self.terms, self.starts, strict=True):
            own, columns = term.rows(point), slice(start, start + len(term.data))
            rows[0, columns], rows[row : row + len(own) - 1, columns] = own[0], own[1:]
            row += len(own) - 1
        rows[0] += amplitudes @ rows[1:]
        return rows

    def vector(self, x: Array) -> Array:
        return self.rows(self.point(x), x)[0]

    def jacobian(self, x: Array) -> Array:
        point = self.point(x)
        steps = {name: line.bracket(point[name]) for name, line in self.sampled.items()}
        return linearize(lambda moved: self.rows(moved, x), point, steps).directions.T

    def minimize(self, whiten: Array, start: Array, rough: bool) -> Array:
        """Return the least χ² plus Gaussian priors, within the priors' bounds."""
        low, high, means, pull = np.transpose(
            [(p.low, p.high, p.mean, p.gaussian / p.width) for p in self.parameters]
        )

        def residuals(x: Array) -> Array:
            try:
                return np.concatenate([whiten @ (self.vector(x) - self.data), pull * (x - means)])
            except ValueError:  # The step went too far, and an infinite cost shortens it.
                return np.full(len(self.data) + len(x), np.inf)

        def jacobian(x: Array) -> Array:
            return np.vstack([whiten @ self.jacobian(x), np.diag(pull)])

        settings = {"x_scale": "jac", "ftol": 1e-4 if rough else 1e-6, "max_nfev": 200}
        result = least_squares(residuals, start, jacobian, (low, high), **settings)
        if not (result.success or rough):
            raise ValueError(
                "The search for the best fit did not converge. Give the parameters a closer `ref`."
            )
        return result.x


def best_fit(
    terms: Sequence[Term],
    parameters: Mapping[str, Sampled],
    held: Params | None = None,
    rough: bool = False,
) -> BestFit:
    """Return the joint best fit of `terms`, under the parameters' own priors.

    A t form is a Gaussian whose variance follows the misfit, so the fit is repeated until that
    variance settles.

    Parameters
    ----------
    terms : sequence of Term
    parameters : mapping
        The sampled parameters to vary, from their `start`.
    held : mapping, optional
        The values of any others that the terms' models need.
    rough : bool
        Whether only the size of the least χ² matters. The search is then shorter, and never fails.
    """
    problem = _Problem(terms, parameters, held or {})
    x = np.array([line.start for line in problem.parameters])
    problem.vector(x)  # A theory that fails at the very start should say so.
    # A bounded prior caps the error of a parameter that the data leave free.
    prior_precision = np.diag([line.width**-2 for line in problem.parameters])
    forms, starts = [term.form for term in terms], problem.starts
    factors = np.array([form.scale if form.is_gaussian else 1.0 for form in forms])
    fitted_at = np.zeros(len(terms))
    for _ in range(20):
        parts = (with_added(v * t.covariance, t.added) for v, t in zip(factors, terms, strict=True))
        whiten = block_diag(*(whitener(cholesky(part)) for part in parts))
        # The peak follows the variance only weakly, through priors and other terms.
        if not np.allclose(fitted_at, factors, rtol=0.03):
            x, fitted_at = problem.minimize(whiten, x, rough), factors
            vector, jacobian = problem.vector(x), problem.jacobian(x)
        design = whiten @ jacobian
        total = design.T @ design + prior_precision
        scale = np.outer(*[np.diag(total) ** -0.5] * 2)
        covariance = np.linalg.inv(total * scale) * scale
        constrained = np.add.reduceat(np.vecdot(design @ covariance, design), starts)
        misfits = factors * np.add.reduceat((whiten @ (problem.data - vector)) ** 2, starts)
        used, factors = factors, np.array([*map(variance_factor, forms, misfits, constrained)])
        if np.allclose(factors, used, rtol=1e-3):
            break
    covariance *= half_width(sum(form.exponent for form in forms) - constrained.sum()) ** 2
    by_term = np.split(vector, starts[1:]), np.split(jacobian, starts[1:])
    return BestFit(problem.names, problem.parameters, x, covariance, *by_term, problem.point(x))
