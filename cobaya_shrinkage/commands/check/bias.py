"""Whether the model is biased: the fit to the mocks' mean, against the truth and the cuts."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from scipy import stats

from cobaya_shrinkage.commands.check.questions import FALSE_ALARMS, MOST_SHOWN, Verdict
from cobaya_shrinkage.commands.check.subject import GAUSSIAN, Subject
from cobaya_shrinkage.commands.shared import goodness
from cobaya_shrinkage.commands.shared.plots import COLOURS, Plot, by_bin, plain
from cobaya_shrinkage.commands.shared.wording import Measured, listed, with_error
from cobaya_shrinkage.statistics import Bins, JointBins
from cobaya_shrinkage.support.arrays import Array

_SHARES_KEPT = (0.4, 0.55, 0.7, 0.85, 1.0)
_SHIFT = "{:+.2f} ± {:.2f}"
BEYOND_THE_EMULATOR = Verdict(
    "bias",
    "The mocks' cosmology lies outside the emulator's training, so the bias was not tested.",
    "The emulator trains around the data. Check again with the Boltzmann code in its place.",
)


def _reach(bins: Bins) -> tuple[Array, str]:
    """Return a number for each column that grows toward small scales, and its cut's name."""
    if isinstance(bins, JointBins):
        ranks = np.empty(len(bins))
        for name, block in bins.blocks.items():
            ranks[bins.columns(name)] = stats.rankdata(_reach(block)[0], "max") / len(block)
        return ranks, "share of each statistic's bins kept"
    least, greatest = bins.scales
    if bins.doubtful_end < 0:
        return -least, f"smallest {bins.x_label}"
    has_sides = any(greatest != bins.x)
    return greatest, "longest side [h/Mpc]" if has_sides else f"largest {bins.x_label}"


def _draw(line: Array, truth: float | None, label: str, name: str, axes: Axes) -> None:
    """Draw a parameter's value and error against the cut, which are the rows of `line`."""
    cuts, values, errors = line
    axes.fill_between(cuts, values - errors, values + errors, color=COLOURS[4], alpha=0.4, lw=0)
    axes.plot(cuts, values, "o-", color=COLOURS[0], ms=4)
    if truth is not None:
        axes.axhline(truth, color=COLOURS[1], ls="--")
    axes.set(xlabel=plain(label), ylabel=plain(name))
    axes.locator_params(axis="x", nbins=5)


def _drift(subject: Subject, names: list[str], truth: Mapping[str, float]) -> Plot:
    """Return the figure of the linearised fit to the mean, at a few scale cuts."""
    linear, bins = subject.linear, subject.analysis.measurement.bins
    gradients = np.array([subject.quantities[name][1] for name in names])
    (reach, label), rows = _reach(bins), []
    for cut in np.unique(np.quantile(reach, _SHARES_KEPT, method="inverted_cdf")):
        if (kept := reach <= cut).sum() >= min(subject.n_parameters, len(reach)):
            survey = subject.typical(subject.analysis.estimate, kept)
            part = replace(linear, design=linear.design[kept])
            fit = part.fits(survey, GAUSSIAN, linear.residual[None, kept], gradients)
            rows.append(np.broadcast_arrays(bins.doubtful_end * cut, fit.shifts[0], fit.errors[0]))
    panels = []
    for name, line in zip(names, np.transpose(rows), strict=True):
        line[1] += subject.quantities[name][0] - line[1, -1]  # It ends on the full model's fit.
        panels.append(partial(_draw, line, truth.get(name), label, name))
    sigma, noise = np.sqrt(np.diag(subject.analysis.covariance)), len(subject.mocks) ** -0.5
    panels.append(partial(by_bin, subject.residual / sigma, noise, "residual / one survey's σ"))
    caption = (
        "How the fit to the mocks' mean drifts as small scales are added, with one survey's σ as "
        "a band, from the linearised model. A sound model stays level"
        + (", on the dashed truth." if truth.keys() & names else ".")
        + " The last panel is the mean less the model, with the mean's own noise in grey."
    )
    return Plot("drift", caption, panels)


def _noise_of_mean(subject: Subject, gradient: Array) -> float:
    """Return how far the mean of so few mocks is off, in one survey's σ."""
    fits = subject.linear.fits(subject.survey, GAUSSIAN, subject.deviations, gradient[None])
    # An estimate flatters the mocks that it was built on, so its own prediction is a floor.
    scatter = max(fits.shifts.std(ddof=1), fits.scatters[0, 0])
    return scatter / fits.scales[0, 0] / math.sqrt(len(subject.mocks))


