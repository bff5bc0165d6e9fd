"""Closed forms for cliquets and variance swaps, where the periods' log returns are independent and normal."""

from functools import partial
from typing import ClassVar

import torch
from torch import Tensor

from pricing_nn.calculus import PriceFunction, autograd_greeks
from pricing_nn.contracts import PATH_DEPENDENT, Contract, Grid
from pricing_nn.contracts.path import log
from pricing_nn.contracts.periodic import Cliquet, VarianceSwap
from pricing_nn.engines.engine import Effort, Engine, greek_rounding, rounding
from pricing_nn.engines.formulas import black
from pricing_nn.markets import GBM, CurveGBM, Market
from pricing_nn.problem import Trades
from pricing_nn.values import GREEKS, Estimate

_CANCELLATION = 100  # the formulas add up many terms


def _log_returns(trades: Trades, payoff: Cliquet | VarianceSwap, grid: Grid) -> tuple[Tensor, Tensor, Tensor]:
    """(n, dates) each: the mean and the variance of the log return up to each date, and 1 if it counts."""
    columns = grid.columns(payoff.schedules(grid.maturity)[payoff.schedule])
    times = trades.times(grid)[:, [0, *columns]]
    market, spot = trades.lognormal, trades.spot[:, 0]
    is_first = (torch.arange(len(columns), device=spot.device) == 0).to(spot)
    has_begun = payoff.last_fixing > 0
    so_far = has_begun * log(spot / payoff.last_fixing.where(has_begun, 1.0))
    mean = market.log_drift(times)[:, 0].diff() + is_first * so_far[:, None]
    first_is_the_start = ~(has_begun | payoff.starts_today)
    counts = 1 - is_first * first_is_the_start[:, None]
    return mean, market.variances(times)[:, 0].diff(), counts


def cliquet(trades: Trades, grid: Grid) -> Tensor:
    """With no global limits. A return between limits is the return, plus a put at the floor, less a call at the cap."""
    payoff = trades.payoff
    assert isinstance(payoff, Cliquet)
    mean, variance, counts = _log_returns(trades, payoff, grid)
    growth = (mean + variance / 2).exp()
    floor, cap = payoff.local_floor, payoff.local_cap
    returns = growth - 1
    if floor is not None:
        floor = floor if cap is None else floor.minimum(cap)
        returns = returns + black(1 + floor[:, None], growth, variance)
    if cap is not None:
        returns = returns - black(growth, 1 + cap[:, None], variance)
    return trades.discount() * (payoff.past_returns + (counts * returns).sum(1))


def variance_swap(trades: Trades, grid: Grid) -> Tensor:
    """The mean of a squared return is its variance plus its squared mean."""
    payoff = trades.payoff
    assert isinstance(payoff, VarianceSwap)
    mean, variance, counts = _log_returns(trades, payoff, grid)
    squares = payoff.past_squares + (counts * (variance + mean.square())).sum(1)
    return trades.discount() * payoff.payment(squares, payoff.past_count + counts.sum(1))


class DatedFormula(Engine):
    """A formula on the contract's own dates, under GBM with curves or a quanto, but no cash dividends."""

    name = "closed_form"
    handles = frozenset([PATH_DEPENDENT])
    markets: ClassVar[tuple[type[Market], ...]] = (GBM, CurveGBM)

    def serves(self, contract: Contract, market: Market) -> bool:
        return super().serves(contract, market) and market.scales_with_spot

    def formula(self, trades: Trades) -> PriceFunction:
        raise NotImplementedError

    def price(self, trades: Trades, effort: Effort) -> Estimate:
        price = self.formula(trades)(trades)
        return Estimate(price, _CANCELLATION * rounding(trades, price))

    def _greeks(self, trades: Trades, effort: Effort) -> dict[str, Estimate]:
        greeks = autograd_greeks(self.formula(trades), trades, trades.greek_inputs().values())
        return {
            name: Estimate(greeks[name], _CANCELLATION * greek_rounding(name, greeks[name], trades))
            for name in GREEKS
        }


class ReturnsFormula(DatedFormula):
    def serves(self, contract: Contract, market: Market) -> bool:
        """By exact type, since a subclass may pay something else."""
        payoff = contract.payoff
        is_a_sum = type(payoff) is Cliquet and payoff.global_floor is None and payoff.global_cap is None
        return (is_a_sum or type(payoff) is VarianceSwap) and super().serves(contract, market)

    def covers(self, trades: Trades) -> Tensor:
        return trades.spot[:, 0] > 0

    def formula(self, trades: Trades) -> PriceFunction:
        return partial(cliquet if type(trades.payoff) is Cliquet else variance_swap, grid=trades.grid())
