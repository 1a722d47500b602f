"""The two steps from mocks to an `Estimate`: `prepare`, and then `build`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cobaya_shrinkage.estimators import intake
from cobaya_shrinkage.estimators.contract import Request, Result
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
from cobaya_shrinkage.measurement.measurement import Measurement
from cobaya_shrinkage.support import validation
from cobaya_shrinkage.support.arrays import Array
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
    given: Request, method: Method, source: Measurement, guarded: bool = True
) -> tuple[Request, list[str]]:
    """Return the request that an estimator can take, and the warnings on it.

    `given` has its arrays as the user gave them. Their `source` numbers the mocks and the columns
    for messages, and has any `models`. Only the guard sees its data.
    """
    bins, allow, name = given.bins, method.allow, method.estimator or DEFAULT_ESTIMATOR
    ids, approximate_ids, places = source.mock_ids, source.approximate_ids, source.places
    rows = intake.checked_mocks(given.mocks, bins, ids)
    mocks, d = as_mocks(rows, method), rows.shape[1]
    target = checked_target(name, given.target, given.approximate, d)
    directions = intake.directions_of(given.directions, source.models, mocks)
    fiducial = (
        None if given.fiducial is None else intake.finite_rows("fiducial", given.fiducial, d)[0]
    )
    found = [_ANALYTICAL_WARNING] if method.target == "analytical" else []
    # Pseudo-mocks, which stand for a given covariance, have nothing to hide.
    if screened := guarded and source.mocks is not None:
        role = method.resampling or "mocks"
        # With no file of data, the mocks' mean stands in for them.
        if "data" in source.hashes and role == "mocks" and "mock_mean" not in allow:
            refuse_own_mean(rows, source.data)
        found += guard(rows if role == "bootstrap" else mocks, ids, allow, bins, role)
        refuse_idle_bins(rows, bins, allow, method.n_regions or len(rows), places)
    if (approximate := given.approximate) is not None:
        approximate = intake.rows_of("approximate_mocks", approximate, d)
        try:
            approximate = intake.checked_mocks(approximate, bins, approximate_ids)
            if guarded:
                more = guard(approximate, approximate_ids, allow, bins, "approximate_mocks")
                found += [f"`approximate_mocks`: {line}" for line in more]
                refuse_idle_bins(approximate, bins, allow, len(approximate), places)
        except ValueError as error:
            raise ValueError(f"`approximate_mocks`: {error}") from None
        if screened:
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


def build(name: str, request: Request, standardize: bool | None = None, **kept: Any) -> Estimate:
    """Run estimator `name` on checked input, and return its covariance with the fields `kept`."""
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
        fit = Estimate(name, covariance, n, *chosen, found, bins=request.bins, **kept)
        fit.factor  # noqa: B018 - a singular estimate must fail here, not at its first use
    except NotPositiveDefiniteError as error:
        raise ValueError(
            f"{error.what} is singular: {intake.column_name(error.column, request.bins)} is a "
            "combination of the columns before it. Cut that bin (`mask`), or give mocks that are "
            "independent."
        ) from None
    return fit
