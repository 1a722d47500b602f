"""What a vector is: from the `statistic` option, or from what its files state."""

from itertools import combinations_with_replacement

import numpy as np
import pytest
import sacc
from measurement.toy import (
    DATA,
    ELLS,
    FLAT,
    MOCKS,
    K,
    poles_tree,
    read_measurement,
    save,
    save_lsstypes,
    table,
    tree,
    vector,
)
from numpy.testing import assert_array_equal

from cobaya_shrinkage.measurement.loader import read_mocks
from cobaya_shrinkage.statistics import Bins

SIDES = np.array(list(combinations_with_replacement([0.03, 0.04, 0.05, 0.06], 3)))[:12]
PAIRS = {"ell": 1000 * K, "first": ["g", "g", "k"], "second": ["g", "k", "k"]}


def text(header, poles=DATA, k=K):
    return lambda folder: save(folder, "d.txt", table(poles, k, header))


def arrays(**named):
    return lambda folder: save(folder, "d.npz", **{"data": DATA} | named)


def lsstypes(kind, name, positions):
    leaves = {
        str(ell): {"name": kind, "coords_names": [name], name: positions, "value": value}
        for ell, value in zip(ELLS, DATA, strict=True)
    }
    return lambda folder: save_lsstypes(folder, "d.h5", tree(f"{kind}s", leaves))


@pytest.mark.parametrize(
    ("write", "statistic"),
    [
        (text("k P0 P2 P4"), "power_multipoles"),
        (text("k_eff monopole quadrupole hexadecapole"), "power_multipoles"),
        (arrays(k=K, ells=ELLS), "power_multipoles"),
        (lambda folder: save_lsstypes(folder, "d.h5", poles_tree()), "power_multipoles"),
        (text("s xi0 xi2 xi4"), "correlation_multipoles"),
        (lsstypes("count2_correlation_pole", "s", K), "correlation_multipoles"),
        (text("k1 k2 k3 B0 B2 B4", k=SIDES), "bispectrum"),
        (arrays(triangles=SIDES, ells=ELLS), "bispectrum"),
        (lsstypes("mesh3_spectrum_pole", "k", SIDES), "bispectrum"),
        (arrays(**PAIRS), "angular_spectra"),
        (text("theta xi0 xi2 xi4"), "generic"),
        (text("k P0 P2 xip"), "generic"),
        (arrays(x=K, segment=ELLS), "generic"),
    ],
)
def test_a_file_states_its_statistic(tmp_path, write, statistic):
    found = vector(tmp_path, data=write(tmp_path), mocks=save(tmp_path, "m.npy", FLAT))
    assert found.bins.statistic == found.full_bins.statistic == statistic
    assert any(note.startswith(f"`statistic`: {statistic}") for note in found.notes)
    assert_array_equal(np.r_[[found.data], found.mocks], np.r_[[DATA.ravel()], FLAT])
    if statistic not in ("generic", "angular_spectra"):
        assert_array_equal(found.bins.ell, np.repeat(ELLS, 12))
    plain = vector(tmp_path, data=write(tmp_path), statistic="generic")
    assert type(plain.bins) is Bins


@pytest.mark.parametrize(
    ("write", "cause"),
    [(text("s xi0 xi2 xi4", k=K - K[0]), "above zero"), (text("k P0 P1 P2"), "even multipoles")],
)
def test_a_vector_that_its_stated_statistic_cannot_hold_is_generic(tmp_path, write, cause):
    found = vector(tmp_path, data=write(tmp_path))
    assert (found.bins.statistic, len(found.data)) == ("generic", 36)
    assert any("read as generic" in note and cause in note for note in found.notes)


def test_a_cut_can_restore_the_statistic_and_the_option_insists_on_it(tmp_path):
    name = text("s xi0 xi2 xi4", k=K - K[0])(tmp_path)
    assert vector(tmp_path, data=name, xmin=1e-3).bins.statistic == "correlation_multipoles"
    with pytest.raises(ValueError, match=r"cannot be correlation_multipoles.*above zero"):
        vector(tmp_path, data=name, statistic="correlation_multipoles")


@pytest.mark.parametrize(
    "write", [arrays(x=K, segment=ELLS), arrays(x=K), text("x mono quad hexa")]
)
@pytest.mark.parametrize("statistic", ["power_multipoles", "correlation_multipoles"])
def test_the_option_says_what_the_file_does_not(tmp_path, write, statistic):
    bins = vector(tmp_path, data=write(tmp_path), statistic=statistic).bins
    assert bins.statistic == statistic
    assert_array_equal([bins.x, bins.ell], [np.tile(K, 3), np.repeat(ELLS, 12)])


@pytest.mark.parametrize(
    "names", ["cl_g_g cl_g_k cl_k_k", "gxg gxk kxk", "GG GK KK", "clgg clgk clkk"]
)
def test_the_fields_of_angular_spectra_come_from_their_labels(tmp_path, names):
    bins = vector(tmp_path, data=text(f"ell {names}")(tmp_path), statistic="angular_spectra").bins
    assert [*bins.first[::12], *bins.second[::12]] == PAIRS["first"] + PAIRS["second"]


