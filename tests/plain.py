"""The estimators as plain loops, written from the papers' equations and nothing else."""

import itertools
import math

import numpy as np


def sample(mocks):
    x = mocks - mocks.mean(axis=0)
    return sum(np.outer(row, row) for row in x) / (len(x) - 1)


def covariance_shrinkage(mocks, target=None):
    n, d = mocks.shape
    x, s = mocks - mocks.mean(axis=0), sample(mocks)
    t = np.diag(np.diag(s)) if target is None else target
    above = below = 0.0
    for i, j in itertools.product(range(d), repeat=2):
        w = x[:, i] * x[:, j]
        variance = n / (n - 1) ** 3 * np.sum((w - w.mean()) ** 2)
        above += 0 if target is None and i == j else variance
        below += (s[i, j] - t[i, j]) ** 2
    intensity = min(max(above / below, 0), 1)
    return (1 - intensity) * s + intensity * t, intensity


def precision_shrinkage(mocks, target=None):
    n, d = mocks.shape
    inverse = np.linalg.inv(sample(mocks))
    p0 = np.diag(np.linalg.eigvalsh(inverse)) if target is None else np.linalg.inv(target)
    trace_norm, norm0 = np.linalg.norm(inverse, "nuc"), np.linalg.norm(p0)
    overlap = np.trace(inverse @ p0)
    below = np.linalg.norm(inverse) ** 2 * norm0**2 - overlap**2
    alpha = 1 - d / n - trace_norm**2 * norm0**2 / n / below
    beta = (1 - d / n - alpha) * overlap / norm0**2
    return alpha * inverse + beta * p0, alpha, beta


def nercome_split(mocks, split, draws, rng):
    """Return the mean Z and Q(s), from one `eigh` a draw."""
    n, d = mocks.shape
    x = mocks - mocks.mean(axis=0)
    if math.comb(n, split) <= draws:
        every = itertools.combinations(range(n), split)
        orders = [[*first, *(set(range(n)) - set(first))] for first in every]
    else:
        orders = [rng.permutation(n) for _ in range(draws)]
    z, mean_s2 = np.zeros((d, d)), np.zeros((d, d))
    for order in orders:
        x1, x2 = x[order[:split]], x[order[split:]]
        s2 = x2.T @ x2 / (n - split - 1)
        u = np.linalg.eigh(x1.T @ x1 / (split - 1))[1]
        diagonal = np.sum(u * (s2 @ u), axis=0)
        if split < d:
            diagonal[: d - split] = diagonal[: d - split].mean()
        z += (u * diagonal) @ u.T / len(orders)
        mean_s2 += s2 / len(orders)
    return z, np.linalg.norm(z - mean_s2)


def nercome(mocks, splits, draws=1000, seed=0):
    rng = np.random.default_rng(seed)
    results = {split: nercome_split(mocks, split, draws, rng) for split in splits}
    best = min(results, key=lambda split: results[split][1])
    return results[best][0], best


def qis(mocks):
    n, d = mocks.shape
    c = d / (n - 1)
    values, u = np.linalg.eigh(sample(mocks))
    x = 1 / values[max(0, d - n + 1) :]
    b = min(c**2, c**-2) ** 0.35 / d**0.35
    shrunk = [1 / ((c - 1) * x.mean()) for _ in range(d - len(x))]
    for xi in x:
        theta = np.mean([xj * (xj - xi) / ((xj - xi) ** 2 + b**2 * xj**2) for xj in x])
        hilbert = np.mean([b * xj**2 / ((xj - xi) ** 2 + b**2 * xj**2) for xj in x])
        a = theta**2 + hilbert**2
        inverse = (1 - c) ** 2 + 2 * c * (1 - c) * theta + c**2 * a if d <= n - 1 else a
        shrunk.append(1 / (xi * inverse))
    return u @ np.diag(shrunk) @ u.T * values.sum() / sum(shrunk)
