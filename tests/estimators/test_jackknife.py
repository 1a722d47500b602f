"""Jackknives and bootstraps in place of mocks."""

import numpy as np
import pytest
from cobaya.log import LoggedError
from runs import K, model_of, only, write_multipoles
from scipy import stats

from cobaya_shrinkage import Estimate, estimate
from cobaya_shrinkage.analysis.analysis import analyse
from cobaya_shrinkage.commands.cli import main
from cobaya_shrinkage.estimators.guard.idle_bins import idle_bins
from cobaya_shrinkage.estimators.method import Method
from cobaya_shrinkage.measurement.loader import load
from cobaya_shrinkage.measurement.options import AnyFiles


def leave_one_out(regions):
    return (regions.sum(axis=0) - regions) / (len(regions) - 1)


def test_a_jackknife_of_a_mean_gives_the_covariance_of_the_mean():
    regions = 5 + np.random.default_rng(0).standard_normal((40, 6))
    fit = estimate(leave_one_out(regions), "sample", resampling="jackknife")
    np.testing.assert_allclose(fit.covariance, np.cov(regions.T) / 40, rtol=1e-9)
    assert fit.n_mocks == 40


def test_a_run_takes_a_jackknife_whole_or_not_at_all(tmp_path):
    files, _, regions = write_multipoles(tmp_path, n_mocks=30)
    np.save(tmp_path / "left_out.npy", leave_one_out(regions))
    np.save(tmp_path / "covariance.npy", np.cov(regions.T))
    files |= {"mocks": "left_out.npy", "resampling": "jackknife", "estimator": "sample"}
    fit = only(model_of("Multipoles", **files)).estimate
    np.testing.assert_allclose(fit.covariance, np.cov(regions.T) / 30, rtol=1e-7)
    matrix = {"mocks": None, "covariance": "covariance.npy", "covariance_n_mocks": 30}
    for options in ({"n_mocks": 25}, {"exclude_mock_ids": [3]}, matrix):
        with pytest.raises(LoggedError, match="`resampling: jackknife`"):
            model_of("Multipoles", **files | options)


def test_the_default_sees_a_jackknife_as_the_regions_themselves():
    regions = np.random.default_rng(1).gamma(20, size=(24, 10))
    shrunk = regions.mean(axis=0) + (regions - regions.mean(axis=0)) / np.sqrt(24)
    fit = estimate(leave_one_out(regions), resampling="jackknife")
    np.testing.assert_allclose(fit.covariance, estimate(shrunk).covariance, rtol=1e-4, atol=1e-6)
    with pytest.raises(ValueError, match="Choose from jackknife, bootstrap"):
        estimate(regions, resampling="subsamples")


def write_data(folder, vector, digits=18):
    table = np.column_stack([K, *vector.reshape(2, -1)])
    np.savetxt(folder / "data.txt", table, f"%.{digits}e", header="k P0 P2")


@pytest.mark.parametrize(
    "measured", [np.asarray, lambda mean: mean**2 / 1e5], ids=["mean", "square"]
)
def test_a_jackknife_that_is_given_as_mocks_stops(tmp_path, measured):
    files, _, regions = write_multipoles(tmp_path, n_mocks=40)
    np.save(tmp_path / "left_out.npy", measured(leave_one_out(regions)))
    write_data(tmp_path, measured(regions.mean(axis=0)), digits=4)
    files |= {"mocks": "left_out.npy", "estimator": "qis", "allow": ["misfit"]}
    with pytest.raises(LoggedError, match=r"resampling: jackknife.*allow: \[mock_mean\]"):
        model_of("Multipoles", **files)
    for way_out in ({"resampling": "jackknife"}, {"allow": ["misfit", "mock_mean"]}):
        assert only(model_of("Multipoles", **files | way_out)).estimate.n_mocks == 40


def test_the_command_stops_only_for_data_that_are_these_mocks_mean(tmp_path, capsys):
    _, _, mocks = write_multipoles(tmp_path, n_mocks=40)
    words = ["estimate", "mocks", "--path", str(tmp_path), "--estimator", "qis", "--force"]
    words += ["-o", str(tmp_path / "out.npz"), "--n-mocks", "20"]
    assert not main(words)
    for sound in (np.concatenate([2000 / K, 800 / K]), mocks[20:].mean(axis=0), mocks.mean(axis=0)):
        write_data(tmp_path, sound)
        assert not main([*words, "--data", "data.txt"])
    write_data(tmp_path, mocks[:20].mean(axis=0))
    assert main([*words, "--data", "data.txt"])
    assert "mock_mean" in capsys.readouterr().err


