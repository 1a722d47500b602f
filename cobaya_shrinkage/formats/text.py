"""Text tables: CSV, or columns separated by semicolons, tabs or spaces. Also a matrix as text."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cobaya_shrinkage.formats import header
from cobaya_shrinkage.formats.contents import CORRECTED_MARK, Contents, Named, counts
from cobaya_shrinkage.formats.names import meaning
from cobaya_shrinkage.support.arrays import Array

_SPREADSHEET_ERROR = re.compile(rb"#(N/A|NAME\?|(DIV/0|VALUE|REF|NUM|NULL)!)")
_OTHER_FORMATS = {
    re.compile(rb"\W{0,3}?\s*(\{\s*[\"']|\[\s*[-\d\[{\"])"): "JSON",
    re.compile(rb"\W{0,3}?\s*<([!?]|(?s:.*)</)"): "HTML or XML",
}


def lines_of(raw: bytes) -> list[str]:
    """Return the lines of UTF-8 text."""
    return raw.decode("utf-8-sig", errors="replace").splitlines()


def _refuse_other_formats(raw: bytes) -> None:
    if b"\0" in raw:
        raise ValueError(
            "it is not a UTF-8 text table, nor a .npy, .npz, lsstypes or SACC file. "
            "Save it as one of these."
        )
    for start, kind in _OTHER_FORMATS.items():
        if start.match(raw) and not raw.lstrip().startswith((b"#", b"%")):
            raise ValueError(f"it is {kind}, which is not read. Save it as a text table or .npz.")


def read(raw: bytes) -> Contents:
    """Return a table's columns by name, or the whole table if nothing names them."""
    _refuse_other_formats(raw)
    # A spreadsheet's error would otherwise turn the rest of its row into a comment.
    lines = lines_of(_SPREADSHEET_ERROR.sub(b"nan", raw))
    used = [place for place, line in enumerate(lines) if line.strip(' \t,;"\xa0')]
    places = [place for place in used if not lines[place].lstrip().startswith(header.COMMENT)]
    if not places:
        raise ValueError("it holds no numbers. Check that it was written or copied in full.")
    rows = [lines[place].replace("−", "-") for place in places]
    start = header.first_row(rows)
    rows, places = rows[start:], places[start:]
    above = tuple(lines[place] for place in used if place < places[0])
    if places[-1] == len(lines) - 1 and not raw.endswith((b"\n", b"\r")):
        _check_last_number(rows)

    cells = _split(rows, places)
    filled = [True] * cells.shape[1] if cells.dtype == float else (cells != "").any(axis=0).tolist()
    names = header.column_names(above, tuple(filled))
    if cells.dtype == float and names is None:
        return _without_frame(cells, above, rows[0])
    if cells.dtype != float:
        cells = _with_decimal_points(cells, places)
    named: Named = {}
    for place, name in (names or dict.fromkeys(np.flatnonzero(filled).tolist(), "")).items():
        column, name = cells[:, place], name.lstrip(".")
        if cells.dtype != float:
            column = _column(
                column, places, meaning(name) in ("segment", "bin", "kind", "first", "second")
            )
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
    delimiter = header.delimiter_of(rows[len(rows) // 2].partition("#")[0])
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
    points = any(
        re.match(r"[-+]?[\d,]*\.\d", cell) for cell in cells[np.char.count(cells, ".") > 0]
    )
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
    matches = [header.NUMBER.fullmatch(text or "nan") for text in texts]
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
    *others, last = header.cells_of(rows[0])[-8:] if len(rows) == 1 else rows[-9:]
    if len(others) > 3 and all(map(exponent.search, others)) and not exponent.search(last.strip()):
        raise ValueError("it ends in the middle of a number. Copy it again.")


def write(path: Path, matrix: Array, kind: str, notes: Sequence[str]) -> None:
    """Write a "covariance" or a "precision", under a header that marks it as corrected."""
    lines = "\n".join([f"{CORRECTED_MARK} corrected {kind}", *notes])
    with path.open("wb") as file:
        np.savetxt(file, matrix, header=lines.encode("ascii", "backslashreplace").decode())
