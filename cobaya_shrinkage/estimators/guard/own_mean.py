"""Data that are the mean of their own mocks, as a survey is of its jackknife."""

import numpy as np

from cobaya_shrinkage.estimators.guard.finding import LEVEL
from cobaya_shrinkage.estimators.guard.modes import Modes, some_bins
from cobaya_shrinkage.support.arrays import Array

# The share of the true mean's squared distance from the mocks' mean that counts as far too near.
_FAR_UNDER = 0.1


def refuse_own_mean(mocks: Array, data: Array) -> None:
    """Stop if the data lie nearer to the mean of the (n, d) mocks than even the truth would.

    A noiseless theory vector lies at 1/n of a mock's squared distance, and anything else that is
    independent of the mocks lies farther. That distance is a sum of χ² variables, weighted by the
    modes' variances, and Chernoff's inequality bounds its lower tail.
    """
    n, both = len(mocks), np.vstack([mocks, data])
    both = some_bins(both[:, np.ptp(mocks, axis=0) > 0])
    squares = n * (both[-1] - both[:-1].mean(axis=0)) ** 2 / both[:-1].var(axis=0)
    if not squares.size or (share := squares.mean()) > _FAR_UNDER:
        return
    variances = Modes.of(both[:-1]).variances
    rates = np.geomspace(1, 1e16, 100)
    bounds = rates * share - np.log1p(2 * np.outer(rates, variances / variances.sum())).sum(1) / 2
    if bounds.min() < np.log(LEVEL):
        raise ValueError(
            f"The data are the mean of these {n} mocks: their squared distance from it is "
            f"{share / n:.1g} of a mock's, where even the truth would lie at 1/{n}. If the mocks "
            "are resamples of the data, say so with `resampling: jackknife` (or `bootstrap`): as "
            f"plain mocks, a jackknife gives errors {(n - 1) / n**0.5:.1f} times too small. If you "
            "fit the mocks' mean on purpose, go on with `allow: [mock_mean]`."
        )
