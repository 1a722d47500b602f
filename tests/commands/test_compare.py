"""The comparison's numbers, its verdict, and its report in a real browser."""

import csv

import numpy as np
import pytest
from cobaya.model import get_model
from cobaya.yaml import yaml_load
from runs import K, info_of, model_of, only, write_multipoles
from scipy import linalg

from cobaya_shrinkage import DataVector, compare, estimate
from cobaya_shrinkage.commands.compare.contest import Contender
from cobaya_shrinkage.commands.compare.standings import Standings
from cobaya_shrinkage.commands.shared.refits import disjoint_sets, folds

HOSTILE = "=<img src=x onerror=alert(1)>$\\x$"
QUICK = {"max_sets": 2, "jobs": 1, "estimators": ["sample", "qis"]}


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    np.save(folder / "@cov$_$.npy", only(model_of("Demo", estimator="sample")).estimate.covariance)
    demo = {"class": "cobaya_shrinkage.Demo", "path": str(folder)}
    likelihoods = {
        HOSTILE: demo | {"estimator": "covariance_shrinkage", "target": "@cov$_$.npy"},
        "no_mocks": demo
        | {"covariance": "@cov$_$.npy", "covariance_n_mocks": np.inf, "param_suffix": "_x"},
    }
    return compare({"likelihood": likelihoods}, folder, [24, 12], max_sets=8, jobs=1), folder


def find(rows, estimator, form, n_mocks=24, target=None):
    key = ("estimator", "likelihood_form", "n_mocks", "target")
    (row,) = [
        row for row in rows if [row[name] for name in key] == [estimator, form, n_mocks, target]
    ]
    return row


def test_the_table_has_all_that_applies_and_counts_failures(report):
    rows = report[0].rows
    assert len([row for row in rows if row["n_mocks"] == 24]) == 3 + 2 * (2 + 4 + 4 + 1 + 1)
    assert {row["estimator"] for row in rows if row["n_mocks"] == 12} == {
        "empirical_bayes",
        "covariance_shrinkage",
        "nercome",
        "qis",
    }
    failed = find(rows, "precision_shrinkage", "gaussian", target="@cov$_$.npy")["n_failed"]
    assert 0 < failed <= 8
    page = (report[1] / "report.html").read_text()
    assert f"failed on {failed} of 8 sets of 24" in page
    assert "no_mocks was skipped" in page
    assert "an exact grid" in page


def test_loss_and_kl_equal_a_direct_calculation(report):
    like = only(model_of("Demo", estimator="sample", likelihood_form="gaussian"))
    b, f = np.linspace(1.7, 2.3, 301), np.linspace(0.1, 1.4, 301)
    tables = np.array(
        [
            like.prediction(point)[0]
            for point in ({"b": 1, "f": 0}, {"b": 1, "f": 1}, {"b": 0, "f": 1})
        ]
    )
    tables[1] -= tables[0] + tables[2]
    residuals = (
        like.measurement.data
        - np.dstack(np.broadcast_arrays(b[:, None] ** 2, b[:, None] * f, f**2)) @ tables
    )

    def marginal_of_f(fit, form):
        density = np.exp(fit.loglike(residuals, form)).sum(axis=0)
        return density / density.sum()

    exact, losses, divergences = marginal_of_f(like.estimate, "gaussian"), [], []
    for start in range(0, 8 * 24, 24):
        fit = estimate(like.measurement.mocks[start : start + 24], "qis")
        root = linalg.sqrtm(fit.precision)
        losses.append(
            np.linalg.norm(root @ np.linalg.inv(like.estimate.precision) @ root - np.eye(18))
        )
        marginal = marginal_of_f(fit, "sellentin_heavens")
        divergences.append(marginal @ np.log(marginal / exact))
    row = find(report[0].rows, "qis", "sellentin_heavens")
    assert [row["loss_p16"], row["loss_median"]] == pytest.approx(np.percentile(losses, [16, 50]))
    assert row["kl_median_f"] == pytest.approx(np.median(divergences), rel=0.01)


