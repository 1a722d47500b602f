"""Mistakes in a user's files that would otherwise give a wrong result in silence."""

from functools import partial

import numpy as np
import pytest
from measurement import toy
from runs import info_of, model_of, only

from cobaya_shrinkage import export, fit


@pytest.mark.parametrize("position", ["kval", "k_obs", "wavenum"])
def test_a_header_with_an_unknown_position_still_names_the_errors(position, tmp_path):
    poles = [toy.DATA[0], np.ones(12), toy.DATA[1]]
    name = toy.save(tmp_path, "a.txt", toy.table(poles, header=f"{position} P0 sigma_P0 P2"))
    read = partial(toy.multipoles, tmp_path, data=name, k=toy.K)
    found = read() if position == "kval" else toy.pasted(read)
    np.testing.assert_allclose(found.data, toy.DATA.ravel()[toy.KEPT])


@pytest.mark.parametrize("header", ["rp wp err", "R DeltaSigma error", "dist signal err"])
def test_usual_headers_of_other_statistics(header, tmp_path):
    name = toy.save(tmp_path, "a.txt", toy.table(toy.DATA[:2], header=header))
    read = partial(toy.vector, tmp_path, data=name)
    found = toy.pasted(read) if header.startswith("dist") else read()
    np.testing.assert_allclose([found.bins.x, found.data], [toy.K, toy.DATA[0]])


def test_mocks_of_two_samples_are_not_pooled(tmp_path):
    texts = {f"pk_z{1 + n // 15}_{n % 15}.txt": toy.table(mock) for n, mock in enumerate(toy.MOCKS)}
    with pytest.raises(ValueError, match="several samples"):
        toy.multipoles(tmp_path, mocks=toy.mock_folder(tmp_path, texts))
    assert len(toy.multipoles(tmp_path, mocks="mocks/pk_z1_*").mocks) == 15


def test_square_mocks_that_are_transposed_or_a_covariance(tmp_path):
    square = toy.FLAT[:18, toy.KEPT]
    with pytest.raises(ValueError, match="either way round"):
        toy.multipoles(tmp_path, mocks=toy.save(tmp_path, "b.npy", square.T))
    with pytest.raises(ValueError, match="Give it as `covariance`"):
        toy.multipoles(tmp_path, mocks=toy.save(tmp_path, "c.npy", toy.COVARIANCE))


def test_a_scale_cut_needs_positions(tmp_path):
    with pytest.raises(ValueError, match="Give them as `x`"):
        toy.vector(tmp_path, data=toy.save(tmp_path, "d.npy", toy.DATA[0]), xmax=80)


@pytest.mark.parametrize("spoil", [np.linalg.inv, lambda c: np.diag(np.diag(c) ** 0.5)])
def test_a_matrix_that_is_not_the_covariance_gets_a_warning(spoil, tmp_path):
    good = only(model_of("Demo", estimator="sample", n_mocks=23))
    assert good.warnings == []
    np.save(tmp_path / "c.npy", spoil(good.estimate.covariance))
    bad = only(model_of("Demo", covariance=str(tmp_path / "c.npy"), covariance_n_mocks=np.inf))
    assert "far from the data" in bad.warnings[0]


def test_fit_says_when_the_priors_hold_the_model_back():
    narrow = {"b": {"prior": {"min": 1, "max": 1.7}, "ref": 1.5}}
    printed = str(fit(info_of("Demo", narrow, estimator="sample")))
    assert "That is a bad fit" in printed
    assert "b is at the edge of its prior" in printed
    assert "bad fit" not in str(fit(info_of("Demo", estimator="sample")))


def test_an_export_is_not_named_as_another_format(tmp_path):
    with pytest.raises(ValueError, match=r"A \.npy file holds one matrix"):
        export(info_of("Demo"), tmp_path / "covariance.npy")
