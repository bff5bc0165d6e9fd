"""The domain of a market whose pricers reach only so many standard deviations from the strike.

A standard deviation is the typical volatility x sqrt(maturity), and a distance is log(forward / strike). Where there
is no variance the price is the payoff's, at any distance.
"""

import torch
from torch import Tensor

from pricing_nn.problem.problem import Problem
from pricing_nn.problem.trades import Trades


def deviation(trades: Trades) -> Tensor:
    """(n,): the size of one."""
    return trades.typical_vol()[:, 0] * trades.maturity.sqrt()


def deviations(trades: Trades) -> Tensor:
    """(n,): how many lie between the forward and the strike."""
    size = deviation(trades)
    return torch.where(size > 0, (trades.forward()[:, 0] / trades.values()["strike"]).log() / size, 0.0)


def spot_at(trades: Trades, distance: Tensor | float) -> Tensor:
    """(n,): the spot whose forward is `distance` standard deviations above the strike."""
    growth = trades.market.forward(torch.ones_like(trades.spot), trades.maturity)[:, 0]
    return trades.values()["strike"] / growth * (distance * deviation(trades)).exp()


def spots_within_reach(problem: Problem, trades: Trades) -> Tensor:
    """(n,): each spot's place in its range, as a place in the logs of the part that is within reach, or NaN if none is."""
    span, most = problem.spot, problem.market.most_deviations
    spot = trades.spot[:, 0]
    low = spot_at(trades, -most).clamp(min=span.low)
    high = spot_at(trades, most).clamp(max=span.high)
    moved = low * (high / low) ** ((spot - span.low) / (span.high - span.low))
    return torch.where(deviation(trades) > 0, torch.where(low <= high, moved, torch.nan), spot)
