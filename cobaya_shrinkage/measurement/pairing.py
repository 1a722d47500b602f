"""Choosing mocks by their numbers, pairing their parts, and comparing them with the data."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import reduce

import numpy as np

from cobaya_shrinkage.measurement.alignment import aligned
from cobaya_shrinkage.measurement.opening import about
from cobaya_shrinkage.measurement.selection import Selection, called
from cobaya_shrinkage.statistics import Bins
from cobaya_shrinkage.support import limits
from cobaya_shrinkage.support.arrays import Array, Flags, IntArray

# An offset is reported if it is this significant, and this large a share of the signal. Mocks are
# often a few per cent off the data, which precise data show at many σ and which does no harm.
_SIGMAS = 4.5
_SHARE = 0.1
# The option that leaves some out of a set. Any other set is used whole.
_EXCLUDING = {"mocks": "exclude_mock_ids", "approximate_mocks": "exclude_approximate_ids"}


class _Choice:
    """Which vectors of the set `option` to use, by their numbers. `files` names those it can."""

    def __init__(self, cuts: Selection, option: str) -> None:
        self.options, self.option = cuts.inputs.files, option
        self.excluding = _EXCLUDING.get(option, "")
        self.excluded = getattr(self.options, self.excluding, None) or ()
        self.only = (option == "mocks" and self.options.mock_ids) or ()
        self.lists = {"mock_ids": self.only, self.excluding: self.excluded}
        self.files: dict[int, str] = {}

    def wants(self, ids: IntArray) -> IntArray:
        """Return those numbers that the lists keep."""
        return ids[~np.isin(ids, self.excluded) & (np.isin(ids, self.only) if self.only else True)]

    def named(self, ids: Iterable[int]) -> list[str]:
        """Name some mocks, with their files, for a message."""
        return [f"mock {n}" + (f" ({self.files[n]})" if n in self.files else "") for n in ids]

    def refuse(self, faults: Mapping[int, str]) -> None:
        """Stop if any wanted mock has a fault, with the first cause and the line to add."""
        if ids := self.wants(np.array(sorted(faults), dtype=int)).tolist():
            line = f"`{self.excluding}: {[*self.excluded, *ids]}`"
            raise ValueError(
                f"{faults[ids[0]]} To go on without {', '.join(self.named(ids[:10]))}"
                f"{' and more' * (len(ids) > 10)}, set "
                f"{line if self.excluding else f'`{self.option}` to the others'}."
            )

    def among(self, ids: IntArray) -> IntArray:
        """Return the numbers of the mocks to use."""
        for option, listed in self.lists.items():
            for unknown in np.setdiff1d(listed, ids):
                raise ValueError(
                    f"`{option}` lists {unknown:.0f}, but no mock has that number. The {ids.size} "
                    f"mocks are numbered from {ids[0]} to {ids[-1]}."
                )
        ids, size, block = self.wants(ids), self.options.n_mocks, self.options.mock_set or 0
        if size and self.option == "mocks":
            if (block + 1) * size > ids.size:
                raise ValueError(
                    f"`n_mocks: {size}` with `mock_set: {block}`, which counts from 0, needs "
                    f"{(block + 1) * size} mocks, but there are only {ids.size}. Lower either."
                )
            ids = ids[block * size :][:size]
        if ids.size < 2 and self.excluding:
            raise ValueError(f"a covariance needs several mocks, but {ids.size} is left.")
        return ids

    def octal_doubts(self) -> Iterable[str]:
        """Warn of listed numbers that YAML may have made from the digits in another file's name."""
        for option, listed in self.lists.items():
            for number in listed:
                file = self.files.get(meant := int(f"{number:o}"), "")
                if meant != number and re.search(rf"(?<!\d)0+{meant}(?!\d)", file):
                    yield (
                        f"`{option}` lists {self.named([number])[0]}. A YAML reads 0{meant} as "
                        f"{number}, in octal: if you meant {file}, write {meant} with no zeros in "
                        "front."
                    )


