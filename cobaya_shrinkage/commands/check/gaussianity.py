"""Whether the mocks are Gaussian and independent."""

import math
from collections.abc import Mapping
from functools import partial

import numpy as np
from scipy import stats

from cobaya_shrinkage.commands.check.questions import FALSE_ALARMS, Verdict
from cobaya_shrinkage.commands.check.subject import GAUSSIAN, Subject
from cobaya_shrinkage.commands.shared.plots import Plot, banded, by_bin, titled
from cobaya_shrinkage.commands.shared.wording import each, listed
from cobaya_shrinkage.estimators.guard import inspect
from cobaya_shrinkage.support.arrays import Array

# Enough mocks show that no real statistic is Gaussian, so a departure must also matter. A
# skewness of 0.5 moves the median by 0.08σ, and an excess kurtosis of 1 or this correlation of
# neighbours costs about a third or a fifth of the mocks.
_SKEWNESS, _KURTOSIS, _CORRELATION = 0.5, 1.0, 0.1
# D'Agostino's tests need 20 mocks, and below 50 a skewness of 1.4 would mostly be missed.
_LEAST_TO_TEST, LEAST_TO_PASS = 20, 50
_CHANCE = FALSE_ALARMS / 8  # For each kind of test; skewness, the usual fault, gets four shares.


def skewness_error(n: int) -> float:
    """Return the scatter of the skewness of n Gaussian values."""
    return math.sqrt(6 * (n - 2) / ((n + 1) * (n + 3)))


def skewness_of_bins(mocks: Array) -> tuple[float, float]:
    """Return the rms skewness of single bins, less its noise, and its chance for Gaussian mocks."""
    excess = np.mean(stats.skew(mocks) ** 2) - skewness_error(len(mocks)) ** 2
    # The skewnesses of two bins correlate as the cube of the bins themselves.
    dof = 1 / np.mean(np.corrcoef(mocks.T) ** 6)
    chance = stats.chi2.sf(dof * np.mean(stats.skewtest(mocks).statistic ** 2), dof)
    return math.sqrt(max(excess, 0)), float(chance)


def neighbour_correlation(values: Array) -> tuple[float, float]:
    """Return the correlation of each centred row with the next, over all columns, and its error."""
    n = len(values)
    axes, sizes, _ = np.linalg.svd(values / values.std(axis=0), full_matrices=False)
    axes = axes[:, sizes > 1e-6 * sizes[0]]
    return float(np.vecdot(axes[1:].T, axes[:-1].T).mean() + 1 / n), axes.size**-0.5


def projections(subject: Subject) -> dict[str, Array]:
    """Return the mocks along each parameter's direction: with the others fitted, and held.

    The weights depend on the mocks only through their covariance, which leaves the tests exact.
    """
    fitted = subject.linear_fits(subject.analysis.estimate, GAUSSIAN, subject.deviations).shifts
    found = dict(zip(subject.names, fitted.T, strict=True))
    found |= {name: subject.deviations @ weights for name, weights in subject.alone().items()}
    return {name: row / row.std(ddof=1) for name, row in found.items()}


def departures(mocks: Array, along: Mapping[str, Array]) -> dict[str, str]:
    """Return where the mocks, or their `projections`, are not Gaussian, and in what way."""
    values, found = np.transpose([*along.values()]), {}
    for what, moment, test, matters, chance in (
        ("an excess kurtosis", stats.kurtosis, stats.kurtosistest, _KURTOSIS, _CHANCE),
        ("a skewness", stats.skew, stats.skewtest, _SKEWNESS, 4 * _CHANCE),
    ):
        for name, value, p_value in zip(along, moment(values), test(values).pvalue, strict=True):
            if abs(value) > matters and p_value < chance / len(along):
                found[name] = f"{what} of {value:.2f}"
    typical, p_value = skewness_of_bins(mocks)
    if typical > _SKEWNESS and p_value < _CHANCE:
        found["single bins"] = f"a typical skewness of {typical:.2f}"
    return found


def verdict(subject: Subject) -> Verdict:
    """Test the mocks along each parameter's direction, and bin by bin."""
    mocks, n, names = subject.mocks, len(subject.mocks), subject.names
    if resampling := subject.analysis.method.resampling:
        finding = f"A {resampling} holds one survey, so its Gaussianity was not tested."
        reason = "A single region is far less Gaussian than their sum. It takes mocks to tell."
        return Verdict("gaussianity", finding, reason)
    every = projections(subject)
    along = np.transpose([every[name] for name in names])
    skewness, error = dict(zip(names, stats.skew(along), strict=True)), skewness_error(n)
    correlation, noise = neighbour_correlation(along)
    found = departures(mocks, every) if n >= _LEAST_TO_TEST else {}
    measurement = subject.analysis.measurement
    guarded = inspect(mocks, measurement.mock_ids, bins=measurement.bins)
    ties = [one.message for one in guarded if one.kind == "dependent_mocks" and one.stops]
    if abs(correlation) > max(_CORRELATION, stats.norm.isf(_CHANCE / 2) * noise):
        ties.append("Mocks with neighbouring numbers are correlated.")
    skewed = each({name: f"{value:.2f}" for name, value in skewness.items()})
    finding = (
        f"The mocks' best fits, to first order, have a skewness of {skewed} "
        f"(± {error:.2f}). Each mock correlates with the next at {correlation:.2f} ± {noise:.2f}."
    )
    advice, faults = [], []
    if found:
        faults.append("not Gaussian")
        ways = [f"{way} in {name}" for name, way in found.items()]
        finding += f" The mocks depart from a Gaussian, with {listed(ways)}."
        advice.append(
            "Every likelihood here assumes Gaussian data. Widen or cut the bins with few modes or "
            "counts, or transform the statistic, for example by a logarithm."
        )
    if ties:
        faults.append("not independent")
        advice += [*ties, "Mocks that share a simulation count for less: keep one of each."]
    enough = True if n >= LEAST_TO_PASS else None
    if not faults and not enough:
        advice.append(
            f"Nothing stands out, but it takes {LEAST_TO_PASS} mocks to see a clear skew."
        )
    answer = f"No: {listed(faults)}" if faults else "Yes" if enough else "Cannot tell"
    numbers = {
        "mocks_are_gaussian": False if found else enough,
        "mocks_are_independent": False if ties else enough,
        "skewness": {name: [skewness[name], error] for name in names},
        "neighbour_correlation": [correlation, noise],
    }
    caption = (
        "The mocks' best fits, sorted, against the quantiles of a Gaussian: Gaussian mocks follow "
        "the line, and 95% of their points lie in the band. The last panel is each bin's skewness, "
        f"with the same band; under {_SKEWNESS} it does little harm. A parameter “alone” is fitted "
        "with the others held."
    )
    ranks = np.arange(1, n + 1)
    band = stats.norm.ppf(stats.beta.ppf([[0.025], [0.5], [0.975]], ranks, ranks[::-1]))
    panels = []
    for name in (name for name in every if name in names or name in found):
        labels = "Gaussian quantile", f"{titled(name, subject.labels)} [its scatter]"
        panels.append(partial(banded, band[1], np.sort(every[name]), band, labels))
    panels.append(partial(by_bin, stats.skew(mocks), 1.96 * error, "skewness"))
    passed, figure = False if faults else enough, Plot("gaussianity", caption, panels)
    return Verdict("gaussianity", finding, " ".join(advice), answer, passed, numbers, [figure])
