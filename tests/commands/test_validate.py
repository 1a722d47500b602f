"""`validate`, on matrices whose faults are known; and its formulas, against simulation."""

import json

import numpy as np
import pytest
from matplotlib import pyplot
from scipy import stats

from cobaya_shrinkage import AngularCorrelationBins, Bins, Estimate, estimate, validate
from cobaya_shrinkage.commands.check import given
from cobaya_shrinkage.commands.check.error_bars import faults, upper_limit
from cobaya_shrinkage.commands.cli import main
from cobaya_shrinkage.commands.shared.wording import Measured
from cobaya_shrinkage.estimators.targets import amplitude

X, SEGMENT = np.tile(np.arange(1.0, 13), 3), np.repeat(["a", "b", "<c$>"], 12)
LAGS = np.abs(np.arange(12) - np.arange(12)[:, None])
TRUTH = np.kron(0.8 * np.eye(3) + 0.2, 0.35**LAGS) / np.outer(X, X)
DIRECTIONS = np.array([1 / X, np.log(X) / X])
FISHER = DIRECTIONS @ np.linalg.solve(TRUTH, DIRECTIONS.T)
QUICK = {"estimator": "covariance_shrinkage", "jobs": 1}


def draw(n, seed=0, truth=TRUTH):
    return np.random.default_rng(seed).multivariate_normal(30 / X, truth, n, method="cholesky")


def found(mocks, matrix, **options):
    options = {"bins": Bins(X, SEGMENT), "directions": DIRECTIONS, **QUICK, **options}
    (numbers,) = validate(mocks, matrix, **options).numbers.values()
    return numbers | numbers["verdicts"]["error_bars"]


def test_the_right_matrix_passes_with_the_numbers_of_a_direct_calculation():
    mocks = draw(60)
    numbers, sample = found(mocks, TRUTH, names=["A", "n"]), np.cov(mocks.T)
    assert [one["passed"] for one in numbers["verdicts"].values()] == [True, None, True, True]
    assert numbers["amplitude"][0] == pytest.approx(np.trace(np.linalg.solve(TRUTH, sample)) / 36)
    assert np.mean(numbers["mock_chi2"]) == pytest.approx(36 * numbers["amplitude"][0])
    block = np.linalg.solve(TRUTH[12:24, 12:24], sample[12:24, 12:24])
    assert numbers["blocks"]["b"][0] == pytest.approx(np.trace(block) / 12)
    fits = np.linalg.solve(FISHER, DIRECTIONS @ np.linalg.solve(TRUTH, mocks.T))
    claimed = np.sqrt(np.diag(np.linalg.inv(FISHER)))
    ratios = [value for value, _ in numbers["scatter_ratios"].values()]
    assert ratios == pytest.approx(fits.std(axis=1, ddof=1) / claimed, rel=1e-3)
    assert numbers["scatter_limit"] > max(ratios) * 1.2
    ours = estimate(mocks, "covariance_shrinkage", target=TRUTH)
    errors = np.sqrt(np.diag(np.linalg.inv(DIRECTIONS @ ours.precision @ DIRECTIONS.T)))
    changes = found(mocks, TRUTH)["corrected_errors"].values()
    # The estimate's t form adds the same factor to both.
    assert np.divide(*changes) == pytest.approx(np.divide(*errors / claimed), rel=1e-3)


def test_each_kind_of_wrong_matrix_fails_and_is_named():
    mocks, sigma = draw(50), np.where(SEGMENT == "b", 0.7**0.5, 1)
    small, large = found(mocks, 0.8 * TRUTH), found(mocks, 1.25 * TRUTH)
    assert (small["answer"], large["answer"]) == ("No: too small", "No: too large")
    assert small["amplitude"] == pytest.approx([1.25, 0.042], rel=0.1)
    block = found(mocks, TRUTH * np.outer(sigma, sigma))["faults"]
    assert [name for name in block if "block" in name] == ["block b"]
    diagonal = found(mocks, np.diag(np.diag(TRUTH)), directions=None)
    assert "neighbouring bins" in diagonal["correlation_faults"]
    mode = 3 * np.linalg.inv(FISHER)[1, 1] * np.outer(DIRECTIONS[1], DIRECTIONS[1])
    missing = found(draw(50, truth=TRUTH + mode), TRUTH)
    assert missing["scatter_ratios"]["parameter 2"][0] == pytest.approx(2, abs=0.5)
    true = 1 + np.trace(np.linalg.solve(TRUTH, mode))
    assert missing["worst_mode"]["variance"] == pytest.approx(true, rel=0.5)
    assert (diagonal["passed"], missing["passed"]) == (False, False)


