"""What `estimate` does with awkward and bad input."""

import numpy as np
import plain
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cobaya_shrinkage import Bins, MultipoleBins, estimate
from cobaya_shrinkage.estimators.table import ESTIMATORS

D = 8
K = np.tile([0.02, 0.04, 0.06, 0.08], 2)
BINS = MultipoleBins(K, np.repeat([0, 2], 4), 1e6 * K**2)


def draw(n=40, seed=0):
    rng = np.random.default_rng(seed)
    return (10 + rng.standard_normal((n, D)) @ (np.eye(D) + 0.3 * np.eye(D, k=1))) / K


@pytest.mark.parametrize("name", ESTIMATORS)
def test_the_mocks_and_the_global_random_state_are_untouched(name):
    mocks = draw()
    before, state = mocks.copy(), np.random.get_state()[1].copy()  # noqa: NPY002
    first, second = (estimate(mocks, name, bins=BINS).covariance for _ in range(2))
    assert np.array_equal(first, second)
    assert np.array_equal(mocks, before)
    assert mocks.flags.writeable
    assert np.array_equal(np.random.get_state()[1], state)  # noqa: NPY002


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize("extra", [0, 1, 2, 4])
@pytest.mark.parametrize("form", ["auto", "gaussian", "sellentin_heavens"])
def test_few_mocks_work_or_name_the_way_out(name, extra, form):
    def run():
        return estimate(draw(D + extra), name).loglike(np.ones(D), form, n_parameters=2)

    least = {"auto": 5, "gaussian": 3, "sellentin_heavens": 1}[form] if name == "sample" else 0
    if extra < least or (name, extra) == ("precision_shrinkage", 0):
        with pytest.raises(ValueError, match=r"at least \d+ mocks.*empirical_bayes"):
            run()
    elif name == "precision_shrinkage" and plain_is_indefinite(draw(D + extra)):
        with pytest.raises(ValueError, match="indefinite"):
            run()
    else:
        assert -np.inf < run() < 0


def plain_is_indefinite(mocks, target=None):
    return np.linalg.eigvalsh(plain.precision_shrinkage(mocks, target)[0])[0] < 0


def test_an_indefinite_precision_shrinkage_is_refused():
    mocks = draw(12)
    target = np.cov(mocks.T) + 1e-3 * np.diag(mocks.var(axis=0))
    target[0, 0] *= 3
    assert plain_is_indefinite(mocks, target)
    with pytest.raises(ValueError, match=r"indefinite.*covariance_shrinkage"):
        estimate(mocks, "precision_shrinkage", target=target)


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (np.s_[:, 5], 3.0, r"same value in column 5 \(P2 at k = 0.04\)"),
        (np.s_[:, 6], draw()[:, 1], r"column 6 .* repeats column 1"),
        (np.s_[17], draw()[3], "row 17 repeats the mock in row 3"),
        (np.s_[9, 2], np.nan, "nan in the mock in row 9, at column 2"),
        (np.s_[9, 2], np.inf, "inf in the mock in row 9, at column 2"),
    ],
)
def test_degenerate_mocks_are_named(name, place, value, message):
    mocks = draw()
    mocks[place] = value
    with pytest.raises(ValueError, match=message):
        estimate(mocks, name, bins=BINS)


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize("precision", [np.float64, np.float32])
def test_a_column_that_sums_others_is_named(name, precision):
    mocks = draw() + 1e4
    mocks[:, 4] = mocks[:, 0] + 2 * mocks[:, 1]
    with pytest.raises(ValueError, match=r"singular: column 4.*mask: \[0, 1, 2, 3, 5, 6, 7\]"):
        estimate(precision(mocks), name)


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize("units", [K, np.repeat([1, 1e-12], 4)])
def test_standardized_estimates_ignore_units(name, units):
    mocks, residual = draw(), 1 / K
    before, after = (
        estimate(mocks * u, name, standardize=True, bins=Bins(K, BINS.ell)).loglike(
            residual * u, "gaussian"
        )
        for u in (1, units)
    )
    assert after == pytest.approx(before, rel=1e-5)


@pytest.mark.parametrize(
    ("name", "n"),
    [(name, n) for name, line in ESTIMATORS.items() for n in (6, 40) if n >= line.least_mocks(D)],
)
def test_a_tiny_segment_is_not_called_singular(name, n):
    mocks = draw(n) * np.repeat([1, 1e-12], 4)
    fit = estimate(mocks, name, standardize=False)
    assert np.isfinite(fit.loglike(mocks[0] - mocks[1], "gaussian"))


def test_transposed_mocks_are_settled_by_the_bins():
    expected = estimate(draw(), "sample").covariance
    assert np.array_equal(estimate(draw().T, "sample", bins=BINS).covariance, expected)


@given(
    st.permutations(range(D)),
    st.sampled_from(["covariance_shrinkage", "precision_shrinkage"]),
    st.sampled_from(["empirical", "gaussian"]),
)
def test_the_order_of_the_columns_does_not_matter(order, name, target):
    order = np.array(order)
    expected = estimate(draw(), name, bins=BINS, target=target).covariance[np.ix_(order, order)]
    shuffled = estimate(draw()[:, order], name, bins=BINS.take(order), target=target)
    np.testing.assert_allclose(shuffled.covariance, expected, rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimator": "nercom"}, "Choose from empirical_bayes, sample.*Did you mean `nercome`"),
        ({"estimator": "qis", "target": "empirical"}, "has no target"),
        ({"target": "diagonal"}, "Choose from empirical, analytical, gaussian"),
        ({"target": "gaussian"}, "MultipoleBins"),
        ({"target": "analytical", "bins": MultipoleBins(K, BINS.ell)}, "number of modes"),
        ({"target": np.eye(3)}, "8 by 8"),
        ({"target": np.tril(np.ones((D, D)))}, "not symmetric"),
        ({"target": np.ones((D, D))}, "not positive definite"),
        ({"standardize": "yes"}, "true or false"),
        ({"seed": -1}, "whole number"),
        ({"bins": Bins(np.arange(5))}, "must have 5 columns"),
        ({"bins": K}, "must be a `Bins"),
        ({"split": 5}, "belongs to `nercome`"),
        ({"estimator": "nercome", "split": 39}, "from 2 to 38"),
        ({"directions": np.ones((2, 3))}, "must have 8 columns"),
        ({"mocks": np.ones(D)}, r"shape \(mocks, bins\)"),
        ({"mocks": [["a", "b"], ["c", "d"]]}, "real numbers"),
        ({"mocks": draw() + 1j}, "real numbers"),
    ],
)
def test_bad_arguments_are_explained(options, message):
    with pytest.raises(ValueError, match=message):
        estimate(**{"mocks": draw(), "estimator": "covariance_shrinkage", **options})


def test_the_analytical_target_warns():
    with pytest.warns(UserWarning, match="no shot noise"):
        estimate(draw(), "covariance_shrinkage", bins=BINS, target="analytical")


def test_too_many_bins_are_refused_before_the_memory_is_taken():
    with pytest.raises(ValueError, match="25000 bins, and the limit is 20000"):
        estimate(np.random.default_rng(0).standard_normal((6, 25_000)))
