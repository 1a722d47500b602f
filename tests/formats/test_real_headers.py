"""Tables as other codes write them: read rightly, at once or by the line that is offered."""

from functools import partial

import h5py
import numpy as np
import pandas as pd
import pytest
from measurement.toy import DATA, MOCKS, K, pasted, save, table, vector
from numpy.testing import assert_allclose, assert_array_equal

from cobaya_shrinkage import read_mocks

RANDOM = np.random.default_rng(8)
R = np.geomspace(1, 40, 12)
DATA_XI, *MOCK_XI = RANDOM.normal(1 / R, 0.05 / R, (25, 12))


def folder_of(folder, header, rows):
    """Write one table a mock; `rows` gives a mock's columns from its number and its values."""
    for number, xi in enumerate(MOCK_XI, start=1):
        first, *others = rows(number, xi)
        save(folder, f"mocks/{number}.txt", table(others, first, header))
    return "mocks"


def correlation(kind, rng, name):
    """Write a small measurement with TreeCorr's own writer, and return its estimator's columns."""
    treecorr = pytest.importorskip("treecorr")

    def catalogue():
        x, y, g1, g2 = rng.random((4, 400))
        return treecorr.Catalog(x=x, y=y, g1=g1, g2=g2)

    binning = {"min_sep": 0.02, "max_sep": 0.3, "nbins": 5, "num_threads": 1}
    found, galaxies = getattr(treecorr, f"{kind}Correlation")(**binning), catalogue()
    found.process(*[galaxies] * (1 + (kind == "NG")))
    if kind == "NN":
        rr, dr, randoms = *(treecorr.NNCorrelation(**binning) for _ in "rd"), catalogue()
        rr.process(randoms), dr.process(galaxies, randoms)
        found.write(str(name), rr=rr, dr=dr, precision=12)
        return found.calculateXi(rr=rr, dr=dr)[0]
    found.write(str(name), precision=12)
    return np.r_[found.xip, found.xim] if kind == "GG" else found.xi


@pytest.mark.parametrize("kind", ["NN", "NG", "GG"])
def test_treecorrs_files_give_the_estimator_alone_on_the_nominal_bins(tmp_path, kind):
    (tmp_path / "mocks").mkdir()
    rng, names = np.random.default_rng(0), ["d.txt", *(f"mocks/{n}.txt" for n in range(6))]
    data, *mocks = (correlation(kind, rng, tmp_path / name) for name in names)
    found = vector(tmp_path, data="d.txt", mocks="mocks")
    assert found.bins.statistic == "generic"  # x and y have no unit.
    assert_allclose(found.data, data, rtol=1e-10)
    assert_allclose(found.mocks, mocks, rtol=1e-10)


@pytest.mark.parametrize(
    ("header", "place"),
    [
        ("kavg nmod P_0", 2),
        ("r xi sigma_xi weight", 1),
        ("r f f_err n", 1),
        ("r kappa sigma weight", 1),
        ("kavg nmod Pgg", 2),
    ],
)
def test_the_line_to_paste_skips_what_is_likely_no_data(tmp_path, header, place):
    columns = np.roll([DATA_XI, *RANDOM.random((header.count(" ") - 1, 12))], place - 1, axis=0)
    data = save(tmp_path, "d.txt", table(columns, R, header))
    assert_array_equal(pasted(partial(vector, tmp_path), "skip", data=data).data, DATA_XI)


def test_the_line_for_a_joint_vector_keeps_the_other_parts(tmp_path):
    data = {
        "a": save(tmp_path, "a.txt", table([DATA_XI, R], R, "r xi weight")),
        "b": save(tmp_path, "b.txt", table([R, DATA_XI], R, "r count xi")),
    }
    found = pasted(partial(vector, tmp_path), data=data, columns={"a": ["r", "xi", "skip"]})
    assert_array_equal(found.data, np.tile(DATA_XI, 2))


