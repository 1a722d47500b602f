"""Wrong answers that a run could give in silence: each now comes out right, or stops."""

import copyreg
import pickle

import cloudpickle
import numpy as np
import pytest
from cobaya.log import LoggedError
from cobaya.model import get_model
from cobaya.post import post
from cobaya.run import run
from cobaya.theory import Theory
from runs import POINT, info_of, loglike, model_of, only, write_multipoles

from cobaya_shrinkage import DataVector, estimate, fit

LOOPS = {"model": "one_loop", "estimator": "sample"}
X = np.arange(1.0, 9)


@pytest.fixture(scope="module")
def demo():
    return only(model_of("Demo", **LOOPS))


def survey(folder, demo, data, mocks, k_unit=1.0, shot_noise=None):
    """Write other numbers on the demo's bins, and return the options that read them."""
    folder.mkdir(exist_ok=True)
    columns = {"k": demo.measurement.bins.x[:9] * k_unit, "P0": data[:9], "P2": data[9:]}
    if shot_noise:
        columns["shot_noise"] = np.full(9, shot_noise)
    np.savetxt(folder / "data.txt", np.column_stack([*columns.values()]), header=" ".join(columns))
    np.save(folder / "mocks.npy", mocks)
    return {"path": str(folder), "data": "data.txt", "mocks": "mocks.npy", "z": 0.5, **LOOPS}


def noisy(demo, shot_noise, n_mocks, volume=1):
    """Return a vector and mocks with the Gaussian variance of this shot noise."""
    k, mean = demo.measurement.bins.x, demo.measurement.mocks.mean(axis=0)
    variance = np.repeat([2, 10], 9) * (np.tile(mean[:9], 2) + shot_noise) ** 2 / (4e5 * k**2)
    draws = np.random.default_rng(0).standard_normal((n_mocks, 18))
    return mean + draws * np.sqrt(variance / volume)


@pytest.mark.parametrize("stated", [47000, None])
def test_noise_priors_follow_a_quasar_like_shot_noise(stated, demo, tmp_path):
    mocks = noisy(demo, 47000, 200, volume=30)
    truth = {"b": 2.0, "f": 0.75, "b2": 0, "bs": 0}
    options = survey(tmp_path, demo, mocks.mean(axis=0), mocks, shot_noise=stated)
    vector, _, _, constant, _ = only(
        model_of("Multipoles", allow=["misfit", "mock_mean"], **options)
    ).prediction(truth)
    fits = []
    for sn0 in (0, 47000 / 5):
        survey(tmp_path, demo, vector + sn0 * constant, mocks, shot_noise=stated)
        fits.append(fit(info_of("Multipoles", **options)))
    for name in "bf":
        assert abs(fits[1].values[name] - fits[0].values[name]) < 0.3 * fits[1].errors[name]
    sampled = model_of("Multipoles", marginalize=[], **options)
    assert sampled.prior.pdf[-2].std() == pytest.approx(47000, rel=0 if stated else 0.3)


def test_an_export_keeps_the_shot_noise_that_was_fitted(demo, tmp_path):
    mocks = noisy(demo, 20000, 24)
    options = survey(tmp_path, demo, demo.measurement.data, mocks) | {"estimator": "qis"}
    info = info_of("Multipoles", **options)
    first = run(info | {"sampler": {"evaluate": None}, "output": str(tmp_path / "run")})[1].model
    options |= {"mocks": None, "covariance": "run.Multipoles.estimate.npz"}
    assert only(model_of("Multipoles", **options)).priors == only(first).priors


@pytest.mark.parametrize("fault", ["another order", "too small", "in Mpc³"])
def test_a_hopeless_fit_stops(fault, demo, tmp_path):
    data, mocks = demo.measurement.data, demo.measurement.mocks
    if fault == "another order":
        mocks = data + (mocks - mocks[:100].mean(axis=0))[:, ::-1]
    elif fault == "too small":
        mocks = data + (mocks - mocks[:100].mean(axis=0)) / 24**0.5
    else:
        data, mocks = data / 0.6774**3, mocks / 0.6774**3
    options = survey(tmp_path, demo, data, mocks)
    cause = (
        "default prior, 0.5 to 3.5, cuts" if fault == "in Mpc³" else "cannot fit.*order.*jackknife"
    )
    with pytest.raises(LoggedError, match=cause + r".*allow: \[misfit\]"):
        model_of("Multipoles", **options)
    assert only(model_of("Multipoles", allow=["misfit"], **options)).warnings == []
    if fault == "in Mpc³":
        model_of("Multipoles", {"b": {"prior": {"min": 1, "max": 6}}}, **options)
    else:
        kaiser = only(model_of("Multipoles", **options | {"model": "kaiser"}))
        assert "far from the data" in kaiser.warnings[-1]


