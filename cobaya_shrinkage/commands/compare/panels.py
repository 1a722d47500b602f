"""How each kind of panel in the comparison is drawn. Each takes its axes last."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm

from cobaya_shrinkage.commands.shared.linearised import NOMINAL, Surface
from cobaya_shrinkage.commands.shared.plots import COLOURS, look, plain
from cobaya_shrinkage.support.arrays import Array

# What to draw under each name of a legend.
ByName = Mapping[Any, Any]


def matrix(title: str, values: Array, axes: Axes) -> None:
    """Draw the absolute values of a covariance or a precision."""
    size = np.abs(values)
    scale = LogNorm(np.percentile(size[size > 0], 2), size.max(), clip=True)
    axes.figure.colorbar(axes.imshow(size, norm=scale, interpolation="nearest"))
    axes.set(title=f"|{title}|", xlabel="column", ylabel="row")
    axes.locator_params(integer=True)


def histograms(title: str, label: str, series: ByName, axes: Axes) -> None:
    """Draw a histogram for each target, over values from 0 to 1."""
    edges = np.linspace(0, 1.0001, 11 if len(series) > 1 else 21).tolist()
    names = [name and plain(f"{name} target") for name in series]
    axes.hist([*series.values()], edges, color=COLOURS[: len(series)], label=names)
    axes.set(title=title, xlabel=label, ylabel="sets")
    axes.locator_params(axis="y", integer=True)


def mixing(target: str, series: ByName, axes: Axes) -> None:
    """Draw α against β for one target, with a colour for each size."""
    for index, (name, weights) in enumerate(series.items()):
        axes.plot(*weights, ls="", ms=3, label=name, **look(index))
    axes.set(title=plain(f"{target} target"), xlabel="α", ylabel="β")
    axes.locator_params(nbins=4)


def spectrum(title: object, values: list[Array], reference: Array | None, axes: Axes) -> None:
    """Draw a contender's precision eigenvalues: the median and the 16 to 84% range."""
    low, median, high = np.percentile(values, [16, 50, 84], axis=0)
    rank = np.arange(1, len(median) + 1)
    axes.fill_between(rank, low, high, color=COLOURS[4], alpha=0.5, lw=0)
    axes.plot(rank, median, color=COLOURS[0])
    if reference is not None:
        axes.plot(rank, reference, "--", color=COLOURS[1])
    axes.set_yscale("log")
    axes.minorticks_off()
    axes.locator_params(axis="x", integer=True)
    axes.set_title(plain(title), size=9)


def curves(series: ByName, axes: Axes) -> None:
    """Draw one line for each contender, through its x and y, and a dashed zero."""
    for index, (name, (x, y)) in enumerate(series.items()):
        axes.plot(x, y, label=plain(name), ms=5, markevery=max(1, len(x) // 20), **look(index))
    axes.axhline(0, color="0.4", ls="--", lw=1)
    axes.locator_params(axis="x", integer=True)


def _outline(axes: Axes, surface: Surface, colour: str, filled: bool = False) -> list[Any]:
    """Draw the 68 and 95% regions, or one parameter's density; return the extent drawn."""
    density = np.exp(surface.log_density - surface.log_density.max())
    order = np.argsort(density, axis=None)[::-1]
    cells = np.prod(np.meshgrid(*map(np.gradient, surface.axes), indexing="ij"), axis=0)
    mass = np.cumsum((density * cells).ravel()[order])
    ends = np.searchsorted(mass / mass[-1], [NOMINAL["95"], NOMINAL["68"]])
    levels = density.ravel()[order][ends] * [0.999, 1]
    if density.ndim == 1:
        axes.plot(surface.axes[0], density / mass[-1], color=colour, lw=2.5 if filled else 1)
    elif filled:
        axes.contourf(*surface.axes, density.T, [*levels, 2], colors=[colour + "55", colour + "aa"])
    else:
        axes.contour(*surface.axes, density.T, levels, colors=colour, linewidths=(0.8, 1.4))
    inside = np.nonzero(density >= levels[0])
    return [(axis[at].min(), axis[at].max()) for axis, at in zip(surface.axes, inside, strict=True)]


def contours(title: object, surfaces: list[Surface], reference: Surface, axes: Axes) -> None:
    """Draw a contender's posteriors over the reference's."""
    extents = [_outline(axes, reference, COLOURS[1], filled=True)]
    for surface, shade in zip(surfaces, (COLOURS[0], COLOURS[4], COLOURS[2]), strict=False):
        extents.append(_outline(axes, surface, shade))
    low, high = np.min(extents, axis=0)[:, 0], np.max(extents, axis=0)[:, 1]
    limits = np.transpose([low - 0.15 * (high - low), high + 0.15 * (high - low)])
    axes.set(**dict(zip(("xlim", "ylim"), limits, strict=False)))
    axes.locator_params(nbins=4)
    axes.set_title(plain(title), size=9)


def intervals(
    labels: Sequence[object], title: str, ideal: float, series: ByName, axes: Axes
) -> None:
    """Draw points with error bars. Each series has a row (low, centre, high) for each label."""
    places = np.arange(len(labels))
    for index, (name, values) in enumerate(series.items()):
        low, centre, high = np.where(np.isfinite(values), values, np.nan).T
        y, bars = places + 0.7 * (index + 0.5) / len(series) - 0.35, [centre - low, high - centre]
        axes.errorbar(centre, y, xerr=bars, label=plain(name), ls="", ms=4, lw=1, **look(index))
    for place in places[::2]:
        axes.axhspan(place - 0.5, place + 0.5, color="0.94", zorder=0, lw=0)
    axes.axvline(ideal, color="0.3", ls="--", lw=1)
    axes.set(xlabel=title, ylim=(len(labels) - 0.5, -0.5))
    axes.set_yticks(places, map(plain, labels), size=9)


def ranking(labels: Sequence[object], title: str, best: float, gaps: Array, axes: Axes) -> None:
    """Draw `intervals` for the gaps to the best, on an axis that is logarithmic past 1."""
    intervals(labels, title, best, {"": best + gaps}, axes)
    axes.set_xscale("symlog", linthresh=1)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlim(left=best + min(gaps.min(), 0) - 0.1)
