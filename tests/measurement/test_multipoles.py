from functools import partial

import numpy as np
import pytest
from measurement.toy import (
    COVARIANCE,
    CUTS,
    DATA,
    EDGES,
    ELLS,
    FLAT,
    KEPT,
    MOCKS,
    MODES,
    WRITERS,
    K,
    mock_folder,
    multipoles,
    pasted,
    ps1d,
    pypower_text,
    save,
    table,
)
from numpy.testing import assert_allclose, assert_array_equal


@pytest.fixture
def mocks(tmp_path):
    return save(tmp_path, "mocks.npy", FLAT)


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_data_mocks_and_window(tmp_path, name):
    write = WRITERS[name]
    (tmp_path / "mocks").mkdir()
    for number, mock in enumerate(MOCKS[:12], start=1):
        write(tmp_path, f"mocks/{number}_{name}", mock)
    found = multipoles(tmp_path, data=write(tmp_path, name, DATA), mocks="mocks")
    assert_allclose(found.data, DATA.ravel()[KEPT], rtol=1e-12)
    assert_allclose(found.mocks, FLAT[:12, KEPT], rtol=1e-12)
    assert_array_equal(found.mock_ids, np.arange(1, 13))
    assert_allclose(found.window.matrix, multipoles(tmp_path).window.matrix, atol=1e-12)
    assert not found.warnings


@pytest.mark.parametrize("name", ["ps1D.dat", "pypower.txt", "a.h5"])
def test_modes_and_shot_noise_are_the_files_own(tmp_path, name):
    bins = multipoles(tmp_path, data=WRITERS[name](tmp_path, name, DATA)).bins
    assert_array_equal(bins.n_modes, np.tile(MODES[1:10], 2))
    assert bins.shot_noise == 3000.5


@pytest.mark.parametrize("name", WRITERS)
def test_nan_matters_only_in_a_kept_bin(tmp_path, name):
    poles = DATA.copy()
    poles[1, 11] = np.nan
    data = WRITERS[name](tmp_path, name, poles)
    assert_allclose(multipoles(tmp_path, data=data).data, DATA.ravel()[KEPT])
    with pytest.raises(ValueError, match=rf"{name} has nan .* P2 at k = 0.115"):
        multipoles(tmp_path, data=data, kmax=None)


def test_order_of_ells_and_rows_does_not_matter(tmp_path):
    mocks = save(tmp_path, "m.npz", mocks=MOCKS, k=K, ells=ELLS)
    order = np.random.default_rng(1).permutation(12)
    shuffled = save(tmp_path, "shuffled.txt", table(DATA[::-1, order], K[order], "k P4 P2 P0"))
    found = multipoles(tmp_path, data=shuffled, mocks=mocks, ells=[2, 0])
    assert_array_equal(found.data, DATA.ravel()[KEPT])
    assert_array_equal(found.mocks, FLAT[:, KEPT])
    assert_array_equal(found.bins.ell, [0] * 9 + [2] * 9)


@pytest.mark.parametrize(
    "cuts",
    [{"kmax": [0.1, 0.06]}, {"ells": [2, 0], "kmax": [0.06, 0.1]}, {"kmax": {0: 0.1, "P2": 0.06}}],
)
def test_each_multipole_has_its_own_cut(tmp_path, mocks, cuts):
    assert_array_equal(multipoles(tmp_path, mocks=mocks, **cuts).mocks, FLAT[:, np.r_[1:10, 13:18]])


def test_a_bin_on_the_limit_is_kept(tmp_path):
    assert len(multipoles(tmp_path, ells=0, kmin=0.015, kmax=0.035).data) == 3


@pytest.mark.parametrize(
    "mask",
    [[1, 2, 14], np.isin(range(36), [1, 2, 14]).tolist(), np.isin(KEPT, [1, 2, 14]).astype(int)],
)
def test_mask_is_places_or_flags(tmp_path, mask):
    assert_array_equal(multipoles(tmp_path, mask=mask).data, DATA.ravel()[[1, 2, 14]])


@pytest.mark.parametrize(
    "arrays",
    [
        {"k": K, "P0": DATA[0], "P2": DATA[1]},
        {"k": K, "ells": [2, 0], "pk": DATA[1::-1]},
        {"k": K, "ells": ELLS, "data": DATA.T},
        {"k": K, "data": DATA.ravel()},
        {"k": np.tile(K, 3), "data": DATA.ravel()},
        {"k": np.tile(K, 3), "ell": np.repeat(ELLS, 12), "data": DATA.ravel()},
        {"x": np.tile(K, 3), "segment": np.repeat(["P0", "P2", "P4"], 12), "data": DATA.ravel()},
        {"k_edges": EDGES, "ells": ELLS, "data": DATA, "sigma": DATA},
        {"k": K, "ells": range(5), "data": np.repeat(DATA, 2, axis=0)[:5]},
    ],
)
def test_named_arrays_as_people_save_them(tmp_path, arrays):
    found = multipoles(tmp_path, data=save(tmp_path, "data.npz", **arrays))
    assert_array_equal(found.data, DATA.ravel()[KEPT])


