"""The emulator's numerics, on functions that are known."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from cobaya_shrinkage.models.prediction import GROWTH, Tables
from cobaya_shrinkage.support import cache
from cobaya_shrinkage.theories.emulator import kriging
from cobaya_shrinkage.theories.emulator.kriging import Kriging, most_informative
from cobaya_shrinkage.theories.emulator.sampling import explore
from cobaya_shrinkage.theories.emulator.surrogate import Prediction, Region, Surrogate, edges


def curved(x):
    return np.stack([np.sin(x[..., 0]) + x[..., 1] / 1e3, np.exp(x[..., 0] / 2) * 1e4], axis=-1)


def test_kriging_finds_which_inputs_matter():
    x = np.random.default_rng(0).uniform(-1, 1, (80, 4)) * [2, 1e3, 1, 1e-9]
    fit = Kriging.fit(x[:40], [curved(x[:40])], np.array([1, 1e4]))
    assert np.abs(([fit(point) for point in x[40:]] - curved(x[40:])) / [1, 1e4]).max() < 2e-3
    assert fit.rates[0, 0] > 20 * fit.rates[0, 2:].max()


def test_the_gradient_of_the_marginal_likelihood_is_its_slope(monkeypatch):
    def check(cost, start, **_):
        point = np.array([0.5, 1.0, -1.0, -6.0])
        slope = approx_fprime(point, lambda logs: cost(logs)[0], 1e-6)
        np.testing.assert_allclose(cost(point)[1], slope, rtol=1e-4)
        raise StopIteration

    monkeypatch.setattr(kriging, "minimize", check)
    x = np.random.default_rng(0).normal(size=(20, 2))
    with pytest.raises(StopIteration):
        Kriging.fit(x, [curved(x)])


def test_new_points_fill_the_gaps_and_do_not_crowd():
    x = np.r_[-3:-2.5:8j, -0.2:0.2:8j, 2.5:3:8j][:, None]
    candidates = np.linspace(-3, 3, 61)[:, None]
    covariance = Kriging.fit(x, [np.sin(2 * x)]).uncertainty(candidates)
    chosen = np.sort(candidates[most_informative(covariance, 2), 0])
    assert chosen == pytest.approx([-1.35, 1.35], abs=0.5)


def test_the_walkers_find_a_narrow_posterior_from_far_away():
    rng = np.random.default_rng(0)
    covariance = np.array([[1, 0.98, 0], [0.98, 1, 0], [0, 0, 1]]) * np.outer(*[[1, 1e-3, 50]] * 2)
    precision = np.linalg.inv(covariance)
    start = rng.normal([20, -0.01, 1000], [0.1, 1e-2, 1], (100, 3))
    samples = explore(lambda x: -x @ precision @ x / 2, start, rng)
    whitened = samples @ np.linalg.cholesky(precision)
    assert np.abs(whitened.mean(axis=0)).max() < 0.35
    assert whitened.std(axis=0) == pytest.approx(1, abs=0.25)


def exact(inputs):
    """Tables that are nothing but their known powers of σ8 and of the volume."""
    amplitude, shift = inputs
    f, sigma8, along, across = 0.7 + shift / 9, amplitude**0.5, np.exp(shift), np.exp(-shift / 3)
    tables = np.outer([1, sigma8**2, sigma8**4], [1.0, 2.0]) / (along * across**2)
    numbers = {"negative": np.array([shift - 5]), "distance": np.array([0, amplitude])}
    growth = dict(zip(GROWTH, (f, sigma8, along, across), strict=True))
    return Prediction({"a": Tables(tables, growth)}, numbers)


def fitted(function, cloud, count, logarithmic, rows):
    steps = {tuple(point): function(point) for point in cloud[:count]}
    region, samples = Region.around(cloud, logarithmic), {"a": (np.arange(3.0), np.eye(2))}
    return Surrogate.fit(region, rows, samples, steps, {"": "key"})


@pytest.fixture(scope="module")
def surrogate():
    cloud = np.random.default_rng(0).normal([1, 0], [0.1, 0.2], (300, 2))
    return fitted(exact, cloud, 8, np.array([True, False]), np.empty((0, 3)))


@pytest.mark.parametrize("point", [[1.1, 0.1], [4.0, -2.0]])
def test_known_powers_are_exact_even_outside_the_region(surrogate, point):
    found, true = surrogate(np.array(point)), exact(point)
    np.testing.assert_allclose(found.tables["a"].basis, true.tables["a"].basis, rtol=1e-4)
    assert found.tables["a"].values == pytest.approx(true.tables["a"].values, rel=1e-4)
    for name, values in true.numbers.items():
        np.testing.assert_allclose(found.numbers[name], values, rtol=1e-4)


def test_the_edge_of_early_dark_energy_is_followed():
    def steep(inputs):
        return exact([1 - 0.03 / (0.1 - inputs.sum()), 0.0])

    def error(rows):
        fit = fitted(steep, cloud, 30, np.zeros(2, bool), rows)
        found, true = ([f(p).tables["a"].values["sigma8"] for p in cloud] for f in (fit, steep))
        return np.abs(np.subtract(found, true)).max()

    total, wa = np.random.default_rng(0).uniform([-3, -2], [0, 2], (100, 2)).T
    cloud = np.c_[total - wa, wa]
    rows = edges(["w", "wa"], [False, False], {"mnu": 0.06})
    assert error(rows) < error(rows[:0]) / 5
    assert edges(["H0", "w"], [True, False], {"wa": -0.5}).tolist() == [[0, 20, -10]]


def test_the_penalty_starts_at_the_boundary_and_only_grows(surrogate):
    line = np.c_[np.ones(200), np.linspace(0, 50, 200) ** 2 / 50]
    penalties = np.array([surrogate(point).tables["a"].penalty for point in line])
    outside = surrogate.region.reach(line) > 1
    assert not penalties[~outside].any()
    assert 0 < penalties[outside][0] < 0.5
    assert (np.diff(penalties[outside]) > 0).all()
    negative = surrogate(np.array([-0.1, 0.0]))
    assert np.isfinite(negative.tables["a"].basis).all()
    assert 1e4 < negative.tables["a"].penalty < np.inf


def test_a_stored_emulator_gives_the_same_bits_and_a_pickle_is_not_opened(surrogate, tmp_path):
    path, point = tmp_path / "emulator.npz", np.array([0.93, 0.17])
    cache.write(path, surrogate.arrays())
    again = Surrogate.from_arrays(cache.read(path))
    np.testing.assert_array_equal(
        again(point).tables["a"].basis, surrogate(point).tables["a"].basis
    )
    cache.write(path, surrogate.arrays() | {"about": np.array([{}], dtype=object)})
    with pytest.raises(ValueError, match="damaged"):
        cache.read(path)
