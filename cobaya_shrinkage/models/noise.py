"""The shot noise that the noise terms' priors scale with, where no file states it."""

import numpy as np

from cobaya_shrinkage.measurement.measurement import Measurement
from cobaya_shrinkage.support.arrays import Array

# The noise is sought within these factors of the monopole's least and greatest values. Outside
# them the scatter cannot tell, and a prior needs only the order of magnitude.
_RANGE = (0.1, 10.0)


def fitted_shot_noise(measurement: Measurement, covariance: Array | None) -> float:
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
