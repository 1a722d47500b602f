"""The user says it, or the file states it, or reading stops with the way out."""

import io
import json
import re
from functools import partial

import numpy as np
import pandas as pd
import pytest
from measurement.toy import (
    COVARIANCE,
    DATA,
    ELLS,
    FLAT,
    KEPT,
    MOCKS,
    K,
    multipoles,
    pasted,
    save,
    table,
    vector,
)
from numpy.testing import assert_allclose, assert_array_equal

ONE = {"ells": None, "kmin": None, "kmax": None}


def read(folder, text, load=vector, **options):
    return load(folder, data=save(folder, "d.txt", text.replace(" / ", "\n") + "\n"), **options)


def chi2(folder, text, variances, **options):
    """Return the χ² of a model of zeros."""
    matrix = save(folder, "c.txt", np.diag(variances))
    found = read(folder, text, covariance=matrix, covariance_n_mocks=np.inf, **options)
    return found.data @ np.linalg.solve(found.covariance, found.data)


def test_columns_keep_their_order_whatever_their_names(tmp_path):
    text = "# ell cl11 cl22 cl12 / 100 1 2 3 / 200 1 2 3"
    assert chi2(tmp_path, text, [1, 1, 4, 4, 9, 9]) == pytest.approx(6)


@pytest.mark.parametrize(
    "text", [table(DATA[::-1], header="k P4 P2 P0"), table(DATA[:, ::-1], K[::-1])]
)
@pytest.mark.parametrize(("option", "array"), [("mocks", FLAT), ("target", COVARIANCE)])
def test_a_bare_array_is_refused_beside_multipoles_in_another_order(tmp_path, text, option, array):
    with pytest.raises(ValueError, match=r"a\.npy does not state its bins.*ℓ ascending"):
        read(tmp_path, text, multipoles, **{option: save(tmp_path, "a.npy", array)})


@pytest.mark.parametrize("columns", [["k", "skip", "P0", "P2"], {"P0": "P0_minus_shot"}, {"P0": 2}])
@pytest.mark.parametrize(("load", "cuts"), [(multipoles, ONE), (vector, {})])
def test_the_columns_option_wins_over_a_header(tmp_path, columns, load, cuts):
    text = "# k P0 P0_minus_shot P2 / 0.02 9000 6000 2000"
    assert read(tmp_path, text, load, columns=columns, **cuts).data.tolist() == [6000, 2000]


def test_a_columns_option_that_fits_no_file_is_refused(tmp_path):
    with pytest.raises(ValueError, match="`columns` fits none of the files"):
        multipoles(tmp_path, columns=["k", "P0", "skip", "P2", "skip"])


@pytest.mark.parametrize("setting", ["z=0.5", "z = 0.5", "(z=0.5)", ", z=0.5, N=3"])
def test_a_setting_does_not_discard_the_header(tmp_path, setting):
    def data(names):
        return read(tmp_path, f"# {names} {setting} / 0.02 1 2", multipoles, **ONE).data.tolist()

    assert (data("k P0 sigma_P0"), data("k P2 P0")) == ([1], [2, 1])


@pytest.mark.parametrize(
    "text", ["10 3 1 / 20 2 1", "20 2 1 / 10 3 1 / 30 1 1", "# my table / 1 3 1 / 2 2 1"]
)
@pytest.mark.parametrize("x", [None, [10, 20]])
def test_unnamed_columns_are_not_taken_as_data(tmp_path, text, x):
    with pytest.raises(ValueError, match=r"3 columns and no header.*`columns: \[x, value, skip\]`"):
        read(tmp_path, text, x=x)
    assert sorted(read(tmp_path, text, columns=["x", "value", "skip"]).data)[-2:] == [2, 3]


def test_a_count_of_modes_does_not_become_a_quadrupole(tmp_path):
    with pytest.raises(ValueError, match=r"`columns: \[k, P0, P2\]`"):
        read(tmp_path, "0.02 9000 50 / 0.03 8000 120", multipoles)


def test_counts_and_mean_positions_under_a_header_are_no_data(tmp_path):
    found = read(tmp_path, "# r xi npairs meanr / 10 3 500 10.2 / 20 2 900 20.1")
    assert found.data.tolist() == [3, 2]
    assert "not used: npairs" in found.notes[0]


