"""A batch of trades in one product: what every engine and surrogate reads."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from pricing_nn.contracts import Contract, Extreme, Linear, Payoff
from pricing_nn.markets import GBM
from pricing_nn.parameters import parameters_of


@dataclass(frozen=True)
class Trades:
    """Every number is a tensor whose first axis is n, or 1 if the trades share it.

    Nothing here checks values: that happens once, where users' numbers come in.
    """

    contract: Contract
    market: GBM
    spot: Tensor  # (n, d)
    maturity: Tensor  # (n,), years

    def __len__(self) -> int:
        return self.spot.shape[0]

    def __getitem__(self, rows: slice | Tensor) -> "Trades":
        shared = len(self) > 1
        return self.map(lambda value: value if shared and len(value) == 1 else value[rows])

    @property
    def n_assets(self) -> int:
        return self.spot.shape[-1]

    @property
    def payoff(self) -> Payoff:
        return self.contract.payoff

    def values(self) -> dict[str, Tensor]:
        own = {"spot": self.spot, "maturity": self.maturity}
        return own | parameters_of(self.payoff) | parameters_of(self.market)

    def with_values(self, **values: Tensor) -> "Trades":
        def update(holder: Any) -> Any:
            own = {name: value for name, value in values.items() if name in holder.__dataclass_fields__}
            return replace(holder, **own) if own else holder

        contract = replace(self.contract, payoff=update(self.payoff))
        spot, maturity = values.get("spot", self.spot), values.get("maturity", self.maturity)
        return Trades(contract, update(self.market), spot, maturity)

    def map(self, convert: Callable[[Tensor], Tensor]) -> "Trades":
        return self.with_values(**{name: convert(value) for name, value in self.values().items()})

    def to(self, *target: Any) -> "Trades":
        return self.map(lambda value: value.to(*target))

    def chunks(self, size: int) -> Iterator["Trades"]:
        size = max(1, size)
        return (self[start : start + size] for start in range(0, len(self), size))

    def rows(self, value: Any, *asset_axes: int) -> Tensor:
        """A number or shared tensor with one row a trade."""
        value = torch.as_tensor(value, dtype=self.spot.dtype, device=self.spot.device)
        return value.expand(self.spot.shape[0], *asset_axes)

    def forward(self) -> Tensor:
        return self.market.forward(self.spot, self.maturity)

    def discount(self) -> Tensor:
        return self.market.discount(self.maturity)

    def moneyness(self) -> Tensor:
        """(n,): the underlying over the strike. With a short leg, the long leg over the short."""
        shape = self.payoff.shape()
        if isinstance(shape, Linear):
            terms = torch.cat(
                [self.rows(shape.weights, self.n_assets) * self.spot, -self.rows(shape.strike)[:, None]], 1
            )
            return (terms.relu().sum(1) + 1e-100) / ((-terms).relu().sum(1) + 1e-100)
        level = (
            shape.side * (shape.side * self.spot).amax(1) if isinstance(shape, Extreme) else self.spot.mean(1)
        )
        return level / (1e4 * self.basis_point())

    def basis_point(self) -> Tensor:
        """(n,): 1e-4 of the strike, or of the mean spot for spreads and where there is no strike."""
        mean = self.spot.mean(1).clamp(min=1e-100)
        if self.payoff.bp_of_mean_spot:
            return 1e-4 * mean
        strike = self.rows(getattr(self.payoff, "strike", 0.0)).abs()
        return 1e-4 * torch.where(strike > 0, strike, mean)
