"""A referee's questions, and the form of an answer."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from cobaya_shrinkage.commands.shared.plots import Plot
from cobaya_shrinkage.commands.shared.wording import listed

QUESTIONS = {
    "error_bars": "Are the error bars honest?",
    "bias": "Is the model biased?",
    "gaussianity": "Are the mocks Gaussian and independent?",
    "enough_mocks": "Are there enough mocks?",
    "target": "Would the target alone give honest error bars?",
    "recovery": "Are the parameters of left-out simulations recovered?",
}
# The chance that noise alone fails a question, shared among its tests. It is well under 5%,
# since real mocks are never quite Gaussian, and a page asks four questions.
FALSE_ALARMS = 0.01


@dataclass(frozen=True, eq=False)
class Verdict:
    """The answer to one question. Until a test decides it, the mocks cannot tell.

    Attributes
    ----------
    key : str
        The question's, in `QUESTIONS` and in `check.json`.
    finding, advice : str
        What was measured, with its error; and what it means, and what to do.
    answer, passed : str, and bool or None
        None where the mocks cannot tell.
    numbers : mapping
        The entries of `check.json`.
    figures : sequence of Plot
    tables : sequence of list of dict
        Each is rows of text, by column.
    """

    key: str
    finding: str
    advice: str = ""
    answer: str = "Cannot tell"
    passed: bool | None = None
    numbers: Mapping[str, Any] = field(default_factory=dict)
    figures: Sequence[Plot] = ()
    tables: Sequence[list[dict[str, str]]] = ()

    @property
    def question(self) -> str:
        """What was asked."""
        return QUESTIONS[self.key]

    def __str__(self) -> str:
        lines = [f"{self.question} {self.answer}.", *self.finding.splitlines(), self.advice]
        return "\n  ".join(filter(None, lines))


def together(*parts: Verdict) -> Verdict:
    """Join the tests of one question. It fails if any does, and passes only if all do."""
    worst = min(parts, key=lambda part: [False, None, True].index(part.passed))
    faults = {part.answer.removeprefix("No: "): None for part in parts if part.passed is False}
    return Verdict(
        worst.key,
        "\n".join(part.finding for part in parts if part.finding),
        " ".join(dict.fromkeys(part.advice.strip() for part in parts if part.advice)),
        f"No: {listed([*faults])}" if faults else worst.answer,
        worst.passed,
        ChainMap(*(dict(part.numbers) for part in parts)),
        [figure for part in parts for figure in part.figures],
        [table for part in parts for table in part.tables],
    )
