"""The data's bins, those that are kept, and bringing any other file to the kept ones."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from cobaya_shrinkage.formats.coordinates import ascending
from cobaya_shrinkage.formats.names import BAO, SPECTRUM
from cobaya_shrinkage.measurement.cuts import Ranges, inside, mask_of
from cobaya_shrinkage.measurement.matching import difference, match
from cobaya_shrinkage.measurement.opening import Inputs
from cobaya_shrinkage.measurement.rebinning import Projection, coarseness, rebinned
from cobaya_shrinkage.statistics import Bins
from cobaya_shrinkage.support import limits
from cobaya_shrinkage.support.arrays import Flags, IntArray


@dataclass(frozen=True, eq=False)
class Selection:
    """The bins of a data vector before and after rebinning and cuts.

    Attributes
    ----------
    inputs : Inputs
    raw : Bins
        The bins as measured, in the order of the whole vector, each with its ``place`` in the file.
    ranges : mapping
    factor : int
        How many of them are joined into one.
    mask : ndarray of bool, or None
        For each bin of `whole`, whether the user keeps it.
    stated : Bins or None
        The bins as the data's file has them, where options have given them other names.
    orders : sequence
        For multipoles that are sorted, the lists of them that a bare array may have.
    file_size : int
        For multipoles, the length of the file's own vector.
    """

    inputs: Inputs
    raw: Bins
    ranges: Ranges
    factor: int = 1
    mask: Flags | None = None
    stated: Bins | None = None
    orders: Sequence[Sequence[str]] = ()
    file_size: int = 0
    _levels: dict[int, tuple[Bins, Projection]] = field(default_factory=dict, init=False)

    def level(self, factor: int) -> tuple[Bins, Projection]:
        """Return the raw bins joined `factor` at a time, and the map to those."""
        if factor not in self._levels:
            self._levels[factor] = rebinned(self.raw, factor)
        return self._levels[factor]

    @property
    def whole(self) -> Bins:
        """The bins after rebinning, and before any cut."""
        return self.level(self.factor)[0]

    @cached_property
    def in_range(self) -> Flags:
        """For each bin of `whole`, whether it lies inside the scale cuts."""
        return inside(self.whole, self.ranges)

    @cached_property
    def within_cuts(self) -> Flags:
        """The same, less the bins that have no modes, and so hold nothing."""
        return self.in_range & (self.whole["n_modes"] != 0)

    @cached_property
    def kept(self) -> IntArray:
        """The places in `whole` of the bins that are fitted."""
        return np.flatnonzero(self.within_cuts & (True if self.mask is None else self.mask))

    @cached_property
    def bins(self) -> Bins:
        """The bins that are fitted."""
        return self.whole.take(self.kept)

    def cut(self, chooser: str, lower: str, upper: str) -> Self:
        """Apply the mask, check what is left, and log what each cut removed.

        The arguments are the options that choose segments, and those of the scale cuts.
        """
        whole, cut = self.whole, self
        everything = dict.fromkeys(self.ranges, (-math.inf, math.inf))
        above = {segment: (low, math.inf) for segment, (low, _) in self.ranges.items()}
        stages = {chooser: inside(whole, everything), f"`{lower}`": inside(whole, above)}
        stages |= {f"`{upper}`": self.in_range, "having no modes": self.within_cuts}
        if (mask := self.inputs.array("mask")) is not None:
            sizes = [np.ones(len(whole), dtype=bool), stages[chooser], self.within_cuts]
            cut = replace(self, mask=mask_of(mask, sizes))
        if not cut.kept.size:
            raise ValueError(
                f"No bin is left: the data {self.inputs.name} run from "
                f"{np.nanmin(whole.scales):.4g} to {np.nanmax(whole.scales):.4g}. Widen `{lower}` "
                f"and `{upper}`{'' if mask is None else ' or `mask`'}."
            )
        limits.check_bins(cut.kept.size)
        left = [len(whole), *(int(kept.sum()) for kept in stages.values()), cut.kept.size]
        causes = zip([*stages, "`mask`"], -np.diff(left), strict=True)
        if removed := ", ".join(f"{cause} removes {count}" for cause, count in causes if count):
            self.inputs.notes.append(
                f"The cuts keep {cut.kept.size} of {len(whole)} bins: {removed}."
            )
        return cut

    def from_level(self, factor: int) -> Projection:
        """Return the map to the kept bins from the raw ones joined `factor` at a time."""
        final, level = self.level(self.factor)[1], self.level(factor)[1]
        owner = np.full(len(self.raw), -1)
        owner[level.index] = np.arange(len(level.index))[:, None]
        weights = final.weights[self.kept].reshape(len(self.kept), self.factor // factor, factor)
        return Projection(owner[final.index[self.kept, ::factor]], weights.sum(axis=2))

    def part(self, entries: Flags) -> tuple[Self, Flags]:
        """Return the selection of some segments of `raw`, and which of the kept bins those are."""
        if entries.all() and self.orders:
            return self, np.ones(len(self.kept), dtype=bool)
        in_whole = entries[self.level(self.factor)[1].index[:, 0]]
        raw = self.raw.take(entries).having(block=None)
        mask = None if self.mask is None else self.mask[in_whole]
        others = self.raw.segments.keys() - raw.segments.keys()
        orders = [[name for name in order if name not in others] for order in self.orders]
        if len(raw.segments) == 1 or raw["statistic"][0] != SPECTRUM:
            orders = []
        own = replace(self, raw=raw, mask=mask, stated=None, orders=orders, file_size=0)
        return own, in_whole[self.kept]

    def stages(self) -> Iterator[tuple[str, int, Flags]]:
        """Yield the bins that a file may have: in words, how many are joined, and which."""
        yield "before the cuts", self.factor, np.ones(len(self.whole), dtype=bool)
        if self.factor > 1:
            yield "before rebinning", 1, np.ones(len(self.raw), dtype=bool)
        yield "after the cuts", self.factor, self.within_cuts
        if self.mask is not None:
            yield "after the mask", self.factor, self.within_cuts & self.mask

    def check_order(self, name: str) -> None:
        """Refuse a file that states no bins, if it may follow either the data's file or ours."""
        if (np.diff(self.raw["place"]) < 0).any():
            raise ValueError(
                f"{name} does not state its bins, and the data {self.inputs.name} are not in the "
                "order that it must then have: ℓ ascending, and k ascending within each. Put both "
                "in that order, or save it as .npz, with `k` and `ells`."
            )

    def locate(self, other: Bins, name: str, warnings: list[str] | None = None) -> Projection:
        """Return the map to the kept bins from those of another file, matched by value.

        Parameters
        ----------
        other : Bins
        name : str
            The other file, for messages.
        warnings : list, optional
            If given, bins beyond the data's range are reported here, and not refused.
        """
        if self.orders and not other.is_labelled:
            other = ascending(other)
            if len(other.segments) > 1:
                self.check_order(name)
        factor, first = self.factor, None
        if not other.is_located:
            if len(other) > len(other.segments):
                self.check_order(name)
            for _, factor, present in self.stages():
                places = np.full(present.size, -1)
                places[present] = match(self.level(factor)[0].take(present), other)
                if (places[(projection := self.from_level(factor)).index] >= 0).all():
                    return projection.at(places)
            factor = self.factor
        elif self.raw["statistic"][0] == SPECTRUM:
            ratio = coarseness(other, self.raw)
            # Finer bins, at least two to one of the data's, can be joined by their modes. Mean k
            # blur the ratio of a half, and each of up to three multipoles must fill one bin.
            if ratio < 0.6 and other.states("n_modes").any() and round(1 / ratio) <= len(other) / 3:
                (other, first), ratio = rebinned(other, round(1 / ratio)), 1
            if round(ratio) and self.factor % round(ratio) == 0:
                factor = round(ratio)
        level, projection = self.level(factor)[0], self.from_level(factor)
        places = match(level, other)
        if self.stated is not None and (places < 0).any():
            places = np.maximum(places, match(self.stated, other))
        missing = projection.index[(places[projection.index] < 0) & (projection.weights > 0)]
        if missing.size:
            hint = " If their widths differ, set `rebin`." if self.orders else ""
            if self.orders and level["statistic"][missing[0]] == BAO:
                hint = " `bao: false` leaves out the BAO entries."
            raise ValueError(
                f"{name} and the data {self.inputs.name} do not have the same bins. The data have "
                f"{level.label(missing[0])}, which the other lacks: "
                f"{difference(level, missing[0], other)}. Give both the same bins, or cut this "
                f"one.{hint}{self.inputs.reading}"
            )
        self._check_surplus(other, places, level, name, warnings)
        projection = projection.at(places)
        return projection if first is None else projection.after(first)

    def _check_surplus(
        self, other: Bins, places: IntArray, level: Bins, name: str, warnings: list[str] | None
    ) -> None:
        """Look for bins inside the cuts that only the other file has: the data may be damaged."""
        surplus = other["n_modes"] != 0
        surplus[places[places >= 0]] = False
        for segment, ours in level.segments.items() if surplus.any() else ():
            found = places[ours][places[ours] >= 0]
            if segment not in self.ranges or not found.size:
                continue
            theirs = str(other["segment"][found[0]]).lower()
            extra = np.flatnonzero(surplus & inside(other, {theirs: self.ranges[segment]}))
            if not extra.size:
                continue
            x, own = other.x[extra], level.x[ours]
            between = (x > own.min()) & (x < own.max())
            message = (
                f"{name} has {other.label(extra[between.argmax()])}, inside the cuts, which the "
                f"data {self.inputs.name} lack. Check that the data are complete, or cut that bin."
            )
            if warnings is None or between.any():
                raise ValueError(message)
            warnings.append(message)
            return
