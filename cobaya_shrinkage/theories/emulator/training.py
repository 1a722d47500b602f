"""Find the posterior, train there, and test at fresh points until the emulator passes."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from cobaya_shrinkage.support.arrays import Array
from cobaya_shrinkage.theories.emulator.host import Host
from cobaya_shrinkage.theories.emulator.kriging import most_informative
from cobaya_shrinkage.theories.emulator.region import Region
from cobaya_shrinkage.theories.emulator.surrogate import Prediction, Surrogate

# The points of a spot check, which is also the first part of a full test, and of a full test.
_SPOT_CHECK, _FULL_TEST = 4, 16
# Training points are chosen among samples of the posterior, moved this much farther out.
_WIDER = 1.25
_CANDIDATES = 400
# The rms relative error allowed in a derived parameter or a distance.
_RELATIVE = 5e-4
_MANY_POINTS, _MOST_POINTS = 300, 1000
_ROUGH_ROUNDS = 3
# A mode whose peak lies this far under the highest in ln L has no weight.
_NEGLIGIBLE = 20.0


@dataclass(frozen=True)
class Errors:
    """The emulator's rms errors at `count` points of the posterior that it was not trained on.

    `relative` is the largest among the derived parameters and distances, and `worst` names it.
    """

    count: int
    log_likelihood: float
    relative: float
    worst: str

    def within(self, tolerance: float) -> bool:
        """Return whether they are small enough."""
        return self.log_likelihood <= tolerance and self.relative <= _RELATIVE

    def __str__(self) -> str:
        """Return the errors as part of a sentence."""
        return (
            f"at {self.count} fresh points of the posterior, the rms error is "
            f"{self.log_likelihood:.2g} in ln L, and at most {self.relative:.3%} in the derived "
            f"parameters and distances ({self.worst})"
        )


def _test_points(
    run: Host, surrogate: Surrogate, cloud: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return points of the posterior, and the weights that make them a fair sample of it.

    Most of the squared error lies in the tails, so a point is the likelier the less it is known.
    """
    points = rng.permutation(np.unique(cloud, axis=0))[:_CANDIDATES]
    odds = surrogate.uncertainty(run.inputs(points)).diagonal().clip(0)
    odds = odds + odds.mean() / 3
    chosen = rng.choice(len(points), min(_FULL_TEST, len(points)), False, odds / odds.sum())
    return points[chosen], 1 / odds[chosen]


def _measure(
    run: Host, surrogate: Surrogate, points: Array, weights: Array, steps: list[Prediction | None]
) -> Errors:
    """Return the errors at the first `points`, whose exact `steps` these are."""
    points, weights = points[: len(steps)], weights[: len(steps)]
    differences = []
    relative: dict[str, list[tuple[Array, Array]]] = {}
    for point, row, exact in zip(points, run.inputs(points), steps, strict=True):
        if exact is None:
            raise ValueError(
                f"The Boltzmann code fails at {run.describe(row)}, where the posterior has weight. "
                "An emulator cannot follow such an edge: exclude those cosmologies with a prior, "
                "such as `prior: {early: 'lambda w, wa: 0 if w + wa < 0 else -np.inf'}`."
            )
        emulated = surrogate(row)
        differences.append(
            run.log_posterior(surrogate, point) - run.log_posterior(lambda _, e=exact: e, point)  # type: ignore[misc]
        )
        pairs = {name: (emulated.numbers[name], true) for name, true in exact.numbers.items()}
        for name, (f, sigma8, *_) in exact.growth.items():
            value = np.prod(emulated.growth[name][:2], keepdims=True)
            pairs[f"fsigma8 of {name}"] = value, np.array([f * sigma8])
        for name, pair in pairs.items():
            relative.setdefault(name, []).append(pair)
    worst = {}
    for name, found in relative.items():
        values, true = np.transpose(found, (1, 0, 2))
        squares = weights @ (values - true) ** 2 / (weights @ true**2 + 1e-300)
        worst[name] = float(np.sqrt(squares.max()))
    name = max(worst, key=worst.__getitem__)
    rms = float(np.sqrt(np.average(np.square(differences), weights=weights)))
    return Errors(len(points), rms, worst[name], name)


def _test(
    run: Host,
    surrogate: Surrogate,
    cloud: Array,
    tolerance: float,
    stored: bool,
    rng: np.random.Generator,
) -> tuple[bool, Errors]:
    """Return whether the emulator passes, and its errors. The cache has no part in either.

    A `stored` emulator needs only pass a spot check. A new one must reach a third of the
    `tolerance` while its points are few, and so more are cheap.
    """
    points, weights = _test_points(run, surrogate, cloud, rng)
    steps = run.exact(points[:_SPOT_CHECK])
    errors = _measure(run, surrogate, points, weights, steps)
    if stored and errors.within(tolerance):
        return True, errors
    goal = tolerance * min(max(len(surrogate.first.nodes) / _MANY_POINTS, 1 / 3), 1)
    if errors.within(goal):
        errors = _measure(run, surrogate, points, weights, steps + run.exact(points[_SPOT_CHECK:]))
    return errors.within(goal), errors


