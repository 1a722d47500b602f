"""`simulations` in a Cobaya run and on the command line."""

import re
import shutil
import sys

import numpy as np
import pytest
from cobaya.log import LoggedError
from cobaya.run import run
from runs import ROOT, command, info_of, model_of, moments, only

from cobaya_shrinkage import Bins, DataVector, Estimate, SimulatedModel, check, export, fit
from cobaya_shrinkage.commands.cli import main

D, STEPS = 10, np.vstack([np.zeros(2), np.eye(2)])
PRIORS = {name: {"prior": {"min": -3, "max": 3}} for name in "ab"}
EXAMPLE = {"data": "data.txt", "mocks": "mocks.npz", "simulations": "simulations.npz"}
EXAMPLE |= {"path": str(ROOT / "examples" / "suite"), "estimator": "qis"}


@pytest.fixture
def steps(tmp_path):
    """Write matched steps, in which only `a` has an effect, as an array file and as a table."""
    rng = np.random.default_rng(0)
    rows = 20 + 2 * STEPS[:, :1, None] + rng.normal(size=(24, D)) + rng.normal(size=(3, 24, D))
    arrays = {"simulations": rows, "parameters": STEPS, "parameter_names": ["a", "b"]}
    np.savez(tmp_path / "suite.npz", **arrays, x=1.0 + np.arange(D))
    np.save(tmp_path / "data.npy", data := 21 + rng.normal(size=D))
    for point, number in np.ndindex(3, 24):
        (tmp_path / f"p{point}").mkdir(exist_ok=True)
        np.savetxt(tmp_path / f"p{point}" / f"run_{number}.txt", rows[point, number])
    (tmp_path / "suite.csv").write_text("a,b,files\n0,0,p0\n1,0,p1/*.txt\n0,1,p2\n")
    return {"path": str(tmp_path), "data": "data.npy", "simulations": "suite.npz"}, rows, data


@pytest.mark.parametrize("name", ["suite.npz", "suite.csv"])
def test_a_run_is_the_python_model_after_its_cuts(steps, name):
    options, rows, data = steps
    options |= {"simulations": name, "mask": [*range(1, D)], "covariance_scale": 0.5}
    model = model_of("DataVector", PRIORS, **options, x=[*range(1, D + 1)])
    own = SimulatedModel(
        rows[..., 1:], STEPS, "ab", bins=Bins(np.arange(2, D + 1)), covariance_scale=0.5
    )
    assert model.loglike([0.4, 2], return_derived=False) == pytest.approx(
        own.loglike(data[1:], [0.4, 2]), abs=0.01
    )
    assert only(model).warnings == ["The posterior of `b` is only its prior."]


def test_a_missing_number_leaves_the_others_paired(steps, tmp_path):
    (tmp_path / "p1" / "run_3.txt").unlink()
    like = only(model_of("DataVector", PRIORS, **steps[0] | {"simulations": "suite.csv"}))
    paired = np.delete(steps[1], 3, axis=1)
    assert np.allclose([rows[:23] for rows in like.measurement.suite.rows], paired)


@pytest.mark.parametrize(
    ("params", "options", "message"),
    [
        ({"a": PRIORS["a"]}, {}, "span no range. Give `b` a prior"),
        (PRIORS, {"model": "mine"}, "exactly one model"),
        (PRIORS, {"simulations": "data.npy"}, r"data\.npy: it must hold the arrays"),
        (PRIORS, {"data": "moved.txt"}, r"suite\.npz: they must have the data's bins"),
        (PRIORS, {"covariance_add": ["added.npy"]}, "take no `window` or `covariance_add`"),
        ({"omegam": {"prior": {"min": 0.1, "max": 0.3}}}, EXAMPLE, "`omegam` spans 0.1 to 0.3"),
        ({"sigma8": 1.2}, EXAMPLE, "extrapolation"),
    ],
)
def test_what_is_refused(steps, tmp_path, params, options, message):
    np.save(tmp_path / "added.npy", np.eye(D))
    np.savetxt(tmp_path / "moved.txt", np.c_[5 + np.arange(D), steps[2]], header="x value")
    with pytest.raises(LoggedError, match=message):
        model_of("DataVector", params, **steps[0] | {"estimator": "qis"} | options)


def test_default_priors_span_the_suite_and_may_be_widened():
    points = np.load(ROOT / "examples" / "suite" / "simulations.npz")["parameters"]
    model = model_of("DataVector", **EXAMPLE, param_suffix="_x")
    assert model.prior.params == ["omegam_x", "sigma8_x"]
    assert np.allclose(model.prior.bounds().T, [points.min(axis=0), points.max(axis=0)])
    wide = model_of("DataVector", {"sigma8": 1.2}, **EXAMPLE, allow=["extrapolation"])
    assert np.isfinite(wide.loglike([0.3], return_derived=False))
    alone = DataVector(EXAMPLE).logp(omegam=0.3, sigma8=0.8)
    assert alone == pytest.approx(model.loglike([0.3, 0.8], return_derived=False))


def test_a_chain_agrees_with_fit_and_resumes_only_on_the_same_suite(tmp_path):
    folder = shutil.copytree(EXAMPLE["path"], tmp_path / "suite")
    info = info_of("DataVector", **EXAMPLE | {"path": str(folder)})
    best = fit(info, jobs=1)
    sampler = {
        "seed": 1,
        "max_samples": 1000,
        "Rminus1_stop": 0,
        "covmat": best.covariance,
        "covmat_params": [*best.values],
    }
    chain = info | {"sampler": {"mcmc": sampler}, "output": str(tmp_path / "chain")}
    mean, spread = moments(run(chain)[1].samples(skip_samples=0.2), best.values)
    assert np.all(np.abs(mean - [0.3, 0.8]) < 3 * spread)
    assert np.all(np.abs(mean - [*best.values.values()]) < 0.4 * spread)
    assert [*best.errors.values()] == pytest.approx(spread, rel=0.2)
    sampler["max_samples"] = 1020
    assert len(run(chain, resume=True)[1].samples()) >= 1020
    saved = dict(np.load(folder / "simulations.npz"))
    saved["simulations"][3, 0, 0] += 1
    np.savez(folder / "simulations.npz", **saved)
    with pytest.raises(LoggedError, match="`simulations` has changed"):
        run(chain, resume=True)


