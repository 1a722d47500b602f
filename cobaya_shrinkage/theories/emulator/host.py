"""A Cobaya run as the emulator's training sees it."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

import numpy as np
from cobaya.model import Model

from cobaya_shrinkage.support import cache
from cobaya_shrinkage.support.arrays import Array
from cobaya_shrinkage.theories import internals, points
from cobaya_shrinkage.theories.emulator.exact_steps import Compute, ExactCode, Step
from cobaya_shrinkage.theories.emulator.mode_search import other_mode
from cobaya_shrinkage.theories.emulator.region import Region, edges
from cobaya_shrinkage.theories.emulator.sampling import explore
from cobaya_shrinkage.theories.emulator.surrogate import Prediction, Problem

Predictor = Callable[[Array], Prediction]

_CLOUD = 400
# The points for each input from which the search for modes picks its starts.
_SCATTERED = 200


def forget(model: Model) -> None:
    """Have every component drop the results that earlier predictors gave it."""
    for component in model.components:
        component.set_cache_size(3)


@contextmanager
def _silence() -> Iterator[None]:
    level = logging.root.manager.disable
    logging.disable()
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        logging.disable(level)


class Host:
    """What training needs of a model whose likelihoods have all started.

    A point holds its sampled parameters. `steps` are the exact predictions so far, by their inputs.

    Parameters
    ----------
    model : Model
    code : ExactCode
    compute : callable
        From values of the run's input parameters to their exact steps.
    use : callable
        Has the model's emulator answer with a given predictor.
    steps : list
        Those from the cache.
    n_computed : int
        The exact steps that it cost to check them.
    """

    def __init__(
        self,
        model: Model,
        code: ExactCode,
        compute: Compute,
        use: Callable[[Predictor], None],
        steps: list[Step],
        n_computed: int,
    ) -> None:
        self._model, self._code, self._compute, self._use = model, code, compute, use
        self.describe = code.describe
        self._chain = internals.reweighted_samples()
        self.steps = {tuple(step["inputs"]): code.prediction(step) for step in steps}
        self.n_computed = n_computed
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

    def _scattered(self, cloud: Array, rng: np.random.Generator) -> Array:
        """Return samples, in which some parameters that move the code are drawn from the prior."""
        moved = self._model.parameterization.sampled_input_dependence()
        moving = np.array([not {k, *v}.isdisjoint(self._code.varying) for k, v in moved.items()])
        count = _SCATTERED * moving.sum()
        draws = self._model.prior.sample(count, ignore_external=True, random_state=rng)
        redrawn = moving & (rng.random(draws.shape) < rng.random((count, 1)) + 1 / moving.sum())
        return np.where(redrawn, draws, rng.choice(cloud, count))

    def other_mode(
        self, predictor: Predictor, known: list[Region], cloud: Array, rng: np.random.Generator
    ) -> Array | None:
        """Return samples of a mode that is not `known`. Under `post` there is no other."""

        def guess(point: Array) -> float:
            # So far out, a likelihood may well choke on the emulator's guess.
            with suppress(Exception):
                return max(-math.inf, self.log_posterior(predictor, point))
            return -math.inf

        def is_known(point: Array) -> bool:
            (inputs,) = self.inputs(point[None])
            return any(region.holds(inputs) for region in known)

        if self._chain is not None:
            return None
        with _silence():
            return other_mode(guess, is_known, cloud, self._scattered(cloud, rng), rng)

    def allowed(self, point: Array) -> bool:
        """Return whether the priors allow a point."""
        return bool(self._model.prior.logp(point) > -math.inf)

    def inputs(self, points: Array) -> Array:
        """Return the emulator's varying inputs at each point."""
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

    def exact(self, points: Array) -> list[Prediction | None]:
        """Return the exact predictions. The code gets whole points, not the emulator's inputs."""
        self.n_computed += len(points)
        to_input = self._model.parameterization.to_input
        steps = self._compute([dict(to_input(point)) for point in points.tolist()])
        cache.trim()
        found = [self._code.prediction(step) if step else None for step in steps]
        self.steps |= {tuple(s["inputs"]): p for s, p in zip(steps, found, strict=True) if s and p}
        return found

    def check_fit(self, predictor: Predictor, cloud: Array) -> None:
        """Stop if a likelihood cannot fit its data at the best of these samples."""
        best = max(cloud[:: len(cloud) // 200 + 1], key=partial(self.log_posterior, predictor))
        point = dict(zip(self._model.parameterization.sampled_params(), best, strict=True))
        forget(self._model)
        for name in self._code.requests:
            self._model.likelihood[name].check_fit(point)
