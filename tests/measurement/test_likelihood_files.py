"""lsstypes likelihood files: every part acts or is named, and BAO entries join the multipoles."""

import logging

import numpy as np
import pytest
from cobaya.log import LoggedError
from measurement import toy
from measurement.toy import DATA, FLAT, KEPT, likelihood_file, multipoles, save, table
from numpy.testing import assert_allclose, assert_array_equal
from runs import info_of, loglike, model_of

from cobaya_shrinkage import export

RANDOM = np.random.default_rng(11)
ROTATION, PHOTO = RANDOM.normal(size=(36, 2)), 300 * RANDOM.normal(size=(36, 1))
VARIANCES = np.array([4e5, 9e4, 0.25])
TEMPLATES = {
    "rotation": (ROTATION, {"prior_variance": VARIANCES[:2]}),
    "photo": (PHOTO, {"prior_variance": VARIANCES[2:]}),
}
ADDED = np.c_[ROTATION, PHOTO] @ np.diag(VARIANCES) @ np.c_[ROTATION, PHOTO].T
SMOOTH = np.kron(np.eye(3), np.exp(-(((toy.THEORY_K - toy.K[:, None]) / 0.005) ** 2)) / 1.74)
GIVEN = {"covariance_n_mocks": np.inf}
Q = 1.01 + 0.01 * RANDOM.normal(size=(30, 2))


def stated(entry):
    return {name: value for name, value in vars(entry).items() if value is not None}


def fitted(folder, **options):
    return model_of("Multipoles", path=str(folder), model="kaiser", **options)


@pytest.fixture
def files(tmp_path):
    plain = likelihood_file(tmp_path, "plain.h5", SMOOTH)
    return plain, likelihood_file(tmp_path, "templates.h5", SMOOTH, TEMPLATES)


def test_a_windows_templates_are_marginalised_under_their_priors(tmp_path, files):
    plain, templates = files
    added = [save(tmp_path, "t.npy", ADDED[np.ix_(KEPT, KEPT)])]
    expected = loglike(fitted(tmp_path, data=plain, covariance_add=added, **GIVEN))
    assert loglike(fitted(tmp_path, data=templates, **GIVEN)) == pytest.approx(expected, rel=1e-10)
    assert abs(loglike(fitted(tmp_path, data=plain, **GIVEN)) / expected - 1) > 0.01


def test_a_theory_block_with_no_prior_is_refused(tmp_path):
    name = likelihood_file(tmp_path, window=SMOOTH, extra={"fibres": (PHOTO, {})})
    with pytest.raises(LoggedError, match=r"no `prior_variance`.*fibres"):
        fitted(tmp_path, data=name, **GIVEN)


def test_a_likelihood_files_covariance_is_not_presumed_corrected(tmp_path, files):
    with pytest.raises(LoggedError, match=r"needs `covariance_n_mocks`.*\.inf.*DESI's released"):
        fitted(tmp_path, data=files[0])
    hartlap = {"estimator": "sample", "likelihood_form": "gaussian"}
    raw = fitted(tmp_path, data=files[0], covariance_n_mocks=100, **hartlap)
    ratio = loglike(raw) / loglike(fitted(tmp_path, data=files[0], **GIVEN))
    assert ratio == pytest.approx((100 - 18 - 2) / 99)


def test_the_log_says_what_mocks_replace_and_what_each_cut_removes(tmp_path, files, caplog):
    mocks = save(
        tmp_path, "m.npz", mocks=FLAT.mean(0) + 2 * (FLAT - FLAT.mean(0)), k=toy.K, ells=toy.ELLS
    )
    with caplog.at_level(logging.INFO):
        fitted(tmp_path, data=files[0], mocks=mocks, estimator="sample")
    assert "replace the covariance in plain.h5, with any systematics" in caplog.text
    assert "2.00 times its errors" in caplog.text
    assert (
        "keep 18 of 36 bins: `ells` removes 12, `kmin` removes 2, `kmax` removes 4" in caplog.text
    )


def test_an_export_does_not_add_the_templates_a_second_time(tmp_path, files):
    options = {"path": str(tmp_path), "model": "kaiser", "data": files[1]}
    export(info_of("Multipoles", **options, **GIVEN), tmp_path / "e.npz")
    again = loglike(model_of("Multipoles", **options, covariance="e.npz"))
    assert again == pytest.approx(loglike(model_of("Multipoles", **options, **GIVEN)), rel=1e-10)


def test_templates_in_the_layout_of_lsstypes_own_writer(real_data):
    import h5py

    folder = real_data("formats") / "desi_layouts"
    found = multipoles(folder, data="with_templates.h5", kmin=None, kmax=None, **GIVEN)
    with h5py.File(folder / "with_templates.h5") as root:
        columns = root["window/value"][:72, 1047:1050]
    assert_allclose(found.added, columns @ np.diag([1406298.0, 3707.55, 0.04]) @ columns.T)
    assert multipoles(folder, data="marginalised.h5", **GIVEN).added is None


