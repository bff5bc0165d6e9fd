"""Closed forms for path-dependent payoffs. Each maps trades to present values (n,)."""

from typing import Any

import torch
from torch import Tensor

from pricing_nn.contracts import Grid
from pricing_nn.contracts.path import log
from pricing_nn.engines.formulas import black, distance
from pricing_nn.normal import cdf
from pricing_nn.problem import Trades


def geometric_asian(grid: Grid, trades: Trades) -> Tensor:
    """A geometric average is lognormal, and so is its ratio to the last spot."""
    payoff: Any = trades.payoff
    spot, vol, maturity = trades.spot[:, 0], trades.market.vol[:, 0], trades.maturity
    marks, steps = grid.marks(payoff.fixings, spot), grid.times(spot).diff()
    still_open = 1 - (marks.cumsum(0) / marks.sum())[:-1]  # the share of the average that each step moves
    variance = vol.square() * maturity * (still_open.square() @ steps)
    drift = (trades.market.growth()[:, 0] - vol.square() / 2) * maturity * (still_open @ steps)
    legs: Any = (spot * (drift + variance / 2).exp(), getattr(payoff, "strike", None))
    if legs[1] is None:
        legs, variance = (
            (trades.forward()[:, 0], legs[0]),
            vol.square() * maturity * ((1 - still_open).square() @ steps),
        )
    received, given = legs[:: payoff.sign]
    return trades.discount() * black(received, given, variance)


def _exponents(trades: Trades) -> tuple[Tensor, Tensor, Tensor]:
    """log(barrier / spot), the drift of the log spot over its variance, and the square of its discounted twin."""
    variance = trades.market.vol[:, 0].square()
    drift = trades.market.growth()[:, 0] / variance - 0.5
    gap = log(trades.values()["barrier"]) - log(trades.spot[:, 0])
    return gap, drift, drift.square() + 2 * trades.market.rate / variance


def barrier_is_regular(trades: Trades) -> Tensor:
    """(n,): whether the formula's powers are real and cannot overflow."""
    gap, drift, square = _exponents(trades)
    real = (square > 1e-6) | (trades.values()["rebate"] == 0)
    return real & (gap.abs() * (1 + drift.abs() + square.abs().sqrt()) < 100) & (trades.maturity > 0)


def continuous_barrier(trades: Trades) -> Tensor:
    """Reiner and Rubinstein's formulas, written as the method of images."""
    payoff: Any = trades.payoff
    side, sign, strike, barrier = payoff.side, payoff.sign, payoff.strike, payoff.barrier
    forward, variance = trades.forward()[:, 0], trades.market.vol[:, 0].square() * trades.maturity
    gap, drift, square = _exponents(trades)
    breached = side * gap >= 0

    def beyond(forward: Tensor, level: Tensor) -> Tensor:
        """The chance of ending on the living side of `level`, and the mean of S - K there."""
        chance = cdf(side * distance(forward, level, variance, -0.5))
        return torch.stack(
            [chance, forward * cdf(side * distance(forward, level, variance, 0.5)) - strike * chance]
        )

    def ends_alive(forward: Tensor) -> Tensor:
        whole, far = beyond(forward, barrier), beyond(forward, side * (side * strike).maximum(side * barrier))
        return torch.stack([whole[0], sign * (far[1] if sign == side else whole[1] - far[1])])

    images = ends_alive(forward) - (2 * drift * gap).exp() * ends_alive(forward * (2 * gap).exp())
    survival, knock_out = torch.where(breached, 0, images)
    if not payoff.knocks_out:
        received, given = (forward, strike)[::sign]
        return trades.discount() * (black(received, given, variance) - knock_out + payoff.rebate * survival)
    root, width = square.clamp(min=1e-6).sqrt(), variance.sqrt()
    hit = sum(
        ((drift + k * root) * gap).exp() * cdf(side * (gap / width + k * root * width)) for k in (1, -1)
    )
    return trades.discount() * knock_out + payoff.rebate * torch.where(breached, 1, hit)
