"""The best fit, its p-values, and the number of mocks that a sample covariance needs."""

from dataclasses import replace

import matplotlib
import numpy as np
import pytest
from cobaya.run import run
from runs import PLANCK, info_of, model_of, moments, only
from scipy import stats

from cobaya_shrinkage import (
    AngularBins,
    Bins,
    CorrelationBins,
    Estimate,
    JointBins,
    MultipoleBins,
    TriangleBins,
    error_inflation,
    estimate,
    fit,
    mocks_needed,
)
from cobaya_shrinkage.analysis.analysis import analyse
from cobaya_shrinkage.commands.compare.contest import loss
from cobaya_shrinkage.commands.fit.residuals import save_figure
from cobaya_shrinkage.commands.shared import budget, goodness
from cobaya_shrinkage.commands.shared.refits import Recipe
from cobaya_shrinkage.estimators.method import Method
from cobaya_shrinkage.measurement.measurement import Measurement
from cobaya_shrinkage.models.protocol import Linearization


@pytest.mark.parametrize("form", ["gaussian", "sellentin_heavens", "percival"])
def test_the_best_fit_and_its_errors_are_those_of_the_posterior(form, tmp_path):
    info = info_of("Demo", estimator="sample", likelihood_form=form, n_mocks=26)
    best = fit(info, tmp_path / "fit.pdf")
    (like,) = best.goodness
    axes = [best.values[name] + best.errors[name] * np.linspace(-9, 9, 145) for name in "bf"]
    density = np.exp([[like.logp(b=b, f=f) for f in axes[1]] for b in axes[0]])
    assert np.unravel_index(density.argmax(), density.shape) == (72, 72)
    for name, axis, marginal in zip(
        "bf", axes, (density.sum(axis=1), density.sum(axis=0)), strict=True
    ):
        low, high = np.interp(
            [0.1587, 0.8413], (np.cumsum(marginal) - marginal / 2) / marginal.sum(), axis
        )
        assert best.errors[name] == pytest.approx((high - low) / 2, rel=0.02)
    assert (tmp_path / "fit.pdf").read_bytes().startswith(b"%PDF")


def test_marginalised_parameters_get_the_values_that_sampling_them_gives():
    options = {
        "model": "one_loop",
        "estimator": "sample",
        "likelihood_form": "gaussian",
        "kmax": 0.15,
    }
    fixed = {"b2": 0, "bs": 0}
    best = fit(info_of("Demo", fixed, **options))
    mcmc = {
        "seed": 1,
        "max_samples": 6000,
        "Rminus1_stop": 0,
        "covmat": best.covariance,
        "covmat_params": [*best.values],
    }
    chain = run(info_of("Demo", fixed, marginalize=[], **options) | {"sampler": {"mcmc": mcmc}})[1]
    mean, deviation = moments(chain.samples(skip_samples=0.2), best.values)
    assert list(best.values) == ["b", "f", "alpha0", "alpha2", "sn0", "sn2"]
    assert np.all(np.abs(mean - list(best.values.values())) < 0.3 * deviation)
    assert deviation == pytest.approx(list(best.errors.values()), rel=0.15)
    assert [one.directions.shape[1] for one in best.goodness.values()] == [6]


def test_a_joint_fit_shares_the_cosmology():
    demo = {
        "class": "cobaya_shrinkage.Demo",
        "estimator": "sample",
        "likelihood_form": "gaussian",
        "power_spectrum": "boltzmann",
    }
    info = {
        "theory": {"camb": None},
        "params": PLANCK | {"ns": {"prior": {"min": 0.5, "max": 1.5}}},
    }
    one = fit(info | {"likelihood": {"a": demo}})
    two = fit(info | {"likelihood": {"a": demo, "b": demo | {"param_suffix": "_b"}}})
    assert two.values["ns"] == pytest.approx(one.values["ns"], abs=1e-3)
    assert two.errors["ns"] == pytest.approx(one.errors["ns"] / np.sqrt(2), rel=0.02)


