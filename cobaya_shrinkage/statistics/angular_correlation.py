"""ξ±, γt and w: their bins and their covariance (Joachimi, Schneider & Eifler 2008)."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from cobaya_shrinkage.statistics import arguments
from cobaya_shrinkage.statistics.fields import FieldCovariance
from cobaya_shrinkage.statistics.generic import Bins, coordinate
from cobaya_shrinkage.statistics.physical import Values, column_edges, overlap, shells
from cobaya_shrinkage.statistics.scoring import PhysicalFit, fit_physical
from cobaya_shrinkage.support.arrays import Array, IntArray

# The order of each kind's Bessel function, and how many of its two fields are lenses.
KINDS = {"xi_plus": (0, 0), "xi_minus": (4, 0), "gamma_t": (2, 1), "w": (0, 2)}
_ARCMINUTE = np.pi / 10800
# The steps in ln ℓ of the spectra and of the integrals, and the ℓθ up to which those are resolved.
_STEP, _FINE_STEP, _RESOLVED = 0.4, 0.004, 300.0
# The scatter of a spectrum's amplitude in a steradian, from modes larger than that.
_LONG_MODES = 0.006
# Smooth spectra lack the acoustic peak, so they follow the mean only to this share of its scatter.
_ROUGH = 0.15


class AngularCorrelationBins(Bins):
    """The columns of ξ±, γt and w: `x` is θ, and a segment is named as in ``xi_plus/1-2``.

    Parameters
    ----------
    theta : array_like, shape (d,)
        Each column's separation, in arcminutes.
    kind : array_like, shape (d,)
        Each column's ``xi_plus``, ``xi_minus``, ``gamma_t`` or ``w``.
    first, second : array_like, shape (d,)
        The labels, numbers or text, of each column's two samples. A label names a lens in w and as
        γt's `first`, and a source elsewhere, so lens 1 and source 1 are two fields.
    """

    statistic, citation = "angular_correlations", "Joachimi2008"
    description = "angular correlation functions"
    position, x_label, doubtful_end = "θ", "θ [arcmin]", -1
    header, stated_by = ("theta", "xip", "xim"), ("kind",)

    def __init__(
        self, theta: ArrayLike, kind: ArrayLike, first: ArrayLike, second: ArrayLike
    ) -> None:
        theta = arguments.scales("theta", theta)
        kind = arguments.labels("kind", kind, theta.size).astype(str)
        first = arguments.labels("first", first, theta.size)
        second = arguments.labels("second", second, theta.size)
        if unknown := sorted(set(kind.tolist()) - set(KINDS)):
            raise ValueError(
                f"`kind` must be one of {', '.join(KINDS)} in each column, not {unknown[0]!r}. "
                "Describe other statistics with `Bins` (`statistic: generic`)."
            )
        super().__init__(theta, [*map("{}/{}-{}".format, kind, first, second)])
        self._state(kind=kind, first=first, second=second)

    theta = Bins.x
    kind = coordinate("kind")
    first = coordinate("first")
    second = coordinate("second")

    def physical(self, mocks: Array) -> PhysicalFit:
        """Return the Gaussian covariance (Joachimi et al. 2008), with super-sample terms."""
        return fit_physical(AngularCorrelationCovariance(self, mocks), mocks)


def _edges(bins: AngularCorrelationBins, pair: IntArray) -> Array:
    """Return each column's low and high edge in radians, of shape (2, d)."""
    edges = np.empty((2, len(bins)))
    for columns in bins.groups("kind").values():
        theta, stated = bins.theta[columns], bins.take(columns).edges
        edges[:, columns] = column_edges(theta, pair[columns], stated)
        # Pairs most often share their bins, though each has its own mean positions and cuts.
        _, shared, shell = shells(theta, pair[columns], None)
        steps = np.diff(np.sort(shell + 2 * len(bins) * pair[columns]))
        if stated is None and steps.all() and np.sum(steps == 1) > steps.size / 8:
            edges[:, columns] = np.take(shared, shell, axis=1)
    return edges * _ARCMINUTE


