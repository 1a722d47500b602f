"""Whether the error bars are honest."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from scipy import stats

from cobaya_shrinkage.commands.check.mock_fits import RESIDUALS, pulls_of, ratios
from cobaya_shrinkage.commands.check.questions import FALSE_ALARMS, MOST_SHOWN, Verdict
from cobaya_shrinkage.commands.check.subject import Subject
from cobaya_shrinkage.commands.shared.goodness import Goodness
from cobaya_shrinkage.commands.shared.plots import COLOURS, Plot, plain
from cobaya_shrinkage.commands.shared.wording import Measured, listed, span
from cobaya_shrinkage.support.arrays import Array

# Thousands of mocks resolve errors that would change no result. Caution costs less than its want.
_TOO_SMALL, _TOO_LARGE = 1.05, 0.9
# With fewer mocks than this, an error bar is tested to no better than 20%.
LEAST_TO_JUDGE = 14


def _chance_below(ratio: Measured, true: float) -> float:
    """Return the chance of measuring a smaller value, if the ratio were `true`."""
    dof = (ratio.value / ratio.error) ** 2 / 2
    return float(stats.chi2.cdf(dof * (ratio.value / true) ** 2, dof))


def judge(found: Mapping[str, Measured], n_tested: int) -> tuple[str, bool | None, list[str]]:
    """Return the answer, whether it is a pass, and the ratios that failed."""
    chance = FALSE_ALARMS / (2 * len(found))
    if small := [name for name, r in found.items() if _chance_below(r, _TOO_SMALL) > 1 - chance]:
        return "No: too small", False, small
    if large := [name for name, r in found.items() if _chance_below(r, _TOO_LARGE) < chance]:
        return "No: too large", False, large
    if n_tested < LEAST_TO_JUDGE:
        return "Cannot tell", None, []
    return "Yes, as far as the mocks can tell", True, []


def _advice(subject: Subject, passed: bool | None, expected: Array, unscaled: str) -> Iterator[str]:
    if (scale := subject.recipe.scale) != 1:
        yield (
            f"The run has covariance_scale: {scale:g}, which is right only if the data have "
            f"{scale:g} times the variance of one mock; the mocks cannot show that. Without it, "
            f"the answer is “{unscaled}”."
        )
    elif passed is False:
        yield "Do not quote these error bars. cobaya-shrinkage compare may find better."
    if passed is None:
        yield f"It takes {LEAST_TO_JUDGE} mocks to test an error bar to 20%."
    if held := [name for name, share in zip(subject.names, expected, strict=True) if share < 0.95]:
        yield (
            f"The priors carry part of the error bar of {listed(held)}. No mock scatters that "
            "part, so there the intervals should cover more than 68%."
        )
    if subject.analysis.measurement.added is not None:
        yield "The mocks do not hold covariance_add, so their fits leave it out."
    if resampling := subject.analysis.method.resampling:
        yield (
            f"This tests the estimate against the {resampling}'s own scatter, which lacks the "
            "modes that are larger than a region."
        )
    if resampling == "bootstrap":
        yield "The bootstrap itself is not tested: Gaussian draws stand for its regions."


def _in_words(found: Mapping[str, Measured], failed: Sequence[str]) -> str:
    named = {*[*found][:MOST_SHOWN], *failed, RESIDUALS}
    return listed([f"{ratio} for {name}" for name, ratio in found.items() if name in named])


def _histogram(values: Array, ends: tuple[float, float] | None, label: str, axes: Axes) -> float:
    """Draw a histogram, and return its area."""
    bars = min(max(round(2 * math.sqrt(len(values))), 8), 40)
    edges = axes.hist(values, bars, range=ends, color=COLOURS[4])[1]
    axes.set(xlabel=plain(label), ylabel="count")
    axes.locator_params(axis="y", integer=True)
    return len(values) * (edges[1] - edges[0])


def _draw_pulls(name: str, values: Array, expected: float, axes: Axes) -> None:
    """Draw a parameter's pulls with their expected curve."""
    end = max(3.5 * expected, np.abs(values).max())
    x, area = np.linspace(-end, end, 200), _histogram(values, (-end, end), f"pull of {name}", axes)
    axes.plot(x, area * stats.norm.pdf(x, scale=expected), color=COLOURS[0])


