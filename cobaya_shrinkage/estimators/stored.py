"""The file that holds an estimate: `.npz` or commented text, with a header and some matrices."""

import io
import json
import math
import zipfile
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from cobaya_shrinkage._version import __version__
from cobaya_shrinkage.estimators import migration
from cobaya_shrinkage.estimators.method import Method
from cobaya_shrinkage.estimators.stored_bins import bins_in, entries_of
from cobaya_shrinkage.estimators.table import ESTIMATORS
from cobaya_shrinkage.forms.family import Form
from cobaya_shrinkage.support import validation
from cobaya_shrinkage.support.arrays import Array
from cobaya_shrinkage.support.files import write_whole
from cobaya_shrinkage.support.linalg import symmetric

_MARK = "cobaya_shrinkage estimate"
_BLOCKS = ("covariance", "precision", "added")
_FINDINGS = ("dof", "summary", "diagnostics")
_ORIGIN = ("method", "options", "resolved", "hashes")
_OTHER_FORMATS = (".npy", ".csv", ".gz", ".h5", ".hdf5", ".fits", ".sacc", ".pkl", ".json")


def as_json(value: Any) -> str:
    """Return JSON for options and diagnostics, which may hold arrays and paths."""
    return json.dumps(
        value, default=lambda item: item.tolist() if hasattr(item, "tolist") else str(item)
    )


def check_name(path: Path) -> None:
    """Refuse a name that promises another format."""
    if path.suffix.lower() in _OTHER_FORMATS:
        raise ValueError(
            f"A stored estimate cannot be a {path.suffix} file. Name it .npz, or .txt."
        )


def _form(form: Form | None) -> dict[str, Any]:
    if form is None:
        return {"likelihood_form": "auto", "form": None}
    constants = {
        "ln_L": "-Q / (2 scale)" if form.is_gaussian else "-(exponent / 2) ln(1 + Q / scale)",
        "Q": "r' inverse(covariance) r",
        "scale": form.scale,
        "exponent": None if form.is_gaussian else form.exponent,
    }
    return {"likelihood_form": form.name, "form": constants}


def write(
    path: Path, fit: Mapping[str, Any], form: Form | None, precision: tuple[Array, str] | None
) -> None:
    """Write the fields of an `Estimate` whole or not at all: as `.npz` by that ending, or as text.

    For other codes, the file also holds any `form`, and any `precision` with its correction.
    """
    check_name(path)
    origin = {key: dict(fit["origin"].get(key, {})) for key in _ORIGIN}
    origin["method"]["estimator"] = fit["estimator"]
    scale = f"covariance_scale {origin['method'].get('covariance_scale', 1):g}"
    matrices, inside = {"covariance": fit["covariance"]}, {"covariance": [scale]}
    added = {} if fit["added"] is None else {"added": fit["added"]}
    if precision is not None:
        matrices["precision"], correction = precision
        inside["precision"] = [scale, correction, *(["covariance_add"] if added else [])]
    matrices |= added
    bins = {} if fit["bins"] is None else entries_of(fit["bins"])
    header = {
        "format": _MARK,
        "format_version": migration.FORMAT_VERSION,
        "matrices": list(matrices),
        "corrections_inside": inside,
        "estimator": fit["estimator"],
        "n_mocks": None if math.isinf(fit["n_mocks"]) else fit["n_mocks"],
        **{key: fit[key] for key in _FINDINGS},
        **_form(form),
        "n_parameters": fit["origin"].get("n_parameters"),
        **bins,
        **origin,
        "versions": {"cobaya_shrinkage": __version__}
        | {name: metadata.version(name) for name in ("cobaya", "numpy", "scipy", "velocileptors")},
    }
    content = io.BytesIO()
    if path.suffix.lower() == ".npz":
        arrays: dict[str, Any] = {
            name: np.array(values.tolist())
            for name, values in bins.items()
            if isinstance(values, np.ndarray)
        }
        arrays.update(matrices)
        np.savez(content, record=as_json(header), **arrays)
    else:
        lines = [_MARK, *(f"{key}: {as_json(value)}" for key, value in header.items())]
        np.savetxt(content, np.vstack(list(matrices.values())), header="\n".join(lines))
    write_whole(path, lambda draft: draft.write_bytes(content.getbuffer()))


def is_stored(path: Path) -> bool:
    """Return whether `path` is a file that `write` wrote."""
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                return {"record.npy", "covariance.npy"} <= set(archive.namelist())
        with path.open("rb") as file:
            return _MARK.encode() in file.read(4096)
    except (OSError, zipfile.BadZipFile):  # The readers report these, as for any other file.
        return False


def _contents(path: Path) -> tuple[dict[str, Any], dict[str, Array]]:
    if zipfile.is_zipfile(path):
        with np.load(path, allow_pickle=False) as archive:
            matrices = {name: archive[name] for name in _BLOCKS if name in archive}
            return json.loads(str(archive["record"])), matrices
    lines = path.read_text(encoding="utf-8-sig").splitlines()
    pairs = (line[2:].partition(": ") for line in lines if line.startswith("# "))
    header = {key: json.loads(value) for key, _, value in pairs if value}
    blocks = np.split(np.loadtxt(lines, ndmin=2), len(header["matrices"]))
    return header, dict(zip(header["matrices"], blocks, strict=True))


def _fields(header: dict[str, Any], matrices: dict[str, Array]) -> dict[str, Any]:
    bins = bins_in(header) if "x" in header else None
    size = len(bins or matrices["covariance"].T)
    checked = {name: symmetric(matrices[name], size, f"Its {name}") for name in header["matrices"]}
    Method(**header["method"])  # Its checks show damage.
    return {
        "estimator": validation.choice("estimator", header["estimator"], ESTIMATORS),
        "covariance": checked["covariance"],
        "n_mocks": header["n_mocks"] or math.inf,
        "bins": bins,
        "added": checked.get("added"),
        "origin": {key: header[key] for key in (*_ORIGIN, "n_parameters")},
    } | {key: header[key] for key in _FINDINGS}


def read(path: Path) -> dict[str, Any]:
    """Return the fields of the `Estimate` in `path`."""
    if not path.is_file():
        raise ValueError(f"There is no file {path}.")
    try:
        header, matrices = _contents(path)
        return _fields(migration.upgraded_header(header, str(path)), matrices)
    except (migration.LaterFormatError, MemoryError):
        raise
    except Exception as error:  # A damaged archive fails in zlib, zipfile or NumPy, in many ways.
        raise ValueError(
            f"{path} is damaged, or is not a stored estimate ({type(error).__name__}: {error}). "
            "Restore it, or make it again with `cobaya-shrinkage export` or `estimate`."
        ) from None
