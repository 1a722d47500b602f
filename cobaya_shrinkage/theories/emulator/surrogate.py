"""The trained emulator: from cosmological parameters to tables, distances and derived numbers."""

import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from cobaya_shrinkage.models.prediction import GROWTH, Tables
from cobaya_shrinkage.support.arrays import Array
from cobaya_shrinkage.theories.emulator.kriging import Kriging

# The region reaches this many times as far as the farthest sample of the posterior.
_MARGIN = 1.6
# The spectrum changes fast as these sums near zero, within the given width: dark energy begins to
# matter at early times, and neutrinos cease to cluster. The names are CAMB's and CLASS's.
_EDGES = {("w", "wa"): 0.05, ("w0_fld", "wa_fld"): 0.05, ("mnu",): 0.05, ("m_ncdm",): 0.02}
# Outside the region, ln L falls by a further this much times the squared distance in σ.
_STEEPNESS = 2.0
_FORMAT = 2


class Prediction(NamedTuple):
    """All that the run needs at one cosmology, be it exact or emulated.

    Attributes
    ----------
    tables : mapping
        Each galaxy sample's.
    numbers : mapping
        Derived parameters and distances, as flat arrays.
    """

    tables: Mapping[str, Tables]
    numbers: Mapping[str, Array]


def edges(varying: Sequence[str], logarithmic: Any, fixed: Mapping[str, Any]) -> Array:
    """Return rows of slopes and a constant that give the distance from each edge, in its widths."""
    linear = {name for name, log in zip(varying, logarithmic, strict=True) if not log}
    rows = [
        np.array([*(name in names for name in varying), sum(fixed.get(n, 0) for n in names)])
        / width
        for names, width in _EDGES.items()
        if linear >= set(names).intersection(varying) > set()
    ]
    return np.reshape(rows, (-1, len(varying) + 1))


def _coordinates(inputs: Array, logarithmic: Any) -> Array:
    # The far tail of a Gaussian prior may be negative, and is then just very far away.
    return np.log(np.maximum(inputs, 1e-300), out=inputs.copy(), where=logarithmic)


@dataclass(frozen=True, eq=False)
class Region:
    """An ellipsoid around the posterior, in the inputs or their logarithms."""

    logarithmic: Any
    centre: Array
    whitener: Array
    radius: Array

    @classmethod
    def around(cls, inputs: Array, logarithmic: Any) -> Self:
        """Return the region that holds samples of shape (count, inputs), with a margin."""
        x = _coordinates(inputs, logarithmic)
        centre, spread = x.mean(axis=0), np.maximum(x.std(axis=0), 1e-300)
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(((x - centre) / spread).T)))
        # Inputs that are tied to each other leave directions of no width.
        whitener = (axes / np.sqrt(np.maximum(variances, 1e-6))).T / spread
        farthest = np.linalg.norm((x - centre) @ whitener.T, axis=1).max()
        return cls(logarithmic, centre, whitener, np.array(_MARGIN * farthest))

    def reach(self, inputs: Array) -> Array:
        """Return each point's distance from the centre, which is 1 on the boundary."""
        offsets = (_coordinates(inputs, self.logarithmic) - self.centre) @ self.whitener.T
        return np.linalg.norm(offsets, axis=-1) / self.radius

    def holds(self, inputs: Array) -> bool:
        """Return whether one point lies among the samples themselves, and not in the margin."""
        return bool(self.reach(inputs) < 1 / _MARGIN)


def _features(coordinates: Array, edges: Array) -> Array:
    """Return the coordinates, then the distances from the edges on a logarithmic scale."""
    if not len(edges):
        return coordinates
    distances = coordinates.dot(edges[:, :-1].T) + edges[:, -1]
    return np.concatenate((coordinates, np.arcsinh(distances)), axis=-1)


def _beside(x: Array, growth: Array) -> Array:
    """Return the second stage's inputs. The loops are nearly polynomial in σ8, not in its log."""
    return np.concatenate((x, np.exp(growth)), axis=-1)


