"""What `empirical_bayes` promises, on synthetic mocks whose covariance is known."""

import json

import numpy as np
import pytest
from scipy import linalg

from cobaya_shrinkage import Bins, MultipoleBins, estimate
from cobaya_shrinkage.estimators.build import build
from cobaya_shrinkage.estimators.contract import Request
from cobaya_shrinkage.estimators.empirical_bayes import estimator
from cobaya_shrinkage.estimators.empirical_bayes.search import fit_family
from cobaya_shrinkage.estimators.targets import gaussian_covariance

K = np.tile(np.arange(0.025, 0.14, 0.01), 2)
ELL = np.repeat([0, 2], 12)
MULTIPOLES = MultipoleBins(K, ELL, n_modes=2e6 * K**2, shot_noise=3000.0)
MEAN = 2000 / K * np.where(ELL, 0.4, 1)
TRUTH = gaussian_covariance(MEAN, MULTIPOLES)
KINDS = {
    "multipoles": MULTIPOLES,
    "bare multipoles": MultipoleBins(K, ELL),
    "generic": Bins(K, ELL),
    "none": None,
}
# For tests of the matrix itself, where no parameter is fitted.
ANYWAY = {"allow": "unknown_directions"}


def draw(n, covariance=TRUTH, mean=MEAN, seed=0):
    noise = np.random.default_rng(seed).normal(size=(n, len(covariance)))
    return mean + noise @ np.linalg.cholesky(covariance).T


def distance(covariance, truth):
    return np.linalg.norm(linalg.eigvalsh(truth, covariance) - 1)


def test_it_is_deterministic_and_says_what_it_chose():
    mocks, state = draw(12), np.random.get_state()[1].copy()  # noqa: NPY002
    first, second = (estimate(mocks, bins=MULTIPOLES, seed=seed) for seed in (0, 1))
    np.testing.assert_array_equal(first.covariance, second.covariance)
    np.testing.assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002
    chosen = json.loads(json.dumps(dict(first.diagnostics)))
    assert chosen["target"] == "multipoles"
    assert sum(chosen["weights"].values()) == pytest.approx(1)
    assert first.dof == pytest.approx(chosen["kappa"] + 13)
    least_worth = 24 + 24 * 25 / (3 * chosen["expected_loss"] ** 2)
    assert chosen["equivalent_n_mocks"][0] == pytest.approx(least_worth, rel=0.05)
    assert "multipoles" in first.summary
    assert (
        "sample covariance of {:.0f} to {:.0f} mocks".format(*chosen["equivalent_n_mocks"])
        in first.summary
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "units",
    [np.full(24, 1e-12), K, K**3, np.where(ELL, 1e-12, 1), np.where(ELL, 1, 1e-12)],
    ids=["all", "k", "k cubed", "quadrupole", "monopole"],
)
def test_a_change_of_units_changes_nothing(kind, units):
    mocks, directions = draw(16), np.array([MEAN, MEAN * ELL])
    plain = estimate(mocks, bins=KINDS[kind], directions=directions)
    scaled = estimate(mocks * units, bins=KINDS[kind], directions=directions * units)
    assert distance(scaled.covariance / np.outer(units, units), plain.covariance) < 1e-6
    assert scaled.dof == pytest.approx(plain.dof, rel=1e-6)


def test_any_unit_will_do_if_the_shot_noise_shares_it():
    bins = MultipoleBins(K, ELL, MULTIPOLES.n_modes, 3000.0 * 7.3)
    scaled = estimate(draw(16) * 7.3, bins=bins).covariance / 7.3**2
    assert distance(scaled, estimate(draw(16), bins=MULTIPOLES).covariance) < 1e-6


@pytest.mark.parametrize("bins", [MULTIPOLES, Bins(np.round(K * 30), np.where(ELL, "b", "a"))])
def test_the_order_of_the_columns_does_not_matter(bins):
    mocks, order = draw(14), np.random.default_rng(1).permutation(24)
    block = np.ix_(order, order)
    plain = estimate(mocks, bins=bins, target=TRUTH, directions=MEAN)
    shuffled = estimate(
        mocks[:, order], bins=bins.take(order), target=TRUTH[block], directions=MEAN[order]
    )
    assert distance(shuffled.covariance, plain.covariance[block]) < 1e-6


@pytest.mark.parametrize("kind", KINDS)
def test_six_mocks_beat_the_linear_shrinkage_of_six(kind):
    sets = [draw(6, seed=seed) for seed in range(5)]
    ours = [
        distance(estimate(mocks, bins=KINDS[kind], **ANYWAY).covariance, TRUTH) for mocks in sets
    ]
    theirs = [distance(estimate(mocks, "covariance_shrinkage").covariance, TRUTH) for mocks in sets]
    assert np.median(ours) < np.median(theirs) / 2


def test_five_mocks_are_refused():
    with pytest.raises(ValueError, match="at least 6 mocks"):
        estimate(draw(5))


