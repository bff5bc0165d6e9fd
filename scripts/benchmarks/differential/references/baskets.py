"""Baskets and spreads. Along a direction in which the basket rises the payoff has a formula (Choi 2018).

Up to two other factors are integrated by the trapezoid rule, and more by scrambled Sobol points.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls
from scipy.special import ndtr, ndtri
from scipy.stats import qmc

from benchmarks.differential.references import greeks
from benchmarks.differential.references.greeks import QUANTITIES, Bumps, Reference, SpotGreeks
from benchmarks.differential.references.grids import nodes_between, normal_density
from benchmarks.differential.references.trade import Trade

_SCRAMBLES = 8
_FAR = 30.0  # standard deviations


class _Factors(NamedTuple):
    first: np.ndarray  # (d,): the log spots' loadings, with the signs of the weights
    rest: np.ndarray  # (d, factors), the strongest first
    margin: float  # the least cosine between an asset and the first factor


def basket(trade: Trade) -> Reference:
    factors = _factors(trade)
    if factors.rest.shape[1] <= 2:
        return greeks.by_identities(
            lambda _, fine: _integral(trade, factors, *_lattice(factors, fine)), trade
        )
    runs = []
    for seed in range(_SCRAMBLES):
        normals = ndtri(qmc.Sobol(factors.rest.shape[1], rng=seed, bits=52).random_base2(17))
        chances = np.full(len(normals), 1 / len(normals))
        runs.append(greeks.european_greeks(trade, _integral(trade, factors, normals, chances)))
    samples = {name: np.array([run[name] for run in runs]) for name in QUANTITIES}
    floors = greeks.rounding(trade, samples["price"].mean(), Bumps.of(trade, 1))
    # For eight samples, 4.5 standard errors are as sure as three of a normal law.
    errors = {
        name: 4.5 * samples[name].std(0, ddof=1) / _SCRAMBLES**0.5 + floors[name] for name in QUANTITIES
    }
    return Reference({name: samples[name].mean(0) for name in QUANTITIES}, errors)


def _forwards(trade: Trade) -> np.ndarray:
    """(d,): times their weights."""
    return trade.weights * trade.spot * np.exp(trade.carry * trade.maturity)


def _factors(trade: Trade) -> _Factors:
    eigenvalues, vectors = np.linalg.eigh(trade.corr)
    kept = eigenvalues > 1e-12
    root = vectors[:, kept] * np.sqrt(eigenvalues[kept])
    loadings = root * (trade.vol * np.sqrt(trade.maturity))[:, None]
    forwards = _forwards(trade)
    rising = root * np.sign(forwards)[:, None]

    # The point of the assets' convex hull that is nearest to 0 has the widest margin.
    mix, _ = nnls(np.vstack([rising.T, np.ones(len(rising))]), np.append(np.zeros(kept.sum()), 1))
    safest = _unit(mix @ rising)
    steepest = _unit(forwards @ loadings)
    blends = (_unit(share * safest + (1 - share) * steepest) for share in np.linspace(0, 1, 21))
    direction = next(blend for blend in blends if (rising @ blend).min() >= (rising @ safest).min() / 2)

    first = loadings @ direction
    rest = loadings - np.outer(first, direction)
    axes = np.linalg.svd(rest * np.abs(forwards)[:, None])[2][: kept.sum() - 1]
    return _Factors(first, rest @ axes.T, (rising @ direction).min())


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / np.linalg.norm(vector)


def _lattice(factors: _Factors, fine: bool) -> tuple[np.ndarray, np.ndarray]:
    """Normals (nodes, factors) and their chances."""
    normals, chances = np.zeros((1, 0)), np.ones(1)
    for loadings in factors.rest.T:
        spacing = min(factors.margin, 1 / np.abs(loadings).max()) / (3 if fine else 2.2)
        nodes = nodes_between(min(0, *loadings) - 8, max(0, *loadings) + 8, spacing)
        normals = np.column_stack([np.repeat(normals, len(nodes), 0), np.tile(nodes, len(normals))])
        chances = np.outer(chances, spacing * normal_density(nodes)).ravel()
    return normals, chances


def _integral(trade: Trade, factors: _Factors, normals: np.ndarray, chances: np.ndarray) -> SpotGreeks:
    """The put is integrated, as it is the bounded side of a plain basket. Parity gives the call."""
    strike, forwards, first = trade.terms["strike"], _forwards(trade), factors.first
    given_rest = forwards * np.exp(normals @ factors.rest.T - (factors.rest**2).sum(1) / 2)
    medians = given_rest * np.exp(-(first**2) / 2)
    root = _crossing(medians, first, strike)
    cash_delta = -chances @ (given_rest * ndtr(root[:, None] - first))
    price = strike * chances @ ndtr(root) + cash_delta.sum()
    if trade.sign == 1:
        price += forwards.sum() - strike
        cash_delta += forwards
    at_root = medians * np.exp(root[:, None] * first)
    cash_gamma = (at_root.T * (chances * normal_density(root) / (at_root @ first))) @ at_root
    discount = np.exp(-trade.rate * trade.maturity)
    return SpotGreeks(
        discount * price,
        discount * cash_delta / trade.spot,
        discount * cash_gamma / np.outer(trade.spot, trade.spot),
    )


def _crossing(amounts: np.ndarray, loadings: np.ndarray, strike: float) -> np.ndarray:
    """The z at which sum(amounts exp(loadings z)) = strike, by Newton's method within a bracket."""
    is_long = (loadings > 0).astype(float)

    def log_ratio(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of the long side to the short, which is nearly linear; and its slope."""
        terms = np.abs(amounts) * np.exp(z[:, None] * loadings)
        long = terms @ is_long + max(-strike, 0)
        short = terms @ (1 - is_long) + max(strike, 0)
        slope = terms @ (is_long * loadings) / long - terms @ ((1 - is_long) * loadings) / short
        return np.log(long / short), slope

    far = np.full(len(amounts), _FAR)
    low = np.where(log_ratio(far)[0] < 0, far, -far)
    high = np.where(log_ratio(-far)[0] > 0, -far, far)
    z = (low + high) / 2
    for _ in range(100):
        excess, slope = log_ratio(z)
        done = (np.abs(excess) < 1e-15 * (4 + np.abs(z * loadings.max()))) | (high - low < 1e-12)
        if done.all():
            return z
        low = np.where(excess < 0, z, low)
        high = np.where(excess > 0, z, high)
        newton = z - excess / slope
        z = np.where(done, z, np.where((low < newton) & (newton < high), newton, (low + high) / 2))
    raise ArithmeticError("The basket's crossing of its strike was not found.")
