"""From the trials' scores to the table, and its CSV file."""

import csv
import io
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import ndtr

from cobaya_shrinkage.commands.compare.contest import Contender, Contest, Score
from cobaya_shrinkage.commands.shared.budget import equivalent_mocks
from cobaya_shrinkage.commands.shared.trials import Trial
from cobaya_shrinkage.estimators.table import ESTIMATORS, FORMS_FOR
from cobaya_shrinkage.support.arrays import Array
from cobaya_shrinkage.support.files import write_whole

NOMINAL = 2 * ndtr(np.array([1, 2])) - 1
Row = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Results:
    """Every trial of one likelihood's contest, with what each contender scored."""

    contest: Contest
    names: list[str]
    trials: list[Trial]
    scores: list[dict[Contender, Score | str]]

    def outcomes(self, n_mocks: int, contender: Contender) -> list[tuple[Trial, Score | str]]:
        """Return the trials of this size that the contender ran, with its score or its failure."""
        pairs = zip(self.trials, self.scores, strict=True)
        return [(t, by[contender]) for t, by in pairs if t.n_mocks == n_mocks and contender in by]

    def successes(self, n_mocks: int, contender: Contender) -> list[Score]:
        """Return the contender's scores at this size."""
        return [score for _, score in self.outcomes(n_mocks, contender) if isinstance(score, Score)]


def _spread(row: Row, measure: str, values: Sequence[float], parameter: str = "") -> None:
    with np.errstate(invalid="ignore"):  # A t with few degrees of freedom has an infinite width.
        low, median, high = np.nan_to_num(
            np.percentile(values, [16, 50, 84]), nan=np.inf, posinf=np.inf
        )
    for label, value in (("median", median), ("p16", low), ("p84", high)):
        row["_".join(filter(None, (measure, label, parameter)))] = float(value)


def _coverage(results: Results, rates: Array, counts: Sequence[int]) -> tuple[Array, Array]:
    """Return the pooled coverage and its sampling error."""
    pooled = np.average(rates, axis=0, weights=counts)
    tested = min(len(results.contest.request.mocks), sum(counts))
    variance = np.maximum(pooled * (1 - pooled), 1 / tested) / tested
    if results.contest.reference is not None and len(rates) > 1:
        # All sets are tested on the same mocks, so the scatter between sets comes on top.
        variance += np.var(rates, axis=0, ddof=1) / len(rates)
    return pooled, np.sqrt(variance)


def _row(results: Results, n_mocks: int, contender: Contender, form: str) -> Row | None:
    outcomes = results.outcomes(n_mocks, contender)
    passed = [(trial, score) for trial, score in outcomes if isinstance(score, Score)]
    scored = [(trial, score.forms[form]) for trial, score in passed if form in score.forms]
    if not outcomes or (passed and not scored):
        return None
    row: Row = {
        "estimator": contender.estimator,
        "target": contender.target,
        "approximate_mocks": contender.approximate,
        "likelihood_form": form,
        "n_mocks": n_mocks,
        "n_sets": len(outcomes),
        "n_failed": len(outcomes) - len(passed),
    }
    contest = results.contest
    if contest.reference and (losses := [s.loss for _, s in passed if s.loss is not None]):
        _spread(row, "loss", losses)
        total, d = contest.request.mocks.shape
        if n_mocks < total:
            row["equivalent_n_mocks"] = equivalent_mocks(row["loss_median"], d, total)
    if logs := [score.log_scores for _, score in scored if score.log_scores is not None]:
        every = np.concatenate(logs)
        row["log_score"] = float(every.mean())
        row["log_score_error"] = float(
            every.std() / math.sqrt(min(len(every), len(contest.request.mocks)))
        )
    marginals = [score.marginals for _, score in scored if score.marginals]
    covered = [
        (score.coverage, len(trial.test)) for trial, score in scored if score.coverage is not None
    ]
    if covered:
        pooled, error = _coverage(
            results, np.array([rate for rate, _ in covered]), [n for _, n in covered]
        )
    for index, name in enumerate(results.names):
        if marginals and contest.posterior and (exact := contest.posterior.reference):
            mean, deviation = exact.mean[index], exact.deviation[index]
            _spread(row, "kl", [one.kl[index] for one in marginals], name)
            _spread(row, "shift", [(one.mean[index] - mean) / deviation for one in marginals], name)
            _spread(row, "width", [one.deviation[index] / deviation for one in marginals], name)
        for level, label in enumerate(("68", "95") if covered else ()):
            row[f"coverage{label}_{name}"] = float(pooled[level, index])
            row[f"coverage{label}_error_{name}"] = float(error[level, index])
    return row


def table(results: Results, sizes: Iterable[int]) -> list[Row]:
    """Return a row for each size, estimator, target and form that applies."""
    rows = (
        _row(results, n_mocks, contender, form)
        for n_mocks in sizes
        for contender in results.contest.contenders
        for form in FORMS_FOR[ESTIMATORS[contender.estimator].noise]
    )
    return [row for row in rows if row is not None]


def _cell(value: Any) -> Any:
    """Keep text from being taken for a formula by a spreadsheet."""
    if isinstance(value, str):
        return "'" + value if value.lstrip().startswith(("=", "+", "-", "@")) else value
    return f"{value:.6g}" if isinstance(value, float) else value


def write_csv(rows: list[Row], names: Iterable[str], path: Path) -> None:
    """Write the table. A measure that does not apply is an empty cell."""
    always = [
        "loss_median",
        *(f"{m}_{name}" for name in names for m in ("kl_median", "coverage68")),
    ]
    columns = list(dict.fromkeys([*(key for row in rows for key in row), *always]))
    writer = csv.DictWriter(text := io.StringIO(), columns)
    writer.writeheader()
    writer.writerows({key: _cell(value) for key, value in row.items()} for row in rows)
    write_whole(path, text.getvalue())
