"""What the questions are asked of. It needs no YAML, and its model may be a linear one."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy import stats

from cobaya_shrinkage.analysis.analysis import Analysis
from cobaya_shrinkage.analysis.best_fit import BestFit, Term
from cobaya_shrinkage.analysis.intervals import half_width, variance_factor
from cobaya_shrinkage.commands.shared.goodness import constrained_directions
from cobaya_shrinkage.commands.shared.linearised import LinearFits, LinearModel
from cobaya_shrinkage.commands.shared.refits import Mapper, Recipe, Refit, Trial
from cobaya_shrinkage.estimators.result import Estimate
from cobaya_shrinkage.forms.family import Form, plain_gaussian
from cobaya_shrinkage.support.arrays import Array, Flags
from cobaya_shrinkage.support.linalg import with_added

# A parameter tests the covariance if the data's noise causes this share of its error bar.
_FEELS_THE_DATA = 0.1
GAUSSIAN = plain_gaussian("one survey's")


class Subject:
    """One likelihood with its mocks, and the fit to their mean.

    Parameters
    ----------
    analysis : Analysis
    n_parameters : int
    term : Term
        The likelihood as the run has it.
    fit : callable
        From a list of terms to their best fit, as the `fit` command finds it.
    mapper : callable
        Shares out the refits.
    derive : callable
        From a best fit to the `derived` parameters, as in `quantities`.

    Attributes
    ----------
    mocks, deviations : ndarray, shape (n, d)
        As they are, and less their mean.
    unit : str
        What those rows are called.
    survey : Estimate
        The `typical` covariance of the run's own estimate.
    mean_fit, residual : BestFit, ndarray of shape (d,)
        The fit to the mean under that covariance, and what it leaves.
    linear : LinearModel
        Around that fit, with the mean as its data.
    quantities : dict
        The value there of each fitted or `derived` parameter, and its gradient.
    names, tested : list of str, ndarray of int
        The parameters that are reported, and their places in `mean_fit`.
    directions : ndarray, shape (d, p)
        What the parameters can absorb.
    dof : int
        The degrees of freedom that a fit leaves.
    n_constrained : float
        The number of parameters that the data constrain, and not their priors.
    """

    def __init__(
        self,
        analysis: Analysis,
        n_parameters: int,
        term: Term,
        fit: Callable[[list[Term]], BestFit],
        mapper: Mapper,
        derive: Callable[[BestFit], dict[str, tuple[float, Array]]] = lambda _: {},
    ) -> None:
        self.analysis, self.n_parameters = analysis, n_parameters
        self.term, self.fit, self.mapper = term, fit, mapper
        self.recipe, self.survey = Recipe.of(analysis), self.typical(analysis.estimate)
        self.mocks, self.unit = self.recipe.request.mocks, analysis.method.rows_are
        mean = self.mocks.mean(axis=0)
        self.mean_fit = best = self.full_fit(mean, self.survey, GAUSSIAN)
        self.deviations, self.residual = self.mocks - mean, mean - best.vectors[0]
        self.derived, axes = derive(best), np.eye(len(best.names))
        fitted = {name: (best.values[i], axes[i]) for i, name in enumerate(best.names)}
        self.quantities = fitted | self.derived
        self.linear = LinearModel.around(best, mean, None)
        fits = self.linear.fits(self.survey, GAUSSIAN, self.linear.residual[None])
        shares = (fits.scatters / fits.scales)[0]
        # Marginalised parameters are of no interest, unless there are no others.
        wanted = (shares > _FEELS_THE_DATA) & np.isin(best.names, list(best.point))
        self.tested = np.flatnonzero(wanted if wanted.any() else shares >= min(shares.max(), 0.5))
        self.names = [best.names[index] for index in self.tested]
        self.directions = constrained_directions(best.jacobians[0], analysis.estimate)
        self.dof = len(mean) - self.directions.shape[1]
        widths = [prior.width for prior in best.parameters]
        self.n_constrained = float(np.sum(1 - (best.errors / widths) ** 2))

    def form(self, estimate: Estimate) -> Form:
        """Return the run's form for another estimate."""
        return replace(self.analysis, estimate=estimate).form(self.n_parameters)

    def typical(self, estimate: Estimate, kept: Flags | slice = slice(None)) -> Estimate:
        """Return the known covariance that gives a typical survey an estimate's error bars.

        Under a t, the error bars follow the misfit, and the mocks' mean has almost none. Only the
        `kept` columns count.
        """
        fit = replace(estimate, covariance=estimate.covariance[kept][:, kept])
        form, n, p = self.form(fit), fit.n_mocks, min(self.n_parameters, fit.n_bins)
        misfit = float(dof := fit.n_bins - p)
        if fit.noise == "wishart" and dof:
            misfit *= (n - 1) / (n - dof) * stats.f.median(dof, n - dof)
        factor = variance_factor(form, misfit, p) * half_width(form.exponent - p) ** 2
        whole = with_added(factor * estimate.covariance, self.analysis.measurement.added)
        return Estimate("sample", whole[kept][:, kept], np.inf)

    def refits(self, trials: Sequence[Trial], label: str) -> list[Refit]:
        """Return the refits whose estimate has enough mocks for the run's form."""
        usable = []
        for rows, estimate in self.recipe.refits(trials, self.mapper, label):
            with suppress(ValueError):
                self.form(estimate)
                usable.append((rows, estimate))
        return usable

    def full_fit(self, data: Array, estimate: Estimate, form: Form) -> BestFit:
        """Return the full model's fit to other data, under this estimate alone."""
        term = replace(self.term, data=data, covariance=estimate.covariance, form=form, added=None)
        return self.fit([term])

    def linear_fits(self, estimate: Estimate, form: Form, residuals: Array) -> LinearFits:
        """Return the reported parameters' fits to each residual."""
        picked = np.eye(len(self.mean_fit.names))[self.tested]
        return self.linear.fits(estimate, form, residuals, picked)
