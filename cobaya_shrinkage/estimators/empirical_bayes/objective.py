"""What the fit of a family minimises, in coordinates that suit the search."""

import numpy as np

from cobaya_shrinkage.estimators.empirical_bayes.evidence import Evidence
from cobaya_shrinkage.estimators.empirical_bayes.parts import FREE
from cobaya_shrinkage.estimators.empirical_bayes.target_family import (
    Fields,
    log_determinant,
)
from cobaya_shrinkage.support.arrays import Array

# The prior standard deviation of ln κ.
KAPPA_DOUBT = 1.5
# Past these, rounding would spoil the evidence. κ nears them smoothly: a wall would trap a search.
_LEAST_KAPPA, _MOST_KAPPA = 1e-6, 1e8
# A step costs d m min(m, d). Past this size the search takes the mocks in batches, as if each had
# a covariance of its own around the target: that loses next to nothing about θ.
_BATCH = 200


class Objective:
    """Minus the log posterior of θ, of the prior widths τ and of κ.

    A parameter with information h and prior N(0, τ²) costs ½θ²/τ² + ½ln(1 + hτ²). The second part
    is Laplace's approximation to integrating θ out, so minimising over θ and τ together gives each
    effect the width that the mocks support. A point holds θ in units of its posterior standard
    deviation, then ln τ and ln κ as departures from their prior medians.
    """

    def __init__(self, evidence: Evidence) -> None:
        self.evidence, self.batches = evidence, [evidence]
        if min(evidence.d, evidence.m) > 1.5 * _BATCH:
            parts = np.array_split(evidence.contrasts, round(evidence.m / _BATCH), axis=1)
            self.batches = [Evidence(evidence.family, part) for part in parts]
        self.family = family = evidence.family
        self.information = evidence.m * family.information
        self.width = np.array([effect.width for effect in family.effects])
        self.doubt = np.array([effect.doubt for effect in family.effects])
        # Steps that give ln τ and ln κ a curvature near one.
        self.tau_step = (self.doubt > 0) / np.sqrt(1 + np.bincount(family.effect_of) / 4)
        self.kappa_step = 1 / np.sqrt(1 + min(evidence.d, evidence.m) / 8)
        # With fewer mocks than bins, k free vectors in their span and a vanishing D would give an
        # unbounded evidence at a κ below about kd/(m − k).
        k = sum(effect.field == "factor" and effect.width == FREE for effect in family.effects)
        d, m = evidence.d, evidence.m
        self.least_kappa = _LEAST_KAPPA + (k * d / (m - k) if m < d else 0)
        self._log_z = -np.inf
        self._stiffness = self.tau_step / np.where(self.doubt > 0, self.doubt, 1.0)

    def _unpack(self, point: Array) -> tuple[Array, Array, Array, float]:
        """Return θ, its posterior standard deviation, 1/(1 + hτ²) and κ."""
        size = len(self.information)
        tau = (self.width * np.exp(self.tau_step * point[size:-1]))[self.family.effect_of]
        unresolved = 1 / (1 + self.information * tau**2)
        spread = tau * np.sqrt(unresolved)
        free = self.family.kappa * self.evidence.d * np.exp(self.kappa_step * point[-1])
        kappa = self.least_kappa + 1 / (1 / max(free, _LEAST_KAPPA**2) + 1 / _MOST_KAPPA)
        return spread * point[:size], spread, unresolved, kappa

    def start(self, earlier: "tuple[Objective, Array] | None" = None) -> Array:
        """Return the point where a search starts: that of an `earlier` search, if any."""
        size = len(self.information)
        theta, point = np.zeros(size), np.zeros(size + len(self.width) + 1)
        for index, effect in enumerate(self.family.effects):
            if effect.start is not None:
                theta[self.family.effect_of == index] = effect.start
        if earlier is not None:
            other, end = earlier
            theta, point[size:] = other._unpack(end)[0], end[size:]
            point[-1] *= other.kappa_step / self.kappa_step
        point[:size] = theta / self._unpack(point)[1]
        return point

    def target(self, point: Array) -> tuple[Fields, float]:
        """Return the fields and κ at a point."""
        theta, _, _, kappa = self._unpack(point)
        return self.family.fields(theta), float(kappa)

    def n_fitted(self, point: Array) -> float:
        """Return how many of the parameters the mocks decide, and not their priors."""
        return float(np.sum(1 - self._unpack(point)[2]))

    def merit(self, point: Array) -> float:
        """Return the `FittedTarget.merit` at the point that was last evaluated."""
        family = self.family
        fitted = family.n_fitted + self.n_fitted(point)
        return (
            self._log_z - self.evidence.m * log_determinant(family.root) - fitted + family.log_odds
        )

    def __call__(self, point: Array) -> tuple[float, Array]:
        """Return the objective and its gradient."""
        theta, spread, unresolved, kappa = self._unpack(point)
        fields = self.family.fields(theta)
        values, slopes, by_kappas = zip(
            *(batch(fields, kappa) for batch in self.batches), strict=True
        )
        value, by_kappa = sum(values), sum(by_kappas)
        self._log_z = -value
        by_theta = sum(map(self.family.pull_back, slopes))
        units = point[: len(theta)]
        prior = units**2 * unresolved
        taus = self._stiffness * point[len(theta) : -1]
        kappa_stiffness = self.kappa_step / KAPPA_DOUBT
        value += (prior.sum() - np.log(unresolved).sum() + taus @ taus) / 2
        value += (kappa_stiffness * point[-1]) ** 2 / 2
        by_tau = by_theta * theta * unresolved + (1 - prior) * (1 - unresolved)
        slope = (kappa - self.least_kappa) * (1 - (kappa - self.least_kappa) / _MOST_KAPPA)
        gradient = [
            by_theta * spread + units * unresolved,
            self.tau_step * np.bincount(self.family.effect_of, by_tau) + self._stiffness * taus,
            self.kappa_step * slope * by_kappa + kappa_stiffness**2 * point[-1:],
        ]
        return value, np.concatenate(gradient)
