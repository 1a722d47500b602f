"""How often the verdicts of `check` are wrong, and whether its pulls and its worth are right.

python benchmarks/check.py DATA_FOLDER {alarms,skew,pulls,worth} [--estimator NAME] [--n-mocks N]

DATA_FOLDER holds `boss` and, for `worth`, `mock_sets`.
"""

import argparse
from collections import Counter
from copy import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import stats

from cobaya_shrinkage import Bins
from cobaya_shrinkage.analysis.analysis import Analysis
from cobaya_shrinkage.commands.check import bias, enough, error_bars, gaussianity
from cobaya_shrinkage.commands.check.assessment import honesty
from cobaya_shrinkage.commands.check.checking import subject_of
from cobaya_shrinkage.commands.check.pairs import forecast, pair_losses, worth
from cobaya_shrinkage.commands.check.pulls import full_pull
from cobaya_shrinkage.commands.check.subject import Subject
from cobaya_shrinkage.commands.shared.refits import Recipe, Trial
from cobaya_shrinkage.commands.shared.run import open_run
from cobaya_shrinkage.estimators.build import build
from cobaya_shrinkage.estimators.contract import Request
from cobaya_shrinkage.estimators.method import Method
from cobaya_shrinkage.measurement.measurement import Measurement

TRUTH = {"f": 0.723}


def serial(function, tasks, label):
    return [function(task) for task in tasks]


def boss(folder, **options):
    options = {"path": str(folder / "boss"), "estimator": "sample", **options}
    run = open_run({"likelihood": {"cobaya_shrinkage.BossNgcZ1": options}})
    return subject_of(run, run.likelihoods[0])


