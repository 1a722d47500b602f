"""The options that say how to estimate the covariance, and which likelihood to build on it."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Self

from cobaya_shrinkage.estimators.table import ESTIMATORS
from cobaya_shrinkage.estimators.targets import TARGETS
from cobaya_shrinkage.forms.family import FORMS
from cobaya_shrinkage.support import validation

# The stops that the option `allow` lifts: the estimate's, and those of a run with a model.
GUARD_STOPS = ("outliers", "dependent_mocks", "mock_mean", "unknown_directions")
STOPS = (*GUARD_STOPS, "misfit", "repeated_data", "extrapolation")


@dataclass(frozen=True)
class Method:
    """The options of these names, checked. A None estimator means the one that suits the input."""

    estimator: str | None = None
    target: str | None = None
    standardize: bool | None = None
    likelihood_form: str = "auto"
    normalize: bool = False
    covariance_scale: float = 1.0
    n_parameters: int | None = None
    seed: int = 0
    allow: tuple[str, ...] = ()
    resampling: str | None = None
    n_regions: int | None = None

    def __post_init__(self) -> None:
        if self.estimator is not None:
            validation.choice("estimator", self.estimator, ESTIMATORS)
        if isinstance(self.target, PathLike):
            object.__setattr__(self, "target", str(self.target))
        if self.target is not None and not Path(validation.text("target", self.target)).suffix:
            validation.choice("target", self.target, TARGETS, ", or give a covariance file")
        if self.standardize is not None:
            validation.flag("standardize", self.standardize)
        validation.choice("likelihood_form", self.likelihood_form, FORMS)
        validation.flag("normalize", self.normalize)
        validation.number("covariance_scale", self.covariance_scale, positive=True)
        if self.n_parameters is not None:
            validation.integer("n_parameters", self.n_parameters)
        object.__setattr__(self, "seed", validation.integer("seed", self.seed))
        allow = sorted(self.allow) if isinstance(self.allow, set | frozenset) else self.allow
        stop = partial(validation.choice, valid=STOPS)
        object.__setattr__(
            self, "allow", () if allow is None else validation.each("allow", allow, stop)
        )
        if self.resampling is not None:
            kinds = ("jackknife", "bootstrap")
            validation.choice("resampling", self.resampling, kinds, ", or leave it unset")
        if self.resampling == "bootstrap" and self.n_regions is None:
            raise ValueError(
                "`resampling: bootstrap` needs `n_regions`, the number of regions that each "
                "resample is drawn from: all resamples together are worth only that many mocks."
            )
        if self.n_regions is not None:
            if self.resampling != "bootstrap":
                raise ValueError(
                    "`n_regions` belongs to `resampling: bootstrap`. Set that, or remove it: a "
                    "jackknife has one measurement for each region."
                )
            regions = validation.integer("n_regions", self.n_regions, 2)
            object.__setattr__(self, "n_regions", regions)

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        """Return the method that some options choose."""
        return cls(**{f.name: options[f.name] for f in fields(cls) if f.name in options})

    def check_selection(self, selection: Mapping[str, Any]) -> None:
        """Refuse to use a part of a jackknife; `selection` has the options that choose mocks."""
        chosen = [key for key, value in selection.items() if value]
        if chosen and self.resampling == "jackknife":
            raise ValueError(
                f"`{chosen[0]}` cannot go with `resampling: jackknife`, whose factor counts the "
                "survey's regions: a part of them would give errors that are too small. Remove "
                "it, and give one leave-one-out measurement for every region."
            )

    @property
    def rows_are(self) -> str:
        """What the rows behind the estimate stand for, in words."""
        return f"{self.resampling} regions" if self.resampling else "mocks"

    @property
    def target_file(self) -> str | None:
        """The target, if it is a file and not a name."""
        return None if self.target in TARGETS else self.target
