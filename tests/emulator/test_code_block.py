"""All that a Boltzmann code's block accepts: the emulator gives that code's ln L, or it stops."""

import copy
import logging
import shutil
from pathlib import Path

import camb
import numpy as np
import pytest
import toy_cosmology as toy
from cobaya import load_samples
from cobaya.likelihood import Likelihood
from cobaya.log import LoggedError
from cobaya.model import get_model
from cobaya.run import run
from cobaya.theory import Theory
from runs import PLANCK, info_of

EMULATOR, TOY = "cobaya_shrinkage.Emulator", "toy_cosmology.Toy"
LOG_A = {"prior": {"dist": "norm", "loc": 3.04, "scale": 0.05}}
FIXED = {"H0": 68.0, "omch2": 0.12}
SAMPLER = {"mcmc": {"max_samples": 40, "seed": 1, "measure_speeds": False}}


class Amplitude(Theory):
    unit: float = 1e-10
    params = {"logA": None, "As": {"derived": True}}  # noqa: RUF012

    def calculate(self, state, want_derived=True, **params):
        state["derived"] = {"As": self.unit * np.exp(params["logA"])}


class Primordial(Theory):
    params = {"logA": None}  # noqa: RUF012

    def calculate(self, state, want_derived=True, **params):
        power = 1e-10 * np.exp(params["logA"]) * (np.geomspace(1e-7, 1e3, 30) / 0.05) ** -0.04
        state["power"] = {"kmin": 1e-7, "kmax": 1e3, "Pk": power}

    def get_primordial_scalar_pk(self):
        return self.current_state["power"]


class Ratio(Theory):
    params = {"boost": None}  # noqa: RUF012

    def get_non_linear_ratio(self, results):
        raise AssertionError("The tables stand on the linear spectrum.")


class Expansion(Theory):
    params = {"logA": None}  # noqa: RUF012

    def get_Hubble(self, z):
        faster = 1 + (self.current_state["params"]["logA"] - 3) * np.asarray(z)
        return toy.Universe(68, 0.12, 1).hubble(z) * faster


def both(params, block, others=None, code=TOY, **more):
    """Return a run with the emulator, and the same with its code."""
    options = {"power_spectrum": "boltzmann", "estimator": "sample", "covariance_scale": 9}
    theories = {EMULATOR: {"code": code, "jobs": 1} | block}, {code: block}
    return [
        copy.deepcopy(info_of("Demo", params, (others or {}) | theory, **options) | more)
        for theory in theories
    ]


def assert_same(runs, name="logA", values=(3.04, 3.17)):
    """Compare ln L and the derived parameters, at points that the code tells apart."""
    found, true = (
        np.array([np.hstack(model.loglike({name: value, "b": 2.0})) for value in values])
        for model in map(get_model, runs)
    )
    assert abs(true[0, 0] - true[1, 0]) > 0.3
    np.testing.assert_allclose(found[:, 0], true[:, 0], atol=0.03)
    np.testing.assert_allclose(found[:, 1:], true[:, 1:], rtol=1e-3)


@pytest.fixture(scope="module", autouse=True)
def one_solution_a_cosmology():
    """Spare the tests CAMB's second a step: only the primordial spectrum varies in them."""
    solve, solved = camb.get_transfer_functions, {}

    def remembered(params):
        if (key := str(params)) not in solved:
            solved[key] = solve(params)
        return solved[key].copy()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(camb, "get_transfer_functions", remembered)
        yield


@pytest.fixture(autouse=True)
def cold(tmp_path, monkeypatch):
    monkeypatch.setenv("COBAYA_SHRINKAGE_CACHE", str(tmp_path / "cache"))


def planck(*without, **more):
    return {name: value for name, value in PLANCK.items() if name not in without} | more


