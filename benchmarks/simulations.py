"""The figures of docs/simulations.md: python benchmarks/simulations.py DATA [TABLE ...].

DATA is the folder that holds `suites`. All tables take about 12 minutes on one core.
"""

import sys
import time
import warnings
from functools import partial
from itertools import combinations_with_replacement, product
from pathlib import Path

import numpy as np
from scipy import linalg, spatial, special, stats
from scipy.interpolate import RBFInterpolator
from timing import row

from cobaya_shrinkage import Bins, SimulatedModel

DATA = Path(sys.argv[1]) / "suites"
PEAKS = np.load(DATA / "peak_steps.npz")
ROWS, BINS = PEAKS["simulations"].astype(float), Bins(PEAKS["x"], PEAKS["segment"])
MEAN, NOISE = ROWS[0].mean(axis=0), ROWS - ROWS.mean(axis=1, keepdims=True)
WHITE = np.linalg.inv(np.linalg.cholesky(np.cov(ROWS[0].T))).T
STEPS, D = np.vstack([np.zeros(3), np.eye(3)]), len(MEAN)
X, SIGMA = np.linspace(-1, 1, D), ROWS[0].std(axis=0)


def covered(ranks, level=0.683):
    """Return the range over the columns of the share of central intervals that hold the truth."""
    shares = np.atleast_1d(100 * np.mean(np.abs(2 * np.array(ranks) - 1) < level, axis=0))
    return " to ".join(dict.fromkeys(f"{x:.0f}" for x in (shares.min(), shares.max())))


def scored(logs, values, truth):
    """Return the posterior's probability below the truth, and its standard deviation."""
    weights = special.softmax(logs)
    return weights @ (values < truth), np.sqrt(weights @ (values - weights @ values) ** 2)


def gaussian(mean, whitener, scale, data, points):
    return -np.sum(((mean(points) - data) @ whitener.T) ** 2, axis=-1) / (2 * scale)


def stepped(rng, n, matched):
    """Return 50 mocks, n realisations at each step, and the noise that is left for data."""
    order = rng.permutation(1000)
    rows = [NOISE[k, order[50 + (0 if matched else k * n) :][:n]] for k in range(4)]
    return ROWS[0, order[:50]], np.array(rows), NOISE[0, order[300:]]


def steps(suites=40, truths=40):
    """The oracle knows the one direction in the bins that holds the signal, and its true noise."""
    row(
        *("A step", "Seeds", "Fields", "68%", "95%", "Plain", "Measured best: 68%", "95%", "Width"),
        *("True best: 68%", "Oracle's", "Width"),
    )
    slopes = ROWS[1:].mean(axis=1) - MEAN
    left, _, right = np.linalg.svd(slopes @ WHITE)
    along, grid = WHITE @ right[0], 6 * stats.qmc.Sobol(3, seed=0).random(2048) - 3
    mixing = np.column_stack([1 - grid.sum(axis=1), grid])
    for n, matched, fields in product((10, 50), (True, False), (1, 13)):
        between = np.cov(NOISE @ along) * (1 if matched else np.eye(4))
        variance, found = 1 / fields + np.sum(mixing @ between * mixing, axis=1) / n, []
        for seed in range(suites):
            mocks, noise, spare = stepped(rng := np.random.default_rng(seed), n, matched)
            rows = MEAN + (STEPS @ slopes)[:, None] + noise
            options = {"mocks": mocks, "bins": BINS, "covariance_scale": 1 / fields}
            model, means = SimulatedModel(rows, STEPS, "abc", **options), rows.mean(axis=1)
            best = np.linalg.svd((means[1:] - means[0]) @ WHITE)[0][:, 0]
            axes = np.column_stack([np.eye(3), best, left[:, 0]])
            for truth in rng.uniform(-3, 3, (truths, 3)):
                data = MEAN + truth @ slopes + rng.choice(spare) / np.sqrt(fields)
                plain = gaussian(
                    lambda m: m, model.estimate.whitener, 1 / fields, data, mixing @ means
                )
                oracle = -(((mixing @ means - data) @ along) ** 2 / variance + np.log(variance)) / 2
                logs = model.loglike(data, grid), plain, oracle
                found.append([scored(one, grid @ axes, truth @ axes) for one in logs])
        (ours, width), (plain, _), (oracle, least) = np.transpose(found, (1, 2, 0, 3))
        ratio = np.round(width.mean(axis=0) / least.mean(axis=0), 2)
        row(
            *(n, "matched" if matched else "unmatched", fields, covered(ours[:, :3])),
            *(covered(ours[:, :3], 0.95), covered(plain[:, :3]), covered(ours[:, 3])),
            *(covered(ours[:, 3], 0.95), ratio[3], covered(ours[:, 4]), covered(oracle[:, 4])),
            ratio[4],
        )


