"""Choosing mocks by number, bringing them to the data's bins, and comparing them with the data."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cobaya_shrinkage.measurement.bare import headed, mock_rows
from cobaya_shrinkage.measurement.cuts import called
from cobaya_shrinkage.measurement.grid import Grid
from cobaya_shrinkage.measurement.inputs import Inputs, about, parts_of
from cobaya_shrinkage.measurement.options import Files, Sources
from cobaya_shrinkage.readers import limits
from cobaya_shrinkage.readers.axis import Axis
from cobaya_shrinkage.readers.contents import Vectors
from cobaya_shrinkage.readers.names import SPECTRUM
from cobaya_shrinkage.support.arrays import Array, IntArray

# An offset is reported if it is this significant, and this large a share of the signal. Mocks are
# often a few per cent off the data, which precise data show at many σ and which does no harm.
_SIGMAS = 4.5
_SHARE = 0.1


@dataclass(frozen=True)
class Choice:
    """Which mocks of the set `option` to use. `excluding` is the option that leaves some out."""

    option: str
    excluding: str
    excluded: tuple[int, ...] = ()
    only: tuple[int, ...] = ()
    n_mocks: int | None = None
    mock_set: int = 0

    @classmethod
    def of(cls, files: Files, option: str) -> Self:
        """Return the choice among ``mocks``, or among ``approximate_mocks``."""
        if option != "mocks":
            return cls(option, "exclude_approximate_ids", files.exclude_approximate_ids or ())
        lists = files.exclude_mock_ids or (), files.mock_ids or ()
        return cls(option, "exclude_mock_ids", *lists, files.n_mocks, files.mock_set or 0)

    def without(self, ids: ArrayLike) -> str:
        """Return the line that leaves out these mocks too."""
        return f"`{self.excluding}: {[*self.excluded, *np.ravel(ids).tolist()]}`"

    def wants(self, ids: IntArray) -> NDArray[np.bool_]:
        """Return which mocks the lists keep."""
        return ~np.isin(ids, self.excluded) & (np.isin(ids, self.only) if self.only else True)

    def check_known(self, ids: IntArray) -> None:
        """Refuse a listed number that no mock has."""
        for option, listed in (("mock_ids", self.only), (self.excluding, self.excluded)):
            for unknown in np.setdiff1d(listed, ids):
                raise ValueError(
                    f"`{option}` lists {unknown:.0f}, but no mock has that number. The {ids.size} "
                    f"mocks are numbered from {ids[0]} to {ids[-1]}."
                )

    def octal_doubts(self, files: Mapping[int, str]) -> Iterator[str]:
        """Warn of listed numbers that YAML may have made from the digits in another file's name."""
        for option, listed in (("mock_ids", self.only), (self.excluding, self.excluded)):
            for number in listed:
                meant = int(f"{number:o}")
                if meant != number and re.search(rf"(?<!\d)0+{meant}(?!\d)", files.get(meant, "")):
                    yield (
                        f"`{option}` lists mock {number} ({files.get(number)}). A YAML reads "
                        f"0{meant} as {number}, in octal: if you meant {files[meant]}, write "
                        f"{meant} with no zeros in front."
                    )

    def among(self, ids: IntArray) -> IntArray:
        """Return the numbers of the mocks to use."""
        ids, size = ids[self.wants(ids)], self.n_mocks
        if size and size > ids.size:
            raise ValueError(f"`n_mocks` is {size}, but there are only {ids.size} mocks.")
        if size and (self.mock_set + 1) * size > ids.size:
            raise ValueError(
                f"`mock_set` is {self.mock_set}, but {ids.size} mocks make only the sets 0 to "
                f"{ids.size // size - 1} of `n_mocks` = {size}."
            )
        ids = ids[self.mock_set * size :][:size] if size else ids
        if ids.size < 2:
            raise ValueError(
                f"`{self.option}`: a covariance needs several mocks, but {ids.size} is left."
            )
        return ids


