"""`Estimate.save` and `Estimate.load`, and how a stored estimate finds the data's bins."""

import numpy as np
import pytest

from cobaya_shrinkage import Bins, Estimate, JointBins, MultipoleBins, TriangleBins, estimate
from cobaya_shrinkage.analysis.analysis import analyse
from cobaya_shrinkage.analysis.inputs import export_on_bins
from cobaya_shrinkage.estimators.method import Method
from cobaya_shrinkage.measurement.measurement import Measurement

MOCKS = 5 + np.random.default_rng(0).standard_normal((20, 6))
# The first three share a perimeter.
TRIANGLES = TriangleBins(np.array([[3, 3, 3], [2, 3, 4], [1, 4, 4], [4, 4, 4]]) / 100)
JOINT = JointBins({"pk": MultipoleBins([0.01, 0.02], [0, 0]), "bk": TRIANGLES})


@pytest.mark.parametrize("name", ["empirical_bayes", "sample", "nercome"])
@pytest.mark.parametrize("ending", [".npz", ".txt"])
def test_a_saved_estimate_comes_back_the_same(name, ending, tmp_path):
    fit = estimate(MOCKS, name, bins=Bins(np.arange(1, 7)))
    fit.save(str(tmp_path / f"first{ending}"))
    Estimate.load(tmp_path / f"first{ending}").save(tmp_path / "second.npz")
    again = Estimate.load(tmp_path / "second.npz")
    assert again.loglike(np.ones(6), n_parameters=2) == fit.loglike(np.ones(6), n_parameters=2)
    assert (again.summary, again.n_mocks, again.dof) == (fit.summary, 20, fit.dof)
    np.testing.assert_array_equal(again.bins.x, fit.bins.x)


def test_triangles_of_one_perimeter_are_told_apart(tmp_path):
    fit = estimate(MOCKS, "sample", bins=JOINT)
    fit.save(tmp_path / "fit.txt")
    record = Estimate.load(tmp_path / "fit.txt")
    for kept in ([0, 1, 4, 3, 2, 5], [3, 5]):
        found = export_on_bins(record, JOINT.take(np.array(kept)), "").covariance
        np.testing.assert_array_equal(found, fit.covariance[np.ix_(kept, kept)])
    with pytest.raises(ValueError, match="no single column"):
        export_on_bins(record, JointBins({"bk": TriangleBins([[0.025, 0.025, 0.04]])}), "")


def test_an_estimate_with_no_bins_fits_only_as_many_columns(tmp_path):
    estimate(MOCKS, "sample").save(tmp_path / "fit.npz")
    assert Estimate.load(tmp_path / "fit.npz").bins is None
    record = Estimate.load(tmp_path / "fit.npz")
    np.testing.assert_allclose(export_on_bins(record, JOINT, "").covariance, np.cov(MOCKS.T))
    with pytest.raises(ValueError, match="does not state their bins"):
        export_on_bins(record, TRIANGLES, "")


def test_a_chain_resumes_unguarded():
    broken = np.vstack([MOCKS, 100 * MOCKS[0]])
    bins = Bins(np.arange(6))
    measurement = Measurement(np.zeros(6), bins, broken, np.arange(21))
    finished = estimate(broken, "sample", bins=bins, allow="outliers")
    assert analyse(measurement, Method("sample"), finished=finished).estimate is finished


def test_what_is_not_an_estimate_is_refused(tmp_path):
    np.savetxt(tmp_path / "matrix.txt", np.eye(3))
    for name, cause in (("matrix.txt", "not a stored estimate"), ("absent.npz", "no file")):
        with pytest.raises(ValueError, match=cause):
            Estimate.load(tmp_path / name)
    with pytest.raises(ValueError, match=r"Name it \.npz"):
        estimate(MOCKS, "sample").save(tmp_path / "fit.npy")
