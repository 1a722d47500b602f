"""The trained emulator: from cosmological parameters to tables, distances and derived numbers."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from cobaya_shrinkage.support.arrays import Array
from cobaya_shrinkage.theories.emulator.kriging import Kriging
from cobaya_shrinkage.theories.emulator.region import Region

# Outside the region, ln L falls by a further this much times the squared distance in σ.
_STEEPNESS = 2.0
_FORMAT = 2


class Prediction(NamedTuple):
    """All that the run needs at one cosmology, be it exact or emulated.

    Attributes
    ----------
    tables : mapping
        For each galaxy sample, its tables with the window applied, of shape (terms, d).
    growth : mapping
        For each sample, f, σ8, q∥ and q⊥.
    numbers : mapping
        Derived parameters and distances, as flat arrays.
    penalty : float
        What to take off ln L for being outside the trained region.
    """

    tables: Mapping[str, Array]
    growth: Mapping[str, Sequence[float]]
    numbers: Mapping[str, Array]
    penalty: float = 0.0


class Problem(NamedTuple):
    """What is known of the problem before any exact step.

    Attributes
    ----------
    logarithmic : ndarray of bool, shape (inputs,)
        The inputs that are interpolated in their logarithm.
    edges : ndarray, shape (edges, inputs + 1)
        From `region.edges`.
    orders : mapping
        For each sample, the leading power of the linear spectrum in each table.
    errors : mapping
        For each sample, the data's error bars.
    keys : mapping
        For the code and for each output, a hash of all that it stands on.
    """

    logarithmic: Any
    edges: Array
    orders: Mapping[str, Array]
    errors: Mapping[str, Array]
    keys: Mapping[str, str]


def _features(coordinates: Array, edges: Array) -> Array:
    """Return the coordinates, then the distances from the edges on a logarithmic scale."""
    if not len(edges):
        return coordinates
    distances = coordinates.dot(edges[:, :-1].T) + edges[:, -1]
    return np.concatenate((coordinates, np.arcsinh(distances)), axis=-1)


def _beside(x: Array, growth: Array) -> Array:
    """Return the second stage's inputs. The loops are nearly polynomial in σ8, not in its log."""
    return np.concatenate((x, np.exp(growth)), axis=-1)


def _powers(orders: Array) -> Array:
    """Return each table's known powers of (f, σ8, q∥, q⊥): the amplitude, over the volume."""
    return np.outer(orders, [0, 2, 0, 0]) - np.array([0.0, 0.0, 1.0, 2.0])