def test_the_linearised_posterior_agrees_with_the_grid(report):
    contest = report[0].sections[0].contest
    fit = contest.contenders[Contender("sample")].estimate(np.arange(30))
    for name in ("gaussian", "sellentin_heavens", "percival"):
        grid, linear = (
            model.marginals(fit, fit.form(name, 2)) for model in (contest.posterior, contest.linear)
        )
        assert np.all(np.abs(grid.mean - linear.mean) < 0.05 * grid.deviation)
        assert linear.deviation == pytest.approx(grid.deviation, rel=0.02)
        assert linear.kl == pytest.approx(grid.kl, rel=0.15, abs=0.01)


def test_coverage_is_nominal_with_many_mocks_and_low_with_few():
    info = info_of("Demo", model="one_loop", estimator="sample")
    result = compare(info, None, [24, 500], **QUICK | {"max_sets": 20})
    assert not result.sections[0].on_grid
    for name in result.sections[0].contest.names:
        row = find(result.rows, "sample", "percival", 500)
        assert row[f"coverage68_{name}"] == pytest.approx(
            0.683, abs=3.5 * row[f"coverage68_error_{name}"]
        )
        assert row[f"coverage95_{name}"] == pytest.approx(
            0.954, abs=3.5 * row[f"coverage95_error_{name}"]
        )
    assert find(result.rows, "sample", "sellentin_heavens")["coverage68_f"] < 0.6