@pytest.mark.parametrize("options", [{}, {"x": R}, {"listed": True}])
def test_a_table_with_no_header_is_not_flattened(tmp_path, options):
    folder_of(tmp_path, "", lambda _, xi: [xi, R * RANDOM.normal(1.02, 1e-4, 12), 50 * R**2])
    mocks = sorted(tmp_path.glob("mocks/*")) if "listed" in options else "mocks"
    read = partial(read_mocks, mocks, path=tmp_path, x=options.get("x"))
    with pytest.raises(ValueError, match=r"`columns: \[value, x, skip\]`"):
        read()
    assert_array_equal(read(columns=["value", "x", "skip"]).values, MOCK_XI)
    found = pasted(partial(vector, tmp_path), data="mocks/1.txt", x=options.get("x"))
    assert_array_equal(found.data, MOCK_XI[0])


def blocks(order, values, labels="bin"):
    """Return a table of two redshift bins with the same angles."""
    rows = [np.c_[np.full(6, n), R[:6], values.reshape(2, 6)[n - 1]] for n in order]
    first, *others = np.concatenate(rows).T[not labels :]
    return table(others, first, f"{labels} theta wtheta".strip())


@pytest.mark.parametrize("labels", ["bin", "segment", "sample", ""])
def test_blocks_at_the_same_positions_are_matched_by_their_labels(tmp_path, labels):
    for number, xi in enumerate(MOCK_XI):
        save(tmp_path, f"mocks/{number}.txt", blocks([2, 1], xi, labels))
    data = save(tmp_path, "d.txt", blocks([1, 2], DATA_XI, labels))
    read = partial(vector, tmp_path, data=data, mocks="mocks")
    if not labels:
        with pytest.raises(ValueError, match=r"more than once.*`segment: \[1, 2\]`"):
            read()
        return
    assert_array_equal((pasted(read) if labels == "sample" else read()).mocks, MOCK_XI)


def test_each_label_of_each_column_is_a_segment(tmp_path):
    text = table([np.tile(R[:6], 2), DATA_XI, -DATA_XI], np.repeat([1, 2], 6), "bin theta xip xim")
    found = vector(tmp_path, data=save(tmp_path, "d.txt", text), xmax={"xim": 1, "xip/2": 1})
    assert_array_equal(found.data, np.r_[DATA_XI[:7], -DATA_XI[[0, 6]]])


@pytest.mark.parametrize("prefix", ["", "m"])
def test_a_frames_index_is_not_taken_to_count_mocks(tmp_path, prefix):
    frame = pd.DataFrame(np.transpose(MOCK_XI), index=100 * R.round(2)).add_prefix(prefix)
    name = save(tmp_path, "m.csv", frame.to_csv())
    with pytest.raises(ValueError, match=r"first column has no name.*`one_mock_per: column`"):
        read_mocks(name, path=tmp_path)
    for said in ({"one_mock_per": "column"}, {"data": save(tmp_path, "d.txt", DATA_XI)}):
        assert_allclose(read_mocks(name, path=tmp_path, **said).values, MOCK_XI)


@pytest.mark.parametrize("nominal", ["r_nom", "r_min r_max"])
def test_a_mean_position_that_scatters_blames_no_mock(tmp_path, nominal):
    def rows(_, xi):
        stated = [R] if nominal == "r_nom" else [R / 1.18, R * 1.18]
        return [*stated, R * RANDOM.normal(1.02, 0.005, 12), xi]

    header = f"{nominal} meanr xi"
    first, *others = rows(0, DATA_XI)
    data = save(tmp_path, "d.txt", table(others, first, header))
    found = vector(tmp_path, data=data, mocks=folder_of(tmp_path, header, rows))
    assert_array_equal(found.mocks, MOCK_XI)


def without_position(xi):
    return [np.r_[np.nan, R[1:]], np.r_[0, xi[1:]]]


def without_row(xi):
    return [R[1:], xi[1:]]


