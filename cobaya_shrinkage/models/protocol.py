"""What a likelihood, a fit and a comparison need from a model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from cobaya_shrinkage.forms.density import LinearPrior
from cobaya_shrinkage.support.arrays import Array

Params = Mapping[str, float]


class TheoryError(ValueError):
    """A theory that a likelihood needs has rejected a point."""


class Model(Protocol):
    """A prediction for the kept columns: a vector, plus templates that enter linearly.

    `linear` has each template's default prior, in the order of their rows. A user's model knows
    them only once it has run.
    """

    linear: Mapping[str, LinearPrior]

    def expand(self, params: Params) -> tuple[Array, Array]:
        """Return `weights`, of shape (1 + q, terms), and `basis`, of shape (terms, d).

        The first row of their product is the vector with every linear parameter at zero, and
        the others are the q templates. A model returns the same `basis` object for as long as
        it holds, so that whatever was derived from it can be kept.
        """


@dataclass(frozen=True, eq=False)
class Linearization:
    """A model around one point.

    Attributes
    ----------
    vector : ndarray, shape (d,)
    templates : ndarray, shape (q, d)
    derivatives : ndarray, shape (parameters, d)
        The vector's derivatives with respect to the other parameters.
    """

    vector: Array
    templates: Array
    derivatives: Array

    @property
    def directions(self) -> Array:
        """All directions that the parameters move the model along, as rows."""
        return np.vstack([self.derivatives, self.templates])


def linearize(
    rows: Callable[[Params], Array], point: Params, steps: Mapping[str, tuple[float, float]]
) -> Linearization:
    """Differentiate `rows`, which gives the vector and then the templates, by finite differences.

    `steps` holds the two values of each parameter to difference between.
    """
    centre = rows(point)
    derivatives = [
        (rows({**point, name: high})[0] - rows({**point, name: low})[0]) / (high - low)
        for name, (low, high) in steps.items()
    ]
    return Linearization(centre[0], centre[1:], np.reshape(derivatives, (-1, centre.shape[1])))
