"""Fluctuations that span many bins: of a given shape, or learned from the mocks."""

import numpy as np
from scipy import sparse

from cobaya_shrinkage.estimators.empirical_bayes.parts import FREE, Effect, Parts
from cobaya_shrinkage.estimators.empirical_bayes.scatter import Scatter
from cobaya_shrinkage.estimators.empirical_bayes.target_family import whiten
from cobaya_shrinkage.support.arrays import Array

_MOST_FACTORS = 8
# The cost of a fit grows as the square of the number of shapes, so segments share this many.
_MOST_SHAPES = 40
# With fewer bins than this, fitting out the amplitude would leave too little to measure σ by.
_LEAST_FOR_AMPLITUDE = 4


def given_shapes(shapes: Array, absolute: list[bool], width: float, own: float) -> Parts:
    """Return whitened shapes whose amplitudes rise and fall together, but may also differ."""
    count = shapes.shape[1]
    effects = [
        Effect("amplitude", np.ones((count, 1)), width, doubt=0.7),
        Effect("amplitude", np.eye(count), own, doubt=0.5),
    ]
    return Parts(effects, list(shapes.T), absolute)


def smooth_shapes(scatter: Scatter, root: Array, coherence: float) -> Parts:
    """Return the mean, and each segment's mean and slowest waves, as shapes.

    `coherence` is the correlation that one of them is expected to put between distant bins.
    """
    segments, signal = scatter.segments, scatter.signal[:, None]
    each = min(_MOST_SHAPES // len(segments.members), 4)
    means = signal
    if each and len(segments.members) > 1:
        means = np.column_stack([signal, segments.split(signal).toarray()])
    means = means[:, means.any(axis=0)]
    waves = segments.waves(first=0, count=3)
    if each > 1:
        waves = segments.split(waves[:, : each - 1]).toarray()
    shapes = np.column_stack([whiten(root, means), waves])
    extent = np.minimum(np.count_nonzero(shapes, axis=0), segments.position.max() + 1)
    damping = np.concatenate([np.full(means.shape[1], 0.8), np.abs(waves).max(axis=0) ** 1.5])
    shapes *= damping * np.sqrt(coherence * extent) / np.linalg.norm(shapes, axis=0)
    return given_shapes(shapes, [True] * means.shape[1] + [False] * waves.shape[1], 0.7, 0.5)


def learned_factors(standardized: Array) -> list[Effect]:
    """Return a free coherent vector for each eigenvalue that stands clear of the noise.

    Parameters
    ----------
    standardized : ndarray, shape (d, m)
        Contrasts over the family's first guess of σ.
    """
    d, m = standardized.shape
    narrow = standardized.T if m < d else standardized
    values, vectors = (part[..., ::-1] for part in np.linalg.eigh(narrow @ narrow.T / m))
    effects: list[Effect] = []
    for row in range(min(_MOST_FACTORS, min(d, m) // 3)):
        rest = np.sum(values[row + 1 :]) / (d - row - 1)
        # Twice the upper edge of the Marchenko–Pastur law of the remaining variance.
        if values[row] < 2 * rest * (1 + np.sqrt(d / m)) ** 2:
            break
        start = standardized @ vectors[:, row] if m < d else vectors[:, row]
        start = start * np.sqrt(values[row]) / np.linalg.norm(start)
        effects.append(Effect("factor", sparse.eye_array(d), FREE, doubt=0, row=row, start=start))
    return effects


def beside_amplitude(scatter: Scatter) -> tuple[Array, Array]:
    """Return σ's power laws and the (d, m) contrasts, with each mock's amplitude fitted out."""
    level, left = scatter.level, scatter.contrasts
    if np.count_nonzero(scatter.signal) >= _LEAST_FOR_AMPLITUDE:
        for _ in range(3):
            weights = scatter.signal / level**2
            amplitudes = weights @ scatter.contrasts / (weights @ scatter.signal)
            left = scatter.contrasts - np.outer(scatter.signal, amplitudes)
            # A column that dominates the fit is left with too little, and would then run away.
            sigma = np.maximum(np.sqrt(np.mean(left**2, axis=1)), 0.01 * scatter.sigma)
            level = sigma * np.exp(-scatter.segments.detrend(np.log(sigma)))
    return level, left


def smooth_factors(scatter: Scatter, level: Array, left: Array) -> list[Effect]:
    """Return two coherent vectors that are smooth along each segment, in units of `level`.

    One starts as the main mode of what is `left` beside the mocks' amplitude, and one as that.
    """
    segments, m = scatter.segments, left.shape[1]
    white = left / level[:, None]
    # Held-out mocks would leak into a basis that followed their scatter. The mean is independent
    # of it, and where it is well measured σ often goes as its root, as for counts.
    clear = (
        np.bincount(segments.segment, np.abs(scatter.signal) < scatter.sigma)[segments.segment] == 0
    )
    envelope = np.exp(segments.detrend(np.log(np.where(clear, np.abs(scatter.signal), 1))) / 2)
    basis = segments.split(segments.waves(first=0, count=5, damping=0.75) * envelope[:, None])
    # The waves are nearly orthogonal, and the added term keeps the weakest from fitting noise.
    squares = basis.power(2).sum(axis=0)[:, None]
    fitted = basis.T @ white / (4 + squares)
    start = (
        fitted @ np.linalg.svd(np.sqrt(squares) * fitted, full_matrices=False)[2][0] / np.sqrt(m)
    )
    effects = [Effect("factor", basis, 0.25, start=start)]
    amplitude = np.sqrt(np.mean((scatter.contrasts - left) ** 2, axis=1)) * np.sign(scatter.signal)
    if amplitude.any():
        shape = (amplitude / level)[:, None]
        effects.append(Effect("factor", shape, 1.0, doubt=0, row=1, start=np.ones(1)))
        effects.append(Effect("factor", shape * segments.waves(), 0.05, row=1))
        if len(segments.members) > 1:
            effects.append(
                Effect("factor", segments.split(shape * segments.waves(0, 3)), 0.03, row=1)
            )
    return effects
