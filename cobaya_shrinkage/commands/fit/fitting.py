"""`cobaya-shrinkage fit`: the best fit, how good it is, and how many mocks it needs."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from cobaya import mpi
from scipy import stats

from cobaya_shrinkage.commands.fit.residuals import save_figure
from cobaya_shrinkage.commands.outputs import claim, figure_path
from cobaya_shrinkage.commands.shared import budget
from cobaya_shrinkage.commands.shared.goodness import Goodness, needs_calibration
from cobaya_shrinkage.commands.shared.refits import Recipe
from cobaya_shrinkage.commands.shared.run import RunInput, open_run, term
from cobaya_shrinkage.commands.shared.wording import with_error
from cobaya_shrinkage.estimators.table import FORMS_FOR
from cobaya_shrinkage.likelihoods.base import ShrinkageLikelihood
from cobaya_shrinkage.support.arrays import Array


@dataclass(frozen=True, eq=False)
class FitSummary:
    """What `fit` found; `print` shows it.

    Attributes
    ----------
    values, errors : dict
        By parameter, the marginalised ones too.
    covariance : ndarray
        Of the parameters, in that order: a good `covmat` to start a chain with.
    goodness : dict
        The `Goodness` of each likelihood.
    notes : list of str
    derived : dict
        The value and the error of each derived parameter that the YAML lists.
    """

    values: dict[str, float]
    errors: dict[str, float]
    covariance: Array
    goodness: dict[ShrinkageLikelihood, Goodness]
    notes: list[str]
    derived: dict[str, tuple[float, float]]

    def __str__(self) -> str:
        width = max(map(len, [*self.values, *self.derived]))
        lines = ["Best fit, with 68% errors from the linearised model:"]
        for name, value in self.values.items():
            lines.append(f"  {name:<{width}} = {with_error(value, self.errors[name])}")
        for name, pair in self.derived.items():
            lines.append(f"  {name:<{width}} = {with_error(*pair)}  (derived)")
        lines += [f"Note: {note}" for note in self.notes]
        for like, goodness in self.goodness.items():
            lines += ["", str(like), *(f"  {line}" for line in _describe(like, goodness))]
        for d, p in dict.fromkeys(one.directions.shape for one in self.goodness.values()):
            lines += ["", *_budget_table(d, p)]
        return "\n".join(lines)


def _describe(like: ShrinkageLikelihood, goodness: Goodness) -> Iterator[str]:
    d, p = goodness.directions.shape
    yield from like.analysis.describe(like.n_counted)
    if not math.isnan(goodness.chi_squared):
        yield f"χ² = {goodness.chi_squared:.2f} for {d} points at the best fit."
    # Could the model fit far better, were it linear and free of its priors?
    if stats.chi2.sf(goodness.chi_squared - (goodness.least if d > p else 0), p) < 1e-4:
        yield "That is a bad fit, whatever follows: the priors keep the model from the data."
        yield "Check the units of the files, and the priors."
    if not goodness.tests:
        yield "No goodness of fit: the parameters can absorb every point."
        return
    yield f"Goodness of fit, with p = {p} directions fitted out (quote the first line):"
    for test in goodness.tests:
        yield f"  {test.name} = {test.value:<8.2f} p-value {test.p_value:<9.3g} {test.distribution}"


def _budget_table(d: int, p: int) -> Iterator[str]:
    forms = sorted(FORMS_FOR["wishart"])
    yield f"How many mocks would the sample covariance need, for d = {d} and p = {p}?"
    yield "  Error bars, and the true scatter of the best fit, over those of an exact covariance:"
    yield f"  {'n':>7}" + "".join(f"{name:>19}" for name in (*forms, "true scatter"))
    for n in sorted({d + 6, *(max(factor * d, d + 6) for factor in (2, 3, 5, 10, 30, 100))}):
        ratios = [budget.error_inflation(n, d, p, form) for form in forms]
        ratios.append(budget.scatter_inflation(n, d, p))
        yield f"  {n:>7}" + "".join(f"{ratio:>19.3f}" for ratio in ratios)
    needed = math.ceil(budget.mocks_needed(1.05, d, p, "percival"))
    yield f"  Honest (percival) error bars come within 5% of the ideal at {needed} mocks."


def fit(
    run: RunInput,
    plot: str | os.PathLike[str] | None = None,
    *,
    jobs: int | None = None,
    force: bool = False,
    packages_path: str | None = None,
) -> FitSummary:
    """Find the best fit of a run's likelihoods, with its errors and its goodness of fit.

    Parameters
    ----------
    run : path or mapping
        The YAML that `cobaya-run` reads, or the same as a dictionary.
    plot : path, optional
        Where to save the plot of data, model and residuals: a `.png`, `.pdf` or `.svg` file.
    jobs : int, optional
        The number of processes that calibrate a p-value; by default one a core.
    force : bool
        Whether to overwrite the plot.
    packages_path : str, optional
        Cobaya's packages path, in place of the run's.

    Returns
    -------
    FitSummary
    """
    opened = open_run(run, packages_path, jobs)
    if plot is not None:
        mpi.from_root(claim)([figure_path(plot)], force)
    best = opened.best_fit([term(like) for like in opened.likelihoods])
    goodness, curves, notes = {}, [], opened.warnings
    for like, model, slopes in zip(opened.likelihoods, best.vectors, best.jacobians, strict=True):
        refits = []
        if needs_calibration(like.analysis):
            recipe = Recipe.of(like.analysis)
            refits = recipe.refits(recipe.cross_validation(), opened.map, "Calibrating the p-value")
        goodness[like] = Goodness(like.analysis, model, slopes, refits)
        curves.append((str(like), like.analysis, model))
    drawn = getattr(opened.likelihoods[0], "posterior", {})
    if len(opened.likelihoods) == 1 and drawn.keys() >= {*best.names}:
        # Noisy slopes make the peak a poor guide.
        notes.append("With simulations, these are the posterior's mean and deviation instead.")
        sample = np.array([drawn[name] for name in best.names])
        best = replace(best, values=sample.mean(axis=1), covariance=np.atleast_2d(np.cov(sample)))
        best.point.update(zip(best.names, best.values.tolist(), strict=True))
    values = dict(zip(best.names, best.values.tolist(), strict=True))
    errors = dict(zip(best.names, best.errors.tolist(), strict=True))
    notes += [
        f"{name} is at the edge of its prior, so its error is not reliable."
        for name, prior in zip(best.names, best.parameters, strict=True)
        if min(values[name] - prior.low, prior.high - values[name]) < 0.01 * errors[name]
    ]
    if not opened.is_trusted_at(best):
        notes.append("The fit lies outside the emulator's training. Repeat it with the exact code.")
    derived = {
        name: (value, math.sqrt(gradient @ best.covariance @ gradient))
        for name, (value, gradient) in opened.derived(best).items()
    }
    if plot is not None and mpi.is_main_process():
        save_figure(curves, Path(plot))
    return FitSummary(values, errors, best.covariance, goodness, notes, derived)
