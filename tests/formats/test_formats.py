import gzip
import io
import pickle
import sys
import tarfile
import tracemalloc

import h5py
import numpy as np
import pytest
import sacc
from measurement.toy import (
    COVARIANCE,
    DATA,
    ELLS,
    FLAT,
    KEPT,
    MOCKS,
    THEORY_K,
    WINDOW,
    K,
    archive,
    likelihood_file,
    mock_folder,
    mock_texts,
    multipoles,
    save,
    save_lsstypes,
    vector,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import block_diag

from cobaya_shrinkage.measurement.loader import load
from cobaya_shrinkage.measurement.options import VectorFiles
from cobaya_shrinkage.support import limits


@pytest.fixture
def desi(tmp_path):
    return likelihood_file(tmp_path)


def test_a_nested_likelihood_file_supplies_everything_and_says_what_is_left_out(tmp_path, desi):
    found = multipoles(tmp_path, data=desi, covariance_n_mocks=np.inf)
    assert_array_equal(found.data, DATA.ravel()[KEPT])
    assert_allclose(found.covariance, COVARIANCE[np.ix_(KEPT, KEPT)])
    assert_array_equal(found.window.matrix, WINDOW[KEPT])
    assert_array_equal(found.window.k, THEORY_K)
    assert (found.z, found.covariance_n_mocks) == (0.51, np.inf)
    assert "left out: baorecon" in found.notes[0]


def test_a_likelihood_files_parts_give_way_to_the_users(tmp_path, desi):
    found = multipoles(tmp_path, data=desi, mocks=save(tmp_path, "m.npy", FLAT), window=False, z=1)
    assert (found.covariance, found.z) == (None, 1)
    assert "averaged over the bins" in " ".join(found.notes)


def test_a_data_vector_has_every_block_of_a_likelihood_file(tmp_path, desi):
    found = vector(tmp_path, data=desi, covariance_n_mocks=np.inf, xmax={"spectrum": 0.01})
    assert_array_equal(found.data, [1.01, 1.01, *DATA[:, 0]])
    assert_array_equal(found.mixing, block_diag(np.eye(2), WINDOW[::12]))
    assert found.bins.segment[[0, 4]].tolist() == ["baorecon/qpar", "spectrum/4"]


def test_files_of_lsstypes_own_writer(real_data):
    folder = real_data("formats") / "lsstypes"
    parts = {"data": "spectrum-poles.h5", "window": "window.h5", "covariance": "covariance.h5"}
    with pytest.raises(ValueError, match="needs `covariance_n_mocks`"):
        multipoles(folder, **parts)
    with pytest.raises(ValueError, match="covariance_matrix, which holds no window"):
        multipoles(folder, **parts | {"window": "covariance.h5"})
    kept = np.r_[1:10, 41:50]
    with h5py.File(folder / "likelihood.h5") as root:
        window, covariance = root["window/value"][kept], root["covariance/value"][kept][:, kept]
    text = multipoles(folder, data="../pypower/poles.txt")
    for options in (parts, {"data": "likelihood.h5"}):
        found = multipoles(folder, covariance_n_mocks=2048, **options)
        assert_allclose(found.data, text.data, rtol=1e-11)
        assert_allclose(found.covariance, covariance)
        assert_array_equal(found.window.matrix, window)
        assert found.bins.shot_noise == pytest.approx(text.bins.shot_noise)


@pytest.mark.parametrize("name", ["legacy_sacc_data.fits", "sacc_data.hdf5"])
def test_sacc_files_give_what_sacc_gives(real_data, name):
    path = real_data("formats") / "sacc" / name
    theirs = (sacc.Sacc.load_fits if name.endswith("fits") else sacc.Sacc.load_hdf5)(str(path))
    found = vector(path.parent, data=name, covariance_n_mocks=np.inf)
    assert_array_equal(found.data, theirs.mean)
    assert_allclose(found.covariance, theirs.covariance.dense, rtol=1e-12)
    assert_array_equal(found.bins.x, [point["theta"] for point in theirs.data])


@pytest.mark.filterwarnings("ignore")
def test_a_sacc_covariance_needs_a_count_and_is_cut_by_data_type(tmp_path):
    content = sacc.Sacc()
    for tracer in "ab":
        content.add_tracer("misc", tracer)
    for (kind, *pair), values in zip(
        [("00", *"aa"), ("00", *"ab"), ("ee", *"bb")], DATA, strict=True
    ):
        content.add_ell_cl(f"cl_{kind}", *pair, 1000 * K, values)
    content.add_covariance(COVARIANCE)
    content.save_fits(tmp_path / "s.fits")
    with pytest.raises(ValueError, match=r"s\.fits needs `covariance_n_mocks`"):
        vector(tmp_path, data="s.fits")
    assert load(VectorFiles(data=tmp_path / "s.fits"), exported=True).covariance is None
    found = vector(tmp_path, data="s.fits", covariance_n_mocks=50, xmin={"cl_00": 100})
    kept = np.r_[10, 11, 22:36]
    assert_allclose(found.covariance, COVARIANCE[np.ix_(kept, kept)])
    save(tmp_path, "s.fits", (tmp_path / "s.fits").read_bytes()[:-4000])
    with pytest.raises(ValueError, match=r"Cannot use .*s\.fits"):
        vector(tmp_path, data="s.fits", covariance_n_mocks=50)


def test_a_plain_hdf5_file_is_read_as_named_arrays(tmp_path):
    name = save_lsstypes(tmp_path, "a.h5", {"k": K, "ells": ELLS, "data": DATA, "mocks": MOCKS})
    assert_array_equal(multipoles(tmp_path, data=name, mocks=name).mocks, FLAT[:, KEPT])


def test_a_missing_extra_is_named(tmp_path, desi, monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(ValueError, match="pip install h5py"):
        multipoles(tmp_path, data=desi)


class Witness:
    """Creates a file if it is ever unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize("option", ["data", "mocks", "target", "window"])
@pytest.mark.parametrize("name", ["p.npy", "p.npz", "p.pkl"])
def test_a_pickle_is_never_loaded(tmp_path, name, option):
    content = np.array(Witness(tmp_path / "unpickled"))
    save(tmp_path, name, pickle.dumps(content) if name == "p.pkl" else content, data=content)
    with pytest.raises(ValueError, match=r"pickle.*save it as text"):
        multipoles(tmp_path, **{option: name})
    assert not (tmp_path / "unpickled").exists()


def test_pypowers_own_pickle_is_refused(real_data):
    with pytest.raises(ValueError, match="save_txt"):
        multipoles(real_data("formats"), data="pypower/poles.npy")


def oversized(name):
    """Return a few bytes whose header claims tens of gigabytes."""
    stream = io.BytesIO()
    if name.endswith(".npy"):
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**4)}
        np.lib.format.write_array_header_1_0(stream, header)
    elif name.endswith(".h5"):
        with h5py.File(stream, "w") as root:
            root.create_dataset("value", (10**5, 10**5), "f8", chunks=True)
    else:
        entry = tarfile.TarInfo("mock_1.txt")
        entry.size = 2**35
        stream.write(gzip.compress(entry.tobuf()))
    return stream.getvalue()


@pytest.mark.parametrize("name", ["m.npy", "m.h5", "m.tar.gz"])
def test_oversized_input_is_refused_before_memory_is_taken(tmp_path, name):
    save(tmp_path, name, oversized(name))
    tracemalloc.start()
    with pytest.raises(ValueError, match="the limit is"):
        multipoles(tmp_path, mocks=name)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e7


@pytest.mark.parametrize(
    ("limit", "value", "mocks"),
    [
        ("MAX_BINS", 17, mock_folder),
        ("MAX_MOCKS", 29, mock_folder),
        ("MAX_MOCKS", 29, lambda folder: save(folder, "m.npy", FLAT)),
        ("MAX_ARRAY_BYTES", 30_000, lambda folder: archive(folder, "m.tgz", mock_texts(29))),
        ("MAX_TEXT_BYTES", 20_000, lambda folder: save(folder, "m.txt.gz", FLAT)),
    ],
)
def test_each_limit_holds(tmp_path, monkeypatch, limit, value, mocks):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(ValueError, match="the limit"):
        multipoles(tmp_path, mocks=mocks(tmp_path))