@pytest.mark.parametrize(
    ("header", "statistic", "message"),
    [
        ("s xi0 xi2 xi4", "power_multipoles", "holds correlation_multipoles, and not power"),
        ("x a1 a2 a3", "power_multipoles", "'a1' is not a multipole"),
        ("x B0 B2 B4", "bispectrum", "do not state its `triangles`"),
        ("ell bin1 bin2 bin3", "angular_spectra", "does not name two fields"),
        ("x a b c", "bispectra", "Did you mean `bispectrum`"),
        ("x a b c", {"pk": "generic"}, "`statistic` names 'pk'"),
    ],
)
def test_a_statistic_that_the_files_cannot_be_is_refused(tmp_path, header, statistic, message):
    with pytest.raises(ValueError, match=message):
        vector(tmp_path, data=text(header)(tmp_path), statistic=statistic)


def test_triangles_are_cut_on_every_side_and_matched_by_value(tmp_path):
    order = np.random.default_rng(1).permutation(12)
    mocks = save(tmp_path, "m.npz", mocks=MOCKS[:, 0, order], triangles=SIDES[order])
    data = text("k1 k2 k3 B0", DATA[:1], SIDES)(tmp_path)
    found = vector(tmp_path, data=data, mocks=mocks, xmin=0.035, xmax=0.05)
    assert found.bins.triangles.tolist() == [[0.04, 0.04, 0.04], [0.04, 0.04, 0.05]]
    assert_array_equal(found.mocks, MOCKS[:, 0, 10:])
    other = save(tmp_path, "o.npz", mocks=MOCKS[:, 0], triangles=SIDES + 0.002)
    with pytest.raises(ValueError, match=r"it lacks .*k = \(0.03, 0.03, 0.03\)"):
        vector(tmp_path, data=data, mocks=other)


def test_a_joint_vector_has_a_statistic_a_cut_and_columns_for_each_file(tmp_path):
    found = vector(
        tmp_path,
        data={
            "pk": save(tmp_path, "p.txt", np.c_[K, DATA[:2].T]),
            "bk": text("k1 k2 k3 B0", DATA[2:], SIDES)(tmp_path),
        },
        mocks=save(tmp_path, "m.npy", FLAT),
        columns={"pk": ["x", "mono", "quad"]},
        statistic={"pk": "power_multipoles"},
        xmax={"pk": 0.02, "pk/quad": 0.01, "bk": 0.04},
    )
    assert_array_equal(found.mocks, FLAT[:, [0, 1, 12, 24, 25, 28, 34]])
    assert {name: bins.statistic for name, bins in found.bins.blocks.items()} == {
        "pk": "power_multipoles",
        "bk": "bispectrum",
    }
    assert list(dict.fromkeys(found.full_bins.segment)) == ["pk/mono", "pk/quad", "bk"]


def test_a_file_for_each_multipole_is_one_statistic_and_two_samples_are_two(tmp_path):
    files = [save(tmp_path, f"{n}.txt", np.c_[K, pole]) for n, pole in enumerate(DATA[:2])]

    def bins(*names):
        return vector(
            tmp_path, data=dict(zip(names, files, strict=True)), statistic="power_multipoles"
        ).bins

    assert_array_equal(bins("P0", "P2").ell, np.repeat([0, 2], 12))
    assert list(bins("north", "south").blocks) == ["north", "south"]


def sacc_file(folder, points):
    content = sacc.Sacc()
    for tracer in ("lens", "source"):
        content.add_tracer("misc", tracer)
    for x in (10.0, 20.0):
        for kind, tracers, tag in points:
            content.add_data_point(kind, tracers, x, **{tag: x})
    content.save_fits(folder / "s.fits")
    return vector(folder, data="s.fits")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("cross", [("lens", "source"), ("source", "lens")])
def test_sacc_data_types_and_tracers_give_the_fields(tmp_path, cross):
    spectra = {
        "galaxy_density_cl": ("lens", "lens"),
        "galaxy_shearDensity_cl_e": cross,
        "galaxy_shear_cl_ee": ("source", "source"),
        "galaxy_shear_cl_bb": ("source", "source"),
    }
    bins = sacc_file(tmp_path, [(*item, "ell") for item in spectra.items()]).bins
    assert {frozenset(pair) for pair in zip(bins.first, bins.second, strict=True)} == {
        frozenset(pair) for pair in (["lens"], ["lens", "source e"], ["source e"], ["source b"])
    }


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("tag", ["z", "rp"])
def test_sacc_tags_are_positions_and_other_data_types_stay_generic(tmp_path, tag):
    found = sacc_file(
        tmp_path, [("cluster_counts", ("lens",), tag), ("cl_00", ("lens",) * 2, "ell")]
    )
    assert_array_equal(found.bins.x, found.data)
    assert {bins.statistic for bins in found.bins.blocks.values()} == {"generic", "angular_spectra"}


