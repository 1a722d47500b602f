"""`cobaya-shrinkage forecast`: the errors that a suite of simulations promises."""

from typing import Any

from cobaya_shrinkage.analysis.analysis import analyse
from cobaya_shrinkage.estimators.method import Method
from cobaya_shrinkage.measurement.options import READ_OPTIONS, AnyFiles
from cobaya_shrinkage.simulations.model import model_of
from cobaya_shrinkage.simulations.suite import load_suite


def forecast_files(at: dict[str, float], **options: Any) -> str:
    """Return the forecast for the suite and the mocks that the YAML's `options` describe."""
    found = load_suite(dict.fromkeys(READ_OPTIONS) | options, AnyFiles)[0]
    analysis = analyse(found, Method.of(options), found.suite.plane)
    model, lines = model_of(analysis), (*found.notes, *found.warnings, *analysis.warnings)
    return "\n".join([*lines, *analysis.describe(None), str(model), "", str(model.forecast(at))])
