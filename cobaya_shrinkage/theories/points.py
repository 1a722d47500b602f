"""Cobaya's sampled parameters: which reach a likelihood, and where to evaluate them."""

import math

import numpy as np
from cobaya.model import Model
from cobaya.theory import Theory

from cobaya_shrinkage.analysis.best_fit import Sampled


def reaching(model: Model, component: Theory) -> list[str]:
    """Return the sampled parameters on which `component` depends."""
    return [name for name, users in model.sampled_dependence.items() if component in users]


def fixed_parameters(model: Model) -> dict[str, Sampled]:
    """Describe every fixed parameter of `model`, as a prior of no width."""
    values = model.parameterization.constant_params()
    return {name: Sampled(x, x, x, x, 0.0, False, 0.0, np.zeros_like) for name, x in values.items()}


def sampled_parameters(model: Model) -> dict[str, Sampled]:
    """Describe every sampled parameter of `model`."""
    described, prior = {}, model.prior
    infos = model.parameterization.sampled_params_info()
    for (name, info), pdf, ref in zip(infos.items(), prior.pdf, prior.ref_pdf, strict=True):
        low, high = map(float, pdf.support())
        median, width = float(pdf.median()), float(pdf.std())
        if not width < math.inf:
            width = float(pdf.ppf(0.84) - median)
        centre = ref if isinstance(ref, float) else float(ref.median())  # NaN if there is no `ref`.
        start = median if math.isnan(centre) else min(max(centre, low), high)
        step = min(0.2 * (info.get("proposal") or width), 0.02 * width)
        gaussian = pdf.dist.name == "norm"
        described[name] = Sampled(start, low, high, median, width, gaussian, step, pdf.logpdf)
    return described


def start(model: Model) -> dict[str, float]:
    """Return the centre of each sampled parameter's `ref`."""
    return {name: line.start for name, line in sampled_parameters(model).items()}