def test_mocks_are_read_with_no_data_and_no_cut(tmp_path):
    for number, mock in enumerate(MOCKS, start=101):
        save(tmp_path, f"pk_{number}.txt", table(mock[::-1], header="k P4 P2 P0"))
    mocks = read_mocks(tmp_path / "pk_*.txt")
    assert_array_equal(mocks.values, MOCKS[:, ::-1].reshape(30, 36))
    assert_array_equal(mocks.ids, np.arange(101, 131))
    assert_array_equal(mocks.bins.ell, np.repeat(ELLS[::-1], 12))
    for cuts in ({"ells": [0, 2], "kmax": 0.02}, {"xmax": {"P4": 0, "P2": 0.02, "P0": 0.02}}):
        cut = read_measurement(mocks="pk_*.txt", path=tmp_path, n_mocks=5, **cuts)
        assert_array_equal(cut.mocks, FLAT[:5, [12, 13, 0, 1]])
        assert_array_equal(cut.columns, [12, 13, 24, 25])
        assert_array_equal(cut.data, cut.mocks.mean(axis=0))


@pytest.mark.parametrize(
    ("array", "options", "segments"),
    [
        (FLAT, {}, 1),
        (MOCKS, {}, 3),
        (FLAT.T, {"k": K}, 3),
        (MOCKS, {"x": K, "statistic": "power_multipoles"}, 3),
    ],
)
def test_a_bare_array_of_mocks_needs_no_data(tmp_path, array, options, segments):
    mocks = read_mocks(tmp_path / save(tmp_path, "m.npy", array), **options)
    assert_array_equal(mocks.values, FLAT)
    assert np.unique(mocks.bins.segment).size == segments


@pytest.mark.parametrize(("way", "turn"), [("row", np.asarray), ("column", np.transpose)])
def test_with_no_data_batches_need_the_option(tmp_path, way, turn):
    names = [save(tmp_path, f"b{n}.npy", turn(part)) for n, part in enumerate(np.split(FLAT, 2))]
    for mocks in (names, "b*"):
        with pytest.raises(ValueError, match=f"one mock or a batch.*`one_mock_per: {way}`"):
            read_mocks(mocks, path=tmp_path)
        assert_array_equal(read_mocks(mocks, path=tmp_path, one_mock_per=way).values, FLAT)


@pytest.mark.parametrize(
    ("array", "options", "message"),
    [
        (np.c_[K, MOCKS[:, 0].T], {}, "m.npy: its first column rises"),
        (np.c_[K, MOCKS[:, 0].T][:4], {}, "m.npy: its first column rises"),
        (FLAT, {"kmx": 0.1}, "Did you mean `kmax`"),
        (FLAT, {"k": K, "xmax": 0.1}, "`k` is for power-spectrum multipoles, and `xmax`"),
        (FLAT, {"target": "t.txt"}, "`target` does not describe these mocks"),
    ],
)
def test_mocks_alone_are_refused_with_the_cause(tmp_path, array, options, message):
    with pytest.raises(ValueError, match=message):
        read_mocks(save(tmp_path, "m.npy", array), path=tmp_path, **options)


@pytest.mark.parametrize("given", [np.asarray, np.ndarray.tolist, list])
def test_a_measurement_from_arrays_is_that_from_files(tmp_path, given):
    cuts = {"xmax": 0.05, "exclude_mock_ids": [2]}
    filed = vector(
        tmp_path, data=text("k P0 P2 P4")(tmp_path), mocks=save(tmp_path, "m.npy", FLAT), **cuts
    )
    described = {"x": K, "statistic": "power_multipoles"}
    built = vector(tmp_path, data=given(DATA.ravel()), mocks=given(FLAT), **described, **cuts)
    for name in ("data", "mocks", "mock_ids", "columns"):
        assert_array_equal(getattr(built, name), getattr(filed, name))
    assert_array_equal(built.bins.ell, filed.bins.ell)
    assert not np.shares_memory(built.mocks, FLAT)


def test_arrays_are_hashed_by_their_values(tmp_path):
    first, same, other = (
        vector(tmp_path, data=DATA.ravel(), mocks=mocks).hashes
        for mocks in (FLAT, np.asfortranarray(FLAT), FLAT + 1)
    )
    assert first == same
    assert (first["data"], True) == (other["data"], first["mocks"] != other["mocks"])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"mocks": FLAT[:, :35]}, r"`mocks`: the array has the shape \(30, 35\)"),
        ({"mocks": [FLAT[0], FLAT[1, :5]]}, "`mocks` must be a rectangular array"),
        ({"mocks": FLAT * 1j}, "`mocks` must be a rectangular array of real numbers"),
        ({"mocks": np.ma.masked_equal(FLAT, FLAT[3, 0])}, "mock 4 of the array has nan"),
        ({"covariance": np.eye(36)}, "needs `covariance_n_mocks`"),
        ({"covariance": np.tri(36), "covariance_n_mocks": 99}, "the array is not symmetric"),
    ],
)
def test_arrays_that_do_not_fit_are_refused(tmp_path, given, message):
    with pytest.raises(ValueError, match=message):
        vector(tmp_path, data=DATA.ravel(), **given)
