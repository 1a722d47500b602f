"""Models that the user supplies, through a Cobaya theory or a subclass."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from cobaya.model import Model
from cobaya.theory import Theory
from numpy.typing import NDArray

from cobaya_shrinkage.forms.density import LinearPrior
from cobaya_shrinkage.models.protocol import Params
from cobaya_shrinkage.support.arrays import Array
from cobaya_shrinkage.theories import internals, points

# Well above rounding, and well below any share of a template that a model could mean to hold.
_TOLERANCE = 1e-6


def _taken(function: Callable[..., Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of `arguments` that `function` takes."""
    names = inspect.signature(function).parameters
    anything = any(item.kind is item.VAR_KEYWORD for item in names.values())
    return {key: value for key, value in arguments.items() if anything or key in names}


@dataclass(frozen=True, eq=False)
class TheoryResult:
    """Fetches a named result for `component`, with those of `arguments` that its getter takes."""

    component: Theory
    name: str
    arguments: Mapping[str, Any]

    @cached_property
    def _getter(self) -> Callable[[], Any]:
        provider = self.component.provider
        if (getter := getattr(provider, f"get_{self.name}", None)) is None:
            return partial(provider.get_result, self.name, **self.arguments)
        return partial(getter, **_taken(getter, self.arguments))

    def __call__(self) -> Any:
        """Return the result at the run's current point."""
        return self._getter()


class SuppliedModel:
    """A `Model` whose result is an array, or a pair of one and a mapping of named templates.

    Parameters
    ----------
    source : callable
        Gives the result from those parameters that it names.
    what : str
        Its name, for errors.
    shape : tuple of int
        The shape of the array and of each template.
    selection : ndarray
        Either the kept columns of the flattened array, or a matrix that maps it to them.
    reading : str
        How the data's file was read, for an error over the shape.
    """

    def __init__(
        self,
        source: Callable[..., Any],
        what: str,
        shape: tuple[int, ...],
        selection: NDArray[Any],
        reading: str = "",
    ) -> None:
        self._reading = reading
        self._source, self._what, self._shape, self._selection = source, what, shape, selection
        self.linear: Mapping[str, LinearPrior] = {}
        self._names: list[str] | None = None
        self._weights = np.eye(0)

    def _flat(self, values: Any, what: str) -> Array:
        try:
            array = np.asarray(values, dtype=float)
        except (TypeError, ValueError):
            raise ValueError(
                f"{what} must be an array of shape {self._shape}, or a pair of such an array and "
                f"a dictionary of templates, not {type(values).__name__}."
            ) from None
        if array.shape != self._shape:
            raise ValueError(
                f"{what} has the shape {array.shape}, but must have {self._shape}: the whole "
                f"model, before any window and any cut. {self._reading}".rstrip()
            )
        return array.ravel()

    def expand(self, params: Params) -> tuple[Array, Array]:
        """Return the weights and the basis; see `Model`."""
        if self._names is None:
            # Cobaya adds the derived parameters that a subclass requires, named or not.
            self._names = list(_taken(self._source, params))
        if len(params) > len(self._names):
            params = {name: params[name] for name in self._names}
        vector = self._source(**params)
        templates: Mapping[str, Any] = {}
        if isinstance(vector, tuple) and len(vector) == 2 and isinstance(vector[1], Mapping):
            vector, templates = vector
        if not self._weights.size:
            self.linear = dict.fromkeys(templates, LinearPrior())
            self._weights = np.eye(1 + len(templates))
        if templates.keys() != self.linear.keys():
            raise ValueError(
                f"{self._what} must give the same templates at every point: first it gave "
                f"{list(self.linear)}, now {list(templates)}."
            )
        rows = np.array(
            [self._flat(vector, self._what)]
            + [self._flat(templates[name], f"The template `{name}`") for name in self.linear]
        )
        selection = self._selection
        basis = rows @ selection.T if selection.ndim == 2 else rows[:, selection]
        if not np.isfinite(basis).all():
            raise ValueError(
                f"{self._what} holds a NaN or an infinity, at {self._point(params)}. Narrow the "
                "priors, or have the theory's `calculate` return False there to reject the point."
            )
        return self._weights, basis

    def _point(self, params: Params) -> Params:
        source = self._source
        return source.component.provider.params if isinstance(source, TheoryResult) else params


def is_applied(
    model: Model, component: Theory, rows: Callable[[Params], Array], name: str, row: int
) -> bool:
    """Return whether a theory has already added `name` times its template, which is in `row`.

    The rule: the model at amplitude c is the model at zero, plus c times the template. So
    `model_vector` is called with zero. A theory's input is not ours to set, so this checks its
    result, which `rows` gives at a point of the run.
    """
    if not any(name in theory.input_params for theory in internals.upstream(model, component)):
        return False
    # A template may vanish at round values, such as a `ref` of zero.
    lines = points.sampled_parameters(model)
    beside = {n: float(np.dot(line.bracket(line.start), (0.14, 0.86))) for n, line in lines.items()}
    without, with_one = (rows({**beside, name: value}) for value in (0.0, 1.0))
    template, change = without[row], with_one[0] - without[0]
    if not template.any():
        raise ValueError(
            f"The template `{name}` is zero around the start, so start-up cannot check whether "
            "your theory applies it. Apply it in the theory, and return no template for it."
        )
    slack = _TOLERANCE * np.abs(template).max() + 1e-14 * np.abs(without[0])
    for share in (True, False):
        if (np.abs(change - share * template) <= slack).all():
            return share
    raise ValueError(
        f"Your model depends on `{name}`, but not as `{name}` times its template. Make the two "
        "agree, or return no template of that name."
    )
