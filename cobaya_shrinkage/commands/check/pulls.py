"""A fit to every held-out mock, and whether their intervals cover as often as they claim."""

import math
from functools import partial

import numpy as np
from scipy import stats

from cobaya_shrinkage.analysis.best_fit import half_width
from cobaya_shrinkage.commands.check.error_bars import MATTERS, YES, judged
from cobaya_shrinkage.commands.check.questions import FALSE_ALARMS, Verdict
from cobaya_shrinkage.commands.check.subject import Subject
from cobaya_shrinkage.commands.shared.goodness import Goodness
from cobaya_shrinkage.commands.shared.linearised import NOMINAL
from cobaya_shrinkage.commands.shared.plots import Plot, histogram, titled
from cobaya_shrinkage.commands.shared.refits import Refit
from cobaya_shrinkage.commands.shared.wording import listed, span
from cobaya_shrinkage.estimators.result import Estimate
from cobaya_shrinkage.support.arrays import Array, IntArray
from cobaya_shrinkage.support.progress import progress

# The linearised fits stand if this many agree with full ones to this share of an error bar.
_COMPARED, _AGREEMENT = 12, 0.05
# Otherwise the mocks are fitted in full. 300 settle a coverage to 3%, and 100 to 5%, which must
# do where many parameters make a fit dear.
_MOST_IN_FULL, _FEWER_IN_FULL, _MANY_PARAMETERS = 300, 100, 5
# Where the data's noise causes less than this share of an error bar, priors shape the pulls.
_FROM_THE_DATA = 0.95


def full_pull(subject: Subject, estimate: Estimate, row: int) -> Array:
    """Return one mock's pulls and errors from the full model; NaN if its fit does not converge."""
    data = subject.mocks[row]
    try:
        found = subject.values_at(best := subject.full_fit(data, estimate, subject.form(estimate)))
        shifts = [found[name][0] - subject.quantities[name][0] for name in subject.names]
    except (ValueError, KeyError):
        return np.full((2, len(subject.names)), np.nan)
    errors = np.sqrt([found[name][1] @ best.covariance @ found[name][1] for name in subject.names])
    return np.array([shifts / errors, errors])


def _confirmed(subject: Subject, linear: Array) -> tuple[Array, str]:
    """Return the `linear` pulls and errors if a sample of full fits agrees, and else full fits.

    Both have the shape (2, held-out mocks, parameters), with NaN for a mock that has no fit. The
    sentence says which they are.
    """
    if subject.run is None:
        return linear, ""
    if subject.run.is_slow:
        return linear, "The fits are linearised and unconfirmed: full ones need the Emulator."
    tasks = [(estimate, row) for rows, estimate in subject.held_out for row in rows]
    full, done = np.full(linear.shape, np.nan), set[int]()

    def fit(places: IntArray) -> None:
        for place in progress(sorted({*places} - done), "Fitting mocks in full"):
            full[:, place] = full_pull(subject, *tasks[place])
            done.add(place)

    def spread(most: int) -> IntArray:
        return np.linspace(0, len(tasks) - 1, min(most, len(tasks))).round().astype(int)

    # The largest pulls strain a linear model most, so they are among those compared.
    fit(compared := np.union1d(spread(_COMPARED), np.abs(linear[0]).argmax(axis=0)))
    if (gap := np.abs(full - linear)[0, compared].max()) <= _AGREEMENT:
        return linear, f"The fits are linearised; full ones agree to {gap:.2f}σ."
    dear = len(subject.mean_fit.point) >= _MANY_PARAMETERS
    fit(places := spread(_FEWER_IN_FULL if dear else _MOST_IN_FULL))
    full[:, np.setdiff1d(compared, places)] = np.nan  # They were picked for their size.
    if not (count := np.isfinite(full[0]).all(axis=1).sum()):
        return linear, "The fits are linearised, since no full one converged."
    return full, f"These are full fits, as the model is curved: {count} of {len(places)} converged."


