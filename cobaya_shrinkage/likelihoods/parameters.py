"""The default `params` block of a built-in galaxy model, and the scale of its noise terms."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from cobaya.model import Model

from cobaya_shrinkage.estimators import migration
from cobaya_shrinkage.estimators.result import Estimate
from cobaya_shrinkage.measurement.measurement import Measurement
from cobaya_shrinkage.models.amplitudes import listed_parameters, takes_all
from cobaya_shrinkage.models.choices import ModelChoice
from cobaya_shrinkage.models.galaxies import Parameter
from cobaya_shrinkage.support.arrays import Array

# The noise is sought within these factors of the monopole's least and greatest values. Outside
# them the scatter cannot tell, and a prior needs only the order of magnitude.
_RANGE = (0.1, 10.0)


def _fitted_shot_noise(measurement: Measurement, covariance: Array | None) -> float:
    """Return the N for which the monopole's variance best follows (P₀ + N)² over the modes.

    Only the shape in k counts, since the survey's volume is unknown. Where the monopole shows
    no shape, the power's own typical size stands in. The variance is that of the mocks, or else
    of the `covariance`.
    """
    bins = measurement.spectrum
    power, variance = measurement.data[: len(bins)], np.zeros(len(bins))
    if measurement.mocks is not None:
        variance = measurement.mocks.var(axis=0)
    elif covariance is not None:
        variance = np.diag(covariance)
    columns = np.flatnonzero(bins.ell == 0)
    if columns.size < 3 or not power[columns].all() or not (variance > 0).all():
        return float(np.median(np.abs(power))) or 1.0
    k, size = bins.k[columns], np.abs(power[columns])
    modes = k**2 * np.gradient(k) if bins.n_modes is None else bins.n_modes[columns]
    trials = np.geomspace(_RANGE[0] * np.quantile(size, 0.1), _RANGE[1] * size.max(), 200)
    misfit = np.log(variance[columns] * modes / (size + trials[:, None]) ** 2)
    # A window smooths the first bins, which lowers their scatter: weight by k.
    misfit -= np.average(misfit, axis=1, weights=k)[:, None]
    return float(f"{trials[np.argmin(misfit**2 @ k)]:.2g}")


def ells_and_noise(
    options: Mapping[str, Any], measurement: Measurement, export: Estimate | None
) -> tuple[list[int], float]:
    """Return what the linear parameters depend on. A shot noise that nothing states is fitted."""
    bins, covariance = measurement.spectrum, measurement.covariance
    noise = options["noise_scale"] or bins.shot_noise
    if not noise and export is not None:
        noise, covariance = migration.shot_noise_in(export.origin["options"]), export.covariance
    return np.unique(bins.ell).tolist(), noise or _fitted_shot_noise(measurement, covariance)


def _entries(parameters: Mapping[str, Parameter], suffix: str) -> dict[str, Any]:
    tag = suffix.strip("_").replace("_", r"\,")
    return {
        name + suffix: {
            "prior": dict(line.prior),
            "ref": {"dist": "norm", "loc": line.fiducial, "scale": line.step},
            "proposal": line.step,
            "latex": line.latex + (rf"^{{\mathrm{{{tag}}}}}" if tag else ""),
        }
        for name, line in parameters.items()
    }


def default_parameters(
    options: Mapping[str, Any],
    sample: Callable[[], tuple[list[int], float]],
    earlier: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Return the sampled parameters that the options imply.

    The linear ones depend on the `sample`, which may have to read files. A chain that is resumed
    keeps those in its `earlier` parameters. Options that are wrong imply as little as they can:
    start-up says what is wrong with them.
    """
    suffix = re.sub(r"\W", "", str(options["param_suffix"] or ""))
    entries: dict[str, Any] = {}
    with suppress(ValueError):
        entries = _entries(ModelChoice(options["model"]).sampled, suffix)
        choice = ModelChoice.of(options)
        entries = _entries(choice.sampled, suffix)
        if choice.galaxies is not None and not takes_all(options["marginalize"]):
            facts = sample() if earlier is None else ([0, 2, 4], 1.0)
            linear = _entries(choice.galaxies.linear_parameters(*facts), suffix)
            kept = listed_parameters(options["marginalize"], linear, suffix)
            known = linear if earlier is None else earlier
            entries |= {name: known[name] for name in linear if name in known and name not in kept}
    return entries


def follow_narrowed_priors(model: Model, defaults: Mapping[str, Any]) -> None:
    """Start from the prior where the user's own prior excludes the `ref` in the `defaults`."""
    infos = model.parameterization.sampled_params_info()
    for (name, info), pdf in zip(infos.items(), model.prior.pdf, strict=True):
        ref, default = info.get("ref"), defaults.get(name)
        is_default = isinstance(default, dict) and default.get("ref") == ref
        if is_default and isinstance(ref, dict) and "loc" in ref and not pdf.pdf(ref["loc"]):
            model.prior.set_reference({name: None})
