"""What `check` and `compare` return, and their `report.html`: one file that needs no other."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

from cobaya import mpi
from cobaya.log import NoLogging
from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from cobaya_shrinkage._version import __version__
from cobaya_shrinkage.commands.outputs import claim
from cobaya_shrinkage.commands.shared.plots import Plot
from cobaya_shrinkage.likelihoods.chains import file_label
from cobaya_shrinkage.support.files import write_whole
from cobaya_shrinkage.theories.parallel import on_cores

Section = TypeVar("Section")
Output = str | os.PathLike[str] | None


def load_template(name: str, *marks: Any) -> Template:
    """Return a template of the commands. `marks` replace Jinja's braces, which LaTeX needs."""
    loader, escape = PackageLoader("cobaya_shrinkage.commands", "."), name.endswith(".html")
    templates = Environment(loader=loader, autoescape=escape, undefined=StrictUndefined)
    return templates.overlay(*marks).get_template(name)


def claim_report(
    output: Output, names: Sequence[str], likelihoods: Sequence[object], force: bool
) -> None:
    """Check that neither the named files nor earlier figures of the likelihoods are in the way."""
    if output is None:
        return
    folder = Path(output)
    patterns = [f"figures/{file_label(str(like))}.*.pdf" for like in likelihoods]
    figures = [path for pattern in patterns for path in folder.glob(pattern)]
    mpi.from_root(claim)([*(folder / name for name in names), *figures], force)


@dataclass(frozen=True, eq=False)
class Findings(Generic[Section]):
    """What a command found; `print` shows it.

    Attributes
    ----------
    sections : list
        One for each likelihood, with its `name`.
    notes : list of str
        What was skipped or left out, and the run's warnings.
    """

    sections: list[Section]
    notes: list[str]

    def __str__(self) -> str:
        notes = "\n".join(f"Note: {note}" for note in self.notes)
        return "\n\n".join([*map(str, self.sections), notes]).strip()

    def write(self, folder: Path, jobs: int | None) -> None:
        """Write the command's files."""
        raise NotImplementedError

    def written(self, output: Output, jobs: int | None) -> Self:
        """Return the findings, once one MPI rank has written them to any `output`."""
        if output is not None and mpi.is_main_process():
            self.write(Path(output), jobs)
        return self

    def write_page(
        self, command: str, figures: Mapping[str, Sequence[Plot]], folder: Path, jobs: int | None
    ) -> None:
        """Write a command's `report.html`, and each likelihood's `figures` also as PDF."""
        (folder / "figures").mkdir(exist_ok=True)
        # The last figures have the most panels, so they start first.
        files = {
            plot: folder / "figures" / f"{file_label(name)}.{plot.name}.pdf"
            for name, own in figures.items()
            for plot in reversed(own)
        }
        with NoLogging(logging.INFO):  # Matplotlib would log each symbol that it substitutes.
            drawn = on_cores(lambda task: Plot.render(*task), [*files.items()], "Drawing", jobs)
        images = dict(zip(files, drawn, strict=True))
        template = load_template(f"{command}/report.html")
        page = template.render(vars(self), figures=figures, images=images, version=__version__)
        write_whole(folder / "report.html", page)
