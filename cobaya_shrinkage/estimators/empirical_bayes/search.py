"""Choose a family's parameters, the widths of their priors, and κ, all by the evidence."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg

from cobaya_shrinkage.estimators.empirical_bayes.evidence import Evidence
from cobaya_shrinkage.estimators.empirical_bayes.objective import Objective
from cobaya_shrinkage.estimators.empirical_bayes.target_family import (
    Family,
    Fields,
    log_determinant,
    whiten,
)
from cobaya_shrinkage.support.arrays import Array

# With many mocks the search has far to go, so it starts from a fit to this many of them.
_PILOT = 40
# The search's coordinates have about unit posterior variance, so these are in standard deviations.
_TOLERANCE = 0.05
# A search is given up if it could not reach its goal in this many steps like its last few.
_PATIENCE, _LAST_FEW = 60, 8
_MOST_STEPS = 400


class FitError(ArithmeticError):
    """The search found no point at which the evidence is finite."""


@dataclass(frozen=True, eq=False)
class FittedTarget:
    """A fitted target and its inverse-Wishart posterior, all after whitening by the family's root.

    Attributes
    ----------
    evidence : Evidence
    fields : Fields
    kappa : float
    objective, point : Objective, ndarray
        What was searched and where that ended, as a start for another search.
    n_fitted : float
        How many of the parameters the mocks decided.
    merit : float
        ln Z in the data's units, less one for each fitted number, with the family's prior odds.
    """

    evidence: Evidence
    fields: Fields
    kappa: float
    objective: Objective
    point: Array
    n_fitted: float = 0.0
    merit: float = 0.0

    def without_modes(self) -> "FittedTarget":
        """Return what is left without the correlations that were learned from the mocks."""
        family, (scale, innovation, link, factor, amplitude) = self.evidence.family, self.fields
        known = np.where(np.arange(amplitude.size) < family.n_known, amplitude, -np.inf)
        fields = Fields(scale, 0 * innovation, 0 * link, 0 * factor, known)
        return replace(
            self, evidence=Evidence(family, self.evidence.contrasts[:, :0]), fields=fields
        )

    def whiten(self, columns: Array) -> tuple[Array, float]:
        """Return L⁻¹ times `columns` and ln|L|, for some root L of the mean covariance."""
        d, m, fields = self.evidence.d, self.evidence.m, self.fields
        columns = self.evidence.decorrelate(fields, columns * np.exp(-fields.scale)[:, None])
        white = self.evidence.stages(fields, self.kappa).white
        # I + WWᵀ has the inverse root I − W(K + I)⁻ᵀK⁻¹Wᵀ, where KKᵀ = I + WᵀW.
        unit = np.eye(white.shape[1])
        factor = linalg.cholesky(white.T @ white + unit, lower=True, check_finite=False)
        inner = whiten(factor, white.T @ columns)
        inner = linalg.solve_triangular(factor + unit, inner, "T", lower=True, check_finite=False)
        scale = np.sqrt((self.kappa + d + 1) / (self.kappa + m))
        volume = log_determinant(factor) + fields.scale.sum() + fields.innovation.sum()
        return (columns - white @ inner) / scale, volume + d * np.log(scale)

    def root(self) -> Array:
        """Return a (d, more than d) root of the mean covariance."""
        d, m, fields = self.evidence.d, self.evidence.m, self.fields
        white = np.hstack([np.eye(d), self.evidence.stages(fields, self.kappa).white])
        white *= np.exp(fields.innovation)[:, None] * np.sqrt(
            (self.kappa + d + 1) / (self.kappa + m)
        )
        links = -self.evidence.links(fields).toarray()
        return np.exp(fields.scale)[:, None] * linalg.solve_triangular(
            links, white, lower=True, unit_diagonal=True, check_finite=False
        )


def fit_family(
    family: Family,
    contrasts: Array,
    start: FittedTarget | None = None,
    least: float = -np.inf,
    steps: int = _MOST_STEPS,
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
    FitError
    """
    from scipy import optimize  # As slow to import as all the rest, and only this needs it.

    evidence = Evidence(family, contrasts)
    objective = Objective(evidence)
    if start is None and evidence.m > 3 * _PILOT:
        start = fit_family(family, contrasts[:, :_PILOT])
    point = objective.start(None if start is None else (start.objective, start.point))
    with np.errstate(all="ignore"):
        start_point, first = point, objective(point)
        ceiling = abs(first[0]) + 1e3

        def guarded(point: Array) -> tuple[float, Array]:
            if np.array_equal(point, start_point):
                return first
            # A wild trial step must send the line search back, which an infinity would not do.
            try:
                value, gradient = objective(point)
            except np.linalg.LinAlgError:
                return ceiling, np.zeros_like(point)
            return (value, gradient) if value < ceiling else (ceiling, np.zeros_like(point))

        def give_up(intermediate_result: Any) -> None:
            costs.append(intermediate_result.fun)
            if len(costs) > _LAST_FEW:
                reach = (costs[-_LAST_FEW - 1] - costs[-1]) * _PATIENCE / _LAST_FEW
                if objective.merit(intermediate_result.x) + reach < least:
                    raise StopIteration

        costs: list[float] = []
        found = optimize.minimize(
            guarded,
            point,
            jac=True,
            callback=give_up if least > -np.inf else None,
            method="L-BFGS-B",
            options={"gtol": _TOLERANCE, "ftol": 0, "maxiter": steps, "maxcor": 20},
        )
    # A search that ends short of the maximum still gives a target: held-out mocks judge it.
    if not found.fun < ceiling:
        raise FitError("its evidence is not finite")
    point = found.x
    if not found.success:
        objective(point)  # The last point that was tried is not the one that was kept.
    return FittedTarget(
        evidence,
        *objective.target(point),
        objective,
        point,
        objective.n_fitted(point),
        objective.merit(point),
    )
