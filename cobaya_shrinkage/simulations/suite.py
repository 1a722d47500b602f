"""A suite of simulations from arrays or files, checked for what no fit could make up for."""

import hashlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from cobaya_shrinkage.analysis.inputs import load_inputs
from cobaya_shrinkage.estimators.intake import real_array
from cobaya_shrinkage.estimators.method import Method
from cobaya_shrinkage.formats import disk, registry
from cobaya_shrinkage.formats.contents import counts
from cobaya_shrinkage.formats.names import meaning
from cobaya_shrinkage.measurement.loader import load
from cobaya_shrinkage.measurement.options import AnyFiles
from cobaya_shrinkage.models.protocol import Linearization
from cobaya_shrinkage.support.arrays import Array

_ARRAYS = ("simulations", "parameters", "parameter_names")
_UNUSED = ("ids", "skip")
_BINS = ("path", "data", "columns", "one_mock_per", "statistic", "x", "segment", "xmin", "xmax")


def are_steps(points: Array) -> bool:
    """Return whether each point differs from one in one parameter. A long line is a grid."""
    changes = np.sum(points != stats.mode(points).mode, axis=1)
    return changes.max() < 2 and (points.shape[1] > 1 or len(points) < 4)


def richest(rows: Any) -> int:
    """Return the point whose realisations stand in for mocks."""
    if len(rows[index := int(np.argmax([len(one) for one in rows]))]) < 6:
        raise ValueError("No point has the 6 realisations that a covariance needs. Give `mocks`.")
    return index


class Suite:
    """The first arguments of `SimulatedModel`, and the `plane` that calibrates the covariance."""

    def __init__(self, simulations: Any, parameters: Any, names: Any) -> None:
        self.names, p = [*map(str, names)], len({*names})
        self.points = points = real_array("parameters", parameters)
        self.rows = [real_array("simulations", rows) for rows in simulations]
        if points.shape != (len(self.rows), p) or p != len(names) or not np.isfinite(points).all():
            raise ValueError(
                f"There are simulations at {len(self.rows)} points, so the parameters need as many "
                f"rows, with a finite value for each of {self.names}. They have {points.shape}."
            )
        if len(points) <= p:
            raise ValueError(f"{len(points)} points are too few for {p} parameters. Add more.")
        for index, rows in enumerate(self.rows):
            if rows.ndim != 2 or not rows.size or rows.shape[1] != self.rows[0].shape[1]:
                raise ValueError(
                    f"The simulations at {self.label(index)} have the shape {rows.shape}. Every "
                    "point needs (realisations, bins), with the same bins, even if it has one."
                )
            for row in np.flatnonzero(~np.isfinite(rows).all(axis=1)):
                raise ValueError(
                    f"Realisation {row + 1} at {self.label(index)} holds a NaN or an infinity. "
                    "Mend that simulation, leave it out, or cut the bin."
                )
        self.low, self.high = points.min(axis=0), points.max(axis=0)
        for k in np.flatnonzero(self.high - self.low <= 1e-12 * np.abs(self.high)):
            raise ValueError(f"`{self.names[k]}` never varies in the simulations. Leave it out.")
        _, spreads, axes = np.linalg.svd(unit := stats.zscore(points), full_matrices=False)
        if spreads[-1] < 1e-3 * spreads[0]:
            tied = "` and `".join(np.array(self.names)[np.abs(axes[-1]) > 0.03])
            raise ValueError(
                f"`{tied}` vary only together in the simulations, so their effects cannot be told "
                "apart. Leave one out, or simulate a point off that relation."
            )
        means = np.array([rows.mean(axis=0) for rows in self.rows])
        slopes = np.linalg.lstsq(unit, means - means.mean(axis=0))[0]
        self.plane = Linearization(means.mean(axis=0), slopes[:0], slopes)

    def label(self, index: int) -> str:
        """Name a point for a message."""
        values = zip(self.names, self.points[index], strict=True)
        return f"point {index + 1} ({', '.join(f'{name} = {x:g}' for name, x in values)})"

    def refuse_broken(self, index: int, white: Array, surprise: float) -> None:
        """Stop at a whitened realisation far from its fellows, or at a point far from the fit."""
        squares, d = np.sum((white - np.median(white, axis=0)) ** 2, axis=1), white.shape[1]
        # Noise may vary over the points, but two realisations cannot show that theirs does.
        squares /= max(np.median(squares) / d, 1) if len(white) > 2 else 1
        if (worst := max(squares.max(), surprise)) > 10 * d + 100:
            which = f"Realisation {squares.argmax() + 1}" if worst > surprise else "The simulation"
            raise ValueError(
                f"{which} at {self.label(index)} lies {worst**0.5:.0f}σ from the others, and looks "
                "broken. Mend it or leave it out; if it is sound, set `allow: [outliers]`."
            )


