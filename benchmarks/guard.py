"""Measure what the guard on the mocks finds, how often it is wrong, and what it costs.

python benchmarks/guard.py DATA [--sets N] [--only TABLE ...]

DATA holds the folders boss/, mock_sets/ and suites/ that data/README.md describes. The tables are
those of docs/mocks.md.
"""

import argparse
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from cobaya.model import get_model
from scipy import stats
from threadpoolctl import threadpool_limits
from timing import best_times, header, row

from cobaya_shrinkage import Bins, estimate
from cobaya_shrinkage.estimators.build import build, prepare
from cobaya_shrinkage.estimators.contract import Request
from cobaya_shrinkage.estimators.guard import inspect
from cobaya_shrinkage.estimators.guard.idle_bins import idle_bins
from cobaya_shrinkage.estimators.method import Method
from cobaya_shrinkage.measurement.measurement import Measurement

SIZES = (6, 8, 10, 24, 100)
BOTH = ["outliers", "dependent_mocks"]
BROKEN = {"pk_with_outliers": [595, 420], "pk_before_recon": [595], "xi_recon": [595]}


def boss(data):
    options = {"path": str(data / "boss"), "model": "kaiser", "estimator": "sample"}
    info = {"likelihood": {"cobaya_shrinkage.BossNgcZ1": options}, "debug": 40}
    (like,) = get_model(info).likelihood.values()
    return like.measurement


def real_sets(data):
    yield "BOSS", boss(data).mocks
    for path in sorted([*data.glob("mock_sets/*.npz"), *data.glob("suites/*.npz")]):
        with np.load(path) as saved:
            mocks = (saved["mocks"] if "mocks" in saved else saved["simulations"][0]).astype(float)
            if path.stem in BROKEN:
                mocks = mocks[~np.isin(saved["ids"], BROKEN[path.stem])]
            yield path.stem, mocks[saved["distinct"]] if "distinct" in saved else mocks


def subsets(mocks, n, count, rng):
    return [mocks[rng.choice(len(mocks), n, replace=False)] for _ in range(count)]


def is_stopped(mocks, data=None):
    try:
        hashes = {} if data is None else {"data": ""}
        prepare(Request(mocks), Method(), Measurement(data, None, mocks, hashes=hashes))
    except ValueError:
        return True
    return False


def stops(sets, data=None):
    return sum(is_stopped(mocks, data) for mocks in sets)


def left_out(regions):
    return (regions.sum(axis=0) - regions) / (len(regions) - 1)


def resampled(regions, count, rng):
    n = len(regions)
    return rng.multinomial(n, np.full(n, 1 / n), count) @ regions / n


def pairs(mocks, n, correlation, rng):
    mean = mocks.mean(axis=0)
    first, own = np.split(subsets(mocks - mean, n, 1, rng)[0], 2)
    second = correlation * first + np.sqrt(1 - correlation**2) * own
    return mean + np.stack([first, second], axis=1).reshape(n, -1)


