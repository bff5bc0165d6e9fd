"""A local volatility that can be asked about later days and about a move in today's spots at once."""

from dataclasses import dataclass

from torch import Tensor

from pricing_nn.markets.local_vol import LocalVol
from pricing_nn.parameters import Kind, number
from pricing_nn.values import Parameter

_SPOT_CHANGE = Kind(1, low=-0.9, high=9, advice="It is a relative move: write -0.05 for a fall of 5%.")


@dataclass(frozen=True)
class AnchoredLocalVol(LocalVol):
    """Dupire's local volatility of surfaces that stayed fixed in strike while the first day's spots moved by `spot_change`.

    A trade's spot then moves within that local volatility. So a later day's price holds `spot_change` at 0, and a
    scenario of the first day moves it with the spot, as the engines do.
    """

    spot_change: Parameter = number(_SPOT_CHANGE, 0.0)


def anchors(market: LocalVol) -> Tensor:
    """(n or 1, d): the spots from which a bound market's local volatility is taken."""
    quoted = market.vol.new_tensor([[surface.spot for surface in market.surfaces()]])
    return quoted * (1 + market.spot_change) if isinstance(market, AnchoredLocalVol) else quoted
