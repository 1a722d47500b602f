"""Text tables: CSV, or columns separated by semicolons, tabs or spaces. Also a matrix as text."""

import csv
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cobaya_shrinkage.formats.contents import CORRECTED_MARK, Contents, Named, counts
from cobaya_shrinkage.formats.names import BRACKETS, POSITIONS, is_known, meaning, plain
from cobaya_shrinkage.support.arrays import Array

_REAL = r"(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[ed][+-]?[0-9]+)?|nan|inf(?:inity)?"
NUMBER = re.compile(rf"\(?([+-]?(?:{_REAL}))(?:(?:\+-|[+-])(?:{_REAL})j\)?)?", re.IGNORECASE)
_COMMENT = ("#", "%", "!", "//")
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
_SPREADSHEET_ERROR = re.compile(rb"#(N/A|NAME\?|(DIV/0|VALUE|REF|NUM|NULL)!)")
_LABELS = ("segment", "bin", "kind", "first", "second")
# How JSON, HTML and XML start.
_OTHER_START = re.compile(rb"(\xef\xbb\xbf)?\s*(\{\s*[\"']|\[\s*[-\d\[{\"]|<([!?]|(?s:.*)</))")


def read(raw: bytes) -> Contents:
    """Return a table's columns by name, or the whole table if nothing names them."""
    if b"\0" in raw or _OTHER_START.match(raw):
        raise ValueError(
            f"it is {'binary' if 0 in raw else 'JSON, HTML or XML'}, and not a UTF-8 text table, "
            "nor a .npy, .npz, HDF5 or FITS file. Save it as one of these."
        )
    # A spreadsheet's error would otherwise turn the rest of its row into a comment.
    lines = _SPREADSHEET_ERROR.sub(b"nan", raw).decode("utf-8-sig", errors="replace").splitlines()
    used = [place for place, line in enumerate(lines) if line.strip(' \t,;"\xa0')]
    places = [place for place in used if not lines[place].lstrip().startswith(_COMMENT)]
    if not places:
        raise ValueError("it holds no numbers. Check that it was written or copied in full.")
    rows = [lines[place].replace("−", "-") for place in places]
    if not any(_NUMERIC.match(cell) for row in rows for cell in _cells_of(row)):
        return Contents(bare=np.concatenate([_cells_of(row) for row in rows]))  # Labels.
    start = _first_row(rows)
    rows, places = rows[start:], places[start:]
    above = tuple(lines[place] for place in used if place < places[0])
    if places[-1] == len(lines) - 1 and not raw.endswith((b"\n", b"\r")):
        _check_last_number(rows)

    cells = _split(rows, places)
    filled = [True] * cells.shape[1] if cells.dtype == float else (cells != "").any(axis=0).tolist()
    names = _column_names(above, tuple(filled))
    if cells.dtype == float and names is None:
        return _without_frame(cells, above, rows[0])
    if cells.dtype != float:
        cells = _with_decimal_points(cells, places)
    named: Named = {}
    for place, name in (names or dict.fromkeys(np.flatnonzero(filled).tolist(), "")).items():
        column, name = cells[:, place], name.lstrip(".")
        if cells.dtype != float:
            column = _column(column, places, meaning(name) in _LABELS)
        while name in named:
            name += "'"
        named[name] = column
    if names is None:
        return _without_frame(np.column_stack(list(named.values())), above, rows[0])
    return Contents(named, table=True, remarks=above)


def _without_frame(cells: NDArray[Any], above: tuple[str, ...], first: str) -> Contents:
    """Return a table with no header, less the numbers that a data frame writes around it."""
    if cells.dtype == float and min(cells.shape) > 1:
        if np.isnan(cells[0, 0]) and (counts(cells[0, 1:]) or counts(cells[1:, 0])):
            return Contents(bare=cells[1:, 1:], table=True, frame=True, remarks=above)
        if counts(cells[0]) and (cells.shape[1] > 2 or first == "0,1"):
            raise ValueError(
                "its first row counts its columns, as a data frame's header does. Start that line "
                "with #; or, if it is data, put a header above it."
            )
    return Contents(bare=cells, table=True, remarks=above)


