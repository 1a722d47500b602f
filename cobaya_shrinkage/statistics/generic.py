"""The one description of a vector's columns, from the file to the stored estimate."""

import copy
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cobaya_shrinkage.statistics import arguments
from cobaya_shrinkage.statistics.physical import NoTargetError
from cobaya_shrinkage.statistics.scoring import PhysicalFit
from cobaya_shrinkage.support.arrays import Array, Flags, IntArray

# What stands where a coordinate is not stated. For any other coordinate it is NaN.
_BLANKS: dict[str, Any] = {"ell": -1} | dict.fromkeys(
    ("segment", "label", "column", "block", "statistic", "kind", "first", "second"), ""
)


def coordinate(name: str) -> Any:
    """Return a coordinate as an attribute of a statistic's bins: None if they do not state it."""
    return property(lambda bins: bins.coordinates.get(name))


class Bins:
    """The columns of any binned statistic.

    Parameters
    ----------
    x : array_like, shape (d,)
        Each column's position: a scale, an angle or an index.
    segment : array_like, shape (d,), optional
        A label, number or text, for the piece that each column belongs to, such as a multipole
        or a tomographic pair. By default all columns form one segment.

    Attributes
    ----------
    coordinates : mapping
        Arrays with one value a column. ``bins[name]`` is blank where one is not stated, as ``x``
        itself may be while files are read.

        - ``x``, and ``edges`` of shape (d, 2).
        - ``segment``: the name that cuts and messages use. ``label`` is a file's own word for it,
          ``ell`` its multipole, and ``block`` its part of a joint vector.
        - ``column``: the name of a table's lone column of values, which is no segment.
        - ``statistic``, and that statistic's own, such as ``n_modes`` or ``triangles``.
    """

    # The value of the option `statistic`; its name in prose; the source of its covariance.
    statistic: ClassVar[str] = "generic"
    description: ClassVar[str] = "the statistic"
    citation: ClassVar[str] = ""
    # The position's symbol and its label on a figure, and the symbol of a multipole if it has any.
    position: ClassVar[str] = "x"
    x_label: ClassVar[str] = "x"
    symbol: ClassVar[str] = ""
    # +1 if models fail first at the high end of the scale, and −1 if at the low end.
    doubtful_end: ClassVar[int] = 1
    # How a file states it: a usual header; coordinates that only it has; patterns for the name of
    # its position and of one multipole, with ℓ as a group; the units of position and values.
    header: ClassVar[tuple[str, ...]] = ("x", "value")
    stated_by: ClassVar[tuple[str, ...]] = ()
    position_names: ClassVar[str] = "(?!)"
    multipole_names: ClassVar[str] = "(?!)"
    units: ClassVar[tuple[str, ...]] = ()

    def __init__(self, x: ArrayLike, segment: ArrayLike | None = None) -> None:
        x = arguments.numbers("x", x)
        given = np.zeros(x.size, dtype=int) if segment is None else segment
        self.coordinates: dict[str, NDArray[Any]] = {
            "x": x,
            "segment": arguments.labels("segment", given, x.size),
            "statistic": np.full(x.size, self.statistic),
        }

    def _state(self, **coordinates: ArrayLike | None) -> None:
        """Set coordinates on bins that are still being made."""
        for name, values in coordinates.items():
            if values is None:
                self.coordinates.pop(name, None)
            else:
                given = np.asarray(values)
                self.coordinates[name] = given if given.ndim else np.full(len(self), values)

    @staticmethod
    def of(coordinates: Mapping[str, NDArray[Any]]) -> "Bins":
        """Return the columns that have just these coordinates, unchecked. ``x`` is among them."""
        bins = Bins.__new__(Bins)
        bins.coordinates = dict(coordinates)
        return bins

    @staticmethod
    def blank(size: int) -> "Bins":
        """Return columns of which nothing is known."""
        return Bins.of({"x": np.full(size, np.nan)})

    @staticmethod
    def join(parts: Sequence["Bins"]) -> "Bins":
        """Return the columns of several vectors in turn."""
        shapes = {name: c.shape[1:] for part in parts for name, c in part.coordinates.items()}
        return Bins.of(
            {
                name: np.concatenate([part._filled(name, shape) for part in parts])
                for name, shape in shapes.items()
            }
        )

    def _filled(self, name: str, shape: tuple[int, ...] = ()) -> NDArray[Any]:
        if name in self.coordinates:
            return self.coordinates[name]
        return np.full((len(self), *shape), _BLANKS.get(name, np.nan))

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._filled(name)

    def __len__(self) -> int:
        return self.x.size

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self)} columns>"

    @property
    def x(self) -> Array:
        """Each column's position."""
        return self.coordinates["x"]

    @property
    def segment(self) -> NDArray[Any]:
        """Each column's label."""
        return self["segment"]

    @property
    def edges(self) -> Array | None:
        """The low and high edges, of shape (d, 2), if every column states a width."""
        edges = self.coordinates.get("edges")
        return edges if edges is not None and (np.diff(edges) > 0).all() else None

    def states(self, name: str) -> Flags:
        """Return, for each column, whether it has that coordinate."""
        if (values := self.coordinates.get(name)) is None or not values.size:
            return np.zeros(len(self), dtype=bool)
        if values.dtype.kind == "f":
            return ~np.isnan(values.reshape(len(self), -1)[:, 0])
        return values != _BLANKS.get(name)

    def _copy(self, coordinates: Mapping[str, NDArray[Any]]) -> Self:
        other = copy.copy(self)
        other.coordinates = dict(coordinates)
        vars(other).pop("segments", None)
        return other

    def having(self, **coordinates: ArrayLike | None) -> Self:
        """Return the bins with these coordinates. One value stands for all, and None removes."""
        other = self._copy(self.coordinates)
        other._state(**coordinates)
        return other

    def take(self, columns: IntArray | Flags) -> Self:
        """Return the bins of the given columns, in that order."""
        return self._copy({name: values[columns] for name, values in self.coordinates.items()})

    def groups(self, name: str) -> dict[str, IntArray]:
        """Return the columns for each value of a coordinate, in lower case, as they appear."""
        values, runs = self[name], defaultdict(list)
        bounds = [0, *(1 + np.flatnonzero(values[1:] != values[:-1])).tolist(), len(self)]
        for start, end in pairwise(bounds) if len(self) else ():
            runs[str(values[start]).lower()].append(np.arange(start, end))
        return {value: np.concatenate(columns) for value, columns in runs.items()}

    @cached_property
    def segments(self) -> dict[str, IntArray]:
        """The columns of each segment."""
        return self.groups("segment")

    @property
    def is_located(self) -> bool:
        """Whether any column states where it lies."""
        return bool(self.states("x").any() or self.states("triangles").any())

    @property
    def is_labelled(self) -> bool:
        """Whether the segments have names from a file, and not only an order."""
        return bool(self.states("label").any() or self.states("block").any())

    @property
    def scales(self) -> Array:
        """The least and the greatest scale in each column, of shape (2, d), on which cuts act."""
        scales = np.stack([self.x, self.x])
        sided = self.states("triangles") & ~np.isin(self["statistic"], ("", Bins.statistic))
        if sided.any():
            scales[:, sided] = np.sort(self["triangles"][sided])[:, [0, -1]].T
        return scales

    def within(self, low: Array | float, high: Array | float) -> Flags:
        """Return which columns a scale cut keeps. Each end is one number, or one a column."""
        least, greatest = self.scales
        return (least >= low) & (greatest <= high)

    def physical(self, mocks: Array) -> PhysicalFit:
        """Return the physical covariance, fitted to (n, d) mocks."""
        raise NoTargetError("this statistic has no physical covariance")

    @property
    def modelled(self) -> Flags:
        """Which columns belong to a statistic that has a `physical` covariance."""
        return np.full(len(self), type(self).physical is not Bins.physical)

    def _kind(self, column: int) -> "type[Bins]":
        kinds: list[type[Bins]] = [Bins, *Bins.__subclasses__()]
        name = self["statistic"][column]
        return next((kind for kind in kinds if kind.statistic == name), Bins)

    def segment_label(self, column: int) -> str:
        """Name a column's segment, for a figure's legend."""
        symbol, ell = self._kind(column).symbol, self["ell"][column]
        return f"{symbol}{ell}" if symbol and ell >= 0 else str(self.segment[column])

    def label(self, column: Any) -> str:
        """Name a column for a message."""
        kind, x, name = self._kind(column), self.x[column], self.segment_label(column)
        where = f"column {column}" if np.isnan(x) else f"{kind.position} = {x:.6g}"
        if self.states("triangles")[column]:
            where = f"k = ({', '.join(f'{side:.6g}' for side in self['triangles'][column])})"
        if not name:
            return where
        return f"segment {name}, {where}" if kind is Bins else f"{name} at {where}"