def curved_mean(p, rng, strength=15):
    """Return a mean that is no polynomial, on which posteriors are about 1/`strength` wide."""
    shapes = SIGMA * np.cos(np.arange(p + 3)[:, None] * (np.pi * (X + 1) / 2 + 0.3))
    shapes *= strength / np.linalg.norm(shapes @ WHITE, axis=1, keepdims=True)
    warp, bend = rng.normal(size=(p, p)) / p**0.5, rng.normal(size=(p, 3)) / p**0.5

    def mean(points):
        parts = [points + 0.15 * np.sin(2 * points @ warp + 1), 0.3 * np.exp(0.7 * points @ bend)]
        return MEAN + np.concatenate(parts, axis=-1) @ shapes

    return mean


def importance(loglike, truth, low, high, width, rng):
    """Score a posterior under a flat prior, by importance sampling that starts wide of it."""
    centre, shape = truth, np.diag(width**2)
    for size in (250, 250, 600):
        proposal = stats.multivariate_t(centre, shape, df=6)
        points = proposal.rvs(size, random_state=rng)
        inside = np.all((points > low) & (points < high), axis=1)
        logs = np.where(inside, loglike(points) - proposal.logpdf(points), -np.inf)
        weights = special.softmax(logs)
        centre = weights @ points
        shape = (points - centre).T * weights @ (points - centre) + 0.15 * shape
    return scored(logs, points, truth)


def quadratic(points, values):
    """Return the least-squares quadratic through the values."""
    pairs = [*combinations_with_replacement(range(points.shape[1] + 1), 2)]

    def terms(x):
        return np.column_stack([np.ones(len(x)), x])[:, pairs].prod(axis=-1)

    coefficients = np.linalg.lstsq(terms(points), values)[0]
    return lambda x: terms(x) @ coefficients


def hypercube(p, count, noise, suites, truths):
    found = []
    for seed in range(suites):
        rng = np.random.default_rng([seed, p, count])
        mean, order = curved_mean(p, rng), rng.permutation(1000)
        points = 2 * stats.qmc.LatinHypercube(p, seed=seed).random(count) - 1
        rows = mean(points) + noise * NOISE[0, order[50 : 50 + count]]
        model = SimulatedModel(
            rows[:, None], points, "abcde"[:p], mocks=ROWS[0, order[:50]], bins=BINS
        )
        others = [
            partial(gaussian, m, model.estimate.whitener, 1)
            for m in (quadratic(points, rows), mean)
        ]
        for truth in rng.uniform(-1, 1, (truths, p)):
            data = mean(truth) + NOISE[0, rng.choice(order[550:])]
            box = truth, -1, 1, np.full(p, 0.12), rng
            found.append([importance(partial(f, data), *box) for f in (model.loglike, *others)])
    (ours, width), (plain, _), (exact, least) = np.transpose(found, (1, 2, 0, 3))
    ratio = np.max(width.mean(axis=0) / least.mean(axis=0))
    row(
        p,
        count,
        noise,
        covered(ours),
        covered(ours, 0.95),
        covered(plain),
        covered(exact),
        f"{ratio:.2f}",
    )


