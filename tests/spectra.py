"""Synthetic mocks of angular spectra and of histograms, for the tests and the benchmarks."""

from itertools import combinations_with_replacement

import numpy as np
from scipy import fft, ndimage, stats

from cobaya_shrinkage import AngularBins, Bins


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
