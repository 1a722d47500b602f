"""Every estimator, form and option, from the YAML to ln L."""

import logging
import pickle

import numpy as np
import pytest
from cobaya.log import LoggedError
from cobaya.model import get_model
from cobaya.run import run
from cobaya.yaml import yaml_load
from runs import POINT, command, info_of, loglike, model_of, moments, only, write_multipoles

import cobaya_shrinkage
from cobaya_shrinkage import estimate
from cobaya_shrinkage.datasets.demo import TRUTH
from cobaya_shrinkage.estimators.table import ESTIMATORS
from cobaya_shrinkage.forms.family import FORMS, percival_exponent

CLASSES = ["BossNgcZ1", "BossSgcZ1", "BossNgcZ3", "BossSgcZ3", "Demo", "Multipoles", "DataVector"]


def residual(model):
    like = only(model)
    return like.measurement.data - like.prediction(POINT)[0]


def in_python(model, name, **options):
    like = only(model)
    directions = like.analysis.request.directions
    return estimate(
        like.measurement.mocks, name, bins=like.measurement.bins, directions=directions, **options
    )


def test_a_chain_on_the_demo_recovers_its_truth():
    info = info_of("Demo", n_mocks=24) | {"sampler": {"mcmc": {"seed": 1}}}
    mean, deviation = moments(run(info)[1].samples(skip_samples=0.3))
    assert np.all(np.abs(mean - [TRUTH["b"], TRUTH["f"]]) < 3 * deviation)
    assert np.all(deviation < [0.05, 0.1])


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize("form", FORMS)
def test_each_estimator_and_form_is_one_line(name, form):
    options = {"estimator": name, "likelihood_form": form, "n_mocks": 30}
    if form == "percival" and name != "sample":
        with pytest.raises(LoggedError, match="does not apply"):
            model_of("Demo", **options)
        return
    model = model_of("Demo", **options)
    assert loglike(model) == pytest.approx(in_python(model, name).loglike(residual(model), form, 2))


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize("kind", ["Demo", "Multipoles"])
def test_n_mocks_and_mock_set_choose_the_mocks(name, kind, tmp_path):
    options = {} if kind == "Demo" else write_multipoles(tmp_path)[0]
    every = only(model_of(kind, estimator="sample", **options)).measurement.mocks
    values = set()
    for chosen, rows in [
        ({"n_mocks": 30}, every[:30]),
        ({"n_mocks": 60}, every[:60]),
        ({"n_mocks": 30, "mock_set": 1}, every[30:60]),
    ]:
        model = model_of(kind, estimator=name, **options, **chosen)
        assert np.array_equal(only(model).measurement.mocks, rows)
        assert loglike(model) == pytest.approx(
            in_python(model, name).loglike(residual(model), n_parameters=2)
        )
        values.add(loglike(model))
    assert len(values) == 3


@pytest.mark.parametrize(
    "options",
    [
        {"target": "gaussian"},
        {"target": "empirical", "standardize": True},
        {"estimator": "nercome", "seed": 4},
    ],
)
def test_targets_and_seeds_reach_the_estimator(options):
    options = {"estimator": "precision_shrinkage", **options}
    model = model_of("Demo", n_mocks=40, normalize=True, **options)
    fit = in_python(model, options.pop("estimator"), **options)
    assert loglike(model) == pytest.approx(fit.loglike(residual(model), normalize=True))


def test_the_users_target_is_a_file(tmp_path):
    options, _, mocks = write_multipoles(tmp_path)
    target = np.diag(mocks.var(axis=0)[::-1])
    np.save(tmp_path / "analytic.npy", target)
    model = model_of(
        "Multipoles", estimator="covariance_shrinkage", target="analytic.npy", **options
    )
    expected = estimate(mocks, "covariance_shrinkage", target=target).covariance
    np.testing.assert_allclose(only(model).estimate.covariance, expected)


def test_the_data_never_enter_the_estimate(tmp_path):
    options, _, _ = write_multipoles(tmp_path, 20)
    before = only(model_of("Multipoles", **options)).estimate.covariance
    np.savetxt(
        tmp_path / "data.txt", np.loadtxt(tmp_path / "data.txt") * [1, 1.01, 0.9], header="k P0 P2"
    )
    narrow = {"b": {"prior": {"min": 1, "max": 1.2}, "ref": 1.1}}
    assert np.array_equal(
        only(model_of("Multipoles", narrow, **options)).estimate.covariance, before
    )


