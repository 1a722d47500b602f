"""A set of mocks, from one file, from one file each, or from several batches."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, groupby, islice

import numpy as np

from cobaya_shrinkage.formats import boss_release, registry
from cobaya_shrinkage.formats.batches import is_batch, mocks_in
from cobaya_shrinkage.formats.contents import Contents, Said, Vectors
from cobaya_shrinkage.formats.disk import File, Member, is_archive, members_of, reading
from cobaya_shrinkage.formats.vectors import measurement_in
from cobaya_shrinkage.measurement.matching import match
from cobaya_shrinkage.measurement.stack import Stack, number, short_names
from cobaya_shrinkage.support import cache
from cobaya_shrinkage.support.progress import progress

# The BOSS spectra that are parsed in one call: enough to spread its cost, in little memory.
_AT_ONCE = 256


def content_hash(files: Sequence[File]) -> str:
    """Return a hash of some files that does not depend on the folder they are in."""
    if len(files) == 1:
        return files[0].digest
    names = short_names([str(file.path) for file in files])
    return cache.digest(sorted(zip(names, (file.digest for file in files), strict=True)))


def read_set(files: Sequence[File], said: Said, listed: bool) -> Vectors:
    """Read mocks from files and archives. They are `listed` if the user named each file."""
    packed = any(map(is_archive, files))
    if len(files) == 1 and not packed:
        with reading(files[0].path):
            return mocks_of(registry.read(files[0]), said)
    listed = listed and not packed
    if cached := registry.recall(key := cache.digest(content_hash(files), said, listed)):
        return cached
    members = chain.from_iterable(map(members_of, files))
    if not (start := list(islice(members, 2))):
        raise ValueError(f"{files[0].path} holds no files.")
    gather = _from_batches if len(start) == 1 or _is_batch(*start[0], said) else _one_each
    return registry.remember(key, gather(chain(start, members), said, listed))


def mocks_of(contents: Contents, said: Said) -> Vectors:
    """Return all the mocks in one file."""
    if isinstance(found := mocks_in(contents, said), Vectors):
        return found
    # `columns` has been applied to stacked tables if it named their numbers.
    stack, said = Stack(), replace(said, columns=None) if found[min(found)].origins else said
    for mock, table in found.items():
        stack.add(f"mock {mock}", measurement_in(table, said))
    return replace(stack.finish(np.array([*found])), names=None)


def _is_batch(name: str, raw: bytes, said: Said) -> bool:
    try:
        contents = registry.parse(name, raw)
    except ValueError:  # It is then named as a broken mock, which can be left out.
        return False
    with reading(name):
        return is_batch(contents, said)


def _one_each(members: Iterable[Member], said: Said, listed: bool) -> Vectors:
    """Read one file a mock. One that cannot be read is a broken mock, which can be left out."""
    stack, last = Stack(), None
    for name, raw in _less_boss_spectra(progress(members, "Reading mocks"), stack):
        row = None
        try:
            with reading(name):
                contents = registry.parse(name, raw)
                if last and _is_like(contents, *last):
                    row = np.concatenate([contents.named[column] for column in last[1].sources])
                else:
                    last = contents, measurement_in(contents, said)
        except ValueError as error:
            stack.add(name, str(error))
        else:
            stack.add(name, last[1], row)
    ids, notes = number(stack.names, listed)
    mocks = stack.finish(ids)
    return replace(mocks, notes=[*mocks.notes, *notes])


def _less_boss_spectra(members: Iterable[Member], stack: Stack) -> Iterator[Member]:
    """Add BOSS spectra to a stack many at once, where they are alike, and yield all other files."""
    for are_spectra, run in groupby(members, lambda member: boss_release.is_spectrum(*member)):
        while some := list(islice(run, _AT_ONCE if are_spectra else 1)):
            if alike := are_spectra and boss_release.read_alike(some):
                for (name, _), row in zip(some, alike[1], strict=True):
                    stack.add(name, alike[0], row)
            else:
                yield from some


def _is_like(table: Contents, other: Contents, mock: Vectors) -> bool:
    """Say whether a table differs from an `other`, which gave `mock`, in nothing but its values."""
    if not (mock.sources and other.named):
        return False
    if (table.remarks, [*table.named]) != (other.remarks, [*other.named]):
        return False
    return all(
        (column.shape, column.dtype) == (other.named[name].shape, float)
        if name in mock.sources
        else np.array_equal(column, other.named[name])
        for name, column in table.named.items()
    )


def _from_batches(members: Iterable[Member], said: Said, listed: bool) -> Vectors:
    """Join files that each have one mock a row, in the order of their numbers."""
    batches = []
    for name, raw in members:
        with reading(name):
            batches.append((name, mocks_of(registry.parse(name, raw), said)))
    if len(batches) == 1:
        return batches[0][1]
    for place, (name, batch) in enumerate(batches):
        if batch.bins is None and batch.one_mock_per == "column":
            batches[place] = name, replace(batch, values=np.moveaxis(batch.values, -1, 0))
    order = np.argsort(number([name for name, _ in batches], listed)[0])
    (name, first), *others = batches = [batches[place] for place in order]
    for other_name, other in others:
        alike = other.values.shape[1:] == first.values.shape[1:] and not other.faults
        alike = alike and list(other.headings) == list(first.headings)
        if alike and first.bins is not None and other.bins is not None:
            alike = np.array_equal(match(first.bins, other.bins), np.arange(len(first.bins)))
        if not alike or (first.bins is None) != (other.bins is None):
            raise ValueError(
                f"{other_name}, of shape {other.values.shape}, and {name}, of shape "
                f"{first.values.shape}, are batches of mocks with different bins. Give each the "
                "same bins, with one mock a row."
            )
    values = np.concatenate([batch.values for _, batch in batches])
    own = [batch.ids for _, batch in batches if batch.ids is not None]
    ids = np.concatenate(own) if own else np.empty(0, dtype=int)
    if np.unique(ids).size != len(values):
        ids = np.arange(1, len(values) + 1)
    note = f"{len(batches)} files hold one mock a row, numbered {ids.min()} to {ids.max()}"
    return replace(first, values=values, ids=ids, names=None, one_mock_per="row", notes=[note])
