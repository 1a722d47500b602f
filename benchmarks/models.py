"""ShapeFit, the noise priors and the start-up fit, on BOSS NGC z1. Times are CPU times.

Usage: python benchmarks/models.py BOSS_FOLDER [SECTION ...]
"""

import logging
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import camb
import numpy as np
from cobaya.log import LoggedError
from cobaya.model import get_model
from cobaya.run import run
from cobaya.yaml import yaml_load_file
from scipy.interpolate import CubicSpline
from scipy.optimize import least_squares

import cobaya_shrinkage
from cobaya_shrinkage.models import eisenstein_hu
from cobaya_shrinkage.models.cosmology import Distances

NAME, Z = "cobaya_shrinkage.BossNgcZ1", 0.38
TO_A_FIFTH = {"kmin": 0.02, "kmax": 0.2}
EXAMPLE = yaml_load_file(str(Path(__file__).parents[1] / "yaml" / "boss_shapefit.yaml"))
SHAPEFIT = EXAMPLE["likelihood"][NAME]
REFERENCE = {"estimator": "sample", "likelihood_form": "gaussian"}
REPORTED = ["qiso", "qap", "dm", "fsigma8"]
PATCHY = {"H0": 67.77, "Om0": 0.307115, "Ob0": 0.048206, "ns": 0.9611, "sigma8": 0.8288}


def boss(folder, **options):
    likelihood = {NAME: {"path": str(folder), **options}}
    return {"likelihood": likelihood, "params": {"fsigma8": None}, "debug": logging.ERROR}


def likelihood(folder, **options):
    return get_model(boss(folder, **options)).likelihood[NAME]


def chain(info, **mcmc):
    """Return the samples of a chain after its burn-in."""
    start = time.process_time()
    sampler = run(info | {"sampler": {"mcmc": {"seed": 1, **mcmc}}})[1]
    print(f"  R-1 = {sampler.Rminus1_last:.3f} after {time.process_time() - start:.0f} s")
    return sampler.samples(skip_samples=0.3).data


def moments(values, weights):
    mean = np.average(values, axis=0, weights=weights)
    return mean, np.sqrt(np.average((values - mean) ** 2, axis=0, weights=weights))


def report(samples, truth):
    for name, true in truth.items():
        mean, error = moments(samples[name], samples["weight"])
        pull = "" if true is None else f", true {true:.4f}: {(mean - true) / error:+.2f}σ"
        print(f"  {name} = {mean:.4f} ± {error:.4f}{pull}")


def mock_mean(folder, scratch, dilation=1.0):
    """Write the mocks' mean as a measurement, as it would be with distances `dilation` larger."""
    wide = likelihood(folder, model="kaiser", kmin=0, kmax=0.4, **REFERENCE).measurement
    k, mean = wide.bins.k[:40], wide.mocks.mean(axis=0).reshape(2, 40)
    poles = CubicSpline(k, k * mean, axis=1)(k / dilation) / (k / dilation) / dilation**3
    columns = [k, *poles, wide.bins.n_modes[:40], np.full(40, wide.bins.shot_noise)]
    path = Path(scratch, f"mean_{dilation}.txt")
    np.savetxt(path, np.transpose(columns), header="k P0 P2 n_modes shot_noise")
    return str(path)


def solved(**cosmology):
    """Return CAMB's results, r_d in Mpc/h, and the spectrum of baryons and dark matter."""
    results = camb.get_results(
        camb.set_params(redshifts=[Z, 0], kmax=10, WantCls=False, **cosmology)
    )
    power = results.get_matter_power_interpolator(False, "delta_nonu", "delta_nonu", extrap_kmax=50)
    return (
        results,
        results.get_derived_params()["rdrag"] * cosmology["H0"] / 100,
        partial(power.P, Z),
    )


def massless(c):
    h2 = (c["H0"] / 100) ** 2
    return solved(
        H0=c["H0"], ns=c["ns"], ombh2=c["Ob0"] * h2, omch2=(c["Om0"] - c["Ob0"]) * h2, mnu=0
    )


def tilt(k, dm):
    return np.exp(dm / 0.6 * np.tanh(0.6 * np.log(k / 0.03)))