def test_a_prior_that_excludes_the_default_start_still_starts():
    model = model_of("Demo", {"b": {"prior": {"min": 1, "max": 1.2}}}, estimator="sample")
    b, f = model.prior.reference(max_tries=10, random_state=np.random.default_rng(0))
    assert 1 < b < 1.2
    assert abs(f - 0.7) < 0.25


def test_the_order_of_ells_does_not_matter():
    one, other = (
        loglike(model_of("Demo", estimator="precision_shrinkage", ells=ells, kmax=kmax))
        for ells, kmax in (([0, 2], [0.1, 0.06]), ([2, 0], [0.06, 0.1]))
    )
    assert one == other


@pytest.mark.parametrize("n_mocks", [80, np.inf])
def test_a_covariance_file_is_corrected_once_or_not_at_all(n_mocks, tmp_path):
    options, _, mocks = write_multipoles(tmp_path)
    np.savetxt(tmp_path / "covariance.txt", np.cov(mocks.T))
    options |= {"mocks": None, "covariance": "covariance.txt", "covariance_n_mocks": n_mocks}
    model = model_of(
        "Multipoles",
        likelihood_form="gaussian",
        **options,
        **({"estimator": "sample"} if n_mocks == 80 else {}),
    )
    r = residual(model)
    hartlap = 60 / 79 if n_mocks == 80 else 1
    assert -2 * loglike(model) == pytest.approx(hartlap * r @ np.linalg.solve(np.cov(mocks.T), r))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"covariance_n_mocks": None}, r"\.inf"),
        ({"n_mocks": 30}, "n_mocks"),
        ({"estimator": "nercome"}, "needs the mocks themselves"),
        ({"covariance_n_mocks": 18}, "singular"),
        ({"covariance_n_mocks": np.inf, "estimator": "empirical_bayes"}, "used as given"),
        ({"covariance_n_mocks": np.inf, "likelihood_form": "sellentin_heavens"}, "does not apply"),
        ({"covariance": None, "covariance_n_mocks": None}, "Give `mocks`, or `covariance`"),
    ],
)
def test_options_that_cannot_apply_to_a_covariance_are_refused(changes, message, tmp_path):
    options, _, mocks = write_multipoles(tmp_path)
    np.savetxt(tmp_path / "covariance.txt", np.cov(mocks.T))
    options |= {"mocks": None, "covariance": "covariance.txt", "covariance_n_mocks": 80}
    with pytest.raises(LoggedError, match=message):
        model_of("Multipoles", **options | changes)


def test_scale_and_added_covariance_and_the_derived_quadratic_forms(tmp_path, caplog):
    options, _, mocks = write_multipoles(tmp_path)
    added = 1e-4 * np.outer(mocks[0], mocks[0])
    np.save(tmp_path / "systematics.npy", added)
    options |= {
        "covariance_scale": 0.5,
        "covariance_add": ["systematics.npy"],
        "likelihood_form": "gaussian",
    }
    with caplog.at_level(logging.INFO):
        model = model_of(
            "Multipoles", {"quadratic_form": None, "t_squared": None}, estimator="sample", **options
        )
    r, covariance = residual(model), 0.5 * np.cov(mocks.T)
    chi2 = r @ np.linalg.solve(covariance * 79 / 60 + added, r)
    value, derived = model.loglike(POINT)
    assert [-2 * value, *derived] == pytest.approx(
        [chi2, chi2, r @ np.linalg.solve(covariance + added, r)]
    )
    for line in (
        "d = 18",
        "n = 80",
        "Hartlap factor 0.759494",
        "covariance_scale 0.5",
        "covariance_add",
    ):
        assert line in caplog.text


def test_p_counts_the_sampled_and_marginalised_parameters_that_reach_the_likelihood(caplog):
    info = info_of(
        "Demo", model="one_loop", estimator="sample", n_mocks=40, marginalize=["sn0", "alpha0"]
    )
    info["likelihood"]["other"] = "lambda x: -x**2"
    info["params"] = {
        **dict.fromkeys(["bs", "alpha2", "sn2"], 0),
        "x": {"prior": {"min": 0, "max": 1}},
        "beta": {"derived": "lambda b, f: f / b"},
    }
    with caplog.at_level(logging.INFO):
        like = get_model(info).likelihood["cobaya_shrinkage.Demo"]
    assert "p = 5 (b, f, b2; marginalised: alpha0, sn0)" in caplog.text
    assert like.analysis.form(like.n_counted).exponent == percival_exponent(40, 18, 5)


