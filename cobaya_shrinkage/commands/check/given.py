"""Whether a covariance that does not come from the mocks describes their scatter."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import linalg, stats

from cobaya_shrinkage.commands.check import error_bars
from cobaya_shrinkage.commands.check.error_bars import MATTERS, faults, judged, upper_limit
from cobaya_shrinkage.commands.check.questions import FALSE_ALARMS, Verdict, together
from cobaya_shrinkage.commands.check.subject import Subject
from cobaya_shrinkage.commands.shared.plots import Plot, by_bin, histogram
from cobaya_shrinkage.commands.shared.refits import held_out_noise
from cobaya_shrinkage.commands.shared.wording import Measured, each, listed, span
from cobaya_shrinkage.estimators.targets import amplitude
from cobaya_shrinkage.statistics import Bins
from cobaya_shrinkage.support.arrays import Array, IntArray
from cobaya_shrinkage.support.linalg import cholesky, least_quadratic

# The chances of a false alarm: for the amplitude and for the blocks, and for each other test.
_MAIN, _OTHER = FALSE_ALARMS / 3, FALSE_ALARMS / 20
# The Tracy–Widom law of a largest eigenvalue, as a gamma distribution (Chiani 2014).
_TRACY_WIDOM = stats.gamma(46.446, -9.84801, 0.186054)


def worst_mode(white: Array) -> tuple[Array, float, float, float]:
    """Return the strongest mode of m whitened, independent rows, allowing for the search.

    With it come its variance, that variance's 2σ upper limit, and the chance that pure noise
    shows one as far above the mean level (Johnstone 2001). A mode of variance v shows as
    v + γv/(v − 1), with γ = d/m, and none under 1 + √γ shows at all (Baik et al. 2005).
    """
    (m, d), squares = white.shape, np.vecdot(white, white)
    level, gamma = squares.mean() / d, d / m
    _, sizes, axes = np.linalg.svd(white, full_matrices=False)
    half = (max(sizes[0] ** 2 / m / level, (1 + gamma**0.5) ** 2) + 1 - gamma) / 2
    variance = level * (half + math.sqrt(max((half - 1) ** 2 - gamma, 0)))
    # One mock from a heavy tail must not pass for a mode.
    capped = white * np.sqrt(np.minimum(1, level * stats.chi2.isf(1 / m, d) / squares))[:, None]
    top, a, b = np.linalg.norm(capped, 2) ** 2 / level, math.sqrt(m - 0.5), math.sqrt(d - 0.5)
    chance = _TRACY_WIDOM.sf((top / (a + b) - a - b) / (1 / a + 1 / b) ** (1 / 3))
    limit = upper_limit(Measured(variance, variance * math.sqrt(2 / m)))
    return axes[0], variance, limit, float(chance)


def leftovers(white: Array) -> dict[str, tuple[float, float]]:
    """Return the correlations left in such rows: of neighbouring bins, and of all of them.

    Each is given as the share that it adds to a variance, with its chance in pure noise. The
    first acts on smooth modes, and the second on a typical best fit. Only the rows' directions
    count, so heavy tails do no harm.
    """
    m, d = white.shape
    unit = white / np.linalg.norm(white, axis=1, keepdims=True)
    near = abs(np.sum(unit[:, 1:] * unit[:, :-1])) / m
    spread = d * (np.sum(linalg.svdvals(unit) ** 4) - m) / (m * (m - 1)) - 1
    # The spread is a sum over pairs of bins or of rows, and skewed as a χ² of the fewer.
    dof = min(d * (d + 1) - 2, m * (m - 1)) / 2
    excess = spread * math.sqrt(dof * m * (m - 1) * (d + 2) / (2 * (d - 1)))
    return {
        "neighbouring bins": (2 * near, stats.chi2.sf(near**2 * m * d * (d + 2) / (d - 1), 1)),
        "the bins at large": (spread, stats.chi2.sf(dof + excess, dof)),
    }


def _shape(subject: Subject, matrix: Array) -> Verdict:
    """Search the whitened mocks for what the matrix leaves out."""
    noise, bins, factor = subject.deviations, subject.analysis.measurement.bins, cholesky(matrix)
    # These n − 1 rows are independent, and each is nearly one mock.
    rows = noise[1:] + noise[0] / (math.sqrt(len(noise)) - 1)
    white = linalg.solve_triangular(factor, rows.T, lower=True).T
    axis, variance, limit, chance = worst_mode(white)
    found = leftovers(white) if len(matrix) > 1 else {}
    found["one mode"] = variance / np.mean(white**2) - 1, chance
    failed = [name for name, (share, p) in found.items() if share > MATTERS - 1 and p < _OTHER]
    finding = f"No mode stands out of the search; one of {limit:.2g} times the variance could hide."
    figures, mode = [], factor @ axis / np.sqrt(np.diag(matrix))
    if chance < _OTHER:
        peak = np.argmax(np.abs(mode))
        finding = (
            f"Allowing for the search, the worst mode has {variance:.3g} times the matrix's "
            f"variance, and peaks in {bins.label(peak)}."
        )
        panel = partial(by_bin, mode / mode[peak], 0, "mode / σ")
        figures = [Plot("mode", "The worst mode, in each bin's σ.", [panel], (8, 2.8))]
    finding += f" The matrix has the wrong correlations in {listed(failed)}." if failed else ""
    spread, p_value = found.get("the bins at large", (0, 0))
    # A matrix that has taken up half of the mocks' own noise was made from them.
    if is_theirs := 1 - p_value < _OTHER and spread < -len(matrix) / len(white) / 2:
        finding += " The matrix follows the noise of these very mocks, so only others can test it."
    numbers = {"worst_mode": {"variance": variance, "limit": limit, "p_value": chance}}
    numbers["correlation_faults"] = {name: found[name][1] for name in failed}
    outcome = judged(dict.fromkeys(failed, "wrongly correlated"), not is_theirs)
    return Verdict("error_bars", finding, "", *outcome, numbers, figures)


def _blocks(bins: Bins) -> dict[str, IntArray]:
    """Return the columns of each statistic, kind and segment that is only a part of the vector."""
    found = {bins[key][at[0]]: at for key in ("block", "kind") for at in bins.groups(key).values()}
    for at in bins.segments.values():
        found[bins.segment[at[0]] if bins["block"][at[0]] else bins.segment_label(at[0])] = at
    named = {name: at for name, at in found.items() if isinstance(name, str) and name}
    return {f"block {name}": at for name, at in named.items() if len(at) < len(bins)}


def _variances(subject: Subject, matrix: Array) -> Verdict:
    """Compare the mocks' variance with the matrix's: overall, by block, and for lone parameters."""
    noise, (n, d) = subject.deviations, subject.deviations.shape
    parts = _blocks(subject.analysis.measurement.bins)
    whole = Measured(*amplitude(noise, matrix))
    blocks = {k: Measured(*amplitude(noise[:, at], matrix[at][:, at])) for k, at in parts.items()}
    weights = {name: row[None] for name, row in subject.alone().items()}
    alone = {k: Measured(*amplitude(noise @ w.T, w @ matrix @ w.T)) for k, w in weights.items()}
    every = {"the whole": whole, **blocks, **alone}
    failed = faults({"the whole": whole}, _MAIN) | faults(blocks, _MAIN) | faults(alone, _OTHER)
    finding = (
        f"The mocks' variance is {whole} times the matrix's: their mean χ² under it is "
        f"{d * whole.value:.1f} ± {d * whole.error:.1f}, for {d} bins."
    )
    if blocks:
        finding += f" By block, the ratio is {span((r.value for r in blocks.values()), '.2f')}."
    for fault in dict.fromkeys(failed.values()):
        ratios = {name: every[name] for name in failed if failed[name] == fault}
        finding += f" The matrix is {fault}, with ratios of {each(ratios)}."
    if not failed:
        finding += f" At 2σ, the variance is under {upper_limit(whole):.2f} times the matrix's"
        worst = max(map(upper_limit, blocks.values()), default=0)
        finding += f", and under {worst:.2f} in any block." if blocks else "."
    chi_squared = least_quadratic(held_out_noise(noise), matrix)
    by_block = np.tile([[whole.value], [d]], d)
    for name, at in parts.items():
        by_block[:, at] = [[blocks[name].value], [len(at)]]
    ratios, band = noise.var(axis=0, ddof=1) / np.diag(matrix), 2 * math.sqrt(2 / (n - 1))
    panels = [
        partial(by_bin, by_block[0], band / by_block[1] ** 0.5, "ratio in each block", level=1),
        partial(by_bin, ratios, band, "ratio in each bin", level=1),
        partial(histogram, chi_squared, stats.chi2(d), "χ² of a mock"),
    ]
    caption = (
        "The mocks' variance over the matrix's, and their χ² under it. A right matrix gives the "
        "curve, and keeps 95% of the points in the bands. In the table, a parameter “alone” is "
        "fitted with the others held."
    )
    table = [
        {"part": name, "mocks' variance / matrix's": str(ratio), "fault": failed.get(name, "–")}
        for name, ratio in every.items()
    ]
    numbers = {"amplitude": whole, "mock_chi2": chi_squared.tolist(), "faults": failed}
    numbers["blocks"] = {name.removeprefix("block "): ratio for name, ratio in blocks.items()}
    figures = [Plot("variances", caption, panels)]
    return Verdict("error_bars", finding, "", *judged(failed, True), numbers, figures, [table])


def _correction(subject: Subject) -> Verdict:
    """Say what the mocks would make of the matrix."""
    ours, theirs = subject.corrected, subject.analysis.estimate
    assert ours is not None
    changes = dict(zip(subject.names, subject.errors(ours) / subject.errors(theirs), strict=True))
    finding = (
        f"As corrected by these mocks ({ours.estimator}), the matrix would change the errors by a "
        f"factor of {each({name: f'{change:.2f}' for name, change in changes.items()})}, and "
        f"those of single bins by {span(ours.errors / theirs.errors, '.2f')}."
    )
    return Verdict("error_bars", finding, "", *judged({}, True), {"corrected_errors": changes})


def verdict(subject: Subject) -> Verdict:
    """Put a given matrix to its own tests, and to the one that any covariance gets."""
    matrix = subject.analysis.estimate.corrected_covariance
    tests = _variances(subject, matrix), error_bars.verdict(subject), _shape(subject, matrix)
    found = together(*tests, _correction(subject))
    advice = "Mend the matrix, or give it to estimate as the target and test that. "
    return found if found.passed is not False else replace(found, advice=advice + found.advice)
