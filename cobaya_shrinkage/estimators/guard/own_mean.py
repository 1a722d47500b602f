"""Data that are the mean of their own mocks, as a survey is of its jackknife."""

import numpy as np

from cobaya_shrinkage.estimators.guard.finding import LEVEL
from cobaya_shrinkage.estimators.guard.modes import Modes, some_bins
from cobaya_shrinkage.estimators.guard.rounding import rounding_errors
from cobaya_shrinkage.support.arrays import Array

# The share of the true mean's squared distance from the mocks' mean that counts as far too near.
_FAR_UNDER = 0.1


def _too_near(mocks: Array, share: float) -> bool:
    """Say whether a Gaussian draw would hardly ever have this share of its usual squared distance.

    That distance is a sum of χ² variables, weighted by the modes' variances, and Chernoff's
    inequality bounds its lower tail.
    """
    if share > _FAR_UNDER:
        return False
    variances = Modes.of(mocks).variances
    rates = np.geomspace(1, 1e16, 100)
    bounds = rates * share - np.log1p(2 * np.outer(rates, variances / variances.sum())).sum(1) / 2
    return bool(bounds.min() < np.log(LEVEL))


def refuse_own_mean(mocks: Array, data: Array) -> None:
    """Stop if the data lie nearer to the mean of the (n, d) mocks than even the truth would.

    A noiseless theory vector lies at 1/n of a mock's squared distance, and anything else that is
    independent of the mocks lies farther. Text with few digits can hide so small a distance. Then
    the data stop if they equal the mean in every digit, as no measurement would.
    """
    n, both = len(mocks), np.vstack([mocks, data])
    both = some_bins(both[:, np.ptp(mocks, axis=0) > 0])
    mocks, variances = both[:-1], both[:-1].var(axis=0)
    squares = (both[-1] - mocks.mean(axis=0)) ** 2 / variances
    if not squares.size or (share := squares.mean()) > _FAR_UNDER:
        return
    errors = rounding_errors(np.vstack([both[-8:], mocks.min(axis=0), mocks.max(axis=0)]))
    # The data are off by up to half their last digit, and the mean by 4σ of its own rounding.
    leeway = (errors * (np.sqrt(3) + 4 / np.sqrt(n))) ** 2 / variances
    if _too_near(mocks, n * share):
        why = f"their squared distance from it is {share:.1g} of a mock's, where even the truth "
        why += f"would lie at 1/{n}"
    elif (squares <= leeway).all() and _too_near(mocks, leeway.mean()):
        why = "they equal it in every digit that the files hold"
    else:
        return
    raise ValueError(
        f"The data are the mean of these {n} mocks: {why}. If the mocks are resamples of the data, "
        "say so with `resampling: jackknife` (or `bootstrap`): as plain mocks, a jackknife gives "
        f"errors {(n - 1) / n**0.5:.1f} times too small. If you fit the mocks' mean on purpose, go "
        "on with `allow: [mock_mean]`."
    )
