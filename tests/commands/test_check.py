"""The four verdicts, on mocks whose faults are known, and the files that report them."""

import copy
import itertools
import json
import re
import time
from dataclasses import replace

import numpy as np
import pytest
from runs import info_of, model_of, only, write_multipoles
from scipy import stats
from scipy.interpolate import RBFInterpolator
from spectra import lognormal_survey

from cobaya_shrinkage import DataVector, check, compare, estimate, fit
from cobaya_shrinkage.commands.check import error_bars, gaussianity, pairs
from cobaya_shrinkage.commands.check.checking import subject_of
from cobaya_shrinkage.commands.check.paragraph import write_methods
from cobaya_shrinkage.commands.shared.refits import Recipe, Trial
from cobaya_shrinkage.commands.shared.run import open_run
from cobaya_shrinkage.estimators.contract import Request
from cobaya_shrinkage.estimators.table import ESTIMATORS, Estimator
from cobaya_shrinkage.support.linalg import least_quadratic

HOSTILE = "<img src=x onerror=alert(1)> 5% \\input{x} $a_b$"
X = np.linspace(1, 2, 12)
COVARIANCE = 0.01 * 0.5 ** np.abs(np.arange(12) - np.arange(12)[:, None])
ROOT = np.linalg.cholesky(COVARIANCE)
DESIGN = np.transpose([np.ones(12), X - 1.5])
SIGMA = np.sqrt(np.diag(np.linalg.inv(DESIGN.T @ np.linalg.solve(COVARIANCE, DESIGN))))
WIDE = {"prior": {"min": -50, "max": 50}, "ref": 1}


class Line(DataVector):
    def model_vector(self, a, b):
        return DESIGN @ [a, b]


class Curved(DataVector):
    def model_vector(self, a, b):
        return DESIGN @ [a, np.exp(3 * (b - 1))]


def noise(n, seed=0):
    return np.random.default_rng(seed).standard_normal((n, 12)) @ ROOT.T


def toy(folder, deviations, model=Line, data=None, **options):
    """Return a run whose mocks scatter around a = b = 1."""
    np.save(folder / "mocks.npy", DESIGN.sum(axis=1) + deviations)
    np.save(folder / "data.npy", DESIGN.sum(axis=1) + (noise(1, 99)[0] if data is None else data))
    files = {"path": str(folder), "data": "data.npy", "mocks": "mocks.npy"}
    options = {"external": model, "estimator": "sample", **files, **options}
    return {"likelihood": {"toy": options}, "params": {"a": WIDE, "b": WIDE}}


def numbers(run, truth=None):
    (found,) = check(run, None, truth, jobs=1).numbers.values()
    return found


def subject_in(run):
    opened = open_run(run, jobs=1)
    return subject_of(opened, *opened.likelihoods)


def serial(function, tasks, label):
    return [*map(function, tasks)]


def passed(found):
    return [verdict["passed"] for verdict in found["verdicts"].values()]


def test_sound_mocks_pass_and_the_numbers_are_those_of_a_direct_calculation(tmp_path):
    deviations = noise(400) + 0.05 * np.cos(9 * X)
    found = numbers(toy(tmp_path, deviations, likelihood_form="gaussian"), {"a": 1})
    assert passed(found) == [True] * 4
    assert (found["mocks_are_gaussian"], found["equivalent_n_mocks"]) == (True, [400, 400])
    precision, mean = estimate(deviations, "sample").precision, deviations.mean(axis=0)
    spread = np.linalg.inv(DESIGN.T @ precision @ DESIGN)
    shift = spread @ DESIGN.T @ precision @ mean
    left = mean - DESIGN @ shift
    assert found["mock_mean_chi2"] == pytest.approx(left @ precision @ left, rel=1e-4)
    assert found["shifts"]["a"] == pytest.approx([shift[0] / spread[0, 0] ** 0.5, 0.05], abs=2e-3)
    for ratio, error in (*found["scatter_ratios"].values(), found["residual_ratio"]):
        assert ratio == pytest.approx(1, abs=0.04)
        assert 0.01 < error < 0.04
    assert found["coverage68"]["b"] == pytest.approx(0.683, abs=0.05)


