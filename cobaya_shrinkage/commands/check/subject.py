"""What the questions are asked of: mocks, a covariance, and a model that may be a linear one."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import stats

from cobaya_shrinkage.analysis.analysis import Analysis
from cobaya_shrinkage.analysis.best_fit import BestFit, Term, best_fit, half_width, variance_factor
from cobaya_shrinkage.commands.shared.goodness import constrained_directions
from cobaya_shrinkage.commands.shared.linearised import LinearFits, LinearModel
from cobaya_shrinkage.commands.shared.refits import Mapper, Recipe, Refit, Trial
from cobaya_shrinkage.commands.shared.run import Run
from cobaya_shrinkage.estimators.result import Estimate
from cobaya_shrinkage.forms.family import Form, plain_gaussian
from cobaya_shrinkage.support.arrays import Array, Flags
from cobaya_shrinkage.support.linalg import with_added

GAUSSIAN = plain_gaussian("one survey's")


@dataclass(eq=False)
class Subject:
    """One covariance with its mocks, and the fit to their mean.

    Parameters
    ----------
    analysis : Analysis
        Its request holds the mocks.
    n_parameters : int
    term : Term
        The likelihood as the run has it. With no run, its templates are the whole model.
    mapper : callable
        Shares out the refits.
    run : Run, optional
    corrected : Estimate, optional
        Given if the covariance is not from these mocks: what they make of it, at their own volume.

    Attributes
    ----------
    mocks, deviations : ndarray, shape (n, d)
        As they are, and less their mean.
    unit : str
        What those rows are called.
    scale : float
        The data's variance over theirs.
    survey : Estimate
        The `typical` covariance of the analysis's own estimate.
    mean_fit, residual : BestFit, ndarray of shape (d,)
        The fit to the mean under that covariance, and what it leaves.
    linear : LinearModel
        Around that fit, with the mean as its data.
    quantities : dict
        The value there of each fitted or derived parameter, and its gradient.
    names, gradients : list of str, ndarray of shape (names, fitted parameters)
        Those that are reported.
    labels : dict
        Their LaTeX, where they have any.
    directions : ndarray, shape (d, p)
        What the parameters can absorb.
    dof : int
        The degrees of freedom that a fit leaves.
    n_constrained : float
        The number of parameters that the data constrain, and not their priors.
    """

    analysis: Analysis
    n_parameters: int
    term: Term
    mapper: Mapper
    run: Run | None = None
    corrected: Estimate | None = None

    def __post_init__(self) -> None:
        analysis = self.analysis
        self.recipe, self.survey = Recipe.of(analysis), self.typical(analysis.estimate)
        self.mocks, self.unit = self.recipe.request.mocks, analysis.method.rows_are
        self.scale, mean = analysis.method.covariance_scale, self.mocks.mean(axis=0)
        self.mean_fit = best = self.full_fit(mean, self.survey, GAUSSIAN)
        self.deviations, self.residual = self.mocks - mean, mean - best.vectors[0]
        self.linear, self.quantities = LinearModel.around(best, mean, None), self.values_at(best)
        # Marginalised parameters are of no interest, unless there are no others.
        idle = {*best.names} - {*best.point} if {*best.names} & {*best.point} else ()
        gradients = {name: row for name, (_, row) in self.quantities.items() if name not in idle}
        fits = self.linear.fits(self.survey, GAUSSIAN, mean[None], np.array([*gradients.values()]))
        self.names = [name for name, felt in zip(gradients, fits.scatters[0], strict=True) if felt]
        if not self.names:
            raise ValueError("No parameter moves the model in the kept bins. Check their priors.")
        self.gradients = np.array([gradients[name] for name in self.names])
        self.labels = self.run.labels if self.run else {}
        self.directions = constrained_directions(best.jacobians[0], analysis.estimate)
        self.dof = len(mean) - self.directions.shape[1]
        widths = [prior.width for prior in best.parameters]
        self.n_constrained = float(np.sum(1 - (best.errors / widths) ** 2))

    def under(self, matrix: Array) -> "Subject":
        """Return the same mocks and model under a covariance of the data that is taken as known."""
        method = replace(self.analysis.method, likelihood_form="auto")
        given = replace(self.analysis, method=method, estimate=Estimate("sample", matrix, np.inf))
        request = replace(self.recipe.request, target=matrix / self.scale)
        own = replace(self.recipe, request=request).estimate(np.arange(len(self.mocks)))
        return replace(self, analysis=given, corrected=own)

    def unscaled(self) -> "Subject":
        """Return the same at the mocks' own volume, where alone they can test a covariance."""
        if self.scale == 1:
            return self
        method = replace(self.analysis.method, covariance_scale=1)
        estimate = self.analysis.estimate.scaled(1 / self.scale)
        return replace(self, analysis=replace(self.analysis, method=method, estimate=estimate))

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

    @cached_property
    def held_out(self) -> list[Refit]:
        """Rows of the mocks, each with a covariance that has not seen them."""
        if self.corrected:
            return [(np.arange(len(self.mocks)), self.analysis.estimate)]
        return self.refits(self.recipe.cross_validation(), "Estimating without each mock")

    def full_fit(self, data: Array, estimate: Estimate, form: Form) -> BestFit:
        """Return the full model's fit to other data, under this estimate alone."""
        term = replace(self.term, data=data, covariance=estimate.covariance, form=form, added=None)
        return self.run.best_fit([term]) if self.run else best_fit([term], {})

    def values_at(self, best: BestFit) -> dict[str, tuple[float, Array]]:
        """Return the value of each fitted or derived parameter at a fit, and its gradient."""
        fitted = zip(best.values, np.eye(len(best.names)), strict=True)
        derived = self.run.derived(best) if self.run else {}
        return dict(zip(best.names, fitted, strict=True)) | derived

    def linear_fits(self, estimate: Estimate, form: Form, residuals: Array) -> LinearFits:
        """Return the reported parameters' fits to each residual."""
        return self.linear.fits(estimate, form, residuals, self.gradients)

    def held_out_fits(self, residuals: Array) -> list[LinearFits]:
        """Fit each mock's residual as it is `held_out`. A copy keeps the factors from piling up."""
        parts = self.held_out
        return [self.linear_fits(replace(e), self.form(e), residuals[rows]) for rows, e in parts]

    def errors(self, estimate: Estimate) -> Array:
        """Return a typical survey's error bars under an estimate."""
        return self.linear_fits(self.typical(estimate), GAUSSIAN, self.residual[None]).errors[0]

    def alone(self) -> dict[str, Array]:
        """Return the weights of the bins in a fit of each parameter with the others held."""
        best, unit = self.mean_fit, self.analysis.estimate.whitener
        weights = zip(best.names, (unit @ best.jacobians[0]).T @ unit, strict=True)
        among = self.names if len(best.names) > 1 else ()
        return {f"{name} alone": row for name, row in weights if name in among}
