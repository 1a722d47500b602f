"""The record beside a chain, and the checks on resuming or reweighting one."""

import math
import re
from collections import deque
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from logging import Logger
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from cobaya import mpi
from cobaya.conventions import get_chi2_name
from cobaya.model import Model

from cobaya_shrinkage._version import __version__
from cobaya_shrinkage.analysis.analysis import Analysis
from cobaya_shrinkage.estimators import migration
from cobaya_shrinkage.estimators.result import Estimate
from cobaya_shrinkage.estimators.stored import as_json
from cobaya_shrinkage.estimators.stored_bins import places
from cobaya_shrinkage.measurement.measurement import Measurement
from cobaya_shrinkage.measurement.options import FILE_OPTIONS
from cobaya_shrinkage.theories import internals

# A later release may ask for these, and the chain's own rows then show whether it reads the same.
_READING = ("columns", "segment", "one_mock_per")
# These may differ on a resume. Files may move, since their content is compared instead.
FREE_OPTIONS = (*FILE_OPTIONS, *_READING, "simulations", "allow")
_WAY_OUT = (
    "The chain would join two different posteriors, and has not been touched. Put back what it "
    "was run with, or start a new chain with another `output`."
)


def file_label(likelihood: str) -> str:
    """Return a likelihood's name as part of a file name."""
    return re.sub(r"[^\w.+-]", "_", likelihood.removeprefix("cobaya_shrinkage."))


def record_path(likelihood: str) -> Path | None:
    """Return where the likelihood's record stands, if the run has an output."""
    return internals.beside_chain(f"{file_label(likelihood)}.estimate.npz")


def resolved_earlier(
    version: Any, options: Mapping[str, Any], record: Path | None = None
) -> dict[str, Any]:
    """Return what the null `options` stood for when the chain began; nothing for a new chain.

    `version` is the fingerprint that Cobaya kept. A chain that has none has only its `record`.
    """
    earlier: Mapping[str, Any] = {}
    if isinstance(version, Mapping):
        earlier = migration.upgraded_fingerprint(version, options)
    elif record is not None and internals.is_resuming() and record.exists():
        earlier = Estimate.load(record).origin
    return migration.applying(earlier.get("resolved", {}), options)


