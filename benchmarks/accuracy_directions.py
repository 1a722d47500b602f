"""The tables of benchmarks/accuracy.py along real parameters, with and without their directions."""

import numpy as np
from accuracy_scores import header, listed, row
from real_sets import Sample, suite, survey
from scores import covered_each_way, leading_mode, median_root, sets_of, squared_loss, stops
from spectra import histograms

from cobaya_shrinkage import Bins
from cobaya_shrinkage.estimators.build import build
from cobaya_shrinkage.estimators.contract import Request

# The calibration, the stop and the targets were designed without these.
BLIND = ("minkowski", "decade")
SURVEYS = ("kids1000", "des_y1_3x2pt", "decade", "hsc_y3")


def _samples(data):
    for name in ("peak_steps", "l1_norms", "minkowski"):
        yield name, suite(data, name)
    yield "Histograms", Sample(*histograms(8000, seed=1))


def _fits(sample, n, count, directions):
    for mocks, others in sets_of(sample.mocks, n, count):
        fit = build("empirical_bayes", Request(mocks, sample.bins, None, directions))
        coverage = covered_each_way(fit, sample.derivatives, others, sample.truth)
        yield coverage, squared_loss(fit, others, sample.truth), stops(fit)


def derivatives(data, count):
    _along_derivatives(_samples(data), count)


def lensing(data, count):
    samples = {name: survey(data, name) for name in SURVEYS}
    _along_derivatives(samples.items(), count)
    header("Set", "None: together", "None: alone", "None: loss as `Bins`")
    for name, sample in samples.items():
        rates = [coverage[:2] for coverage, _, _ in _fits(sample, 24, count, None)]
        squares = [square for _, square, _ in _fits(sample.generic(), 24, count // 4, None)]
        row(name, *(listed(way, 0) for way in np.mean(rates, 0)), f"{median_root(squares):.1f}")


def _along_derivatives(samples, count):
    header(
        *("Set", "d", "n", "Sets", "Together", "Alone", "Best", "Scatter", "Loss"),
        *("None: loss", "None: worst", "Stops", "Worst, if passed"),
    )
    for name, sample in samples:
        d = len(sample.bins)
        for n in (n for n in (24, 100, 400) if 2 * n < len(sample.mocks)):
            # Coverage scatters less with more mocks, and a survey's estimate is slow.
            sets = max(count * {24: 8, 100: 3, 400: 1}[n] // (4 if d > 200 else 2), 2)
            given, squares, _ = zip(*_fits(sample, n, sets, sample.derivatives), strict=True)
            none = list(_fits(sample, n, sets // 2 if d > 200 else sets, None))
            each = np.array([np.concatenate(coverage) for coverage, _, _ in none])
            passed = ~np.array([stopped for _, _, stopped in none])
            row(
                *(name + " (blind)" * (name in BLIND), d, n, sets),
                *(listed(np.mean(way, axis=0), 0) for way in zip(*given, strict=True)),
                f"{np.std([np.concatenate(one) for one in given], axis=0, ddof=1).mean():.0f}",
                *(f"{median_root(some):.2f}" for some in (squares, [one[1] for one in none])),
                f"{each.mean(axis=0).min():.0f}",
                f"{np.sum(~passed)} of {len(none)}",
                f"{each[passed].mean(axis=0).min():.0f}" if passed.any() else "",
            )


def many(data, count):
    """Gaussian mocks of each set's covariance at n = 20 d, with no directions."""
    header("Covariance of", "d", "n", "Derivatives, alone", "Mode", "Worst direction", "Loss")
    samples = {name: suite(data, name) for name in ("peak_steps", "minkowski")}
    for name, sample in (samples | {"Histograms": Sample(*histograms(8000, seed=1))}).items():
        truth = np.cov(sample.mocks.T)
        d, root = len(truth), np.linalg.cholesky(truth)
        n, cells = 20 * d, []
        noise = np.random.default_rng(0).normal(size=(2 * count, n, d))
        for estimator, size in (("empirical_bayes", 1), ("sample", (n - 1) / (n - d - 2))):
            requests = (Request(sample.mocks.mean(axis=0) + y @ root.T, sample.bins) for y in noise)
            fits = [build(estimator, request).scaled(size) for request in requests]
            # Half the sets choose the direction in which the variance is most understated.
            white = np.mean([root.T @ fit.precision @ root for fit in fits[:count]], axis=0)
            worst = root @ np.linalg.eigh(white)[1][:, -1]
            along = np.vstack([sample.derivatives, leading_mode(truth), worst])
            rates = np.mean([covered_each_way(f, along, None, truth)[1] for f in fits[count:]], 0)
            loss = median_root([squared_loss(fit, None, truth) for fit in fits])
            cells.append([*(f"{x:.1f}" for x in (rates[:-2].min(), *rates[-2:])), f"{loss:.2f}"])
        row(name, d, n, *(f"{ours} ({theirs})" for ours, theirs in zip(*cells, strict=True)))


def white(data, count):
    header("White noise", "n", "Stops")
    rng = np.random.default_rng(1)
    for name, d, bins in (
        ("30 bins", 30, Bins(range(30))),
        ("30 columns, no `bins`", 30, None),
        ("3 segments of 20 bins", 60, Bins(np.tile(range(20), 3), np.repeat(range(3), 20))),
    ):
        for n in (10, 24):
            sets = 10 + rng.normal(size=(8 * count, n, d))
            stopped = sum(stops(build("empirical_bayes", Request(some, bins))) for some in sets)
            row(name, n, f"{stopped} of {len(sets)}")
