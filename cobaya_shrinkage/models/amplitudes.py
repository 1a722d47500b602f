"""A model's linear parameters: which are integrated out, and under which priors."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from cobaya_shrinkage.forms.density import LinearPrior
from cobaya_shrinkage.models.protocol import Model, Params
from cobaya_shrinkage.support import validation
from cobaya_shrinkage.support.arrays import Array


def _resolved(option: str, name: Any, linear: Collection[str], suffix: str) -> str:
    """Return the parameter that `name` means, with or without the instance's suffix."""
    if not linear:
        raise ValueError(f"`{option}` names {name!r}, but no linear parameter is there to take it.")
    name = validation.text(option, name)
    return validation.choice(option, name + suffix if name + suffix in linear else name, linear)


def takes_all(marginalize: Any) -> bool:
    """Return whether the `marginalize` option asks for all linear parameters."""
    return marginalize is True or marginalize is None or marginalize == "all"


def listed_parameters(marginalize: Any, linear: Collection[str], suffix: str) -> Sequence[str]:
    """Return the parameters that the `marginalize` option lists, where it does not take all."""
    resolved = partial(_resolved, linear=linear, suffix=suffix)
    return validation.each("marginalize", marginalize or (), resolved)


def _prior(name: str, prior: Any) -> LinearPrior:
    what = f"linear_priors: {name}"
    if prior == "flat":
        return LinearPrior()
    if (
        isinstance(prior, Mapping)
        and {"scale"} <= set(prior) <= {"dist", "loc", "scale"}
        and prior.get("dist", "norm") == "norm"
    ):
        return LinearPrior(
            validation.number(f"{what}: loc", prior.get("loc", 0)),
            validation.number(f"{what}: scale", prior["scale"], positive=True),
        )
    raise ValueError(
        f"`{what}` must be `flat` or a Gaussian such as {{loc: 0, scale: 30}}, not {prior!r}. "
        f"For any other prior, put `{name}` under `params` and sample it."
    )


def marginal_priors(
    marginalize: Any,
    linear_priors: Any,
    defaults: Mapping[str, LinearPrior],
    given: Collection[str],
    suffix: str,
) -> dict[str, LinearPrior]:
    """Return the prior of each parameter to integrate out, from the options of these names.

    `defaults` has every linear parameter, and `given` those that have values under `params`.
    """
    free = [name for name in defaults if name not in given]
    names = free if takes_all(marginalize) else listed_parameters(marginalize, defaults, suffix)
    if both := [name for name in names if name in given]:
        raise ValueError(
            f"`{both[0]}` is both under `marginalize` and under `params`. Keep one. The prior of "
            "a marginalised parameter belongs in `linear_priors`."
        )
    if linear_priors is not None and not isinstance(linear_priors, Mapping):
        raise ValueError(f"`linear_priors` must map parameters to priors, not {linear_priors!r}.")
    priors = {name: prior for name, prior in defaults.items() if name in names}
    for name, prior in (linear_priors or {}).items():
        priors[_resolved("linear_priors", name, priors, suffix)] = _prior(name, prior)
    return priors


class WithAmplitudes:
    """A `Model` that keeps only the marginalised templates of another.

    Parameters
    ----------
    model : Model
    marginalized, valued : sequence of str
        The templates to keep, and those to add to the vector at their parameters' values.
    lookup : callable, optional
        For a user's model: gives the values of a list of parameters. The model itself then sees
        zero for each of `valued`, so that it counts once whether or not the model applies it.
    """

    def __init__(
        self,
        model: Model,
        marginalized: Sequence[str],
        valued: Sequence[str],
        lookup: Callable[[Sequence[str]], Sequence[float]] | None = None,
    ) -> None:
        self._model, self._valued, self._lookup = model, valued, lookup
        linear = list(model.linear)
        self._kept = [0, *(1 + linear.index(name) for name in marginalized)]
        self._added = [1 + linear.index(name) for name in valued]

    def expand(self, params: Params) -> tuple[Array, Array]:
        """Return the weights and the basis; see `Model`."""
        if self._lookup is None:
            values: Sequence[float] = [params[name] for name in self._valued]
        else:
            values = self._lookup(self._valued)
            params = {name: 0.0 if name in self._valued else params[name] for name in params}
        weights, basis = self._model.expand(params)
        kept = weights[self._kept]
        kept[0] += np.dot(values, weights[self._added])
        return kept, basis
