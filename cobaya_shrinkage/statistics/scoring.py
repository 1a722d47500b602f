"""Fit a physical covariance to the mocks' scatter, by Fisher scoring."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cobaya_shrinkage.statistics.physical import NoTargetError, Physical, Values
from cobaya_shrinkage.support.arrays import Array, IntArray
from cobaya_shrinkage.support.linalg import NotPositiveDefiniteError, cholesky, whitener

# Each prior is a Student t of this many degrees of freedom, so that the mocks can overrule it.
_TAILS = 5.0
# The prior width of the log size of the coherent fluctuations.
_COHERENT_DOUBT = 0.5
# The search ends once a step would gain less than this in ln L: half a standard deviation.
_TOLERANCE = 0.12
_MOST_STEPS = 30
# A step is at most this many prior widths, since the numbers act through exponentials.
_LONGEST_STEP = 1.0
_DIFFERENCE = 1e-4
# A long vector is fitted in groups of columns, taken as independent: a few numbers need no more.
# It is fitted whole unless it is this much longer than one group.
_SPARE, _MOST_GROUPS = 110, 12
# The Fisher matrix of a longer group than this is estimated along this many fixed directions.
_EXACT, _PROBES = 200, 48
# The log of the prior odds on a guess of the units. Where the mocks' likelihood cannot tell two
# units apart the covariances are alike too, and the guess keeps the result free of the unit.
_GUESS_ODDS = 2.0
# A statistic that overrules the guess is unusual, and may be another one. Counting this many more
# numbers as fitted takes away its target's head start on the generic ones.
_UNUSUAL = 4.0
SINGULAR = "its covariance is singular, as where a bin repeats"


@dataclass(frozen=True, eq=False)
class PhysicalFit:
    """A physical covariance at its most probable numbers.

    Attributes
    ----------
    model : Physical
    values : mapping
        The model's numbers, and "coherent": the log size of its coherent fluctuations.
    amplitude : float
        The factor on the model's covariance.
    n_fitted : float
        How many of the numbers the mocks decided, and not their priors.
    n_shaping : float
        How many of those shape the coherent fluctuations.
    cost : float
        Minus the log posterior there, less a constant that all models of these mocks share.
    """

    model: Physical
    values: Values
    amplitude: float
    n_fitted: float
    n_shaping: float
    cost: float

    @cached_property
    def covariance(self) -> Array:
        """The matrix, without the coherent fluctuations."""
        return self.amplitude * self.model.covariance(self.values, np.arange(len(self.model.rank)))

    @cached_property
    def coherent(self) -> Array:
        """The (d, q) coherent fluctuations, at their usual size."""
        return np.sqrt(self.amplitude) * self.model.coherent(self.values)

    def total(self) -> Array:
        """Return the matrix, with the coherent fluctuations at their fitted size."""
        coherent = self.coherent * np.exp(self.values["coherent"])
        return self.covariance + coherent @ coherent.T


def _groups(rank: Array, size: int) -> list[IntArray]:
    """Return the groups of columns. Columns of one rank stay together."""
    if len(rank) <= size + _SPARE:
        return [np.arange(len(rank))]
    label = np.searchsorted(np.sort(rank), rank) // size
    labels = np.unique(label)
    chosen = np.unique(np.linspace(0, len(labels) - 1, _MOST_GROUPS).round().astype(int))
    return [np.flatnonzero(label == labels[index]) for index in chosen]


def _probes(size: int) -> Array:
    """Return vectors with ZZᵀ = I: exactly, or for a large group on average (Hutchinson 1990)."""
    if size <= _EXACT:
        return np.eye(size)
    return np.random.default_rng(0).choice([-1, 1], (size, _PROBES)) / np.sqrt(_PROBES)


class _Posterior:
    """Minus the log posterior of a model's numbers, in prior widths, at its best amplitude."""

    def __init__(self, model: Physical, mocks: Array) -> None:
        self.model, self.m, self.groups = model, len(mocks) - 1, _groups(model.rank, model.group)
        self.scatters = [np.atleast_2d(np.cov(mocks[:, group].T)) for group in self.groups]
        self.d = sum(len(group) for group in self.groups)
        self.probes = [_probes(len(group)) for group in self.groups]
        self.priors = {**model.priors, "coherent": _COHERENT_DOUBT}
        self.ends = np.cumsum([np.size(width) for width in self.priors.values()])
        self.first_cost = self.move(np.zeros(self.ends[-1]))

    def values(self, point: Array) -> Values:
        parts = zip(self.priors.items(), np.split(point, self.ends[:-1]), strict=True)
        return {name: width * part.reshape(np.shape(width)) for (name, width), part in parts}

    def _matrices(self, point: Array) -> list[Array]:
        values = self.values(point)
        coherent = self.model.coherent(values) * np.exp(values["coherent"])
        return [self.model.covariance(values, g) + coherent[g] @ coherent[g].T for g in self.groups]

    @np.errstate(all="ignore")
    def move(self, point: Array) -> float:
        """Go to a point, and return the cost there: infinite where the model is no covariance."""
        self.matrices = self._matrices(point)
        try:
            self.units = [whitener(cholesky(matrix)) for matrix in self.matrices]
        except NotPositiveDefiniteError:
            return np.inf
        self.white = [u @ s @ u.T for u, s in zip(self.units, self.scatters, strict=True)]
        self.amplitude = sum(white.trace() for white in self.white) / self.d
        volume = -sum(np.log(unit.diagonal()).sum() for unit in self.units)
        prior = (_TAILS + 1) / 2 * np.log1p(point**2 / _TAILS).sum()
        return self.m * (volume + self.d / 2 * np.log(self.amplitude)) + prior

    def slopes(self, point: Array) -> tuple[Array, Array]:
        """Return the gradient and the Fisher matrix of the mocks, at the point last moved to."""
        pairs = zip(self.units, self.white, strict=True)
        slopes = [unit.T @ (unit - white @ unit / self.amplitude) for unit, white in pairs]
        probes = [unit.T @ probe for unit, probe in zip(self.units, self.probes, strict=True)]
        gradient, seen, flat = 0 * point, [], np.concatenate(self.probes, axis=None)
        for index, step in enumerate(_DIFFERENCE * np.eye(point.size)):
            changes = list(map(np.subtract, self._matrices(point + step), self.matrices))
            gradient[index] = sum(map(np.vdot, changes, slopes)) / _DIFFERENCE
            probed = map(np.matmul, self.units, map(np.matmul, changes, probes))
            seen.append(np.concatenate(list(probed), axis=None) / _DIFFERENCE)
        # The amplitude is fitted too, so what only rescales the matrix carries no information.
        shapes = seen - np.outer(seen @ flat / self.d, flat)
        return self.m / 2 * gradient, self.m / 2 * shapes @ shapes.T


