"""What all figures share: their look, their layout, and how they are saved."""

import base64
import io
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.mathtext import MathTextParser

from cobaya_shrinkage.support.arrays import Array
from cobaya_shrinkage.support.files import write_whole

# Paul Tol's "muted" colours, which colour-blind readers can tell apart, and three more.
COLOURS = (
    *("#332288", "#CC6677", "#117733", "#DDAA33", "#66AADD", "#882255"),
    *("#44AA99", "#999933", "#AA4499", "#EE7733", "#555555", "#0077BB"),
)
BAND = "0.88"
_MARKERS = "osD^vP*X<>ph"


@dataclass(frozen=True, eq=False)
class Plot:
    """A figure of a page that is still to be drawn, which another process can do.

    Attributes
    ----------
    name, caption : str
    panels : sequence of callable
        Each draws on the axes that it is given. The labels that they set make one legend.
    size : (float, float) or None
        The inches of one row of panels. With None, they are small and fill a grid.
    labels : sequence of str
        Of the x and the y axis, if all panels have the same.
    share_y : bool
    """

    name: str
    caption: str
    panels: Sequence[Callable[[Axes], None]]
    size: tuple[float, float] | None = None
    labels: Sequence[str] = ()
    share_y: bool = False

    def draw(self) -> Figure:
        """Return the figure."""
        count = len(self.panels)
        columns = min(count, 4 if count in (4, 7, 8) or count > 9 else 3)
        rows = -(-count // columns)
        figure = canvas(*self.size or (min(3.4 * max(columns, 2), 11), 2.6 * rows + 0.4))
        every = figure.subplots(rows, columns, sharey=self.share_y, squeeze=False).ravel()
        legend: dict[str, Any] = {}
        for axes, panel in zip(every, self.panels, strict=False):
            panel(axes)
            legend |= {
                name: line for line, name in zip(*axes.get_legend_handles_labels(), strict=True)
            }
        for axes in every[count:]:
            axes.remove()
        for label, put in zip(self.labels, (figure.supxlabel, figure.supylabel), strict=False):
            put(plain(label), size=10)
        if legend:
            place: Any = "outside right center" if count == 1 else "outside upper right"
            figure.legend(legend.values(), legend, loc=place, ncols=1 if count == 1 else 4)
        return figure

    def render(self, pdf: Path) -> str:
        """Draw the figure and save it as PDF, and return it as PNG for the page."""
        figure, image = self.draw(), io.BytesIO()
        figure.savefig(image, format="png", dpi=110)
        figure.set_layout_engine("none")  # The layout is done, and is half of a drawing's time.
        save(figure, pdf, metadata={"CreationDate": None})
        return base64.b64encode(image.getvalue()).decode()


def canvas(width: float, height: float) -> Figure:
    """Return an empty figure of this size in inches, which needs no screen."""
    return Figure(figsize=(width, height), layout="constrained")


def save(figure: Figure, path: Path, **options: Any) -> None:
    """Write a figure in the format that `path` ends in."""
    write_whole(path, partial(figure.savefig, format=path.suffix[1:].lower(), **options))


def look(index: int) -> dict[str, Any]:
    """Return the colour and the marker of a figure's series."""
    return {"color": COLOURS[index % len(COLOURS)], "marker": _MARKERS[index % len(_MARKERS)]}


def banded(x: Any, y: Array, band: Sequence[Any], labels: Sequence[str], axes: Axes) -> None:
    """Draw points over the band in which they belong, given as its low edge, middle and top."""
    low, middle, high = np.broadcast_arrays(*band, x)[:3]
    axes.fill_between(x, low, high, color=BAND, lw=0)
    axes.plot(x, middle, "--", color="0.4", lw=1)
    axes.plot(x, y, ".", color=COLOURS[0], ms=7 if len(x) < 100 else 2)
    axes.set(xlabel=labels[0], ylabel=labels[1])
    axes.locator_params(axis="x", nbins=3, integer=x.dtype == int)


def by_bin(values: Array, noise: Any, label: str, axes: Axes, level: float = 0) -> None:
    """Draw a value for each bin, over the band of their noise around a level."""
    band = level - noise, level, level + noise
    banded(np.arange(len(values)), values, band, ("bin of the data vector", label), axes)


def histogram(values: Array, law: Any, label: str, axes: Axes, mark: float | None = None) -> None:
    """Draw values, with any SciPy distribution that they should follow, and any data's `mark`."""
    bars = min(max(round(2 * len(values) ** 0.5), 8), 40)
    reach = np.r_[values, law.interval(0.999) if law else []]
    edges = axes.hist(values, bars, range=(reach.min(), reach.max()), color=COLOURS[4])[1]
    if law:
        x = np.linspace(edges[0], edges[-1], 400)
        axes.plot(x, len(values) * (edges[1] - edges[0]) * law.pdf(x), color=COLOURS[0])
    if mark is not None:
        axes.axvline(mark, color=COLOURS[1], lw=2, label="the data")
    axes.set(xlabel=label, ylabel="count")
    axes.locator_params(axis="y", integer=True)


def plain(text: object) -> str:
    """Return a user's name so that Matplotlib shows it as it is, and not as a formula."""
    return str(text).replace("$", r"\$")


def is_formula(latex: object) -> bool:
    """Return whether a user's label is plain mathematics, which a figure and a paper can show."""
    try:
        MathTextParser("path").parse(f"${latex}$")
    except ValueError:
        return False
    return isinstance(latex, str) and latex.isascii() and not re.search("[$%#&]", latex)


def titled(name: str, labels: Mapping[str, str]) -> str:
    """Return a parameter's label for a figure, or else its name."""
    return f"${labels[name]}$" if name in labels else plain(name)
