"""The option `simulations`: a suite from its files, on the bins that the data keep."""

import hashlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cobaya_shrinkage.analysis.inputs import load_inputs
from cobaya_shrinkage.estimators.method import Method
from cobaya_shrinkage.formats import disk, registry
from cobaya_shrinkage.measurement import AnyFiles, load
from cobaya_shrinkage.simulations.suite import Suite, are_steps, richest

_ARRAYS = ("simulations", "parameters", "parameter_names")
_BINS = ("path", "data", "columns", "one_mock_per", "statistic", "x", "segment", "xmin", "xmax")


def _read_design(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arrays in the suite's file. A table's `simulations` are the names of files."""
    file = disk.find_one(str(options["simulations"]), Path(options["path"] or "").expanduser())
    with disk.reading(file.path):
        named = dict(registry.read(file).named)
        if len(named) > 1 and np.asarray(named.get("files")).dtype.kind == "U":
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
    sets: list[Any] = [load(AnyFiles(models=source, **given), True) for source in sources]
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
    content = b"".join(map(np.ndarray.tobytes, (np.array(suite.names), suite.points, *suite.rows)))
    hashes = {**found.hashes, "simulations": hashlib.sha256(content).hexdigest()}
    return replace(found, suite=suite, hashes=hashes, notes=(*found.notes, *notes)), export
