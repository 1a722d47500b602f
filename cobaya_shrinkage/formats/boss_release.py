"""The files of the BOSS DR12 release of Beutler & McDonald 2021 (arXiv:2106.06324).

A ``ps1D`` file has a header, then one row a bin: central k, mean k, a value and an error for
ℓ = 0 to 4, and the number of modes. The shot noise is already subtracted. The matrices are bare
text, and their axes follow from their names and shapes: ℓ = 0 to 4 in blocks, each of 40 or 400
bins up to k = 0.4 h/Mpc. Only the columns of the wide-angle matrix have ℓ = 0, 2, 4 alone.
"""

import io
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePath

import numpy as np

from cobaya_shrinkage.formats import text
from cobaya_shrinkage.formats.contents import Contents, Vectors
from cobaya_shrinkage.formats.names import SPECTRUM
from cobaya_shrinkage.statistics import Bins
from cobaya_shrinkage.support.arrays import Array

K_MAX = 0.4
_MARK = b"### header ###"
SPECTRUM_START = rb".{,26}" + _MARK + rb".{,4096}N_modes"
_MATRIX_NAME = re.compile(r"([WMC])_(\d+_)?BOSS_DR12_.*\.matrix(\.gz)?")
_BINS, _POWER = [0, 1, 12], [2, 6, 10]
_ALL, _EVEN = (0, 1, 2, 3, 4), (0, 2, 4)
# For each kind of matrix: what it is, and its shapes with the multipoles of their columns.
_MATRICES: dict[str, tuple[str, dict[tuple[int, ...], tuple[int, ...]]]] = {
    "W": ("window", {(200, 2000): _ALL, (200, 200): _ALL}),
    "M": ("window", {(2000, 1200): _EVEN}),
    "C": ("covariance", {(200, 200): _ALL}),
}


def _bins(centre: Array, width: float, ells: tuple[int, ...], **each: Array) -> Bins:
    """Return the same bins, which may have more coordinates, for each of some multipoles."""
    one = {"x": centre, "edges": centre[:, None] + width * np.array([-0.5, 0.5]), **each}
    ell = np.repeat(ells, centre.size)
    bins = Bins.join([Bins.of(one)] * len(ells))
    return bins.having(segment=ell, label=ell, ell=ell, statistic=SPECTRUM)


def _table(raw: bytes) -> Array:
    table = text.read(raw).bare
    return np.empty((0, 0)) if table is None or table.dtype != float else table


def read_spectrum(name: str, raw: bytes) -> Contents:
    """Return the even multipoles of a ``ps1D`` file, with their bins and shot noise."""
    head, _, body = raw.rpartition(_MARK)
    binning = re.search(rb"bins = (\d+) dk = ([\d.e-]+)", head)
    shot_noise = re.search(rb"SN\(data\+ran\) = ([\d.e+-]+)[\r\n]", head)
    if binning is None or shot_noise is None:
        raise ValueError("its header lacks the binning or the shot noise. Copy it again.")
    # Blank lines stand for the header, so that a message gives a line's true number.
    table = _table(b"\n" * head.count(b"\n") + b"#" + body)
    if table.shape != (int(binning[1]), 13) or not np.isfinite(table[:, _BINS]).all():
        raise ValueError(
            f"its header promises {int(binning[1])} whole rows of 13 columns, but its table has "
            f"the shape {table.shape}. Copy it again."
        )
    centre, mean, n_modes = table[:, _BINS].T
    k = np.where(n_modes > 0, mean, centre)
    bins = _bins(centre, float(binning[2]), _EVEN, x=k, n_modes=n_modes)
    values, facts = table[:, _POWER].T.reshape(1, -1), {"shot_noise": float(shot_noise[1])}
    return Contents(kind="a BOSS spectrum", parts={"data": Vectors(values, bins, facts)})


def read_alike(files: Sequence[tuple[str, bytes]]) -> list[Vectors] | None:
    """Parse many named ``ps1D`` files in one call, several times faster than one by one.

    Return None, unless all are laid out exactly as the release's and share their bins.
    """
    import pandas as pd

    bodies = [raw[raw.rfind(b"###\n", 0, 4096) + 4 :] for _, raw in files]
    rows = bodies[0].count(b"\n")
    for body in bodies:
        codes = np.frombuffer(body, np.uint8)
        spaces, ends = np.count_nonzero(codes == ord(" ")), np.count_nonzero(codes == ord("\n"))
        if (spaces, ends) != (12 * rows, rows) or not body.endswith(b"\n") or b"\0" in body:
            return None
    try:
        first = read_spectrum(*files[0]).parts["data"]
        frame = pd.read_csv(
            io.BytesIO(b"".join(bodies)),
            sep=" ",
            header=None,
            usecols=_BINS + _POWER,
            dtype=float,
            na_filter=False,
        )
        stated = frame[_BINS].to_numpy().reshape(len(files), rows, 3)
    except ValueError:
        return None
    if not (stated == stated[0]).all():
        return None
    power = frame[_POWER].to_numpy().reshape(len(files), rows, 3)
    return [replace(first, values=poles.T.reshape(1, -1)) for poles in power]


def _side(size: int, ells: tuple[int, ...]) -> Bins:
    width = K_MAX * len(ells) / size
    return _bins(np.arange(width / 2, K_MAX, width), width, ells)


def read_matrix(name: str, raw: bytes) -> Contents | None:
    """Return a matrix with its axes, if it is named as one of the release's."""
    if not (named := _MATRIX_NAME.fullmatch(PurePath(name).name)):
        return None
    kind, shapes = _MATRICES[named[1]]
    values = _table(raw)
    if values.shape not in shapes:
        raise ValueError(
            f"it is named as a matrix of the BOSS release, whose shape is "
            f"{' or '.join(map(str, shapes))}, but it has {values.shape}. Download it again; or, "
            "if it is your own, rename it and state its axes."
        )
    height, width = values.shape
    theory = _side(width, shapes[values.shape]).having(edges=None)
    matrix = Vectors(values, _side(height, _ALL), {"averaged": 10 if width == 200 else 1}, theory)
    return Contents(kind=f"a {kind} of the BOSS release", parts={kind: matrix})
