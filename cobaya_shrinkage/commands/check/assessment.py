"""All the questions put to one covariance, and the files that report the answers."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from cobaya_shrinkage._version import __version__
from cobaya_shrinkage.analysis.analysis import Analysis
from cobaya_shrinkage.commands.check import bias, enough, error_bars, gaussianity, given, pulls
from cobaya_shrinkage.commands.check.paragraph import write_methods
from cobaya_shrinkage.commands.check.questions import Verdict, together
from cobaya_shrinkage.commands.check.subject import Subject
from cobaya_shrinkage.commands.shared.page import Findings
from cobaya_shrinkage.support.arrays import Array
from cobaya_shrinkage.support.files import write_whole

FILES = ("report.html", "methods.tex", "methods.bib", "check.json")
_ALWAYS = ("mock_mean_chi2", "mocks_are_gaussian", "mocks_are_independent", "equivalent_n_mocks")


def honesty(subject: Subject) -> Verdict:
    """Return the verdict on the error bars: their scatter, their coverage and the data's χ²."""
    own, scale = subject.unscaled(), subject.scale
    parts = [given.verdict(own) if own.corrected else error_bars.verdict(own)]
    if "scatter_ratios" in parts[0].numbers:
        # A model made of simulations has no intervals around a best fit: `recovery` tests its own.
        parts += [] if own.analysis.measurement.suite else [pulls.verdict(own)]
        parts += [pulls.data_verdict(subject, own.held_out)] if subject.run else []
    if scale != 1:
        advice = (
            f"The mocks are fitted at their own volume. That the data have {scale:g} times their "
            "variance (covariance_scale) is taken on trust."
        )
        parts.append(Verdict("error_bars", "", advice, passed=True))
    return together(*parts)


def _of_target(subject: Subject, target: Array) -> Verdict:
    """Test a target as if it were the covariance. Its parameters' ratios get keys of their own."""
    found = given.verdict(subject.unscaled().under(target))
    numbers = {key.replace("scatter_", "target_"): value for key, value in found.numbers.items()}
    del numbers["n_tested"]
    advice = "The estimate only leans on the target. The first question tests the errors in use."
    return replace(found, key="target", advice=advice, numbers=numbers)


def ask(subject: Subject, truth: Mapping[str, float]) -> list[Verdict]:
    """Ask the four questions, and a fifth of a `target` that the user gave."""
    verdicts = [honesty(subject), bias.verdict(subject, truth)]
    verdicts += [gaussianity.verdict(subject), enough.verdict(subject)]
    target = subject.recipe.request.target
    if subject.corrected is None and isinstance(target, np.ndarray):
        verdicts.append(_of_target(subject, target))
    return verdicts


@dataclass(frozen=True, eq=False)
class Assessment:
    """One covariance's verdicts, and what was checked. `options` describe its run, if any."""

    name: str
    verdicts: list[Verdict]
    analysis: Analysis
    n_parameters: int
    labels: Mapping[str, str] = field(default_factory=dict)
    truth: Mapping[str, float] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return "\n\n".join([self.name, *map(str, self.verdicts)])

    @property
    def numbers(self) -> dict[str, Any]:
        """Its entry in `check.json`."""
        numbers = {
            "version": __version__,
            "estimator": self.analysis.estimate.estimator,
            "likelihood_form": self.analysis.form(self.n_parameters).name,
            "covariance_scale": self.analysis.method.covariance_scale,
            "n_mocks": self.analysis.estimate.n_mocks,
            "n_bins": self.analysis.estimate.n_bins,
            "truth": self.truth,
            **dict.fromkeys(_ALWAYS),
            "verdicts": {v.key: {"answer": v.answer, "passed": v.passed} for v in self.verdicts},
        }
        for verdict in self.verdicts:
            numbers |= verdict.numbers
        # JSON has no NaN and no infinity.
        return json.loads(json.dumps(numbers), parse_constant=lambda _: None)


class CheckFindings(Findings[Assessment]):
    """What `check` or `validate` found; `print` shows it.

    Each likelihood has its `name` and its `verdicts`, whose `passed` is True, False, or None where
    the mocks cannot tell.
    """

    @property
    def numbers(self) -> dict[str, dict[str, Any]]:
        """The content of `check.json`."""
        return {section.name: section.numbers for section in self.sections}

    def write(self, folder: Path, jobs: int | None) -> None:
        """Write the `FILES` and the figures."""
        write_whole(folder / "check.json", json.dumps(self.numbers, indent=1) + "\n")
        write_methods(self.sections, folder)
        figures = {s.name: [f for v in s.verdicts for f in v.figures] for s in self.sections}
        self.write_page("check", figures, folder, jobs)
