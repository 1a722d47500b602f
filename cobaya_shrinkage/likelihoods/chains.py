"""The record beside a chain, and the checks on resuming or reweighting one."""

import re
from collections.abc import Callable, Collection, Mapping
from logging import Logger
from pathlib import Path
from typing import Any

import numpy as np
from cobaya import mpi

from cobaya_shrinkage import __version__
from cobaya_shrinkage.analysis.analysis import Analysis
from cobaya_shrinkage.analysis.record import as_json, read_record
from cobaya_shrinkage.estimators.result import Estimate
from cobaya_shrinkage.likelihoods import internals

# Cobaya lets these differ on a resume, so that files can move. Their content is compared instead.
FILE_OPTIONS = (
    "path",
    "data",
    "mocks",
    "approximate_mocks",
    "covariance",
    "covariance_add",
    "target",
    "window",
    "wide_angle",
)
# These never change the posterior.
FREE_OPTIONS = ("allow",)
# Counts the changes of what the same options mean. A chain keeps those that it began with. In 1,
# the noise priors ignore the shot noise, and `fiducial_*` leave a fixed spectrum alone. Up to 2, a
# template is that of Eisenstein & Hu.
CONVENTIONS = 3
_WAY_OUT = (
    "The chain would join two different posteriors, and has not been touched. Put back what it "
    "was run with, or start a new chain with another `output`."
)


def file_label(likelihood: str) -> str:
    """Return a likelihood's name as part of a file name."""
    return re.sub(r"[^\w.+-]", "_", likelihood.removeprefix("cobaya_shrinkage."))


def record_path(likelihood: str) -> tuple[Path, bool] | None:
    """Return where the likelihood's record stands, and whether the run is being resumed."""
    if (output := internals.chain_output()) is None:
        return None
    prefix, resuming = output
    return prefix.with_name(f"{prefix.name}.{file_label(likelihood)}.estimate.npz"), resuming


def conventions(version: Any) -> int:
    """Return the conventions of the chain with this fingerprint; a new one has the latest."""
    return version.get("conventions", 1) if isinstance(version, Mapping) else CONVENTIONS


def defaults_on_resume(
    defaults: dict[str, Any], ours: Mapping[str, Any], given: Collection[str]
) -> dict[str, Any]:
    """Return `defaults` without the options that were added since the chain began.

    Cobaya would take such an option for a change. It is left out where it has the package's own
    default, in `ours`, and is not `given`.
    """
    if (stored := internals.resumed_options()) is None:
        return defaults
    added = {
        name for name in ours if name not in {*stored, *given} and defaults[name] == ours[name]
    }
    kept = {name: value for name, value in defaults.items() if name not in added}
    # Cobaya hands the fingerprint on itself, but only when it compares the options.
    return kept | {"version": stored.get("version")} if internals.allows_changes() else kept


def fingerprint(hashes: Mapping[str, str], estimate: Estimate) -> dict[str, Any]:
    """Return the likelihood's `version`: its inputs, and two sums that any estimate changes."""
    scale = np.sqrt(np.diag(estimate.covariance))
    return {
        "cobaya_shrinkage": __version__,
        "inputs": dict(hashes),
        "estimate": [
            float(np.mean(np.log(np.diag(estimate.factor)))),
            float(np.log(np.sum(estimate.covariance / np.outer(scale, scale))) / 2),
        ],
    }


def _same_inputs(old: Mapping[str, str], new: Mapping[str, str]) -> None:
    if changed := [f"`{key}`" for key in sorted({*old, *new}) if old.get(key) != new.get(key)]:
        raise ValueError(
            f"Cannot resume: the content of {' and '.join(changed)} has changed since this chain "
            f"was started. {_WAY_OUT}"
        )


def resume(
    path: Path,
    version: Any,
    hashes: Mapping[str, str],
    options: Mapping[str, Any],
    build: Callable[[Estimate | None], Analysis],
) -> tuple[Analysis, bool]:
    """Return the analysis to go on with, and whether the record at `path` already holds it.

    A chain goes on with its stored estimate, so no rounding on another machine can alter it.
    `version` is the fingerprint that Cobaya kept, which guards a chain whose record is lost.
    """
    known = isinstance(version, Mapping)
    if known:
        if conventions(version) > CONVENTIONS:
            raise ValueError(
                "Cannot resume: a later cobaya_shrinkage started this chain. Upgrade the package."
            )
        _same_inputs(version["inputs"], hashes)
    record = read_record(path) if path.exists() else None
    if record is not None:
        _same_inputs(record.hashes, hashes)
        # Cobaya lets other options differ only under `--allow-changes`, which asks for this.
        if set(changed_options(record.options, options)) - {*FILE_OPTIONS, *FREE_OPTIONS}:
            return build(None), False
    analysis = build(record.estimate if record else None)
    now = fingerprint(hashes, analysis.estimate)["estimate"]
    if known and not np.allclose(version["estimate"], now, rtol=0, atol=1e-3):
        raise ValueError(
            "Cannot resume: the covariance estimate has changed since this chain was started, "
            f"with cobaya_shrinkage {version['cobaya_shrinkage']}. {_WAY_OUT}"
        )
    return analysis, record is not None


def changed_options(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, str]:
    """Return "old -> new" for each option that both give, and that differs."""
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
    if (chain := internals.reweighted_chain()) is None:
        return
    info, weights = chain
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
        changes = changed_options(info["likelihood"][name], options)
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
