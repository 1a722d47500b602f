from functools import partial

import numpy as np
import pandas as pd
import pytest
from measurement.toy import (
    DATA,
    ELLS,
    FLAT,
    KEPT,
    MEAN,
    MOCKS,
    WRITERS,
    K,
    archive,
    mock_folder,
    mock_texts,
    multipoles,
    pasted,
    save,
    table,
)
from numpy.testing import assert_allclose, assert_array_equal


@pytest.mark.parametrize(
    "source",
    [
        mock_folder,
        lambda folder: mock_folder(folder) + "/mock_*.txt",
        lambda folder: str(folder / mock_folder(folder) / "*"),
        lambda folder: [f"{mock_folder(folder)}/{name}" for name in sorted(mock_texts())],
        lambda folder: mock_folder(
            folder, {f"{n[:-4]}/pk.txt": t for n, t in mock_texts().items()}
        ),
        lambda folder: mock_folder(folder, {f"z0.5_{n}": t for n, t in mock_texts().items()}),
        lambda folder: archive(folder, "m.tar.gz", mock_texts() | {"._mock_1.txt": "litter"}),
        lambda folder: archive(folder, "m.tar", mock_texts()),
        lambda folder: archive(folder, "m.zip", mock_texts() | {"__MACOSX/mock_1.txt": "litter"}),
        lambda folder: [
            archive(folder, f"{half}.tgz", dict([*mock_texts().items()][half::2]))
            for half in (1, 0)
        ],
    ],
)
def test_files_are_ordered_by_their_numbers(tmp_path, source):
    mocks = source(tmp_path)
    for _ in ("parsed", "cached"):
        found = multipoles(tmp_path, mocks=mocks)
        assert_array_equal(found.mocks, FLAT[:, KEPT])
        assert_array_equal(found.mock_ids, np.arange(1, 31))


TABLES = np.array([np.c_[K, mock.T] for mock in MOCKS])


@pytest.mark.parametrize(
    "array",
    [
        *(FLAT, FLAT.T, FLAT[:, :24], FLAT[:, KEPT], FLAT[:, KEPT].T),
        *(
            MOCKS,
            MOCKS[:, :2],
            MOCKS.swapaxes(1, 2),
            MOCKS.swapaxes(0, 1),
            np.moveaxis(MOCKS, 0, 2),
        ),
    ],
)
def test_an_array_is_taken_the_way_round_that_the_data_settle(tmp_path, array):
    found = multipoles(tmp_path, mocks=save(tmp_path, "m.npy", array))
    assert_array_equal(found.mocks, FLAT[:, KEPT])


@pytest.mark.parametrize("array", [TABLES, TABLES.swapaxes(1, 2)])
def test_an_array_of_tables_needs_its_columns_named(tmp_path, array):
    name = save(tmp_path, "m.npy", array)
    with pytest.raises(ValueError, match=r"`columns: \[k, P0, P2, P4\]`"):
        multipoles(tmp_path, mocks=name)
    found = multipoles(tmp_path, mocks=name, columns=["k", "P0", "P2", "P4"])
    assert_array_equal(found.mocks, FLAT[:, KEPT])


@pytest.mark.parametrize(
    "arrays",
    [
        {"mocks": FLAT},
        {"anything": FLAT.T},
        {"mocks": FLAT.T, "k": K, "ells": ELLS},
        {"mocks": FLAT, "k": K},
        {"mocks": MOCKS[:, ::-1], "k": K, "ells": ELLS[::-1], "data": DATA},
        {"P0": MOCKS[:, 0], "P2": MOCKS[:, 1], "k": K},
        {"P0": MOCKS[:, 0].T, "P2": MOCKS[:, 1].T, "k": K},
        {"P0": MOCKS[:, 0], "P2": MOCKS[:, 1]},
        {"mocks": MOCKS, "ells": ELLS},
        {"mocks": FLAT[::-1], "ids": np.arange(30, 0, -1)},
    ],
)
def test_named_arrays_of_mocks(tmp_path, arrays):
    found = multipoles(tmp_path, mocks=save(tmp_path, "m.npz", **arrays))
    assert_array_equal(found.mocks, FLAT[:, KEPT])


LONG = pd.DataFrame(TABLES.reshape(-1, 4), columns=["k", "P0", "P2", "P4"])
BY_COLUMN = pd.DataFrame(FLAT.T).add_prefix("mock_")


