from functools import partial

import numpy as np
import pandas as pd
import pytest
from measurement.toy import DATA, FLAT, MOCKS, K, pasted, save, table, vector
from numpy.testing import assert_allclose, assert_array_equal

VALUES, X, SEGMENT = DATA.ravel(), np.tile(K, 3), np.repeat(["a", "b", "c"], 12)
LONG = "segment,x,value\n" + "".join(
    f"{s},{x},{v}\n" for s, x, v in zip(SEGMENT, X, VALUES, strict=True)
)


@pytest.mark.parametrize("name", ["d.txt", "d.csv", "d.npy"])
@pytest.mark.parametrize("shape", [(36,), (1, 36), (36, 1)])
@pytest.mark.parametrize("mocks", [FLAT, FLAT.T])
def test_bare_files_are_enough(tmp_path, name, shape, mocks):
    data = save(tmp_path, name, VALUES.reshape(shape))
    found = vector(tmp_path, data=data, mocks=save(tmp_path, "m" + name, mocks))
    assert_array_equal(found.data, VALUES)
    assert_array_equal(found.mocks, FLAT)
    assert_array_equal(found.bins.x, np.arange(36))
    assert (len(found.full_bins), found.mixing) == (36, None)


@pytest.mark.parametrize("xmax", [[0.02, None, 0.01], {"a": 0.02, "C": 0.01}])
@pytest.mark.parametrize(
    "described",
    [
        lambda f: {"data": save(f, "d.npy", VALUES), "x": X.tolist(), "segment": SEGMENT.tolist()},
        lambda f: {"data": save(f, "d.npy", VALUES), "x": K, "segment": ["a", "b", "c"]},
        lambda f: {
            "data": save(f, "d.npy", VALUES),
            "x": save(f, "x.txt", X),
            "segment": save(f, "s.txt", "\n".join(SEGMENT)),
        },
        lambda f: {"data": save(f, "d.npz", data=VALUES, x=X, segment=SEGMENT)},
        lambda f: {"data": save(f, "d.csv", LONG)},
        lambda f: {"data": save(f, "d.txt", table(header="theta a b c")), "columns": "theta a b c"},
        lambda f: {"data": save(f, "d.txt", table(header="")), "columns": ["x", "a", "b", "c"]},
        lambda f: {"data": {n: save(f, n, np.c_[K, p]) for n, p in zip("abc", DATA, strict=True)}},
    ],
)
def test_each_segment_has_its_own_cut(tmp_path, described, xmax):
    mocks = save(tmp_path, "m.npy", FLAT)
    found = vector(tmp_path, mocks=mocks, xmax=xmax, **described(tmp_path))
    kept = np.r_[0, 1, 12:25]
    assert_array_equal(found.columns, kept)
    assert_array_equal(found.data, VALUES[kept])
    assert_array_equal(found.mocks, FLAT[:, kept])
    assert_array_equal(found.bins.segment, SEGMENT[kept])


def test_a_covariance_is_cut_and_not_its_inverse(tmp_path):
    data, matrix = save(tmp_path, "d.txt", [1, 2]), save(tmp_path, "c.txt", [[1, 0.9], [0.9, 1]])
    found = vector(tmp_path, data=data, covariance=matrix, covariance_n_mocks=np.inf, mask=[0])
    assert found.covariance.tolist() == [[1.0]]


def test_the_order_of_an_array_is_kept_and_mocks_follow_it_by_value(tmp_path):
    order = np.random.default_rng(4).permutation(36)
    data = save(tmp_path, "d.npz", data=VALUES[order], x=X[order], segment=SEGMENT[order])
    found = vector(
        tmp_path, data=data, mocks=save(tmp_path, "m.npz", mocks=FLAT, x=X, segment=SEGMENT)
    )
    assert_array_equal(found.data, VALUES[order])
    assert_array_equal(found.mocks, FLAT[:, order])


def test_a_shuffled_table_keeps_its_order_and_the_log_warns(tmp_path):
    order = np.random.default_rng(5).permutation(12)
    data = save(tmp_path, "d.txt", table(DATA[::-1, order], K[order], "s xi4 xi2 xi0"))
    found = vector(tmp_path, data=data)
    assert_array_equal(found.data, DATA[::-1, order].ravel())
    assert "not in order of position" in found.warnings[0]
    assert not vector(tmp_path, data=data, x=K[order]).warnings
    with pytest.raises(ValueError, match="in another order"):
        vector(tmp_path, data=data, x=K)


def test_the_log_names_the_columns_that_are_not_used(tmp_path):
    found = vector(tmp_path, data=save(tmp_path, "d.txt", table(header="theta w w_err xip")))
    assert_array_equal(found.data, DATA[::2].ravel())
    assert "not used: w_err" in found.notes[0]


@pytest.mark.parametrize("label", ["a;b", "a\tb"])
def test_an_odd_label_does_not_turn_the_first_row_into_a_title(tmp_path, label):
    data = save(tmp_path, "d.csv", LONG.replace("\na,", f"\n{label},", 1))
    assert_array_equal(vector(tmp_path, data=data).data, VALUES)


@pytest.mark.parametrize("row", ["a,,5", "a,1,"])
def test_an_empty_cell_does_not_turn_the_first_row_into_a_title(tmp_path, row):
    data = save(tmp_path, "d.csv", f"segment,x,value\n{row}\na,2,6\na,3,7\n")
    with pytest.raises(ValueError, match=r"d\.csv has nan .* x = 1"):
        vector(tmp_path, data=data)


