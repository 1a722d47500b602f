"""The pieces that targets are built from, and how large each is expected to be."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from cobaya_shrinkage.estimators.empirical_bayes.parts import FREE, Effect, Parts
from cobaya_shrinkage.estimators.empirical_bayes.scatter import Scatter
from cobaya_shrinkage.estimators.empirical_bayes.segments import Segments

_MOST_LAGS = 4
_MOST_SEGMENTS_BACK = 6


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


def unit_effects(scatter: Scatter) -> list[Effect]:
    """Return the free scales that absorb a change of units."""
    d = len(scatter.sigma)
    if scatter.bins is None:
        return [Effect("scale", sparse.eye_array(d), FREE, doubt=0)]
    return [Effect("scale", scatter.segments.power_laws, FREE * np.sqrt(d), doubt=0)]


def _same_x(segments: Segments, width: float) -> Effect:
    """Return a scale for each x that several segments share."""
    _, index, counts = np.unique(segments.x, return_inverse=True, return_counts=True)
    each = sparse.csr_array((np.ones(index.size), (np.arange(index.size), index)))
    return Effect("scale", each[:, counts > 1], width)


def adjustments(segments: Segments, widths: Widths) -> Parts:
    """Return a free amplitude, and small changes of the variances and of the near correlations."""
    effects = [
        amplitude_effect(len(segments.x)),
        Effect("scale", segments.waves(), widths.smooth),
        Effect("scale", sparse.eye_array(len(segments.x)), widths.minor / 2),
        # A window mixes the first bin with scales that were cut, or that the survey lacks.
        Effect("scale", segments.split((segments.position == 0)[:, None] * 1.0), 2 * widths.minor),
    ]
    if len(segments.members) > 1:
        effects.append(
            Effect("scale", segments.split(np.ones((len(segments.x), 1))), widths.smooth)
        )
        effects.append(Effect("scale", segments.split(segments.waves()), widths.minor))
        effects.append(_same_x(segments, widths.minor / 2))
    return Parts(effects + link_effects(segments, widths))


def variance_effects(scatter: Scatter, widths: Widths) -> list[Effect]:
    """Return departures of ln σ from a power law: smooth, jagged, or following the mean."""
    segments, (d, m) = scatter.segments, scatter.contrasts.shape
    if scatter.bins is None:
        return []
    effects = [
        Effect("scale", segments.detrend(segments.waves()), widths.smooth),
        Effect("scale", sparse.eye_array(d), widths.minor),
    ]
    if len(segments.members) > 1:
        effects.append(
            Effect("scale", segments.detrend(segments.split(segments.waves())), widths.minor)
        )
        effects.append(_same_x(segments, widths.minor))
    ratio = np.abs(scatter.signal) / scatter.sigma
    strong = np.array([np.median(ratio[columns]) > 1 for columns in segments.members])
    size = np.log(np.hypot(scatter.signal, scatter.sigma / np.sqrt(m))) * strong[segments.segment]
    return [*effects, Effect("scale", segments.detrend(size)[:, None], 0.3)]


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
        effects += [
            Effect("link", basis[columns], size, columns=columns, parents=parents[columns])
            for basis, size in bases
        ]
    # A segment's first bins have fewer parents to explain them, so their innovations are larger.
    edge = np.column_stack([segments.position == 0, (segments.position == 1) / 3])
    return [*effects, Effect("innovation", edge, widths.neighbour / 3)]


def regression_effects(segments: Segments, d: int) -> list[Effect]:
    """Return the regression of a few last columns, such as BAO parameters, on all before them.

    `segments` is that of the other columns.
    """
    first = len(segments.x)
    effects = [Effect("innovation", np.eye(d - first), 0.1, columns=np.arange(first, d))]
    for basis, width in (
        (sparse.eye_array(first), 0.03),
        (segments.split(segments.waves(0)), 0.02),
    ):
        effects.append(
            Effect(
                "link",
                sparse.block_diag([basis] * (d - first)),
                width,
                columns=np.repeat(np.arange(first, d), first),
                parents=np.tile(np.arange(first), d - first),
            )
        )
    return effects
