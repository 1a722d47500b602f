"""A referee's four questions, and the form of an answer."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from cobaya_shrinkage.commands.shared.plots import Plot

QUESTIONS = {
    "error_bars": "Are the error bars honest?",
    "bias": "Is the model biased?",
    "gaussianity": "Are the mocks Gaussian and independent?",
    "enough_mocks": "Are there enough mocks?",
}
# The chance that noise alone fails a question, shared among its tests. It is well under 5%,
# since real mocks are never quite Gaussian, and a page asks four questions.
FALSE_ALARMS = 0.02
MOST_SHOWN = 5


@dataclass(frozen=True, eq=False)
class Verdict:
    """The answer to one question. Until a test decides it, the mocks cannot tell.

    Attributes
    ----------
    key : str
        The question's, in `QUESTIONS` and in `check.json`.
    finding : str
        What was measured, with its error.
    advice : str
        What it means, and what to do.
    answer, passed : str, and bool or None
        None where the mocks cannot tell.
    numbers : mapping
        The entries of `check.json`.
    figure : Plot or None
    table : list of dict
        Rows of text, by column.
    """

    key: str
    finding: str
    advice: str = ""
    answer: str = "Cannot tell"
    passed: bool | None = None
    numbers: Mapping[str, Any] = field(default_factory=dict)
    figure: Plot | None = None
    table: list[dict[str, str]] = field(default_factory=list)

    @property
    def question(self) -> str:
        """What was asked."""
        return QUESTIONS[self.key]

    def __str__(self) -> str:
        return f"{self.question} {self.answer}.\n  {self.finding} {self.advice}".rstrip()
