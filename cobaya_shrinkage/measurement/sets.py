"""A set of mocks from many files, each with one or a batch, on the bins that most of them have."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, groupby, islice

import numpy as np

from cobaya_shrinkage.formats import boss_release, disk, registry
from cobaya_shrinkage.formats.batches import is_batch, mocks_in
from cobaya_shrinkage.formats.contents import Contents, Said, Vectors
from cobaya_shrinkage.formats.disk import File, Member, UnreadableError, reading
from cobaya_shrinkage.formats.vectors import measurement_in
from cobaya_shrinkage.measurement.matching import difference, match
from cobaya_shrinkage.support import cache, limits
from cobaya_shrinkage.support.arrays import Array, IntArray
from cobaya_shrinkage.support.progress import progress

# The BOSS spectra that are parsed in one call: enough to spread its cost, in little memory.
_AT_ONCE = 256

# A file's name with its mocks, or with why it cannot be read.
Piece = tuple[str, Vectors | str]


def content_hash(files: Sequence[File]) -> str:
    """Return a hash of some files that does not depend on the folder they are in."""
    if len(files) == 1:
        return files[0].digest
    names = _short_names([str(file.path) for file in files])
    return cache.digest(sorted(zip(names, (file.digest for file in files), strict=True)))


def read_set(files: Sequence[File], said: Said, listed: bool) -> Vectors:
    """Read mocks from files and archives. They are `listed` if the user named each file."""
    packed = any(map(disk.is_archive, files))
    if len(files) == 1 and not packed:
        with reading(files[0].path):
            return mocks_of(registry.read(files[0]), said)
    listed = listed and not packed
    if cached := registry.recall(key := cache.digest(content_hash(files), said, listed)):
        return cached
    members = chain.from_iterable(map(disk.members_of, files))
    if not (start := list(islice(members, 2))):
        raise ValueError(f"{files[0].path} holds no files.")
    are_batches = len(start) == 1
    # One that cannot be parsed is later named as a broken mock, which can be left out.
    with reading(start[0][0]), suppress(UnreadableError):
        are_batches = are_batches or is_batch(registry.parse(*start[0]), said)
    if are_batches:
        return registry.remember(key, _from_batches(chain(start, members), said, listed))
    mocks = _stacked(_one_each(chain(start, members), said))
    ids, notes = _numbers(mocks.names, listed)
    mocks = replace(mocks, ids=ids, names=_short_names(mocks.names), notes=[*mocks.notes, *notes])
    return registry.remember(key, mocks)


def mocks_of(contents: Contents, said: Said) -> Vectors:
    """Return all the mocks in one file."""
    if isinstance(found := mocks_in(contents, said), Vectors):
        return found
    # `columns` has been applied to stacked tables if it named their numbers.
    said = replace(said, columns=None) if found[min(found)].origins else said
    tables = ((f"mock {number}", measurement_in(table, said)) for number, table in found.items())
    return replace(_stacked(tables), ids=np.array([*found]), names=())


def _from_batches(members: Iterable[Member], said: Said, listed: bool) -> Vectors:
    """Join files that each have many mocks, in the order of the numbers in their names."""
    batches = []
    for name, raw in members:
        with reading(name):
            batch = mocks_of(registry.parse(name, raw), said)
            if batch.values.ndim < 2 or not batch.values.size:
                raise ValueError(f"its shape {batch.values.shape} is that of no batch. Remove it.")
        if batch.bins is None and batch.one_mock_per == "column":
            batch = replace(batch, values=np.moveaxis(batch.values, -1, 0), one_mock_per="row")
        batches.append((name, batch))
    if len(batches) == 1:
        return batch
    batches = [batches[n] for n in np.argsort(_numbers([name for name, _ in batches], listed)[0])]
    mocks = _stacked(batches)
    ids = np.array([n for _, batch in batches if batch.ids is not None for n in batch.ids])
    if np.unique(ids).size != len(mocks.values):
        ids = np.arange(1, len(mocks.values) + 1)
    note = f"{len(batches)} files hold one mock a row, numbered {ids.min()} to {ids.max()}"
    return replace(mocks, ids=ids, names=(), notes=[note])


def _one_each(members: Iterable[Member], said: Said) -> Iterator[Piece]:
    """Read one file a mock. Files that are laid out alike take a faster way."""
    last = None
    start = re.compile(boss_release.SPECTRUM_START, re.DOTALL)
    runs = groupby(progress(members, "Reading mocks"), lambda member: bool(start.match(member[1])))
    for are_spectra, run in runs:
        while some := list(islice(run, _AT_ONCE if are_spectra else 1)):
            if alike := are_spectra and boss_release.read_alike(some):
                yield from zip((name for name, _ in some), alike, strict=True)
                continue
            for name, raw in some:
                try:
                    with reading(name):
                        contents = registry.parse(name, raw)
                        if not (mock := last and _like(contents, *last)):
                            last = contents, (mock := measurement_in(contents, said))
                            said = replace(said, header=said.header or mock.header)
                    yield name, mock
                except ValueError as error:
                    yield name, str(error)


def _like(table: Contents, other: Contents, mock: Vectors) -> Vectors | None:
    """Return a table's mock, if only its values differ from the `other` that gave `mock`."""
    is_alike = (table.remarks, [*table.named]) == (other.remarks, [*other.named]) and all(
        (column.shape, column.dtype) == (other.named[name].shape, float)
        if name in mock.columns
        else np.array_equal(column, other.named[name])
        for name, column in table.named.items()
    )
    if is_alike and mock.columns and table.named:
        return replace(mock, values=np.concatenate([table.named[n] for n in mock.columns])[None])
    return None


