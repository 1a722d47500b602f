"""Choosing mocks by number, bringing them to the data's bins, and comparing them with the data."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from cobaya_shrinkage.formats.contents import Vectors
from cobaya_shrinkage.measurement.bare import headed, mock_rows
from cobaya_shrinkage.measurement.cuts import called
from cobaya_shrinkage.measurement.opening import Inputs, about, parts_of, source_name
from cobaya_shrinkage.measurement.options import Files
from cobaya_shrinkage.measurement.selection import Selection
from cobaya_shrinkage.statistics import Bins
from cobaya_shrinkage.support import limits
from cobaya_shrinkage.support.arrays import Array, Flags, IntArray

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

    def wants(self, ids: IntArray) -> Flags:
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


def gather(inputs: Inputs, option: str, cuts: Selection, data: Array) -> tuple[Array, IntArray]:
    """Return the chosen mocks on the kept bins and their numbers, pairing the parts by number."""
    choice, sources = Choice.of(inputs.files, option), parts_of(getattr(inputs.files, option))
    blocks, covered = [], np.zeros(len(cuts.kept), dtype=int)
    with about(option):
        for name, part in inputs.sets[option].items():
            entries = called(cuts.raw, name) if name else np.ones(len(cuts.raw), dtype=bool)
            if not entries.any():
                raise ValueError(
                    f"the data have no segment {name!r}, only: {', '.join(cuts.raw.segments)}."
                )
            own, columns = cuts.part(entries) if name else (cuts, np.ones_like(covered, dtype=bool))
            if columns.any():
                source = source_name(sources[name])
                if (stated := part.bins or headed(own, part.headings)) is None:
                    values = mock_rows(inputs, option, source, part, own)
                else:
                    stated = _as_named(stated, own, cuts) if name else stated
                    values = own.locate(stated, source)(part.values)
                blocks.append(
                    (name, columns, values, *_numbered(choice, part, len(values), source))
                )
                covered += columns
        if (covered != 1).any():
            place = int(np.argmax(covered != 1))
            raise ValueError(
                f"{covered[place]} entries hold {cuts.bins.label(place)}. Give each segment one."
            )
        first, _, _, ids, files = blocks[0]
        for name, _, _, others, _ in blocks[1:]:
            _check_pairs(choice, {first: np.sort(ids), name: np.sort(others)})
    choice.check_known(np.unique(np.concatenate([numbers for *_, numbers, _ in blocks])))
    chosen = choice.among(np.sort(ids))
    mocks = np.empty((chosen.size, covered.size))
    for name, columns, values, numbers, names in blocks:
        order = np.argsort(numbers)
        mocks[:, columns] = values = values[order[np.searchsorted(numbers[order], chosen)]]
        if (rows := np.flatnonzero(~np.isfinite(values).all(axis=1))).size:
            column = np.argmin(np.isfinite(values[rows[0]]))
            raise ValueError(
                f"`{option}`: {_named(chosen[rows], names)} of {source_name(sources[name])} "
                f"{'have' if rows[1:].size else 'has'} {values[rows[0], column]} (NaN, infinite or "
                f"missing) for {cuts.bins.label(np.flatnonzero(columns)[column])}"
                f"{' or another bin' * (rows.size > 1)}. Set {choice.without(chosen[rows])}, or "
                "cut that bin."
            )
    for row in _copies(mocks, data) if inputs.files.data is not None else ():
        raise ValueError(
            f"The data {inputs.name} are among the `{option}`, as {_named(chosen[[row]], files)}. "
            f"The covariance must be independent of the data: set {choice.without(chosen[row])}."
        )
    inputs.warnings += choice.octal_doubts(files)
    if choice.excluded and files:
        inputs.note(choice.excluding, f"leaves out {_named(choice.excluded, files, None)}")
    if chosen.size < ids.size:
        inputs.note(option, f"using {chosen.size}, numbered {chosen[0]} to {chosen[-1]}")
    return mocks, chosen


def _named(ids: ArrayLike, files: Mapping[int, str], most: int | None = 10) -> str:
    """Name some mocks, with their files, for a message."""
    names = [f"mock {n}" + (f" ({files[n]})" if n in files else "") for n in np.ravel(ids).tolist()]
    return ", ".join(names[:most]) + " and more" * (len(names[:most]) < len(names))


def _as_named(bins: Bins, part: Selection, whole: Selection) -> Bins:
    """Let the user's name for a lone column hold, unless the data's own names speak against it."""
    in_doubt = part.raw.states("column").any() or bins["column"][0] in whole.raw.groups("label")
    return bins if in_doubt else bins.having(column=None)


def _numbered(
    choice: Choice, mocks: Vectors, count: int, source: str
) -> tuple[IntArray, dict[int, str]]:
    """Return the mocks' numbers and files. Refuse unreadable ones, unless they are left out."""
    limits.check_mocks(count)
    ids = np.arange(1, count + 1) if mocks.ids is None else mocks.ids
    if ids.dtype.kind != "i" or ids.size != count or np.unique(ids).size != ids.size:
        raise ValueError(f"the `ids` in {source} must be {count} different whole numbers.")
    if faults := {
        number: fault for number, fault in mocks.faults if choice.wants(np.array(number))
    }:
        others = f" and {len(faults) - 1} more that are broken" * (len(faults) > 1)
        raise ValueError(
            f"{faults[min(faults)]} To go on without it{others}, set {choice.without([*faults])}."
        )
    return ids, {} if mocks.names is None else dict(zip(ids.tolist(), mocks.names, strict=True))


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


def _copies(mocks: Array, data: Array) -> IntArray:
    """Return the rows that are the data, even rounded: such a mock makes the fit look too good."""
    # A copy keeps three digits, and lies within 1% of the scatter. With few bins, only a much
    # closer match brings the chance of a coincidence down to 1e-9.
    closeness = min(1e-2, 1e-9 ** (1 / data.size))
    tolerance = np.minimum(closeness * mocks.std(axis=0), 1e-3 * np.abs(data))
    rows = np.flatnonzero(np.abs(mocks[:, 0] - data[0]) <= tolerance[0])
    return rows[(np.abs(mocks[rows] - data) <= tolerance).all(axis=1)]


def offset_warnings(mocks: Array, data: Array, bins: Bins) -> list[str]:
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
            where = f" in {bins.segment_label(columns[0])}" * bool(label)
            return [
                f"The data lie far outside the mocks{where}: by "
                f"{max(typical, offset / noise if shifted else 0):.3g} times their scatter. Check "
                "that both have the same units, order of bins and treatment of shot noise."
            ]
    return []