def _step(curvature: Array, gradient: Array, reach: float) -> Array:
    """Return Newton's step, damped until it moves no number by more than `reach` prior widths.

    Damping turns it towards the numbers that matter most. A step that was only shortened would
    run off along combinations of the others, from a start that is far from the truth.
    """
    values, vectors = np.linalg.eigh(curvature)
    for damping in [0, *np.logspace(0, 10, 31)]:
        step = -vectors @ (gradient @ vectors / (values + damping))
        if np.abs(step).max() <= reach:
            break
    return step


@np.errstate(all="ignore")
def fit_physical(model: Physical, mocks: Array, n_fitted: float = 1.0) -> PhysicalFit:
    """Return the model at its most probable numbers.

    Parameters
    ----------
    model : Physical
    mocks : ndarray, shape (n, d)
    n_fitted : float
        The numbers that are fitted beside the model's own, such as its amplitude.

    Raises
    ------
    NoTargetError
    """
    posterior = _Posterior(model, mocks)
    if not np.isfinite(cost := posterior.first_cost):
        raise NoTargetError(SINGULAR)
    point, amplitude = np.zeros(posterior.ends[-1]), posterior.amplitude
    for _ in range(_MOST_STEPS):
        gradient, fisher = posterior.slopes(point)
        stiffness = (_TAILS + 1) / (_TAILS + point**2)
        gradient += stiffness * point
        spread = np.linalg.inv(fisher + np.diag(stiffness))
        promise = gradient @ spread @ gradient / 2
        for reach in _LONGEST_STEP / 3.0 ** np.arange(6):
            step = _step(fisher + np.diag(stiffness), gradient, reach)
            if (trial := posterior.move(point + step)) < cost:
                break
        else:
            break
        gain, cost = cost - trial, trial
        point, amplitude = point + step, posterior.amplitude
        if promise < _TOLERANCE or gain < _TOLERANCE:
            break
    decided = np.split(np.sum(spread * fisher, axis=1), posterior.ends[:-1])
    # The coherent size, which is last, is left out of the count: whoever uses it fits it again.
    counts = dict(zip(model.priors, map(np.sum, decided), strict=False))
    n_fitted, n_shaping = n_fitted + sum(counts.values()), sum(counts[k] for k in model.shaping)
    return PhysicalFit(model, posterior.values(point), amplitude, n_fitted, n_shaping, cost)


def fit_with_units(model: Callable[[Array], Physical], guess: Array, mocks: Array) -> PhysicalFit:
    """Return the more probable fit of `model(units)`: with a (d,) `guess` of them, or with none.

    A fit in wrong units takes many steps, so the plain one is made only if it starts ahead.
    """
    fit = fit_physical(model(guess), mocks)
    if (guess != 1).any():
        plain = model(np.ones(guess.size))
        if _Posterior(plain, mocks).first_cost < _Posterior(fit.model, mocks).first_cost:
            rival = fit_physical(plain, mocks, 1 + _UNUSUAL)
            return rival if rival.cost + _GUESS_ODDS < fit.cost else fit
    return fit