def test_fit_names_a_free_parameter_and_an_export_holds_no_error_of_the_model(steps, tmp_path):
    info = info_of("DataVector", PRIORS, **steps[0], estimator="qis")
    assert "`b` is only its prior" in str(fit(info, jobs=1))
    saved = Estimate.load(*export(info, tmp_path / "estimate.npz"))
    assert saved.added is None
    again = model_of("DataVector", PRIORS, **steps[0], covariance="estimate.npz")
    first = model_of("DataVector", PRIORS, **steps[0], estimator="qis")
    assert again.loglike([1, 1])[0] == pytest.approx(first.loglike([1, 1])[0])


@pytest.mark.parametrize(
    ("error", "tests", "passed"), [(1, 12, True), (10, 12, False), (1, 4, None)]
)
def test_check_leaves_out_each_point(tmp_path, monkeypatch, error, tests, passed):
    """Simulations that are noisier than the mocks give intervals that are too tight for them."""
    monkeypatch.setattr("cobaya_shrinkage.commands.check.recovery._TESTS", tests)
    rng = np.random.default_rng(1)
    points, slopes = np.linspace(0, 1, 12)[:, None], 30 * np.ones((1, 4))
    rows = (points @ slopes)[:, None] + error * rng.normal(size=(12, 4, 4))
    np.savez(tmp_path / "suite.npz", simulations=rows, parameters=points, parameter_names=["a"])
    np.save(tmp_path / "mocks.npy", 15 + rng.normal(size=(30, 4)))
    np.save(tmp_path / "data.npy", 15 + rng.normal(size=4))
    files = {"data": "data.npy", "mocks": "mocks.npy", "simulations": "suite.npz"}
    info = info_of("DataVector", path=str(tmp_path), **files, estimator="sample")
    (found,) = check(info, jobs=1).numbers.values()
    assert found["verdicts"]["recovery"]["passed"] is passed


@pytest.mark.parametrize("name", ["suite.npz", "suite.csv"])
def test_the_forecast_command(steps, name, capsys):
    options, rows, _ = steps
    assert (
        main(
            ["forecast", name, "--path", options["path"], "--at", "a=0.5", "--estimator", "sample"]
        )
        == 0
    )
    slopes = rows[1:].mean(axis=1) - rows[0].mean(axis=0)
    plain = (
        np.linalg.inv(slopes @ np.linalg.solve(np.cov(rows[0].T) * 23 / 12, slopes.T))[0, 0] ** 0.5
    )
    *_, first, second = capsys.readouterr().out.splitlines()
    assert first.startswith("a = 0.5 ± ")
    assert f"plain Fisher {plain:.3g})" in first
    assert "to inf;" in second
    assert "at least" in second


def test_a_column_that_numbers_the_points_is_no_parameter(steps, tmp_path):
    options = steps[0] | {"simulations": "suite.csv", "estimator": "qis"}
    rows = "1,0,0,p0\n2,1,0,p1\n3,0,1,p2\n"
    (tmp_path / "suite.csv").write_text(f"id,a,b,files\n{rows}")
    assert only(model_of("DataVector", PRIORS, **options)).simulated.suite.names == ["a", "b"]
    (tmp_path / "suite.csv").write_text(f"node,a,b,files\n{rows}")
    with pytest.raises(LoggedError, match="`node` numbers the rows"):
        model_of("DataVector", PRIORS, **options)


def test_steps_with_no_priors_at_all_are_told_so(steps):
    with pytest.raises(LoggedError, match="Give `a` a prior"):
        model_of("DataVector", **steps[0])


def test_a_forecast_beyond_the_simulations_is_made_at_their_edge(steps):
    model = SimulatedModel(steps[1], STEPS, "ab")
    with pytest.warns(UserWarning, match="simulations end at"):
        assert model.forecast([5, 0]) == model.forecast([1, 0])


def test_check_judges_no_best_fit_between_noisy_simulations(steps, tmp_path):
    info = info_of("DataVector", PRIORS, **steps[0], estimator="qis")
    (found,) = check(info, tmp_path / "out", {"a": 0, "b": 0}, jobs=1).numbers.values()
    assert found["verdicts"]["bias"]["passed"] is None
    assert "scatter_ratios" in found
    assert "coverage68" not in found
    assert "biased" not in (tmp_path / "out" / "methods.tex").read_text()


def test_mpi_ranks_share_one_model(tmp_path):
    pytest.importorskip("mpi4py")
    info = info_of("DataVector", **EXAMPLE) | {"sampler": {"mcmc": {"max_samples": 30}}}
    code = (
        f"from cobaya import run; model = run({info!r})[1].model; "
        "print(f'ln L = {model.loglike([0.3, 0.8])[0]};')"
    )
    printed = command("mpiexec", "-n", "2", sys.executable, "-c", code, cwd=tmp_path, timeout=120)
    first, second = re.findall("ln L = (.*?);", printed)
    assert first == second
    assert printed.count("40 simulations") == 1


def test_a_computed_parameter_has_no_prior_to_be_named_for(steps):
    params = {"a": PRIORS["a"], "b": {"value": "lambda a: a / 3"}}
    assert not only(model_of("DataVector", params, **steps[0], estimator="qis")).warnings
