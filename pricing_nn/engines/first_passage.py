"""Closed forms for barriers and lookbacks that are watched continuously. Each maps trades to present values (n,)."""

from typing import Any

import torch
from torch import Tensor

from pricing_nn.contracts.path import log
from pricing_nn.engines.formulas import vanilla
from pricing_nn.normal import cdf, pdf, scaled_cdf, unit_quadrature
from pricing_nn.problem import Trades

LEAST_WIDTH = 1e-7  # vol x sqrt(maturity), below which a path is as good as certain
_SERIES_TERMS = 40
_SERIES_DECAYS = (-8.0, 0.01)  # for which those terms are exact to rounding, and the usual formula is not


def _width(trades: Trades) -> Tensor:
    return trades.gbm.vol[:, 0] * trades.maturity.sqrt()


def _drift_and_decay(trades: Trades) -> tuple[Tensor, Tensor]:
    """The log spot's drift over its variance, mu; and (mu^2 vol^2 / 2 + rate) maturity."""
    variance = trades.gbm.vol[:, 0].square()
    drift = trades.gbm.growth()[:, 0] / variance - 0.5
    return drift, (drift.square() * variance / 2 + trades.market.rate) * trades.maturity


def barrier_is_regular(trades: Trades) -> Tensor:
    """(n,): the rows that the formulas for one barrier or two serve."""
    payoff: Any = trades.payoff
    random = (_width(trades) > LEAST_WIDTH) & (trades.spot[:, 0] > 0)
    return random & ((_drift_and_decay(trades)[1] > _SERIES_DECAYS[0]) | (payoff.at_hit() == 0))


def continuous_barrier(trades: Trades) -> Tensor:
    """Reiner and Rubinstein (1991), as the method of images.

    A knock-out is U(S) - (B / S)^(2 mu) U(B^2 / S), where U pays only on the living side of the barrier B.
    """
    payoff: Any = trades.payoff
    side, sign, strike = payoff.side, payoff.sign, payoff.strike
    width, forward = _width(trades), trades.forward()[:, 0]
    gap = log(payoff.barrier) - log(trades.spot[:, 0])
    breached = (side * gap >= 0) | (payoff.knocked_in > 0)
    gap = torch.where(breached, 0.0, gap)

    def ends_alive(log_factor: Tensor, log_move: Tensor) -> Tensor:
        """(2, n): the chance of ending alive and the payoff's mean there, for a moved spot and times a factor."""

        def beyond(level: Tensor) -> tuple[Tensor, Tensor]:
            d2 = (log(forward) + log_move - log(level)) / width - width / 2
            chance = scaled_cdf(log_factor, side * d2)
            return chance, forward * scaled_cdf(log_factor + log_move, side * (d2 + width)) - strike * chance

        chance, past_barrier = beyond(payoff.barrier)
        _, past_both = beyond(side * (side * strike).maximum(side * payoff.barrier))
        return torch.stack([chance, sign * (past_both if sign == side else past_barrier - past_both)])

    drift, _ = _drift_and_decay(trades)
    images = ends_alive(0 * gap, 0 * gap) - ends_alive(2 * drift * gap, 2 * gap)
    survival, knock_out = trades.discount() * torch.where(breached, 0, images)
    if not payoff.knocks_out:
        return vanilla(trades, sign, strike) - knock_out + payoff.rebate * survival
    if not payoff.at_hit().any():
        return knock_out
    distance = gap.abs() / width
    unit = paid_at_hit(distance, -side * drift * width, trades.market.rate * trades.maturity, distance)
    return knock_out + payoff.at_hit() * torch.where(breached, 1, unit)


