"""The likelihood of a model's prediction: the part that runs at every step of a chain."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cobaya_shrinkage.forms.family import Form, plain_gaussian
from cobaya_shrinkage.forms.marginal import Marginal
from cobaya_shrinkage.support.arrays import Array
from cobaya_shrinkage.support.linalg import cholesky, square_root, whitener


@dataclass(frozen=True)
class LinearPrior:
    """A Gaussian prior on a template's amplitude, which is flat if `scale` is infinite."""

    loc: float = 0.0
    scale: float = math.inf


class Density:
    """ln L of fixed data, for any prediction of a `Model`.

    Parameters
    ----------
    data : ndarray, shape (d,)
    factor : ndarray, shape (d, d)
        The Cholesky factor of the covariance estimate.
    form : Form
    added : ndarray of shape (d, d), optional
        A known covariance, which no correction touches.
    priors : sequence of LinearPrior
        One for each of the model's templates.
    normalize : bool
        Whether ln L is a density in the data.

    Attributes
    ----------
    compress : bool
        Set it where one basis serves many steps, which then work in the fewest coordinates.
    """

    compress = False

    def __init__(
        self,
        data: Array,
        factor: Array,
        form: Form,
        added: Array | None = None,
        priors: Sequence[LinearPrior] = (),
        normalize: bool = False,
    ) -> None:
        root = np.empty((len(data), 0))
        if added is not None:
            root = square_root(added, "The sum of `covariance_add`")
            if form.is_gaussian:
                factor = cholesky(form.scale * factor @ factor.T + added)
                form, root = plain_gaussian(form.note), root[:, :0]
        self._whitener = whitener(factor).T / math.sqrt(form.scale)
        # Under a t form, a known covariance acts as templates with unit Gaussian priors.
        self._constants = np.vstack([data, root.T]) @ self._whitener
        self._half = form.exponent / 2

        scales = np.array([prior.scale for prior in priors])
        flat, gaussian = np.isinf(scales), np.isfinite(scales)
        if normalize and flat.any():
            raise ValueError(
                "`normalize: true` needs a density in the data, and a flat prior on a marginalised "
                "parameter leaves none. Give each a Gaussian prior in `linear_priors`."
            )
        self.constant = form.log_normalization(factor) if normalize else 0.0
        # Takes (vector, templates) to (vector at the priors' means, flat, scaled Gaussian).
        rows = np.eye(1 + len(priors))
        rows[0, 1:] = [prior.loc for prior in priors]
        self._mixing = np.vstack(
            [rows[0], rows[1:][flat], scales[gaussian, None] * rows[1:][gaussian]]
        )
        self._amplitudes = self._mixing[:, 1:]
        self._precisions = np.repeat([0.0, 1.0], [flat.sum(), gaussian.sum()])
        n_gaussian = int(gaussian.sum()) + root.shape[1]
        self._marginal = None
        if len(priors) or n_gaussian:
            self._marginal = Marginal(form.exponent, int(flat.sum()), n_gaussian)
        self._basis: Array | None = None

    def _adopt(self, basis: Array) -> None:
        """Whiten a new basis."""
        stack = np.concatenate([basis.dot(self._whitener), self._constants])
        if self.compress and len(stack) < stack.shape[1]:
            stack = np.ascontiguousarray(np.linalg.qr(stack.T).R.T)
        size = len(basis)
        self._basis, self._whitened = basis, stack[:size]
        self._data, self._known = stack[size], stack[size + 1 :]
        if self._marginal is None:
            self._data_list = self._data.tolist()

    def _rows(self, weights: Array, basis: Array) -> Array:
        """Return the whitened residual, then the whitened templates that are integrated over."""
        if basis is not self._basis:
            self._adopt(basis)
        rows = self._mixing.dot(weights.dot(self._whitened))
        rows[0] -= self._data
        return rows

    def __call__(self, weights: Array, basis: Array) -> float:
        """Return ln L for the prediction `weights @ basis`."""
        if self._marginal is not None:
            rows = self._rows(weights, basis)
            if len(self._known):
                rows = np.concatenate([rows, self._known])
            return self.constant + self._marginal(rows)
        if basis is not self._basis:
            self._adopt(basis)
        # At this size, NumPy's cost a call is more than the arithmetic's.
        quadratic = math.dist(weights.dot(self._whitened).tolist()[0], self._data_list) ** 2
        if self._half == math.inf:
            return self.constant - quadratic / 2
        return self.constant - self._half * math.log1p(quadratic)

    def quadratic_form(self, weights: Array, basis: Array) -> float:
        """Return a Gaussian form's χ², with the marginalised parameters at their best values."""
        rows = self._rows(weights, basis)
        residual, templates = rows[0], rows[1:]
        curvature = templates @ templates.T + np.diag(self._precisions)
        residual -= np.linalg.solve(curvature, templates @ residual) @ templates
        return float(residual @ residual)

    def draw_amplitudes(self, weights: Array, basis: Array) -> Array:
        """Return the marginalised parameters, drawn from their posterior at this prediction.

        Along a chain, such draws follow the parameters' marginal posterior. The prediction seeds
        the draw, so one point always gives the same one.
        """
        assert self._marginal is not None
        rows = np.concatenate([self._rows(weights, basis), self._known])
        rng = np.random.default_rng(rows[0].view(np.uint32))
        precision = self._marginal.draw_precision(rows, rng)
        residual, templates = rows[0], rows[1:]
        priors = np.r_[self._precisions, np.ones(len(self._known))]
        factor = np.linalg.cholesky(precision * templates @ templates.T + np.diag(priors))
        pull = np.linalg.solve(factor, -precision * templates @ residual)
        drawn = np.linalg.solve(factor.T, pull + rng.standard_normal(len(pull)))
        return np.r_[1.0, drawn[: len(self._precisions)]] @ self._amplitudes
