"""The guard on the mocks: what stops a run, what is only named, and what passes in silence."""

import json
import re
import warnings

import numpy as np
import pytest
from cobaya.log import LoggedError
from runs import model_of, only, write_multipoles

from cobaya_shrinkage import Bins, estimate
from cobaya_shrinkage.estimators.guard import inspect

K = np.arange(0.015, 0.1, 0.01)
MEAN = np.concatenate([2000 / K, 800 / K])
SCATTER = np.concatenate([0.0018 / K * 2000 / K, 0.011 / K * 800 / K])
FAULTS = {
    "zeros": lambda mocks: 0 * mocks[0],
    "scaled": lambda mocks: 1.3 * mocks[0],
    "shot noise": lambda mocks: mocks[0] + np.repeat([5000, 0], 9),
    "totals": lambda mocks: mocks.sum(axis=0),
}


def noise(n, seed=0, d=18):
    return np.random.default_rng(seed).standard_normal((n, d))


def spectra(n, seed=0):
    return MEAN + SCATTER * noise(n, seed)


def views(n, per_box, correlation):
    shared = np.repeat(noise(n // per_box, 1), per_box, axis=0)
    return MEAN + SCATTER * (correlation**0.5 * shared + (1 - correlation) ** 0.5 * noise(n))


def said(mocks, **options):
    """Return what `estimate` says of the mocks: "stop: ...", a warning, or nothing."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            estimate(mocks, "covariance_shrinkage", **options)
        except ValueError as error:
            return f"stop: {error}"
    return " ".join(str(warning.message) for warning in caught)


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("n", [6, 8, 24, 100])
def test_a_broken_mock_stops_the_estimate(fault, n):
    mocks = spectra(n)
    mocks[4] = FAULTS[fault](mocks)
    message = r"stop: [^,]*row 4 \([^,]*exclude_mock_ids.*allow: \[outliers\]"
    assert re.match(message, said(mocks).replace("YAML,", "YAML"))
    assert said(mocks, allow=["outliers"]) == ""


def test_a_broken_mock_stops_a_run_until_it_is_excluded_or_allowed(tmp_path):
    files, _, mocks = write_multipoles(tmp_path, n_mocks=8)
    np.savetxt(tmp_path / "mocks" / "pk_5.txt", np.c_[K, 0 * K, 0 * K], header="k P0 P2")
    files["estimator"] = "qis"
    with pytest.raises(LoggedError, match=r"mock 5 .*exclude_mock_ids: \[5\].*allow: \[outliers\]"):
        model_of("Multipoles", **files)
    assert only(model_of("Multipoles", **files, exclude_mock_ids=[5])).estimate.n_mocks == 7
    assert only(model_of("Multipoles", **files, allow="outliers")).estimate.n_mocks == len(mocks)


def test_broken_mocks_do_not_hide_each_other():
    mocks = spectra(24)
    mocks[[3, 11, 20]] *= 1.3
    mocks[7] = 0
    assert sorted(map(int, re.findall(r"row (\d+)", said(mocks)))) == [3, 7, 11, 20]


def test_a_mock_that_is_far_off_in_a_statistic_with_no_signal_stops():
    mocks = noise(24) * np.geomspace(1, 1e-12, 18)
    mocks[9] *= 10
    assert re.match("stop: .*row 9", said(mocks))


def test_a_broken_mock_that_barely_moves_the_errors_is_named_and_kept():
    mocks = spectra(4000)
    mocks[41] = FAULTS["shot noise"](mocks)
    with pytest.warns(UserWarning, match=r"row 41 .*nothing was dropped"):
        fit = estimate(mocks, "sample")
    np.testing.assert_allclose(fit.covariance, np.cov(mocks.T))


@pytest.mark.parametrize(("size", "start"), [(30, "Far outside"), (1000, "stop: Far outside")])
def test_one_wild_entry_stops_only_if_it_ruins_its_bin(size, start):
    mocks = noise(200)
    mocks[41, 3] = size
    others = np.delete(mocks[:, 3], 41)
    message = said(mocks)
    assert message.startswith(start)
    stated = float(re.search(r"row 41 \(by up to (\S+)σ", message)[1])
    assert stated == pytest.approx((size - others.mean()) / others.std(ddof=1), rel=0.005)


def test_a_wild_entry_is_found_in_a_mock_that_is_not_the_farthest():
    mocks = noise(100, d=200)
    mocks[5] *= 1.5
    mocks[41, 3] = 12
    others = np.delete(mocks[:, 3], [5, 41])
    student = (12 - others.mean()) / others.std(ddof=1) / np.sqrt(1 + 1 / 98)
    assert f": the mock in row 41 (by up to {student:.3g}σ)." in said(mocks)


@pytest.mark.parametrize(
    "order",
    [
        np.arange(24),
        np.arange(24).reshape(8, 3).T.ravel(),
        np.random.default_rng(0).permutation(24),
    ],
    ids=["box by box", "view by view", "shuffled"],
)
def test_correlated_views_of_each_box_stop(order):
    mocks = views(24, 3, 0.8)[order]
    message = said(mocks)
    assert re.match(r"stop: .*correlated.*allow: \[dependent_mocks\]", message)
    groups = re.findall(r"\((\d+), (\d+), (\d+)\)", message)
    assert sum(len({order[int(row)] // 3 for row in group}) == 1 for group in groups) >= 4
    assert said(mocks, allow=["dependent_mocks"]) == ""


@pytest.mark.parametrize("correlation", [-1, -0.95, -0.7])
@pytest.mark.parametrize("shuffled", [False, True])
def test_opposite_pairs_stop(correlation, shuffled):
    second = correlation * noise(20) + np.sqrt(1 - correlation**2) * noise(20, 1)
    mocks = MEAN + SCATTER * np.stack([noise(20), second], axis=1).reshape(40, -1)
    mocks = np.random.default_rng(0).permutation(mocks) if shuffled else mocks
    assert re.match(r"stop: .*ρ ≈ -.*fixed amplitudes.*allow: \[dependent_mocks\]", said(mocks))


def test_weakly_correlated_views_stop_where_their_order_shows_them():
    assert re.match("stop: .*correlated", said(views(60, 3, 0.4)))


def test_correlated_views_are_only_named_where_mocks_abound():
    assert said(views(1500, 3, 0.7)).startswith("Some mocks are correlated")


@pytest.mark.parametrize("n", [6, 24])
@pytest.mark.parametrize(
    "rounded", [np.float32, np.vectorize(lambda value: float(f"{value:.4g}"))], ids=["32", "4"]
)
def test_rounded_repeats_stop(n, rounded):
    mocks = np.vstack([spectra(n // 2), rounded(spectra(n // 2))])
    assert re.match(rf"stop: .*near-copies.*\(0, {n // 2}\).*dependent_mocks", said(mocks))


@pytest.mark.parametrize(("n", "start"), [(12, "stop: Some"), (500, "Some")])
def test_one_near_copy_stops_only_a_small_set(n, start):
    mocks = spectra(n)
    mocks[7] = mocks[2] + 0.1 * SCATTER * noise(1, 5)
    assert re.match(rf"{start} mocks are near-copies.*\(2, 7\)", said(mocks))


def test_an_exact_repeat_can_be_allowed():
    mocks = spectra(40)
    mocks[17] = mocks[3]
    assert re.match(r"stop: .*row 17 repeats.*allow: \[dependent_mocks\]", said(mocks))
    assert said(mocks, allow="dependent_mocks") == ""
    mocks[20] = mocks[5]
    assert re.match(r"stop: .*identical: .*\(3, 17\), \(5, 20\)", said(mocks))


@pytest.mark.parametrize("shuffled", [False, True])
def test_two_mixed_samples_stop(shuffled):
    second = np.random.default_rng(0).permutation(24) < 12 if shuffled else np.arange(24) >= 12
    mocks = spectra(24) * np.where(second, 0.9, 1)[:, None]
    rows = ", ".join(map(str, np.flatnonzero(second))) if shuffled else "12 to 23"
    assert re.match(rf"stop: .*two samples.*\({rows}\).*dependent_mocks", said(mocks))
    assert said(mocks, allow=["dependent_mocks"]) == ""


def test_the_approximate_mocks_are_guarded_too():
    approximate = spectra(100, 1)
    assert "outside" not in said(spectra(8), approximate_mocks=approximate)
    approximate[30] = 0
    message = said(spectra(8), approximate_mocks=approximate)
    assert re.match("stop: `approximate_mocks`: .*row 30.*exclude_approximate_ids", message)
    assert re.match("stop: 8 of the 50", said(spectra(8), approximate_mocks=spectra(50)))


def test_an_unknown_stop_cannot_be_allowed():
    assert "Did you mean `outliers`" in said(spectra(8), allow=["outlier"])


def sound(kind, n, seed):
    rng = np.random.default_rng(seed)
    white = rng.standard_normal((n, 20))
    walk = np.cumsum(white, axis=1) / np.sqrt(np.arange(1, 21))
    return {
        "one mode": 3 * rng.standard_normal((n, 1)) + white,
        "heavy tails": white / np.sqrt(rng.chisquare(5, (n, 1)) / 5),
        "skewed": np.exp(0.5 * walk),
        "counts": 1.0 * rng.poisson(np.geomspace(40, 1.5, 20), (n, 20)),
        "two bins": white[:, :2],
    }[kind]


def test_correlated_and_heavy_tailed_statistics_are_seldom_stopped():
    kinds = ["one mode", "heavy tails", "skewed", "counts", "two bins"]
    sets = [sound(kind, n, seed) for kind in kinds for n in (6, 10, 24) for seed in range(12)]
    # At the stated rate of 1 in 300, more than three of these 180 has a chance of 0.3%.
    assert sum(any(found.stops for found in inspect(mocks)) for mocks in sets) <= 3


def test_short_vectors_of_counts_may_repeat():
    assert said(np.random.default_rng(0).poisson(3, (200, 3))) == ""


@pytest.mark.parametrize(("area", "style"), [(1, "%g"), (7.3, "%r"), (12.25, "%.4g")])
def test_few_counts_that_share_their_fields_density_are_seldom_stopped(area, style):
    rng = np.random.default_rng(0)
    means = np.geomspace(2000, 3, 20) * np.exp(0.05 * rng.standard_normal((200, 6, 1)))
    sets = np.vectorize(lambda value: float(style % float(value)))(rng.poisson(means) / area)
    assert sum(said(counts).startswith("stop") for counts in sets) < 4


@pytest.mark.parametrize("style", ["%.3g", "%.1f"])
def test_text_with_few_digits_is_not_taken_for_counts(style):
    mocks = spectra(6) / 1e3
    mocks[4] *= 1.3
    assert said(np.char.mod(style, mocks).astype(float)).startswith("stop: Far outside")


def test_one_negative_mark_among_positive_fractions_stops():
    mocks = 350 + 35 * noise(24)
    mocks[9, 5] = -999
    assert re.match(r"stop: .*column 5 is exactly -999 in .*\(9\)", said(mocks))
    mocks[9, 5] = -998.7  # A heavy tail may reach so far.
    assert said(mocks).startswith("Far outside")


@pytest.mark.parametrize(
    ("value", "rows"), [(0, [2, 9, 17]), (0, [9]), (-1, [2, 9]), (-999, [2, 9])]
)
@pytest.mark.parametrize("counts", [False, True])
def test_a_placeholder_for_an_empty_bin_stops(value, rows, counts):
    mocks = np.round(100 + 10 * noise(24)) if counts else 1 + 0.1 * noise(24)
    mocks[rows, 5] = value
    named = ", ".join(map(str, rows))
    message = said(mocks, bins=Bins(np.arange(18) / 2))
    assert re.match(rf"stop: .*column 5 \(.*2.5\) is exactly {value} in .*\({named}\)", message)
    assert said(mocks, allow=["outliers"]) == ""


@pytest.mark.parametrize("unit", [1, 0.37])
def test_counts_may_be_zero(unit):
    assert said(unit * np.random.default_rng(0).poisson(np.geomspace(30, 0.7, 18), (24, 18))) == ""


def written(values, style):
    return np.vectorize(lambda value: float(f"{value:{style}}"))(values)


def cut_of(message):
    return json.loads(re.search(r"^stop: .*`mask: (\[.*?\])`", message)[1])


@pytest.mark.parametrize("n", [6, 24, 100])
@pytest.mark.parametrize(("style", "last_digit"), [(".15e", 1e-15), (".6e", 1e-6), (".4f", 1e-4)])
def test_bins_that_repeat_but_for_the_last_digit_stop(n, style, last_digit):
    mocks = written(5 + noise(n), style)
    mocks[:, 12:] = mocks[:, 3:9] + last_digit * np.sign(noise(n, 1, 6))
    assert cut_of(said(written(mocks, style))) == list(range(12))


def histograms(n):
    counts = np.random.default_rng(0).gamma(np.geomspace(300, 3, 12), size=(n, 12))
    return counts / counts.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("n", [6, 24, 100])
@pytest.mark.parametrize("style", [".18e", ".5e", ".5f", np.float32])
def test_each_fixed_sum_stops_with_a_cut_that_mends_it(n, style):
    mocks = np.hstack([noise(n, d=5), *np.split(histograms(2 * n), 2), noise(n, 1, 3)])
    mocks = written(mocks, style) if isinstance(style, str) else style(mocks)
    kept = cut_of(said(mocks))
    assert len(kept) == mocks.shape[1] - 2
    assert said(mocks[:, kept]) == ""


@pytest.mark.parametrize("n", [3, 6])
def test_a_repeat_in_every_digit_stops_the_fewest_mocks(n):
    mocks = written(5 + noise(n), ".2f")
    assert cut_of(said(np.column_stack([mocks, mocks[:, 4]]))) == list(range(18))


def test_a_few_histograms_of_counts_with_a_fixed_total_stop():
    assert len(cut_of(said(np.random.default_rng(0).multinomial(3000, [1 / 40] * 40, 6)))) == 39


def test_bins_that_are_only_strongly_correlated_run():
    mocks = 10 + np.cumsum(noise(60) * np.where(np.arange(18), 0.01, 1), axis=1)
    assert said(np.float32(mocks)) == said(written(mocks, ".5e")) == ""


@pytest.mark.parametrize("cuts", [{}, {"ells": [2], "kmin": 0.02}, {"mask": list(range(3, 17))}])
def test_the_cut_is_right_when_pasted_into_a_run(tmp_path, cuts):
    files, _, mocks = write_multipoles(tmp_path, n_mocks=12)
    mocks[:, 14] = np.float32(mocks[:, 12])
    np.save(tmp_path / "mocks.npy", mocks)
    files |= {"mocks": "mocks.npy", "estimator": "qis", "allow": ["misfit"], **cuts}
    with pytest.raises(LoggedError, match=r"k = 0\.065\) repeats") as stop:
        model_of("Multipoles", **files)
    kept = only(model_of("Multipoles", **files | {"mask": cut_of(f"stop: {stop.value}")}))
    before = {0: range(18), 2: range(10, 18), 1: range(3, 17)}[len(cuts)]
    np.testing.assert_array_equal(kept.measurement.mocks, mocks[:, [j for j in before if j != 14]])


def test_nearly_empty_bins_stop_with_a_cut_that_leaves_right_variances():
    means = np.geomspace(200, 0.01, 24)
    counts = np.random.default_rng(0).poisson(means, (60, 24))
    kept = cut_of(said(counts))
    assert set(np.flatnonzero(means > 0.3)) <= set(kept) <= set(np.flatnonzero(means > 0.03))
    ratios = np.diag(estimate(counts[:, kept], bins=Bins(kept)).covariance) / means[kept]
    assert 0.4 < ratios.min() < ratios.max() < 2.5
    varied = counts[:, counts.any(axis=0)]
    assert "in all but" in said(varied)
    assert "in all but" not in said(varied, allow=["outliers"])


def test_the_broken_patchy_mock_is_named_first(real_data):
    saved = np.load(real_data("mock_sets") / "pk_with_outliers.npz")
    row = saved["ids"].tolist().index(595)
    assert said(saved["mocks"]).startswith(f"Far outside the other mocks: the mock in row {row} ")
    assert re.match("stop: .*row 14 ", said(saved["mocks"][row - 14 : row + 10]))


def test_real_near_copies_stop(real_data):
    saved = np.load(real_data("mock_sets") / "dependent_mocks.npz")
    assert re.match(r"stop: .*allow: \[dependent_mocks\]", said(saved["mocks"]))
    assert said(saved["mocks"][saved["distinct"]]) == ""


@pytest.mark.parametrize("name", ["nbody_pk", "nbody_bk"])
def test_cuts_of_a_few_large_boxes_run(real_data, name):
    assert not said(np.load(real_data("mock_sets") / f"{name}.npz")["mocks"]).startswith("stop")


def test_nothing_is_said_of_the_boss_mocks(boss_folder):
    options = {"path": str(boss_folder), "model": "kaiser", "estimator": "sample"}
    like = only(model_of("BossNgcZ1", **options))
    assert like.analysis.warnings == ()
    assert not any(said(like.measurement.mocks[n : 2 * n]) for n in (6, 8, 10, 24, 100))
