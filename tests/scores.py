"""How the tests and the benchmarks score an estimate on mocks that it never saw."""

import numpy as np
from scipy import special, stats

from cobaya_shrinkage.estimators.empirical_bayes.unknown_directions import TOLERATED


def sets_of(mocks, n, count):
    """Yield sets of n mocks with all the others: consecutive, then reshuffled once they run out."""
    rng, order, each = np.random.default_rng(0), np.arange(len(mocks)), len(mocks) // n
    for index in range(count):
        if index and not index % each:
            order = rng.permutation(order)
        rows = order[index % each * n :][:n]
        yield mocks[rows], np.delete(mocks, rows, axis=0)


def squared_true_loss(fit, others):
    """Return an unbiased estimate of the squared loss against the true covariance."""
    y = (others - others.mean(axis=0)) @ np.linalg.cholesky(fit.precision)
    (n, d), lengths = y.shape, np.sum(y**2, axis=1)
    pairs = (np.sum((y.T @ y) ** 2) - np.sum(lengths**2)) / ((n - 1) * (n - 2))
    return pairs - 2 * lengths.sum() / (n - 1) + d


def median_root(squares):
    return np.sqrt(max(np.median(squares), 0))


def covered(fit, others, directions):
    """Return how often, in percent, each parameter's interval holds the truth.

    The shape is (form: t or Gaussian, level: 68.3% or 95.4%, parameter).
    """
    noise, weights = others - others.mean(axis=0), fit.precision @ directions.T
    spread = np.linalg.inv(directions @ weights)
    errors = noise @ weights @ spread
    left = noise - errors @ directions
    misfit = np.sum(left @ fit.precision * left, axis=1)
    dof = fit.dof + others.shape[1] - len(directions)
    gaussian = np.abs(errors) / np.sqrt(spread.diagonal())
    student = gaussian / np.sqrt((fit.dof - 2 + misfit) / dof)[:, None]
    return 100 * np.array(
        [
            [np.mean(student < stats.t.ppf(stats.norm.cdf(s), dof), axis=0) for s in (1, 2)],
            [np.mean(gaussian < s, axis=0) for s in (1, 2)],
        ]
    )


def amplitude_and_slope(mocks, bins):
    """Return the mean, and the mean times each block's standardized x."""
    x, mean = bins.x.copy(), mocks.mean(axis=0)
    blocks = getattr(bins, "block", np.zeros(len(x)))
    for block in blocks == np.unique(blocks)[:, None]:
        x[block] = (x[block] - x[block].mean()) / x[block].std()
    return np.array([mean, mean * x])


def leading_mode(covariance):
    """Return the leading eigenvector of the standardized columns, in the data's units."""
    sigma = np.sqrt(covariance.diagonal())
    return np.linalg.eigh(covariance / np.outer(sigma, sigma))[1][:, -1] * sigma


def covered_each_way(fit, directions, others, truth=None):
    """Return the Gaussian 68.3% coverage in percent: together, alone, and of the best combination.

    The best is the leading eigenvector of the estimate's own standardized Fisher matrix. The
    noise is that of the `others`, unless its covariance is known.
    """
    weights = directions @ fit.precision
    fisher = weights @ directions.T
    together = np.linalg.solve(fisher, weights)
    found = []
    for rows in (together, weights, leading_mode(fisher)[None] @ together):
        claimed = np.sum(rows @ fit.covariance * rows, axis=1)
        if truth is None:
            found.append(np.mean(((others - others.mean(axis=0)) @ rows.T) ** 2 < claimed, axis=0))
        else:
            found.append(special.erf(np.sqrt(claimed / np.sum(rows @ truth * rows, axis=1) / 2)))
    return [100 * part for part in found]


def covered_along_mode(fit, others):
    """Return the coverage along the leading mode of half the `others`, for the other half."""
    first, second = np.array_split(others, 2)
    return covered_each_way(fit, leading_mode(np.cov(first.T))[None], second)[1].item()


def squared_loss(fit, others, truth=None):
    """Return the squared loss: exact where the `truth` is known."""
    if truth is None:
        return squared_true_loss(fit, others)
    return np.sum((fit.whitener @ truth @ fit.whitener.T - np.eye(len(truth))) ** 2)


def stops(fit):
    """Return whether `estimate` would refuse this fit for its lack of directions."""
    return fit.diagnostics["unknown_directions"] > TOLERATED
