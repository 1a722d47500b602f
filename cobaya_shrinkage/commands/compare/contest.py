"""Every contender estimates from the same sets of mocks, and is scored on the others."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.linalg import eigvalsh

from cobaya_shrinkage.commands.compare.exact_grid import GridModel
from cobaya_shrinkage.commands.shared.linearised import LinearModel
from cobaya_shrinkage.commands.shared.refits import Mapper, Recipe, Trial, held_out_noise
from cobaya_shrinkage.commands.shared.run import Run, term
from cobaya_shrinkage.estimators.build import build
from cobaya_shrinkage.estimators.contract import Request
from cobaya_shrinkage.estimators.empirical_bayes.estimator import approximate_estimate
from cobaya_shrinkage.estimators.method import Method
from cobaya_shrinkage.estimators.result import Estimate
from cobaya_shrinkage.estimators.table import ESTIMATORS, FORMS_FOR
from cobaya_shrinkage.estimators.targets import usable_targets
from cobaya_shrinkage.likelihoods.base import ShrinkageLikelihood, TheoryError
from cobaya_shrinkage.support.arrays import Array

# One contender's scores at one size: each of `Contest.measures`, on every set that has it.
Scores = defaultdict[Any, list[Any]]
# A line of the table, by column.
Row = dict[str, Any]

# A reference needs this many mocks a bin, and this many in all.
_REFERENCE_PER_BIN, _REFERENCE_LEAST = 8, 200
SHOWN_SETS = 3
# Past this, eigenvalues cost more than most estimates, and only the shown sets get them.
_MANY_BINS = 200


def loss(precision: Array, reference: Estimate) -> float:
    """Return ‖Ψ^½ Π⁻¹ Ψ^½ − I‖, for a reference precision Π (Looijmans et al. 2025, eq. 18)."""
    ratio = reference.form("gaussian").scale * reference.factor.T @ precision @ reference.factor
    return float(np.linalg.norm(ratio - np.eye(len(ratio))))


class Contender(NamedTuple):
    """An estimator with a target, both spelt as in a YAML, with the approximate mocks or not."""

    estimator: str
    target: str | None = None
    approximate_mocks: bool = False

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> Self:
        """Return the contender of a row of the table."""
        return cls._make(row[name] for name in cls._fields)

    @property
    def toward(self) -> str:
        """What it is given to shrink toward."""
        return "approximate mocks" if self.approximate_mocks else self.target or ""

    def __str__(self) -> str:
        return ", ".join(filter(None, (self.estimator, self.toward)))

    def in_words(self) -> str:
        """Name it for a sentence."""
        toward = f"the {self.target} target" if self.target else self.toward
        return " with ".join(filter(None, (self.estimator, toward)))


# The scores of each contender, for each size of set.
Results = dict[int, dict[Contender, Scores]]


def _contenders(request: Request, names: Sequence[str], method: Method) -> dict[Contender, Recipe]:
    """Return every estimator with each target that the bins allow, and with the user's own."""
    found, alone = {}, replace(request, approximate=None)
    for name in names:
        line = ESTIMATORS[name]
        # An estimator with no default target chooses among its targets by itself.
        for target in usable_targets(request.bins) if line.default_target else [None]:
            found[Contender(name, target)] = replace(alone, target=target)
        if line.targets and method.target_file:
            found[Contender(name, method.target_file)] = alone
        if line.targets and request.approximate is not None:
            found[Contender(name, approximate_mocks=True)] = replace(request, target=None)
    return {one: Recipe(one.estimator, own, method.standardize) for one, own in found.items()}


