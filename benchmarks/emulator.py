"""Whole runs with the emulator on BOSS: their cost, their error, and their results.

python benchmarks/emulator.py BOSS_FOLDER JOB [--release FOLDER] [--keep FOLDER]

Each run is `cobaya-run` on a cold cache, and its cost is that process's CPU time. The unit is one
step of the same YAML with CAMB itself, under the copy of the package in `--release`, if given.
"""

import argparse
import copy
import logging
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from cobaya import load_samples
from cobaya.model import get_model
from cobaya.run import run
from cobaya.yaml import yaml_dump, yaml_load_file
from cosmology import NAME, write_mock_mean

EMULATOR = "cobaya_shrinkage.Emulator"
CHECKED_POINTS, FARTHEST_POINTS = 32, 16
MOCKS = {"omegam": 0.307115, "H0": 67.77, "sigma8": 0.8288}
FAR = {"logA": 2.6, "H0": 78.0, "omch2": 0.18, "ombh2": 0.02218, "ns": 0.9649}
TIME_A_STEP = """
import sys, time
from cobaya.model import get_model
model = get_model(sys.argv[1])
points = [model.prior.reference() for _ in range(11)]
model.logposterior(points[0])
start = time.process_time()
assert all(model.logposterior(point).loglike > -1e30 for point in points[1:])
print((time.process_time() - start) / 10)
"""


def example(folder, name="boss_lcdm", **options):
    info = yaml_load_file(str(Path(__file__).parents[1] / "yaml" / f"{name}.yaml"))
    for likelihood in info["likelihood"].values():
        likelihood |= {"path": str(folder.resolve()), **options}
    info["theory"][EMULATOR]["jobs"] = 1
    info["sampler"]["mcmc"]["seed"] = 1
    return info


def with_camb(info):
    """Return the same model with CAMB itself."""
    info = copy.deepcopy({key: info[key] for key in info if key not in ("sampler", "output")})
    options = {"extra_args": info["theory"][EMULATOR]["extra_args"]}
    return info | {"theory": {"camb": options}, "debug": logging.WARNING}


def step_time(info, scratch, release):
    info = with_camb(info)
    for likelihood in info["likelihood"].values():  # These options do not change a step's cost.
        for option in ("prior_basis", "data", "shot_noise"):
            likelihood.pop(option, None)
        likelihood["estimator"] = "sample"
    (scratch / "camb.yaml").write_text(yaml_dump(info))
    path = {"PYTHONPATH": str(release.resolve())} if release else {}
    command = [sys.executable, "-c", TIME_A_STEP, "camb.yaml"]
    return float(subprocess.check_output(command, cwd=scratch, env=os.environ | path).split()[-1])