def test_it_tends_to_the_sample_covariance_when_every_target_is_wrong():
    root = np.random.default_rng(2).normal(size=(24, 48)) * np.sqrt(TRUTH.diagonal() / 48)[:, None]
    gaps = []
    for n in (200, 2000, 20000):
        mocks = draw(n, root @ root.T)
        fit = build("empirical_bayes", Request(mocks, MULTIPOLES, TRUTH))
        gaps.append(distance(fit.covariance, np.cov(mocks.T)))
    assert gaps[0] > 5 * gaps[1] > 25 * gaps[2]
    assert gaps[2] < 0.02


def test_a_right_user_target_is_taken_at_any_amplitude_and_a_wrong_one_is_left():
    root = np.random.default_rng(3).normal(size=(24, 48))
    truth = root @ root.T
    mocks = draw(15, truth, 0)
    fit = estimate(mocks, target=1e-5 * truth)
    assert "user" in fit.diagnostics["target"]
    assert distance(fit.covariance, truth) < 1
    assert distance(estimate(mocks, target=truth).covariance, fit.covariance) < 1e-6
    with pytest.warns(UserWarning, match="`target` gets next to no weight"):
        wrong = estimate(draw(15), bins=MULTIPOLES, target=truth)
    assert "user" not in wrong.diagnostics["target"]


@pytest.mark.parametrize(
    ("target", "chosen"), [("gaussian", {"multipoles"}), ("empirical", {"generic", "modes"})]
)
def test_a_named_target_limits_the_choice(target, chosen):
    assert set(estimate(draw(20), bins=MULTIPOLES, target=target).diagnostics["weights"]) <= chosen


def test_the_gaussian_target_needs_multipoles():
    with pytest.raises(ValueError, match="MultipoleBins"):
        estimate(draw(20), bins=Bins(K, ELL), target="gaussian")


@pytest.mark.parametrize(
    ("columns", "centred"),
    [(np.arange(12, 24), False), (np.arange(24), True), (np.array([0, 12]), False)],
    ids=["no monopole", "no mean", "one k"],
)
def test_without_a_spectrum_the_multipole_target_gives_way_openly(columns, centred):
    mocks = draw(30)[:, columns]
    fit = estimate(
        mocks - centred * mocks.mean(0), bins=MULTIPOLES.take(columns), target="gaussian"
    )
    assert "physical target does not apply" in fit.summary
    assert distance(fit.covariance, TRUTH[np.ix_(columns, columns)]) < 2


@pytest.mark.parametrize("columns", [np.arange(17), np.arange(5, 24), np.arange(12), np.array([3])])
def test_segments_may_have_any_length(columns):
    fit = estimate(draw(20)[:, columns], bins=MULTIPOLES.take(columns))
    assert distance(fit.covariance, TRUTH[np.ix_(columns, columns)]) < 1.2


def test_degenerate_directions_count_once():
    mocks, pair = draw(20), np.array([MEAN, MEAN * ELL])
    many = np.vstack([pair, 0 * MEAN, pair.sum(axis=0), 1e-9 * pair])
    plain, repeated = (estimate(mocks, bins=MULTIPOLES, directions=j) for j in (pair, many))
    assert distance(repeated.covariance, plain.covariance) < 1e-9


def test_the_error_along_a_direction_that_no_target_knows_is_mended():
    direction = np.random.default_rng(4).choice([-1.0, 1.0], 40) / np.sqrt(40)
    truth = np.eye(40) + 3 * np.outer(direction, direction)

    def claimed_over_true(directions):
        ratios = []
        for seed in range(8):
            fit = estimate(
                draw(40, truth, 0, seed), bins=Bins(range(40)), directions=directions, **ANYWAY
            )
            weights = fit.precision @ direction
            ratios.append(weights @ direction / (weights @ truth @ weights))
        return np.mean(ratios)

    assert claimed_over_true(None) < 0.6
    assert claimed_over_true(direction) == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize("bins", [None, Bins(range(30))])
def test_one_strong_mode_is_learned(bins):
    vector = np.random.default_rng(5).normal(size=30)
    truth = np.eye(30) + 100 * np.outer(vector, vector) / (vector @ vector)
    mocks = draw(100, truth, 0)
    rival = distance(estimate(mocks, "qis").covariance, truth)
    assert distance(estimate(mocks, bins=bins, **ANYWAY).covariance, truth) < rival / 2


def test_a_failed_search_is_a_stated_fall_back_or_an_error(monkeypatch):
    def failing(*names):
        def search(family, *arguments, **options):
            if family.name in names:
                raise np.linalg.LinAlgError("the search stopped")
            return fit_family(family, *arguments, **options)

        monkeypatch.setattr(estimator, "fit_family", search)

    failing("multipoles", "modes", "generic")
    fit = estimate(draw(20), bins=MULTIPOLES)
    assert fit.diagnostics["target"] == "diagonal"
    assert "The multipoles target could not be fitted" in fit.summary
    failing("multipoles", "modes", "generic", "diagonal")
    with pytest.raises(ValueError, match="found no fit"):
        estimate(draw(20), bins=MULTIPOLES)


def test_a_column_that_others_determine_is_named():
    mocks = draw(100)
    with pytest.raises(ValueError, match="column 24 is a combination"):
        estimate(np.column_stack([mocks, mocks[:, 0] + mocks[:, 1]]))
