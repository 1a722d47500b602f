"""The real sets of mocks that the tests and the benchmarks measure, with their cuts and bins."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from cobaya_shrinkage import (
    AngularBins,
    AngularCorrelationBins,
    Bins,
    CorrelationBins,
    JointBins,
    MultipoleBins,
    TriangleBins,
)
from cobaya_shrinkage.commands.shared.run import open_run
from cobaya_shrinkage.estimators.method import Method
from cobaya_shrinkage.estimators.resampling import as_mocks

# This mock is broken in the release's post-reconstruction files, and a near-copy in the others.
BROKEN = {"pk_before_recon": [595], "xi_recon": [595], "pk_with_outliers": [595, 420]}


@dataclass(frozen=True)
class Sample:
    """Mocks with their bins; their covariance and their parameters' derivatives, where known."""

    mocks: np.ndarray
    bins: Bins
    truth: np.ndarray | None = None
    derivatives: np.ndarray | None = None

    def generic(self):
        return Sample(
            self.mocks, Bins(self.bins.x, self.bins.segment), self.truth, self.derivatives
        )


def load(data, name, low=0.0, high=np.inf, ell=np.inf):
    saved = np.load(data / "mock_sets" / f"{name}.npz")
    x, segment, mocks = saved["x"], saved["segment"], saved["mocks"].astype(float)
    if name in BROKEN:
        mocks = mocks[~np.isin(saved["ids"], BROKEN[name])]
    if "triangles" in saved:
        bins = TriangleBins(saved["triangles"], segment)
    elif name == "cmb_b_modes":
        bins = AngularBins(x, saved["first"], saved["second"])
    elif name == "gamma_t_jackknife":
        bins = AngularCorrelationBins(x, ["gamma_t"] * len(x), saved["first"], saved["second"])
        mocks = as_mocks(mocks, Method("sample", resampling="jackknife"))
    elif name.startswith("xi"):
        bins = CorrelationBins(x, segment)
    elif "pk" in name and name != "pk_box":
        noise = float(saved["shot_noise"]) if "shot_noise" in saved else None
        bins = MultipoleBins(x, segment, saved.get("n_modes"), noise)
    else:
        bins = Bins(x, segment)
    kept = np.flatnonzero(bins.within(low, high) & (segment <= ell))
    return Sample(mocks[:, kept], bins.take(kept))


def suite(data, name):
    """Return the fiducial mocks of a suite of simulations, with the whole suite's derivatives."""
    saved = np.load(data / "suites" / f"{name}.npz")
    mocks = saved["mocks"] if "mocks" in saved else saved["simulations"][0]
    bins = Bins(saved["x"], saved["segment"])
    return Sample(mocks.astype(float), bins, derivatives=saved["derivatives"])


def survey(data, name, n=4000):
    """Return Gaussian mocks of a survey's published covariance."""
    saved = np.load(data / "surveys" / f"{name}.npz")
    truth = saved["covariance"]
    noise = np.random.default_rng(0).normal(size=(n, len(truth))) @ np.linalg.cholesky(truth).T
    bins = AngularCorrelationBins(*(saved[key] for key in ("theta", "kind", "first", "second")))
    return Sample(saved["mean"] + noise, bins, truth, saved["derivatives"])


def joined(**parts):
    mocks = np.hstack([part.mocks for part in parts.values()])
    return Sample(mocks, JointBins({name: part.bins for name, part in parts.items()}))


@cache
def boss_likelihood(data, ells=(0, 2), kmax=0.1, model="kaiser"):
    options = {"path": str(data / "boss"), "ells": list(ells), "kmax": kmax, "model": model}
    options |= {"estimator": "sample", "likelihood_form": "gaussian"}
    return open_run({"likelihood": {"cobaya_shrinkage.BossNgcZ1": options}})


def boss(data, ells=(0, 2), kmax=0.1):
    measurement = boss_likelihood(data, ells, kmax).likelihoods[0].measurement
    return Sample(measurement.mocks, measurement.bins)


def power_and_bispectrum(data, power="pk_unwindowed", bispectrum="bispectrum"):
    return joined(pk=load(data, power, high=0.15), bk=load(data, bispectrum, ell=0))


def power_and_correlation(data):
    return joined(
        pk=load(data, "pk_before_recon", 0.02, 0.2, 2), xi=load(data, "xi_recon", 50, 150)
    )


# The priors were set on the first half of the mocks of these sets.
SEEN = {
    "BOSS NGC z1, ℓ ≤ 2, k < 0.1": boss,
    "pk_before_recon, ℓ ≤ 2, 0.02 < k < 0.2": lambda d: load(d, "pk_before_recon", 0.02, 0.2, 2),
    "pk_box, as `Bins`": lambda d: load(d, "pk_box"),
    "pk_box, shuffled": lambda d: Sample(
        np.random.default_rng(0).permutation((box := load(d, "pk_box")).mocks), box.bins
    ),
    "pk_box from mock 101 on": lambda d: Sample((box := load(d, "pk_box")).mocks[100:], box.bins),
    "xi_multipoles, 25 < s < 150": lambda d: load(d, "xi_multipoles", 25, 150),
    "xi_recon, 50 < s < 150": lambda d: load(d, "xi_recon", 50, 150),
    "bispectrum, ℓ = 0": lambda d: load(d, "bispectrum", ell=0),
    "bispectrum, ℓ ≤ 4": lambda d: load(d, "bispectrum"),
    "pk_unwindowed, k < 0.15, with the bispectrum's ℓ = 0": power_and_bispectrum,
    "pk_before_recon with xi_recon": power_and_correlation,
    "peak_counts": lambda d: load(d, "peak_counts"),
    "pk_with_outliers, ℓ ≤ 2, 0.02 < k < 0.2": lambda d: load(d, "pk_with_outliers", 0.02, 0.2, 2),
    "approximate_pk, k < 0.15, with approximate_bk": lambda d: power_and_bispectrum(
        d, "approximate_pk", "approximate_bk"
    ),
}
# These were put aside whole.
UNSEEN = {
    "xi_monopole, s > 20": lambda d: load(d, "xi_monopole", 20),
    "approximate_bk": lambda d: load(d, "approximate_bk"),
    "lensing_power": lambda d: load(d, "lensing_power"),
}
