"""Cash dividends that are still to come, as the part of each spot that will pay them.

A spot less that part does not jump on an ex-date, and nor does anything else here. So the price just before an ex-date
is that just after it, at the spot less the dividend. Shapes: n is trades, d assets and j ex-dates.
"""

from dataclasses import dataclass

from torch import Tensor

from pricing_nn.contracts.replay import TODAY
from pricing_nn.surrogates.live.soft import softplus

_VOL = 0.25  # a ruler
_SOFTNESS = 0.58  # of a standard deviation, as the temperature of a soft maximum
_LEAST = 1e-3  # of the unit of money: what is left of a spot that cannot pay
_HORIZONS = (0.02, 0.1, 0.5)  # years, over which the network sees dividends come near
_DAY = 1 / 365


def _soft_floor(value: Tensor, temperature: Tensor) -> Tensor:
    """About E[max(value + noise, 0)]."""
    return temperature * softplus(value / temperature)


@dataclass(frozen=True)
class Escrow:
    spot: Tensor  # (n, d)
    worth: Tensor  # (n, d, j); 0 once it is past
    paid: Tensor  # (n, d): since the first day
    waits: Tensor  # (n, 1, j), in years
    unit: float  # of money

    def _due(self, years: Tensor) -> Tensor:
        return self.worth * (self.waits <= years[..., None] + TODAY)

    def left(self, years: Tensor) -> Tensor:
        """(n, d): the spots less the dividends of the next `years` (n, 1), and smoothly above 0."""
        due = self._due(years)
        temperature = _SOFTNESS * _VOL * (due * self.waits.sqrt()).sum(2) + 1e-6 * self.unit
        return _soft_floor(self.spot - due.sum(2), temperature).clamp(min=_LEAST * self.unit)

    def gearing(self, years: Tensor) -> Tensor:
        """(n, d): of the volatility over `years`. Until a dividend is paid, its part of the spot moves too."""
        held = (self._due(years) * self.waits).sum(2) / years.clamp(min=TODAY)
        return 1 + held / (self.left(years) + held / 2)

    def nearer(
        self, gap: Tensor, barrier: Tensor, vol: Tensor, first: Tensor, last: Tensor, side: int
    ) -> Tensor:
        """(n, d): the log distance from a `barrier` that stands for `gap`, were the dividends a steady drift.

        It is watched from `first` to `last` years (n, 1). A drift lowers a path's extreme by half its total, and a
        dividend by the chance that the extreme comes after it, which follows the arcsine law. The rest comes off the
        gap, in a way that is odd in the gap, since a path that hits before the ex-date is lost anyway.
        """
        waits = self.waits - first[..., None]
        years = (last - first).clamp(min=TODAY)[..., None]
        is_inside = (waits > TODAY) & (waits <= years + TODAY)
        share = (waits / years).clamp(1e-6, 1 - 1e-6)
        drops = (1 + self.worth / barrier[..., None]).log()
        rest = side * is_inside * drops * ((1 - share).sqrt() - share.sqrt())
        temperature = _SOFTNESS * vol[..., None] * waits.clamp(min=TODAY).sqrt()
        gaps = gap.clamp(min=1e-6)[..., None]
        kept = _soft_floor(gaps - rest, temperature) - _soft_floor(-gaps - rest, temperature)
        return gap * (kept / gaps + 1e-12).log().sum(2).exp()

    def features(self, years: Tensor, barrier: Tensor | None) -> list[Tensor]:
        """(n, d) each, for trades with `years` (n, 1) left. A dividend may take a spot through a `barrier` (n or 1,)."""
        shares = self.worth / (self.left(years) + 0.1 * self.unit)[..., None]
        found = [(shares * (1 - (-self.waits / horizon).exp())).sum(2) for horizon in _HORIZONS]
        found.append(self.gearing(years))
        if barrier is not None:
            after = (self.spot[..., None] - self.worth.cumsum(2)) / barrier.clamp(min=1e-9)[:, None, None]
            deviations = (after - 1) / (_VOL * self.waits.sqrt())
            weights = shares * self.waits / (self.waits + _DAY) * (-self.waits / _HORIZONS[-1]).exp()
            found += [(weights * (-deviations * scale).sigmoid()).sum(2) for scale in (0.7, 2.0)]
        return found
