"""The marginal likelihood of the mocks under an inverse-Wishart prior, and its gradient.

The prior has ν = κ + d + 1 degrees of freedom and the scale matrix νT. So T⁻¹ is its mean
precision, and νT/κ its mean covariance. With m independent zero-mean columns Y,

    ln Z = lnΓ_d((ν+m)/2) − lnΓ_d(ν/2) + (ν/2) ln|νT| − ((ν+m)/2) ln|νT + YYᵀ| − (md/2) ln π

(Hall & Taylor 2019). No d×d matrix is formed: Y and the coherent terms are whitened by the sparse
part of T, and both determinants come from one Cholesky factor of their Gram matrix.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse, special

from cobaya_shrinkage.estimators.empirical_bayes.target_family import Family, Fields
from cobaya_shrinkage.support.arrays import Array

# Links are differentiated this many at a time, which keeps their rows in the processor's cache.
_BATCH = 512


class Stages(NamedTuple):
    """The columns [U, Y/√ν] on their way through the sparse part of the target."""

    scaled: Array  # after D⁻¹
    white: Array  # after E⁻¹ B D⁻¹
    n_coherent: int


class Evidence:
    """ln Z of one set of mocks, as a function of a family's fields and of κ.

    Parameters
    ----------
    family : Family
    contrasts : ndarray, shape (d, m)
        Independent zero-mean combinations of the mocks, already whitened by the family's root.
    """

    def __init__(self, family: Family, contrasts: Array) -> None:
        self.family, self.contrasts = family, contrasts
        self.d, self.m = contrasts.shape
        self._children, self._parents = np.divmod(family.links, self.d)
        starts = np.searchsorted(self._children, np.arange(self.d + 1))
        self._links = sparse.csr_array(
            (np.zeros(family.links.size), self._parents, starts), shape=(self.d, self.d)
        )
        self._links_transposed = self._links.T
        self._links_transposed.data = self._links.data

    @cached_property
    def columns(self) -> Array:
        """The contrasts, or d columns that stand for more: only YYᵀ matters."""
        if self.m <= self.d:
            return np.ascontiguousarray(self.contrasts)
        return linalg.qr(self.contrasts.T, mode="raw", check_finite=False)[1].T

    def links(self, fields: Fields) -> sparse.csr_array:
        """Return I − B, in a matrix that the next call overwrites."""
        self._links.data[:] = fields.link
        return self._links

    def stages(self, fields: Fields, kappa: float) -> Stages:
        """Whiten the coherent terms and the mocks by the sparse part of the target."""
        shrink = np.exp(-fields.scale)[:, None]
        shapes = self.family.shapes * np.exp(fields.amplitude)
        shapes *= np.where(self.family.absolute, shrink, 1.0)
        mocks = self.columns * (shrink / np.sqrt(kappa + self.d + 1))
        scaled = np.concatenate([shapes, fields.factor.T * shrink, mocks], axis=1)
        return Stages(scaled, self.decorrelate(fields, scaled), scaled.shape[1] - mocks.shape[1])

    def decorrelate(self, fields: Fields, scaled: Array) -> Array:
        """Return E⁻¹ B times `scaled`."""
        white = scaled - self.links(fields) @ scaled
        white *= np.exp(-fields.innovation)[:, None]
        return white

    def __call__(self, fields: Fields, kappa: float) -> tuple[float, Fields, float]:
        """Return −ln Z, and its gradients with respect to the fields and to κ.

        Raises
        ------
        numpy.linalg.LinAlgError
            If the fields are so extreme that rounding ruins the Gram matrix.
        """
        d, m, nu = self.d, self.m, kappa + self.d + 1
        scaled, white, q = self.stages(fields, kappa)
        gram = white.T @ white
        gram.flat[:: len(gram) + 1] += 1
        factor, failed = linalg.lapack.dpotrf(gram.T, lower=True, clean=True, overwrite_a=True)
        if failed:
            raise np.linalg.LinAlgError("its Gram matrix is not positive definite")
        logs = np.log(factor.diagonal())
        log_all, log_coherent = logs.sum(), logs[:q].sum()
        halves = (nu - np.arange(d)) / 2
        value = (
            m * (fields.scale.sum() + fields.innovation.sum())
            + (nu + m) * log_all
            - nu * log_coherent
            + m * d / 2 * np.log(np.pi * nu)
            - (special.gammaln(halves + m / 2) - special.gammaln(halves)).sum()
        )

        inverse = linalg.lapack.dtrtri(factor, lower=True)[0]
        weights = (nu + m) * (inverse.T @ inverse)
        weights[:q, :q] -= nu * inverse[:q, :q].T @ inverse[:q, :q]
        slope = white @ weights
        innovation = m - np.einsum("ij,ij->i", slope, white)
        slope *= np.exp(-fields.innovation)[:, None]
        link = np.empty(self._children.size)
        for start in range(0, link.size, _BATCH):
            some = slice(start, start + _BATCH)
            pairs = slope.take(self._children[some], 0), scaled.take(self._parents[some], 0)
            np.vecdot(*pairs, out=link[some])
        slope -= self._links_transposed @ slope
        shapes = len(fields.amplitude)
        by_shape = slope[:, :shapes] * scaled[:, :shapes]
        by_factor = np.vecdot(slope[:, shapes:q], scaled[:, shapes:q])
        by_mocks = np.einsum("ij,ij->i", slope[:, q:], scaled[:, q:])
        gradient = Fields(
            scale=m - by_mocks - by_factor - by_shape @ self.family.absolute,
            innovation=innovation,
            link=-link,
            factor=slope[:, shapes:q].T * np.exp(-fields.scale),
            amplitude=by_shape.sum(axis=0),
        )
        by_kappa = (
            log_all
            - log_coherent
            + (m * d - by_mocks.sum()) / (2 * nu)
            - (special.digamma(halves + m / 2) - special.digamma(halves)).sum() / 2
        )
        return float(value), gradient, float(by_kappa)