FED = {"amplitude": {"external": Amplitude}}
AS = {"logA": LOG_A | {"drop": True}, "As": "lambda logA: 1e-10 * np.exp(logA)"}
WITH_CAMB = {
    "requires": (planck("As", logA=LOG_A, sigma8=None), {"requires": ["As"]}, FED),
    "external_primordial_pk": (
        planck("As", "ns", logA=LOG_A, sigma8=None),
        {"external_primordial_pk": True},
        {"primordial": {"external": Primordial}},
    ),
    "use_non_linear_ratio": (
        planck(**AS, boost=2.0),
        {"use_non_linear_ratio": True},
        {"ratio": {"external": Ratio}},
    ),
    "renames": (
        planck("omch2", **AS, cold=0.1194, drag=None),
        {"renames": {"cold": "omch2", "drag": "rdrag"}},
    ),
    "extra_args": (planck("ns", **AS), {"extra_args": {"ns": 0.9, "pivot_scalar": 0.02}}),
    "lists of parameters": (
        planck(**AS, sigma8=None),
        {"input_params": [*PLANCK], "output_params": ["sigma8"], "provides": ["sigma8"]},
    ),
    "the rest": (
        planck(**AS),
        {"path": "global", "ignore_obsolete": True, "speed": 2},
    ),
}


@pytest.mark.parametrize("case", WITH_CAMB)
def test_cambs_options(case):
    assert_same(both(*WITH_CAMB[case], code="camb"))


def test_sigma8_as_cambs_input():
    params = planck(sigma8={"prior": {"dist": "norm", "loc": 0.81, "scale": 0.02}}, As=None)
    assert_same(both(params, {}, code="camb"), "sigma8", (0.79, 0.84))


def test_class_takes_what_another_theory_gives_and_all_that_is_left():
    pytest.importorskip("classy")
    params = {"H0": 68.0, "omega_b": 0.022, "omegach2": 0.12, "logA": LOG_A, "omegam": None}
    assert_same(both(params, {"requires": ["As"]}, FED, "classy"))


@pytest.mark.parametrize("block", [{"requires": "As"}, {"requires": {"As": None}}])
def test_an_input_from_another_theory(block):
    assert_same(both(FIXED | {"logA": LOG_A}, block, FED))


def test_parameters_in_the_block():
    assert_same(both(AS, {"params": FIXED | {"ns": 0.9}}))


def test_a_theory_that_provides_the_expansion_in_the_codes_place():
    others = {"expansion": {"external": Expansion, "provides": ["Hubble"]}}
    assert_same(both(FIXED | {"As": 2.1e-9, "logA": LOG_A}, {}, others), values=(2.95, 3.1))


def test_other_options_of_a_feeding_theory_meet_no_old_step(caplog):
    caplog.set_level(logging.INFO)
    for unit in (1e-10, 1.02e-10):
        others = {"amplitude": {"external": Amplitude, "unit": unit}}
        assert_same(both(FIXED | {"logA": LOG_A}, {"requires": ["As"]}, others))
    assert caplog.text.count("The cache has 0 exact steps") == 2
    assert "no longer gives" not in caplog.text


def test_other_processes_get_the_feeding_theory_and_the_python_path(tmp_path):
    (tmp_path / "own_code.py").write_text(Path(toy.__file__).read_text())
    block = {"requires": ["As"], "python_path": str(tmp_path)}
    runs = both(FIXED | {"logA": LOG_A}, block, FED, "own_code.Toy")
    runs[0]["theory"][EMULATOR]["jobs"] = 2
    assert_same(runs)


def test_an_input_that_the_emulator_misses_fails_its_test(monkeypatch):
    params = FIXED | {"logA": LOG_A, "H0": {"prior": {"min": 67, "max": 69}}}
    emulated, _ = both(params, {"requires": ["As"]}, FED)
    emulated["theory"][EMULATOR]["max_steps"] = 30
    get_model(emulated)
    monkeypatch.setattr("cobaya_shrinkage.theories.internals.parameters_above", lambda *_: [])
    with pytest.raises(LoggedError, match="not passed its test"):
        get_model(emulated)