def paid_at_hit(gap: Tensor, approach: Tensor, interest: Tensor, distance: Tensor) -> Tensor:
    """The value of 1 paid when the log spot reaches a barrier `gap` away, if that is before maturity.

    `approach` is the drift towards it, and both are in standard deviations to maturity. `interest` is rate x maturity.
    `distance` is the gap, or for one of the barrier's images the greater distance to that.

    It is exp(approach gap) E[exp(-decay tau / T); tau < T], where tau is the time that a path with no drift
    takes over the distance, and the decay is approach^2 / 2 + interest. A negative rate can make the decay
    negative, and its root in the usual formula imaginary. There the exponential is summed as a series, whose
    moments m_k = E[(tau / T)^k; tau < T] obey (2k - 1) m_k = 2 u pdf(u) - u^2 m_(k-1) at the distance u.
    """
    decay = approach.square() / 2 + interest
    by_series = decay < _SERIES_DECAYS[1]

    root = (2 * torch.where(by_series, 1.0, decay)).sqrt()
    tilt = approach * gap
    # At a tiny volatility the root and the approach are huge and nearly equal.
    excess = torch.where(approach > 0, 2 * interest / (root + approach.abs()), root - approach)
    direct = scaled_cdf(-excess * gap - root * (distance - gap), root - distance)
    usual = direct + scaled_cdf(tilt + root * distance, -root - distance)

    u, decay = distance.clamp(max=30), torch.where(by_series, decay, 0.0)
    moment = total = 2 * cdf(-u)
    coefficient = torch.ones_like(decay)
    for k in range(1, _SERIES_TERMS if by_series.any() else 1):
        moment = (2 * u * pdf(u) - u * u * moment) / (2 * k - 1)
        coefficient = -coefficient * decay / k
        total = total + coefficient * moment
    series = torch.where(by_series & (distance < 30), tilt, -torch.inf).exp() * total
    return torch.where(by_series, series, usual)


def lookback_level(trades: Trades) -> tuple[Tensor, Tensor]:
    """(n,) each: the price that the path must pass to add to the payoff, and whether that is today's spot.

    A spot exactly on the strike or the record counts as short of it, which picks one side of the price's kink.
    """
    payoff: Any = trades.payoff
    side, spot = payoff.side, trades.spot[:, 0]
    fixed = [
        trades.rows(level) for level in (getattr(payoff, "strike", None), payoff.record) if level is not None
    ]
    if not fixed:
        return spot, torch.ones_like(spot, dtype=torch.bool)
    level = side * (side * torch.stack(fixed)).amax(0)
    is_spot = side * (spot - level) > 0
    return torch.where(is_spot, spot, level), is_spot


def continuous_lookback(trades: Trades) -> Tensor:
    """Conze and Viswanathan (1991): what is locked in, a vanilla struck at the level, and the overshoot."""
    payoff: Any = trades.payoff
    level, _ = lookback_level(trades)
    against = getattr(payoff, "strike", trades.forward()[:, 0])
    locked_in = payoff.side * (level - against)
    return vanilla(trades, payoff.side, level) + trades.discount() * (locked_in + _overshoot(trades, level))


def _overshoot(trades: Trades, level: Tensor) -> Tensor:
    """The mean of how much further past `level` the extreme lies than the last spot: side S s f(e) / (2 e).

    With s the width, e the carry in widths, k = log(level / S) / s and d = s / 2 - k,
    f(e) = exp(e s) cdf(side (d + e)) - exp(2 e k) cdf(side (d - e)).
    Where the rate is near the yield, f(e) / e is taken as the mean of f' from 0 to e.
    """
    payoff: Any = trades.payoff
    side, spot = payoff.side, trades.spot[:, 0]
    variance = trades.gbm.vol[:, 0].square() * trades.maturity
    random = (variance > LEAST_WIDTH**2) & (spot > 0) & (level > 0)
    s = torch.where(random, variance, 1.0).sqrt()
    k = (log(level) - log(spot)) / s
    d = s / 2 - k
    carry = trades.gbm.growth()[:, 0] * trades.maturity / s

    def terms(e: Tensor) -> tuple[Tensor, Tensor]:
        return scaled_cdf(e * s, side * (d + e)), scaled_cdf(2 * e * k, side * (d - e))

    small = carry.abs() * (1 + s) < 0.1
    e = torch.where(small, 1.0, carry)
    direct, reflected = terms(e)
    ratio = (direct - reflected) / e

    nodes, weights = unit_quadrature(8, spot)
    e = torch.where(small, carry, 0.0) * nodes[:, None]
    direct, reflected = terms(e)
    slope = s * direct - 2 * k * reflected + 2 * side * (e * s).exp() * pdf(d + e)
    return torch.where(random, side * spot * s * torch.where(small, weights @ slope, ratio) / 2, 0.0)