def _stacked(pieces: Iterable[Piece]) -> Vectors:
    """Return all mocks on the bins that most have, each under its file's whole name.

    One with other bins is NaN, and has a fault. One that only lacks some is NaN in those.
    """
    names: list[str] = []
    faults: dict[int, str] = {}
    groups: dict[object, tuple[Vectors, dict[int, Array]]] = {}
    for name, piece in pieces:
        if isinstance(piece, str):
            faults[len(names)] = piece
            names.append(name)
            continue
        stated = {} if piece.bins is None else piece.bins.coordinates
        # Mean positions scatter, so they tell only where nothing nominal does.
        position = next((each for each in ("edges", "centre") if each in stated), "x")
        telling = [stated[n] for n in (position, "label", "column", "triangles") if n in stated]
        key = piece.values.shape[1:], *map(np.ndarray.tobytes, telling), *piece.header
        groups.setdefault(key, (piece, {}))[1].update(enumerate(piece.values, len(names)))
        faults |= {len(names) + row: fault for row, fault in piece.faults}
        names += [name] * len(piece.values)
        limits.check_mocks(len(names))
        limits.check_bytes("The array of mocks", len(names) * piece.values[0].nbytes)
    if not groups:
        raise UnreadableError(faults[0])
    sizes = sorted(first.values[0].size for first, rows in groups.values() for _ in rows)
    median = sizes[len(sizes) // 2]
    usual, own = max(groups.values(), key=lambda g: (g[0].values[0].size == median, len(g[1])))
    values = np.full((len(names), *usual.values.shape[1:]), np.nan)
    for first, rows in groups.values():
        order = None if first is usual else _order(usual, first)
        for place, row in rows.items():
            if isinstance(order, str):
                faults[place] = f"{names[place]} differs from {names[min(own)]}: {order}."
            else:
                values[place] = row if order is None else np.append(row, np.nan)[order]
    return replace(usual, values=values, one_mock_per="row", names=names, faults=[*faults.items()])


def _order(usual: Vectors, other: Vectors) -> IntArray | str:
    """Return where the usual bins are in another mock, or how it differs."""
    if usual.bins is not None and other.bins is not None:
        places = match(usual.bins, other.bins)
        x, extra = usual.bins.x[places >= 0], np.delete(other.bins.x, places[places >= 0])
        # An empty bin at either end may be left out of one file, and not of another.
        if x.size and ((extra < x.min()) | (extra > x.max())).all():
            return places
        if -1 in places:
            return difference(usual.bins, int(places.argmin()), other.bins)
    sizes = other.values[0].size, usual.values[0].size
    return "its header differs" if len({*sizes}) == 1 else "it has {} values, not {}".format(*sizes)


def _short_names(names: Sequence[str]) -> list[str]:
    """Return the files' own names if those differ, and else with the folders that do."""
    parts = [name.replace(os.sep, "/").split("/") for name in names]
    bare = [part[-1] for part in parts]
    if len(set(bare)) == len(bare):
        return bare
    levels = enumerate(zip(*parts, strict=False))
    start = next((depth for depth, level in levels if len(set(level)) > 1), -1)
    return ["/".join(part[start:]) for part in parts]


def _numbers(names: Sequence[str], listed: bool) -> tuple[IntArray, list[str]]:
    """Return the mocks' numbers, and a note if they are not from the names.

    The number is the first run of digits that differs in every name. If the user has `listed` each
    file, none can have strayed in.
    """
    pieces = [re.split("([0-9]+)", name) for name in _short_names(names)]
    patterns = ["#".join(piece[::2]) for piece in pieces]
    usual, count = Counter(patterns).most_common(1)[0]
    if 1 < count < len(names) and not listed:
        stray = next(name for name, p in zip(names, patterns, strict=True) if p != usual)
        raise ValueError(
            f"{stray} is not named like the mocks ({usual}). If it is the data or another stray "
            f"file, move it, or give a glob such as `{usual.replace('#', '*')}`. "
            "`exclude_mock_ids` leaves out numbered mocks only."
        )
    runs = [tuple(map(int, piece[1::2])) for piece in pieces]
    seen: dict[object, str] = {}
    for name, *key in zip(names, patterns, runs, strict=True):
        if (same := tuple(key)) in seen:
            raise ValueError(f"{seen[same]} and {name} are the same mock. Give each once.")
        seen[same] = name
    varying = [run for run in zip(*runs, strict=False) if len(set(run)) > 1]
    for run in varying if len({*map(len, runs)}) == 1 else ():
        if len(set(run)) == len(names) and max(run) < 2**63:
            return np.array(run), []
    if len(varying) > 1 and count == len(names) and not listed:
        raise ValueError(
            f"the names differ in {len(varying)} numbers, none of which tells all the mocks apart "
            f"({min(names)} to {max(names)}), so they may be of several samples. Give a glob that "
            "matches one sample, or list the files if all belong together."
        )
    order = sorted(range(len(names)), key=lambda place: (patterns[place], runs[place]))
    note = "the files' names hold no unique numbers, so they are numbered from 1 in name order"
    return np.argsort(order) + 1, [note]
