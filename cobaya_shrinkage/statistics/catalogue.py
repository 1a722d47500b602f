"""The statistics by name, and the way from what files state to the bins of one of them."""

import inspect
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import numpy as np

from cobaya_shrinkage.statistics.angular import AngularBins
from cobaya_shrinkage.statistics.angular_correlation import AngularCorrelationBins
from cobaya_shrinkage.statistics.bispectrum import TriangleBins
from cobaya_shrinkage.statistics.correlation import CorrelationBins
from cobaya_shrinkage.statistics.generic import Bins
from cobaya_shrinkage.statistics.joint import JointBins
from cobaya_shrinkage.statistics.power import MultipoleBins

# The values of the option `statistic`. A file is the first one whose `stated_by` it has.
_KINDS = Bins, MultipoleBins, CorrelationBins, TriangleBins, AngularCorrelationBins, AngularBins
STATISTICS: dict[str, type[Bins]] = {kind.statistic: kind for kind in _KINDS}


def counted(bins: Bins) -> Bins:
    """Count the bins of a segment that has no positions, from 0."""
    if bins.states("x").all():
        return bins
    x = bins.x.copy()
    for columns in bins.segments.values():
        if np.isnan(x[columns]).any():
            x[columns] = np.arange(columns.size)
    return bins.having(x=x)


def _one_statistic(bins: Bins) -> Bins:
    """Check columns that are all one statistic, by giving its class the coordinates it takes."""
    kind = STATISTICS.get(bins["statistic"][0], Bins)
    if kind is Bins:
        return Bins(counted(bins).x, bins.segment).having(edges=bins.edges)
    given: dict[str, Any] = {}
    for place, (name, parameter) in enumerate(inspect.signature(kind).parameters.items()):
        own = name if place or name in kind.stated_by else "x"
        if name == "shot_noise":
            given[name] = next((noise for noise in bins[name].tolist() if noise > 0), None)
        elif bins.states(own).all():
            given[name] = bins[own]
        elif parameter.default is parameter.empty:
            raise ValueError(f"the files do not state its `{name}`.")
    checked = kind(**given)
    if np.unique(checked.segment).size < len(bins.segments):
        raise ValueError(f"several of its segments would be {checked.segment_label(0)}.")
    return checked.having(edges=bins.edges)


def typed(bins: Bins, said: Collection[str | None] = ()) -> tuple[Bins, list[str]]:
    """Return columns as their statistic's own class, under the same names of segments, and notes.

    A block that cannot be the statistic that its file states is generic. If the user has `said`
    that statistic, it is refused.
    """
    blocks, notes = {}, []
    names = np.where(bins.states("block"), bins["block"], bins["statistic"])
    groups = bins.having(block=np.where(names == "", "generic", names)).groups("block")
    if len(groups) > 1 and len(bins.groups("statistic")) == 1:
        # Several files of one statistic are one block if they hold different segments of it.
        with suppress(ValueError):
            _one_statistic(bins)
            groups = {"": np.arange(len(bins))}
    for name, columns in groups.items():
        block = bins.take(columns)
        if len(block.groups("statistic")) > 1:
            block = block.having(statistic="generic")
        name, statistic = str(block["block"][0]) or name, block["statistic"][0]
        try:
            blocks[name] = _one_statistic(block)
        except ValueError as error:
            if statistic in said:
                raise ValueError(f"The data cannot be {statistic}: {error}") from None
            blocks[name] = _one_statistic(block.having(statistic="generic"))
            notes.append(f"the files state {statistic}, but it is read as generic: {error}")
    whole, *others = blocks.values()
    if others:
        whole = JointBins(blocks).take(np.argsort(np.concatenate(list(groups.values()))))
    if bins.states("segment").any():
        whole = whole.having(segment=bins.segment)
    elif type(whole) is Bins:
        whole = whole.having(segment=0)
    return whole, [note.rstrip(".") for note in notes]