def hypercubes():
    row("Parameters", "Points", "Noise", "68%", "95%", "Plain quadratic", "Exact", "Width")
    for p, count in product((2, 5), (50, 500)):
        hypercube(p, count, 1, 30, 25)
    for p, count in ((2, 50), (5, 200)):
        hypercube(p, count, 0, 20, 15)


def converged():
    """Steps with 1000 realisations or no noise, against the exact model under the same estimate."""
    row("Realisations", "Noise", "Fields", "Widths")
    slopes, grid = ROWS[1:].mean(axis=1) - MEAN, 6 * stats.qmc.Sobol(3, seed=0).random(8192) - 3
    axes = np.column_stack([np.eye(3), np.linalg.svd(slopes @ WHITE)[0][:, 0]])
    for (n, noise), fields in product(((1000, 1), (10, 0)), (1, 13)):
        rows, rng = (
            MEAN + (STEPS @ slopes)[:, None] + noise * NOISE[:, :n],
            np.random.default_rng(0),
        )
        options = {"mocks": ROWS[0, :50], "bins": BINS, "covariance_scale": 1 / fields}
        model, widths = SimulatedModel(rows, STEPS, "abc", **options), []
        exact = partial(gaussian, lambda x: MEAN + x @ slopes, model.estimate.whitener, 1 / fields)
        for truth in rng.uniform(-3, 3, (100, 3)):
            data = MEAN + truth @ slopes + rng.choice(NOISE[0]) / np.sqrt(fields)
            widths.append(
                [scored(f(data, grid), grid @ axes, 0)[1] for f in (model.loglike, exact)]
            )
        row(n, noise, fields, np.round(np.divide(*np.mean(widths, axis=0)), 2))