@pytest.mark.parametrize("estimator", ["sample", "covariance_shrinkage"])
@pytest.mark.parametrize(("scale", "answer"), [(0.6, "No: too small"), (2, "No: too large")])
def test_a_scaled_covariance_is_found_with_60_mocks(estimator, scale, answer, tmp_path):
    subject = subject_in(toy(tmp_path, noise(60), estimator=estimator))
    assert error_bars.verdict(subject).passed
    subject.held_out = [(rows, one.scaled(scale)) for rows, one in subject.held_out]
    verdict = error_bars.verdict(subject)
    assert (verdict.answer, verdict.passed) == (answer, False)


def test_hartlaps_error_bars_are_too_small_and_percivals_are_not(tmp_path):
    # Both have the same matrix, so only the parameters' own scatter can tell.
    ratios = {}
    for form in ("gaussian", "percival"):
        found = [numbers(toy(tmp_path, noise(19, s), likelihood_form=form)) for s in range(12)]
        ratios[form] = np.mean(
            [
                [r for r, _ in (*one["scatter_ratios"].values(), one["residual_ratio"])]
                for one in found
            ],
            0,
        )
    assert np.all(ratios["gaussian"][:2] > 1.1)
    assert ratios["percival"] == pytest.approx(1, abs=0.12)
    assert passed(found[0])[3] is False


def test_one_surveys_sigma_is_the_median_error_bar_of_a_t(tmp_path):
    analysis = (subject := subject_in(toy(tmp_path, noise(19)))).analysis
    factor = subject.survey.covariance / analysis.estimate.covariance
    form, factors = analysis.form(2), []
    for data, *mocks in noise(20 * 2000).reshape(-1, 20, 12):
        least = least_quadratic(data, np.cov(mocks, rowvar=False), DESIGN)
        dof = form.exponent - 2
        factors.append((18 + least) / dof * stats.t.ppf(0.8413, dof) ** 2)
    assert factor == pytest.approx(np.median(factors), rel=0.04)


def test_a_prior_narrows_the_pulls_and_leaves_the_ratios_at_one(tmp_path):
    run = toy(tmp_path, noise(400))
    run["params"]["b"] = {"prior": {"dist": "norm", "loc": 1, "scale": SIGMA[1]}}
    found = numbers(run)
    assert np.std(found["pulls"]["b"]) == pytest.approx(0.5**0.5, abs=0.05)
    assert found["scatter_ratios"]["b"][0] == pytest.approx(1, abs=0.04)


def test_a_bias_needs_the_truth_or_a_gross_misfit(tmp_path):
    run = toy(tmp_path, noise(100) + 1.5 * SIGMA[0])
    found = numbers(run, {"a": 1, "b": 1})
    assert found["verdicts"]["bias"] == {"answer": "Yes, in a", "passed": False}
    assert found["shifts"]["a"][0] == pytest.approx(1.5, abs=0.4)
    blind = check(run, jobs=1).sections[0].verdicts[1]
    assert blind.passed is None
    assert "A good fit does not rule out a bias" in blind.advice
    assert passed(numbers(toy(tmp_path, noise(100) + 0.1 * np.cos(25 * X))))[1] is False


def test_the_truth_may_be_of_a_derived_parameter_but_not_of_an_unknown_one(tmp_path):
    run = toy(tmp_path, noise(100))
    run["params"]["twice"] = {"derived": "lambda a: 2 * a"}
    shifts = numbers(run, {"a": 0.9, "twice": 1.8})["shifts"]
    assert shifts["twice"] == pytest.approx(shifts["a"])
    with pytest.raises(ValueError, match=r"`c`.*a, b and twice"):
        check(run, None, {"c": 1})


