"""How far the errors may be off along a parameter whose direction the estimate was not told of.

Parameters tend to move a statistic along its strongest mode of noise. An estimate that learns that
mode gets it slightly wrong, and takes the difference for information. Two things bound the harm. A
mode of 1 + s times the usual variance does at most that much, if it is missed altogether. And with
all d of its numbers learned from m mocks, as the sample covariance does, it does (1 + d/m)².
"""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from scipy import linalg, special

from cobaya_shrinkage.estimators.empirical_bayes.evidence import Posterior
from cobaya_shrinkage.estimators.empirical_bayes.search import FittedTarget
from cobaya_shrinkage.estimators.empirical_bayes.segments import Segments
from cobaya_shrinkage.estimators.empirical_bayes.target_family import Fields
from cobaya_shrinkage.support.arrays import Array

# A variance that is too small by this factor covers 62% of the time, for 68%.
TOLERATED = 1.3
# Modes are sought among this many of each segment's slowest waves, where they stand out best, and
# among all the columns. Pure noise shows one with at most these chances.
_WAVES = 4
_CHANCE_SMOOTH, _CHANCE_ANY = 0.012, 0.004


def _chance(projected: Array, leverage: Array) -> float:
    """Return the p-value of John's test of sphericity, joined with a test of the trace.

    Parameters
    ----------
    projected : ndarray, shape (k, m)
        Contrasts whose rows have unit length, on k orthonormal vectors.
    leverage : ndarray, shape (d,)
        The sum of the vectors' squares in each column.
    """
    k, m = projected.shape
    gram = projected @ projected.T if k < m else projected.T @ projected
    level = gram.trace() / k
    statistic = m / 2 * (np.sum(gram**2) / level**2 - k + k * (level - 1) ** 2)
    return special.chdtrc(k * (k + 1) / 2 - leverage @ leverage, statistic)


def correlated(white: Array, segments: Segments, alarms: float = 1.0) -> bool:
    """Return whether (d, m) contrasts that should be white noise clearly are not."""
    unit = white / np.linalg.norm(white, axis=1, keepdims=True)
    waves = segments.split(segments.waves(0, _WAVES))
    waves = waves / np.sqrt(waves.power(2).sum(axis=0))
    smooth = _chance(waves.T @ unit, waves.power(2).sum(axis=1))
    return min(smooth / _CHANCE_SMOOTH, _chance(unit, np.ones(len(unit))) / _CHANCE_ANY) < alarms


def understatement(fit: FittedTarget) -> float:
    """Return the factor by which the variance of such a parameter may be too small."""
    family, (d, m) = fit.family, fit.family.contrasts.shape
    if d == 1 or not family.alarms:
        return 1.0
    # The target alone, without the correlations that were learned from the mocks.
    scale, innovation, link, factor, amplitude = fit.posterior.fields
    known = np.where(np.arange(amplitude.size) < family.n_known, amplitude, -np.inf)
    fields = Fields(scale, 0 * innovation, 0 * link, 0 * factor, known)
    plain = Posterior(family.design, fields, fit.posterior.kappa, np.zeros((d, 1)), 0)
    if not correlated(plain.whiten(family.contrasts), family.scatter.segments, family.alarms):
        return 1.0
    root = plain.whiten(fit.posterior.root())
    strongest = linalg.eigvalsh(root @ root.T, subset_by_index=[d - 1, d - 1])[0]
    # The fit may have missed what the test found, which is at least two errors of a variance.
    strength = max(strongest * d / np.sum(root**2), 1 + 2 * np.sqrt(2 / m))
    return float(min(strength, (1 + d / m) ** 2))


def check_directions(diagnostics: Mapping[str, Any], allow: Collection[str]) -> None:
    """Refuse an estimate, by its `diagnostics`, whose errors may be far too small."""
    factor = diagnostics.get("unknown_directions", 1.0)
    if factor > TOLERATED and "unknown_directions" not in allow:
        coverage = special.erf((2 * factor) ** -0.5)
        raise ValueError(
            "The bins of these mocks fluctuate together, in modes that `empirical_bayes` had to "
            "learn from too few mocks. Parameters tend to move a statistic along such modes, and "
            f"their errors could then be up to {factor**0.5:.2g} times too small: a 68% interval "
            f"would hold the truth {coverage:.0%} of the time. Say how your parameters move the "
            "model, so that their errors are calibrated: give its derivatives as `directions`, or "
            "its noise-free vectors at a few parameter values as `models`. A likelihood takes them "
            "from its sampled parameters. To go on without, set `allow: [unknown_directions]`."
        )
