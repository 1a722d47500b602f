"""The twopoint FITS format of DES, KiDS and HSC.

The order is that of the file's tables and their rows, as in the `twopoint` package. A segment is
one table's pair of redshift bins. Tables are named freely, so where their quantities say what they
are, the segment is named by that, as in ``xi_plus/1-2``, and the table's own name is its label.
"""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from cobaya_shrinkage.formats import fits
from cobaya_shrinkage.formats.contents import CORRECTED_MARK, Contents, Vectors, numbers
from cobaya_shrinkage.formats.hdf5 import optional
from cobaya_shrinkage.formats.names import CORRELATIONS, arcminutes
from cobaya_shrinkage.statistics import Bins
from cobaya_shrinkage.support.arrays import Array, IntArray

_MARK = "CORRECTD"
# What a table is, by its QUANT1 and QUANT2.
_KINDS = {
    ("G+R", "G+R"): "xi_plus",
    ("G-R", "G-R"): "xi_minus",
    ("GPR", "G+R"): "gamma_t",
    ("GPR", "GPR"): "w",
    ("GEF", "GEF"): "cl_ee",
    ("GBF", "GBF"): "cl_bb",
    ("GPF", "GEF"): "cl_ge",
    ("GPF", "GPF"): "cl_gg",
}


def _tables(file: Any) -> list[Any]:
    tables = [hdu for hdu in file if hdu.header.get("2PTDATA") in (True, "T")]
    if not tables or len({table.name.lower() for table in tables}) < len(tables):
        raise ValueError("it must have tables with `2PTDATA = T`, each under a name of its own.")
    for table in tables:
        if missing := {"BIN1", "BIN2", "ANGBIN", "VALUE"} - {*map(str.upper, table.columns.names)}:
            raise ValueError(f"its table {table.name} has no column {min(missing)}. Add it.")
    return tables


def _kind(table: Any) -> tuple[str, str]:
    """Return what a table is, or the empty text, and its two sides with any lens first."""
    for sides in ("12", "21") if "ANG" in map(str.upper, table.columns.names) else ():
        kind = _KINDS.get((table.header[f"QUANT{sides[0]}"], table.header[f"QUANT{sides[1]}"]), "")
        # COSEBIs are filed as spectra, with the numbers of their modes for ℓ.
        if kind and not (kind.startswith("cl") and table.data["ANG"].min() < 2):
            return kind, sides
    return "", "12"


def _named(name: str, pair: IntArray) -> list[str]:
    return [f"{name}/{first}-{second}" for first, second in pair.T.tolist()]


def _bins(table: Any, kind: str, sides: str, name: str) -> Bins:
    """Return a table's bins, with `name` in front of its segments."""
    rows, header = table.data, table.header
    columns = {column.name.upper(): column for column in table.columns}

    def angles(column: str) -> Array:
        values = numbers(column, rows[column]).reshape(len(rows), -1).mean(axis=1)
        if not kind or kind.startswith("cl"):  # KiDS states arcminutes for what is ℓ.
            return values
        unit = columns[column].unit or columns["ANG"].unit
        return values * arcminutes(unit, f"the column {column} of its table {table.name}")

    pair = np.stack([rows[f"BIN{side}"] for side in sides]).astype(int)
    kernels = [str(header.get(f"KERNEL_{side}", "")).lower() for side in sides]
    quantities = [header[f"QUANT{side}"] for side in sides] if kind else []
    bins = Bins.of({"x": angles("ANG" if "ANG" in columns else "ANGBIN")})
    bins = bins.having(label=_named(table.name, pair[:: 1 if sides == "12" else -1]))
    if {"ANGLEMIN", "ANGLEMAX"} <= columns.keys():
        bins = bins.having(edges=np.column_stack([angles("ANGLEMIN"), angles("ANGLEMAX")]))
    if len(set(quantities)) == len(set(kernels)) == 1:
        pair = np.sort(pair, axis=0)
    bins = bins.having(segment=_named(name, pair))
    if not kind:
        return bins
    if kind.startswith("cl"):
        kernels = [f"{kernel} {q[1]}" for kernel, q in zip(kernels, quantities, strict=True)]
        bins = bins.having(statistic="angular_spectra")
    else:
        bins = bins.having(statistic=CORRELATIONS, kind=kind)
    first, second = (
        [f"{k} {n}" for n in side] for k, side in zip(kernels, pair.tolist(), strict=True)
    )
    return bins.having(first=first, second=second)


