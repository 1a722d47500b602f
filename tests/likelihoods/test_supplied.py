"""Models that the user supplies: `model: external`, and `DataVector`."""

import pickle

import numpy as np
import pytest
from cobaya.log import LoggedError
from cobaya.model import get_model
from cobaya.run import run
from cobaya.theory import Theory
from runs import POINT, info_of, loglike, model_of, moments, only

from cobaya_shrinkage import Bins, DataVector, compare, estimate
from cobaya_shrinkage.estimators.table import ESTIMATORS
from cobaya_shrinkage.models.eisenstein_hu import linear_power

X = np.arange(1.0, 11)
SHAPE = 100 / X
AMPLITUDE = {
    "A": {
        "prior": {"min": 0, "max": 2},
        "ref": {"dist": "norm", "loc": 1, "scale": 0.001},
        "proposal": 0.005,
    }
}


class OwnKaiser(Theory):
    params = dict.fromkeys("bf")
    noise = False

    def calculate(self, state, want_derived=True, *, b, f):
        state["factors"] = {
            0: b**2 + 2 * b * f / 3 + f**2 / 5,
            2: 4 * b * f / 3 + 4 * f**2 / 7,
            4: 8 * f**2 / 35,
        }

    def get_pk_multipoles(self, k, ells, z):
        poles = np.outer([self.current_state["factors"][ell] for ell in ells], linear_power(k, z))
        return (
            (poles, {"sn": np.outer(np.equal(ells, 0), np.ones_like(k))}) if self.noise else poles
        )


class Amplitude(Theory):
    params = {"A": None}  # noqa: RUF012
    result = None

    def get_can_provide(self):
        return ["signal"]

    def calculate(self, state, want_derived=True, **params):
        state["signal"] = self.result(params["A"]) if self.result else params["A"] * SHAPE


class Named(DataVector):
    def model_vector(self, A):
        return A * SHAPE


class Keywords(DataVector):
    def model_vector(self, **params):
        return params["A"] * SHAPE


@pytest.fixture
def vector(tmp_path):
    draws = SHAPE + np.random.default_rng(0).standard_normal((61, X.size)) / np.sqrt(X)
    np.savez(tmp_path / "set.npz", data=draws[0], mocks=draws[1:], x=X)
    return (
        {"data": str(tmp_path / "set.npz"), "mocks": str(tmp_path / "set.npz")},
        draws[0],
        draws[1:],
    )


def external(noise=False, **options):
    params = {
        "b": {"prior": {"min": 0.5, "max": 3.5}, "ref": 2},
        "f": {"prior": {"min": 0, "max": 2}, "ref": 0.7},
    }
    theory = {"own": {"external": OwnKaiser, "noise": noise}}
    return model_of("Demo", params, theory, model="external", n_mocks=30, **options)


@pytest.mark.parametrize("name", ["sample", "empirical_bayes"])
def test_an_external_kaiser_equals_the_built_in_one(name):
    expected = loglike(model_of("Demo", n_mocks=30, estimator=name))
    assert loglike(external(estimator=name)) == pytest.approx(expected, rel=1e-6)


def test_external_templates_are_marginalised_and_counted():
    options = {"estimator": "sample", "likelihood_form": "gaussian"}
    model = external(True, linear_priors={"sn": {"scale": 500}}, **options)
    like = only(model)
    vector, template = like.prediction(POINT)
    covariance = np.linalg.inv(like.estimate.precision)
    wider, r = covariance + 500**2 * np.outer(template, template), like.measurement.data - vector
    volume = np.linalg.slogdet(wider)[1] - np.linalg.slogdet(covariance)[1]
    assert -2 * loglike(model) == pytest.approx(r @ np.linalg.solve(wider, r) + volume)
    assert like.n_counted == 3
    assert loglike(external(True, marginalize=[], **options)) == pytest.approx(
        loglike(external(**options))
    )


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize("n_mocks", [30, 60])
def test_a_data_vector_has_every_estimator_and_the_cuts(name, n_mocks, vector):
    files, data, mocks = vector
    model = model_of(
        "DataVector",
        AMPLITUDE,
        {"own": Amplitude},
        model="signal",
        estimator=name,
        n_mocks=n_mocks,
        xmin=2.5,
        **files,
    )
    fit = estimate(mocks[:n_mocks, 2:], name, bins=Bins(X[2:]), directions=SHAPE[2:])
    assert loglike(model, {"A": 1.01}) == pytest.approx(
        fit.loglike((data - 1.01 * SHAPE)[2:], n_parameters=1), rel=1e-5
    )


