import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from measurement.toy import CUTS, multipoles, save, table
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from cobaya_shrinkage.datasets import boss, demo
from cobaya_shrinkage.measurement.loader import load
from cobaya_shrinkage.measurement.options import MultipoleFiles
from cobaya_shrinkage.models.eisenstein_hu import linear_power

NAMES = boss.Release("NGC_z1")
COVARIANCE_ONLY = {"covariance": NAMES.covariance, "covariance_n_mocks": 2048}


def load_boss(folder, sample="NGC_z1", **given):
    return load(MultipoleFiles(**CUTS | boss.preset(sample, folder, given)[0]))


def kaiser(found, b, f):
    factors = {0: b * b + 2 * b * f / 3 + f * f / 5, 2: 4 * b * f / 3 + 4 * f * f / 7}
    factors[4] = 8 * f * f / 35
    power = linear_power(found.window.k, found.z)
    return found.window.matrix @ np.concatenate([factors[ell] * power for ell in found.window.ells])


def test_the_mocks_reproduce_the_releases_covariance(boss_folder):
    found = load_boss(boss_folder, ells=[0, 2, 4], kmin=0, kmax=1)
    released = load_boss(boss_folder, ells=[0, 2, 4], kmin=0, kmax=1, **COVARIANCE_ONLY).covariance
    scale = np.sqrt(np.outer(np.diag(released), np.diag(released)))
    assert_allclose(np.cov(found.mocks.T) / scale, released / scale, atol=1e-12)
    assert_array_equal(found.mock_ids, np.arange(1, 2049))
    assert (found.bins.n_modes[1], found.bins.shot_noise) == (2502, 3676.27)


@pytest.mark.parametrize("options", [{}, {"n_mocks": 24}, {"kmax": 0.2, "ells": [0, 2, 4]}])
def test_boss_data_get_no_warning(boss_folder, options):
    assert not load_boss(boss_folder, **options).warnings


def test_boss_data_with_the_shot_noise_left_in_get_a_warning(boss_folder, tmp_path):
    found = load_boss(boss_folder)
    poles = found.data.reshape(2, 9) + np.array([[found.bins.shot_noise], [0]])
    save(tmp_path, "d.txt", table(poles, found.bins.k[:9], "k P0 P2"))
    assert "shot noise" in load_boss(boss_folder, data=tmp_path / "d.txt").warnings[0]


def test_unequal_cuts_keep_fourteen_boss_bins(boss_folder):
    assert load_boss(boss_folder, kmax=[0.10, 0.06]).mocks.shape == (2048, 14)


@pytest.mark.parametrize("data", [NAMES.data, "pypower/poles.txt", "lsstypes/spectrum-poles.h5"])
def test_the_releases_matrices_state_their_axes_for_any_data(boss_folder, real_data, data):
    expected = load_boss(boss_folder, window=NAMES.coarse_window)
    found = multipoles(
        boss_folder,
        data=data if data == NAMES.data else real_data("formats") / data,
        mocks=NAMES.mocks,
        window=NAMES.coarse_window,
        wide_angle=NAMES.wide_angle,
    )
    assert_allclose(found.data, expected.data, rtol=1e-11)
    assert_allclose(found.mocks, expected.mocks, rtol=1e-11)
    assert_array_equal(found.window.matrix, expected.window.matrix)


def test_a_table_of_mean_k_finds_the_edges_that_the_release_states(boss_folder, tmp_path):
    options = {"data": NAMES.data, "rebin": 10}
    whole = multipoles(boss_folder, ells=None, kmin=None, kmax=None, **options)
    save(tmp_path, "data.txt", table(whole.data.reshape(3, 40), whole.bins.k[:40]))
    found, expected = multipoles(tmp_path).window, multipoles(boss_folder, **options).window
    assert_allclose(found.k, expected.k)
    assert_allclose(found.matrix, expected.matrix)


