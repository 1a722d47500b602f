"""The start-up check that the model can fit the data at all."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy import special

from cobaya_shrinkage.analysis.analysis import Analysis
from cobaya_shrinkage.analysis.best_fit import Sampled, Term, best_fit
from cobaya_shrinkage.estimators.result import Estimate
from cobaya_shrinkage.forms.density import LinearPrior
from cobaya_shrinkage.forms.family import Form
from cobaya_shrinkage.models.galaxies import Parameter
from cobaya_shrinkage.models.prediction import GalaxyPrediction, Tables
from cobaya_shrinkage.models.protocol import Linearization, Params
from cobaya_shrinkage.support.arrays import Array
from cobaya_shrinkage.support.linalg import least_quadratic

# Sound data never come this low, so a stop costs nobody a run.
_HOPELESS = 1e-6
_CAUSES = (
    "Likely causes: units (k must be in h/Mpc and P in (Mpc/h)³); another order of the bins in the "
    "data, the covariance or the window; jackknife samples without `resampling: jackknife`; or "
    "scales too small for the model."
)


def _noise(estimate: Estimate) -> Form:
    """Return the t whose χ² sound data follow, whichever form the likelihood uses."""
    if estimate.noise == "none":
        return estimate.form("gaussian")
    if estimate.noise == "wishart" or estimate.dof is not None:
        return estimate.form("sellentin_heavens")
    # The other estimators' noise is unknown. It is no more than a sample covariance's, and stays
    # finite for n < d.
    n, d = estimate.n_mocks, estimate.n_bins
    dof = max(n - d, 4)
    return Form("sellentin_heavens", n - 1 if n > d else dof, dof + d, "")


def _verdict(analysis: Analysis, chi2: float, dof: int) -> str | None:
    """Return the words for a χ² that sound data would not give."""
    form = _noise(analysis.estimate)
    if dof < 1:
        return None
    if form.is_gaussian:
        chance = special.chdtrc(dof, chi2)
    else:
        left = form.exponent - analysis.estimate.n_bins
        chance = special.fdtrc(dof, left, chi2 / form.scale * left / dof)
    if chance >= _HOPELESS:
        return None
    return f"χ² = {chi2:.4g} for {dof} degrees of freedom (p < {_HOPELESS:g})"


def linear_misfit(analysis: Analysis, around: Linearization) -> str | None:
    """Say so if no linear change of the model comes near the data."""
    residual = analysis.measurement.data - around.vector
    chi2 = float(least_quadratic(residual, analysis.covariance, around.directions.T))
    verdict = _verdict(analysis, chi2, len(residual) - len(around.directions))
    return verdict and (
        f"The model is far from the data: near its starting point, the least is {verdict}. Unless "
        "that point is simply a poor one, check the units and the order of the data, the "
        "covariance and the window."
    )


def _loosened(default: Parameter, own: Sampled | None) -> Sampled:
    """Return a prior that holds both the default and the run's `own`, to look for any fit in."""
    start, prior = default.fiducial, default.prior
    if "scale" in prior:
        loc, scale = prior["loc"], prior["scale"]
        if own is not None:
            loc, scale = own.mean, math.hypot(scale, own.width, own.mean - loc)
        return Sampled.linear(LinearPrior(loc, scale), default.step / 5)
    low, high = prior["min"], prior["max"]
    if own is not None:
        low, high = min(low, own.low), max(high, own.high)
    width = prior["max"] - prior["min"]
    return Sampled(start, low, high, start, width, False, default.step / 5, np.zeros_like)


def misfit(
    analysis: Analysis,
    predictor: GalaxyPrediction,
    own: Mapping[str, Sampled],
    tables: Tables | None = None,
) -> str | None:
    """Say what is wrong with the best fit to the multipoles, on the source's or on given `tables`.

    All of the model's parameters vary, also those that the run's `own` priors fix: this judges the
    data.
    """
    held = {} if tables is None else predictor.values(tables, {})
    parameters = {
        name: _loosened(line, own.get(name))
        for name, line in predictor.parameters.items()
        if name not in held
    }
    priors = {}
    for name, line in zip(predictor.linear, predictor.galaxies.linear.values(), strict=True):
        wide = _loosened(line, own.get(name))
        priors[name] = LinearPrior(wide.mean, wide.width)
    # The linear bias comes first. Its fit may pass the prior's edges, to show how far it would go.
    bias, default = next(iter(predictor.parameters.items()))
    parameters[bias] = replace(parameters[bias], low=0.0, high=math.inf)
    size = len(analysis.measurement.spectrum)

    def rows(point: Params) -> Array:
        return np.dot(*predictor.combine(tables or predictor.source(point), point))[:, :size]

    data, covariance = analysis.measurement.data[:size], analysis.covariance[:size, :size]
    term = Term("", data, covariance, _noise(analysis.estimate), rows, priors)
    best = best_fit([term], parameters, rough=True)
    chi2 = float(least_quadratic(data - best.vectors[0], covariance))
    dof = size - sum(not line.gaussian for line in best.parameters)
    if verdict := _verdict(analysis, chi2, dof):
        return f"The model cannot fit these data: its best fit has {verdict}. {_CAUSES}"
    value, error = best.values[0], best.errors[0]
    low, high = default.prior["min"], default.prior["max"]
    is_default = bias not in own or (own[bias].low, own[bias].high) == (low, high)
    # Data too weak to place the parameter reach the edges with no fault.
    placed = error < max(high - low, math.fabs(value)) / 10
    if is_default and placed and not low + error < value < high - error:
        return (
            f"The best fit has {bias} = {value:.2f} ± {error:.2f}, and its default prior, "
            f"{low:g} to {high:g}, cuts that off. If the value is right, widen the prior "
            "under `params`. If not, check the units: P must be in (Mpc/h)³."
        )
    return None
