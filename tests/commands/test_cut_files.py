"""A cut removes only what it speaks of, and leaves a written file consistent."""

import h5py
import numpy as np
import pytest
import sacc
from measurement import toy
from numpy.testing import assert_allclose, assert_array_equal

from cobaya_shrinkage import Estimate
from cobaya_shrinkage.commands.cli import main

RANDOM = np.random.default_rng(3)
SAMPLE = ["--estimator", "sample"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def run(*words):
    assert main(["estimate", *map(str, words), *SAMPLE, "--force"]) == 0


@pytest.mark.parametrize("cut", [["--xmin", 0.05], ["--kmin", 0.05]])
@pytest.mark.parametrize(("bao", "entries"), [([], 2), (["--bao", "false"], 0)])
def test_a_scale_cut_keeps_the_entries_that_have_no_scale(folder, cut, bao, entries):
    mocks = np.c_[RANDOM.normal(1.01, 0.01, (30, 2)), toy.FLAT]
    data = toy.likelihood_file(folder)
    run(toy.save(folder, "m.npy", mocks), "--data", data, "-o", "e.npz", *cut, *bao)
    kept = np.r_[[True] * entries + [False] * (2 - entries), np.tile(toy.K > 0.05, 3)]
    assert_allclose(Estimate.load("e.npz").covariance, np.cov(mocks[:, kept].T))


def test_one_cut_for_all_spares_a_part_with_no_positions(folder):
    data = {"pk": toy.save(folder, "p.txt", toy.table()), "n": toy.save(folder, "n.txt", [5, 6, 7])}
    assert toy.vector(folder, data=data, xmax=0.02).data[-3:].tolist() == [5, 6, 7]


def random_mask(seed, blocks, size):
    """Drop whole blocks and single entries."""
    rng = np.random.default_rng(seed)
    kept = (rng.random((blocks, 1)) < 0.6) & (rng.random((blocks, size)) < 0.7)
    kept[rng.integers(blocks), :2] = True
    return kept


def branches(group):
    if "labels_values" in group:
        yield group
        for label in group["labels_values"].asstr():
            yield from branches(group[label])


@pytest.mark.parametrize("seed", range(8))
def test_every_list_of_an_lsstypes_tree_is_cut_with_its_blocks(folder, seed):
    def described(state):
        return state | {"labels_reprs": [f"repr of {label}" for label in state["labels_values"]]}

    values = RANDOM.normal(10, 1, (3, 3, 4))
    samples = {
        z: described(toy.poles_tree(poles, toy.K[:4], binned=False))
        for z, poles in zip(("0.5", "0.7", "0.9"), values, strict=True)
    }
    toy.save_lsstypes(folder, "d.h5", described(toy.tree("tree", samples)))
    kept = random_mask(seed, 9, 4)
    np.save("m.npy", RANDOM.normal(10, 1, (50, 36)))
    run("m.npy", "--data", "d.h5", "-o", "o.h5", "--mask", *np.flatnonzero(kept))

    found = []
    with h5py.File("o.h5") as file:
        for branch in branches(file["observable"]):
            labels = list(branch["labels_values"].asstr())
            assert list(branch["labels_reprs"].asstr()) == [f"repr of {label}" for label in labels]
            assert set(labels) == {name for name in branch if isinstance(branch[name], h5py.Group)}
            for leaf in (branch[label] for label in labels if "value" in branch[label]):
                assert leaf["k"].shape == leaf["value"].shape
                found += list(leaf["value"])
        assert file["value"].shape == (kept.sum(),) * 2
    assert_array_equal(found, values.ravel()[kept.ravel()])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(6))
def test_a_sacc_file_keeps_just_the_tracers_that_have_points(seed):
    content, pairs = sacc.Sacc(), ["aa", "ab", "cc", "dd"]
    for name in "abcd":
        content.add_tracer("NZ", name, np.arange(3.0), np.ones(3))
    for pair in pairs:
        content.add_ell_cl("cl_00", *pair, [10.0, 20, 30], RANDOM.normal(10, 1, 3))
    content.save_fits("d.fits")
    kept = random_mask(seed, 4, 3)
    np.save("m.npy", RANDOM.normal(10, 1, (30, 12)))
    run("m.npy", "--data", "d.fits", "-o", "o.fits", "--mask", *np.flatnonzero(kept))
    found = sacc.Sacc.load_fits("o.fits")
    assert set(found.tracers) == set("".join(np.array(pairs)[kept.any(axis=1)]))
    assert_array_equal(found.mean, content.mean[kept.ravel()])
