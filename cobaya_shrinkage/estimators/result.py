"""A finished estimate, and the likelihoods that follow from it."""

import html
import math
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from cobaya_shrinkage.estimators import intake, stored
from cobaya_shrinkage.estimators.sample import sample_covariance
from cobaya_shrinkage.estimators.table import ESTIMATORS, FORMS_FOR, Noise
from cobaya_shrinkage.forms import family
from cobaya_shrinkage.forms.density import Density
from cobaya_shrinkage.statistics import Bins
from cobaya_shrinkage.support import validation
from cobaya_shrinkage.support.arrays import Array
from cobaya_shrinkage.support.linalg import (
    cholesky,
    correlation,
    inverse,
    symmetric,
    whitener,
    with_added,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class Estimate:
    """A covariance estimate that knows how it was made, and so which corrections it needs.

    Attributes
    ----------
    estimator : str
        The estimator's name.
    covariance : ndarray, shape (d, d)
        The estimate, read-only. For `sample` it is S, with no correction.
    n_mocks : float
        The number of mocks behind it; infinite for an analytic or already corrected matrix.
    diagnostics : mapping
        What the estimator chose, such as "intensity", "alpha" and "beta", or "split".
    summary : str
        The same in words.
    dof : float or None
        The degrees of freedom of `empirical_bayes`'s predictive t.
    warnings : tuple of str
        What the estimator found that you should look into.
    bins : Bins or None
        What the columns stand for, if that was given.
    added : ndarray of shape (d, d), or None
        The `covariance_add` of an export that was loaded. `precision` and `loglike` count it.
    origin : mapping
        How it was made, as far as that is known: the fields of its "method", the "n_parameters" of
        its form, all the run's "options", those of them that were null and "resolved" at start-up,
        and the SHA-256 "hashes" of the inputs, by option.
    mocks : ndarray of shape (n, d), or None
        Those behind it, at its own scale, for `plot`. They are not saved.
    """

    estimator: str
    covariance: Array = field(repr=False)
    n_mocks: float
    diagnostics: Mapping[str, Any] = field(default_factory=dict)
    summary: str = field(default="", repr=False)
    dof: float | None = None
    warnings: tuple[str, ...] = field(default=(), repr=False)
    bins: Bins | None = field(default=None, repr=False)
    added: Array | None = field(default=None, repr=False)
    origin: Mapping[str, Any] = field(default_factory=dict, repr=False)
    mocks: Array | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        self.covariance.flags.writeable = False

    @property
    def n_bins(self) -> int:
        """The length d of the data vector."""
        return len(self.covariance)

    @property
    def errors(self) -> Array:
        """Each bin's error, from `covariance`."""
        return np.sqrt(np.diag(self.covariance))

    @property
    def correlation(self) -> Array:
        """The correlation matrix of `covariance`."""
        return correlation(self.covariance)

    def plot(self, other: "ArrayLike | Estimate | None" = None) -> "Figure":
        """Draw the errors and correlations beside the mocks' own, and any `other` covariance's."""
        from cobaya_shrinkage.estimators.figure import draw

        matrices = {f"estimate ({self.estimator})": self.covariance}
        if self.mocks is not None:
            matrices["the mocks' own"] = sample_covariance(self.mocks)
        if other is not None:
            given = intake.real_array("other", getattr(other, "covariance", other))
            matrices["the other matrix"] = symmetric(given, self.n_bins, "`other`")
        return draw(matrices, self.bins)

    def _repr_html_(self) -> str:
        title = f"Estimate: {self.estimator}, {self.n_bins} bins, {self.n_mocks:g} mocks"
        lines = filter(None, [title, self.summary, *self.warnings])
        return "".join(f"<p>{html.escape(line)}</p>" for line in lines)

    @property
    def noise(self) -> Noise:
        """What is known of the estimate's own noise."""
        return "none" if math.isinf(self.n_mocks) else ESTIMATORS[self.estimator].noise

    @cached_property
    def factor(self) -> Array:
        """The lower Cholesky factor of `covariance`."""
        return cholesky(self.covariance, f"The `{self.estimator}` covariance")

    @cached_property
    def whitener(self) -> Array:
        """The inverse of `factor`."""
        return whitener(self.factor)

    @cached_property
    def precision(self) -> Array:
        """The inverse of `covariance`; for `sample`, times the Hartlap factor."""
        if self.added is not None:
            return inverse(cholesky(self.corrected_covariance))
        precision = inverse(self.factor)
        precision /= self.form("gaussian").scale
        return precision

    @property
    def corrected_covariance(self) -> Array:
        """The inverse of `precision`: the matrix for a code that applies no correction."""
        return with_added(self.form("gaussian").scale * self.covariance, self.added)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the estimate as `export` does: as `.npz` by that ending, and else as text."""
        form = precision = None
        with suppress(ValueError):  # The form of `sample` waits for the number of parameters.
            form = self.form()
        with suppress(ValueError):  # The mocks may be too few for the Hartlap factor.
            precision = self.precision, self.form("gaussian").note
        stored.write(Path(path).expanduser(), vars(self), form, precision)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Return the estimate that `save`, `export` or a chain has written, in any release."""
        return cls(**stored.read(Path(path).expanduser()))

    def scaled(self, factor: float) -> Self:
        """Return the estimate for data whose covariance is `factor` times the mocks'."""
        if factor == 1:
            return self
        mocks = None if self.mocks is None else self.mocks * factor**0.5
        return replace(self, covariance=factor * self.covariance, mocks=mocks)

    def form(self, name: str = "auto", n_parameters: int | None = None) -> family.Form:
        """Return the constants of the named likelihood form, for this estimate."""
        n, d, noise = self.n_mocks, self.n_bins, self.noise
        if name == "auto":
            name = self.origin.get("method", {}).get("likelihood_form", name)
        if n_parameters is None:
            n_parameters = self.origin.get("n_parameters")
        if validation.choice("likelihood_form", name, family.FORMS) == "auto":
            name = FORMS_FOR[noise][0]
        if name not in FORMS_FOR[noise]:
            what = f"`estimator: {self.estimator}`"
            raise ValueError(
                f"`likelihood_form: {name}` corrects for the noise of a sample covariance, and "
                f"does not apply to {'a matrix that is used as given' if noise == 'none' else what}"
                f". Use {' or '.join(f'`{form}`' for form in FORMS_FOR[noise])}."
            )
        if name == "percival":
            if n_parameters is None:
                raise ValueError(
                    "The `percival` form, which `auto` picks for `sample`, needs `n_parameters`, "
                    "the number of fitted parameters. Give it, or choose another form."
                )
            return family.percival(n, d, validation.integer("n_parameters", n_parameters))
        if name == "gaussian":
            if noise == "wishart":
                return family.hartlap(n, d)
            return family.plain_gaussian("no Hartlap factor")
        if self.dof is not None:
            return family.predictive(self.dof, d)
        if noise == "wishart":
            return family.sellentin_heavens(n, "exact for the sample covariance, no Hartlap factor")
        return family.sellentin_heavens(n, "an approximation, with the estimate in place of S")

    def loglike(
        self,
        residual: ArrayLike,
        form: str = "auto",
        n_parameters: int | None = None,
        normalize: bool = False,
    ) -> Any:
        """Return ln L of one residual or of many.

        Parameters
        ----------
        residual : array_like, shape (..., d)
            Data minus model.
        form : {"auto", "gaussian", "sellentin_heavens", "percival"}
            "auto" is "percival" for `sample`, and "sellentin_heavens" otherwise. An export that
            was loaded keeps its run's form and number of parameters.
        n_parameters : int, optional
            The number of fitted parameters, which "percival" needs.
        normalize : bool
            Whether ln L is a density in the data. If not, it is 0 for a zero residual.

        Returns
        -------
        float or ndarray of shape (...)
        """
        residual = np.asarray(residual, dtype=float)
        if residual.shape[-1:] != (self.n_bins,):
            raise ValueError(
                f"`residual` must have {self.n_bins} values along its last axis, like each mock, "
                f"but its shape is {residual.shape}."
            )
        if not np.isfinite(residual).all():
            raise ValueError("`residual` holds a NaN or an infinity. Check the data and the model.")
        chosen = self.form(form, n_parameters)
        normalize = validation.flag("normalize", normalize)
        if self.added is not None:
            density = Density(np.zeros(self.n_bins), self.factor, chosen, self.added, (), normalize)
            return np.apply_along_axis(lambda r: density(np.eye(1), r[None]), -1, residual)[()]
        unit = residual @ self.whitener.T
        kernel = chosen.log_kernel(np.vecdot(unit, unit))
        return kernel + chosen.log_normalization(self.factor) if normalize else kernel
