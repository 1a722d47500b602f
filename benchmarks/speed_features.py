"""The part of the speed benchmark on suites, validate, approximate mocks, templates and check."""

import logging
import sys
from functools import partial
from pathlib import Path

import numpy as np
from cobaya.model import get_model
from cobaya.yaml import yaml_dump_file
from timing import best_times, header, process, row

from cobaya_shrinkage import Bins, SimulatedModel, check, estimate, validate

COMMAND = Path(sys.executable).with_name("cobaya-shrinkage")


def _start_up(info):
    return get_model(info | {"debug": logging.ERROR})


def _run(name, **options):
    return {"likelihood": {f"cobaya_shrinkage.{name}": options}}


def _suite(scratch, rng, count, d):
    points = rng.random((count, 3))
    mean = 100 + np.sin(2 * points) @ rng.normal(0, 5, (3, d))
    given = {"simulations": (mean + rng.normal(size=mean.shape))[:, None], "parameters": points}
    mocks, file = 100 + rng.normal(size=(40, d)), str(scratch / "suite.npz")
    np.savez(file, **given, parameter_names=[*"abc"])
    np.savez(own := str(scratch / "own.npz"), mocks=mocks, data=mean[0])
    return (
        lambda: SimulatedModel(*given.values(), "abc", mocks=mocks).forecast(),
        _run("DataVector", simulations=file, data=own, mocks=own),
        ["forecast", file, "--mocks", own],
    )


def _validate(scratch, rng, n, d):
    mocks, file = 100 + rng.normal(size=(n, d)), str(scratch / "own.npz")
    np.savez(file, mocks=mocks, x=np.arange(1, d + 1), covariance=np.eye(d))
    work = partial(validate, mocks, np.eye(d), bins=Bins(np.arange(1, d + 1)), jobs=1)
    return work, None, ["validate", file, "--covariance", file, "-fo", "report", "-j", 1]


def _approximate(scratch, rng, n, d):
    files = [str(scratch / name) for name in ("few.npy", "many.npy")]
    few, many = (100 + rng.normal(size=(count, d)) for count in (24, n))
    np.save(files[0], few), np.save(files[1], many)
    words = ["estimate", files[0], "--approximate-mocks", files[1], "-fo", "out.npz"]
    return partial(estimate, few, approximate_mocks=many), None, words


def _demo(scratch, _, n, kmax, command="check", **options):
    info = _run("Demo", n_mocks=n, kmax=kmax, **options)
    yaml_dump_file(str(scratch / "run.yaml"), info, error_if_exists=False)
    words = [command, "run.yaml", "-j", 1, "-fo", "report" if command == "check" else "fit.png"]
    return partial(check, info, jobs=1) if command == "check" else None, info, words


FEATURES = {
    "A suite and its forecast: points, d": (_suite, (60, 25), (600, 250)),
    "`validate` on a matrix: n, d": (_validate, (30, 60), (300, 600)),
    "`approximate_mocks`: their number, d": (_approximate, (200, 50), (2000, 500)),
    "`check` on `Demo`: n, kmax": (_demo, (30, 0.1), (300, 0.24)),
    "`fit` of a ShapeFit template, cached: n, kmax": (
        partial(_demo, command="fit", model="one_loop", template="shapefit"),
        (30, 0.1),
        (300, 0.24),
    ),
}


def features(_, scratch):
    header("Work", "Size", "Python, s", "YAML start-up, s", "Command, s", "Its MB")
    for name, (make, *sizes) in FEATURES.items():
        for size in sizes:
            work, info, words = make(scratch, np.random.default_rng(29), *size)
            jobs = work, info and partial(_start_up, info)
            times = [best_times(job, rounds=2)[0] if job else "" for job in jobs]
            row(name, size, *times, *process(COMMAND, *words, cwd=scratch))
