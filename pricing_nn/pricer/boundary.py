"""The spot at which an option on one asset should be exercised."""

import torch
from torch import Tensor

from pricing_nn.calculus import PriceFunction
from pricing_nn.problem import Trades

_POINTS = 400
_LEVELS_BP = (3.0, 12.0)  # well above the network's error, and a factor of four apart


def exercise_boundary(price: PriceFunction, trades: Trades, low: Tensor, high: Tensor) -> Tensor:
    """(n,): where the price first meets the payoff on the way into the money, between `low` and `high` (n,).

    NaN if it does not. The time value grows as the square of the distance from the boundary, so the spots
    where it is x and 4x lie one and two steps away. That is far better conditioned than looking for a zero.
    """
    shape, n = trades.payoff.shape(), len(trades)
    assert shape is not None
    strike = trades.rows(shape.strike)
    spots = strike[:, None].lerp(
        (high if shape.sign > 0 else low)[:, None], torch.linspace(0, 1, _POINTS).to(strike)
    )
    grid = trades[torch.arange(n).repeat_interleave(_POINTS)].with_values(spot=spots.view(-1, 1))
    grid = grid.with_values(maturity=grid.rows(grid.maturity))
    time_value = ((price(grid) - grid.payoff(grid.spot)) / grid.basis_point()).view(n, _POINTS).relu().sqrt()

    def crossing(level: float) -> Tensor:
        after = (time_value < level**0.5).int().argmax(1, keepdim=True)
        pair = torch.cat([(after - 1).clamp(min=0), after], 1)
        (x0, x1), (y0, y1) = spots.gather(1, pair).T, time_value.gather(1, pair).T
        return torch.where(y0 > y1, x0 + (x1 - x0) * (y0 - level**0.5) / (y0 - y1), x1)

    near, far = map(crossing, _LEVELS_BP)
    boundary = 2 * near - far
    found = (time_value.amin(1) < 1) & (boundary >= low) & (boundary <= high)
    return torch.where(found, boundary, torch.nan)
