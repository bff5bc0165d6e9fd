"""A live pricer's twin, for many paths that share their day and their market. It gives the same prices sooner."""

import copy
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from pricing_nn.pricer import Pricer
from pricing_nn.problem import Trades
from pricing_nn.surrogates import LiveSurrogate
from pricing_nn.surrogates.live.outlook import Outlook, Span

_ENDS = (-1.6, 1.1)  # log spots over the strike, past which a span's variance is level
_CELLS = 768  # between those: the straight lines move a price by under 0.1 bp


@dataclass(frozen=True)
class _SharedSpan(Span):
    """Its rows are all the same, so a local variance is read from one table."""

    @cached_property
    def _table(self) -> Tensor:
        """(cells + 1, d)."""
        nodes = torch.linspace(*_ENDS, _CELLS + 1).to(self.variances)
        first = Span(self.years, self.discount, self.growth, self.variances[:1])
        return first.variance(nodes[:, None])

    def variance(self, x: Tensor) -> Tensor:
        if self.variances.shape[2] == 1:
            return super().variance(x)
        low, high = _ENDS
        place = ((x - low) * (_CELLS / (high - low))).clamp(0, _CELLS).expand(self.growth.shape)
        cell = place.long().clamp(max=_CELLS - 1)
        return torch.lerp(self._table.gather(0, cell), self._table.gather(0, cell + 1), place - cell)


class _SharedOutlook(Outlook):
    def spans(self, trades: Trades, *dates: Tensor) -> list[Span]:
        if self.dividends:  # whose effect depends on the spots
            return super().spans(trades, *dates)

        def for_all(part: Tensor) -> Tensor:
            return part.expand(len(trades), *part.shape[1:])

        return [
            _SharedSpan(
                for_all(span.years), for_all(span.discount), for_all(span.growth), for_all(span.variances)
            )
            for span in super().spans(trades[:1], *(date[:1] for date in dates))
        ]


def for_one_day(pricer: Pricer) -> Pricer:
    """Its network computes in float32, as it was trained. Its features and its exact parts stay in float64."""
    surrogate = copy.deepcopy(pricer.surrogate)
    assert isinstance(surrogate, LiveSurrogate)
    surrogate.network.float()
    outlook = _SharedOutlook(surrogate.problem)
    outlook.load_state_dict(surrogate.outlook.state_dict())
    surrogate.outlook = outlook
    twin = copy.copy(pricer)
    twin.surrogate = surrogate
    return twin