def test_derived_parameters_are_printed_with_their_errors():
    derived = {"fsigma8": None, "beta": {"derived": "lambda b, f: f / b"}, "t_squared": None}
    best = fit(info_of("Demo", derived, estimator="sample"))
    b, f = best.values.values()
    gradient = np.array([-f / b**2, 1 / b])
    assert set(best.derived) == {"fsigma8", "beta"}
    assert best.derived["beta"] == pytest.approx(
        (f / b, np.sqrt(gradient @ best.covariance @ gradient)), rel=1e-3
    )
    value, error = best.derived["fsigma8"]
    assert error / value == pytest.approx(best.errors["f"] / f)
    assert f"fsigma8 = {value:.4f} ± {error:.4f}  (derived)" in str(best)


def test_every_statistic_of_a_joint_vector_gets_its_own_axes(tmp_path):
    scales = np.linspace(0.02, 0.1, 4)
    fields = np.repeat(np.transpose(np.triu_indices(6)), 4, axis=0)
    blocks = {
        "pk": MultipoleBins(np.tile(scales, 2), np.repeat([0, 2], 4)),
        "xi": CorrelationBins(1000 * scales, np.zeros(4)),
        "bk": TriangleBins(np.outer(scales, np.ones(3))),
        "cl": AngularBins(np.tile(5000 * scales, 21), *fields.T),
    }
    bins = JointBins(blocks)
    data, *mocks = 1 + np.random.default_rng(0).standard_normal((31, len(bins)))
    analysis = analyse(Measurement(data, bins, np.array(mocks)), Method("qis"))
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        save_figure([("a$b", analysis, np.ones(len(bins)))], tmp_path / "fit.svg")
    drawn = (tmp_path / "fit.svg").read_text()
    for text in ("a$b: pk", ">P2<", "k [h/Mpc]", blocks["xi"].x_label, "a$b: bk", ">4 x 5<"):
        assert text in drawn


D = 10


def simulated_p_values(name, n_sets, n_data, d=D, added=None, inflations=(1,)):
    """Return each line's p-value for new data, under estimates from new mocks.

    The shape is (inflations of the data's variance, sets, data, lines).
    """
    rng, x, p_values = np.random.default_rng(0), np.arange(1.0, d + 1), []
    directions = np.array([1 / x, np.ones(d)])
    root = np.linalg.cholesky(0.5 ** np.abs(x - x[:, None]) / np.outer(x, x))
    for _ in range(n_sets):
        data, mocks = np.split(rng.standard_normal((n_data + 20, d)) @ root.T, [n_data])
        if added is not None:
            data += rng.multivariate_normal(np.zeros(d), added, n_data)
        around = Linearization(1 / x, np.empty((0, d)), directions)
        method = Method(name, allow=("outliers", "dependent_mocks"))
        analysis = analyse(Measurement(data[0], Bins(x), mocks, added=added), method, around)
        refits, recipe = [], Recipe.of(analysis)
        if goodness.needs_calibration(analysis):
            refits = recipe.refits(recipe.cross_validation(), lambda f, tasks, _: map(f, tasks), "")
        found = goodness.Goodness(analysis, np.zeros(d), directions.T, refits)
        for row in np.multiply.outer(np.sqrt(inflations), data).reshape(-1, d):
            p_values.append([test.p_value for test in found.tests_of(row)])
    return np.reshape(p_values, (n_sets, len(inflations), n_data, -1)).swapaxes(0, 1)


def test_p_values_of_the_sample_are_uniform_but_not_from_a_chi_squared_table():
    t_squared, h_squared, table = simulated_p_values("sample", 1500, 1)[0, :, 0].T
    assert np.array_equal(t_squared, h_squared)
    assert stats.kstest(t_squared, "uniform").pvalue > 0.001
    assert stats.kstest(table, "uniform").pvalue < 1e-6


@pytest.mark.parametrize(
    ("name", "n_sets", "added"),
    [("covariance_shrinkage", 300, None), ("qis", 200, np.diag(np.arange(1.0, D + 1) ** -2))],
)
def test_calibrated_p_values_are_uniform(name, n_sets, added):
    p_values = simulated_p_values(name, n_sets, 1, added=added)[0, :, 0, 0]
    assert stats.kstest(p_values, "uniform").pvalue > 0.001


