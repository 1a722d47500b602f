"""The named arrays that every format is read into, and what each name stands for."""

import re
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Fields = dict[str, NDArray[Any]]

# Names that start with a dot describe the file, and cannot be a user's.
BARE = ".bare"  # the one array of a file that names nothing
TABLE = ".table"  # present if the fields are the columns of a text table
NOTES = ".notes"  # for the log
SHOT_NOISE = ".shot_noise"
FINAL = ".final"  # present if the format says that its covariance needs no correction
AVERAGED = ".averaged"  # how many fine bins are averaged into each of a window's theory bins

_ALIASES = {
    "k": "k kh wavenumber ks kval kvals kbin kbins",
    "mean": "kavg keff kmean keffective savg seff smean ravg rmean reff",
    "centre": "kmid kc kcen kcent kcenter kcentre kcentral kcenters kcentres smid rmid",
    "low": "kmin klo klow klower kleft smin rmin",
    "high": "kmax khi khigh kupper kright smax rmax",
    "edges": "edges kedges binedges",
    "x": "x s r rp radius theta sep separation scale nu",
    "ell": "ell ells l multipole multipoles",
    "segment": "segment segments seg label",
    "n_modes": "nmodes modes nk nmode nummodes",
    "data": "data datavector measurement observed",
    "value": "value values y p pk power pell pl poles spectrum",
    "mocks": "mocks sims simulations realizations realisations samples",
    "ids": "ids id mock mockid mockids realization realisation",
    "covariance": "covariance cov covmat c",
    "target": "target",
    "window": "window w wideangle m",
    "theory_x": "windowk theoryx ktheory kin",
    "theory_segment": "windowells theorysegment ellsin",
    "rows_segment": "windowellsout ellsout",
    "shot_noise": "shotnoise sn pshot",
    "z": "z zeff redshift",
    "skip": "skip index idx unnamed0 bin i",
    "P0": "monopole mono",
    "P2": "quadrupole quad",
    "P4": "hexadecapole hexa hex",
}
_MEANINGS = {alias: name for name, aliases in _ALIASES.items() for alias in aliases.split()}
_POLE = re.compile(r"(?:p|pk|power|pell|pl)(\d)k?")
_ERROR = re.compile(
    r"(sig(?!nal)|err|std|var|unc).*|.*(err|error|(?<!delta)sigma|std)|[de](p|pk|xi|y)\d?|"
)
UNITS = re.compile(r"\[[^\]]*\]|\((?:[^()]|\([^()]*\))*\)")


@lru_cache(maxsize=1024)
def meaning(name: str) -> str | None:
    """Return what a column or array stands for, whatever its case, units and punctuation.

    A multipole is ``P0``, ``P2`` and so on; error bars are ``skip``; an unknown name is None.
    """
    name = re.sub(r"_?h_?(/|per)?_?mpc(-1|\^-1)?$", "", UNITS.sub("", name.lower()).strip())
    plain = re.sub(r"[^a-z0-9]", "", name.replace("ℓ", "ell"))
    if pole := _POLE.fullmatch(plain):
        return f"P{pole[1]}"
    return _MEANINGS.get(plain) or ("skip" if _ERROR.fullmatch(plain) else None)


def column_meaning(name: str) -> str | None:
    """Return what a table's column stands for. There, ``w`` or ``c`` is no matrix."""
    sense = meaning(name)
    return None if sense in ("covariance", "target", "window", "mocks") else sense


def pole(name: str | None) -> int | None:
    """Return ℓ for a meaning such as ``P2``, and None for any other."""
    return int(name[1]) if name and name[0] == "P" else None


def named(fields: Fields) -> Fields:
    """Return the fields that have a name of the file's own."""
    return {name: array for name, array in fields.items() if not name.startswith(".")}


def by_meaning(fields: Fields) -> Fields:
    """Return the fields whose names are understood, under their meanings."""
    known: Fields = {}
    for name, array in named(fields).items():
        sense = column_meaning(name) if TABLE in fields else meaning(name)
        if sense in known and not np.array_equal(known[sense], array):
            twin = next(other for other in named(fields) if meaning(other) == sense)
            raise ValueError(
                f"`{twin}` and `{name}` stand for the same thing. Say which to use with `columns`."
            )
        if sense not in (None, "skip"):
            known[str(sense)] = array
    return known


def notes_of(fields: Fields) -> tuple[str, ...]:
    """Return what the format's reader wants said in the log."""
    return tuple(fields[NOTES].tolist()) if NOTES in fields else ()


def numbers(name: str, array: NDArray[Any]) -> NDArray[np.float64]:
    """Return `array` as real numbers. Of complex ones, as FFT codes save, take the real part."""
    if array.dtype.kind not in "biufc":
        raise ValueError(f"`{name}` holds text, such as {array.ravel()[:1].tolist()}, not numbers.")
    return np.asarray(array.real, dtype=float)


def _counts(values: NDArray[Any]) -> bool:
    return np.array_equal(values, np.arange(len(values)))


def unlabelled(fields: Fields) -> NDArray[np.float64] | None:
    """Return a table of plain numbers, less the labels that a data frame writes around it."""
    if BARE in fields:
        table = numbers("the array", fields[BARE])
        if TABLE not in fields or min(table.shape) < 2:
            return table
        if np.isnan(table[0, 0]) and (_counts(table[0, 1:]) or _counts(table[1:, 0])):
            return table[1:, 1:]
        return table[1:] if table.shape[1] > 2 and _counts(table[0]) else table
    if TABLE not in fields:
        return None
    kept = {name: c for name, c in named(fields).items() if meaning(name) != "ids"}
    senses = [meaning(name) for name in kept]
    if senses[:1] == ["skip"] and senses.count("skip") == 1 < len(senses):
        del kept[next(iter(kept))]
    return np.column_stack([numbers(name, column) for name, column in kept.items()])
