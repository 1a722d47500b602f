"""A model made of simulations, against naive formulas and known truths."""

import numpy as np
import pytest
from scipy import special, stats

from cobaya_shrinkage import Estimate, SimulatedModel
from cobaya_shrinkage.simulations.curvature import Curvature, powers_for
from cobaya_shrinkage.simulations.seeds import Seeds
from cobaya_shrinkage.simulations.surface import draw_gains

D = 12
KNOWN = Estimate("sample", np.eye(D), np.inf)
STEPS = np.vstack([np.zeros(2), np.eye(2)])
SLOPES = np.array([np.ones(D), np.linspace(-1.5, 1.5, D)])


def stepped(rng, slopes=SLOPES, n=10, shared=0.0):
    own, common = rng.normal(size=(3, n, D)), rng.normal(size=(n, D))
    return (STEPS @ slopes)[:, None] + np.sqrt(1 - shared) * own + np.sqrt(shared) * common


def curved(points):
    return 4 * np.sin(points + 0.3) @ SLOPES + 3 * points[..., :1] ** 2 * np.cos(np.arange(D))


def cube(rng, count=40, noise=1.0):
    points = rng.uniform(-1, 1, (count, 2))
    return (curved(points) + noise * rng.normal(size=(count, D)))[:, None], points, "ab"


def test_unequal_realisations_get_the_generalised_least_squares_means():
    rng = np.random.default_rng(0)
    counts, common = [30, 200, 30, 7], 2 * rng.normal(size=(200, D))
    rows = [k + common[:n] + rng.normal(size=(n, D)) for k, n in enumerate(counts)]
    seeds = Seeds(rows)
    assert (seeds.own, seeds.shared) == pytest.approx((1, 4), rel=0.15)
    point, number = np.repeat(range(4), counts), np.concatenate([range(n) for n in counts])
    noise = (number[:, None] == number) * (np.eye(4)[point][:, point] + seeds.shared / seeds.own)
    weights = np.linalg.solve(noise, np.eye(4)[point]).T
    precision, frame = weights @ np.eye(4)[point], seeds.whiten(np.eye(4))
    assert np.allclose(frame.T @ frame, precision)
    assert np.allclose(frame.T @ seeds.means, weights @ np.vstack(rows))


def test_seeds_that_only_pairs_of_points_share_are_measured():
    rng = np.random.default_rng(1)
    rows = rng.normal(size=(2, 100, D))[[0, 0, 1, 1]] + 0.3 * rng.normal(size=(4, 100, D))
    seeds = Seeds(rows)
    frame = seeds.whiten(np.eye(4))
    expected = np.kron(np.eye(2), np.ones((2, 2))) + 0.09 * np.eye(4)
    assert np.allclose(100 * seeds.own * np.linalg.inv(frame.T @ frame), expected, atol=0.12)


def test_the_gains_follow_their_posterior():
    rng = np.random.default_rng(2)
    slopes = np.array([[2.0, 0], [1.2, 1.1]]) @ rng.normal(size=(2, D))
    top = 100 * (1 + np.linalg.norm(slopes, 2) ** 2 / D)
    axes = stats.special_ortho_group.rvs(2, 2000, random_state=rng).repeat(100, axis=0)
    signals = stats.loguniform.rvs(0.01, top, size=(len(axes), 1, 2), random_state=rng)
    total = axes * (1 + signals) @ axes.mT
    misfit = np.sum(np.linalg.inv(total) * (slopes @ slopes.T), axis=(1, 2))
    weights = special.softmax(-(misfit + D * np.linalg.slogdet(total)[1]) / 2)
    roots = draw_gains(slopes, 3000, 0.01, rng)
    expected = np.tensordot(weights, np.eye(2) - np.linalg.inv(total), 1)
    assert np.allclose(np.mean(roots @ roots.mT, axis=0), expected, atol=0.015)


def test_the_curved_terms_are_a_gaussian_process():
    rng, d = np.random.default_rng(3), 400
    points = rng.uniform(-1, 1, (30, 2))
    powers = powers_for(points)[3:]
    terms = np.prod(points[:, None] ** powers, axis=-1)
    values = terms @ (3 * rng.normal(size=(len(powers), d)) * 0.5 ** powers.sum(1)[:, None])
    values += rng.normal(size=values.shape)
    fit = Curvature(terms, values, powers, np.ones((d, 1)))
    # So many bins fix the amplitude, and it shows in the combination that no point sees.
    prior = fit.variances[-1, 0] * fit.basis @ fit.basis.T
    gain = prior @ terms.T @ np.linalg.inv(terms @ prior @ terms.T + fit.noise * np.eye(30))
    assert fit.noise == pytest.approx(1, abs=0.05)
    assert np.allclose(fit.basis @ fit.means, gain @ values, atol=0.02)
    assert np.allclose(
        fit.basis * fit.variances.T @ fit.basis.T, prior - gain @ terms @ prior, atol=5e-3
    )


