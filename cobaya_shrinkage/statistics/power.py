"""Power-spectrum multipoles: their bins and their covariance."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from cobaya_shrinkage.statistics import arguments
from cobaya_shrinkage.statistics.generic import Bins, coordinate
from cobaya_shrinkage.statistics.physical import (
    MU_WEIGHTS,
    QUADRUPOLE,
    Leakage,
    NoTargetError,
    Physical,
    Values,
    linear_shape,
    overlap,
    polynomials,
    shells,
)
from cobaya_shrinkage.statistics.scoring import PhysicalFit, fit_with_units
from cobaya_shrinkage.support.arrays import Array, IntArray

# On the scales that surveys fit, P(k) falls about as this power of k.
SLOPE = -0.9
# Surveys aim at nP of a few, so shot noise is expected to equal P0 near this k, in h/Mpc.
_NOISY_K = 0.3
# A multipole's scatter may be this many dex from its expected one before its unit is doubted.
_SAME_UNIT = 0.2
# The size of coherent fluctuations beside Gaussian ones, whose relative variance is 2/(k²Δk).
# Both fall as 1/volume, so this depends on the tracer and not on the survey's size.
_COHERENT = 62.0


class MultipoleBins(Bins):
    """The columns of power-spectrum multipoles: `x` is k and `segment` is ℓ.

    Parameters
    ----------
    k : array_like, shape (d,)
        Each column's mean wavenumber, in h/Mpc.
    ell : array_like, shape (d,)
        Each column's multipole.
    n_modes : array_like, shape (d,), optional
        The number of Fourier modes in each column's bin.
    shot_noise : float, optional
        The shot noise that was subtracted from the monopole, in the mocks' units.
    """

    statistic, description, citation = "power_multipoles", "power-spectrum multipoles", "Grieb2016"
    position, x_label, symbol = "k", "k [h/Mpc]", "P"
    header, units = ("k", "P0", "P2", "P4"), ("h/Mpc", "(Mpc/h)³")
    position_names, multipole_names = "k.*|wavenumber", r"(?:p|pk|power|pell|pl)(\d)k?"

    def __init__(
        self,
        k: ArrayLike,
        ell: ArrayLike,
        n_modes: ArrayLike | None = None,
        shot_noise: float | None = None,
    ) -> None:
        k = arguments.scales("k", k)
        ell = arguments.even_multipoles(ell, k.size)
        if shot_noise is not None and not (np.ndim(shot_noise) == 0 and 0 <= shot_noise < np.inf):
            raise ValueError(f"`shot_noise` must be one number, zero or more, not {shot_noise!r}.")
        super().__init__(k, ell)
        self._state(ell=ell, n_modes=arguments.mode_numbers(n_modes, k.size), shot_noise=shot_noise)

    k = Bins.x
    ell = coordinate("ell")
    n_modes = coordinate("n_modes")

    @property
    def shot_noise(self) -> float | None:
        """The shot noise that was subtracted from the monopole, if it is stated."""
        return float(self["shot_noise"][0]) if self.states("shot_noise").any() else None

    def physical(self, mocks: Array) -> PhysicalFit:
        """Return the Gaussian covariance, with a window."""
        mean, sigma = mocks.mean(axis=0), mocks.std(axis=0)
        model = partial(PowerCovariance, self, mean, sigma)
        return fit_with_units(model, guess_units(self, mean, sigma), mocks)


def multipole_at_each_k(mean: Array, bins: MultipoleBins, ell: int) -> Array:
    """Return one multipole of `mean` at every column's k.

    Beyond its own cuts, the monopole goes on as a power law, and any other is zero.
    """
    columns = np.flatnonzero(bins.ell == ell)
    columns = columns[np.argsort(bins.k[columns])]
    beyond = bins.k / np.clip(bins.k, *bins.k[columns[[0, -1]]])
    reach = beyond**SLOPE if ell == 0 else np.abs(beyond - 1) < 1e-3
    return np.interp(bins.k, bins.k[columns], mean[columns]) * reach


def guess_units(bins: MultipoleBins, mean: Array, sigma: Array) -> Array:
    """Return what each column may have to be divided by to be a P_ℓ(k) in the monopole's unit.

    Spectra are often stored as kP or k³P, which shows in the monopole's slope, beside the usual
    one at these k. A multipole in another unit shows in its scatter, which is about √(2ℓ + 1)
    times the monopole's. Both are rounded, to a whole power of k and to a power of ten.
    """
    monopole = bins.ell == 0
    positive = monopole & (mean > sigma / 2)
    if positive.sum() <= max(1, monopole.sum() / 2) or np.ptp(bins.k[positive]) == 0:
        raise NoTargetError("it needs a monopole that is positive in the mocks' mean, at two k")
    k = bins.k[positive]
    usual = linear_shape(k) * (1 + 2 * k)
    units = bins.k ** np.round(np.polyfit(np.log(k), np.log(mean[positive] / usual), 1)[0])
    sigma = np.log10(sigma / units / np.sqrt(2 * bins.ell + 1))
    order = np.flatnonzero(monopole)[np.argsort(bins.k[monopole])]
    # Beyond the monopole's range, its scatter is continued as P/√N.
    reach = np.log10(bins.k / np.clip(bins.k, *bins.k[order[[0, -1]]]))
    excess = sigma - np.interp(bins.k, bins.k[order], sigma[order]) - (SLOPE - 1) * reach
    for columns in bins.ell == np.unique(bins.ell)[:, None]:
        dex = np.median(excess[columns])
        units[columns] *= 10 ** (np.round(dex) if abs(dex - np.round(dex)) < _SAME_UNIT else dex)
    return units


def _anisotropy(bins: MultipoleBins, mean: Array, sigma: Array, monopole: Array) -> Array:
    """Return P(k, μ) less the monopole, with each P_ℓ/P₀ a line in k: the mean's own is noisy."""
    power = np.zeros((len(bins), MU_WEIGHTS.size))
    for ell in np.unique(bins.ell)[1:]:
        columns = bins.ell == ell
        k = bins.k[columns]
        basis = np.vander(k, min(2, k.size)) * (monopole / sigma)[columns, None]
        line = np.linalg.lstsq(basis, (mean / sigma)[columns])[0]
        ratio = np.polyval(line, np.clip(bins.k, k.min(), k.max()))
        power += np.outer(ratio * monopole, polynomials(np.array([ell])))
    return power