@dataclass(frozen=True, eq=False)
class Chosen:
    """Mocks on the kept bins, in the order of their numbers, with the files that they came from."""

    values: Array
    ids: IntArray
    files: Mapping[int, str]
    choice: Choice

    def name(self, row: int) -> str:
        """Name a mock for a message."""
        number = int(self.ids[row])
        return f"mock {number}" + (f" ({self.files[number]})" if number in self.files else "")


def gather(
    inputs: Inputs, option: str, parts: Mapping[str, Vectors], grid: Grid, data: Array | None
) -> Chosen:
    """Return the chosen mocks on the kept bins, pairing the parts' mocks by number."""
    choice, sources = Choice.of(inputs.files, option), parts_of(getattr(inputs.files, option))
    blocks, covered = [], np.zeros(len(grid.kept), dtype=int)
    with about(option):
        for name, part in parts.items():
            entries = called(grid.raw, name) if name else np.ones(len(grid.raw), dtype=bool)
            if not entries.any():
                raise ValueError(
                    f"the data have no segment {name!r}, only: {', '.join(grid.raw.segments)}."
                )
            own, columns = grid.part(entries) if name else (grid, np.ones_like(covered, dtype=bool))
            if columns.any():
                source, near = source_name(sources[name]), None if data is None else data[columns]
                if (axis := part.axis or headed(own, part.headings)) is None:
                    values = mock_rows(inputs, option, source, part, own, near)
                else:
                    axis = _as_named(axis, own, grid) if name else axis
                    values = own.locate(axis, source)(part.values)
                blocks.append((name, columns, _numbered(choice, part, values, source)))
                covered += columns
        if (covered != 1).any():
            place = int(np.argmax(covered != 1))
            raise ValueError(
                f"{covered[place]} entries hold {grid.bins.label(place)}. Give each segment one."
            )
        first, _, mocks = blocks[0]
        for name, _, other in blocks[1:]:
            _check_pairs(choice, {first: mocks.ids, name: other.ids})
    choice.check_known(np.unique(np.concatenate([block.ids for *_, block in blocks])))
    chosen = choice.among(mocks.ids)
    values = np.empty((chosen.size, covered.size))
    for name, columns, block in blocks:
        rows = np.searchsorted(block.ids, chosen)
        values[:, slice(None) if columns.all() else columns] = block.values[rows]
        if not (finite := np.isfinite(block.values)[rows]).all():
            row, column = np.argwhere(~finite)[0]
            raise ValueError(
                f"`{option}`: {block.name(rows[row])} of {source_name(sources[name])} has "
                f"{block.values[rows[row], column]} (NaN or infinite) for "
                f"{grid.bins.label(np.flatnonzero(columns)[column])}. Leave it out with "
                f"{choice.without(chosen[row])}, or cut that bin."
            )
    inputs.warnings += choice.octal_doubts(mocks.files)
    if left_out := [f"{n} ({mocks.files[n]})" for n in choice.excluded if n in mocks.files]:
        inputs.note(choice.excluding, f"leaves out {', '.join(left_out)}")
    if chosen.size < mocks.ids.size:
        inputs.note(option, f"using {chosen.size}, numbered {chosen[0]} to {chosen[-1]}")
    return Chosen(values, chosen, mocks.files, choice)


def _as_named(axis: Axis, part: Grid, whole: Grid) -> Axis:
    """Let the user's name for a lone column hold, unless the data's own names speak against it."""
    in_doubt = part.raw.states("column").any() or axis["column"][0] in whole.raw.groups("label")
    return axis if in_doubt else axis.having(column=None)


def source_name(source: Sources) -> str:
    """Name a set of mocks for a message."""
    if isinstance(source, str):
        return source
    return source[0] + (f" and {len(source) - 1} more" if source[1:] else "")


def _numbered(choice: Choice, mocks: Vectors, values: Array, source: str) -> Chosen:
    """Order mocks by number, and refuse unreadable ones unless the user has left them out."""
    limits.check_mocks(len(values))
    ids = np.arange(1, len(values) + 1) if mocks.ids is None else mocks.ids
    if ids.dtype.kind != "i" or ids.size != len(values) or np.unique(ids).size != ids.size:
        raise ValueError(f"the `ids` in {source} must be {len(values)} different whole numbers.")
    for number, fault in mocks.faults:
        if choice.wants(np.array(number)):
            raise ValueError(f"{fault} To go on without it, set {choice.without(number)}.")
    names: Any = () if mocks.names is None else zip(ids.tolist(), mocks.names, strict=True)
    order = slice(None) if (np.diff(ids) > 0).all() else np.argsort(ids)
    return Chosen(values[order], ids[order], dict(names), choice)


