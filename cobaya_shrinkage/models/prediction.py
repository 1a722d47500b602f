"""A built-in model's fast step, which weights the slow tables from any source."""

from collections.abc import Callable, Mapping
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from cobaya_shrinkage.forms.density import LinearPrior
from cobaya_shrinkage.models.bao import Bao
from cobaya_shrinkage.models.galaxies import GalaxyModel, Parameter
from cobaya_shrinkage.models.protocol import Linearization, Params, linearize
from cobaya_shrinkage.support.arrays import Array

GROWTH = ("f", "sigma8", "qpar", "qper")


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


class GalaxyPrediction:
    """The `Model` of a galaxy model and any `template`'s parameters. Their names end in `suffix`.

    Attributes
    ----------
    source : callable
        From the likelihood's parameters to the tables. It is set before the first step.
    steady : bool
        Whether one basis serves all steps.
    latest : Tables
        Those of the last call of `expand`.
    """

    source: Source
    steady = False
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
