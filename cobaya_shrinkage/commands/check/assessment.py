"""The verdicts on each likelihood, and the files that report them."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cobaya_shrinkage._version import __version__
from cobaya_shrinkage.analysis.analysis import Analysis
from cobaya_shrinkage.commands.check.paragraph import write_methods
from cobaya_shrinkage.commands.check.questions import Verdict
from cobaya_shrinkage.commands.shared.page import Findings
from cobaya_shrinkage.support.files import write_whole

FILES = ("report.html", "methods.tex", "methods.bib", "check.json")
_ALWAYS = ("mock_mean_chi2", "mocks_are_gaussian", "mocks_are_independent", "equivalent_n_mocks")


@dataclass(frozen=True, eq=False)
class Assessment:
    """One likelihood's four verdicts, and what was checked. `options` describe its model."""

    name: str
    verdicts: list[Verdict]
    analysis: Analysis
    n_parameters: int
    truth: Mapping[str, float]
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
    """What `check` found; `print` shows it.

    Each likelihood has its `name` and four `verdicts`, whose `passed` is True, False, or None where
    the mocks cannot tell.
    """

    @property
    def numbers(self) -> dict[str, dict[str, Any]]:
        """The content of `check.json`."""
        return {section.name: section.numbers for section in self.sections}

    def write(self, folder: Path, bibtex: str, jobs: int | None) -> None:
        """Write the `FILES` and the figures. `bibtex` holds all that may be cited."""
        write_whole(folder / "check.json", json.dumps(self.numbers, indent=1) + "\n")
        write_methods(self.sections, bibtex, folder)
        figures = {s.name: [v.figure for v in s.verdicts if v.figure] for s in self.sections}
        self.write_page("check", figures, folder, jobs)
