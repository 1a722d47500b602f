"""What all figures share: their look, and how they reach a page."""

import base64
import io
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from cobaya_shrinkage.support.files import write_whole

# Paul Tol's "muted" colours, which colour-blind readers can tell apart, and three more.
COLOURS = (
    *("#332288", "#CC6677", "#117733", "#DDAA33", "#66AADD", "#882255"),
    *("#44AA99", "#999933", "#AA4499", "#EE7733", "#555555", "#0077BB"),
)
MARKERS = "osD^vP*X<>ph"


@dataclass(frozen=True, eq=False)
class PageFigure:
    """A figure that is still to be drawn, which another process can do."""

    name: str
    caption: str
    draw: Callable[[], Figure]


def render(task: tuple[PageFigure, Path]) -> str:
    """Draw a figure and save it as PDF, and return it as PNG for the page."""
    figure, image = task[0].draw(), io.BytesIO()
    figure.savefig(image, format="png", dpi=110)
    figure.set_layout_engine("none")  # The layout is done, and is half of a drawing's time.
    write_whole(task[1], partial(figure.savefig, format="pdf", metadata={"CreationDate": None}))
    return base64.b64encode(image.getvalue()).decode()


def canvas(width: float, height: float) -> Figure:
    """Return an empty figure of this size in inches, which needs no screen."""
    return Figure(figsize=(width, height), layout="constrained")


def panels(count: int) -> tuple[Figure, list[Axes]]:
    """Return a figure of `count` small panels."""
    columns = min(count, 4 if count in (4, 7, 8) or count > 9 else 3)
    rows = -(-count // columns)
    figure = canvas(min(3.4 * max(columns, 2), 11), 2.6 * rows + 0.4)
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def mark_sizes(axes: Axes, sizes: Iterable[float]) -> None:
    """Make the x axis logarithmic, with a tick at each of these numbers of mocks."""
    ticks = sorted(set(sizes))
    axes.set(xscale="log", xticks=ticks, xticklabels=[f"{n:g}" for n in ticks])
    axes.xaxis.set_minor_formatter(NullFormatter())


def plain(text: object) -> str:
    """Return a user's name so that Matplotlib shows it as it is, and not as a formula."""
    return str(text).replace("$", r"\$")


def with_error(value: float, error: float, digits: int = 3) -> str:
    """Return a value and its error, both to so many `digits` of the error."""
    place = math.floor(math.log10(error))
    if place < -6:
        power = math.floor(math.log10(max(abs(value), error)))
        return f"({with_error(value / 10**power, max(error / 10**power, 1e-6), digits)})e{power}"
    decimals = max(0, digits - 1 - place)
    return f"{value:.{decimals}f} ± {error:.{decimals}f}"