@pytest.mark.parametrize(
    ("estimator", "n_mocks"), [("sample", 19), ("sample", 23), ("nercome", 8), ("qis", 18)]
)
def test_a_noisy_estimate_is_no_misfit(estimator, n_mocks):
    options = LOOPS | {"estimator": estimator, "n_mocks": n_mocks, "allow": ["outliers"]}
    for mock_set in range(4):
        model = model_of("Demo", likelihood_form="sellentin_heavens", mock_set=mock_set, **options)
        assert not any("fit" in warning for warning in only(model).warnings)


def test_the_runs_own_narrow_priors_are_no_misfit():
    model = model_of("Demo", {"b": 3.0, "f": 0.1, "sn0": 0}, **LOOPS)
    assert loglike(model, {"b2": 0, "bs": 0}) < -100


@pytest.fixture
def vector(tmp_path):
    draws = X + np.random.default_rng(0).standard_normal((41, X.size))
    np.savez(tmp_path / "set.npz", data=draws[0], mocks=draws[1:], x=X)
    files = dict.fromkeys(["data", "mocks"], str(tmp_path / "set.npz"))
    return files | {"estimator": "qis"}, lambda m: estimate(draws[1:], "qis").loglike(draws[0] - m)


class Quadratic(DataVector):
    applies = True

    def model_vector(self, A, c):
        return X + self.applies * c * A * X**2, {"c": A * X**2}


class QuadraticTheory(Theory):
    params = dict.fromkeys("Ac")
    applies = True

    def get_can_provide(self):
        return ["signal"]

    def calculate(self, state, want_derived=True, *, A, c):
        state["signal"] = Quadratic.model_vector(self, A, c)


@pytest.mark.parametrize("ref", [0, 0.5])
@pytest.mark.parametrize("applies", [True, False])
@pytest.mark.parametrize("theory", [True, False])
def test_a_template_counts_once_whatever_the_ref(ref, applies, theory, vector):
    options, expected = vector
    info = {"likelihood": {"own": {"external": Quadratic, "applies": applies, **options}}}
    if theory:
        info = info_of("DataVector", model="signal", **options)
        info["theory"] = {"own": {"external": QuadraticTheory, "applies": applies}}
    info["params"] = {"A": {"prior": {"min": -1, "max": 1}, "ref": ref}, "c": 0.1}
    assert loglike(get_model(info), [0.2]) == pytest.approx(expected(X + 0.02 * X**2))


def test_a_theory_that_disagrees_with_its_template_is_refused(vector):
    params = {"A": {"prior": {"min": 0, "max": 1}}, "c": 0.1}
    theory = {"own": {"external": QuadraticTheory, "applies": 2}}
    with pytest.raises(LoggedError, match="not as `c` times its template"):
        model_of("DataVector", params, theory, model="signal", **vector[0])


class Horizon(Theory):
    params = {"rdrag": {"derived": True}, "h": None}  # noqa: RUF012

    def calculate(self, state, want_derived=True, *, h):
        state["derived"] = {"rdrag": 100 / h}


class Scaled(DataVector):
    def get_requirements(self):
        return {"rdrag": None}

    def model_vector(self, A):
        return A * X * self.provider.get_param("rdrag") / 100


def test_a_subclass_may_require_a_derived_parameter_that_it_does_not_name(vector):
    options, expected = vector
    info = {"likelihood": {"own": {"external": Scaled, **options}}, "theory": {"horizon": Horizon}}
    model = get_model(info | {"params": {"A": {"prior": {"min": 0, "max": 2}}, "h": 0.8}})
    assert loglike(model, [0.9]) == pytest.approx(expected(0.9 * X / 0.8))


def test_a_fiducial_cosmology_distorts_the_fixed_spectrum():
    def at(**options):
        return model_of("Demo", {"qpar": None}, estimator="sample", **options).loglike(POINT)

    assert at(fiducial_omegam=0.3089)[0] == pytest.approx(at()[0])
    assert abs(at(fiducial_omegam=0.2)[0] - at()[0]) > 1
    expansion = [np.sqrt(1 + omegam * (1.5**3 - 1)) for omegam in (0.2, 0.3089)]
    assert at(fiducial_omegam=0.2)[1] == pytest.approx([expansion[0] / expansion[1]])


def test_no_counterterm_is_sampled_for_a_multipole_that_is_not_there(demo, tmp_path):
    options = survey(tmp_path, demo, demo.measurement.data, demo.measurement.mocks)
    model = model_of("Multipoles", ells=None, marginalize=[], allow=["misfit"], **options)
    assert "alpha4" not in model.parameterization.sampled_params()
    assert only(model).n_counted == 8


