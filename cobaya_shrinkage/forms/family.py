"""The likelihood forms: one family, Gaussian or Student t, of one quadratic form."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

FORMS = ("auto", "gaussian", "sellentin_heavens", "percival")


@dataclass(frozen=True)
class Form:
    """ln L as a function of Q = rᵀC⁻¹r, where C is the covariance estimate.

    A Gaussian has ln L = −Q/(2 `scale`), and a t has −(`exponent`/2) ln(1 + Q/`scale`).

    Attributes
    ----------
    name : str
        As in `likelihood_form`; never "auto".
    scale : float
        1/h for a Gaussian with the Hartlap factor h, and n − 1 for Sellentin–Heavens.
    exponent : float
        The m of a t form; infinite for a Gaussian.
    note : str
        Each correction that the form holds, with its value.
    description, citation : str
        Its name in a paper's prose, and the key of its source in the likelihoods' references.
    """

    name: str
    scale: float
    exponent: float
    note: str
    description: str = "Gaussian"
    citation: str = ""

    @property
    def is_gaussian(self) -> bool:
        """Whether the form is a Gaussian and not a t."""
        return math.isinf(self.exponent)

    def log_kernel(self, quadratic: Any) -> Any:
        """Return ln L, zero at Q = 0, for a number or an array of Q."""
        if self.is_gaussian:
            return -0.5 * quadratic / self.scale
        return -0.5 * self.exponent * np.log1p(quadratic / self.scale)

    def log_normalization(self, factor: Any) -> float:
        """Return the constant that makes ln L a density, given the Cholesky factor of C."""
        n_bins, m = len(factor), self.exponent
        if self.name == "percival" or m <= n_bins:
            cause = "" if self.name == "percival" else f" with {m:g} mocks for {n_bins} bins"
            raise ValueError(
                f"`normalize: true` needs a density in the data, and the `{self.name}` form has "
                f"none{cause}. Use `likelihood_form: "
                + ("sellentin_heavens` or `gaussian`." if self.name == "percival" else "gaussian`.")
            )
        constant = -np.log(np.diag(factor)).sum() - n_bins / 2 * math.log(math.pi * self.scale)
        if self.is_gaussian:
            return float(constant - n_bins / 2 * math.log(2))
        return float(constant + math.lgamma(m / 2) - math.lgamma((m - n_bins) / 2))


def hartlap_factor(n_mocks: float, n_bins: int) -> float:
    """Return the factor that unbiases an inverted sample covariance (Hartlap et al. 2007)."""
    if n_mocks <= n_bins + 2:
        raise _too_few("The Hartlap factor", n_bins + 3, n_mocks, n_bins)
    return (n_mocks - n_bins - 2) / (n_mocks - 1)


def percival_exponent(n_mocks: float, n_bins: int, n_parameters: int) -> float:
    """Return m, which matches credible and confidence intervals (Percival et al. 2022)."""
    n, d, p = n_mocks, n_bins, n_parameters
    if n <= d + 4:
        raise _too_few("The `percival` form, which `auto` picks for `sample`,", d + 5, n, d)
    if p > d:
        raise ValueError(
            f"The `percival` form needs no more parameters than bins, but {p} are fitted to {d}. "
            "Set `n_parameters` to the number that these data constrain, or use "
            "`likelihood_form: sellentin_heavens`."
        )
    scatter = (d - p) * (n - d - 2) / ((n - d - 1) * (n - d - 4))
    return p + 2 + (n - 1 + scatter) / (1 + scatter)


def _too_few(what: str, least: int, n_mocks: float, n_bins: int) -> ValueError:
    return ValueError(
        f"{what} needs at least {least} mocks for {n_bins} bins, but there are {n_mocks:g}. "
        "Use more mocks, `estimator: empirical_bayes`, or `likelihood_form: sellentin_heavens`."
    )


def plain_gaussian(note: str) -> Form:
    """Return the Gaussian that takes the covariance as it is."""
    return Form("gaussian", 1.0, math.inf, note)


def hartlap(n_mocks: float, n_bins: int) -> Form:
    """Return the Gaussian whose precision is the sample's times the Hartlap factor."""
    factor = hartlap_factor(n_mocks, n_bins)
    source = "Gaussian, with a debiased precision", "Hartlap2007"
    return Form("gaussian", 1 / factor, math.inf, f"Hartlap factor {factor:.6g}", *source)


def sellentin_heavens(n_mocks: float, note: str) -> Form:
    """Return equation 12 of Sellentin & Heavens 2016."""
    note = f"t with m = {n_mocks:g}; {note}"
    return Form("sellentin_heavens", n_mocks - 1, n_mocks, note, "a Student t", "Sellentin2016")


def percival(n_mocks: float, n_bins: int, n_parameters: int) -> Form:
    """Return the t of Percival et al. 2022."""
    m = percival_exponent(n_mocks, n_bins, n_parameters)
    note = f"t with m = {m:.6g} for p = {n_parameters}; no Hartlap factor"
    return Form(
        "percival", n_mocks - 1, m, note, "a Student t with matched coverage", "Percival2022"
    )


def predictive(dof: float, n_bins: int) -> Form:
    """Return the t with `dof` degrees of freedom whose covariance is C (Hall & Taylor 2019)."""
    note = f"posterior-predictive t with {dof:.6g} degrees of freedom; no Hartlap factor"
    return Form("sellentin_heavens", dof - 2, dof + n_bins, note, "the predictive t", "Hall2019")
