"""Each vectorised estimator against a plain loop written from its paper."""

import math

import numpy as np
import plain
import pytest
from scipy import integrate, special

from cobaya_shrinkage import MultipoleBins, estimate
from cobaya_shrinkage.estimators.nercome import candidate_splits
from cobaya_shrinkage.estimators.sample import pseudo_mocks
from cobaya_shrinkage.estimators.targets import gaussian_covariance


def correlated(n, d, seed=0):
    rng = np.random.default_rng(seed)
    return 5 + rng.standard_normal((n, d)) @ (np.eye(d) + 0.4 * rng.standard_normal((d, d)))


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-11 * np.abs(expected).max())


TARGETS = [None, np.diag([1.0, 2, 3, 4]) + 0.3]


def test_sample_has_the_hartlap_factor_in_its_precision_only():
    mocks = correlated(75, 4)
    fit = estimate(mocks, "sample")
    close(fit.covariance, plain.sample(mocks))
    close(fit.precision, 69 / 74 * np.linalg.inv(plain.sample(mocks)))


@pytest.mark.parametrize("target", TARGETS)
def test_covariance_shrinkage(target):
    mocks = correlated(75, 4)
    fit = estimate(mocks, "covariance_shrinkage", target=target)
    covariance, intensity = plain.covariance_shrinkage(mocks, target)
    assert 0 < intensity < 1
    close(fit.diagnostics["intensity"], intensity)
    close(fit.covariance, covariance)
    close(fit.precision, np.linalg.inv(covariance))


@pytest.mark.parametrize("target", TARGETS)
def test_precision_shrinkage(target):
    mocks = correlated(75, 4)
    fit = estimate(mocks, "precision_shrinkage", target=target)
    precision, alpha, beta = plain.precision_shrinkage(mocks, target)
    close([fit.diagnostics["alpha"], fit.diagnostics["beta"]], [alpha, beta])
    close(fit.precision, precision)


@pytest.mark.parametrize(("n", "d"), [(75, 4), (12, 20), (13, 12)])
def test_qis(n, d):
    mocks = correlated(n, d)
    close(estimate(mocks, "qis", standardize=False).covariance, plain.qis(mocks))


@pytest.mark.parametrize("split", [2, 73])
def test_nercome_over_every_draw_of_one_split(split):
    mocks, draws = correlated(75, 4), math.comb(75, 2)
    expected, _ = plain.nercome_split(mocks, split, draws, None)
    close(estimate(mocks, "nercome", split=split, draws=draws).covariance, expected)


@pytest.mark.parametrize(("n", "d"), [(9, 4), (10, 7), (9, 18)])
def test_nercome_search_is_exact_where_all_draws_are_taken(n, d):
    mocks = correlated(n, d)
    fit = estimate(mocks, "nercome")
    expected, split = plain.nercome(mocks, range(2, n - 1))
    assert fit.diagnostics["split"] == split
    close(fit.covariance, expected)


def test_nercome_random_draws_differ_from_the_plain_loop_by_its_own_scatter():
    mocks = correlated(75, 4)
    runs = [plain.nercome_split(mocks, 50, 1000, np.random.default_rng(s))[0] for s in range(1, 7)]
    scatter = np.linalg.norm(np.std(runs, axis=0, ddof=1))
    ours = estimate(mocks, "nercome", split=50).covariance
    assert np.linalg.norm(ours - np.mean(runs, axis=0)) < 3 * scatter


def test_nercome_search_gives_the_matrix_of_the_split_that_it_names():
    mocks = correlated(24, 10)
    searched = estimate(mocks, "nercome", seed=3)
    split = searched.diagnostics["split"]
    close(estimate(mocks, "nercome", seed=3, split=split).covariance, searched.covariance)
    assert not np.allclose(estimate(mocks, "nercome", split=split).covariance, searched.covariance)


def test_nercome_searches_the_papers_splits():
    assert candidate_splits(24) == list(range(2, 23))
    assert {205, 1638, 1843, 91, 1980, 1935} < set(candidate_splits(2048))
    assert len(candidate_splits(2048)) == 20


@pytest.mark.parametrize("name", ["covariance_shrinkage", "precision_shrinkage", "qis"])
def test_standardize_works_on_unit_variance_columns(name):
    mocks = correlated(75, 4) * [1, 10, 100, 1000]
    scale = mocks.std(axis=0, ddof=1)
    unit = estimate(mocks / scale, name, standardize=False).covariance
    close(estimate(mocks, name, standardize=True).covariance / np.outer(scale, scale), unit)


def test_gaussian_target_is_the_integral_over_mu():
    bins = MultipoleBins([0.1, 0.2] * 3, [0, 0, 2, 2, 4, 4], [50, 300] * 3, shot_noise=2.0)
    mean = np.array([9.0, 5, 4, 2, 1, 0.5])
    expected = np.zeros((6, 6))
    for i, j in np.argwhere(bins.k[:, None] == bins.k):
        a, b, poles = bins.ell[i], bins.ell[j], mean[i % 2 :: 2]

        def integrand(mu, a=a, b=b, poles=poles):
            power = poles @ special.eval_legendre([0, 2, 4], mu) + 2
            return power**2 * special.eval_legendre(a, mu) * special.eval_legendre(b, mu)

        expected[i, j] = (
            (2 * a + 1) * (2 * b + 1) / bins.n_modes[i] * integrate.quad(integrand, -1, 1)[0]
        )
    close(gaussian_covariance(mean, bins), expected)


def test_gaussian_target_finds_the_amplitude():
    k = np.tile(np.linspace(0.02, 0.2, 10), 2)
    bins = MultipoleBins(k, np.repeat([0, 2], 10), 1e6 * k**2, shot_noise=100.0)
    mean = 50 / k * np.repeat([1, 0.4], 10)
    truth = 7 * gaussian_covariance(mean, bins)
    fit = estimate(
        pseudo_mocks(truth, 30, mean), "covariance_shrinkage", bins=bins, target="gaussian"
    )
    close(fit.covariance, truth)


def test_pseudo_mocks_have_exactly_the_covariance_and_the_mean():
    covariance = plain.sample(correlated(9, 4))
    mocks = pseudo_mocks(covariance, 9, np.arange(4.0))
    close(plain.sample(mocks), covariance)
    close(mocks.mean(axis=0), np.arange(4.0))


def test_the_gaussian_target_continues_the_monopole_past_its_cut():
    k = np.array([0.1, 0.2, 0.1, 0.2])
    bins, mean = MultipoleBins(k, [0, 0, 2, 2], 1e4 * k**2), k**-0.9 * [1, 1, 0.4, 0.4]
    kept = np.array([0, 2, 3])
    close(
        gaussian_covariance(mean[kept], bins.take(kept)),
        gaussian_covariance(mean, bins)[np.ix_(kept, kept)],
    )
