import os

import numpy as np
import pytest
from measurement.toy import FLAT, KEPT, MOCKS, mock_folder, multipoles, save, table
from numpy.testing import assert_array_equal

from cobaya_shrinkage.support import cache


@pytest.fixture
def place(tmp_path, monkeypatch):
    monkeypatch.setenv("COBAYA_SHRINKAGE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


class Parser:
    def __init__(self):
        self.calls = 0

    def __call__(self):
        self.calls += 1
        return {"values": FLAT[:2], "notes": np.array(["a note"])}


def test_a_repeat_is_not_parsed_unless_the_key_or_the_parser_changes(place, monkeypatch):
    parse = Parser()
    for key in ("a", "a", "b", "a"):
        assert_array_equal(cache.cached(key, parse)["values"], FLAT[:2])
    assert parse.calls == 2
    monkeypatch.setattr(cache, "parser_version", lambda: "edited")
    cache.cached("a", parse)
    assert parse.calls == 3


def test_no_damaged_byte_changes_the_result(place):
    expected = cache.cached("a", Parser())
    (entry,) = place.iterdir()
    whole = entry.read_bytes()
    for spot in range(0, len(whole), 5):
        flipped = whole[:spot] + bytes([whole[spot] ^ 4]) + whole[spot + 1 :]
        entry.write_bytes(flipped if spot % 25 else whole[:spot])
        found = cache.cached("a", Parser())
        assert found.keys() == expected.keys()
        assert all(np.array_equal(found[name], expected[name]) for name in expected)


def test_an_entry_under_another_name_is_not_trusted(place):
    cache.cached("a", Parser())
    (first,) = place.iterdir()
    cache.cached("b", lambda: {"values": FLAT[2:]})
    (second,) = set(place.iterdir()) - {first}
    second.replace(first)
    assert_array_equal(cache.cached("a", Parser())["values"], FLAT[:2])


def test_a_cache_that_cannot_be_written_is_done_without(place):
    place.write_text("a file, where the folder should be")
    assert_array_equal(cache.cached("a", Parser())["values"], FLAT[:2])


def test_old_entries_are_evicted_and_other_files_left(place, monkeypatch):
    save(place, "mine.npz", a=FLAT)
    monkeypatch.setattr(cache, "MAX_BYTES", 1)
    for key in "abc":
        cache.cached(key, Parser())
    assert len(list(place.iterdir())) == 2
    assert (place / "mine.npz").exists()


def test_an_edit_that_keeps_size_and_time_is_seen(place, tmp_path):
    folder = tmp_path / "survey"
    mocks = mock_folder(folder)
    multipoles(folder, mocks=mocks)
    files = set(folder.rglob("*"))
    edited = folder / mocks / "mock_1.txt"
    before = edited.stat()
    edited.write_text(table(MOCKS[0] * [[2], [1], [1]]))
    os.utime(edited, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert edited.stat().st_size == before.st_size
    assert multipoles(folder, mocks=mocks).mocks[0, 0] == 2 * FLAT[0, 1]
    assert set(folder.rglob("*")) == files


def test_other_columns_do_not_meet_the_old_entry(place, tmp_path):
    texts = {f"{n}.txt": table(mock, header="") for n, mock in enumerate(MOCKS)}
    mocks = mock_folder(tmp_path, texts)
    assert_array_equal(multipoles(tmp_path, mocks=mocks, columns="k P0 P2 P4").mocks, FLAT[:, KEPT])
    swapped = multipoles(tmp_path, mocks=mocks, columns=["k", "P2", "P0", "P4"])
    assert_array_equal(swapped.mocks, FLAT[:, np.roll(KEPT, 9)])