@pytest.mark.parametrize(
    "text",
    [
        pd.DataFrame(FLAT).to_csv(),
        "#" + pd.DataFrame(FLAT).to_csv(index=False),
        pd.DataFrame(FLAT).to_csv(index=False, header=False),
        pd.DataFrame(FLAT).add_prefix("bin_").to_csv(),
        LONG.assign(mock=np.repeat(range(30), 12))
        .sample(frac=1, random_state=0)
        .to_csv(index=False),
        BY_COLUMN.assign(k=np.tile(K, 3), ell=np.repeat(ELLS, 12)).to_csv(index=False),
    ],
    ids=range(6),
)
def test_a_data_frames_labels_are_not_taken_for_a_mock(tmp_path, text):
    assert_allclose(multipoles(tmp_path, mocks=save(tmp_path, "m.csv", text)).mocks, FLAT[:, KEPT])


def test_a_first_row_that_counts_the_columns_is_refused(tmp_path):
    mocks = save(tmp_path, "m.csv", pd.DataFrame(FLAT).to_csv(index=False))
    with pytest.raises(ValueError, match=r"first row counts its columns.*Start that line with #"):
        multipoles(tmp_path, mocks=mocks)


@pytest.mark.parametrize("array", [FLAT[:18, KEPT], FLAT[:18], FLAT[:24, KEPT]])
def test_an_array_that_fits_both_ways_round_needs_a_name_or_the_option(tmp_path, array):
    read, expected = partial(multipoles, tmp_path), FLAT[: len(array), KEPT]
    found = pasted(read, "either way round", mocks=save(tmp_path, "m.npy", array))
    assert_array_equal(found.mocks, expected)
    turned = save(tmp_path, "t.npy", array.T)
    with pytest.raises(ValueError, match="`one_mock_per: column` if its last"):
        read(mocks=turned)
    assert_array_equal(read(mocks=turned, one_mock_per="column").mocks, expected)
    for named in (save(tmp_path, "m.npz", mocks=array), array):
        assert_array_equal(read(mocks=named).mocks, expected)