def eisenstein_hu_horizon(*_):
    """Print the r_d that its wiggles stand for, from a fit to CAMB at its own cosmology."""
    _, horizon, power = massless(eisenstein_hu.PLANCK_2015)
    k = np.arange(0.02, 0.2, 0.002)

    def residuals(x):
        ratio = x[1] * eisenstein_hu.linear_power(k / x[0], Z) * tilt(k, x[2]) / power(k)
        return (np.log(ratio) + x[3] * k**2) * k * np.exp(-((6 * k) ** 2) / 2)

    effective = horizon * least_squares(residuals, [1, 1, 0, 0]).x[0]
    print(f"Eisenstein & Hu stands for r_d = {effective:.1f} Mpc/h; CAMB has {horizon:.1f}.")


def truth(template_horizon):
    """Return the mocks' q_iso, q_ap and fσ8, against a template and Ωm = 0.31."""
    results, horizon, _ = massless(PATCHY)
    fsigma8 = results.get_fsigma8()[0] * PATCHY["sigma8"] / results.get_sigma8_0()
    true, assumed = Distances.flat(PATCHY["Om0"], Z), Distances.flat(0.31, Z)
    along, across = assumed.hubble / true.hubble, true.transverse / assumed.transverse
    qiso = (along * across**2) ** (1 / 3) * template_horizon / horizon
    return {"qiso": qiso, "qap": along / across, "dm": None, "fsigma8": fsigma8}


def on_the_mean(folder, scratch):
    own = solved(**cobaya_shrinkage.BossNgcZ1._fiducial_cosmology)[1]
    for changes, dilation in (({}, 1.0), ({}, 1.04), ({"prior_basis": "physical"}, 1.0)):
        true = truth(dilation * own)
        print(f"ShapeFit on the mocks' mean dilated by {dilation}, {changes or 'as shipped'}:")
        info = boss(
            folder,
            **SHAPEFIT | changes,
            data=mock_mean(folder, scratch, dilation),
            allow=["mock_mean"],
        )
        report(chain(info, Rminus1_stop=0.02), true)
        best = cobaya_shrinkage.fit(info).values
        print("  best fit:", ", ".join(f"{n} = {best[n]:.4f}" for n in ("qiso", "qap", "dm", "f")))


