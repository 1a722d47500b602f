"""Calibrate each family, average them by how well they predict held-out mocks, and report."""

import hashlib
from collections.abc import Sequence

import numpy as np
from scipy import linalg, special

from cobaya_shrinkage.estimators.contract import Request, Result
from cobaya_shrinkage.estimators.empirical_bayes import candidates
from cobaya_shrinkage.estimators.empirical_bayes.calibration import Calibration, guessed_directions
from cobaya_shrinkage.estimators.empirical_bayes.scatter import Scatter
from cobaya_shrinkage.estimators.empirical_bayes.search import fit_family
from cobaya_shrinkage.estimators.empirical_bayes.target_family import Family
from cobaya_shrinkage.estimators.empirical_bayes.unknown_directions import TOLERATED, understatement
from cobaya_shrinkage.estimators.sample import sample_covariance, worth_of
from cobaya_shrinkage.support.arrays import Array
from cobaya_shrinkage.support.linalg import cholesky
from cobaya_shrinkage.support.progress import progress

LEAST_MOCKS = 6
# A family whose evidence is this far behind another's would get a weight below 10⁻⁵.
_HOPELESS = 12.0
# A family with less weight than this is left out.
_NEGLIGIBLE = 1e-3
# A widening by less than this share of the mocks' excess is not worth its cost.
_SLIGHT = 0.02
# On real mocks, the true loss² over the one that the fit expects is in here nine times in ten.
_LOSS_RANGE = (0.34, 3.0)


def _calibrated(
    families: Sequence[Family], directions: Array, n_joint: int, notes: list[str]
) -> list[Calibration]:
    """Return the families that stay in the running, and note any that could not be fitted."""
    results, least = [], -np.inf
    for family in progress(families, "Fitting covariance targets"):
        try:
            if (fit := fit_family(family, family.contrasts, least=least)).merit >= least:
                results.append(Calibration(fit, directions, n_joint))
                # Its fitted numbers count twice against it, so that a doubtful rival is tested.
                least = max(least, fit.merit - fit.n_fitted - family.n_fitted - _HOPELESS)
        except np.linalg.LinAlgError as error:
            notes.append(f"The {family.name} target could not be fitted and is left out: {error}.")
    return results


def _weighed(
    families: Sequence[Family], scatter: Scatter, model: Array | None, notes: list[str]
) -> dict[Calibration, float]:
    """Return the families' weights, the heaviest first, given a `model`'s (p, d) derivatives."""
    # Guesses are no parameters, so each is calibrated on its own, which adds less noise.
    directions, n_joint = guessed_directions(scatter), 1
    if model is not None:  # Each direction adds a little noise, so only the amplitude stays.
        directions, n_joint = np.column_stack([model.T, directions[:, 0]]), len(model)
    found = _calibrated(families, directions, n_joint, notes)
    found = found or _calibrated([candidates.diagonal_family(scatter)], directions, n_joint, notes)
    if not found:
        raise ValueError(
            f"`empirical_bayes` found no fit to these {len(scatter.mocks)} mocks. "
            f"{' '.join(notes)} Look for bins that are combinations of others, or use "
            "`estimator: covariance_shrinkage`."
        )
    weights = special.softmax([part.score for part in found])
    weights[weights < _NEGLIGIBLE] = 0
    weights /= weights.sum()
    return {found[i]: float(weights[i]) for i in np.argsort(-weights) if weights[i]}


def _average(request: Request) -> Result:
    """Return the weighted mean of the calibrated families."""
    (n, d), model, notes = request.mocks.shape, request.directions, list[str]()
    model = model if model is not None and model.any() else None
    scatter = Scatter.of(request.mocks, request.bins)
    families, second = list(candidates.candidate_families(scatter, request.target, notes)), None
    if request.approximate is not None:
        second = approximate_estimate(request.approximate, request.target, request)
        kappa = min((d + 1) / second.diagnostics["expected_loss"] ** 2, candidates.PHYSICAL_KAPPA)
        families[:0] = candidates.given_families("approximate", scatter, second.covariance, kappa)
    weights = _weighed(families, scatter, model, notes)

    # A family's posterior mean takes m/(κ + m) from the mocks, and the rest from its target.
    shares = {"target": 0.0, "approximate_mocks": 0.0}
    from_mocks = 0.0
    for part, weight in weights.items():
        own, name = (n - 1) / (part.fit.posterior.kappa + n - 1), part.fit.family.name
        from_mocks += weight * own
        shares["target"] += weight * (1 - own) * ("user" in name)
        shares["approximate_mocks"] += weight * (1 - own) * ("approximate" in name)
    # A covariance that was given explains the modes, unless the mocks have ruled it out.
    given = max((part.fit for part in weights), key=lambda fit: fit.family.log_odds)
    understated = [understatement(given)] if model is None else []
    if second:
        shares["target"] += shares["approximate_mocks"] * second.shares["target"]
        excess = (model is None) * (second.diagnostics["unknown_directions"] - 1)
        understated.append(1 + shares["approximate_mocks"] * excess)
    best, kappa = next(iter(weights)), (n - 1) * (1 / from_mocks - 1)
    squared_loss = sum(weight * part.loss**2 for part, weight in weights.items())
    worth = [float(f"{worth_of(factor * squared_loss, d):.2g}") for factor in _LOSS_RANGE[::-1]]
    diagnostics = {
        "target": best.fit.family.name,
        "weights": {part.fit.family.name: weight for part, weight in weights.items()},
        "equivalent_n_mocks": worth,
        "expected_loss": float(squared_loss**0.5),
        "kappa": kappa,
        "prior_mocks": kappa,
        "scale": best.scale,
        "direction_factors": best.stretch.diagonal().tolist(),
        "notes": notes,
        "unknown_directions": max(understated, default=1.0),
    }
    covariance = np.asarray(sum(weight * part.covariance() for part, weight in weights.items()))
    return Result(covariance, diagnostics, shares=shares)


