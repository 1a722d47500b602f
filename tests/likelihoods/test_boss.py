"""The paper's numbers, on the real BOSS data."""

import numpy as np
import pytest
from cobaya.log import LoggedError
from cobaya.run import run
from cobaya.yaml import yaml_load_file
from runs import ROOT, info_of, loglike, model_of, moments, only

from cobaya_shrinkage import estimate, fit
from cobaya_shrinkage.commands.compare.contest import loss

PAPER = {"model": "kaiser", "estimator": "sample", "likelihood_form": "gaussian"}
pytestmark = pytest.mark.filterwarnings("ignore:The `analytical` target")


@pytest.fixture(scope="module")
def paper(boss_folder):
    return only(model_of("BossNgcZ1", path=str(boss_folder), **PAPER))


def shrunk(paper, name, target=None, rows=slice(None)):
    request = paper.analysis.request
    return estimate(
        request.mocks[rows], name, bins=request.bins, target=target, fiducial=request.fiducial
    )


def test_a_chain_gives_the_papers_posterior(boss_folder):
    info = yaml_load_file(str(ROOT / "yaml" / "boss_paper.yaml")) | {"output": None}
    info["likelihood"]["cobaya_shrinkage.BossNgcZ1"]["path"] = str(boss_folder)
    info["sampler"]["mcmc"] |= {"seed": 1, "Rminus1_stop": 0, "max_samples": 8000}
    mean, deviation = moments(run(info)[1].samples(skip_samples=0.2))
    assert np.all(np.abs(mean - [1.945, 0.617]) < 0.3 * np.array([0.018, 0.043]))
    assert deviation == pytest.approx([0.018, 0.043], rel=0.12)


@pytest.mark.parametrize(
    ("name", "target", "diagnostics", "expected_loss", "tolerance"),
    [
        ("covariance_shrinkage", "empirical", {"intensity": 0.027698}, 0.0514, 2e-3),
        ("covariance_shrinkage", "analytical", {"intensity": 0.00205}, 0.0481, 0.03),
        ("precision_shrinkage", "empirical", {"alpha": 0.988875, "beta": 4.7171e-4}, 0.0644, 2e-3),
        ("precision_shrinkage", "analytical", {"alpha": 0.988690, "beta": 1.389e-5}, 0.0127, 0.03),
    ],
)
def test_the_estimates_from_all_mocks(name, target, diagnostics, expected_loss, tolerance, paper):
    result = shrunk(paper, name, target)
    assert result.diagnostics == pytest.approx(
        diagnostics, rel=tolerance if target == "analytical" else 2e-5
    )
    assert loss(result.precision, paper.estimate) == pytest.approx(expected_loss, rel=tolerance)


def test_nercome_from_all_mocks(paper):
    assert loss(shrunk(paper, "nercome").precision, paper.estimate) == pytest.approx(
        0.052, abs=0.006
    )


@pytest.mark.parametrize(
    ("name", "target", "published"),
    [
        ("sample", None, (6.8, 7.4, 2.2)),
        ("covariance_shrinkage", "empirical", (2.4, 1.0, 0.3)),
        ("covariance_shrinkage", "analytical", (38.3, 25.2, 10.5)),
        ("nercome", None, (3.6, 1.2, 0.5)),
        ("precision_shrinkage", "empirical", (7.2, 7.8, 2.3)),
        ("precision_shrinkage", "analytical", (6.6, 8.7, 2.9)),
    ],
)
def test_median_losses_with_24_mocks(name, target, published, paper):
    losses, failures = [], []
    for start in range(0, 2040, 24):
        try:
            losses.append(
                loss(
                    shrunk(paper, name, target, slice(start, start + 24)).precision, paper.estimate
                )
            )
        except ValueError as error:
            failures.append(str(error))
    median, above, below = published
    # Three standard errors of the difference between two medians of 85.
    assert np.median(losses) == pytest.approx(
        median, abs=3 * np.sqrt(2) * 1.25 * (above + below) / 2 / np.sqrt(85)
    )
    assert len(failures) <= 4
    assert all("indefinite" in failure for failure in failures)


@pytest.mark.parametrize(
    ("name", "chi2", "b", "f"),
    [
        ("NgcZ1", 17.33, 1.9446, 0.6176),
        ("SgcZ1", 26.48, 1.9470, 0.5579),
        ("NgcZ3", 10.66, 2.1330, 0.5968),
        ("SgcZ3", 16.97, 2.1090, 0.6325),
    ],
)
def test_best_fits_from_the_covariance_files(name, chi2, b, f, boss_folder):
    (covariance,) = boss_folder.glob(f"C_2048_*{name[:3].upper()}_{name[3:].lower()}*")
    best = fit(
        info_of(
            f"Boss{name}",
            path=str(boss_folder),
            covariance=covariance.name,
            covariance_n_mocks=2048,
            **PAPER,
        )
    )
    assert best.values == pytest.approx({"b": b, "f": f}, abs=2e-4)
    (goodness,) = best.goodness.values()
    assert goodness.chi_squared == pytest.approx(chi2, abs=0.01)


def test_the_fine_window(boss_folder, real_data):
    (window,) = real_data("boss_window_stand_in").glob("W_*")
    best = fit(info_of("BossNgcZ1", path=str(boss_folder), window=str(window), **PAPER))
    assert best.values == pytest.approx({"b": 1.9430, "f": 0.6164}, abs=5e-4)


def test_unequal_cuts_reach_the_hartlap_factor(boss_folder):
    like = only(model_of("BossNgcZ1", path=str(boss_folder), kmax=[0.1, 0.06], n_mocks=30, **PAPER))
    np.testing.assert_allclose(
        like.estimate.precision @ like.estimate.covariance, np.eye(14) * 14 / 29, atol=1e-10
    )


@pytest.mark.parametrize("name", ["NgcZ1", "SgcZ1", "NgcZ3", "SgcZ3"])
def test_the_defaults_run_on_every_sample_with_no_warning(name, boss_folder):
    model = model_of(f"Boss{name}", path=str(boss_folder))
    like = only(model)
    assert (like.estimate.estimator, like.estimate.n_mocks, like.warnings) == (
        "empirical_bayes",
        2048,
        [],
    )
    assert -40 < loglike(model, {"b": 2, "f": 0.7, "b2": 0, "bs": 0}) < 0


def test_missing_files_give_the_install_command(boss_folder, tmp_path):
    with pytest.raises(LoggedError, match=r"cobaya-install cobaya_shrinkage\.BossSgcZ3"):
        model_of("BossSgcZ3", path=str(boss_folder), estimator="nercome")
    with pytest.raises(LoggedError, match=r"cobaya-install cobaya_shrinkage\.BossNgcZ1"):
        model_of("BossNgcZ1", path=str(tmp_path))


def test_one_loop_fits_the_data_to_k_of_a_fifth(boss_folder):
    best = fit(info_of("BossNgcZ1", path=str(boss_folder), kmin=0.02, kmax=0.2, estimator="sample"))
    (goodness,) = best.goodness.values()
    assert len(goodness.directions) == 36
    assert goodness.chi_squared == pytest.approx(31, abs=2.5)