def pair(first, second, params):
    samples = {"north": first | {"param_suffix": "_n"}, "south": second | {"param_suffix": "_s"}}
    likelihoods = {
        name: {"class": "cobaya_shrinkage.Multipoles", "estimator": "sample", **options}
        for name, options in samples.items()
    }
    return get_model({"likelihood": likelihoods, "params": {"fsigma8_n": None} | params})


@pytest.mark.parametrize("cuts", [{}, {"ells": [0], "kmax": 0.06}])
def test_data_counted_twice_are_refused(cuts, tmp_path):
    options, other = (write_multipoles(tmp_path / str(seed), 30, seed)[0] for seed in (0, 1))
    tied = {"f_s": "lambda f_n: f_n"}
    with pytest.raises(LoggedError, match=r"identical data.* f_n.*allow: \[repeated_data\]"):
        pair(options, options | cuts, tied)
    pair(options | {"allow": ["repeated_data"]}, options | cuts, tied)
    pair(options, options | cuts, {})
    pair(options, other | cuts, tied)
    pair(options | {"kmin": 0.06}, options | {"kmax": 0.06}, tied)


def test_two_demo_surveys_run_with_a_warning():
    demo = {"class": "cobaya_shrinkage.Demo"}
    assert (
        "count twice"
        in pair(demo, demo, {"f_s": "lambda f_n: f_n"}).likelihood["south"].warnings[0]
    )


def test_a_model_with_gaussian_priors_goes_to_other_processes_by_cloudpickle():
    model, point = model_of("Demo", **LOOPS), POINT | {"b2": 0.3, "bs": 0.1}
    assert pickle.loads(cloudpickle.dumps(model)).logpost(point) == model.logpost(point)
    assert type(model.prior) not in copyreg.dispatch_table


def test_a_lack_of_memory_is_a_stop_with_the_way_out(monkeypatch):
    monkeypatch.setattr("cobaya_shrinkage.likelihoods.base.analyse", lambda *_: np.empty(2**57))
    with pytest.raises(LoggedError, match=r"not enough memory.*cut or rebin"):
        model_of("Demo", estimator="qis")


def test_a_rename_inside_cobaya_stops_the_run(tmp_path, monkeypatch):
    from cobaya_shrinkage.theories import internals

    code = run.__code__
    names = tuple("output_driver" if name == "out" else name for name in code.co_varnames)
    monkeypatch.setattr(run, "__code__", code.replace(co_varnames=names))
    monkeypatch.setattr(internals, "_code", internals._code.__wrapped__)
    info = info_of("Demo", estimator="sample") | {"output": str(tmp_path / "chain")}
    with pytest.raises(
        LoggedError, match=r"no longer has the variable `out` in `cobaya\.run\.run`"
    ):
        run(info | {"sampler": {"evaluate": None}})


def test_a_chain_of_an_external_class_resumes(vector, tmp_path):
    info = {
        "likelihood": {"own": {"external": Quadratic, **vector[0]}},
        "output": str(tmp_path / "chain"),
    }
    info["params"] = {"A": {"prior": {"min": -1, "max": 1}, "ref": 0, "proposal": 0.05}, "c": 0.1}
    for length in (5, 10):
        mcmc = {"max_samples": length, "measure_speeds": False}
        assert len(run(info | {"sampler": {"mcmc": mcmc}}, resume=True)[1].samples()) == length
    np.savez(vector[0]["data"], **{**np.load(vector[0]["data"]), "data": X})
    with pytest.raises(LoggedError, match="has changed since"):
        run(info | {"sampler": {"mcmc": mcmc}}, resume=True)


def test_reweighting_never_keeps_a_stale_marginalised_parameter():
    mcmc = {"max_samples": 10, "measure_speeds": False}
    updated, sampler = run(info_of("Demo", {"sn0": None}, **LOOPS) | {"sampler": {"mcmc": mcmc}})
    change = {
        "remove": {"likelihood": ["cobaya_shrinkage.Demo"]},
        "add": info_of("Demo", n_mocks=40, **LOOPS),
    }
    with pytest.raises(LoggedError, match="sn0 would keep the old"):
        post(updated | {"post": change}, sampler.samples())
    change["remove"]["params"], change["add"]["params"] = ["sn0"], {"sn0": None}
    new = post(updated | {"post": change}, sampler.samples())[1].samples(combined=True)
    assert np.isfinite(new["sn0"]).all()
    assert not np.isin(new["sn0"], sampler.samples()["sn0"]).any()
