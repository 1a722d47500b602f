"""From a measurement and a method to the estimate and its form, with no Cobaya."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from cobaya_shrinkage.estimators.build import build, checked_target, prepare
from cobaya_shrinkage.estimators.contract import Request
from cobaya_shrinkage.estimators.empirical_bayes.unknown_directions import check_directions
from cobaya_shrinkage.estimators.method import Method
from cobaya_shrinkage.estimators.result import Estimate
from cobaya_shrinkage.estimators.sample import pseudo_mocks
from cobaya_shrinkage.estimators.table import DEFAULT_ESTIMATOR, ESTIMATORS
from cobaya_shrinkage.forms.density import Density, LinearPrior
from cobaya_shrinkage.forms.family import Form
from cobaya_shrinkage.measurement.measurement import Measurement
from cobaya_shrinkage.models.protocol import Linearization
from cobaya_shrinkage.support.arrays import Array
from cobaya_shrinkage.support.linalg import cholesky, symmetric, with_added


@dataclass(frozen=True, eq=False)
class Analysis:
    """A measurement with its covariance estimate.

    Attributes
    ----------
    measurement : Measurement
    method : Method
        With the estimator named, and with an export's own choices filled in.
    estimate : Estimate
        With `covariance_scale` inside.
    request : Request or None
        What the estimator was given; None if the matrix was taken as it came.
    notes, warnings : tuple of str
    """

    measurement: Measurement
    method: Method
    estimate: Estimate
    request: Request | None = None
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    @property
    def covariance(self) -> Array:
        """The estimate plus the known covariance, with no correction for the estimate's noise."""
        return with_added(self.estimate.covariance, self.measurement.added)

    def n_parameters(self, counted: int) -> int:
        """Return p: the option, or else the `counted` number."""
        return counted if self.method.n_parameters is None else self.method.n_parameters

    def form(self, counted: int) -> Form:
        """Return the chosen form, when `counted` parameters are fitted."""
        return self.estimate.form(self.method.likelihood_form, self.n_parameters(counted))

    def density(
        self, form: Form, priors: Sequence[LinearPrior], normalize: bool = False
    ) -> Density:
        """Return the likelihood of the data under `form`."""
        data, added = self.measurement.data, self.measurement.added
        return Density(data, self.estimate.factor, form, added, priors, normalize)

    def record(self, counted: int | None, options: Mapping[str, Any]) -> Estimate:
        """Return what to store; `counted` is None where there is no model to count in."""
        method, n_parameters = self.method, self.method.n_parameters
        if counted is not None or method.likelihood_form != "auto":
            n_parameters = counted if n_parameters is None else n_parameters
            form = self.estimate.form(method.likelihood_form, n_parameters)
            method = replace(method, likelihood_form=form.name)
        origin = {"method": asdict(method), "n_parameters": n_parameters, "options": options}
        return replace(
            self.estimate,
            bins=self.measurement.bins,
            added=_covariance_add(self.measurement),
            origin=origin | {"hashes": self.measurement.hashes},
        )

    def describe(self, counted: int | None) -> list[str]:
        """Return the lines for the log: d, n, the estimator, each correction, and any form."""
        fit, method = self.estimate, self.method
        source = "a covariance that is used as given"
        if fit.noise != "none":
            target = method.target or ESTIMATORS[fit.estimator].default_target
            source = f"n = {fit.n_mocks:g} {method.rows_are}. Estimator: {fit.estimator}"
            source += f", target {target}" if target else ""
            source += f" ({fit.summary.rstrip('.')})" if fit.summary else ""
        lines = [f"d = {fit.n_bins} bins, {source}.", *self.notes]
        if counted is not None:
            form = self.form(counted)
            lines.append(f"Form: {form.name} ({form.note}).")
        if method.covariance_scale != 1:
            lines.append(
                f"The estimate is multiplied by covariance_scale {method.covariance_scale:g}."
            )
        if (added := _covariance_add(self.measurement)) is not None:
            growth = np.max(np.diag(added) / np.diag(fit.covariance))
            lines.append(
                f"covariance_add adds up to {growth:.1%} to a bin's variance, uncorrected."
            )
        return lines


def _covariance_add(measurement: Measurement) -> Array | None:
    """Return the known covariance but for a window's templates, which come back with the window."""
    added, templates = measurement.added, measurement.templates_added
    if added is None or templates is None:
        return added
    return None if np.array_equal(added, templates) else added - templates