def on_the_data(folder, _):
    """Run the example; then check its tables, and reweight it to ten sets of 24 mocks."""
    print("ShapeFit on the data:")
    samples = chain(boss(folder, **SHAPEFIT))
    report(samples, dict.fromkeys([*REPORTED, "f"]))
    like = likelihood(folder, **SHAPEFIT)
    samples = samples[:: max(len(samples) // 5000, 1)]
    points = samples[list(like.predictor.parameters)].to_dict("records")

    errors, template = [], like.predictor.source._cosmology.power
    for p in points[:: len(points) // 30]:

        def power(k, dm=p["dm"]):
            return template(k) * tilt(k, dm)

        along, across = p["qiso"] * p["qap"] ** (2 / 3), p["qiso"] / p["qap"] ** (1 / 3)
        weights, basis = like.predictor.expand(p)
        galaxies = like.predictor.galaxies
        direct = galaxies.convolve(galaxies.multipoles(power, along, across, p["f"]))
        errors.append(like.density(weights, basis) - like.density(weights, direct))
    rms, most = np.sqrt(np.mean(np.square(errors))), np.abs(errors).max()
    print(f"  ln L against direct calls at {len(errors)} points: rms {rms:.3f}, most {most:.3f}")

    predictions = [like.predictor.expand(point) for point in points]

    def posterior(**options):
        density = likelihood(folder, **SHAPEFIT, **options).density
        change = np.array([density(*at) for at in predictions]) + samples["chi2"].to_numpy() / 2
        weights = samples["weight"].to_numpy() * np.exp(change - change.max())
        size = weights.sum() ** 2 / (weights @ weights)
        return *moments(samples[REPORTED].to_numpy(), weights), np.full(len(REPORTED), size)

    mean, width, _ = posterior(**REFERENCE)
    means, widths, sizes = np.swapaxes([posterior(n_mocks=24, mock_set=i) for i in range(10)], 0, 1)
    print(f"24 mocks against 2048, medians over ten sets, for {REPORTED}:")
    print("  shift in σ:", np.median(np.abs(means - mean) / width, axis=0).round(3))
    print("  change of width:", np.median(np.abs(widths / width - 1), axis=0).round(3))
    print(f"  least effective sample size: {sizes.min():.0f}")


def own_files(scratch, measurement, data, mocks, k_unit=1.0, **options):
    """Return the input for other numbers on the BOSS bins, with no window."""
    half = len(data) // 2
    table = [measurement.bins.k[:half] * k_unit, data[:half], data[half:]]
    np.savetxt(Path(scratch, "data.txt"), np.transpose(table), header="k P0 P2")
    np.save(Path(scratch, "mocks.npy"), mocks)
    files = {"path": scratch, "data": "data.txt", "mocks": "mocks.npy", "z": Z, "kmax": 0.2}
    files["one_mock_per"] = "row"
    return {
        "likelihood": {"cobaya_shrinkage.Multipoles": files | options},
        "debug": logging.CRITICAL,
    }


def quasars(folder, scratch):
    """Give the BOSS bins the Gaussian scatter of a shot noise of 47,000, in 30 times the volume."""
    wide = likelihood(folder, **REFERENCE, **TO_A_FIFTH).measurement
    mean, noise = wide.mocks.mean(axis=0), 47000
    growth = (np.tile(mean[:18], 2) + noise) / (np.tile(mean[:18], 2) + wide.bins.shot_noise)
    mocks = mean + (wide.mocks - mean) * growth / 30**0.5
    model = get_model(
        own_files(scratch, wide, mean, mocks, allow=["misfit", "mock_mean"], **REFERENCE)
    )
    (like,) = model.likelihood.values()
    vector, _, _, constant, _ = like.prediction({"b": 2, "f": 0.75, "b2": 0, "bs": 0})
    print(f"Shot noise fitted to the scatter: {like.priors['sn0'].scale:g}")
    for label, options in (("stated", {"shot_noise": noise}), ("fitted", {})):
        without, shifted = (
            cobaya_shrinkage.fit(
                own_files(scratch, wide, vector + sn0 * constant, mocks, **options)
            )
            for sn0 in (0, noise / 5)
        )
        moves = {n: (shifted.values[n] - without.values[n]) / shifted.errors[n] for n in "bf"}
        print(f"  {label}: sn0 of a fifth moves b by {moves['b']:.2f}σ, f by {moves['f']:.2f}σ")


def stops(info):
    try:
        get_model(info)
    except LoggedError as error:
        if "allow: [misfit]" not in str(error):
            return None
        return str(error).split(". ")[0]
    return ""


def misfits(folder, scratch):
    like = likelihood(folder, **TO_A_FIFTH)
    start = time.process_time()
    like.check_fit()
    print(f"The start-up fit takes {time.process_time() - start:.3f} s.")
    wide, h = like.measurement, 0.6774
    data, scatter = wide.data, wide.mocks - wide.mocks.mean(axis=0)
    interleaved = scatter.reshape(-1, 2, 18).transpose(0, 2, 1).reshape(-1, 36)
    faults = {
        "k in 1/Mpc, P in Mpc³": (data / h**3, wide.mocks / h**3, h),
        "P in Mpc³": (data / h**3, wide.mocks / h**3),
        "an interleaved covariance": (data, wide.mocks.mean(axis=0) + interleaved),
        "a covariance 24 times too small": (data, wide.mocks.mean(axis=0) + scatter / 24**0.5),
    }
    for label, numbers in faults.items():
        for n_mocks in (24, None):
            found = stops(own_files(scratch, wide, *numbers, n_mocks=n_mocks))
            print(f"  {label}, {n_mocks or 2048} mocks: {found or 'runs'}")
    print("False stops, with a held-out mock as the data:")
    sets = [("sample", 37), ("sample", 41), ("empirical_bayes", 8), ("empirical_bayes", 24)]
    sets += [
        ("nercome", 12),
        ("covariance_shrinkage", 12),
        ("precision_shrinkage", 42),
        ("qis", 36),
    ]
    for name, n in sets:
        options = {"estimator": name, "likelihood_form": "sellentin_heavens"}
        found = [
            stops(
                own_files(
                    scratch, wide, wide.mocks[-1 - i], wide.mocks[i * n : (i + 1) * n], **options
                )
            )
            for i in range(20)
        ]
        print(f"  {name}, {n} mocks: {sum(map(bool, found))} of {20 - found.count(None)}")


JOBS = on_the_data, on_the_mean, eisenstein_hu_horizon, quasars, misfits
SECTIONS = {job.__name__: job for job in JOBS}

if __name__ == "__main__":
    for section in sys.argv[2:] or SECTIONS:
        with tempfile.TemporaryDirectory() as temporary:
            SECTIONS[section](Path(sys.argv[1]).resolve(), temporary)
