"""European payoffs. Spots are (..., d), and strikes are in the spots' currency."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pricing_nn.contracts.payoff import Payoff
from pricing_nn.contracts.shapes import Extreme, Linear
from pricing_nn.values import Parameter


def _holding(spot: Tensor, amounts: Parameter) -> Tensor:
    """The value of each asset's holding, (..., d)."""
    if amounts is None:
        return spot / spot.shape[-1]
    return spot * torch.as_tensor(amounts, dtype=spot.dtype, device=spot.device)


@dataclass(frozen=True)
class Call(Payoff):
    """Pays max(S - K, 0)."""

    strike: Parameter = 1.0
    n_assets = 1

    def __call__(self, spot: Tensor) -> Tensor:
        return (spot[..., 0] - self.strike).relu()

    def shape(self) -> Linear:
        return Linear(1, self.strike)


@dataclass(frozen=True)
class Put(Payoff):
    """Pays max(K - S, 0)."""

    strike: Parameter = 1.0
    n_assets = 1

    def __call__(self, spot: Tensor) -> Tensor:
        return (self.strike - spot[..., 0]).relu()

    def shape(self) -> Linear:
        return Linear(-1, self.strike)


@dataclass(frozen=True)
class Exchange(Payoff):
    """Pays max(Q1 S1 - Q2 S2, 0): the right to give the second asset for the first."""

    quantities: Parameter = 1.0
    n_assets = 2

    def __call__(self, spot: Tensor) -> Tensor:
        received, given = _holding(spot, self.quantities).unbind(-1)
        return (received - given).relu()

    def shape(self) -> Linear:
        quantities = torch.as_tensor(
            getattr(self.quantities, "middle", self.quantities), dtype=torch.float64
        )  # a Range, until bound
        return Linear(1, 0.0, quantities * quantities.new_tensor([1, -1]))


@dataclass(frozen=True)
class BasketCall(Payoff):
    """Pays max(weights . S - K, 0). The weights have any sign, are not normalised, and are by default 1 / d."""

    strike: Parameter = 1.0
    weights: Parameter = None  # 1 / d each; any sign, and not normalised

    def __call__(self, spot: Tensor) -> Tensor:
        return (_holding(spot, self.weights).sum(-1) - self.strike).relu()

    def shape(self) -> Linear:
        return Linear(1, self.strike, self.weights)


@dataclass(frozen=True)
class BasketPut(Payoff):
    """Pays max(K - weights . S, 0), with weights as for `BasketCall`."""

    strike: Parameter = 1.0
    weights: Parameter = None  # 1 / d each; any sign, and not normalised

    def __call__(self, spot: Tensor) -> Tensor:
        return (self.strike - _holding(spot, self.weights).sum(-1)).relu()

    def shape(self) -> Linear:
        return Linear(-1, self.strike, self.weights)


@dataclass(frozen=True)
class SpreadCall(BasketCall):
    """Pays max(S1 - S2 - K, 0). The strike may have either sign."""

    strike: Parameter = 0.0
    weights: Parameter = (1.0, -1.0)
    n_assets = 2
    bp_of_mean_spot = True


@dataclass(frozen=True)
class SpreadPut(BasketPut):
    """Pays max(K - S1 + S2, 0). The strike may have either sign."""

    strike: Parameter = 0.0
    weights: Parameter = (1.0, -1.0)
    n_assets = 2
    bp_of_mean_spot = True


@dataclass(frozen=True)
class MaxCall(Payoff):
    """Pays max(max(S) - K, 0): a call on the best performer."""

    strike: Parameter = 1.0

    def __call__(self, spot: Tensor) -> Tensor:
        return (spot.amax(-1) - self.strike).relu()

    def shape(self) -> Extreme:
        return Extreme(1, 1, self.strike)


@dataclass(frozen=True)
class MaxPut(Payoff):
    """Pays max(K - max(S), 0): a put on the best performer."""

    strike: Parameter = 1.0

    def __call__(self, spot: Tensor) -> Tensor:
        return (self.strike - spot.amax(-1)).relu()

    def shape(self) -> Extreme:
        return Extreme(-1, 1, self.strike)


@dataclass(frozen=True)
class MinCall(Payoff):
    """Pays max(min(S) - K, 0): a call on the worst performer."""

    strike: Parameter = 1.0

    def __call__(self, spot: Tensor) -> Tensor:
        return (spot.amin(-1) - self.strike).relu()

    def shape(self) -> Extreme:
        return Extreme(1, -1, self.strike)


@dataclass(frozen=True)
class MinPut(Payoff):
    """Pays max(K - min(S), 0): a put on the worst performer."""

    strike: Parameter = 1.0

    def __call__(self, spot: Tensor) -> Tensor:
        return (self.strike - spot.amin(-1)).relu()

    def shape(self) -> Extreme:
        return Extreme(-1, -1, self.strike)