class PowerCovariance(Physical):
    """C_ℓℓ′ = (2ℓ+1)(2ℓ′+1)/N ∫ [P(k, μ) + shot noise]² L_ℓ L_ℓ′ dμ, mixed in k by a window.

    P is the mocks' mean. A stated shot noise is only the centre of a prior, since weights and
    windows make the effective value differ from the subtracted one.
    """

    name = "multipoles"

    def __init__(self, bins: MultipoleBins, mean: Array, sigma: Array, units: Array) -> None:
        self.bins, self.rank, self.units = bins, bins.k, units
        self.mean = mean / self.units
        self.monopole = multipole_at_each_k(self.mean, bins, 0)
        anisotropy = _anisotropy(bins, self.mean, sigma / self.units, self.monopole)
        self.power = self.monopole[:, None] + anisotropy

        _, (low, high), self.shell = shells(bins.k, bins.ell, bins.edges)
        self.leakage = Leakage(low, high)
        self.to_shared = self.leakage.modes.T @ overlap((low, high))
        modes = bins.k**2 * (high - low)[self.shell]
        if bins.n_modes is not None:
            modes = bins.n_modes * np.median(modes / bins.n_modes)
        scale = self.units * (2 * bins.ell + 1) * np.sqrt(2 / modes)
        self.angles = scale[:, None] * polynomials(bins.ell) * np.sqrt(MU_WEIGHTS)

        self.noise = np.median(np.abs(self.monopole) * (bins.k / _NOISY_K) ** -SLOPE)
        if bins.shot_noise:
            # The stated value counts up to a power of 1000, in case only the mocks changed unit.
            thousands = np.round(np.log10(self.noise / bins.shot_noise) / 3)
            self.noise = bins.shot_noise * 1000**thousands
        # A survey a few Gpc/h across correlates bins of 0.01 h/Mpc by 0.2, and finer ones more.
        self.window = min(0.002 / np.median(high - low), 0.6)
        self.priors = {
            "noise": 0.25 if bins.shot_noise else 1.0,
            "window": 0.8,
            "depth": 0.4,
            "bend": 0.4,
            "spin": 0.7,
            "losses": np.array([0.15, 0.2, 0.4]),
        }

    def _modes(self, values: Values, columns: IntArray) -> Array:
        """Return the columns' (d, μ, mode) weights on the window's own modes."""
        k, ell = self.bins.k[columns, None], self.bins.ell[columns, None]
        straight = self.window * (0.5 + values["window"])
        bend = self.window**2 * (0.5 + values["bend"])
        strength = straight + 4 * bend
        undone = min(strength, 0) ** 2 / (abs(strength) + 0.05)
        # A shell is thinnest along the line of sight, so modes along it leak most. A window-free
        # estimator undoes the leakage of the monopole, and less that of the higher multipoles.
        depth = 1 + (0.5 + values["depth"]) * QUADRUPOLE
        spin = undone * (0.7 + values["spin"]) * ell / 4
        leaked = self.leakage.root(self.shell[columns, None], straight * depth + spin, bend * depth)
        # What leaks out of the range of k is lost, the more so on the survey's own scale.
        along, largest, higher = (0.25, 0.2, 0.3) + values["losses"]
        lost = strength * along * QUADRUPOLE + undone * higher * ell / 2
        lost += (strength + undone) * largest * ell / 2 * (0.02 / np.maximum(k, 0.015)) ** 2
        power = (self.power[columns] + self.noise * np.exp(values["noise"])) * np.exp(-lost)
        return (self.angles[columns] * power)[..., None] * leaked

    def covariance(self, values: Values, columns: IntArray) -> Array:
        """Return the covariance; see `Physical`."""
        modes = self._modes(values, columns).reshape(len(columns), -1)
        return modes @ modes.T

    def response(self, values: Values, columns: IntArray) -> Array:
        """Return the response to the shared modes; see `Physical`."""
        return self._modes(values, columns) @ self.to_shared

    def coherent(self, values: Values) -> Array:
        """Return the amplitude, its slope and the shot noise, and the same two for each ℓ > 0."""
        ell, slope = self.bins.ell, self.bins.k / 0.6
        noise = self.noise * np.exp(values["noise"])
        shapes = [self.mean, self.mean * slope, (ell == 0) * noise / 5]
        for higher in np.unique(ell)[1:]:
            # Tides and velocities of long modes move these in proportion to the monopole.
            shape = (ell == higher) * self.monopole * 2.5 * np.sqrt(2 * higher + 1) / higher**2
            shapes += [shape, shape * slope]
        return _COHERENT * self.units[:, None] * np.column_stack(shapes)
