"""Synthetic mocks of angular statistics and of histograms, for the tests and the benchmarks."""

from itertools import combinations_with_replacement, product

import numpy as np
from scipy import fft, ndimage, stats

from cobaya_shrinkage import AngularBins, AngularCorrelationBins, Bins


def lognormal_maps(n, seed=0, fields=4, bands=12, side=128):
    """Return the spectra of masked, noisy, flat lognormal maps, less their mean noise.

    The seed also draws the fields' slopes, skewness, noise and overlap, and the mask.
    """
    rng = np.random.default_rng([seed, 1])
    ell = np.hypot(*np.meshgrid(fft.rfftfreq(side), fft.fftfreq(side))) * side * 20
    slope, spread = rng.uniform(1.0, 1.5), rng.uniform(0.35, 0.7, fields)
    filter_ = (30 + ell) ** (-slope / 2)
    filter_ /= np.sqrt(np.sum(fft.irfft2(filter_) ** 2))
    distance = np.abs(np.subtract.outer(range(fields), range(fields)))
    mixing = np.linalg.cholesky(rng.uniform(0.5, 0.85) ** distance) * spread[:, None]
    noise = rng.uniform(0.2, 0.6, fields)
    mask = ndimage.gaussian_filter(rng.standard_normal((side, side)), 10, mode="wrap") > -0.01
    mask = mask & (rng.random((side, side)) > 0.03)

    edges = np.geomspace(60, 1200, bands + 1)
    band = np.digitize(ell, edges).ravel()
    average = np.equal.outer(band, np.arange(1, bands + 1)) * 1.0
    average /= average.sum(axis=0)
    a, b = np.array(list(combinations_with_replacement(range(fields), 2))).T
    mocks = []
    for _ in range(n):
        white = np.tensordot(mixing, rng.standard_normal((fields, side, side)), 1)
        maps = np.expm1(fft.irfft2(fft.rfft2(white) * filter_) - spread[:, None, None] ** 2 / 2)
        maps += noise[:, None, None] * rng.standard_normal(maps.shape)
        modes = fft.rfft2(maps * mask).reshape(fields, -1)
        spectra = (modes[a] * modes[b].conj()).real @ average / mask.sum()
        mocks.append((spectra - (noise[a] ** 2 * (a == b))[:, None]).ravel())
    centres = np.tile(ell.ravel() @ average, len(a))
    return np.array(mocks), AngularBins(centres, a.repeat(bands), b.repeat(bands))


def lognormal_survey(n, seed=0, lenses=2, sources=3, bands=8, side=160):
    """Return ξ±, γt and w, counted in the pixels of a masked survey of flat lognormal shells.

    The lenses are Poisson samples of the nearest shells, and the sources have shape noise. The seed
    also draws the shells' spectra, the noises and the mask. A pixel is 5 arcminutes wide.
    """
    rng = np.random.default_rng([seed, 4])
    steps = fft.fftfreq(side) + 1j * fft.fftfreq(side)[:, None]
    ell, theta, turn = abs(steps) * 4320, abs(steps) * side * 5, np.exp(1j * np.angle(steps))
    depth = np.linspace(1, 3, lenses + 2)[:, None, None]
    filters = np.sqrt(ell / (1 + ell / (25 * depth)) ** rng.uniform(2.2, 2.6))
    spread = rng.uniform(0.5, 0.8) / np.sqrt(depth)
    filters *= spread / np.sqrt(np.mean(filters**2, axis=(1, 2), keepdims=True))
    lensing = 0.02 * np.maximum(1 - depth.ravel() / np.linspace(2, 4, sources)[:, None], 0)
    density, shapes = rng.uniform(1, 5, (lenses, 1, 1)), rng.uniform(0.02, 0.04, (sources, 1, 1))
    rough = ndimage.gaussian_filter(rng.standard_normal((side, side)), 5, mode="wrap")
    mask = (abs(steps) + rough < 0.42) & (rng.random((side, side)) > 0.05)

    edges = np.geomspace(12, 1.5 * side, bands + 1)
    annuli = np.digitize(theta, edges) == np.arange(1, bands + 1)[:, None, None]
    orders = {"xi_plus": 0, "xi_minus": 4, "gamma_t": 2, "w": 0}
    kernels = {k: fft.ifft2(annuli / turn**o).reshape(bands, -1) for k, o in orders.items()}
    pairs = fft.ifft2(abs(fft.fft2(mask)) ** 2).real * annuli
    shears = list(combinations_with_replacement(range(sources), 2))
    listed = {"xi_plus": shears, "xi_minus": shears, "w": [(i, i) for i in range(lenses)]}
    listed["gamma_t"] = list(product(range(lenses), range(sources)))
    mocks = []
    for _ in range(n):
        gaussian = fft.ifft2(fft.fft2(rng.standard_normal(filters.shape)) * filters).real
        shells = np.exp(gaussian - spread**2 / 2)
        counts = rng.poisson(density * shells[:lenses]) * mask
        counts = fft.fft2(counts / counts.mean(axis=(1, 2), keepdims=True) * mask.mean() - mask)
        shear = fft.ifft2(fft.fft2(np.tensordot(lensing, shells - 1, 1)) * turn**2 * (ell > 0))
        shear = mask * (shear + shapes * (rng.standard_normal((*shear.shape, 2)) @ [1, 1j]))
        shear, mirrored = fft.fft2(shear), fft.fft2(shear.conj())
        maps = {"xi_plus": (shear, shear), "xi_minus": (mirrored, shear), "w": (counts, counts)}
        maps["gamma_t"] = -counts, shear
        sums = [
            (kernels[kind] @ (maps[kind][0][a].conj() * maps[kind][1][b]).ravel()).real
            for kind in listed
            for a, b in listed[kind]
        ]
        mocks.append(np.ravel(sums / pairs.sum(axis=(1, 2))))
    centres = np.sum(pairs * theta, axis=(1, 2)) / pairs.sum(axis=(1, 2))
    columns = [(x, kind, *pair) for kind in listed for pair in listed[kind] for x in centres]
    return np.array(mocks), AngularCorrelationBins(*zip(*columns, strict=True))


