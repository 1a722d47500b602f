"""Finding one file's entries in another, by their labels and positions."""

from collections import Counter

import numpy as np

from cobaya_shrinkage.formats.names import plain
from cobaya_shrinkage.statistics import Bins
from cobaya_shrinkage.support.arrays import Array, IntArray

# Two bins are the same if they differ by less than this share of the distance to the next one.
# That covers positions printed to three digits, and not a grid that is shifted by a tenth.
TOLERANCE = 0.03
# What can tell that two segments are the same, surest first.
_KEYS = (("segment",), ("label",), ("statistic", "ell"), ("ell",))


def match(wanted: Bins, held: Bins) -> IntArray:
    """Return where each entry of `wanted` is in `held`, or -1 where it is not there."""
    places = np.full(len(wanted), -1)
    for ours, theirs in _paired(wanted, held):
        found = _match_segment(wanted.take(ours), held.take(theirs))
        places[ours] = np.where(found < 0, -1, theirs[found])
    return places


def _keyed(bins: Bins, key: tuple[str, ...]) -> dict[tuple[str, ...], IntArray]:
    """Return the segments that a key tells from all others."""
    stated, values = bins.states(key[-1]), [bins[name] for name in key]
    found = [
        (tuple(str(value[entries[0]]).lower() for value in values), entries)
        for entries in bins.segments.values()
        if stated[entries[0]]
    ]
    counts = Counter(value for value, _ in found)
    return {value: entries for value, entries in found if counts[value] == 1}


def _by_column(bins: Bins) -> Bins:
    """Let the name of a lone column stand for its label."""
    named = bins.states("column")
    return bins.having(label=np.where(named, bins["column"], bins["label"].astype(str)))


def _words(bins: Bins) -> dict[str, IntArray]:
    """Return the entries under each name, or nothing where the names only give an order."""
    words = {plain(name): at for name, at in _by_column(bins).groups("label").items()}
    if "" in words or any(word.isdecimal() for word in words):
        return {}
    if (bins["ell"] < 0).all():
        return words
    # Of multipoles, only a lone one such as `xi2` has a name to compare, and `xi0` is also `xi`.
    (word, entries), *others = words.items()
    return {} if others or word.isalpha() else {word.removesuffix("0"): entries}


def _paired(wanted: Bins, held: Bins) -> list[tuple[IntArray, IntArray]]:
    """Pair two files' segments: by name, or by order if one of them names none."""
    if not (wanted.is_labelled and held.is_labelled):
        own, other = _words(wanted), _words(held)
        shared = own.keys() & other.keys()
        if own.keys() != other.keys() and (shared or len(own) == len(other)):
            return [(own[word], other[word]) for word in shared]
        if len(wanted.segments) == len(held.segments):
            return list(zip(wanted.segments.values(), held.segments.values(), strict=True))
        return [(np.arange(len(wanted)), np.arange(len(held)))]
    pairs: dict[int, tuple[IntArray, IntArray]] = {}
    wanted = _by_column(wanted) if "column" in wanted.coordinates else wanted
    for key in _KEYS:
        if len(pairs) == len(wanted.segments):
            break
        ours, theirs = _keyed(wanted, key), _keyed(held, key)
        taken = {entries[0] for _, entries in pairs.values()}
        for value in ours.keys() & theirs.keys():
            if theirs[value][0] not in taken:
                pairs.setdefault(ours[value][0], (ours[value], theirs[value]))
    return list(pairs.values())


def _spacing(x: Array) -> Array:
    """Return each position's distance to its nearest neighbour; infinite if it has none."""
    order = np.argsort(x)
    gaps = np.diff(x[order], prepend=-np.inf, append=np.inf)
    nearest = np.empty_like(x)
    nearest[order] = np.minimum(gaps[:-1], gaps[1:])
    return nearest


def shell_mean(edges: Array) -> Array:
    """Return the mean radius of spherical shells, given as rows of inner and outer radius."""
    low, high = edges.T
    with np.errstate(invalid="ignore", divide="ignore"):
        return 0.75 * (high**4 - low**4) / (high**3 - low**3)


def _span(bins: Bins) -> tuple[Array, Array]:
    """Return the least and greatest position that another file may quote for each bin.

    Codes quote the centre of a bin or its mean k, which lies higher as there are more modes.
    """
    quoted = [bins.x, bins["centre"]]
    if bins.states("edges").all():
        quoted += [bins["edges"].mean(axis=1), shell_mean(bins["edges"])]
    return np.fmin.reduce(quoted), np.fmax.reduce(quoted)


def _match_segment(wanted: Bins, held: Bins) -> IntArray:
    def shared(name: str) -> bool:
        return bool(wanted.states(name).all() and held.states(name).all())

    size, by = len(wanted), "triangles" if shared("triangles") else "x"
    if size == len(held):
        # The same bins in the same order, to single precision, need no search.
        close = np.isclose(wanted[by], held[by], rtol=1e-6, atol=0).reshape(size, -1).all(axis=1)
        if (close | ~wanted.states(by) | ~held.states(by)).all():
            return np.arange(size)
    if not shared(by):
        return np.full(size, -1)
    if by == "triangles":
        # Only the monopole is the same whichever side comes first.
        tidy = np.asarray if (wanted["ell"] > 0).any() else np.sort
        return _match_points(tidy(wanted[by]), tidy(held[by]))
    # A mean position scatters from mock to mock, and nominal ones do not.
    by = next(filter(shared, ("edges", "centre", "x")))
    ours, theirs = (each[by].reshape(len(each), -1) for each in (wanted, held))
    x, their_x = ours.mean(axis=1), theirs.mean(axis=1)
    order = np.argsort(their_x)
    nearest = order[np.searchsorted((their_x[order][1:] + their_x[order][:-1]) / 2, x)]
    gap = np.minimum(_spacing(x), _spacing(their_x)[nearest])
    # A lone bin has no neighbour, and is taken to be a tenth of its position wide.
    slack = TOLERANCE * np.where(np.isinf(gap), np.abs(x) / 10, gap)
    distance = np.abs(ours - theirs[nearest]).max(axis=1)
    if by == "x":
        (low, high), (their_low, their_high) = _span(wanted), _span(held.take(nearest))
        distance = np.maximum(low - their_high, their_low - high)
    # Among bins at one position, none can be told from another.
    return np.where((distance <= slack) & (gap > 0), nearest, -1)


def _match_points(wanted: Array, held: Array) -> IntArray:
    from scipy.spatial import KDTree

    distances, nearest = KDTree(held).query(wanted, k=2)
    gap = np.minimum(distances[:, 1], np.abs(wanted).max(axis=1))
    return np.where(distances[:, 0] < TOLERANCE * gap, nearest[:, 0], -1)


def difference(wanted: Bins, place: int, held: Bins) -> str:
    """Say that `held` lacks an entry of `wanted`, and what it has in its place."""
    same = next((theirs for ours, theirs in _paired(wanted, held) if place in ours), None)
    if same is None:
        ours, theirs = (
            ", ".join(filter(None, _by_column(bins).groups("label"))) or ", ".join(bins.segments)
            for bins in (wanted, held)
        )
        has = f"its segments are {theirs}, against {ours} (`columns` renames them)"
    else:
        has = f"its {same.size} bins there run from {held.label(same[0])} to {held.label(same[-1])}"
    return f"it lacks {wanted.label(place)}; {has}"
