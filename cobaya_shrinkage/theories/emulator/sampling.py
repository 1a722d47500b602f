"""A rough sample of a posterior that is cheap to evaluate, and a climb to a peak."""

from collections.abc import Callable

import numpy as np

from cobaya_shrinkage.support.arrays import Array

_WALKERS = 16
_MOST_STAGES, _KEPT_STAGES = 40, 6
# The most steps of a climb along one axis.
_SWEEPS = 40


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


def climb(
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
