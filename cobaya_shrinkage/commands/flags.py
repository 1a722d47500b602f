"""The flags of `estimate`, `validate` and `forecast`, which are the YAML's options."""

import argparse
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields
from importlib import import_module
from pathlib import Path
from typing import Any, get_args, get_origin

from cobaya_shrinkage.estimators.method import Method
from cobaya_shrinkage.measurement.options import FILE_OPTIONS, OPTIONS, READ_OPTIONS

# The command's own argument gives the mocks. It has no use for a finished matrix, nor a ln L.
_LEFT_OUT = ("mocks", "covariance", "covariance_n_mocks", "normalize")
_GROUPS = {
    "the estimate": [option for option in fields(Method) if option.name not in _LEFT_OUT],
    "files and cuts (nothing is cut unless you ask)": [
        OPTIONS[name] for name in READ_OPTIONS if name not in (*_LEFT_OUT, "target")
    ],
}


def _scalar(word: str) -> Any:
    """Return a number or a truth value for a word that is one. PyYAML takes 1e-2 for text."""
    for kind in (int, float):
        with suppress(ValueError):
            return kind(word)
    return {"true": True, "false": False, "null": None}.get(word.lower(), word)


def _value(word: str, is_name: bool) -> Any:
    """Return a word as an option's value. A mapping or a list in brackets is read as YAML."""
    scalar = str if is_name else _scalar
    if word[:1] + word[-1:] not in ("{}", "[]"):
        return scalar(word)
    yaml = import_module("yaml")

    def converted(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: converted(value) for key, value in item.items()}
        return [converted(value) for value in item] if isinstance(item, list) else scalar(item)

    try:
        return converted(yaml.load(word, yaml.BaseLoader))  # It builds only text, lists and dicts.
    except yaml.YAMLError as error:
        raise ValueError(f"{word} is not a YAML list or mapping: {error}") from None


def _meanings() -> dict[str, str]:
    """Return the comment above each option in the class YAMLs, without loading Cobaya."""
    meanings = {
        "models": "Two or more model vectors, given as mocks are, in place of --directions."
    }
    for name in ("DataVector", "Multipoles", "ShrinkageLikelihood"):
        path = Path(__file__).parents[1] / "likelihoods" / f"{name}.yaml"
        for paragraph in path.read_text(encoding="utf-8").split("\n\n"):
            comment = " ".join(re.findall(r"(?m)^# *(.*)", paragraph)).replace("%", "%%")
            first, *others = re.findall(r"(?m)^(\w+):", paragraph)
            meanings |= dict.fromkeys(others, f"See --{first.replace('_', '-')}.")
            meanings[first] = comment.replace(" null", " The default")
    return meanings


def add_flags(parser: argparse.ArgumentParser) -> None:
    """Add one flag for each option, under its own spelling too."""
    meanings = _meanings()
    for title, options in _GROUPS.items():
        group = parser.add_argument_group(title)
        for option in options:
            name, kinds = option.name, (option.type, *get_args(option.type))
            is_list = any(get_origin(kind) in (tuple, Sequence) for kind in kinds)
            common: dict[str, Any] = {"dest": name, "default": argparse.SUPPRESS}
            common |= {"nargs": "+" if is_list else 1, "action": "extend"}
            flag = f"--{name.replace('_', '-')}"
            group.add_argument(flag, metavar="X", help=meanings[name], **common)
            if "_" in name:
                group.add_argument(f"--{name}", help=argparse.SUPPRESS, **common)


def options_of(arguments: dict[str, Any]) -> dict[str, Any]:
    """Return parsed arguments with each option as YAML gives it: one value, or a list of more."""
    options = dict(arguments)
    flags = [option.name for group in _GROUPS.values() for option in group]
    for name in arguments.keys() & {"mocks", *flags}:
        values = [_value(word, name in FILE_OPTIONS) for word in arguments[name] or ()]
        options[name] = values[0] if len(values) == 1 else values or None
    return options
