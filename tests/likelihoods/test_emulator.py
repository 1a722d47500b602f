"""The Emulator in whole runs, on a cheap Boltzmann code. Each is compared with that code itself."""

import copy
import logging
import pickle
import re
import shutil

import cloudpickle
import nautilus
import numpy as np
import pytest
import toy_cosmology as toy
from cobaya.likelihoods.base_classes import BAO
from cobaya.log import LoggedError
from cobaya.model import get_model
from cobaya.run import run
from cobaya.yaml import yaml_dump
from runs import PLANCK, ROOT, command, info_of, moments
from scipy.linalg import eigvalsh

import cobaya_shrinkage
from cobaya_shrinkage.models.one_loop import OneLoop
from cobaya_shrinkage.support import cache

EMULATOR, TOY = "cobaya_shrinkage.Emulator", "toy_cosmology.Toy"
NAME = "cobaya_shrinkage.Multipoles"
K = np.arange(0.025, 0.25, 0.015)
# Far from Planck's, and more than 10σ from where the chain starts.
TRUTH = {"H0": 78.0, "omch2": 0.16, "logA": 2.8, "b": 2.2}
PARAMS = {
    "H0": {"prior": {"min": 50, "max": 95}, "ref": 66, "proposal": 1},
    "omch2": {"prior": {"min": 0.03, "max": 0.4}, "ref": 0.11, "proposal": 0.003},
    "logA": {"prior": {"min": 1.5, "max": 4.5}, "ref": 3.2, "proposal": 0.05, "drop": True},
    "As": {"value": "lambda logA: 1e-10 * np.exp(logA)"},
    "omegam": None,
    "fsigma8": None,
}
SAMPLER = {"mcmc": {"seed": 1, "max_samples": 1500, "measure_speeds": False}}


def exact(info):
    return info | {"theory": {TOY: None}}


def changed(info, likelihood=(), theory=(), **params):
    info = copy.deepcopy(info)
    info["likelihood"][NAME].update(likelihood)
    info["theory"][EMULATOR].update(theory)
    info["params"].update(params)
    return info


def only_h0(info, **changes):
    """Return a run that trains in a moment."""
    fixed = {"omch2": TRUTH["omch2"], "logA": {"value": TRUTH["logA"], "drop": True}}
    return changed(info, H0=PARAMS["H0"] | {"ref": 77}, **fixed | changes)


def write_data(folder, vector):
    np.savetxt(folder / "data.txt", np.c_[K, vector.reshape(2, -1).T], header="k P0 P2")


@pytest.fixture(scope="module")
def info(tmp_path_factory):
    """Return a run with the emulator, on a noisy survey of `TRUTH` with 1 to 2% errors."""
    folder, rng = tmp_path_factory.mktemp("survey"), np.random.default_rng(0)
    options = {"path": str(folder), "data": "data.txt", "mocks": "mocks.npy", "z": 0.5}
    options |= {"model": "kaiser", "power_spectrum": "boltzmann", "fiducial_omegam": 0.31}
    options |= {"kmin": 0.0, "kmax": 0.3, "estimator": "sample"}
    info = info_of("Multipoles", PARAMS, {EMULATOR: {"code": TOY, "jobs": 1}}, **options)
    write_data(folder, np.tile(2000 / K, 2))
    np.save(folder / "mocks.npy", np.tile(2000 / K, 2) * rng.normal(1, 0.01, (300, 2 * K.size)))
    (mean,) = get_model(exact(info)).likelihood[NAME].prediction(TRUTH)
    draws = rng.normal(mean, np.outer([0.01, 0.02], mean[: K.size]).ravel(), (301, mean.size))
    write_data(folder, draws[0])
    np.save(folder / "mocks.npy", draws[1:])
    return info