@pytest.mark.parametrize(
    "frame",
    [pd.Series(VALUES), pd.DataFrame([VALUES]), pd.DataFrame({"xip": DATA[0], "xim": DATA[1]})],
)
def test_a_data_frame_without_positions_keeps_all_its_values(tmp_path, frame):
    found = vector(tmp_path, data=save(tmp_path, "d.csv", frame.to_csv()))
    assert_array_equal(found.data, VALUES[: frame.size])


def test_bins_that_share_a_position_keep_their_order_once_they_have_labels(tmp_path):
    x = np.repeat(K[:6], 6)
    data, mocks = (
        save(tmp_path, "d.txt", np.c_[x, VALUES]),
        save(tmp_path, "m.npz", mocks=FLAT, x=x),
    )
    found = pasted(partial(vector, tmp_path), "more than once", data=data, mocks=mocks)
    assert_array_equal(found.mocks, FLAT)


def test_options_may_rename_the_bins_that_the_files_state(tmp_path):
    both = save(tmp_path, "a.npz", data=VALUES, mocks=FLAT, x=X, segment=SEGMENT)
    found = vector(tmp_path, data=both, mocks=both, x=1 / X, segment=[1, 2], xmax=10)
    assert_array_equal(found.mocks, FLAT[:, X > 0.1])
    assert_array_equal(found.bins.segment, [1, 1, 2, 2, 2, 2])


@pytest.mark.parametrize("data", [{"data": VALUES, "x": X, "segment": SEGMENT}, {"data": VALUES}])
def test_mocks_at_other_positions_are_refused(tmp_path, data):
    mocks = save(tmp_path, "m.npz", mocks=FLAT, x=X * 1.1, segment=SEGMENT)
    with pytest.raises(ValueError, match=r"m.npz and the data d.npz .* segment a, x = 0.005"):
        vector(tmp_path, data=save(tmp_path, "d.npz", **data), mocks=mocks, x=X)


@pytest.fixture
def joint(tmp_path):
    for number, mock in enumerate(MOCKS, start=1):
        save(tmp_path, f"power/pk_{number}.txt", table(mock[:2], header="k P0 P2"))
    save(tmp_path, "b.npz", mocks=MOCKS[::-1, 2], ids=np.arange(30, 0, -1))
    power = save(tmp_path, "pk.txt", table(DATA[:2], header="k P0 P2"))
    return {
        "data": {"power": power, "bispectrum": save(tmp_path, "b.txt", DATA[2])},
        "mocks": {"bispectrum": "b.npz", "power": "power"},
    }


@pytest.mark.parametrize("xmax", [{"power": 0.02, "bispectrum": 2}, [0.02, 2], [0.02, 0.02, 2]])
def test_statistics_from_separate_files_are_paired_by_number(tmp_path, joint, xmax):
    found = vector(tmp_path, xmax=xmax, **joint)
    assert_array_equal(found.mocks, FLAT[:, [0, 1, 12, 13, 24, 25, 26]])
    assert list(dict.fromkeys(found.bins.segment)) == ["power/p0", "power/p2", "bispectrum"]


def test_an_unpaired_mock_is_refused_until_it_is_left_out(tmp_path, joint):
    (tmp_path / "power" / "pk_12.txt").unlink()
    with pytest.raises(ValueError, match="mock 12 of 'bispectrum' has no partner in 'power'"):
        vector(tmp_path, **joint)
    found = vector(tmp_path, exclude_mock_ids=[12], **joint)
    assert_array_equal(found.mocks, np.delete(FLAT, 11, axis=0))


@pytest.mark.parametrize(
    ("mocks", "message"),
    [({"power": "power"}, "0 entries hold segment bispectrum"), ({"b": "b.npz"}, "no segment 'b'")],
)
def test_every_segment_needs_its_mocks(tmp_path, joint, mocks, message):
    with pytest.raises(ValueError, match=message):
        vector(tmp_path, data=joint["data"], mocks=mocks)


@pytest.mark.parametrize("turn", [np.asarray, np.transpose])
def test_a_window_keeps_its_rows_for_the_kept_columns(tmp_path, turn):
    window = np.random.default_rng(6).random((36, 50))
    data, name = save(tmp_path, "d.npy", VALUES), save(tmp_path, "w.npy", turn(window))
    assert_allclose(
        vector(tmp_path, data=data, window=name, x=np.arange(36), xmin=30).mixing, window[30:]
    )


@pytest.mark.parametrize(
    "name", ["pk_unwindowed", "bispectrum", "xi_monopole", "lensing_power", "pk_with_outliers"]
)
def test_real_mock_sets_load_as_they_are(tmp_path, real_data, name):
    path = real_data("mock_sets") / f"{name}.npz"
    arrays = dict(np.load(path))
    data = path if "data" in arrays else save(tmp_path, "d.npy", arrays["mocks"].mean(axis=0))
    found = vector(tmp_path, data=data, mocks=path)
    assert_array_equal(found.mocks, arrays["mocks"])
    x = arrays["triangles"].sum(axis=1) if "triangles" in arrays else arrays["x"]
    assert_array_equal(found.bins.x, x)
    assert not found.warnings
    assert_array_equal(found.bins.segment, arrays["segment"])
    assert_array_equal(found.data, arrays.get("data", arrays["mocks"].mean(axis=0)))
