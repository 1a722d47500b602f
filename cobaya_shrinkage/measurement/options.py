"""The options that say which files to read and which bins and mocks to keep.

The class YAMLs give each option its default and its meaning. Its field here checks the value as
YAML gives it, and holds it tidied: paths as text, and lists as tuples.
"""

# ruff: noqa: RUF009 (`option` returns a `field`)

import math
import os
import reprlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any, Literal

import numpy as np

from cobaya_shrinkage.formats.contents import Columns
from cobaya_shrinkage.statistics import STATISTICS
from cobaya_shrinkage.support.arrays import Array
from cobaya_shrinkage.support.validation import choice, each, flag, integer, number, text

MULTIPOLES = (0, 2, 4)
MOCK_SELECTION = ("n_mocks", "mock_set", "mock_ids", "exclude_mock_ids")
# The options that choose among the vectors of another.
_AMONG = dict.fromkeys(MOCK_SELECTION, "mocks") | {"exclude_approximate_ids": "approximate_mocks"}
_PATH, _LIST = str | os.PathLike, list | tuple | np.ndarray

# A check takes an option's name and value, and returns the value tidied.
Check = Callable[[str, Any], Any]
Sources = str | tuple[str, ...] | Array
Limits = float | tuple[float | None, ...] | Mapping[str, float | None]
Numbers = str | tuple[float, ...]


def _either(kind: Any, check: Check, otherwise: Check) -> Check:
    """Return the check that is `check` for values of a type, and `otherwise` for the rest."""
    return lambda name, value: (check if isinstance(value, kind) else otherwise)(name, value)


def _or_words(check: Check, words: Mapping[str, Any]) -> Check:
    """Return a check that also accepts some words, each of which stands for a value."""
    return lambda name, value: words[str(value)] if str(value) in words else check(name, value)


def _list_of(check: Check, *, unique: bool = False, empty: bool = False) -> Check:
    """Return the check of a list whose items pass `check`."""

    def checked(name: str, value: Any) -> tuple[Any, ...]:
        items = each(name, value, check)
        if not items and not empty:
            raise ValueError(f"`{name}` is empty. Give at least one value, or null.")
        if unique and len(set(items)) < len(items):
            raise ValueError(f"`{name}` lists {max(items, key=items.count)!r} twice. Give it once.")
        return items

    return checked


def _by_name(check: Check, whole: Check | None = None) -> Check:
    """Allow a mapping from segments' names to values, beside one value for all."""

    def checked(name: str, value: Any) -> Any:
        _list_of(lambda _, key: str(key).lower(), unique=True)(name, list(value))
        return {str(key): check(f"{name}: {key}", item) for key, item in value.items()}

    return _either(Mapping, checked, whole or check)


def _array_or(check: Check) -> Check:
    """Return a check that also accepts an array of numbers in the place of files, and copies it."""

    def checked(name: str, value: Any) -> Any:
        if hasattr(value, "to_numpy"):
            raise ValueError(f"`{name}` would lose its names. Give its `to_numpy()`, or its file.")
        if not (isinstance(value, _LIST) and len(value)) or isinstance(value[0], _PATH):
            return check(name, value)
        try:
            return np.ma.filled(np.ma.array(value).astype(float, casting="same_kind"), np.nan)
        except (TypeError, ValueError):
            raise ValueError(f"`{name}` must be a rectangular array of real numbers.") from None

    return checked


def _file(name: str, value: Any) -> str:
    if not isinstance(value, _PATH) or not os.fspath(value).strip():
        raise ValueError(f"`{name}` must be the name of a file, not {reprlib.repr(value)}.")
    return os.fspath(value)


def _mock_count(name: str, value: Any) -> float:
    try:
        return math.inf if str(value) in ("inf", ".inf") else float(integer(name, value, 2))
    except ValueError as error:
        raise ValueError(f"{error} Write `.inf` for an analytic or corrected matrix.") from None


def _mock_number(name: str, value: Any) -> int:
    """Accept a mock's number. YAML leaves some as text, such as 0089."""
    return integer(name, int(value) if str(value).isdecimal() else value)


def _multipole(name: str, value: Any) -> int:
    if integer(name, value) not in MULTIPOLES:
        raise ValueError(
            f"`{name}` cannot hold {value}: only the even multipoles 0, 2 and 4 are modelled. "
            "Use `DataVector` for odd or higher ones."
        )
    return int(value)


def _redshift(name: str, value: Any) -> float:
    if number(name, value) < 0:
        raise ValueError(f"`{name}` must be zero or more, not {value!r}.")
    return float(value)


def _columns(name: str, value: Any) -> Any:
    """Accept a list of names or a mapping to the file's own; or one of these for each file."""
    if isinstance(value, Mapping):
        if value and all(isinstance(item, list | tuple | Mapping) for item in value.values()):
            return _by_name(_columns)(name, value)
        return {str(key): _column(f"{name}: {key}", source) for key, source in value.items()}
    listed = value.replace(",", " ").split() if isinstance(value, str) else value
    names = _list_of(lambda _, item: text(name, item or "skip"))(name, listed)
    _list_of(text, unique=True)(name, [n for n in names if n not in ("skip", "_", "-")])
    return names


def option(check: Check, *held_as: str, file: bool = False) -> Any:
    """Declare an option that is None unless it is given.

    A `file` holds its values under the first of the meanings `held_as` that it has.
    """
    return field(default=None, metadata={"check": check, "held_as": held_as, "file": file})