def minkowski():
    """Each point inside the others' hull in Ωm and σ8 is left out, and its realisations fitted."""
    saved = np.load(DATA / "minkowski.npz")
    rows, points = saved["simulations"].astype(float), saved["parameters"]
    low, high = points.min(axis=0), points.max(axis=0)
    grid = low + (high - low) * stats.qmc.Sobol(3, seed=0).random(2**12)
    row(
        "Mocks",
        "Points",
        "68%",
        "All three",
        "95%",
        "Plain splines",
        "All three",
        "Width over prior's",
    )
    for n in (50, 1000):
        found, options = (
            [],
            {"mocks": saved["mocks"][:n], "bins": Bins(saved["x"], saved["segment"])},
        )
        for out, truth in enumerate(points):
            kept = np.arange(len(points)) != out
            if spatial.Delaunay(points[kept][:, ::2]).find_simplex(truth[::2]) < 0:
                continue
            model = SimulatedModel(rows[kept], points[kept], saved["parameter_names"], **options)
            unit = (points[kept] - low) / (high - low)
            means = RBFInterpolator(unit, rows[kept].mean(axis=1))((grid - low) / (high - low))
            for data in rows[out]:
                plain = gaussian(lambda m: m, model.estimate.whitener, 1, data, means)
                found.append(
                    [scored(one, grid, truth) for one in (model.loglike(data, grid), plain)]
                )
        (ours, width), (plain, _) = np.transpose(found, (1, 2, 0, 3))
        row(
            *(n, len(ours) // 10, covered(ours), covered(ours.ravel()), covered(ours, 0.95)),
            *(covered(plain), covered(plain.ravel())),
            np.round(width.mean(axis=0) * 12**0.5 / (high - low), 2),
        )


def errors_of(fisher):
    return np.sqrt(np.diag(np.linalg.inv(fisher)))


def coulton_wandelt(differences, rng):
    """Return the standard and the combined errors, from whitened (p, n, d) differences."""
    standard, compressed = differences.mean(axis=1) @ differences.mean(axis=1).T, []
    for _ in range(20):
        a, b = (part.mean(axis=1) for part in np.split(rng.permutation(differences, axis=1), 2, 1))
        compressed.append(b @ a.T @ np.linalg.solve(a @ a.T, a @ b.T))
    root = linalg.sqrtm(standard)
    between = linalg.sqrtm(np.linalg.solve(root, np.linalg.solve(root, np.mean(compressed, 0)).T))
    return errors_of(standard), errors_of(root @ between.real @ root)


def forecasts(suites=40, n=20):
    """A signal is the squared length of a whitened derivative, over that of its noise.

    The derivatives overlap, but in the last rows, where they are orthogonal.
    """
    row("Signals", "Seeds", "Range holds", "Infinite", "Error in ln σ", "Standard", "Combined")
    shapes = np.array([MEAN, MEAN * X, SIGMA * np.sin(4 * X)])
    shapes /= np.linalg.norm(shapes @ WHITE, axis=1, keepdims=True)
    apart = np.linalg.qr((shapes @ WHITE).T)[0].T @ np.linalg.inv(WHITE)
    cases = [(shapes, one) for one in ([0.25] * 3, [0.5] * 3, [1] * 3, [4, 2, 0], [20] * 3)]
    for (units, signals), matched in product([*cases, (apart, [2, 2, 0])], (True, False)):
        power = np.mean(((NOISE[1:] - NOISE[0]) @ WHITE) ** 2) if matched else 2
        slopes, acts = units * np.sqrt(np.c_[[*signals]] * D * power / n), np.greater(signals, 0)
        exact, found = errors_of((white := slopes[acts] @ WHITE) @ white.T), []
        for seed in range(suites):
            mocks, noise, _ = stepped(rng := np.random.default_rng(seed), n, matched)
            rows = MEAN + (STEPS @ slopes)[:, None] + noise
            model = SimulatedModel(rows, STEPS, "abc", mocks=mocks, bins=BINS)
            ours, others = model.forecast(), (rows[1:] - rows[0]) @ model.estimate.whitener.T
            ranges = np.transpose([*ours.ranges.values()])
            found.append([*ranges, [*ours.errors.values()], *coulton_wandelt(others, rng)])
        low, high, *errors = np.transpose(found, (1, 0, 2))
        holds = np.mean((low[:, acts] < exact) & (exact < high[:, acts]), axis=0)
        row(
            *(signals, "matched" if matched else "unmatched", np.round(100 * holds)),
            np.round(100 * np.isinf(high).mean(axis=0)),
            *(f"{np.median(np.abs(np.log(one[:, acts] / exact))):.2f}" for one in errors),
        )


def speed():
    """scikit-learn is timed on one bin of the hundred."""
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    rng = np.random.default_rng(0)
    points = 2 * stats.qmc.LatinHypercube(5, seed=0).random(2000) - 1
    rows = 5 * np.sin(points @ rng.normal(0, 0.5, (5, 100)) + 1) + rng.normal(size=(2000, 100))
    start, mocks = time.process_time(), rng.normal(size=(200, 100))
    model = SimulatedModel(rows[:, None], points, "abcde", mocks=mocks)
    built = time.process_time()
    for point in points:
        model.loglike(rows[0], point)
    stepped = time.process_time()
    kernel = kernels.ConstantKernel() * kernels.RBF(np.ones(5)) + kernels.WhiteKernel()
    GaussianProcessRegressor(kernel).fit(points, rows[:, 0])
    row("Build, s", "Step, ms", "scikit-learn for one bin, s")
    row(*np.round([built - start, (stepped - built) / 2, time.process_time() - stepped], 2))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    tables = steps, hypercubes, converged, minkowski, forecasts, speed
    for table in tables:
        if table.__name__ in sys.argv[2:] or not sys.argv[2:]:
            print(f"\n{table.__name__}")
            table()
