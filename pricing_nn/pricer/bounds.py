"""The bounds that rule out arbitrage."""

import torch
from torch import Tensor

from pricing_nn.contracts import Extreme, Jump, Linear
from pricing_nn.contracts.barrier import BarrierCall, BarrierPut, is_continuous_barrier
from pricing_nn.markets import MARKETS
from pricing_nn.problem import Trades


def is_convex(trades: Trades) -> bool:
    shape = trades.payoff.shape()
    return isinstance(shape, Linear) or (isinstance(shape, Extreme) and shape.struck_as_a_leg)


def has_exact_forwards(trades: Trades) -> bool:
    """A user's market has only a rough forward, from today's drift."""
    return type(trades.market) in MARKETS.values()


def bounds(trades: Trades, never_negative: bool) -> tuple[Tensor, Tensor]:
    """The least and greatest present value (n,) in any model with these forwards, or in any if they are not known."""
    shape = trades.payoff.shape()
    if shape is not None and not trades.contract.is_early and has_exact_forwards(trades):
        return _european_bounds(trades, shape)
    if is_continuous_barrier(trades.payoff) and has_exact_forwards(trades):
        return _barrier_bounds(trades, trades.payoff)
    if trades.contract.can_be_claimed_today:
        lower = trades.payoff(trades.spot)
    else:
        lower = trades.rows(0 if never_negative else -torch.inf)
    if is_convex(trades) and has_exact_forwards(trades):  # by Jensen
        lower = lower.maximum(trades.discount() * trades.payoff(trades.forward()))
    if isinstance(shape, Jump) and shape.cash is not None:
        return lower, trades.discount() * trades.rows(shape.cash)
    return lower, trades.rows(torch.inf)


def _barrier_bounds(trades: Trades, payoff: BarrierCall | BarrierPut) -> tuple[Tensor, Tensor]:
    """Without rebates, a knock-in and a knock-out add up to the European. Once hit, each is known as well as that."""
    discount = trades.discount()
    forward = trades.forward()[:, 0]
    least_european = discount * (payoff.sign * (forward - payoff.strike)).relu()
    most_european = discount * (forward if payoff.sign == 1 else payoff.strike)
    most_knock_out = most_european
    if payoff.sign != payoff.side:  # the barrier cuts off the payoff's growth
        at_barrier = (payoff.sign * (payoff.barrier - payoff.strike)).relu()
        most_knock_out = most_european.minimum(discount * at_barrier)
    is_hit = payoff.is_hit(trades.spot[:, 0])
    if payoff.knocks_out:
        upper = most_knock_out + payoff.rebate * discount.clamp(min=1)
        return is_hit * payoff.rebate, torch.where(is_hit, payoff.rebate, upper)
    lower = torch.where(is_hit, least_european, (least_european - most_knock_out).relu())
    return lower, most_european + ~is_hit * discount * payoff.rebate


def _european_bounds(trades: Trades, shape: Linear | Extreme | Jump) -> tuple[Tensor, Tensor]:
    discount = trades.discount()
    forward = trades.forward()
    strike = trades.rows(shape.strike)
    if isinstance(shape, Jump):
        asset = forward[:, 0] if shape.sign == 1 else forward[:, 0].minimum(strike.relu())
        return torch.zeros_like(strike), discount * (asset if shape.cash is None else shape.cash)
    lower = trades.payoff(forward) if is_convex(trades) else torch.zeros_like(strike)  # by Jensen
    upper = (-shape.sign * strike).relu()
    if isinstance(shape, Linear):
        upper = upper + ((shape.sign * trades.rows(shape.weights, trades.n_assets)).relu() * forward).sum(1)
    elif shape.sign == 1:
        upper = upper + (forward.sum(1) if shape.side == 1 else forward.amin(1))
    return discount * lower, discount * upper