_column = _either(str, text, integer)
_one = _array_or(_file)
_sources = _by_name(_array_or(_either(_PATH, _file, _list_of(_file))))
_numbers = _either(_PATH, _file, _list_of(number))
_labels = _either(_PATH, _file, _list_of(_either(str, text, number)))
_mask = _either(_PATH, _file, _list_of(_either(bool | np.bool_, flag, integer)))
_added = _list_of(_file, empty=True)
_ids = _list_of(_mock_number, empty=True)
# False switches off a preset's file. None and infinity leave one end of a cut open.
_window = _or_words(_file, {"False": False})
_limit = _or_words(number, {"None": None, "inf": math.inf, "-inf": -math.inf})
_cut = _by_name(_limit, _either(_LIST, _list_of(_limit), _limit))


@dataclass(frozen=True, kw_only=True, eq=False)
class Files:
    """The files and selections that every kind of data vector has."""

    path: str | None = option(_file, file=True)
    data: str | Array | Mapping[str, str | Array] | None = option(_by_name(_one), file=True)
    mocks: Sources | Mapping[str, Sources] | None = option(_sources, file=True)
    columns: Columns | Mapping[str, Columns] | None = option(_columns)
    one_mock_per: str | None = option(partial(choice, valid=("row", "column", "file")))
    n_mocks: int | None = option(_or_words(partial(integer, least=2), {"all": None}))
    mock_set: int | None = option(integer)
    mock_ids: tuple[int, ...] | None = option(_list_of(_mock_number, unique=True))
    exclude_mock_ids: tuple[int, ...] | None = option(_ids)
    approximate_mocks: Sources | Mapping[str, Sources] | None = option(_sources, file=True)
    exclude_approximate_ids: tuple[int, ...] | None = option(_ids)
    covariance: str | Array | None = option(_one, "covariance", file=True)
    covariance_n_mocks: float | None = option(_mock_count)
    covariance_add: tuple[str, ...] | None = option(_added, "covariance", file=True)
    target: str | None = option(_file, "target", "covariance", file=True)
    mask: str | tuple[bool | int, ...] | None = option(_mask)
    window: str | Literal[False] | None = option(_window, "window", file=True)

    def __post_init__(self) -> None:
        for declared in fields(self):
            if (value := getattr(self, declared.name)) is not None:
                checked = declared.metadata["check"](declared.name, value)
                object.__setattr__(self, declared.name, checked)
        if self.mocks is not None and self.covariance is not None:
            raise ValueError(
                "Give `mocks` or `covariance`, not both. To shrink the mocks towards that matrix, "
                "give it as `target`; to add it, as `covariance_add`. Only `cobaya-shrinkage "
                "check` takes both, to test the matrix."
            )
        for name, among in _AMONG.items():
            if getattr(self, name) and getattr(self, among) is None:
                raise ValueError(
                    f"`{name}` chooses among `{among}`, and there are none. Remove it. The number "
                    "of mocks behind a `covariance` is `covariance_n_mocks`."
                )
        if self.mock_set and not self.n_mocks:
            raise ValueError("`mock_set` counts blocks of `n_mocks` mocks. Set `n_mocks` too.")


@dataclass(frozen=True, kw_only=True, eq=False)
class MultipoleFiles(Files):
    """The files and cuts of power-spectrum multipoles."""

    ells: tuple[int, ...] | None = option(_list_of(_multipole, unique=True))
    kmin: Limits | None = option(_cut)
    kmax: Limits | None = option(_cut)
    rebin: int | None = option(partial(integer, least=1))
    k: Numbers | None = option(_numbers, "position", "x")
    shot_noise: float | None = option(partial(number, positive=True))
    bao: bool | None = option(flag)
    z: float | None = option(_redshift)
    wide_angle: str | Literal[False] | None = option(_window, "window", file=True)
    window_templates: bool | None = option(flag)
    window_k: Numbers | None = option(_numbers, "window_k", "x", "position")
    window_ells: tuple[int, ...] | None = option(_list_of(integer, unique=True))
    window_ells_out: tuple[int, ...] | None = option(_list_of(integer, unique=True))


@dataclass(frozen=True, kw_only=True, eq=False)
class VectorFiles(Files):
    """The files and cuts of any summary statistic."""

    statistic: str | Mapping[str, str] | None = option(_by_name(partial(choice, valid=STATISTICS)))
    x: Numbers | None = option(_numbers, "x", "position")
    segment: str | tuple[str | float, ...] | None = option(_labels, "segment", "ell")
    xmin: Limits | None = option(_cut)
    xmax: Limits | None = option(_cut)


@dataclass(frozen=True, kw_only=True, eq=False)
class AnyFiles(VectorFiles, MultipoleFiles):
    """The files and cuts of a covariance that is estimated with no model, but for some vectors."""

    models: Sources | Mapping[str, Sources] | None = option(_sources, file=True)


OPTIONS = {item.name: item for item in fields(AnyFiles)}
FILE_OPTIONS = tuple(name for name, item in OPTIONS.items() if item.metadata["file"])
# What a covariance can depend on: every option but those that only a model needs.
READ_OPTIONS = [name for name in OPTIONS if not name.startswith(("z", "window", "wide_angle"))]


def is_spectrum(files: Files) -> bool:
    """Say whether the vector is a power spectrum. With no model, an option such as `kmax` says."""
    if not isinstance(files, AnyFiles):
        return isinstance(files, MultipoleFiles)
    given = [name for name in OPTIONS if getattr(files, name) is not None and name != "bao"]
    spectrum = [name for name in given if name in MultipoleFiles.__annotations__]
    vector = [name for name in given if name in VectorFiles.__annotations__]
    if spectrum and (clash := [n for n in vector if getattr(files, n) != "power_multipoles"]):
        raise ValueError(
            f"`{spectrum[0]}` is for power-spectrum multipoles, and `{clash[0]}` for any "
            "statistic. Use `kmin`, `kmax` and `k`, or else `xmin`, `xmax` and `x`."
        )
    return bool(spectrum)
