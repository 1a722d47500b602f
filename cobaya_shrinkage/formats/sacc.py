"""LSST DESC's SACC files, FITS or HDF5, through the `sacc` package.

The order is the file's own, that of ``Sacc.mean``. A segment is one data type of one set of
tracers, such as ``galaxy_shear_xi_plus/src0-src1``. The format does not say whether its covariance
came from mocks.
"""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from cobaya_shrinkage.formats import fits
from cobaya_shrinkage.formats.contents import CORRECTED_MARK, Contents, Vectors
from cobaya_shrinkage.formats.hdf5 import optional
from cobaya_shrinkage.formats.names import CORRELATIONS
from cobaya_shrinkage.statistics import Bins
from cobaya_shrinkage.support.arrays import Array, IntArray

_SCALES = ("ell", "theta", "k", "s", "r", "radius", "rp", "z")
_SPIN_2 = ("shear", "polarization")
# The real-space data types, long and short.
_KINDS = {
    "xi_plus": r".*_xi_plus|xi_plus_re",
    "xi_minus": r".*_xi_minus|xi_minus_re",
    "gamma_t": r".*_xi_t|xi_0e|xi_e0",
    "w": r".*_xi|xi_00",
}

# A data type with its tracers, and a tracer with one of its components: 0, e or b.
Segment = tuple[str, tuple[str, ...]]
Field = tuple[str, str]


def _load(name: str, raw: bytes) -> Any:
    is_fits = raw.startswith(b"SIMPLE")
    if is_fits and b"SACC" not in raw:
        raise ValueError(
            "it is a FITS file, but not SACC, twopoint or TreeCorr's, and no other FITS is read. "
            "Save its columns as a text table, or as .npz."
        )
    if not Path(name).is_file():
        raise ValueError("sacc reads only from disk. Unpack the archive, and give its folder.")
    reader = optional("sacc").Sacc
    with fits.whole():
        return reader.load_fits(name) if is_fits else reader.load_hdf5(name)


def _kind(data_type: str) -> str | None:
    """Return the real-space correlation that a data type is, if any."""
    return next((kind for kind, names in _KINDS.items() if re.fullmatch(names, data_type)), None)


def _components(data_type: str) -> str | None:
    """Return the two components, such as ``0e``, of an angular spectrum or correlation."""
    if short := re.fullmatch(r"(?:cl|xi)_([0eb]{2})", data_type):
        return short[1]
    if _kind(data_type) in ("xi_plus", "xi_minus"):
        return "ee"
    pattern = r"[^_]+_([a-z]+)([A-Z][a-z]+)?_(?:cl|xi)(?:_t|_([eb]+))?"
    if (long := re.fullmatch(pattern, data_type)) is None:
        return None
    letters, properties = iter(long[3] or ""), (long[1], (long[2] or long[1]).lower())
    return "".join(next(letters, "e") if kind in _SPIN_2 else "0" for kind in properties)


def _fields(segments: list[Segment]) -> dict[Segment, list[str]]:
    """Name each angular segment's two fields: a tracer, with its component if it has several."""
    spectra = {s: parts for s in segments if len(s[1]) == 2 and (parts := _components(s[0]))}
    scalar = {tracer for s, parts in spectra.items() if parts == "00" for tracer in s[1]}
    spin = {tracer for s, parts in spectra.items() if "0" not in parts for tracer in s[1]}

    def support(pair: list[Field]) -> int:
        return sum(tracer in (scalar if part == "0" else spin) for tracer, part in pair)

    # Files list a density and a shear tracer in either order, so their other spectra decide.
    pairs = {
        s: max((list(zip(s[1], order, strict=True)) for order in (parts, parts[::-1])), key=support)
        for s, parts in spectra.items()
    }
    # The lens of a γt comes first.
    pairs |= {s: pair[::-1] for s, pair in pairs.items() if _kind(s[0]) and pair[1][1] < pair[0][1]}
    counts = Counter(tracer for tracer, _ in {field for pair in pairs.values() for field in pair})
    return {
        segment: [f"{tracer} {part}" if counts[tracer] > 1 else tracer for tracer, part in pair]
        for segment, pair in pairs.items()
    }


def _bins(points: list[Any]) -> Bins:
    places: dict[Segment, list[int]] = {}
    for place, point in enumerate(points):
        places.setdefault((point.data_type, tuple(point.tracers)), []).append(place)
    fields, parts = _fields(list(places)), []
    for segment, entries in places.items():
        scale = next((tag for tag in _SCALES if tag in points[entries[0]].tags), None)
        x = [points[place].tags[scale] if scale else np.nan for place in entries]
        name = f"{segment[0]}/{'-'.join(segment[1])}"
        part = Bins.of({"x": np.array(x, dtype=float)}).having(segment=name, label=name)
        kind = _kind(segment[0])
        if segment in fields and scale == ("theta" if kind else "ell"):
            first, second = fields[segment]
            statistic = CORRELATIONS if kind else "angular_spectra"
            part = part.having(statistic=statistic, kind=kind, first=first, second=second)
        parts.append(part)
    return Bins.join(parts).take(np.argsort(np.concatenate(list(places.values()))))


def read(name: str, raw: bytes) -> Contents:
    """Return a file's data vector with its bins, and its covariance if it has one."""
    content = _load(name, raw)
    if not content.data:
        raise ValueError("it holds no SACC data points.")
    has_windows = any(point.tags.get("window") is not None for point in content.data)
    mean, bins = np.array([content.mean], dtype=float), _bins(content.data)
    parts = {"data": Vectors(mean, bins, {"bandpowers": has_windows})}
    if content.covariance is not None:
        values = np.array(content.covariance.dense, dtype=float)
        marked = CORRECTED_MARK in content.metadata
        parts["covariance"] = Vectors(values, bins, {"corrected": marked})
    return Contents(kind="a SACC file", parts=parts)


def write(
    path: Path, source: Path, kept: IntArray, covariance: Array, mark: str, as_fits: bool
) -> None:
    """Write the `kept` points of `source`, in ascending order, with their windows and tracers."""
    content = _load(str(source), source.read_bytes())
    content.covariance = None
    before = {tracer for point in content.data for tracer in point.tracers}
    content.keep_indices(kept)
    # Other codes refuse a tracer that has no points.
    emptied = before - {tracer for point in content.data for tracer in point.tracers}
    content.remove_tracers(emptied)
    for name, uncertainty in list(content.tracer_uncertainties.items()):
        if emptied.issuperset(uncertainty.tracer_names):
            del content.tracer_uncertainties[name]
        elif lost := emptied.intersection(uncertainty.tracer_names):
            raise ValueError(
                f"the cuts leave no point of {min(lost)}, which its tracer uncertainty {name} "
                "shares with others. Keep one, or write the matrix alone with `--matrix`."
            )
    content.add_covariance(covariance)
    content.metadata[CORRECTED_MARK] = mark
    (content.save_fits if as_fits else content.save_hdf5)(str(path))
