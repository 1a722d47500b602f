"""ξ±, γt and w from TreeCorr's and SACC's own writers, and from tables and arrays."""

import numpy as np
import pytest
import sacc
from measurement.toy import read_measurement, save, vector
from numpy.testing import assert_allclose, assert_array_equal

from cobaya_shrinkage import AngularCorrelationBins, Estimate, read_mocks
from cobaya_shrinkage.commands.cli import main

treecorr = pytest.importorskip("treecorr")
RANDOM = np.random.default_rng(26)
THETA = np.geomspace(3, 100, 4)
BINNING = {"min_sep": 0.1, "max_sep": 2, "nbins": 4, "sep_units": "deg", "num_threads": 1}


def catalogue(patches=1):
    ra, dec, g1, g2 = RANDOM.random((4, 500))
    sky = {"ra": 5 * ra, "dec": 5 * dec, "ra_units": "deg", "dec_units": "deg"}
    return treecorr.Catalog(**sky, g1=g1 - 0.5, g2=g2 - 0.5, k=g1, npatch=patches, rng=RANDOM)


def measure(kind, name, patches=1, **writing):
    found, galaxies = getattr(treecorr, f"{kind}Correlation")(**BINNING), catalogue(patches)
    found.process(*[galaxies] * len(set(kind)), num_threads=1)
    if kind == "NN":
        writing["rr"] = treecorr.NNCorrelation(**BINNING)
        writing["rr"].process(catalogue())
    found.write(str(name), precision=12, **writing)
    return found, np.r_[found.xip, found.xim] if kind == "GG" else found.xi


@pytest.mark.parametrize("ending", ["txt", "fits", "h5"])
@pytest.mark.parametrize(
    ("kind", "kinds"), [("GG", ["xi_plus", "xi_minus"]), ("NG", ["gamma_t"]), ("NN", ["w"])]
)
def test_treecorrs_files_need_no_options(tmp_path, ending, kind, kinds):
    (tmp_path / "mocks").mkdir()
    own, data = measure(kind, tmp_path / f"d.{ending}")
    mocks = [measure(kind, tmp_path / f"mocks/{n}.{ending}")[1] for n in range(3)]
    found = vector(tmp_path, data=f"d.{ending}", mocks="mocks")
    assert isinstance(found.bins, AngularCorrelationBins)
    assert_array_equal(found.bins.kind, np.repeat(kinds, 4))
    assert_allclose(found.bins.theta, np.tile(60 * own.meanr, len(kinds)))
    assert_allclose(found.data, data, rtol=1e-10)
    assert_allclose(found.mocks, mocks, rtol=1e-10)


@pytest.mark.parametrize("ending", ["txt", "fits", "h5"])
def test_treecorrs_design_matrix_gives_its_jackknife_covariance(tmp_path, ending):
    data, output = tmp_path / f"d.{ending}", tmp_path / "e.npz"
    own, _ = measure("GG", data, patches=14, write_patch_results=True)
    method = {"method": "jackknife", "cross_patch_weight": "simple"}
    np.save(tmp_path / "a.npy", own.build_cov_design_matrix(**method)[0])
    words = [tmp_path / "a.npy", "--data", data, "-o", output, "--resampling", "jackknife"]
    assert main(["estimate", *map(str, words), "--estimator", "sample"]) == 0
    assert_allclose(Estimate.load(output).covariance, own.estimate_cov(**method), rtol=1e-8)


def test_the_names_in_data_give_the_samples_of_treecorrs_files(tmp_path):
    kinds = {"gg_1_1": "GG", "gg_1_2": "GG", "lens2_source1": "NG"}
    for name, kind in kinds.items():
        measure(kind, tmp_path / f"{name}.txt")
    bins = vector(tmp_path, data={name: f"{name}.txt" for name in kinds}).bins
    assert isinstance(bins, AngularCorrelationBins)
    assert [*zip(bins.first[::4], bins.second[::4], strict=True)] == [
        *[("1", "1")] * 2,
        *[("1", "2")] * 2,
        ("2", "1"),
    ]


