"""What each leg pays on each path, discounted to the block's day."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from pricing_nn.problem import Trades


class Stops(NamedTuple):
    """The dates on which payments see the paths."""

    dates: list[float]  # in years from the first day
    discounts: list[float]  # to the block's day


class Sight(NamedTuple):
    """What a stop sees."""

    close: Tensor  # (d, starts, paths): the log spots
    clear: Callable[
        [], Tensor
    ]  # (n, paths): each trade's chance that its barrier has not been hit since the day


class Barrier(NamedTuple):
    """Of a block's trades."""

    level: Tensor  # (n or 1, 1): its logarithm
    side: int  # 1 if the spots live above it, -1 if below
    choice: Tensor  # (n, d): their starts

    def is_clear(self, low: Tensor) -> Tensor:
        """(n, paths): 1 where all a trade's lowest log spots (d, starts, paths) are above it, and otherwise 0."""
        worst = worst_of(low, self.choice)
        return torch.gt(worst, self.level, out=worst)


# From a block's trades, their starts (n, d), its stops and what those see: (n, paths) for each leg.
Payments = Callable[[Trades, Tensor, Stops, Iterator[Sight]], list[Tensor]]


def worst_of(logs: Tensor, choice: Tensor) -> Tensor:
    """(d, starts, paths) -> (n, paths)."""
    worst = logs[0].index_select(0, choice[:, 0])
    for asset in range(1, len(logs)):
        worst.clamp_(max=logs[asset].index_select(0, choice[:, asset]))
    return worst


def log_column(level: Tensor) -> Tensor:
    """(n or 1,) -> (n or 1, 1), beside the paths' log spots."""
    return level.log().float()[:, None]