@pytest.mark.parametrize("scale", [1, 0.1])
def test_strong_steps_give_the_gaussian_with_their_noise_added(scale):
    rng = np.random.default_rng(4)
    rows, points = stepped(rng, 30 * SLOPES, n=500), rng.uniform(-20, 20, (5, 2))
    model = SimulatedModel(rows, STEPS, "ab", mocks=KNOWN, covariance_scale=scale)
    for point in points:
        weights = np.r_[1 - point.sum(), point]
        mean, variance = weights @ rows.mean(axis=1), weights @ weights / 500
        assert np.allclose(model.mean(point), mean, atol=0.01)
        assert np.allclose(model.error(point), variance * np.eye(D), atol=0.06 * variance)
        data, total = mean + np.sqrt(scale + variance) * rng.normal(size=D), scale + variance
        expected = -(np.sum((data - mean) ** 2) / total + D * np.log(total / scale)) / 2
        assert model.loglike(data, point) == pytest.approx(expected, abs=0.15)


def test_shared_seeds_cancel_in_the_slopes_but_not_in_the_constant():
    model = SimulatedModel(
        stepped(np.random.default_rng(5), 9 * SLOPES, 200, 0.9), STEPS, "ab", mocks=KNOWN
    )
    variances = [200 * np.trace(model.error(point)) / D for point in ([0, 0], [5, 0])]
    assert variances == pytest.approx([1, 0.9 + 0.1 * (4**2 + 5**2)], rel=0.12)


def test_a_mean_with_no_noise_is_followed_exactly():
    rng = np.random.default_rng(6)
    model = SimulatedModel(*cube(rng, noise=0), mocks=KNOWN)
    points, data = rng.uniform(-0.8, 0.8, (3, 4, 2)), curved(np.zeros(2))
    assert np.allclose(model.mean(points), curved(points), atol=0.01)
    exact = -np.sum((curved(points) - data) ** 2, axis=-1) / 2
    assert np.allclose(model.loglike(data, points), exact, rtol=5e-3, atol=0.02)
    slopes = 4 * np.cos([[0.8], [0.3]]) * SLOPES + [[3], [0]] * np.cos(np.arange(D))
    errors = np.sqrt(np.diag(np.linalg.inv(slopes @ slopes.T)))
    found = model.forecast({"a": 0.5, "b": 0})
    for column in (found.errors, found.plain):
        assert [*column.values()] == pytest.approx(errors, rel=0.01)
    assert found.more == {"a": 0, "b": 0}


def test_the_stated_error_of_a_hypercube_is_its_real_one():
    rng, pulls = np.random.default_rng(7), []
    for _ in range(12):
        model = SimulatedModel(*cube(rng), mocks=KNOWN)
        for point in rng.uniform(-1, 1, (10, 2)):
            miss, error = SLOPES @ (model.mean(point) - curved(point)), model.error(point)
            pulls.append(miss**2 / np.diag(SLOPES @ error @ SLOPES.T))
    assert 0.6 < np.mean(pulls) < 1.4


def test_one_seed_at_every_point_is_allowed_for():
    rng = np.random.default_rng(8)
    rows, points, names = cube(rng, 100, noise=0.4)
    model = SimulatedModel(rows, points, names, mocks=KNOWN, covariance_scale=0.01)
    data = curved(np.zeros(2)) + 0.9 * rng.normal(size=D)
    assert model.loglike(data, np.zeros(2)) > -50


def test_noise_gives_no_information():
    rng, ranks, ranges = np.random.default_rng(9), [], []
    grid, slopes = stats.qmc.Sobol(2, seed=0).random(256) * 6 - 3, SLOPES * [[1], [0]]
    for index in range(25):
        model = SimulatedModel(stepped(rng, slopes), STEPS, "ab", mocks=KNOWN, covariance_scale=0.1)
        for truth in rng.uniform(-3, 3, (10, 2)):
            logs = model.loglike(truth @ slopes + rng.normal(0, 0.1**0.5, D), grid)
            ranks.append(special.softmax(logs) @ (grid[:, 1] < truth[1]))
        ranges += [[*model.forecast().ranges.values()]] if index < 8 else []
    assert np.mean(np.abs(2 * np.array(ranks) - 1) < 0.683) == pytest.approx(0.68, abs=0.08)
    (low, high), (_, idle) = np.transpose(ranges, (1, 2, 0))
    assert np.isfinite(high).all()
    assert np.sum((low < (0.1 / D) ** 0.5) & (high > (0.1 / D) ** 0.5)) >= 6
    assert np.isinf(idle).sum() >= 7


