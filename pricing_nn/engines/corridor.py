"""The closed form for double barriers and touches that are watched continuously.

Distances are moves of the log spot, in its standard deviations until the horizon. With barriers at a < 0 < b,
w = b - a and a drift m, the density of the paths that survive is a sum of images (Kunitomo and Ikeda, 1992):

    p(y) = sum over k of g(y, 2 k w) - g(y, 2 b + 2 k w),    g(y, c) = exp(m c) pdf(y - c - m)

Likewise the law of the first hit of b is a signed sum of those of single barriers at b + 2 k w.
"""

from typing import Any

import torch
from torch import Tensor

from pricing_nn.contracts.corridor import DOUBLE_BARRIERS
from pricing_nn.contracts.path import log
from pricing_nn.engines.first_passage import paid_at_hit
from pricing_nn.engines.formulas import vanilla
from pricing_nn.normal import scaled_cdf
from pricing_nn.problem import Trades

_MOST_WIDTH = 3.0  # corridors: once the standard deviation is this large, under 1e-19 of the paths survive
_IMAGES = 15  # to each side; up to that width the next is below 1e-20
_OUT_OF_REACH = 12.0  # standard deviations


def _scaled_chance(exponent: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """exp(exponent) (cdf(high) - cdf(low)), from the tail that keeps its digits."""
    sign = torch.where(low + high > 0, -1.0, 1.0)
    return sign * (scaled_cdf(exponent, sign * high) - scaled_cdf(exponent, sign * low))


def _log_gaps(trades: Trades, log_drift: Tensor, is_hit: Tensor) -> tuple[Tensor, Tensor]:
    """(n,) each: log(barrier / spot), below and above. A barrier that the trade lacks is put out of reach."""
    payoff: Any = trades.payoff
    far = log_drift.abs() * trades.maturity + _OUT_OF_REACH * trades.gbm.vol[:, 0] * trades.maturity.sqrt()
    gaps = {1: -far.detach(), -1: far.detach()}
    for side, level in payoff.barriers().items():
        gaps[side] = torch.where(is_hit, gaps[side], log(level) - log(trades.spot[:, 0]))
    return gaps[1], gaps[-1]


def continuous_corridor(trades: Trades) -> Tensor:
    """Present values (n,), of the rows that `first_passage.barrier_is_regular` picks."""
    payoff: Any = trades.payoff
    spot, vol = trades.spot[:, 0], trades.gbm.vol[:, 0]
    is_hit = payoff.is_hit(spot) | (payoff.knocked_in > 0)
    log_drift = trades.gbm.growth()[:, 0] - vol.square() / 2
    below, above = _log_gaps(trades, log_drift, is_hit)

    # The images converge slowly in a narrow corridor, but there the trade is over long before its maturity.
    surely_over = (_MOST_WIDTH * (above - below) / vol).square().detach()
    can_survive = trades.maturity < surely_over
    horizon = torch.where(can_survive, trades.maturity, surely_over)
    width = vol * horizon.sqrt()
    drift = log_drift * horizon / width
    a = below / width
    b = above / width
    shifts = 2 * (b - a) * torch.arange(-_IMAGES, _IMAGES + 1).to(spot)[:, None]

    def surviving(low: Tensor, high: Tensor, power: int) -> Tensor:
        """The present value of (S_T / S)^power, paid on the paths that survive and end between low and high."""
        centres = torch.stack([shifts, 2 * b + shifts])
        exponent = drift * centres + power * width * (centres + drift + width / 2)
        mean = centres + drift + power * width
        direct, reflected = _scaled_chance(exponent, low - mean, high - mean)
        return torch.where(can_survive & ~is_hit, trades.discount() * (direct - reflected).sum(0), 0.0)

    if type(payoff) in DOUBLE_BARRIERS:
        strike = ((log(payoff.strike) - log(spot)) / width).maximum(a).minimum(b)
        ends = (strike, b) if payoff.sign == 1 else (a, strike)
        knock_out = payoff.sign * (spot * surviving(*ends, 1) - payoff.strike * surviving(*ends, 0))
    else:
        knock_out = payoff.option(spot) * surviving(a, b, 0)
    if not payoff.knocks_out:
        return vanilla(trades, payoff.sign, payoff.strike) - knock_out + payoff.rebate * surviving(a, b, 0)
    if not payoff.at_hit().any():
        return knock_out

    nearest = torch.stack([-a, b])[:, None]
    approach = torch.stack([-drift, drift])[:, None]
    images = nearest + shifts
    unit = images.sign() * paid_at_hit(nearest, approach, trades.market.rate * horizon, images.abs())
    return knock_out + payoff.at_hit() * torch.where(is_hit, 1.0, unit.sum((0, 1)))
