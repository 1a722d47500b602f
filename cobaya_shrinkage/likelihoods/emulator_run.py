"""A Cobaya run as the emulator's training sees it."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from cobaya.model import Model

from cobaya_shrinkage.emulator.region import edges
from cobaya_shrinkage.emulator.sampling import explore
from cobaya_shrinkage.emulator.surrogate import Prediction, Problem
from cobaya_shrinkage.emulator.training import Predictor
from cobaya_shrinkage.likelihoods import internals, points
from cobaya_shrinkage.likelihoods.exact_steps import ExactCode, Step
from cobaya_shrinkage.support.arrays import Array

_CLOUD = 400


def forget(model: Model) -> None:
    """Have every component drop the results that earlier predictors gave it."""
    for component in model.components:
        component.set_cache_size(3)


class CobayaHost:
    """The `Host` of a model whose likelihoods have all started.

    Parameters
    ----------
    model : Model
    code : ExactCode
    compute : callable
        From rows of inputs to their exact steps.
    use : callable
        Has the model's emulator answer with a given predictor.
    """

    def __init__(
        self,
        model: Model,
        code: ExactCode,
        compute: Callable[[Array], list[Step | None]],
        use: Callable[[Predictor], None],
    ) -> None:
        self._model, self._code, self._compute, self._use = model, code, compute, use
        self._chain = internals.reweighted_samples()
        self.steps = {tuple(step["inputs"]): code.prediction(step) for step in code.stored_steps()}
        self.n_computed = 0
        covariances = {name: model.likelihood[name].estimate.covariance for name in code.requests}
        positive = self._positive()
        self.problem = Problem(
            positive,
            edges(code.varying, positive, code.fixed),
            {name: wish.galaxies.orders for name, wish in code.requests.items()},
            {name: np.sqrt(np.diag(covariance)) for name, covariance in covariances.items()},
            code.keys,
        )

    def _positive(self) -> Array:
        """Return which inputs the priors keep well above zero."""
        ends = np.transpose([pdf.ppf([1e-9, 1 - 1e-9]) for pdf in self._model.prior.pdf])
        with np.errstate(all="ignore"):
            inputs = self.inputs(
                np.where(np.random.default_rng(0).random((64, ends.shape[1])) < 0.5, *ends)
            )
        return inputs.min(axis=0) > 1e-5 * inputs.max(axis=0).clip(0)

    def start(self, rng: np.random.Generator) -> Array:
        """Return points around the centre of `ref`, or those of the chain that `post` reweights."""
        described = points.sampled_parameters(self._model)
        if self._chain is not None:
            parts = self._chain[1]
            weights = np.concatenate([part["weight"].to_numpy(float) for part in parts])
            rows = np.concatenate([part[[*described]].to_numpy(float) for part in parts])
            return rng.choice(rows, 5 * _CLOUD, p=weights / weights.sum())
        columns = []
        for line in described.values():
            width = line.width if line.gaussian else line.width / 4
            if line.low > 0:
                width = min(width, line.start / 10)
            draws = rng.normal(line.start, width, 100 * _CLOUD)
            columns.append(draws[(line.low < draws) & (draws < line.high)][: 5 * _CLOUD])
        cloud = np.array([point for point in np.transpose(columns) if self.allowed(point)])
        if len(cloud) < _CLOUD / 4:
            raise ValueError(
                "The priors exclude nearly all points around the parameters' `ref`, where the "
                "emulator starts. Give a `ref` well inside them."
            )
        return cloud

    def posterior(self, predictor: Predictor, cloud: Array, rng: np.random.Generator) -> Array:
        """Return samples of the posterior. Under `post`, only the chain's own points matter."""
        if self._chain is not None:
            return cloud
        return explore(partial(self.log_posterior, predictor), cloud, rng)

    def allowed(self, point: Array) -> bool:
        """Return whether the priors allow a point."""
        return bool(self._model.prior.logp(point) > -math.inf)

    def inputs(self, points: Array) -> Array:
        """Return the varying inputs of the Boltzmann code at each point."""
        everything = map(self._model.parameterization.to_input, points)
        return np.array([[values[name] for name in self._code.varying] for values in everything])

    def log_posterior(self, predictor: Predictor, point: Array) -> float:
        """Return the log-posterior under `predictor`."""
        self._use(predictor)
        found = self._model.logposterior(point, return_derived=False, cached=False, _no_check=True)
        if math.isnan(found.logpost) and self._chain is not None:
            # `post` gives the chain's derived parameters to its likelihoods only later.
            return float(np.nansum(found.loglikes))
        return found.logpost

    def exact(self, inputs: Array) -> list[Prediction | None]:
        """Return the exact predictions, of which only the new ones are computed."""
        if new := [row for row in inputs if tuple(row) not in self.steps]:
            self.n_computed += len(new)
            for step in filter(None, self._compute(np.array(new))):
                self.steps[tuple(step["inputs"])] = self._code.prediction(step)
        return [self.steps.get(tuple(row)) for row in inputs]

    def check_fit(self, predictor: Predictor, cloud: Array) -> None:
        """Stop if a likelihood cannot fit its data at the best of these samples."""
        best = max(cloud[:: len(cloud) // 200 + 1], key=partial(self.log_posterior, predictor))
        point = dict(zip(self._model.parameterization.sampled_params(), best, strict=True))
        forget(self._model)
        for name in self._code.requests:
            self._model.likelihood[name].check_fit(point)

    def describe(self, inputs: Array) -> str:
        """Return one row of inputs with their names."""
        return self._code.describe(inputs)
