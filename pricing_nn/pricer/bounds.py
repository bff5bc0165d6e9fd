"""The bounds that rule out arbitrage."""

import torch
from torch import Tensor

from pricing_nn.contracts import Extreme, Jump, Linear
from pricing_nn.problem import Trades


def is_convex(trades: Trades) -> bool:
    shape = trades.payoff.shape()
    return isinstance(shape, Linear) or (isinstance(shape, Extreme) and shape.struck_as_a_leg)


def bounds(trades: Trades, never_negative: bool) -> tuple[Tensor, Tensor]:
    """The least and greatest present value (n,) in any model with these forwards."""
    shape, discount = trades.payoff.shape(), trades.discount()
    if trades.contract.is_early:
        floor = (
            trades.payoff(trades.spot)
            if trades.contract.can_be_claimed_today
            else trades.rows(0 if never_negative else -torch.inf)
        )
        return floor.maximum(discount * trades.payoff(trades.forward())) if is_convex(
            trades
        ) else floor, trades.rows(torch.inf)
    if shape is None:
        return trades.rows(0 if never_negative else -torch.inf), trades.rows(torch.inf)
    forward, strike = trades.forward(), trades.rows(shape.strike)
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
