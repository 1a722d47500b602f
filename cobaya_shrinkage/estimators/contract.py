"""What every estimator takes and returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from cobaya_shrinkage.statistics import Bins
from cobaya_shrinkage.support.arrays import Array


@dataclass(frozen=True, eq=False)
class Request:
    """The input to an estimator, as `build.prepare` has checked it.

    Attributes
    ----------
    mocks : ndarray, shape (n, d)
        Finite and read-only, with no constant or repeated column.
    bins : Bins or None
        One entry a column, in any order.
    target : str, ndarray of shape (d, d), or None
        A target's name, or a positive-definite covariance.
    directions : ndarray of shape (p, d), or None
        The model's derivatives with respect to its parameters. They may be degenerate.
    fiducial : ndarray of shape (d,), or None
        The paper's fiducial model, for the `analytical` target.
    seed, split, draws
        The seed of any random choice, and NERCOME's settings.
    approximate : ndarray of shape (N, d), or None
        A second, larger and less accurate set of mocks, checked as `mocks` is.
    kept : dict
        What is costly and does not depend on `mocks`. The copies that `replace` makes share it.
    """

    mocks: Array
    bins: Bins | None = None
    target: str | Array | None = None
    directions: Array | None = None
    fiducial: Array | None = None
    seed: int = 0
    split: int | None = None
    draws: int = 1000
    approximate: Array | None = None
    kept: dict[bytes, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Result:
    """An estimator's answer.

    Attributes
    ----------
    covariance : ndarray, shape (d, d)
    diagnostics : mapping
        What the estimator chose, as numbers, strings or lists of them.
    summary : str
        The same for the log, in a sentence or two.
    dof : float or None
        The degrees of freedom of a predictive t whose covariance is `covariance`.
    shares : mapping
        How much of the covariance comes from any "target", and from any "approximate_mocks".
    """

    covariance: Array
    diagnostics: Mapping[str, Any] = field(default_factory=dict)
    summary: str = ""
    dof: float | None = None
    shares: Mapping[str, float] = field(default_factory=dict)
