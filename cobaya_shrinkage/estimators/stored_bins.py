"""The bins in a stored estimate's header, and finding each of them among the data's again."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cobaya_shrinkage.statistics import Bins, JointBins
from cobaya_shrinkage.statistics.catalogue import typed
from cobaya_shrinkage.support.arrays import IntArray


def _kinds(bins: Bins) -> NDArray[np.str_]:
    """Return each statistic's own name for a segment, such as "P2", whatever a file called it."""
    if "own_name" in bins.coordinates:
        return bins["own_name"].astype(str)
    kinds = np.array([bins.segment_label(column) for column in range(len(bins))], dtype=object)
    for name, block in bins.blocks.items() if isinstance(bins, JointBins) else ():
        kinds[bins["block"] == name] = [f"{name} {kind}" for kind in _kinds(block)]
    return kinds.astype(str)


def _sides(bins: Bins) -> NDArray[Any] | None:
    """Return the sorted sides of any triangles, since they share perimeters; zeros elsewhere."""
    return np.nan_to_num(np.sort(bins["triangles"])) if bins.states("triangles").any() else None


def entries_of(bins: Bins) -> dict[str, Any]:
    """Return the header's entries for some bins. A coordinate that is not stated is null."""
    coordinates = {
        name: np.where(values == values, values, np.array(None)).tolist()
        for name, values in bins.coordinates.items()
        if name not in ("x", "segment", "own_name")
    }
    short = {"x": bins.x, "segment": bins.segment, "kind": _kinds(bins), "triangles": _sides(bins)}
    return short | {"coordinates": coordinates}


def bins_in(header: Mapping[str, Any]) -> Bins:
    """Return the bins that a header states, as their statistic's own class where it names one."""
    stated = {"own_name": header.get("kind"), "triangles": header.get("triangles")}
    bins = Bins(header["x"], header["segment"])
    for name, values in header.get("coordinates", {}).items():
        array = np.array(values)
        stated[name] = array.astype(float) if array.dtype == object else array
    bins = bins.having(**stated)
    if {len(values) for values in bins.coordinates.values()} != {len(bins)}:
        raise ValueError("its coordinates differ in length")
    return bins if set(bins.groups("statistic")) == {Bins.statistic} else typed(bins)[0]


def places(stored: Bins, bins: Bins) -> IntArray:
    """Return the `stored` column of each of `bins`, or −1 where there is not exactly one."""
    labels = [(stored.segment.astype(str), bins.segment.astype(str))]
    labels.append((_kinds(stored), _kinds(bins)))
    positions, sides = [(stored.x, bins.x)], [_sides(stored), _sides(bins)]
    if sides[0] is not None and sides[1] is not None:
        positions += zip(sides[0].T, sides[1].T, strict=True)

    def same(rows: Any) -> Any:
        """Compare all stored columns with the given `rows` of the other bins."""
        named = np.any([ours == theirs[rows] for ours, theirs in labels], axis=0)
        near = [np.isclose(theirs[rows], ours, rtol=1e-6, atol=0) for ours, theirs in positions]
        return named & np.all(near, axis=0)

    if len(bins) == len(stored) and same(slice(None)).all():
        return np.arange(len(stored))
    found = [np.flatnonzero(same(row)) for row in range(len(bins))]
    return np.array([columns[0] if len(columns) == 1 else -1 for columns in found])