@pytest.mark.parametrize("as_arrays", [False, True])
def test_few_digits_do_not_hide_a_jackknife(tmp_path, as_arrays):
    truth = np.geomspace(500, 20, 20)
    regions = truth * (1 + 0.5 * np.random.default_rng(0).standard_normal((200, 20)))

    def run(data, mocks):
        given = {"data": data, "mocks": mocks}
        for name, values in given.items():
            np.savetxt(path := tmp_path / f"{name}.txt", values, "%.4g")
            given[name] = np.loadtxt(path) if as_arrays else str(path)
        return analyse(load(AnyFiles(**given)), Method("sample"))

    with pytest.raises(ValueError, match=r"in every digit.*resampling: jackknife"):
        run(regions.mean(axis=0), leave_one_out(regions))
    assert run(truth, truth + (regions - truth) / 50).estimate.n_mocks == 200


def resampled(regions, count, rng):
    n = len(regions)
    return rng.multinomial(n, np.full(n, 1 / n), count) @ regions / n


@pytest.mark.parametrize(("name", "d"), [("sample", 18), ("empirical_bayes", 40)])
def test_a_bootstrap_counts_as_its_regions(name, d):
    rng = np.random.default_rng(0)
    rows = resampled(5 + rng.standard_normal((30, d)), 500, rng)
    fit = estimate(rows, name, resampling="bootstrap", n_regions=30)
    assert fit.n_mocks == 30
    assert np.mean(np.diag(fit.covariance)) == pytest.approx(1 / 30, rel=0.15)
    if name == "sample":
        np.testing.assert_allclose(fit.covariance, np.cov(rows.T) * 30 / 29, atol=1e-12)


@pytest.mark.parametrize(("count", "worth"), [(500, 30), (60, 20)])
def test_bootstraps_cover(count, worth):
    rng, d, covered = np.random.default_rng(0), 8, []
    for _ in range(80):
        rows = resampled(rng.standard_normal((30, d)), count, rng)
        fit = estimate(rows, "sample", resampling="bootstrap", n_regions=30, allow=["outliers"])
        form, offset = fit.form(n_parameters=1), fit.whitener @ np.ones(d)
        white = rng.standard_normal((200, d)) / np.sqrt(30) @ fit.whitener.T
        along, dof = (white @ offset) ** 2 / (offset @ offset), form.exponent - 1
        pulls = np.sqrt(along * dof / (form.scale + np.vecdot(white, white) - along))
        covered.append(np.mean(pulls < stats.t.ppf(stats.norm.cdf(1), dof)))
    assert fit.n_mocks == worth
    assert np.mean(covered) == pytest.approx(0.683, abs=0.04)  # Its error is 0.012.


@pytest.mark.parametrize("n_regions", [3, 30])
def test_few_regions_do_not_feign_a_relation_among_rounded_bins(n_regions):
    rng = np.random.default_rng(0)
    for _ in range(20):
        rows = resampled(200 + 50 * rng.standard_normal((n_regions, 40)), 100, rng)
        rows = rows.round(1)
        assert not idle_bins(rows, None, (), n_regions)
    rows[:, 7] = rows[:, 2]
    assert [*idle_bins(rows, None, (), n_regions)] == [7]


def test_a_bootstrap_needs_its_true_number_of_regions():
    rng = np.random.default_rng(0)
    rows = np.float32(resampled(5 + rng.standard_normal((12, 20)), 300, rng))
    for options, message in [
        ({"resampling": "bootstrap"}, "needs `n_regions`"),
        ({"n_regions": 12}, "belongs to `resampling: bootstrap`"),
        ({"resampling": "bootstrap", "n_regions": 30}, "true `n_regions`"),
        ({}, "`resampling: bootstrap`"),
    ]:
        with pytest.raises(ValueError, match=message):
            estimate(rows, "qis", **options)


def test_a_run_and_the_command_take_a_bootstrap(tmp_path):
    files, _, regions = write_multipoles(tmp_path, n_mocks=30)
    rows = resampled(regions, 400, np.random.default_rng(0))
    np.save(tmp_path / "resamples.npy", rows)
    options = {"estimator": "qis", "resampling": "bootstrap", "n_regions": 30}
    words = [f"--{key}={value}" for key, value in options.items()]
    assert not main(["estimate", str(tmp_path / "resamples.npy"), *words, f"-o{tmp_path}/out.npz"])
    files |= options | {"mocks": "resamples.npy", "allow": ["misfit"]}
    for fit in (
        only(model_of("Multipoles", **files)).estimate,
        Estimate.load(tmp_path / "out.npz"),
    ):
        assert fit.n_mocks == 30
        np.testing.assert_allclose(fit.covariance, estimate(rows, **options).covariance, rtol=1e-6)
