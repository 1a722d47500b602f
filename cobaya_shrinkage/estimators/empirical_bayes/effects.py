"""The pieces that targets are built from, and how large each is expected to be."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from cobaya_shrinkage.estimators.empirical_bayes.scatter import Scatter
from cobaya_shrinkage.estimators.empirical_bayes.segments import Segments
from cobaya_shrinkage.estimators.empirical_bayes.target_family import FREE, Effect, whiten
from cobaya_shrinkage.support.arrays import Array

_MOST_LAGS = 4
_MOST_SEGMENTS_BACK = 6
_MOST_FACTORS = 8
# The cost of a fit grows as the square of the number of shapes, so segments share this many.
_MOST_SHAPES = 40
# With fewer bins than this, fitting out the amplitude would leave too little to measure σ by.
_LEAST_FOR_AMPLITUDE = 4
# The correlation that one coherent term is expected to put between distant bins.
_COHERENCE = 0.01


@dataclass(frozen=True)
class Widths:
    """Prior medians. The mocks move each of them, often by a factor of ten.

    Attributes
    ----------
    smooth : float
        Of the slowest wave in ln σ.
    neighbour, across : float
        Of the regression on the previous bin, and on the same x of an earlier segment.
    minor : float
        Of every finer effect on ln σ or on a regression.
    """

    smooth: float
    neighbour: float
    across: float
    minor: float


def amplitude_effect(d: int) -> Effect:
    """Return one free scale for all columns."""
    return Effect("scale", np.ones((d, 1)), FREE, doubt=0)


def unit_effect(scatter: Scatter) -> Effect:
    """Return the free scales that absorb a change of units."""
    d = len(scatter.sigma)
    if scatter.bins is None:
        return Effect("scale", sparse.eye_array(d), FREE, doubt=0)
    return Effect("scale", scatter.segments.power_laws, FREE * np.sqrt(d), doubt=0)


def _same_x(segments: Segments) -> sparse.csr_array:
    """Return a function for each x that several segments share."""
    _, index, counts = np.unique(segments.x, return_inverse=True, return_counts=True)
    return sparse.eye_array(counts.size, format="csr")[index][:, counts > 1]


def adjustments(segments: Segments, widths: Widths) -> list[Effect]:
    """Return a free amplitude, and small changes of the variances and of the near correlations."""
    d, waves, minor = len(segments.x), segments.waves(), widths.minor
    scales = [(waves, widths.smooth), (sparse.eye_array(d), minor / 2)]
    # A window mixes the first bin with scales that were cut, or that the survey lacks.
    scales.append((segments.split((segments.position == 0)[:, None] * 1.0), 2 * minor))
    if len(segments.members) > 1:
        scales.append((segments.split(np.ones((d, 1))), widths.smooth))
        scales += [(segments.split(waves), minor), (_same_x(segments), minor / 2)]
    effects = [Effect("scale", basis, width) for basis, width in scales]
    return [amplitude_effect(d), *effects, *link_effects(segments, widths)]


def power_law_effects(scatter: Scatter, widths: Widths) -> list[Effect]:
    """Return free power laws for σ, the near correlations, and departures from those laws.

    The departures are smooth, or jagged, or follow the mean.
    """
    segments, (d, m) = scatter.segments, scatter.contrasts.shape
    scales, waves, minor = [], segments.waves(), widths.minor
    if scatter.bins is not None:
        scales = [(segments.detrend(waves), widths.smooth), (sparse.eye_array(d), minor)]
        if len(segments.members) > 1:
            scales += [(segments.detrend(segments.split(waves)), minor), (_same_x(segments), minor)]
        ratio = np.abs(scatter.signal) / scatter.sigma
        strong = np.array([np.median(ratio[columns]) > 1 for columns in segments.members])
        size = np.log(np.hypot(scatter.signal, scatter.sigma / np.sqrt(m)))
        scales.append((segments.detrend(size * strong[segments.segment])[:, None], 0.3))
    effects = [Effect("scale", basis, width) for basis, width in scales]
    return [unit_effect(scatter), *effects, *link_effects(segments, widths)]


def link_effects(segments: Segments, widths: Widths) -> list[Effect]:
    """Return the effects of each column's regression on its neighbours.

    A coefficient is shared by all columns. Those of the nearest neighbours may also drift along x
    and differ between segments.
    """
    d, n_segments = len(segments.x), len(segments.members)
    backs = range(1, min(n_segments, _MOST_SEGMENTS_BACK + 1))
    links = [(segments.earlier(1), widths.neighbour, True)]
    links += [(segments.across(back), widths.across, True) for back in backs]
    links += [(segments.earlier(j + 1), widths.minor / j, False) for j in range(1, _MOST_LAGS)]
    links += [(segments.across(1, shift), widths.minor / 2, False) for shift in (-1, 1)]
    effects = []
    for parents, width, near in links:
        columns = np.flatnonzero(linked := parents != np.arange(d))
        bases = [(np.ones((d, 1)), width)]
        if near:
            bases.append((segments.waves(count=4), widths.minor))
        if near and (each := segments.split(linked[:, None] * 1.0)).shape[1] > 1:
            bases.append((each, widths.minor))
        pairs = np.column_stack([columns, parents[columns]])
        effects += [Effect("link", basis[columns], size, pairs=pairs) for basis, size in bases]
    # A segment's first bins have fewer parents to explain them, so their innovations are larger.
    edge = np.column_stack([segments.position == 0, (segments.position == 1) / 3])
    return [*effects, Effect("innovation", edge, widths.neighbour / 3)]


def regression_effects(segments: Segments, d: int) -> list[Effect]:
    """Return the regression of a few last columns, such as BAO parameters, on all before them.

    `segments` is that of the other columns.
    """
    first = len(segments.x)
    pairs = np.mgrid[first:d, :first].reshape(2, -1).T
    free, smooth = sparse.eye_array(len(pairs)), [segments.split(segments.waves(0))] * (d - first)
    return [
        Effect("innovation", np.eye(d - first), 0.1, first=first),
        Effect("link", free, 0.03, pairs=pairs),
        Effect("link", sparse.block_diag(smooth), 0.02, pairs=pairs),
    ]


def smooth_shapes(scatter: Scatter, root: Array) -> tuple[Array, int]:
    """Return the means of the vector and of each segment, then slow waves; and how many means."""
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
    shapes *= damping * np.sqrt(_COHERENCE * extent) / np.linalg.norm(shapes, axis=0)
    return shapes, means.shape[1]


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
        effects.append(Effect("factor", sparse.eye_array(d), FREE, 0, row * d, start=start))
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
    segments, (d, m) = scatter.segments, left.shape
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
        effects.append(Effect("factor", shape, 1.0, doubt=0, first=d, start=1.0))
        effects.append(Effect("factor", shape * segments.waves(), 0.05, first=d))
        if len(segments.members) > 1:
            each = segments.split(shape * segments.waves(0, 3))
            effects.append(Effect("factor", each, 0.03, first=d))
    return effects


def reshaped_mode(segments: Segments, root: Array, shapes: Array, d: int) -> list[Effect]:
    """Return the main mode of whitened `shapes`, times a free smooth function in each segment.

    The segments are the first of `d` columns.
    """
    mode = shapes @ np.linalg.svd(shapes, full_matrices=False)[2][:1].T
    changes = segments.split(root @ mode * segments.waves(first=0, damping=0.75)).toarray()
    size = Effect("factor", np.pad(mode, [(0, d - len(mode)), (0, 0)]), 1.0, doubt=0, start=1.0)
    return [size, Effect("factor", whiten(root, changes), 0.2)]
