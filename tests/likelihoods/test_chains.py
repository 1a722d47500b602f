"""Real runs: the record, resuming, reweighting, MPI and evidences."""

import logging
import os
import shutil
import subprocess
import sys
import time

import nautilus
import numpy as np
import pytest
from cobaya import load_samples
from cobaya.log import LoggedError
from cobaya.model import get_model
from cobaya.post import post
from cobaya.run import run
from cobaya.theory import Theory
from cobaya.yaml import yaml_dump_file, yaml_load_file
from runs import (
    PLANCK,
    ROOT,
    K,
    command,
    info_of,
    loglike,
    model_of,
    moments,
    only,
    write_multipoles,
)
from scipy import special

from cobaya_shrinkage import Demo, Estimate, compare

NAME = "cobaya_shrinkage.Multipoles"
RECORD = "chain.Multipoles.estimate.npz"
COBAYA = (sys.executable, "-m", "cobaya", "run")


def write_run(folder, samples=40, **options):
    files, _, _ = write_multipoles(folder / "survey", 30)
    info = info_of("Multipoles", **files | {"estimator": "nercome"} | options)
    info |= {
        "sampler": {"mcmc": {"max_samples": samples, "Rminus1_stop": 0}},
        "output": str(folder / "chain"),
    }
    yaml_dump_file(str(folder / "run.yaml"), info)
    return info


def edit_one_number(path):
    table = np.loadtxt(path)
    table[3, 1] *= 1.0001
    np.savetxt(path, table, header="k P0 P2")


def resume(folder, kind, test=False):
    longer = {"sampler": {"mcmc": {"max_samples": len(np.loadtxt(folder / "chain.1.txt")) + 20}}}
    source = folder / ("chain" if kind == "prefix" else "run.yaml")
    return run(str(source), resume=True, override=longer, test=test)


def test_the_record_beside_a_chain_reproduces_it(tmp_path):
    info = write_run(tmp_path)
    samples = run(info)[1].samples()
    record = Estimate.load(tmp_path / RECORD)
    assert (record.estimator, set(record.origin["hashes"])) == ("nercome", {"data", "mocks"})
    options = info["likelihood"][NAME] | {"mocks": None, "covariance": str(tmp_path / RECORD)}
    last = samples.data.iloc[-1]
    assert -2 * loglike(
        model_of("Multipoles", **options), last[["b", "f"]].to_dict()
    ) == pytest.approx(last["chi2"])


@pytest.mark.parametrize("kind", ["yaml", "prefix"])
@pytest.mark.parametrize(("file", "option"), [("data.txt", "data"), ("mocks/pk_7.txt", "mocks")])
@pytest.mark.parametrize("lose_record", [False, True])
def test_a_resume_on_changed_input_is_refused(kind, file, option, lose_record, tmp_path):
    run(write_run(tmp_path, estimator="qis"))
    resume(tmp_path, kind, test=True)
    resume(tmp_path, kind)
    chain, original = (
        (tmp_path / "chain.1.txt").read_bytes(),
        (tmp_path / "survey" / file).read_bytes(),
    )
    assert chain.count(b"\n") > 50
    edit_one_number(tmp_path / "survey" / file)
    if lose_record:
        (tmp_path / RECORD).unlink()
    for _ in range(2):
        with pytest.raises(LoggedError, match=f"content of `{option}` has changed"):
            resume(tmp_path, kind)
    assert (tmp_path / "chain.1.txt").read_bytes() == chain
    (tmp_path / "survey" / file).write_bytes(original)
    resume(tmp_path, kind)
    assert (tmp_path / "chain.1.txt").read_bytes().startswith(chain)