def test_treecorrs_other_classes_are_not_taken_for_these(tmp_path):
    measure("KG", tmp_path / "d.txt")
    with pytest.raises(ValueError, match="may or may not be data"):
        vector(tmp_path, data="d.txt")


def test_columns_still_pick_from_treecorrs_table(tmp_path):
    own, _ = measure("GG", tmp_path / "d.txt")
    found = vector(tmp_path, data="d.txt", columns=["r_nom", "xim_im"])
    assert_allclose(found.data, own.xim_im, rtol=1e-10)
    assert_allclose(found.bins.x, own.rnom)


@pytest.mark.parametrize(
    "types",
    [
        ("xi_plus_re", "xi_minus_re", "xi_0e", "xi_00"),
        (
            "galaxy_shear_xi_plus",
            "galaxy_shear_xi_minus",
            "galaxy_shearDensity_xi_t",
            "galaxy_density_xi",
        ),
    ],
)
@pytest.mark.parametrize("pair", [("lens", "source"), ("source", "lens")])
def test_saccs_real_space_types_long_and_short(tmp_path, types, pair):
    content = sacc.Sacc()
    for tracer in pair:
        content.add_tracer("Misc", tracer)
    tracers = [("source", "source")] * 2 + [pair, ("lens", "lens")]
    for data_type, both in zip(types, tracers, strict=True):
        content.add_theta_xi(data_type, *both, THETA, RANDOM.random(4))
    content.save_fits(str(tmp_path / "d.fits"))
    bins = vector(tmp_path, data="d.fits").bins
    assert_array_equal(bins.kind[::4], ["xi_plus", "xi_minus", "gamma_t", "w"])
    assert_array_equal(bins.first[::4], ["source", "source", "lens", "lens"])
    assert_array_equal(bins.second[::4], ["source", "source", "source", "lens"])


def test_the_real_sacc_file_has_the_surveys_bins(real_data):
    survey = np.load(real_data("surveys/des_y1_3x2pt.npz"))
    source = real_data("formats/sacc/sacc_data.hdf5")
    bins = vector(None, data=source, covariance_n_mocks=np.inf).bins
    assert_array_equal(bins.kind, survey["kind"])
    assert {name[:4] for name in bins.first[bins.kind == "gamma_t"]} == {"lens"}


def test_arrays_and_tables_state_it(tmp_path):
    kind, first = np.repeat(["xi_plus", "w"], 4), np.repeat([2, 1], 4)
    given = {"theta": np.tile(THETA, 2), "kind": kind, "first": first, "second": first}
    mocks = RANDOM.random((5, 8))
    rows = zip(*given.values(), RANDOM.random(8), strict=True)
    lines = ["theta,kind,first,second,value", *(",".join(map(str, row)) for row in rows)]
    (tmp_path / "d.csv").write_text("\n".join(lines) + "\n")
    np.savez(tmp_path / "m.npz", mocks=mocks, **given)
    both = read_measurement(path=tmp_path, data="d.csv", mocks="m.npz")
    assert_array_equal(both.mocks, mocks)
    for bins in (both.bins, read_mocks(tmp_path / "m.npz").bins):
        assert isinstance(bins, AngularCorrelationBins)
        assert_array_equal(bins.segment[::4], ["xi_plus/2-2", "w/1-1"])


def test_named_columns_are_this_statistic_once_the_user_says_so(tmp_path):
    values = np.c_[THETA, RANDOM.random((4, 3))]
    np.savetxt(tmp_path / "d.txt", values, header="theta xip_1_2 xim_1_2 gammat_3_1")
    bins = vector(tmp_path, data="d.txt", statistic="angular_correlations").bins
    assert_array_equal(bins.kind[::4], ["xi_plus", "xi_minus", "gamma_t"])
    assert_array_equal(bins.first[::4], ["1", "1", "3"])
    data = save(tmp_path, "y.txt", values[:, :2])
    with pytest.raises(ValueError, match="none of xip, xim, gamma_t and w"):
        vector(tmp_path, data=data, statistic="angular_correlations")
