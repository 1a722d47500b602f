"""The flags of `cobaya-shrinkage estimate`, which are the YAML's options."""

import argparse
from contextlib import suppress
from importlib import import_module
from typing import Any

from cobaya_shrinkage.estimators.method import GUARD_STOPS
from cobaya_shrinkage.estimators.table import DEFAULT_ESTIMATOR, ESTIMATORS
from cobaya_shrinkage.measurement.options import READ_OPTIONS

_METHOD = {
    "estimator": f"one of {', '.join(ESTIMATORS)} (default: {DEFAULT_ESTIMATOR})",
    "target": "what to shrink towards: empirical, gaussian, analytical, or a covariance file",
    "standardize": "whether to work on unit-variance columns: true or false",
    "resampling": "jackknife or bootstrap, if the mocks are such resamples of one survey",
    "n_regions": "the number of regions behind a bootstrap",
    "covariance_scale": "a factor on the estimate: V_mock / V_data",
    "allow": f"the checks on the mocks to skip: {', '.join(GUARD_STOPS)}",
    "seed": "the seed of NERCOME's draws",
    "likelihood_form": "the form that a stored estimate asks for when it is given back",
    "n_parameters": "the number of fitted parameters, for the percival form",
}
# The command's own argument gives the mocks, and it has no use for a finished matrix.
_LEFT_OUT = ("mocks", "covariance", "covariance_n_mocks", "target")
_SINGLE = {"path", "data", "n_mocks", "mock_set", "rebin", "shot_noise", "bao", "statistic"}
_SINGLE |= _METHOD.keys() - {"allow"}
_NAMES = ("path", "data", "mocks", "approximate_mocks", "covariance_add", "target")


def _scalar(word: Any) -> Any:
    """Return a number or a truth value for a word that is one. PyYAML takes 1e-2 for text."""
    if not isinstance(word, str):
        return word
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


def add_flags(parser: argparse.ArgumentParser) -> None:
    """Add one flag for each option, under its own spelling too."""
    files = dict.fromkeys(READ_OPTIONS, "")
    groups = {
        "the estimate": _METHOD,
        "files and cuts (nothing is cut unless you ask)": {
            name: meaning for name, meaning in files.items() if name not in _LEFT_OUT
        },
    }
    for title, options in groups.items():
        group = parser.add_argument_group(title)
        for name, meaning in options.items():
            common: dict[str, Any] = {"dest": name, "default": argparse.SUPPRESS}
            common |= {"nargs": 1 if name in _SINGLE else "+", "action": "extend"}
            group.add_argument(f"--{name.replace('_', '-')}", metavar="X", help=meaning, **common)
            if "_" in name:
                group.add_argument(f"--{name}", help=argparse.SUPPRESS, **common)


def options_of(arguments: dict[str, Any]) -> dict[str, Any]:
    """Return parsed arguments with each option as YAML gives it: one value, or a list of more."""
    options = dict(arguments)
    for name in {*_METHOD, *READ_OPTIONS} & set(arguments):
        values = [_value(word, name in _NAMES) for word in arguments[name]]
        options[name] = values[0] if len(values) == 1 else values
    return options