def test_a_marked_covariance_is_never_corrected_again(tmp_path):
    np.savetxt(tmp_path / "c.txt", toy.COVARIANCE, header="cobaya_shrinkage corrected covariance")
    for options in (
        {"data": likelihood_file(tmp_path, cobaya_shrinkage="{}")},
        {"covariance": "c.txt"},
    ):
        assert multipoles(tmp_path, **options).covariance_n_mocks == np.inf
        with pytest.raises(ValueError, match="correct it twice"):
            multipoles(tmp_path, covariance_n_mocks=100, **options)
    np.savetxt(tmp_path / "p.txt", toy.COVARIANCE, header="cobaya_shrinkage corrected precision")
    with pytest.raises(ValueError, match="is a precision matrix"):
        multipoles(tmp_path, target="p.txt")


def test_wide_angle_orders_of_zero_are_read_and_others_refused(tmp_path):
    def window(labels):
        poles = toy.poles_tree(np.zeros((3, 40)), toy.THEORY_K, binned=False)
        leaves = {new: poles[old] | {"meta": {}} for old, new in zip("024", labels, strict=True)}
        theory = toy.tree("tree_base", leaves) | {"labels_names": ["ells-wa_orders"]}
        state = {"observable": toy.poles_tree(), "theory": theory, "value": toy.WINDOW}
        return toy.save_lsstypes(tmp_path, "w.h5", state | {"name": "window_matrix"})

    found = multipoles(tmp_path, window=window(["0-0", "2-0", "4-0"]))
    assert_array_equal(found.window.matrix, toy.WINDOW[KEPT])
    with pytest.raises(ValueError, match=r"2-1\. If those are wide-angle orders"):
        multipoles(tmp_path, window=window(["0-0", "2-0", "2-1"]))


@pytest.mark.parametrize("rebin", [None, 2])
def test_bao_entries_follow_the_multipoles_and_bypass_the_window(tmp_path, files, rebin):
    found = multipoles(tmp_path, data=files[1], bao=True, rebin=rebin, **GIVEN)
    alone = multipoles(tmp_path, data=files[1], rebin=rebin, **GIVEN)
    size = len(alone.data)
    assert_allclose(found.data, [*alone.data, 1.01, 1.01])
    assert_allclose(found.covariance[size:], np.c_[np.full((2, size), 0.01), 1e-4 * np.eye(2)])
    assert_array_equal(found.window.matrix, np.pad(alone.window.matrix, [(0, 2), (0, 0)]))
    assert_array_equal(found.added, np.pad(alone.added, (0, 2)))
    assert [stated(entry) for entry in found.bao] == [
        {"column": size, "name": "qpar", "z": 0.9, "dh_over_rd": 17.5},
        {"column": size + 1, "name": "qper", "z": 0.9, "dm_over_rd": 22.5},
    ]
    assert [block.statistic for block in found.bins.blocks.values()] == [
        "power_multipoles",
        "generic",
    ]
    assert_array_equal(found.spectrum.k, alone.bins.k)
    if rebin is None:
        assert_array_equal(found.columns, [*(KEPT + 2), 0, 1])


def one_file_a_mock(folder):
    for number, (qpar, qper) in enumerate(Q, start=1):
        save(folder, f"bao/{number}.txt", f"# qper qpar\n{qper} {qpar}\n")
    return "bao"


@pytest.mark.parametrize(
    "bao",
    [
        one_file_a_mock,
        lambda folder: save(folder, "q.npy", Q),
        lambda folder: save(folder, "q.npz", qper=Q[:, 1:], qpar=Q[:, :1]),
        lambda folder: save(folder, "q.npz", qper=Q[:, 1], qpar=Q[:, 0]),
        lambda folder: save(
            folder, "q.txt", table([Q[:, 1], Q[:, 0]], range(1, 31), "mock qper qpar")
        ),
    ],
)
def test_bao_entries_from_the_users_own_files(tmp_path, bao):
    text = "# qpar qper zeff DH_over_rd_fid DM_over_rd_fid\n1.02 0.99 0.5 22.7 13.2\n"
    options = {
        "data": {"pk": save(tmp_path, "pk.txt", table()), "bao": save(tmp_path, "bao.txt", text)},
        "mocks": {"pk": save(tmp_path, "m.npy", FLAT), "bao": bao(tmp_path)},
    }
    found = multipoles(tmp_path, **options)
    assert_array_equal(found.data, [*DATA.ravel()[KEPT], 1.02, 0.99])
    assert_allclose(found.mocks, np.c_[FLAT[:, KEPT], Q])
    assert stated(found.bao[1]) == {
        "column": 19,
        "name": "qper",
        "z": 0.5,
        "dh_over_rd": 22.7,
        "dm_over_rd": 13.2,
    }
    assert found.z is None
    with pytest.raises(ValueError, match="no distances"):
        multipoles(tmp_path, bao=False, **options)


def test_parts_of_a_likelihood_file_that_give_way_are_named(tmp_path, files):
    own = save(tmp_path, "c.npz", cov=toy.COVARIANCE, k=toy.K, ells=toy.ELLS)
    notes = multipoles(tmp_path, data=files[1], window=False, covariance=own, **GIVEN).notes
    assert sum("templates.h5 is set aside" in note for note in notes) == 2
    with pytest.raises(ValueError, match="`bao: false`"):
        multipoles(tmp_path, data=files[1], bao=True, covariance=own, **GIVEN)


def test_bare_mocks_may_be_as_long_as_the_files_own_vector(tmp_path, files):
    found = multipoles(tmp_path, data=files[0], mocks=save(tmp_path, "m.npy", np.c_[Q, FLAT]))
    assert_array_equal(found.mocks, FLAT[:, KEPT])
