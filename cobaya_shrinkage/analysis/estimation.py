"""Python's `estimate`: an analysis of plain arrays, which loads no reader."""

import warnings
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from cobaya_shrinkage.analysis.analysis import Analysis, from_mocks
from cobaya_shrinkage.estimators.contract import Request
from cobaya_shrinkage.estimators.intake import checked_mocks
from cobaya_shrinkage.estimators.method import Method
from cobaya_shrinkage.estimators.result import Estimate
from cobaya_shrinkage.estimators.table import DEFAULT_ESTIMATOR, ESTIMATORS
from cobaya_shrinkage.measurement.measurement import Measurement
from cobaya_shrinkage.statistics import Bins
from cobaya_shrinkage.support import validation

# These arguments describe a `Request`. But for `models`, the others describe a `Method`.
_OF_A_REQUEST = ("bins", "target", "directions", "fiducial", "split", "draws")


def analyse_arrays(mocks: Any, estimator: str = DEFAULT_ESTIMATOR, **options: Any) -> Analysis:
    """Return the analysis that `estimate`'s arguments describe, with any `covariance_scale`."""
    name = validation.choice("estimator", estimator, ESTIMATORS)
    asked = {key: options.pop(key) for key in _OF_A_REQUEST if key in options}
    given = Request(mocks, approximate=options.pop("approximate_mocks", None), **asked)
    bins, models = given.bins, options.pop("models", None)
    if bins is not None and not isinstance(bins, Bins):
        raise ValueError(
            "`bins` must be a `Bins(x, segment)`, or a statistic's own, such as `MultipoleBins`."
        )
    if given.split is not None and name != "nercome":
        raise ValueError(f"`split` belongs to `nercome`, not to `{name}`. Leave it out.")
    split = None if given.split is None else validation.integer("split", given.split)
    draws = validation.integer("draws", given.draws, 1)
    method = Method(name, given.target if isinstance(given.target, str) else None, **options)
    rows = checked_mocks(mocks, bins)
    source = Measurement(rows.mean(axis=0), bins or Bins.blank(rows.shape[1]), rows, models=models)
    given = replace(given, mocks=rows, split=split, draws=draws)
    return from_mocks(given, source, method, None, origin={"method": vars(method)})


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
    analysis = analyse_arrays(**locals())
    for message in analysis.warnings:
        warnings.warn(message, stacklevel=2)
    return analysis.estimate
