"""Whether a run's error bars can be trusted, as its own mocks tell it."""

from collections.abc import Mapping
from dataclasses import replace

from threadpoolctl import threadpool_limits

from cobaya_shrinkage.analysis.analysis import analyse
from cobaya_shrinkage.commands.check import recovery
from cobaya_shrinkage.commands.check.assessment import FILES, Assessment, CheckFindings, ask
from cobaya_shrinkage.commands.check.pairs import stated_worth
from cobaya_shrinkage.commands.check.questions import QUESTIONS, Verdict
from cobaya_shrinkage.commands.check.subject import Subject
from cobaya_shrinkage.commands.shared.page import Output, claim_report
from cobaya_shrinkage.commands.shared.run import Run, RunInput, open_run, term
from cobaya_shrinkage.commands.shared.wording import listed
from cobaya_shrinkage.estimators.method import Method
from cobaya_shrinkage.likelihoods.base import ShrinkageLikelihood
from cobaya_shrinkage.support import validation


def subject_of(run: Run, like: ShrinkageLikelihood) -> Subject:
    """Return a likelihood with the fit to its mocks' mean, which may be those set `aside`."""
    analysis, corrected = like.analysis, None
    if options := run.aside.get(like.get_name()):
        found = like.reread(options | {"covariance": None, "covariance_n_mocks": None})
        matrix, scale = like.estimate.corrected_covariance, analysis.method.covariance_scale
        method = Method(target="given.npy", allow=analysis.method.allow)
        own = analyse(replace(found, target=matrix / scale), method, like.around)
        measurement = replace(analysis.measurement, mock_ids=found.mock_ids)
        analysis = replace(analysis, measurement=measurement, request=own.request)
        corrected, like.warnings = own.estimate, [*like.warnings, *found.warnings, *own.warnings]
    return Subject(analysis, like.n_counted, term(like), run.map, run, corrected)


def _untested(like: ShrinkageLikelihood) -> list[Verdict]:
    finding = "The covariance was given with no mocks, so this was not tested."
    numbers = {"equivalent_n_mocks": stated_worth(like.estimate)}
    return [Verdict(key, finding, numbers=numbers) for key in [*QUESTIONS][:4]]


def check(
    run: RunInput,
    output: Output = None,
    truth: Mapping[str, float] | None = None,
    *,
    jobs: int | None = None,
    force: bool = False,
    packages_path: str | None = None,
) -> CheckFindings:
    """Test a run's error bars, its model and its mocks, on the mocks that it uses.

    Parameters
    ----------
    run : path or mapping
        The YAML that `cobaya-run` reads, or the same as a dictionary.
    output : path, optional
        The folder for `report.html`, `methods.tex`, `methods.bib`, `check.json` and the figures.
    truth : mapping, optional
        The values in the mocks of some fitted or derived parameters, to test for a bias.
    jobs : int, optional
        The number of processes; by default one a core. Under MPI, the ranks share the work.
    force : bool
        Whether to overwrite an earlier report.
    packages_path : str, optional
        Cobaya's packages path, in place of the run's.

    Returns
    -------
    CheckFindings
    """
    if not isinstance(truth, Mapping | None):
        raise ValueError(f"`truth` must map names to values, such as {{'f': 0.72}}, not {truth!r}.")
    truth = {name: validation.number(f"truth: {name}", v) for name, v in (truth or {}).items()}
    opened = open_run(run, packages_path, jobs, set_aside=True)
    with_mocks = opened.with_mocks("test error bars")
    claim_report(output, FILES, with_mocks, force)
    with threadpool_limits(1, "blas"):
        subjects = {like: subject_of(opened, like) for like in with_mocks}
        known = {name: None for subject in subjects.values() for name in subject.quantities}
        if unknown := [name for name in truth if name not in known]:
            raise ValueError(
                f"--truth names `{unknown[0]}`, but this run fits or derives only "
                f"{listed([*known])}. List a derived parameter under `params` first."
            )
        found = {like: ask(subject, truth) for like, subject in subjects.items()}
    sections, notes = [], opened.warnings
    for like in opened.likelihoods:
        name, verdicts = like.get_name(), found.get(like) or _untested(like)
        if like.measurement.suite:
            verdicts.append(recovery.verdict(like.simulated, opened.map))
        options = like.record().origin["options"] | opened.aside.get(name, {})
        options["boss"] = getattr(like, "_sample", "")
        checked = like.analysis, like.n_counted, opened.labels, truth, options
        sections.append(Assessment(name, verdicts, *checked))
    if len(sections) > 1:
        notes.append(
            "Each likelihood is fitted alone. A joint fit has a smaller σ for a bias to pass."
        )
    return CheckFindings(sections, notes).written(output, jobs)