class Contest:
    """All that a trial of some `estimators` needs, in a form that can be sent to another process.

    Attributes
    ----------
    request : Request
        With all the mocks.
    contenders : dict
        The `Recipe` of each.
    names : list of str
        The fitted parameters.
    reference : Estimate or None
        What losses are taken against, if the mocks are enough for one.
    linear : LinearModel
        For coverage.
    posterior : GridModel, LinearModel or None
        For the posterior of the data; None with no reference.
    """

    def __init__(
        self, run: Run, like: ShrinkageLikelihood, request: Request, estimators: Sequence[str]
    ) -> None:
        total, d = request.mocks.shape
        reference, guide = None, replace(term(like), added=None)
        if total >= max(_REFERENCE_PER_BIN * d, _REFERENCE_LEAST):
            reference = build("sample", Request(request.mocks, request.bins))
            guide = replace(guide, covariance=reference.covariance, form=reference.form("gaussian"))
        fit = run.best_fit([guide])
        self.request, self.names, self.reference = request, fit.names, reference
        self.n_parameters = like.analysis.n_parameters(like.n_counted)
        self.linear = LinearModel.around(fit, guide.data, reference)
        self.posterior: GridModel | LinearModel | None = self.linear if reference else None
        if reference and len(fit.names) <= 2 and not like.priors:
            with suppress(TheoryError):  # It rejects part of the grid. The report names the method.
                self.posterior = GridModel(fit, guide, reference)
        if request.approximate is not None:  # Kept now, or each trial would estimate it again.
            approximate_estimate(request.approximate, None, request)
        self.contenders = _contenders(request, estimators, like.analysis.method)

    def run(self, trials: Sequence[Trial], mapper: Mapper, label: str) -> Results:
        """Score every contender on every trial."""
        results: Results = {
            trial.n_mocks: {one: defaultdict(list) for one in self.contenders} for trial in trials
        }
        for trial, found in zip(trials, mapper(self._trial, trials, label), strict=True):
            for contender, key, value in found:
                results[trial.n_mocks][contender][key].append(value)
        return results

    def _trial(self, trial: Trial) -> list[tuple[Contender, Any, Any]]:
        noise = held_out_noise(self.request.mocks, trial.test)
        rng = np.random.default_rng([self.request.seed, trial.index])
        truths = rng.standard_normal((len(noise), len(self.names)))
        return [
            (contender, *measure)
            for contender, recipe in self.contenders.items()
            for measure in self.measures(recipe, trial, noise, truths)
        ]

    def measures(
        self, recipe: Recipe, trial: Trial, noise: Array, truths: Array
    ) -> Iterator[tuple[Any, Any]]:
        """Yield the key and the value of each measure that applies to one estimate.

        Every "set" that has enough mocks gives a "failure", or the estimator's "diagnostics".
        "loss", "eigenvalues" and "surface" are those of the Gaussian form. The other keys are
        pairs, with each form that there are enough mocks for:

        - "tested": the number of held-out mocks.
        - "marginals": those of the data, where there is a reference.
        - "coverage": of the 68.3% and 95.4% intervals, of shape (2, p).
        - "log_scores": each held-out mock's log density, where the form has a density.
        """
        yield "set", trial.index
        if len(self.request.mocks) - len(trial.train) > recipe.spare:
            return
        try:
            fit = recipe.estimate(trial.train)
        except ValueError as error:
            yield "failure", str(error)
            return
        yield "diagnostics", fit.diagnostics
        quadratic = np.sum((noise @ fit.whitener.T) ** 2, axis=1)
        for name in FORMS_FOR[fit.noise]:
            try:
                form = fit.form(name, self.n_parameters)
            except ValueError:
                continue
            yield ("tested", name), len(noise)
            if self.posterior:
                yield ("marginals", name), self.posterior.marginals(fit, form)
            if len(noise):
                yield ("coverage", name), self.linear.coverage(fit, form, noise, truths)
                with suppress(ValueError):
                    constant = form.log_normalization(fit.factor)
                    yield ("log_scores", name), form.log_kernel(quadratic) + constant
            if name == "gaussian":
                if self.reference:
                    yield "loss", loss(fit.precision, self.reference)
                if trial.index < SHOWN_SETS or fit.n_bins <= _MANY_BINS:
                    yield "eigenvalues", eigvalsh(fit.precision)
                if trial.index < SHOWN_SETS and self.posterior:
                    yield "surface", self.posterior.surface(fit)
