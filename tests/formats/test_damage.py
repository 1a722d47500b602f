"""A damaged file gives the clean result or our own error: no traceback, and no other number."""

import gzip

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from measurement.toy import (
    CUTS,
    DATA,
    ELLS,
    FLAT,
    MOCKS,
    WRITERS,
    K,
    archive,
    mock_texts,
    multipoles,
    ps1d,
    pypower_text,
    save,
    table,
)

EVERYTHING = dict.fromkeys(CUTS)
TEXTS = {
    "table": table(),
    "bare": table(header=""),
    "csv": table(delimiter=",", comments=""),
    "ps1D": ps1d(DATA),
    "pypower": pypower_text(DATA),
}
thorough = settings(max_examples=60)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("damage")
    save(folder, "mocks.npz", mocks=MOCKS, k=K, ells=ELLS)
    return folder


def outcome(folder, name, **options):
    """Return the measurement, or None for a refusal that names the file."""
    try:
        return multipoles(folder, **EVERYTHING | options)
    except ValueError as error:
        if name not in str(error):
            raise
    return None


@st.composite
def damaged_text(draw, text):
    """Damage that leaves a trace: a changed digit, say, no reader could notice."""
    lines = text.splitlines(keepends=True)
    row = draw(st.integers(len(lines) - 12, len(lines) - 1))
    line = lines[row]
    spot = draw(st.integers(0, len(line) - 2))
    junk = draw(st.sampled_from([*"x?_:$*\0\ufffdé", "--", "NULL", "1.2.3"]))
    lines[row] = draw(
        st.sampled_from(
            [
                "",
                line * 2,
                line.rstrip() + " ",
                line[:spot] + junk + line[spot:],
                line[:spot] + junk + line[spot + 1 :],
                line[: min(spot, len(line) // 2)] + "\n",
                line[spot // 2 + len(line) // 2 :],
            ]
        )
    )
    return "".join(lines if draw(st.booleans()) else lines[: row + 1])


@st.composite
def damaged_bytes(draw, raw):
    spot = draw(st.integers(0, len(raw) - 1))
    flipped = raw[:spot] + bytes([raw[spot] ^ draw(st.integers(1, 255))]) + raw[spot + 1 :]
    return draw(st.sampled_from([raw[:spot], flipped, raw[:spot] + raw[spot + 7 :]]))


@pytest.mark.parametrize("kind", TEXTS)
@thorough
@given(st.data())
def test_damaged_text_data(folder, kind, data):
    name = save(folder, "broken.txt", data.draw(damaged_text(TEXTS[kind])))
    columns = "k P0 P2 P4" if kind == "bare" else None
    if found := outcome(folder, name, data=name, mocks="mocks.npz", columns=columns):
        np.testing.assert_allclose(found.data, DATA.ravel(), rtol=1e-12)


@pytest.mark.parametrize("kind", ["table", "ps1D"])
@thorough
@given(st.data())
def test_a_damaged_mock_among_others(folder, kind, data):
    texts = [(ps1d if kind == "ps1D" else table)(mock) for mock in MOCKS[:4]]
    broken = data.draw(st.integers(0, 3))
    texts[broken] = data.draw(damaged_text(texts[broken]))
    name = archive(folder, "m.tar", {f"mock_{n}.dat": text for n, text in enumerate(texts)})
    if found := outcome(folder, f"mock_{broken}.dat", mocks=name):
        np.testing.assert_allclose(found.mocks, FLAT[:4], rtol=1e-12)


@pytest.mark.parametrize("name", ["m.npz", "m.zip", "m.tar.gz", "m.txt.gz"])
@thorough
@given(st.data())
def test_damaged_files_that_have_checksums(folder, name, data):
    if name == "m.npz":
        save(folder, name, mocks=MOCKS[:3, ::-1], k=K, ells=ELLS[::-1])
    elif name == "m.txt.gz":
        save(folder, name, FLAT[:3])
    else:
        archive(folder, name, mock_texts(3))
    raw = (folder / name).read_bytes()
    raw = gzip.compress(gzip.decompress(raw), mtime=0) if name.endswith("gz") else raw
    save(folder, name, data.draw(damaged_bytes(raw)))
    if found := outcome(folder, name, mocks=name):
        np.testing.assert_array_equal(found.mocks, FLAT[:3])


@pytest.mark.parametrize("name", ["a.npy", "a.h5"])
@given(st.floats(0, 1, exclude_max=True))
def test_truncated_files_that_have_none(folder, name, share):
    raw = (folder / WRITERS[name](folder, name, DATA)).read_bytes()
    assert outcome(folder, name, data=save(folder, name, raw[: int(share * len(raw))])) is None


@thorough
@given(
    st.lists(st.integers(0, 4), max_size=4), st.sampled_from(["data", "mocks", "target", "window"])
)
def test_an_array_of_the_wrong_shape(folder, shape, option):
    name = save(folder, "odd.npy", np.ones(shape))
    options = {"data": save(folder, "data.txt", table()), "mocks": "mocks.npz", option: name}
    assert outcome(folder, name, **options) is None
