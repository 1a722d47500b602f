"""From one likelihood's scores to its table and its verdict, and the table's CSV file."""

import csv
import io
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cobaya_shrinkage.commands.compare.contest import Contender, Contest, Results, Row, Scores
from cobaya_shrinkage.commands.compare.exact_grid import GridModel
from cobaya_shrinkage.commands.compare.recommendation import Recommendation
from cobaya_shrinkage.commands.shared.budget import equivalent_mocks
from cobaya_shrinkage.commands.shared.linearised import NOMINAL
from cobaya_shrinkage.estimators.table import ESTIMATORS, FORMS_FOR
from cobaya_shrinkage.support.arrays import Array
from cobaya_shrinkage.support.files import write_whole

_MOST_PARAMETERS = 4


def _spread(values: Sequence[float], measure: str, *parameter: str) -> Row:
    """Return the columns of a measure's median and its 16 to 84% range."""
    with np.errstate(invalid="ignore"):  # A t with few degrees of freedom has an infinite width.
        found = np.nan_to_num(np.percentile(values, [50, 16, 84]), nan=np.inf, posinf=np.inf)
    columns = ("_".join([measure, label, *parameter]) for label in ("median", "p16", "p84"))
    return dict(zip(columns, found.tolist(), strict=True))


def _coverage(contest: Contest, rates: list[Array], counts: list[int]) -> tuple[Array, Array]:
    """Return the pooled coverage and its sampling error."""
    pooled = np.average(rates, axis=0, weights=counts)
    tested = min(len(contest.request.mocks), sum(counts))
    variance = np.maximum(pooled * (1 - pooled), 1 / tested) / tested
    if contest.reference is not None and len(rates) > 1:
        # All sets are tested on the same mocks, so the scatter between sets comes on top.
        variance += np.var(rates, axis=0, ddof=1) / len(rates)
    return pooled, np.sqrt(variance)


def _measures(contest: Contest, n_mocks: int, scores: Scores, form: str) -> Row:
    """Return the numbers of one row."""
    (total, d), failed = contest.request.mocks.shape, len(scores["failure"])
    row: Row = {"n_sets": len(scores["diagnostics"]) + failed, "n_failed": failed}
    if scores["loss"]:
        row |= _spread(scores["loss"], "loss")
        if n_mocks < total:
            row["equivalent_n_mocks"] = equivalent_mocks(row["loss_median"], d, total)
    if scores["log_scores", form]:
        every = np.concatenate(scores["log_scores", form])
        row["log_score"] = float(every.mean())
        row["log_score_error"] = float(every.std() / math.sqrt(min(len(every), total)))
    marginals, rates = scores["marginals", form], scores["coverage", form]
    if rates:
        pooled, error = _coverage(contest, rates, scores["tested", form])
    for index, name in enumerate(contest.names):
        if marginals and contest.posterior and (exact := contest.posterior.reference):
            mean, sigma = exact.mean[index], exact.deviation[index]
            row |= _spread([one.kl[index] for one in marginals], "kl", name)
            row |= _spread([(one.mean[index] - mean) / sigma for one in marginals], "shift", name)
            row |= _spread([one.deviation[index] / sigma for one in marginals], "width", name)
        for level, label in enumerate(NOMINAL if rates else ()):
            row[f"coverage{label}_{name}"] = float(pooled[level, index])
            row[f"coverage{label}_error_{name}"] = float(error[level, index])
    return row


def _table(contest: Contest, n_mocks: int, results: Mapping[Contender, Scores]) -> Iterator[Row]:
    """Yield a row for each estimator, target and form that applies to sets of this size."""
    for contender, scores in results.items():
        for form in FORMS_FOR[ESTIMATORS[contender.estimator].noise]:
            if scores["tested", form] or (scores["failure"] and not scores["diagnostics"]):
                heading = contender._asdict() | {"likelihood_form": form, "n_mocks": n_mocks}
                yield heading | _measures(contest, n_mocks, scores, form)


class Standings:
    """One likelihood's comparison: its results, the sizes in its table, and the verdict."""

    def __init__(self, name: str, contest: Contest, results: Results, sizes: list[int]) -> None:
        self.name, self.contest, self.results, self.sizes = name, contest, results, sizes
        self.tables = {n: [*_table(contest, n, results[n])] for n in sizes}
        self.rows = [row for rows in self.tables.values() for row in rows]
        self.verdict = Recommendation(contest, sizes[0], results[sizes[0]], self.tables[sizes[0]])
        self.shown = contest.names[:_MOST_PARAMETERS]
        # Whether the posteriors come from an exact grid, and not from a linearised model.
        self.on_grid = isinstance(contest.posterior, GridModel)

    def __str__(self) -> str:
        return f"{self.name}: {self.verdict.sentences}\n\n{self.verdict.yaml}"

    def having(self, n_mocks: int, key: str) -> dict[Contender, list[Any]]:
        """Return the values of a measure or a diagnostic at this size, for those that have it."""
        found = {
            one: scores[key] or [chosen[key] for chosen in scores["diagnostics"] if key in chosen]
            for one, scores in self.results.get(n_mocks, {}).items()
        }
        return {one: values for one, values in found.items() if values}

    def failures(self) -> Iterator[str]:
        """Yield a line for each estimator that failed, with the first cause."""
        for n in self.sizes:
            for one, causes in self.having(n, "failure").items():
                tried = len(causes) + len(self.results[n][one]["diagnostics"])
                count = f"{len(causes)} of {tried} sets of {n}"
                yield f"{one.in_words()} failed on {count}. First cause: {causes[0]}"


def _cell(value: Any) -> Any:
    """Keep text from being taken for a formula by a spreadsheet."""
    if isinstance(value, str):
        return "'" + value if value.lstrip().startswith(("=", "+", "-", "@")) else value
    return f"{value:.6g}" if isinstance(value, float) else value


def write_csv(rows: list[Row], names: Iterable[str], path: Path) -> None:
    """Write the table. A measure that does not apply is an empty cell."""
    always = [f"{measure}_{name}" for name in names for measure in ("kl_median", "coverage68")]
    columns = list(dict.fromkeys([*(key for row in rows for key in row), "loss_median", *always]))
    writer = csv.DictWriter(text := io.StringIO(), columns)
    writer.writeheader()
    writer.writerows({key: _cell(value) for key, value in row.items()} for row in rows)
    write_whole(path, text.getvalue())
