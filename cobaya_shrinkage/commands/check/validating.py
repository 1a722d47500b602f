"""`cobaya-shrinkage validate`: `check`'s questions with no YAML, and directions for a model."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from cobaya_shrinkage.analysis.analysis import Analysis, analyse
from cobaya_shrinkage.analysis.best_fit import Term
from cobaya_shrinkage.analysis.estimation import analyse_arrays
from cobaya_shrinkage.commands.check.assessment import FILES, Assessment, CheckFindings, ask
from cobaya_shrinkage.commands.check.subject import Subject
from cobaya_shrinkage.commands.estimate import read_files
from cobaya_shrinkage.commands.shared.page import Output, claim_report
from cobaya_shrinkage.estimators.intake import real_array
from cobaya_shrinkage.estimators.method import Method
from cobaya_shrinkage.estimators.targets import TARGETS
from cobaya_shrinkage.forms.density import LinearPrior
from cobaya_shrinkage.measurement.opening import Inputs
from cobaya_shrinkage.measurement.options import AnyFiles
from cobaya_shrinkage.support import validation
from cobaya_shrinkage.theories.parallel import spread

_NAME = "mocks"
_REPLACED = "they replace the covariance"  # A note of the reader's, which is not true here.
# The priors are this many errors wide: they leave each fit free, and degenerate ones solvable.
_WIDE = 1e5


def subject_of(analysis: Analysis, names: Sequence[str] | None, jobs: int | None) -> Subject:
    """Return the estimate with a linear model along its directions, or else along the mean."""
    assert analysis.request is not None
    fit, rows, mean = analysis.estimate, analysis.request.directions, analysis.request.mocks.mean(0)
    known = [f"parameter {place + 1}" for place in range(0 if rows is None else len(rows))]
    if names is not None and len({*validation.each("names", names, validation.text)}) != len(known):
        raise ValueError(f"`names` must name each of the {len(known)} directions once: {names}.")
    if rows is None:  # Mocks that were given less their mean get an offset.
        rows = np.where(np.abs(mean) > 1e-6 * fit.errors, mean, fit.errors)[None]
    lengths = np.linalg.norm(rows @ fit.whitener.T, axis=1)
    widths = zip(names or known or ["an overall factor"], lengths, strict=True)
    priors = {name: LinearPrior(0, _WIDE / (length or 1)) for name, length in widths}
    form, model = analysis.form(len(rows)), np.vstack([mean, rows])
    term = Term(_NAME, mean, fit.covariance, form, lambda _: model, priors)
    return Subject(analysis, len(rows), term, partial(spread, jobs=jobs))


def _validate(
    analysed: Callable[..., Analysis],
    covariance: Any,
    output: Output,
    names: Sequence[str] | None,
    jobs: int | None,
    force: bool,
    **options: Any,
) -> CheckFindings:
    """Correct the matrix as a target, and then test it as it came."""
    claim_report(output, FILES, [_NAME], force)
    jobs = None if jobs is None else validation.integer("jobs", jobs, 1)
    # The verdict says what `estimate` would stop at.
    options["allow"] = (*Method(allow=options.get("allow", ())).allow, "unknown_directions")
    word = "`target`" if covariance is None else "`covariance`"
    if isinstance(covariance, str) and covariance in TARGETS:
        raise ValueError(f"`covariance` must be a matrix. {covariance!r} names a `target`.")
    if covariance is not None and options.setdefault("target", covariance) is not covariance:
        raise ValueError("`covariance` is the corrected matrix's target too. Leave out `target`.")
    try:
        analysis = analysed(**options)
    except ValueError as error:
        raise ValueError(str(error).replace("`target`", word)) from None
    with threadpool_limits(1, "blas"):
        subject = subject_of(analysis, names, jobs)
        if covariance is not None:
            subject = subject.under(np.asarray(subject.recipe.request.target))
        section = Assessment(_NAME, ask(subject, {}), subject.analysis, subject.n_parameters)
    said = *analysis.measurement.notes, *analysis.measurement.warnings, *analysis.warnings
    notes = [note.replace("`target`", word) for note in said if _REPLACED not in note]
    return CheckFindings([section], notes).written(output, jobs)


def validate_files(covariance: str | None, **options: Any) -> CheckFindings:
    """Test the covariance in a file, or in the data's, or else the estimate of these options."""
    files = AnyFiles(path=options.get("path"), data=options.get("data"))
    held = {} if covariance or "target" in options else Inputs(files).carried
    # A matrix that we wrote may come from these very mocks, which would flatter it.
    if "covariance" in held and not getattr(held["covariance"], "facts", {}).get("corrected"):
        covariance = options["data"]
    return _validate(lambda **given: analyse(*read_files(given)), covariance, **options)


def validate(
    mocks: ArrayLike,
    covariance: ArrayLike | None = None,
    output: Output = None,
    *,
    names: Sequence[str] | None = None,
    jobs: int | None = None,
    force: bool = False,
    **options: Any,
) -> CheckFindings:
    """Test a covariance against mocks, with no YAML and no model.

    Parameters
    ----------
    mocks : array_like, shape (n, d)
    covariance : array_like of shape (d, d), optional
        The matrix to test, which must not come from these mocks. Without it, `estimate`'s own is
        tested on held-out mocks.
    output, jobs, force
        As in `check`.
    names : sequence of str, optional
        Of the parameters along `directions`, and then along the differences of `models`.
    **options
        Those of `estimate`: with `bins` each block is tested, and with `directions` or `models`
        each parameter. Also `covariance_scale`, the data's variance over a mock's.

    Returns
    -------
    CheckFindings
    """
    matrix = None if covariance is None else real_array("covariance", covariance)
    return _validate(analyse_arrays, matrix, output, names, jobs, force, mocks=mocks, **options)
