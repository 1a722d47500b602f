"""What earlier releases stored, in today's terms. No other module knows of a version.

Today a record's header and a chain's fingerprint hold "resolved": what each null option stood for.
Formats 1 and 2, of releases 0.1 and 0.2, get that entry here, from the defaults of their time.
"""

import math
from collections.abc import Callable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from cobaya_shrinkage.estimators.stored_bins import places
from cobaya_shrinkage.statistics import Bins
from cobaya_shrinkage.support.arrays import IntArray

FORMAT_VERSION = 3

Options = Mapping[str, Any]


class LaterFormatError(ValueError):
    """A later release has written this."""


def _is_current(stored: Mapping[str, Any], what: str) -> bool:
    if (version := stored.get("format_version", 0)) > FORMAT_VERSION:
        raise LaterFormatError(
            f"{what} has format version {version}, and this cobaya_shrinkage reads up to "
            f"{FORMAT_VERSION}. Upgrade the package."
        )
    return version == FORMAT_VERSION


def _written_by_first(options: Options) -> bool:
    """Tell by the options, since 0.2 may have saved the estimate again in its own format."""
    return "mocks" in options and "approximate_mocks" not in options


def _single_cuts(options: Options) -> dict[str, float]:
    return {key: options[key] for key in ("xmin", "xmax") if isinstance(options.get(key), Real)}


def _defaults_of_second(options: Options, fitted_shot_noise: float | None) -> dict[str, Any]:
    found: dict[str, Any] = {}
    if "power_spectrum" in options and options["model"] != "external":
        found["power_spectrum"] = "eisenstein_hu"  # Also for a template.
        if options["model"] == "one_loop" and fitted_shot_noise:
            found["noise_scale"] = fitted_shot_noise
    if cuts := _single_cuts(options):
        found["cuts_on_every_segment"] = cuts
    return found


def _defaults_of_first(options: Options, hashes: Mapping[str, str]) -> dict[str, Any]:
    found = _defaults_of_second(options, 2000.0)
    # The covariance in a likelihood file, be that the data's own or not, counted as corrected.
    with_the_data = "covariance" in hashes and hashes["covariance"] == hashes.get("data")
    if with_the_data or Path(str(options["covariance"])).suffix.lower() in (".h5", ".hdf5"):
        found["covariance_n_mocks"] = math.inf
    if "power_spectrum" not in options:
        return found | {"statistic": "generic"}
    found |= {"bao": False, "window_templates": False}
    if options["power_spectrum"] != "boltzmann":  # These did nothing to a fixed spectrum.
        found |= dict.fromkeys(["fiducial_omegam", "fiducial_dm", "fiducial_hubble"])
    return found


def applying(resolved: Options, options: Options) -> dict[str, Any]:
    """Return those of `resolved` that apply: to a null option, or to one that had no effect."""
    return {k: v for k, v in resolved.items() if options.get(k) is None or v is None}


def _resolved(marks: Mapping[str, Any], options: Options, hashes: Options) -> dict[str, Any]:
    """Return the old defaults. 0.2 left `marks`, in which "conventions" is 1 for a chain of 0.1."""
    if marks.get("conventions", 1) == 1:
        return applying(_defaults_of_first(options, hashes), options)
    return applying(_defaults_of_second(options, marks.get("fitted_shot_noise")), options)


def upgraded_fingerprint(fingerprint: Mapping[str, Any], options: Options) -> dict[str, Any]:
    """Return the fingerprint of a chain with these `options`, as it would be today."""
    if _is_current(fingerprint, "This chain"):
        return {**fingerprint, "resolved": fingerprint["resolved"] or {}}
    return {**fingerprint, "resolved": _resolved(fingerprint, options, fingerprint["inputs"])}


def upgraded_header(header: dict[str, Any], name: str) -> dict[str, Any]:
    """Return the header of the stored estimate `name`, as it would be today."""
    if _is_current(header, name):
        return header
    options = dict(header["options"])
    marks = {"conventions": options.pop("conventions", 1 if _written_by_first(options) else 2)}
    marks["fitted_shot_noise"] = options.pop("fitted_shot_noise", None)
    resolved = _resolved(marks, options, header["hashes"])
    return header | {"options": options | resolved, "resolved": resolved}


def shot_noise_in(options: Options) -> float | None:
    """Return the shot noise that an export's run found. 0.1 took one number for every sample."""
    return None if _written_by_first(options) else options.get("noise_scale")


def explicit_cuts(options: Options, exported: Options, n_segments: Callable[[], int]) -> Options:
    """Return the cuts of an old chain, or of the run that is `exported`, as one limit a segment.

    A single number used to cut a segment with no positions too, by its entries' count from 0.
    """
    old = {**exported, **options}.get("cuts_on_every_segment", {})
    return {k: [x] * n_segments() for k, x in _single_cuts(options).items() if old.get(k) == x}


def relabelled_places(
    stored: Bins, options: Options, untyped: Callable[[], Bins], kept: IntArray
) -> IntArray | None:
    """Return the `kept` columns' places in an export of 0.1, which knew no statistic.

    `untyped` reads the whole vector as a generic one. Where that release did not understand a
    file's positions or labels, it counted them.
    """
    if not _written_by_first(options):
        return None
    whole = untyped()
    counts, numbers = np.zeros((2, len(whole)), dtype=int)
    for number, segment in enumerate(dict.fromkeys(whole.segment.tolist())):
        own = whole.segment == segment
        counts[own], numbers[own] = np.arange(own.sum()), number
    readings = (whole, Bins(counts, whole.segment), Bins(whole.x, numbers))
    found = (places(stored, bins.take(kept)) for bins in readings)
    return next((columns for columns in found if (columns >= 0).all()), None)
