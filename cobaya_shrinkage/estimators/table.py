"""The estimators and what each supports. YAML, Python and the report all read this table."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from cobaya_shrinkage.estimators.contract import Request, Result
from cobaya_shrinkage.estimators.covariance_shrinkage import covariance_shrinkage
from cobaya_shrinkage.estimators.empirical_bayes.estimator import LEAST_MOCKS, empirical_bayes
from cobaya_shrinkage.estimators.nercome import nercome
from cobaya_shrinkage.estimators.precision_shrinkage import precision_shrinkage
from cobaya_shrinkage.estimators.qis import qis
from cobaya_shrinkage.estimators.sample import sample
from cobaya_shrinkage.estimators.targets import TARGETS

Noise = Literal["wishart", "predictive", "unknown", "none"]

# For each kind of noise in the estimate, the forms that apply; `auto` is the first.
FORMS_FOR: dict[Noise, tuple[str, ...]] = {
    "wishart": ("percival", "gaussian", "sellentin_heavens"),
    "predictive": ("sellentin_heavens", "gaussian"),
    "unknown": ("sellentin_heavens", "gaussian"),
    "none": ("gaussian",),
}


@dataclass(frozen=True)
class Estimator:
    """One line of the table.

    Attributes
    ----------
    function : callable
    least_mocks : callable
        From d to the least n.
    noise : str
        What is known of the estimate's own noise, which settles its forms.
    targets : tuple of str
        The named targets. An estimator that has any also takes a user's matrix.
    default_target : str or None
    standardize : bool or None
        The default; None where the columns' units cannot matter.
    needs_mocks : bool
        Whether it needs more than the sample covariance and n.
    description, citation : str
        Its name in a paper's prose, and the key of its source in the likelihoods' references.
    """

    function: Callable[[Request], Result]
    least_mocks: Callable[[int], int]
    noise: Noise = "unknown"
    targets: tuple[str, ...] = ()
    default_target: str | None = None
    standardize: bool | None = False
    needs_mocks: bool = False
    description: str = ""
    citation: str = ""


DEFAULT_ESTIMATOR = "empirical_bayes"
ESTIMATORS = {
    "empirical_bayes": Estimator(
        empirical_bayes,
        lambda d: LEAST_MOCKS,
        noise="predictive",
        targets=("empirical", "gaussian"),
        standardize=None,
        description="the mean of an inverse-Wishart posterior around a target",
        citation="Hall2019",
    ),
    "sample": Estimator(
        sample,
        lambda d: d + 1,
        noise="wishart",
        standardize=None,
        description="the sample covariance",
    ),
    "covariance_shrinkage": Estimator(
        covariance_shrinkage,
        lambda d: 3,
        targets=TARGETS,
        default_target="empirical",
        needs_mocks=True,
        description="linear shrinkage of the covariance",
        citation="Looijmans2025",
    ),
    "precision_shrinkage": Estimator(
        precision_shrinkage,
        lambda d: d + 1,
        targets=TARGETS,
        default_target="empirical",
        description="linear shrinkage of its inverse",
        citation="Looijmans2025",
    ),
    "nercome": Estimator(
        nercome, lambda d: 4, needs_mocks=True, description="NERCOME", citation="Looijmans2025"
    ),
    "qis": Estimator(
        qis,
        lambda d: 3,
        standardize=True,
        description="quadratic-inverse shrinkage",
        citation="Ledoit2022",
    ),
}
