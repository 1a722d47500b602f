"""A second, larger and less accurate set of mocks, as the source of targets."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from cobaya_shrinkage.estimators.empirical_bayes.averaging import average
from cobaya_shrinkage.estimators.empirical_bayes.candidates import (
    LEAST_MOCKS,
    PHYSICAL_KAPPA,
    candidate_families,
    given_families,
)
from cobaya_shrinkage.estimators.empirical_bayes.scatter import Scatter
from cobaya_shrinkage.estimators.empirical_bayes.target_family import Family
from cobaya_shrinkage.estimators.empirical_bayes.unknown_directions import understatement
from cobaya_shrinkage.statistics import Bins
from cobaya_shrinkage.support.arrays import Array
from cobaya_shrinkage.support.linalg import cholesky


@dataclass(frozen=True, eq=False)
class Approximate:
    """What the approximate mocks say on their own.

    Attributes
    ----------
    covariance : ndarray, shape (d, d)
        Their `empirical_bayes` estimate. Their sample covariance is too noisy to be a target.
    loss : float
        The loss that this estimate expects against their own true covariance.
    user_share : float
        How much of the estimate comes from the user's target.
    understated : float
        Its `understatement`.
    """

    covariance: Array
    loss: float
    user_share: float
    understated: float

    @classmethod
    def of(
        cls,
        mocks: Array,
        bins: Bins | None,
        target: str | Array | None,
        kept: dict[bytes, Self] | None = None,
    ) -> Self:
        """Return the estimate from (N, d) approximate mocks.

        `compare` and `check` ask for it in every trial, so it is `kept` with their request.
        """
        if len(mocks) < LEAST_MOCKS:
            raise ValueError(
                f"`approximate_mocks` must hold at least {LEAST_MOCKS} mocks, but there "
                f"are {len(mocks)}. Give more, or leave them out."
            )
        kept = {} if kept is None else kept
        given = np.asarray("" if target is None else target)
        key = hashlib.sha256(mocks.tobytes() + given.tobytes()).digest()
        if key not in kept:
            scatter = Scatter.of(mocks, bins)
            mean = average(list(candidate_families(scatter, target, [])), scatter, None, [])
            kept[key] = cls(mean.covariance, mean.loss, mean.share("user"), understatement(mean))
        return kept[key]

    def families(self, scatter: Scatter) -> Iterator[Family]:
        """Yield the targets for the accurate mocks of `scatter`."""
        d = len(self.covariance)
        kappa = min((d + 1) / self.loss**2, PHYSICAL_KAPPA)
        root = cholesky(scatter.sorted(self.covariance))
        yield from given_families("approximate", scatter, root, kappa)


def variance_ratios(approximate: Array, scatter: Scatter) -> str:
    """Say how the variances of (N, d) approximate mocks compare with the accurate ones."""
    ratios = scatter.sigma**2 / (scatter.transform @ approximate.var(axis=0, ddof=1))
    # Over the thirds of each segment, since one bin's ratio is mostly noise.
    part = np.unique(
        3 * scatter.segments.segment + (3 * scatter.segments.along).astype(int), return_inverse=True
    )[1]
    each = np.bincount(part) / np.bincount(part, ratios)
    return (
        f"the variances of the {len(approximate)} approximate mocks are {1 / ratios.mean():.2f} "
        f"times those of the accurate ones ({each.min():.2f} to {each.max():.2f} along the vector)"
    )
