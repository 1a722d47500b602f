"""The steps that every statistic shares: read the files, cut the bins, and match the rest."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cobaya_shrinkage.measurement import bare, covariances
from cobaya_shrinkage.measurement.cuts import inside, mask_of
from cobaya_shrinkage.measurement.grid import Grid
from cobaya_shrinkage.measurement.inputs import Inputs, about, of_part, parts_of
from cobaya_shrinkage.measurement.measurement import Measurement
from cobaya_shrinkage.measurement.mocks import (
    gather,
    offset_warnings,
    refuse_data_among,
    source_name,
)
from cobaya_shrinkage.readers import limits
from cobaya_shrinkage.readers.axis import Axis
from cobaya_shrinkage.readers.contents import Described, Matrix, Vectors
from cobaya_shrinkage.readers.files import reading
from cobaya_shrinkage.readers.names import meaning
from cobaya_shrinkage.statistics import Bins
from cobaya_shrinkage.support.arrays import Array

_SETS = {"mocks": "mock_ids", "approximate_mocks": "approximate_ids"}


@dataclass(frozen=True, eq=False)
class Loaded:
    """What the files hold, before anything is matched or cut.

    Attributes
    ----------
    name : str
        The data's files, for messages.
    data : mapping
        For each part of the vector, or under the empty name.
    sets : mapping
        The same, under ``mocks`` and ``approximate_mocks``.
    matrices : mapping
        Under ``covariance``, ``window`` and ``target``: the file's name and its matrix.
    """

    name: str
    data: Mapping[str, Vectors]
    sets: Mapping[str, Mapping[str, Vectors]]
    matrices: Mapping[str, tuple[str, Matrix]]

    @property
    def reading(self) -> str:
        """How the columns of the data's tables were read, to end a refusal over sizes."""
        readings = "; ".join(part.reading for part in self.data.values() if part.reading)
        return readings and f" The data were read as: {readings}. If that is wrong, set `columns`."

    @contextmanager
    def naming(self, inputs: Inputs, part: str) -> Iterator[None]:
        """Name the data's file, or that of one part, in any error."""
        with about(inputs.main), reading(parts_of(inputs.files.data).get(part, self.name)):
            yield

    def vector(self, inputs: Inputs, name: str, x: Array | None) -> tuple[Axis, Array]:
        """Return one part of the data, on its own bins or else on those of a file of its length."""
        data = self.data[name]
        axis = data.axis or Axis.blank(data.values.size)
        mocks = of_part(self.sets.get("mocks", {}), name)
        others = [mocks.axis] if mocks else []
        others += [] if name else [matrix.rows for _, matrix in self.matrices.values()]
        for other in () if axis.is_located else others:
            if other is not None and len(other) == len(axis) and other.is_located:
                # Labels of the data's own stay, so the other file must list its segments alike.
                alike = [*map(len, other.segments.values())] == [*map(len, axis.segments.values())]
                if data.axis is None or alike:
                    own = {k: v for k, v in axis.coordinates.items() if axis.states(k).any()}
                    axis = other.having(**own)
                    break
        x = axis.x if x is None and axis.states("x").all() else x
        with self.naming(inputs, name):
            values = bare.data_vector(data, x, inputs.said(name).statistic)
        return axis.having(**data.facts), values


def carried(inputs: Inputs) -> Mapping[str, Matrix | None]:
    """Return the matrices inside the data's file. None stands for one not yet read."""
    if not isinstance(inputs.files.data, str):
        return {}
    contents = inputs.peek(inputs.files.data)
    if isinstance(contents, Described):
        return contents.matrices
    holds = not contents.table and "covariance" in map(meaning, contents.named)
    return {"covariance": None} if holds else {}


def read_files(inputs: Inputs, exported: bool, for_model: bool = True) -> Loaded:
    """Read the files. The data's own covariance and window stand in where none is given."""
    files, sources = inputs.files, parts_of(inputs.files.data)
    if for_model and not sources:
        raise ValueError("`data` is not set. Give the file that holds the measurement.")
    data = {name: inputs.data(name, source) for name, source in sources.items()}
    sets: dict[str, dict[str, Vectors]] = {}
    for option in _SETS:
        for name, source in parts_of(getattr(files, option)).items():
            own = [part] if (part := of_part(data, name)) else data.values()
            size = sum(part.values.size for part in own)
            sets.setdefault(option, {})[name] = inputs.mocks(option, name, source, size)
    named = sources or parts_of(files.mocks or files.covariance)
    name = ", ".join(map(source_name, named.values()))
    read = [*data.values(), *(part for parts in sets.values() for part in parts.values())]
    if files.columns and not inputs.presumed and not any(part.renamed for part in read):
        raise ValueError(
            f"`columns` fits none of the files ({name}): it must name each column of a table, or "
            "columns that a file has. Correct or remove it."
        )
    names: dict[str, Any] = {key: getattr(files, key) for key in ("covariance", "window", "target")}
    wanted = {"covariance": not (files.mocks or exported), "window": for_model}
    for key in carried(inputs):
        if names[key] is None:
            names[key] = files.data if wanted[key] else None
        elif names[key] != files.data:
            inputs.note(key, f"the {key} in {name} is set aside, with any systematics it holds")
    if files.covariance_n_mocks is not None and names["covariance"] is None:
        raise ValueError("`covariance_n_mocks` is set, but there is no `covariance` file for it.")
    matrices = {key: (file, inputs.matrix(key, file)) for key, file in names.items() if file}
    return Loaded(name, data, sets, matrices)


