"""A Cobaya run as the emulator's training sees it."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cobaya_shrinkage.support.arrays import Array
from cobaya_shrinkage.theories import internals, points
from cobaya_shrinkage.theories.emulator import sampling
from cobaya_shrinkage.theories.emulator.surrogate import Prediction, Region, Surrogate

Predictor = Callable[[Array], Prediction]

_CLOUD = 2000
# The search for modes picks the starts of its climbs among so many points for each input.
_CLIMBS, _SCATTERED = 32, 200
# Far from its training the emulator is rough, so a peak this far under the best is still followed.
_DEPTH = 50.0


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
    """The posterior of a run whose likelihoods have all started, under any predictor.

    A point holds the sampled parameters, a cloud is samples of one mode, and the inputs are the
    parameters that reach the code of the `emulator` and vary.
    """

    def __init__(self, emulator: Any) -> None:
        self.model, self.rng = emulator.provider.model, np.random.default_rng(0)
        self._emulator, self._varying = emulator, emulator.exact.varying
        self._chain = internals.reweighted()
        ends = np.transpose([pdf.ppf([1e-9, 1 - 1e-9]) for pdf in self.model.prior.pdf])
        with np.errstate(all="ignore"):
            inputs = self.inputs(np.where(self.rng.random((64, ends.shape[1])) < 0.5, *ends))
        # The inputs that the priors keep well above zero are interpolated in their logarithm.
        self.logarithmic = inputs.min(axis=0) > 1e-5 * inputs.max(axis=0).clip(0)

    def inputs(self, points: Array) -> Array:
        """Return the emulator's inputs at each point."""
        everything = map(self.model.parameterization.to_input, points)
        return np.array([[values[name] for name in self._varying] for values in everything])

    def region(self, cloud: Array) -> Region:
        """Return the region around these points."""
        return Region.around(self.inputs(cloud), self.logarithmic)

    def allowed(self, points: Array) -> NDArray[np.bool_]:
        """Return which points the priors allow."""
        return np.array([self.model.prior.logp(point) > -math.inf for point in points])

    def log_posterior(self, predictor: Predictor, point: Array) -> float:
        """Return the log-posterior under `predictor`."""
        self._emulator.predictor = predictor
        found = self.model.logposterior(point, return_derived=False, cached=False, _no_check=True)
        if math.isnan(found.logpost) and self._chain is not None:
            # `post` gives the chain's derived parameters to its likelihoods only later.
            return float(np.nansum(found.loglikes))
        return found.logpost

    def start(self) -> Array:
        """Return points around the centre of `ref`, or those of the chain that `post` reweights."""
        described = points.sampled_parameters(self.model)
        if self._chain is not None:
            names = ["weight", *described]
            rows = np.concatenate([part[names].to_numpy(float) for part in self._chain.samples])
            return self.rng.choice(rows[:, 1:], _CLOUD, p=rows[:, 0] / rows[:, 0].sum())
        columns = []
        for line in described.values():
            width = line.width if line.gaussian else line.width / 4
            width = min(width, line.start / 10) if line.low > 0 else width
            draws = self.rng.normal(line.start, width, 20 * _CLOUD)
            columns.append(draws[(line.low < draws) & (draws < line.high)][:_CLOUD])
        cloud = np.transpose(columns)
        if len(cloud := cloud[self.allowed(cloud)]) < _CLOUD / 20:
            raise ValueError(
                "The priors exclude nearly all points around the parameters' `ref`, where the "
                "emulator starts. Give a `ref` well inside them."
            )
        return cloud

    def sample(self, predictor: Predictor, cloud: Array) -> Array:
        """Return samples of the posterior. Under `post`, only the chain's own points matter."""
        if self._chain is not None:
            return cloud
        return sampling.explore(partial(self.log_posterior, predictor), cloud, self.rng)

    @_silence()
    def other_mode(self, surrogate: Surrogate, known: list[Region], cloud: Array) -> Array | None:
        """Return samples of a mode that is not `known`. Under `post` there is no other.

        `cloud` samples a known mode. Half of the climbs start from the best of some points all over
        the prior, for narrow peaks, and half from any, for peaks on a steep slope.
        """

        def guess(point: Array) -> float:
            # So far out, a likelihood may well choke on the emulator's guess.
            with suppress(Exception):
                return max(-math.inf, self.log_posterior(partial(surrogate, walled=False), point))
            return -math.inf

        def is_known(point: Array) -> bool:
            (inputs,) = self.inputs(point[None])
            return any(region.holds(inputs) for region in known)

        if self._chain is not None:
            return None
        moved, rng = self.model.parameterization.sampled_input_dependence(), self.rng
        moving = np.array([not {k, *v}.isdisjoint(self._varying) for k, v in moved.items()])
        count = _SCATTERED * moving.sum()
        draws = self.model.prior.sample(count, ignore_external=True, random_state=rng)
        redrawn = moving & (rng.random(draws.shape) < rng.random((count, 1)) + 1 / moving.sum())
        scattered = np.where(redrawn, draws, rng.choice(cloud, count))
        values = np.array([guess(point) for point in scattered])
        free = [i for i in np.flatnonzero(np.isfinite(values)) if not is_known(scattered[i])]
        best = sorted(free, key=values.__getitem__, reverse=True)
        starts = scattered[[*dict.fromkeys(chain(*zip(best, free, strict=True)))][:_CLIMBS]]
        axes = np.linalg.qr(cloud - cloud.mean(axis=0), mode="r") / len(cloud) ** 0.5
        peaks = [sampling.climb(guess, is_known, start, axes) for start in starts]
        floor = max(map(guess, cloud[::20])) - _DEPTH
        for peak in sorted(peaks, key=guess, reverse=True):
            if guess(peak) > floor and not is_known(peak):
                found = sampling.explore(guess, peak + (cloud - cloud[-1]) / 3, rng)
                if not is_known(np.median(found, axis=0)):
                    return found
        return None

    def check_fit(self, predictor: Predictor, cloud: Array) -> None:
        """Stop if a likelihood cannot fit its data at the best of these samples."""
        best = max(cloud[:: len(cloud) // 200 + 1], key=partial(self.log_posterior, predictor))
        point = dict(zip(self.model.parameterization.sampled_params(), best, strict=True))
        self._emulator.forget()
        for name in self._emulator.requests:
            self.model.likelihood[name].check_fit(point)
