"""Bringing the chosen mocks to the data's bins, and comparing them with the data."""

from collections import ChainMap
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cobaya_shrinkage.measurement.bare import headed, mock_rows
from cobaya_shrinkage.measurement.cuts import called
from cobaya_shrinkage.measurement.mock_choice import Choice
from cobaya_shrinkage.measurement.opening import about, parts_of, source_name
from cobaya_shrinkage.measurement.selection import Selection
from cobaya_shrinkage.statistics import Bins
from cobaya_shrinkage.support import limits
from cobaya_shrinkage.support.arrays import Array, Flags, IntArray

# An offset is reported if it is this significant, and this large a share of the signal. Mocks are
# often a few per cent off the data, which precise data show at many σ and which does no harm.
_SIGMAS = 4.5
_SHARE = 0.1


class _Part(NamedTuple):
    """The mocks of one part of the vector, on its kept `columns`, in the order of their numbers."""

    source: str
    columns: Flags
    values: Array
    ids: IntArray
    files: dict[int, str]


def gather(option: str, cuts: Selection, data: Array) -> tuple[Array, IntArray]:
    """Return the chosen mocks on the kept bins and their numbers, pairing the parts by number."""
    inputs, choice = cuts.inputs, Choice.of(cuts.inputs.files, option)
    with about(option):
        found = {name: _part(choice, name, cuts) for name in inputs.sets[option]}
        parts = {name: part for name, part in found.items() if part is not None}
        covered = sum((part.columns for part in parts.values()), np.zeros(len(data), dtype=int))
        for place in np.flatnonzero(covered != 1):
            raise ValueError(
                f"{covered[place]} entries hold {cuts.bins.label(place)}. Give each segment one."
            )
        (first, (*_, ids, _)), *others = parts.items()
        for name, other in others:
            _check_pairs(choice, {first: ids, name: other.ids})
    choice.check_known(np.unique(np.concatenate([part.ids for part in parts.values()])))
    chosen, files = choice.among(ids), ChainMap(*(part.files for part in parts.values()))
    mocks = np.empty((chosen.size, len(data)))
    for part in parts.values():
        mocks[:, part.columns] = values = part.values[np.searchsorted(part.ids, chosen)]
        if (rows := np.flatnonzero(~np.isfinite(values).all(axis=1))).size:
            column = np.argmin(np.isfinite(values[rows[0]]))
            raise ValueError(
                f"`{option}`: {_named(chosen[rows], part.files)} of {part.source} "
                f"{'have' if rows[1:].size else 'has'} {values[rows[0], column]} (NaN, infinite or "
                f"missing) for {cuts.bins.label(np.flatnonzero(part.columns)[column])}"
                f"{' or another bin' * (rows.size > 1)}. Set {choice.without(chosen[rows])}, or "
                "cut that bin."
            )
    for row in _copies(mocks, data) if inputs.files.data is not None and option != "models" else ():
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


def _part(choice: Choice, name: str, cuts: Selection) -> _Part | None:
    """Return the mocks under a name, unless all its bins are cut. Refuse any that are broken."""
    mocks = cuts.inputs.sets[choice.option][name]
    source = source_name(parts_of(getattr(cuts.inputs.files, choice.option))[name])
    if name and not called(cuts.raw, name).any():
        raise ValueError(
            f"the data have no segment {name!r}, only: {', '.join(cuts.raw.segments)}."
        )
    own, columns = cuts.part(called(cuts.raw, name)) if name else (cuts, cuts.kept >= 0)
    if not columns.any():
        return None
    if (stated := mocks.bins or headed(own, mocks.headings)) is None:
        values = mock_rows(choice.option, source, mocks, own)
    else:
        values = own.locate(_as_named(stated, own, cuts) if name else stated, source)(mocks.values)
    limits.check_mocks(len(values))
    ids = np.arange(1, len(values) + 1) if mocks.ids is None else mocks.ids
    if ids.dtype.kind != "i" or ids.size != len(values) or np.unique(ids).size != ids.size:
        raise ValueError(f"the `ids` in {source} must be {len(values)} different whole numbers.")
    if faults := {n: fault for n, fault in mocks.faults if choice.wants(np.array(n))}:
        others = f" and {len(faults) - 1} more that are broken" * (len(faults) > 1)
        raise ValueError(
            f"{faults[min(faults)]} To go on without it{others}, set {choice.without([*faults])}."
        )
    files = {} if mocks.names is None else dict(zip(ids.tolist(), mocks.names, strict=True))
    order = slice(None) if (np.diff(ids) > 0).all() else np.argsort(ids)
    return _Part(source, columns, values[order], ids[order], files)


def _named(ids: ArrayLike, files: Mapping[int, str], most: int | None = 10) -> str:
    """Name some mocks, with their files, for a message."""
    names = [f"mock {n}" + (f" ({files[n]})" if n in files else "") for n in np.ravel(ids).tolist()]
    return ", ".join(names[:most]) + " and more" * (len(names[:most]) < len(names))


def _as_named(bins: Bins, part: Selection, whole: Selection) -> Bins:
    """Let the user's name for a lone column hold, unless the data's own names speak against it."""
    in_doubt = part.raw.states("column").any() or bins["column"][0] in whole.raw.groups("label")
    return bins if in_doubt else bins.having(column=None)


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
