"""The whole vector of power-spectrum multipoles and BAO entries, and what is kept of it."""

import math
import sys
from typing import Any

import numpy as np

from cobaya_shrinkage.formats.coordinates import bins_of
from cobaya_shrinkage.formats.names import BAO, DISTANCES, SPECTRUM, multipole_of
from cobaya_shrinkage.measurement.accepted import MULTIPOLES
from cobaya_shrinkage.measurement.cuts import ranges_of
from cobaya_shrinkage.measurement.matching import match
from cobaya_shrinkage.measurement.measurement import BaoEntry
from cobaya_shrinkage.measurement.opening import Inputs
from cobaya_shrinkage.measurement.options import MultipoleFiles
from cobaya_shrinkage.measurement.rebinning import coarseness
from cobaya_shrinkage.measurement.selection import Selection
from cobaya_shrinkage.measurement.whole import declared, part_of
from cobaya_shrinkage.measurement.window import window_of
from cobaya_shrinkage.statistics import Bins
from cobaya_shrinkage.statistics.catalogue import typed
from cobaya_shrinkage.support.arrays import Array, Flags


def select(inputs: Inputs, for_model: bool) -> tuple[Selection, Array, dict[str, Any]]:
    """Return the selection, the data on its raw bins, and those fields of the `Measurement`.

    It has the even multipoles and the BAO entries, which are sorted if they are `for_model`.
    """
    files = inputs.files
    assert isinstance(files, MultipoleFiles)
    raw, values, size = _whole(inputs, files, for_model)
    held = [segment for segment in raw.segments if segment.isdecimal()]
    bao = [segment for segment in raw.segments if not segment.isdecimal()]
    ells = [str(ell) for ell in files.ells or held]
    for ell in sorted(set(ells) - set(held)):
        raise ValueError(
            f"`ells` asks for ℓ = {ell}, but the data {inputs.name} have only "
            f"ℓ = {', '.join(held)}.{inputs.reading}"
        )
    limits = ranges_of(raw, ells, {"kmin": files.kmin, "kmax": files.kmax})
    # P(k) is not modelled at k = 0.
    ranges = {ell: (max(low, sys.float_info.min), high) for ell, (low, high) in limits.items()}
    ranges |= dict.fromkeys(bao, (-math.inf, math.inf))
    orders = [[*sorted(some), *bao] for some in (held, ells)] if for_model else []
    factor = files.rebin or _implied_rebin(inputs, raw)
    cuts = Selection(inputs, raw, ranges, factor, orders=orders, file_size=size)
    cuts = cuts.cut("`ells`", "kmin", "kmax")
    _describe(cuts)

    kept = cuts.bins
    if (is_bao := kept["statistic"] == BAO).all():
        raise ValueError("The cuts leave BAO entries alone. Widen `kmin` and `kmax`.")
    bins, _ = typed(kept.having(block=np.where(is_bao, BAO, "spectrum")), [SPECTRUM])
    found: dict[str, Any] = {"bins": bins, "bao": _bao_entries(inputs, kept)}
    if for_model:
        if (z := _stated(raw["z"][raw["statistic"] == SPECTRUM])) is not None:
            inputs.note("z", f"the data's file says {z:g}, and {files.z or z:g} is used")
        found["z"] = z if files.z is None else files.z
        found["window"], found["templates_added"] = window_of(inputs, files, cuts)
    return cuts, values, found


def _bao_entries(inputs: Inputs, kept: Bins) -> tuple[BaoEntry, ...]:
    # DESI's files keep the fiducial distances with the window's theory.
    window, entries = inputs.carried().get("window"), []
    known = kept if window is None or window.theory is None else Bins.join([kept, window.theory])
    for column in np.flatnonzero(kept["statistic"] == BAO).tolist():
        name = str(kept["label"][column])
        facts = (known[fact][known["label"] == name] for fact in ("z", *DISTANCES))
        entries.append(BaoEntry(column, name, *map(_stated, facts)))
    return tuple(entries)


def _stated(values: Array) -> float | None:
    return next((value for value in values.tolist() if not math.isnan(value)), None)


def _whole(inputs: Inputs, files: MultipoleFiles, for_model: bool) -> tuple[Bins, Array, int]:
    """Return the columns that can be fitted, their values, and the length of the files' vector."""
    parts, vectors, flags = [], [], []
    bao = files.bao if for_model else files.bao is not False
    for name, data in inputs.data.items():
        bins, values = part_of(inputs, name)
        with inputs.naming(name):
            bins = declared(inputs, _located(bins, inputs.positions, data.bins), name)
            flags.append(fitted := _fitted(inputs, bins, name, bao))
        is_bao, segment = bins["statistic"] == BAO, bins["ell"]
        if (fitted & is_bao).any():
            segment = np.where(is_bao, bins["label"], segment.astype(str))
        block = name or np.where(is_bao, BAO, "spectrum")
        parts.append(bins.having(segment=segment, label=segment, block=block))
        vectors.append(values)
    bins, used = Bins.join(parts), np.flatnonzero(np.concatenate(flags))
    if files.shot_noise is not None:
        bins = bins.having(shot_noise=files.shot_noise)
    if for_model:
        used = used[np.lexsort((bins.x[used], bins["ell"][used], bins["statistic"][used] == BAO))]
    whole = bins.take(used).having(place=used)
    with inputs.naming(""):
        _check_shells(whole.take(whole["statistic"] == SPECTRUM))
    return whole, np.concatenate(vectors)[used], len(bins)


