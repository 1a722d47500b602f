"""Scale cuts and the mask."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cobaya_shrinkage.formats.names import multipole_of
from cobaya_shrinkage.statistics import STATISTICS, Bins
from cobaya_shrinkage.statistics.catalogue import counted
from cobaya_shrinkage.support.arrays import Flags

# For each segment in use, the least and greatest scale that is kept.
Ranges = Mapping[str, tuple[float, float]]

# A bin that lies on a limit is kept, whatever rounding has done to either.
_ROUNDING = 1e-9


def called(bins: Bins, name: str) -> Flags:
    """Return the entries that a name stands for: a block, a segment, its start, or a multipole."""
    name, chosen = name.lower(), np.char.lower(bins["block"]) == name.lower()
    for segment, entries in bins.segments.items():
        chosen[entries] |= f"{segment}/".startswith(f"{name}/")
    for label, entries in () if chosen.any() else bins.groups("label").items():
        chosen[entries] |= "/" in label and f"{label}/".startswith(f"{name}/")
    if chosen.any():
        return chosen
    for statistic in STATISTICS.keys() & bins.groups("statistic").keys():
        if STATISTICS[statistic].symbol and (ell := multipole_of(name, statistic)) >= 0:
            chosen |= (bins["statistic"] == statistic) & (bins["ell"] == ell)
    return chosen


def ranges_of(bins: Bins, segments: Sequence[str], limits: Mapping[str, Any]) -> Ranges:
    """Return the kept range of each segment.

    Parameters
    ----------
    bins : Bins
    segments : sequence of str
        Those in use, in the order in which a list of limits has them.
    limits : mapping
        The lower and then the upper limit, under their options' names.
    """
    low, high = (
        [unbounded if limit is None else limit for limit in _each(bins, segments, *option)]
        for option, unbounded in zip(limits.items(), (-math.inf, math.inf), strict=True)
    )
    for least, most in zip(low, high, strict=True):
        if least > most:
            lower, upper = limits
            raise ValueError(f"`{lower}` is {least:g}, above `{upper}`, which is {most:g}.")
    return dict(zip(segments, zip(low, high, strict=True), strict=True))


def _each(bins: Bins, segments: Sequence[str], option: str, limit: Any) -> list[float | None]:
    listed = f"segments ({', '.join(segments) or 'unnamed'})"
    if isinstance(limit, Mapping):
        found: dict[str, float | None] = {}
        starts = [bins.segments[segment][0] for segment in segments]
        chosen = {name: np.array(segments)[called(bins, name)[starts]] for name in limit}
        # A name for fewer segments is the more particular one, and so is applied last.
        for name in sorted(limit, key=lambda name: (-chosen[name].size, len(name))):
            if not chosen[name].size:
                raise ValueError(f"`{option}` names {name!r}, which is none of the {listed}.")
            found |= dict.fromkeys(chosen[name].tolist(), limit[name])
        return [found.get(segment) for segment in segments]
    if not isinstance(limit, tuple):
        # One number for all cannot apply to a segment that has no scale, such as a BAO entry.
        return [limit if bins.take(bins.segments[name]).is_located else None for name in segments]
    if len(limit) == len(segments):
        return list(limit)
    files = list(dict.fromkeys(segment.partition("/")[0] for segment in segments))
    if len(limit) != len(files):
        raise ValueError(
            f"`{option}` has {len(limit)} values for {len(segments)} {listed}. "
            "Give one number, or one for each."
        )
    return [limit[files.index(segment.partition("/")[0])] for segment in segments]


def inside(bins: Bins, ranges: Ranges) -> Flags:
    """Return which entries are in range, each by the rule of its own statistic."""
    low, high = np.full((2, len(bins)), np.nan)
    for segment in ranges.keys() & bins.segments.keys():
        low[bins.segments[segment]], high[bins.segments[segment]] = ranges[segment]
    slack = _ROUNDING * np.abs([low, high])
    return counted(bins).within(low - slack[0], high + slack[1])


def mask_of(mask: NDArray[Any], stages: Sequence[Flags]) -> Flags:
    """Return the user's mask as true or false for each bin of the whole vector.

    Parameters
    ----------
    mask : ndarray
        Places in the whole vector; or flags for the bins of one of the `stages`.
    stages : sequence of ndarray
        The whole vector first, then what each cut leaves of it.
    """
    chosen = np.zeros(len(stages[0]), dtype=bool)
    # Places do not repeat, so more than two zeros and ones are flags.
    if mask.dtype == bool or (mask.size > 2 and np.isin(mask, (0, 1)).all()):
        for stage in stages:
            if stage.sum() == mask.size:
                chosen[stage] = mask
                return chosen
        raise ValueError(
            f"`mask` has {mask.size} flags, but the data have {chosen.size} bins, of which the "
            f"cuts keep {stages[-1].sum()}. Give one flag for each, or list the columns to keep."
        )
    wrong = (mask < 0) | (mask >= chosen.size) | (mask % 1 != 0)
    if wrong.any():
        raise ValueError(
            f"`mask` lists column {mask[wrong][0]:g}, but the whole vector has the columns 0 to "
            f"{chosen.size - 1}."
        )
    chosen[mask.astype(int)] = True
    return chosen
