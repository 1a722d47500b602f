"""Goodness of fit, with each statistic's p-value from its own distribution."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from cobaya_shrinkage.analysis.analysis import Analysis
from cobaya_shrinkage.commands.shared.refits import Refit, held_out_noise
from cobaya_shrinkage.estimators.build import build
from cobaya_shrinkage.estimators.contract import Request
from cobaya_shrinkage.estimators.result import Estimate
from cobaya_shrinkage.forms.family import hartlap_factor
from cobaya_shrinkage.support.arrays import Array
from cobaya_shrinkage.support.linalg import least_quadratic, square_root


@dataclass(frozen=True)
class GoodnessTest:
    """A measure of misfit, and the chance of one at least as large if the model is right."""

    name: str
    value: float
    p_value: float
    distribution: str


def constrained_directions(jacobian: Array, fit: Estimate) -> Array:
    """Return independent directions, as columns, that span what the parameters can absorb."""
    unit = fit.whitener @ jacobian
    lengths = np.linalg.norm(unit, axis=0)
    unit = unit[:, lengths > 0] / lengths[lengths > 0]
    left, singular, _ = np.linalg.svd(unit, full_matrices=False)
    return fit.factor @ left[:, singular > 1e-8]


def _calibrated_p_value(quadratic: float, held_out: Array) -> float:
    """Return the chance that one more held-out mock fits as badly.

    The cube root of a χ²-like variable is close to normal, so the next one follows Student's t
    around the mean of those seen.
    """
    roots, count = np.cbrt(held_out), len(held_out)
    scale = roots.std(ddof=1) * np.sqrt(1 + 1 / count)
    return float(stats.t.sf((np.cbrt(quadratic) - roots.mean()) / scale, count - 1))


def chi_squared(analysis: Analysis, residuals: Array, directions: Array | None = None) -> Array:
    """Return each residual's χ² under the Gaussian form, with the `directions` fitted out.

    It is NaN where there are too few mocks for that form.
    """
    whole = replace(analysis.estimate, added=analysis.measurement.added)
    try:
        covariance = whole.corrected_covariance
    except ValueError:
        return np.full(residuals.shape[:-1], np.nan)
    return least_quadratic(residuals, covariance, directions)


def needs_calibration(analysis: Analysis) -> bool:
    """Return whether the χ² has no known distribution, and there are mocks to measure it on."""
    exact = analysis.estimate.noise == "wishart" and analysis.measurement.added is None
    return analysis.request is not None and not exact


def _held_out(analysis: Analysis, refits: Sequence[Refit], directions: Array) -> Array:
    """Return the least χ² of each mock as if it were the data, under the refit without it.

    So each is rescaled by `covariance_scale`, and gets a seeded draw of `covariance_add`.
    """
    request, added = analysis.request, analysis.measurement.added
    if request is None or not refits:
        return np.empty(0)
    scale = analysis.method.covariance_scale
    noise = held_out_noise(request.mocks) * np.sqrt(scale)
    if added is not None:
        root = square_root(added, "covariance_add")
        draws = np.random.default_rng(request.seed).standard_normal((len(noise), root.shape[1]))
        noise += draws @ root.T
    parts = [(replace(analysis, estimate=fit.scaled(scale)), noise[rows]) for rows, fit in refits]
    values = np.concatenate([chi_squared(*part, directions) for part in parts])
    return values[np.isfinite(values)]


class Goodness:
    """How well a model fits one likelihood's data, given its Jacobian there and some refits.

    Attributes
    ----------
    directions : ndarray, shape (d, p)
        What the parameters can absorb, whatever their priors.
    chi_squared, least : float
        The residual under the estimate's precision, and with those directions fitted out. NaN if
        there are too few mocks for a precision.
    held_out : ndarray
        The least χ² of each mock that the refits hold out.
    tests : list of GoodnessTest
        Each with those directions fitted out. The first is the one to quote.
    """

    def __init__(
        self, analysis: Analysis, model: Array, jacobian: Array, refits: Sequence[Refit]
    ) -> None:
        self.analysis, residual = analysis, analysis.measurement.data - model
        self.directions = constrained_directions(jacobian, analysis.estimate)
        self.dof = len(residual) - self.directions.shape[1]
        self.held_out = _held_out(analysis, refits, self.directions)
        self.tests = self.tests_of(residual)
        self.chi_squared = float(chi_squared(analysis, residual))
        self.least = next((test.value for test in self.tests if test.name == "χ²"), np.nan)

    def tests_of(self, residual: Array) -> list[GoodnessTest]:
        """Return the tests that apply to any residual."""
        analysis, dof, mocks = self.analysis, self.dof, self.held_out
        if dof < 1:
            return []
        found: list[GoodnessTest] = []
        if analysis.measurement.added is None:
            with suppress(ValueError):  # The mocks are too few for the rest of them.
                found.extend(self._sample_tests(residual))
        if np.isnan(value := float(chi_squared(analysis, residual, self.directions))):
            return found
        caveat = ", right only if the covariance were exact" * (analysis.estimate.noise != "none")
        found.append(GoodnessTest("χ²", value, stats.chi2.sf(value, dof), f"χ²({dof}){caveat}"))
        if len(mocks) > 3 and needs_calibration(analysis):
            law = f"calibrated on {len(mocks)} held-out mocks, whose mean is {mocks.mean():.1f}"
            found.insert(0, GoodnessTest("χ²", value, _calibrated_p_value(value, mocks), law))
        return found

    def _sample_tests(self, residual: Array) -> Iterator[GoodnessTest]:
        """Yield the F tests, which are exact for the sample covariance and a linear model."""
        sample, request, dof = self.analysis.estimate, self.analysis.request, self.dof
        if sample.noise != "wishart" and request is not None:
            sample = build("sample", Request(request.mocks, request.bins))
            sample = sample.scaled(self.analysis.method.covariance_scale)
        if sample.noise == "wishart":
            n, d = sample.n_mocks, sample.n_bins
            t_squared = float(least_quadratic(residual, sample.covariance, self.directions))
            p_value = stats.f.sf(t_squared * (n - dof) / (dof * (n - 1)), dof, n - dof)
            law = f"F({dof}, {n - dof:g}), exact for the sample covariance"
            yield GoodnessTest("T²", t_squared, p_value, law)
            law = "the same F: it is T² times the Hartlap factor"
            yield GoodnessTest("H²", hartlap_factor(n, d) * t_squared, p_value, law)
