import gzip
import re

import numpy as np
import pytest
from measurement.toy import DATA, KEPT, K, multipoles, save, table
from numpy.testing import assert_array_equal

from cobaya_shrinkage.measurement.loader import read_curve

CSV = table(delimiter=",", comments="")
HEAD, *ROWS = CSV.splitlines()
BODY = "\n".join(ROWS) + "\n"
SPACED = BODY.replace(",", " ")


def load(folder, text, **options):
    return multipoles(folder, data=save(folder, "d.txt", text), **options)


SAVED = {
    "semicolons": CSV.replace(",", ";"),
    "tabs": CSV.replace(",", "\t"),
    "comma and space": CSV.replace(",", ", "),
    "decimal commas": CSV.replace(",", ";").replace(".", ","),
    "windows": "\ufeff" + CSV.replace("\n", "\r\n"),
    "old mac": CSV.replace("\n", "\r"),
    "no final line end": CSV.rstrip(),
    "title": "BOSS DR12, z = 0.38\n\nExported 2024-01-02,,,\n" + CSV,
    "title as wide as the table": "Sample 1 of 4\n" + CSV.replace(",", " "),
    "latin-1 title": "Mesuré\n".encode("latin-1") + CSV.encode(),
    "blank rows": CSV.replace("\n", "\n\n,,,\n"),
    "quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CSV),
    "empty columns": re.sub(r"(?m)^.+$", r",\g<0>,", CSV),
    "other case": "K,p_0,P_2(k),Pk4\n" + BODY,
    "units": "# k [h/Mpc]  P0 [(Mpc/h)^3]  P2 [(Mpc/h)^3]  P4 [(Mpc/h)^3]\n" + SPACED,
    "row of units": HEAD + "\nh/Mpc,(Mpc/h)^3,-,-\n" + BODY,
    "row of dashes": HEAD + "\n-,-,-,-\n" + BODY,
    "column of remarks": HEAD + ",Remarks\n" + BODY.replace("\n", ",checked\n"),
    "words": "Wavenumber,Monopole,Quadrupole,Hexadecapole\n" + BODY,
    "other order": table([DATA[1], K, DATA[0]], DATA[2], "P4 P2 k P0"),
    "errors": table([DATA[0], K, DATA[1], K], header="k P0 err P2 err"),
    "labelled header": table(DATA[::-1], header="Format: k | P4 | P2 | P0\n####"),
    "numbered header": table(DATA[::-1], header="1:k 2:P4 3:P2 4:P0"),
    "remark after names": table(DATA[::-1], header="k P4 P2 P0 in the usual units"),
    "remark of four words": "# k P0 P2 P4\n# my best power spectrum\n" + SPACED,
    "setting after names": table(DATA[::-1], header="k P4 P2 P0 z=0.5"),
    "fortran": "k P0 P2 P4\n" + SPACED.replace("e", "D"),
    "index column": "," + HEAD + "\n" + "".join(f"{n},{row}\n" for n, row in enumerate(ROWS)),
    "long": "ell,k,P\n" + "".join(f"{2 * i},{K[j]},{p}\n" for (i, j), p in np.ndenumerate(DATA)),
    "gzip": gzip.compress(CSV.encode()),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_result(tmp_path, name):
    found = load(tmp_path, SAVED[name])
    assert_array_equal(found.data, DATA.ravel()[KEPT])
    assert_array_equal(found.bins.k, np.tile(K, 3)[KEPT])


@pytest.mark.parametrize(
    "text", [SPACED, "\n".join(" ".join(map(str, row)) for row in [K, *DATA])], ids=["tall", "wide"]
)
def test_a_table_with_no_header_is_read_once_its_columns_are_named(tmp_path, text):
    with pytest.raises(ValueError, match=r"no header.*`columns: \[k, P0, P2, P4"):
        load(tmp_path, text)
    found = load(tmp_path, text, columns=["k", "P0", "P2", "P4"])
    assert_array_equal(found.data, DATA.ravel()[KEPT])


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ("", ["P2", "k", "skip", "P0", None]),
        ("", {"k": 1, "P0": 3, "P2": 0}),
        ("a b c d e", ["P2", "k", "_", "P0", "_"]),
        ("a b c d e", {"k": "B", "P0": "d", "P2": 0}),
        ("a k c d e", {"P0": "d", "P2": "a"}),
    ],
)
def test_the_columns_option_names_what_the_file_does_not(tmp_path, header, columns):
    text = table([K, K, DATA[0], K], DATA[1], header, ",", "")
    assert_array_equal(load(tmp_path, text, columns=columns).data, DATA.ravel()[KEPT])


def with_row(place, row):
    return "\n".join([HEAD, *ROWS[:place], row, *ROWS[place + 1 :]]) + "\n"


REFUSED = {
    "": "no numbers",
    "just words\nand more\n": "holds text, such as 'more'",
    "about 1'200 words\n": "no table of numbers",
    with_row(0, "0.005,1x,2,3"): "'1x' on line 2 is not a number",
    with_row(0, "0.005,1,2"): "line 2 has 3 columns, but most lines have 4",
    with_row(5, "0.055,1_0,2,3"): "'1_0' on line 7",
    with_row(5, "0.055,,2,3"): "has nan .* P0 at k = 0.055",
    with_row(5, ",1,2,3"): "position of its bin 6",
    with_row(1, "#DIV/0!,1,2,3"): "position of its bin 2",
    with_row(5, ROWS[4]): "lists P0 at k = 0.045 twice",
    CSV + "Total,1,2,3\n": "'Total' on line 14",
    HEAD + "\n" + re.sub(r"(?m),[^,]+,([^,]+)$", r",,\1", BODY): "has nan .* P2 at k = 0.015",
    CSV[:-8]: "middle of a number",
    "k;P0;P2\n0.015;1,234;2,345\n0.025;1,200;2,300\n": "decimals or thousands",
    "k,P0,P0,P2\n" + BODY: "stand for the same thing",
    "# k P2 P0\n" + SPACED: "4 columns and no header that names each",
    "a,b,c,d\n" + BODY: "`columns: ",
    "k [1/Mpc],P0,P2,P4\n" + BODY: "1/Mpc",
    table([*DATA, K], header=""): "5 columns and no header",
    CSV.encode("utf-16"): "not a UTF-8 text table",
}


@pytest.mark.parametrize(("text", "message"), REFUSED.items(), ids=range(len(REFUSED)))
def test_a_damaged_or_ambiguous_file_is_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(ValueError, match=f"d.txt.*{message}"):
        load(tmp_path, text)


def test_a_commented_table_from_another_code(real_data):
    path = real_data("formats") / "columns" / "pk_boss_ngc_z1_fkp.txt"
    found = multipoles(path.parent, data=path, ells=None, kmin=None, kmax=None)
    assert_array_equal(found.data, np.loadtxt(path)[:, 1:].T.ravel())


def test_a_curve_is_two_columns_in_h_units(tmp_path):
    k, power, _ = read_curve(save(tmp_path, "p.txt", table(DATA[:1], header="")), tmp_path)
    assert_array_equal([k, power], [K, DATA[0]])
    for header, message in [("k[1/Mpc] P", "1/Mpc"), ("k P0 P2", "two columns")]:
        text = table(DATA[: header.count(" ")], header=header)
        with pytest.raises(ValueError, match=message):
            read_curve(save(tmp_path, "p.txt", text), tmp_path)