def _check_pairs(choice: Choice, pair: Mapping[str, IntArray]) -> None:
    (first, ours), (second, theirs) = pair.items()
    lone = np.setxor1d(ours, theirs)
    if (lone := lone[choice.wants(lone)]).size:
        # Leaving out the two ends would pair every mock with another's partner.
        if ours.size == theirs.size and np.ptp(ours - theirs) == 0:
            raise ValueError(
                f"the mocks of {first!r} are numbered from {ours[0]}, and those of {second!r} from "
                f"{theirs[0]}, so none has its partner. Number them alike: rename the files, or "
                "save an array as .npz with `mocks` and `ids`."
            )
        has, lacks = (first, second) if lone[0] in ours else (second, first)
        raise ValueError(
            f"mock {lone[0]} of {has!r} has no partner in {lacks!r}, and {lone.size} are unpaired "
            f"in all. Add the missing files, or set {choice.without(lone[:10])}."
        )


def refuse_data_among(mocks: Chosen, data: Array, source: str) -> None:
    """Refuse mocks that include the data, even rounded: that mock makes the fit look too good."""
    # A copy keeps three digits, and lies within 1% of the scatter. With few bins, only a much
    # closer match brings the chance of a coincidence down to 1e-9.
    closeness = min(1e-2, 1e-9 ** (1 / data.size))
    tolerance = np.minimum(closeness * mocks.values.std(axis=0), 1e-3 * np.abs(data))
    for row in np.flatnonzero(np.abs(mocks.values[:, 0] - data[0]) <= tolerance[0]).tolist():
        if (np.abs(mocks.values[row] - data) <= tolerance).all():
            raise ValueError(
                f"The data {source} are among the `{mocks.choice.option}`, as {mocks.name(row)}. "
                "The covariance must be independent of the data: set "
                f"{mocks.choice.without(mocks.ids[row])}."
            )


def offset_warnings(mocks: Array, data: Array, bins: Axis) -> list[str]:
    """Warn of the first segment whose data lie far outside the mocks."""
    freedom = len(mocks) - 1
    if freedom < 2:
        return []
    # Student's t at the tail probability of _SIGMAS, by inverting a normal approximation to it.
    threshold = np.sqrt(freedom * np.expm1(_SIGMAS**2 * (freedom - 1.5) / (freedom - 1) ** 2))
    mean, scatter = mocks.mean(axis=0), mocks.std(axis=0, ddof=1)
    for label, columns in bins.segments.items():
        columns = columns[scatter[columns] > 0]
        if not columns.size:
            continue
        residual = data[columns] - mean[columns]
        weights = (scatter[columns].min() / scatter[columns]) ** 2
        noise = np.std(mocks[:, columns] @ weights, ddof=1)
        offset, signal = abs(residual @ weights), np.abs(mean[columns]) @ weights
        typical = np.median(np.abs(residual) / scatter[columns])
        # A share of a weak signal, such as the hexadecapole, means little.
        strong = np.median(np.abs(mean[columns]) / scatter[columns]) > 5
        shifted = strong and offset > threshold * noise > 0 and offset > _SHARE * signal
        # Wrong units or a wrong order show in the typical bin, even where they cancel in the sum.
        if shifted or typical > 2 * threshold:
            is_spectrum = bins["statistic"][columns[0]] == SPECTRUM and label.isdecimal()
            where = f" in P{label}" if is_spectrum else f" in segment {label}" if label else ""
            return [
                f"The data lie far outside the mocks{where}: by "
                f"{max(typical, offset / noise if shifted else 0):.3g} times their scatter. Check "
                "that both have the same units, order of bins and treatment of shot noise."
            ]
    return []
