"""The text that pypower's ``save_txt`` writes.

It is a commented table: ``nmodes``, ``kmid``, ``kavg``, then each multipole as a complex number,
normalised, and with the shot noise already taken from the monopole. An empty bin has NaN.
"""

import re
from collections.abc import Sequence

import numpy as np

from cobaya_shrinkage.readers import text
from cobaya_shrinkage.readers.fields import SHOT_NOISE, Fields

_SHOT_NOISE = re.compile(r"#\s*shotnoise = ([-+.\deE]+)")


def recognises(raw: bytes) -> bool:
    """Say whether the header is pypower's."""
    return b"wnorm = " in raw[:8192] and b"shotnoise = " in raw[:8192]


def read(lines: Sequence[str]) -> Fields:
    """Return the table's columns, and the shot noise."""
    fields = text.read(lines)
    if "mumid" in fields:
        raise ValueError("it holds wedges. Save the multipoles: `result.poles.save_txt(name)`.")
    for match in filter(None, map(_SHOT_NOISE.match, lines)):
        fields[SHOT_NOISE] = np.array(float(match[1]))
    return fields
