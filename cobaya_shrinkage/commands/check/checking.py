"""Whether a run's error bars can be trusted, as its own mocks tell it."""

import os
from collections.abc import Mapping
from pathlib import Path

from cobaya import mpi
from threadpoolctl import threadpool_limits

from cobaya_shrinkage.commands.check import bias, enough, error_bars, gaussianity
from cobaya_shrinkage.commands.check.assessment import FILES, Assessment, CheckFindings
from cobaya_shrinkage.commands.check.pairs import stated_worth
from cobaya_shrinkage.commands.check.questions import QUESTIONS, Verdict
from cobaya_shrinkage.commands.check.subject import Subject
from cobaya_shrinkage.commands.shared.page import claim_report
from cobaya_shrinkage.commands.shared.run import Run, RunInput, open_run, term
from cobaya_shrinkage.commands.shared.wording import listed
from cobaya_shrinkage.likelihoods.base import ShrinkageLikelihood
from cobaya_shrinkage.likelihoods.presets import Boss
from cobaya_shrinkage.support import validation


def subject_of(run: Run, like: ShrinkageLikelihood) -> Subject:
    """Return a likelihood with the fit to its mocks' mean."""
    return Subject(like.analysis, like.n_counted, term(like), run.best_fit, run.map, run.derived)


def _verdicts(run: Run, subject: Subject, truth: Mapping[str, float]) -> list[Verdict]:
    trusted = run.is_trusted_at(subject.mean_fit)
    return [
        error_bars.verdict(subject),
        bias.verdict(subject, truth) if trusted else bias.BEYOND_THE_EMULATOR,
        gaussianity.verdict(subject),
        enough.verdict(subject),
    ]


def _without_mocks(like: ShrinkageLikelihood) -> list[Verdict]:
    finding = "The covariance was given with no mocks, so this was not tested."
    numbers = {"equivalent_n_mocks": stated_worth(like.estimate)}
    return [Verdict(key, finding, numbers=numbers) for key in QUESTIONS]


def check(
    run: RunInput,
    output: str | os.PathLike[str] | None = None,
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
    opened = open_run(run, packages_path, jobs)
    with_mocks = opened.with_mocks("test error bars")
    if output is not None:
        claim_report(Path(output), FILES, with_mocks, force)
    with threadpool_limits(1, "blas"):
        subjects = {like: subject_of(opened, like) for like in with_mocks}
        known = {name: None for subject in subjects.values() for name in subject.quantities}
        if unknown := [name for name in truth if name not in known]:
            raise ValueError(
                f"--truth names `{unknown[0]}`, but this run fits or derives only "
                f"{listed([*known])}. List a derived parameter under `params` first."
            )
        found = {like: _verdicts(opened, subject, truth) for like, subject in subjects.items()}
    sections, notes = [], opened.warnings
    for like in opened.likelihoods:
        name, verdicts = like.get_name(), found.get(like) or _without_mocks(like)
        options = {**like.record().origin["options"], "is_boss": isinstance(like, Boss)}
        sections.append(Assessment(name, verdicts, like.analysis, like.n_counted, truth, options))
    if len(sections) > 1:
        notes.append(
            "Each likelihood is fitted alone. A joint fit has a smaller σ for a bias to pass."
        )
    result = CheckFindings(sections, notes)
    if output is not None and mpi.is_main_process():
        result.write(Path(output), "".join(like.get_bibtex() for like in opened.likelihoods), jobs)
    return result
