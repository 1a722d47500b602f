"""The one way from mocks to an `Estimate`: `prepare`, and then `build`."""

import warnings
from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cobaya_shrinkage.estimators import intake
from cobaya_shrinkage.estimators.contract import Request, Result
from cobaya_shrinkage.estimators.empirical_bayes import check_directions
from cobaya_shrinkage.estimators.guard import (
    guard,
    guard_overlap,
    refuse_idle_bins,
    refuse_own_mean,
)
from cobaya_shrinkage.estimators.method import Method
from cobaya_shrinkage.estimators.resampling import as_mocks
from cobaya_shrinkage.estimators.result import Estimate
from cobaya_shrinkage.estimators.table import DEFAULT_ESTIMATOR, ESTIMATORS, Estimator
from cobaya_shrinkage.estimators.targets import amplitude, fixed_target
from cobaya_shrinkage.statistics import Bins
from cobaya_shrinkage.support import validation
from cobaya_shrinkage.support.arrays import Array, IntArray
from cobaya_shrinkage.support.linalg import (
    NotPositiveDefiniteError,
    cholesky,
    symmetric,
    threads_for,
)

# A target that makes up less than this share of an estimate is as good as unused.
_NO_WEIGHT = 0.03
_ANALYTICAL_WARNING = (
    "The `analytical` target is the paper's, and has no shot noise: on BOSS it is 11 to 400 times "
    "too small, and the error bars come out too tight. Use `target: gaussian` unless you are "
    "reproducing the paper."
)


def checked_target(name: str, target: Any, approximate: Any, n_bins: int) -> str | Array | None:
    """Return the target that estimator `name` will use: a name, a matrix or None."""
    estimator = ESTIMATORS[name]
    if not estimator.targets and (target is not None or approximate is not None):
        option = "approximate_mocks" if target is None else "target"
        others = ", ".join(other for other, line in ESTIMATORS.items() if line.targets)
        raise ValueError(
            f"`estimator: {name}` has no target, so it cannot use `{option}`. Unset that, or use "
            f"{others}."
        )
    if target is None:
        return estimator.default_target
    if isinstance(target, str):
        return validation.choice("target", target, estimator.targets)
    matrix = symmetric(intake.real_array("target", target), n_bins, "The `target`")
    cholesky(matrix, "The `target`")
    return matrix


def prepare(
    given: Request,
    method: Method,
    ids: IntArray | None = None,
    approximate_ids: IntArray | None = None,
    guarded: Collection[str] = ("mocks", "approximate_mocks"),
    data: Array | None = None,
    places: IntArray | None = None,
    models: ArrayLike | None = None,
) -> tuple[Request, list[str]]:
    """Return the request that an estimator can take, and the warnings on it.

    Parameters
    ----------
    given : Request
        With its arrays as the user gave them.
    method : Method
    ids, approximate_ids : ndarray, optional
        The numbers of the two sets of mocks. Without them, messages name rows.
    guarded : collection of str
        The sets that go through the guard.
    data : ndarray of shape (d,), optional
        The measurement, which only the guard sees.
    places : ndarray of shape (d,), optional
        The columns' places in the whole vector, for a `mask` that the guard suggests.
    models : array_like, optional
        Model vectors, whose differences join the directions.
    """
    bins, allow, name = given.bins, method.allow, method.estimator or DEFAULT_ESTIMATOR
    rows = intake.checked_mocks(given.mocks, bins, ids)
    mocks, d = as_mocks(rows, method), rows.shape[1]
    target = checked_target(name, given.target, given.approximate, d)
    directions = intake.directions_of(given.directions, models, mocks)
    fiducial = (
        None if given.fiducial is None else intake.finite_rows("fiducial", given.fiducial, d)[0]
    )
    found = [_ANALYTICAL_WARNING] if method.target == "analytical" else []
    if "mocks" in guarded:
        role = method.resampling or "mocks"
        if data is not None and role == "mocks" and "mock_mean" not in allow:
            refuse_own_mean(rows, data)
        found += guard(rows if role == "bootstrap" else mocks, ids, allow, bins, role)
        refuse_idle_bins(rows, bins, allow, method.n_regions or len(rows), places)
    if (approximate := given.approximate) is not None:
        approximate = intake.rows_of("approximate_mocks", approximate, d)
        try:
            approximate = intake.checked_mocks(approximate, bins, approximate_ids)
            if "approximate_mocks" in guarded:
                more = guard(approximate, approximate_ids, allow, bins, "approximate_mocks")
                found += [f"`approximate_mocks`: {line}" for line in more]
                refuse_idle_bins(approximate, bins, allow, len(approximate), places)
        except ValueError as error:
            raise ValueError(f"`approximate_mocks`: {error}") from None
        if "mocks" in guarded:
            guard_overlap(mocks, approximate, allow)
    checked = replace(given, mocks=mocks, target=target, seed=method.seed, approximate=approximate)
    return replace(checked, directions=directions, fiducial=fiducial), found


