"""What every classical engine is."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from pricing_nn.parameters import check_count, check_number
from pricing_nn.problem import Trades
from pricing_nn.state import Estimate


@dataclass(frozen=True)
class Effort:
    """How hard a random engine works: until the standard error is `tolerance` bp, or up to `max_paths`."""

    tolerance: float = 0.1
    max_paths: int = 2**22
    seed: int = 0

    def __post_init__(self) -> None:
        check_number("tolerance", self.tolerance)
        check_count("max_paths", self.max_paths, high=2**32)
        check_count("seed", self.seed, low=0)


class Engine:
    name: ClassVar[str]
    handles: ClassVar[frozenset[str]] = frozenset()  # the contract traits

    def covers(self, trades: Trades) -> Tensor:
        """(n,): the rows that it can price."""
        return self.everywhere(trades, True)

    @staticmethod
    def everywhere(trades: Trades, answer: bool) -> Tensor:
        return torch.full((len(trades),), answer, device=trades.spot.device)

    def price(self, trades: Trades, effort: Effort) -> Estimate:
        raise NotImplementedError

    def greeks(self, trades: Trades, effort: Effort) -> dict[str, Tensor]:
        raise NotImplementedError
