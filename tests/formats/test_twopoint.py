"""twopoint FITS, in and out, against the format's own package."""

import numpy as np
import pytest
from astropy.io import fits
from measurement.toy import read_measurement, vector
from numpy.testing import assert_allclose, assert_array_equal

from cobaya_shrinkage import AngularBins, AngularCorrelationBins, JointBins, read_mocks
from cobaya_shrinkage.commands.cli import main

twopoint = pytest.importorskip("twopoint")
RANDOM = np.random.default_rng(26)
THETA = np.geomspace(3, 100, 4)
# Each table's quantities, kernels and pairs.
TABLES = {
    "xip": ("G+R", "G+R", "source", "source", [(1, 1), (1, 2), (2, 2)]),
    "xim": ("G-R", "G-R", "source", "source", [(1, 1), (1, 2), (2, 2)]),
    "gammat": ("GPR", "G+R", "lens", "source", [(1, 1), (1, 2)]),
    "wtheta": ("GPR", "GPR", "lens", "lens", [(1, 1)]),
}
D, SAMPLE = 36, ["--estimator", "sample"]
MOCKS = RANDOM.normal(5, 1, (60, D))
DATA, COVARIANCE = RANDOM.normal(5, 1, D), np.cov(MOCKS.T)
RELEASED = {"des_sv": 72, "hsc_y3": 230, "kids1000_xipm": 270, "kids1000_bandpowers": 200}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, values=DATA, covariance=None, tables=TABLES, theta=THETA, unit="arcmin"):
    """Write a file with the package's own writer."""
    spectra, start = [], 0
    for table, (*quantities, one, two, pairs) in tables.items():
        bins, size = np.repeat(pairs, theta.size, axis=0).T, len(pairs) * theta.size
        types = [twopoint.Types.lookup(quantity) for quantity in quantities]
        own = np.arange(size) % theta.size + 1, values[start : start + size]
        angles = {"angle": np.tile(theta, len(pairs)), "angle_unit": unit}
        kernels = f"nz_{one}", f"nz_{two}"
        spectra.append(
            twopoint.SpectrumMeasurement(table, bins, types, kernels, "SAMPLE", *own, **angles)
        )
        start += size
    z = np.linspace(0, 1, 5)
    kernels = [
        twopoint.NumberDensity(f"nz_{kind}", z, z + 0.1, z + 0.2, [z, z**2])
        for kind in ("source", "lens")
    ]
    info = None
    if covariance is not None:
        info = twopoint.CovarianceMatrixInfo("COVMAT", [*tables], [*map(len, spectra)], covariance)
    twopoint.TwoPointFile(spectra, kernels, None, info).to_fits(name)
    return str(name)


def save_mocks(tmp_path, mocks=MOCKS, **options):
    (tmp_path / "mocks").mkdir()
    for number, mock in enumerate(mocks):
        save(tmp_path / "mocks" / f"mock_{number}.fits", mock, **options)
    return "mocks"


def theirs(name):
    """Return the vector and the covariance that the package finds."""
    file = twopoint.TwoPointFile.from_fits(str(name))
    return np.concatenate([spectrum.value for spectrum in file.spectra]), file.covmat


def test_the_quantities_give_the_kinds_and_the_fields():
    bins = read_measurement(data=save("d.fits"), mocks=MOCKS).bins
    assert isinstance(bins, AngularCorrelationBins)
    kinds = np.repeat(["xi_plus", "xi_minus", "gamma_t", "w"], [12, 12, 8, 4])
    assert_array_equal(bins.kind, kinds)
    assert_allclose(bins.theta, np.tile(THETA, 9))
    assert (bins.first[28], bins.second[28]) == ("nz_lens 1", "nz_source 2")


def test_mocks_meet_the_data_whatever_their_names_order_sides_and_unit(tmp_path):
    other = {
        "xip": TABLES["xim"],
        "ggl": ("G+R", "GPR", "source", "lens", [(1, 1), (2, 1)]),
        "xim": (*TABLES["xip"][:4], [(1, 1), (2, 1), (2, 2)]),
        "w": TABLES["wtheta"],
    }
    order = np.r_[12:32, :12, 32:36]
    mocks = save_mocks(tmp_path, MOCKS[:5, order], tables=other, theta=THETA / 60, unit="deg")
    found = read_measurement(data=save("d.fits"), mocks=mocks, models=mocks)
    assert_array_equal(found.mocks, MOCKS[:5])
    assert_array_equal(found.models, MOCKS[:5])


@pytest.mark.parametrize("name", ["xim", "xi_minus", "XIM/1-1"])
def test_a_cut_names_a_table_or_its_kind(tmp_path, name):
    found = vector(tmp_path, data=save("d.fits"), xmin={name: 5})
    assert_array_equal(found.data, np.delete(DATA, [12] if "/" in name else [12, 16, 20]))


def test_a_covariance_in_another_order_and_without_its_flag(tmp_path):
    order = np.r_[32:36, 12:24, :12, 24:32]
    with fits.open(save("plain.fits", covariance=COVARIANCE)) as file:
        file["COVMAT"].data = COVARIANCE[np.ix_(order, order)]
        for n, block in enumerate([("wtheta", 0), ("xim", 4), ("xip", 16), ("gammat", 28)]):
            file["COVMAT"].header[f"NAME_{n}"], file["COVMAT"].header[f"STRT_{n}"] = block
        file.writeto("d.fits")
        del file["COVMAT"].header["COVDATA"]
        file["xip"].header["2PTDATA"] = "T"
        file.writeto("target.fits")
        file["COVMAT"].header["STRT_1"] = 5
        file.writeto("wrong.fits")
    assert_array_equal(theirs("d.fits")[1], COVARIANCE)
    assert_array_equal(
        vector(tmp_path, data="d.fits", covariance_n_mocks=60).covariance, COVARIANCE
    )
    found = read_measurement(data="plain.fits", mocks=MOCKS, target="target.fits")
    assert_array_equal(found.target, COVARIANCE)
    with pytest.raises(ValueError, match=r"wrong\.fits.*5 rows for wtheta.*count from 0"):
        vector(tmp_path, data="wrong.fits")


