"""Fisher forecasts from noisy derivatives, with the range that their noise leaves."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from cobaya_shrinkage.estimators.result import Estimate
from cobaya_shrinkage.simulations.surface import Surface, draw_gains, signal_fits
from cobaya_shrinkage.support.arrays import Array

# The draws, their least signal over the noise, and how often noise may pass for information.
_DRAWS, _LEAST, _FALSE_ALARM = 1000, 0.05, 0.02
# The variance of ln(information) at which an error's 90% range is ±10%.
_SETTLED = (0.2 / 1.645) ** 2


@dataclass(frozen=True)
class Forecast:
    """Marginal errors, by parameter; `print` shows them.

    `errors` are those that exact derivatives are expected to give at the `point`. Their 90%
    `ranges` end at infinity where the simulations cannot show that there is any information.
    `plain` takes the measured derivatives for exact. `more` simulations would settle an error.
    """

    point: dict[str, float]
    errors: dict[str, float]
    ranges: dict[str, tuple[float, float]]
    plain: dict[str, float]
    more: dict[str, int]

    def __str__(self) -> str:
        lines = []
        for name, (low, high) in self.ranges.items():
            more = f"{'about' if high < np.inf else 'at least'} {self.more[name]} more simulations"
            lines.append(
                f"{name} = {self.point[name]:g} ± {self.errors[name]:.3g} (90% range {low:.3g} to "
                f"{high:.3g}; plain Fisher {self.plain[name]:.3g}). "
                + (f"To settle it to 10%: {more}." if self.more[name] else "Enough simulations.")
            )
        return "\n".join(lines)


def _covariance(derivatives: Array) -> Array:
    """Return the inverse Fisher matrix of (..., p, d) derivatives. A row of zeros gets 10³⁰."""
    p = derivatives.shape[-2]
    floor = np.broadcast_to(1e-15 * np.eye(p), (*derivatives.shape[:-1], p))
    root = np.linalg.inv(np.linalg.qr(np.concatenate([derivatives, floor], axis=-1).mT, mode="r"))
    return root @ root.mT


def forecast(surface: Surface, at: Any, scale: float, mocks: Estimate, count: int) -> Forecast:
    """Return the forecast `at` a point, for `count` simulations and `scale` times their noise."""
    (p, d), fit, rng = surface.slopes.shape, surface.curvature, np.random.default_rng(0)
    around = [*at.values()] + 1e-4 * np.vstack([np.diag(surface.half), -np.diag(surface.half)])
    plane, curved = ((part[:p] - part[p:]) / 2e-4 for part in surface.coordinates(around))
    plane, variances = plane[:, 1:], fit.variances @ surface.members.T
    measured = plane @ surface.slopes * surface.sigma + curved @ fit.means

    def power(weights: Array) -> Array:
        """Return the χ² against zero of each combination of the derivatives."""
        noise = np.sum((weights @ plane) ** 2, axis=1, keepdims=True) * surface.sigma**2
        return np.sum((weights @ measured) ** 2 / (noise + (weights @ curved) ** 2 @ variances), 1)

    roots = draw_gains(surface.slopes, _DRAWS, _LEAST, rng)
    slopes = roots @ (roots.mT @ surface.slopes + rng.standard_normal((_DRAWS, p, d)))
    bends = np.array([curved @ (fit.means + rng.normal(0, np.sqrt(variances))) for _ in slopes])
    drawn = (plane @ slopes * surface.sigma + bends) @ surface.to_axes
    # Noise could hide an exact degeneracy with a parameter that has no effect, and so void every
    # other error. Such a parameter is held fixed for the others, as often as that is likely.
    alone = power(np.eye(p))
    fits = signal_fits(alone, d, _LEAST)[1]
    odds = special.logsumexp(fits, axis=1, b=1 / fits.shape[1]) + alone / 2
    acts = (rng.random((_DRAWS, p)) < special.expit(odds)) | np.eye(p, dtype=bool)[:, None]
    held, units = drawn * acts[..., None], np.sqrt(scale) * surface.half
    pooled = _covariance(held.swapaxes(1, 2).reshape(p, p, -1)) * _DRAWS
    errors = units * np.sqrt(np.einsum("iii->i", pooled))
    # The mocks leave the variance along a direction uncertain too.
    doubt = 2 / mocks.n_mocks + mocks.diagnostics.get("expected_loss", 0) ** 2 / d
    found = np.einsum("inii->ni", _covariance(held)) * rng.lognormal(0, doubt**0.5, (_DRAWS, 1))
    low, median, high = units * np.sqrt(np.quantile(found, [0.05, 0.5, 0.95], axis=0))
    low *= np.minimum(errors / median, 1)  # Each draw's own noise skews its inverse upwards.

    # What the others leave of a derivative has a noncentral χ², whose excess is the information.
    dof, left = max(d - p + 1, 1), power(_covariance(np.c_[measured / surface.sigma, plane]))
    shown = left > special.chdtri(dof, _FALSE_ALARM)
    excess = np.maximum(left - dof, 0) + ~shown * 2 * np.sqrt(2 * dof)
    # The variance of ln(excess) is (4 excess + 2 dof)/excess².
    needed = (2 + np.sqrt(4 + 2 * dof * _SETTLED)) / _SETTLED
    more = [int(float(f"{x:.2g}")) for x in np.maximum(needed / excess - 1, 0) * count]
    plain = units * np.sqrt(_covariance(measured @ surface.to_axes).diagonal())
    ranges = zip(low.tolist(), np.where(shown, high, np.inf).tolist(), strict=True)
    columns: Any = errors.tolist(), ranges, plain.tolist(), more
    return Forecast(at, *(dict(zip(at, column, strict=True)) for column in columns))
