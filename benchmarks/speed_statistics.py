"""The part of the speed benchmark on each statistic, through each interface."""

import logging
import sys
from functools import partial
from itertools import combinations_with_replacement
from pathlib import Path

import numpy as np
from cobaya.model import get_model
from timing import best_times, header, process, row

from cobaya_shrinkage import CorrelationBins, DataVector, MultipoleBins, TriangleBins, estimate

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from spectra import lognormal_survey, three_by_two

COMMAND = Path(sys.executable).with_name("cobaya-shrinkage")


def _drawn(bins, mean, n):
    """Return Gaussian mocks around `mean` whose covariance is the statistic's own."""
    rng = np.random.default_rng(0)
    root = np.linalg.cholesky(bins.physical(mean * rng.normal(1, 0.05, (24, len(bins)))).total())
    return mean + rng.standard_normal((n, len(bins))) @ root.T


def _multipoles(kind, low, high, n, scale):
    x = np.linspace(low, high, 20 * scale)
    bins = kind(np.tile(x, 3), np.repeat([0, 2, 4], x.size))
    return _drawn(bins, 1 / bins.x / (1 + bins.ell), n), bins, {"x": bins.x, "segment": bins.ell}


def _bispectrum(n, scale):
    shells = combinations_with_replacement(range(1, 8 if scale == 1 else 19), 3)
    bins = TriangleBins([0.005 + np.array(k) / 100 for k in shells if k[2] <= k[0] + k[1]])
    return _drawn(bins, 1 / bins.x**2, n), bins, {"triangles": bins.triangles}


def _angular(n, scale):
    mocks, bins, _ = three_by_two(n, 3, *((2, 2, 10) if scale == 1 else (5, 5, 22)))
    return mocks, bins, {"x": bins.x, "first": bins.first, "second": bins.second}


def _correlations(n, scale):
    mocks, bins = lognormal_survey(n, 2, *((1, 2, 7, 96) if scale == 1 else (5, 4, 20, 320)))
    return mocks, bins, {name: bins[name] for name in ("x", "kind", "first", "second")}


MAKERS = {
    "power_multipoles": partial(_multipoles, MultipoleBins, 0.02, 0.3),
    "correlation_multipoles": partial(_multipoles, CorrelationBins, 25, 200),
    "bispectrum": _bispectrum,
    "angular_spectra": _angular,
    "angular_correlations": _correlations,
}


def _start_up(options, mean):
    class Amplitude(DataVector):
        def model_vector(self, b):
            return b * mean

    params = {"b": {"prior": {"min": 0, "max": 2}, "ref": [1, 0.01]}}
    likelihood = {"ours": {"external": Amplitude, **options}}
    return get_model({"likelihood": likelihood, "params": params, "debug": logging.ERROR})


def statistics(_, scratch):
    header("Statistic", "n", "d", "Python, s", "YAML start-up, s", "Command, s", "Its MB")
    file = str(scratch / "statistic.npz")
    for statistic, make in MAKERS.items():
        for n, scale in ((24, 1), (240, 1), (24, 10)):
            mocks, bins, arrays = make(n + 1, scale)
            np.savez(file, data=mocks[0], mocks=mocks[1:], **arrays)
            options = {"data": file, "mocks": file, "statistic": statistic}
            times = best_times(
                partial(estimate, mocks[1:], bins=bins),
                partial(_start_up, options, mocks.mean(axis=0)),
                rounds=1,
            )
            flags = ["--statistic", statistic, "-fo", "out.npz"]
            row(
                statistic,
                n,
                len(bins),
                *times,
                *process(COMMAND, "estimate", file, *flags, cwd=scratch),
            )
