"""Whether a run's error bars can be trusted, as its own mocks tell it."""

import json
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from cobaya import mpi
from threadpoolctl import threadpool_limits

from cobaya_shrinkage import __version__
from cobaya_shrinkage.commands.check import bias, enough, error_bars, gaussianity, methods
from cobaya_shrinkage.commands.check.subject import Subject, Verdict, listed
from cobaya_shrinkage.commands.outputs import claim
from cobaya_shrinkage.commands.shared.page import write_page
from cobaya_shrinkage.commands.shared.refits import Mapper
from cobaya_shrinkage.commands.shared.run import Run, Source, open_run, term
from cobaya_shrinkage.likelihoods.base import ShrinkageLikelihood
from cobaya_shrinkage.likelihoods.parallel import spread
from cobaya_shrinkage.support import validation
from cobaya_shrinkage.support.files import write_whole

_FILES = ("report.html", "methods.tex", "methods.bib", "check.json")
_QUESTIONS = {
    "error_bars": error_bars.QUESTION,
    "bias": bias.QUESTION,
    "gaussianity": gaussianity.QUESTION,
    "enough_mocks": enough.QUESTION,
}
_ALWAYS = ("mock_mean_chi2", "mocks_are_gaussian", "mocks_are_independent", "equivalent_n_mocks")


@dataclass(frozen=True, eq=False)
class Section:
    """One likelihood's four verdicts, and what was checked: as lines of its log, and for JSON."""

    name: str
    verdicts: list[Verdict]
    description: list[str]
    setting: Mapping[str, Any]

    @property
    def numbers(self) -> dict[str, Any]:
        """Its entry in `check.json`."""
        numbers: dict[str, Any] = {**self.setting, **dict.fromkeys(_ALWAYS)}
        numbers["verdicts"] = {
            key: {"answer": verdict.answer, "passed": verdict.passed}
            for key, verdict in zip(_QUESTIONS, self.verdicts, strict=True)
        }
        for verdict in self.verdicts:
            numbers |= verdict.numbers
        return {
            key: None if isinstance(value, float) and not math.isfinite(value) else value
            for key, value in numbers.items()
        }


@dataclass(frozen=True, eq=False)
class Check:
    """What `check` found; `print` shows it.

    Attributes
    ----------
    sections : list of Section
        One for each likelihood. Each has its `name` and four `verdicts`, whose `passed` is True,
        False, or None where the mocks cannot tell.
    notes : list of str
        What was left out, and the run's warnings.
    """

    sections: list[Section]
    notes: list[str]

    @property
    def numbers(self) -> dict[str, dict[str, Any]]:
        """The content of `check.json`."""
        return {section.name: section.numbers for section in self.sections}

    def __str__(self) -> str:
        blocks = []
        for section in self.sections:
            blocks.append(section.name)
            blocks += [
                f"{one.question} {one.answer}.\n  {one.finding} {one.advice}".rstrip()
                for one in section.verdicts
            ]
        return "\n\n".join([*blocks, *(f"Note: {note}" for note in self.notes)])


def subject_of(run: Run, like: ShrinkageLikelihood) -> Subject:
    """Return a likelihood with the fit to its mocks' mean."""
    return Subject.of(like.analysis, like.n_counted, term(like), lambda one: run.best_fit([one]))


def _checked_truth(truth: Any) -> dict[str, float]:
    if not isinstance(truth, Mapping | None):
        raise ValueError(f"`truth` must map names to values, such as {{'f': 0.72}}, not {truth!r}.")
    return {name: validation.number(f"truth: {name}", v) for name, v in (truth or {}).items()}


def _verdicts(
    run: Run, subject: Subject, derived: bias.Quantities, truth: Mapping[str, float], mapper: Mapper
) -> list[Verdict]:
    biased = bias.verdict(subject, derived, truth)
    return [
        error_bars.verdict(subject, mapper),
        biased if run.is_trusted_at(subject.mean_fit) else bias.BEYOND_THE_EMULATOR,
        gaussianity.verdict(subject),
        enough.verdict(subject, mapper),
    ]


def _without_mocks(like: ShrinkageLikelihood) -> list[Verdict]:
    finding = "The covariance was given with no mocks, so this was not tested."
    estimate = like.estimate
    stated = estimate.diagnostics.get("equivalent_n_mocks")
    numbers = {
        "equivalent_n_mocks": [estimate.n_mocks] * 2 if estimate.noise == "wishart" else stated
    }
    return [Verdict(one, "Cannot tell", None, finding, "", numbers) for one in _QUESTIONS.values()]


def _setting(like: ShrinkageLikelihood, truth: Mapping[str, float]) -> dict[str, Any]:
    return {
        "version": __version__,
        "estimator": like.estimate.estimator,
        "likelihood_form": like.analysis.form(like.n_counted).name,
        "covariance_scale": like.analysis.method.covariance_scale,
        "n_mocks": like.estimate.n_mocks,
        "n_bins": like.estimate.n_bins,
        "truth": dict(truth),
    }


def _write(result: Check, run: Run, folder: Path, jobs: int | None) -> None:
    text = json.dumps(result.numbers, indent=1, allow_nan=False)
    write_whole(folder / "check.json", text + "\n")
    methods.write(dict(zip(run.likelihoods, result.numbers.values(), strict=True)), folder)
    figures = {s.name: [one.figure for one in s.verdicts if one.figure] for s in result.sections}
    write_page("check", figures, folder, jobs, sections=result.sections, notes=result.notes)


def check(
    run: Source,
    output: str | os.PathLike[str] | None = None,
    truth: Mapping[str, float] | None = None,
    *,
    jobs: int | None = None,
    force: bool = False,
    packages_path: str | None = None,
) -> Check:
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
    Check
    """
    truth = _checked_truth(truth)
    if jobs is not None:
        validation.integer("jobs", jobs, 1)
    opened = open_run(run, packages_path)
    with_mocks = opened.with_mocks("test error bars")
    if output is not None:
        mpi.from_root(claim)([Path(output, name) for name in _FILES], force)
    with threadpool_limits(1, "blas"):
        subjects = {like: subject_of(opened, like) for like in with_mocks}
        derived = {like: opened.derived(one.mean_fit) for like, one in subjects.items()}
        known = [n for like, one in subjects.items() for n in (*one.mean_fit.names, *derived[like])]
        if unknown := [name for name in truth if name not in known]:
            raise ValueError(
                f"--truth names `{unknown[0]}`, but this run fits or derives only "
                f"{listed([*dict.fromkeys(known)])}. List a derived parameter under `params` first."
            )
        mapper = partial(spread, jobs=jobs)
        sections = [
            Section(
                like.get_name(),
                _verdicts(opened, subjects[like], derived[like], truth, mapper)
                if like in subjects
                else _without_mocks(like),
                like.analysis.describe(like.n_counted),
                _setting(like, truth),
            )
            for like in opened.likelihoods
        ]
    notes = opened.warnings
    if len(sections) > 1:
        notes.append(
            "Each likelihood is fitted alone. A joint fit has a smaller σ for a bias to pass."
        )
    result = Check(sections, notes)
    if output is not None and mpi.is_main_process():
        _write(result, opened, Path(output), jobs)
    return result
