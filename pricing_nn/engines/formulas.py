"""Closed forms for payoffs on lognormal amounts. Each maps trades to present values (n,)."""

from typing import Any

import torch
from torch import Tensor

from pricing_nn.contracts import Extreme, Grid, Jump, Linear
from pricing_nn.contracts.path import log
from pricing_nn.normal import bivariate_cdf, cdf, trivariate_cdf
from pricing_nn.problem import Trades

_CERTAIN = 40.0  # standard deviations at which the normal distribution is 0 or 1 in float64


def distance(own: Tensor, other: Tensor, variance: Tensor, shift: float, tie: Tensor | float = 1.0) -> Tensor:
    """(log(own / other) + shift x variance) / sqrt(variance), such as Black's d1 for a shift of 1/2.

    Where the order of the two is certain it is a large constant, so that every derivative is finite.
    `tie` is its sign when they are then equal.
    """
    open_ = (variance > 1e-200) & (own > 1e-100) & (other > 1e-100)
    a, b, v = (torch.where(open_, x, 1.0) for x in (own, other, variance))
    certain = _CERTAIN * torch.where(own == other, tie, (own - other).sign())
    return torch.where(open_, ((a / b).log() + shift * v) / v.sqrt(), certain).clamp(-_CERTAIN, _CERTAIN)


def black(received: Tensor, given: Tensor, variance: Tensor, tie: float = -1.0) -> Tensor:
    """E max(received - given, 0) for two forwards whose ratio is lognormal."""
    first, second = (distance(received, given, variance, shift, tie) for shift in (0.5, -0.5))
    return received * cdf(first) - given * cdf(second)


def signed_black(sign: int, own: Tensor, other: Tensor, variance: Tensor) -> Tensor:
    """E max(sign (own - other), 0)."""
    return black(own, other, variance) if sign == 1 else black(other, own, variance)


def vanilla(trades: Trades, sign: int, strike: Tensor) -> Tensor:
    """A call (sign 1) or a put (-1) on the trades' one asset."""
    variance = trades.gbm.vol[:, 0].square() * trades.maturity
    return trades.discount() * signed_black(sign, trades.forward()[:, 0], strike, variance)


def black_scholes(trades: Trades) -> Tensor:
    shape = trades.payoff.shape()
    assert isinstance(shape, Linear)
    return vanilla(trades, shape.sign, shape.strike)


def geometric_asian(trades: Trades, grid: Grid) -> Tensor:
    """A geometric average is lognormal, and so is its ratio to the last spot (Kemna and Vorst, 1990).

    A live one's is a known factor times a power of the product of the fixings to come.
    """
    payoff: Any = trades.payoff
    spot, market, times = trades.spot[:, 0], trades.lognormal, trades.times(grid)
    marks = grid.marks(payoff.fixings, spot)
    # (steps,), or (n or 1, steps) if live: the share of the average that each step moves.
    still_open = (marks.sum() - marks.cumsum(0))[:-1] / marks.sum().clamp(min=1)
    level = spot
    if payoff.past_count is not None:
        share = payoff.share_to_come(marks)
        still_open = share[:, None] * still_open
        level = ((1 - share) * log(payoff.running_average) + share * log(spot)).exp()
    variances = market.variances(times)[:, 0].diff()
    variance = (variances * still_open.square()).sum(1)
    drift = (market.log_drift(times)[:, 0].diff() * still_open).sum(1)
    average = level * (drift + variance / 2).exp()
    if hasattr(payoff, "strike"):
        return trades.discount() * signed_black(payoff.sign, average, payoff.strike, variance)
    ratio_variance = (variances * (1 - still_open).square()).sum(1)
    return trades.discount() * signed_black(payoff.sign, trades.forward()[:, 0], average, ratio_variance)


def digital(trades: Trades) -> Tensor:
    shape = trades.payoff.shape()
    assert isinstance(shape, Jump)
    forward, variance = trades.forward()[:, 0], trades.gbm.vol[:, 0].square() * trades.maturity
    amount, shift = (forward, 0.5) if shape.cash is None else (shape.cash, -0.5)
    return (
        trades.discount()
        * amount
        * cdf(shape.sign * distance(forward, shape.strike, variance, shift, -shape.sign))
    )


def margrabe(trades: Trades) -> Tensor:
    received, given = (trades.forward() * trades.values()["quantities"]).unbind(1)
    return trades.discount() * black(received, given, trades.gbm.ratio_variances()[:, 0, 1] * trades.maturity)


def rainbow(trades: Trades, n_nodes: int = 24) -> Tensor:
    """Stulz's formula on two assets, and Johnson's on three, which takes `n_nodes` of quadrature."""
    shape = trades.payoff.shape()
    assert isinstance(shape, Extreme)
    strike, variances = trades.rows(shape.strike), trades.gbm.ratio_variances()
    forward = trades.forward()
    if trades.n_assets == 2:
        forward = _without_a_twin(forward, variances[:, 0, 1], shape.side)
    legs = torch.cat([forward, strike[:, None]], 1)
    with_strike = _expected_extreme(legs, variances, trades.maturity, shape.side, n_nodes)
    if shape.struck_as_a_leg:
        return trades.discount() * shape.sign * (with_strike - strike)
    without = _expected_extreme(legs[:, :-1], variances[:, :-1, :-1], trades.maturity, shape.side, n_nodes)
    return trades.discount() * shape.sign * (without - with_strike)


def _without_a_twin(forward: Tensor, ratio_variance: Tensor, side: int) -> Tensor:
    """Of two assets that move as one, the one behind never counts. Left level, it would spoil the derivatives."""
    second_leads = side * (forward[:, 1] - forward[:, 0]) > 0
    behind = torch.stack([second_leads, ~second_leads], 1) & (ratio_variance == 0)[:, None]
    return torch.where(behind, forward.detach() * 2.0**-side, forward)


def _expected_extreme(legs: Tensor, variances: Tensor, maturity: Tensor, side: int, n_nodes: int) -> Tensor:
    """Each leg's forward, times the chance under its own measure that it beats the others."""
    count = legs.shape[1]
    if count == 1:
        return legs[:, 0]
    own = torch.arange(count, device=legs.device)[:, None]
    others = torch.stack([(own[:, 0] + k) % count for k in range(1, count)], 1)
    apart = variances[:, own, others]
    # Ties go to the earlier leg, so that exactly one leg wins.
    tie = (others - own).sign().to(legs)
    lead = side * distance(legs[:, own], legs[:, others], apart * maturity[:, None, None], 0.5, tie)

    def corr(j: int, k: int) -> Tensor:
        product = apart[..., j] * apart[..., k]
        covariance = (apart[..., j] + apart[..., k] - variances[:, others[:, j], others[:, k]]) / 2
        return (covariance / torch.where(product > 0, product, torch.inf).sqrt()).clamp(-1, 1)

    if count == 2:
        chance = cdf(lead[..., 0])
    elif count == 3:
        chance = bivariate_cdf(lead[..., 0], lead[..., 1], corr(0, 1))
    else:
        chance = trivariate_cdf(lead, torch.stack([corr(1, 2), corr(0, 2), corr(0, 1)], -1), n_nodes)
    return (legs * chance).sum(1)