def test_moved_files_and_rounding_do_not_block_a_resume(tmp_path, monkeypatch):
    info = write_run(tmp_path)
    before = only(run(info)[1].model).estimate.covariance
    shutil.move(tmp_path / "survey", tmp_path / "elsewhere")
    info["likelihood"][NAME] |= {
        "path": None,
        "data": str(tmp_path / "elsewhere/data.txt"),
        "mocks": str(tmp_path / "elsewhere/mocks"),
    }
    eigh = np.linalg.eigh
    monkeypatch.setattr(np.linalg, "eigh", lambda a: eigh(a + 1e-12 * a * np.eye(a.shape[-1])))
    assert np.array_equal(only(run(info, resume=True)[1].model).estimate.covariance, before)
    (tmp_path / RECORD).unlink()
    rebuilt = only(run(info, resume=True)[1].model).estimate.covariance
    assert not np.array_equal(rebuilt, before)


def test_a_resume_with_another_estimate_or_target_is_refused(tmp_path):
    info = write_run(tmp_path, estimator="covariance_shrinkage")
    run(info)
    with pytest.raises(LoggedError, match="`target` has changed"):
        run(info, resume=True, override={"likelihood": {NAME: {"target": "gaussian"}}})
    Estimate.load(tmp_path / RECORD).scaled(1.1).save(tmp_path / RECORD)
    with pytest.raises(LoggedError, match="estimate has changed"):
        run(info, resume=True)


@pytest.mark.parametrize("kind", ["class", "external"])
def test_a_chain_keeps_the_defaults_that_it_resolved(kind, tmp_path, monkeypatch):
    options = {kind: Demo if kind == "external" else "cobaya_shrinkage.Demo"}
    info = {"likelihood": {"Demo": options | {"template": "standard", "estimator": "sample"}}}
    info |= {"sampler": {"mcmc": {"max_samples": 5}}, "output": str(tmp_path / "chain")}
    point = [2, 0.7, 1, 1]
    before = loglike(run(info)[1].model, point)
    resolved = Estimate.load(tmp_path / "chain.Demo.estimate.npz").origin["resolved"]
    assert (resolved["power_spectrum"], resolved["fiducial_cosmology"]["H0"]) == ("fiducial", 67.74)
    monkeypatch.setattr(Demo, "_fiducial_cosmology", PLANCK | {"H0": 60})
    assert abs(loglike(get_model({"likelihood": info["likelihood"]}), point) - before) > 1
    assert loglike(run(info, resume=True)[1].model, point) == before
    (tmp_path / "chain.Demo.estimate.npz").unlink()
    if kind == "class":
        assert loglike(run(info, resume=True)[1].model, point) == before
    else:  # It has no fingerprint either, so only its rows can tell.
        with pytest.raises(LoggedError, match="a row of this chain has ln L"):
            run(info, resume=True)


def test_a_killed_run_resumes_from_the_command_line(tmp_path):
    write_run(tmp_path, 10**7)
    chain = tmp_path / "chain.1.txt"
    info = yaml_load_file(str(tmp_path / "run.yaml"))
    # With no convergence checks, the kill cannot land inside Cobaya's rewrite of its checkpoint.
    info["sampler"]["mcmc"] |= {"output_every": 20, "learn_every": 10**7}
    yaml_dump_file(str(tmp_path / "run.yaml"), info, error_if_exists=False)

    def kill_past(size, *arguments):
        with subprocess.Popen(
            [*COBAYA, *arguments], cwd=tmp_path, stdout=subprocess.DEVNULL
        ) as process:
            deadline = time.monotonic() + 120
            while (
                not (chain.exists() and chain.stat().st_size > size)
                and time.monotonic() < deadline
                and process.poll() is None
            ):
                time.sleep(0.02)
            process.kill()
        for lock in tmp_path.glob("*.locked"):
            lock.unlink()
        return chain.read_bytes()

    first = kill_past(5000, "run.yaml")
    second = kill_past(len(first) + 5000, "chain")
    assert second.startswith(first)
    assert len(second) > len(first) + 5000
    edit_one_number(tmp_path / "survey" / "data.txt")
    for arguments in (["chain"], ["run.yaml", "-r"]):
        printed = command(*COBAYA, *arguments, cwd=tmp_path, check=False)
        assert "`data` has changed" in printed.splitlines()[-1]
    assert chain.read_bytes() == second


