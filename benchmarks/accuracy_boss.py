"""The tables of benchmarks/accuracy.py on the parameters of a BOSS fit."""

from dataclasses import replace

import numpy as np
from accuracy_scores import coverage, fitted, header, listed, percent, real_cases, row
from real_sets import boss_likelihood
from scores import median_root, squared_true_loss

from cobaya_shrinkage.commands.compare.exact_grid import GridModel
from cobaya_shrinkage.commands.shared.linearised import LinearModel
from cobaya_shrinkage.commands.shared.run import term
from cobaya_shrinkage.estimators.sample import pseudo_mocks, sample_covariance


class Boss:
    """BOSS NGC z1 at some cuts, with the best fit to its data under all 2048 mocks."""

    def __init__(self, data, ells=(0, 2), kmax=0.1, model="kaiser"):
        run = boss_likelihood(data, ells, kmax, model)
        (self.like,) = run.likelihoods
        self.request, self.reference = self.like.analysis.request, self.like.estimate
        self.best = run.best_fit([term(self.like)])
        self.linear = LinearModel.around(self.best, self.like.measurement.data, self.reference)
        self.b_and_f = [self.best.names.index(name) for name in ("b", "f")]

    def cells(self, cases, fits, form="auto"):
        """Return the true loss, and the coverage of b and f at each level."""
        loss = median_root(
            [squared_true_loss(f, c.noise) for c, f in zip(cases, fits, strict=True)]
        )
        result = coverage(cases, fits, self.linear, form)
        return f"{loss:.2f}", percent(result, 0, self.b_and_f), percent(result, 1, self.b_and_f)


def from_covariance_only(case, seed):
    """Replace a case's mocks by what a sample covariance and the fiducial model would give."""
    request = case.request
    covariance = sample_covariance(request.mocks)
    mocks = pseudo_mocks(covariance, len(request.mocks), request.fiducial, seed)
    return replace(case, request=replace(request, mocks=mocks))


def boss(data, count):
    sample = Boss(data)
    grid = GridModel(sample.best, term(sample.like), sample.reference)
    header("Estimator", "n", "Sets", "Loss", "68.3%", "95.4%", "KL", "Width")
    plans = [("`sample`, with the Hartlap factor", 24, "sample", None, "gaussian")]
    plans += [
        ("`covariance_shrinkage`, Gaussian", 24, "covariance_shrinkage", "empirical", "gaussian")
    ]
    plans += [
        ("`empirical_bayes`", n, "empirical_bayes", None, "auto") for n in (6, 10, 24, 100, 500)
    ]
    plans += [("The same, from the sample covariance alone", 24, "empirical_bayes", None, "auto")]
    for label, n, name, target, form in plans:
        cases = real_cases(sample.request, n, 5 * count)
        if "alone" in label:
            cases = [from_covariance_only(case, seed) for seed, case in enumerate(cases)]
        fits, _ = fitted(cases, name, target)
        posteriors = [grid.marginals(fit, fit.form(form)) for fit in fits]
        widths = [posterior.deviation / grid.reference.deviation for posterior in posteriors]
        row(
            *(label, n, len(cases), *sample.cells(cases, fits, form)),
            listed(np.median([posterior.kl for posterior in posteriors], axis=0), 4),
            listed(np.median(widths, axis=0), 2),
        )


def boss_cuts(data, count):
    header("Cuts", "Model", "d", "n", "Loss", "68.3%", "95.4%")
    for ells, kmax, model in [
        ((0, 2), 0.2, "one_loop"),
        ((0, 2, 4), 0.2, "kaiser"),
        ((0, 2, 4), 0.4, "kaiser"),
    ]:
        sample = Boss(data, ells, kmax, model)
        for n in (10, 24, 100):
            cases = real_cases(sample.request, n, 2 * count)
            label = f"ℓ ≤ {max(ells)}, k < {kmax}"
            row(label, model, sample.reference.n_bins, n, *sample.cells(cases, fitted(cases)[0]))