def test_few_mocks_cannot_tell_but_can_refute():
    assert (found(draw(8), TRUTH)["passed"], found(draw(8), TRUTH / 3)["passed"]) == (None, False)


def test_a_matrix_that_was_made_from_the_mocks_gets_no_pass():
    mocks = draw(60)
    assert found(mocks, np.cov(mocks.T))["passed"] is None


def test_a_kind_of_correlation_is_a_block_too():
    kind = np.repeat(["xi_plus", "xi_plus", "xi_minus"], 12)
    bins = AngularCorrelationBins(X, kind, np.repeat([1, 2, 1], 12), np.repeat([1, 2, 1], 12))
    assert {"xi_plus", "xi_plus/2-2"} < found(draw(20), TRUTH, bins=bins)["blocks"].keys()


def test_the_matrix_is_the_datas_and_the_scale_brings_the_mocks_to_it():
    scaled = found(draw(30), TRUTH / 13, covariance_scale=1 / 13)
    plain = found(draw(30), TRUTH)
    assert scaled["amplitude"] == pytest.approx(plain["amplitude"])
    assert scaled["corrected_errors"] == pytest.approx(plain["corrected_errors"], rel=1e-3)


def test_degenerate_and_idle_directions_do_no_harm():
    rows = [DIRECTIONS[0], 2 * DIRECTIONS[0], np.zeros(36)]
    numbers = found(draw(30), TRUTH, directions=rows)
    assert (numbers["passed"], [*numbers["scatter_ratios"]]) == (
        True,
        ["parameter 1", "parameter 2"],
    )


def test_without_directions_learned_modes_give_no_stop_and_no_pass():
    mode = np.cos(np.arange(36)) / X
    mocks = draw(24, truth=TRUTH + 3 * np.outer(mode, mode))
    with pytest.raises(ValueError, match="unknown_directions"):
        estimate(mocks)
    verdict = validate(mocks, jobs=1).sections[0].verdicts[0]
    assert (verdict.passed, "`directions`" in verdict.advice) == (None, True)


@pytest.mark.parametrize(("n", "d"), [(8, 3), (24, 36)])
def test_the_amplitudes_error_and_limit_cover_and_its_alarms_are_as_stated(n, d):
    sets = 5 + 2 * np.random.default_rng(0).standard_normal((1500, n, d))
    ratios = [Measured(*amplitude(mocks, 4 * np.eye(d))) for mocks in sets]
    values, errors = np.transpose(ratios)
    assert values.mean() == pytest.approx(1, abs=4 * values.std() / 1500**0.5)
    assert np.mean(np.abs(values - 1) < errors) == pytest.approx(0.683, abs=0.04)
    assert np.mean([upper_limit(r) < 1 for r in ratios]) == pytest.approx(0.023, abs=0.012)
    pairs = ({"a": a, "b": b} for a, b in zip(ratios[:400], ratios[400:], strict=False))
    alarms = ["too small" in faults(pair, 0.04).values() for pair in pairs]
    assert 0.015 < np.mean(alarms) < 0.07


def test_heavy_tails_widen_the_amplitudes_error_and_are_no_mode():
    rng = np.random.default_rng(0)
    sets = rng.standard_normal((200, 100, 20)) * rng.gamma(4, 1 / 4, (200, 100, 1)) ** 0.5
    values, errors = np.transpose([amplitude(mocks, np.eye(20)) for mocks in sets])
    assert errors.mean() == pytest.approx(values.std(), rel=0.15)
    assert np.mean([given.worst_mode(mocks)[3] < 0.01 for mocks in sets]) < 0.05


@pytest.mark.parametrize(("m", "d"), [(23, 36), (15, 150), (100, 8)])
def test_pure_noise_gives_each_search_a_uniform_chance(m, d):
    sets = 3 * np.random.default_rng(0).standard_normal((600, m, d))
    rows = [[p for _, p in given.leftovers(white).values()] for white in sets]
    assert np.mean(np.less(rows, 0.1), axis=0) == pytest.approx([0.1, 0.1], abs=0.035)
    # The level is measured on the same rows, which makes this one cautious.
    assert 0.01 < np.mean([given.worst_mode(white)[3] < 0.1 for white in sets]) < 0.12


@pytest.mark.parametrize("variance", [3, 12])
def test_a_mode_is_measured_free_of_the_search_and_lies_under_its_limit(variance):
    sets = np.random.default_rng(0).standard_normal((150, 30, 120))
    sets[..., 0] *= variance**0.5
    _, measured, limits, _ = zip(*map(given.worst_mode, sets), strict=True)
    assert np.mean(np.greater(limits, variance)) > 0.95
    assert np.median(measured) == pytest.approx(variance, rel=0.1)