def _around(run: Host, cloud: Array) -> Region:
    return Region.around(run.inputs(cloud), run.problem.logarithmic)


def _refit(run: Host, modes: list[Array]) -> Surrogate:
    """Interpolate between the steps near the `modes`: those far away would only spoil the fit."""
    region = _around(run, np.concatenate(modes))
    fewest = len(region.centre) + 2
    if len(run.steps) < fewest:
        place = run.describe(run.inputs(modes[0]).mean(axis=0))
        raise ValueError(
            f"The Boltzmann code fails around {place}. Give the parameters a `ref` at which it "
            "works; `stop_at_error: true` shows why it fails."
        )
    inputs, steps = np.array([*run.steps]), [*run.steps.values()]
    reach = region.reach(inputs)
    near = np.argsort(reach)[: np.clip(np.sum(reach < 1.5), 3 * fewest, _MOST_POINTS)]
    return Surrogate.fit(run.problem, region, inputs[near], [steps[index] for index in near])


def _widened(run: Host, cloud: Array, count: int) -> Array:
    """Return about `count` of the samples, moved outwards where the priors allow it."""
    points = cloud[:: max(1, len(cloud) // count)]
    wider = cloud.mean(axis=0) + _WIDER * (points - cloud.mean(axis=0))
    return np.where(np.array([[run.allowed(point)] for point in wider]), wider, points)


def _extend(run: Host, surrogate: Surrogate | None, modes: list[Array], count: int) -> bool:
    """Take exact steps around the `modes`, where the emulator knows least; say if any worked."""
    points = np.concatenate([_widened(run, cloud, _CANDIDATES // len(modes)) for cloud in modes])
    inputs, chosen = run.inputs(points), [*range(count)]
    if surrogate is not None:
        chosen = most_informative(surrogate.uncertainty(inputs), count)
    run.exact(points[[index for index in chosen if tuple(inputs[index]) not in run.steps]])
    return any(tuple(row) in run.steps for row in inputs[chosen])


def _follow(
    run: Host, surrogate: Surrogate, modes: list[Array], rng: np.random.Generator
) -> list[Array]:
    """Sample each mode anew. Drop one that has joined another, or has settled with no weight."""
    clouds = [run.posterior(surrogate, cloud, rng) for cloud in modes]
    if len(clouds) == 1:
        return clouds
    peaks = [max(run.log_posterior(surrogate, point) for point in cloud[::20]) for cloud in clouds]
    kept: list[Array] = []
    for before, cloud, peak in zip(modes, clouds, peaks, strict=True):
        centre = np.median(run.inputs(cloud), axis=0)
        others = [*kept, before] if peak < max(peaks) - _NEGLIGIBLE else kept
        if not any(_around(run, other).holds(centre) for other in others):
            kept.append(cloud)
    return kept


def train(
    run: Host,
    stored: Surrogate | None,
    tolerance: float,
    max_steps: int,
    say: Callable[[str], None],
) -> tuple[Surrogate, Errors]:
    """Return an emulator that holds ln L over every mode of the posterior, and its errors there.

    A `stored` emulator is kept as it is, if it covers the posterior and passes its test.
    """
    rng = np.random.default_rng(0)
    modes, size = [run.start(rng)], len(run.problem.logarithmic)
    met: list[Region] = []  # So that a mode which proves false is not found again.
    if stored is None:
        _extend(run, None, modes, 2 * size + 2)
    surrogate = stored or _refit(run, modes)
    for rounds in itertools.count():
        modes = _follow(run, surrogate, modes, rng)
        cloud, passed, found = np.concatenate(modes), False, None
        verdict = "the posterior reaches beyond the trained region"
        if surrogate.region.reach(run.inputs(cloud)).max() < 1:
            passed, errors = _test(run, surrogate, cloud, tolerance, surrogate is stored, rng)
            verdict = str(errors)
            # Under a hopeless fit ln L is so steep that no emulator would ever pass.
            if passed or rounds >= _ROUGH_ROUNDS:
                run.check_fit(surrogate, cloud)
        if passed:
            known = [*met, *(_around(run, mode) for mode in modes)]
            found = run.other_mode(partial(surrogate, walled=False), known, modes[0], rng)
            if found is None:
                break
            met.append(_around(run, found))
            place = run.describe(np.median(run.inputs(found), axis=0))
            verdict = f"the posterior may have another mode, at {place}"
        if run.n_computed >= max_steps:
            raise ValueError(
                f"The emulator has not passed its test after {run.n_computed} exact steps: "
                f"{verdict}. The steps are kept, so a second run goes on from here. Raise "
                "`max_steps` or `tolerance`, narrow the priors, or use the Boltzmann code itself."
            )
        say(f"After {run.n_computed} exact steps, {verdict}. Adding more.")
        count = min(max(size + 3, len(surrogate.first.nodes) // 5), max_steps - run.n_computed)
        if found is None:
            _extend(run, surrogate, modes, count)
        elif surrogate.region.reach(run.inputs(found)).max() < 1:
            modes.append(found)
            continue  # The emulator may hold there as it is.
        elif _extend(run, surrogate, [found], 2 * size + 2):
            modes.append(found)
        surrogate = _refit(run, modes)
    return surrogate, errors
