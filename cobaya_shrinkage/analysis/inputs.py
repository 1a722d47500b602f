"""From file options to a measurement, setting aside an export that stands in for the mocks."""

import hashlib
from collections.abc import Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from cobaya_shrinkage.estimators import migration
from cobaya_shrinkage.estimators.method import Method
from cobaya_shrinkage.estimators.result import Estimate
from cobaya_shrinkage.estimators.stored import is_stored
from cobaya_shrinkage.estimators.stored_bins import places
from cobaya_shrinkage.measurement import whole
from cobaya_shrinkage.measurement.loader import load
from cobaya_shrinkage.measurement.measurement import Measurement
from cobaya_shrinkage.measurement.opening import Inputs
from cobaya_shrinkage.measurement.options import MOCK_SELECTION, Files
from cobaya_shrinkage.statistics import Bins
from cobaya_shrinkage.support.arrays import IntArray


def _export(options: Mapping[str, Any]) -> tuple[Estimate, str] | None:
    """Return the export that `covariance` names and its hash, if it names one."""
    if not isinstance(options["covariance"], str | Path):
        return None
    path = Path(str(options["path"] or "")).expanduser() / Path(options["covariance"]).expanduser()
    if not is_stored(path):
        return None
    export = Estimate.load(path)
    refused = [key for key in ("mocks", "approximate_mocks") if options[key] is not None]
    refused += [key for key in MOCK_SELECTION if options[key]]
    if options["covariance_n_mocks"] not in (None, export.n_mocks):
        refused.append("covariance_n_mocks")
    if refused:
        raise ValueError(
            f"The export {path} is a finished estimate that carries its own mock count "
            f"({export.n_mocks:g}), so `{refused[0]}` cannot apply. Remove that line."
        )
    return export, hashlib.sha256(path.read_bytes()).hexdigest()


def export_on_bins(
    export: Estimate, bins: Bins, name: str, columns: IntArray | None = None
) -> Estimate:
    """Return the export `name` on `bins`, which may be fewer, and are its `columns` if given."""
    if export.bins is None and len(bins) != export.n_bins:
        raise ValueError(
            f"The estimate {name} has {export.n_bins} columns and does not state their bins, but "
            f"the cuts keep {len(bins)}. Use the same cuts, or estimate it with `bins`."
        )
    if columns is None:
        columns = np.arange(len(bins)) if export.bins is None else places(export.bins, bins)
    if (columns < 0).any():
        raise ValueError(
            f"The export {name} has no single column for the data's bin "
            f"{bins.label(int(np.argmin(columns)))}. Use the cuts that it was made with, or "
            "narrower ones, or make it again for these data."
        )
    block = np.ix_(columns, columns)
    added = None if export.added is None else export.added[block]
    return replace(export, covariance=export.covariance[block], bins=bins, added=added)


def _n_segments(files: Files) -> int:
    """Return how many segments the whole vector has, with no other file matched to it yet."""
    inputs = Inputs(replace(files, mask=None, window=False, covariance_n_mocks=None))
    inputs.read(exported=True)
    return len(whole.select(inputs)[0].raw.segments)


def load_inputs(
    options: Mapping[str, Any], method: Method, files: type
) -> tuple[Measurement, Estimate | None]:
    """Return the measurement in the `files` options, and any export on it.

    The measurement's hashes also cover the export, and the target where it is a name.
    """
    chosen: dict[str, Any] = {field.name: options.get(field.name) for field in fields(files)}
    chosen["target"] = method.target_file
    chosen |= {k: chosen[k].tolist() for k in MOCK_SELECTION if isinstance(chosen[k], np.ndarray)}
    method.check_selection({key: chosen[key] for key in MOCK_SELECTION})
    export, hashes = None, {}
    if found := _export(chosen):
        export, hashes["covariance"] = found
        chosen |= dict.fromkeys(("covariance", "covariance_n_mocks", "target"))
    if method.target and not method.target_file:
        hashes["target"] = method.target
    exported = export.origin["options"] if export else {}
    chosen |= migration.explicit_cuts(options, exported, lambda: _n_segments(files(**chosen)))
    measurement = load(files(**chosen), export is not None)
    measurement = replace(measurement, hashes={**measurement.hashes, **hashes})
    if export is None:
        return measurement, None
    columns, kept = None, measurement.columns

    def untyped() -> Bins:
        uncut = {"statistic": "generic", "xmin": None, "xmax": None, "mask": kept}
        plain = load(files(**chosen | uncut), True)
        return plain.full_bins or plain.bins

    if export.bins is not None and kept is not None and "statistic" in chosen:
        columns = migration.relabelled_places(export.bins, exported, untyped, kept)
    return measurement, export_on_bins(export, measurement.bins, options["covariance"], columns)
