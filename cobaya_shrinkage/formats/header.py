"""Finding where a text table starts, what separates its cells, and what its columns are called."""

import csv
import re
from collections.abc import Sequence
from functools import lru_cache

from cobaya_shrinkage.formats.names import BRACKETS, POSITIONS, is_known, meaning, plain

_REAL = r"(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[ed][+-]?[0-9]+)?|nan|inf(?:inity)?"
NUMBER = re.compile(rf"\(?([+-]?(?:{_REAL}))(?:(?:\+-|[+-])(?:{_REAL})j\)?)?", re.IGNORECASE)
COMMENT = ("#", "%", "!", "//")
_NUMERIC = re.compile(r"\(?[+-]?[.,]?\d|e[+-]\d")
_LEADING = (*POSITIONS, "ell", "ids")
_STATED_UNIT = re.compile(rf"([^\s,;|#%\[(]+)(?:\([ksr]\))?\s*({BRACKETS.pattern}|\sin \S*pc\S*)")
_MARKUP = re.compile(r"\\?(mathrm|rm)|[\s$\\{}^*()\[\],.·]")
_SPELLINGS = {
    "h/Mpc": ("h/mpc", "hmpc-1", "mpc-1h", "mpc/h-1", "1/mpc/h"),
    "Mpc/h": ("mpc/h", "h-1mpc", "mpch-1"),
    "(Mpc/h)³": ("mpc/h3", "mpc3/h3", "h-3mpc3", "mpc3h-3", "h-1mpc3", "h/mpc-3", "mpch-13"),
}
# A table must start within this many lines, comments aside, so that prose is refused quickly.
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
    last, delimiter = cells_of(lines[-1]), delimiter_of(lines[-1])

    def share(cells: list[str]) -> float:
        return sum(bool(NUMBER.fullmatch(cell)) for cell in cells) / max(len(cells), 1)

    def is_row(line: str) -> bool:
        # Marks in a label can make a row seem to have another delimiter than the table's.
        cells = line.split(delimiter) if delimiter and delimiter in line else cells_of(line)
        cells = [cell for cell in (cell.strip(' "') for cell in cells) if cell]
        numeric = sum(bool(_NUMERIC.match(cell)) for cell in cells)
        if not numeric or meaning(cells[0]) in _LEADING:
            return False
        return len(cells) == len(last) or 2 * numeric > len(cells)

    usual = share(last) or 1.0
    for place, line in enumerate(lines[:_REACH]):
        if share(cells_of(line)) >= usual and (usual == 1 or is_row(line)):
            while place and is_row(lines[place - 1]):
                place -= 1
            return place
    raise ValueError(
        f"it holds no table of numbers, and ends in {lines[-1].strip()[:40]!r}. Check that it is "
        "the right file, and that its numbers have no marks for thousands."
    )


def names_in(line: str) -> list[str]:
    """Return the names in a line, less their units and numbers, a label in front, and settings."""
    line = BRACKETS.sub("", line.strip().lstrip("".join(COMMENT)))
    line = re.sub(r"^[\s\d]*(format|columns?|cols)\s*[:=]", "", line, flags=re.IGNORECASE)
    line = re.sub(r"(?<=\s)\d+[:.)]\s*(?=[A-Za-z])|[,;]?\s+\w+\s*=\s*[^\s,;]+", "", line)
    if (delimiter := delimiter_of(line)) is None:
        return cells_of(line)
    names = next(csv.reader([line.lstrip(" ")], delimiter=delimiter, skipinitialspace=True))
    return [name.strip() for name in names]


@lru_cache(maxsize=16)
def column_names(above: tuple[str, ...], filled: tuple[bool, ...]) -> dict[int, str] | None:
    """Return the name of each column that has one or holds anything; None if there is no header.

    The header is the line with one name a column and the most names that we know. One with no
    such name must stand right above the table.

    Parameters
    ----------
    above : tuple of str
        The lines above the table, comments included.
    filled : tuple of bool
        For each column, whether it holds anything.
    """
    best, most = None, -1
    for distance, line in enumerate(reversed(above)):
        names = names_in(line)
        if len(names) == len(filled):
            places = [place for place, name in enumerate(names) if name or filled[place]]
            names = [names[place] for place in places]
        else:
            places = [place for place, used in enumerate(filled) if used]
            names = [name for name in names if name]
        width, known = len(places), [is_known(name) for name in names]
        remark_follows = len(names) > width > 1 and all(known[:width]) and not any(known[width:])
        # Only a data frame's first column goes without a name.
        fits = (len(names) == width and all(names[1:]) and any(names)) or remark_follows
        if fits and sum(known) > most and (distance == 0 or any(known)):
            best, most = dict(zip(places, names, strict=False)), sum(known)
    return best


@lru_cache(maxsize=16)
def stated_units(above: tuple[str, ...]) -> dict[str, str]:
    """Return the unit that the lines above a table give each name, beside it or in a row below."""
    units: dict[str, str] = {}
    for line, below in zip(above, [*above[1:], ""], strict=False):
        if "pc" in below.lower():
            cells = cells_of(re.sub(r"(?i)^[#%!/\s]*(units?\s*:)?", "", below))
            row = dict(zip(map(plain, names := names_in(line)), cells, strict=False))
            row = {name: cell for name, cell in row.items() if re.search("[A-Za-z]", cell)}
            if len(names) == len(cells) and all("pc" in cell.lower() for cell in row.values()):
                units |= row
        for name, unit in _STATED_UNIT.findall(line):
            # Round brackets may also hold an argument or a remark.
            if "pc" in unit.lower() or re.match(r"\[.*[A-DF-Za-df-z]", unit):
                units[plain(name)] = unit.strip().removeprefix("in ").rstrip(",;.")
    return units


def is_unit(stated: str, expected: str) -> bool:
    """Say whether a stated unit is the expected one, in any usual spelling."""
    text = stated.lower().translate(str.maketrans("⁻−¹³", "--13"))
    # A remark may stand beside it.
    pieces = re.split(r"(?<!\\)[,;]|\bin ", text)
    return any(_MARKUP.sub("", piece) in _SPELLINGS[expected] for piece in pieces)