def _places(matrix: Any, tables: list[Any]) -> IntArray:
    """Return the place in the vector of each row of a covariance. -1 is a table that is gone."""
    header, sizes = matrix.header, [len(table.data) for table in tables]
    own = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    own_places = {table.name.lower(): rows for table, rows in zip(tables, own, strict=True)}
    blocks = sorted((header[f"STRT{key[4:]}"], header[key]) for key in header["NAME_*"])
    places = np.full(len(matrix.data), -1)
    for (start, name), (end, _) in zip(blocks, [*blocks[1:], (places.size, "")], strict=True):
        rows = own_places.get(name.lower(), places[start:end])
        if len(rows) != end - start:
            raise ValueError(
                f"its {matrix.name} has {end - start} rows for {name}, from row {start}, and that "
                f"table has {len(rows)}. Correct its STRT cards, which count from 0."
            )
        places[start:end] = rows
    return places


def _covariances(file: Any) -> list[Any]:
    """Return the covariances, with the one that other codes take first."""
    found = [hdu for hdu in file if hdu.is_image and "NAME_0" in hdu.header]
    return sorted(found, key=lambda hdu: hdu.name.upper() != "COVMAT")


def read(name: str, raw: bytes) -> Contents:
    """Return a file's data vector with its bins, and its covariance if it has one."""
    tables, parts = _tables(file := fits.load(raw)), {}
    kinds = [_kind(table) for table in tables]
    counts = Counter(kind for kind, _ in kinds if kind)
    bins = Bins.join(
        [
            _bins(table, kind, sides, kind if counts[kind] == 1 else table.name)
            for table, (kind, sides) in zip(tables, kinds, strict=True)
        ]
    )
    found = _covariances(file)
    # Of several under other names, none is the file's own.
    if found and (not found[1:] or found[0].name.upper() == "COVMAT"):
        kept = (places := _places(found[0], tables)) >= 0
        values = numbers(found[0].name, found[0].data)[np.ix_(kept, kept)]
        marked = _MARK in found[0].header
        parts["covariance"] = Vectors(values, bins.take(places[kept]), {"corrected": marked})
    values = np.concatenate([numbers("VALUE", table.data["VALUE"]) for table in tables])
    return Contents(kind="a twopoint file", parts=parts | {"data": Vectors(values[None], bins)})


def write(path: Path, source: Path, kept: IntArray, covariance: Array, mark: str) -> None:
    """Write the `kept` rows of `source`, in ascending order, with all else that it holds."""
    tables = _tables(file := fits.load(source.read_bytes()))
    owners = np.repeat([table.name for table in tables], [len(table.data) for table in tables])
    others = [hdu for hdu in _covariances(file) if hdu.name.upper() != "COVMAT"]
    for other in others:
        rows = np.isin(places := _places(other, tables), kept)
        _fill(other, other.data[np.ix_(rows, rows)], owners[places[rows]])
    chosen = np.isin(np.arange(owners.size), kept)
    for table in tables:
        if not (rows := chosen[owners == table.name]).any():
            file.remove(table)
        elif not rows.all():
            table.data = table.data[rows]
            for key, column in (("N_ZBIN_1", "BIN1"), ("N_ZBIN_2", "BIN2"), ("N_ANG", "ANGBIN")):
                table.header[key] = np.unique(table.data[column]).size
    ours = optional("astropy.io.fits").ImageHDU(name="COVMAT")
    _fill(ours, covariance, owners[kept])
    ours.header[_MARK] = f"{CORRECTED_MARK} {mark}"
    if "COVMAT" in file:
        file["COVMAT"] = ours
    else:
        file.insert(1, ours)
    file.writeto(path, overwrite=True, output_verify="ignore")


def _fill(hdu: Any, matrix: Array, owners: np.ndarray) -> None:
    """Put a matrix into a covariance's extension, given the table of each of its rows."""
    del hdu.header["NAME_*"], hdu.header["STRT_*"]
    hdu.data, hdu.header["COVDATA"] = matrix, True
    for number, start in enumerate(np.sort(np.unique(owners, return_index=True)[1]).tolist()):
        hdu.header[f"STRT_{number}"], hdu.header[f"NAME_{number}"] = start, str(owners[start])
