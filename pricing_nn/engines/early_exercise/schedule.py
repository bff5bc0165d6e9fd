"""The dates on which an engine lets an option be exercised, when it cannot afford them all."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor

from pricing_nn.contracts import American
from pricing_nn.engines.early_exercise.structure import basket_vol, crossing_amounts, has_ridge, kink_vol
from pricing_nn.problem import Trades


def grading(trades: Trades) -> Tensor:
    """(n,): how much to crowd the dates near today, where a drift that swamps the noise decides the rule."""
    growth, amounts = trades.gbm.growth(), crossing_amounts(trades)
    across = (amounts * growth).sum(1).abs() / basket_vol(trades, amounts).clamp(min=1e-100)
    fastest = (growth.abs() / kink_vol(trades)).amax(1)
    speed = torch.where(amounts.any(1), across, fastest) * trades.maturity.sqrt()
    return torch.where(speed > 2, speed.log().ceil() + 1, 0).clamp(max=8)


def american_dates(count: int, grading: float) -> list[float]:
    """Shares of the maturity. They are even in the root of time, or with grading denser still near today."""
    if not grading:
        return [(k / count) ** 2 for k in range(1, count + 1)]
    return [(math.sinh(grading * k / count) / math.sinh(grading)) ** 2 for k in range(1, count + 1)]


@dataclass(frozen=True)
class Schedule:
    """One trade's dates in years, after today and ending at maturity.

    If `fine` leaves some of the contract's out, `coarse` is every other one of it, and the value with all the
    dates is about fine + weight (fine - coarse). Otherwise the two are the same, and the weight is 0.
    """

    fine: list[float]
    coarse: list[float]
    weight: float

    @classmethod
    def of(cls, trade: Trades, most: int) -> "Schedule":
        maturity = trade.maturity.item()
        if isinstance(trade.contract.exercise, American):
            every = []
            fine = [maturity * share for share in american_dates(most, grading(trade).item())]
            coarse = fine[1::2]
        else:
            every = [maturity * share for share in trade.grid().fractions[1:]]
            if len(every) <= most:
                return cls(every, every, 0.0)
            targets = [0.0, *(maturity * share for share in american_dates(most, 0))]
            fine = sorted({every[bisect_left(every, target)] for target in targets})
            coarse = sorted({fine[0], *fine[::-2]})

        def loss(dates: list[float]) -> float:
            """A multiple of what these dates lose against exercise at any time."""
            mean_wait = sum((later - time) ** 2 for time, later in pairwise([0.0, *dates]))
            return math.sqrt(mean_wait) if has_ridge(trade) else mean_wait

        gap = loss(coarse) - loss(fine)
        return cls(fine, coarse, (loss(fine) - loss(every)) / gap if gap > 0 else 0.0)