def _standardized(estimator: Estimator, request: Request) -> Result:
    """Run the estimator on unit-variance columns, and give its answer the mocks' units."""
    scale = request.mocks.std(axis=0, ddof=1)
    units = np.outer(scale, scale)
    target = fixed_target(request)
    unit_target = None if target is None else target / units
    result = estimator.function(
        replace(request, mocks=request.mocks / scale, target=unit_target, approximate=None)
    )
    summary = f"{result.summary}, on standardized columns"
    return replace(result, covariance=result.covariance * units, summary=summary)


def _unused(request: Request, shares: Mapping[str, float]) -> Iterator[str]:
    """Yield a warning for each target that the user brought, and the estimate all but ignores."""
    checks = {}
    if isinstance(request.target, np.ndarray):
        checks["target"] = (
            "is a covariance, and not a precision or a noisy sample covariance (give those mocks "
            "as `approximate_mocks`)"
        )
    if request.approximate is not None:
        checks["approximate_mocks"] = "is the same statistic, with no factor such as s²"
    for option, check in checks.items():
        if (share := shares.get(option, 1)) < _NO_WEIGHT:
            yield (
                f"`{option}` gets next to no weight ({share:.1%}): the mocks are described better "
                "without. Check that it has the mocks' bins, order and units, is of the same "
                f"sample, and {check}. If all that holds, it adds nothing to these mocks."
            )


def _with_amplitude(result: Result, request: Request) -> tuple[Mapping[str, Any], str]:
    """Return the diagnostics and the summary, with what the mocks say of a given target's size."""
    if not isinstance(request.target, np.ndarray):
        return result.diagnostics, result.summary
    value, error = amplitude(request.mocks, request.target)
    clause = f"the mocks give the target an amplitude of {value:#.3g} ± {error:.2g}"
    return {**result.diagnostics, "target_amplitude": [value, error]}, f"{clause}; {result.summary}"


def build(
    name: str,
    request: Request,
    standardize: bool | None = None,
    origin: Mapping[str, Any] | None = None,
) -> Estimate:
    """Run estimator `name` on checked input, and make sure that its answer is a covariance.

    `origin` is kept with the estimate, for `Estimate.save`.
    """
    estimator = ESTIMATORS[name]
    n, d = request.mocks.shape
    if n < estimator.least_mocks(d):
        others = [other for other, line in ESTIMATORS.items() if n >= line.least_mocks(d)]
        raise ValueError(
            f"`estimator: {name}` needs at least {estimator.least_mocks(d)} mocks for {d} bins, "
            f"but there are {n}. Use more mocks"
            + (f", or one of {', '.join(others)}." if others else ".")
        )
    if standardize is None or estimator.standardize is None:
        standardize = estimator.standardize
    try:
        with threads_for(d):
            result = (
                _standardized(estimator, request) if standardize else estimator.function(request)
            )
        covariance = result.covariance + result.covariance.T
        covariance /= 2
        chosen = (*_with_amplitude(result, request), result.dof)
        found = tuple(_unused(request, result.shares))
        fit = Estimate(name, covariance, n, *chosen, found, bins=request.bins, origin=origin or {})
        fit.factor  # noqa: B018 - a singular estimate must fail here, not at its first use
    except NotPositiveDefiniteError as error:
        raise ValueError(
            f"{error.what} is singular: {intake.column_name(error.column, request.bins)} is a "
            "combination of the columns before it. Cut that bin (`mask`), or give mocks that are "
            "independent."
        ) from None
    return fit