def three_by_two(n, seed=0, lenses=5, sources=5, bands=25):
    """Return Wishart spectra of galaxies and shear, less their noise, with bins and covariance.

    The galaxies' cross-spectra are left out, and so are lenses behind their sources.
    """
    rng = np.random.default_rng([seed, 2])
    z = np.linspace(0.02, 2, 100)
    near, far = np.linspace(0.3, 1.1, lenses), np.linspace(0.5, 1.7, sources)
    galaxies = stats.norm.pdf(z, near[:, None], rng.uniform(0.06, 0.12)) * (1 + near[:, None])
    shear = 0.1 * z * np.maximum(1 - z / far[:, None], 0)
    kernels = np.vstack([galaxies, shear])
    edges = np.unique(np.geomspace(20, 3000, bands + 1).round())
    ell, modes = (edges[1:] + edges[:-1] - 1) / 2, np.round(0.35 * np.diff(edges**2))
    k = ell[:, None] / (3000 * z / (1 + z / 4))
    power = k / (1 + (k / 0.02) ** 2) ** rng.uniform(1.1, 1.3) / (z * (1 + z)) ** 2
    signal = np.einsum("az,bz,lz->lab", kernels, kernels, power)
    noise = np.diag(signal[bands // 2].diagonal() * np.exp(rng.normal(0, 1, len(kernels))))
    total = signal + noise

    pairs = [(i, i) for i in range(lenses)]
    pairs += [
        (i, lenses + j) for i in range(lenses) for j in range(sources) if near[i] < far[j] + 0.1
    ]
    pairs += combinations_with_replacement(range(lenses, lenses + sources), 2)
    a, b = np.array(pairs).T
    draws = [stats.wishart.rvs(nu, c / nu, n, rng) for nu, c in zip(modes, total, strict=True)]
    mocks = (np.array(draws) - noise)[:, :, a, b].transpose(1, 2, 0).reshape(n, -1)
    knox = total[:, a][:, :, a] * total[:, b][:, :, b] + total[:, a][:, :, b] * total[:, b][:, :, a]
    truth = np.einsum("lij,lm->iljm", knox, np.diag(1 / modes)).reshape(mocks.shape[1], -1)
    names = np.array([f"g{i}" for i in range(lenses)] + [f"s{j}" for j in range(sources)])
    bins = AngularBins(np.tile(ell, len(a)), names[a].repeat(len(ell)), names[b].repeat(len(ell)))
    return mocks, bins, truth


def histograms(n, d=20, cut=1, draws=5000, seed=0):
    """Return normalised histograms of a Gaussian, less their last `cut` bins.

    With them come their bins, their covariance, and the derivatives by the centre and the width.
    """
    edges = np.linspace(-2.6, 2.6, d + cut + 1)

    def shares(centre, width):
        mass = np.diff(stats.norm.cdf(edges, centre, width))
        return mass / mass.sum()

    mean = shares(0, 1)
    mocks = np.random.default_rng([seed, 3]).multinomial(draws, mean, n) / draws
    truth = (np.diag(mean) - np.outer(mean, mean)) / draws
    steps = [shares(0.01, 1) - shares(-0.01, 1), shares(0, 1.01) - shares(0, 0.99)]
    bins = Bins((edges[:d] + edges[1 : d + 1]) / 2)
    return mocks[:, :d], bins, truth[:d, :d], np.array(steps)[:, :d] / 0.02