def _draw_chi_squared(of_mocks: Array, of_data: float, axes: Axes) -> None:
    """Draw the data's χ² among the mocks'."""
    _histogram(of_mocks, None, "χ² of the best fit", axes)
    axes.axvline(of_data, color=COLOURS[1], lw=2, label="the data")


def verdict(subject: Subject) -> Verdict:
    """Compare the scatter of the held-out mocks' fits with their error bars."""
    refits = subject.refits(subject.recipe.cross_validation(), "Estimating without each mock")
    if (count := sum(len(rows) for rows, _ in refits)) < 4:
        finding = "The estimator cannot spare a mock, so the error bars were not tested."
        return Verdict("error_bars", finding, "Use a few more mocks.")
    names, found, pulls = subject.names, ratios(subject, refits), pulls_of(subject, refits)
    answer, passed, failed = judge(found, count)
    best = subject.fit([subject.term])
    data = Goodness(subject.analysis, best.vectors[0], best.jacobians[0], refits)
    p_value = data.tests[0].p_value if data.tests else math.nan
    coverage, noise = pulls.coverage, math.sqrt(0.683 * 0.317 / len(pulls.rows))
    finding = (
        f"Each of {count} {subject.unit} was fitted with a covariance estimated without it. Their "
        f"scatter over its prediction, which should be 1, is {_in_words(found, failed)}."
    )
    if passed:
        worst = max(found[name].value + 2 * found[name].error for name in names)
        finding += f" At 2σ, no parameter's ratio is above {worst:.2f}."
    finding += (
        f" The 68% intervals contain the best fit of the mocks' mean in {span(coverage[0])} of "
        f"cases (± {noise:.0%})."
    )
    unscaled = found
    if (scale := subject.recipe.scale) != 1:
        unscaled = ratios(subject, refits, scale)
        finding += f" Without the factor {scale:g}, the ratio is {_in_words(unscaled, [])}."
    if math.isfinite(data.least):
        finding += (
            f" The data have χ² = {data.least:.1f} for {subject.dof} degrees of freedom, with a "
            f"p-value of {p_value:.2g}."
        )
    table = [
        {
            "parameter": name,
            "error bar": f"{np.median(pulls.errors[:, index]):.3g}",
            "scatter / predicted": str(found[name]),
            "rms pull": f"{np.sqrt(np.mean(pulls.values[:, index] ** 2)):.2f}",
            "in the 68% interval": f"{coverage[0, index]:.0%}",
            "in the 95% interval": f"{coverage[1, index]:.0%}",
        }
        for index, name in enumerate(names)
    ]
    numbers = {
        "scatter_ratios": {name: found[name] for name in names},
        "residual_ratio": found.get(RESIDUALS),
        "coverage68": dict(zip(names, coverage[0].tolist(), strict=True)),
        "coverage95": dict(zip(names, coverage[1].tolist(), strict=True)),
        "pulls": dict(zip(names, pulls.values.T.tolist(), strict=True)),
        "pull_rows": pulls.rows.tolist(),
        "data_chi2": data.least,
        "data_dof": subject.dof,
        "data_p_value": p_value,
    }
    caption = (
        "A pull is a mock's best fit less that of the mocks' mean, over its own error bar. The "
        f"curve is what a right covariance gives in a linear model. {pulls.how}"
    )
    shown = zip(names[:MOST_SHOWN], pulls.values.T, pulls.expected, strict=False)
    panels = [partial(_draw_pulls, *one) for one in shown]
    if len(data.held_out) and math.isfinite(data.least):
        panels.append(partial(_draw_chi_squared, data.held_out, data.least))
    advice = " ".join(_advice(subject, passed, pulls.expected, judge(unscaled, count)[0]))
    figure = Plot("pulls", caption, panels)
    return Verdict("error_bars", finding, advice, answer, passed, numbers, figure, table)
