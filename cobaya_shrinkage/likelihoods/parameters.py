"""The default `params` block of a built-in galaxy model."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from cobaya.model import Model

from cobaya_shrinkage.models.amplitudes import listed_parameters, takes_all
from cobaya_shrinkage.models.choices import ModelChoice
from cobaya_shrinkage.models.galaxies import Parameter, Sample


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
    sample: Callable[[], Sample],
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
            facts = sample() if earlier is None else Sample((0, 2, 4), 1.0)
            linear = _entries(choice.galaxies.linear_parameters(facts), suffix)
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