def test_the_drift_is_the_fit_with_each_cut(tmp_path):
    deviations = noise(100) + 2 * np.maximum(X - 1.6, 0) ** 2
    run = toy(tmp_path, deviations, likelihood_form="gaussian")
    panels = check(run, jobs=1).sections[0].verdicts[1].figures[0].panels[:2]
    drawn = (panel.args for panel in panels)
    lines = [(cuts, values, band[2] - values) for cuts, values, band, _ in drawn]
    assert len(lines[0][0]) == 5
    for place, kept in enumerate((5, 7, 9, 11, 12)):
        precision, design = estimate(deviations[:, :kept], "sample").precision, DESIGN[:kept]
        spread = np.linalg.inv(design.T @ precision @ design)
        best = 1 + spread @ design.T @ precision @ deviations.mean(axis=0)[:kept]
        assert [values[place] for _, values, *_ in lines] == pytest.approx(best, abs=1e-3)
        assert [line[2][place] ** 2 for line in lines] == pytest.approx(np.diag(spread), rel=1e-3)


@pytest.mark.parametrize("where", ["in every bin", "along one parameter"])
def test_a_skewness_of_1_4_is_found_with_120_mocks(where, tmp_path):
    skewed = (np.random.default_rng(0).gamma(2, size=(120, 12)) - 2) / np.sqrt(2)
    deviations = 0.1 * skewed
    if where == "along one parameter":
        # The axes of whitened noise, of which the first is the one that `a` moves along.
        axes = np.linalg.qr(np.c_[np.linalg.solve(ROOT, DESIGN), np.eye(12)[:, 2:]])[0]
        unit = np.c_[skewed[:, 0], np.random.default_rng(1).standard_normal((120, 11))]
        deviations = unit @ (ROOT @ axes).T
    found = numbers(toy(tmp_path, deviations, allow=["outliers"]))
    assert (found["mocks_are_gaussian"], found["mocks_are_independent"]) == (False, True)


def test_the_skewness_of_correlated_gaussian_bins_has_a_uniform_chance():
    rng = np.random.default_rng(0)
    sets = rng.standard_normal((300, 60, 12)) + 3 * rng.standard_normal((300, 60, 1))
    chances = np.array([gaussianity.skewness_of_bins(mocks)[1] for mocks in sets])
    assert np.mean(chances < 0.1) == pytest.approx(0.1, abs=0.05)


def test_mocks_that_share_a_box_are_not_independent(tmp_path):
    deviations = 0.8 * np.repeat(noise(40), 3, axis=0) + 0.6 * noise(120, 1)
    found = numbers(toy(tmp_path, deviations, allow=["dependent_mocks"]))
    assert found["mocks_are_independent"] is False
    assert found["neighbour_correlation"][0] == pytest.approx(0.64 * 2 / 3, abs=0.15)


def test_a_few_mocks_cannot_tell(tmp_path):
    found = numbers(toy(tmp_path, noise(6), estimator="empirical_bayes"), {"a": 1, "b": 1})
    assert passed(found)[:3] == [None] * 3
    assert passed(found)[3] is not True
    assert found["mocks_are_gaussian"] is None


def test_a_jackknife_tests_neither_the_model_nor_gaussianity(tmp_path):
    regions = np.sqrt(80) * noise(80)
    left_out = (regions.sum(axis=0) - regions) / 79
    result = check(toy(tmp_path, left_out, resampling="jackknife"), tmp_path, {"a": 1}, jobs=1)
    found = result.numbers["toy"]
    assert (passed(found), found["mock_mean_chi2"]) == ([True, None, None, True], None)
    assert found["pulls"]["a"]
    assert np.std(found["pulls"]["a"]) == pytest.approx(1, abs=0.15)
    assert "80 jackknife regions" in " ".join((tmp_path / "methods.tex").read_text().split())


def test_a_bootstrap_counts_its_regions_and_is_not_itself_called_tested(tmp_path):
    regions, rng = np.sqrt(60) * noise(60), np.random.default_rng(1)
    resamples = regions[rng.integers(60, size=(500, 60))].mean(axis=1)
    run = toy(tmp_path, resamples, data=regions.mean(axis=0), resampling="bootstrap", n_regions=60)
    result = check(run, tmp_path, {"a": 1}, jobs=1)
    found = result.numbers["toy"]
    assert (passed(found)[:3], found["mocks_are_gaussian"]) == ([True, None, None], None)
    assert (found["n_mocks"], len(found["pull_rows"])) == (60, 60)
    assert "The bootstrap itself is not tested" in str(result)
    assert "jackknife" not in str(result)
    text = " ".join((tmp_path / "methods.tex").read_text().split())
    assert "from 60 bootstrap regions" in text
    assert "cannot show whether the bootstrap itself is right" in text
    with pytest.raises(ValueError, match="a bootstrap holds only one"):
        compare(run)


