"""The parts of the speed benchmark that call the Python interface."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import reading
from scipy.linalg import cholesky
from sklearn.covariance import LedoitWolf
from timing import best_times, header, peak_megabytes, process, row

import cobaya_shrinkage
from cobaya_shrinkage import Bins
from cobaya_shrinkage.estimators.method import GUARD_STOPS
from cobaya_shrinkage.estimators.nercome import candidate_splits
from cobaya_shrinkage.estimators.table import ESTIMATORS

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import plain

# The checks that can be lifted are timed on their own, in guard.py.
estimate = partial(cobaya_shrinkage.estimate, allow=GUARD_STOPS)


def synthetic(n, d):
    """Return mocks with falling variances, correlated neighbours and a coherent mode, and bins."""
    rng, x = np.random.default_rng(0), np.linspace(1, 10, d)
    noise = rng.standard_normal((n, d + 1))
    return (20 + noise[:, 1:] + 0.5 * noise[:, :-1] + 0.2 * rng.standard_normal((n, 1))) / x, Bins(
        x
    )


def estimators(*_):
    header("Work", "s", "against", "its s", "times faster")
    for n, d in ((24, 18), (40, 31), (100, 117)):
        mocks, _ = synthetic(n, d)
        (theirs,) = best_times(partial(plain.nercome, mocks, candidate_splits(n)), rounds=1)
        (ours,) = best_times(partial(estimate, mocks, "nercome"), rounds=3)
        row(f"nercome, n = {n}, d = {d}", ours, "a plain loop", theirs, theirs / ours)
    for n, d in ((300, 600), (2000, 600), (24, 18), (500, 1500)):
        mocks, _ = synthetic(n, d)
        ours, theirs = best_times(
            lambda m=mocks: estimate(m, "covariance_shrinkage").precision,
            lambda m=mocks: LedoitWolf().fit(m).precision_,
        )
        row(
            f"covariance_shrinkage and its precision, n = {n}, d = {d}",
            ours,
            "LedoitWolf",
            theirs,
            theirs / ours,
        )
    mocks, bins = synthetic(200, 1000)
    (ours,) = best_times(partial(estimate, mocks, bins=bins), rounds=1)
    (theirs,) = best_times(partial(cholesky, np.cov(mocks.T) + np.eye(1000), check_finite=False))
    row(
        "empirical_bayes, n = 200, d = 1000",
        ours,
        "one Cholesky factor",
        theirs,
        f"{ours / theirs:.0f} slower",
    )
    segments()


def segments():
    """Time 72 segments against 2: alike, as tomographic pairs are, and as slices of one range."""
    whole, bins = synthetic(50, 720)
    for label in ("alike", "slices"):
        jobs = []
        for size in (10, 360):
            mocks, x = whole, bins.x
            if label == "alike":
                x = np.tile(np.linspace(1, 10, size), 720 // size)
                mocks = whole * bins.x / x
            jobs.append(partial(estimate, mocks, bins=Bins(x, np.arange(720) // size)))
        ours, theirs = best_times(*jobs, rounds=1)
        row(f"empirical_bayes, 72 segments of 10, {label}", ours, "2 of 360", theirs, theirs / ours)


def scaling(*_):
    sizes = [(60, 40), (600, 40), (60, 400), (600, 400)]
    header(
        "Estimator", *(f"n = {n}, d = {d}" for n, d in sizes), "n = 1000, d = 3000: whole process"
    )
    for name, line in ESTIMATORS.items():
        cells = []
        for n, d in sizes:
            mocks, bins = synthetic(n, d)
            job = partial(estimate, mocks, name, bins=bins)
            applies = n >= line.least_mocks(d)
            cells.append(
                f"{best_times(job, rounds=1)[0]:.2g} s, {peak_megabytes(job):.2g} MB"
                if applies
                else "–"
            )
        large = "–"
        if line.least_mocks(3000) <= 1000:
            # NERCOME's memory does not depend on its draws, and its time is in proportion to them.
            draws = 16 if name == "nercome" else 1000
            seconds, memory = process(sys.executable, __file__, name, draws)
            large = f"{seconds:.0f} s, {memory:.0f} MB" + (
                f" ({draws} draws)" if name == "nercome" else ""
            )
        row(name, *cells, large)


def readers(folder, _):
    boss = reading.boss_mocks(folder)
    header("2048 BOSS mocks", "s", "times faster than numpy.loadtxt")
    row("first read", boss["first_s"], boss["first_speedup"])
    row("repeat", boss["repeat_s"], boss["repeat_speedup"])
    print()
    lines = reading.scaling()
    header(*lines[0])
    for line in lines:
        row(*line.values())


if __name__ == "__main__":
    large_mocks, large_bins = synthetic(1000, 3000)
    print(
        estimate(large_mocks, sys.argv[1], bins=large_bins, draws=int(sys.argv[2])).precision.shape
    )
