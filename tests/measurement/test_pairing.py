"""Files are paired only where their names and numbers say that they hold the same thing."""

import numpy as np
import pytest
from measurement.test_statistics import SIDES
from measurement.toy import DATA, MOCKS, K, read_measurement, save, table, vector
from numpy.testing import assert_array_equal

from cobaya_shrinkage.measurement.loader import read_mocks


def tables(folder, header, name="mocks", first=1):
    width = len(header.split()) - 1
    for number, mock in enumerate(MOCKS[:8], start=first):
        save(folder, f"{name}/m{number}.txt", table(mock[:width], header=header))
    return name


def lone(folder, name):
    return save(folder, f"{name}.txt", table(DATA[:1], header=f"theta {name}"))


def test_lone_columns_of_other_names_are_refused_until_renamed(tmp_path):
    options = {"data": lone(tmp_path, "xip"), "mocks": tables(tmp_path, "theta xim")}
    with pytest.raises(ValueError, match=r"are xim, against xip \(`columns`"):
        vector(tmp_path, **options)
    assert_array_equal(vector(tmp_path, **options, columns="theta xi").mocks, MOCKS[:8, 0])


@pytest.mark.parametrize(("header", "row"), [("XI_p", 0), ("value", 0), ("xim xip", 1)])
def test_a_lone_column_finds_its_own(tmp_path, header, row):
    found = vector(tmp_path, data=lone(tmp_path, "xip"), mocks=tables(tmp_path, f"theta {header}"))
    assert_array_equal(found.mocks, MOCKS[:8, row])


def test_swapped_parts_of_a_joint_vector_are_refused(tmp_path):
    data = {"plus": lone(tmp_path, "xip"), "minus": lone(tmp_path, "xim")}
    plus, minus = (tables(tmp_path, f"theta {name}", name) for name in ("xip", "xim"))
    assert len(vector(tmp_path, data=data, mocks={"plus": plus, "minus": minus}).data) == 24
    with pytest.raises(ValueError, match="are xim, against xip"):
        vector(tmp_path, data=data, mocks={"plus": minus, "minus": plus})


def test_one_mock_with_another_column_is_named(tmp_path):
    tables(tmp_path, "theta xip")
    save(tmp_path, "mocks/m3.txt", table(MOCKS[2, :1], header="theta xim"))
    with pytest.raises(ValueError, match=r"m3\.txt differs .* xim, against xip"):
        read_mocks(tmp_path / "mocks")


def test_sets_that_count_from_0_and_from_1_are_not_told_to_drop_their_ends(tmp_path):
    mocks = {"a": tables(tmp_path, "x a", first=0), "b": save(tmp_path, "b.npy", MOCKS[:8, 1])}
    with pytest.raises(ValueError, match=r"numbered from 0, and .* from 1") as refusal:
        read_mocks(mocks, path=tmp_path)
    assert "exclude_mock_ids" not in str(refusal.value)


def test_the_order_of_a_triangle_matters_beyond_the_monopole(tmp_path):
    def load(name):
        data = save(tmp_path, "d.npz", triangles=SIDES, **{name: DATA[0]})
        turned = {"triangles": SIDES[:, ::-1], "mocks": MOCKS[:, 0], "ells": [int(name[1])]}
        return vector(tmp_path, data=data, mocks=save(tmp_path, "m.npz", **turned))

    assert_array_equal(load("B0").mocks, MOCKS[:, 0])
    with pytest.raises(ValueError, match="do not have the same bins"):
        load("B2")


def test_a_count_of_triangles_and_an_effective_multipole_are_no_data(tmp_path):
    for number, mock in enumerate(MOCKS[:4]):
        columns = [*SIDES.T[1:], mock[0], np.arange(12) + 5]
        save(tmp_path, f"b/{number}.txt", table(columns, SIDES[:, 0], "k1 k2 k3 B0 N_tri"))
    assert_array_equal(read_mocks(tmp_path / "b").values, MOCKS[:4, 0])
    found = read_mocks(tmp_path / tables(tmp_path, "ell_eff TT TE"), statistic="angular_spectra")
    assert_array_equal(found.bins.x, np.tile(K, 2))


def test_batches_may_name_their_multipoles(tmp_path):
    halves = enumerate(np.split(MOCKS, 2))
    names = [save(tmp_path, f"{n}.npz", s=K, xi0=half[:, 0], xi2=half[:, 1]) for n, half in halves]
    assert_array_equal(read_mocks(names, path=tmp_path).values, MOCKS[:, :2].reshape(30, -1))


def test_batches_may_number_their_columns_if_they_do_it_alike(tmp_path):
    def batch(name, rows, header):
        return save(tmp_path, name, table(rows.T[1:], rows[:, 0], header))

    rows, usual = MOCKS[:, 0, :3], "bin1 bin2 bin3"
    names = [batch("1.txt", rows[:15], usual), batch("2.txt", rows[15:], usual)]
    with pytest.raises(ValueError, match=r"one mock or a batch.*`columns: \[bin1, bin2, bin3\]`"):
        read_mocks(names, path=tmp_path)
    assert_array_equal(read_mocks(names, path=tmp_path, one_mock_per="row").values, rows)
    data = save(tmp_path, "d.txt", DATA[0, :3])
    assert_array_equal(read_mocks(names, path=tmp_path, data=data).values, rows)
    batch("2.txt", rows[15:], "bin3 bin2 bin1")
    with pytest.raises(ValueError, match=r"2\.txt differs from .*1\.txt: its header"):
        read_mocks(names, path=tmp_path, data=data)


