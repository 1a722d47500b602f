"""Calibrate each family, and average them by how well they predict held-out mocks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, special

from cobaya_shrinkage.estimators.empirical_bayes.calibration import (
    FOLDS,
    Calibrated,
    calibrate,
)
from cobaya_shrinkage.estimators.empirical_bayes.candidates import diagonal_family
from cobaya_shrinkage.estimators.empirical_bayes.directions import Directions
from cobaya_shrinkage.estimators.empirical_bayes.scatter import Scatter
from cobaya_shrinkage.estimators.empirical_bayes.search import FitError
from cobaya_shrinkage.estimators.empirical_bayes.target_family import Family
from cobaya_shrinkage.support.arrays import Array
from cobaya_shrinkage.support.progress import progress

# A family with less weight than this is left out.
_NEGLIGIBLE = 1e-3
# A widening by less than this share of the mocks' excess is not worth its cost.
_SLIGHT = 0.02


@dataclass(frozen=True, eq=False)
class Average:
    """Calibrated families with their weights, the heaviest first."""

    parts: Sequence[tuple[float, Calibrated]]

    @cached_property
    def covariance(self) -> Array:
        """The mean covariance, for the user's own columns."""
        return np.asarray(sum(weight * part.covariance() for weight, part in self.parts))

    def cautious(self, mocks: Array) -> Array:
        """Return the covariance, widened in the directions in which (n, d) `mocks` scatter more.

        Shrinkage keeps a share of the target's error in every direction, which no average shows.
        So where the mocks can measure every direction, the estimate takes a share of their excess.
        A κ far above m only says that they found no error, and the share is slight. As m nears κ
        it becomes 1 − d/m, and the estimate is hardly anywhere below the sample covariance.
        """
        m, d = len(mocks) - 1, mocks.shape[1]
        share = min(2 * (m / self.kappa) ** 2, 1) * (1 - d / m)
        if share < _SLIGHT:
            return self.covariance
        ratios, vectors = linalg.eigh(np.atleast_2d(np.cov(mocks.T)), self.covariance)
        excess = self.covariance @ vectors * np.sqrt(share * np.maximum(ratios - 1, 0))
        return self.covariance + excess @ excess.T

    @property
    def kappa(self) -> float:
        """The κ that gives the sample covariance the mean of its shares, m/(κ + m)."""
        m = self.parts[0][1].fit.evidence.m
        return 1 / sum(weight / (part.fit.kappa + m) for weight, part in self.parts) - m

    @property
    def loss(self) -> float:
        """The loss that the families expect of themselves, against the true covariance."""
        return sum(weight * part.loss**2 for weight, part in self.parts) ** 0.5

    def share(self, source: str) -> float:
        """Return how much of the covariance comes from the targets that have this in their name."""
        return sum(
            weight * part.fit.kappa / (part.fit.kappa + part.fit.evidence.m)
            for weight, part in self.parts
            if source in part.family.name
        )


def _calibrated(
    families: Sequence[Family], directions: Directions, notes: list[str]
) -> list[Calibrated]:
    """Return the families that stay in the running, and note any that could not be fitted."""
    fits = iter(progress(range(len(families) * (FOLDS + 1)), "Fitting covariance targets"))
    next(fits, None)
    results: list[Calibrated] = []
    for family in families:
        try:
            if result := calibrate(family, directions, results, lambda: next(fits, None)):
                results.append(result)
        except (FitError, np.linalg.LinAlgError) as error:
            notes.append(f"The {family.name} target could not be fitted and is left out: {error}.")
    return results


def average(
    families: Sequence[Family], scatter: Scatter, model: Array | None, notes: list[str]
) -> Average:
    """Return the average of `families`, calibrated along the (p, d) derivatives of the `model`."""
    directions = Directions.of(scatter, model)
    results = _calibrated(families, directions, notes)
    results = results or _calibrated([diagonal_family(scatter)], directions, notes)
    if not results:
        raise ValueError(
            f"`empirical_bayes` found no fit to these {len(scatter.mocks)} mocks. "
            f"{' '.join(notes)} Look for bins that are combinations of others, or use "
            "`estimator: covariance_shrinkage`."
        )
    weights = special.softmax([result.score for result in results])
    weights[weights < _NEGLIGIBLE] = 0
    weights /= weights.sum()
    return Average([(float(weights[i]), results[i]) for i in np.argsort(-weights) if weights[i]])
