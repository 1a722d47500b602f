"""The estimator's entry point, and what it reports of its choices."""

import numpy as np

from cobaya_shrinkage.estimators.contract import NO_WEIGHT, Request, Result, unused
from cobaya_shrinkage.estimators.empirical_bayes.approximate import Approximate, variance_ratios
from cobaya_shrinkage.estimators.empirical_bayes.averaging import Average, average
from cobaya_shrinkage.estimators.empirical_bayes.candidates import candidate_families
from cobaya_shrinkage.estimators.empirical_bayes.scatter import Scatter
from cobaya_shrinkage.estimators.empirical_bayes.unknown_directions import TOLERATED, understatement
from cobaya_shrinkage.estimators.sample import sample_covariance
from cobaya_shrinkage.estimators.worth import worth_of
from cobaya_shrinkage.support.linalg import cholesky

# On real mocks, the true loss² over the one that the fit expects is in here nine times in ten.
_LOSS_RANGE = (0.34, 3.0)


def equivalent_n_mocks(mean: Average, d: int) -> list[float]:
    """Return a 90% range for the number of mocks at which the sample covariance is as accurate."""
    return [float(f"{worth_of(factor * mean.loss**2, d):.2g}") for factor in _LOSS_RANGE[::-1]]


def empirical_bayes(request: Request) -> Result:
    """Return the calibrated mean of an inverse-Wishart posterior around fitted targets.

    The prior and its predictive t are those of Hall & Taylor (2019). The targets, their fit and
    the calibration are described in docs/empirical-bayes.md, and so are the diagnostics.

    Parameters
    ----------
    request : Request
        Uses `mocks`, `bins`, `target`, `directions` and `approximate`. Nothing is random.

    Returns
    -------
    Result
        `dof` is κ + n + 1.
    """
    n, d = request.mocks.shape
    if n > d + 1:
        # With this many mocks an exact dependence shows, and would make the evidence unbounded.
        cholesky(sample_covariance(request.mocks), "The sample covariance")
    scatter, notes = Scatter.of(request.mocks, request.bins), list[str]()
    families, second = list(candidate_families(scatter, request.target, notes)), None
    if request.approximate is not None:
        second = Approximate.of(request.approximate, request.bins, request.target, request.kept)
        families = [*second.families(scatter), *families]
    mean = average(families, scatter, request.directions, notes)

    best, worth = mean.parts[0][1], equivalent_n_mocks(mean, d)
    factors = best.stretch.diagonal()
    weights = {part.family.name: weight for weight, part in mean.parts}
    clauses = [
        "target " + " + ".join(f"{name} ({weight:.0%})" for name, weight in weights.items()),
        f"as accurate as the sample covariance of {worth[0]:.0f} to {worth[1]:.0f} mocks",
        f"held-out mocks scale the covariance by {best.scale:.3f}, and {len(factors)} smooth "
        f"directions by a further {factors.min():.2f} to {factors.max():.2f}",
    ]
    directed = request.directions is not None and request.directions.any()
    understated = 1.0 if directed else understatement(mean)
    shares = {"target": mean.share("user")} if isinstance(request.target, np.ndarray) else {}
    if request.approximate is not None and second is not None:
        clauses.append(variance_ratios(request.approximate, scatter))
        through = mean.share("approximate")
        shares = {key: share + through * second.user_share for key, share in shares.items()}
        shares["approximate_mocks"] = through
        understated = max(understated, 1 + (not directed) * through * (second.understated - 1))
    if understated > TOLERATED:
        clauses.append(f"with no directions, errors may be {understated**0.5:.2g} times too small")
    diagnostics = {
        "target": best.family.name,
        "weights": weights,
        "equivalent_n_mocks": worth,
        "kappa": mean.kappa,
        "prior_mocks": mean.kappa,
        "scale": float(best.scale),
        "direction_factors": factors.tolist(),
        "notes": notes,
        "unknown_directions": understated,
    }
    return Result(
        mean.cautious(request.mocks),
        diagnostics,
        ". ".join(["; ".join(clauses), *(note.removesuffix(".") for note in notes)]),
        mean.kappa + n + 1,
        tuple(unused(option, share) for option, share in shares.items() if share < NO_WEIGHT),
    )