@pytest.mark.parametrize("option", ["mocks", "target", "window"])
def test_a_refusal_over_sizes_says_how_the_columns_were_read(tmp_path, option):
    with pytest.raises(ValueError, match="values from xip, xim, positions from r"):
        read(
            tmp_path, "# r xip xim / 1 3 5 / 2 2 9", **{option: save(tmp_path, "a.npy", np.eye(3))}
        )


@pytest.mark.parametrize(
    ("header", "likeliest"),
    [
        ("R Sigma DeltaSigma", "R, Sigma, DeltaSigma"),
        ("theta variance skewness", "theta, variance, skewness"),
        ("theta y kappa", "theta, y, skip"),
        ("x a z", "x, a, z_value"),
        ("s xi weight", "s, xi, skip"),
        ("x on no", "x, 'on', 'no'"),
    ],
)
def test_no_column_is_dropped_or_taken_for_an_unknown_name(tmp_path, header, likeliest):
    text = f"# {header} / 1 3 5 / 2 4 6"
    found = pasted(partial(read, tmp_path, text), re.escape(f"`columns: [{likeliest}]`"))
    assert found.data.tolist() == ([3, 4] if "skip" in likeliest else [3, 4, 5, 6])
    assert read(tmp_path, text, columns=["x", "a", "b"]).data.tolist() == [3, 4, 5, 6]


def test_the_users_own_names_leave_no_doubt(tmp_path):
    found = read(tmp_path, "1 3 5 / 2 4 6", columns=["R", "Sigma", "DeltaSigma"])
    assert found.data.tolist() == [3, 4, 5, 6]


SINGLE = MOCKS[:24, 0]


def by_column(names, first="k", extra=()):
    return table([*SINGLE, *DATA[: len(extra)]], header=" ".join([first, *names, *extra]))


@pytest.mark.parametrize(
    "mocks",
    [
        by_column([f"sim{n}" for n in range(24)], "ell"),
        *(
            by_column([name.format(n) for n in range(1, 25)])
            for name in ("m{}", "ph{:03}", "P0_{}")
        ),
        by_column([f"m{n}" for n in range(24)]).replace("# ", "").replace(" ", ","),
        pd.DataFrame(SINGLE, columns=K.round(3)).rename_axis("mock").to_csv(),
    ],
    ids=range(6),
)
def test_a_position_is_not_read_as_a_mock(tmp_path, mocks):
    data, mocks = (
        save(tmp_path, "d.txt", table(DATA[:1], header="k P0")),
        save(tmp_path, "m.txt", mocks),
    )
    assert_array_equal(vector(tmp_path, data=data, mocks=mocks).mocks, SINGLE)


@pytest.mark.parametrize("first", ["k", "bin"])
@pytest.mark.parametrize("extra", [["mean"], ["theory", "mean"]])
def test_a_summary_column_is_not_read_as_a_mock(tmp_path, first, extra):
    mocks = save(tmp_path, "m.txt", by_column([f"sim{n}" for n in range(24)], first, extra))
    with pytest.raises(ValueError, match=f"`{extra[0]}` is not named like the others"):
        read(tmp_path, table(DATA[:1], header="k P0"), mocks=mocks)


def test_a_size_is_not_made_to_fit(tmp_path):
    with pytest.raises(ValueError, match=r"shape \(60, 60\) and does not state its bins"):
        multipoles(tmp_path, target=save(tmp_path, "c.npy", np.eye(60)))


def test_a_bare_matrix_may_have_the_odd_multipoles_that_the_data_list(tmp_path):
    text = table(np.repeat(DATA, 2, axis=0)[:5], header="k P0 P1 P2 P3 P4")
    found = read(
        tmp_path, text, multipoles, target=save(tmp_path, "c.npy", np.diag(1.0 + np.arange(60)))
    )
    assert_array_equal(np.diag(found.target), 1 + np.r_[1:10, 25:34])


