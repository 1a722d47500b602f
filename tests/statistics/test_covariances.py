"""The physical covariances, against plain integrals and against mocks whose truth is known."""

import numpy as np
import pytest
from real_sets import load
from scipy import integrate, linalg, special
from scores import median_root, sets_of, squared_true_loss
from spectra import three_by_two

from cobaya_shrinkage import (
    AngularBins,
    AngularCorrelationBins,
    Bins,
    CorrelationBins,
    JointBins,
    MultipoleBins,
    TriangleBins,
    estimate,
)
from cobaya_shrinkage.estimators.targets import gaussian_covariance
from cobaya_shrinkage.statistics import bispectrum, correlation, physical, power

K = np.tile(np.arange(0.025, 0.16, 0.01), 2)
S = np.tile(np.arange(35.0, 140, 10), 2)
PK, XI = MultipoleBins(K, np.repeat([0, 2], 14)), CorrelationBins(S, np.repeat([0, 2], 11))
# For tests of the matrix itself, where no parameter is fitted.
ANYWAY = {"allow": "unknown_directions"}


def at_centre(model, **values):
    return {name: 0 * np.asarray(width) for name, width in model.priors.items()} | values


def loss(covariance, truth):
    return np.linalg.norm(linalg.eigvalsh(truth, covariance) - 1)