def mean_bessel(order: Array, low: Array, high: Array, ell: Array) -> Array:
    """Return J₀, J₂ or J₄ of ℓθ, averaged over each annulus, with the shape (annuli, ℓ)."""
    x = np.maximum(np.multiply.outer([low, high], ell), 1e-9)
    j0, j1 = special.j0(x), special.j1(x)
    integrals = [x * j1, -x * j1 - 2 * j0, (x - 24 / x) * j1 + 8 * j0]
    inner, outer = np.choose(order[:, None].astype(int) // 2, integrals)
    return 2 * (outer - inner) / (x[1] ** 2 - x[0] ** 2) * np.exp(-((x[1] / _RESOLVED) ** 2))


def usual_spectrum(log_ell: Array) -> Array:
    """Return the rough shape of the spectra of galaxies and of shear."""
    x = np.exp(log_ell) / 12
    return x**0.6 / (1 + x**1.8)


class AngularCorrelationCovariance(FieldCovariance):
    """∫ ℓ dℓ/2π J̄(ℓθ) J̄(ℓθ′) (Ĉ^ac Ĉ^bd + Ĉ^ad Ĉ^bc), in a survey with edges.

    Spectra are held at nodes in ln ℓ. The last node is so far out that it is only noise: it holds
    the product of two noises, whose integral converges slowly but is only a count of pairs.
    """

    name, group = "angular correlation", 460

    def __init__(self, bins: AngularCorrelationBins, mocks: Array) -> None:
        order, lenses = np.transpose([KINDS[kind] for kind in bins.kind])
        # Padding puts the label 10 after 9, since neighbours in the order correlate most.
        labels = np.char.rjust(np.stack([bins.first.astype(str), bins.second.astype(str)]), 9)
        super().__init__(np.char.add(np.where(lenses > [[0], [1]], "lens", "source"), labels))
        self.is_source = np.char.startswith(self.names, "source")
        # A pair's angles correlate so strongly that a long vector must be split between pairs.
        self.rank = self.fields[1] * len(self.names) + self.fields[0]
        self.clustered = np.equal(*self.fields) * (lenses == 0) * bins.theta**-0.7
        annuli = np.vstack([lenses, order, _edges(bins, self.pair)])
        annuli, self.annulus = np.unique(annuli, axis=1, return_inverse=True)
        transform = self._integrate(*annuli)[self.annulus]

        # Sources lie behind the same matter, while only neighbouring lenses overlap.
        a, b = self.missing
        lens, source = ~self.is_source[b], self.is_source[a]
        apart = (b - a) / max(self.is_source.sum(), 1)
        self.expected[source] = np.arctanh(np.exp(-0.6 * apart[source] ** 2))
        self.expected[lens] = 0.1 / (b - a)[lens] ** 4
        self.priors["missing"][source] = 0.4
        self.priors["missing"][lens] = 0.07 / (b - a)[lens] ** 2
        self.priors |= {
            "signal": np.full(len(self.names), 0.03),
            "largest": 0.15,
            "edges": 0.3,
            "holes": 0.025,
            "clustering": 0.07,
            "finite": 0.25,
            "mixing": 0.15,
            "centres": np.full(2, 0.15),
            "responses": np.full(len(self.names), 0.2),
        }
        # The mean is fitted again once a first covariance says how its errors correlate.
        variances, centre = mocks.var(axis=0), {k: 0 * v for k, v in self.priors.items()}
        errors = np.diag(variances)
        weights = self._kernel(centre)[self.annulus, :, self.annulus] / variances[:, None]
        for _ in range(2):
            errors = errors / len(mocks) + np.diag(_ROUGH**2 * variances)
            sizes, shapes = self._fit_mean(transform, mocks.mean(axis=0), errors)
            self.parts = transform * (sizes * shapes).T[self.pair]
            self._start(sizes * shapes, shapes.mean(axis=1), np.ones(len(shapes)), weights)
            errors = self.covariance({**centre}, np.arange(len(bins)))
            errors *= np.mean(variances / errors.diagonal())
        # Sources with less matter in front of them vary more.
        power = np.abs(np.einsum("bii->i", self.signal)) * self.is_source
        below = np.divide(power.max(), power, out=np.ones(power.size), where=self.is_source)
        self.sizes = _LONG_MODES * np.r_[1, below.clip(1, 50) ** 0.6]

    def _integrate(self, lenses: Array, order: Array, low: Array, high: Array) -> Array:
        """Set the integrals over each node's range of ℓ, and return those that give the mean."""
        nodes = np.arange(np.log(0.3 / high.max()), np.log(15 / high.min()), _STEP)
        fine = np.arange(nodes[0] - 3, np.log(2 * _RESOLVED / high.min()), _FINE_STEP)
        hats = np.array([np.interp(fine, nodes, row) for row in np.eye(nodes.size + 1, nodes.size)])
        self.nodes = np.r_[nodes, nodes[-1] + 12]
        self.log_ell = self.nodes - nodes.mean()
        measure = hats * np.exp(2 * fine) * _FINE_STEP / (2 * np.pi)
        ratio = usual_spectrum(fine) / usual_spectrum(self.nodes)[:, None]
        # Some codes take the Bessel functions near the bins' centres, and not over their width.
        margins = np.outer([0, 0.45], high - low)
        bessels = [mean_bessel(order, low + cut, high - cut, np.exp(fine)) for cut in margins]
        # Between nodes the integrand goes as signal × noise, or at most as the signal squared.
        weights = measure * ratio**1.3
        self.wide, self.narrow = (np.stack([j * w @ j.T for w in weights], axis=1) for j in bessels)
        self.same = np.equal.outer(order, order) & np.equal.outer(lenses, lenses)
        self.across = np.not_equal.outer(lenses == 1, lenses == 1).astype(int)[:, None]
        # The noise's B modes add to ξ+ and to ξ−, and cancel its E modes between the two.
        areas = np.pi * low**2, np.pi * high**2
        self.counts = overlap(areas, areas, 1) * self.same * (1 + (lenses == 0))
        self.reach = (low + high) / (low + high).max()
        return bessels[0] @ (measure * ratio).T

    def _fit_mean(self, transform: Array, mean: Array, errors: Array) -> tuple[Array, Array]:
        """Return each pair's amplitude and (nodes, pairs) shape, by Gauss–Newton steps.

        The logs of the shapes over the usual one are a Gaussian process: smooth in ln ℓ, and most
        alike for pairs that share a field.
        """
        pair, members = self.pair, np.eye(len(self.names))[self.pairs].sum(axis=0)
        sources = members @ self.is_source
        alike = 0.045 * (1 + np.equal.outer(sources, sources)) + 0.012 * members @ members.T
        apart = np.subtract.outer(self.nodes, self.nodes) ** 2 / 2
        smooth = np.exp(-apart / 1.3**2) + 0.02 * np.exp(-apart / _STEP**2)
        logs, usual = np.zeros((len(members), len(smooth))), usual_spectrum(self.nodes)
        for _ in range(5):
            parts = transform * usual * np.exp(logs)[pair]
            shape = parts.sum(axis=1)
            information = np.bincount(pair, shape**2 / errors.diagonal())
            sizes = np.bincount(pair, shape * mean / errors.diagonal()) / information
            doubt = sizes**2 + 100 / information
            parts *= sizes[pair, None]
            prior = alike[np.ix_(pair, pair)] * (parts @ smooth @ parts.T)
            prior += np.equal.outer(pair, pair) * np.outer(shape, shape * doubt[pair])
            pull = np.linalg.solve(prior + errors, mean + np.vecdot(parts, logs[pair] - 1))
            step = alike[:, pair] @ (pull[:, None] * parts) @ smooth - logs
            logs += step / max(1, np.abs(step).max())
        return sizes + doubt * np.bincount(pair, shape * pull), (usual * np.exp(logs)).T

    def _spectra(self, values: Values) -> tuple[Array, Array]:
        # A small survey lacks power on its own scale.
        largest = values["largest"] * special.expit(2 * (self.nodes[0] + 2 - self.nodes))
        logs = np.add.outer(largest, values["signal"])
        signal = self.signal * np.exp(logs[:, None] + logs[..., None])
        return signal, self.noise * np.exp(values["noise"])

    def _kernel(self, values: Values) -> Array:
        """Return the weight of each node's Ĉ Ĉ, of shape (annuli, nodes, annuli)."""
        reach = (self.reach[:, None] + self.reach) / 2
        edges = (0.1 + values["edges"]) * reach
        # Edges lose pairs, and mix E with B modes, which weakens the correlation between kinds.
        finite = edges * 0.3 + (values["finite"] - values["mixing"] * ~self.same) * reach
        kernel = self.wide + values["centres"][self.across] * (self.narrow - self.wide)
        kernel *= np.exp(finite)[:, None]
        kernel[:, -1] = self.counts * np.exp(edges) * reach ** values["holes"] - kernel.sum(axis=1)
        return kernel

    def covariance(self, values: Values, columns: IntArray) -> Array:
        """Return the covariance; see `Physical`."""
        roots, (a, b) = self._roots(values), self.pairs
        total, pair, annulus = (roots @ roots.mT).T, self.pair[columns], self.annulus[columns]
        knox = total[a][:, a] * total[b][:, b] + total[a][:, b] * total[b][:, a]
        gaussian = (knox[pair] @ self._kernel(values)[annulus])[:, pair, annulus]
        # Sources of one sample cluster, and so have more close pairs.
        scale = np.exp(-values["clustering"] * self.clustered[columns] / 2)
        return gaussian * np.outer(scale, scale)
