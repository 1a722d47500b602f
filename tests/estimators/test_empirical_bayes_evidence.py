"""The marginal likelihood, its gradient and the posterior, against plain dense formulas."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from cobaya_shrinkage import Bins
from cobaya_shrinkage.estimators.empirical_bayes.calibration import shrunk_covariance
from cobaya_shrinkage.estimators.empirical_bayes.candidates import empirical_families
from cobaya_shrinkage.estimators.empirical_bayes.scatter import Scatter
from cobaya_shrinkage.estimators.empirical_bayes.search import Objective, fit_family
from cobaya_shrinkage.estimators.empirical_bayes.target_family import Effect

BINS = Bins([1, 2, 3, 5, 8, 1, 2, 3], [0, 0, 0, 0, 0, 1, 1, 1])


@pytest.fixture(params=[6, 30], ids=["n < d", "n > d"])
def setting(request):
    """A family with every kind of effect, as its objective and an arbitrary point."""
    rng = np.random.default_rng(request.param)
    scatter = Scatter.of(10 + rng.normal(size=(request.param, 8)) * np.arange(1, 9), BINS)
    generic = next(empirical_families(scatter))
    factor = Effect("factor", np.eye(8), 0.5)
    family = replace(generic, effects=[*generic.effects, factor], kappa=2.0)
    objective = Objective(family, family.contrasts)
    return objective, family.contrasts, rng.normal(size=objective.start().size)


def dense_target(posterior):
    design, fields, d = posterior.design, posterior.fields, posterior.d
    regression = np.eye(d)
    regression[design.children, design.parents] -= fields.link
    root = np.diag(np.exp(fields.scale)) @ np.linalg.inv(regression) * np.exp(fields.innovation)
    target = root @ root.T
    for shape, absolute, amplitude in zip(
        design.shapes.T, design.absolute, fields.amplitude, strict=True
    ):
        vector = shape * np.exp(amplitude + (0 if absolute else fields.scale))
        target += np.outer(vector, vector)
    for factor in fields.factor.reshape(-1, d):
        target += np.outer(factor, factor)
    return target


def test_the_evidence_is_a_product_of_predictive_t_densities(setting):
    objective, contrasts, point = setting
    posterior = objective.fitted(point, 0).posterior
    kappa = posterior.kappa
    scale = (kappa + 9) * dense_target(posterior)
    expected = 0.0
    for seen, mock in enumerate(contrasts.T):
        dof = kappa + 2 + seen
        expected += stats.multivariate_t(shape=scale / dof, df=dof).logpdf(mock)
        scale += np.outer(mock, mock)
    assert -posterior.cost()[0] == pytest.approx(expected, rel=1e-10)


def test_the_gradient_matches_finite_differences(setting):
    objective, _, point = setting
    steps = 1e-5 * np.eye(point.size)
    differences = [(objective(point + h)[0] - objective(point - h)[0]) / 2e-5 for h in steps]
    np.testing.assert_allclose(objective(point)[1], differences, atol=1e-6, rtol=1e-6)


def test_the_estimate_is_the_posterior_mean(setting):
    objective, contrasts, point = setting
    posterior = objective.fitted(point, 0).posterior
    kappa = posterior.kappa
    prior = (kappa + 9) * dense_target(posterior)
    expected = (prior + contrasts @ contrasts.T) / (kappa + contrasts.shape[1])
    factor = np.linalg.cholesky(expected)
    np.testing.assert_allclose(posterior.root() @ posterior.root().T, expected, atol=1e-10)
    white = posterior.whiten(factor)
    np.testing.assert_allclose(white.T @ white, np.eye(8), atol=1e-10)
    assert posterior.log_volume() == pytest.approx(np.linalg.slogdet(expected)[1] / 2)


def test_the_search_ends_at_one_maximum_from_any_start(setting):
    objective, contrasts, point = setting
    starts = (objective.fitted(p, 0) for p in (point, point / 2))
    first, second = (objective.start(fit_family(objective.family, contrasts, s)) for s in starts)
    assert objective(first)[0] < objective(point)[0] - 1
    assert objective(first)[0] == pytest.approx(objective(second)[0], abs=0.05)


def test_the_contrasts_carry_the_sample_covariance():
    mocks = np.random.default_rng(0).normal(size=(7, 8)) + 1e6
    contrasts = Scatter.of(mocks, BINS).contrasts
    np.testing.assert_allclose(contrasts @ contrasts.T / 6, np.cov(mocks.T), atol=1e-8)


def test_a_calibration_is_applied_as_far_as_it_is_significant():
    signs = np.tile([[1, -1]], 12)
    assert 1 < shrunk_covariance(signs * 1.3**0.5, 0.12) < 1.1
    assert 7 < shrunk_covariance(signs * 3.0, 0.12) < 9
    many = np.tile([[1, -1, 1, -1], [1, 1, -1, -1]], 1200) * np.sqrt([[1.3], [9.0]])
    np.testing.assert_allclose(shrunk_covariance(many, 0.12), np.diag([1.3, 9]), 0.01, 1e-12)


def test_fewer_errors_than_directions_leave_no_variance_near_zero():
    errors = np.random.default_rng(0).normal(size=(12, 8))
    assert np.linalg.eigvalsh(shrunk_covariance(errors, 1.0))[0] > 0.7


def test_the_search_gets_there_from_afar_with_many_mocks_and_bins():
    noise = np.random.default_rng(0).normal(size=(401, 321))
    mocks = noise[:, 1:] + 0.5 * noise[:, :-1]
    family = next(empirical_families(Scatter.of(mocks, Bins(range(320)))))
    fit, objective = fit_family(family, family.contrasts), Objective(family, family.contrasts)
    assert len(objective.batches) == 2
    assert np.abs(objective(objective.start(fit))[1]).max() < 0.1
