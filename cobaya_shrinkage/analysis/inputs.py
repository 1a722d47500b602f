"""From file options to a measurement, setting aside an export that stands in for the mocks."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from cobaya_shrinkage.analysis.record import Record, is_record, read_record
from cobaya_shrinkage.estimators import migration
from cobaya_shrinkage.estimators.method import Method
from cobaya_shrinkage.measurement.measurement import Measurement
from cobaya_shrinkage.measurement.options import MOCK_SELECTION
from cobaya_shrinkage.statistics import Bins
from cobaya_shrinkage.support.arrays import IntArray


def _export(options: Mapping[str, Any]) -> tuple[Record, str] | None:
    """Return the export that `covariance` names and its hash, if it names one."""
    if not isinstance(options["covariance"], str | Path):
        return None
    path = Path(str(options["path"] or "")).expanduser() / Path(options["covariance"]).expanduser()
    if not is_record(path):
        return None
    record = read_record(path)
    refused = [key for key in ("mocks", "approximate_mocks") if options[key] is not None]
    refused += [key for key in MOCK_SELECTION if options[key]]
    if options["covariance_n_mocks"] not in (None, record.estimate.n_mocks):
        refused.append("covariance_n_mocks")
    if refused:
        raise ValueError(
            f"The export {path} is a finished estimate that carries its own mock count "
            f"({record.estimate.n_mocks:g}), so `{refused[0]}` cannot apply. Remove that line."
        )
    return record, hashlib.sha256(path.read_bytes()).hexdigest()


def load_inputs(
    options: Mapping[str, Any], method: Method, files: type, load: Callable[..., Measurement]
) -> tuple[Measurement, Record | None]:
    """Return the measurement that `load` reads from the `files` options, and any export.

    The measurement's hashes also cover the export, and the target where it is a name.
    """
    chosen = {field.name: options.get(field.name) for field in fields(files)}
    chosen["target"] = method.target_file
    method.check_selection({key: chosen[key] for key in MOCK_SELECTION})
    record, hashes = None, {}
    if export := _export(chosen):
        record, hashes["covariance"] = export
        chosen |= dict.fromkeys(("covariance", "covariance_n_mocks", "target"))
    if method.target and not method.target_file:
        hashes["target"] = method.target
    measurement = load(files(**chosen), record is not None)
    measurement = replace(measurement, hashes={**measurement.hashes, **hashes})
    if record is None or (kept := measurement.columns) is None or measurement.full_bins is None:
        return measurement, record

    def untyped() -> tuple[Bins, IntArray]:
        uncut = {"statistic": "generic", "xmin": None, "xmax": None, "mask": kept}
        plain = load(files(**chosen | uncut), True)
        return plain.full_bins or plain.bins, kept

    if (found := migration.relabelled_places(record.bins, record.options, untyped)) is not None:
        record = replace(record.on_bins(record.bins.take(found), ""), bins=measurement.bins)
    return measurement, record
