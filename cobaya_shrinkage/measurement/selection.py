"""The data's bins, and those of them that the scale cuts and the mask keep."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cobaya_shrinkage.formats.names import SPECTRUM, multipole_of
from cobaya_shrinkage.measurement.opening import Inputs
from cobaya_shrinkage.measurement.rebinning import Projection, rebinned
from cobaya_shrinkage.statistics import STATISTICS, Bins
from cobaya_shrinkage.statistics.catalogue import counted
from cobaya_shrinkage.support import limits
from cobaya_shrinkage.support.arrays import Array, Flags, IntArray

# A bin that lies on a limit is kept, whatever rounding has done to either.
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Selection:
    """The bins of a data vector before and after rebinning and cuts.

    Attributes
    ----------
    inputs : Inputs
    raw : Bins
        The bins as measured, in the order of the whole vector. Each has the data's ``value``, its
        ``place`` in the file, and its cuts ``low`` and ``high``, which are NaN if it is not wanted.
    whole : Bins
        The same, joined `factor` at a time, with the flags ``in_cuts`` and, after the mask,
        ``kept``.
    stated : Bins or None
        The bins as the data's file has them, where options have given them other names.
    file_size : int
        For the multipoles of a power spectrum, the length of the files' own vector. Else 0.
    """

    inputs: Inputs
    raw: Bins
    whole: Bins
    factor: int = 1
    stated: Bins | None = None
    file_size: int = 0

    @cached_property
    def kept(self) -> IntArray:
        """The places in `whole` of the bins that are fitted."""
        return np.flatnonzero(self.whole["kept"])

    @cached_property
    def bins(self) -> Bins:
        """The bins that are fitted."""
        return self.whole.take(self.kept)

    def level(self, factor: int) -> tuple[Bins, Projection]:
        """Return the raw bins joined `factor` at a time, and the map from those to the kept."""
        bins = self.whole if factor == self.factor else rebinned(self.raw, factor)[0]
        joining = rebinned(bins, self.factor // factor)[1]
        return bins, Projection(joining.index[self.kept], joining.weights[self.kept])

    def part(self, entries: Flags) -> tuple[Self, Flags]:
        """Return the selection of some segments of `raw`, and which of the kept bins those are."""
        if entries.all() and self.file_size:
            return self, self.kept >= 0
        own = np.isin(self.whole["place"], self.raw["place"][entries])
        raw, whole = (b.having(block=None) for b in (self.raw.take(entries), self.whole.take(own)))
        are_several = self.file_size and len(raw.groups("ell")) > 1
        size = len(raw) if are_several else 0
        return replace(self, raw=raw, whole=whole, stated=None, file_size=size), own[self.kept]


def cut(inputs: Inputs, raw: Bins, wanted: Flags, order: Sequence[str], factor: int) -> Selection:
    """Rebin, cut and mask the `wanted` bins, and log what each cut removed.

    `order` has the segments to which a list of limits applies in turn.
    """
    chooser, scale = ("ells", "k") if inputs.is_spectrum else ("bao", "x")
    lower, upper = f"{scale}min", f"{scale}max"
    low, high = (
        np.where(wanted, _limits(raw, order, option, getattr(inputs.files, option), end), np.nan)
        for option, end in ((lower, -np.inf), (upper, np.inf))
    )
    for place in np.flatnonzero(low > high):
        raise ValueError(f"`{lower}` is {low[place]:g}, above `{upper}`, which is {high[place]:g}.")
    if inputs.is_spectrum:  # P(k) is not modelled at k = 0.
        low = np.where(raw["statistic"] == SPECTRUM, np.maximum(low, sys.float_info.min), low)
    low, high = low * (1 - _ROUNDING * np.sign(low)), high * (1 + _ROUNDING * np.sign(high))
    raw = raw.having(low=low, high=high)
    whole = rebinned(raw, factor)[0]
    least, greatest = counted(whole).scales
    tests = {
        f"`{chooser}`": whole.states("low"),
        f"`{lower}`": least >= whole["low"],
        f"`{upper}`": greatest <= whole["high"],
        "having no modes": whole["n_modes"] != 0,
    }
    left = [*np.logical_and.accumulate([np.ones(len(whole), dtype=bool), *tests.values()])]
    mask = inputs.array("mask")
    left.append(left[-1] & (True if mask is None else _flags(mask, [*left[:2], left[-1]])))
    counts = np.sum(left, axis=1)
    if not counts[-1]:
        raise ValueError(
            f"No bin is left: the data {inputs.name} run from {least.min():.4g} to "
            f"{greatest.max():.4g}. Widen `{lower}` and `{upper}`, or any `mask`."
        )
    limits.check_bins(counts[-1])
    causes = zip([*tests, "`mask`"], -np.diff(counts), strict=True)
    if removed := ", ".join(f"{cause} removes {count}" for cause, count in causes if count):
        inputs.notes.append(f"The cuts keep {counts[-1]} of {len(whole)} bins: {removed}.")
    return Selection(inputs, raw, whole.having(in_cuts=left[-2], kept=left[-1]), factor)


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


def _limits(bins: Bins, order: Sequence[str], option: str, limit: Any, end: float) -> Array:
    """Return one end of the scale cut for each bin. It is `end` where the option has none."""
    if not isinstance(limit, tuple | Mapping):
        # One number for all cannot apply to a bin that has no scale, such as a BAO entry.
        is_placed = bins.states("x") | bins.states("triangles")
        return np.where(is_placed, end if limit is None else limit, end)
    listed = f"{len(order)} segments ({', '.join(order) or 'unnamed'})"
    if isinstance(limit, tuple):
        files = [*dict.fromkeys(segment.partition("/")[0] for segment in order)]
        if len(limit) not in (len(order), len(files)):
            raise ValueError(
                f"`{option}` has {len(limit)} values for {listed}. Give one number, or one each."
            )
        names = order if len(limit) == len(order) else files
        limit = dict(zip(names, limit, strict=True))
    found, starts = np.full(len(bins), end), [bins.segments[segment][0] for segment in order]
    chosen = {name: called(bins, name) for name in limit}
    # A name for fewer bins is the more particular one, and so is applied last.
    for name in sorted(limit, key=lambda name: (-chosen[name].sum(), len(name))):
        if not chosen[name][starts].any():
            raise ValueError(f"`{option}` names {name!r}, which is none of the {listed}.")
        found[chosen[name]] = end if limit[name] is None else limit[name]
    return found


def _flags(mask: NDArray[Any], stages: Sequence[Flags]) -> Flags:
    """Return the user's mask as true or false for each bin of the whole vector.

    It has places in the whole vector, which is the first of the `stages`; or flags for the bins
    that are left at one of them.
    """
    chosen = np.zeros(len(stages[0]), dtype=bool)
    # Places do not repeat, so more than two zeros and ones are flags.
    are_flags = mask.dtype == bool or (mask.size > 2 and np.isin(mask, (0, 1)).all())
    wrong = np.setdiff1d(mask, np.arange(chosen.size))
    if are_flags and (fitting := [stage for stage in stages if stage.sum() == mask.size]):
        chosen[fitting[0]] = mask
    elif not are_flags and not wrong.size:
        chosen[mask.astype(int)] = True
    else:
        raise ValueError(
            f"`mask` {f'has {mask.size} flags' if are_flags else f'lists column {wrong[0]:g}'}. "
            f"List columns from 0 to {chosen.size - 1}, or give a flag for each of those, or for "
            f"each of the {stages[-1].sum()} that the cuts keep."
        )
    return chosen
