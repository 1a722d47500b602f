"""Where a galaxy model's slow tables come from, and the fast step that weights them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from cobaya_shrinkage.forms.density import LinearPrior
from cobaya_shrinkage.models.bao import Bao
from cobaya_shrinkage.models.galaxies import GalaxyModel, Parameter
from cobaya_shrinkage.models.protocol import Linearization, Params, linearize
from cobaya_shrinkage.support.arrays import Array


class Tables(NamedTuple):
    """A galaxy model's tables at one point.

    Attributes
    ----------
    basis : ndarray, shape (terms, d)
        With the window applied. A source returns the same object for as long as it holds.
    values : mapping
        What the source knows of "f", "sigma8", "qpar" and "qper". A parameter of the same name
        takes precedence.
    series : ndarray of shape (orders,), optional
        With it, `basis` has the shape (terms × orders, d), and each table is this sum of its rows.
    penalty : float
        Subtracted from ln L: an emulator's wall outside the region that it knows.
    """

    basis: Array
    values: Mapping[str, float]
    series: Array | None = None
    penalty: float = 0.0


class Source(ABC):
    """Gives the tables: at a fixed cosmology, from a template, exactly, or from an emulator.

    Attributes
    ----------
    requirements, helpers : mapping
        What the likelihood must ask of the run for it, and the components that it adds.
    parameters : mapping
        The parameters that it adds to the galaxy model's.
    cheap : bool
        Whether start-up can afford to evaluate it many times.
    steady : bool
        Whether one basis serves all steps.
    """

    requirements: Mapping[str, Any] = {}
    helpers: Mapping[str, Any] = {}
    parameters: Mapping[str, Parameter] = {}
    cheap = True
    steady = False

    def connect(self, provider: Any) -> None:  # noqa: B027
        """Take the run's provider of theory results, before the first step."""

    @abstractmethod
    def tables(self, params: Params) -> Tables:
        """Return the tables at the likelihood's own parameters."""


class GalaxyPrediction:
    """The `Model` of a galaxy model with its source. Parameters' names end in `suffix`.

    `latest` holds the tables of the last call of `expand`.
    """

    latest: Tables

    def __init__(
        self, galaxies: GalaxyModel, source: Source, suffix: str = "", bao: Bao | None = None
    ) -> None:
        self.galaxies, self.source, self.suffix, self.bao = galaxies, source, suffix, bao
        self.parameters = {
            name + suffix: line
            for name, line in {**galaxies.parameters, **source.parameters}.items()
        }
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
        self.latest = tables = self.source.tables(params)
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