def _located(bins: Bins, k: Array | None, own: Bins | None) -> Bins:
    """Return a file's entries with their wavenumbers. `own` is what the file itself states."""
    if (bins["statistic"] == BAO).all():
        return bins.having(x=0.0)
    if k is None:
        if not bins.is_located:
            raise ValueError(
                f"it has {len(bins)} values but no wavenumbers, and no other file of that length "
                "states them. Give a table of k, P0, P2 and P4, or set `k`."
            )
        return bins
    if own is not None and own.is_located:
        spectrum, given = own.take(own["statistic"] != BAO), Bins.of({"x": np.unique(k)})
        for entries in spectrum.segments.values():
            if (match(Bins.of({"x": spectrum.x[entries]}), given) < 0).any():
                raise ValueError("it states other wavenumbers than `k`. Remove `k`.")
        return bins
    spread = bins_of({"x": k}, len(bins))
    if own is not None and own.is_labelled:
        return bins.having(x=spread.x)
    return spread.having(z=bins["z"], shot_noise=bins["shot_noise"])


def _fitted(inputs: Inputs, bins: Bins, part: str, bao: bool | None) -> Flags:
    """Return which of a file's entries can be fitted, and log the rest.

    `part` is its name in `data`, which may be that of one multipole.
    """
    is_spectrum, is_bao = (bins["statistic"] == kind for kind in (SPECTRUM, BAO))
    if part and is_bao.all():
        if bao is False:
            raise ValueError(
                "it holds BAO entries, but `bao` is false, or the model has no distances to fit "
                "them with. Set `template`, vary the cosmology, or leave the file out."
            )
        return is_bao
    if len(blocks := bins.take(is_spectrum).groups("block")) > 1:
        raise ValueError(
            f"it must hold one set of power-spectrum multipoles, but it holds {', '.join(blocks)}. "
            "Use `DataVector` for these."
        )
    ell = multipole_of(part, SPECTRUM)
    fitted = is_spectrum & np.isin(bins["ell"], MULTIPOLES) & ((bins["ell"] == ell) | (ell < 0))
    if not fitted.any():
        raise ValueError(f"it has no {'P0, P2 or P4' if ell < 0 else f'P{ell}'} to fit.")
    fitted |= is_bao & bool(bao)
    if (others := ~fitted & ~is_spectrum).any():
        names = np.unique(np.where(bins.states("block"), bins["block"], bins["segment"])[others])
        inputs.note(inputs.main, f"only the power spectrum is used; left out: {', '.join(names)}")
    return fitted


def _check_shells(bins: Bins) -> None:
    """Refuse wavenumbers that no binning of a power spectrum gives."""
    x, order = bins.x, np.lexsort((bins.x, bins["ell"]))
    if x.min(initial=0) < 0:
        raise ValueError(f"it has a negative wavenumber, {x.min():g}.")
    twice = (np.diff(x[order]) == 0) & (np.diff(bins["ell"][order]) == 0) & (x[order][1:] > 0)
    for place in order[1:][twice]:
        raise ValueError(f"it lists {bins.label(place)} twice. Remove one.")
    if bins.states("edges").all():
        edges = bins["edges"]
        width = edges[:, 1] - edges[:, 0]
        # A k that is rounded may lie just past its edge.
        for place in np.flatnonzero((width <= 0) | (np.abs(x - edges.mean(axis=1)) > 0.51 * width)):
            raise ValueError(f"{bins.label(place)} lies outside its bin, {edges[place].tolist()}.")


def _implied_rebin(inputs: Inputs, bins: Bins) -> int:
    """Return how many of the data's bins make one of a matrix, where both state their edges."""
    sides = [matrix.rows for _, matrix in inputs.matrices.values() if matrix.rows is not None]
    stated = [side for side in sides if side.states("edges").any() and bins.states("edges").any()]
    ratios = [coarseness(side, bins) for side in stated]
    # Edges are printed to a few digits. A ratio further from a whole number is another binning.
    return max([1, *(round(ratio) for ratio in ratios if abs(ratio - round(ratio)) < 0.01)])


def _describe(cuts: Selection) -> None:
    if cuts.factor > 1:
        weights = "modes" if cuts.raw.states("n_modes").any() else "k²"
        raw, whole = (np.sum(bins["statistic"] == SPECTRUM) for bins in (cuts.raw, cuts.whole))
        left_over = raw - whole * cuts.factor
        cuts.inputs.note(
            "rebin",
            f"{cuts.factor} bins are joined into one, weighted by {weights}"
            + (f"; {left_over} are left over at the highest k, and dropped" if left_over else ""),
        )
    for ell in sorted(cuts.ranges.keys() - cuts.bins.segments.keys()):
        if ell.isdecimal():
            cuts.inputs.warnings.append(
                f"The cuts leave no bin of P{ell}, though `ells` asks for it."
            )