@pytest.mark.parametrize(
    ("options", "numbers"),
    [
        ({"n_mocks": 4}, [1, 2, 3, 4]),
        ({"n_mocks": 4, "mock_set": 2}, [9, 10, 11, 12]),
        ({"mock_ids": [20, 3, 11]}, [3, 11, 20]),
        ({"n_mocks": 3, "exclude_mock_ids": 2}, [1, 3, 4]),
        ({"n_mocks": "all", "mock_set": 0, "exclude_mock_ids": []}, range(1, 31)),
    ],
)
def test_mocks_are_chosen_by_number(tmp_path, options, numbers):
    found = multipoles(tmp_path, mocks=save(tmp_path, "m.npy", FLAT), **options)
    assert_array_equal(found.mock_ids, numbers)
    assert_array_equal(found.mocks, FLAT[np.array(numbers) - 1][:, KEPT])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_mocks": 31}, "needs 31 mocks, but there are only 30"),
        ({"n_mocks": 10, "mock_set": 3}, "counts from 0, needs 40 mocks"),
        ({"mock_ids": [0, 1]}, "`mock_ids` lists 0.*from 1 to 30"),
        ({"exclude_mock_ids": [31]}, "`exclude_mock_ids` lists 31"),
        ({"mock_ids": [1]}, "several mocks"),
    ],
)
def test_an_impossible_choice_is_refused(tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        multipoles(tmp_path, mocks=save(tmp_path, "m.npy", FLAT), **options)


@pytest.mark.parametrize("number", [1, 7])
@pytest.mark.parametrize(
    "text",
    [
        table(DATA[:, :8], K[:8]),
        table(DATA)[:-30],
        table(DATA, K + 0.004),
        table(np.where(K[3] == K, np.nan, DATA)),
        "",
    ],
    ids=["short", "cut", "other bins", "nan", "empty"],
)
def test_a_broken_mock_is_named_and_can_be_left_out(tmp_path, number, text):
    mocks = mock_folder(tmp_path, mock_texts() | {f"mock_{number}.txt": text})
    with pytest.raises(ValueError, match=rf"mock_{number}.txt.*exclude_mock_ids: \[{number}\]"):
        multipoles(tmp_path, mocks=mocks)
    found = multipoles(tmp_path, mocks=mocks, exclude_mock_ids=[number])
    assert_array_equal(found.mocks, np.delete(FLAT, number - 1, axis=0)[:, KEPT])


def test_a_nan_in_the_corner_of_a_table_is_no_label(tmp_path):
    rising = np.sort(FLAT)
    rising[0, 0] = np.nan
    with pytest.raises(ValueError, match=r"mock 1 of m\.csv has nan"):
        multipoles(tmp_path, mocks=save(tmp_path, "m.csv", rising), kmin=None)


def test_a_mock_with_shuffled_rows_is_matched_by_value(tmp_path):
    texts = mock_texts() | {"mock_1.txt": table(MOCKS[0][:, ::-1], K[::-1])}
    assert_array_equal(
        multipoles(tmp_path, mocks=mock_folder(tmp_path, texts)).mocks, FLAT[:, KEPT]
    )


@pytest.mark.parametrize("stray", ["README.md", "mock_mean.txt", "mock_3.txt.bak"])
def test_a_stray_file_is_named(tmp_path, stray):
    with pytest.raises(ValueError, match=f"{stray} is not named like the mocks"):
        multipoles(tmp_path, mocks=mock_folder(tmp_path, mock_texts() | {stray: table(MEAN)}))


def test_two_files_of_one_number_are_refused(tmp_path):
    with pytest.raises(ValueError, match=r"mock_03\.txt and .*mock_3\.txt are the same mock"):
        multipoles(tmp_path, mocks=mock_folder(tmp_path, mock_texts() | {"mock_03.txt": table()}))
    with pytest.raises(ValueError, match="are the same mock"):
        multipoles(tmp_path, mocks=[archive(tmp_path, "m.zip", mock_texts())] * 2)


def test_a_glob_that_matches_the_data_is_refused(tmp_path):
    mock_folder(tmp_path, mock_texts() | {"data.txt": table()})
    with pytest.raises(ValueError, match=r"data\.txt .*`exclude_mock_ids`"):
        multipoles(tmp_path, data="mocks/data.txt", mocks="mocks/*.txt")


@pytest.mark.parametrize("name", WRITERS)
def test_a_mock_used_as_the_data_must_be_left_out(tmp_path, name):
    options = {"data": WRITERS[name](tmp_path, name, MOCKS[4].astype("f4").astype(float))}
    options["mocks"] = mock_folder(tmp_path)
    with pytest.raises(ValueError, match=r"mock 5 \(mock_5.txt\).*exclude_mock_ids: \[5\]"):
        multipoles(tmp_path, **options)
    assert len(multipoles(tmp_path, exclude_mock_ids=[5], **options).mocks) == 29


def test_the_mean_of_the_mocks_may_be_the_data(tmp_path):
    save(tmp_path, "data.txt", table(MOCKS.mean(axis=0)))
    assert not multipoles(tmp_path, mocks=save(tmp_path, "m.npy", FLAT)).warnings


@pytest.mark.parametrize("name", ["m.tar.gz", "m.tar", "m.zip"])
@pytest.mark.parametrize("share", [0.3, 0.7])
def test_a_truncated_archive_is_refused(tmp_path, name, share):
    raw = (tmp_path / archive(tmp_path, name, mock_texts())).read_bytes()
    # For the plain tar file, the cut falls between two members.
    save(tmp_path, name, raw[: int(share * len(raw)) // 2048 * 2048])
    with pytest.raises(ValueError, match=f"{name}: it is damaged or cut short"):
        multipoles(tmp_path, mocks=name)


def test_approximate_mocks_are_cut_and_hashed_but_have_their_own_selection(tmp_path):
    few, many = save(tmp_path, "m.npy", FLAT[:10]), save(tmp_path, "a.npy", FLAT[10:])
    found = multipoles(
        tmp_path, mocks=few, n_mocks=4, approximate_mocks=many, exclude_approximate_ids=[1]
    )
    assert_array_equal(found.approximate_mocks, FLAT[11:, KEPT])
    assert_array_equal(found.approximate_ids, np.arange(2, 21))
    assert found.hashes["approximate_mocks"] == multipoles(tmp_path, mocks=many).hashes["mocks"]


def test_a_number_that_yaml_may_have_read_as_octal_is_not_left_out_in_silence(tmp_path):
    padded = {f"mock_{n:04}.txt": table(mock) for n, mock in enumerate(MOCKS, start=1)}
    found = multipoles(tmp_path, mocks=mock_folder(tmp_path, padded), exclude_mock_ids=[0o10, 3])
    assert "leaves out mock 8 (mock_0008.txt), mock 3 (mock_0003.txt)" in " ".join(found.notes)
    (warning,) = found.warnings
    assert "if you meant mock_0010.txt, write 10" in warning
    plain = archive(tmp_path, "plain.zip", mock_texts())
    assert not multipoles(tmp_path, mocks=plain, exclude_mock_ids=[8]).warnings


@pytest.mark.parametrize(
    ("name", "array"),
    [("weights", np.arange(1, 31)), ("volume", np.linspace(1, 2, 30)), ("pair_weights", FLAT)],
)
def test_weights_of_the_mocks_are_not_dropped(tmp_path, name, array):
    mocks = save(tmp_path, "m.npz", mocks=FLAT, k=K, sigma=FLAT[0], **{name: array})
    with pytest.raises(ValueError, match=f"`{name}`.*weights.*`columns: {{skip: {name}}}`"):
        multipoles(tmp_path, mocks=mocks)
    found = multipoles(tmp_path, mocks=mocks, columns={"skip": name})
    assert_array_equal(found.mocks, FLAT[:, KEPT])
    assert "not used: sigma" in " ".join(found.notes)