def chain(info, scratch, label, truth=()):
    """Run a chain in a process of its own; return its CPU time and its samples."""
    info["output"] = str(scratch / label)
    (scratch / f"{label}.yaml").write_text(yaml_dump(info))
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with (scratch / f"{label}.log").open("w") as log:
        command = [sys.executable, "-u", "-m", "cobaya", "run", "-f", f"{label}.yaml"]
        env = os.environ | {"COBAYA_SHRINKAGE_CACHE": str(scratch / "cache")}
        subprocess.run(command, cwd=scratch, env=env, stdout=log, stderr=log, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    lines = (scratch / f"{label}.log").read_text().splitlines()
    print(f"{label}: {seconds:.0f} s")
    for words in ("emulator passed", "Convergence of means", "Convergence of bounds"):
        print(" ", [line for line in lines if words in line][-1])
    (samples,) = load_samples(info["output"], skip=0.3)
    for name in ("omegam", "H0", "sigma8", "logA", "fsigma8", "w", "wa", "mnu"):
        if name in samples.data:
            mean = np.average(samples[name], weights=samples["weight"])
            width = np.sqrt(np.average((samples[name] - mean) ** 2, weights=samples["weight"]))
            offset = f", {(mean - truth[name]) / width:+.2f} sigma" if name in truth else ""
            print(f"  {name} = {mean:.4f} ± {width:.4f}{offset}")
    return seconds, samples


def against_camb(info, samples):
    """Compare points of a chain with CAMB and the loops: a fair sample, and the farthest out."""
    model, table = get_model(with_camb(info)), samples.data
    names = [*model.parameterization.sampled_params()]
    weight = np.cumsum(table["weight"].to_numpy())
    fair = weight.searchsorted(np.linspace(0, weight[-1], CHECKED_POINTS))
    cosmological = table[[name for name in names if name in info["params"]]].drop_duplicates()
    unit = np.linalg.qr(cosmological - cosmological.mean())[0]
    # The farthest point in each part of the chain, since one excursion has many like rows.
    reach = np.sum(unit**2, axis=1)
    parts = np.array_split(np.arange(len(reach)), FARTHEST_POINTS)
    farthest = table.index.get_indexer(cosmological.index[[p[reach[p].argmax()] for p in parts]])
    rows = table.iloc[np.r_[fair, farthest]]
    # Cobaya fills one dictionary of derived parameters again and again.
    exact = [copy.deepcopy(model.loglikes(point, as_dict=True)) for point in rows[names].to_numpy()]
    errors = np.array([sum(each.values()) for each, _ in exact]) + rows["chi2"].to_numpy() / 2
    largest, errors = abs(errors).max(), errors[:CHECKED_POINTS]
    print(f"  ln L: rms error {np.sqrt(np.mean(errors**2)):.3f}, largest {largest:.3f}")
    derived = [name for name in exact[0][1] if not name.startswith("chi2")]
    for name in derived:
        ratios = rows[name].to_numpy() / [each[name] for _, each in exact]
        print(f"  {name}: largest error {np.abs(ratios - 1).max():.4%}")
    values = rows[names + derived].to_numpy()[:CHECKED_POINTS]
    shifts = np.average(values, axis=0, weights=np.exp(errors)) - values.mean(axis=0)
    print(f"  Reweighting moves no mean by over {abs(shifts / values.std(0)).max():.3f} sigma")


def measure(info, arguments, scratch, truth=()):
    seconds, samples = chain(info, scratch, arguments.job, truth)
    step = step_time(info, scratch, arguments.release)
    print(f"  That is {seconds / step:.0f} exact steps of {step:.2f} s.")
    against_camb(info, samples)
    model = run(info | {"debug": logging.WARNING}, resume=True, test=True)[1].model
    table = samples.data[[*model.parameterization.sampled_params()]]
    inside = [model.theory[EMULATOR].covers(point) for point in table.to_dict("records")]
    print(f"  Weight outside the region: {1 - np.average(inside, weights=samples['weight']):.3%}")
    points, start = table.to_numpy()[:3000], time.process_time()
    for point in points:
        model.logposterior(point, cached=False)
    print(f"  One logposterior: {(time.process_time() - start) / len(points) * 1e3:.2f} ms")


def one(arguments, scratch):
    measure(example(arguments.folder), arguments, scratch)
    info = example(arguments.folder, estimator="sample")
    chain(info, scratch, "again")


def weak(arguments, scratch):
    """Fit NGC z3 with the default cuts and priors, which leave a wide and curved posterior."""
    info, options = example(arguments.folder), {"path": str(arguments.folder.resolve())}
    info["likelihood"] = {"cobaya_shrinkage.BossNgcZ3": options | {"power_spectrum": "boltzmann"}}
    measure(info, arguments, scratch)


def four(arguments, scratch):
    measure(example(arguments.folder, "boss_joint"), arguments, scratch)


def dark_energy(arguments, scratch):
    info = example(arguments.folder)
    for name, low, high, centre in (("w", -3, 1, -1), ("wa", -3, 2, 0), ("mnu", 0, 1, 0.1)):
        ref = {"dist": "norm", "loc": centre, "scale": 0.02}
        info["params"][name] = {"prior": {"min": low, "max": high}, "ref": ref, "proposal": 0.1}
    info["prior"] = {"early": "lambda w, wa: 0 if w + wa < 0 else -np.inf"}
    info["theory"][EMULATOR]["extra_args"]["dark_energy_model"] = "ppf"
    measure(info, arguments, scratch)


def far_start(arguments, scratch):
    info = example(arguments.folder)
    for name, centre in {"logA": 3.9, "H0": 79, "omch2": 0.19}.items():
        info["params"][name]["ref"]["loc"] = centre
    measure(info, arguments, scratch)


def far_data(arguments, scratch):
    """Fit the model's own prediction for `FAR`, starting from the YAML's `ref`."""
    model = get_model(with_camb(example(arguments.folder, prior_basis="standard")))
    point, like = FAR | {"b": 2.0, "b2": 0.0, "bs": 0.0}, model.likelihood[NAME]
    data = write_mock_mean(arguments.folder, scratch)
    table, kept = np.loadtxt(data), like.measurement.bins.k
    inside = (table[:, 0] >= kept.min()) & (table[:, 0] <= kept.max())
    table[inside, 1:3] = like.prediction(point)[0].reshape(2, -1).T
    np.savetxt(data, table, header="k P0 P2 n_modes")
    truth = FAR | model.loglikes(point, as_dict=True)[1]
    measure(example(arguments.folder, data=data, shot_noise=3676), arguments, scratch, truth)


def mock_mean(arguments, scratch):
    data, basis = write_mock_mean(arguments.folder, scratch), arguments.job.removeprefix("mean-")
    info = example(
        arguments.folder, data=data, shot_noise=3676, prior_basis=basis, allow=["mock_mean"]
    )
    info["params"]["ombh2"]["prior"]["loc"] = 0.048206 * 0.6777**2
    info["params"]["ns"]["prior"]["loc"] = 0.9611
    info["params"]["mnu"], info["theory"][EMULATOR]["extra_args"] = 0, {}
    chain(info, scratch, arguments.job, MOCKS)


JOBS = {
    "one": one,
    "weak": weak,
    "four": four,
    "dark-energy": dark_energy,
    "far-start": far_start,
    "far-data": far_data,
    "mean-physical": mock_mean,
    "mean-standard": mock_mean,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("--release", type=Path, help="a copy of the package that sets the unit")
    parser.add_argument("--keep", type=Path, help="a new folder for the chains and their logs")
    arguments = parser.parse_args()
    if arguments.keep:
        arguments.keep.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as temporary:
        JOBS[arguments.job](arguments, (arguments.keep or Path(temporary)).resolve())
