"""The figure of data, model and residuals."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import SubFigure

from cobaya_shrinkage.analysis.analysis import Analysis
from cobaya_shrinkage.commands.shared.plots import canvas, look, plain, save
from cobaya_shrinkage.statistics import Bins, JointBins
from cobaya_shrinkage.support.arrays import Array

# The power of x that flattens a statistic, and the label of that product.
_FLATTENED = {
    "power_multipoles": (1, "k P(k)  [(Mpc/h)²]"),
    "correlation_multipoles": (2, "s² ξ(s)  [(Mpc/h)²]"),
}
_MOST_OVERLAID = 6


def _panel(panel: SubFigure, title: str, bins: Bins, table: Array) -> None:
    """Draw one statistic; the rows of `table` are the data, the model and the errors."""
    top, bottom = panel.subplots(2, sharex=True, height_ratios=(3, 1))
    data, model, errors = table
    power, label = _FLATTENED.get(bins.statistic, (0, "data and best fit"))
    segments = [*bins.segments.values()]
    overlaid = len(segments) <= _MOST_OVERLAID
    # Many curves would hide each other, and many triangles share a perimeter.
    in_order = not overlaid or bins.states("triangles").any()
    places = np.arange(len(bins)) if in_order else bins.x
    for index, columns in enumerate(segments):
        kept = columns[np.argsort(places[columns], kind="stable")]
        x, weight, name = places[kept], bins.x[kept] ** power, plain(bins.segment_label(kept[0]))
        dots = look(index) | {"ms": 4 if len(bins) < 200 else 2, "ls": ""}
        dots |= {} if overlaid else {"marker": "."}
        top.errorbar(x, weight * data[kept], weight * errors[kept], label=name, lw=1, **dots)
        top.plot(x, weight * model[kept], color=dots["color"], lw=1.5 if overlaid else 0.7)
        bottom.plot(x, (data - model)[kept] / errors[kept], **dots)
    if not power and model.min() > 0 and model.max() > 100 * model.min():
        top.set(yscale="log", ylim=(model.min() / 3, 3 * model.max()))
    if overlaid and len(segments) > 1:
        top.legend()
    bottom.axhspan(-1, 1, color="0.9", zorder=0)
    bottom.axhline(0, color="0.4", lw=0.8)
    top.set(title=plain(title), ylabel=label)
    bottom.set(xlabel="bin, in order" if in_order else bins.x_label, ylabel="residual / σ")
    if not overlaid:
        named = segments[:: -(-len(segments) // 28)]
        labels = [plain(bins.segment_label(columns[0])) for columns in named]
        bottom.set_xticks([columns[0] for columns in named], labels, rotation=90, size=7)
        bottom.set_xlabel(f"{bins.x_label}, within each curve")


def _statistics(name: str, analysis: Analysis, model: Array) -> Iterator[tuple[str, Bins, Array]]:
    """Yield the arguments of `_panel` for each statistic of a vector."""
    bins = analysis.measurement.bins
    table = np.array([analysis.measurement.data, model, np.sqrt(np.diag(analysis.covariance))])
    if isinstance(bins, JointBins):
        for block, own in bins.blocks.items():
            yield f"{name}: {block}", own, table[:, bins.columns(block)]
    else:
        yield name, bins, table


def save_figure(samples: Sequence[tuple[str, Analysis, Array]], path: Path) -> None:
    """Save a panel for each statistic of each name, analysis and best-fitting model."""
    shown = [one for sample in samples for one in _statistics(*sample)]
    columns = min(len(shown), 2)
    rows = -(-len(shown) // columns)
    wide = columns == 1 and len(shown[0][1]) > 200
    figure = canvas(13 if wide else 6.5 * columns, 5 * rows)
    panels = figure.subfigures(rows, columns, squeeze=False).ravel()
    for panel, arguments in zip(panels, shown, strict=False):
        _panel(panel, *arguments)
    save(figure, path, dpi=130)