def test_a_folder_that_cannot_be_read_names_its_file_once(tmp_path):
    with pytest.raises(ValueError, match=r"`columns: \[x, a, b\]`") as refusal:
        read_mocks(tmp_path / tables(tmp_path, "band a b"))
    assert str(refusal.value).count("Cannot use") == 1


@pytest.mark.parametrize(("ours", "theirs"), [("xi2", "xi"), ("Q", "B0")])
def test_a_lone_multipole_is_not_any_other_column(tmp_path, ours, theirs):
    with pytest.raises(ValueError, match=f"(?i)are {theirs}, against {ours}"):
        vector(tmp_path, data=lone(tmp_path, ours), mocks=tables(tmp_path, f"theta {theirs}"))


def test_a_monopole_may_go_without_its_number(tmp_path):
    found = vector(tmp_path, data=lone(tmp_path, "xi0"), mocks=tables(tmp_path, "theta xi"))
    assert_array_equal(found.mocks, MOCKS[:8, 0])


def test_a_mapping_names_a_column_unless_it_is_another_of_the_data(tmp_path):
    data = save(tmp_path, "d.txt", table(DATA[:2], header="theta xip xim"))
    plain, minus = (tables(tmp_path, f"theta {name}", name) for name in ("xi", "xim"))
    assert len(vector(tmp_path, data=data, mocks={"xip": plain, "xim": minus}).data) == 24
    with pytest.raises(ValueError, match="are xim, against xip"):
        vector(tmp_path, data=data, mocks={"xip": minus, "xim": plain})


def test_the_files_of_a_joint_vector_find_their_columns_in_one_table(tmp_path):
    data = {"plus": lone(tmp_path, "xip"), "minus": lone(tmp_path, "xim")}
    found = vector(tmp_path, data=data, mocks=tables(tmp_path, "theta xim xip"))
    assert_array_equal(found.mocks, MOCKS[:8, [1, 0]].reshape(8, -1))


def test_a_coordinate_under_a_longer_name_is_never_data(tmp_path):
    def read(header, *coordinates):
        for n, mock in enumerate(MOCKS[:4]):
            save(tmp_path, f"m/{n}.txt", table([*coordinates[1:], mock[0]], coordinates[0], header))
        return read_mocks(tmp_path / "m")

    edges = K, K - 0.005, K + 0.005
    assert_array_equal(read("theta theta_min theta_max xip", *edges).values, MOCKS[:4, 0])
    assert_array_equal(read("k1_eff k2_eff k3_eff B0", *SIDES.T).bins.triangles, SIDES)
    with pytest.raises(
        ValueError, match=r"`lmin`, `lmax` may or may not .*\[ell, skip, skip, cl\]"
    ):
        read("ell lmin lmax cl", *edges)


def test_with_no_data_the_log_speaks_of_the_mocks(tmp_path):
    notes = " ".join(read_mocks(tmp_path / tables(tmp_path, "s xi0 xi2"), xmax=0.05).notes)
    assert "`mocks`: before any cut, the segments and their sizes are xi0 (12), xi2 (12)" in notes
    assert "`data`" not in notes


def test_only_a_model_is_told_of_bandpower_windows(tmp_path):
    sacc = pytest.importorskip("sacc")
    content, ell = sacc.Sacc(), np.arange(10.0, 14.0)
    content.add_tracer("misc", "a")
    content.add_ell_cl("cl_00", "a", "a", ell, ell, window=sacc.BandpowerWindow(ell, np.eye(4)))
    content.save_fits(str(tmp_path / "d.fits"))
    options = {"data": "d.fits", "mocks": save(tmp_path, "m.npy", MOCKS[:, 0, :4])}
    assert " ".join(vector(tmp_path, **options).notes).count("bandpower") == 1
    assert "bandpower" not in " ".join(read_measurement(path=tmp_path, **options).notes)


def test_batches_are_matched_by_value_and_an_empty_one_is_named(tmp_path):
    first, second = np.split(MOCKS[:, 0], 2)
    save(tmp_path, "b/1.npz", x=K, mocks=first)
    save(tmp_path, "b/2.npz", x=K[::-1], mocks=second[:, ::-1])
    assert_array_equal(read_mocks(tmp_path / "b").values, MOCKS[:, 0])
    names = [save(tmp_path, f"{n}.npy", rows) for n, rows in enumerate([first, first[:0]])]
    with pytest.raises(ValueError, match=r"1\.npy: its shape \(0, 12\)"):
        read_mocks(names, path=tmp_path, one_mock_per="row")


def test_with_no_model_bare_mocks_may_have_the_multipoles_in_ells(tmp_path):
    data, mocks = save(tmp_path, "d.txt", table()), save(tmp_path, "m.npy", MOCKS[:, 0])
    found = read_mocks(mocks, path=tmp_path, data=data, ells=[0], kmax=0.05)
    assert_array_equal(found.values, MOCKS[:, 0, :5])
