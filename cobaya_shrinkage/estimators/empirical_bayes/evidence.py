"""The inverse-Wishart posterior around one target, and the marginal likelihood of the mocks.

The prior has ν = κ + d + 1 degrees of freedom and the scale matrix νT. So T⁻¹ is its mean
precision, and νT/κ its mean covariance. With m independent zero-mean columns Y,

    ln Z = lnΓ_d((ν+m)/2) − lnΓ_d(ν/2) + (ν/2) ln|νT| − ((ν+m)/2) ln|νT + YYᵀ| − (md/2) ln π

(Hall & Taylor 2019). No d×d matrix is formed: Y and the coherent terms are whitened by the sparse
part of T, and both determinants come from one Cholesky factor of their Gram matrix.
"""

import numpy as np
from scipy import linalg, special

from cobaya_shrinkage.estimators.empirical_bayes.target_family import Design, Fields, whiten
from cobaya_shrinkage.support.arrays import Array

# Links are differentiated this many at a time, which keeps their rows in the processor's cache.
_BATCH = 512


def condensed(contrasts: Array) -> tuple[Array, int]:
    """Return at most d columns with the same YYᵀ as the (d, m) contrasts, and m."""
    d, m = contrasts.shape
    if m <= d:
        return np.ascontiguousarray(contrasts), m
    return linalg.qr(contrasts.T, mode="raw", check_finite=False)[1].T, m


class Posterior:
    """What one target and some mocks say of the covariance, after whitening by the family's root.

    Parameters
    ----------
    design, fields, kappa
        The target, and its weight.
    mocks, m
        The `condensed` contrasts.

    Raises
    ------
    numpy.linalg.LinAlgError
        If the fields are so extreme that rounding ruins the Gram matrix.
    """

    def __init__(self, design: Design, fields: Fields, kappa: float, mocks: Array, m: int) -> None:
        self.design, self.fields, self.kappa = design, fields, kappa
        self.d, self.m, self.nu = len(mocks), m, kappa + len(mocks) + 1
        self._shrink = shrink = np.exp(-fields.scale)[:, None]
        shapes = design.shapes * np.exp(fields.amplitude) * np.where(design.absolute, shrink, 1.0)
        factors = fields.factor.reshape(-1, self.d).T * shrink
        # The columns [U, Y/√ν] after D⁻¹, and then as W, after E⁻¹ B D⁻¹. KKᵀ = I + WᵀW.
        self._scaled = np.concatenate([shapes, factors, mocks * (shrink / self.nu**0.5)], axis=1)
        self._white = self._decorrelate(self._scaled)
        gram = self._white.T @ self._white
        gram.flat[:: len(gram) + 1] += 1
        self._factor, failed = linalg.lapack.dpotrf(gram.T, lower=True, overwrite_a=True)
        if failed:
            raise np.linalg.LinAlgError("its Gram matrix is not positive definite")
        # The mean covariance is (νT + YYᵀ)/(κ + m).
        self._size = (self.nu / (kappa + m)) ** 0.5

    def _decorrelate(self, scaled: Array) -> Array:
        """Return E⁻¹ B times `scaled`."""
        white = scaled - self.design.links(self.fields) @ scaled
        white *= np.exp(-self.fields.innovation)[:, None]
        return white

    def whiten(self, columns: Array) -> Array:
        """Return L⁻¹ times `columns`, for some root L of the mean covariance."""
        columns = self._decorrelate(columns * self._shrink)
        # I + WWᵀ has the inverse root I − W(K + I)⁻ᵀK⁻¹Wᵀ.
        inner = whiten(self._factor, self._white.T @ columns)
        shifted = self._factor + np.eye(len(self._factor))
        inner = linalg.solve_triangular(shifted, inner, "T", lower=True, check_finite=False)
        return (columns - self._white @ inner) / self._size

    def log_volume(self) -> float:
        """Return ln|L|."""
        sparse_part = np.sum(self.fields.scale + self.fields.innovation + np.log(self._size))
        return sparse_part + np.log(self._factor.diagonal()).sum()

    def root(self) -> Array:
        """Return a (d, more than d) root of the mean covariance."""
        white = np.hstack([np.eye(self.d), self._white])
        white *= np.exp(self.fields.innovation)[:, None] * self._size
        links = -self.design.links(self.fields).toarray()
        return np.exp(self.fields.scale)[:, None] * linalg.solve_triangular(
            links, white, lower=True, unit_diagonal=True, check_finite=False
        )

    def cost(self) -> tuple[float, Array, float]:
        """Return −ln Z, and its gradients with respect to θ and to κ."""
        design, fields, d, m, nu = self.design, self.fields, self.d, self.m, self.nu
        scaled, white, shapes = self._scaled, self._white, fields.amplitude.size
        q = shapes + fields.factor.size // d
        logs = np.log(self._factor.diagonal())
        log_all, log_mocks = logs.sum(), logs[q:].sum()
        halves = (nu - np.arange(d)) / 2
        value = (
            m * (fields.scale.sum() + fields.innovation.sum() + log_all)
            + nu * log_mocks
            + m * d / 2 * np.log(np.pi * nu)
            - (special.gammaln(halves + m / 2) - special.gammaln(halves)).sum()
        )

        inverse = linalg.lapack.dtrtri(self._factor, lower=True)[0]
        weights = (nu + m) * (inverse.T @ inverse)
        weights[:q, :q] -= nu * inverse[:q, :q].T @ inverse[:q, :q]
        slope = white @ weights
        innovation = m - np.einsum("ij,ij->i", slope, white)
        slope *= np.exp(-fields.innovation)[:, None]
        link = np.empty(fields.link.size)
        for start in range(0, link.size, _BATCH):
            some = slice(start, start + _BATCH)
            pairs = slope.take(design.children[some], 0), scaled.take(design.parents[some], 0)
            np.vecdot(*pairs, out=link[some])
        slope -= design.links(fields, transposed=True) @ slope
        by_shape = slope[:, :shapes] * scaled[:, :shapes]
        by_factor = np.vecdot(slope[:, shapes:q], scaled[:, shapes:q])
        by_mocks = np.einsum("ij,ij->i", slope[:, q:], scaled[:, q:])
        gradient = Fields(
            scale=m - by_mocks - by_factor - by_shape @ design.absolute,
            innovation=innovation,
            link=-link,
            factor=(slope[:, shapes:q] * self._shrink).ravel("F"),
            amplitude=by_shape.sum(axis=0),
        )
        by_gamma = (special.digamma(halves + m / 2) - special.digamma(halves)).sum() / 2
        by_kappa = log_mocks + (m * d - by_mocks.sum()) / (2 * nu) - by_gamma
        return float(value), design.pull_back(gradient), float(by_kappa)
