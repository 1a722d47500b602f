"""How often `validate` fails a right matrix and finds a wrong one, and how long it takes.

python benchmarks/validate.py DATA_FOLDER {matrices,own,large} [--names NAME ...] [--sets N]

DATA_FOLDER holds `boss`, `surveys`, `suites` and `mock_sets`.
"""

import argparse
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

from cobaya_shrinkage import AngularCorrelationBins, Bins, validate
from cobaya_shrinkage.analysis.analysis import Analysis
from cobaya_shrinkage.commands.check import gaussianity
from cobaya_shrinkage.commands.check.given import verdict
from cobaya_shrinkage.commands.check.validating import subject_of
from cobaya_shrinkage.estimators.build import build
from cobaya_shrinkage.estimators.contract import Request
from cobaya_shrinkage.estimators.method import Method
from cobaya_shrinkage.measurement.measurement import Measurement

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import real_sets

SURVEYS = ("kids1000", "decade", "des_y1_3x2pt", "hsc_y3")


def source(folder, name, rng):
    """Return a function that draws n mocks, their covariance, their bins and the directions."""
    if name in SURVEYS:
        saved = dict(np.load(folder / "surveys" / f"{name}.npz"))
        truth = (saved["covariance"] + saved["covariance"].T) / 2
        bins = AngularCorrelationBins(*(saved[k] for k in ("theta", "kind", "first", "second")))
        root, mean, rows = np.linalg.cholesky(truth), saved["mean"], saved["derivatives"]
        return lambda n: mean + rng.standard_normal((n, len(root))) @ root.T, truth, bins, rows
    if name.startswith("boss"):
        cuts = ((0, 2, 4), 0.13) if name == "boss_024" else ((0, 2), 0.19)
        like = real_sets.boss_likelihood(folder, *cuts).likelihoods[0]
        pool, bins, rows = like.measurement.mocks, like.measurement.bins, like.around.directions
    else:
        is_suite = (folder / "suites" / f"{name}.npz").exists()
        sample = (real_sets.suite if is_suite else real_sets.load)(folder, name)
        pool, bins, rows = sample.mocks, sample.bins, sample.derivatives
        rows = pool.mean(axis=0)[None] if rows is None else rows
    return lambda n: rng.choice(pool, n, replace=False), np.cov(pool.T), bins, rows


def with_mode(mocks, truth, directions, index, rng):
    """Add to the mocks a coherent mode that doubles one parameter's marginal error."""
    variance = np.linalg.inv(directions @ np.linalg.solve(truth, directions.T))[index, index]
    return mocks + np.outer(rng.normal(0, np.sqrt(3 * variance), len(mocks)), directions[index])


def subject(mocks, bins, directions):
    """Return the mocks under a quick estimate: no verdict on a given matrix depends on it."""
    request, method = Request(mocks, bins, "empirical", directions), Method("covariance_shrinkage")
    fit = build(method.estimator, request)
    return subject_of(Analysis(Measurement(mocks[0], bins), method, fit, request), None, 1)


def matrices(folder, name, count):
    """Test the right matrix and four wrong ones. The wrong block and parameter take turns."""
    rng = np.random.default_rng(2)
    draw, truth, bins, directions = source(folder, name, rng)
    segments = [*bins.segments.values()]
    for n in (24, 50, 100):
        tally, amplitudes = Counter(), []
        for index in range(count):
            sound = subject(mocks := draw(n), bins, directions)
            block, sigma = segments[index % len(segments)], np.ones(len(truth))
            sigma[block] = 0.7**0.5
            moved = with_mode(mocks, truth, directions, index % len(directions), rng)
            subjects = {
                "right": sound.under(truth),
                "20% small": sound.under(0.8 * truth),
                "one block": sound.under(truth * np.outer(sigma, sigma)),
                "diagonal": sound.under(np.diag(np.diag(truth))),
                "a mode": subject(moved, bins, directions).under(truth),
            }
            found = {label: verdict(one) for label, one in subjects.items()}
            tally.update({f"{label} fails": one.passed is False for label, one in found.items()})
            for label, true in (("right", 1), ("20% small", 1.25)):
                value, error = found[label].numbers["amplitude"]
                tally[f"{label} covered"] += bool(abs(value - true) < error)
            amplitudes.append(value)
            faults = found["one block"].numbers["faults"]
            tally["block named"] += f"block {bins.segment_label(block[0])}" in faults
            tally["not Gaussian"] += gaussianity.verdict(subjects["right"]).passed is False
        counts = ", ".join(f"{label} {number}" for label, number in tally.items())
        print(f"{name}, d = {len(truth)}, n = {n}: {counts}; amplitude {np.mean(amplitudes):.3f}")


def own(folder, name, count):
    """Test the default estimate on held-out mocks, with the directions and without."""
    draw, _, bins, directions = source(folder, name, np.random.default_rng(1))
    for rows in (directions, None):
        options = {"bins": bins, "directions": rows, "allow": ["outliers", "dependent_mocks"]}
        results = (validate(draw(50), jobs=1, **options) for _ in range(count))
        answers = Counter(result.sections[0].verdicts[0].answer for result in results)
        print(f"{name}, 50 mocks, {'no ' * (rows is None)}directions: {dict(answers)}")


def large(folder, name, count):
    """Time the whole command on 100 synthetic mocks of 900 bins, with a matrix and without."""
    x, segment = np.tile(np.arange(1.0, 21), 45), np.repeat(np.arange(45), 20)
    truth = np.kron(0.7 * np.eye(45) + 0.3, 0.4 ** np.abs(np.arange(20) - np.arange(20)[:, None]))
    noise = np.random.default_rng(1).standard_normal((100, 900)) @ np.linalg.cholesky(truth).T
    options = {"bins": Bins(x, segment), "directions": [x**-k for k in range(5)], "jobs": 1}
    for matrix in (truth, None):
        with tempfile.TemporaryDirectory() as output:
            start = time.process_time()
            validate(100 / x + noise, matrix, output, **options)
            print(f"{'no' if matrix is None else 'a'} matrix: {time.process_time() - start:.0f} s")


if __name__ == "__main__":
    jobs = {"matrices": matrices, "own": own, "large": large}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--names", nargs="+", default=["boss", "kids1000", "decade"])
    parser.add_argument("--sets", type=int, default=100)
    given = parser.parse_args()
    for name in given.names[: 1 if given.job == "large" else None]:
        jobs[given.job](given.folder, name, given.sets)