def test_the_verdict_can_be_pasted_and_names_stay_text(report):
    result, folder = report
    verdict = result.sections[0].verdict
    sound = [row for row in result.rows if row["n_mocks"] == 24 and not row["n_failed"]]
    best = Contender.of(min(sound, key=lambda row: row["loss_median"]))
    assert verdict.ranking[0][0] == best
    assert verdict.choice == best or (
        verdict.choice.estimator == "empirical_bayes" and best in verdict.tied
    )
    pasted = only(
        get_model(info_of("Demo", path=str(folder), n_mocks=24, **yaml_load(verdict.yaml)))
    )
    assert pasted.estimate.estimator == verdict.row["estimator"]
    with (folder / "summary.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert {row["likelihood"] for row in rows} == {"'" + HOSTILE}
    assert "'@cov$_$.npy" in {row["target"] for row in rows}
    assert {"loss_median", "kl_median_b", "coverage68_f"} < set(rows[0])


def test_the_report_loads_in_a_browser_and_leads_with_the_best_few(report, browse):
    page = browse(report[1])
    assert page.n_drawn == len(list((report[1] / "figures").glob("*.pdf"))) >= 15
    assert HOSTILE in page.text
    assert page.text.index("With 24 mocks, use") < page.text.index("likelihood_form: ")
    assert page.unfolded.count("img") == 1
    assert page.unfolded.count("tr") == 1 + len(report[0].sections[0].verdict.leading_rows) <= 6
    assert page.unfolded.index("img") < page.unfolded.index("table")


def test_with_few_mocks_it_ranks_by_cross_validation(tmp_path):
    options, _, _ = write_multipoles(tmp_path, 40)
    estimators = ["sample", "covariance_shrinkage", "qis"]
    result = compare(
        info_of("Multipoles", **options), tmp_path / "report", estimators=estimators, jobs=1
    )
    verdict = result.sections[0].verdict
    assert "too few mocks for a reference" in verdict.sentences
    assert verdict.row["estimator"] != "sample"
    assert Contender("sample") not in verdict.tied
    assert ("cannot be told apart" in verdict.sentences) == bool(verdict.tied)
    assert all(
        "loss_median" not in row and 0 < row["coverage68_error_b"] < 0.1 for row in result.rows
    )
    assert (tmp_path / "report" / "figures" / "Multipoles.log_score.pdf").exists()
    with pytest.raises(ValueError, match="exists"):
        compare(info_of("Multipoles", **options), tmp_path / "report")


def test_estimators_that_agree_cannot_be_told_apart():
    verdict = (
        compare(info_of("Demo", n_mocks=150, kmax=0.03), estimators=["sample", "qis"], jobs=1)
        .sections[0]
        .verdict
    )
    assert "It is a tie" in verdict.sentences
    assert verdict.choice == verdict.ranking[0][0]


def test_a_tie_goes_to_the_default_only_if_it_is_in_the_tie():
    result = compare(info_of("Demo", n_mocks=40, estimator="qis"), estimators=["qis"], jobs=1)
    (section,) = result.sections
    qis, default = Contender("qis"), Contender("empirical_bayes")
    scores = section.results[40][qis]

    def verdict_when_behind(gap):
        """Give the default the same scores, less `gap`, with a paired error of about 0.16."""
        key, behind = ("log_scores", "gaussian"), scores.copy()
        behind[key] = [values - gap + np.array([1, -1]) for values in scores[key]]
        return Standings("", section.contest, {40: {qis: scores, default: behind}}, [40]).verdict

    close, far = verdict_when_behind(0.2), verdict_when_behind(0.5)
    assert (close.choice, close.tied, close.ranking[0][0]) == (default, [qis], qis)
    assert "not for its score" in close.sentences
    assert (far.choice, far.tied) == (qis, [])


def test_no_trial_tests_on_a_mock_that_it_trained_on():
    for trials in (disjoint_sets(7, 40, 100), folds(40, 40, 6), folds(12, 40, 6)):
        assert all(not set(trial.train) & set(trial.test) for trial in trials)
    assert sorted(np.concatenate([trial.train for trial in disjoint_sets(7, 40, 100)])) == list(
        range(35)
    )
    assert sorted(np.concatenate([trial.test for trial in folds(12, 40, 6)])) == list(range(40))


def test_one_parameter_and_all_mocks_make_a_report(tmp_path):
    info = info_of("Demo", {"f": 0.75}, n_mocks=200, estimator="qis")
    (section,) = compare(info, tmp_path, **QUICK).sections
    assert (section.sizes, section.contest.names, section.on_grid) == ([24], ["b"], True)
    total = len(only(model_of("Demo", estimator="qis")).measurement.mocks)
    row = find(
        compare(info, tmp_path, total, force=True, **QUICK).rows, "sample", "gaussian", total
    )
    assert (row["loss_median"], row["kl_median_b"]) == pytest.approx((0, 0), abs=1e-9)


def test_the_whole_pool_is_guarded_and_a_jackknife_is_refused(tmp_path):
    options, _, mocks = write_multipoles(tmp_path, 40)
    np.savetxt(
        tmp_path / "mocks/pk_35.txt", np.c_[K, 2 * mocks[34].reshape(2, -1).T], header="k P0 P2"
    )
    options |= {"estimator": "qis", "n_mocks": 20}
    assert compare(info_of("Multipoles", **options), **QUICK).sections
    with pytest.raises(ValueError, match=r"exclude_mock_ids: \[35\]"):
        compare(info_of("Multipoles", **options), None, 20, **QUICK)
    assert compare(info_of("Multipoles", **options, allow="outliers"), None, 20, **QUICK).sections
    options |= {"n_mocks": None, "resampling": "jackknife", "allow": ["outliers"]}
    with pytest.raises(ValueError, match="a jackknife holds only one"):
        compare(info_of("Multipoles", **options), **QUICK)


def test_it_shows_what_approximate_mocks_gain(tmp_path):
    x = np.arange(20.0)
    root = np.linalg.cholesky(0.9 ** np.abs(x - x[:, None]))
    draws = 5 + np.random.default_rng(0).standard_normal((325, 20)) @ root.T
    files = {"data": draws[0], "mocks": draws[1:25], "approximate_mocks": draws[25:]}
    for name, values in files.items():
        np.save(tmp_path / name, values)

    class Level(DataVector):
        def model_vector(self, a):
            return np.full(20, a)

    options = {name: str(tmp_path / f"{name}.npy") for name in files}
    run = {
        "likelihood": {"toy": {"external": Level, "estimator": "covariance_shrinkage", **options}},
        "params": {"a": {"prior": {"min": 0, "max": 10}}},
    }
    result = compare(run, estimators=["covariance_shrinkage", "qis"], max_sets=6, jobs=1)
    verdict = result.sections[0].verdict
    assert verdict.choice == Contender("covariance_shrinkage", None, approximate_mocks=True)
    scores = {
        Contender.of(r): r["log_score"] for r in result.rows if r["likelihood_form"] == "gaussian"
    }
    gain = scores[verdict.choice] - scores[Contender("covariance_shrinkage", "empirical")]
    assert gain > 1
    assert f"the approximate mocks raise its log score by {gain:.2f} ±" in verdict.sentences
