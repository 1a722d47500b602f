"""The tables of a fixed cosmology, with all slow work done beforehand."""

from functools import partial

from cobaya_shrinkage.models.cosmology import Distances
from cobaya_shrinkage.models.galaxies import GalaxyModel
from cobaya_shrinkage.models.protocol import Params
from cobaya_shrinkage.models.series import Series, Span
from cobaya_shrinkage.models.source import Source, Tables
from cobaya_shrinkage.models.spectra import FixedSpectrum
from cobaya_shrinkage.support import cache

# The length of a series over a slow parameter's default prior.
_TERMS = 8


class FixedSource(Source):
    """One spectrum, distorted only if a `fiducial` cosmology other than its own is given.

    With `local`, its series are short, and serve only for derivatives at the fiducial point.
    """

    steady = True

    def __init__(
        self,
        galaxies: GalaxyModel,
        spectrum: FixedSpectrum,
        fiducial: Distances | None = None,
        suffix: str = "",
        local: bool = False,
    ) -> None:
        cosmology = spectrum.seen_from(fiducial)
        self._values = {
            "sigma8": spectrum.sigma8,
            "qpar": cosmology.q_parallel,
            "qper": cosmology.q_perpendicular,
        }
        self._slow = [name + suffix for name in galaxies.slow]
        lines = [galaxies.parameters[name] for name in galaxies.slow]
        spans = [Span(p.fiducial, 2 * p.step, 3) if local else p.span(_TERMS) for p in lines]
        key = cache.digest("fixed", galaxies.digest(), spectrum.key, self._values)
        self._series = Series(
            partial(galaxies.multipoles, cosmology), spans, key, galaxies.convolve
        )
        self._constant = None if spans else Tables(self._series(())[0], self._values)

    def tables(self, params: Params) -> Tables:
        """Return the series' coefficients, with its polynomials at the slow parameters."""
        if self._constant is not None:
            return self._constant
        basis, polynomials = self._series([params[name] for name in self._slow])
        return Tables(basis, self._values, polynomials)
