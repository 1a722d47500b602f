"""The headline loss and coverage, on real mocks."""

import numpy as np
import pytest
from real_sets import SEEN, UNSEEN, boss_likelihood, power_and_bispectrum
from scores import amplitude_and_slope, covered, median_root, sets_of, squared_true_loss

from cobaya_shrinkage import estimate
from cobaya_shrinkage.estimators.sample import pseudo_mocks

UNGUARDED = {"allow": ["outliers", "dependent_mocks", "unknown_directions"]}


@pytest.fixture
def data(real_data):
    real_data("boss")
    return real_data("mock_sets").parent


def scores(mocks, n, sets, directions, estimator):
    """Return the median true loss, and how often the t form's 68.3% and 95.4% intervals hold."""
    trials = [(estimator(some), others) for some, others in sets_of(mocks, n, sets)]
    coverage = np.mean([covered(*trial, directions)[0] for trial in trials], axis=0)
    return median_root([squared_true_loss(*trial) for trial in trials]), *coverage


@pytest.mark.parametrize(
    ("cuts", "n", "sets", "most_loss"),
    [((), 24, 60, 0.62), ((), 10, 60, 0.85), (((0, 2, 4), 0.2), 24, 40, 1.2)],
)
def test_boss(data, cuts, n, sets, most_loss):
    request = boss_likelihood(data, *cuts).likelihoods[0].analysis.request
    median, one_sigma, two_sigma = scores(
        *(request.mocks, n, sets, request.directions),
        lambda mocks: estimate(
            mocks, bins=request.bins, directions=request.directions, **UNGUARDED
        ),
    )
    assert median < most_loss
    assert one_sigma == pytest.approx([68.3, 68.3], abs=3)
    assert two_sigma == pytest.approx([95.4, 95.4], abs=2)


def test_boss_from_a_sample_covariance_alone(data):
    request = boss_likelihood(data).likelihoods[0].analysis.request

    def from_covariance(mocks):
        stand_ins = pseudo_mocks(np.cov(mocks.T), len(mocks), request.fiducial)
        return estimate(stand_ins, bins=request.bins, directions=request.directions, **UNGUARDED)

    median, one_sigma, _ = scores(request.mocks, 24, 40, request.directions, from_covariance)
    assert median < 0.8
    assert one_sigma == pytest.approx([68.3, 68.3], abs=3)


@pytest.mark.parametrize(
    ("name", "most_loss"),
    [
        ("xi_multipoles, 25 < s < 150", 1.05),
        ("bispectrum, ℓ = 0", 1.6),
        ("pk_unwindowed, k < 0.15, with the bispectrum's ℓ = 0", 2.6),
        ("pk_before_recon with xi_recon", 1.7),
        ("peak_counts", 2.25),
        ("lensing_power", 1.7),
    ],
)
def test_other_statistics(data, name, most_loss):
    sample = (SEEN | UNSEEN)[name](data)
    median, one_sigma, _ = scores(
        *(sample.mocks, 24, 20, amplitude_and_slope(sample.mocks, sample.bins)),
        lambda mocks: estimate(mocks, bins=sample.bins, **UNGUARDED),
    )
    assert median < most_loss
    assert one_sigma == pytest.approx([68.3, 68.3], abs=4)


def test_the_stated_worth_holds_the_measured_one(data):
    held = []
    for name in ("xi_recon, 50 < s < 150", "bispectrum, ℓ = 0", "peak_counts"):
        sample = SEEN[name](data)
        for mocks, others in sets_of(sample.mocks, 24, 5):
            fit, d = estimate(mocks, bins=sample.bins, **UNGUARDED), len(sample.bins)
            low, high = fit.diagnostics["equivalent_n_mocks"]
            held.append(low <= d + d * (d + 1) / squared_true_loss(fit, others) <= high <= 10 * low)
    assert np.mean(held) >= 0.8


def test_another_samples_mocks_help(data):
    sample = power_and_bispectrum(data).generic()
    second = power_and_bispectrum(data, "approximate_pk", "approximate_bk").mocks
    losses = [
        [
            squared_true_loss(
                estimate(mocks, bins=sample.bins, approximate_mocks=given, **UNGUARDED), others
            )
            for mocks, others in sets_of(sample.mocks, 24, 3)
        ]
        for given in (second, None)
    ]
    assert median_root(losses[0]) < 0.82 * median_root(losses[1])
