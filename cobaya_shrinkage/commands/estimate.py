"""`cobaya-shrinkage estimate`: mocks in and a matrix out, with no YAML, model or Cobaya."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from cobaya_shrinkage.analysis.analysis import analyse
from cobaya_shrinkage.analysis.inputs import load_inputs
from cobaya_shrinkage.commands.delivery import Delivery, Report
from cobaya_shrinkage.commands.outputs import claim, spare_inputs
from cobaya_shrinkage.estimators import intake
from cobaya_shrinkage.estimators.method import Method
from cobaya_shrinkage.formats.matrices import plain_numbers
from cobaya_shrinkage.measurement import AnyFiles, Measurement
from cobaya_shrinkage.measurement.opening import Inputs
from cobaya_shrinkage.measurement.options import READ_OPTIONS
from cobaya_shrinkage.models.protocol import Linearization
from cobaya_shrinkage.support.arrays import Array


def _directions(name: str, folder: str | None, measurement: Measurement) -> Array:
    """Return the model's derivatives as rows, from a table on the kept bins or on all."""
    with Inputs(AnyFiles(path=folder)).open("directions", name) as contents:
        if contents.kind:
            raise ValueError("it must be a table of numbers, as text or .npy.")
        table, _ = plain_numbers(contents)
    d, whole, columns = len(measurement.data), measurement.full_bins, measurement.columns
    if d not in table.shape and whole and columns is not None and len(whole) in table.shape:
        table = intake.rows_of("directions", table, len(whole))[:, columns]
    return intake.finite_rows("directions", table, d)


def estimate_files(
    output: Path, matrix: str | None, force: bool, directions: str | None, **options: Any
) -> Report:
    """Estimate the covariance that the YAML's `options` describe, and write it."""
    delivery = Delivery(output, matrix)
    method = Method(
        **{key.name: options[key.name] for key in fields(Method) if key.name in options}
    )
    options = dict.fromkeys(READ_OPTIONS) | options | {"directions": directions}
    if (matrix or delivery.is_data_file) and {"likelihood_form", "n_parameters"} & set(options):
        raise ValueError(
            "This output is for a plain Gaussian, so `likelihood_form` and `n_parameters` cannot "
            "apply. Leave them out, or write the whole estimate as .npz."
        )
    if delivery.is_data_file:
        delivery.source(options)
    spare_inputs(output, options)
    claim([output], force)
    measurement, _ = load_inputs(options, method, AnyFiles)
    assert measurement.mocks is not None
    rows = np.empty((0, len(measurement.data)))
    if directions is not None:
        rows = _directions(directions, options["path"], measurement)
    around = Linearization(measurement.mocks.mean(axis=0), rows[:0], rows)
    analysis = analyse(measurement, method, around)
    record = analysis.record(None, options)
    warnings = [*measurement.warnings, *analysis.warnings, *delivery.write(record, measurement)]
    return Report([output], [*measurement.notes, *delivery.describe(analysis, record)], warnings)
