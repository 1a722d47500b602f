"""One-loop Lagrangian perturbation theory, from velocileptors (Chen et al. 2021)."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from cobaya_shrinkage.measurement.measurement import Window
from cobaya_shrinkage.models.galaxies import (
    BIAS,
    BIAS_TIMES_SIGMA8,
    GROWTH_RATE,
    TRACERS,
    GalaxyModel,
    Parameter,
    normal,
)
from cobaya_shrinkage.support.arrays import Array

# The first columns of velocileptors' table are the products of b1, b2 and bs.
_BIAS_ORDERS = (1, 1, 1, 2, 2, 2, 2, 2, 2, 2)
_BIAS_TERMS = len(_BIAS_ORDERS)
# Each further table is kᵃ μᵇ Pᶜ, where P is the resummed linear spectrum. These are (a, b, c).
_POWERS = {f"alpha{n}": (2, n, 1) for n in (0, 2, 4, 6)} | {f"sn{n}": (n, n, 0) for n in (0, 2, 4)}
# These grids hold the multipoles to 0.1% of the monopole; velocileptors' defaults give 0.5%.
_SETTINGS = {"kIR": 0.2, "N": 512, "extrap_max": 1.5}
_LINEAR_K = np.geomspace(1e-4, 10, 600)
# Dense enough for a cubic spline to follow the acoustic wiggles.
_NODES = np.r_[0.5, 1, 2, 4, 7, 10:30:5, 30:300:10, 300:601:20] / 1000


def _products(b1: float, b2: float, bs: float) -> tuple[float, ...]:
    return 1, b1, b1 * b1, b2, b1 * b2, b2 * b2, bs, b1 * bs, b2 * bs, bs * bs


class OneLoop(GalaxyModel):
    """Three biases, with counterterms and noise terms as linear templates.

    `b` is the Eulerian linear bias. The others are velocileptors' own, in its units.
    """

    parameters: ClassVar = {
        "b": BIAS,
        "f": GROWTH_RATE,
        "b2": Parameter("b_2", normal(5.0), 0.0, 0.5),
        "bs": Parameter("b_s", normal(5.0), 0.0, 0.5),
    }
    slow = ("f",)
    arguments: ClassVar[tuple[str, ...]] = ("b", "b2", "bs")
    k_limit = float(_NODES[-1])
    n_mu = 3

    def __init__(self, window: Window, ells: Sequence[int], noise: float, tracer: Any) -> None:
        from scipy.interpolate import CubicSpline

        super().__init__(window, ells, noise, tracer)
        nodes = _NODES[: np.searchsorted(_NODES, self.k[-1]) + 3]
        # Interpolation is linear in the tabulated values, so it folds into the window.
        self.window = self.window @ CubicSpline(nodes, np.eye(nodes.size))(self.k)
        self.k = nodes
        self._powers = [_POWERS[name] for name in self._further_tables()]
        self.orders = np.array([*_BIAS_ORDERS, *(order for *_, order in self._powers)], float)
        self._weights = np.eye(1 + len(self.linear), len(self.orders), _BIAS_TERMS - 1)

    def _further_tables(self) -> list[str]:
        return list(self.linear)

    @staticmethod
    def linear_parameters(ells: Sequence[int], noise: float) -> Mapping[str, Parameter]:
        """Return the counterterms and noise terms; the hexadecapole brings a counterterm."""
        lines = {
            "alpha0": Parameter(r"\alpha_0", normal(30.0), 0.0, 5.0),
            "alpha2": Parameter(r"\alpha_2", normal(50.0), 0.0, 10.0),
            "alpha4": Parameter(r"\alpha_4", normal(50.0), 0.0, 10.0),
            "sn0": Parameter("N_0", normal(noise), 0.0, noise / 10),
            # The shot noise times the square of 10 Mpc/h, a generous velocity dispersion.
            "sn2": Parameter("N_2", normal(100 * noise), 0.0, 10 * noise),
        }
        return {name: line for name, line in lines.items() if "4" not in name or 4 in ells}

    def spectra(self, power: Callable[[Array], Array], k: Array, mu: Array, *slow: float) -> Array:
        """Return the loop tables at the growth rate in `slow`, then the further ones."""
        from velocileptors.LPT.lpt_rsd_fftw import LPT_RSD

        loops = LPT_RSD(_LINEAR_K, power(_LINEAR_K), threads=1, **_SETTINGS)
        wedges = []
        for row, angle in zip(k, mu, strict=True):
            loops.make_ptable(*slow, angle, kv=row)
            _, *biased, resummed = loops.pktable.T
            further = [row**a * angle**b * resummed**c for a, b, c in self._powers]
            wedges.append([*biased[:_BIAS_TERMS], *further])
        return np.swapaxes(wedges, 0, 1)

    def weights(self, *values: float) -> Array:
        """Return the products of the biases, then one unit row a template."""
        b, b2, bs = values
        weights = self._weights.copy()
        weights[0, :_BIAS_TERMS] = _products(b - 1, b2, bs)
        return weights


class PhysicalOneLoop(OneLoop):
    """The same in the physical basis of DESI 2024 V.

    The biases hold their powers of σ8, the counterterms are relative to the linear model, and
    the noise terms to the shot noise and the tracer's velocities.
    """

    parameters: ClassVar = {
        "b1p": BIAS_TIMES_SIGMA8,
        "f": GROWTH_RATE,
        "b2p": Parameter(r"b_2\sigma_8^2", normal(5.0), 0.0, 0.2),
        "bsp": Parameter(r"b_s\sigma_8^2", normal(5.0), 0.0, 0.2),
    }
    arguments = ("b1p", "b2p", "bsp", "f", "sigma8")

    def __init__(self, window: Window, ells: Sequence[int], noise: float, tracer: Any) -> None:
        super().__init__(window, ells, noise, tracer)
        satellites, dispersion = TRACERS[tracer]
        # The parameters are n counterterms and n noise terms. The tables have n + 1 and n.
        n = len(self.linear) // 2
        units = noise * np.array([1, *satellites * dispersion ** np.array([2, 4])])
        self._weights[:] = 0
        self._weights[-n:, -n:] = np.diag(units[:n])
        self._hexadecapole = n == 3

    def _further_tables(self) -> list[str]:
        n = len(self.linear) // 2
        return [f"alpha{2 * i}" for i in range(n + 1)] + [f"sn{2 * i}" for i in range(n)]

    @staticmethod
    def linear_parameters(ells: Sequence[int], noise: float) -> Mapping[str, Parameter]:
        """Return the counterterms and noise terms; the hexadecapole brings one of each."""
        ells = (0, 2, 4) if 4 in ells else (0, 2)
        return {
            f"alpha{ell}p": Parameter(rf"\tilde\alpha_{ell}", normal(12.5), 0.0, 2.0)
            for ell in ells
        } | {
            f"sn{ell}p": Parameter(rf"\tilde N_{ell}", normal(width), 0.0, width / 20)
            for ell, width in zip(ells, (2.0, 5.0, 5.0), strict=False)
        }

    def weights(self, *values: float) -> Array:
        """Return the weights of velocileptors' own parameters."""
        b1p, b2p, bsp, f, sigma8 = values
        b, weights = b1p / sigma8, self._weights.copy()
        weights[0, :_BIAS_TERMS] = _products(b - 1, b2p / sigma8**2, bsp / sigma8**2)
        first = _BIAS_TERMS
        weights[1, first : first + 2] = b * b, f * b
        weights[2, first + 1 : first + 3] = f * b, f * f
        if self._hexadecapole:
            weights[3, first + 2 : first + 4] = f * b, f * f
        return weights
