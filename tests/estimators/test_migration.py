"""Chains and exports of version 0.1 meet their files as that version read them."""

import numpy as np
import pytest
from measurement.test_likelihood_files import SMOOTH, TEMPLATES
from measurement.test_statistics import SIDES
from measurement.toy import COVARIANCE, DATA, FLAT, K, likelihood_file, save
from numpy.testing import assert_array_equal

from cobaya_shrinkage.analysis import inputs
from cobaya_shrinkage.estimators import migration
from cobaya_shrinkage.estimators.method import Method
from cobaya_shrinkage.estimators.result import Estimate
from cobaya_shrinkage.measurement.options import MultipoleFiles, VectorFiles
from cobaya_shrinkage.statistics import Bins

MULTIPOLES, VECTOR = MultipoleFiles, VectorFiles


def resumed(folder, kind, hashed, **given):
    """Read files with the options that a chain of 0.1 resolves to."""
    options = dict.fromkeys(["covariance", "mocks"]) | {"path": folder} | given
    if kind is MULTIPOLES:
        options |= {"model": "one_loop", "power_spectrum": None}
    chain = {"cobaya_shrinkage": "0.1.0", "inputs": dict.fromkeys(hashed, "one file")}
    resolved = migration.upgraded_fingerprint(chain, options)["resolved"]
    return inputs.load_inputs(options | resolved, Method(), kind)[0]


def test_a_likelihood_file_is_corrected_and_has_no_templates(tmp_path):
    name = likelihood_file(tmp_path, "l.h5", SMOOTH, TEMPLATES)
    found = resumed(tmp_path, MULTIPOLES, ["data", "covariance", "window"], data=name)
    assert (found.covariance_n_mocks, found.added) == (np.inf, None)


@pytest.mark.parametrize(
    ("covariance", "corrected"),
    [("l.h5", True), (None, False), ("e.npz", False)],
)
def test_a_presets_covariance_and_an_export_keep_their_counts(covariance, corrected):
    chain = {"inputs": {"data": "one file", "covariance": "another"}}
    resolved = migration.upgraded_fingerprint(chain, {"covariance": covariance})["resolved"]
    assert ("covariance_n_mocks" in resolved) == corrected


def test_one_limit_cuts_a_likelihood_files_bao_entries_too(tmp_path):
    options = {"data": likelihood_file(tmp_path), "window": False, "xmin": K[2]}
    found = resumed(tmp_path, VECTOR, ["data", "covariance"], **options)
    assert_array_equal(found.data, DATA[:, 2:].ravel())


def test_triangles_are_cut_by_their_index(tmp_path):
    name = save(tmp_path, "b.npz", data=DATA[0], mocks=FLAT[:, :12], x=range(12), triangles=SIDES)
    assert (
        len(resumed(tmp_path, VECTOR, ["data", "mocks"], data=name, mocks=name, xmax=4).data) == 5
    )


@pytest.mark.parametrize(
    ("arrays", "stored"),
    [
        ({"data": DATA[0], "x": range(12), "triangles": SIDES}, Bins(np.arange(12))),
        ({"data": DATA[0], "ell": K, "first": ["a"], "second": ["b"]}, Bins(K)),
        ({"data": DATA[0], "z": K}, Bins(np.arange(12))),
    ],
)
def test_an_export_that_knows_no_statistic_finds_its_bins(tmp_path, monkeypatch, arrays, stored):
    origin = {"options": {"mocks": "m.npy"}}
    record = Estimate("sample", COVARIANCE[:12, :12], 30, bins=stored, origin=origin)
    monkeypatch.setattr(inputs, "_export", lambda _: (record, ""))
    options = {"path": tmp_path, "data": save(tmp_path, "d.npz", **arrays), "mask": [3, 5, 8]}
    matched = inputs.load_inputs(options | {"covariance": "e.npz"}, Method(), VECTOR)[1].covariance
    assert_array_equal(matched, COVARIANCE[np.ix_([3, 5, 8], [3, 5, 8])])