def gather(option: str, cuts: Selection, data: Array) -> tuple[Array, IntArray]:
    """Return the chosen mocks on the kept bins and their numbers, pairing the parts by number."""
    inputs, choice = cuts.inputs, _Choice(cuts, option)
    sets = inputs.sets[option]
    with about(option):
        parts = {name: part for name in sets if (part := _part(choice, cuts, name))}
        covered = sum((columns for columns, _, _ in parts.values()), np.zeros(len(data), dtype=int))
        for place in np.flatnonzero(covered != 1):
            raise ValueError(
                f"{covered[place]} entries hold {cuts.bins.label(place)}. Give each segment one."
            )
        numbers = {name: np.sort(ids) for name, (_, ids, _) in parts.items()}
        _check_pairs(choice, numbers)
        chosen = choice.among(every := reduce(np.union1d, numbers.values()))
        mocks, faults = np.empty((chosen.size, len(data))), {}
        for name, (columns, ids, values) in parts.items():
            mocks[:, columns] = values[np.argsort(ids)[np.searchsorted(numbers[name], chosen)]]
            broken = ~np.isfinite(mocks) & columns
            for row in np.flatnonzero(broken.any(axis=1)):
                column = broken[row].argmax()
                faults[chosen[row]] = (
                    f"mock {chosen[row]} of {sets[name].source} has {mocks[row, column]} (NaN, "
                    f"infinite or missing) for {cuts.bins.label(column)}. You may cut that bin."
                )
        choice.refuse(faults)
        if inputs.files.data is not None and choice.excluding:
            cause = f"the data {inputs.name} are among them, but must be independent of them."
            choice.refuse(dict.fromkeys(chosen[_copies(mocks, data)], cause))
    inputs.warnings += choice.octal_doubts()
    if choice.excluded and choice.files:
        inputs.note(choice.excluding, f"leaves out {', '.join(choice.named(choice.excluded))}")
    if chosen.size < every.size:
        inputs.note(option, f"using {chosen.size}, numbered {chosen[0]} to {chosen[-1]}")
    return mocks, chosen


def _part(choice: _Choice, cuts: Selection, name: str) -> tuple[Flags, IntArray, Array] | None:
    """Return a part's kept columns, and its mocks' numbers and values; None if all are cut."""
    mocks = cuts.inputs.sets[choice.option][name]
    if name and not (entries := called(cuts.raw, name)).any():
        raise ValueError(f"the data have no segment {name!r}, but {', '.join(cuts.raw.segments)}.")
    own, columns = cuts.part(entries) if name else (cuts, cuts.kept >= 0)
    if not columns.any():
        return None
    # The user's name for a lone column holds, unless the data's own names speak against it.
    if name and mocks.bins and not own.raw.states("column").any():
        is_another = mocks.bins["column"][0] in cuts.raw.groups("label")
        mocks = mocks if is_another else replace(mocks, bins=mocks.bins.having(column=None))
    rows, project = aligned(own, choice.option, mocks)
    if rows.shape == rows.T.shape and rows.size > 1 and np.allclose(rows, rows.T, atol=0):
        raise ValueError(f"{mocks.source} is a symmetric matrix. Give it as `covariance`.")
    limits.check_mocks(len(rows))
    ids = np.arange(1, len(rows) + 1) if mocks.ids is None else mocks.ids
    if ids.dtype.kind != "i" or ids.size != len(rows) or np.unique(ids).size != ids.size:
        raise ValueError(f"the `ids` in {mocks.source} must be {len(rows)} different integers.")
    choice.files = dict(zip(ids.tolist(), mocks.names, strict=False)) | choice.files
    choice.refuse({ids[row]: fault for row, fault in mocks.faults})
    return columns, ids, project(rows)


def _check_pairs(choice: _Choice, numbers: Mapping[str, IntArray]) -> None:
    """Refuse mocks that one part of the vector has, and another lacks."""
    (first, ours), *others = numbers.items()
    for second, theirs in others:
        lone = choice.wants(np.setxor1d(ours, theirs))
        # Leaving out the two ends would pair every mock with another's partner.
        if lone.size and ours.size == theirs.size and np.ptp(ours - theirs) == 0:
            raise ValueError(
                f"the mocks of {first!r} are numbered from {ours[0]}, and those of {second!r} from "
                f"{theirs[0]}, so none has its partner. Number them alike: rename the files, or "
                "save an array as .npz with `mocks` and `ids`."
            )
        cause = "mock {} of {!r} has no partner in {!r}. Add the missing files."
        sides = {True: (first, second), False: (second, first)}
        choice.refuse({n: cause.format(n, *sides[n in ours]) for n in lone})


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
