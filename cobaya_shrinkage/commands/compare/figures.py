"""Which figures the report shows, with their data and their captions."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from cobaya_shrinkage.commands.compare import panels
from cobaya_shrinkage.commands.compare.contest import Contender, Row
from cobaya_shrinkage.commands.compare.standings import Standings
from cobaya_shrinkage.commands.shared.linearised import NOMINAL
from cobaya_shrinkage.commands.shared.plots import Plot


def _leading(section: Standings) -> Plot:
    """Return the figure that the page leads with."""
    contenders, gaps, errors = zip(*section.verdict.ranking, strict=True)
    name, axis, best = "log_score", "log score behind the best, per mock", 0.0
    what = "How far each matrix, in a Gaussian, is behind the best at predicting unseen mocks"
    if section.contest.reference is not None:
        name, axis, best = "ranking", "loss", section.verdict.leading_rows[0]["loss_median"]
        what = "Each estimate's median loss, which is its relative error against the reference"
    caption = (
        f"{what}, with {section.sizes[0]} mocks. Further left is better. A bar is the error of the "
        "gap to the best, and a gap under two errors is a tie."
    )
    bars = np.c_[list(gaps)] + np.outer(errors, [-1, 0, 1])
    panel = partial(panels.ranking, contenders, axis, best, bars)
    return Plot(name, caption, [panel], (10, 1.1 + 0.24 * len(contenders)))


def _interval(row: Row, measure: str, name: str) -> Sequence[float]:
    """Return the low end, the centre and the high end of one parameter's measure."""
    if measure not in NOMINAL:
        return [row[f"{measure}_{label}_{name}"] for label in ("p16", "median", "p84")]
    rate, error = row[f"coverage{measure}_{name}"], row[f"coverage{measure}_error_{name}"]
    return [100 * (rate + side * error) for side in (-1, 0, 1)]


def _by_row(section: Standings, n: int) -> Iterator[Plot]:
    """Yield the figures that have a line for each row of a table."""
    names = section.shown

    def plot(kind: str, caption: str, rows: list[Row], axes: dict[str, tuple[str, float]]) -> Plot:
        labels, drawn = [f"{Contender.of(row)} ({row['likelihood_form']})" for row in rows], []
        for measure, (title, ideal) in axes.items():
            series = {name: [_interval(row, measure, name) for row in rows] for name in names}
            drawn.append(partial(panels.intervals, labels, title, ideal, series))
        height = 1.1 + len(rows) * (0.2 + 0.04 * len(names))
        return Plot(f"{kind}_n{n}", caption, drawn, (10, height), share_y=True)

    if rows := [row for row in section.tables[n] if f"coverage68_{names[0]}" in row]:
        caption = (
            f"Coverage with {n} mocks: how often an interval holds the truth, for held-out mocks. "
            "Left of the dashed line, the error bars are too small."
        )
        axes = {k: (f"coverage of the {p:.1%} interval [%]", 100 * p) for k, p in NOMINAL.items()}
        yield plot("coverage", caption, rows, axes)
    if rows := [row for row in section.tables[n] if f"shift_median_{names[0]}" in row]:
        caption = (
            f"The posterior's mean and width with {n} mocks, against the reference: medians over "
            "the sets, with 16 to 84% ranges (the paper's figure 11)."
        )
        axes = {"shift": ("shift of the mean [reference σ]", 0)}
        yield plot("shifts", caption, rows, axes | {"width": ("width / reference width", 1)})


def _choices(section: Standings, sizes: Sequence[int]) -> Iterator[Plot]:
    """Yield the figures of what the paper's estimators chose."""
    intensities, splits = [], []
    mixing: dict[str, dict[str, Any]] = {}
    for n in sizes:
        title, betas = f"{n} mocks", section.having(n, "beta")
        if series := {one.toward: v for one, v in section.having(n, "intensity").items()}:
            intensities.append(partial(panels.histograms, title, "intensity λ", series))
        for values in section.having(n, "split").values():
            splits.append(partial(panels.histograms, title, "s / n", {"": np.divide(values, n)}))
        for one, alphas in section.having(n, "alpha").items():
            mixing.setdefault(one.toward, {})[title] = alphas, betas[one]
    if intensities:
        caption = "The intensity of covariance shrinkage: 1 keeps only the target"
        yield Plot("intensity", f"{caption} (the paper's figure 2).", intensities)
    if splits:
        caption = "The split that NERCOME chose, as a share of the mocks (the paper's figure 3)."
        yield Plot("nercome_split", caption, splits)
    if mixing:
        caption = (
            "Precision shrinkage: the sample's weight and the target's (the paper's figure 4)."
        )
        yield Plot("mixing", caption, [partial(panels.mixing, *one) for one in mixing.items()])


def figures(section: Standings) -> Iterator[Plot]:
    """Yield every figure that the results allow, the standings first."""
    contest, total = section.contest, len(section.contest.request.mocks)
    reference, posterior = contest.reference, contest.posterior
    sizes = [n for n in section.sizes if reference is None or n < total]
    yield _leading(section)
    for n in section.sizes:
        yield from _by_row(section, n)

    shown = reference or contest.contenders[section.verdict.choice].estimate(np.arange(total))
    whose = "reference" if reference else "recommended estimate"
    caption = f"The {whose}, from all {total} mocks (the paper's figure 1)."
    both = [partial(panels.matrix, k, getattr(shown, k)) for k in ("covariance", "precision")]
    yield Plot("matrices", caption, both, (10, 4.1))
    yield from _choices(section, sizes)
    exact: Any = None if reference is None else np.linalg.eigvalsh(reference.precision)
    for n in sizes:
        spectra = section.having(n, "eigenvalues").items()
        if drawn := [partial(panels.spectrum, *one, exact) for one in spectra]:
            caption = (
                f"Eigenvalues of the precision with {n} mocks: the median and the 16 to 84% range"
                + (", with the reference dashed" if reference else "")
                + " (the paper's figures 5 and 6)."
            )
            labels = "rank", "eigenvalue of the precision"
            yield Plot(f"eigenvalues_n{n}", caption, drawn, labels=labels, share_y=True)
    if reference is None or posterior is None:
        return
    rank, spectra = np.arange(1, len(exact) + 1), section.having(total, "eigenvalues").items()
    if lines := {one: (rank, 100 * (values[0] / exact - 1)) for one, values in spectra}:
        caption = (
            f"Eigenvalues of each precision from all {total} mocks, against the reference's "
            "(the paper's figure 7)."
        )
        panel = partial(panels.curves, lines)
        yield Plot("eigenvalues_all", caption, [panel], (10, 4.5), ("rank", "difference [%]"))
    true, axes = posterior.surface(reference), (*contest.names, "posterior density")[:2]
    for n in [*sizes, total]:
        surfaces = section.having(n, "surface").items()
        if drawn := [partial(panels.contours, *one, true) for one in surfaces]:
            caption = (
                f"Posteriors under the Gaussian form with {n} mocks, for the first sets (lines) "
                "and the reference (red). Contours hold 68 and 95%. Each panel has its own range "
                f"(the paper's {'figure 10' if n == total else 'figures 8 and 9'})."
            )
            yield Plot(f"posteriors_n{n}", caption, drawn, labels=axes)
