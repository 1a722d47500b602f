"""Choose a family's parameters, the widths of their priors, and κ, all by the evidence."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from cobaya_shrinkage.estimators.empirical_bayes.evidence import Posterior, condensed
from cobaya_shrinkage.estimators.empirical_bayes.target_family import FREE, Family, log_determinant
from cobaya_shrinkage.support.arrays import Array

# The prior standard deviation of ln κ.
KAPPA_DOUBT = 1.5
# Past these, rounding would spoil the evidence. κ nears them smoothly: a wall would trap a search.
_LEAST_KAPPA, _MOST_KAPPA = 1e-6, 1e8
# A step costs d m min(m, d). Past this size the search takes the mocks in batches, as if each had
# a covariance of its own around the target: that loses next to nothing about θ.
_BATCH = 200
# With many mocks the search has far to go, so it starts from a fit to this many of them.
_PILOT = 40
# The search's coordinates have about unit posterior variance, so these are in standard deviations.
_TOLERANCE = 0.05
# A search is given up if it could not reach its goal in this many steps like its last few.
_PATIENCE, _LAST_FEW = 60, 8
MOST_STEPS = 400


@dataclass(frozen=True, eq=False)
class FittedTarget:
    """A family at its most probable parameters.

    Attributes
    ----------
    family : Family
    posterior : Posterior
    theta, departures : ndarray
        θ; and the logs of each τ and of κ, over their prior medians.
    n_fitted : float
        How many of θ the mocks decided, and not their priors.
    merit : float
        ln Z in the data's units, less one for each fitted number, with the family's prior odds.
    """

    family: Family
    posterior: Posterior
    theta: Array
    departures: Array
    n_fitted: float
    merit: float


class Objective:
    """Minus the log posterior of θ, of the prior widths τ and of κ, for (d, m) whitened contrasts.

    A parameter with information h and prior N(0, τ²) costs ½θ²/τ² + ½ln(1 + hτ²). The second part
    is Laplace's approximation to integrating θ out, so minimising over θ and τ together gives each
    effect the width that the mocks support. A point holds θ in units of its posterior standard
    deviation, and then the `FittedTarget.departures`, in steps that give them a curvature near one.
    """

    def __init__(self, family: Family, contrasts: Array) -> None:
        self.family, self.design = family, family.design
        (d, m), effects = contrasts.shape, self.design.effects
        self.mocks = condensed(contrasts)
        self.batches = [self.mocks]
        if min(d, m) > 1.5 * _BATCH:
            self.batches = [*map(condensed, np.array_split(contrasts, round(m / _BATCH), axis=1))]
        self._information, self._size = m * self.design.information, self.design.effect_of.size
        self._medians = np.array([*(effect.width for effect in effects), family.kappa * d])
        doubts = np.array([*(effect.doubt for effect in effects), KAPPA_DOUBT])
        counts = np.append(np.bincount(self.design.effect_of), min(d, m) / 2)
        self._steps = (doubts > 0) / np.sqrt(1 + counts / 4)
        self._stiffness = (self._steps / np.where(doubts > 0, doubts, 1.0)) ** 2
        # With fewer mocks than bins, k free vectors in their span and a vanishing D would give an
        # unbounded evidence at a κ below about kd/(m − k).
        k = sum(effect.field == "factor" and effect.width == FREE for effect in effects)
        self._least_kappa = _LEAST_KAPPA + (k * d / (m - k) if m < d else 0)
        self._head_start = family.log_odds - family.n_fitted - m * log_determinant(family.root)

    def _unpack(self, point: Array) -> tuple[Array, Array, float, float]:
        """Return θ's posterior standard deviation, 1/(1 + hτ²), κ, and the cost of the priors."""
        units, moves = point[: self._size], point[self._size :]
        chosen = self._medians * np.exp(self._steps * moves)
        tau = chosen[self.design.effect_of]
        unresolved = 1 / (1 + self._information * tau**2)
        kappa = self._least_kappa + 1 / (1 / max(chosen[-1], _LEAST_KAPPA**2) + 1 / _MOST_KAPPA)
        priors = units**2 @ unresolved - np.log(unresolved).sum() + self._stiffness @ moves**2
        return tau * np.sqrt(unresolved), unresolved, float(kappa), priors / 2

    def start(self, earlier: FittedTarget | None = None) -> Array:
        """Return the point where a search starts: that of an `earlier` fit, if any."""
        point = np.zeros(self._size + self._steps.size)
        if earlier is None:
            starts = [np.full(each.basis.shape[1], each.start) for each in self.design.effects]
            theta = np.concatenate(starts)
        else:
            theta = earlier.theta
            np.divide(earlier.departures, self._steps, point[self._size :], where=self._steps > 0)
        point[: self._size] = theta / self._unpack(point)[0]
        return point

    def __call__(self, point: Array) -> tuple[float, Array]:
        """Return the objective and its gradient."""
        spread, unresolved, kappa, priors = self._unpack(point)
        units = point[: self._size]
        fields = self.design.fields(spread * units)
        costs = (Posterior(self.design, fields, kappa, *batch).cost() for batch in self.batches)
        value, by_theta, by_kappa = map(sum, zip(*costs, strict=True))
        by_units = by_theta * spread + units * unresolved
        by_tau = (by_units - units) * units * unresolved + 1 - unresolved
        by_logs = np.bincount(self.design.effect_of, by_tau, self._steps.size)
        free = kappa - self._least_kappa
        by_logs[-1] = by_kappa * free * (1 - free / _MOST_KAPPA)
        by_moves = self._steps * by_logs + self._stiffness * point[self._size :]
        return value + priors, np.concatenate([by_units, by_moves])

    def merit(self, point: Array, value: float) -> float:
        """Return the `FittedTarget.merit` at a point where the objective has this `value`."""
        _, unresolved, _, priors = self._unpack(point)
        return self._head_start + priors - value - np.sum(1 - unresolved)

    def fitted(self, point: Array, value: float) -> FittedTarget:
        """Return the target at such a point."""
        spread, unresolved, kappa, _ = self._unpack(point)
        theta, departures = spread * point[: self._size], self._steps * point[self._size :]
        posterior = Posterior(self.design, self.design.fields(theta), kappa, *self.mocks)
        scores = float(np.sum(1 - unresolved)), self.merit(point, value)
        return FittedTarget(self.family, posterior, theta, departures, *scores)


