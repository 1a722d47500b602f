"""The text that pypower's ``save_txt`` writes.

It is a commented table: ``nmodes``, ``kmid``, ``kavg``, then each multipole as a complex number,
normalised, and with the shot noise already taken from the monopole. An empty bin has NaN.
"""

import re
from dataclasses import replace

import numpy as np

from cobaya_shrinkage.formats import text
from cobaya_shrinkage.formats.contents import Contents

_SHOT_NOISE = re.compile(r"#\s*shotnoise = ([-+.\deE]+)")


def read(name: str, raw: bytes) -> Contents:
    """Return the table's columns, and the shot noise."""
    table = text.read(raw)
    if "mumid" in table.named:
        raise ValueError("it holds wedges. Save the multipoles: `result.poles.save_txt(name)`.")
    stated = next(filter(None, map(_SHOT_NOISE.match, table.remarks)), None)
    noise = {"shot_noise": np.array(float(stated[1]))} if stated else {}
    return replace(table, named=table.named | noise)
