"""Errors along the user's own parameters: calibrated with their directions, or else refused."""

import numpy as np
import pytest
from real_sets import load, suite, survey
from scipy import linalg
from scores import covered_each_way, leading_mode, sets_of, squared_loss, stops
from spectra import histograms, lognormal_maps

from cobaya_shrinkage import Bins, estimate
from cobaya_shrinkage.analysis.analysis import analyse
from cobaya_shrinkage.estimators.build import build
from cobaya_shrinkage.estimators.contract import Request
from cobaya_shrinkage.estimators.method import Method
from cobaya_shrinkage.measurement.measurement import Measurement

X = np.linspace(0, 1, 20)
BINS, MEAN = Bins(X), 50 + 0 * X
MODE = 1.5 * np.sin(9 * X) + 0.3 * np.random.default_rng(0).normal(size=20)
TRUTH = np.eye(20) + np.outer(MODE, MODE)
DERIVATIVES = np.array([MODE, MODE + X, X**2])


def draw(n, covariance=TRUTH, seed=0):
    noise = np.random.default_rng([seed, n]).normal(size=(n, len(covariance)))
    return 50 + noise @ linalg.cholesky(covariance)


def unstopped(mocks, bins, directions=None):
    return build("empirical_bayes", Request(mocks, bins, None, directions))


def coverage(fits, directions, truth):
    return np.mean([np.concatenate(covered_each_way(f, directions, None, truth)) for f in fits], 0)


@pytest.mark.parametrize("directions", [None, np.zeros(20)])
@pytest.mark.parametrize("bins", [BINS, None])
def test_a_learned_mode_with_no_directions_stops(bins, directions):
    words = r"up to [\d.]+ times too small.*`directions`.*`models`.*`allow: \[unknown_directions\]`"
    with pytest.raises(ValueError, match=words):
        estimate(draw(24), bins=bins, directions=directions)


def test_each_way_out_of_the_stop_works():
    assert "times too small" in estimate(draw(24), bins=BINS, allow="unknown_directions").summary
    for way in ({"directions": MODE}, {"models": [MEAN, MEAN + MODE]}, {"target": TRUTH}):
        assert not stops(estimate(draw(24), bins=BINS, **way))
    assert not stops(estimate(draw(24), bins=BINS, approximate_mocks=draw(400)))
    assert not stops(estimate(draw(400), bins=BINS))
    for other in ("sample", "qis", "covariance_shrinkage"):
        assert estimate(draw(24), other).estimator == other


@pytest.mark.parametrize("given", [{"target": np.eye(20)}, {"approximate_mocks": draw(40)}])
@pytest.mark.filterwarnings("ignore:.*next to no weight")
def test_a_target_that_does_not_know_the_mode_is_no_way_out(given):
    with pytest.raises(ValueError, match="unknown_directions"):
        estimate(draw(24), bins=BINS, **given)


def test_white_noise_is_hardly_ever_stopped():
    assert sum(stops(unstopped(draw(12, np.eye(20), seed), BINS)) for seed in range(40)) <= 1


def test_only_the_space_of_the_directions_matters():
    mixed = np.random.default_rng(1).normal(size=(3, 3)) * [[1], [1e4], [1e-3]] @ DERIVATIVES
    models = MEAN + np.vstack([DERIVATIVES, 0 * X, DERIVATIVES.sum(axis=0)])
    plain = estimate(draw(24), bins=BINS, directions=DERIVATIVES).covariance
    for way in (
        {"directions": mixed},
        {"models": models},
        {"models": models[2:], "directions": MODE},
    ):
        other = estimate(draw(24), bins=BINS, **way).covariance
        np.testing.assert_allclose(linalg.eigvalsh(other, plain), 1, atol=1e-7)


@pytest.mark.parametrize(
    ("models", "words"),
    [
        (MEAN, "two or more vectors that differ"),
        ([MEAN, MEAN], "two or more vectors that differ"),
        ([MEAN[1:], MODE[1:]], "must have 20 columns"),
        ([MEAN, np.nan * MEAN], "NaN"),
        (draw(25), "24 at most"),
    ],
)
def test_bad_models_are_refused(models, words):
    with pytest.raises(ValueError, match=f"`models`.*{words}"):
        estimate(draw(24), bins=BINS, models=models)


