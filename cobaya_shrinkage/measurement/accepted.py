"""Checks of the file options' values. Each names the option, and returns the value tidied."""

import math
import os
import reprlib
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from cobaya_shrinkage.support import validation
from cobaya_shrinkage.support.validation import each, integer, number

MULTIPOLES = (0, 2, 4)
Check = Callable[[str, Any], Any]


def file_name(name: str, value: Any) -> str:
    """Accept the name of a file."""
    if not isinstance(value, str | os.PathLike) or not os.fspath(value).strip():
        raise ValueError(f"`{name}` must be the name of a file, not {reprlib.repr(value)}.")
    return os.fspath(value)


def file_or_false(name: str, value: Any) -> str | bool:
    """Accept a file, or false to switch off a preset's."""
    return False if value is False else file_name(name, value)


def list_of(check: Check, *, unique: bool = False, empty: bool = False) -> Check:
    """Return the check of a list whose items pass `check`."""

    def checked(name: str, value: Any) -> tuple[Any, ...]:
        items = each(name, value, check)
        if not items and not empty:
            raise ValueError(f"`{name}` is empty. Give at least one value, or null.")
        if unique and len(set(items)) < len(items):
            twice = next(item for place, item in enumerate(items) if item in items[:place])
            raise ValueError(f"`{name}` lists {twice!r} twice. Give each once.")
        return items

    return checked


def by_segment(check: Check, whole: Check | None = None) -> Check:
    """Allow a mapping from segments' names to values, beside one value for all."""

    def checked(name: str, value: Any) -> Any:
        if not isinstance(value, Mapping):
            return (whole or check)(name, value)
        list_of(lambda _, key: str(key).lower(), unique=True)(name, list(value))
        return {str(key): check(f"{name}: {key}", item) for key, item in value.items()}

    return checked


def file_or(check: Check) -> Check:
    """Return a check that also accepts a file in the value's place."""
    return lambda name, value: (file_name if isinstance(value, str | os.PathLike) else check)(
        name, value
    )


def array_or(check: Check) -> Check:
    """Return a check that also accepts an array of numbers in the place of files, and copies it."""

    def checked(name: str, value: Any) -> Any:
        is_list = isinstance(value, list | tuple | np.ndarray)
        if hasattr(value, "to_numpy"):
            raise ValueError(f"`{name}` would lose its names. Give its `to_numpy()`, or its file.")
        if not (is_list and len(value)) or isinstance(value[0], str | os.PathLike):
            return check(name, value)
        try:
            return np.ma.filled(np.ma.array(value).astype(float, casting="same_kind"), np.nan)
        except (TypeError, ValueError):
            raise ValueError(f"`{name}` must be a rectangular array of real numbers.") from None

    return checked


def limit(name: str, value: Any) -> float | None:
    """Accept one end of a scale cut; None and infinity leave it open."""
    unbounded = value is None or (isinstance(value, float) and math.isinf(value))
    return value if unbounded else number(name, value)


def limits(name: str, value: Any) -> Any:
    """Accept one end of a scale cut, or a list of them."""
    listed = isinstance(value, list | tuple | np.ndarray)
    return list_of(limit)(name, value) if listed else limit(name, value)


def mock_count(name: str, value: Any) -> float:
    """Accept a number of mocks, or infinity."""
    if isinstance(value, Real | str) and value in (math.inf, "inf", ".inf"):
        return math.inf
    try:
        return float(integer(name, value, 2))
    except ValueError as error:
        raise ValueError(f"{error} Write `.inf` for an analytic or corrected matrix.") from None


def multipole(name: str, value: Any) -> int:
    """Accept a multipole that the models have."""
    if integer(name, value) not in MULTIPOLES:
        raise ValueError(
            f"`{name}` cannot hold {value}: only the even multipoles 0, 2 and 4 are modelled. "
            "Use `DataVector` for odd or higher ones."
        )
    return int(value)


def redshift(name: str, value: Any) -> float:
    """Accept a redshift."""
    if number(name, value) < 0:
        raise ValueError(f"`{name}` must be zero or more, not {value!r}.")
    return float(value)


def label(name: str, value: Any) -> str | float:
    """Accept a segment's label."""
    return value if isinstance(value, str) else number(name, value)


def mask_entry(name: str, value: Any) -> bool | int:
    """Accept a flag, or a place in the vector."""
    return bool(value) if isinstance(value, bool | np.bool_) else integer(name, value)


def columns(name: str, value: Any) -> Any:
    """Accept a list of names or a mapping to the file's own; or one of these for each file."""
    if isinstance(value, Mapping):
        if value and all(isinstance(item, list | tuple | Mapping) for item in value.values()):
            return by_segment(columns)(name, value)
        return {
            str(key): source if isinstance(source, str) else integer(f"{name}: {key}", source)
            for key, source in value.items()
        }
    if isinstance(value, str):
        value = value.replace(",", " ").split()
    names = list_of(lambda _, item: validation.text(name, item or "skip"))(name, value)
    list_of(validation.text, unique=True)(name, [n for n in names if n not in ("skip", "_", "-")])
    return names


def mock_number(name: str, value: Any) -> int:
    """Accept a mock's number. YAML leaves some as text, such as 0089."""
    return integer(name, int(value) if isinstance(value, str) and value.isdecimal() else value)


def count_or_all(name: str, value: Any) -> int | None:
    """Accept a number of mocks; ``all`` is the same as None."""
    return None if str(value) == "all" else integer(name, value, 2)