@dataclass(frozen=True, eq=False)
class Surrogate:
    """Interpolates in two stages, since the tables feel most parameters only through a few numbers.

    The first gives each sample's f, ln σ8, ln q∥ and ln q⊥. The second takes those beside the
    parameters, and gives the tables with their known powers of σ8 and the volume taken out.

    Attributes
    ----------
    region : Region
    edges : ndarray
        From `edges`.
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
        For the code and for each output, a hash of all that it stands on.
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
        cls,
        region: Region,
        edges: Array,
        samples: Mapping[str, tuple[Array, Array]],
        steps: Mapping[tuple[float, ...], Prediction],
        keys: Mapping[str, str],
    ) -> Self:
        """Interpolate between exact `steps`, which are listed by their inputs.

        `samples` has the power of the linear spectrum in each one's tables, and its covariance.
        """
        x = _features(_coordinates(np.array([*steps]), region.logarithmic), edges)
        found, count = [*steps.values()], len(samples)
        sizes = {name: len(values) for name, values in found[0].numbers.items()}
        growth = [
            [[one.tables[name].values[key] for name in samples] for key in GROWTH] for one in found
        ]
        numbers = [[*one.numbers.values()] for one in found]
        values = np.array([np.concatenate([*a, *b]) for a, b in zip(growth, numbers, strict=True)])
        positive = values.min(axis=0) > np.abs(values).max(axis=0) / 30
        positive[: 4 * count] = np.arange(4 * count) >= count
        np.log(values, out=values, where=positive)
        # The distances are far smoother than the growth, so each gets a kernel of its own.
        ends = np.cumsum([count, count, 2 * count, *sizes.values()])[:-1]
        first = Kriging.fit(x, np.split(values, ends, axis=1))

        second, powers = {}, {}
        for index, (name, (orders, covariance)) in enumerate(samples.items()):
            own, errors = values[:, index : 4 * count : count], np.sqrt(np.diag(covariance))
            # The known powers of (f, σ8, q∥, q⊥): the amplitude, over the volume.
            powers[name] = np.outer(orders, [0, 2, 0, 0]) - np.array([0.0, 0.0, 1.0, 2.0])
            tables = np.array([one.tables[name].basis for one in found])
            tables /= np.exp(own @ powers[name].T)[..., None]
            size = np.sqrt(np.mean((tables / errors) ** 2, axis=(0, 2)))
            scale = np.outer(np.where(size > 0, size, 1), errors).ravel()
            second[name] = Kriging.fit(_beside(x, own), [tables.reshape(len(x), -1)], scale)
        return cls(region, edges, first, second, powers, sizes, positive, keys)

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

        If not `walled`, the lines run on with no penalty: that is a guess at what lies there.
        """
        region = self.region
        x = _coordinates(inputs, region.logarithmic)
        offset = x - region.centre
        distance, radius = math.hypot(*region.whitener.dot(offset).tolist()), region.radius.item()
        if distance <= radius:
            results, penalty = self._interpolate(x), 0.0
        else:
            edge = self._interpolate(region.centre + offset * (radius / distance))
            stretch = distance / radius
            if walled and stretch > 10:
                # The lines slow down, lest an exponential overflow, but keep a slope for a fit.
                stretch = 10 * (1 + math.log(stretch / 10))
            results = [a + (b - a) * stretch for a, b in zip(self._at_centre, edge, strict=True)]
            penalty = _STEEPNESS * (distance - radius) ** 2 * walled

        tables, numbers = {}, {}
        values = np.exp(results[0], out=results[0].copy(), where=self.positive)
        for index, (name, powers) in enumerate(self.powers.items()):
            basis = results[1 + index].reshape(len(powers), -1)
            basis *= np.exp(powers.dot(self._growth(results[0], index)))[:, None]
            growth = dict(zip(GROWTH, self._growth(values, index).tolist(), strict=True))
            tables[name] = Tables(basis, growth, None, penalty)
        start = 4 * len(tables)
        for name, size in self.sizes.items():
            numbers[name] = values[start : start + size]
            start += size
        return Prediction(tables, numbers)

    def uncertainty(self, inputs: Array) -> Array:
        """Return a covariance of the errors at these points, in which both stages count alike."""
        x = _features(_coordinates(inputs, self.region.logarithmic), self.edges)
        values, total = np.array([self.first(point) for point in x]), self.first.uncertainty(x)
        for index, stage in enumerate(self.second.values()):
            total += stage.uncertainty(_beside(x, self._growth(values, index))) / len(self.second)
        return total

    def fingerprint(self) -> str:
        """Return a hash that any change of the emulator alters."""
        content = b"".join(np.asarray(array).tobytes() for array in self.arrays().values())
        return hashlib.sha256(content).hexdigest()[:16]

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
