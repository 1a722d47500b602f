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

# A value, and its gradient with respect to the fitted parameters.
Quantities = Mapping[str, tuple[float, Array]]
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
    return greatest, "longest side [h/Mpc]" if any(least < greatest) else f"largest {bins.x_label}"


def drift(subject: Subject, gradients: Array) -> tuple[Array, Array, Array, str]:
    """Return a few scale cuts, the linearised shifts and errors at each, and the cut's name."""
    linear, bins = subject.linear, subject.analysis.measurement.bins
    reach, label = _reach(bins)
    cuts, rows = [], []
    for cut in np.unique(np.quantile(reach, _SHARES_KEPT, method="inverted_cdf")):
        if (kept := reach <= cut).sum() >= min(subject.n_parameters, len(reach)):
            survey = subject.typical(subject.analysis.estimate, kept)
            part = replace(linear, design=linear.design[kept])
            fits = part.fits(survey, GAUSSIAN, linear.residual[None, kept], gradients)
            cuts.append(bins.doubtful_end * cut)
            rows.append([fits.shifts[0], fits.errors[0]])
    shifts, errors = np.transpose(rows, (1, 2, 0))
    return np.array(cuts), shifts - shifts[:, -1:], errors, label


def _draw(
    cuts: Array, values: Array, errors: Array, truth: float | None, labels: list[str], axes: Axes
) -> None:
    """Draw a parameter's value and error against the cut, with its truth."""
    axes.fill_between(cuts, values - errors, values + errors, color=COLOURS[4], alpha=0.4, lw=0)
    axes.plot(cuts, values, "o-", color=COLOURS[0], ms=4)
    if truth is not None:
        axes.axhline(truth, color=COLOURS[1], ls="--")
    axes.set(xlabel=plain(labels[0]), ylabel=plain(labels[1]))
    axes.locator_params(axis="x", nbins=5)


def _figure(subject: Subject, shown: Quantities, truth: Mapping[str, float]) -> Plot:
    cuts, moves, errors, label = drift(subject, np.array([slope for _, slope in shown.values()]))
    panels = [
        partial(_draw, cuts, shown[name][0] + move, error, truth.get(name), [label, name])
        for name, move, error in zip(shown, moves, errors, strict=True)
    ]
    residual = subject.mean - subject.mean_fit.vectors[0]
    residual /= np.sqrt(np.diag(subject.analysis.covariance))
    panels.append(
        partial(by_bin, residual, len(subject.mocks) ** -0.5, "residual / one survey's σ")
    )
    caption = (
        "How the fit to the mocks' mean drifts as small scales are added, with one survey's σ as "
        "a band, from the linearised model. A sound model stays level"
        + (", on the dashed truth." if truth.keys() & shown else ".")
        + " The last panel is the mean less the model, with the mean's own noise in grey."
    )
    return Plot("drift", caption, panels)


def _noise_of_mean(subject: Subject, gradient: Array) -> float:
    """Return how far the mean of so few mocks is off, in one survey's σ."""
    fits = subject.linear.fits(
        subject.survey, GAUSSIAN, subject.mocks - subject.mean, gradient[None]
    )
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


def verdict(subject: Subject, derived: Quantities, truth: Mapping[str, float]) -> Verdict:
    """Compare the fit to the mocks' mean with the `truth`, where that is given."""
    if resampling := subject.analysis.method.resampling:
        finding = (
            f"The mean of a {resampling} is the data itself, so the model's bias was not tested."
        )
        return Verdict("bias", finding, "That takes mocks of known truth.")
    best, n = subject.mean_fit, len(subject.mocks)
    axes = np.eye(len(best.names))
    known = {name: (best.values[i], axes[i]) for i, name in enumerate(best.names)} | {**derived}
    names = [name for name in dict.fromkeys([*truth, *subject.names, *derived]) if name in known]
    fitted, shifts, table = {}, {}, []
    for name in names:
        value, gradient = known[name]
        fitted[name] = value, (error := math.sqrt(gradient @ best.covariance @ gradient))
        row = {"parameter": name, "fit to the mean ± one survey's σ": with_error(value, error)}
        table.append(row | {"truth": "–", "shift [σ]": "–"})
        if name in truth:
            shifts[name] = Measured(
                (value - truth[name]) / error, _noise_of_mean(subject, gradient)
            )
            table[-1] |= {"truth": f"{truth[name]:g}", "shift [σ]": _SHIFT.format(*shifts[name])}
    chi_squared = float(goodness.chi_squared(subject.analysis, subject.mean - best.vectors[0]))
    finding = f"The model was fitted to the mean of the {n} mocks, with one survey's covariance."
    if math.isfinite(chi_squared) and subject.dof:
        dof, unit = len(subject.mean) - subject.n_constrained, n * subject.recipe.scale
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
    figure = _figure(subject, {name: known[name] for name in names[:MOST_SHOWN]}, truth)
    return Verdict("bias", finding, advice, answer, passed, numbers, figure, table)
