"""The guard's tests in their order, and the stop or the warnings that follow."""

from collections.abc import Collection

import numpy as np

from cobaya_shrinkage.estimators.guard.dependence import find_dependence, spoils
from cobaya_shrinkage.estimators.guard.finding import HARMFUL, Finding, Names
from cobaya_shrinkage.estimators.guard.modes import MOST_BINS, Modes, side_by_side, some_bins
from cobaya_shrinkage.estimators.guard.outliers import find_outliers
from cobaya_shrinkage.estimators.guard.placeholders import find_placeholders
from cobaya_shrinkage.estimators.guard.two_samples import find_two_samples
from cobaya_shrinkage.statistics import Bins
from cobaya_shrinkage.support.arrays import Array, IntArray
from cobaya_shrinkage.support.linalg import equal_rows, threads_for

LEAST_MOCKS = 5


def _informative(mocks: Array) -> Array:
    """Return the columns that have a scatter to judge by, as rare counts have not."""
    varied = np.sum(mocks == np.median(mocks, axis=0), axis=0) <= len(mocks) / 2
    return mocks if varied.all() else mocks[:, varied]


def _coarse(mocks: Array) -> bool:
    """Say whether two mocks may well agree by chance, as short vectors of counts do."""
    n, d = mocks.shape
    chance = n * (n - 1) / 2
    for column in some_bins(mocks).T:
        counts = np.unique(column, return_counts=True)[1]
        if (chance := chance * (counts @ counts - n) / (n * (n - 1) or 1)) < 1e-5:
            break
    return d < 2 or chance >= 1e-5


def _find_repeats(mocks: Array, names: Names) -> Finding | None:
    pairs = equal_rows(mocks)
    spare = [second for _, second in pairs]
    if not pairs or _coarse(np.delete(mocks, spare, axis=0)):
        return None
    first, second = pairs[0]
    message = f"Two mocks are identical: {names.one(second)} repeats {names.one(first)}."
    if len(pairs) > 1:
        message = f"Some mocks are identical: {names.groups(pairs)}."
    # A repeat is always a slip and is easily mended, so only a very rare one is let pass.
    share = 2 * len(pairs) / len(mocks)
    stops = share >= 0.01 or spoils(share, *mocks.shape)
    return Finding("dependent_mocks", stops, message, names.of(spare))


def _dependence(mocks: Array, names: Names) -> Finding | None:
    """Return the worst sign that the mocks are not one sample of independent ones."""
    judged = _informative(some_bins(mocks))
    if len(mocks) < LEAST_MOCKS or _coarse(judged):
        return None
    modes = Modes.of(judged)
    others = list(find_dependence(modes, mocks.shape[1], names))
    if found := find_two_samples(modes, names):
        # Two samples pass for correlated groups, and one group of many for a small sample.
        others.insert(0 if len(found.spare) > max(len(mocks) / 4, 2) else len(others), found)
    # The tests overlap, so the first of those that would stop speaks for all.
    return max(others, key=lambda finding: finding.stops, default=None)


def _outliers(mocks: Array, names: Names) -> Finding | None:
    judged = _informative(mocks)
    return find_outliers(judged, names) if len(mocks) >= LEAST_MOCKS and judged.size else None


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
    tests = [_outliers] if "outliers" not in allow or "dependent_mocks" not in allow else []
    tests += [] if "dependent_mocks" in allow else [_find_repeats, _dependence]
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
    if "dependent_mocks" not in allow and not _coarse(mocks):
        pairs = equal_rows(np.vstack([mocks, approximate]))
        shared = sum(first < len(mocks) <= second for first, second in pairs)
        if shared > HARMFUL * len(approximate):
            raise ValueError(
                f"{shared} of the {len(approximate)} `approximate_mocks` are among the `mocks`, "
                "which could then not tell how far to trust them. Give two separate sets "
                "(`exclude_approximate_ids`), or go on with `allow: [dependent_mocks]`."
            )
