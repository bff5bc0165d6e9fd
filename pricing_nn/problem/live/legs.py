"""A live price as today's cash plus a weighted sum of legs.

A leg is the present value of some payments after today. It depends on the day, the spots and the market. The weights
hold what the price is linear in: the coupon, the missed coupons, and whether the barrier has been hit.
"""

from typing import ClassVar, NamedTuple

import numpy as np
from torch import Tensor

from pricing_nn.contracts import Payoff
from pricing_nn.contracts.live import LiveContract
from pricing_nn.contracts.replay import TODAY
from pricing_nn.problem.trades import Trades
from pricing_nn.values import Range


class Weights(NamedTuple):
    cash: Tensor  # (n,): what is paid today
    legs: Tensor  # (n, legs)

    def price(self, legs: Tensor) -> Tensor:
        """(..., n, legs) -> (..., n)."""
        return self.cash + (self.legs * legs).sum(-1)


def life_and_day(trades: Trades) -> tuple[LiveContract, Tensor]:
    """The contract of live trades, and each one's day (n,) in years from the first."""
    contract = trades.contract
    assert isinstance(contract, LiveContract)
    return contract, contract.life - trades.maturity


class Legs:
    """Of one family of products."""

    payoffs: ClassVar[tuple[type[Payoff], ...]]  # by exact type, since a subclass may pay something else
    names: ClassVar[tuple[str, ...]]

    @classmethod
    def serves(cls, payoff: Payoff) -> bool:
        return type(payoff) in cls.payoffs

    def with_memory(self, payoff: Payoff, unit: float) -> Payoff:
        """With a number in each field that a later day needs. `unit` is a usual spot."""
        return payoff

    def spans(self, contract: LiveContract, spots: Range) -> dict[str, Range]:
        """The payoff's numbers that every pricer of it covers: its memory, and what the price is linear in."""
        raise NotImplementedError

    def weights(self, trades: Trades) -> Weights:
        raise NotImplementedError

    def levels(self, trades: Trades) -> Tensor:
        """(n, levels): the spots near which the price changes fastest."""
        raise NotImplementedError

    def events(self, contract: LiveContract) -> tuple[float, ...]:
        """The dates on whose eves the price is steepest. The last is the maturity."""
        raise NotImplementedError

    def stops(self, contract: LiveContract, day: float, jumps: list[float], fineness: int) -> list[float]:
        """The dates after the day on which its payments read the paths. The spots may jump between two of `jumps`."""
        return [date for date in self.events(contract) if date > day + TODAY]

    def sizes(self, contract: LiveContract) -> list[float]:
        """About how large each leg can be, which its error goes by."""
        return [1.0] * len(self.names)

    def draw_memory(
        self, ranges: dict[str, Range], markets: Trades, spot: Tensor, rng: np.random.Generator
    ) -> dict[str, Tensor]:
        """States (n,) that trades with the spots (n, d) can be in, on the day of `markets`."""
        raise NotImplementedError