def test_a_bare_copy_of_the_fine_window_needs_axes_and_then_agrees(
    boss_folder, real_data, tmp_path
):
    (window,) = real_data("boss_window_stand_in").glob("W_*")
    bare = tmp_path / save(tmp_path, "w.npy", np.loadtxt(window))
    with pytest.raises(ValueError, match="set `window_ells_out`"):
        load_boss(boss_folder, window=bare)
    axes = {"window_k": np.arange(0.0005, 0.4, 0.001), "window_ells_out": range(5)}
    found = load_boss(boss_folder, window=bare, window_ells=[0, 1, 2, 3, 4], **axes)
    assert_allclose(found.window.matrix, load_boss(boss_folder, window=window).window.matrix)
    with pytest.raises(ValueError, match="`window_k` differs"):
        load_boss(boss_folder, window=window, window_k=axes["window_k"] + 0.0005)


def test_a_repeat_run_imports_no_heavy_library(boss_folder):
    load_boss(boss_folder)
    script = (
        "import sys; from cobaya_shrinkage.datasets import boss;"
        "from cobaya_shrinkage.measurement.loader import load;"
        "from cobaya_shrinkage.measurement.options import MultipoleFiles;"
        f"options, _ = boss.preset('NGC_z1', {os.fspath(boss_folder)!r}, {{}});"
        "load(MultipoleFiles(**options));"
        "print(*{'pandas', 'pooch', 'h5py', 'sacc', 'cobaya', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


def test_a_preset_prefers_the_best_files_and_says_when_it_falls_back(tmp_path):
    command = "cobaya-install cobaya_shrinkage.BossNgcZ1"
    with pytest.raises(ValueError, match=command):
        boss.preset("NGC_z1", tmp_path, {})
    for name in (NAMES.data, NAMES.wide_angle, NAMES.coarse_window, NAMES.covariance):
        assert not boss.is_installed("NGC_z1", tmp_path)
        (tmp_path / name).touch()
    (tmp_path / NAMES.mocks[0]).touch()
    options, notes = boss.preset("NGC_z1", tmp_path, {"mocks": None, "mock_set": 0})
    assert options.items() >= (COVARIANCE_ONLY | {"window": NAMES.coarse_window}).items()
    assert "coarse" in notes[0]
    assert command in notes[1]
    assert boss.is_installed("NGC_z1", tmp_path)
    assert not boss.is_complete("NGC_z1", tmp_path)
    with pytest.raises(ValueError, match=f"`n_mocks` needs the mocks.*{command}"):
        boss.preset("NGC_z1", tmp_path, {"n_mocks": 24})
    assert "covariance" not in boss.preset("NGC_z1", tmp_path, {"mocks": "mine"})[0]

    for name in (NAMES.fine_window, NAMES.mocks[1]):
        (tmp_path / name).touch()
    options, notes = boss.preset("NGC_z1", tmp_path, {"z": 0.4})
    assert (options["window"], options["mocks"]) == (NAMES.fine_window, list(NAMES.mocks))
    assert (options["z"], notes) == (0.4, ())
    assert boss.is_complete("NGC_z1", tmp_path)
    assert "mocks" not in boss.preset("NGC_z1", tmp_path, {"covariance": "mine"})[0]
    assert "wide_angle" not in boss.preset("NGC_z1", tmp_path, {"window": False})[0]


def test_the_demos_mocks_scatter_around_its_truth():
    options, notes = demo.preset({"data": None})
    found = load(MultipoleFiles(**options))
    n, d = found.mocks.shape
    residual = found.mocks.mean(axis=0) - kaiser(found, **demo.TRUTH)
    t_squared = n * residual @ np.linalg.solve(np.cov(found.mocks.T), residual)
    assert 0.001 < stats.f.sf(t_squared * (n - d) / (d * (n - 1)), d, n - d) < 0.999
    assert n >= 1000
    assert np.diag(np.corrcoef(found.mocks.T), 1)[:24].min() > 0.1
    assert "synthetic" in notes[0]
    assert not found.warnings


def test_the_demos_script_rebuilds_its_files(tmp_path):
    runpy.run_path(Path(__file__).parents[2] / "data" / "make_demo.py")["build"](tmp_path)
    assert_allclose(*(np.loadtxt(f / "data.txt") for f in (tmp_path, demo.folder())), rtol=1e-4)
    for name in ("mocks", "window", "wide_angle"):
        built, shipped = (np.load(f / f"{name}.npz")[name] for f in (tmp_path, demo.folder()))
        assert_allclose(built, shipped, rtol=1e-4, atol=1e-6 * shipped.max())
