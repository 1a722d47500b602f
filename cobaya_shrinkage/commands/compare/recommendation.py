"""From the table to a recommendation."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from cobaya.yaml import yaml_dump

from cobaya_shrinkage.commands.compare.contest import Contender, Contest, Row, Scores
from cobaya_shrinkage.commands.shared.linearised import NOMINAL
from cobaya_shrinkage.commands.shared.wording import roughly, span
from cobaya_shrinkage.estimators.table import DEFAULT_ESTIMATOR

_LEADING = 4


def _ranking(
    results: Mapping[Contender, Scores], by_loss: bool
) -> list[tuple[Contender, float, float]]:
    """Rank the matrices, by paired differences. One that fails on any set is not ranked."""
    costs = {
        one: np.array(scores["loss"]) if by_loss else -np.hstack(scores["log_scores", "gaussian"])
        for one, scores in results.items()
        if len(scores["tested", "gaussian"]) == len(scores["set"])
    }
    centre = np.median if by_loss else np.mean
    order = sorted(costs, key=lambda contender: float(centre(costs[contender])))
    ranking = []
    for contender in order:
        cost, best = costs[contender], costs[order[0]]
        gap = float(centre(cost) - centre(best))
        scatter = np.std(cost - best)
        if by_loss and best.all():  # Losses are skewed, so theirs is taken in the logarithm.
            scatter = np.std(np.log(cost / best)) * centre(best)
        ranking.append((contender, gap, float(scatter / math.sqrt(max(len(cost) - 1, 1)))))
    return ranking


def _miscoverage(row: Row, names: Sequence[str]) -> tuple[float, float]:
    gaps = [abs(row.get(f"coverage68_{name}", NOMINAL["68"]) - NOMINAL["68"]) for name in names]
    return float(np.mean(gaps)), max(row.get(f"coverage68_error_{name}", 0) for name in names)


def _form_row(rows: list[Row], names: Sequence[str]) -> Row:
    """Return the first of one matrix's rows, its default form, unless another covers better."""
    closest = min(rows, key=lambda row: _miscoverage(row, names))
    gap, error = _miscoverage(rows[0], names)
    return closest if gap - _miscoverage(closest, names)[0] > 2 * error else rows[0]


def _evidence(row: Row, names: Sequence[str], total: int) -> str:
    """Return the sentence that backs the choice."""
    parts = []
    if "loss_median" in row:
        parts.append(f"its median loss is {row['loss_median']:.2f}")
        if needed := row.get("equivalent_n_mocks"):
            count = f"over {total}" if needed > total else f"about {roughly(needed)}"
            parts[0] += f" (the sample covariance needs {count} mocks for that)"
    else:
        parts.append("with too few mocks for a reference, it was judged on held-out mocks")
    if rates := [row[key] for name in names if (key := f"coverage68_{name}") in row]:
        error = _miscoverage(row, names)[1]
        parts.append(f"its 68% intervals hold the truth {span(rates)} of the time (±{error:.0%})")
    return "; ".join(parts).capitalize() + "."


def _standing(choice: Contender, tied: Sequence[Contender]) -> str:
    """Return what the mocks decided, and the reason for the choice where they did not."""
    if not tied:
        return "No other estimator that was ranked comes close."
    tie = f"It is a tie: it cannot be told apart from {' or '.join(t.in_words() for t in tied)}."
    if choice.estimator != DEFAULT_ESTIMATOR:
        return f"{tie} It is named only because its score is the best."
    return (
        f"{tie} The default is then recommended, not for its score, but because it alone "
        "calibrates its error bars on held-out mocks."
    )


def _gain(results: Mapping[Contender, Scores], by_loss: bool, estimator: str) -> str:
    """Return what the approximate mocks gain for an estimator, against its best without them."""
    own = {one: scores for one, scores in results.items() if one.estimator == estimator}
    ranking = _ranking(own, by_loss)
    ahead = ranking[0][0].approximate_mocks
    for one, gap, error in ranking:
        if one.approximate_mocks != ahead:
            change = "lower" if ahead == by_loss else "raise"
            amount = f"its {'loss' if by_loss else 'log score'} by {gap:.2f} ± {error:.2f}"
            return f"For {estimator}, the approximate mocks {change} {amount}."
    return ""


class Recommendation:
    """The best matrix and its form, for one size. A tie that the default is in goes to it.

    Attributes
    ----------
    choice : Contender
    row : dict
        The table's row of the recommended estimator, target and form.
    ranking : list of (Contender, float, float)
        Best first: how far each is behind the best, with the error of that gap. The gap is in
        loss where there is a reference, and else in held-out log score.
    tied : list of Contender
        The others that cannot be told apart from the choice.
    leading_rows : list of dict
        The rows of the best few, best first, each under its recommended form.
    sentences : str
    yaml : str
        The lines to paste under the likelihood.
    """

    def __init__(
        self, contest: Contest, n_mocks: int, results: Mapping[Contender, Scores], rows: list[Row]
    ) -> None:
        by_loss = contest.reference is not None
        self.ranking = _ranking(results, by_loss)
        if not self.ranking:
            raise ValueError(f"No estimator works on every set of {n_mocks} mocks. Use more mocks.")
        leaders = [one for one, gap, error in self.ranking if gap <= 2 * error]
        choice = next((one for one in leaders if one.estimator == DEFAULT_ESTIMATOR), leaders[0])
        self.choice, self.tied = choice, [one for one in leaders if one != choice]
        shown = {
            one: _form_row([row for row in rows if Contender.of(row) == one], contest.names)
            for place, (one, _, _) in enumerate(self.ranking)
            if place < _LEADING or one in leaders
        }
        self.row, self.leading_rows = shown[choice], [*shown.values()]
        form = self.row["likelihood_form"]
        sentences = [
            f"With {n_mocks} mocks, use {choice.in_words()} and the {form} likelihood.",
            _standing(choice, self.tied),
            _evidence(self.row, contest.names, len(contest.request.mocks)),
            _gain(results, by_loss, choice.estimator),
        ]
        self.sentences = " ".join(filter(None, sentences))
        lines = {key: self.row[key] for key in ("estimator", "target", "likelihood_form")}
        if contest.request.approximate is not None and not choice.approximate_mocks:
            lines["approximate_mocks"] = None
        self.yaml = yaml_dump(lines).strip()
