"""The spot at which an option on one asset should be exercised."""

import torch
from torch import Tensor

from pricing_nn.calculus import PriceFunction
from pricing_nn.problem import Trades
from pricing_nn.surrogates.kink import kink_terms

_POINTS = 400
_ROUNDING = 1e-12
_LEVELS_BP = (3.0, 12.0)  # well above the network's error, and a factor of four apart


def _ladder(trades: Trades, start: Tensor, end: Tensor, n_spots: int) -> Trades:
    """Each trade at `n_spots` spots from its `start` to its `end`, one trade after another."""
    spots = start[:, None].lerp(end[:, None], torch.linspace(0, 1, n_spots).to(start))
    ladder = trades[torch.arange(len(trades)).repeat_interleave(n_spots)].with_values(spot=spots.view(-1, 1))
    return ladder.with_values(maturity=ladder.rows(ladder.maturity))


def _crossing(spots: Tensor, heights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Where each row of `heights` first falls to 0: the spot before, the interpolated one, and the spot after."""
    after = (heights <= 0).int().argmax(1, keepdim=True)
    pair = torch.cat([(after - 1).clamp(min=0), after], 1)
    x0, x1 = spots.gather(1, pair).T
    y0, y1 = heights.gather(1, pair).T
    return x0, x0 + (x1 - x0) * y0 / torch.where(y0 > y1, y0 - y1, 1.0), x1


def first_exercised(margin: PriceFunction, trades: Trades, start: Tensor, end: Tensor) -> Tensor:
    """(n,): the first spot from `start` to `end` (n,) at which the margin for holding falls to 0, or else NaN."""
    for _ in range(2):  # the second time between two spots of the first
        ladder = _ladder(trades, start, end, _POINTS // 2)
        margins = margin(ladder).view(len(trades), -1)
        start, boundary, end = _crossing(ladder.spot.view(len(trades), -1), margins)
    return torch.where(margins.amin(1) < _ROUNDING, boundary, torch.nan)


def boundary_of_margin(margin: PriceFunction, trades: Trades, low: Tensor, high: Tensor) -> Tensor:
    """(n,): where holding first stops paying on the way into the money. NaN unless it is from `low` to `high` (n,)."""
    sign, _, strike = kink_terms(trades)
    boundary = first_exercised(margin, trades, strike, trades.rows(high if sign > 0 else low))
    return torch.where((boundary >= low) & (boundary <= high), boundary, torch.nan)


def boundary_of_price(price: PriceFunction, trades: Trades, low: Tensor, high: Tensor) -> Tensor:
    """The same for a smooth price, which only comes near the payoff.

    The time value grows as the square of the distance from the boundary, so the spots
    where it is x and 4x lie one and two steps away. That is far better conditioned than looking for a zero.
    """
    sign, _, strike = kink_terms(trades)
    ladder = _ladder(trades, strike, high if sign > 0 else low, _POINTS)
    spots = ladder.spot.view(len(trades), -1)
    time_value = (price(ladder) - ladder.payoff(ladder.spot)) / ladder.basis_point()
    root = time_value.view_as(spots).relu().sqrt()
    near, far = (_crossing(spots, root - level**0.5)[1] for level in _LEVELS_BP)
    boundary = 2 * near - far
    found = (root.amin(1) < 1) & (boundary >= low) & (boundary <= high)
    return torch.where(found, boundary, torch.nan)
