"""Cash dividends that are still to come, as the part of each spot that will pay them.

A spot less that part does not jump on an ex-date, and nor does anything else here. So the price just before an ex-date
is that just after it, at the spot less the dividend. Shapes: n is trades, d assets and j ex-dates.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from pricing_nn.contracts.replay import TODAY

_VOL = 0.25  # a ruler
_SOFTNESS = 0.58  # of a standard deviation, as the temperature of a soft maximum
_LEAST = 1e-3  # of the unit of money: what is left of a spot that cannot pay
_HORIZONS = (0.02, 0.1, 0.5)  # years, over which the network sees dividends come near
_DAY = 1 / 365


@dataclass(frozen=True)
class Escrow:
    spot: Tensor  # (n, d)
    worth: Tensor  # (n, d, j); 0 once it is past
    waits: Tensor  # (n, 1, j), in years
    unit: float  # of money

    def _due(self, years: Tensor) -> Tensor:
        return self.worth * (self.waits <= years[..., None] + TODAY)

    def left(self, years: Tensor) -> Tensor:
        """(n, d): the spots less the dividends of the next `years` (n, 1), and smoothly above 0."""
        due = self._due(years)
        temperature = _SOFTNESS * _VOL * (due * self.waits.sqrt()).sum(2) + 1e-6 * self.unit
        spare = (self.spot - due.sum(2)) / temperature
        return (temperature * torch.logaddexp(spare, 0 * spare)).clamp(min=_LEAST * self.unit)

    def gearing(self, years: Tensor) -> Tensor:
        """(n, d): of the volatility over `years`. Until a dividend is paid, its part of the spot moves too."""
        held = (self._due(years) * self.waits).sum(2) / years.clamp(min=TODAY)
        return 1 + held / (self.left(years) + held / 2)

    def features(self, years: Tensor, barrier: Tensor | None) -> list[Tensor]:
        """(n, d) each, for trades with `years` (n, 1) left. A dividend may take a spot through a `barrier` (n or 1,)."""
        shares = self.worth / (self.left(years) + self.worth.sum(2))[..., None]
        found = [(shares * (1 - (-self.waits / horizon).exp())).sum(2) for horizon in _HORIZONS]
        found.append(self.gearing(years))
        if barrier is not None:
            after = (self.spot[..., None] - self.worth.cumsum(2)) / barrier.clamp(min=1e-9)[:, None, None]
            deviations = (after - 1) / (_VOL * self.waits.sqrt())
            weights = shares * self.waits / (self.waits + _DAY) * (-self.waits / _HORIZONS[-1]).exp()
            found += [(weights * (-deviations * scale).sigmoid()).sum(2) for scale in (0.7, 2.0)]
        return found