@pytest.mark.parametrize(("model", "how"), [(Line, "linearised"), (Curved, "full fits")])
def test_the_pulls_are_those_of_the_fit_command_without_that_mock(model, how, tmp_path):
    deviations = noise(40)
    (section,) = check(toy(tmp_path, deviations, model), jobs=1).sections
    found = section.numbers
    assert f"are {how}" in section.verdicts[0].finding
    assert found["pull_rows"] == list(range(40))
    for trial in Recipe("sample", Request(deviations)).cross_validation()[::4]:
        row = trial.test[0]
        best = fit(toy(tmp_path, deviations[trial.train], model, deviations[row]), jobs=1)
        for name, (centre, _) in found["mock_mean_fit"].items():
            pull = (best.values[name] - centre) / best.errors[name]
            assert found["pulls"][name][row] == pytest.approx(pull, abs=0.02)


def test_held_out_pairs_measure_the_true_loss_without_bias():
    wrong = replace(estimate(noise(60), "qis"), covariance=np.diag(np.diag(COVARIANCE)))
    true = np.sum((wrong.whitener @ COVARIANCE @ wrong.whitener.T - np.eye(12)) ** 2)
    trial = Trial(3, 0, np.arange(3), np.arange(3, 9))
    sets = 5 + noise(9 * 4000).reshape(-1, 9, 12)
    losses = [pairs.pair_losses(mocks, trial, wrong).mean() for mocks in sets]
    assert np.mean(losses) == pytest.approx(true, abs=4 * np.std(losses) / np.sqrt(len(losses)))


def test_the_range_of_the_worth_holds_the_true_one():
    held = []
    for seed in range(20):
        recipe = Recipe("covariance_shrinkage", Request(noise(40, seed), target="empirical"))
        own = recipe.estimate(np.arange(40))
        low, high = pairs.worth(own, recipe, serial)
        loss = np.sum((own.whitener @ COVARIANCE @ own.whitener.T - np.eye(12)) ** 2)
        held.append(low < 12 + 12 * 13 / loss < high < 10 * low)
    assert sum(held) >= 15
    assert pairs.worth(estimate(noise(15), "qis"), Recipe("qis", Request(noise(15))), None) is None


def methods(folder):
    return " ".join((folder / "methods.tex").read_text().split())


def test_a_model_through_noisy_simulations_fails_for_its_roughness(real_data, tmp_path):
    suite = dict(np.load(real_data("suites") / "minkowski.npz"))
    places = [[*suite["parameter_names"]].index(name) for name in ("Om", "sigma8")]
    points, first = np.unique(suite["parameters"][:, places], axis=0, return_index=True)
    rough = RBFInterpolator(points, suite["simulations"].mean(axis=1)[first])

    class Interpolated(DataVector):
        def model_vector(self, a, b):
            return rough([[a, b]])[0]

    np.savez(
        tmp_path / "m.npz", mocks=suite["mocks"][100:160], x=suite["x"], segment=suite["segment"]
    )
    np.save(tmp_path / "d.npy", suite["mocks"][0])
    params = {
        "a": {"prior": {"min": 0.1, "max": 0.5}, "ref": 0.29},
        "b": {"prior": {"min": 0.0, "max": 1.5}, "ref": 0.15},
    }
    like = {"external": Interpolated, "path": str(tmp_path), "data": "d.npy", "mocks": "m.npz"}
    result = check({"likelihood": {"toy": like}, "params": params}, tmp_path, jobs=1)
    verdict, coverage = result.sections[0].verdicts[0], result.numbers["toy"]["coverage68"]
    assert (verdict.passed, "rough" in verdict.advice) == (False, True)
    assert f"{min(coverage.values()):.0%}".replace("%", r"\%") in methods(tmp_path)
    assert "rough within an error bar" in methods(tmp_path)


