"""BAO entries, boxes and tabulated spectra, from their files to ln L."""

import shutil

import camb
import h5py
import numpy as np
import pytest
import toy_cosmology
from cobaya.log import LoggedError
from cobaya.model import get_model
from cobaya.run import run
from cobaya.yaml import yaml_load_file
from runs import PLANCK, POINT, ROOT, in_a_box, info_of, loglike, model_of, only, write_multipoles

from cobaya_shrinkage.models import eisenstein_hu

TOY = {"H0": 68, "omch2": 0.12, "As": 2.1e-9}
FIDUCIALS = {"zeff": 0.55, "DH_over_rd_fid": 22.0, "DM_over_rd_fid": 14.5}
VARYING = {"power_spectrum": "boltzmann", "fiducial_omegam": 0.31}


def with_bao(folder, names, stated=FIDUCIALS):
    """Return the options of a survey whose BAO entries correlate with its first bins."""
    options, _, mocks = write_multipoles(folder, 40)
    scatter = (mocks[:, 1:3] - mocks[:, 1:3].mean(axis=0)) / mocks[:, 1:3].std(axis=0)
    entries = 1 + 0.01 * (scatter + np.random.default_rng(1).standard_normal(scatter.shape))
    np.savetxt(
        folder / "bao.txt", [[1.01, 0.99, *stated.values()]], header=" ".join([*names, *stated])
    )
    np.savez(folder / "bao_mocks.npz", **dict(zip(names, entries.T, strict=True)))
    files = {
        "data": {"spectrum": "data.txt", "bao": "bao.txt"},
        "mocks": {"spectrum": "mocks", "bao": "bao_mocks.npz"},
    }
    return options | files | {"estimator": "sample"}, np.hstack([mocks, entries])


@pytest.mark.parametrize("names", [("qpar", "qper"), ("qiso", "qap")])
def test_bao_entries_equal_cambs_own_distances(names, tmp_path):
    options, mocks = with_bao(tmp_path, names)
    like = only(model_of("Multipoles", PLANCK, {"camb": None}, **options, **VARYING))
    results = camb.get_background(camb.set_params(**PLANCK))
    horizon = results.get_derived_params()["rdrag"]
    along = 299792.458 / results.hubble_parameter(0.55) / horizon / 22
    across = results.comoving_radial_distance(0.55) / horizon / 14.5
    expected = {
        "qpar": along,
        "qper": across,
        "qiso": (along * across**2) ** (1 / 3),
        "qap": along / across,
    }
    found = dict(
        zip(
            (entry.name for entry in like.measurement.bao),
            like.prediction({"b": 2})[0, -2:],
            strict=True,
        )
    )
    assert found == pytest.approx({name: expected[name] for name in names}, rel=2e-5)
    np.testing.assert_allclose(like.estimate.covariance, np.cov(mocks.T))


def test_bao_entries_follow_a_template_and_leave_the_multipoles_alone(tmp_path):
    options = with_bao(tmp_path, ("qpar", "qper"))[0] | {"template": "standard"}
    options["power_spectrum"] = "eisenstein_hu"
    point = POINT | {"qiso": 1.04, "qap": 0.95}
    model = model_of("Multipoles", **options)
    alone = options | {"data": "data.txt", "mocks": "mocks"}
    like, without = only(model), only(model_of("Multipoles", **alone))
    (vector,) = like.prediction(point)
    assert vector[-2:] == pytest.approx([1.04 * 0.95 ** (2 / 3), 1.04 / 0.95 ** (1 / 3)])
    np.testing.assert_allclose(vector[:-2], without.prediction(point)[0])
    assert loglike(model, point) == pytest.approx(
        like.estimate.loglike(like.measurement.data - vector, n_parameters=4)
    )
    assert "their own fiducial r_d" in " ".join(like.warnings)


def test_bao_entries_that_cannot_be_predicted_are_refused(tmp_path):
    options, _ = with_bao(tmp_path, ("qpar", "qper"), {"DH_over_rd_fid": 22.0})
    with pytest.raises(LoggedError, match="need distances that vary"):
        model_of("Multipoles", bao=True, **options)
    with pytest.raises(LoggedError, match=r"`qper` .* do not state `DM_over_rd_fid`"):
        model_of("Multipoles", TOY, {"toy": toy_cosmology.Toy}, **options, **VARYING)


def test_the_desi_example_takes_a_whole_likelihood_file(real_data, tmp_path):
    path = shutil.copy(real_data("formats") / "desi_layouts" / "with_templates.h5", tmp_path)
    with h5py.File(path, "r+") as file:
        file["window/theory/baorecon/qper"].attrs["DM_over_rd_fid"] = 21.5
    info = yaml_load_file(str(ROOT / "yaml" / "desi_style.yaml"))
    info["likelihood"]["cobaya_shrinkage.Multipoles"]["data"] = path
    info["theory"] = {"camb": info["theory"]["cobaya_shrinkage.Emulator"]}
    model = get_model(info)
    like = only(model)
    assert np.isfinite(model.logpost(model.prior.reference(random_state=np.random.default_rng(0))))
    assert [entry.name for entry in like.measurement.bao] == ["qpar", "qper"]
    assert list(like.priors) == ["alpha0p", "alpha2p", "sn0p", "sn2p"]
    assert like.measurement.added is not None


def test_a_box_gives_no_chi2_at_the_truth(tmp_path):
    count, k, *poles = in_a_box(1000, np.arange(1, 21) / 100)
    np.savetxt(tmp_path / "box.txt", np.transpose([k, *poles]), header="k P0 P2 P4")
    variance = np.outer([2, 10, 18], (poles[0] + 3000) ** 2 / count).ravel()
    np.save(tmp_path / "covariance.npy", np.diag(variance / 25))
    options = {"path": str(tmp_path), "data": "box.txt", "covariance": "covariance.npy", "z": 0.5}
    options |= {"covariance_n_mocks": np.inf, "ells": [0, 2, 4], "kmax": 0.2, "model": "kaiser"}
    smooth, box = (
        -2 * loglike(model_of("Multipoles", box_size=size, **options), {"b": 2, "f": 0.75})
        for size in (None, 1000)
    )
    assert box < 0.01
    assert smooth > 100
    with pytest.raises(LoggedError, match="`box_size` takes its place"):
        model_of("Demo", box_size=1000)


def test_a_spectrum_from_a_file_is_used_and_guarded_on_a_resume(tmp_path):
    k, path = np.geomspace(1e-3, 3, 400), tmp_path / "linear.txt"
    np.savetxt(path, np.transpose([k, 4 * eisenstein_hu.linear_power(k, 0.5)]))
    options = {"estimator": "sample", "power_spectrum": str(path)}
    value, derived = model_of("Demo", {"fsigma8": None}, **options).loglike([1, 0.375])
    expected = model_of("Demo", {"fsigma8": None}, estimator="sample").loglike([2, 0.75])
    assert [value, *derived] == pytest.approx([expected[0], *expected[1]], rel=1e-3)

    info = info_of("Demo", allow=["misfit"], **options) | {"output": str(tmp_path / "chain")}
    info["sampler"] = {"mcmc": {"max_samples": 5, "measure_speeds": False}}
    run(info)
    np.savetxt(path, np.loadtxt(path) * [1, 1.01])
    with pytest.raises(LoggedError, match="`power_spectrum` has changed"):
        run(info, resume=True)
    np.savetxt(path, np.loadtxt(path)[:200])
    with pytest.raises(LoggedError, match=r"needs at least 0\.005 to 1"):
        model_of("Demo", **options)
