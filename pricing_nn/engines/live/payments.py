"""What each leg pays on each path, discounted to the block's day."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from torch import Tensor

from pricing_nn.contracts.events import Seen
from pricing_nn.problem import Trades


class Stops(NamedTuple):
    """The dates on which payments see the paths."""

    dates: list[float]  # in years from the first day
    discounts: list[float]  # to the block's day


# From a block's trades, their starts (n, d), its stops and what those see: (n, paths) for each leg.
Payments = Callable[[Trades, Tensor, Stops, Iterator[Seen]], list[Tensor]]


def worst_of(logs: Tensor, choice: Tensor) -> Tensor:
    """(d, starts, paths) -> (n, paths)."""
    worst = logs[0].index_select(0, choice[:, 0])
    for asset in range(1, len(logs)):
        worst.clamp_(max=logs[asset].index_select(0, choice[:, asset]))
    return worst


def log_column(level: Tensor) -> Tensor:
    """(n or 1,) -> (n or 1, 1), beside the paths' log spots."""
    return level.log().float()[:, None]
