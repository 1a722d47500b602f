"""From what the user says and the files state to the `Bins` of a statistic."""

import re

import numpy as np

from cobaya_shrinkage.readers.axis import Axis, ascending
from cobaya_shrinkage.readers.names import BAO, CONVENTIONS, multipole_of
from cobaya_shrinkage.statistics import Bins, JointBins
from cobaya_shrinkage.statistics.catalogue import counted as counted
from cobaya_shrinkage.statistics.catalogue import typed

bins_of = typed


def declared(axis: Axis, statistic: str, part: str) -> tuple[Axis, str]:
    """Return a file's entries as those of the statistic that the user names, and any note.

    `part` is the file's name in a mapping. Entries that the file states as something else stay so.
    """
    stated = axis.groups("statistic").keys() - {""}
    if statistic == "generic":
        return axis.having(statistic=statistic), ""
    if stated:
        if statistic not in stated and stated != {BAO}:
            raise ValueError(
                f"it holds {' and '.join(sorted(stated))}, and not {statistic}. Leave out "
                "`statistic`, `kmin`, `kmax` and `ells`, and cut with `xmin` and `xmax`, or "
                "with `skip` in `columns`. In a YAML, use `DataVector`."
            )
        return axis, ""
    axis, convention = axis.having(statistic=statistic), CONVENTIONS[statistic]
    if "first" in convention.stated_by:
        names, inverse = np.unique(axis["label"].astype(str), return_inverse=True)
        fields = [_fields_of(name or part, len(axis.segments) == 1) for name in names.tolist()]
        first, second = np.array(fields)[inverse].T
        return axis.having(first=first, second=second), ""
    if not convention.has_multipoles:
        return axis, ""
    for label in axis.groups("label"):
        if label and multipole_of(label, statistic) < 0:
            raise ValueError(
                f"{label!r} is not a multipole of {statistic}. Name its columns with `columns`, "
                f"as in [{', '.join(convention.header)}], or use `DataVector` for other statistics."
            )
    if axis.states("label").any():
        return axis, ""
    if len(axis.segments) == 1 and (ell := multipole_of(part, statistic)) >= 0:
        return axis.having(ell=ell), ""
    axis = ascending(axis)
    return axis, f"it names no multipoles, so ℓ = {', '.join(axis.segments)} is assumed"


def _fields_of(label: str, alone: bool) -> list[str]:
    """Return the two fields that a spectrum's label names, as ``cl_a_b``, ``axb`` or ``TE`` do.

    A spectrum that stands `alone` under any other label is that of one field.
    """
    pair = re.sub(r"^(cl|cell|c_ell|c_l|c(?=[_\d]))_?", "", label.lower())
    for fields in (re.split(r"\s*[-_×/,]\s*|\s+x\s+", pair), pair.split("x"), list(pair)):
        if len(fields) == 2 and all(fields):
            return fields
    if alone:
        return [label or "0"] * 2
    raise ValueError(
        f"{label!r} does not name two fields. Name the spectra as in `cl_a_b`, with `columns` or "
        "`segment`, or give the arrays `first` and `second`."
    )


def described(bins: Bins) -> str:
    """Name a vector's statistic, or that of each of its blocks."""
    if isinstance(bins, JointBins):
        return ", ".join(f"{name} is {block.statistic}" for name, block in bins.blocks.items())
    return bins.statistic
