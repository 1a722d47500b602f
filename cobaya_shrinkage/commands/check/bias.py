"""Whether the model is biased: the fit to the mocks' mean, against the truth and the cuts."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import stats

from cobaya_shrinkage.commands.check.questions import FALSE_ALARMS, Verdict
from cobaya_shrinkage.commands.check.subject import GAUSSIAN, Subject
from cobaya_shrinkage.commands.shared import goodness
from cobaya_shrinkage.commands.shared.plots import Plot, banded, by_bin, titled
from cobaya_shrinkage.commands.shared.wording import Measured, each, listed, with_error
from cobaya_shrinkage.statistics import Bins, JointBins
from cobaya_shrinkage.support.arrays import Array

_SHARES_KEPT = (0.4, 0.55, 0.7, 0.85, 1.0)
_SHIFT = "{:+.2f} ± {:.2f}"
_MISFIT = "The model does not fit the mocks' mean: that alone raises a survey's χ² by over 1σ."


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
    for name, (cuts, values, errors) in zip(names, np.transpose(rows), strict=True):
        values += subject.quantities[name][0] - values[-1]  # It ends on the full model's fit.
        band = values - errors, truth.get(name, np.nan), values + errors
        panels.append(partial(banded, cuts, values, band, (label, titled(name, subject.labels))))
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
    return bool(chi_squared > noise / subject.scale + math.sqrt(2 * dof))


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


def _untestable(subject: Subject) -> str:
    if subject.run is None:
        return "There is no model here. cobaya-shrinkage check tests that of a Cobaya run."
    if subject.analysis.measurement.suite:
        return (
            "Between noisy simulations a best fit wanders, so no truth is compared with it. The "
            "last question tests the posterior instead, at the simulations' own parameters."
        )
    if kind := subject.analysis.method.resampling:
        return f"The mean of a {kind} is the data itself. It takes mocks to test the model."
    return (
        "The mocks' cosmology lies outside the emulator's training, which is around the data, so "
        "the bias was not tested. Check again with the Boltzmann code in its place."
    ) * (not subject.run.is_trusted_at(subject.mean_fit))


def verdict(subject: Subject, truth: Mapping[str, float]) -> Verdict:
    """Compare the fit to the mocks' mean with the `truth`, where that is given."""
    if reason := _untestable(subject):
        return Verdict("bias", reason)
    best, n, known = subject.mean_fit, len(subject.mocks), subject.quantities
    names = [k for k in dict.fromkeys([*truth, *subject.names]) if k in known]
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
    dof, unit = len(subject.residual) - subject.n_constrained, n * subject.scale
    if math.isfinite(chi_squared) and subject.dof:
        finding += (
            f" It leaves χ² = {chi_squared:.2f}, where the noise of that mean would give "
            f"{with_error(dof / unit, math.sqrt(2 * dof) / unit, 2)}."
        )
    if shifts:
        answer, passed, advice = _against_truth(shifts)
        off = each({name: _SHIFT.format(*shift) for name, shift in shifts.items()})
        finding += f" In one survey's σ, the best fit is off the truth by {off}."
        if unknown := [name for name in subject.names if name not in truth]:
            advice += f" No truth was given for {listed(unknown)}."
    else:
        give = f"Give the mocks' true parameters, as in --truth {names[0]}=VALUE."
        answer, passed = "Cannot tell without the truth", None
        advice = f"A good fit does not rule out a bias: wrong parameters can absorb it. {give}"
    if misfits := _misfits(subject, chi_squared):
        advice = f"{_MISFIT} {advice}"
        answer, passed = (answer, passed) if shifts else ("Probably", False)
    numbers = {"mock_mean_chi2": chi_squared, "mock_mean_fit": fitted, "shifts": shifts}
    numbers |= {"mock_mean_noise": dof / unit, "misfit": misfits}
    figures = [_drift(subject, names, truth)]
    return Verdict("bias", finding, advice, answer, passed, numbers, figures, [table])