def _numbers_rows(column: Array) -> bool:
    return len(column) > 2 and (counts(column) or counts(column, 1))


def _read_design(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arrays in the suite's file. A table's `simulations` are the names of files."""
    file = disk.find_one(str(options["simulations"]), Path(options["path"] or "").expanduser())
    with disk.reading(file.path):
        # A column of numbers or seeds is no parameter.
        named = {k: v for k, v in registry.read(file).named.items() if meaning(k) not in _UNUSED}
        if len(named) > 1 and np.asarray(named.get("files")).dtype.kind == "U":
            for name in (name for name in named if len(named) > 2 and _numbers_rows(named[name])):
                raise ValueError(f"its column `{name}` numbers the rows. Name it `id`.")
            table = named.pop("files").tolist(), np.column_stack([*named.values()]), [*named]
            return dict(zip(_ARRAYS, table, strict=True))
        if named.keys() >= {*_ARRAYS} and [named[key].ndim for key in _ARRAYS] == [3, 2, 1]:
            return named
        raise ValueError(
            "it must hold the arrays `simulations` (points, realisations, bins), `parameters` and "
            "`parameter_names`, or be a table with a column for each parameter and one of `files`."
        )


def default_priors(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return Cobaya's `params` for the simulated range. Steps around a point span none."""
    design, suffix = _read_design(options), options["param_suffix"] or ""
    points, names = design["parameters"], design["parameter_names"]
    ends = zip(names, points.min(axis=0).tolist(), points.max(axis=0).tolist(), strict=False)
    return {
        f"{name}{suffix}": {"prior": {"min": low, "max": high}, "proposal": (high - low) / 40}
        for name, low, high in (() if are_steps(points) else ends)
    }


def _from_files(sources: list[str], options: Mapping[str, Any]) -> list[Any]:
    """Return each point's realisations, with the numbers that most points have first."""
    given = {key: options[key] for key in (*_BINS, "mask")}
    given["mocks"] = None if options["data"] is not None else options["mocks"] or sources[0]
    # A set of `models` is read as mocks are, and may be a single vector.
    try:
        sets: list[Any] = [load(AnyFiles(models=source, **given), True) for source in sources]
    except ValueError as error:
        raise ValueError(str(error).replace("`models`", "`files`, which start at `path`")) from None
    spread = Counter(number for one in sets for number in one.model_ids)
    return [s.models[np.lexsort([s.model_ids, [-spread[n] for n in s.model_ids]])] for s in sets]


def load_suite(given: Mapping[str, Any], files: type) -> Any:
    """Return what `load_inputs` does, with the `suite`. It stands in for any missing mocks."""
    design, options, method, notes = _read_design(given), dict(given), Method.of(given), []
    are_files = isinstance(sources := design["simulations"], list)
    with disk.reading(f"the simulations {given['simulations']}"):
        rows = _from_files(sources, options) if are_files else sources
        if options["mocks"] is None and options["covariance"] is None:
            options["mocks"] = sources[index := richest(rows)]
            options |= {} if are_files else {"one_mock_per": "row"}
            notes.append(f"The mocks are the simulations at point {index + 1}.")
    stated = {k: design[k].tolist() for k in ("x", "segment") if k in design and options[k] is None}
    found, export = load_inputs(options | stated, method, files)
    with disk.reading(f"the simulations {given['simulations']}"):
        if not are_files:
            moved = "x" in stated and any("replaces the positions" in line for line in found.notes)
            if moved or sources.shape[-1] != len(found.full_bins or ()):
                raise ValueError("they must have the data's bins, in the same order and uncut.")
            rows = sources[..., found.columns]
        suite = Suite(rows, design["parameters"], design["parameter_names"])
    notes.append(f"The parameters of the simulations are {', '.join(suite.names)}.")
    content = b"".join(map(np.ndarray.tobytes, (np.array(suite.names), suite.points, *suite.rows)))
    hashes = {**found.hashes, "simulations": hashlib.sha256(content).hexdigest()}
    return replace(found, suite=suite, hashes=hashes, notes=(*found.notes, *notes)), export
