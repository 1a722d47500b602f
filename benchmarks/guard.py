"""Measure what the guard on the mocks finds, how often it is wrong, and what it costs.

python benchmarks/guard.py DATA [--only detection real synthetic cost jackknife] [--sets N]

DATA holds the folders boss/ and mock_sets/ that data/README.md describes. The tables are those of
docs/mocks.md.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy import stats
from threadpoolctl import threadpool_limits
from timing import best_times, header, row

from cobaya_shrinkage import Bins, estimate
from cobaya_shrinkage.commands.shared.run import open_run
from cobaya_shrinkage.estimators.guard import inspect

SIZES = (6, 8, 10, 24, 100)
BOTH = ["outliers", "dependent_mocks"]
BROKEN = {"pk_with_outliers": [595, 420], "pk_before_recon": [595], "xi_recon": [595]}


def boss(data):
    options = {"path": str(data / "boss"), "model": "kaiser", "estimator": "sample"}
    (like,) = open_run({"likelihood": {"cobaya_shrinkage.BossNgcZ1": options}}).likelihoods
    return like.measurement


def real_sets(data):
    yield "BOSS", boss(data).mocks
    for path in sorted((data / "mock_sets").glob("*.npz")):
        with np.load(path) as saved:
            mocks = saved["mocks"].astype(float)
            if path.stem in BROKEN:
                mocks = mocks[~np.isin(saved["ids"], BROKEN[path.stem])]
            yield path.stem, mocks[saved["distinct"]] if "distinct" in saved else mocks


def subsets(mocks, n, count, rng):
    return [mocks[rng.choice(len(mocks), n, replace=False)] for _ in range(count)]


def stops(sets):
    return sum(any(finding.stops for finding in inspect(mocks)) for mocks in sets)


def views(mocks, n, per_box, correlation, rng):
    mean = mocks.mean(axis=0)
    own, shared = np.split(subsets(mocks - mean, n + n // per_box, 1, rng)[0], [n])
    shared = np.repeat(shared, per_box, axis=0)
    return mean + np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own


def detection(data, count, rng):
    measured = boss(data)
    mocks, shot_noise = measured.mocks, measured.bins.shot_noise * (measured.bins.ell == 0)
    rounded = np.vectorize(lambda value: float(f"{value:.4g}"))
    faults = {
        "One mock of zeros": lambda s: np.vstack([s[1:], 0 * s[0]]),
        "One times 1.3": lambda s: np.vstack([s[1:], 1.3 * s[0]]),
        "One with its shot noise": lambda s: np.vstack([s[1:], s[0] + shot_noise]),
        "Each twice, once to four digits": lambda s: np.vstack([s[::2], rounded(s[::2])]),
        "The second half times 0.9": lambda s: s * np.repeat([1, 0.9], len(s) // 2)[:, None],
    }
    header("Share stopped, %", *(f"n = {n}" for n in SIZES))
    for name, spoil in faults.items():
        row(name, *(100 * stops(map(spoil, subsets(mocks, n, count, rng))) / count for n in SIZES))
    sizes = (12, 24, 48, 99)
    header("Three views of each box, %", *(f"n = {n}" for n in sizes))
    for correlation in (0.7, 0.9):
        for order, arrange in (("in order", np.array), ("shuffled", rng.permutation)):
            shares = [
                stops(arrange(views(mocks, n, 3, correlation, rng)) for _ in range(count))
                for n in sizes
            ]
            row(f"ρ = {correlation}, {order}", *(100 * share / count for share in shares))


def real(data, count, rng):
    header("False stops", *(f"n = {n}" for n in SIZES), "Consecutive blocks", "Whole")
    totals = {}
    for name, mocks in real_sets(data):
        sizes = [n for n in SIZES if n <= len(mocks)]
        drawn = [stops(subsets(mocks, n, count, rng)) for n in sizes]
        blocks = [mocks[i - n : i] for n in sizes for i in range(n, len(mocks) + 1, n)]
        totals[name] = np.array([sum(drawn), count * len(sizes), stops(blocks), len(blocks)])
        whole = ", ".join("stop" if f.stops else "named" for f in inspect(mocks))
        cells = [*drawn, *["-"] * (len(SIZES) - len(sizes)), "{2} of {3}".format(*totals[name])]
        row(name, *cells, whole or "silent")
    pools = {"All": totals, "No pk_box": set(totals) - {"pk_box"}}
    for label, names in pools.items():
        pooled = sum(totals[name] for name in names)
        print(label + ": {} of {} random sets, {} of {} blocks".format(*pooled))


def synthetic(data, count, rng):
    def correlated(n, d, rho):
        lags = np.abs(np.subtract.outer(np.arange(d), np.arange(d)))
        return rng.standard_normal((n, d)) @ np.linalg.cholesky(rho**lags).T

    def one_mode(n):
        return np.sqrt(0.9) * rng.standard_normal((n, 1)) + np.sqrt(0.1) * correlated(n, 30, 0)

    def student(n):
        return correlated(n, 30, 0.5) / np.sqrt(rng.chisquare(5, (n, 1)) / 3)

    kinds = {
        "3 independent bins": lambda n: correlated(n, 3, 0),
        "Neighbours correlated at 0.99": lambda n: correlated(n, 50, 0.99),
        "All bins correlated at 0.9": one_mode,
        "Student's t, 5 degrees of freedom": student,
        "Log-normal, σ = 0.5, neighbours at 0.9": lambda n: np.exp(0.5 * correlated(n, 30, 0.9)),
        "Poisson counts, means 100 to 1": lambda n: (
            1.0 * rng.poisson(np.geomspace(100, 1), (n, 50))
        ),
        "A signal with 1% errors correlated at 0.9": lambda n: 1 + 0.01 * one_mode(n),
        "The same with 5% errors": lambda n: 1 + 0.05 * one_mode(n),
        "A signal with 5% Student's t errors": lambda n: 1 + 0.05 * student(n),
    }
    header(f"False stops in {count}", *(f"n = {n}" for n in SIZES))
    for name, draw in kinds.items():
        row(name, *(stops(draw(n) for _ in range(count)) for n in SIZES))


def cost(data, count, rng):
    header("n", "d", "Guard, s", "Default estimator, s", "Ratio")
    for n, d in ((24, 18), (2048, 18), (24, 1000), (1000, 200), (20_000, 50)):
        mocks, bins = 10 + rng.standard_normal((n, d)), Bins(np.arange(1, d + 1))
        jobs = lambda m=mocks: inspect(m), lambda m=mocks, b=bins: estimate(m, bins=b, allow=BOTH)
        guard, estimator = best_times(*jobs, rounds=2)
        row(n, d, guard, estimator, guard / estimator)


def jackknife(data, count, rng):
    """Take BOSS mocks as the regions of a survey that measures their mean."""
    measured = boss(data)
    truth = measured.mocks.mean(axis=0)
    k = measured.bins.x
    directions = np.array([truth, truth * (k - k.mean()) / k.std()])
    header("Regions", "Amplitude, %", "Slope, %")
    for n in (24, 40, 100):
        covered = []
        for regions in subsets(measured.mocks, n, count, rng):
            left_out = (regions.sum(axis=0) - regions) / (n - 1)
            options = {"bins": measured.bins, "directions": directions, "allow": BOTH}
            weighted = directions @ estimate(left_out, resampling="jackknife", **options).precision
            stated = np.linalg.inv(weighted @ directions.T)
            # The fit is linear, so other surveys of n regions give its true scatter.
            scatter = (measured.mocks @ (stated @ weighted).T).std(axis=0) / np.sqrt(n)
            covered.append(200 * stats.norm.cdf(np.sqrt(np.diag(stated)) / scatter) - 100)
        mean, error = np.mean(covered, axis=0), stats.sem(covered)
        row(n, *(f"{value:.1f} ± {sigma:.1f}" for value, sigma in zip(mean, error, strict=True)))


if __name__ == "__main__":
    tables = {job.__name__: job for job in (detection, real, synthetic, cost, jackknife)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=tables, default=list(tables))
    parser.add_argument("--sets", type=int, default=150)
    arguments = parser.parse_args()
    with threadpool_limits(1):
        for name in arguments.only:
            print(f"\n## {name}\n")
            tables[name](arguments.data, arguments.sets, np.random.default_rng(2))
