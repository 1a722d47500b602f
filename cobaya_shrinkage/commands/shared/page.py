"""`report.html`: one file that needs no other, with its figures also saved as PDF."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from cobaya_shrinkage import __version__
from cobaya_shrinkage.commands.shared.style import PageFigure, render
from cobaya_shrinkage.likelihoods.chains import file_label
from cobaya_shrinkage.likelihoods.parallel import on_cores
from cobaya_shrinkage.support.files import write_whole


def write_page(
    command: str,
    figures: Mapping[str, Sequence[PageFigure]],
    folder: Path,
    jobs: int | None,
    **content: Any,
) -> None:
    """Write a command's `report.html` and `figures/`; `figures` has each likelihood's."""
    (folder / "figures").mkdir(exist_ok=True)
    # The last figures have the most panels, so they start first.
    flat = [(name, figure) for name, own in figures.items() for figure in own][::-1]
    tasks = [
        (figure, folder / "figures" / f"{file_label(name)}.{figure.name}.pdf")
        for name, figure in flat
    ]
    drawn = on_cores(render, tasks, "Drawing", jobs)
    templates = Environment(
        loader=PackageLoader("cobaya_shrinkage.commands", "."),
        autoescape=True,
        undefined=StrictUndefined,
    )
    images = {figure: image for (_, figure), image in zip(flat, drawn, strict=True)}
    page = templates.get_template(f"{command}/report.html").render(
        figures=figures, images=images, version=__version__, **content
    )
    write_whole(folder / "report.html", page)
