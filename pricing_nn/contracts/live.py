"""One contract on any day of its life, and where a day lies among its dates."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from pricing_nn.contracts.contract import Contract
from pricing_nn.contracts.replay import TODAY

LIVE = "is on many days of its life"


@dataclass(frozen=True, kw_only=True)
class LiveContract(Contract):
    """Its payoff lists its dates from the first day, when `life` years are left. A trade's maturity says which day it is.

    No engine handles this trait, since an engine counts listed dates from today.
    """

    life: float

    @property
    def traits(self) -> frozenset[str]:
        return super().traits | {LIVE}

    def dates(self, schedule: str) -> tuple[float, ...]:
        """In years from the first day. There are none in a schedule that it lacks."""
        dates = self.schedules(self.life).get(schedule, ())
        if isinstance(dates, int):
            return tuple(self.life * (k + 1) / dates for k in range(dates))
        return tuple(min(date, self.life) for date in dates)


class Place(NamedTuple):
    """Of n days in a schedule. Each is (n,)."""

    following: Tensor  # the number of the first date after the day: how many are past or today
    is_today: Tensor  # whether the date before that is the day itself


def place_among(dates: tuple[float, ...], day: Tensor) -> Place:
    """`day` (n,) is in years from the first day."""
    padded = day.new_tensor((-1.0, *dates))
    following = torch.searchsorted(padded[1:], day.detach() + TODAY, right=True)
    return Place(following, padded[following] >= day - TODAY)