def test_the_defaults_p_values_are_uniform_and_show_a_chi_squared_that_is_30_percent_high():
    # An estimate is dear and data are cheap, so a few sets of 20 mocks each meet many data.
    n_sets, n_data = 5, 200
    p_values = simulated_p_values("empirical_bayes", n_sets, n_data, 32, inflations=(1, 1.3))
    right, inflated = stats.norm.isf(p_values[..., 0])
    limit = 4 * np.sqrt((1 / 20 + 1 / n_data) / n_sets)
    assert abs(right.mean()) < limit < inflated.mean()
    assert right.std() == pytest.approx(1, abs=0.25)


def test_a_wrong_model_gets_a_tiny_p_value():
    (sample,) = fit(info_of("Demo", {"b": 2.3}, n_mocks=24), jobs=1).goodness.values()
    assert "calibrated on 24" in sample.tests[0].distribution
    assert sample.tests[0].p_value < 1e-4


def test_a_known_covariance_gets_a_plain_chi_squared():
    analysis = only(model_of("Demo", estimator="sample")).analysis
    known = replace(analysis, estimate=replace(analysis.estimate, n_mocks=np.inf), request=None)
    residual = known.estimate.factor @ np.ones(18)
    (line,) = goodness.Goodness(
        known, known.measurement.data - residual, np.empty((18, 0)), []
    ).tests
    assert (line.value, line.p_value) == pytest.approx((18, stats.chi2.sf(18, 18)))


def test_hartlap_needs_146_mocks_to_match_sellentin_heavens_with_126():
    assert (
        round(mocks_needed(error_inflation(126, 36, 2, "sellentin_heavens"), 36, 2, "gaussian"))
        == 146
    )


def test_the_inflations_and_the_samples_loss_agree_with_simulation():
    rng, n, p = np.random.default_rng(0), 30, 2
    truth = replace(
        estimate(rng.standard_normal((n, D)), "sample"), covariance=np.eye(D), n_mocks=np.inf
    )
    variances, errors, losses = {"gaussian": [], "sellentin_heavens": [], "percival": []}, [], []
    for _ in range(3000):
        data, *mocks = rng.standard_normal((n + 1, D))
        sample = Estimate("sample", np.cov(mocks, rowvar=False), n)
        inverse = np.linalg.inv(sample.covariance)
        spread = np.linalg.inv(inverse[:p, :p])
        best = spread @ inverse[:p] @ data
        least = data @ inverse @ data - best @ inverse[:p, :p] @ best
        for name, values in variances.items():
            form = sample.form(name, p)
            values.append(
                spread[0, 0]
                * (form.scale if form.is_gaussian else (n - 1 + least) / (form.exponent - p - 2))
            )
        errors += list(best)
        losses.append(loss(sample.precision, truth))
    for name, values in variances.items():
        assert error_inflation(n, D, p, name) == pytest.approx(np.sqrt(np.mean(values)), rel=0.012)
    assert budget.scatter_inflation(n, D, p) == pytest.approx(np.std(errors), rel=0.03)
    assert budget.equivalent_mocks(np.sqrt(np.mean(np.square(losses))), D, 10**9) == pytest.approx(
        n, abs=0.5
    )


def test_the_mocks_mean_gives_the_true_growth_rate_by_default(boss_folder, tmp_path):
    path = str(boss_folder)
    whole = only(
        model_of("BossNgcZ1", path=path, model="kaiser", estimator="sample", kmin=0, kmax=0.4)
    ).measurement
    table = [whole.bins.k[:40], *whole.mocks.mean(axis=0).reshape(2, 40), whole.bins.n_modes[:40]]
    np.savetxt(tmp_path / "mean.txt", np.transpose(table), header="k P0 P2 n_modes")
    pulls, mean = [], {"data": str(tmp_path / "mean.txt"), "allow": ["mock_mean"]}
    for options in ({}, {"kmin": 0.02, "kmax": 0.2}, {"model": "kaiser"}):
        best = fit(info_of("BossNgcZ1", path=path, **mean, **options), jobs=1)
        pulls.append((best.values["f"] - 0.723) / best.errors["f"])
    assert np.all(np.abs(pulls[:2]) < 1)
    assert pulls[2] == pytest.approx(-3.5, abs=0.2)