@pytest.mark.parametrize("emptied", [without_position, without_row])
@pytest.mark.parametrize("which", [{3, 5, 8, 13, 21}, set(range(1, 20)), {0}])
def test_an_empty_bin_matters_only_if_it_is_kept(tmp_path, emptied, which):
    def rows(number, xi):
        return emptied(xi) if number in which else [R, xi]

    data = save(tmp_path, "d.txt", table(rows(0, DATA_XI)[1:], rows(0, DATA_XI)[0], "meanr xi"))
    read = partial(vector, tmp_path, data=data, mocks=folder_of(tmp_path, "meanr xi", rows))
    assert_array_equal(read(xmin=1.2).mocks, np.array(MOCK_XI)[:, 1:])
    named = r"mock 3 .*mock 21 .*`exclude_mock_ids: \[3, 5, 8, 13, 21\]`"
    with pytest.raises(ValueError, match=named if len(which) == 5 else r"d\.txt|mocks"):
        read()


@pytest.mark.parametrize(
    "header",
    ["s_cen xi_0 xi_2", "s_cen(1) xi_0(2) xi_2(3)", "smid savg corr0(s) corr2(s) std0(s) std2(s)"],
)
def test_a_standard_header_states_correlation_multipoles(tmp_path, header):
    s = np.arange(22.5, 80, 5)
    columns = DATA[:2] if "avg" not in header else [s + 0.1, *DATA[:2], *MOCKS[0, :2]]
    found = vector(tmp_path, data=save(tmp_path, "d.txt", table(columns, s, header)))
    assert found.bins.statistic == "correlation_multipoles"
    assert_array_equal(found.data, DATA[:2].ravel())
    assert_allclose(found.bins.edges[0], [20, 25])


def test_angle_brackets_in_a_header_are_no_html(tmp_path):
    data = save(tmp_path, "d.csv", table(DATA[:2], K, "<k> P0 P2", ",", ""))
    assert vector(tmp_path, data=data).bins.statistic == "power_multipoles"
    with pytest.raises(ValueError, match="it is JSON, HTML or XML"):
        vector(tmp_path, data=save(tmp_path, "d.txt", "<html>\n404\n</html>\n"))


@pytest.mark.parametrize("mocks", [MOCKS[:24, 0], MOCKS[:24]])
@pytest.mark.parametrize("name", ["{}", "mock_{}"])
def test_numbered_datasets_beside_the_positions_are_one_mock_each(tmp_path, mocks, name):
    with h5py.File(tmp_path / "m.h5", "w") as file:
        file.update({"k": K} | {name.format(n): mock for n, mock in enumerate(mocks)})
    if name == "{}" and mocks.ndim == 3:
        with pytest.raises(ValueError, match=r"may be mocks or segments\. Name them `mock_0`"):
            read_mocks(tmp_path / "m.h5")
        return
    found = read_mocks(tmp_path / "m.h5")
    assert_array_equal(found.values, mocks.reshape(24, -1))
    assert_array_equal(found.ids, np.arange(24))


def test_numbered_arrays_are_mocks_or_segments_by_their_names(tmp_path):
    segments = np.reshape(MOCK_XI, (24, 6, 2))
    name = save(tmp_path, "a.npz", x=[1, 2], **{f"bin{n}": segments[:, n] for n in range(6)})
    np.savez(tmp_path / "b.npz", *MOCK_XI)
    for each in (name, "b.npz"):
        assert_array_equal(read_mocks(each, path=tmp_path).values, MOCK_XI)


@pytest.mark.parametrize("header", ["col0 col1 col2", "f0 f1 f2", "a1 a2 a3"])
def test_a_position_under_an_automatic_name_is_no_segment(tmp_path, header):
    data = save(tmp_path, "d.txt", table(DATA[:2], K, header))
    assert_array_equal(pasted(partial(vector, tmp_path), data=data).data, DATA[:2].ravel())


