"""Payoffs on one asset that jump at the strike. Ending exactly on it pays nothing."""

from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor

from pricing_nn.contracts.payoff import Payoff
from pricing_nn.contracts.shapes import Jump
from pricing_nn.values import Parameter


@dataclass(frozen=True)
class _CashOrNothing(Payoff):
    strike: Parameter = 1.0
    cash: Parameter = 1.0
    sign: ClassVar[int]
    n_assets = 1

    def __call__(self, spot: Tensor) -> Tensor:
        return (self.sign * (spot[..., 0] - self.strike) > 0).to(spot) * self.cash

    def shape(self) -> Jump:
        return Jump(self.sign, self.strike, self.cash)

    def notional(self) -> Parameter:
        return self.cash


@dataclass(frozen=True)
class _AssetOrNothing(Payoff):
    strike: Parameter = 1.0
    sign: ClassVar[int]
    n_assets = 1

    def __call__(self, spot: Tensor) -> Tensor:
        return (self.sign * (spot[..., 0] - self.strike) > 0).to(spot) * spot[..., 0]

    def shape(self) -> Jump:
        return Jump(self.sign, self.strike)


class CashOrNothingCall(_CashOrNothing):
    """Pays `cash` if S > K."""

    sign = 1


class CashOrNothingPut(_CashOrNothing):
    """Pays `cash` if S < K."""

    sign = -1


class AssetOrNothingCall(_AssetOrNothing):
    """Pays S if S > K."""

    sign = 1


class AssetOrNothingPut(_AssetOrNothing):
    """Pays S if S < K."""

    sign = -1
