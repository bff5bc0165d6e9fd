"""Tables of vols from surfaces that are known everywhere. Each truth takes k and t, both (n,)."""

from functools import partial

import numpy as np
from scipy.special import roots_legendre

from benchmarks.surfaces import repricing
from benchmarks.surfaces.forms import Table, ssvi_slice


def ssvi(k, t):
    theta = 0.0484 * t + (0.0256 - 0.0484) * -np.expm1(-t)
    return np.sqrt(ssvi_slice(k, theta, (theta / (1 + theta)) ** 0.6, -0.7) / t)


def heston(k, t, variance, reversion, mean_variance, vol_of_vol, corr):
    """Lewis's integral."""
    nodes, weights = roots_legendre(1500)
    reach = 150 / np.sqrt(variance * t)[:, None]
    u = reach * ((nodes + 1) / 2) ** 3
    b = reversion - corr * vol_of_vol * (1j * u + 0.5)
    d = np.sqrt(b**2 + vol_of_vol**2 * (u**2 + 0.25))
    decay = np.exp(-d * t[:, None])
    ratio = (b + d - (b - d) * decay) / (2 * d)
    exponent = reversion * mean_variance * ((b - d) * t[:, None] - 2 * np.log(ratio)) / vol_of_vol**2
    exponent -= variance * (u**2 + 0.25) * (1 - decay) / (2 * d * ratio)
    integrand = np.exp(exponent - 1j * k[:, None] * u).real / (u**2 + 0.25)
    integral = (integrand * reach) @ (1.5 * weights * ((nodes + 1) / 2) ** 2)
    return repricing.implied_vols(k, t, np.minimum(1, np.exp(k)) - np.exp(k / 2) * integral / np.pi)


def event(k, t, factors, chances):
    """A vol of 35%, and one jump before the first expiry."""
    factors = np.array(factors) / np.dot(factors, chances)
    intrinsic = (np.where(k < 0, -1, 1)[:, None] * (factors - np.exp(k)[:, None])).clip(min=0)
    prices = factors * repricing.otm_prices(k[:, None] - np.log(factors), 0.35 * np.sqrt(t)[:, None])
    return repricing.implied_vols(k, t, (prices + intrinsic) @ chances)


def sampled(truth, times, k, by_root_time=True):
    t, k = (x.ravel() for x in np.meshgrid(times, k, indexing="ij"))
    k = k * np.sqrt(t) if by_root_time else k
    return truth, Table(t, k, truth(k, t).round(6))


def made_up():
    tenors = [1 / 365, 1 / 52, 1 / 12, 0.25, 0.5, 1, 2, 3, 5, 10, 30]
    weeks = np.array([3, 10, 17, 31, 91, 182, 365]) / 365
    wide = np.log([0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 1, 1.05, 1.1, 1.2, 1.5, 2])
    mild = partial(heston, variance=0.0316, reversion=2.88, mean_variance=0.049, vol_of_vol=1.24, corr=-0.75)
    wild = partial(heston, variance=0.04, reversion=0.5, mean_variance=0.04, vol_of_vol=1.0, corr=-0.9)
    two_ways = partial(event, factors=[0.92, 1.05], chances=[0.37, 0.63])
    three_ways = partial(event, factors=[0.88, 1.0, 1.1], chances=[0.3, 0.35, 0.35])
    _, dense = sampled(ssvi, np.geomspace(1 / 365, 30, 50), np.linspace(-0.8, 0.4, 140))
    spread = 0.002 + 0.01 * abs(dense.k) / np.sqrt(dense.maturity)
    noise = spread * np.random.default_rng(0).uniform(-0.4, 0.4, len(spread))
    return {
        "SSVI, 3 strikes": sampled(ssvi, tenors[3:7], np.log([0.9, 1, 1.1]), by_root_time=False),
        "SSVI, 7 strikes": sampled(ssvi, tenors[2:9], np.log(np.linspace(0.7, 1.3, 7)), by_root_time=False),
        "SSVI, 50% to 200%, a day to 30 years": sampled(ssvi, tenors, wide, by_root_time=False),
        "SSVI, with noise in its spreads": (ssvi, dense._replace(vol=dense.vol + noise, spread=spread)),
        "Heston as fitted to SPX": sampled(mild, tenors[1:], np.linspace(-0.5, 0.2, 9)),
        "Heston, vol of vol 1 and correlation -0.9": sampled(wild, tenors[1:], np.linspace(-0.5, 0.2, 9)),
        "earnings, two outcomes": sampled(two_ways, weeks, np.linspace(-1, 1, 15)),
        "earnings, three outcomes": sampled(three_ways, weeks, np.linspace(-1, 1, 15)),
    }
