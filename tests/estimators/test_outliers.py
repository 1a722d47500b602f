import numpy as np
import pytest

from cobaya_shrinkage.estimators.outliers import find_outliers


def test_names_the_broken_patchy_mock_first(real_data):
    saved = np.load(real_data("mock_sets") / "pk_with_outliers.npz")
    found = find_outliers(saved["mocks"])
    assert [saved["ids"][row] for row, _ in found] == [595, 420, 542]
    assert found[0][1] > 29
    assert [row for row, _ in find_outliers(saved["mocks"][580:604])] == [14]


@pytest.mark.parametrize("name", ["pk_unwindowed", "bispectrum", "xi_monopole", "lensing_power"])
@pytest.mark.parametrize("n", [6, 12, 24, 100, 1000])
def test_silent_on_sound_mocks(real_data, name, n):
    mocks = np.load(real_data("mock_sets") / f"{name}.npz")["mocks"]
    assert not any(find_outliers(mocks[i : i + n]) for i in range(0, len(mocks) - n + 1, n))


def test_size_is_the_distance_from_the_other_mocks():
    mocks = np.random.default_rng(0).normal(size=(40, 5)) * [1, 1e-12, 3, 4, 5]
    mocks[7, 1] = -30e-12
    others = np.delete(mocks[:, 1], 7)
    before = mocks.copy()
    assert find_outliers(mocks) == [
        (7, pytest.approx(abs(mocks[7, 1] - others.mean()) / others.std(ddof=1)))
    ]
    np.testing.assert_array_equal(mocks, before)


def test_broken_mocks_do_not_hide_each_other():
    mocks = np.random.default_rng(1).normal(size=(30, 8))
    mocks[[3, 20]] += [[60], [50]]
    assert [row for row, _ in find_outliers(mocks)] == [3, 20]


def test_few_mocks_and_sparse_counts_raise_no_alarm():
    assert find_outliers(np.array([[0.0], [1.0], [1e9]])) == []
    assert find_outliers(np.eye(20)) == []