def test_parameters_cover_together_alone_and_in_their_best_combination():
    fits = [unstopped(draw(100, seed=seed), BINS, DERIVATIVES) for seed in range(30)]
    assert coverage(fits, DERIVATIVES, TRUTH) == pytest.approx(68.3, abs=4)


def test_with_many_mocks_no_variance_is_below_theirs_where_the_target_is_wrong():
    root = np.random.default_rng(2).normal(size=(20, 200))
    mocks = draw(400, root @ root.T)
    ratios = linalg.eigvalsh(estimate(mocks, bins=BINS).covariance, np.cov(mocks.T))
    assert ratios[0] > 0.98


@pytest.mark.parametrize("kind", ["shares", "densities in uneven bins", "two segments"])
def test_a_normalised_histogram_is_as_good_as_a_free_one(kind):
    mocks, bins, truth, derivatives = histograms(1200)
    if kind == "two segments":
        bins = Bins(bins.x, bins.x > 0)
    elif kind != "shares":
        bins = Bins(x := np.geomspace(1, 5, 20))
        mocks, truth, derivatives = mocks / x, truth / np.outer(x, x), derivatives / x
    fits = [unstopped(some, bins) for some in mocks.reshape(12, 100, 20)]
    assert not any(map(stops, fits))
    assert coverage(fits, derivatives, truth) == pytest.approx(68.3, abs=4)
    assert np.median([squared_loss(fit, None, truth) for fit in fits]) < 0.6**2


def test_free_modes_cannot_take_over_from_fewer_mocks_than_bins(real_data):
    sample = load(real_data("mock_sets").parent, "xi_recon", 50, 150)
    assert unstopped(sample.mocks[20:30], sample.bins).diagnostics["target"] != "factors"


@pytest.mark.parametrize(("name", "within"), [("peak_steps", 4), ("l1_norms", 7)])
def test_a_real_suite_covers_with_its_derivatives_and_stops_without(real_data, name, within):
    sample = suite(real_data("suites").parent, name)
    sets = list(sets_of(sample.mocks, 24, 40 if name == "peak_steps" else 5))
    rates = [
        np.concatenate(
            covered_each_way(
                unstopped(mocks, sample.bins, sample.derivatives), sample.derivatives, others
            )
        )
        for mocks, others in sets
    ]
    assert np.mean(rates, axis=0) == pytest.approx(68.3, abs=within)
    assert all(stops(unstopped(mocks, sample.bins)) for mocks, _ in sets[:3])


def test_held_out_mocks_are_forgotten_by_a_rich_fit_to_many(real_data):
    sample = survey(real_data("surveys").parent, "kids1000", 600).generic()
    mode = leading_mode(sample.truth)[None]
    fits = [unstopped(mocks, sample.bins, mode) for mocks in np.split(sample.mocks, 6)]
    assert coverage(fits, mode, sample.truth) == pytest.approx(68.3, abs=4)


def test_an_exact_constraint_is_refused_with_few_mocks_too():
    mocks, *_ = histograms(12, cut=0)
    x = np.geomspace(1, 5, 20)
    with pytest.raises(ValueError, match=r"singular.*Cut that bin"):
        unstopped(mocks / x, Bins(x))


def test_an_analysis_stops_unless_allowed_or_finished():
    measurement = Measurement(MEAN, BINS, draw(24))
    with pytest.raises(ValueError, match="unknown_directions"):
        analyse(measurement, Method())
    fit = analyse(measurement, Method(allow=("unknown_directions",))).estimate
    assert analyse(measurement, Method(), finished=fit).estimate is fit


def test_lognormal_spectra_cover_their_amplitude():
    mocks, bins = lognormal_maps(400, fields=3, bands=8)
    sets, mean = list(sets_of(mocks, 24, 16)), mocks.mean(axis=0)[None]
    fits = [(estimate(some, bins=bins, allow="outliers"), others) for some, others in sets]
    rates = [covered_each_way(fit, mean, others)[1] for fit, others in fits]
    assert np.mean(rates) == pytest.approx(68.3, abs=4)


def test_two_mocks_are_no_models():
    mocks = np.random.default_rng(0).standard_normal((24, 10))
    with pytest.raises(ValueError, match="not as two mocks do"):
        estimate(mocks, models=mocks[:2])
    assert estimate(mocks, models=[mocks[0], mocks[0] + 1]).n_mocks == 24
