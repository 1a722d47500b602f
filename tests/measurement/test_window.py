import numpy as np
import pytest
from measurement.toy import BARE_AXES, EDGES, ELLS, KEPT, K, multipoles, save, table
from numpy.testing import assert_allclose, assert_array_equal


def theory(k, ells=ELLS):
    return np.concatenate([(1 + ell) / (0.02 + k) for ell in ells])


def model(found):
    return found.window.matrix @ theory(found.window.k, found.window.ells)


@pytest.mark.parametrize("rows", [np.arange(36), KEPT])
def test_rows_are_not_renormalised(tmp_path, rows):
    axes = BARE_AXES | {"window_ells_out": ELLS if rows.size == 36 else [0, 2]}
    found = multipoles(tmp_path, window=save(tmp_path, "w.txt", 0.9 * np.eye(36)[rows]), **axes)
    assert_allclose(model(found), 0.9 * theory(K)[KEPT])
    assert found.window.ells == (0, 2)
    assert_array_equal(found.window.k, K[1:10])
    assert f"{rows.size} rows, with the bins ℓ = 0, 2" in found.notes[-2]


@pytest.mark.parametrize("turn", [np.asarray, np.transpose])
@pytest.mark.parametrize("window_ells", [(0, 2, 4), (0, 1, 2, 3, 4)])
def test_window_and_wide_angle_are_folded_and_k_zero_is_harmless(tmp_path, window_ells, turn):
    random, k = np.random.default_rng(3), np.linspace(0, 0.2, 21)
    window, wide = random.random((60, 105)), random.random((105, 63))
    found = multipoles(
        tmp_path,
        window=save(tmp_path, "w.npy", turn(window)),
        wide_angle=save(tmp_path, "m.npy", wide),
        window_k=save(tmp_path, "k.txt", k),
        window_ells=window_ells,
        window_ells_out=range(5),
    )
    power = theory(k) * np.tile(k > 0, 3)
    assert_allclose(model(found), (window @ wide @ power)[np.r_[1:10, 25:34]])
    assert found.window.k.min() > 0
    assert set(found.hashes) == {"data", "window", "wide_angle", "window_k"}


def test_axes_are_in_the_order_that_the_user_states(tmp_path):
    backwards = {"window_k": K[::-1], "window_ells": [4, 2, 0], "window_ells_out": [2, 0]}
    matrix = np.eye(36)[np.r_[12:24, :12], ::-1]
    found = multipoles(tmp_path, window=save(tmp_path, "w.npy", matrix), **backwards)
    assert_allclose(model(found), theory(K)[KEPT])


def test_the_multipoles_of_rows_that_state_only_k_are_the_users(tmp_path):
    name = save(tmp_path, "w.npz", window=np.eye(36)[np.r_[12:24, :12]], k=K)
    found = multipoles(tmp_path, window=name, **BARE_AXES | {"window_ells_out": [2, 0]})
    assert_allclose(model(found), theory(K)[KEPT])


@pytest.mark.parametrize("option", BARE_AXES)
def test_a_bare_window_needs_each_axis(tmp_path, option):
    with pytest.raises(ValueError, match=f"bare matrix .* set `{option}`"):
        multipoles(
            tmp_path, window=save(tmp_path, "w.npy", np.eye(36)), **BARE_AXES | {option: None}
        )


@pytest.mark.parametrize("shift", [-0.005, 0.005, 0.01])
@pytest.mark.parametrize("split", [1, 5])
def test_a_theory_grid_that_is_off_by_half_a_bin_is_refused(tmp_path, shift, split):
    k = (np.arange(12 * split) + 0.5) * 0.01 / split
    rows = np.exp(-(((k - K[:, None]) / 0.005) ** 2))
    window = save(tmp_path, "w.npy", np.kron(np.eye(3), rows)[:, np.tile(k > 0.006, 3)])
    axes = BARE_AXES | {"window_k": k[k > 0.006]}
    assert len(multipoles(tmp_path, window=window, **axes).data) == 18
    with pytest.raises(ValueError, match=r"w.npy does not fit the bins of the data data.txt"):
        multipoles(tmp_path, window=window, **axes | {"window_k": axes["window_k"] + shift})


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (np.eye(36)[:, :33], r"shape \(36, 33\), for 36 vectors"),
        (np.eye(36)[:33], r"shape \(33, 36\).* have 36 "),
        (np.where(np.eye(36), np.nan, 0), "NaN"),
        (np.zeros((36, 36)), "row for P0 at k = 0.015 is zero"),
    ],
)
def test_a_bad_window_is_named(tmp_path, matrix, message):
    with pytest.raises(ValueError, match=f"`window`: .*{message}"):
        multipoles(tmp_path, window=save(tmp_path, "w.npy", matrix), **BARE_AXES)


@pytest.mark.parametrize(
    ("option", "value"),
    [("window_k", K + 0.004), ("window_ells", [0, 2]), ("window_ells_out", ELLS[::-1])],
)
def test_an_axis_that_contradicts_the_file_is_not_ignored(tmp_path, option, value):
    stated = {"k": K, "ells": ELLS, "window_k": K, "window_ells": ELLS}
    name = save(tmp_path, "w.npz", window=np.eye(36), **stated)
    assert_allclose(model(multipoles(tmp_path, window=name, **BARE_AXES)), theory(K)[KEPT])
    with pytest.raises(ValueError, match=f"w.npz states its own axes, and `{option}` differs"):
        multipoles(tmp_path, window=name, **BARE_AXES | {option: value})


def shell_mean(edges, power):
    return 3 / (3 + power) * np.diff(edges ** (3 + power)) / np.diff(edges**3)


@pytest.mark.parametrize(
    ("edges", "k"),
    [
        (EDGES, K),
        (EDGES, shell_mean(EDGES, 1)),
        (EDGES + 0.003, shell_mean(EDGES + 0.003, 1)),
        (np.geomspace(0.01, 0.2, 13), np.geomspace(0.01, 0.2, 25)[1::2]),
    ],
)
def test_without_a_window_the_model_is_averaged_over_the_shells(tmp_path, edges, k):
    save(tmp_path, "data.txt", table(k=k))
    found = multipoles(tmp_path, ells=0, kmin=None, kmax=None)
    assert_allclose(found.window.matrix @ found.window.k**3, shell_mean(edges, 3), rtol=1e-3)
    assert "averaged over the bins" in found.notes[-1]
