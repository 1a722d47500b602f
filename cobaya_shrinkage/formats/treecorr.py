"""TreeCorr's GG, NG and NN files: text, FITS or HDF5.

Each is read as a table with its settings for a remark, so that `columns` can still pick from it.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from cobaya_shrinkage.formats import fits, text
from cobaya_shrinkage.formats.contents import Contents, Named, numbers
from cobaya_shrinkage.formats.hdf5 import ATTRIBUTES, Group
from cobaya_shrinkage.formats.names import arcminutes

_POSITIONS = ("r_nom", "meanr")
# For each class of correlation: columns that tell it, and our names for its estimator's.
_CLASSES = {
    "GG": ({"xip", "xim"}, {"xip": "xip", "xim": "xim"}),
    "NG": ({"gamT", "gamX"}, {"gamma_t": "gamT"}),
    "NN": ({"xi", "DD", "RR"}, {"w": "xi"}),
}


def read_text(name: str, raw: bytes) -> Contents:
    """Return the first table of a text file that has the patches' results after it."""
    return text.read(re.split(rb"\n## \w+\s", raw, maxsplit=1)[0] + b"\n")


def read_fits(name: str, raw: bytes) -> Contents:
    """Return the first table of a FITS file."""
    table = fits.load(raw)[1]
    return _table(
        {name: numbers(name, table.data[name]) for name in table.data.names}, table.header
    )


def read_group(root: Group) -> Contents | None:
    """Return the first table of an HDF5 file, if TreeCorr wrote it."""
    group = dict(root["main"] if isinstance(root.get("main"), dict) else root)
    settings = group.pop(ATTRIBUTES)
    return _table(group, settings) if {"r_nom", "meanlogr"} <= group.keys() else None


def _table(named: Named, settings: Mapping[str, Any]) -> Contents:
    remark = ", ".join(f"'{key.lower()}': '{value}'" for key, value in settings.items())
    return Contents(named, table=True, remarks=(remark,))


def estimator(contents: Contents) -> tuple[Contents, bool]:
    """Return a TreeCorr table as its estimator alone, and whether its angles are now arcminutes.

    Any other table comes back as it is.
    """
    held = contents.named
    name = next((name for name, (telling, _) in _CLASSES.items() if telling <= held.keys()), "")
    if not name or not {*_POSITIONS, "meanlogr"} <= held.keys():
        return contents, False
    settings = dict(re.findall(r"'(\w+)': '(\w+)'", " ".join(contents.remarks)))
    if settings.get("corr", name) != name:
        return contents, False
    is_sky = settings.get("coords") == "spherical" or settings.get("metric") == "Arc"
    unit = settings.get("sep_units", "radians" if is_sky else "")
    scale = arcminutes(unit, "its `sep_units`") if unit else 1.0
    named = {position: scale * held[position] for position in _POSITIONS}
    named |= {ours: held[theirs] for ours, theirs in _CLASSES[name][1].items()}
    note = f"its angles go from {unit} to arcminutes" if unit else "it states no unit of angle"
    notes = [*contents.notes, f"it is TreeCorr's {name}, and {note}"]
    return replace(contents, named=named, origins=_CLASSES[name][1], notes=notes), bool(unit)
