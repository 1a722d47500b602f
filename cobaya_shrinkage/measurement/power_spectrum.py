"""The whole vector of power-spectrum multipoles and BAO entries, and what is kept of it."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from cobaya_shrinkage.formats.names import BAO, DISTANCES, SPECTRUM, multipole_of
from cobaya_shrinkage.measurement.matching import match
from cobaya_shrinkage.measurement.measurement import BaoEntry
from cobaya_shrinkage.measurement.opening import Inputs, about
from cobaya_shrinkage.measurement.options import MULTIPOLES, MultipoleFiles
from cobaya_shrinkage.measurement.rebinning import coarseness
from cobaya_shrinkage.measurement.selection import Selection, cut
from cobaya_shrinkage.measurement.whole import declared, one_a_column, part_of
from cobaya_shrinkage.measurement.window import window_of
from cobaya_shrinkage.statistics import Bins
from cobaya_shrinkage.statistics.catalogue import typed
from cobaya_shrinkage.support.arrays import Array


def select(inputs: Inputs) -> tuple[Selection, dict[str, Any]]:
    """Return the selection, and the fields of the `Measurement` that describe its bins.

    It has the even multipoles and the BAO entries, which are sorted if they are for a model.
    """
    files = inputs.files
    assert isinstance(files, MultipoleFiles)
    with_bao = files.bao if inputs.for_model else files.bao is not False
    filed = Bins.join([_part(inputs, name, with_bao) for name in inputs.data])
    filed = filed.having(place=np.arange(len(filed)))
    raw = filed.take(filed["fitted"])
    if files.shot_noise is not None:
        raw = raw.having(shot_noise=files.shot_noise)
    if inputs.for_model:
        raw = raw.take(np.lexsort((raw.x, raw["ell"], raw["statistic"] == BAO)))
    is_bao = raw["statistic"] == BAO
    spectrum = raw.take(~is_bao)
    with about(inputs.main, inputs.name):
        _check_shells(spectrum)
    ells = [str(ell) for ell in files.ells or spectrum.segments]
    for ell in sorted(set(ells) - spectrum.segments.keys()):
        raise ValueError(
            f"`ells` asks for ℓ = {ell}, but the data {inputs.name} have only "
            f"ℓ = {', '.join(spectrum.segments)}.{inputs.reading}"
        )
    wanted = is_bao | np.isin(raw["ell"], [*map(int, ells)])
    cuts = cut(inputs, raw, wanted, ells, files.rebin or _implied_rebin(inputs, raw))
    cuts = replace(cuts, file_size=len(filed))
    if cuts.factor > 1:
        how = f"weighted by {'modes' if raw.states('n_modes').any() else 'k²'}"
        inputs.note("rebin", f"{cuts.factor} bins make one, {how}; any left at high k are dropped")
    for ell in sorted(set(ells) - cuts.bins.segments.keys()):
        inputs.warnings.append(f"The cuts leave no bin of P{ell}, though `ells` asks for it.")

    if (is_bao := cuts.bins["statistic"] == BAO).all():
        raise ValueError("The cuts leave BAO entries alone. Widen `kmin` and `kmax`.")
    bins, _ = typed(cuts.bins.having(block=np.where(is_bao, BAO, "spectrum")), [SPECTRUM])
    found: dict[str, Any] = {"bins": bins, "bao": _bao_entries(inputs, cuts.bins)}
    if inputs.for_model:
        if (z := _stated(spectrum["z"])) is not None:
            inputs.note("z", f"the data's file says {z:g}, and {files.z or z:g} is used")
        found["z"] = z if files.z is None else files.z
        found["window"], found["templates_added"] = window_of(cuts, files)
    return cuts, found


def _bao_entries(inputs: Inputs, kept: Bins) -> tuple[BaoEntry, ...]:
    # DESI's files keep the fiducial distances with the window's theory.
    window, entries = inputs.carried.get("window"), []
    known = kept if window is None or window.theory is None else Bins.join([kept, window.theory])
    for column in np.flatnonzero(kept["statistic"] == BAO).tolist():
        name = str(kept["label"][column])
        facts = (known[fact][known["label"] == name] for fact in ("z", *DISTANCES))
        entries.append(BaoEntry(column, name, *map(_stated, facts)))
    return tuple(entries)


def _stated(values: Array) -> float | None:
    return next((value for value in values.tolist() if not math.isnan(value)), None)


def _part(inputs: Inputs, part: str, with_bao: bool | None) -> Bins:
    """Return one file's entries, with their wavenumbers and whether each can be ``fitted``.

    `part` is its name in `data`, which may be that of one multipole.
    """
    bins = part_of(inputs, part, borrow=inputs.positions is None)
    with about(inputs.main, inputs.data[part].source):
        bins = declared(inputs, _located(bins, inputs.positions), part)
        is_spectrum, is_bao = (bins["statistic"] == kind for kind in (SPECTRUM, BAO))
        if len(blocks := bins.take(is_spectrum).groups("block")) > 1:
            raise ValueError(
                f"it holds several power spectra: {', '.join(blocks)}. Use `DataVector` for these."
            )
        ell, is_own_file = multipole_of(part, SPECTRUM), bool(part) and is_bao.all()
        fitted = is_spectrum & np.isin(bins["ell"], MULTIPOLES) & ((bins["ell"] == ell) | (ell < 0))
        if is_own_file and with_bao is False:
            raise ValueError(
                "it holds BAO entries, but `bao` is false, or the model has no distances to fit "
                "them with. Set `template`, vary the cosmology, or leave the file out."
            )
        if not (fitted.any() or is_own_file):
            raise ValueError(f"it has no {'P0, P2 or P4' if ell < 0 else f'P{ell}'} to fit.")
    fitted |= is_bao & (with_bao or is_own_file)
    if (others := ~fitted & ~is_spectrum).any():
        names = np.unique(np.where(bins.states("block"), bins["block"], bins["segment"])[others])
        inputs.note(inputs.main, f"only the power spectrum is used; left out: {', '.join(names)}")
    segment = bins["ell"]
    if (fitted & is_bao).any():
        segment = np.where(is_bao, bins["label"], segment.astype(str))
    block = part or np.where(is_bao, BAO, "spectrum")
    return bins.having(segment=segment, label=segment, block=block, fitted=fitted)


def _located(bins: Bins, k: Array | None) -> Bins:
    """Return a file's entries with the wavenumbers that it or the option `k` gives."""
    if (bins["statistic"] == BAO).all():
        return bins.having(x=np.nan)
    if not bins.is_located:
        if k is None:
            raise ValueError(
                f"it has {len(bins)} values but no wavenumbers, and no other file of that length "
                "states them. Give a table of k, P0, P2 and P4, or set `k`."
            )
        return bins.having(x=one_a_column("k", k, len(bins), np.tile))
    for own in (Bins.of({"x": bins.x[at]}) for at in bins.segments.values()):
        if k is not None and own.is_located and -1 in match(own, Bins.of({"x": np.unique(k)})):
            raise ValueError("it states other wavenumbers than `k`. Remove `k`.")
    return bins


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
    sides = [matrix.bins for matrix in inputs.matrices.values() if bins.states("edges").any()]
    ratios = [coarseness(side, bins) for side in sides if side and side.states("edges").any()]
    # Edges are printed to a few digits. A ratio further from a whole number is another binning.
    return max([1, *(round(ratio) for ratio in ratios if abs(ratio - round(ratio)) < 0.01)])
