"""The likelihood of any summary statistic."""

import inspect
from typing import Any

import numpy as np

from cobaya_shrinkage.likelihoods.base import ShrinkageLikelihood
from cobaya_shrinkage.likelihoods.supplied import SuppliedModel, TheoryResult
from cobaya_shrinkage.measurement.options import VectorFiles
from cobaya_shrinkage.models.protocol import Model
from cobaya_shrinkage.statistics import Bins
from cobaya_shrinkage.support import validation


class DataVector(ShrinkageLikelihood):
    """Any summary statistic, with a covariance from few mocks and a model of your own.

    The model is the result of a Cobaya theory, named by `model`. A subclass may define
    `model_vector(self, **params)` instead. Either gives the whole vector before the cuts, or a
    pair of that and a dictionary of linear templates to marginalise.
    """

    _files = VectorFiles

    @property
    def full_bins(self) -> Bins:
        """The `x` and `segment` of each entry of the whole vector, for use in `model_vector`."""
        assert self.measurement.full_bins is not None
        return self.measurement.full_bins

    def _make_model(self) -> Model:
        if (self.model is None) != hasattr(self, "model_vector"):
            raise ValueError(
                "A `DataVector` needs exactly one model: either `model`, the name of a result of "
                "one of your Cobaya theories, or a subclass that defines `model_vector`."
            )
        mixing = self.measurement.mixing
        selection = np.asarray(self.measurement.columns if mixing is None else mixing)
        size = len(self.full_bins) if mixing is None else mixing.shape[1]
        shape, reading = (size,), self.measurement.reading
        if self.model is None:
            return SuppliedModel(self.model_vector, "`model_vector`", shape, selection, reading)
        result = TheoryResult(self, validation.text("model", self.model), {})
        return SuppliedModel(result, f"The theory's `{self.model}`", shape, selection, reading)

    def get_requirements(self) -> Any:
        """Ask for the theory's result."""
        return super().get_requirements() if self.model is None else {self.model: None}

    def _arguments(self) -> list[inspect.Parameter]:
        return [] if self.model else list(inspect.signature(self.model_vector).parameters.values())

    def get_can_support_params(self) -> list[str]:
        """Take the parameters that `model_vector` names."""
        return [item.name for item in self._arguments() if item.kind is not item.VAR_KEYWORD]

    def get_allow_agnostic(self) -> bool:
        """Take all unclaimed parameters, if `model_vector` takes any."""
        return any(item.kind is item.VAR_KEYWORD for item in self._arguments())
