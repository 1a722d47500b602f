"""The search of the whole prior for modes of the posterior that training has not met."""

from collections.abc import Callable
from itertools import chain

import numpy as np

from cobaya_shrinkage.support.arrays import Array
from cobaya_shrinkage.theories.emulator.sampling import explore

# The climbs of one search, and the most steps of each along one axis.
_CLIMBS, _SWEEPS = 32, 40
# Far from its training the emulator is rough, so a peak this far under the best is still followed.
_DEPTH = 50.0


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
