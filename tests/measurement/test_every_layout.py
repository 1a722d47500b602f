"""A random vector gives one ln L in every layout that must be read, and no other in any."""

import io
import re
from itertools import product
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from measurement.toy import archive, multipoles, poles_tree, save, save_lsstypes, table, vector

import yaml


def survey(seed):
    """Draw a small survey whose sizes often coincide, and whose signal may rise or fall."""
    rng = np.random.default_rng(seed)
    ells, size = [0, 2, 4][: rng.integers(1, 4)], rng.integers(3, 7)
    k, kept = 0.01 * (1.5 + np.arange(size)), rng.integers(2, size + 1)
    d = len(ells) * size
    n = rng.choice([n for n in (d - 1, d, d + 1, 2 * d, d + 7) if n > len(ells) * kept + 2])
    mean = (
        10 ** rng.uniform(0, 4) * (k / 0.02) ** rng.uniform(-2, 2) / np.c_[[1, 2, 9][: len(ells)]]
    )
    data, *mocks = mean * (1 + 0.03 * rng.standard_normal((n + 1, len(ells), size)))
    return SimpleNamespace(
        k=k,
        ells=ells,
        kmax=k[kept - 1] + 1e-3,
        kept=kept,
        data=data,
        mocks=np.array(mocks),
        flat=np.reshape(mocks, (n, d)),
        names=[f"P{ell}" for ell in ells],
        order=rng.permutation(size),
    )


def ln_l(data, mocks):
    """Return the Hartlap-corrected Gaussian ln L of a model of zeros."""
    n, d = mocks.shape
    return -(n - d - 2) / (n - 1) / 2 * data @ np.linalg.solve(np.cov(mocks.T), data)


def headed(s, poles, **how):
    return table(poles, s.k, " ".join(["k", *s.names]), **how)


def long_form(s, poles):
    return pd.DataFrame(
        {"ell": np.repeat(s.ells, s.k.size), "k": np.tile(s.k, len(s.ells)), "P": poles.ravel()}
    )


def plain_text(array):
    stream = io.StringIO()
    np.savetxt(stream, array)
    return stream.getvalue()


# Each gives a file's name, then its text or array, or its named arrays.
STATED_DATA = {
    "header": lambda s: ("d.txt", headed(s, s.data)),
    "csv": lambda s: ("d.csv", headed(s, s.data, delimiter=";", comments="")),
    "errors": lambda s: (
        "d.txt",
        table([*s.data, s.k], s.k, " ".join(["k", *s.names, "sigma_P0"])),
    ),
    "long": lambda s: ("d.csv", long_form(s, s.data).to_csv()),
    "grid": lambda s: ("d.npz", {"k": s.k, "ells": s.ells, "data": s.data}),
    "by name": lambda s: ("d.npz", {"k": s.k, **dict(zip(s.names, s.data, strict=True))}),
    "lsstypes": lambda s: ("d.h5", poles_tree(s.data, s.k, s.ells, binned=False)),
}
OTHER_DATA = {
    "no header": lambda s: ("d.txt", np.c_[s.k, s.data.T]),
    "no header, errors": lambda s: ("d.txt", np.c_[s.k, s.data.T, 0.03 * s.data[0]]),
    "table array": lambda s: ("d.npy", np.c_[s.k, s.data.T]),
    "rows": lambda s: ("d.txt", np.r_[[s.k], s.data]),
    "vector": lambda s: ("d.txt", s.data.ravel()),
    "bare grid": lambda s: ("d.npy", s.data),
}
# Beside these, mocks must state their bins.
REORDERED_DATA = {
    "shuffled": lambda s: (
        "d.txt",
        table(s.data[:, s.order], s.k[s.order], " ".join(["k", *s.names])),
    ),
    "backwards": lambda s: ("d.txt", table(s.data[::-1], s.k, " ".join(["k", *s.names[::-1]]))),
    "interleaved": lambda s: ("d.csv", long_form(s, s.data).sort_values(["k", "ell"]).to_csv()),
}
STATED_MOCKS = {
    "npz": lambda s: ("m.npz", {"k": s.k, "ells": s.ells, "mocks": s.mocks}),
    "archive": lambda s: ("m.tar", {f"{n}.txt": headed(s, mock) for n, mock in enumerate(s.mocks)}),
    "stacked": lambda s: (
        "m.csv",
        pd.concat(long_form(s, mock).assign(mock=n) for n, mock in enumerate(s.mocks)).to_csv(
            index=False
        ),
    ),
    "by column": lambda s: (
        "m.csv",
        long_form(s, s.data)
        .drop(columns="P")
        .join(pd.DataFrame(s.flat.T).add_prefix("m"))
        .to_csv(index=False),
    ),
}
OTHER_MOCKS = {
    "rows": lambda s: ("m.npy", s.flat),
    "cut rows": lambda s: ("m.npy", s.mocks[..., : s.kept].reshape(len(s.flat), -1)),
    "columns": lambda s: ("m.txt", s.flat.T),
    "grids": lambda s: ("m.npy", s.mocks),
    "mocks last": lambda s: ("m.npy", np.moveaxis(s.mocks, 0, 2)),
    "k first": lambda s: ("m.txt", np.c_[np.tile(s.k, len(s.ells)), s.flat.T]),
    "k on top": lambda s: ("m.txt", np.r_[[np.tile(s.k, len(s.ells))], s.flat]),
    "numbered": lambda s: ("m.txt", np.c_[np.arange(len(s.flat)), s.flat]),
    "frame": lambda s: ("m.csv", pd.DataFrame(s.flat).to_csv()),
    "tables": lambda s: ("m.npy", np.array([np.c_[s.k, mock.T] for mock in s.mocks])),
    "bare files": lambda s: (
        "m.tar",
        {f"{n}.txt": plain_text(np.c_[s.k, m.T]) for n, m in enumerate(s.mocks)},
    ),
    "batches": lambda s: (
        "m.tar",
        {f"{n}.txt": plain_text(b) for n, b in enumerate(np.array_split(s.flat, 2))},
    ),
}