def estimate(
    mocks: ArrayLike,
    estimator: str = DEFAULT_ESTIMATOR,
    *,
    bins: Bins | None = None,
    target: str | ArrayLike | None = None,
    standardize: bool | None = None,
    directions: ArrayLike | None = None,
    models: ArrayLike | None = None,
    fiducial: ArrayLike | None = None,
    approximate_mocks: ArrayLike | None = None,
    resampling: str | None = None,
    n_regions: int | None = None,
    allow: Collection[str] = (),
    seed: int = 0,
    split: int | None = None,
    draws: int = 1000,
) -> Estimate:
    """Estimate a covariance from mocks.

    Parameters
    ----------
    mocks : array_like, shape (n, d)
        One mock a row, after the scale cuts. Never modified.
    estimator : str
        "empirical_bayes", "sample", "covariance_shrinkage", "precision_shrinkage", "nercome"
        or "qis".
    bins : Bins, optional
        What the columns stand for, best as a statistic's own class, such as `MultipoleBins`.
        `empirical_bayes` gains much from it. The "gaussian" target needs such a class, and
        "analytical" needs `MultipoleBins`.
    target : str or array_like of shape (d, d), optional
        "empirical", "analytical", "gaussian", or your own covariance (never a precision).
    standardize : bool, optional
        Whether to work on unit-variance columns. By default only "qis" does; "sample" and
        "empirical_bayes" do not depend on units.
    directions : array_like of shape (p, d), optional
        The model's derivatives, along which `empirical_bayes` checks its error bars. Without
        them or `models`, it stops where those could be far too small.
    models : array_like of shape (two or more, d), optional
        The model at a few values of its parameters. Their differences serve as `directions`.
    fiducial : array_like of shape (d,), optional
        The model in the "analytical" target. By default, the mocks' mean.
    approximate_mocks : array_like of shape (N, d), optional
        A second, larger and less accurate set, which gives the estimate its structure.
    resampling : {None, "jackknife", "bootstrap"}
        "jackknife" if `mocks` are the leave-one-out measurements of all a survey's regions, and
        "bootstrap" if they are resamples of its regions.
    n_regions : int, optional
        The number of regions behind a bootstrap.
    allow : collection of str
        The stops to lift: "outliers", "dependent_mocks", "unknown_directions".
    seed : int
        The seed of any random choice. NumPy's global state is never used.
    split, draws : int
        NERCOME's split, which skips its search, and its number of draws.

    Returns
    -------
    Estimate

    Raises
    ------
    ValueError
        For any bad input, with the cause and the way out.
    """
    name = validation.choice("estimator", estimator, ESTIMATORS)
    if bins is not None and not isinstance(bins, Bins):
        raise ValueError(
            "`bins` must be a `Bins(x, segment)`, or a statistic's own, such as `MultipoleBins`."
        )
    if split is not None and name != "nercome":
        raise ValueError(f"`split` belongs to `nercome`, not to `{name}`. Leave it out.")
    split = None if split is None else validation.integer("split", split)
    draws = validation.integer("draws", draws, 1)
    named = target if isinstance(target, str) else None
    options: dict[str, Any] = {"allow": allow, "resampling": resampling, "n_regions": n_regions}
    method = Method(name, named, standardize, seed=seed, **options)
    given: Any = mocks, bins, target, directions, fiducial, seed, split, draws, approximate_mocks
    request, found = prepare(Request(*given), method, models=models)
    fit = build(name, request, method.standardize, {"method": asdict(method)})
    check_directions(fit.diagnostics, method.allow)
    for message in (*found, *fit.warnings):
        warnings.warn(message, stacklevel=2)
    return replace(fit, request=request)
