"""Asians that average continuously, under GBM with or without curves.

Of a life of elapsed + T, the share T / (elapsed + T) of the average is still to come.

A geometric average is lognormal (Kemna and Vorst, 1990). An arithmetic one is what a portfolio of cash and q(t) shares
ends with, where q(t) F(T) is the forward value of the part of the average after t. In units of the share, its value z
is a martingale, so u(t, z) = E max(z(T), 0) solves a PDE in one variable (Vecer, 2001):

    u_t + vol(t)^2 (q(t) - z)^2 u_zz / 2 = 0
"""

from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from pricing_nn import progress
from pricing_nn.calculus import PriceFunction
from pricing_nn.contracts import Contract
from pricing_nn.contracts.asian import ASIANS
from pricing_nn.contracts.path import log
from pricing_nn.engines.closed_form import PathFormula
from pricing_nn.engines.formulas import signed_black
from pricing_nn.engines.one_factor.mesh import Floats, as_array
from pricing_nn.engines.one_factor.reduced import ReducedPDE, Solver, near, step_ends, within_pieces
from pricing_nn.engines.one_factor.stepping import STAGE, step_back
from pricing_nn.markets import GBM, CurveGBM, Market
from pricing_nn.normal import unit_quadrature
from pricing_nn.problem import Trades

_NODES = 12  # that each level adds on each side of the kink
_STEPS = 3  # likewise in time, between two points of the curves
_REACH = 8.0  # standard deviations to the edges


def _averages_continuously(contract: Contract, market: Market, average: str) -> bool:
    """By exact type, since a subclass may pay something else."""
    payoff: Any = contract.payoff
    is_lognormal = isinstance(market, GBM | CurveGBM) and market.scales_with_spot
    is_continuous = type(payoff) in ASIANS and payoff.monitoring == "continuous"
    return is_lognormal and is_continuous and payoff.average == average


def _over_the_life(trades: Trades) -> tuple[Tensor, Tensor]:
    """(n, k) each: quadrature nodes as fractions of the maturity, and their weights. No piece spans a curve's point."""
    nodes, weights = unit_quadrature(24, trades.spot)
    fractions, lengths = within_pieces(trades, nodes)
    return fractions.flatten(1), (lengths * weights).flatten(1)


