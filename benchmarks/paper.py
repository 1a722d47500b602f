"""Reproduce Tables 2, 3 and 4 of Looijmans, Wang & Beutler 2025, beside the published figures.

python benchmarks/paper.py BOSS_FOLDER [--figure docs/gain.png]
"""

import argparse
from pathlib import Path

import numpy as np

from cobaya_shrinkage import compare
from cobaya_shrinkage.commands.compare.contest import Contender
from cobaya_shrinkage.commands.shared.plots import COLOURS, canvas

SIZES = (24, 30, 2048)
SAMPLE, NERCOME, DEFAULT = Contender("sample"), Contender("nercome"), Contender("empirical_bayes")
COVARIANCE, PRECISION = (
    [Contender(f"{name}_shrinkage", target) for target in ("empirical", "analytical")]
    for name in ("covariance", "precision")
)
ORDER = [SAMPLE, *COVARIANCE, NERCOME, *PRECISION]
# For each of ORDER: (median, +, -) at n = 24 and at n = 30, and the one value at n = 2048.
PUBLISHED = {
    ("Table 3: loss", "loss_median"): [
        [(6.8, 7.4, 2.2), (5.4, 1.8, 1.2), None],
        [(2.4, 1.0, 0.3), (2.3, 0.6, 0.3), 0.051],
        [(38.3, 25.2, 10.5), (18.7, 5.3, 4.3), 0.048],
        [(3.6, 1.2, 0.5), (3.3, 0.5, 0.4), 0.049],
        [(7.2, 7.8, 2.3), (5.8, 2.2, 1.6), 0.064],
        [(6.6, 8.7, 2.9), (4.7, 1.7, 1.1), 0.013],
    ],
    ("Table 4: KL of b", "kl_median_b"): [
        [(1.21, 6.21, 0.95), (0.51, 1.11, 0.40), None],
        [(0.05, 0.09, 0.02), (0.05, 0.06, 0.02), 0.014],
        [(0.61, 1.31, 0.33), (0.47, 0.78, 0.27), 0.009],
        [(1.34, 2.57, 0.88), (0.54, 1.25, 0.41), 0.018],
        [(0.79, 5.47, 0.66), (0.29, 1.05, 0.20), 0.010],
        [(0.57, 2.17, 0.46), (0.27, 0.84, 0.18), 0.010],
    ],
    ("Table 4: KL of f", "kl_median_f"): [
        [(0.79, 7.10, 0.60), (0.36, 1.36, 0.28), None],
        [(0.08, 0.05, 0.03), (0.07, 0.05, 0.03), 0.008],
        [(0.76, 1.14, 0.42), (0.40, 0.55, 0.20), 0.012],
        [(0.26, 0.64, 0.21), (0.21, 0.37, 0.16), 0.018],
        [(0.14, 0.35, 0.10), (0.11, 0.29, 0.07), 0.006],
        [(0.21, 0.17, 0.08), (0.13, 0.14, 0.07), 0.013],
    ],
}


def cell(ours, theirs):
    if theirs is None:
        return "reference"
    if not isinstance(theirs, tuple):
        return f"{ours:.2g} ({theirs})"
    median, above, below = theirs
    outside = "" if median - below <= ours <= median + above else " *"
    return f"{ours:.3g} ({median}, {median - below:.3g} to {median + above:.3g}){outside}"


def row_of(rows, contender, n_mocks, form="gaussian"):
    key = (contender.estimator, contender.target, n_mocks, form)
    return next(
        r for r in rows if (r["estimator"], r["target"], r["n_mocks"], r["likelihood_form"]) == key
    )


def print_tables(section):
    print("Table 2\n\n| Target | alpha | beta |\n|---|---|---|")
    for contender, beta in zip(PRECISION, (4.71e-4, 1.39e-5), strict=True):
        ours = section.results[2048][contender]["diagnostics"][0]
        print(f"| {contender.target} | {ours['alpha']:.3f} (0.989) | {ours['beta']:.3g} ({beta}) |")
    for (title, column), published in PUBLISHED.items():
        print(f"\n{title}\n\n| Estimator | n = 24 | n = 30 | n = 2048 |\n|---|---|---|---|")
        for contender, theirs in zip(ORDER, published, strict=True):
            ours = [row_of(section.rows, contender, n)[column] for n in SIZES]
            print(f"| {contender} | " + " | ".join(map(cell, ours, theirs)) + " |")
    print("\nThe paper's figures are in brackets; * marks a median outside its 16 to 84% range.")


def draw_gain(section, path):
    """Draw each set's 68% interval on f, under three estimators, against the reference's."""
    shown = {
        "sample covariance, Hartlap factor": (SAMPLE, "gaussian"),
        "the paper's best shrinkage": (COVARIANCE[0], "gaussian"),
        "empirical_bayes (the default)": (DEFAULT, "sellentin_heavens"),
    }
    figure, exact = canvas(10, 3.3), section.contest.posterior.reference
    for axes, colour, (title, (contender, form)) in zip(
        figure.subplots(1, 3, sharey=True), COLOURS[2::-1], shown.items(), strict=True
    ):
        marginals = section.results[24][contender]["marginals", form]
        means, widths = np.transpose([(one.mean[1], one.deviation[1]) for one in marginals])
        axes.axhspan(*(exact.mean[1] + exact.deviation[1] * np.array([-1, 1])), color="0.85", lw=0)
        axes.errorbar(np.arange(len(means)) + 1, means, widths, fmt=".", ms=3, lw=0.7, color=colour)
        covered = row_of(section.rows, contender, 24, form)["coverage68_f"]
        axes.set_title(f"{title}\nholds the truth {covered:.0%} of the time", size=10)
        axes.set_xlabel("set of 24 BOSS mocks")
    figure.supylabel("68% interval on f", size=10)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--figure", type=Path, help="where to save the README's figure")
    arguments = parser.parse_args()
    options = {"path": str(arguments.folder), "model": "kaiser", "estimator": "sample"}
    (found,) = compare(
        {"likelihood": {"cobaya_shrinkage.BossNgcZ1": options}}, None, SIZES
    ).sections
    print_tables(found)
    print(f"\n{found.verdict.sentences}")
    if arguments.figure:
        draw_gain(found, arguments.figure)
