"""The stock and the forwards that hedge a book."""

from dataclasses import dataclass

from torch import Tensor

from pricing_nn.contracts.payoff import Payoff
from pricing_nn.values import Parameter


@dataclass(frozen=True)
class Stock(Payoff):
    """One share, with the dividends that it will pay. Its price is its spot, whatever the market and the maturity."""

    n_assets = 1

    def __call__(self, spot: Tensor) -> Tensor:
        return spot[..., 0]

    def is_continuous(self) -> bool:
        return True


@dataclass(frozen=True)
class Forward(Payoff):
    """Pays S - K, which may be negative."""

    strike: Parameter = 1.0
    n_assets = 1

    def __call__(self, spot: Tensor) -> Tensor:
        return spot[..., 0] - self.strike

    def is_continuous(self) -> bool:
        return True
