"""Post-reconstruction BAO entries, which follow the multipoles and bypass the window."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cobaya_shrinkage.measurement.measurement import BaoEntry
from cobaya_shrinkage.support.arrays import Array

# Each kind of entry as powers of D_H/r_d and of D_M/r_d, each over its fiducial value.
POWERS = {"qpar": (1, 0), "qper": (0, 1), "qiso": (1 / 3, 2 / 3), "qap": (1, -1)}
_FIDUCIAL_NAMES = {
    "qpar": "DH_over_rd_fid",
    "qper": "DM_over_rd_fid",
    "qiso": "DV_over_rd_fid",
    "qap": "DH_over_DM_fid",
}


def fiducial_value(entry: BaoEntry, entries: Sequence[BaoEntry], z: float) -> float:
    """Return the product of D_H/r_d and D_M/r_d, to their `POWERS`, that `entry` is relative to.

    Any of the `entries` at its redshift, `z`, may state those two, or the product itself.
    """

    def stated(field: str) -> float | None:
        values = (getattr(other, field) for other in (entry, *entries) if other.z == entry.z)
        return next(filter(None, values), None)

    along, across = POWERS[entry.name]
    dh, dm = stated("dh_over_rd") if along else 1.0, stated("dm_over_rd") if across else 1.0
    if dh and dm:
        return dh**along * dm**across
    if entry.name == "qiso" and (dv := stated("dv_over_rd")):
        return dv / z ** (1 / 3)  # D_V³ = z D_H D_M².
    if entry.name == "qap" and (ratio := stated("dh_over_dm")):
        return ratio
    raise ValueError(
        f"The BAO entry `{entry.name}` is a ratio to a fiducial distance, and the data do not "
        f"state `{_FIDUCIAL_NAMES[entry.name]}`. Add it, as a column of a table or an attribute in "
        "an lsstypes file, or leave the entries out with `bao: false`."
    )


class Bao:
    """Adds a unit row to a basis for each entry, whose weight is the entry's value."""

    def __init__(self, entries: Sequence[BaoEntry]) -> None:
        self._columns = [entry.column for entry in entries]
        self._powers = np.array([POWERS[entry.name] for entry in entries], float).T
        self._basis: Array | None = None

    def predict(self, values: Mapping[str, Any]) -> Array:
        """Return the entries. As in a template fit, they follow the tables' q∥ and q⊥."""
        return values["qpar"] ** self._powers[0] * values["qper"] ** self._powers[1]

    def extend(
        self, weights: Array, basis: Array, values: Mapping[str, float]
    ) -> tuple[Array, Array]:
        """Return the weights and the basis with those rows."""
        if basis is not self._basis:
            units = np.equal.outer(self._columns, np.arange(basis.shape[1]))
            self._basis, self._extended = basis, np.concatenate([basis, units])
        added = np.zeros((len(weights), len(self._columns)))
        added[0] = self.predict(values)
        return np.concatenate([weights, added], axis=1), self._extended
