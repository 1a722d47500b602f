"""The covariance of ξ±, γt and w: against the plain integral, and on mocks of known truth."""

from itertools import combinations_with_replacement, product

import numpy as np
import pytest
from real_sets import survey
from scipy import linalg, special
from scores import covered_each_way, squared_true_loss
from spectra import lognormal_survey

from cobaya_shrinkage import AngularCorrelationBins, Bins, JointBins, estimate
from cobaya_shrinkage.statistics.angular_correlation import AngularCorrelationCovariance
from cobaya_shrinkage.statistics.physical import NoTargetError

ORDERS = {"xi_plus": 0, "xi_minus": 4, "gamma_t": 2, "w": 0}
EDGES = np.geomspace(4, 200, 7)
# Two lenses and two sources, with their noise, in a survey of half a steradian.
NOISE, AREA = np.array([1e-6, 3e-6, 4e-9, 5e-9]), 0.5
ANYWAY = {"allow": "unknown_directions"}


def spectra(ell):
    """Return the (fields, fields, ℓ) signal of three shells, none of the target's usual shape."""
    shells = [ell / (1 + ell / turn) ** 2.3 for turn in (15, 22, 30)]
    kernels = np.array([[1, 0, 0], [0.1, 0.7, 0], [0.012, 0.004, 0], [0.016, 0.012, 0.008]])
    return 3e-5 * np.einsum("as,bs,sl->abl", kernels, kernels, shells)


@pytest.fixture(scope="module")
def known():
    """Return the bins, the mean and the covariance, from the formula of Joachimi et al. (2008)."""
    pairs = [
        (k, *p) for k in ("xi_plus", "xi_minus") for p in combinations_with_replacement((2, 3), 2)
    ]
    pairs += [("gamma_t", *p) for p in product((0, 1), (2, 3))] + [("w", 0, 0), ("w", 1, 1)]
    columns = [(*pair, place) for pair in pairs for place in range(6)]
    ell = np.r_[np.arange(0.5, 3000), np.arange(3005, 30000, 10)]
    measure, radians = ell * np.gradient(ell) / (2 * np.pi), EDGES * np.pi / 10800
    nodes, gauss = special.roots_legendre(60)
    bessel = {}
    for order, place in product((0, 2, 4), range(6)):
        theta = radians[place] + np.diff(radians)[place] * (nodes + 1) / 2
        # Beyond this, the nodes would not resolve the oscillations, which have died away.
        some = ell * theta[-1] < 250
        values = special.jv(order, np.outer(theta, ell[some]))
        bessel[order, place] = np.pad(np.average(values, 0, gauss * theta), (0, np.sum(~some)))
    signal, noise = spectra(ell), np.diag(NOISE)
    total, truth = signal + noise[..., None], np.empty((len(columns),) * 2)
    for (i, (kind, a, b, p)), (j, (other, c, d, q)) in product(enumerate(columns), repeat=2):
        white = noise[a, c] * noise[b, d] + noise[a, d] * noise[b, c]
        knox = total[a, c] * total[b, d] + total[a, d] * total[b, c] - white
        truth[i, j] = measure @ (bessel[ORDERS[kind], p] * bessel[ORDERS[other], q] * knox)
        if (kind, p) == (other, q):
            truth[i, j] += white * (2 if "xi" in kind else 1) / (np.pi * np.diff(radians**2)[p])
    mean = [measure @ (bessel[ORDERS[kind], p] * signal[a, b]) for kind, a, b, p in columns]
    kind, first, second, place = map(np.array, zip(*columns, strict=True))
    # A lens and a source share each label.
    bins = AngularCorrelationBins(
        np.sqrt(EDGES[1:] * EDGES[:-1])[place], kind, first % 2, second % 2
    )
    return bins.having(edges=np.c_[EDGES[:-1], EDGES[1:]][place]), np.array(mean), truth / AREA


def drawn(mean, truth, n=24):
    return mean + np.random.default_rng(0).normal(size=(n, len(mean))) @ linalg.cholesky(truth)


def loss(covariance, truth):
    return np.linalg.norm(linalg.eigvalsh(truth, covariance) - 1)


def test_the_covariance_is_the_integral_of_joachimi(known):
    bins, mean, truth = known
    model = AngularCorrelationCovariance(bins, drawn(mean, truth))
    model.signal = spectra(np.exp(model.nodes)).T
    model.noise = np.tile(NOISE, (len(model.nodes), 1))
    values = {name: 0 * width for name, width in model.priors.items()}
    values |= {"edges": -0.1, "floor": -10, "missing": np.arctanh(0.1) - model.expected}
    ours = model.covariance(values, np.arange(len(bins))) / AREA
    np.testing.assert_allclose(linalg.eigvalsh(ours, truth), 1, atol=0.04)