def one_field(n, seed=0):
    """Return P and ξ multipoles of the same modes, from a spectrum that is not the targets' own."""
    k, mu = np.arange(0.001, 1.0, 0.002), (np.arange(10)[:, None] + 0.5) / 10
    spectrum = 2e6 * k / (1 + (k / 0.025) ** 2) ** 1.1 * (1 + 0.4 * mu**2) ** 2
    sigma = (spectrum + 3000) * np.sqrt(2 / (1e9 * k**2 * 0.002 / (2 * np.pi**2) / 10))
    rows = []
    for centre, ell in zip(PK.k, PK.ell, strict=True):
        weight = k**2 * (abs(k - centre) < 0.005)
        rows.append((2 * ell + 1) * special.eval_legendre(ell, mu) / 10 * weight / weight.sum())
    for centre, ell in zip(XI.s, XI.ell, strict=True):
        s = centre + np.linspace(-4.75, 4.75, 20)
        bessel = np.average(special.spherical_jn(ell, np.outer(s, k)), 0, s**2)
        angle = (-1) ** (ell // 2) * (2 * ell + 1) * special.eval_legendre(ell, mu) / 10
        rows.append(angle * bessel * k**2 * 0.002 / (2 * np.pi**2))
    rows = np.reshape(rows, (len(rows), -1))
    truth = rows * sigma.ravel() ** 2 @ rows.T
    rng = np.random.default_rng(seed)
    return rows @ spectrum.ravel() + rng.normal(size=(n, len(rows))) @ linalg.cholesky(truth), truth


def test_multipoles_with_no_window_are_the_plain_gaussian_covariance():
    bins = MultipoleBins(K, PK.ell, 1e6 * K**2, 3000.0)
    mean = 2000 / K * np.where(bins.ell, 0.4, 1)
    truth = gaussian_covariance(mean, bins)
    model = power.PowerCovariance(bins, mean, np.sqrt(truth.diagonal()), np.ones(len(K)))
    ours = model.covariance(at_centre(model, window=-0.5, bend=-0.5), np.arange(len(K)))
    assert loss(ours / 1e8, truth) < 0.1


def test_a_window_correlates_neighbours_by_its_strength():
    root = physical.Leakage(*physical.bin_edges(np.arange(1.0, 41))).root(np.arange(40), 0.05)
    row = (root @ root.T)[20]
    assert row[21] == pytest.approx(0.05 * 2 / 3, rel=0.05)
    assert row[24] / row[28] == pytest.approx(4, rel=0.1)


@pytest.mark.parametrize(("first", "second"), [(2, 2), (2, 3), (2, 15), (13, 13)])
def test_the_correlation_function_follows_the_integral_of_grieb(first, second):
    model = correlation.CorrelationCovariance(XI, S**-2.0, 1 / S, np.ones(len(S)))
    values = at_centre(model, edges=-0.08, depth=-0.02)
    k = np.linspace(1e-4, 8, 8000)
    spectrum, noise = model._power(values, k)
    integrand = k**2 / (2 * np.pi**2) * 2 * physical.MU_WEIGHTS[:, None] * (spectrum + noise) ** 2
    for column in (first, second):
        ell, s = XI.ell[column], S[column] + np.linspace(-4.95, 4.95, 100)
        bessel = np.average(special.spherical_jn(ell, np.outer(s, k)), 0, s**2)
        angle = (-1) ** (ell // 2) * (2 * ell + 1) * special.eval_legendre(ell, physical.MU)
        integrand = integrand * np.outer(angle, bessel)
    expected = integrate.trapezoid(integrand.sum(axis=0), k)
    ours = model.covariance(values, np.array([first, second]))[0, 1]
    assert ours == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("sides", [(3, 4, 5), (2, 3, 5), (1, 1, 2)])
def test_a_cell_counts_the_triangles_that_close(sides):
    q = sides + np.random.default_rng(0).uniform(-0.5, 0.5, (200_000, 3))
    weight = q.prod(axis=1) * (2 * q.max(axis=1) < q.sum(axis=1))
    volume, cosines = bispectrum.cells(np.array([sides]) - 0.5, np.array([sides]) + 0.5)
    assert volume[0] == pytest.approx(weight.mean(), rel=0.01)
    cosine = (q[:, 0] ** 2 + q[:, 2] ** 2 - q[:, 1] ** 2) / (2 * q[:, 0] * q[:, 2])
    assert cosines[0, 0] == pytest.approx(np.average(cosine, weights=weight), abs=0.02)


def test_triangles_of_pure_noise_have_the_textbook_variance():
    sides = np.array([[5, 5, 5], [5, 5, 6], [5, 6, 7], [5, 6, 7], [5, 5, 5]]) / 100
    bins = TriangleBins(sides, [0, 0, 0, 2, 2])
    model = bispectrum.BispectrumCovariance(bins, np.ones(5), np.ones(5))
    ours = model.covariance(at_centre(model, noise=20.0, sides=-50.0), np.arange(5))
    # The quadrupole of an equilateral triangle is the mean of its three sides', 120° apart.
    expected = np.array([6, 2, 1, 5, 6 * 5 * (1 - 2 / 8) / 3]) / sides.prod(axis=1)
    np.testing.assert_allclose(
        ours / ours[2, 2], np.diag(expected / expected[2]), atol=0.1, rtol=0.02
    )


def test_sides_that_are_each_triangles_own_means_share_their_bins():
    sides = np.array([[15, 15, 15], [15, 25, 25], [25, 25, 35], [15, 25, 35]]) / 1000
    jitter = np.random.default_rng(0).uniform(-4e-4, 4e-4, sides.shape)
    assert (bispectrum.side_shells(sides + jitter)[1] == (sides * 100).astype(int) - 1).all()


def test_the_correlation_target_beats_the_generic_one_in_any_usual_unit():
    mocks, truth = one_field(24)
    mocks, truth = mocks[:, 28:], truth[28:, 28:]
    fit = estimate(mocks, bins=XI)
    assert loss(fit.covariance, truth) < min(
        1.0, loss(estimate(mocks, bins=Bins(S, XI.ell), **ANYWAY).covariance, truth)
    )
    scaled = estimate(mocks * 7 * S**2, bins=XI).covariance / np.outer(S, S) ** 2 / 49
    assert loss(scaled, fit.covariance) < 1e-4


def test_power_and_correlation_share_their_modes_unless_the_samples_differ():
    mocks, truth = one_field(24)
    bins = JointBins({"pk": PK, "xi": XI})
    units = np.outer(*2 * [np.sqrt(truth.diagonal())])
    cross = (truth / units)[:28, 28:]
    fitted = (estimate(mocks, bins=bins, target="gaussian").covariance / units)[:28, 28:]
    assert np.linalg.norm(fitted - cross) < 0.25 * np.linalg.norm(cross)
    apart = np.hstack([mocks[:, :28], one_field(24, 1)[0][:, 28:]])
    fitted = (estimate(apart, bins=bins, target="gaussian").covariance / units)[:28, 28:]
    assert np.linalg.norm(fitted) < 0.2 * np.linalg.norm(cross)


def test_a_few_parameters_beside_a_spectrum_get_their_cross_covariance():
    mocks, truth = one_field(200)
    weights = np.zeros((29, 29))
    weights[:28, :28], weights[28, 28] = np.eye(28), 1
    weights[28, 4:8] = np.array([1, 1, -1, -1]) / np.sqrt(truth.diagonal()[4:8])
    mocks = np.column_stack([mocks[:, :28], np.random.default_rng(1).normal(size=200)]) @ weights.T
    truth = weights @ linalg.block_diag(truth[:28, :28], 1) @ weights.T
    fit = estimate(mocks, bins=JointBins({"pk": PK, "bao": Bins([0])}))
    assert fit.diagnostics["target"] == "multipoles"
    assert loss(fit.covariance, truth) < 1.3


@pytest.fixture(scope="module")
def spectra():
    return three_by_two(30, lenses=3, sources=2, bands=7)


@pytest.mark.parametrize("power_of_ell", [0, 2])
def test_angular_spectra_with_pairs_left_out(spectra, power_of_ell):
    mocks, bins, truth = spectra
    units = bins.ell**power_of_ell
    fit = estimate(mocks * units, bins=bins)
    assert loss(fit.covariance / np.outer(units, units), truth) < 1.6


def test_angular_spectra_with_cuts_and_without_an_auto_spectrum(spectra):
    mocks, bins, truth = spectra
    kept = (bins.segment != "g1 x g1") & ((bins.first != "g0") | (bins.ell < 500))
    kept = np.random.default_rng(0).permutation(np.flatnonzero(kept))
    fit = estimate(mocks[:, kept], bins=bins.take(kept))
    assert loss(fit.covariance, truth[np.ix_(kept, kept)]) < 2.2


def test_the_papers_estimators_can_shrink_to_a_physical_target(spectra):
    mocks, bins, truth = spectra
    physics, diagonal = (
        estimate(mocks, "covariance_shrinkage", bins=bins, target=target, standardize=True)
        for target in ("gaussian", "empirical")
    )
    assert loss(physics.covariance, truth) < loss(diagonal.covariance, truth) / 2


def test_a_wrong_statistic_costs_little():
    mocks, truth = one_field(24)
    mocks, truth, pair = mocks[:, 28:], truth[28:, 28:], np.where(XI.ell, "b", "a")
    generic = loss(estimate(mocks, bins=Bins(S, XI.ell), **ANYWAY).covariance, truth)
    for wrong in (MultipoleBins(S, XI.ell), AngularBins(S, pair, pair)):
        assert loss(estimate(mocks, bins=wrong, **ANYWAY).covariance, truth) < 1.1 * generic


ODD = {
    "one separation": CorrelationBins([50, 50], [0, 2]),
    "a lone quadrupole": CorrelationBins(S[:6], [2] * 6),
    "separations in kpc": CorrelationBins(1e3 * S[:6], [0] * 6),
    "a repeated separation": CorrelationBins([40, 40, 50, 60], [0] * 4),
    "multipoles past the quadrature": MultipoleBins(
        np.repeat([0.1, 0.2], 7), np.tile(range(0, 14, 2), 2)
    ),
    "one triangle": TriangleBins([[0.1, 0.1, 0.1]]),
    "no monopole": TriangleBins([[0.1, 0.1, 0.1], [0.1, 0.2, 0.2], [0.2, 0.2, 0.2]], [2] * 3),
    "open triangles": TriangleBins([[0.01, 0.01, 0.09], [0.01, 0.02, 0.08], [0.02, 0.03, 0.04]]),
    "sides as indices": TriangleBins([[1, 1, 1], [1, 2, 2], [2, 2, 3], [300, 300, 300]]),
    "one band": AngularBins([100] * 3, [0, 0, 1], [0, 1, 1]),
    "only cross-spectra": AngularBins([100, 200, 300], ["k"] * 3, ["g"] * 3),
    "a pair in both orders": AngularBins([100, 200] * 3, [0, 0, 0, 0, 1, 1], [0, 0, 1, 1, 0, 0]),
    "a cross-spectrum of two unseen fields": AngularBins(
        [100, 200] * 2, [0, 0, 1, 1], [0, 0, 2, 2]
    ),
    "bands that differ": AngularBins(
        [50, 150, 250, 30, 70, 400], [0] * 3 + [1] * 3, [0] * 3 + [1] * 3
    ),
    "one angle": AngularCorrelationBins(
        [9] * 4, ["xi_plus", "xi_minus", "gamma_t", "w"], *[[1] * 4] * 2
    ),
    "angles in radians": AngularCorrelationBins(S[:6] / 1e4, ["w"] * 6, *[["a"] * 6] * 2),
    "angles of a whole sky": AngularCorrelationBins(80 * S[:6], ["gamma_t"] * 6, *[[0] * 6] * 2),
    "a repeated angle": AngularCorrelationBins([5, 5, 7, 9], ["xi_plus"] * 4, [1] * 4, [2] * 4),
    "angles that differ": AngularCorrelationBins(
        [2, 4, 8, 3, 6, 12], ["gamma_t"] * 6, [1, 1, 1, 2, 2, 2], [1] * 6
    ),
    "interleaved blocks": JointBins({"a": Bins([1, 2]), "xi": XI, "pk": PK}).take(
        np.arange(52) * 5 % 52
    ),
}


@pytest.mark.parametrize("mean", [0, 30])
@pytest.mark.parametrize("name", ODD)
@pytest.mark.filterwarnings("error")
def test_odd_bins_give_a_sound_estimate(name, mean):
    d = len(ODD[name])
    mocks = mean + np.random.default_rng(d).normal(size=(100, d))
    assert loss(estimate(mocks, bins=ODD[name]).covariance, np.eye(d)) < 0.5 + 0.2 * d**0.5


def test_left_out_pairs_may_be_strongly_correlated():
    mocks, bins, truth = three_by_two(50, seed=1, lenses=1, sources=3, bands=8)
    for dropped in (bins.segment == "s1 x s2", bins.first != bins.second):
        kept = np.flatnonzero(~dropped)
        fit = estimate(mocks[:, kept], bins=bins.take(kept), target="gaussian")
        assert loss(fit.covariance, truth[np.ix_(kept, kept)]) < 1.2


def test_a_strongly_window_free_estimate_is_found_from_afar():
    k = np.arange(0.0125, 0.15, 0.005)
    bins = MultipoleBins(np.tile(k, 2), np.repeat([0, 2], k.size))
    mean = 2000 / bins.k * np.where(bins.ell, 0.4, 1)
    model = power.PowerCovariance(bins, mean, np.tile(mean[: k.size], 2) / 10, np.ones(len(bins)))
    truth = model.covariance(at_centre(model, window=-1.0, bend=-1.2), np.arange(len(bins))) / 1e8
    noise = np.random.default_rng(0).normal(size=(500, len(bins)))
    assert loss(bins.physical(mean + noise @ linalg.cholesky(truth)).covariance, truth) < 0.3


@pytest.mark.parametrize("slope", [-2.0, 0.0])
def test_the_mocks_likelihood_chooses_the_unit_and_not_the_spectrums_slope(slope):
    bins = MultipoleBins(K, PK.ell, 1e6 * K**2, 5000.0)
    mean = 5000 * (K / 0.1) ** slope * np.where(bins.ell, 0.4, 1)
    root = linalg.cholesky(gaussian_covariance(mean, bins))
    mocks = mean + np.random.default_rng(0).normal(size=(100, len(K))) @ root
    np.testing.assert_allclose(bins.physical(mocks).model.units, 1)


@pytest.mark.parametrize(("low", "high", "most_loss"), [(0.1, 0.3, 0.8), (0, 0.06, 0.8)])
def test_plain_spectra_are_taken_as_plain_at_any_cuts(real_data, low, high, most_loss):
    sample = load(real_data("mock_sets").parent, "pk_before_recon", low, high, 2)
    squares = [
        squared_true_loss(estimate(mocks, bins=sample.bins, allow="outliers"), others)
        for mocks, others in sets_of(sample.mocks, 24, 10)
    ]
    assert median_root(squares) < most_loss


def test_a_filtered_map_gains_from_the_adjusted_angular_target(real_data):
    sample = load(real_data("mock_sets").parent, "cmb_b_modes", high=1000)
    ours, generic = (
        median_root(
            [
                squared_true_loss(estimate(mocks, bins=one.bins, **ANYWAY), others)
                for mocks, others in sets_of(one.mocks, 24, 4)
            ]
        )
        for one in (sample, sample.generic())
    )
    assert ours < 0.9 * generic
