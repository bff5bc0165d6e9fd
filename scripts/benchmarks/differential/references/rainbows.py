"""Calls and puts on the best or the worst of several assets."""

from functools import cache
from itertools import combinations

import numpy as np
from mpmath import exp, log, mp, mpf, ncdf, npdf, sqrt
from mpmath.calculus.quadrature import GaussLegendre
from scipy.special import log_ndtr

from benchmarks.differential.references.greeks import Reference, SpotGreeks, by_identities
from benchmarks.differential.references.grids import gauss_panels, nodes_between, normal_density
from benchmarks.differential.references.trade import Trade


def small_rainbow(trade: Trade) -> Reference:
    """Two or three assets with any correlations, in 30 digits."""
    with mp.workdps(30):
        return by_identities(_johnson, trade.exact(), precision=1e-27)


def one_factor_rainbow(trade: Trade) -> Reference:
    """Any number of assets, if each correlation is the product of two loadings."""
    return by_identities(_given_factor, trade)


def _ranking(trade: Trade) -> int:
    return 1 if trade.payoff.startswith("max") else -1


def _johnson(trade: Trade, fine: bool) -> SpotGreeks:
    """Johnson (1987): an asset's delta is the chance, under its own measure, that it is the one paid."""
    d, ranking, sign = len(trade.spot), _ranking(trade), trade.sign
    degree = (6 if d == 2 else 5) + fine
    strike = trade.terms["strike"]
    covariance = trade.covariance * trade.maturity
    means = np.array([log(spot / strike) for spot in trade.spot]) + trade.drift * trade.maturity
    delta, gamma = [], []
    for i in range(d):
        # Linear forms of the log spots that are all positive if asset i is the extreme and is in the money.
        forms = ranking * (np.eye(d, dtype=int)[i] - np.eye(d, dtype=int))
        forms[i, i] = sign
        form_means = forms @ (means + covariance[i])
        form_covariance = forms @ covariance @ forms.T
        size = sign * exp(-trade.dividend[i] * trade.maturity)
        slopes = [_orthant_slope(form_means, form_covariance, k, degree) for k in range(d)]
        delta.append(size * _orthant(form_means, form_covariance, degree))
        gamma.append(np.array(slopes) @ forms / trade.spot * size)
    none_past_strike = _orthant(-ranking * means, covariance, degree)
    in_the_money = 1 - none_past_strike if sign == ranking else none_past_strike
    price = trade.spot @ delta - sign * strike * exp(-trade.rate * trade.maturity) * in_the_money
    return SpotGreeks(price, np.array(delta), np.array(gamma))


@cache
def _path_nodes(degree: int) -> list[tuple[mpf, mpf]]:
    """3 x 2^(degree - 1) nodes on (0, 1), crowded towards 1, near which a covariance may be singular."""
    nodes = GaussLegendre(mp).get_nodes(0, 1, degree, mp.prec)
    return [(1 - node**4, 4 * node**3 * weight) for node, weight in nodes]


def _orthant(means: np.ndarray, covariance: np.ndarray, degree: int) -> mpf:
    """The chance that up to three normals are all positive.

    Plackett (1954): its derivative in a correlation is that pair's density at 0, times the chance for the rest.
    This is integrated as the correlations grow from 0.
    """
    deviations = np.array([sqrt(variance) for variance in covariance.diagonal()])
    limits = means / deviations
    corr = covariance / np.outer(deviations, deviations)
    chance = mp.fprod(map(ncdf, limits))
    for i, j in combinations(range(len(means)), 2):
        for share, weight in _path_nodes(degree):
            rho = share * corr[i, j]
            determinant = 1 - rho**2
            score_i = (limits[i] - rho * limits[j]) / determinant
            score_j = (limits[j] - rho * limits[i]) / determinant
            density = exp(-(score_i * limits[i] + score_j * limits[j]) / 2) / (2 * mp.pi * sqrt(determinant))
            if len(means) == 3:
                k = 3 - i - j
                with_i, with_j = share * corr[k, i], share * corr[k, j]
                explained = (with_i**2 + with_j**2 - 2 * rho * with_i * with_j) / determinant
                density *= ncdf((limits[k] - with_i * score_i - with_j * score_j) / sqrt(1 - explained))
            chance += weight * corr[i, j] * density
    return chance


def _orthant_slope(means: np.ndarray, covariance: np.ndarray, k: int, degree: int) -> mpf:
    """The derivative of `_orthant` in mean k."""
    rest = np.arange(len(means)) != k
    betas = covariance[rest, k] / covariance[k, k]
    residual = covariance[np.ix_(rest, rest)] - np.outer(betas, covariance[k, rest])
    return npdf(0, means[k], sqrt(covariance[k, k])) * _orthant(
        means[rest] - betas * means[k], residual, degree
    )


def _loadings(corr: np.ndarray) -> np.ndarray:
    first = np.sqrt(corr[0, 1] * corr[0, 2] / corr[1, 2])
    loadings = np.append(first, corr[0, 1:] / first)
    if not np.allclose(np.triu(np.outer(loadings, loadings) - corr, 1), 0, atol=1e-14):
        raise ValueError("These correlations do not come from one factor.")
    return loadings


def _given_factor(trade: Trade, fine: bool) -> SpotGreeks:
    """Given the factor, the law G of the largest x = ranking x log(S / K) is a product.

    The price is K times the integral of exp(ranking x) (1 - G) over x > 0, or of exp(ranking x) G over x < 0.
    """
    ranking, strike, loadings = _ranking(trade), trade.terms["strike"], _loadings(trade.corr)
    deviations = trade.vol * np.sqrt(trade.maturity)
    own = deviations * np.sqrt(1 - loadings**2)
    means = ranking * (np.log(trade.spot / strike) + trade.drift * trade.maturity)
    reach = 8 + deviations.max()
    spacing = np.sqrt(1 - loadings**2).min() / (2.6 if fine else 2)
    side = trade.sign * ranking

    price, first, second = 0.0, np.zeros(len(own)), np.zeros((len(own), len(own)))
    for factor in nodes_between(-reach, reach, spacing):
        centres = means + deviations * loadings * factor
        edges = (centres + np.linspace(-1, 1, 11)[:, None] * own * (8 + own)).ravel()
        edges = np.append(edges, np.linspace(0, side * (side * edges).max(), 12))
        x, weights = gauss_panels(np.unique(edges[side * edges >= 0]), 10 if fine else 8)
        weights = weights * spacing * normal_density(factor) * np.exp(ranking * x)
        scores = (x[:, None] - centres) / own
        log_chances = log_ndtr(scores)
        log_law = log_chances.sum(1)
        price += weights @ (-np.expm1(log_law) if side == 1 else np.exp(log_law))
        # Each asset's density over its distribution function, which is 0 / 0 only where the law is 0.
        ratios = normal_density(scores) / np.maximum(np.exp(log_chances), 1e-300) / own
        weighted = ratios.T * (side * weights * np.exp(log_law))
        curvature = -weighted @ ratios
        np.fill_diagonal(curvature, (weighted * scores.T).sum(1) / own)
        first += ranking * weighted.sum(1)
        second += curvature
    size = strike * np.exp(-trade.rate * trade.maturity)
    return SpotGreeks.from_logs(trade.spot, size * price, size * first, size * second)
