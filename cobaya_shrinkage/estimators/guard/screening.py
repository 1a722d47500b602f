"""The guard's tests in their order, and the stop or the warnings that follow."""

from collections.abc import Collection

import numpy as np

from cobaya_shrinkage.estimators.guard.dependence import are_coarse, find_dependence, find_repeats
from cobaya_shrinkage.estimators.guard.finding import HARMFUL, Finding, Names
from cobaya_shrinkage.estimators.guard.modes import MOST_BINS, side_by_side
from cobaya_shrinkage.estimators.guard.outliers import find_outliers, find_placeholders
from cobaya_shrinkage.statistics import Bins
from cobaya_shrinkage.support.arrays import Array, IntArray
from cobaya_shrinkage.support.linalg import equal_rows, threads_for


def inspect(
    mocks: Array, ids: IntArray | None = None, allow: Collection[str] = (), bins: Bins | None = None
) -> list[Finding]:
    """Return what is wrong with a set of mocks, without raising.

    Parameters
    ----------
    mocks : ndarray, shape (n, d)
        Finite. Without `bins`, neighbouring bins are best kept side by side.
    ids : ndarray of shape (n,), optional
        The mocks' numbers. Without them, mocks are named by their rows.
    allow : collection of str
        The kinds of finding to skip.
    bins : Bins, optional
    """
    tests = [find_outliers] if "outliers" not in allow or "dependent_mocks" not in allow else []
    tests += [] if "dependent_mocks" in allow else [find_repeats, find_dependence]
    names, findings = Names(np.arange(len(mocks)) if ids is None else ids, ids is None), []
    if "outliers" not in allow and (found := find_placeholders(mocks, names, bins)):
        findings.append(found)
    mocks = mocks[:, side_by_side(bins, mocks.shape[1])] if bins else mocks
    with threads_for(MOST_BINS):
        for test in tests:
            if found := test(mocks, names):
                findings.append(found)
                # Each test sees the mocks without those that earlier ones named.
                kept = ~np.isin(names.numbers, found.spare)
                mocks, names = mocks[kept], Names(names.numbers[kept], names.are_rows)
    return [finding for finding in findings if finding.kind not in allow]


def _way_out(finding: Finding, ids: IntArray | None, role: str) -> str:
    if role == "jackknife":
        return "Check those regions' measurements: a jackknife can leave none out"
    option = "exclude_approximate_ids" if role == "approximate_mocks" else "exclude_mock_ids"
    if ids is not None and 0 < len(finding.spare) <= 100:
        return f"Add `{option}: {list(finding.spare)}`"
    keep = "sound mocks" if finding.kind == "outliers" else "independent mocks of one sample"
    return f"Keep only {keep} ({'in a YAML, ' if ids is None else ''}with `{option}`)"


def guard(
    mocks: Array,
    ids: IntArray | None = None,
    allow: Collection[str] = (),
    bins: Bins | None = None,
    role: str = "mocks",
) -> list[str]:
    """Stop at what would spoil the error bars, and return warnings that name the rest.

    The first parameters are those of `inspect`. `role` settles the way out that the messages
    offer: it is the option that holds the mocks, or their `resampling`.
    """
    if role == "bootstrap":  # Resamples share their regions, and count as no more than those.
        allow = (*allow, "dependent_mocks")
    warnings = []
    for finding in inspect(mocks, ids, allow, bins):
        way_out, lifted = _way_out(finding, ids, role), f"`allow: [{finding.kind}]`"
        if finding.stops:
            raise ValueError(
                f"{finding.message} That would spoil the error bars. {way_out}, or go on as they "
                f"are with {lifted}."
            )
        warnings.append(
            f"{finding.message} That should move the error bars little, and nothing was dropped. "
            f"{way_out}, or silence this with {lifted}."
        )
    return warnings


def guard_overlap(mocks: Array, approximate: Array, allow: Collection[str]) -> None:
    """Stop unless the approximate mocks are the larger set, and another one."""
    if len(approximate) < len(mocks):
        raise ValueError(
            f"There are {len(mocks)} `mocks` and only {len(approximate)} `approximate_mocks`, "
            "which would then count for next to nothing. If they are the accurate ones, "
            "swap the two options. If not, leave them out."
        )
    if "dependent_mocks" not in allow and not are_coarse(mocks):
        pairs = equal_rows(np.vstack([mocks, approximate]))
        shared = sum(first < len(mocks) <= second for first, second in pairs)
        if shared > HARMFUL * len(approximate):
            raise ValueError(
                f"{shared} of the {len(approximate)} `approximate_mocks` are among the `mocks`, "
                "which could then not tell how far to trust them. Give two separate sets "
                "(`exclude_approximate_ids`), or go on with `allow: [dependent_mocks]`."
            )
