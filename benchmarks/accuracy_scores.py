"""How benchmarks/accuracy.py scores an estimate: its loss, its coverage and its rivals."""

import re
import time
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from sklearn.covariance import OAS

from cobaya_shrinkage.commands.compare.contest import loss
from cobaya_shrinkage.commands.shared.linearised import LinearModel
from cobaya_shrinkage.commands.shared.refits import disjoint_sets, held_out_noise
from cobaya_shrinkage.estimators.build import build
from cobaya_shrinkage.estimators.result import Estimate

# Each rival is an estimator, its target and whether it is standardized.
OTHERS = [
    ("sample", None, None),
    ("covariance_shrinkage", "empirical", None),
    ("precision_shrinkage", "empirical", None),
    ("nercome", None, None),
    ("covariance_shrinkage", "empirical", True),
    ("nercome", None, True),
    ("qis", None, True),
    ("qis", None, False),
    ("OAS", None, False),
    ("OAS", None, True),
]
# What the docs call each file of mocks.
NAMES = {
    "BOSS NGC z1": "BOSS P, z = 0.38",
    "pk_before_recon with xi_recon": "BOSS P with reconstructed ξ",
    "pk_before_recon": "BOSS P, z = 0.61",
    "pk_with_outliers": "BOSS reconstructed P",
    "pk_unwindowed, k < 0.15, with the bispectrum's ℓ = 0": "BOSS window-free P with B0, z = 0.38",
    "approximate_pk, k < 0.15, with approximate_bk": "BOSS window-free P with B0, z = 0.61",
    "approximate_bk": "BOSS B0, z = 0.61",
    "bispectrum": "BOSS B, z = 0.38",
    "pk_box": "P in periodic boxes",
    "xi_multipoles": "eBOSS ξ",
    "xi_recon": "BOSS reconstructed ξ",
    "xi_monopole": "BOSS ξ0",
    "lensing_power": "Convergence spectrum",
    "peak_counts": "Lensing peak counts",
    "peak_steps": "Lensing peak counts",
    "l1_norms": "Wavelet ℓ1-norms",
    "minkowski": "Minkowski functionals",
    "cmb_b_modes": "CMB B modes",
    "gamma_t_jackknife": "γt jackknife",
    "kids1000": "KiDS-1000",
    "decade": "DECADE",
    "des_y1_3x2pt": "DES Y1 3×2pt",
    "hsc_y3": "HSC Y3",
}


@dataclass(frozen=True)
class Case:
    """One set of mocks, with the truth that it is judged by and the noise that it is tested on."""

    request: object
    reference: Estimate
    noise: np.ndarray


def real_cases(request, n, most):
    """Return disjoint sets of n mocks, each tested on all the others."""
    mocks = request.mocks
    reference = build("sample", request)
    return [
        Case(replace(request, mocks=mocks[one.train]), reference, held_out_noise(mocks, one.test))
        for one in disjoint_sets(n, len(mocks), most)
    ]


def flat_model(directions, reference):
    """Return a linear model whose priors are a thousand times wider than its errors."""
    unit = directions @ reference.whitener.T
    width = 1e3 * np.sqrt(np.diag(np.linalg.inv(unit @ unit.T)))
    return LinearModel(0 * width, width, directions.T * width, np.zeros(directions.shape[1]))


def fitted(cases, name="empirical_bayes", target=None):
    """Return each case's estimate, and the median CPU time of one."""
    fits, times = [], []
    for case in cases:
        start = time.process_time()
        fits.append(build(name, replace(case.request, target=target)))
        times.append(time.process_time() - start)
    return fits, float(np.median(times))


def median_loss(cases, fits):
    return np.median([loss(f.precision, c.reference) for c, f in zip(cases, fits, strict=True)])


def coverage(cases, fits, model, form="auto"):
    """Return the pooled coverage in percent and its error, each of shape (2 levels, p).

    The error joins the scatter between sets with the binomial error of the held-out mocks, which
    real sets share.
    """
    rng = np.random.default_rng(0)
    each = []
    for case, fit in zip(cases, fits, strict=True):
        truths = rng.standard_normal((len(case.noise), len(model.width)))
        each.append(model.coverage(fit, fit.form(form), case.noise, truths))
    mean = np.mean(each, axis=0)
    variance = np.var(each, axis=0, ddof=1) / len(each)
    if cases[0].reference is cases[1].reference:
        variance += mean * (1 - mean) / cases[0].reference.n_mocks
    return 100 * mean, 100 * np.sqrt(variance)


def _rival_precision(request, name, target, standardize):
    if name != "OAS":
        return build(name, replace(request, target=target), standardize).precision
    scale = request.mocks.std(axis=0) if standardize else np.ones(request.mocks.shape[1])
    return np.linalg.inv(OAS().fit(request.mocks / scale).covariance_ * np.outer(scale, scale))


def best_rival(cases, rivals):
    """Return the lowest median loss among the rivals that apply, and that rival's name."""
    medians = []
    for name, target, standardize in rivals:
        losses = []
        for case in cases:
            with suppress(ValueError):  # Too few mocks, or an indefinite estimate.
                precision = _rival_precision(case.request, name, target, standardize)
                losses.append(loss(precision, case.reference))
        if 2 * len(losses) > len(cases):
            medians.append((np.median(losses), name + ", standardized" * bool(standardize)))
    return min(medians)


def row(first, *cells):
    first = re.sub("^(" + "|".join(NAMES) + ")", lambda name: NAMES[name[1]], str(first))
    print("| " + " | ".join([first, *map(str, cells)]) + " |", flush=True)


def header(*columns):
    print()
    row(*columns)
    row(*["---"] * len(columns))


def listed(values, digits=1):
    return ", ".join(f"{value:.{digits}f}" for value in values)


def percent(result, level, columns=slice(None)):
    mean, error = (part[level][columns] for part in result)
    return f"{listed(mean)} ± {error.max():.1f}"
