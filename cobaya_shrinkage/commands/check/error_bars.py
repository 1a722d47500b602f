"""Whether the mocks' fits scatter as the covariance predicts."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from scipy import stats

from cobaya_shrinkage.commands.check.questions import FALSE_ALARMS, Verdict
from cobaya_shrinkage.commands.check.subject import Subject
from cobaya_shrinkage.commands.shared.refits import held_out_noise
from cobaya_shrinkage.commands.shared.wording import Measured, each
from cobaya_shrinkage.estimators.empirical_bayes.unknown_directions import TOLERATED
from cobaya_shrinkage.estimators.targets import variance_ratio
from cobaya_shrinkage.support.arrays import Array
from cobaya_shrinkage.support.linalg import least_quadratic

# Thousands of mocks resolve errors that would change no result, so a variance must be off by this
# factor, which is 5% of an error bar.
MATTERS = 1.05**2
# An estimate leans toward caution on purpose, and is too large only if the mocks' variance is
# surely under this share of it.
_CAUTION = 0.9**2
# With fewer mocks than this, an error bar is tested to no better than 20%.
LEAST_TO_JUDGE = 14
YES = "Yes, as far as the mocks can tell"


def _dof(ratio: Measured) -> float:
    return 2 * (ratio.value / ratio.error) ** 2


def upper_limit(ratio: Measured) -> float:
    """Return the 2σ upper limit of a ratio of variances."""
    return ratio.value * _dof(ratio) / stats.chi2.ppf(stats.norm.cdf(-2), _dof(ratio))


def faults(found: Mapping[str, Measured], chance: float, floor: float = 1) -> dict[str, str]:
    """Return "too small" or "too large" for the ratios of variances that rule the covariance out.

    Noise alone gives the first with that `chance`. The second costs less, and takes more.
    """
    failed, chance = {}, chance / max(len(found), 1)
    for name, ratio in found.items():
        law = stats.chi2(_dof(ratio), scale=1 / _dof(ratio))
        if ratio.value > max(MATTERS, law.isf(chance)):
            failed[name] = "too small"
        if ratio.value < min(1 / MATTERS, floor * law.ppf(chance / 4)):
            failed[name] = "too large"
    return failed


def judged(failed: Mapping[str, str], decisive: bool) -> tuple[str, bool | None]:
    """Return the answer for some `faults`, and whether it is a pass."""
    if found := [*failed.values()]:
        return f"No: {'too small' if 'too small' in found else found[0]}", False
    return (YES, True) if decisive else ("Cannot tell", None)


def _as_chi_squared(values: Array, dof: int, below: float) -> Array:
    """Return the χ² that is as unlikely as each value, if that is `dof` times F(`dof`, `below`)."""
    if math.isinf(below):
        return values
    return stats.chi2.isf(stats.f.sf(values / dof, dof, max(below, 0.5)).clip(1e-300), dof)


def parameter_ratios(subject: Subject) -> dict[str, Measured]:
    """Return the variance of each parameter's fits, over its prediction.

    It takes the linear response of the best fit to a mock's noise, whose distribution under a
    right covariance is known whatever the priors and the model's curvature.
    """
    fits = subject.held_out_fits(held_out_noise(subject.mocks))
    squares = np.vstack([_as_chi_squared((f.shifts / f.scatters) ** 2, 1, f.dof) for f in fits])
    ratios = (Measured(*variance_ratio(column, 1)) for column in squares.T)
    return dict(zip(subject.names, ratios, strict=True))


def _residual_ratio(subject: Subject) -> Measured:
    """Return the same in the directions that no parameter absorbs, from the mocks' least χ²."""
    noise, dof, parts = held_out_noise(subject.mocks), subject.dof, []
    for rows, estimate in subject.held_out:
        least = least_quadratic(noise[rows], estimate.covariance, subject.directions)
        if estimate.noise == "wishart":
            n = estimate.n_mocks
            least = _as_chi_squared(least * (n - dof) / (n - 1), dof, n - dof)
        parts.append(least)
    return Measured(*variance_ratio(np.concatenate(parts), dof))


def _caveats(subject: Subject, count: int) -> Iterator[str]:
    if count < LEAST_TO_JUDGE:
        yield f"It takes {LEAST_TO_JUDGE} mocks to test an error bar to 20%."
    if missing := len(subject.mocks) - count:
        yield (
            f"The other {missing} were not tested, since no estimate could be made without them. "
            "If they hold a bin's only counts, the test flatters it: join or cut such bins."
        )
    if subject.analysis.measurement.added is not None:
        yield "The mocks hold no covariance_add or model's error, so their fits leave it out."
    if resampling := subject.analysis.method.resampling:
        yield (
            f"This tests the covariance against the {resampling}'s own scatter, which lacks the "
            "modes that are larger than a region."
        )
    if resampling == "bootstrap":
        yield "The bootstrap itself is not tested: Gaussian draws stand for its regions."


def verdict(subject: Subject) -> Verdict:
    """Compare the scatter of the held-out mocks' fits with their error bars."""
    n, count = len(subject.mocks), sum(len(rows) for rows, _ in subject.held_out)
    if count < 4 and not subject.corrected:
        finding = "The estimator cannot spare a mock, so the error bars were not tested."
        return Verdict("error_bars", finding, "Use a few more mocks.")
    found, is_own = parameter_ratios(subject), subject.corrected is None
    numbers: dict[str, Any] = {"scatter_ratios": {name: r.root for name, r in found.items()}}
    limit = max(map(upper_limit, found.values())) ** 0.5
    if is_own and subject.dof:
        found["the residuals"] = _residual_ratio(subject)
        numbers["residual_ratio"] = found["the residuals"].root
    failed = faults(found, FALSE_ALARMS * (0.4 if is_own else 0.15), _CAUTION if is_own else 1)
    finding = (
        f"{'All' if count == n else f'{count} of the'} {n} {subject.unit} were fitted"
        f"{', each with a covariance estimated without it' if is_own else ' with the matrix'}. "
        "The scatter of their fits over the claimed error, which should be 1, is "
        f"{each({name: ratio.root for name, ratio in found.items()})}."
    )
    finding += "" if failed else f" At 2σ, no parameter's ratio is above {limit:.2f}."
    advice, decisive = [*_caveats(subject, count)], count >= LEAST_TO_JUDGE
    if failed and is_own:
        advice.insert(0, "Do not quote these error bars. cobaya-shrinkage compare may find better.")
    if (risk := subject.analysis.estimate.diagnostics.get("unknown_directions", 1)) > TOLERATED:
        decisive = False
        advice.append(
            "The estimate had to learn strong modes from few mocks. Along them, a parameter's "
            f"error could be {risk**0.5:.2g} times too small, unseen by this test. Give your "
            "model's `directions` or `models`, here and to estimate."
        )
    numbers |= {"n_tested": count, "scatter_limit": limit}
    return Verdict("error_bars", finding, " ".join(advice), *judged(failed, decisive), numbers)