def sets(total, n, count):
    """Yield disjoint sets of rows, reshuffling whenever the mocks run out."""
    rng = np.random.default_rng(n)
    while count > 0:
        rows = rng.permutation(total)[: total // n * n].reshape(-1, n)[:count]
        count -= len(rows)
        yield from rows


def analysis_of(analysis, estimator, mocks):
    request = replace(analysis.request, mocks=mocks)
    if estimator.endswith("_shrinkage"):
        request = replace(request, target="empirical")
    method, estimate = Method(estimator), build(estimator, request)
    return Analysis(replace(analysis.measurement, mock_ids=None), method, estimate, request)


def part(whole, estimator, mocks):
    analysis = analysis_of(whole.analysis, estimator, mocks)
    return Subject(analysis, whole.n_parameters, whole.term, serial, whole.run)


def worth_in(analysis):
    return worth(analysis.estimate, Recipe.of(analysis), serial)


def show(label, outcomes):
    counts = Counter(outcomes)
    print(f"  {label}: {counts[False]} alarms, {counts[None]} cannot tell, {counts[True]} passes")


def alarms(folder, estimator, n, count):
    """Ask each question of sound sets; and of the same with a scaled covariance, or `kaiser`."""
    whole, kaiser, found = boss(folder), boss(folder, model="kaiser"), {}
    for rows in sets(len(whole.mocks), n, count):
        subject = part(whole, estimator, whole.mocks[rows])
        scaled = copy(subject)
        scaled.held_out = [(held_out, one.scaled(0.6)) for held_out, one in subject.held_out]
        crude = Subject(subject.analysis, kaiser.n_parameters, kaiser.term, serial, kaiser.run)
        outcomes = {
            "error bars": honesty(subject).passed,
            "bias, truth given": bias.verdict(subject, TRUTH).passed,
            "bias, no truth": bias.verdict(subject, {}).passed,
            "Gaussian and independent": gaussianity.verdict(subject).passed,
            "enough mocks": enough.judge(subject, worth_in(subject.analysis))[1],
            "UNSOUND: covariance times 0.6": error_bars.verdict(scaled).passed,
            "UNSOUND: kaiser, truth given": bias.verdict(crude, TRUTH).passed,
        }
        for label, passed in outcomes.items():
            found.setdefault(label, []).append(passed)
    print(f"{estimator}, {count} sets of {n} BOSS mocks")
    for label, outcomes in found.items():
        show(label, outcomes)


def skew(folder, estimator, n, count):
    """Give BOSS mocks a skewness of 1.4, in every bin or only along the amplitude."""
    whole = boss(folder)
    mean, sigma = whole.mocks.mean(axis=0), whole.mocks.std(axis=0)
    weights = np.linalg.solve(np.cov(whole.mocks.T), mean)
    amplitude = (whole.mocks - mean) @ weights / (mean @ weights)

    def skewed(unit):
        return (stats.gamma.ppf(stats.norm.cdf(unit), 2) - 2) / np.sqrt(2)

    change = skewed(amplitude / amplitude.std()) * amplitude.std() - amplitude
    pools = {
        "as they are": whole.mocks,
        "UNSOUND: every bin skewed": mean + sigma * skewed((whole.mocks - mean) / sigma),
        "UNSOUND: the amplitude skewed": whole.mocks + np.outer(change, mean),
    }
    print(f"{estimator}, {count} sets of {n} BOSS mocks")
    for label, pool in pools.items():
        subjects = (part(whole, estimator, pool[rows]) for rows in sets(len(pool), n, count))
        show(label, [gaussianity.verdict(subject).passed for subject in subjects])


def pulls(folder, estimator, n, count):
    """Compare the pulls with full fits."""
    for options in ({"model": "kaiser"}, {}, {"kmin": 0.02, "kmax": 0.2}):
        whole = boss(folder, **options)
        subject = part(whole, estimator, whole.mocks[:n])
        found = honesty(subject).numbers
        estimates = {row: estimate for rows, estimate in subject.held_out for row in rows}
        rows, shown = found["pull_rows"][:count], np.transpose([*found["pulls"].values()])
        full = [full_pull(subject, estimates[row], row)[0] for row in rows]
        gaps = np.abs(full - shown[:count])
        kind = "full" if found["full_fits"] else "linearised"
        print(f"{options}: largest gap of {len(gaps)} {kind} fits {gaps.max():.3f}σ")


def measured_worth(estimate, pool, rows):
    others = np.setdiff1d(np.arange(len(pool)), rows)
    loss = pair_losses(pool, Trial(len(rows), 0, rows, others), estimate).mean()
    return estimate.n_bins * (1 + (estimate.n_bins + 1) / max(loss, 1e-9))


def worths(folder, estimator, n, count):
    """Compare the stated range, and its forecasts, with the worth on all the other mocks."""
    cases = {"BOSS": boss(folder).analysis}
    for name in ("xi_monopole", "lensing_power", "peak_counts", "pk_box"):
        with np.load(folder / "mock_sets" / f"{name}.npz") as file:
            mocks, bins = file["mocks"].astype(float), Bins(file["x"], file["segment"])
        cases[name] = Analysis(Measurement(mocks[0], bins), Method(), None, Request(mocks, bins))
    for name, whole in cases.items():
        pool, inside, spans = whole.request.mocks, {1: [], 2: [], 10: []}, []
        for rows in sets(len(pool), min(10 * n, len(pool) // 2), count):
            analysis = analysis_of(whole, estimator, pool[rows[:n]])
            if (now := worth_in(analysis)) is None:
                continue
            spans.append(now[1] / now[0])
            for factor in [factor for factor in inside if factor * n <= len(rows)]:
                used = rows[: factor * n]
                low, high = forecast(analysis.estimate, now, factor) if factor > 1 else now
                estimate = analysis_of(whole, estimator, pool[used]).estimate
                inside[factor].append(low <= measured_worth(estimate, pool, used) <= high)
        rates = ", ".join(f"{factor * n}: {sum(hit)}" for factor, hit in inside.items() if hit)
        found = f"held at n = {rates}; span ≤ {max(spans):.1f}" if spans else "no range"
        print(f"{name}, {estimator}, of {count} sets: {found}")


if __name__ == "__main__":
    jobs = {"alarms": alarms, "skew": skew, "pulls": pulls, "worth": worths}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--estimator", default="empirical_bayes")
    parser.add_argument("--n-mocks", type=int, default=24)
    parser.add_argument("--sets", type=int, default=100)
    given = parser.parse_args()
    jobs[given.job](given.folder, given.estimator, given.n_mocks, given.sets)
