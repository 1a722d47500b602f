"""Whether there are enough mocks, and what more would buy."""

import math
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from cobaya_shrinkage.commands.check.error_bars import LEAST_TO_JUDGE
from cobaya_shrinkage.commands.check.gaussianity import LEAST_TO_PASS
from cobaya_shrinkage.commands.check.pairs import Range, forecast, worth
from cobaya_shrinkage.commands.check.questions import Verdict
from cobaya_shrinkage.commands.check.subject import Subject
from cobaya_shrinkage.commands.shared.budget import scatter_inflation
from cobaya_shrinkage.commands.shared.plots import BAND, Plot, look, titled
from cobaya_shrinkage.commands.shared.refits import disjoint_sets
from cobaya_shrinkage.commands.shared.wording import roughly, span
from cobaya_shrinkage.support.arrays import Array

# Noise in the covariance may add this share to the scatter of a best fit.
TOLERATED = 0.1
_SETS = 3
_MORE = {1: "now", 2: "twice", 10: "ten times"}


def _cost(subject: Subject, worths: Range) -> Range:
    """Return the least and the most that the estimate's noise adds to a best fit's scatter."""
    d, p = subject.mocks.shape[1], subject.n_constrained
    return scatter_inflation(worths[1], d, p) - 1, scatter_inflation(worths[0], d, p) - 1


def judge(subject: Subject, worths: Range | None) -> tuple[str, bool | None]:
    """Return the answer, and whether it is a pass."""
    least, most = (0, math.inf) if worths is None else _cost(subject, worths)
    if least > TOLERATED:
        return "No", False
    if most > TOLERATED or len(subject.mocks) < LEAST_TO_JUDGE:
        return "Cannot tell", None
    return "Yes", True


def _settling(subject: Subject) -> tuple[Array, Array]:
    """Return the sizes of some subsets and of the whole, and their error bars over the whole's."""
    n, spare = len(subject.mocks), subject.recipe.spare
    base = 0 if spare >= 7 * n / 8 else n - spare
    sizes = sorted({base + (n - base) // part for part in (2, 4, 8)} - {n}, reverse=True)
    trials = [trial for size in sizes for trial in disjoint_sets(size, n, _SETS)]
    refits = subject.refits(trials, "Estimating from fewer mocks")
    estimates = [*(fit.scaled(subject.scale) for _, fit in refits), subject.analysis.estimate]
    errors = np.array([subject.errors(estimate) for estimate in estimates])
    return np.array([estimate.n_mocks for estimate in estimates]), errors / errors[-1]


def _draw(sizes: Array, errors: Array, names: list[str], axes: Axes) -> None:
    """Draw each parameter's error bar from subsets, over that from all the mocks."""
    ladder = np.geomspace(sizes.min(), sizes.max())
    noise = np.sqrt(np.maximum(1 / (ladder - 1) - 1 / (sizes.max() - 1), 0) / 2)
    axes.fill_between(ladder, 1 - noise, 1 + noise, color=BAND)
    axes.axhline(1, color="0.4", lw=1)
    for index, name in enumerate(names):
        axes.plot(sizes, errors[:, index], ls="", ms=5, mfc="none", label=name, **look(index))
    axes.set(xscale="log", xticks=sizes, xticklabels=[f"{n:g}" for n in sizes])
    axes.minorticks_off()


def _count(ends: Range) -> str:
    return f"{ends[0]:.0f}" if ends[0] == ends[1] else roughly(*ends)


def _percent(ends: Range) -> str:
    if ends[0] < 0.005:
        return f"under {math.ceil(100 * min(ends[1], 10)) or 1}%"
    return f"over {min(ends[0], 10):.0%}" if ends[1] > 10 else span(ends)


def _reach(n_mocks: int) -> str:
    return f"{(2 * (n_mocks - 1)) ** -0.5:.1%}"


def _purchase(subject: Subject, now: Range, factor: int, label: str) -> dict[str, str]:
    """Return a row of the table of what more mocks would buy."""
    n = factor * len(subject.mocks)
    worths = now if factor == 1 else forecast(subject.analysis.estimate, now, factor)
    return {
        subject.unit: f"{n} ({label})",
        "as accurate as a sample covariance from": _count(worths),
        "added to a best fit's scatter": _percent(_cost(subject, worths)),
        "error bars can be tested to": _reach(n),
    }


def verdict(subject: Subject) -> Verdict:
    """Say what the estimate is worth, and what its noise costs."""
    n, estimate = len(subject.mocks), subject.analysis.estimate
    if subject.corrected:
        finding = f"The matrix is given, and {n} mocks test its error bars to {_reach(n)}."
        outcome = ("Yes", True) if n >= LEAST_TO_PASS else ("Cannot tell", None)
        return Verdict("enough_mocks", finding, f"A pass takes {LEAST_TO_PASS} mocks.", *outcome)
    worths = worth(estimate, subject.recipe, subject.mapper)
    answer, passed = judge(subject, worths)
    sizes, errors = _settling(subject)
    finding, tables = "With so few mocks to spare, the estimate's accuracy was not measured.", []
    if worths is not None:
        finding = f"The covariance is the sample covariance of {n} {subject.unit}."
        if worths[0] < worths[1]:
            finding = (
                f"The covariance from {n} {subject.unit} is as accurate as a sample covariance "
                f"from {_count(worths)} (a 90% range)."
            )
        finding += f" That much noise adds {_percent(_cost(subject, worths))} to a fit's scatter."
        tables = [[_purchase(subject, worths, *more) for more in _MORE.items()]]
    figures = []
    if len(sizes) > 1:
        moved = np.abs(errors[sizes == sizes[0]] - 1).max()
        finding += (
            f" Going from {sizes[0]:.0f} {subject.unit} to all {n} moves the error bars by up to "
            f"{moved:.0%}."
        )
        caption = (
            f"A typical survey's error bars from subsets of the {subject.unit}, over those from "
            "all. The band is the noise of an error bar taken from that many alone."
        )
        panel = partial(_draw, sizes, errors, [titled(k, subject.labels) for k in subject.names])
        labels = subject.unit, "error bar / final error bar"
        figures = [Plot("settling", caption, [panel], (8, 3), labels)]
    advice = f"“Enough” means that the noise adds under {TOLERATED:.0%}."
    if passed is None and n < LEAST_TO_JUDGE:
        advice += f" It also takes {LEAST_TO_JUDGE} mocks to test the error bars."
    if passed is False:
        default = estimate.noise == "predictive"
        advice += " Use more mocks" + (", or fewer bins." if default else ", or empirical_bayes.")
    numbers = {"equivalent_n_mocks": worths}
    return Verdict("enough_mocks", finding, advice, answer, passed, numbers, figures, tables)
