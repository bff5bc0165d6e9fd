"""The bounds that rule out arbitrage."""

import torch
from torch import Tensor

from pricing_nn.contracts import Extreme, Jump, Linear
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
    if trades.contract.can_be_claimed_today:
        lower = trades.payoff(trades.spot)
    else:
        lower = trades.rows(0 if never_negative else -torch.inf)
    if is_convex(trades) and has_exact_forwards(trades):  # by Jensen
        lower = lower.maximum(trades.discount() * trades.payoff(trades.forward()))
    if isinstance(shape, Jump) and shape.cash is not None:
        return lower, trades.discount() * trades.rows(shape.cash)
    return lower, trades.rows(torch.inf)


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