@pytest.mark.parametrize(
    "data",
    [
        lambda f: save(f, "d.txt", "# theta xip xim\n1 3 5\n2 4 6\n"),
        lambda f: {name: save(f, name, "1 3\n2 4\n") for name in ("xip", "xim")},
    ],
)
@pytest.mark.parametrize(
    "write",
    [
        lambda f, labels: save(f, "c.npz", cov=np.diag([1, 1, 4, 4]), theta=[1, 2], segment=labels),
        lambda f, labels: save(f, "c.npz", cov=np.diag([1, 1, 4, 4]), segment=labels),
        lambda f, labels: save(
            f,
            "c.csv",
            pd.DataFrame(np.diag([1.0, 1, 4, 4]), columns=np.repeat(labels, 2)).to_csv(index=False),
        ),
    ],
)
def test_labels_that_differ_are_not_matched_by_order(tmp_path, data, write):
    with pytest.raises(ValueError, match="xi_m, xi_p, against xip, xim"):
        vector(tmp_path, data=data(tmp_path), target=write(tmp_path, ["xi_m", "xi_p"]))
    found = vector(tmp_path, data=data(tmp_path), target=write(tmp_path, ["XIM", "xip"]))
    assert np.diag(found.target).tolist() == [4, 4, 1, 1]


@pytest.mark.parametrize(
    "header",
    [
        *(f"k {unit} P0" for unit in ("[Mpc**-1]", "[/Mpc]", "[Mpc$^{-1}$]", "(1/Mpc)", "[h/kpc]")),
        *("k P0[Mpc^3]", "k P0(k) [mK^2]", "k P0\n1/Mpc Mpc^3", "k in 1/Mpc\nk P0"),
    ],
)
@pytest.mark.parametrize("columns", [None, ["k", "P2"]])
def test_a_stated_unit_that_is_not_the_expected_one_is_refused(tmp_path, header, columns):
    text = table(DATA[:1], header=header)
    with pytest.raises(ValueError, match=r"is in .*, and not in"):
        read(tmp_path, text, multipoles, columns=columns, **ONE)
    found = read(tmp_path, text)
    assert found.bins.statistic == "generic"
    assert "so the statistic is generic" in found.notes[0]


@pytest.mark.parametrize(
    "header",
    [
        r"k [$h\,\mathrm{Mpc}^{-1}$] P0 [$h^{-3}\,\mathrm{Mpc}^3$]",
        "k(h/Mpc) P0(k) (Mpc/h)^3",
        "k P0\nunits: h/Mpc (Mpc/h)^3",
        "k [1e-3, 1]\nk (mean, in h/Mpc) P0\nbox 1Gpc",
        "k [h Mpc⁻¹] P0 [(Mpc/h)³]",
        "box [Mpc]: 1000\nk [h*Mpc**-1] P0 [Mpc^3/h^3]",
    ],
)
def test_h_units_pass_in_any_spelling(tmp_path, header):
    assert_array_equal(
        read(tmp_path, table(DATA[:1], header=header), multipoles, **ONE).data, DATA[0]
    )


def test_a_column_of_labels_needs_no_header(tmp_path):
    text, columns = "0.5 13 DM / 0.5 22 DH / 0.7 17 DM", ["x", "value", "segment"]
    assert chi2(tmp_path, text, [1, 4, 1], columns=columns) == pytest.approx(579)


def listed(pairs, start=0, header=""):
    stream = io.StringIO()
    np.savetxt(stream, np.c_[np.transpose(pairs) + start, COVARIANCE[tuple(pairs)]], header=header)
    return stream.getvalue()


@pytest.mark.parametrize(
    "pairs", [np.indices((36, 36)).reshape(2, -1), np.triu_indices(36), np.tril_indices(36)]
)
@pytest.mark.parametrize(("start", "header"), [(0, ""), (1, ""), (1, "i j cov")])
def test_a_covariance_may_be_a_list_of_entries(tmp_path, pairs, start, header):
    found = multipoles(tmp_path, target=save(tmp_path, "c.txt", listed(pairs, start, header)))
    assert_allclose(found.target, COVARIANCE[np.ix_(KEPT, KEPT)])


def test_a_list_that_lacks_an_entry_is_refused(tmp_path):
    text = listed(np.delete(np.triu_indices(36), 40, axis=1))
    with pytest.raises(ValueError, match="lists 665 entries"):
        multipoles(tmp_path, target=save(tmp_path, "c.txt", text))


@pytest.mark.parametrize(
    ("mask", "kept"), [("0 1.0\n1 0.0\n2 1.0\n", [5, 7]), ("# i keep\n1 0\n2 1\n3 1\n", [6, 7])]
)
def test_a_mask_may_be_a_numbered_list(tmp_path, mask, kept):
    assert read(tmp_path, "5 / 6 / 7", mask=save(tmp_path, "m.txt", mask)).data.tolist() == kept


