"""Each form against SciPy's density, and against published values."""

import numpy as np
import pytest
from scipy import stats

from cobaya_shrinkage import estimate
from cobaya_shrinkage.forms.family import percival_exponent

N, D = 30, 6
RNG = np.random.default_rng(0)
MOCKS = RNG.standard_normal((N, D)) @ (np.eye(D) + 0.4 * np.eye(D, k=1))
RESIDUALS = RNG.standard_normal((2, 5, D))
S = np.cov(MOCKS.T)
SHRUNK = ["covariance_shrinkage", "precision_shrinkage", "nercome", "qis"]


def check(fit, form, density):
    expected = density.logpdf(RESIDUALS)
    np.testing.assert_allclose(fit.loglike(RESIDUALS, form, normalize=True), expected, rtol=1e-9)
    np.testing.assert_allclose(
        fit.loglike(RESIDUALS, form), expected - density.logpdf(np.zeros(D)), rtol=1e-8
    )


def test_sample_gaussian_has_the_hartlap_factor():
    check(
        estimate(MOCKS, "sample"),
        "gaussian",
        stats.multivariate_normal(cov=S * (N - 1) / (N - D - 2)),
    )


def test_sample_sellentin_heavens_has_no_hartlap_factor():
    density = stats.multivariate_t(df=N - D, shape=S * (N - 1) / (N - D))
    check(estimate(MOCKS, "sample"), "sellentin_heavens", density)


@pytest.mark.parametrize("name", [*SHRUNK, "empirical_bayes"])
def test_a_shrunk_gaussian_has_no_hartlap_factor(name):
    fit = estimate(MOCKS, name, directions=np.ones(D))
    check(fit, "gaussian", stats.multivariate_normal(cov=fit.covariance))


@pytest.mark.parametrize("name", SHRUNK)
@pytest.mark.parametrize("form", ["auto", "sellentin_heavens"])
def test_a_shrunk_estimate_takes_the_place_of_the_sample(name, form):
    fit = estimate(MOCKS, name, directions=np.ones(D))
    check(fit, form, stats.multivariate_t(df=N - D, shape=fit.covariance * (N - 1) / (N - D)))


def test_the_predictive_t_has_the_estimate_as_its_covariance():
    fit = estimate(MOCKS, directions=np.ones(D))
    check(fit, "auto", stats.multivariate_t(df=fit.dof, shape=fit.covariance * (1 - 2 / fit.dof)))


@pytest.mark.parametrize(
    ("sizes", "m"), [((24, 18, 2), 7.972973), ((30, 18, 2), 14.935484), ((1000, 72, 7), 942.474605)]
)
def test_percivals_exponent(sizes, m):
    assert percival_exponent(*sizes) == pytest.approx(m, abs=1e-6)


def test_auto_is_percival_for_the_sample():
    t_squared = np.vecdot(RESIDUALS @ np.linalg.inv(S), RESIDUALS)
    expected = -percival_exponent(N, D, 2) / 2 * np.log1p(t_squared / (N - 1))
    np.testing.assert_allclose(
        estimate(MOCKS, "sample").loglike(RESIDUALS, n_parameters=2), expected
    )


@pytest.mark.parametrize(
    ("name", "n", "options", "message"),
    [
        ("sample", N, {}, "needs `n_parameters`"),
        ("sample", N, {"n_parameters": 2, "normalize": True}, "none.*sellentin_heavens"),
        ("sample", N, {"n_parameters": 7}, "no more parameters than bins"),
        ("qis", N, {"form": "percival", "n_parameters": 2}, "does not apply"),
        ("empirical_bayes", N, {"form": "percival", "n_parameters": 2}, "does not apply"),
        ("qis", D, {"normalize": True}, "none with 6 mocks for 6 bins.*gaussian"),
        ("qis", N, {"form": "hartlap"}, "Choose from auto, gaussian"),
        ("qis", N, {"residual": np.ones(D + 1)}, "6 values along its last axis"),
        ("qis", N, {"residual": np.full(D, np.nan)}, "NaN"),
    ],
)
def test_a_form_that_does_not_apply_is_refused(name, n, options, message):
    with pytest.raises(ValueError, match=message):
        estimate(MOCKS[:n], name, directions=np.ones(D)).loglike(
            **{"residual": RESIDUALS, **options}
        )
