"""Analytic marginalisation against brute-force integrals."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from cobaya_shrinkage import estimate
from cobaya_shrinkage.forms.density import Density, LinearPrior
from cobaya_shrinkage.forms.marginal import Marginal

D = 7
RNG = np.random.default_rng(1)
MOCKS = RNG.standard_normal((25, D)) @ (np.eye(D) + 0.4 * np.eye(D, k=1))
DATA, BASIS = 2 * RNG.standard_normal(D), RNG.standard_normal((3, D))
FORMS = [
    ("sample", "gaussian"),
    ("sample", "sellentin_heavens"),
    ("sample", "percival"),
    ("empirical_bayes", "sellentin_heavens"),
]
FLAT, NARROW, WIDE = LinearPrior(), LinearPrior(0.7, 0.3), LinearPrior(-1.0, 4.0)


def integral(loglike, templates, priors):
    """Integrate over two amplitudes, on a grid that reaches far into the tails."""
    u = np.linspace(-6, 6, 601)
    axis = 0.5 * np.sinh(u)
    amplitudes = np.stack(np.meshgrid(axis, axis, indexing="ij"), axis=-1)
    terms = loglike(DATA - BASIS[0] - amplitudes @ templates)
    for index, prior in enumerate(priors):
        weight = np.log(0.5 * np.cosh(u) * (u[1] - u[0]))
        if prior.scale < math.inf:
            weight += stats.norm(prior.loc, prior.scale).logpdf(axis)
        terms += np.expand_dims(weight, 1 - index)
    return special.logsumexp(terms)


@pytest.mark.parametrize(("name", "form"), FORMS)
@pytest.mark.parametrize("priors", [(FLAT, FLAT), (NARROW, WIDE), (WIDE, FLAT), (FLAT, NARROW)])
def test_marginalising_equals_integrating(name, form, priors):
    fit = estimate(MOCKS, name, directions=np.ones(D))
    normalize = form != "percival" and FLAT not in priors
    density = Density(DATA, fit.factor, fit.form(form, 3), None, priors, normalize)
    expected = integral(lambda r: fit.loglike(r, form, 3, normalize), BASIS[1:], priors)
    assert density(np.eye(3), BASIS) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("name", "form"), [pair for pair in FORMS if pair[1] != "percival"])
def test_an_added_covariance_is_a_convolution(name, form):
    fit, added = estimate(MOCKS, name, directions=np.ones(D)), BASIS[1:].T @ BASIS[1:]
    density = Density(DATA, fit.factor, fit.form(form), added, normalize=True)
    expected = integral(
        lambda r: fit.loglike(r, form, normalize=True), BASIS[1:], [LinearPrior(0, 1)] * 2
    )
    assert density(np.eye(1), BASIS[:1]) == pytest.approx(expected, abs=1e-6)


def test_an_added_covariance_and_a_template_combine():
    fit, added = estimate(MOCKS, "sample"), np.outer(BASIS[2], BASIS[2])
    density = Density(DATA, fit.factor, fit.form("percival", 3), added, [FLAT])
    expected = integral(
        lambda r: fit.loglike(r, "percival", 3), BASIS[1:], [FLAT, LinearPrior(0, 1)]
    )
    assert density(np.eye(2), BASIS[:2]) == pytest.approx(expected, abs=1e-6)


def rows_for(least, absorbed, strengths):
    return np.vstack(
        [
            np.sqrt([*absorbed, least]),
            np.eye(len(strengths), len(strengths) + 1) * np.sqrt([*strengths, 0]),
        ]
    )


def test_the_reference_value_of_the_scale_mixture():
    assert Marginal(8, 0, 2)(rows_for(0.5, (2, 0.1), (0.3, 5))) == pytest.approx(
        -5.261304, abs=1e-6
    )


@given(st.floats(2, 3000), st.floats(0, 50), st.integers(1, 30), st.integers(0, 2**16))
def test_the_quadrature_holds_for_any_priors_even_more_than_m(m, least, count, seed):
    rng = np.random.default_rng(seed)
    absorbed, strengths = 10 ** rng.uniform(-3, 2, count), 10 ** rng.uniform(-4, 5, count)
    log_t = np.linspace(-45, 10, 22001)
    damping = 1 + 2 * np.exp(log_t)[:, None] * strengths
    terms = m / 2 * log_t - np.exp(log_t) * (1 + least + np.sum(absorbed / damping, axis=1))
    expected = (
        special.logsumexp(terms - np.log(damping).sum(axis=1) / 2)
        + math.log(0.0025)
        - math.lgamma(m / 2)
    )
    assert Marginal(m, 0, count)(rows_for(least, absorbed, strengths)) == pytest.approx(
        expected, abs=1e-5
    )


def test_integrals_that_diverge_are_refused():
    fit = estimate(MOCKS, "sample")
    with pytest.raises(ValueError, match="cannot be integrated over 4"):
        Marginal(3.5, 4, 0)
    with pytest.raises(ValueError, match="degenerate"):
        Density(DATA, fit.factor, fit.form("gaussian"), None, [FLAT, FLAT])(
            np.eye(3), BASIS[[0, 1, 1]]
        )
    with pytest.raises(ValueError, match="flat prior"):
        Density(DATA, fit.factor, fit.form("gaussian"), None, [FLAT], normalize=True)


@pytest.mark.parametrize("form", ["gaussian", "sellentin_heavens"])
@pytest.mark.parametrize("priors", [(FLAT, FLAT), (NARROW, WIDE), (WIDE, FLAT)])
def test_drawn_amplitudes_follow_their_posterior(form, priors):
    fit = estimate(MOCKS[:12], "sample")
    density = Density(DATA, fit.factor, fit.form(form), None, priors)
    # Each point seeds its own draw, so the points differ in their last digits.
    draws = np.array(
        [density.draw_amplitudes(np.eye(3) * (1 + 1e-12 * i), BASIS) for i in range(1000)]
    )

    axis = np.linspace(-12, 12, 241)
    grid = np.stack(np.meshgrid(axis, axis, indexing="ij"), axis=-1).reshape(-1, 2)
    log_posterior = fit.loglike(DATA - BASIS[0] - grid @ BASIS[1:], form)
    log_posterior -= (
        np.sum(((grid - [p.loc for p in priors]) / [p.scale for p in priors]) ** 2, 1) / 2
    )
    weights = special.softmax(log_posterior)
    mean = weights @ grid
    width = np.sqrt(weights @ (grid - mean) ** 2)
    assert np.all(np.abs(draws.mean(axis=0) - mean) < 4 * width / 1000**0.5)
    assert draws.std(axis=0) == pytest.approx(width, rel=0.11)