@pytest.mark.parametrize("array", [DATA.ravel(), DATA.reshape(1, -1), DATA, DATA.T])
@pytest.mark.parametrize("name", ["data.npy", "bare.txt"])
def test_bare_data_take_their_bins_from_the_mocks_or_the_option(tmp_path, array, name):
    data = save(tmp_path, name, array)
    stated = save(tmp_path, "mocks.npz", mocks=MOCKS, k=K, ells=ELLS)
    for options in ({"mocks": stated}, {"k": K.tolist()}):
        read = partial(multipoles, tmp_path, data=data, **options)
        found = pasted(read) if name == "bare.txt" and array.shape[0] in (3, 12) else read()
        assert_array_equal(found.data, DATA.ravel()[KEPT])
    with pytest.raises(ValueError, match=r"no wavenumbers|no header"):
        multipoles(tmp_path, data=data)


def test_one_file_for_each_multipole(tmp_path):
    data = {f"P{ell}": save(tmp_path, f"p{ell}.txt", np.c_[K, DATA[ell // 2]]) for ell in (2, 0)}
    mocks = {ell: save(tmp_path, f"m{ell}.npy", MOCKS[:, ell // 2]) for ell in (0, 2)}
    found = multipoles(tmp_path, data=data, mocks=mocks)
    assert_array_equal(found.data, DATA.ravel()[KEPT])
    assert_array_equal(found.mocks, FLAT[:, KEPT])


@pytest.mark.parametrize("name", ["c.txt", "c.npy", "c.csv"])
@pytest.mark.parametrize("bins", [np.arange(36), np.arange(24), KEPT])
def test_covariances_come_before_or_after_the_cuts(tmp_path, name, bins):
    save(tmp_path, name, COVARIANCE[np.ix_(bins, bins)])
    options = {"covariance": name, "target": name, "covariance_add": [name, name]}
    found = multipoles(tmp_path, covariance_n_mocks=30, **options)
    for matrix in (found.covariance, found.target, found.added / 2):
        assert_allclose(matrix, COVARIANCE[np.ix_(KEPT, KEPT)], rtol=1e-14)
    assert found.covariance_n_mocks == 30


def test_a_covariance_is_matched_by_value(tmp_path):
    order = np.random.default_rng(2).permutation(36)
    k, ell = np.tile(K, 3)[order], np.repeat(ELLS, 12)[order]
    name = save(tmp_path, "c.npz", cov=COVARIANCE[np.ix_(order, order)], k=k, ell=ell)
    assert_allclose(multipoles(tmp_path, target=name).target, COVARIANCE[np.ix_(KEPT, KEPT)])


def test_a_covariance_needs_its_mock_count(tmp_path):
    name = save(tmp_path, "c.txt", COVARIANCE)
    with pytest.raises(ValueError, match=r"covariance_n_mocks.*\.inf.*DESI"):
        multipoles(tmp_path, covariance=name)
    assert (
        multipoles(tmp_path, covariance=name, covariance_n_mocks=np.inf).covariance_n_mocks > 1e99
    )


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (COVARIANCE[:35], "square"),
        (COVARIANCE[:35, :35], r"36 \(ℓ = 0, 2, 4 before the cuts\).* 18 "),
        (np.tril(COVARIANCE), "not symmetric for P0 at k = 0.015 and P0 at k = 0.035"),
        (-COVARIANCE, "negative variance"),
        (np.where(np.eye(36), np.nan, COVARIANCE), "NaN"),
    ],
)
def test_a_bad_matrix_is_named(tmp_path, matrix, message):
    with pytest.raises(ValueError, match=f"`target`: t.npy .*{message}"):
        multipoles(tmp_path, target=save(tmp_path, "t.npy", matrix))


@pytest.mark.parametrize("option", ["mocks", "target", "window"])
@pytest.mark.parametrize("shift", [0.005, 0.001])
def test_other_bins_of_the_same_count_are_refused(tmp_path, option, shift):
    arrays = {"mocks": MOCKS, "covariance": COVARIANCE, "window": np.eye(36)}
    save(tmp_path, "other.npz", k=K + shift, ells=ELLS, window_k=K, window_ells=ELLS, **arrays)
    with pytest.raises(ValueError, match=r"other.npz and the data data.txt .*P0 at k = 0.015"):
        multipoles(tmp_path, **{option: "other.npz"})


@pytest.mark.parametrize("rows", [np.r_[:4, 5:12], np.r_[:7]])
def test_data_that_lack_a_bin_of_the_mocks_are_refused(tmp_path, rows):
    save(tmp_path, "data.txt", table(DATA[:, rows], K[rows]))
    with pytest.raises(ValueError, match=r"inside the cuts, which the data data\.txt lack"):
        multipoles(tmp_path, mocks=save(tmp_path, "m.npz", mocks=MOCKS, k=K, ells=ELLS))


def test_rebinning_weights_by_modes_and_carries_every_file_along(tmp_path):
    weights = MODES.reshape(4, 3) / MODES.reshape(4, 3).sum(axis=1, keepdims=True)
    matrix = np.kron(np.eye(3), np.kron(np.eye(4), np.ones(3)) * weights.ravel())
    options = {"data": save(tmp_path, "ps1D.dat", ps1d(DATA)), "rebin": 3}
    options |= dict.fromkeys(CUTS)
    fine = save(tmp_path, "fine.npy", COVARIANCE)
    found = multipoles(tmp_path, mocks=mock_folder(tmp_path), target=fine, **options)
    assert_allclose(found.data, matrix @ DATA.ravel())
    assert_allclose(found.mocks, FLAT @ matrix.T)
    assert_allclose(found.target, np.cov(found.mocks.T))
    assert_allclose(found.bins.k, matrix @ np.tile(K, 3))
    assert_array_equal(found.bins.n_modes[:4], MODES.reshape(4, 3).sum(axis=1))
    coarse = save(tmp_path, "coarse.npy", found.mocks)
    assert_array_equal(multipoles(tmp_path, mocks=coarse, **options).mocks, found.mocks)


def test_an_empty_bin_is_left_out_and_has_no_weight(tmp_path):
    poles, k, modes = DATA.copy(), K.copy(), MODES.copy()
    poles[:, 0], k[0], modes[0] = np.nan, np.nan, 0
    options = {"data": save(tmp_path, "p.txt", pypower_text(poles, k, modes)), "kmin": None}
    found = multipoles(tmp_path, **options)
    assert_allclose(found.data, DATA.ravel()[KEPT])
    assert "no modes" in " ".join(found.notes)
    assert multipoles(tmp_path, rebin=2, **options).data[0] == pytest.approx(DATA[0, 1])


@pytest.mark.parametrize("change", [lambda p: p * 0.7**3, lambda p: p + np.c_[[3000, 0, 0]]])
def test_data_far_outside_the_mocks_get_a_warning(tmp_path, mocks, change):
    save(tmp_path, "data.txt", table(change(DATA)))
    (warning,) = multipoles(tmp_path, mocks=mocks).warnings
    assert "far outside the mocks in P0" in warning


def test_hashes_follow_content_and_not_place(tmp_path):
    def hashes(folder):
        return multipoles(folder, mocks="mocks", target="t.npy").hashes

    for folder in (tmp_path / "a", tmp_path / "b"):
        mock_folder(folder), save(folder, "t.npy", COVARIANCE)
    before = hashes(tmp_path / "a")
    assert before == hashes(tmp_path / "b")
    save(tmp_path, "a/mocks/mock_3.txt", table(MOCKS[2] + 1))
    after = hashes(tmp_path / "a")
    assert {name: before[name] == after[name] for name in before} == {
        "data": True,
        "mocks": False,
        "target": True,
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": None}, "`data` is not set"),
        ({"data": "nothing.txt"}, "`data`: .*nothing.txt does not exist"),
        ({"data": 3}, "`data` must be the name of a file"),
        ({"path": "/no/such/folder"}, "`path` must be a folder"),
        ({"ells": [0, 1]}, "`ells` cannot hold 1"),
        ({"ells": [0, 0]}, "`ells` lists 0 twice"),
        ({"ells": []}, "`ells` is empty"),
        ({"kmax": "0.1"}, "`kmax` must be a finite number"),
        ({"kmax": [0.1, 0.1, 0.1]}, "`kmax` has 3 values for 2"),
        ({"kmax": {4: 0.1}}, "`kmax` names '4'"),
        ({"kmin": 0.2}, "`kmin` is 0.2, above `kmax`"),
        ({"kmin": 0.5, "kmax": 0.6}, "No bin is left"),
        ({"rebin": 0}, "`rebin` must be a whole number"),
        ({"rebin": 13}, "`rebin` is 13"),
        ({"z": -1}, "`z` must be zero or more"),
        ({"mask": [36]}, "`mask` lists column 36"),
        ({"mask": [True, False]}, "`mask` has 2 flags"),
        ({"mocks": "m", "covariance": "c"}, "not both"),
        ({"mocks": "m", "covariance_n_mocks": 9}, "`covariance_n_mocks` describes"),
        ({"covariance": "c", "covariance_n_mocks": 9, "n_mocks": 5}, "`n_mocks` chooses among"),
        ({"covariance": "c", "covariance_n_mocks": 2.5}, "`.inf`"),
        ({"covariance_n_mocks": 9}, "no `covariance` file"),
        ({"mocks": "m", "n_mocks": True}, "`n_mocks` must be"),
        ({"mocks": "m", "mock_set": 1}, "Set `n_mocks` too"),
        ({"wide_angle": "m.npy"}, "`wide_angle` belongs to a `window`"),
    ],
)
def test_a_bad_option_is_named(tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        multipoles(tmp_path, **options)