@pytest.fixture
def cold(tmp_path, monkeypatch):
    """Empty the cache, and return a function that gives each exact step's line so far."""
    monkeypatch.setenv("COBAYA_SHRINKAGE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("TOY_STEPS", str(tmp_path / "steps"))
    (tmp_path / "steps").touch()
    return lambda: (tmp_path / "steps").read_text().splitlines()


@pytest.fixture(scope="module")
def chain(info, tmp_path_factory):
    """Return the output prefix, the model and the samples of a short chain."""
    prefix = tmp_path_factory.mktemp("chain") / "run"
    mcmc = run(info | {"sampler": SAMPLER, "output": str(prefix)})[1]
    return prefix, mcmc.model, mcmc.samples(skip_samples=0.6)


def points_of(model, samples, count=30):
    return samples[[*model.parameterization.sampled_params()]].to_numpy()[:: len(samples) // count]


def test_it_finds_a_far_posterior_and_is_right_there(info, chain):
    _, model, samples = chain
    mean, width = moments(samples, TRUTH)
    assert (np.abs(mean - [*TRUTH.values()]) < 4 * width).all()
    assert mean[0] - PARAMS["H0"]["ref"] > 5 * width[0]
    reference = get_model(exact(info))
    found, true = (
        [each.loglike(point) for point in points_of(model, samples)] for each in (model, reference)
    )
    assert np.sqrt(np.mean([(a[0] - b[0]) ** 2 for a, b in zip(found, true, strict=True)])) < 0.1
    np.testing.assert_allclose([a[1] for a in found], [b[1] for b in true], rtol=1e-3)
    assert model.theory[EMULATOR].n_exact_steps < 120
    assert "rms error" in model.theory[EMULATOR].summary


def test_over_the_whole_prior_it_is_finite_and_has_no_false_peak(info, chain):
    """A nested sampler closes in from the prior, so points are drawn at every distance."""
    _, model, samples = chain
    rng, reference = np.random.default_rng(0), get_model(exact(info))
    near = points_of(model, samples, 100)[rng.integers(100, size=400)]
    points = near + (model.prior.sample(400, random_state=rng) - near) * rng.random((400, 1)) ** 2
    found, true = (
        np.array([each.loglike(point, return_derived=False) for point in points])
        for each in (model, reference)
    )
    assert np.isfinite(found).all()
    weighty = np.maximum(found, true) > true.max() - 8
    assert weighty.sum() > 20
    assert np.abs(found - true)[weighty].max() < 0.3
    names, emulator = model.parameterization.sampled_params(), model.theory[EMULATOR]
    outside = np.array([not emulator.covers(dict(zip(names, p, strict=True))) for p in points])
    assert outside.sum() > 100
    assert found[outside].max() < true.max() - 12


def test_the_likelihood_pays_the_penalty_outside_the_region(chain):
    model, point = chain[1], TRUTH | {"H0": 55.0}
    value, like = model.loglike(point, return_derived=False), model.likelihood[NAME]
    tables = like.predictor.latest
    assert tables.penalty > 10
    assert value == like.density(*like.predictor.combine(tables, point)) - tables.penalty


def test_points_outside_the_region_bring_one_warning(info, cold, caplog):
    model = get_model(changed(only_h0(info), H0={"prior": {"dist": "norm", "loc": 78, "scale": 1}}))
    for h0, warnings in ((78, 0), (50, 0), (51, 1), (52, 1)):
        model.loglike([h0, 2.2])
        assert caplog.text.count("outside the region") == warnings


@pytest.mark.parametrize("own", [False, True])
def test_a_new_chain_starts_from_the_trainings_covariance_or_the_users(own, info, chain):
    given = {"covmat": np.eye(4).tolist(), "covmat_params": [*TRUTH]} if own else {}
    mcmc = run(info | {"sampler": {"mcmc": SAMPLER["mcmc"] | given}}, test=True)[1]
    expected = np.eye(4) if own else chain[2].cov()
    ratios = eigvalsh(mcmc.proposer.get_covariance(), expected)
    assert np.abs(np.log(ratios)).max() < (1e-9 if own else np.log(2.5))


def test_a_derived_parameter_is_held_in_the_tails_too(info, cold, monkeypatch):
    """It turns off a smooth course 2.5σ from the peak, which leaves the rms error small."""

    def bent(self, H0, *args, **kwargs):
        start(self, H0, *args, **kwargs)
        self.rdrag *= 1 + 0.002 * np.logaddexp(0, (H0 - 80.3) / 0.3)

    start = toy.Universe.__init__
    monkeypatch.setattr(toy.Universe, "__init__", bent)
    given = only_h0(info, rdrag=None)
    found, true = (
        [model.loglikes([h0, 2.2], as_dict=True)[1]["rdrag"] for h0 in np.r_[77.2:80.7:15j]]
        for model in map(get_model, (given, exact(given)))
    )
    np.testing.assert_allclose(found, true, rtol=1e-3)


def test_other_mocks_and_another_form_cost_only_a_spot_check(info, chain):
    options = {"n_mocks": 200, "estimator": "qis", "likelihood_form": "gaussian"}
    emulator = get_model(changed(info, options)).theory[EMULATOR]
    assert emulator.n_exact_steps == 1 + 4  # A cached step again, and fresh points.
    assert emulator.get_version() == chain[1].theory[EMULATOR].get_version()


def test_a_cached_emulator_is_not_trusted_for_a_posterior_that_has_outgrown_it(info, cold):
    narrow = {"prior": {"dist": "norm", "loc": 78, "scale": 0.1}}
    first = get_model(changed(only_h0(info), H0=narrow)).theory[EMULATOR]
    wide = changed(only_h0(info), {"covariance_scale": 30})
    model, point = get_model(wide), {"H0": 72.0, "b": 2.2}
    assert not first.covers(point)
    assert model.loglike(point)[0] == pytest.approx(
        get_model(exact(wide)).loglike(point)[0], abs=0.1
    )


def test_given_as_a_class_it_resumes_even_under_the_path_of_0_2(info, cold, tmp_path):
    given = only_h0(info) | {"output": str(tmp_path / "run")}
    given["theory"] = {"mine": given["theory"][EMULATOR] | {"external": cobaya_shrinkage.Emulator}}

    def sampler(length):
        return {"sampler": {"mcmc": SAMPLER["mcmc"] | {"max_samples": length}}}

    run(given | sampler(3))
    dump = tmp_path / "run.updated.dill_pickle"
    text = pickle.dumps(pickle.loads(dump.read_bytes()), protocol=0)
    before, after = text.split(b"theories.emulator.theory")
    dump.write_bytes(before + b"likelihoods.emulator" + after)
    for length, source in enumerate([given["output"], given], 4):
        assert len(run(source, resume=True, override=sampler(length))[1].samples()) == length


def test_a_resume_gets_the_same_bits_with_no_cache_and_needs_its_file(info, chain, cold, tmp_path):
    prefix, model, samples = chain
    shutil.copytree(prefix.parent, tmp_path / "copy")
    again = info | {"sampler": SAMPLER, "output": str(tmp_path / "copy" / "run")}
    resumed = run(again, resume=True, test=True)[1].model
    for point in points_of(model, samples, 5):
        assert resumed.loglike(point)[0] == model.loglike(point)[0]
    assert cold() == []
    (tmp_path / "copy" / "run.emulator.npz").unlink()
    with pytest.raises(LoggedError, match="Cannot resume without the chain's emulator"):
        run(again, resume=True, test=True)


@pytest.mark.parametrize("back_to_the_code", [False, True])
def test_post_with_the_emulator_or_the_code_itself(back_to_the_code, info, chain, cold):
    post = {"suffix": str(back_to_the_code), "skip": 0.6, "thin": 10}
    post |= {"remove": {"likelihood": [NAME]}, "add": {"likelihood": info["likelihood"]}}
    if back_to_the_code:
        post["remove"]["theory"], post["add"]["theory"] = [EMULATOR], {TOY: None}
    weights = run({"output": str(chain[0]), "post": post})[1].results["weights"]
    if back_to_the_code:
        assert len(cold()) > 20
        assert 0 < np.std(np.log(weights)) < 0.1
    else:
        assert len(cold()) == 4
        assert np.std(np.log(weights)) < 1e-3  # The chain's file rounds its parameters.


@pytest.mark.parametrize("ref", [60, 52])
def test_fit_finds_the_exact_codes_best_fit_from_outside_the_region(ref, info):
    far = changed(only_h0(info), H0=PARAMS["H0"] | {"ref": ref})
    found, true = (cobaya_shrinkage.fit(each, jobs=1) for each in (far, exact(far)))
    for name in ("H0", "b"):
        assert found.values[name] == pytest.approx(true.values[name], abs=0.1 * true.errors[name])


class Bao(BAO):
    install_options = None
    path = measurements_file = None


def test_it_serves_cobayas_bao_likelihood_and_a_growth_rate_of_the_users(info, cold):
    universe = toy.Universe(78, 0.16, 2e-9)
    rows = [
        [0.7, universe.distance(0.7).item() / universe.rdrag, 0.1, "DM_over_rs"],
        [2.3, 299792.458 / universe.hubble(2.3) / universe.rdrag, 0.05, "DH_over_rs"],
    ]
    folder = info["likelihood"][NAME]["path"]
    np.savetxt(f"{folder}/bao.txt", rows, fmt="%s")
    joint = changed(only_h0(info, f={"prior": {"min": 0, "max": 2}, "ref": 0.7}), rdrag=None)
    joint["likelihood"]["bao"] = {"external": Bao, "path": folder, "measurements_file": "bao.txt"}
    point = {"H0": 77.5, "b": 2.2, "f": 0.75}
    found, true = (get_model(each).loglikes(point) for each in (joint, exact(joint)))
    assert true[0][1] < -0.05
    np.testing.assert_allclose(found[0], true[0], atol=0.03)
    np.testing.assert_allclose(found[1], true[1], rtol=1e-3)


def test_a_stop_at_max_steps_says_why_and_only_one_step_is_taken_twice(info, cold):
    strict = changed(only_h0(info), theory={"max_steps": 10, "tolerance": 1e-12})
    with pytest.raises(LoggedError, match=r"not passed its test after \d+ exact steps: .*kept"):
        get_model(strict)
    first = len(cold())
    with pytest.raises(LoggedError, match="not passed"):
        get_model(strict)
    assert first < len(set(cold())) == len(cold()) - 1


def test_an_interrupted_batch_keeps_its_steps_and_a_damaged_one_is_redone(
    info, cold, monkeypatch, tmp_path, caplog
):
    def interrupted(*args, **kwargs):
        if len(cold()) == 3:
            raise KeyboardInterrupt
        return calculate(*args, **kwargs)

    calculate = toy.Toy.calculate
    with monkeypatch.context() as patch:
        patch.setattr(toy.Toy, "calculate", interrupted)
        with pytest.raises(KeyboardInterrupt):
            get_model(only_h0(info))
    next(tmp_path.glob("cache/emulator/*/step-*.npz")).write_bytes(b"PK")
    with caplog.at_level(logging.INFO):
        get_model(only_h0(info))
    assert "The cache has 2 exact steps" in caplog.text


def test_mpi_ranks_share_the_steps_and_get_one_emulator(info, cold, tmp_path):
    pytest.importorskip("mpi4py")
    (tmp_path / "run.yaml").write_text(yaml_dump(only_h0(info)))
    script = (
        "from cobaya.model import get_model; from cobaya import mpi;"
        "values = mpi.allgather(get_model('run.yaml').loglike([77.7, 2.2])[0]);"
        "print(f'distinct: {len(set(values))} of {len(values)}')"
    )
    path = {"PYTHONPATH": f"{ROOT}:{ROOT / 'tests'}"}
    assert "distinct: 1 of 2" in command(
        "mpiexec", "-n", 2, "python", "-c", script, cwd=tmp_path, env=path
    )
    processes, steps = zip(*(line.split(" ", 1) for line in cold()), strict=True)
    assert len(set(processes)) == 2
    assert len(set(steps)) == len(steps)


def test_a_code_that_fails_inside_the_posterior_is_a_stop(info, cold, monkeypatch):
    monkeypatch.setattr(toy.Toy, "fails_above", 77.9)
    with pytest.raises(
        LoggedError, match=r"fails at H0 = .*where the posterior has weight"
    ) as stop:
        get_model(only_h0(info))
    assert 77.9 <= float(re.findall(r"H0 = ([\d.]+)", str(stop.value))[0]) < 81  # It is 78.9 ± 0.6.
    monkeypatch.setattr(toy.Toy, "fails_above", 0)
    with pytest.raises(LoggedError, match="fails around H0"):
        get_model(only_h0(info, ns=0.9))


def test_a_hopeless_fit_stops_the_training(info, cold, monkeypatch):
    def spectra(self, power, k, mu, f):
        return np.array([power(k) ** (n > 0) * k ** (i / 4) for i, n in enumerate(self.orders)])

    monkeypatch.setattr(OneLoop, "spectra", spectra)
    fixed = dict.fromkeys(["b2", "bs", "alpha0", "alpha2", "sn2"], 0)
    with pytest.raises(LoggedError, match=r"allow: \[misfit\]"):
        get_model(changed(only_h0(info, **fixed), {"model": "one_loop"}))
    assert len(cold()) < 60


@pytest.mark.parametrize("needed", [{"Cl": {"tt": 2000}}, {"Pk_grid": {"z": [0], "k_max": 1}}])
def test_what_it_cannot_serve_is_refused_before_any_step(needed, info, cold):
    info = changed(info)
    info["likelihood"]["other"] = {"external": lambda _self: 0.0, "requires": needed}
    with pytest.raises(LoggedError, match=f"needs `{next(iter(needed))}`.*Write `{TOY}:` in its"):
        get_model(info)
    assert cold() == []


@pytest.mark.parametrize(
    ("likelihood", "theory", "message"),
    [
        ({}, {"tolerance": 0}, "`tolerance`"),
        ({}, {"max_steps": "many"}, "`max_steps`"),
        ({}, {"jobs": 0}, "`jobs`"),
        ({}, {"version": "1.6.0"}, "fills in `version`"),
        ({}, {"code": "toy_cosmology.Distances"}, "gives no spectrum"),
        ({}, {"code": "class"}, "`code: class`.*`camb` or `classy`"),
        ({}, {"extra_arg": {}}, "does not recognize"),
        ({"power_spectrum": None}, {}, "`power_spectrum` must be chosen"),
    ],
)
def test_wrong_options_stop_at_start_up(likelihood, theory, message, info):
    with pytest.raises(LoggedError, match=message):
        get_model(changed(info, likelihood, theory))


def test_a_fixed_cosmology_needs_no_training(info, cold):
    fixed = changed(only_h0(info), H0=78)
    assert get_model(fixed).loglike([2.2]) == get_model(exact(fixed)).loglike([2.2])
    assert len(cold()) == 2


def test_with_camb_it_takes_cambs_options_and_can_be_sent_to_a_pool():
    """Only the primordial spectrum varies, so CAMB's transfer functions are computed just twice."""
    params = PLANCK | {"mnu": 0.2, "sigma8": None, "omegam": None, "rdrag": None, "fsigma8": None}
    params["ns"] = {"prior": {"dist": "norm", "loc": 0.96, "scale": 0.02}}
    options, point = {"extra_args": {"num_massive_neutrinos": 3}}, {"ns": 0.97, "b": 2.0}
    model, reference = (
        get_model(info_of("Demo", params, theory, power_spectrum="boltzmann", estimator="sample"))
        for theory in ({EMULATOR: options | {"jobs": 1}}, {"camb": options})
    )
    found, true = pickle.loads(cloudpickle.dumps(model)).loglike(point), reference.loglike(point)
    assert found[0] == pytest.approx(true[0], abs=0.02)
    np.testing.assert_allclose(found[1], true[1], rtol=1e-4)


# What the cache may not hide.


def rescale_the_code(monkeypatch, factor):
    """Edit the code, and leave its name, its options and its version."""
    power = toy.Universe.power
    monkeypatch.setattr(toy.Universe, "power", lambda *args: factor * power(*args))


def assert_exact(info, model, point, within=0.05):
    assert model.loglike(point)[0] == pytest.approx(
        get_model(exact(info)).loglike(point)[0], abs=within
    )


@pytest.mark.parametrize("factor", [1.1, 1.0001])
def test_an_edited_code_meets_no_old_step(factor, info, cold, monkeypatch, tmp_path):
    for _ in range(2):
        get_model(only_h0(info))
    old = {path.read_bytes() for path in tmp_path.glob("cache/emulator/*/*")}
    rescale_the_code(monkeypatch, factor)
    model = get_model(only_h0(info))
    assert_exact(only_h0(info), model, {"H0": 79.0, "b": 2.2 / factor**0.5})
    assert old.isdisjoint(path.read_bytes() for path in tmp_path.glob("cache/emulator/*/*"))


def test_steps_with_more_outputs_serve_unless_the_code_has_changed(info, cold, monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    count = get_model(only_h0(info, rdrag=None)).theory[EMULATOR].n_exact_steps
    get_model(only_h0(info))
    assert f"The cache has {count} exact steps" in caplog.text
    rescale_the_code(monkeypatch, 1.1)
    caplog.clear()
    assert_exact(only_h0(info), get_model(only_h0(info)), {"H0": 79.0, "b": 2.1})
    assert "The cache has 0 exact steps" in caplog.text


def test_the_caches_limit_holds_for_steps_emulators_and_parsed_files(
    info, cold, monkeypatch, tmp_path
):
    def size():
        return sum(path.stat().st_size for path in tmp_path.glob("cache/**/*.npz"))

    get_model(only_h0(info))
    (first,) = tmp_path.glob("cache/emulator/*")
    monkeypatch.setattr(cache, "MAX_BYTES", size() // 2)
    assert_exact(only_h0(info, ns=0.97), get_model(only_h0(info, ns=0.97)), [79.0, 2.2])
    assert 0 < size() <= cache.MAX_BYTES
    assert not first.exists()
    cache.cached("a file", lambda: {"values": np.zeros(cache.MAX_BYTES // 10)})
    assert size() <= cache.MAX_BYTES


# Modes that the start does not lead to.


def with_peaks(info, name, peaks, width, **options):
    """Return a run in which our likelihood is weak, and another has equal peaks."""
    info = only_h0(info, **options)
    info = changed(
        info, {"covariance_scale": 1e4}, H0={"prior": {"min": 40, "max": 100}, "ref": 51}
    )

    def peaked(_self):
        value = _self.provider.get_param(name)
        return np.logaddexp.reduce(-(((value - np.array(peaks)) / width) ** 2) / 2)

    info["likelihood"]["peaks"] = {"external": peaked, "requires": [name]}
    return info


def test_a_nested_sampler_gets_both_modes_and_the_evidence(info, cold):
    info = with_peaks(info, "H0", [50, 90], 1.0, b={"prior": {"min": 2, "max": 2.4}})
    model, reference = get_model(info), get_model(exact(info))
    low, high = model.prior.bounds().T
    sampler = nautilus.Sampler(
        lambda u: low + u * (high - low),
        lambda point: model.loglike(point)[0],
        n_dim=2,
        n_live=200,
        n_networks=0,
        seed=1,
    )
    sampler.run(n_eff=1000)
    points, log_weights, _ = sampler.posterior()
    h0 = np.r_[46:55, 86:95]
    grid = np.exp([[reference.loglike([x, b])[0] for b in (2.1, 2.3)] for x in h0]).mean(axis=1)
    share = grid[h0 > 70].sum() / grid.sum()
    assert 0.2 < share < 0.8
    assert np.exp(log_weights[points[:, 0] > 70]).sum() == pytest.approx(share, abs=0.06)
    assert sampler.log_z == pytest.approx(np.log(grid.sum() / 60), abs=0.1)
    again = get_model(info).theory[EMULATOR]
    assert again.get_version() == model.theory[EMULATOR].get_version()


@pytest.mark.parametrize(
    ("name", "places", "width"), [("H0", [50, 72, 95], 0.1), ("omegam", [50, 90], 0.003)]
)
def test_narrow_modes_and_those_of_a_derived_parameter_are_found(name, places, width, info, cold):
    peaks = [getattr(toy.Universe(h0, TRUTH["omch2"], 1), name) for h0 in places]
    info = with_peaks(info, name, peaks, width)
    model = get_model(info)
    for h0 in places:
        assert_exact(info, model, [h0, 2.2])


def test_a_peak_that_the_galaxies_exclude_is_tried_and_given_up(info, cold):
    prior = {"prior": {"min": 77, "max": 100}, "ref": 79}
    info = changed(with_peaks(info, "H0", [79, 98], 0.2), {"covariance_scale": 12}, H0=prior)
    model = get_model(info)
    there = [float(line.split()[1]) > 97 for line in cold()]
    assert any(there)
    assert not any(there[-16:])  # The last test is all at the mode that counts.
    assert_exact(info, model, [79, 2.2])
    reference = get_model(exact(info))
    near, far = (max(reference.logpost([x, b]) for b in np.r_[1.8:2.8:51j]) for x in (79, 98))
    assert near - far > 20