def test_a_scaled_covariance_is_tested_at_the_mocks_volume_and_the_data_test_the_scale(tmp_path):
    plain = numbers(toy(tmp_path, noise(60), likelihood_form="gaussian"))
    scaled = {"covariance_scale": 0.0769, "likelihood_form": "gaussian"}
    run = toy(tmp_path, noise(60), data=noise(13, 1).mean(axis=0), **scaled)
    verdict = check(run, jobs=1).sections[0].verdicts[0]
    assert (verdict.passed, "taken on trust" in verdict.advice) == (True, True)
    for key in ("scatter_ratios", "pulls"):
        assert verdict.numbers[key]["b"] == pytest.approx(plain[key]["b"], abs=1e-3)
    assert passed(numbers(toy(tmp_path, noise(60), **scaled)))[0] is None


def test_every_parameter_is_reported_under_its_label(tmp_path):
    class Seven(DataVector):
        def model_vector(self, **amplitudes):
            return np.cos(np.outer(X, np.pi * np.arange(7))) @ [amplitudes[k] for k in "abcdefg"]

    run = toy(tmp_path, noise(60), Seven)
    run["params"] = {name: WIDE | {"latex": rf"\alpha_{name}"} for name in "abcdefg"}
    run["params"]["h"] = {"derived": "lambda a, g: a + g", "latex": r"q_\parallel"}
    run["params"]["i_"] = {"derived": "lambda a, b: a - b", "latex": r"\input{x}"}
    (section,) = check(run, jobs=1).sections
    write_methods([section], tmp_path)
    for key in ("scatter_ratios", "coverage68", "skewness"):
        assert [*section.numbers[key]] == [*"abcdefgh", "i_"]
    for label in (r"$\alpha_g$", r"$q_\parallel$", r"i\_"):
        assert methods(tmp_path).count(f"for {label}") == 2
    titles = [panel.args[2] for panel in section.verdicts[0].figures[0].panels]
    assert titles[7:] == [r"pull of $q_\parallel$", "pull of i_"]


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("estimator", ["empirical_bayes", "qis"])
def test_mocks_that_cannot_be_held_out_are_counted_out_quietly(estimator, tmp_path):
    deviations = noise(60)
    deviations[:, 10:] = 0
    deviations[[3, 40], [10, 11]] = 1
    run = toy(tmp_path, deviations, estimator=estimator, allow=["outliers"])
    (section,) = check(run, jobs=1).sections
    write_methods([section], tmp_path)
    assert section.numbers["n_tested"] == len(section.numbers["pull_rows"]) == 48
    assert "48 of the 60 mocks were fitted" in str(section)
    assert "fitted 48 mocks (of 60" in methods(tmp_path)


def test_only_a_stated_speed_and_never_the_clock_keeps_the_fits_linear(tmp_path, monkeypatch):
    run = toy(tmp_path, noise(20), Curved)
    expected = numbers(run)
    for clock in ("process_time", "perf_counter"):
        monkeypatch.setattr(time, clock, itertools.count(step=100.0).__next__)
    assert numbers(run) == expected
    assert expected["full_fits"]
    assert not numbers(toy(tmp_path, noise(20), Curved, speed=1))["full_fits"]


def test_a_new_estimator_brings_its_own_words(tmp_path, monkeypatch):
    line = Estimator(ESTIMATORS["qis"].function, lambda d: 3)
    described = replace(line, description="a new way", citation="Hall2019")
    for new, words in ((line, r"as new\_one."), (described, r"as a new way \citep{Hall2019}")):
        monkeypatch.setitem(ESTIMATORS, "new_one", new)
        write_methods(
            check(toy(tmp_path, noise(20), estimator="new_one"), jobs=1).sections, tmp_path
        )
        assert words in methods(tmp_path)


