"""An export gives the same ln L again, and is never corrected twice."""

import json

import numpy as np
import pytest
from cobaya.log import LoggedError
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from runs import POINT, ROOT, info_of, loglike, model_of, only, write_multipoles

from cobaya_shrinkage import Estimate, export
from cobaya_shrinkage.estimators.table import ESTIMATORS

pytestmark = pytest.mark.filterwarnings("ignore:.*`kaiser` model is biased")


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize("form", ["auto", "gaussian", "sellentin_heavens"])
def test_an_export_gives_the_same_likelihood(name, form, tmp_path):
    options = {"estimator": name, "likelihood_form": form}
    model = model_of("Demo", n_mocks=30, **options)
    for ending, repeated in ((".npz", {}), (".txt", options)):
        path = tmp_path / f"estimate{ending}"
        only(model).record().save(path)
        assert loglike(model_of("Demo", covariance=str(path), **repeated)) == loglike(model)


@pytest.mark.parametrize("form", ["gaussian", "percival"])
def test_scale_and_added_covariance_travel_with_it_once(form, tmp_path):
    files, _, mocks = write_multipoles(tmp_path)
    added = 1e-4 * np.outer(mocks[0], mocks[0])
    np.save(tmp_path / "systematics.npy", added)
    corrections = {"covariance_scale": 0.5, "covariance_add": ["systematics.npy"]}
    options = (
        files | corrections | {"estimator": "sample", "likelihood_form": form, "n_parameters": 4}
    )
    (path,) = export(info_of("Multipoles", **options), tmp_path / "estimate.npz")
    again = files | {"mocks": None, "covariance": path.name}
    assert loglike(model_of("Multipoles", **again)) == loglike(model_of("Multipoles", **options))
    for key, value in corrections.items():
        with pytest.raises(LoggedError, match=f"already holds its `{key}`"):
            model_of("Multipoles", **again, **{key: value})

    like = only(model_of("Multipoles", **options))
    residual = like.measurement.data - like.prediction(POINT)[0]
    assert Estimate.load(path).loglike([residual]) == pytest.approx([like.logp(**POINT)])

    with np.load(path, allow_pickle=False) as stored:
        np.testing.assert_allclose(stored["covariance"], 0.5 * np.cov(mocks.T))
        np.testing.assert_allclose(
            stored["precision"], np.linalg.inv(stored["covariance"] * 79 / 60 + added)
        )
        header = json.loads(str(stored["record"]))
    assert header["corrections_inside"]["precision"] == [
        "covariance_scale 0.5",
        "Hartlap factor 0.759494",
        "covariance_add",
    ]
    assert (header["format_version"], set(header["hashes"])) == (
        3,
        {"data", "mocks", "covariance_add"},
    )


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    info = info_of("Demo", estimator="sample", n_mocks=30)
    return [export(info, folder / name)[0] for name in ("sample.npz", "sample.txt")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_mocks": 24}, "`n_mocks` cannot apply"),
        ({"covariance_n_mocks": np.inf}, "`covariance_n_mocks` cannot apply"),
        ({"estimator": "empirical_bayes"}, "cannot apply"),
        ({"kmax": 0.12}, "no single column.*P0 at k = 0.10"),
    ],
)
def test_options_that_cannot_apply_to_an_export_are_refused(options, message, exported):
    with pytest.raises(LoggedError, match=message):
        model_of("Demo", covariance=str(exported[0]), **options)


def test_narrower_cuts_take_a_block_of_the_covariance(exported):
    options = {"kmax": [0.1, 0.06], "likelihood_form": "gaussian"}
    expected = loglike(model_of("Demo", estimator="sample", n_mocks=30, **options))
    assert loglike(model_of("Demo", covariance=str(exported[1]), **options)) == pytest.approx(
        expected
    )


def test_the_text_is_a_plain_table_for_other_codes(exported):
    fit = only(model_of("Demo", estimator="sample", n_mocks=30)).estimate
    assert np.array_equal(np.loadtxt(exported[1]), np.vstack([fit.covariance, fit.precision]))


def test_nothing_is_overwritten_unasked(tmp_path):
    path, info = tmp_path / "mine.txt", info_of("Demo", estimator="qis")
    path.write_text("precious")
    with pytest.raises(ValueError, match="exists"):
        export(info, path)
    assert path.read_text() == "precious"
    export(info, path, force=True)
    assert Estimate.load(path).estimator == "qis"


def test_each_likelihood_gets_its_own_file(tmp_path):
    demo = {"class": "cobaya_shrinkage.Demo", "estimator": "qis"}
    info = {"likelihood": {"../a": demo | {"param_suffix": "_a", "n_mocks": 9}, "b": demo}}
    paths = export(info, tmp_path / "out.npz")
    assert sorted(paths) == sorted(tmp_path.iterdir())
    assert Estimate.load(paths[0]).n_mocks == 9


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, 1), st.floats(0.01, 0.99))
def test_a_truncated_export_is_refused(exported, tmp_path, which, share):
    content = exported[which].read_bytes()
    path = tmp_path / exported[which].name
    path.write_bytes(content[: int(share * len(content))])
    with pytest.raises(ValueError, match="is damaged"):
        Estimate.load(path)


def test_a_later_format_is_refused(exported, tmp_path):
    path = tmp_path / "later.txt"
    path.write_text(exported[1].read_text().replace("format_version: 3", "format_version: 4"))
    with pytest.raises(ValueError, match="Upgrade"):
        Estimate.load(path)


@pytest.mark.parametrize("name", [f"version{n}.{end}" for n in "123" for end in ("npz", "txt")])
def test_a_file_of_each_released_format_still_gives_its_likelihood(name):
    stored = ROOT / "tests" / "commands" / "stored" / name
    model = model_of("Demo", kmax=0.03, covariance=str(stored))
    assert loglike(model) == pytest.approx(-2.26777, abs=1e-4)
    like = only(model)
    residual = like.measurement.data - like.prediction(POINT)[0]
    assert Estimate.load(stored).loglike(residual) == pytest.approx(-2.26777, abs=1e-4)
