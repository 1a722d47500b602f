"""`cobaya-shrinkage estimate`: mocks in and a matrix out, with no YAML, model or Cobaya."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cobaya_shrinkage.analysis.analysis import analyse
from cobaya_shrinkage.analysis.inputs import load_inputs
from cobaya_shrinkage.commands.delivery import Delivery, Report
from cobaya_shrinkage.commands.outputs import claim, figure_path
from cobaya_shrinkage.estimators import intake
from cobaya_shrinkage.estimators.method import Method
from cobaya_shrinkage.formats.matrices import plain_numbers
from cobaya_shrinkage.measurement.measurement import Measurement
from cobaya_shrinkage.measurement.opening import Inputs
from cobaya_shrinkage.measurement.options import READ_OPTIONS, AnyFiles
from cobaya_shrinkage.models.protocol import Linearization
from cobaya_shrinkage.support.arrays import Array
from cobaya_shrinkage.support.files import write_whole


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


def read_files(options: Mapping[str, Any]) -> tuple[Measurement, Method, Linearization]:
    """Return what `analyse` takes, from the YAML's `options` and any file of `directions`."""
    method = Method.of(options)
    measurement, _ = load_inputs(dict.fromkeys(READ_OPTIONS) | dict(options), method, AnyFiles)
    assert measurement.mocks is not None
    rows = np.empty((0, len(measurement.data)))
    if options["directions"] is not None:
        rows = _directions(options["directions"], options.get("path"), measurement)
    return measurement, method, Linearization(measurement.mocks.mean(axis=0), rows[:0], rows)


def estimate_files(
    output: Path, matrix: str | None, plot: Path | None, force: bool, **options: Any
) -> Report:
    """Estimate the covariance that the YAML's `options` describe, and write it."""
    delivery, options = Delivery(output, matrix), dict.fromkeys(READ_OPTIONS) | options
    if delivery.matrix and {"likelihood_form", "n_parameters"} & set(options):
        raise ValueError(
            "This output is for a plain Gaussian, so `likelihood_form` and `n_parameters` cannot "
            "apply. Leave them out, or write the whole estimate as .npz."
        )
    paths = [output] if plot is None else [output, figure_path(plot)]
    claim(paths, force, options)
    measurement, method, linearization = read_files(options)
    if delivery.is_data_file:
        delivery.source(measurement)  # It is refused before the estimate, which may be slow.
    analysis = analyse(measurement, method, linearization)
    report = Report(paths, warnings=[*analysis.measurement.warnings, *analysis.warnings])
    delivery.write(analysis, analysis.record(None, options), report)
    if plot is not None:
        figure = analysis.estimate.plot(analysis.measurement.target)
        write_whole(plot, partial(figure.savefig, format=plot.suffix[1:].lower(), dpi=130))
    return report
