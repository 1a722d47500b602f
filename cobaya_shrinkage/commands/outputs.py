"""The rules for files that a command writes: none is overwritten unasked, and no input ever."""

import glob
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any


def claim(paths: Iterable[Path], force: bool, *inputs: Mapping[str, Any]) -> None:
    """Make the folders of `paths`, if none is in the way, nor named in any options of `inputs`."""
    for path in paths:
        for options in inputs if path.is_file() else ():
            _spare(path, options)
        if path.is_dir():
            raise ValueError(f"{path} is a folder. Give the name of a file.")
        if path.exists() and not force:
            raise ValueError(f"{path} exists. Choose another name, or overwrite it with --force.")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ValueError(f"Cannot make the folder {path.parent}: {error.strerror}.") from None


def figure_path(name: str | os.PathLike[str]) -> Path:
    """Return the path of a figure, if it ends as one."""
    if Path(name).suffix.lower() not in (".png", ".pdf", ".svg"):
        raise ValueError(f"The plot {name} must end in .png, .pdf or .svg.")
    return Path(name)


def _names(value: Any) -> Iterator[str]:
    if isinstance(value, str | os.PathLike):
        yield os.fspath(value)
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _names(item)


def _spare(output: Path, options: Mapping[str, Any]) -> None:
    """Refuse to write over a file that `options` name, by itself, a glob or its folder."""
    root = Path(options.get("path") or "").expanduser()
    folders = output.parent, output.resolve().parent  # A link's target is what gets written.
    for option, value in options.items():
        for name in _names(value if option != "path" else None):
            path = root / Path(name).expanduser()
            found = [path] if path.exists() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
            places = (output, *folders) if option.endswith(("mocks", "models")) else (output,)
            if any(match.samefile(place) for match in found for place in places):
                raise ValueError(
                    f"{output} is among the inputs (`{option}`), which are never changed. Choose "
                    "another name."
                )