def _misfits(subject: Subject, chi_squared: float) -> bool:
    """Return whether the mean's misfit is real, and would raise a survey's χ² by over 1σ."""
    (n, d), dof = subject.mocks.shape, max(subject.dof, 1)
    # The prior keeps some directions from being absorbed, so all bins count toward the noise.
    noise = stats.chi2.isf(FALSE_ALARMS / 2, d) / n
    if subject.analysis.estimate.noise == "wishart" and n > d + 2:
        noise = stats.f.isf(FALSE_ALARMS / 2, d, n - d) * d * (n - d - 2) / (n - d) / n
    return bool(chi_squared > noise / subject.recipe.scale + math.sqrt(2 * dof))


def _against_truth(shifts: Mapping[str, Measured]) -> tuple[str, bool | None, str]:
    """Return the answer, whether it is a pass, and the advice."""
    sure = stats.norm.isf(FALSE_ALARMS / (2 * len(shifts)))
    if biased := [name for name, (s, noise) in shifts.items() if abs(s) > max(1, sure * noise)]:
        advice = (
            "A shift of over one survey's σ is a bias, and no covariance mends it. Try a tighter "
            "scale cut or a better model, and see whether a prior pulls the fit."
        )
        return f"Yes, in {listed(biased)}", False, advice
    if any(abs(shift) + 2 * noise > 1 for shift, noise in shifts.values()):
        return "Cannot tell", None, "The mocks' mean is too noisy to rule out a shift of 1σ."
    return f"No, not in {listed([*shifts])}", True, "Each shift is under one survey's σ."


def verdict(subject: Subject, truth: Mapping[str, float]) -> Verdict:
    """Compare the fit to the mocks' mean with the `truth`, where that is given."""
    if kind := subject.analysis.method.resampling:
        finding = f"The mean of a {kind} is the data itself, so the model's bias was not tested."
        return Verdict("bias", finding, "That takes mocks of known truth.")
    best, n, known = subject.mean_fit, len(subject.mocks), subject.quantities
    names = [k for k in dict.fromkeys([*truth, *subject.names, *subject.derived]) if k in known]
    fitted, shifts, table = {}, {}, []
    for name in names:
        value, gradient = known[name]
        fitted[name] = value, (error := math.sqrt(gradient @ best.covariance @ gradient))
        row = {"parameter": name, "fit to the mean ± one survey's σ": with_error(value, error)}
        table.append(row | {"truth": "–", "shift [σ]": "–"})
        if name in truth:
            shift, noise = (value - truth[name]) / error, _noise_of_mean(subject, gradient)
            shifts[name] = Measured(shift, noise)
            table[-1] |= {"truth": f"{truth[name]:g}", "shift [σ]": _SHIFT.format(shift, noise)}
    chi_squared = float(goodness.chi_squared(subject.analysis, subject.residual))
    finding = f"The model was fitted to the mean of the {n} mocks, with one survey's covariance."
    if math.isfinite(chi_squared) and subject.dof:
        dof, unit = len(subject.residual) - subject.n_constrained, n * subject.recipe.scale
        finding += (
            f" It leaves χ² = {chi_squared:.2f}, where the noise of that mean would give "
            f"{with_error(dof / unit, math.sqrt(2 * dof) / unit, 2)}."
        )
    misfit = "The model does not fit the mocks' mean: that alone raises a survey's χ² by over 1σ."
    if shifts:
        answer, passed, advice = _against_truth(shifts)
        each = [f"{_SHIFT.format(*shift)} for {name}" for name, shift in shifts.items()]
        finding += f" In one survey's σ, the best fit is off the truth by {listed(each)}."
        if unknown := [name for name in subject.names if name not in truth]:
            advice += f" No truth was given for {listed(unknown)}."
        advice += f" {misfit}" if _misfits(subject, chi_squared) else ""
    else:
        give = f"Give the mocks' true parameters, as in --truth {names[0]}=VALUE."
        answer, passed = "Cannot tell without the truth", None
        advice = f"A good fit does not rule out a bias: wrong parameters can absorb it. {give}"
        if _misfits(subject, chi_squared):
            answer, passed, advice = "Probably", False, f"{misfit} {give}"
    numbers = {"mock_mean_chi2": chi_squared, "mock_mean_fit": fitted, "shifts": shifts}
    figure = _drift(subject, names[:MOST_SHOWN], truth)
    return Verdict("bias", finding, advice, answer, passed, numbers, figure, table)
