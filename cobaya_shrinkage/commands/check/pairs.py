"""An estimate's worth, measured on pairs of held-out mocks."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from cobaya_shrinkage.commands.shared.refits import Mapper, Recipe, Trial
from cobaya_shrinkage.estimators.result import Estimate
from cobaya_shrinkage.estimators.sample import worth_of
from cobaya_shrinkage.support.arrays import Array, IntArray

Range = tuple[float, float]
_SIGMAS = 1.645  # 90%
# A squared loss under this many of its errors is not resolved, and is taken to be that large.
_RESOLVED = 1.7


def _splits(n: int, held_out: int, seed: int) -> list[Trial]:
    """Return random splits: enough to hold out half the pairs, unless the mocks are many."""
    rng = np.random.default_rng(seed)
    orders = [rng.permutation(n) for _ in range(48 if n <= 200 else 16)]
    return [Trial(n, i, order[held_out:], order[:held_out]) for i, order in enumerate(orders)]


def pair_losses(mocks: Array, trial: Trial, estimate: Estimate) -> Array:
    """Return, for each held-out mock, an unbiased measure of ‖LᵀCL − I‖².

    LLᵀ is the estimate's precision, and C the true covariance. For two independent mocks y and
    z, whitened by L, that is the mean of (y·z)² − y·y − z·z + d.
    """
    test, centre = mocks[trial.test], mocks[trial.train].mean(axis=0)
    # This centre makes the held-out mocks independent of each other, at their true variance.
    share = len(trial.train) / (len(trial.train) + len(test))
    centre += (test.mean(axis=0) - centre) * (1 - math.sqrt(share))
    white = (test - centre) @ estimate.whitener.T
    gram = white @ white.T
    pairs = gram**2 - gram.diagonal() - gram.diagonal()[:, None] + estimate.n_bins
    return (pairs.sum(axis=1) - pairs.diagonal()) / (len(test) - 1)


def _range(parts: Sequence[tuple[IntArray, Array]], n: int, d: int) -> Range:
    """Return the worth's 90% range, from each split's rows and their `pair_losses`."""
    rows, losses = map(np.concatenate, zip(*parts, strict=True))
    # Each pair is in two mocks' sums, and a mock's pairs vary together.
    error = 2 * float(np.linalg.norm(np.bincount(rows, losses - losses.mean()))) / len(rows)
    loss = max(float(losses.mean()), _RESOLVED * error)
    # Held-out mocks measure the mean loss of such sets. This one's is off that by about 2/√n.
    reach = math.exp(_SIGMAS * math.hypot(error / loss, 2 / math.sqrt(n)))
    # They would also have lowered it, by up to their share.
    least = loss / reach * (1 - max(len(own) for own, _ in parts) / n)
    return worth_of(loss * reach, d), worth_of(least, d)


def stated_worth(estimate: Estimate) -> Range | None:
    """Return the worth of an estimate that knows its own."""
    if estimate.noise == "wishart":
        return estimate.n_mocks, estimate.n_mocks
    return estimate.diagnostics.get("equivalent_n_mocks")


def worth(estimate: Estimate, recipe: Recipe, mapper: Mapper) -> Range | None:
    """Return a 90% range, or None where held-out mocks cannot measure it."""
    if stated := stated_worth(estimate):
        return stated
    n = len(recipe.request.mocks)
    if (held_out := min(max(n // 8, 2), recipe.spare // 2)) < 2:
        return None
    # Around n = d the loss of `qis` leaps from one n to the next, so fewer mocks say nothing of it.
    if estimate.estimator == "qis" and abs(n - estimate.n_bins) <= held_out + 4:
        return None
    splits = _splits(n, held_out, recipe.request.seed)
    losses = partial(pair_losses, recipe.request.mocks)
    parts = recipe.refits(splits, mapper, "Measuring the worth", losses)
    return _range(parts, n, estimate.n_bins) if len(parts) > len(splits) / 4 else None


def forecast(estimate: Estimate, now: Range, factor: int) -> Range:
    """Return the range of the worth with `factor` times the mocks.

    At the most, the squared loss falls as 1/n, which leaves no room for an error in the target.
    At the least, the default keeps up with the sample covariance, and the others gain nothing.
    """
    n, d, noise = estimate.n_mocks, estimate.n_bins, estimate.noise
    if noise == "wishart":
        return factor * n, factor * n
    least = max(now[0], factor * n) if noise == "predictive" else now[0]
    return least, max(d + factor * (now[1] - d), now[1] + (factor - 1) * n)