def test_a_forecast_beside_the_plain_one_and_the_simulations_that_settle_it():
    rng = np.random.default_rng(10)
    rows = stepped(rng, n=20)
    found = SimulatedModel(rows, STEPS, "ab", mocks=KNOWN, covariance_scale=4).forecast([0, 0])
    slopes = rows[1:].mean(axis=1) - rows[0].mean(axis=0)
    plain = 2 * np.diag(np.linalg.inv(slopes @ slopes.T)) ** 0.5
    assert [*found.plain.values()] == pytest.approx(plain)
    more = stepped(rng, n=20 + found.more["a"] // 3)
    low, high = SimulatedModel(more, STEPS, "ab", mocks=KNOWN).forecast().ranges["a"]
    assert np.log(high / low) / 2 == pytest.approx(0.1, abs=0.025)


def test_the_sample_is_the_posterior():
    model = SimulatedModel(*cube(np.random.default_rng(11)), mocks=KNOWN)
    data, grid = curved(np.array([0.2, -0.4])), stats.qmc.Sobol(2, seed=0).random(2**13)
    weights = special.softmax(model.loglike(data, 2 * grid - 1))
    mean, sample = weights @ grid, model.sample(data, [lambda u: 2 * u - 1] * 2)[1]
    spread = np.sqrt(weights @ (grid - mean) ** 2)
    assert np.all(np.abs(sample.mean(axis=0) - mean) < 0.2 * spread)
    assert sample.std(axis=0) == pytest.approx(spread, rel=0.12)


def test_units_and_the_order_of_the_points_do_not_matter():
    rng = np.random.default_rng(12)
    rows = [one[:n] for one, n in zip(stepped(rng, 3 * SLOPES, 30, 0.5), (8, 30, 12), strict=True)]
    first = SimulatedModel(rows, STEPS, "ab")
    second = SimulatedModel([1e-9 * one for one in rows[::-1]], 5 + 1e3 * STEPS[::-1], "ab")
    points, data = rng.uniform(-1, 1, (6, 2)), rng.normal(size=D)
    assert first.estimate.n_mocks == 30
    assert np.allclose(
        first.loglike(data, points), second.loglike(1e-9 * data, 5 + 1e3 * points), rtol=0.02
    )


def changed(rows, where, value):
    rows = rows.copy()
    rows[where] = value
    return rows


ROWS, CUBE = stepped(np.random.default_rng(13)), cube(np.random.default_rng(14))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ((ROWS, STEPS * [1, 0], "ab"), "`b` never varies"),
        ((ROWS, STEPS[:, :1] * [1, 2], "ab"), "`a` and `b` vary only together"),
        ((ROWS[:2], STEPS[1:], "ab"), "2 points are too few"),
        ((ROWS, STEPS[:2], "ab"), "simulations at 3 points"),
        ((ROWS, STEPS, "aa"), "a finite value for each"),
        ((ROWS[:, 0], STEPS, "ab"), "even if it has one"),
        ((changed(ROWS, (1, 3, 0), 1e30), STEPS, "ab"), "Realisation 4 at point 2 .* broken"),
        ((changed(CUBE[0], (5, 0, 0), 1e30), *CUBE[1:]), "simulation at point 6 "),
        ((changed(ROWS, (1, 4, 2), np.nan), STEPS, "ab"), "Realisation 5 at point 2 .* NaN"),
        (
            (changed(ROWS, (2, 6), 9), STEPS, "ab"),
            r"Realisation 7 at point 3 \(a = 0, b = 1\) lies",
        ),
        ((changed(CUBE[0], 17, 15 * (-1) ** np.arange(D)), *CUBE[1:]), "simulation at point 18 "),
    ],
)
def test_a_suite_that_cannot_support_a_fit(given, message):
    with pytest.raises(ValueError, match=message):
        SimulatedModel(*given, mocks=KNOWN)
    if "lies" in message:
        SimulatedModel(*given, mocks=KNOWN, allow=["outliers"])


def test_single_realisations_need_mocks():
    with pytest.raises(ValueError, match="Give `mocks`"):
        SimulatedModel(*CUBE)