def fit_family(
    family: Family,
    contrasts: Array,
    start: FittedTarget | None = None,
    least: float = -np.inf,
    steps: int = MOST_STEPS,
) -> FittedTarget:
    """Maximise the evidence.

    Parameters
    ----------
    family : Family
    contrasts : ndarray, shape (d, m)
        Independent zero-mean combinations of the mocks, whitened by the family's root.
    start : FittedTarget, optional
        A fit to similar mocks.
    least : float
        The `merit` below which the fit is of no use, so that a hopeless search can stop early.
    steps : int
        The most that the search may take.

    Raises
    ------
    numpy.linalg.LinAlgError
        If the search finds no point at which the evidence is finite.
    """
    from scipy import optimize  # As slow to import as all the rest, and only this needs it.

    if start is None and contrasts.shape[1] > 3 * _PILOT:
        start = fit_family(family, contrasts[:, :_PILOT])
    objective, ceiling, costs = Objective(family, contrasts), np.inf, []

    def guarded(point: Array) -> tuple[float, Array]:
        """Send a wild step back, by a ceiling over the first cost: an infinity would not do it."""
        nonlocal ceiling
        with suppress(np.linalg.LinAlgError):
            value, gradient = objective(point)
            if value < ceiling:
                ceiling = abs(value) + 1e3 if ceiling == np.inf else ceiling
                return value, gradient
        return ceiling, np.zeros_like(point)

    def give_up(intermediate_result: Any) -> None:
        costs.append(intermediate_result.fun)
        if len(costs) > _LAST_FEW:
            reach = (costs[-_LAST_FEW - 1] - costs[-1]) * _PATIENCE / _LAST_FEW
            if objective.merit(intermediate_result.x, costs[-1]) + reach < least:
                raise StopIteration

    with np.errstate(all="ignore"):
        found = optimize.minimize(
            guarded,
            objective.start(start),
            jac=True,
            callback=give_up if least > -np.inf else None,
            method="L-BFGS-B",
            options={"gtol": _TOLERANCE, "ftol": 0, "maxiter": steps, "maxcor": 20},
        )
    if not found.fun < ceiling:
        raise np.linalg.LinAlgError("its evidence is not finite")
    # A search that ends short of the maximum still gives a target: held-out mocks judge it. Its
    # last value may then be that of a point that was tried and not kept.
    return objective.fitted(found.x, found.fun if found.success else objective(found.x)[0])
