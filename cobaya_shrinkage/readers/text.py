"""Text tables: CSV, or columns separated by semicolons, tabs or spaces."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cobaya_shrinkage.readers import header
from cobaya_shrinkage.readers.fields import BARE, TABLE, Fields, meaning

_PER_MPC = re.compile(r"\bk\w*\s*[\[(]\s*(1\s*/\s*mpc|mpc\s*\^?\{?-1\}?)\s*[\])]", re.IGNORECASE)
PER_MPC = ".per_mpc"
_SPREADSHEET_ERROR = re.compile(r"#(N/A|NAME\?|(DIV/0|VALUE|REF|NUM|NULL)!)")


def lines_of(raw: bytes) -> list[str]:
    """Decode UTF-8, with or without a byte-order mark, and split it at any kind of line end."""
    if b"\0" in raw:
        raise ValueError(
            "it is not a UTF-8 text table, nor a .npy, .npz, lsstypes or SACC file. "
            "Save it as one of these."
        )
    text = raw.decode("utf-8-sig", errors="replace").replace("−", "-").replace("\xa0", " ")
    # These would otherwise turn the rest of their rows into comments.
    text = _SPREADSHEET_ERROR.sub("nan", text)
    return text.replace("\r\n", "\n").replace("\r", "\n").split("\n")


def read(lines: Sequence[str]) -> Fields:
    """Return a table's columns by name, or the whole table if nothing names them."""
    used = [place for place, line in enumerate(lines) if line.strip(' \t,;"')]
    places = [place for place in used if not lines[place].lstrip().startswith(header.COMMENT)]
    if not places:
        raise ValueError("it holds no numbers. Check that it was written or copied in full.")
    places = places[header.first_row([lines[place] for place in places]) :]
    above = [lines[place] for place in used if place < places[0]]
    rows = [lines[place] for place in places]
    if places[-1] == len(lines) - 1:
        _check_last_number(rows)

    cells = _split(rows, places)
    if cells.dtype.kind == "f":
        names = header.column_names(above, [True] * cells.shape[1])
        if names is None:
            return {BARE: cells, TABLE: np.array(True)}
        columns = list(cells.T)
    else:
        filled = (cells != "").any(axis=0)
        names = header.column_names(above, filled.tolist())
        cells = _with_decimal_points(cells[:, filled], places)
        columns = [
            _column(column, places, labels=bool(names) and meaning(name) == "segment")
            for column, name in zip(cells.T, names or [""] * cells.shape[1], strict=True)
        ]
        if names is None:
            if any(column.dtype.kind != "f" for column in columns):
                raise ValueError("it has a column of text, but no header. Name its columns.")
            return {BARE: np.column_stack(columns), TABLE: np.array(True)}
    fields: Fields = {TABLE: np.array(True)}
    if any(_PER_MPC.search(line) for line in above):
        fields[PER_MPC] = np.array(True)
    for name, column in zip(names, columns, strict=True):
        name = name.lstrip(".")
        while name in fields:
            name += "'"
        fields[name] = column
    return fields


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
    points = any(header.NUMBER.fullmatch(cell) for cell in cells[np.char.count(cells, ".") > 0])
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
    if labels or not any(match and text for match, text in zip(matches, texts, strict=True)):
        return cells
    row = matches.index(None)
    raise ValueError(
        f"{texts[row]!r} on line {places[row] + 1} is not a number. Correct it, or start the line "
        "with # if it is a remark."
    )


def _check_last_number(rows: list[str]) -> None:
    """Refuse a file with no final line end whose last number lacks the others' exponent."""
    exponent = re.compile(r"e[+-]\d\d+j?$", re.IGNORECASE)
    *others, last = header.cells_of(rows[0])[-8:] if len(rows) == 1 else rows[-9:]
    if len(others) > 3 and all(map(exponent.search, others)) and not exponent.search(last.strip()):
        raise ValueError("it ends in the middle of a number. Copy it again.")
