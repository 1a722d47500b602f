"""Finding where a text table starts, what separates its cells, and what its columns are called."""

import csv
import re
from collections.abc import Sequence

from cobaya_shrinkage.readers.fields import UNITS, meaning, pole

_REAL = r"(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[ed][+-]?[0-9]+)?|nan|inf(?:inity)?"
NUMBER = re.compile(rf"\(?([+-]?(?:{_REAL}))(?:(?:\+-|[+-])(?:{_REAL})j\)?)?", re.IGNORECASE)
COMMENT = ("#", "%", "!", "//")
_POSITIONS = {"k", "mean", "centre", "x", "ell"}
# A header is looked for this many lines into the file, comments aside.
_REACH = 200


def delimiter_of(line: str) -> str | None:
    """Return the separator of a line's cells, or None for white space."""
    line = re.sub(r'"[^"]*"', "q", line)
    if ";" in line:
        return ";"
    if "\t" in line and not re.search(r",\t|[\d.] +[+-]?[\d.]", line):
        return "\t"
    return next((mark for mark in ",|" if mark in line), None)


def cells_of(line: str) -> list[str]:
    """Return the cells of a line that are not empty."""
    line = line.partition("#")[0]
    delimiter = delimiter_of(line) or " "
    row = line.replace("\t", " ") if delimiter == " " else line
    cells = next(csv.reader([row], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells if cell.strip()]


def first_row(lines: Sequence[str]) -> int:
    """Return the place of the table's first row among lines that are not comments.

    A damaged row must not pass for a title, so a line just above the numbers belongs to the table
    if it is much like them. It is then refused where it is parsed.
    """

    def share(line: str) -> float:
        cells = cells_of(line)
        return sum(bool(NUMBER.fullmatch(cell)) for cell in cells) / max(len(cells), 1)

    width, delimiter = len(cells_of(lines[-1])), delimiter_of(lines[-1])

    def is_row(line: str) -> bool:
        cells = cells_of(line)
        digits = sum(character.isdigit() for character in line)
        numeric = any(re.match(r"[+-]?\.?\d", cell) for cell in cells)
        # Marks in a label can make a row seem to have another delimiter than the table's.
        ends_alike = delimiter and NUMBER.fullmatch(line.rpartition(delimiter)[2].strip())
        in_step = len(cells) == width and numeric
        has_all = bool(ends_alike) and line.count(delimiter or "") >= width - 1
        return digits > sum(map(str.isalpha, line)) or in_step or has_all

    usual = share(lines[-1]) or 1.0
    for place, line in enumerate(lines[:_REACH]):
        if share(line) >= usual and (usual == 1 or is_row(line)):
            while place and is_row(lines[place - 1]):
                place -= 1
            return place
    raise ValueError("it holds no table of numbers. Check that it is the right file.")


def _names_in(line: str) -> list[str]:
    """Return the names in a line, without the units, a label in front, or column numbers."""
    line = line.strip().lstrip("".join(COMMENT))
    line = re.sub(r"^[\s\d]*(format|columns?|cols)\s*[:=]", "", line, flags=re.IGNORECASE)
    line = re.sub(r"(?<=\s)\d+[:.)]\s*(?=[A-Za-z])", "", UNITS.sub("", line))
    delimiter = delimiter_of(line)
    if delimiter is None:
        return cells_of(line)
    names = next(csv.reader([line.lstrip(" ")], delimiter=delimiter, skipinitialspace=True))
    return [name.strip() for name in names]


def column_names(above: Sequence[str], filled: Sequence[bool]) -> list[str] | None:
    """Return the names of the columns that hold anything, or None if no line names them.

    Parameters
    ----------
    above : sequence of str
        The lines above the table, comments included.
    filled : sequence of bool
        For each column, whether it holds anything.
    """
    width = sum(filled)
    unknown = None
    for distance, line in enumerate(reversed(above)):
        names = _names_in(line)
        if len(names) == len(filled):
            names = [name for name, used in zip(names, filled, strict=True) if used]
        else:
            names = [name for name in names if name]
        senses = [meaning(name) for name in names]
        comment = line.lstrip().startswith(COMMENT)
        placed = bool(_POSITIONS.intersection(senses))
        understood = sum(sense is not None for sense in senses)
        if "=" in UNITS.sub("", line) or not any(names):
            continue
        if len(names) == width:
            complete = understood == width and set(senses) != {"skip"}
            if complete or senses[0] in _POSITIONS or (placed and not comment):
                return names
            if placed and 2 * understood >= width:
                return names
            # With its position under an unknown name, a header still tells values from errors.
            has_poles = any(pole(sense) is not None for sense in senses)
            if has_poles and (all(senses[1:]) or names[0].lower().startswith("k")):
                return names
            if distance == 0 and (not comment or (senses[0] is None and "skip" in senses)):
                unknown = names
        elif len(names) > width and all(senses[:width]) and not any(senses[width:]) and placed:
            return names[:width]
        elif placed and understood == len(names) and any(pole(s) is not None for s in senses):
            raise ValueError(
                f"its header names {len(names)} columns ({', '.join(names)}), but its rows have "
                f"{width}. Correct the header."
            )
    return unknown