def test_a_varying_cosmology_resumes_by_prefix(tmp_path):
    info = info_of(
        "Demo",
        PLANCK | {"fsigma8": None},
        {"camb": None},
        power_spectrum="boltzmann",
        estimator="sample",
    )
    run(
        info
        | {
            "sampler": {"mcmc": {"max_samples": 10, "measure_speeds": False}},
            "output": str(tmp_path / "chain"),
        }
    )
    assert resume(tmp_path, "prefix")[1].samples()["fsigma8"].std() == pytest.approx(0, abs=1e-7)


def test_two_runs_at_once_leave_a_read_only_data_folder_alone(tmp_path):
    write_run(tmp_path)
    files = [tmp_path / "survey", *(tmp_path / "survey").rglob("*")]
    for path in files:
        path.chmod(0o555)
    stamps = [path.stat().st_mtime_ns for path in files]
    env = os.environ | {"COBAYA_SHRINKAGE_CACHE": str(tmp_path / "cache")}
    runs = [
        subprocess.Popen(
            [*COBAYA, "run.yaml", "-o", name], cwd=tmp_path, env=env, stdout=subprocess.DEVNULL
        )
        for name in "ab"
    ]
    assert [process.wait(120) for process in runs] == [0, 0]
    assert [path.stat().st_mtime_ns for path in files] == stamps
    first, second = (Estimate.load(tmp_path / RECORD.replace("chain", name)) for name in "ab")
    assert np.array_equal(first.covariance, second.covariance)
    for path in files:
        path.chmod(0o755)


def example(name, folder):
    info = yaml_load_file(str(ROOT / "yaml" / f"{name}.yaml")) | {"output": str(folder / "chain")}
    if "sampler" in info:
        info["sampler"] = {"mcmc": {"seed": 1, "max_samples": 6000, "Rminus1_stop": 0}}
    return info