def test_the_area_and_the_noise_are_found_from_the_mocks(known):
    bins, mean, truth = known
    fit = bins.physical(drawn(mean, truth, 2000))
    assert 1 / fit.amplitude == pytest.approx(AREA, rel=0.1)
    np.testing.assert_allclose(fit.model.noise[0] * np.exp(fit.values["noise"]), NOISE, rtol=0.15)


PARTS = {
    "all": lambda bins: bins.theta > 0,
    "w": lambda bins: bins.kind == "w",
    "gamma_t": lambda bins: bins.kind == "gamma_t",
    "no auto-correlation": lambda bins: (bins.kind != "w") & (bins.first != bins.second),
    "no cross-correlation": lambda bins: (bins.kind != "gamma_t") & (bins.first == bins.second),
    "cuts of each pair's own": lambda bins: bins.theta > 3 * 2.0 ** (np.arange(72) // 6 % 5),
}


@pytest.mark.parametrize("part", PARTS)
def test_any_part_beats_the_generic_target_without_edges_and_at_mean_positions(known, part):
    bins, mean, truth = known
    rng = np.random.default_rng(0)
    bins = bins.having(edges=None, x=bins.theta * rng.uniform(1.02, 1.06, len(bins)))
    kept = rng.permutation(np.flatnonzero(PARTS[part](bins)))
    mocks, bins, truth = drawn(mean, truth)[:, kept], bins.take(kept), truth[np.ix_(kept, kept)]
    generic = estimate(mocks, bins=Bins(bins.theta, bins.segment), **ANYWAY)
    assert loss(estimate(mocks, bins=bins).covariance, truth) < 0.7 * loss(
        generic.covariance, truth
    )


def test_stated_edges_are_used(known):
    bins, mean, truth = known
    # Without its neighbours, a bin would be taken as twice as wide.
    kept = np.flatnonzero(np.isin(np.arange(len(bins)) % 6, (0, 1, 3, 5)))
    mocks, bins, truth = drawn(mean, truth)[:, kept], bins.take(kept), truth[np.ix_(kept, kept)]
    stated, inferred = (b.physical(mocks).total() for b in (bins, bins.having(edges=None)))
    assert loss(stated, truth) < 0.7 * loss(inferred, truth)


def test_a_unit_changes_nothing_and_a_generic_block_little(known):
    bins, mean, truth = known
    mocks = drawn(mean, truth)
    alone = estimate(mocks, bins=bins).covariance
    assert loss(estimate(1e4 * mocks, bins=bins).covariance / 1e8, alone) < 0.02
    counts = np.random.default_rng(1).normal(50, 1, (24, 15))
    joint = JointBins({"counts": Bins(range(15)), "3x2": bins})
    both = estimate(np.hstack([counts, mocks]), bins=joint).covariance
    apart = linalg.block_diag(estimate(counts, bins=Bins(range(15)), **ANYWAY).covariance, alone)
    truth = linalg.block_diag(np.eye(15), truth)
    assert loss(both, truth) < 1.2 * loss(apart, truth)


def test_a_strong_mode_that_theory_lacks_stops_an_estimate_with_no_directions(known):
    bins, mean, truth = known
    mode = np.sqrt(truth.diagonal()) * (bins.kind == "xi_minus") * np.where(bins.second, 2, -2)
    with pytest.raises(ValueError, match="fluctuate together"):
        estimate(drawn(mean, truth + np.outer(mode, mode)), bins=bins)


def test_mocks_with_no_signal_have_no_target(known):
    half = np.random.default_rng(0).integers(-999, 999, (12, 72)).astype(float)
    with pytest.raises(NoTargetError, match="each field's signal"):
        known[0].physical(np.vstack([half, -half]))


def test_masked_lognormal_maps_gain_from_the_target():
    mocks, bins = lognormal_survey(424, lenses=1, sources=2, bands=5, side=64)
    ours, generic = (
        squared_true_loss(estimate(mocks[:24], bins=some, **ANYWAY), mocks[24:])
        for some in (bins, Bins(bins.theta, bins.segment))
    )
    assert ours < 0.6**2 * generic


@pytest.mark.parametrize(
    ("name", "most"), [("kids1000", 1.8), ("des_y1_3x2pt", 3), ("hsc_y3", 7.9)]
)
def test_published_covariances_are_found_from_24_mocks(real_data, name, most):
    sample = survey(real_data("surveys").parent, name, 24)
    assert loss(estimate(sample.mocks, bins=sample.bins).covariance, sample.truth) < most


def test_a_survey_of_small_patches_is_covered_with_no_directions(real_data):
    sample = survey(real_data("surveys").parent, "hsc_y3", 240)
    fits = [estimate(mocks, bins=sample.bins) for mocks in np.split(sample.mocks, 10)]
    rates = [covered_each_way(fit, sample.derivatives, None, sample.truth)[:2] for fit in fits]
    np.testing.assert_allclose(np.mean(rates, axis=0), 68.3, atol=5)
