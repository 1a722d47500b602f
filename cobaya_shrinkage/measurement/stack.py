"""Gathering one measurement a mock, on the bins that most have, numbered by their files' names."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from cobaya_shrinkage.formats.contents import Vectors
from cobaya_shrinkage.formats.disk import UnreadableError
from cobaya_shrinkage.measurement.matching import difference, match
from cobaya_shrinkage.support import limits
from cobaya_shrinkage.support.arrays import Array, IntArray

_TELLING = ("label", "column", "triangles")
_DIGITS = re.compile(r"([0-9]+)")


@dataclass
class _Group:
    """The mocks whose files have exactly the same bins."""

    first: Vectors
    rows: dict[int, Array] = field(default_factory=dict)


class Stack:
    """Mocks in the order in which they are added."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self._groups: dict[object, _Group] = {}
        self._faults: dict[int, str] = {}
        self._bytes = 0

    def add(self, name: str, mock: Vectors | str, row: Array | None = None) -> None:
        """Add a mock, or why it cannot be read. A `row` stands in for the mock's own values."""
        place = len(self.names)
        self.names.append(name)
        limits.check_mocks(len(self.names))
        if isinstance(mock, str):
            self._faults[place] = mock
            return
        stated = {} if mock.bins is None else mock.bins.coordinates
        # Mean positions scatter, so they tell only where nothing nominal does.
        position = next((name for name in ("edges", "centre") if name in stated), "x")
        key = [stated[name].tobytes() for name in (position, *_TELLING) if name in stated]
        group = self._groups.setdefault((mock.values.shape, *key, *mock.sources), _Group(mock))
        group.rows[place] = mock.values[0] if row is None else row
        self._bytes += mock.values.nbytes
        limits.check_bytes("The array of mocks", self._bytes)

    def finish(self, ids: IntArray) -> Vectors:
        """Return all mocks under these numbers.

        One with other bins is NaN, and has a fault. One that only lacks some is NaN in those.
        """
        groups = list(self._groups.values())
        if not groups:
            raise UnreadableError(self._faults[0])
        sizes = sorted(group.first.values.size for group in groups for _ in group.rows)
        median = sizes[len(sizes) // 2]
        usual = max(groups, key=lambda g: (g.first.values.size == median, len(g.rows)))
        values = np.full((len(self.names), *usual.first.values.shape[1:]), np.nan)
        for group in groups:
            order = None if group is usual else _order(usual.first, group.first)
            for place, row in group.rows.items():
                if isinstance(order, str):
                    other = self.names[min(usual.rows)]
                    self._faults[place] = f"{self.names[place]} differs from {other}: {order}."
                else:
                    values[place] = row if group is usual else np.append(row, np.nan)[order]
        return replace(
            usual.first,
            values=values,
            ids=ids,
            one_mock_per="row",
            names=np.array(short_names(self.names)),
            faults=[(int(ids[place]), fault) for place, fault in sorted(self._faults.items())],
        )


def _order(usual: Vectors, other: Vectors) -> IntArray | str:
    """Return where the usual bins are in another mock, or how it differs."""
    if crossing := usual.crossing(other):
        return crossing
    if usual.bins is not None and other.bins is not None:
        places = match(usual.bins, other.bins)
        x, extra = usual.bins.x[places >= 0], np.delete(other.bins.x, places[places >= 0])
        # An empty bin at either end may be left out of one file, and not of another.
        if x.size and ((extra < x.min()) | (extra > x.max())).all():
            return places
        if (places < 0).any():
            first = int(np.argmax(places < 0))
            return (
                f"it lacks {usual.bins.label(first)}; {difference(usual.bins, first, other.bins)}"
            )
    if other.values.shape == usual.values.shape:
        return "only one of them states its bins"
    return f"it has {other.values.size} values, not {usual.values.size}"


def short_names(names: Sequence[str]) -> list[str]:
    """Return the files' own names if those differ, and else with the folders that do."""
    parts = [name.replace(os.sep, "/").split("/") for name in names]
    bare = [part[-1] for part in parts]
    if len(set(bare)) == len(bare):
        return bare
    levels = enumerate(zip(*parts, strict=False))
    start = next((depth for depth, level in levels if len(set(level)) > 1), -1)
    return ["/".join(part[start:]) for part in parts]


def number(names: Sequence[str], listed: bool) -> tuple[IntArray, list[str]]:
    """Return the mocks' numbers, and a note if they are not from the names.

    The number is the first run of digits that differs in every name.

    Parameters
    ----------
    names : sequence of str
    listed : bool
        Whether the user named each file, so that none can have strayed in.
    """
    short = short_names(names)
    pieces = [_DIGITS.split(name) for name in short]
    patterns = ["#".join(piece[::2]) for piece in pieces]
    usual, count = Counter(patterns).most_common(1)[0]
    if count < len(names) and count > 1 and not listed:
        stray = next(name for name, p in zip(names, patterns, strict=True) if p != usual)
        raise ValueError(
            f"{stray} is not named like the mocks ({usual}). If it is the data or another stray "
            f"file, move it, or give a glob such as `{usual.replace('#', '*')}`. "
            "`exclude_mock_ids` leaves out numbered mocks only."
        )
    repeated, times = Counter(names).most_common(1)[0]
    if times > 1:
        raise ValueError(f"{repeated} is given {times} times. Give each mock once.")
    runs = [[int(digits) for digits in piece[1::2]] for piece in pieces]
    varying = [run for run in zip(*runs, strict=False) if len(set(run)) > 1]
    if len({len(run) for run in runs}) == 1:
        for run in varying:
            if len(set(run)) == len(names) and max(run) < 2**63:
                return np.array(run), []
        if len(varying) == 1 and count == len(names) and max(varying[0]) < 2**63:
            twice = Counter(varying[0]).most_common(1)[0][0]
            both = [name for name, n in zip(names, varying[0], strict=True) if n == twice]
            raise ValueError(f"{both[0]} and {both[1]} are both mock {twice}. Remove one.")
        if len(varying) > 1 and count == len(names) and not listed:
            raise ValueError(
                f"the names differ in {len(varying)} numbers, none of which tells all the mocks "
                f"apart ({min(short)} to {max(short)}), so they may be of several samples. Give a "
                "glob that matches one sample, or list the files if all belong together."
            )
    order = sorted(range(len(names)), key=lambda place: (patterns[place], runs[place]))
    note = "the files' names hold no unique numbers, so they are numbered from 1 in name order"
    return np.argsort(order) + 1, [note]