def test_the_leftovers_measure_what_they_add_to_a_variance():
    truth = 0.2 ** np.abs(np.arange(200) - np.arange(200)[:, None])
    white = stats.multivariate_normal(cov=truth).rvs(300, random_state=0)
    shares = [share for share, _ in given.leftovers(white).values()]
    assert shares == pytest.approx([0.4, np.var(np.linalg.eigvalsh(truth))], rel=0.15)


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("mocks.npz", mocks=draw(50), x=X, segment=SEGMENT)
    np.savez("data.npz", data=draw(1, 1)[0], x=X, segment=SEGMENT, covariance=0.5 * TRUTH)
    for name, array in {"right": TRUTH, "rows": DIRECTIONS, "short": TRUTH[1:, 1:]}.items():
        np.save(name, array)
    np.save("singular", np.ones((36, 36)))
    return tmp_path


def test_the_command_writes_checks_files_and_takes_the_datas_own_matrix(files, browse, capsys):
    common = "validate mocks.npz --data data.npz --xmax 10 --directions rows.npy -j 1 -o out"
    assert main([*common.split(), "--names", "A", "n_s"]) == 0
    (numbers,) = json.loads((files / "out" / "check.json").read_text()).values()
    assert (numbers["n_bins"], numbers["verdicts"]["error_bars"]["passed"]) == (30, False)
    assert numbers["amplitude"][0] == pytest.approx(2, abs=0.2)
    assert "replace" not in capsys.readouterr().out
    page = browse(files / "out")
    assert (page.n_drawn, "block <c$>" in page.text) == (3, True)
    text = " ".join((files / "out" / "methods.tex").read_text().split())
    assert all(words in text for words in (r"for n\_s", "the covariance too small", "x = 1 to 10"))
    assert main([*common.split(), "--covariance", "right.npy"]) == 1
    assert main([*common.split(), "--covariance", "right.npy", "-f"]) == 0
    assert "honest? Yes" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--covariance short.npy", "`covariance`: short.npy has the shape (35, 35)"),
        ("--covariance singular.npy", "`covariance` is not positive definite"),
        ("--covariance gaussian", "must be a matrix"),
        ("--covariance absent.npy", "absent.npy"),
        ("--covariance right.npy --target empirical", "Leave out `target`"),
        ("--covariance right.npy --directions rows.npy --names a", "each of the 2 directions"),
    ],
)
def test_bad_input_gives_one_line(arguments, cause, files, capsys):
    assert main(["validate", "mocks.npz", "-o", "out", *arguments.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line


@pytest.mark.parametrize("estimator", ["empirical_bayes", "covariance_shrinkage"])
def test_an_estimate_states_the_amplitude_of_its_target(estimator):
    fit = estimate(draw(50), estimator, target=0.7 * TRUTH, directions=DIRECTIONS)
    value, error = fit.diagnostics["target_amplitude"]
    assert (value, error) == pytest.approx((1 / 0.7, 0.048), rel=0.1)
    assert f"amplitude of {value:.2f}" in fit.summary
    assert f"amplitude of {value:.2f}" in fit._repr_html_()


def test_an_estimate_is_drawn_beside_its_mocks_and_another_matrix(files):
    mocks = draw(50)
    fit = estimate(mocks, "qis", bins=Bins(X, SEGMENT)).scaled(4)
    assert fit.correlation * np.outer(fit.errors, fit.errors) == pytest.approx(fit.covariance)
    assert np.diag(fit.correlation) == pytest.approx(1)
    drawn = np.array([line.get_ydata() for line in fit.plot(TRUTH).axes[0].lines])
    expected = [fit.errors, 2 * mocks.std(axis=0, ddof=1), np.sqrt(np.diag(TRUTH))]
    assert drawn == pytest.approx(np.array(expected))
    with pytest.raises(ValueError, match="`other` must be 36 by 36"):
        fit.plot(TRUTH[1:, 1:])
    arguments = ["estimate", "mocks.npz", "--estimator", "qis", "--plot", "e.svg", "-o"]
    assert [main([*arguments, "e.npz"]), main([*arguments, "other.npz"])] == [0, 1]
    assert "<svg" in (files / "e.svg").read_text()
    assert len(Estimate.load("e.npz").plot().axes[0].lines) == 1
    pyplot.close("all")


def test_the_strongest_mode_of_noise_scatters_no_more_than_its_law_says():
    sets = np.random.default_rng(0).standard_normal((400, 60, 100))
    sigmas = stats.norm.isf([given.worst_mode(white)[3] for white in sets])
    assert abs(sigmas.mean()) < 0.2
    assert 0.75 < sigmas.std() < 1