@dataclass(frozen=True, eq=False)
class Surrogate:
    """Interpolates in two stages, since the tables feel most parameters only through a few numbers.

    The first gives each sample's f, ln σ8, ln q∥ and ln q⊥. The second takes those beside the
    parameters, and gives the tables with their known powers of σ8 and the volume taken out.

    Attributes
    ----------
    region : Region
    edges : ndarray
        As in `Problem`.
    first : Kriging
        Gives every sample's f, then their ln σ8, ln q∥ and ln q⊥, then the numbers.
    second : mapping
        For each sample, the `Kriging` of its tables.
    powers : mapping
        For each sample, the powers of (f, σ8, q∥, q⊥) that were taken out of each table.
    sizes : mapping
        The length of each of `Prediction.numbers`.
    positive : ndarray of bool
        Which outputs of the first stage are logarithms.
    keys : mapping
        As in `Problem`.
    """

    region: Region
    edges: Array
    first: Kriging
    second: Mapping[str, Kriging]
    powers: Mapping[str, Array]
    sizes: Mapping[str, int]
    positive: Any
    keys: Mapping[str, str]

    @classmethod
    def fit(
        cls, problem: Problem, region: Region, inputs: Array, steps: Sequence[Prediction]
    ) -> Self:
        """Interpolate between exact `steps`, made at `inputs` of shape (steps, inputs)."""
        x, count = _features(region.coordinates(inputs), problem.edges), len(problem.orders)
        sizes = {name: len(values) for name, values in steps[0].numbers.items()}
        growth = [np.transpose([step.growth[name] for name in problem.orders]) for step in steps]
        numbers = [[*step.numbers.values()] for step in steps]
        values = np.array([np.concatenate([*a, *b]) for a, b in zip(growth, numbers, strict=True)])
        positive = values.min(axis=0) > np.abs(values).max(axis=0) / 30
        positive[: 4 * count] = np.arange(4 * count) >= count
        np.log(values, out=values, where=positive)
        # The distances are far smoother than the growth, so each gets a kernel of its own.
        ends = np.cumsum([count, count, 2 * count, *sizes.values()])[:-1]
        first = Kriging.fit(x, np.split(values, ends, axis=1))

        second, powers = {}, {name: _powers(orders) for name, orders in problem.orders.items()}
        for index, name in enumerate(powers):
            own, errors = values[:, index : 4 * count : count], problem.errors[name]
            tables = np.array([step.tables[name] for step in steps])
            tables /= np.exp(own @ powers[name].T)[..., None]
            size = np.sqrt(np.mean((tables / errors) ** 2, axis=(0, 2)))
            scale = np.outer(np.where(size > 0, size, 1), errors).ravel()
            second[name] = Kriging.fit(_beside(x, own), [tables.reshape(len(x), -1)], scale)
        return cls(region, problem.edges, first, second, powers, sizes, positive, problem.keys)

    def _growth(self, values: Array, index: int) -> Array:
        """Return one sample's four numbers among the first stage's outputs."""
        return values[..., index : 4 * len(self.second) : len(self.second)]

    def _interpolate(self, coordinates: Array) -> list[Array]:
        """Return the outputs of the first stage, then those of each sample's second."""
        x = _features(coordinates, self.edges)
        results = [self.first(x)]
        for index, stage in enumerate(self.second.values()):
            results.append(stage(_beside(x, self._growth(results[0], index))))
        return results

    @cached_property
    def _at_centre(self) -> list[Array]:
        return self._interpolate(self.region.centre)

    def __call__(self, inputs: Array, walled: bool = True) -> Prediction:
        """Return the prediction. Outside the region it goes on in straight lines, at a penalty.

        If not `walled`, the lines have no end and no penalty: that is a guess at what lies there.
        """
        region = self.region
        x = region.coordinates(inputs)
        offset = x - region.centre
        distance, radius = math.hypot(*region.whitener.dot(offset).tolist()), region.radius.item()
        if distance <= radius:
            results, penalty = self._interpolate(x), 0.0
        else:
            edge = self._interpolate(region.centre + offset * (radius / distance))
            # No line is followed so far that its exponential overflows.
            stretch = min(distance / radius, 10 if walled else math.inf)
            results = [a + (b - a) * stretch for a, b in zip(self._at_centre, edge, strict=True)]
            penalty = _STEEPNESS * (distance - radius) ** 2 * walled

        tables, growth, numbers = {}, {}, {}
        values = np.exp(results[0], out=results[0].copy(), where=self.positive)
        for index, (name, powers) in enumerate(self.powers.items()):
            tables[name] = results[1 + index].reshape(len(powers), -1)
            tables[name] *= np.exp(powers.dot(self._growth(results[0], index)))[:, None]
            growth[name] = self._growth(values, index).tolist()
        start = 4 * len(tables)
        for name, size in self.sizes.items():
            numbers[name] = values[start : start + size]
            start += size
        return Prediction(tables, growth, numbers, penalty)

    def uncertainty(self, inputs: Array) -> Array:
        """Return a covariance of the errors at these points, in which both stages count alike."""
        x = _features(self.region.coordinates(inputs), self.edges)
        values, total = np.array([self.first(point) for point in x]), self.first.uncertainty(x)
        for index, stage in enumerate(self.second.values()):
            total += stage.uncertainty(_beside(x, self._growth(values, index))) / len(self.second)
        return total

    def arrays(self) -> dict[str, Any]:
        """Return named arrays of numbers and text, from which `from_arrays` gives the same bits."""
        about = {"format": _FORMAT, "samples": [*self.second], "sizes": self.sizes}
        arrays = {"about": np.array(json.dumps(about | {"keys": self.keys}))}
        arrays |= {"positive": self.positive, "edges": self.edges}
        arrays |= {f"powers{index}": powers for index, powers in enumerate(self.powers.values())}
        parts: list[Any] = [self.region, self.first, *self.second.values()]
        for index, part in enumerate(parts):
            arrays |= {f"{item.name}{index}": getattr(part, item.name) for item in fields(part)}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self:
        """Return the emulator whose `arrays` these are."""
        about = json.loads(arrays["about"].item())
        if about["format"] != _FORMAT:
            raise ValueError("it was written by another version of cobaya_shrinkage")

        def part(kind: Any, index: int) -> Any:
            return kind(*(arrays[f"{item.name}{index}"] for item in fields(kind)))

        return cls(
            part(Region, 0),
            arrays["edges"],
            part(Kriging, 1),
            {name: part(Kriging, 2 + index) for index, name in enumerate(about["samples"])},
            {name: arrays[f"powers{index}"] for index, name in enumerate(about["samples"])},
            about["sizes"],
            arrays["positive"],
            about["keys"],
        )
