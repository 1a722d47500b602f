"""The tables of benchmarks/accuracy.py on each statistic."""

import time
from dataclasses import dataclass, replace

import numpy as np
from accuracy_scores import header, listed, row
from real_sets import SEEN, UNSEEN, Sample, load
from scores import (
    amplitude_and_slope,
    covered,
    covered_along_mode,
    median_root,
    sets_of,
    squared_loss,
    squared_true_loss,
    stops,
)
from spectra import lognormal_maps, lognormal_survey, three_by_two

from cobaya_shrinkage import AngularBins, Bins, CorrelationBins, MultipoleBins, TriangleBins
from cobaya_shrinkage.estimators.build import build
from cobaya_shrinkage.estimators.contract import Request


@dataclass(frozen=True)
class Scores:
    """Over sets: the median true loss, the coverage, and how often the stated worth is right."""

    loss: float
    coverage: np.ndarray
    holds: float
    seconds: float
    scatter: float
    along_mode: float
    stopped: float

    def worth(self, d):
        return float(f"{d + d * (d + 1) / max(self.loss, 1e-3) ** 2:.2g}")

    def cells(self):
        """Return the amplitude's and the slope's coverage at each level, under the t form."""
        return [listed(level) for level in self.coverage[0]]


def score(sample, n, count, directed=True, approximate=None):
    directions, d = amplitude_and_slope(sample.mocks, sample.bins), len(sample.bins)
    squares, coverages, holds, seconds, undirected = [], [], [], [], []
    for mocks, others in sets_of(sample.mocks, n, count):
        request = Request(mocks, sample.bins, None, directions if directed else None)
        start = time.process_time()
        fit = build("empirical_bayes", replace(request, approximate=approximate))
        seconds.append(time.process_time() - start)
        squares.append(squared_loss(fit, others, sample.truth))
        undirected.append([0, 0] if directed else [covered_along_mode(fit, others), stops(fit)])
        coverages.append(covered(fit, others, directions))
        low, high = fit.diagnostics["equivalent_n_mocks"]
        holds.append(squares[-1] > 0 and low <= d + d * (d + 1) / squares[-1] <= high)
    return Scores(
        *(median_root(squares), np.mean(coverages, axis=0), np.mean(holds), np.median(seconds)),
        np.std(coverages, axis=0, ddof=count > 1)[0, 0].mean(),
        *np.mean(undirected, axis=0),
    )


def _tables(samples, count, n_generic, n=24):
    """Print the losses, then the coverages; `samples` maps a name to its mocks and blind half."""
    header("Set", "d", "Loss", "Blind", "As `Bins`", "Worth", "Loss, n = 100", "Time (s)")
    lines, holds, gap = [], [], 0
    for name, (sample, blind) in samples.items():
        few, many = score(sample, n, count), score(sample, 100, count)
        undirected = score(sample, n, count, directed=False)
        generic = few if type(sample.bins) is Bins else score(sample.generic(), n, n_generic)
        unseen = few if blind is None else score(blind, n, count)
        losses = (f"{one.loss:.2f}" for one in (few, unseen, generic))
        d = len(sample.bins)
        row(name, d, *losses, f"{few.worth(d):.0f}", f"{many.loss:.2f}", f"{few.seconds:.2f}")
        lines.append(
            [
                name,
                *few.cells(),
                *many.cells(),
                f"{few.scatter:.0f}",
                f"{undirected.along_mode:.1f}",
                f"{100 * undirected.stopped:.0f}",
            ]
        )
        holds.append([few.holds, many.holds])
        gap = max(gap, *(np.ptp(one.coverage, axis=0).max() for one in (few, many)))
    header("Set", "68.3%", "95.4%", "68.3%, n = 100", "95.4%, n = 100", "Scatter", "Mode", "Stops")
    for line in lines:
        row(*line)
    print(f"\nThe Gaussian form differs by at most {gap:.1f} points.")
    print(f"The stated worth holds in {listed(100 * np.mean(holds, axis=0), 0)}% of sets, by n.")


def statistics(data, count):
    samples = {}
    for name, make in SEEN.items():
        sample = make(data)
        samples[name] = sample, replace(sample, mocks=np.array_split(sample.mocks, 2)[1])
    samples |= {f"{name} (unseen)": (make(data), None) for name, make in UNSEEN.items()}
    _tables(samples, count, count // 2)
    box = samples["pk_box, as `Bins`"][0]
    later = build("empirical_bayes", Request(box.mocks[100:], box.bins))
    rate = covered(later, box.mocks, amplitude_and_slope(box.mocks, box.bins))[0, 0, 0]
    loss = squared_true_loss(later, box.mocks) ** 0.5
    print(f"All of pk_box from mock 101 on, tested on all: loss {loss:.1f}, coverage {rate:.0f}%.")


def angular(data, count):
    # The targets were designed on other seeds: 0 and 1 of the maps, and 0 to 6 of the spectra.
    samples = {
        f"Lognormal maps, {fields} fields": Sample(*lognormal_maps(2000, seed, fields))
        for seed, fields in ((2, 4), (3, 5))
    }
    samples["Lognormal survey, ξ±, γt and w"] = Sample(*lognormal_survey(2000, 2))
    samples |= {f"cmb_b_modes, ℓ < {x}": load(data, "cmb_b_modes", high=x) for x in (300, 1000)}
    _tables({name: (sample, None) for name, sample in samples.items()}, count, count)
    header("Set", "d", "n", "Sets", "Loss", "68.3%", "95.4%", "Time (s)")
    wishart, regions = Sample(*three_by_two(2000, seed=7)), load(data, "gamma_t_jackknife")
    for name, one, n, sets in (
        ("Wishart 3×2pt", wishart, 50, count // 2),
        ("Wishart 3×2pt", wishart, 24, count // 2),
        ("Wishart 3×2pt", wishart, 100, count // 4),
        ("Wishart 3×2pt, as `Bins`", wishart.generic(), 50, 1),
        ("gamma_t_jackknife", regions, 24, count // 2),
        ("gamma_t_jackknife, as `Bins`", regions.generic(), 24, count // 2),
    ):
        found = score(one, n, sets)
        row(
            name,
            len(one.bins),
            n,
            sets,
            f"{found.loss:.2f}",
            *found.cells(),
            f"{found.seconds:.1f}",
        )


def wrong(data, count):
    header("Set", "Called", "Loss over that of `Bins`", "68.3%", "68.3% as `Bins`")
    kinds = {
        "power_multipoles": lambda b: MultipoleBins(b.x / b.x.max() / 5, b.segment),
        "correlation_multipoles": lambda b: CorrelationBins(150 * b.x / b.x.max(), b.segment),
        "bispectrum": lambda b: TriangleBins(
            np.repeat(b.x[:, None], 3, 1) / b.x.max() / 10, b.segment
        ),
        "angular_spectra": lambda b: AngularBins(1e3 * b.x / b.x.max(), b.segment, b.segment),
    }
    for name in ("pk_before_recon, ℓ ≤ 2, 0.02 < k < 0.2", "xi_recon, 50 < s < 150"):
        sample = SEEN[name](data)
        generic = score(sample.generic(), 24, count)
        for kind, make in kinds.items():
            if kind != sample.bins.statistic:
                found = score(replace(sample, bins=make(sample.bins)), 24, count)
                row(
                    name,
                    kind,
                    f"{found.loss / generic.loss:.2f}",
                    found.cells()[0],
                    generic.cells()[0],
                )
