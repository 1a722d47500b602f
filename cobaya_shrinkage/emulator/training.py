"""Find the posterior, train there, and test at fresh points until the emulator passes."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from cobaya_shrinkage.emulator.kriging import most_informative
from cobaya_shrinkage.emulator.region import Region
from cobaya_shrinkage.emulator.surrogate import Prediction, Problem, Surrogate
from cobaya_shrinkage.support.arrays import Array

Predictor = Callable[[Array], Prediction]

# The points of a spot check, which is also the first part of a full test, and of a full test.
_SPOT_CHECK, _FULL_TEST = 4, 16
# Training points are chosen among samples of the posterior, moved this much farther out.
_WIDER = 1.25
_CANDIDATES = 400
# The rms relative error allowed in a derived parameter or a distance.
_RELATIVE = 5e-4
_MANY_POINTS, _MOST_POINTS = 300, 1000
_ROUGH_ROUNDS = 3


class Host(Protocol):
    """What training needs of a run. A point holds its sampled parameters.

    Attributes
    ----------
    problem : Problem
    steps : dict
        The exact predictions so far, by their inputs.
    n_computed : int
        How many exact steps this run has paid for.
    """

    problem: Problem
    steps: dict[tuple[float, ...], Prediction]
    n_computed: int

    def start(self, rng: np.random.Generator) -> Array:
        """Return a cloud of points to start from."""

    def posterior(self, predictor: Predictor, cloud: Array, rng: np.random.Generator) -> Array:
        """Return samples of the posterior under `predictor`, starting from `cloud`."""

    def allowed(self, point: Array) -> bool:
        """Return whether the priors allow a point."""

    def inputs(self, points: Array) -> Array:
        """Return the emulator's inputs at each point."""

    def log_posterior(self, predictor: Predictor, point: Array) -> float:
        """Return the log-posterior under `predictor`."""

    def exact(self, inputs: Array) -> list[Prediction | None]:
        """Return the exact predictions, or None where the code fails, and add them to `steps`."""

    def check_fit(self, predictor: Predictor, cloud: Array) -> None:
        """Stop if the model cannot fit the data at the best of these samples."""

    def describe(self, inputs: Array) -> str:
        """Return one row of inputs with their names."""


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


def _measure(run: Host, surrogate: Surrogate, points: Array, weights: Array) -> Errors:
    inputs = run.inputs(points)
    differences = []
    relative: dict[str, list[tuple[Array, Array]]] = {}
    for point, row, exact in zip(points, inputs, run.exact(inputs), strict=True):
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


def _refit(run: Host, cloud: Array) -> Surrogate:
    """Interpolate between the steps near `cloud`: those far away would only spoil the fit."""
    region = Region.around(run.inputs(cloud), run.problem.logarithmic)
    fewest = len(region.centre) + 2
    if len(run.steps) < fewest:
        raise ValueError(
            f"The Boltzmann code fails around {run.describe(run.inputs(cloud).mean(axis=0))}. Give "
            "the parameters a `ref` at which it works; `stop_at_error: true` shows why it fails."
        )
    inputs, steps = np.array([*run.steps]), [*run.steps.values()]
    reach = region.reach(inputs)
    near = np.argsort(reach)[: np.clip(np.sum(reach < 1.5), 3 * fewest, _MOST_POINTS)]
    return Surrogate.fit(run.problem, region, inputs[near], [steps[index] for index in near])


def _extend(run: Host, surrogate: Surrogate | None, cloud: Array, count: int) -> None:
    """Take exact steps in and around `cloud`, where the emulator knows least."""
    points = cloud[:: max(1, len(cloud) // _CANDIDATES)]
    wider = cloud.mean(axis=0) + _WIDER * (points - cloud.mean(axis=0))
    allowed = np.array([run.allowed(point) for point in wider])
    inputs = run.inputs(np.where(allowed[:, None], wider, points))
    chosen = [*range(count)]
    if surrogate is not None:
        chosen = most_informative(surrogate.uncertainty(inputs), count)
    run.exact(inputs[chosen])


def train(
    run: Host,
    stored: Surrogate | None,
    tolerance: float,
    max_steps: int,
    say: Callable[[str], None],
) -> tuple[Surrogate, Errors]:
    """Return an emulator that holds ln L over the run's posterior, and its errors there.

    A `stored` emulator is kept as it is, if it covers the posterior and passes a spot check. A new
    one must reach a third of the `tolerance` while its points are few, and so more are cheap.
    """
    rng = np.random.default_rng(0)
    cloud = run.start(rng)
    size = len(run.problem.logarithmic)
    if stored is None:
        _extend(run, None, cloud, 2 * size + 2)
    surrogate = stored or _refit(run, cloud)
    for rounds in itertools.count():
        cloud = run.posterior(surrogate, cloud, rng)
        verdict = "the posterior reaches beyond the trained region"
        if surrogate.region.reach(run.inputs(cloud)).max() < 1:
            points, weights = _test_points(run, surrogate, cloud, rng)
            errors = _measure(run, surrogate, points[:_SPOT_CHECK], weights[:_SPOT_CHECK])
            goal = tolerance * min(max(len(surrogate.first.nodes) / _MANY_POINTS, 1 / 3), 1)
            passed = surrogate is stored and errors.within(tolerance)
            if not passed and errors.within(goal):
                errors = _measure(run, surrogate, points, weights)
                passed = errors.within(goal)
            # Under a hopeless fit ln L is so steep that no emulator would ever pass.
            if passed or rounds >= _ROUGH_ROUNDS:
                run.check_fit(surrogate, cloud)
            if passed:
                break
            verdict = str(errors)
        if run.n_computed >= max_steps:
            raise ValueError(
                f"The emulator has not passed its test after {run.n_computed} exact steps: "
                f"{verdict}. The steps are kept, so a second run goes on from here. Raise "
                "`max_steps` or `tolerance`, narrow the priors, or use the Boltzmann code itself."
            )
        say(f"After {run.n_computed} exact steps, {verdict}. Adding more.")
        count = max(size + 3, len(surrogate.first.nodes) // 5)
        _extend(run, surrogate, cloud, min(count, max_steps - run.n_computed))
        surrogate = _refit(run, cloud)
    return surrogate, errors