@pytest.mark.parametrize("cls", [Named, Keywords])
def test_a_subclass_gives_the_same_as_a_theory_and_both_pickle(cls, vector):
    theory = model_of(
        "DataVector", AMPLITUDE, {"own": Amplitude}, model="signal", estimator="qis", **vector[0]
    )
    subclass = get_model(
        {
            "likelihood": {"own": {"external": cls, "estimator": "qis", **vector[0]}},
            "params": AMPLITUDE,
        }
    )
    for model in (theory, subclass):
        assert loglike(pickle.loads(pickle.dumps(model)), [1.02]) == loglike(theory, [1.02])


def test_a_window_takes_the_model_to_the_data(vector, tmp_path):
    files, data, mocks = vector
    window = 0.9 * np.eye(X.size) + 0.01
    np.save(tmp_path / "window.npy", window)
    model = model_of(
        "DataVector",
        AMPLITUDE,
        {"own": Amplitude},
        model="signal",
        estimator="qis",
        window=str(tmp_path / "window.npy"),
        **files,
    )
    assert loglike(model, [1]) == pytest.approx(
        estimate(mocks, "qis").loglike(data - window @ SHAPE)
    )


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (lambda a: a * SHAPE[2:], r"shape \(8,\), but must have \(10,\)"),
        (lambda a: a * SHAPE * np.nan, "NaN"),
        (lambda a: {"signal": a}, "must be an array"),
        (lambda a: (a * SHAPE, {"u": X, "v": 2 * X}), "degenerate"),
    ],
)
def test_a_wrong_model_stops_at_start_up(result, message, vector):
    with pytest.raises(LoggedError, match=message):
        model_of(
            "DataVector",
            AMPLITUDE,
            {"own": {"external": Amplitude, "result": result}},
            model="signal",
            **vector[0],
        )


def test_a_nan_in_the_chain_is_an_error_and_not_a_zero_likelihood(vector):
    theory = {
        "own": {"external": Amplitude, "result": lambda a: SHAPE * (a if a < 1.5 else np.nan)}
    }
    model = model_of("DataVector", AMPLITUDE, theory, model="signal", estimator="qis", **vector[0])
    with pytest.raises(ValueError, match="NaN"):
        loglike(model, [1.7])


def test_a_data_vector_needs_a_model(vector):
    with pytest.raises(LoggedError, match="exactly one model"):
        model_of("DataVector", AMPLITUDE, **vector[0])


@pytest.mark.parametrize(
    "name", ["pk_unwindowed", "bispectrum", "xi_monopole", "lensing_power", "pk_with_outliers"]
)
def test_real_mock_sets_run_a_chain_and_a_comparison(name, real_data, tmp_path):
    path = real_data("mock_sets") / f"{name}.npz"
    with np.load(path) as stored:
        mocks = stored["mocks"]
    mean = mocks.mean(axis=0)
    np.save(tmp_path / "data.npy", mocks[-1])
    theory = {"own": {"external": Amplitude, "result": lambda a: a * mean}}
    files = {
        "data": str(tmp_path / "data.npy"),
        "mocks": str(path),
        "mask": list(range(0, len(mean), len(mean) // 30)),
    }
    info = info_of("DataVector", AMPLITUDE, theory, model="signal", n_mocks=40, **files)
    samples = run(info | {"sampler": {"mcmc": {"max_samples": 600, "seed": 1}}})[1].samples(
        skip_samples=0.3
    )
    (amplitude,), (error,) = moments(samples, ["A"])
    assert abs(amplitude - 1) < 4 * error
    rows = compare(info, max_sets=4, jobs=1).rows
    assert {row["estimator"] for row in rows} >= {"empirical_bayes", "nercome", "qis"}
    assert np.isfinite(
        [
            row["log_score"]
            for row in rows
            if row["likelihood_form"] == "gaussian" and not row["n_failed"]
        ]
    ).all()


class Offset(DataVector):
    applies = False

    def initialize(self):
        self.ready = True

    def model_vector(self, A, c=0.0):
        return A * 100 / self.full_bins.x + self.applies * c, {"c": np.ones(X.size)}


@pytest.mark.parametrize("applies", [False, True])
@pytest.mark.parametrize("entry", [0.3, {"prior": {"min": -1, "max": 1}}])
def test_a_template_under_params_is_applied_exactly_once(applies, entry, vector):
    files, data, mocks = vector
    options = {"external": Offset, "estimator": "qis", "applies": applies, **files}
    model = get_model({"likelihood": {"own": options}, "params": AMPLITUDE | {"c": entry}})
    point = {"A": 1.0} | ({} if entry == 0.3 else {"c": 0.3})
    assert loglike(model, point) == pytest.approx(
        estimate(mocks, "qis").loglike(data - SHAPE - 0.3)
    )


def test_a_bug_in_the_users_model_keeps_its_traceback(vector):
    theory = {
        "own": {"external": Amplitude, "result": lambda a: SHAPE + X[1:], "stop_at_error": True}
    }
    with pytest.raises(ValueError, match="broadcast"):
        model_of("DataVector", AMPLITUDE, theory, model="signal", **vector[0])
