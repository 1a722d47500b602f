"""The one-loop model on BOSS NGC z1: bias on the mocks' mean, few mocks, and CLASS.

python benchmarks/cosmology.py BOSS_FOLDER {mean,few,class}
"""

import argparse
import logging
import tempfile
import time
from pathlib import Path

import numpy as np
from cobaya.model import get_model
from cobaya.run import run

NAME = "cobaya_shrinkage.BossNgcZ1"
TO_A_FIFTH = {"kmin": 0.02, "kmax": 0.2}


def boss(folder, **options):
    return {"likelihood": {NAME: {"path": str(folder), **options}}, "debug": logging.WARNING}


def write_mock_mean(folder, scratch):
    """Write the mean of the 2048 mocks as a measurement, and return its path."""
    options = {"model": "kaiser", "estimator": "sample", "kmin": 0, "kmax": 0.4}
    measurement = get_model(boss(folder, **options)).likelihood[NAME].measurement
    bins, path = measurement.bins, Path(scratch, "mock_mean.txt")
    columns = [bins.k[:40], *measurement.mocks.mean(axis=0).reshape(2, 40), bins.n_modes[:40]]
    np.savetxt(path, np.transpose(columns), header="k P0 P2 n_modes")
    return str(path)


def chain(info, names, **sampler):
    start = time.perf_counter()
    mcmc = run(info | {"sampler": {"mcmc": {"seed": 1, **sampler}}})[1]
    samples = mcmc.samples(skip_samples=0.3)
    for name in names:
        mean = np.average(samples[name], weights=samples["weight"])
        error = np.sqrt(np.average((samples[name] - mean) ** 2, weights=samples["weight"]))
        print(f"  {name} = {mean:.4f} ± {error:.4f}")
    seconds = time.perf_counter() - start
    print(f"  R-1 = {mcmc.Rminus1_last:.3f}, {mcmc.n()} samples, {seconds:.0f} s")
    return samples


def on_the_mean(folder, scratch):
    data = write_mock_mean(folder, scratch)
    for label, options in (
        ("kaiser, k < 0.1", {"model": "kaiser"}),
        ("one_loop, k < 0.1", {}),
        ("one_loop, k < 0.2", TO_A_FIFTH),
    ):
        print(f"{label}, on the mocks' mean (f = 0.723 is right for this spectrum):")
        chain(boss(folder, data=data, allow=["mock_mean"], **options), ["b", "f"])
    print("The defaults, on the data:")
    chain(boss(folder), ["b", "f"])


def few_mocks(folder, _):
    """Compare posteriors of f on one set of importance samples, so that no chain's noise enters."""
    reference = boss(folder, estimator="sample", likelihood_form="gaussian", **TO_A_FIFTH)
    wide = boss(
        folder, estimator="sample", likelihood_form="gaussian", covariance_scale=2, **TO_A_FIFTH
    )
    mcmc = {"seed": 1, "Rminus1_stop": 0, "max_samples": 40000}
    samples = run(wide | {"sampler": {"mcmc": mcmc}})[1].samples(skip_samples=0.1).data
    points = samples[["b", "f", "b2", "bs"]].to_dict("records")

    def posterior(info):
        like = get_model(info).likelihood[NAME]
        log_weights = np.array([like.logp(**point) for point in points]) + samples["chi2"] / 2
        weights = samples["weight"] * np.exp(log_weights - log_weights.max())
        mean = np.average(samples["f"], weights=weights)
        return mean, np.sqrt(np.average((samples["f"] - mean) ** 2, weights=weights))

    mean, width = posterior(reference)
    sets = np.array(
        [posterior(boss(folder, n_mocks=30, mock_set=i, **TO_A_FIFTH)) for i in range(10)]
    )
    shifts, ratios = np.abs(sets[:, 0] - mean) / width, sets[:, 1] / width
    print(f"2048 mocks: f = {mean:.3f} ± {width:.3f}. Ten sets of 30 mocks, at d = 36:")
    print(f"  shift: median {np.median(shifts):.2f} sigma, largest {shifts.max():.2f}")
    print(f"  width ratio: least, median and most {np.percentile(ratios, [0, 50, 100]).round(3)}")


def class_against_camb(folder, _):
    for mnu in (0.0, 0.3):
        camb = {"H0": 70, "ombh2": 0.0223, "omch2": 0.11, "ns": 0.96, "As": 2.1e-9, "mnu": mnu}
        classy = {"H0": 70, "omega_b": 0.0223, "omega_cdm": 0.11, "n_s": 0.96, "A_s": 2.1e-9}
        massive = {"extra_args": {"N_ncdm": 1, "N_ur": 2.0308, "m_ncdm": mnu}} if mnu else None
        for model in ("kaiser", "one_loop"):
            info = boss(
                folder, model=model, estimator="sample", power_spectrum="boltzmann", **TO_A_FIFTH
            )
            point = {"b": 2.0} | ({"b2": 0.5, "bs": -0.5} if model == "one_loop" else {})
            first, second = (
                get_model(info | {"theory": theory, "params": params})
                .likelihood[NAME]
                .prediction(point)[0]
                for theory, params in (({"camb": None}, camb), ({"classy": massive}, classy))
            )
            print(
                f"{model}, mnu = {mnu}: largest difference {np.max(np.abs(second / first - 1)):.2%}"
            )


JOBS = {
    "mean": on_the_mean,
    "few": few_mocks,
    "class": class_against_camb,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("job", choices=JOBS)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        JOBS[arguments.job](arguments.folder, temporary)
