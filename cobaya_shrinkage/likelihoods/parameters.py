"""The default `params` block of a built-in galaxy model."""

import re
from collections.abc import Mapping
from typing import Any

from cobaya.model import Model

from cobaya_shrinkage.models.galaxies import Parameter
from cobaya_shrinkage.models.linear import listed
from cobaya_shrinkage.models.table import GALAXY_MODELS


def _entry(parameter: Parameter, suffix: str) -> dict[str, Any]:
    tag = suffix.strip("_").replace("_", r"\,")
    return {
        "prior": dict(parameter.prior),
        "ref": {"dist": "norm", "loc": parameter.fiducial, "scale": parameter.step},
        "proposal": parameter.step,
        "latex": parameter.latex + (rf"^{{\mathrm{{{tag}}}}}" if tag else ""),
    }


def default_parameters(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the sampled parameters that the options imply.

    Options that are wrong imply as little as they can: start-up says what is wrong with them.
    """
    model = GALAXY_MODELS.get(str(options["model"]))
    if model is None:
        return {}
    suffix = re.sub(r"\W", "", str(options["param_suffix"] or ""))
    sampled = {name + suffix: line for name, line in model.parameters.items()}
    if options["power_spectrum"] == "boltzmann":
        del sampled["f" + suffix]
    ells = [0, 2, 4] if options["ells"] is None else options["ells"]
    ells = ells if isinstance(ells, list | tuple) else [ells]
    linear = {name + suffix: line for name, line in model.linear_parameters(ells).items()}
    try:
        marginalized = listed(options["marginalize"], linear, suffix)
    except ValueError:
        marginalized = None
    if marginalized is not None:
        sampled |= {name: line for name, line in linear.items() if name not in marginalized}
    return {name: _entry(line, suffix) for name, line in sampled.items()}


def follow_narrowed_priors(model: Model, defaults: Mapping[str, Any]) -> None:
    """Start from the prior where the user's own prior excludes a default `ref`."""
    infos = model.parameterization.sampled_params_info()
    for (name, info), pdf in zip(infos.items(), model.prior.pdf, strict=True):
        ref = defaults.get(name, {}).get("ref")
        if ref and info.get("ref") == ref and not pdf.pdf(ref["loc"]):
            model.prior.set_reference({name: None})