def cut(inputs: Inputs, grid: Grid, lower: str, upper: str) -> Grid:
    """Apply the mask, check what is left, and log what each cut removed.

    `lower` and `upper` are the options of the scale cuts.
    """
    whole, ranges = grid.whole, grid.ranges
    in_use = np.zeros(len(whole), dtype=bool)
    in_use[np.concatenate([whole.segments[segment] for segment in ranges])] = True
    above = inside(whole, {segment: (low, math.inf) for segment, (low, _) in ranges.items()})
    stages = {"`ells`": in_use, f"`{lower}`": above, f"`{upper}`": grid.in_range}
    stages["having no modes"] = grid.within_cuts
    if (mask := inputs.array("mask")) is not None:
        everything = np.ones(len(whole), dtype=bool)
        grid = replace(grid, mask=mask_of(mask, [everything, in_use, grid.within_cuts]))
    if not grid.kept.size:
        scales = whole["triangles"] if whole.states("triangles").all() else whole.x
        raise ValueError(
            f"No bin is left: the data {grid.name} run from {np.nanmin(scales):.4g} to "
            f"{np.nanmax(scales):.4g}. Widen `{lower}` and `{upper}`"
            f"{'' if mask is None else ' or `mask`'}."
        )
    limits.check_bins(grid.kept.size)
    left = [len(whole), *(int(kept.sum()) for kept in stages.values()), grid.kept.size]
    causes = zip([*stages, "`mask`"], -np.diff(left), strict=True)
    if removed := ", ".join(f"{cause} removes {count}" for cause, count in causes if count):
        inputs.notes.append(f"The cuts keep {grid.kept.size} of {len(whole)} bins: {removed}.")
    return grid


def measure(inputs: Inputs, loaded: Loaded, grid: Grid, raw: Array, bins: Bins) -> Measurement:
    """Bring the data (`raw`, on `grid.raw`), the mocks and the covariances to the kept bins."""
    has_data, data = inputs.files.data is not None, grid.from_level(1)(raw)
    for place in np.flatnonzero(~np.isfinite(data)):
        raise ValueError(
            f"`data`: {grid.name} has {data[place]} (NaN or infinite) for "
            f"{grid.bins.label(place)}. Correct it, or cut that bin."
        )
    found: dict[str, Any] = {"columns": grid.bins["place"] if grid.factor == 1 else None}
    for option, parts in loaded.sets.items():
        mocks = gather(inputs, option, parts, grid, data if has_data else None)
        found |= {option: mocks.values, _SETS[option]: mocks.ids}
        if has_data:
            refuse_data_among(mocks, data, grid.name)
    if "mocks" in found and has_data:
        inputs.warnings += offset_warnings(found["mocks"], data, grid.bins)
        if own := carried(inputs).get("covariance"):
            note = covariances.replacement(inputs, grid.name, own, grid, found["mocks"])
            inputs.note("mocks", note)
    elif "mocks" in found:
        data = found["mocks"].mean(axis=0)
    if "covariance" in loaded.matrices:
        name, matrix = loaded.matrices["covariance"]
        found["covariance_n_mocks"] = covariances.mock_count(inputs, matrix, name)
    for option in sorted(loaded.matrices.keys() - {"window"}):
        found[option] = covariances.on_bins(inputs, option, *loaded.matrices[option], grid)
    for name in inputs.files.covariance_add or ():
        matrix = inputs.matrix("covariance_add", name)
        added = covariances.on_bins(inputs, "covariance_add", name, matrix, grid)
        found["added"] = found.get("added", 0) + added
    notes, warnings = (tuple(dict.fromkeys(lines)) for lines in (inputs.notes, inputs.warnings))
    found |= {"hashes": inputs.hashes, "reading": loaded.reading, "places": grid.kept}
    return Measurement(data, bins, **found, notes=notes, warnings=warnings)