def test_n_parameters_overrides_the_count():
    model = model_of("Demo", estimator="sample", n_mocks=30, n_parameters=6)
    assert loglike(model) == pytest.approx(
        only(model).estimate.loglike(residual(model), n_parameters=6)
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimator": "Sample"}, "Choose from empirical_bayes.*Did you mean `sample`"),
        ({"likelihood_form": "student"}, "Choose from auto"),
        ({"likelihood_form": None}, "Choose from auto"),
        ({"target": "gausian"}, "or give a covariance file.*Did you mean `gaussian`"),
        ({"target": "absent.txt"}, "absent.txt"),
        ({"model": "linear"}, "Choose from one_loop, kaiser, external"),
        ({"power_spectrum": "camb"}, "Choose from eisenstein_hu, fiducial, boltzmann"),
        ({"covariance_scale": True}, "finite number"),
        ({"covariance_scale": 0}, "above zero"),
        ({"normalize": "no"}, "true or false"),
        ({"estimator": "sample", "normalize": True}, "sellentin_heavens"),
        ({"estimator": "sample", "n_mocks": 22}, "at least 23 mocks"),
        ({"n_mocks": 5}, "at least 6 mocks"),
        ({"n_mocks": 10**5}, "n_mocks"),
        ({"seed": 0.5}, "whole number"),
        ({"ells": [0, 1]}, "ells"),
        ({"kmin": 0.2}, "km"),
        ({"marginalize": ["sn0"]}, "no linear parameter"),
        ({"model": "one_loop", "marginalize": ["sn"]}, "Choose from alpha0"),
        (
            {"model": "one_loop", "linear_priors": {"sn0": {"min": 0, "max": 1}}},
            "`flat` or a Gaussian",
        ),
        ({"model": "one_loop", "marginalize": ["sn0"], "params": {"sn0": 0}}, "both under"),
        ({"param_suffix": "-a"}, "param_suffix"),
        ({"fiducial_omegam": 31}, "between 0 and 1"),
        ({"estimater": "qis"}, "does not recognize"),
    ],
)
def test_bad_options_stop_at_start_up(options, message):
    with pytest.raises(LoggedError, match=message):
        model_of("Demo", **options)


@pytest.mark.parametrize("name", CLASSES)
def test_cobaya_doc_and_bib_show_what_a_class_inherits(name):
    cls = getattr(cobaya_shrinkage, name)
    text = cls.get_defaults(return_yaml=True, yaml_expand_defaults=False)
    shown, defaults = yaml_load(text), cls.get_defaults()
    assert "# How to estimate the covariance" in text
    assert {key: shown.get(key) for key in ("estimator", "model", "seed")} == {
        key: defaults[key] for key in ("estimator", "model", "seed")
    }
    assert "Sellentin2016" in cls.get_bibtex()
    assert ("Kitaura2016" in cls.get_bibtex()) == name.startswith("Boss")


def test_the_doc_and_bib_commands(tmp_path):
    assert "likelihood_form: auto" in command(
        "cobaya-doc", "cobaya_shrinkage.BossSgcZ3", cwd=tmp_path
    )
    assert "Looijmans2025" in command("cobaya-bib", "cobaya_shrinkage.DataVector", cwd=tmp_path)


@pytest.mark.parametrize("name", ["kaiser", "one_loop"])
def test_the_model_can_be_pickled(name):
    # Cobaya's own Gaussian priors cannot.
    uniform = {key: {"prior": {"min": -5, "max": 5}} for key in ("b2", "bs") if name != "kaiser"}
    model = model_of("Demo", uniform, model=name, n_mocks=24)
    point = model.prior.reference(random_state=np.random.default_rng(0))
    assert pickle.loads(pickle.dumps(model)).logpost(point) == model.logpost(point)


def test_a_likelihood_works_with_no_cobaya_model():
    alone = cobaya_shrinkage.Demo({"estimator": "sample", "n_mocks": 30})
    assert alone.logp(**POINT) == loglike(model_of("Demo", estimator="sample", n_mocks=30))


def test_minimize_and_evaluate():
    info = info_of("Demo", {"quadratic_form": None}, estimator="sample", likelihood_form="gaussian")
    best = run(info | {"sampler": {"minimize": {"seed": 1}}})[1].products()["minimum"]
    expected = cobaya_shrinkage.fit(info)
    assert {name: best[name] for name in "bf"} == pytest.approx(expected.values, abs=2e-3)
    sample = run(info | {"sampler": {"evaluate": {"override": expected.values}}})[1].products()[
        "sample"
    ]
    (goodness,) = expected.goodness.values()
    assert sample["quadratic_form"][0] == pytest.approx(goodness.chi_squared)
