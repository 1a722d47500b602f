"""A built-in model's fast step, which weights the slow tables and adds any BAO entries."""

from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from cobaya_shrinkage.forms.density import LinearPrior
from cobaya_shrinkage.measurement.measurement import BaoEntry
from cobaya_shrinkage.models.galaxies import GalaxyModel, Parameter
from cobaya_shrinkage.models.protocol import Linearization, Params, linearize
from cobaya_shrinkage.support.arrays import Array

GROWTH = ("f", "sigma8", "qpar", "qper")
# Each kind of entry as powers of D_H/r_d and of D_M/r_d, each over its fiducial value.
POWERS = {"qpar": (1, 0), "qper": (0, 1), "qiso": (1 / 3, 2 / 3), "qap": (1, -1)}
_FIDUCIAL_NAMES = {
    "qpar": "DH_over_rd_fid",
    "qper": "DM_over_rd_fid",
    "qiso": "DV_over_rd_fid",
    "qap": "DH_over_DM_fid",
}


class Tables(NamedTuple):
    """A galaxy model's tables at one point.

    Attributes
    ----------
    basis : ndarray, shape (terms, d)
        With the window applied. A source returns the same object for as long as it holds.
    values : mapping
        What the source knows of `GROWTH`. A parameter of the same name takes precedence.
    series : ndarray of shape (orders,), optional
        With it, `basis` has the shape (terms × orders, d), and each table is this sum of its rows.
    penalty : float
        Subtracted from ln L: an emulator's wall outside the region that it knows.
    """

    basis: Array
    values: Mapping[str, float]
    series: Array | None = None
    penalty: float = 0.0


Source = Callable[[Params], Tables]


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
    """Post-reconstruction entries, past the window: each adds a unit row, weighted by its value."""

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


class GalaxyPrediction:
    """The `Model` of a galaxy model and any `template`'s parameters. Their names end in `suffix`.

    Attributes
    ----------
    source : callable
        From the likelihood's parameters to the tables. It is set before the first step.
    latest : Tables
        Those of the last call of `expand`.
    """

    source: Source
    latest: Tables

    def __init__(
        self, galaxies: GalaxyModel, template: Mapping[str, Parameter], suffix: str, bao: Bao | None
    ) -> None:
        self.galaxies, self.suffix, self.bao = galaxies, suffix, bao
        lines = {**galaxies.parameters, **template}
        self.parameters = {name + suffix: line for name, line in lines.items()}
        self.linear: Mapping[str, LinearPrior] = {
            name + suffix: LinearPrior(line.prior["loc"], line.prior["scale"])
            for name, line in galaxies.linear.items()
        }
        self._arguments = itemgetter(*(name + suffix for name in galaxies.arguments))

    def values(self, tables: Tables, params: Params) -> dict[str, float]:
        """Return the parameters, with what the source adds to them."""
        return {name + self.suffix: value for name, value in tables.values.items()} | dict(params)

    def combine(self, tables: Tables, params: Params) -> tuple[Array, Array]:
        """Return the weights and the basis for any tables, with zeros for any BAO entries."""
        try:
            arguments = self._arguments(params)
        except KeyError:
            arguments = self._arguments(self.values(tables, params))
        weights = self.galaxies.weights(*arguments)
        if tables.series is not None:
            weights = weights.reshape(-1, 1).dot(tables.series[None]).reshape(len(weights), -1)
        return weights, tables.basis

    def expand(self, params: Params) -> tuple[Array, Array]:
        """Return the weights and the basis; see `Model`."""
        self.latest = tables = self.source(params)
        if self.bao is None:
            return self.combine(tables, params)
        return self.bao.extend(*self.combine(tables, params), tables.values)

    def fiducial(self) -> Linearization:
        """Return the model around its fiducial point, which no prior and no data affect."""
        lines = self.parameters
        return linearize(
            lambda params: np.dot(*self.expand(params)),
            {name: line.fiducial for name, line in lines.items()},
            {name: (p.fiducial - p.step, p.fiducial + p.step) for name, p in lines.items()},
        )