def written(folder, layouts, s):
    names = {}
    for label, layout in layouts.items():
        name, content = layout(s)
        name = label.replace(" ", "_") + name
        if name.endswith((".h5", ".tar")):
            (save_lsstypes if name.endswith(".h5") else archive)(folder, name, content)
        elif isinstance(content, dict):
            save(folder, name, **content)
        else:
            save(folder, name, content)
        names[label] = name
    return names


# Only their shapes say which way round these are, and what is to be set where both ways fit.
BY_SHAPE = dict.fromkeys(("rows", "cut rows", "grids", "frame", "batches"), "row")
BY_SHAPE |= dict.fromkeys(("columns", "mocks last"), "column")
# Tables with no header. They are read once the line that their refusal offers is pasted.
BY_LINE = ("no header", "table array", "rows"), ("tables", "bare files")
NEVER = ("k first", "k on top", "numbered")


def outcome(load, folder, way, paste, **options):
    """Return the measurement or None, and the lines that refusals asked for on the way."""
    added = {}
    while True:
        try:
            return load(folder, **options, **added), added
        except ValueError as error:
            line = re.search("`(columns: [^`]+)`", str(error))
            if way and "one_mock_per" in str(error) and "one_mock_per" not in added:
                added["one_mock_per"] = way
            elif line and "columns" not in added and paste:
                added |= yaml.safe_load(line[1])
            else:
                return None, added


@pytest.mark.parametrize("seed", range(4))
def test_each_layout_is_read_or_refused_as_promised(tmp_path, seed):
    s = survey(seed)
    truth = ln_l(s.data[:, : s.kept].ravel(), s.mocks[..., : s.kept].reshape(len(s.flat), -1))
    data = written(tmp_path, STATED_DATA | OTHER_DATA | REORDERED_DATA, s)
    mocks = written(tmp_path, STATED_MOCKS | OTHER_MOCKS, s)
    pairs = [("header", label) for label in mocks]
    pairs += [(label, other) for label in list(data)[1:] for other in ("npz", "rows")]
    loads = [(multipoles, {"ells": None, "kmax": s.kmax}), (vector, {"xmax": s.kmax})]
    for (first, second), (load, cuts) in product(pairs, loads):
        # A bare array beside a `DataVector` is, by definition, in the order of the data's file.
        if load is vector and first in REORDERED_DATA and second == "rows":
            continue
        files = {"data": data[first], "mocks": mocks[second]}
        # Nothing tells a column of errors from a multipole, so no line can be right for those.
        paste = load is multipoles and first != "no header, errors"
        found, added = outcome(load, tmp_path, BY_SHAPE.get(second), paste, **files, **cuts)
        case = first, second, load.__name__, added
        if found is not None:
            assert second not in NEVER, case
            assert ln_l(found.data, found.mocks) == pytest.approx(truth, rel=1e-6), case
        if first not in OTHER_DATA and second in STATED_MOCKS:
            assert (found is not None, added) == (True, {}), case
        by_shape = first in STATED_DATA and second in BY_SHAPE
        by_line = load is multipoles and (first in BY_LINE[0] or second in BY_LINE[1])
        # Only a table that is wider than it is tall is offered on its side.
        by_line &= not (first == "rows" and len(s.k) <= len(s.ells) + 1)
        if by_shape or by_line or (first in ("vector", "bare grid") and second == "npz"):
            assert found is not None, case