def without_arrays(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options to record. Arrays in place of files are known by their hashes alone."""

    def named(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: named(item) for key, item in value.items()}
        items = value if isinstance(value, list | tuple) else [value]
        return value if all(isinstance(x, str | PathLike | bool | None) for x in items) else "array"

    return {key: named(value) if key in FILE_OPTIONS else value for key, value in options.items()}


def _sums(estimate: Estimate) -> list[float]:
    """Return two numbers that any change of the estimate alters."""
    scale = np.sqrt(np.diag(estimate.covariance))
    return [
        float(np.mean(np.log(np.diag(estimate.factor)))),
        float(np.log(np.sum(estimate.covariance / np.outer(scale, scale))) / 2),
    ]


def _reading(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return what, beside their content, decides how the files are read."""
    release = {"cobaya_shrinkage": __version__, "format_version": migration.FORMAT_VERSION}
    return release | {"reading": as_json([options.get(name) for name in _READING])}


def fingerprint(
    analysis: Analysis, options: Mapping[str, Any], resolved: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the likelihood's `version`, which guards a chain whose record is lost."""
    content = {"inputs": dict(analysis.measurement.hashes), "estimate": _sums(analysis.estimate)}
    return _reading(options) | content | {"resolved": dict(resolved)}


def _same_inputs(old: Mapping[str, str], new: Mapping[str, str]) -> None:
    if changed := [f"`{key}`" for key in sorted({*old, *new}) if old.get(key) != new.get(key)]:
        raise ValueError(
            f"Cannot resume: the content of {' and '.join(changed)} has changed since this chain "
            f"was started. {_WAY_OUT}"
        )


def _same_order(record: Estimate, measurement: Measurement) -> None:
    found = places(record.bins or measurement.bins, measurement.bins)
    # A bin that is not found may only be described better than its record could.
    if len(found) != record.n_bins or ((found >= 0) & (found != np.arange(len(found)))).any():
        raise ValueError(
            "Cannot resume: the files are now read into other columns, or in another order, than "
            f"when this chain was started. Check any `columns`. {_WAY_OUT}"
        )


def resume(
    path: Path,
    version: Any,
    measurement: Measurement,
    written: Mapping[str, Any],
    build: Callable[[Estimate | None], Analysis],
) -> tuple[Analysis, bool]:
    """Return the analysis to go on with, and whether the record at `path` already holds it.

    A chain goes on with its stored estimate, so no rounding on another machine can alter it.
    `written` are the options that were not resolved.
    """
    if known := isinstance(version, Mapping):
        _same_inputs(version["inputs"], measurement.hashes)
    if record := Estimate.load(path) if path.exists() else None:
        _same_inputs(record.origin["hashes"], measurement.hashes)
        changed = set(changed_options(record.origin["options"], written))
        # Cobaya lets other options differ only under `--allow-changes`, which asks for this.
        if changed - {*FREE_OPTIONS} or (changed & {*_READING} and internals.allows_changes()):
            return build(None), False
        _same_order(record, measurement)
    analysis = build(record and replace(record, bins=measurement.bins, added=None))
    if known and not np.allclose(version["estimate"], _sums(analysis.estimate), rtol=0, atol=1e-3):
        raise ValueError(
            "Cannot resume: the covariance estimate has changed since this chain was started, "
            f"with cobaya_shrinkage {version['cobaya_shrinkage']}. {_WAY_OUT}"
        )
    return analysis, record is not None


def check_rows(model: Model, name: str, version: Any, options: Mapping[str, Any]) -> None:
    """Refuse a resume under a new release or reading, if the last rows' ln L has changed."""
    same = isinstance(version, Mapping) and all(
        version.get(key) == value for key, value in _reading(options).items()
    )
    if same or internals.allows_changes() or not (files := internals.resumed_files()):
        return
    with Path(files[0]).open() as file:
        header = file.readline().lstrip("#").split()
        lines = [line for line in deque(file, 21) if line.endswith("\n")]
    # The rows have eight digits. A theory that was upgraded too may differ in its own last ones.
    tolerance = 0.2 if internals.upstream(model, model.likelihood[name]) else 0.01
    for line in lines[::-10] if get_chi2_name(name) in header else ():
        row = dict(zip(header, map(float, line.split()), strict=True))
        point = {key: row[key] for key in model.parameterization.sampled_params()}
        then, now = -row[get_chi2_name(name)] / 2, model.loglikes(point, as_dict=True)[0][name]
        if not math.isclose(then, now, rel_tol=1e-4, abs_tol=tolerance):
            raise ValueError(
                f"Cannot resume: a row of this chain has ln L = {then:.3f}, and its point now "
                f"gives {now:.3f}. Check any `columns`; else the changelog says what an earlier "
                f"release got wrong. {_WAY_OUT} `--allow-changes` goes on all the same."
            )


def changed_options(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, str]:
    """Return "old -> new" for each option that both give, and that differs."""
    old, new = without_arrays(old), without_arrays(new)
    pairs = {key: (as_json(old[key]), as_json(new[key])) for key in new if key in old}
    empty = {"null", "[]", "{}"}
    return {
        key: " -> ".join(pair)
        for key, pair in pairs.items()
        if len(set(pair)) > 1 and not set(pair) <= empty
    }


def _was_computed(entry: Any) -> bool:
    return isinstance(entry, Mapping) and entry.get("derived") is True and "value" not in entry


def watch_reweighting(
    log: Logger, name: str, options: Mapping[str, Any], frozen: Collection[str]
) -> None:
    """Under `post`, say what changes, and whether enough of the chain survives it.

    `frozen` are the parameters that depend on the estimate, and that `post` holds constant.
    """
    if (chain := internals.reweighted()) is None:
        return
    info, weights = chain.info, [part["weight"].to_numpy() for part in chain.samples]
    if stale := [key for key in frozen if _was_computed(info["params"].get(key))]:
        raise ValueError(
            f"The chain's {' and '.join(stale)} would keep the old likelihood's values. List "
            "them under `params` in both `remove` and `add`, so that they are worked out again."
        )
    total, squares = np.sum(
        mpi.allgather([sum(w.sum() for w in weights), sum(w @ w for w in weights)]), axis=0
    )
    if not mpi.is_main_process():
        return
    if name in info["likelihood"]:
        old = info["likelihood"][name]
        changes = changed_options({**old, **resolved_earlier(old.get("version"), old)}, options)
        listed = "; ".join(f"{key}: {change}" for key, change in changes.items())
        log.info("Reweighting. `post` inherits no option, and these change: %s.", listed or "none")

    def report(size: int) -> None:
        share = size * squares / total**2
        log.info(
            "Effective sample size after reweighting: %d, %.0f%% of before.", size, 100 * share
        )
        if size < 200 or share < 0.1:
            log.warning(
                "That effective sample size is too small to trust: it should be 200 or more, and "
                "a tenth of the original's. Run a new chain with these options instead."
            )

    internals.after_reweighting(report)