def views(mocks, n, per_box, correlation, rng):
    mean = mocks.mean(axis=0)
    own, shared = np.split(subsets(mocks - mean, n + n // per_box, 1, rng)[0], [n])
    shared = np.repeat(shared, per_box, axis=0)
    return mean + np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own


def detection(data, count, rng):
    measured = boss(data)
    mocks, shot_noise = measured.mocks, measured.bins.shot_noise * (measured.bins.ell == 0)
    rounded = np.vectorize(lambda value: float(f"{value:.4g}"))
    one = np.arange(mocks.shape[1]) == 1
    faults = {
        "One mock of zeros": lambda s: np.vstack([s[1:], 0 * s[0]]),
        "One times 1.3": lambda s: np.vstack([s[1:], 1.3 * s[0]]),
        "One with its shot noise": lambda s: np.vstack([s[1:], s[0] + shot_noise]),
        "Each twice, once to four digits": lambda s: np.vstack([s[::2], rounded(s[::2])]),
        "The second half times 0.9": lambda s: s * np.repeat([1, 0.9], len(s) // 2)[:, None],
        "An eighth with 0 in one bin": lambda s: (
            s * (1 - np.outer(np.arange(len(s)) % 8 == 0, one))
        ),
        "A bin twice, to four digits": lambda s: np.column_stack([s, rounded(s[:, 3])]),
        "A fixed sum in float32": lambda s: np.float32(s / s.sum(axis=1, keepdims=True)),
    }
    header("Share stopped, %", *(f"n = {n}" for n in SIZES))
    for name, spoil in faults.items():
        row(name, *(100 * stops(map(spoil, subsets(mocks, n, count, rng))) / count for n in SIZES))
    # The logarithm of a mean is not the mean of its jackknife's logarithms.
    shares = [
        sum(
            is_stopped(np.log(left_out(regions)), np.log(regions.mean(axis=0)))
            for regions in subsets(mocks[:, measured.bins.ell == 0], n, count, rng)
        )
        for n in SIZES
    ]
    row("A jackknife of ln P0 as plain mocks", *(100 * share / count for share in shares))
    sizes = (12, 24, 48, 96)
    header("Correlated mocks, %", *(f"n = {n}" for n in sizes))
    kinds = {
        f"Three views, ρ = {rho}": partial(views, per_box=3, correlation=rho) for rho in (0.7, 0.9)
    }
    kinds |= {f"Pairs, ρ = {rho}": partial(pairs, correlation=rho) for rho in (0.95, -0.95, -0.7)}
    for name, draw in kinds.items():
        for order, arrange in (("in order", np.array), ("shuffled", rng.permutation)):
            shares = [stops(arrange(draw(mocks, n, rng=rng)) for _ in range(count)) for n in sizes]
            row(f"{name}, {order}", *(100 * share / count for share in shares))


def real(data, count, rng):
    header("False stops", *(f"n = {n}" for n in SIZES), "Consecutive blocks", "Whole")
    totals = {}
    for name, mocks in real_sets(data):
        sizes = [n for n in SIZES if n <= len(mocks)]
        # The mean of the whole suite stands in for a noiseless theory vector, where it is large.
        truth = {n: mocks.mean(axis=0) if 2 * n < len(mocks) else None for n in sizes}
        drawn = [stops(subsets(mocks, n, count, rng), truth[n]) for n in sizes]
        blocks = [mocks[i - n : i] for n in sizes for i in range(n, len(mocks) + 1, n)]
        totals[name] = np.array([sum(drawn), count * len(sizes), stops(blocks), len(blocks)])
        whole = "stop" if is_stopped(mocks) else "named" if inspect(mocks) else "silent"
        cells = [*drawn, *["-"] * (len(SIZES) - len(sizes)), "{2} of {3}".format(*totals[name])]
        row(name, *cells, whole)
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
        "A signal with 1% errors correlated at 0.9": lambda n: 1 + 0.01 * one_mode(n),
        "The same with 5% errors": lambda n: 1 + 0.05 * one_mode(n),
        "A signal with 5% Student's t errors": lambda n: 1 + 0.05 * student(n),
    }
    header(f"False stops in {count}", *(f"n = {n}" for n in SIZES))
    for name, draw in kinds.items():
        row(name, *(stops(draw(n) for _ in range(count)) for n in SIZES))


def counts(data, count, rng):
    """Give the false stops on counts, and what a sparse tail leaves once it is cut as asked."""

    def clustered(n, means, scatter):
        return 1.0 * rng.poisson(means * np.exp(scatter * rng.standard_normal((n, 1))))

    def varied(mocks):  # A bin that is empty in every mock has no variance, and must stop.
        return mocks[:, np.ptp(mocks, axis=0) > 0]

    kinds = {
        "50 means from 100 to 1": lambda n: clustered(n, np.geomspace(100, 1), 0),
        "The same per unit area": lambda n: clustered(n, np.geomspace(100, 1), 0) / 3.7,
        "8 means of 3": lambda n: clustered(n, np.full(8, 3), 0),
        "20 from 2000 to 3, times 1 ± 0.05": lambda n: clustered(n, np.geomspace(2e3, 3, 20), 0.05),
        "The same, times 1 ± 0.2": lambda n: clustered(n, np.geomspace(2e3, 3, 20), 0.2),
    }
    header(f"False stops in {4 * count}", *(f"n = {n}" for n in SIZES))
    for name, draw in kinds.items():
        row(name, *(stops(varied(draw(n)) for _ in range(4 * count)) for n in SIZES))
    header("Means from 200 to 0.01: n", "Median ratio of variances", "Median of each set's worst")
    means = np.geomspace(200, 0.01, 24)
    for n in (8, 12, 24, 60, 200):
        ratios = []
        for _ in range(count // 5):
            mocks = clustered(n, means, 0)
            kept = np.delete(np.arange(24), list(idle_bins(mocks, None, (), n)))
            fit = estimate(mocks[:, kept], bins=Bins(kept + 1), allow=[*BOTH, "unknown_directions"])
            ratios.append(np.diag(fit.covariance) / means[kept])
        row(n, np.median(np.concatenate(ratios)), np.median([one.max() for one in ratios]))


def cost(data, count, rng):
    header("n", "d", "Guard, s", "Default estimator, s", "Ratio")
    for n, d in ((24, 18), (2048, 18), (24, 1000), (1000, 200), (20_000, 50)):
        mocks, bins = 10 + rng.standard_normal((n, d)), Bins(np.arange(1, d + 1))
        request = Request(mocks, bins)
        jobs = partial(is_stopped, mocks, mocks[0]), partial(build, "empirical_bayes", request)
        guard, estimator = best_times(*jobs, rounds=3)
        row(n, d, guard, estimator, guard / estimator)


def coverage(fit, directions, noise):
    """Return how often the 68.3% intervals of linear fits to the rows of `noise` hold the truth."""
    form = fit.form(n_parameters=(p := len(directions)))
    basis, white = directions @ fit.whitener.T, noise @ fit.whitener.T
    stated = np.linalg.inv(basis @ basis.T)
    best = white @ basis.T @ stated
    misfit, dof = np.sum((white - best @ basis) ** 2, axis=1), form.exponent - p
    widths = np.sqrt(np.outer(form.scale + misfit, np.diag(stated)) / dof)
    return 100 * np.mean(np.abs(best) < stats.t.ppf(stats.norm.cdf(1), dof) * widths, axis=0)


def resamples(data, count, rng):
    """Take BOSS mocks as the regions of a survey that measures their mean."""
    measured = boss(data)
    truth, k = measured.mocks.mean(axis=0), measured.bins.x
    directions = np.array([truth, truth * (k - k.mean()) / k.std()])
    header("Regions", "Resamples", "Estimator", "Counted as", "Amplitude, %", "Slope, %")
    cases = [(24, 0), (40, 0), (100, 0), (12, 500), (30, 500), (100, 500), (30, 100), (12, 24)]
    for (n, draws), name in product([*cases, (100, 100)], ("empirical_bayes", "sample")):
        if name == "sample" and n < 24:
            continue
        kind = {"resampling": "bootstrap", "n_regions": n} if draws else {"resampling": "jackknife"}
        options = {"bins": measured.bins, "directions": directions, "allow": BOTH, **kind}
        covered = []
        for regions in subsets(measured.mocks, n, count if name == "sample" else count // 3, rng):
            rows = resampled(regions, draws, rng) if draws else left_out(regions)
            fit = estimate(rows, name, **options)
            # The fit is linear, so the other mocks give the noise of other surveys of n regions.
            covered.append(coverage(fit, directions, (measured.mocks - truth) / np.sqrt(n)))
        cells = zip(np.mean(covered, axis=0), stats.sem(covered), strict=True)
        row(n, draws or "jackknife", name, fit.n_mocks, *(f"{a:.1f} ± {b:.1f}" for a, b in cells))


if __name__ == "__main__":
    tables = {job.__name__: job for job in (detection, real, synthetic, counts, cost, resamples)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=tables, default=list(tables))
    parser.add_argument("--sets", type=int, default=150)
    arguments = parser.parse_args()
    with threadpool_limits(1):
        for name in arguments.only:
            print(f"\n## {name}\n")
            tables[name](arguments.data, arguments.sets, np.random.default_rng(2))