def approximate_estimate(mocks: Array, target: str | Array | None, request: Request) -> Result:
    """Return what approximate mocks say on their own: their sample covariance is too noisy.

    `compare` and `check` ask for it in every trial, so it is `kept` with their request.
    """
    if len(mocks) < LEAST_MOCKS:
        raise ValueError(
            f"`approximate_mocks` must hold at least {LEAST_MOCKS} mocks, but there "
            f"are {len(mocks)}. Give more, or leave them out."
        )
    given = np.asarray("" if target is None else target)
    key = hashlib.sha256(mocks.tobytes() + given.tobytes()).digest()
    if key not in request.kept:
        request.kept[key] = _average(Request(mocks, request.bins, target))
    return request.kept[key]


def _widened(covariance: Array, kappa: float, mocks: Array) -> Array:
    """Return the covariance, widened in the directions in which (n, d) `mocks` scatter more.

    Shrinkage keeps a share of the target's error in every direction, which no average shows.
    So where the mocks can measure every direction, the estimate takes a share of their excess.
    A κ far above m only says that they found no error, and the share is slight. As m nears κ
    it becomes 1 − d/m, and the estimate is hardly anywhere below the sample covariance.
    """
    m, d = len(mocks) - 1, mocks.shape[1]
    share = min(2 * (m / kappa) ** 2, 1) * (1 - d / m)
    if share < _SLIGHT:
        return covariance
    ratios, vectors = linalg.eigh(sample_covariance(mocks), covariance)
    excess = covariance @ vectors * np.sqrt(share * np.maximum(ratios - 1, 0))
    return covariance + excess @ excess.T


def _variance_ratios(approximate: Array, scatter: Scatter) -> str:
    """Say how the variances of (N, d) approximate mocks compare with the accurate ones."""
    ratios = scatter.sigma**2 / (scatter.transform @ approximate.var(axis=0, ddof=1))
    # Over the thirds of each segment, since one bin's ratio is mostly noise.
    thirds = 3 * scatter.segments.segment + (3 * scatter.segments.along).astype(int)
    each = [1 / ratios[thirds == third].mean() for third in np.unique(thirds)]
    return (
        f"the variances of the {len(approximate)} approximate mocks are {1 / ratios.mean():.2f} "
        f"times those of the accurate ones ({min(each):.2f} to {max(each):.2f} along the vector)"
    )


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
    mean = _average(request)
    found = mean.diagnostics
    worth, factors = found["equivalent_n_mocks"], found["direction_factors"]
    clauses = [
        "target " + " + ".join(f"{name} ({share:.0%})" for name, share in found["weights"].items()),
        f"as accurate as the sample covariance of {worth[0]:.0f} to {worth[1]:.0f} mocks",
        f"held-out mocks scale the covariance by {found['scale']:.3f}, and {len(factors)} smooth "
        f"directions by a further {min(factors):.2f} to {max(factors):.2f}",
    ]
    if request.approximate is not None:
        scatter = Scatter.of(request.mocks, request.bins)
        clauses.append(_variance_ratios(request.approximate, scatter))
    if (understated := found["unknown_directions"]) > TOLERATED:
        clauses.append(f"with no directions, errors may be {understated**0.5:.2g} times too small")
    summary = ". ".join(["; ".join(clauses), *(note.removesuffix(".") for note in found["notes"])])
    covariance = _widened(mean.covariance, found["kappa"], request.mocks)
    return Result(covariance, found, summary, found["kappa"] + n + 1, mean.shares)