def test_a_covariance_or_a_target_is_tested_against_the_mocks(tmp_path):
    np.save(tmp_path / "c.npy", 0.6 * COVARIANCE)
    run = toy(tmp_path, noise(80), covariance="c.npy", covariance_n_mocks=np.inf, n_mocks=60)
    before, given = copy.deepcopy(run), numbers(run)
    assert (given["verdicts"]["error_bars"]["answer"], run) == ("No: too small", before)
    assert given["amplitude"][0] == pytest.approx(1 / 0.6, rel=0.1)
    assert len(given["pull_rows"]) == 60
    with pytest.raises(ValueError, match="not both"):
        fit(run)
    run = toy(tmp_path, noise(60), estimator="empirical_bayes", target="c.npy")
    (section,) = check(run, jobs=1).sections
    write_methods([section], tmp_path)
    assert (passed(section.numbers)[0], passed(section.numbers)[4]) == (True, False)
    assert section.numbers["amplitude"] == pytest.approx(given["amplitude"])
    assert section.numbers["target_ratios"]["a"] == pytest.approx(given["scatter_ratios"]["a"])
    assert "We tested the target itself against 60 mocks" in methods(tmp_path)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("check")
    np.save(folder / "cov.npy", only(model_of("Demo", estimator="sample")).estimate.covariance)
    demo = {"class": "cobaya_shrinkage.Demo", "path": str(folder)}
    given = {"covariance": "cov.npy", "covariance_n_mocks": np.inf, "param_suffix": "_x"}
    run = {"likelihood": {HOSTILE: demo | {"n_mocks": 24}, "no_mocks": demo | given}}
    return check(run, folder, jobs=1), folder, run


def test_the_json_has_every_likelihood_and_nothing_is_overwritten(report):
    result, folder, run = report
    stored = json.loads((folder / "check.json").read_text())
    assert stored == result.numbers
    low, high = stored[HOSTILE]["equivalent_n_mocks"]
    assert 24 < low < high <= 10 * low
    assert [stored["no_mocks"][key] for key in ("mock_mean_chi2", "mocks_are_gaussian")] == [
        None
    ] * 2
    with pytest.raises(ValueError, match="exists"):
        check(run, folder)


def test_the_page_opens_with_the_verdicts_in_a_browser(report, browse):
    result, folder, _ = report
    page = browse(folder)
    assert page.n_drawn == len(list((folder / "figures").glob("*.pdf"))) == 5
    assert HOSTILE in page.text
    for verdict in result.sections[0].verdicts:
        assert page.text.index(verdict.finding.splitlines()[-1]) < page.text.index("A pull is")


def cited(folder):
    keys = set(
        re.findall(
            r"\\cite\w(?:\[.*?\])*\{(\w+)\}", (folder / "methods.tex").read_text(), re.DOTALL
        )
    )
    entries = (folder / "methods.bib").read_text()
    assert set(re.findall(r"@article\{(\w+),", entries)) == keys
    assert entries.count("title =") == len(keys)
    return keys


def test_the_methods_cite_only_what_was_used_and_names_stay_text(report, tmp_path):
    model = {"Kaiser1987", "Eisenstein1998", "Diemer2018"}
    assert cited(report[1]) == {"Hall2019", "Grieb2016", *model}
    text = " ".join((report[1] / "methods.tex").read_text().split())
    assert text.isascii()
    assert r"5\% \textbackslash{}input\{x\} \$a\_b\$" in text
    ratio, error = report[0].numbers[HOSTILE]["scatter_ratios"]["f"]
    assert rf"${ratio:.2f} \pm {error:.2f}$ for $f$" in text
    assert "too few to test their Gaussianity" in text
    assert "power-spectrum multipoles (P0 and P2 in bins centred on k = 0.01" in text
    assert "are that package's own" in text
    for options, keys in [
        ({"estimator": "sample"}, {"Percival2022"}),
        ({"estimator": "sample", "likelihood_form": "gaussian"}, {"Hartlap2007"}),
        ({"estimator": "qis"}, {"Ledoit2022", "Sellentin2016"}),
        ({"estimator": "covariance_shrinkage", "likelihood_form": "gaussian"}, {"Looijmans2025"}),
    ]:
        like = only(model_of("Demo", **options))
        section = replace(report[0].sections[1], analysis=like.analysis)
        write_methods([section], tmp_path)
        assert cited(tmp_path) == keys | model