def test_a_slightly_asymmetric_matrix_is_made_symmetric(tmp_path):
    name = save(tmp_path, "t.txt", [[1, 0.51], [0.49, 1]])
    found = read(tmp_path, "5 / 6", target=name)
    assert_allclose(found.target, [[1, 0.5], [0.5, 1]])
    assert "made symmetric" in found.notes[-1]
    given = read(tmp_path, "5 / 6", covariance=name, covariance_n_mocks=9)
    assert_allclose(given.covariance, found.target)
    for wrong in ([[1, 0.54], [0.46, 1]], [[1, 0], [0.01, 1]]):
        with pytest.raises(ValueError, match="not symmetric"):
            read(tmp_path, "5 / 6", target=save(tmp_path, "t.txt", wrong))


@pytest.mark.parametrize("split", [15, 20])
@pytest.mark.parametrize("suffix", ["npy", "txt", "npz"])
def test_batches_of_mocks_are_joined(tmp_path, split, suffix):
    names = [
        save(tmp_path, f"b{n}.{suffix}", batch, mocks=batch, k=K, ells=ELLS)
        for n, batch in ((10, FLAT[split:]), (9, FLAT[:split]))
    ]
    for mocks in (names, "b*"):
        found = multipoles(tmp_path, mocks=mocks)
        assert_array_equal(found.mocks, FLAT[:, KEPT])
        assert_array_equal(found.mock_ids, np.arange(1, 31))


@pytest.mark.parametrize("xmax", [None, 0.01])
@pytest.mark.parametrize(
    "mocks",
    [
        np.c_[K, SINGLE.T],
        np.c_[K, np.zeros(12), SINGLE.T],
        np.r_[[K + 1e-3], SINGLE],
        np.r_[[np.arange(1, 13)], SINGLE],
        np.r_[SINGLE, [np.arange(12)]],
    ],
)
def test_a_row_of_positions_or_numbers_is_refused_however_few_bins_are_kept(tmp_path, mocks, xmax):
    name = save(tmp_path, "m.npy", mocks)
    with pytest.raises(ValueError, match=r"m\.npy holds the bins' positions or numbers"):
        read(tmp_path, table(DATA[:1], header="k P0"), mocks=name, xmax=xmax)


def test_one_grid_a_file_is_no_batch(tmp_path):
    names = [save(tmp_path, f"m{n}.npy", mock) for n, mock in enumerate(MOCKS)]
    assert_array_equal(multipoles(tmp_path, mocks=names).mocks, FLAT[:, KEPT])


def test_another_format_is_named(tmp_path):
    from astropy.table import Table

    Table({"k": K, "P0": DATA[0]}).write(tmp_path / "t.fits")
    with pytest.raises(ValueError, match=r"FITS file, but not SACC.*text table"):
        vector(tmp_path, data="t.fits")
    for content in ({"k": K.tolist()}, DATA.tolist()):
        with pytest.raises(ValueError, match=r"it is JSON.*text table"):
            read(tmp_path, json.dumps(content, indent=1))


@pytest.mark.parametrize("ells", [[0, 2], None])
def test_an_unknown_column_beside_a_quadrupole_is_named(tmp_path, ells):
    text = table(DATA[:2], header="k-eff Monopole-Pshotnoise Quadrupole")
    with pytest.raises(
        ValueError, match=r"`Monopole-Pshotnoise` may or may not .*\[k-eff, P0, Quadrupole\]"
    ):
        read(tmp_path, text, multipoles, ells=ells)


def test_numbered_columns_out_of_order_are_refused(tmp_path):
    frame = pd.DataFrame(FLAT).add_prefix("bin")
    with pytest.raises(ValueError, match="`bin35` before `bin34`"):
        multipoles(tmp_path, mocks=save(tmp_path, "m.csv", frame.iloc[:, ::-1].to_csv(index=False)))


def test_a_padded_title_is_no_header(tmp_path):
    found = read(
        tmp_path, "5 / 6 / 7", target=save(tmp_path, "t.csv", "Title,,\n1,0,0\n0,2,0\n0,0,3\n")
    )
    assert np.diag(found.target).tolist() == [1, 2, 3]


def test_too_few_names_do_not_turn_a_table_on_its_side(tmp_path):
    with pytest.raises(ValueError, match=r"`columns` fits none of the files \(d\.txt"):
        read(tmp_path, "10 3 1 / 20 2 1", columns=["x", "value"])
