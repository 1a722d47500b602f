"""A rough sample of a posterior that is cheap to evaluate, from any start, and its modes."""

from collections.abc import Callable
from itertools import chain

import numpy as np

from cobaya_shrinkage.support.arrays import Array

_WALKERS = 16
_MOST_STAGES, _KEPT_STAGES = 40, 6
# The climbs of one search, and the most steps of each along one axis.
_CLIMBS, _SWEEPS = 32, 40
# Far from its training the emulator is rough, so a peak this far under the best is still followed.
_DEPTH = 50.0


def _advance(
    log_posterior: Callable[[Array], float],
    walkers: Array,
    values: Array,
    covariance: Array,
    rng: np.random.Generator,
) -> Array:
    """Move the walkers and their `values` in place by Metropolis steps, and return their path."""
    count, size = walkers.shape
    spread = np.sqrt(np.diag(covariance))
    variances, axes = np.linalg.eigh(covariance / np.outer(spread, spread))
    root = (axes * np.sqrt(np.maximum(variances, 1e-12))).T * spread
    path = []
    for step in range(8 * size):
        # Short steps follow a curved or a narrow posterior, and long ones a Gaussian.
        lengths = 2.4 / size**0.5 * rng.choice([0.15, 0.5, 0.7, 1.0], (count, 1))
        proposed = walkers + lengths * rng.standard_normal((count, size)) @ root
        found = np.array([log_posterior(point) for point in proposed])
        accepted = found > values - rng.exponential(size=count)
        walkers[accepted], values[accepted] = proposed[accepted], found[accepted]
        if step % size == size - 1:
            path.append(walkers.copy())
    return np.concatenate(path)


def explore(
    log_posterior: Callable[[Array], float], cloud: Array, rng: np.random.Generator
) -> Array:
    """Return samples of the posterior, of shape (count, parameters), starting from `cloud`."""
    walkers = cloud[-_WALKERS:].copy()
    values = np.array([log_posterior(point) for point in walkers])
    if not np.isfinite(values).any():
        raise ValueError(
            "The posterior is zero all around the parameters' `ref`, so the emulator has nowhere "
            "to start. Give a `ref` at which every likelihood works."
        )
    covariance, size = np.atleast_2d(np.cov(cloud.T)), cloud.shape[1]
    for _ in range(_MOST_STAGES):
        # A walker that lags far behind the best is stuck, and starts again from another.
        stuck = ~(values > values.max() - 2 * size - 10)
        donors = rng.choice(np.flatnonzero(~stuck), stuck.sum())
        walkers[stuck], values[stuck] = walkers[donors], values[donors]
        before = values.mean()
        path = _advance(log_posterior, walkers, values, covariance, rng)
        covariance = (covariance + np.cov(path.T)) / 2
        if not stuck.any() and values.mean() < before + 0.5:
            break
    paths = []
    for kept in range(1, _KEPT_STAGES + 1):
        paths.append(_advance(log_posterior, walkers, values, covariance, rng))
        covariance = (covariance + kept * np.cov(np.concatenate(paths).T)) / (1 + kept)
    return np.concatenate(paths)


def _climb(
    log_posterior: Callable[[Array], float],
    is_known: Callable[[Array], bool],
    point: Array,
    axes: Array,
) -> Array:
    """Go uphill to a peak or a known mode. It takes no slope, so the walls of priors do no harm.

    Each axis has its own step, which grows when it succeeds, and else shrinks and turns round.
    """
    value, lengths = log_posterior(point), np.ones(len(axes))
    for _ in range(_SWEEPS):
        for index, axis in enumerate(axes):
            trial = point + lengths[index] * axis
            if better := (found := log_posterior(trial)) > value:
                point, value = trial, found
            lengths[index] *= 3 if better else -0.5
        if is_known(point) or np.abs(lengths).max() < 0.05:
            break
    return point


def other_mode(
    log_posterior: Callable[[Array], float],
    is_known: Callable[[Array], bool],
    cloud: Array,
    scattered: Array,
    rng: np.random.Generator,
) -> Array | None:
    """Return samples of the highest mode that is not known yet, if there is one.

    `cloud` samples a known mode. Half of the climbs start from the best of the points `scattered`
    over the prior, for narrow peaks, and half from any, for peaks on a steep slope.
    """
    values = np.array([log_posterior(point) for point in scattered])
    free = [i for i in np.flatnonzero(np.isfinite(values)) if not is_known(scattered[i])]
    best = sorted(free, key=values.__getitem__, reverse=True)
    starts = scattered[[*dict.fromkeys(chain(*zip(best, free, strict=True)))][:_CLIMBS]]
    axes = np.linalg.qr(cloud - cloud.mean(axis=0), mode="r") / len(cloud) ** 0.5
    peaks = [_climb(log_posterior, is_known, start, axes) for start in starts]
    floor = max(map(log_posterior, cloud[::20])) - _DEPTH
    for peak in sorted(peaks, key=log_posterior, reverse=True):
        if log_posterior(peak) > floor and not is_known(peak):
            found = explore(log_posterior, peak + (cloud - cloud[-1]) / 3, rng)
            if not is_known(np.median(found, axis=0)):
                return found
    return None
