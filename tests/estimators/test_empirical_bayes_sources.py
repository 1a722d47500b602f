"""`empirical_bayes` on twin blocks, strong modes and a second set of mocks."""

import numpy as np
import pytest
from scipy import linalg

from cobaya_shrinkage import Bins, JointBins, MultipoleBins, estimate

X = np.linspace(0.02, 0.2, 15)
ROOT = np.random.default_rng(0).normal(size=(30, 45))
UNSTRUCTURED, BINS = ROOT @ ROOT.T, Bins(np.tile(X, 2), np.repeat(["a", "b"], 15))
# For tests of the matrix itself, where no parameter is fitted.
ANYWAY = {"allow": "unknown_directions"}


def draw(n, covariance, seed=0, mean=0):
    noise = np.random.default_rng([seed, n]).normal(size=(n, len(covariance)))
    return mean + noise @ np.linalg.cholesky(covariance).T


def loss(fit, truth):
    return np.linalg.norm(linalg.eigvalsh(truth, fit.covariance) - 1)


@pytest.mark.parametrize(
    "bins",
    [BINS, Bins(BINS.x), None, JointBins(dict.fromkeys("ab", MultipoleBins(X, 0 * X)))],
    ids=["segments", "one segment", "no bins", "joint"],
)
@pytest.mark.parametrize("correlation", [0.995, 0.999999])
def test_two_blocks_that_are_nearly_one_measurement(bins, correlation):
    truth = np.kron([[1, correlation], [correlation, 1]], np.diag(X**-4))
    few, many = (
        loss(estimate(draw(n, truth, mean=500 / BINS.x), bins=bins), truth) for n in (24, 400)
    )
    assert few < (4 if bins is None else 2.5)
    assert many < few / 2


def test_a_strong_coherent_mode_along_the_mean_is_found():
    mean = 1 + np.sin(40 * X) / 5
    truth = np.diag((mean / X / 1000) ** 2) + np.outer(mean, mean) / 30**2
    fits = [estimate(draw(24, truth, seed, mean), bins=Bins(X), **ANYWAY) for seed in range(5)]
    assert np.median([loss(fit, truth) for fit in fits]) < 1.1


def test_approximate_mocks_give_the_structure_and_the_accurate_ones_the_size():
    mocks, scale = draw(24, UNSTRUCTURED), np.sqrt(2 * np.tile(np.linspace(0.7, 1.3, 15), 2))
    second = draw(1000, UNSTRUCTURED, 1) * scale
    fit = estimate(mocks, bins=BINS, approximate_mocks=second, **ANYWAY)
    assert loss(fit, UNSTRUCTURED) < 0.55 * loss(estimate(mocks, bins=BINS, **ANYWAY), UNSTRUCTURED)
    stated = float(fit.summary.split("approximate mocks are ")[1].split()[0])
    assert stated == pytest.approx(2, rel=0.15)


def test_six_accurate_mocks_are_enough_and_six_approximate_ones_are_needed():
    second = draw(1000, UNSTRUCTURED, 1)
    assert loss(estimate(draw(6, UNSTRUCTURED), approximate_mocks=second), UNSTRUCTURED) < 2.5
    with pytest.raises(ValueError, match="`approximate_mocks` must hold at least 6"):
        estimate(draw(4, UNSTRUCTURED), "covariance_shrinkage", approximate_mocks=second[:5])
    with pytest.raises(ValueError, match="swap the two options"):
        estimate(second, approximate_mocks=draw(24, UNSTRUCTURED))


def test_approximate_mocks_of_something_else_are_left_and_named():
    truth = np.diag(BINS.x**-4)
    mocks, shuffled = draw(24, truth), np.random.default_rng(0).permutation(draw(300, truth, 1), 1)
    with pytest.warns(UserWarning, match="`approximate_mocks` gets next to no weight"):
        fit = estimate(mocks, bins=BINS, approximate_mocks=shuffled)
    assert loss(fit, truth) == pytest.approx(loss(estimate(mocks, bins=BINS), truth), rel=0.03)


def test_an_analytic_target_serves_the_approximate_mocks():
    # The target lacks a mode that only the second set has enough mocks to show.
    mode = ROOT[:, :10].sum(axis=1)
    truth = UNSTRUCTURED + np.outer(mode, mode) / 2
    mocks, second = draw(8, truth), draw(100, truth, 1)
    both = estimate(mocks, approximate_mocks=second, target=UNSTRUCTURED, **ANYWAY)
    assert loss(both, truth) < loss(estimate(mocks, approximate_mocks=second, **ANYWAY), truth)
    assert not both.warnings


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("name", ["covariance_shrinkage", "precision_shrinkage"])
def test_the_papers_estimators_shrink_to_the_approximate_mocks(name, standardize):
    mocks, second = draw(80, UNSTRUCTURED), 3 * draw(300, UNSTRUCTURED, 1)
    alone, helped = (
        estimate(mocks, name, approximate_mocks=given, standardize=standardize)
        for given in (None, second)
    )
    assert loss(helped, UNSTRUCTURED) < 0.8 * loss(alone, UNSTRUCTURED)