def verdict(subject: Subject) -> Verdict:
    """Count how often the intervals cover. Full fits can refute what the linear response passed."""
    offset = subject.gradients @ (subject.linear.centre - subject.mean_fit.values)
    fits = subject.held_out_fits(subject.deviations + subject.linear.residual)
    linear = np.hstack([[(one.shifts + offset) / one.errors, one.errors] for one in fits])
    # The pulls' scatter under a right covariance is below 1 where priors carry part of the error.
    expected = np.median(np.vstack([one.scatters / one.scales for one in fits]), axis=0)
    found, how = _confirmed(subject, linear)
    kept, in_full = np.isfinite(found[0]).all(axis=1), found is not linear
    (pulls, errors), m, free = found[:, kept], kept.sum(), expected > _FROM_THE_DATA
    names, rows = np.array(subject.names), np.concatenate([at for at, _ in subject.held_out])
    reach = half_width(fits[-1].dof, 2) / half_width(fits[-1].dof)
    inner, outer = (np.mean(np.abs(pulls) < end, axis=0) for end in (1, reach))
    finding = (
        f"In {m} fits, the 68% intervals contain the best fit of the mocks' mean in {span(inner)} "
        f"of cases (± {stats.bernoulli.std(NOMINAL['68']) / m**0.5:.0%}), and the 95% ones in "
        f"{span(outer)}. {how}"
    ).strip()
    advice, outcome = [], judged({}, True)

    def chances(scatter: Array | float) -> Array:
        """Return how likely so few hits are, were the pulls to scatter by this much."""
        due = 2 * stats.norm.cdf(np.outer([1, 2], scatter) / MATTERS**0.5) - 1
        hits = np.rint(m * np.array([inner, outer]))
        return 2 * len(names) * stats.binom.cdf(hits, m, due).min(axis=0)

    if short := names[in_full & (chances(1) < 5 * FALSE_ALARMS)].tolist():
        # A flat prior narrows an error bar and not the scatter, so a failure allows for that much.
        sure = chances(expected).min() < FALSE_ALARMS / 2
        outcome = ("No: too small", False) if sure else ("Cannot tell", None)
        advice.append(
            f"The intervals of {listed(short)} cover too seldom. Unless the ratios are "
            "off too, the cause is a model that is rough or strongly curved within an error bar, "
            "as one that is interpolated through noisy simulations is."
        )
    if not free.all():
        advice.append(
            f"The priors carry part of the error bar of {listed([*names[~free]])}. No mock "
            "scatters that part, so there the intervals need not cover 68%."
        )
    columns = {"coverage68": inner, "coverage95": outer, "pulls": pulls.T}
    numbers = {k: dict(zip(subject.names, v.tolist(), strict=True)) for k, v in columns.items()}
    which = {"pull_rows": rows[kept].tolist(), "full_fits": in_full, "undercovered": short}
    table, panels = [], []
    for index, (name, values) in enumerate(zip(subject.names, pulls.T, strict=True)):
        row = {"parameter": name, "error bar": f"{np.median(errors[:, index]):.3g}"}
        row["rms pull"] = f"{np.sqrt(np.mean(values**2)):.2f}"
        row["in the 68% interval"] = f"{inner[index]:.0%}"
        table.append(row | {"in the 95% interval": f"{outer[index]:.0%}"})
        law, label = stats.norm(0, expected[index]), titled(name, subject.labels)
        panels.append(partial(histogram, values, law, f"pull of {label}"))
    caption = (
        "A pull is a mock's best fit less that of the mocks' mean, over its own error bar. The "
        "curve is what a right covariance gives in a linear model."
    )
    figures, said = [Plot("pulls", caption, panels)], " ".join(advice)
    return Verdict("error_bars", finding, said, *outcome, numbers | which, figures, [table])


def data_verdict(subject: Subject, held_out: list[Refit]) -> Verdict:
    """Place the data's χ² among the mocks'. Unless they are alike, the mocks vouch for nothing."""
    assert subject.run is not None
    best = subject.run.best_fit([subject.term])
    data = Goodness(subject.analysis, best.vectors[0], best.jacobians[0], held_out)
    p_value = data.tests[0].p_value if data.tests else math.nan
    numbers = {"data_chi2": data.least, "data_dof": subject.dof, "data_p_value": p_value}
    if math.isnan(data.least):
        return Verdict("error_bars", "", "", YES, True, numbers)
    finding = (
        f"The data have χ² = {data.least:.1f} for {subject.dof} degrees of freedom, with a "
        f"p-value of {p_value:.2g}."
    )
    panel = partial(histogram, data.held_out, None, "χ² of the best fit", mark=data.least)
    figures = [Plot("chi2", "The data's χ² among those of the mocks.", [panel], (7, 2.8))]
    if p_value < FALSE_ALARMS / 10:
        advice = "The data fit far worse than the mocks, which then cannot vouch for their errors."
        return Verdict("error_bars", finding, advice, numbers=numbers, figures=figures)
    return Verdict("error_bars", finding, "", YES, True, numbers, figures)