def test_angular_correlations_are_cut_at_small_angles_and_cite_their_target(tmp_path):
    mocks, bins = lognormal_survey(9, lenses=1, sources=1, bands=5, side=64)

    class Amplitude(DataVector):
        def model_vector(self, a):
            return a * mocks.mean(axis=0)

    columns = {name: bins[name] for name in ("kind", "first", "second")}
    np.savez(tmp_path / "3x2.npz", data=mocks[0], mocks=mocks[1:], theta=bins.theta, **columns)
    files = dict.fromkeys(("data", "mocks"), str(tmp_path / "3x2.npz"))
    run = {"likelihood": {"toy": {"external": Amplitude, **files}}, "params": {"a": WIDE}}
    drift = check(run, tmp_path / "out", jobs=1).sections[0].verdicts[1].figures[0].panels[0]
    cuts, values, band, _ = drift.args
    # Each step adds smaller angles, so the error falls.
    np.testing.assert_allclose(cuts, np.unique(bins.theta)[3::-1])
    assert (band[2] - values)[0] > (band[2] - values)[-1]
    assert cited(tmp_path / "out") == {"Hall2019", "Joachimi2008"}


def test_every_command_takes_a_template_with_bao_entries(tmp_path):
    options, _, _ = write_multipoles(tmp_path, 40)
    entries = 1 + 0.01 * np.random.default_rng(1).standard_normal((2, 40))
    np.savetxt(tmp_path / "bao.txt", [[1.01, 0.99]], header="qpar qper")
    np.savez(tmp_path / "bao.npz", qpar=entries[0], qper=entries[1])
    options["data"] = {"spectrum": "data.txt", "bao": "bao.txt"}
    options["mocks"] = {"spectrum": "mocks", "bao": "bao.npz"}
    options |= {"template": "standard", "estimator": "sample", "likelihood_form": "gaussian"}
    options["power_spectrum"] = "eisenstein_hu"
    run = info_of("Multipoles", {"qpar": None}, **options)
    assert fit(run, jobs=1).derived["qpar"] == pytest.approx((1.01, 0.01), abs=0.01)
    assert abs(numbers(run, {"qpar": 1})["shifts"]["qpar"][0]) < 1
    (section,) = compare(run, estimators=["qis"], max_sets=2, jobs=1).sections
    assert "coverage68_qiso" in section.verdict.row


def test_on_boss_kaiser_is_biased_and_one_loop_is_not(boss_folder):
    run = {"path": str(boss_folder), "estimator": "sample"}
    kaiser = numbers(info_of("BossNgcZ1", model="kaiser", **run), {"f": 0.723})
    assert passed(kaiser) == [True, False, True, True]
    assert kaiser["mock_mean_chi2"] == pytest.approx(4.6, abs=0.1)
    assert kaiser["shifts"]["f"][0] == pytest.approx(-3.5, abs=0.1)
    assert passed(numbers(info_of("BossNgcZ1", n_mocks=100, **run), {"f": 0.723})) == [True] * 4


@pytest.mark.parametrize("command", [check, compare])
def test_an_earlier_figure_is_not_overwritten_unasked(tmp_path, command):
    (tmp_path / "figures").mkdir()
    (tmp_path / "figures" / "toy.pulls.pdf").write_text("retouched")
    with pytest.raises(ValueError, match=r"toy\.pulls\.pdf exists.*--force"):
        command(toy(tmp_path, noise(40)), tmp_path)


def test_a_sample_covariance_that_mocks_only_test_is_not_said_to_have_a_target(tmp_path):
    np.save(tmp_path / "given.npy", np.cov(noise(200, 1).T))
    run = toy(tmp_path, noise(20), covariance="given.npy", covariance_n_mocks=200)
    write_methods(check(run, jobs=1).sections, tmp_path)
    text = " ".join((tmp_path / "methods.tex").read_text().split())
    assert "as the sample covariance." in text
    assert "The target is" not in text
