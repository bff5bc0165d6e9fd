"""Live lookbacks between two of their dates, when today's spot does not count."""

from typing import Any

import torch
from torch import Tensor

from pricing_nn.contracts import lookback
from pricing_nn.contracts.path import Path


class BetweenDates:
    """Its record is that of the running value and the dates alone. Only simulation prices it."""

    def _candidates(self: Any, path: Path) -> Tensor:
        signed = self.side * path.spot[..., 0]
        record = self.side * self.record[:, None]
        return torch.where(path.marks(self.monitoring_dates) > 0, signed.maximum(record), record)


class FloatingLookbackCall(BetweenDates, lookback.FloatingLookbackCall):
    pass


class FloatingLookbackPut(BetweenDates, lookback.FloatingLookbackPut):
    pass


class FixedLookbackCall(BetweenDates, lookback.FixedLookbackCall):
    pass


class FixedLookbackPut(BetweenDates, lookback.FixedLookbackPut):
    pass


BETWEEN_DATES: dict[type, type] = {own.__bases__[1]: own for own in BetweenDates.__subclasses__()}