@pytest.mark.parametrize(
    ("params", "block", "message"),
    [
        ({"unknown": 1.0}, {"requires": ["unknown"]}, "not recognized.*unknown"),
        ({"unknown": 1.0}, {"input_params": [*PLANCK, "unknown"]}, "anything to use.*unknown"),
        ({}, {"requires": ["absent"]}, "absent.*not provided"),
        ({}, {"extra_args": {"H0": 70}}, "H0"),
        ({}, {"use_non_linear_ratio": True}, "non_linear_ratio.*not provided"),
        ({}, {"use_renames": True}, "does not recognize"),
        ({}, {"path": "no/such/folder"}, "Could not find CAMB"),
    ],
)
def test_what_stops_camb_stops_the_emulator(params, block, message):
    for each in both(planck(**AS, **params), block, code="camb"):
        with pytest.raises(LoggedError, match=message):
            get_model(each).loglike([3.0, 2.0])


@pytest.mark.parametrize("place", ["block", "run"])
def test_stop_at_error_shows_the_codes_own_error(place, monkeypatch):
    monkeypatch.setattr(toy.Universe, "__init__", lambda *args, **kwargs: 1 / 0)
    strict = {"stop_at_error": True}
    block, more = (strict, {}) if place == "block" else ({}, strict)
    with pytest.raises(ZeroDivisionError):
        get_model(both(FIXED | AS, block, **more)[0])


class Source(Likelihood):
    params = Amplitude.params

    def logp(self, _derived=None, logA=None):
        _derived["As"] = 1e-10 * np.exp(logA)
        return 0.0


def test_a_feeder_that_cannot_be_started_again_is_refused():
    params, block = FIXED | {"logA": LOG_A, "As": None}, {"requires": ["As"]}
    with_likelihood, with_instance = both(params, block)[0], both(params, block)[0]
    with_likelihood["likelihood"]["source"] = Source
    with_instance["theory"]["source"] = Amplitude()
    for each in (with_likelihood, with_instance):
        with pytest.raises(LoggedError, match=r"which the emulator cannot start a second time"):
            get_model(each)


def test_a_function_of_redshift_is_not_taken_for_the_parameter_of_its_name():
    emulated, _ = both(FIXED | AS, {})
    asked = {"omegam": {"z": [0.5]}}
    emulated["likelihood"]["other"] = {"external": lambda _self: 0.0, "requires": asked}
    with pytest.raises(LoggedError, match="needs `omegam`"):
        get_model(emulated)


def test_a_fed_chain_resumes_and_is_reweighted(tmp_path):
    prefix = str(tmp_path / "chain")
    fed = {"test_code_block.Amplitude": {"python_path": str(Path(__file__).parent)}}
    block = {"requires": ["As"]}
    emulated, _ = both(FIXED | {"logA": LOG_A}, block, fed, sampler=SAMPLER, output=prefix)
    model = run(emulated)[1].model
    for source in (emulated, prefix):
        resumed = run(source, resume=True, test=True)[1].model
        assert resumed.loglike([3.0, 2.0])[0] == model.loglike([3.0, 2.0])[0]
    remove, add = {"likelihood": [*emulated["likelihood"]]}, {"likelihood": emulated["likelihood"]}
    with pytest.raises(LoggedError, match=r"needs `As`.*both `remove` and `add`"):
        run({"output": prefix, "post": {"suffix": "stale", "remove": remove, "add": add}})
    remove["params"], add["params"] = ["As"], {"As": None}
    result = run({"output": prefix, "post": {"suffix": "new", "remove": remove, "add": add}})[1]
    assert np.std(np.log(result.results["weights"])) < 1e-3


def test_a_chain_of_version_0_2_with_camb_resumes(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).with_name("stored"), tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    longer = {"sampler": {"mcmc": {"max_samples": 16}}}
    model = run("camb.yaml", resume=True, override=longer)[1].model
    (chain,) = load_samples("camb")
    assert (len(chain), model.theory[EMULATOR].n_exact_steps) == (16, 0)
    found = [-model.logpost(row) for row in chain[["H0", "ns", "b"]].to_numpy()]
    np.testing.assert_allclose(found, chain["minuslogpost"], atol=1e-4)