def _shares(trades: Trades, passed: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """(n,) each: the shares of the average that are the running average, today's spot, and still to come.

    For theta, the years `passed` have come off the maturity, and were spent at today's spot.
    """
    payoff: Any = trades.payoff
    life = payoff.elapsed + passed + trades.maturity
    has_life = life > 0
    life = life.where(has_life, 1.0)
    return payoff.elapsed / life, passed / life, (trades.maturity / life).where(has_life, 1.0)


def _running_average(trades: Trades) -> Tensor:
    """(n,). A new trade has none, and then it has no weight."""
    payoff: Any = trades.payoff
    return trades.rows(1.0 if payoff.running_average is None else payoff.running_average)


def continuous_geometric_asian(trades: Trades) -> Tensor:
    """Present values (n,). With v(t) the log spot's variance, that of its integral is 2 x the integral of (T - t) v(t)."""
    payoff: Any = trades.payoff
    market, spot = trades.lognormal, trades.spot[:, 0]
    before, today, to_come = _shares(trades, trades.maturity.detach() - trades.maturity)
    fractions, weights = _over_the_life(trades)
    times = trades.maturity[:, None] * fractions
    variances = market.variances(times)[:, 0]
    variance = 2 * to_come.square() * (weights * (1 - fractions) * variances).sum(1)
    drift = to_come * (weights * market.log_drift(times)[:, 0]).sum(1)
    known = before * log(_running_average(trades)) + (today + to_come) * log(spot)
    average = (known + drift + variance / 2).exp()
    if hasattr(payoff, "strike"):
        return trades.discount() * signed_black(payoff.sign, average, payoff.strike, variance)
    covariance = to_come * (weights * variances).sum(1)
    ratio_variance = market.variances(trades.maturity[:, None])[:, 0, 0] + variance - 2 * covariance
    return trades.discount() * signed_black(payoff.sign, trades.forward()[:, 0], average, ratio_variance)


class ContinuousGeometricAsian(PathFormula):
    def serves(self, contract: Contract, market: Market) -> bool:
        return _averages_continuously(contract, market, "geometric")

    def covers(self, trades: Trades) -> Tensor:
        return self.everywhere(trades, True)

    def _formula(self, trades: Trades) -> PriceFunction:
        return continuous_geometric_asian


class _Portfolio(NamedTuple):
    """It ends with what the option pays on exercise, which may be negative. It is worth cash + shares x spot."""

    cash: Floats  # (n,)
    shares: Floats  # (n,)
    delivery: Floats  # (n,): the value today of a share at maturity, over the spot
    holdings: Floats  # (n, steps): q, in the middle of each step
    variances: Floats  # (n, steps): of the log spot over each


def _portfolio(trades: Trades, n_steps: int, passed: Tensor) -> _Portfolio:
    payoff: Any = trades.payoff
    market, maturity = trades.lognormal, trades.rows(trades.maturity)[:, None]
    before, today, to_come = _shares(trades, passed)
    growth_to_end = market.log_mean_growth(maturity)[:, 0]

    def relative_forwards(fractions: Tensor) -> Tensor:
        return (market.log_mean_growth(maturity * fractions)[:, 0] - growth_to_end).exp()

    fractions, weights = _over_the_life(trades)
    whole = to_come * (weights * relative_forwards(fractions)).sum(1)
    ends = step_ends(trades, n_steps)
    parts = ends.diff() * relative_forwards((ends[:, 1:] + ends[:, :-1]) / 2)
    holdings = whole[:, None] * (1 - (parts.cumsum(1) - parts / 2) / parts.sum(1, keepdim=True))

    # An average strike's portfolio is one share less the average.
    has_strike = hasattr(payoff, "strike")
    sign = payoff.sign if has_strike else -payoff.sign
    given_shares = 0.0 if has_strike else 1.0
    delivery = trades.discount() * growth_to_end[:, 0].exp()
    cash = trades.discount() * (before * _running_average(trades) - getattr(payoff, "strike", 0.0))
    shares = delivery * (whole - given_shares) + trades.discount() * today
    variances = market.variances(maturity * ends)[:, 0].diff()
    found = (sign * cash, sign * shares, delivery, sign * (holdings - given_shares), variances)
    return _Portfolio(*(as_array(part.expand(len(trades), *part.shape[1:])) for part in found))


def _nodes(portfolio: _Portfolio, level: int) -> Floats:
    """(n, i): values of z, which crowd at the kink. Far from it, z moves in proportion to itself."""
    width = np.sqrt(portfolio.variances.sum(1)).clip(1e-9)
    largest_holding = np.abs(portfolio.holdings).max(1).clip(1e-12)
    scale = 0.3 * largest_holding * width / (1 + width**2)
    edge = largest_holding * np.expm1(np.minimum(_REACH * width, 25.0))
    even = np.linspace(-1, 1, 2 * _NODES * level + 1)
    return scale[:, None] * np.sinh(np.arcsinh(edge / scale)[:, None] * even)


def _march(portfolio: _Portfolio, nodes: Floats) -> Floats:
    """u (n, i) today. The edges keep their payoff."""
    down, up = np.diff(nodes)[:, :-1], np.diff(nodes)[:, 1:]
    values = nodes.clip(0)
    bands = np.zeros((3, *nodes.shape))
    for holding, variance in zip(portfolio.holdings.T[::-1], portfolio.variances.T[::-1]):
        noise = STAGE * variance[:, None] * (holding[:, None] - nodes[:, 1:-1]) ** 2 / (down + up)
        bands[0, :, 1:-1] = -noise / down
        bands[2, :, 1:-1] = -noise / up
        bands[1] = 1 - bands[0] - bands[2]
        values = step_back(bands, values)
    progress.tick()
    return values


def _read(portfolio: _Portfolio, nodes: Floats, spot: Floats) -> Floats:
    """(3, n): the price, delta and gamma. Past an edge, exercise is certain or impossible."""
    worth = portfolio.cash + portfolio.shares * spot
    found = np.stack([worth, portfolio.shares, np.zeros_like(spot)]) * (worth > 0)
    values = _march(portfolio, nodes)
    units = portfolio.delivery * spot
    is_open = (units * nodes[:, 0] < worth) & (worth < units * nodes[:, -1]) & portfolio.variances.any(1)
    for row in np.flatnonzero(is_open):
        z = worth[row] / units[row]
        u = near(nodes[row], values[row], z)
        cash_part = portfolio.cash[row] / units[row]  # of z: it falls as 1 / spot
        found[0, row] = units[row] * u(z)
        found[1, row] = portfolio.delivery[row] * (u(z) - cash_part * u(z, 1))
        found[2, row] = portfolio.delivery[row] * cash_part**2 * u(z, 2) / spot[row]
    return found


class ContinuousArithmeticAsian(ReducedPDE):
    def serves(self, contract: Contract, market: Market) -> bool:
        return _averages_continuously(contract, market, "arithmetic")

    def solver(self, trades: Trades, level: int) -> Solver:
        nodes = _nodes(_portfolio(trades, 16, trades.rows(0.0)), level)

        def solve(moved: Trades, passed: Tensor) -> Floats:
            return _read(_portfolio(moved, _STEPS * level, passed), nodes, as_array(moved.spot[:, 0]))

        return solve