def test_a_pasted_line_does_not_take_another_column_of_another_header(tmp_path):
    mocks = folder_of(tmp_path, "r xi sigma_xi weight", lambda _, xi: [R, xi, R, R])
    data = save(tmp_path, "d.txt", table([R, DATA_XI, R], R, "r npairs xi sigma_xi"))
    read = partial(vector, tmp_path, data=data, mocks=mocks)
    with pytest.raises(ValueError, match="takes `xi` from this table and `npairs` from another"):
        pasted(read)
    assert_array_equal(read(columns=["r", "xi"]).data, DATA_XI)
    save(tmp_path, "mocks/3.txt", table([R, MOCK_XI[2], R], R, "r weight xi sigma_xi"))
    with pytest.raises(ValueError, match=r"3\.txt: .* `weight` from this table and `xi`"):
        pasted(partial(read_mocks, mocks, path=tmp_path))


def test_the_line_for_bare_tables_is_the_header_of_the_data(tmp_path):
    mocks = folder_of(tmp_path, "", lambda _, xi: [R, xi, -xi])
    data = save(tmp_path, "d.txt", table([DATA_XI, -DATA_XI], R, "theta xip xim"))
    found = pasted(partial(vector, tmp_path), data=data, mocks=mocks)
    assert_array_equal(found.mocks, np.c_[MOCK_XI, -np.array(MOCK_XI)])


@pytest.mark.parametrize("before", [np.arange(12), R / 1.1])
def test_the_line_skips_an_index_or_an_edge_before_the_position(tmp_path, before):
    data = save(tmp_path, "d.txt", np.c_[before, R, DATA_XI])
    assert_array_equal(pasted(partial(vector, tmp_path), data=data).data, DATA_XI)


@pytest.mark.parametrize("suffix", ["npy", "npz"])
def test_with_no_data_a_file_of_several_rows_is_not_presumed_to_be_one_mock(tmp_path, suffix):
    for number, rows in enumerate(np.split(np.array(MOCK_XI), 8)):
        save(tmp_path, f"m/{number}.{suffix}", rows, r=R, xi=rows)
    read = partial(read_mocks, tmp_path / "m")
    assert_array_equal(pasted(read, "one mock or a batch").values, np.reshape(MOCK_XI, (8, 36)))
    assert_array_equal(read(one_mock_per="row").values, MOCK_XI)


def test_the_positions_say_which_way_round_a_grid_is(tmp_path):
    for mocks in (MOCKS, MOCKS.swapaxes(1, 2)):
        assert_array_equal(
            vector(tmp_path, data=DATA, mocks=mocks, x=K).mocks, MOCKS.reshape(30, 36)
        )


@pytest.mark.parametrize("values", ["mocks", "xi0"])
def test_weights_are_found_under_any_name_and_beside_any_values(tmp_path, values):
    arrays = {values: MOCK_XI, "w": RANDOM.random(24), "area": RANDOM.random(24)}
    read = partial(read_mocks, tmp_path / save(tmp_path, "m.npz", r=R, **arrays))
    assert_array_equal(pasted(read, "`w`, `area`. If those are weights").values, MOCK_XI)


def test_a_table_of_one_mock_a_row_may_have_other_columns(tmp_path):
    frame = pd.DataFrame(MOCK_XI).add_prefix("b").assign(seed=range(24), sigma8=RANDOM.random(24))
    read = partial(read_mocks, tmp_path / save(tmp_path, "m.csv", frame.to_csv(index=False)))
    found = pasted(read, "`sigma8` is not named like the others")
    assert_allclose(found.values, MOCK_XI)
    assert "not used: seed" in " ".join(found.notes)


def test_stacked_tables_and_data_frames_are_not_flattened():
    tables = np.stack([MOCK_XI, RANDOM.normal(R, 0.01, (24, 12))], axis=-1)
    with pytest.raises(ValueError, match=r"shape \(12, 2\), and may be a table"):
        read_mocks(tables)
    with pytest.raises(ValueError, match=r"`mocks` would lose its names"):
        read_mocks(pd.DataFrame(MOCK_XI))
