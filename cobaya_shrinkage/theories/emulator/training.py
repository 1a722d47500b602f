"""Find the posterior, train there, and test at fresh points until the emulator passes."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cobaya_shrinkage.models.protocol import Params
from cobaya_shrinkage.support import cache
from cobaya_shrinkage.support.arrays import Array
from cobaya_shrinkage.theories.emulator.exact_steps import Step
from cobaya_shrinkage.theories.emulator.host import Host
from cobaya_shrinkage.theories.emulator.kriging import most_informative
from cobaya_shrinkage.theories.emulator.surrogate import Prediction, Region, Surrogate, edges

Compute = Callable[[Sequence[Params]], list[Step | None]]

# A stored emulator's test has a few points of the posterior. A new one's has more, and extremes.
_SPOT_CHECK, _FAIR_POINTS, _EXTREMES = 4, 13, 3
# Training points and extremes are chosen among the posterior's samples, moved so much farther out.
_WIDER, _WIDEST = 1.1, 1.25
_CANDIDATES = 400
# The relative error allowed in a derived parameter or a distance: rms, and at any test point.
_TYPICAL, _WORST = 5e-4, 1e-3
_MANY_POINTS, _MOST_POINTS = 300, 1000
_ROUGH_ROUNDS = 3
# A round takes at least this many steps more than there are inputs.
_BATCH = 7
# Samples from an emulator with a smaller `_doubt` serve its successors too.
_SETTLED = 0.5
# A mode whose peak lies this far under the highest in ln L has no weight.
_NEGLIGIBLE = 20.0


def _reported(found: Prediction) -> dict[str, Array]:
    """Return the numbers that a chain may hold."""
    return {**found.numbers} | {
        f"fsigma8 of {name}": np.array([tables.values["f"] * tables.values["sigma8"]])
        for name, tables in found.tables.items()
    }


class Training(Host):
    """The exact steps so far, and the `modes` of the posterior that an emulator must hold.

    `compute` takes exact steps, at values of the run's input parameters. `n_steps` counts them.
    A `stored` emulator is kept as it is, if it covers the posterior and passes its test.
    """

    def __init__(self, emulator: Any, compute: Compute, stored: Surrogate | None) -> None:
        super().__init__(emulator)
        self._code, self._compute, self._say = emulator.exact, compute, emulator.log.info
        cached, self.n_steps, changed = self._code.cached_steps()
        if changed:
            self._say("%s no longer gives the cached steps, so they are dropped.", emulator.code)
        self._stored = None if changed else stored
        self._steps = {tuple(step["inputs"]): self._code.prediction(step) for step in cached}
        self.modes, self._settled = [self.start()], False

    def _exact(self, points: Array) -> list[Prediction | None]:
        """Return the exact predictions. The code gets whole points, not the emulator's inputs."""
        self.n_steps += len(points)
        to_input = self.model.parameterization.to_input
        steps = self._compute([dict(to_input(point)) for point in points.tolist()])
        cache.trim()
        self._steps |= {tuple(one["inputs"]): self._code.prediction(one) for one in steps if one}
        return [self._steps[tuple(one["inputs"])] if one else None for one in steps]

    def _place(self, cloud: Array) -> str:
        return self._code.describe(np.median(self.inputs(cloud), axis=0))

    def _fresh(self, points: Array) -> Array:
        """Return, in a random order, those that have no step yet, unless that leaves none."""
        points = self.rng.permutation(np.unique(points, axis=0))
        fresh = [tuple(row) not in self._steps for row in self.inputs(points)]
        return points[fresh] if any(fresh) else points

    def _least_known(
        self, surrogate: Surrogate | None, modes: list[Array], count: int, by: float = _WIDER
    ) -> Array:
        """Return the points in and around the `modes` at which a step would teach most."""
        candidates = []
        for cloud in modes:
            points = cloud[:: max(1, len(cloud) * len(modes) // _CANDIDATES)]
            wider = cloud.mean(axis=0) + by * (points - cloud.mean(axis=0))
            candidates.append(np.where(self.allowed(wider)[:, None], wider, points))
        points = self._fresh(np.concatenate(candidates))
        if surrogate is None:
            return points[:count]
        return points[most_informative(surrogate.uncertainty(self.inputs(points)), count)]

    def _refit(self, thinned: bool = False) -> Surrogate:
        """Interpolate between the steps near the modes, or between four fifths of them.

        Those far away would only spoil the fit.
        """
        code, region = self._code, self.region(np.concatenate(self.modes))
        if len(self._steps) < (fewest := len(code.varying) + 2):
            raise ValueError(
                f"The Boltzmann code fails around {self._place(self.modes[0])}. Give the "
                "parameters a `ref` at which it works; `stop_at_error: true` shows why it fails."
            )
        reach, steps = region.reach(np.array([*self._steps])), [*self._steps.items()]
        count = np.clip(np.sum(reach < 1.5), 3 * fewest, _MOST_POINTS)
        near = np.argsort(reach)[:count]
        used = dict(steps[index] for index in np.delete(near, np.s_[2::5] if thinned else []))
        samples = {
            name: (wish.galaxies.orders, self.model.likelihood[name].estimate.covariance)
            for name, wish in code.requests.items()
        }
        walls = edges(code.varying, self.logarithmic, code.fixed)
        return Surrogate.fit(region, walls, samples, used, code.keys)

    def _follow(self, surrogate: Surrogate) -> None:
        """Sample each mode anew. Drop one that has joined another, or settled with no weight."""
        clouds = [self.sample(surrogate, cloud) for cloud in self.modes]
        peaks = [max(self.log_posterior(surrogate, x) for x in cloud[::20]) for cloud in clouds]
        kept: list[Array] = []
        for before, cloud, peak in zip(self.modes, clouds, peaks, strict=True):
            others = [*kept, before] if peak < max(peaks) - _NEGLIGIBLE else kept
            centre = np.median(self.inputs(cloud), axis=0)
            if not any(self.region(other).holds(centre) for other in others):
                kept.append(cloud)
        self.modes = kept

    def _doubt(self, surrogate: Surrogate) -> float:
        """Return how far ln L moves, as an rms over the posterior, if a fifth of the steps go.

        Half of the squared error lies in a hundredth of the posterior, which the few points of a
        test often miss. This sees hundreds of points, and costs no exact step.
        """
        points = self.rng.permutation(np.concatenate(self.modes))[: 2 * _CANDIDATES]
        pair = surrogate, self._refit(thinned=True)
        values = np.array([[self.log_posterior(one, point) for point in points] for one in pair])
        return float(np.sqrt(np.mean(np.diff(values.clip(-1e30), axis=0) ** 2)))

    def _test_points(self, surrogate: Surrogate) -> tuple[Array, Array]:
        """Return fresh points, and the weights that make them a fair sample of the posterior.

        A point is the likelier the less it is known. The extremes have no weight.
        """
        stored = surrogate is self._stored
        points = self._fresh(np.concatenate(self.modes))[:_CANDIDATES]
        odds = surrogate.uncertainty(self.inputs(points)).diagonal().clip(0)
        odds = odds + odds.mean() / 3
        count = min(_SPOT_CHECK if stored else _FAIR_POINTS, len(odds))
        chosen = self.rng.choice(len(odds), count, False, odds / odds.sum())
        extremes = self._least_known(surrogate, self.modes, 0 if stored else _EXTREMES, _WIDEST)
        return np.r_[points[chosen], extremes], np.r_[1 / odds[chosen], np.zeros(len(extremes))]

    def _test(self, surrogate: Surrogate, tolerance: float) -> tuple[bool, str]:
        """Return whether the emulator passes, and its errors. The cache has no part in either."""
        points, weights = self._test_points(surrogate)
        squares, used, pairs = [], [], defaultdict(list)
        for point, weight, exact in zip(points, weights, self._exact(points), strict=True):
            if exact is not None:
                true = self.log_posterior(lambda _, exact=exact: exact, point)  # type: ignore[misc]
                squares.append((self.log_posterior(surrogate, point) - true) ** 2 if weight else 0)
                used.append(weight)
                emulated = _reported(surrogate(*self.inputs(point[None])))
                for name, values in _reported(exact).items():
                    pairs[name].append((emulated[name], values))
            elif weight:
                raise ValueError(
                    f"The Boltzmann code fails at {self._place(point[None])}, where the posterior "
                    "has weight. An emulator cannot follow such an edge: exclude those cosmologies "
                    "with a prior, such as "
                    "`prior: {early: 'lambda w, wa: 0 if w + wa < 0 else -np.inf'}`."
                )
        shares, errors = np.divide(used, sum(used)), {}
        for name, found in pairs.items():
            values, truths = np.transpose(found, (1, 0, 2))
            errors[name] = np.abs(values - truths) / np.sqrt(shares @ truths**2 + 1e-300)
        name = max(errors, key=lambda name: errors[name].max())
        rms, worst = float(shares @ squares) ** 0.5, errors[name].max()
        typical = max((shares @ error**2).max() for error in errors.values()) ** 0.5
        # Where so many points are needed, as with dark energy, the worst would triple them again.
        bounded = worst <= _WORST or len(surrogate.first.nodes) > _MANY_POINTS / 2
        return rms <= tolerance and typical <= _TYPICAL and bounded, (
            f"at {len(used)} fresh points, the rms error is {rms:.2g} in ln L, and the largest is "
            f"{worst:.3%} in the derived parameters and distances ({name})"
        )

    def _covers(self, surrogate: Surrogate, cloud: Array) -> bool:
        return surrogate.region.reach(self.inputs(cloud)).max() < 1

    def _judge(self, surrogate: Surrogate, tolerance: float, late: bool) -> tuple[bool, str]:
        """Return whether the emulator passes its test and covers its own posterior, or why not."""
        # While points are few, more are cheap, and buy a margin.
        goal = tolerance * np.clip(len(surrogate.first.nodes) / _MANY_POINTS, 0.75, 1)
        # Old samples may show that a test is far off. Near one, new samples join them, since each
        # short run meets only some of the tails.
        if not self._settled or (doubt := self._doubt(surrogate)) <= 2 * goal:
            earlier, self._settled = self.modes if self._settled else [], False
            self._follow(surrogate)
            self.modes[0] = np.concatenate([*earlier, self.modes[0]])
            if not self._covers(surrogate, np.concatenate(self.modes)):
                return False, "the posterior reaches beyond the trained region"
            doubt = 0.0 if surrogate is self._stored else self._doubt(surrogate)
        self._settled = 0 < doubt < _SETTLED and len(self.modes) == 1
        passed, words = False, f"ln L moves by {doubt:.2g} if a fifth of them are left out"
        if doubt <= goal:
            passed, words = self._test(surrogate, tolerance)
        # Under a hopeless fit ln L is so steep that no emulator would ever pass.
        if passed or late:
            self.check_fit(surrogate, np.concatenate(self.modes))
        return passed, words

    def run(self, tolerance: float, max_steps: int) -> tuple[Surrogate, str]:
        """Return an emulator that holds ln L over every mode of the posterior, and its errors."""
        job = "Checking a stored emulator" if self._stored else "Training"
        names, batch = ", ".join(self._code.varying), len(self._code.varying) + _BATCH
        self._say("%s over %s. The cache has %d exact steps.", job, names, len(self._steps))
        while self._stored is None and (had := len(self._steps)) < batch:
            self._exact(self._least_known(None, self.modes, batch - had))
            if len(self._steps) == had:
                break
        surrogate = self._stored or self._refit()
        met: list[Region] = []  # So that a mode which proves false is not found again.
        for rounds in itertools.count():
            passed, verdict = self._judge(surrogate, tolerance, rounds >= _ROUGH_ROUNDS)
            found = None
            if passed:
                known = [*met, *map(self.region, self.modes)]
                if (found := self.other_mode(surrogate, known, self.modes[0])) is None:
                    break
                met.append(self.region(found))
                verdict = f"the posterior may have another mode, at {self._place(found)}"
                self._settled = False
            if (left := max_steps - self.n_steps) <= 0:
                raise ValueError(
                    f"The emulator has not passed its test after {self.n_steps} exact steps: "
                    f"{verdict}. The steps are kept, so a second run goes on from here. Raise "
                    "`max_steps` or `tolerance`, narrow the priors, or use the Boltzmann code."
                )
            self._say("After %d exact steps, %s. Adding more.", self.n_steps, verdict)
            if found is None:
                count = max(batch, len(surrogate.first.nodes) // 5)
                self._exact(self._least_known(surrogate, self.modes, min(count, left)))
            elif self._covers(surrogate, found):
                self.modes.append(found)
                continue  # The emulator may hold there as it is.
            elif any(self._exact(self._least_known(surrogate, [found], batch))):
                self.modes.append(found)
            surrogate = self._refit()
        return surrogate, verdict