@pytest.fixture(scope="module")
def hartlap_chain(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hartlap")
    run(example("demo_hartlap", folder))
    return folder


def test_a_reweighted_chain_agrees_with_a_direct_one(hartlap_chain, tmp_path, caplog):
    with caplog.at_level(logging.INFO):
        reweighted = run(example("demo_reweight", hartlap_chain))[1].samples(combined=True)
    assert 'likelihood_form: "gaussian" -> "sellentin_heavens"' in caplog.text
    assert "Effective sample size after reweighting" in caplog.text
    assert "too small to trust" not in caplog.text
    direct = example("demo_hartlap", tmp_path)
    direct["likelihood"]["cobaya_shrinkage.Demo"]["likelihood_form"] = "sellentin_heavens"
    (mean, width), (direct_mean, direct_width) = (
        moments(reweighted),
        moments(run(direct)[1].samples(skip_samples=0.2)),
    )
    assert np.all(np.abs(mean - direct_mean) < 0.15 * direct_width)
    assert width == pytest.approx(direct_width, rel=0.08)
    t_squared = reweighted["quadratic_form"] * 59 / 40
    np.testing.assert_allclose(reweighted["chi2"], 60 * np.log1p(t_squared / 59), rtol=1e-6)
    assert (
        Estimate.load(hartlap_chain / "chain.post.sellentin_heavens.Demo.estimate.npz").origin[
            "method"
        ]["likelihood_form"]
        == "sellentin_heavens"
    )


def test_reweighting_refreshes_derived_columns_and_says_when_too_little_is_left(
    hartlap_chain, caplog
):
    info = example("demo_reweight", hartlap_chain)
    info["post"] |= {"suffix": "narrow", "thin": 4}
    options = info["post"]["add"]["likelihood"]["cobaya_shrinkage.Demo"]
    options |= {"likelihood_form": "gaussian", "covariance_scale": 0.02}
    reweighted = run(info)[1].samples(combined=True)
    assert "too small to trust" in caplog.text
    np.testing.assert_allclose(reweighted["quadratic_form"], reweighted["chi2"], rtol=1e-6)

    del info["post"]["add"]["params"], info["post"]["remove"]["params"]
    with pytest.raises(LoggedError, match="quadratic_form would keep the old"):
        run(info, force=True)


@pytest.mark.parametrize("form", ["gaussian", "sellentin_heavens"])
def test_a_nested_sampler_finds_the_evidence_of_a_direct_integral(form):
    model = model_of(
        "Demo", {"quadratic_form": None}, n_mocks=24, normalize=True, likelihood_form=form
    )
    low, high = model.prior.bounds().T
    assert np.isfinite(
        [loglike(model, corner) for corner in (low, high, [low[0], high[1]], [high[0], low[1]])]
    ).all()

    def with_derived(point):
        value, (quadratic_form,) = model.loglike(point)
        return value, quadratic_form

    sampler = nautilus.Sampler(
        lambda u: low + u * (high - low), with_derived, n_dim=2, n_live=400, n_networks=0, seed=1
    )
    sampler.run(n_eff=4000)
    b, f = np.linspace(1.8, 2.2, 101), np.linspace(0.3, 1.2, 101)
    grid = [loglike(model, [x, y]) for x in b for y in f]
    direct = special.logsumexp(grid) + np.log((b[1] - b[0]) * (f[1] - f[0]) / 6)
    assert sampler.log_z == pytest.approx(direct, abs=3 / np.sqrt(sampler.n_eff))
    assert (sampler.posterior(return_blobs=True)[3] > 0).all()


def test_the_polychord_example_has_what_that_sampler_needs():
    info = yaml_load_file(str(ROOT / "yaml" / "demo_polychord.yaml"))
    model = model_of("Demo", info["params"], **info["likelihood"]["cobaya_shrinkage.Demo"])
    assert np.isfinite(model.prior.bounds()).all()
    result = model.logposterior(model.prior.sample(random_state=np.random.default_rng(0))[0])
    assert np.isfinite([*result.loglikes, *result.derived]).all()
    assert len(result.derived) == 1


def mpiexec(*words, **options):
    pytest.importorskip("mpi4py")
    return command("mpiexec", "-n", "2", *words, **options)


RANKS = """
import sys
import numpy as np
from cobaya import mpi, run
from cobaya_shrinkage.measurement.loader import load
import cobaya_shrinkage.analysis.inputs as module

module.load = lambda *a, **k: print("READING") or load(*a, **k)
(like,) = run("run.yaml")[1].model.likelihood.values()
np.save(f"rank{mpi.rank()}.npy", like.estimate.covariance)
"""


@pytest.mark.parametrize("name", ["nercome", "empirical_bayes"])
def test_mpi_ranks_share_one_matrix_and_run_different_chains(name, tmp_path):
    write_run(tmp_path, estimator=name)
    printed = mpiexec(sys.executable, "-c", RANKS, cwd=tmp_path)
    assert (printed.count("READING"), printed.count("Estimator: ")) == (1, 1)
    assert np.array_equal(np.load(tmp_path / "rank0.npy"), np.load(tmp_path / "rank1.npy"))
    first, second = load_samples(str(tmp_path / "chain"))
    assert first["b"][5] != second["b"][5]
    if name != "nercome":  # The refusal below does not depend on the estimator.
        return
    edit_one_number(tmp_path / "survey" / "data.txt")
    assert "`data` has changed" in mpiexec(*COBAYA, "chain", cwd=tmp_path, check=False, timeout=60)


def test_a_failure_on_one_rank_stops_all(tmp_path):
    write_run(tmp_path, mocks="absent")
    assert "absent" in mpiexec(*COBAYA, "run.yaml", cwd=tmp_path, check=False, timeout=60)


def test_compare_gives_the_same_numbers_on_ranks_on_cores_and_alone(tmp_path):
    run_file = ROOT / "yaml" / "demo.yaml"
    arguments = ["--n-mocks", "24", "--max-sets", "3", "--estimators", "empirical_bayes", "nercome"]
    mpiexec("cobaya-shrinkage", "compare", run_file, "-o", "ranks", *arguments, cwd=tmp_path)
    alone, cores = (
        compare(run_file, folder, 24, estimators=arguments[-2:], max_sets=3, jobs=jobs)
        for folder, jobs in ((None, 1), (tmp_path / "cores", 2))
    )
    assert alone.rows == cores.rows
    assert (tmp_path / "ranks" / "summary.csv").read_text() == (
        tmp_path / "cores" / "summary.csv"
    ).read_text()


def test_a_chain_with_a_boltzmann_code_can_be_reweighted():
    options = {"power_spectrum": "boltzmann", "estimator": "sample", "n_mocks": 40}
    info = info_of("Demo", PLANCK | {"fsigma8": None}, {"camb": None}, **options)
    updated, sampler = run(
        info | {"sampler": {"mcmc": {"max_samples": 10, "measure_speeds": False}}}
    )
    options["estimator"] = "qis"
    change = {
        "remove": {"likelihood": ["cobaya_shrinkage.Demo"]},
        "add": info_of("Demo", **options),
    }
    last = (
        post(updated | {"post": change}, sampler.samples())[1].samples(combined=True).data.iloc[-1]
    )
    direct = model_of("Demo", PLANCK | {"fsigma8": None}, {"camb": None}, **options)
    value, (fsigma8,) = direct.loglike({"b": last["b"]})
    assert [last["chi2"], last["fsigma8"]] == pytest.approx([-2 * value, fsigma8])


class Line(Theory):
    params = {"A": None}  # noqa: RUF012

    def get_line(self):
        return self.current_state["params"]["A"] * np.r_[2000 / K, 800 / K]


@pytest.mark.parametrize("name", ["Multipoles", "DataVector"])
def test_arrays_serve_as_files_do_and_are_guarded_on_a_resume(name, tmp_path):
    files, data, mocks = write_multipoles(tmp_path / "survey", 30)
    params, theory, options = None, None, {"z": 0.5, "model": "kaiser", "k": K}
    if name == "DataVector":
        params = {"A": {"prior": {"min": 0, "max": 2}, "ref": 1, "proposal": 0.05}}
        theory = {"line": Line}
        files = {key: files[key] for key in ("path", "data", "mocks")} | {"model": "line"}
        options = {"model": "line"}

    def info(**given):
        given |= {"estimator": "sample", "exclude_mock_ids": np.array([2, 3])}
        return info_of(name, params, theory, **given)

    data[-1], files["mask"] = np.nan, list(range(len(data) - 1))
    options["mask"] = files["mask"]
    point, arrays = [1.0] if params else [2, 0.7], info(data=data, mocks=mocks, **options)
    assert loglike(get_model(arrays), point) == pytest.approx(
        loglike(get_model(info(**files)), point)
    )
    chain = {"output": str(tmp_path / "chain")}
    for length in (5, 10):
        chain["sampler"] = {"mcmc": {"max_samples": length, "seed": 1, "measure_speeds": False}}
        assert len(run(arrays | chain, resume=True)[1].samples()) == length
    run(str(tmp_path / "chain"), resume=True)
    origin = Estimate.load(tmp_path / f"chain.{name}.estimate.npz").origin
    assert (origin["options"]["mocks"], set(origin["hashes"])) == ("array", {"data", "mocks"})
    with pytest.raises(LoggedError, match="content of `data` has changed"):
        run(info(data=data * 1.001, mocks=mocks, **options) | chain, resume=True)