def _split(rows: list[str], places: list[int]) -> NDArray[Any]:
    """Return the cells as numbers if all are plain ones, and else as text."""
    delimiter = _delimiter_of(rows[len(rows) // 2].partition("#")[0])
    layout: dict[str, Any] = {"delimiter": delimiter, "quotechar": '"', "ndmin": 2}
    with suppress(ValueError):
        return np.loadtxt(rows, **layout)
    with suppress(ValueError):
        cells = np.char.strip(np.loadtxt(rows, dtype=object, **layout).astype(str))
        if len(cells) == len(rows):
            return cells
    widths = [np.loadtxt([row], dtype=object, **layout).size for row in rows]
    usual = max(set(widths), key=widths.count)
    odd = next((row for row, width in enumerate(widths) if width != usual), None)
    if odd is None:
        raise ValueError("a quotation mark in it is never closed. Remove it.")
    raise ValueError(
        f"line {places[odd] + 1} has {widths[odd]} columns, but most lines have {usual}. If the "
        "file was cut short, copy it again; if the line is a remark, start it with #."
    )


def _with_decimal_points(cells: NDArray[np.str_], places: list[int]) -> NDArray[np.str_]:
    """Turn decimal commas into points, unless they could be separators of thousands."""
    commas = [
        (row, str(cells[row, column]))
        for row, column in np.argwhere(np.char.count(cells, ",") > 0)
        if re.fullmatch(r"[-+\d.,eE]+", cells[row, column])
    ]
    if not commas:
        return cells
    points = any(re.match(r"[-+]?[\d,]*\.\d", cell) for cell in cells.flat)
    if points or all(re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", cell) for _, cell in commas):
        row, cell = commas[0]
        raise ValueError(
            f"the comma in {cell!r} on line {places[row] + 1} may mark decimals or thousands. "
            "Save the numbers with decimal points and no other marks."
        )
    return np.char.replace(cells, ",", ".")


def _column(cells: NDArray[np.str_], places: list[int], labels: bool) -> NDArray[Any]:
    """Return a column as numbers, with NaN for an empty cell, or as labels if it is all text."""
    texts = cells.tolist()
    matches = [NUMBER.fullmatch(text or "nan") for text in texts]
    if all(matches):
        return np.array([float(match[1].lower().replace("d", "e")) for match in matches if match])
    row = matches.index(None)
    if labels or not any(re.fullmatch(r"[-+(]*[.,]?\d[\d\s.,eEdDj)+-]*", text) for text in texts):
        return cells
    raise ValueError(
        f"{texts[row]!r} on line {places[row] + 1} is not a number. Correct it, or start the line "
        "with # if it is a remark."
    )


def _check_last_number(rows: list[str]) -> None:
    """Refuse a file with no final line end whose last number lacks the others' exponent."""
    exponent = re.compile(r"e[+-]\d\d+j?$", re.IGNORECASE)
    # Four to eight numbers before it show a fixed format; in fewer, exponents may be chance.
    *others, last = _cells_of(rows[0])[-8:] if len(rows) == 1 else rows[-9:]
    if len(others) > 3 and all(map(exponent.search, others)) and not exponent.search(last.strip()):
        raise ValueError("it ends in the middle of a number. Copy it again.")


def _delimiter_of(line: str) -> str | None:
    """Return the separator of a line's cells, or None for white space."""
    line = re.sub(r'"[^"]*"', "q", line)
    if ";" in line:
        return ";"
    if "\t" in line and not re.search(r",\t|[\d.] +[+-]?[\d.]", line):
        return "\t"
    return next((mark for mark in ",|" if mark in line), None)


def _cells_of(line: str) -> list[str]:
    """Return the cells of a line that are not empty."""
    line = line.partition("#")[0]
    delimiter = _delimiter_of(line) or " "
    row = line.replace("\t", " ") if delimiter == " " else line
    cells = next(csv.reader([row], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells if cell.strip()]


def _first_row(lines: Sequence[str]) -> int:
    """Return the place of the table's first row among lines that are not comments.

    A damaged row must not pass for a title, so a line just above the numbers belongs to the table
    if it is much like them. It is then refused where it is parsed.
    """
    last, delimiter = _cells_of(lines[-1]), _delimiter_of(lines[-1])

    def share(cells: list[str]) -> float:
        return sum(bool(NUMBER.fullmatch(cell)) for cell in cells) / max(len(cells), 1)

    def is_row(line: str) -> bool:
        # Marks in a label can make a row seem to have another delimiter than the table's.
        cells = line.split(delimiter) if delimiter and delimiter in line else _cells_of(line)
        cells = [cell for cell in (cell.strip(' "') for cell in cells) if cell]
        numeric = sum(bool(_NUMERIC.match(cell)) for cell in cells)
        if not numeric or meaning(cells[0]) in _LEADING:
            return False
        # A row with an empty cell still has all the table's delimiters.
        is_as_wide = delimiter and line.count(delimiter) == lines[-1].count(delimiter)
        return bool(is_as_wide) or len(cells) == len(last) or 2 * numeric > len(cells)

    usual = share(last) or 1.0
    for place, line in enumerate(lines[:_REACH]):
        if share(_cells_of(line)) >= usual and (usual == 1 or is_row(line)):
            while place and is_row(lines[place - 1]):
                place -= 1
            return place
    raise ValueError(
        f"it holds no table of numbers, and ends in {lines[-1].strip()[:40]!r}. Check that it is "
        "the right file, and that its numbers have no marks for thousands."
    )


def names_in(line: str) -> list[str]:
    """Return the names in a line, less their units and numbers, a label in front, and settings."""
    line = BRACKETS.sub("", line.strip().lstrip("".join(_COMMENT)))
    line = re.sub(r"^[\s\d]*(format|columns?|cols)\s*[:=]", "", line, flags=re.IGNORECASE)
    line = re.sub(r"(?<=\s)\d+[:.)]\s*(?=[A-Za-z])|[,;]?\s+\w+\s*=\s*[^\s,;]+", "", line)
    if (delimiter := _delimiter_of(line)) is None:
        return _cells_of(line)
    names = next(csv.reader([line.lstrip(" ")], delimiter=delimiter, skipinitialspace=True))
    return [name.strip() for name in names]


@lru_cache(maxsize=16)
def _column_names(above: tuple[str, ...], filled: tuple[bool, ...]) -> dict[int, str] | None:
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
            cells = _cells_of(re.sub(r"(?i)^[#%!/\s]*(units?\s*:)?", "", below))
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


def write(path: Path, matrix: Array, kind: str, notes: Sequence[str]) -> None:
    """Write a "covariance" or a "precision", under a header that marks it as corrected."""
    lines = "\n".join([f"{CORRECTED_MARK} corrected {kind}", *notes])
    with path.open("wb") as file:
        np.savetxt(file, matrix, header=lines.encode("ascii", "backslashreplace").decode())