def test_a_table_that_is_not_modelled_is_a_generic_block():
    cosebis = {"En": ("GEF", "GEF", "source", "source", [(1, 1), (1, 2)])}
    with fits.open(save("xi.fits")) as file:
        file.append(fits.open(save("en.fits", tables=cosebis, theta=np.arange(1.0, 5)))["En"])
        file.writeto("d.fits")
    bins = read_measurement(data="d.fits", mocks=RANDOM.random((9, 44))).bins
    assert isinstance(bins, JointBins)
    assert_array_equal(bins["statistic"], ["angular_correlations"] * D + ["generic"] * 8)


def test_an_angle_with_no_unit_and_a_file_cut_short_are_refused(tmp_path):
    with fits.open(save("d.fits")) as file:
        file["xim"].columns["ANG"].unit = None
        file.writeto("bare.fits")
    with pytest.raises(ValueError, match=r"bare\.fits.*ANG of its table xim has no unit"):
        vector(tmp_path, data="bare.fits")
    (tmp_path / "short.fits").write_bytes((tmp_path / "d.fits").read_bytes()[:13000])
    with pytest.raises(ValueError, match=r"short\.fits"):
        vector(tmp_path, data="short.fits")


@pytest.mark.parametrize("seed", range(8))
def test_the_package_reads_what_is_written_under_any_cut(tmp_path, seed):
    rng = np.random.default_rng(seed)
    kept = ((rng.random((9, 1)) < 0.5) & (rng.random((9, 4)) < 0.7)).ravel() | (seed == 0)
    kept[4 * rng.integers(9) + np.arange(2)] = True
    np.save("m.npy", MOCKS)
    with fits.open(save("plain.fits", covariance=np.diag(np.arange(1.0, D + 1)))) as file:
        file["COVMAT"].name = "COVMAT" if seed % 2 else "ANALYTIC"
        file.writeto("d.fits")
    mask = ["--mask", *map(str, np.flatnonzero(kept))]
    assert main(["estimate", "m.npy", "--data", "d.fits", "-o", "o.fits", *mask, *SAMPLE]) == 0
    values, covariance = theirs("o.fits")
    assert_array_equal(values, DATA[kept])
    hartlap = (len(MOCKS) - kept.sum() - 2) / (len(MOCKS) - 1)
    assert_allclose(covariance, COVARIANCE[np.ix_(kept, kept)] / hartlap)
    assert_array_equal(fits.getdata("o.fits", "nz_source"), fits.getdata("d.fits", "nz_source"))
    if not seed % 2:
        other = twopoint.TwoPointFile.from_fits("o.fits", "ANALYTIC").covmat
        assert_array_equal(other.diagonal(), 1 + np.flatnonzero(kept))
    again = vector(tmp_path, data="o.fits")
    assert again.covariance_n_mocks == np.inf
    assert_array_equal(again.covariance, covariance)


def test_a_twopoint_file_is_not_written_as_hdf5(capsys):
    np.save("m.npy", MOCKS)
    assert main(["estimate", "m.npy", "--data", save("d.fits"), "-o", "o.h5"]) != 0
    assert "Name the output .fits" in capsys.readouterr().err


@pytest.mark.parametrize(("name", "size"), RELEASED.items())
def test_released_files_are_read_and_written_as_the_package_has_them(real_data, name, size):
    source = real_data(f"formats/twopoint/{name}.fits")
    values, covariance = theirs(source)
    found = vector(None, data=source, covariance_n_mocks=np.inf)
    assert isinstance(found.bins, AngularBins if "band" in name else AngularCorrelationBins)
    assert len(found.data) == size
    assert_array_equal(found.data, values)
    covariance = (covariance + covariance.T) / 2  # KiDS's halves differ by 2% of the variance.
    assert_allclose(found.covariance, covariance, rtol=1e-12)

    mocks = RANDOM.multivariate_normal(values, covariance, 400, method="cholesky")
    np.save("m.npy", mocks)
    cut = ["--xmin", str(np.median(found.bins.x) / 2)]
    for output, words in (("o.fits", []), ("o.npy", ["--matrix", "precision"])):
        command = ["estimate", "m.npy", "--data", str(source), "-o", output]
        assert main([*command, *words, *cut, *SAMPLE]) == 0
    residual = theirs("o.fits")[0] - read_mocks("m.npy", data=source, xmin=float(cut[1])).values[0]
    chi_squared = residual @ np.linalg.solve(theirs("o.fits")[1], residual)
    assert chi_squared == pytest.approx(residual @ np.load("o.npy") @ residual, rel=1e-8)


def test_validate_tests_a_files_matrix_unless_we_wrote_it(tmp_path):
    np.save("m.npy", MOCKS[:, :4])
    data = save("d.fits", DATA, np.eye(4), {"wtheta": TABLES["wtheta"]})
    assert main(["estimate", "m.npy", "--data", data, "-o", "ours.fits"]) == 0
    for name, is_tested in ((data, True), ("ours.fits", False)):
        assert main(["validate", "m.npy", "--data", name, "-fo", "out", "-j", "1"]) == 0
        assert ('"amplitude"' in (tmp_path / "out" / "check.json").read_text()) is is_tested