def from_export(measurement: Measurement, method: Method, record: Estimate, name: str) -> Analysis:
    """Return the analysis that an export holds. Nothing in it is estimated or corrected again."""
    stored = Method(**record.origin["method"])
    for key in ("estimator", "target", "standardize", "resampling", "n_regions"):
        if getattr(method, key) not in (None, getattr(stored, key)):
            raise ValueError(
                f"The export {name} is a finished `{stored.estimator}` estimate, so "
                f"`{key}: {getattr(method, key)}` cannot apply. Remove that line, or give `mocks`."
            )
    repeated = {
        "covariance_scale": method.covariance_scale != 1 and stored.covariance_scale != 1,
        "covariance_add": _covariance_add(measurement) is not None and record.added is not None,
    }
    for key, twice in repeated.items():
        if twice:
            raise ValueError(
                f"The export {name} already holds its `{key}`, which would be applied twice. "
                "Remove that line."
            )
    if record.added is not None:
        measurement = replace(measurement, added=with_added(record.added, measurement.added))
    form = stored.likelihood_form if method.likelihood_form == "auto" else method.likelihood_form
    n_parameters = stored.n_parameters if method.n_parameters is None else method.n_parameters
    return Analysis(
        measurement,
        replace(
            stored,
            likelihood_form=form,
            normalize=method.normalize,
            allow=method.allow,
            covariance_scale=method.covariance_scale * stored.covariance_scale,
            n_parameters=n_parameters,
        ),
        replace(record, added=None, origin={}).scaled(method.covariance_scale),
        notes=(f"The estimate comes from the export {name}, and is not corrected again.",),
    )


def _given_covariance(measurement: Measurement, method: Method) -> Estimate:
    """Return the user's matrix, checked against the options that go with it."""
    n, d = measurement.covariance_n_mocks, len(measurement.data)
    if measurement.covariance is None or n is None:
        raise ValueError(
            "There is nothing to estimate a covariance from. Give `mocks`, or `covariance` with "
            "`covariance_n_mocks`."
        )
    if method.resampling:
        raise ValueError(
            f"`resampling: {method.resampling}` rescales the measurements in `mocks`, and a "
            f"{method.resampling} `covariance` has its factor inside already. Remove `resampling`, "
            "and give the number of regions as `covariance_n_mocks`."
        )
    shrunk = method.target or measurement.approximate_mocks is not None
    if math.isinf(n) and (method.estimator not in (None, "sample") or shrunk):
        raise ValueError(
            "An analytic or already corrected covariance (`covariance_n_mocks: .inf`) is used as "
            "given, so no `estimator` or `target` applies, nor `approximate_mocks`. Remove them, "
            "or give `mocks`, with this matrix as their `target`."
        )
    if n <= d:
        raise ValueError(
            f"A sample covariance from {n:g} mocks is singular for {d} bins. Give the `mocks` "
            "themselves, from which `empirical_bayes` works with fewer mocks than bins."
        )
    if method.estimator and ESTIMATORS[method.estimator].needs_mocks:
        others = ", ".join(name for name, line in ESTIMATORS.items() if not line.needs_mocks)
        raise ValueError(
            f"`estimator: {method.estimator}` needs the mocks themselves, and there is only their "
            f"covariance. Give `mocks`, or use one of {others}."
        )
    covariance = symmetric(measurement.covariance, d, "The `covariance`")
    cholesky(covariance, "After the cuts, the `covariance`")
    return Estimate("sample", covariance, n)


def from_mocks(
    given: Request, source: Measurement, method: Method, finished: Estimate | None, **kept: Any
) -> Analysis:
    """Check, guard and estimate: the one way from mocks to an estimate, for files and arrays."""
    name = method.estimator or DEFAULT_ESTIMATOR
    request, found = prepare(given, method, source, guarded=finished is None)
    if (fit := finished) is None:
        fit = build(name, request, method.standardize, mocks=request.mocks, **kept)
        fit = fit.scaled(method.covariance_scale)
        check_directions(fit.diagnostics, method.allow)
    method = replace(method, estimator=name)
    return Analysis(source, method, fit, request, warnings=(*found, *fit.warnings))


def analyse(
    measurement: Measurement,
    method: Method,
    around: Linearization | None = None,
    finished: Estimate | None = None,
) -> Analysis:
    """Build the estimate. The measured data never enter it.

    Parameters
    ----------
    measurement, method
    around : Linearization, optional
        The model at a fiducial point, for the targets and the calibration that use one.
    finished : Estimate, optional
        The estimate of an earlier run on the same input, to keep bit for bit. Its mocks are not
        guarded again, so that a later release's guard never strands a chain.
    """
    mocks, bins, d = measurement.mocks, measurement.bins, len(measurement.data)
    target = measurement.target if method.target_file else method.target
    approximate, notes = measurement.approximate_mocks, []
    fiducial = None if around is None else around.vector
    directions = None if around is None or not len(around.directions) else around.directions
    if mocks is None:
        matrix = _given_covariance(measurement, method)
        if matrix.noise == "none" or method.estimator == "sample":
            checked_target("sample", target, approximate, d)
            method = replace(method, estimator="sample")
            return Analysis(measurement, method, matrix.scaled(method.covariance_scale))
        mocks = pseudo_mocks(matrix.covariance, int(matrix.n_mocks), fiducial, method.seed)
        notes.append("The estimator ran on seeded pseudo-mocks with exactly the given covariance.")
    given = Request(mocks, bins, target, directions, fiducial, approximate=approximate)
    analysis = from_mocks(given, measurement, method, finished)
    if method.n_regions:
        notes.append(
            f"The {len(mocks)} resamples of {method.n_regions} regions count as "
            f"{analysis.estimate.n_mocks:g} mocks: seeded pseudo-mocks with their covariance."
        )
    return replace(analysis, notes=tuple(notes))
