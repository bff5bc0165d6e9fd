"""A batch of trades in one product: what every engine and surrogate reads."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from typing import Any

import torch
from torch import Tensor

from pricing_nn.contracts import Contract, Grid, Linear, Path, PathPayoff, Payoff
from pricing_nn.contracts.worst_of import Autocallable
from pricing_nn.errors import InvalidInput
from pricing_nn.markets import GBM, Steps
from pricing_nn.parameters import as_tensor, parameters_of, with_asset_axes

AMERICAN_DATES = 50  # the equally spaced dates on which a simulation lets an American be exercised


@dataclass(frozen=True)
class Trades:
    """Every number is a tensor whose first axis is n, or 1 if the trades share it.

    Nothing here checks values: that happens once, where users' numbers come in.
    """

    contract: Contract
    market: GBM
    spot: Tensor  # (n, d)
    maturity: Tensor  # (n,), years

    @classmethod
    def of(cls, contract: Contract, market: GBM, spot: Tensor, maturity: Tensor) -> "Trades":
        """Binds the payoff's numbers that are still plain defaults."""
        check_field_names(type(contract.payoff))
        plain = default_weights(contract, spot.shape[1]) | parameters_of(contract.payoff)
        bound = {
            name: with_asset_axes(name, as_tensor(name, value), spot.shape[1])[None]
            for name, value in plain.items()
            if not isinstance(value, Tensor)
        }
        return cls(contract, market, spot, maturity).with_values(**bound)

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

    def grid(self, n_steps: int | None = None) -> Grid:
        """The contract's dates, and `n_steps` equal steps: by default 100 if there are no dates.

        Trades whose dates are listed must share their maturity.
        """
        maturity = self.maturity.max().item()
        schedules = self.contract.schedules(maturity)
        steps = n_steps or (0 if schedules else AMERICAN_DATES if self.contract.is_early else 100)
        return Grid.of(schedules | ({"steps": steps} if steps else {}), maturity)

    def times(self, grid: Grid) -> Tensor:
        """(n or 1, steps + 1): the grid's dates in years.

        If the maturity differs from the grid's, as it does for theta, listed dates move with it and a count
        of dates stays equally spaced. Today stays today.
        """
        fractions = grid.times(self.spot)
        if not self.contract.has_listed_dates or grid.maturity == 0:
            return self.maturity[:, None] * fractions
        return grid.maturity * fractions + (self.maturity[:, None] - grid.maturity) * (fractions > 0)

    def aged(self, years: Tensor) -> "Trades":
        """The same trades `years` (n or 1,) later, in an unchanged market: theta is the slope in this."""
        trades = self.with_values(maturity=self.maturity - years)
        if isinstance(self.payoff, Autocallable):
            return trades.with_values(elapsed=self.payoff.elapsed + years)
        return trades

    def with_shared_market(self) -> "Trades":
        """With one value of the maturity, and of each of the market's numbers, where all the trades agree in it."""
        values = {"maturity": self.maturity} | parameters_of(self.market)
        return self.with_values(
            **{name: value[:1] for name, value in values.items() if (value == value[0]).all()}
        )

    def share_paths(self) -> bool:
        return all(len(value) == 1 for value in (self.maturity, *parameters_of(self.market).values()))

    def steps(self, grid: Grid) -> Steps:
        return self.market.steps(self.maturity[:, None] * grid.times(self.spot), self.spot.dtype)

    def unit_path(self, grid: Grid, normals: Tensor, correlated: bool = False) -> Path:
        """Paths from spots of 1. `normals` are (d, paths, steps), or have a first axis for the trades."""
        steps, times = self.steps(grid), self.maturity[:, None] * grid.times(self.spot)
        growth = steps.growth(normals if correlated else steps.correlate(normals))
        return Path(growth, times, grid, self.market.vol, self.market.rate)

    def scale_path(self, unit: Path) -> Path:
        # Transposed, so that the result keeps the layout of the paths and not that of the spots.
        return replace(
            unit, spot=(unit.spot.permute(1, 3, 0, 2) * self.spot[:, :, None, None]).permute(2, 0, 3, 1)
        )

    def path(self, grid: Grid, normals: Tensor) -> Path:
        return self.scale_path(self.unit_path(grid, normals))

    def discounted_payoff(self, path: Path) -> Tensor:
        """(paths, n)."""
        paid = self.payoff(path) if isinstance(self.payoff, PathPayoff) else self.payoff(path.spot[:, :, -1])
        check_payment(self.payoff, paid, path.spot.shape[:2])
        return self.discount() * paid

    def at_expiry(self) -> Tensor:
        """(n,): the price where the maturity is 0. It passes through the forwards, which gives theta."""
        if not self.payoff.path_dependent:
            return self.discount() * self.payoff(self.forward())
        grid = self.grid()
        return self.discounted_payoff(self.path(grid, self.spot.new_zeros(self.n_assets, 1, grid.n_steps)))[0]

    def moneyness(self) -> Tensor:
        """(n,): the underlying over the strike. With a short leg, the long leg over the short."""
        shape = self.payoff.shape()
        if isinstance(shape, Linear):
            terms = torch.cat(
                [self.rows(shape.weights, self.n_assets) * self.spot, -self.rows(shape.strike)[:, None]], 1
            )
            return (terms.relu().sum(1) + 1e-100) / ((-terms).relu().sum(1) + 1e-100)
        side = self.payoff.leader()
        level = side * (side * self.spot).amax(1) if side else self.spot.mean(1)
        return level / self.level()

    def level(self) -> Tensor:
        """(n,): the strike, or the mean spot for spreads and where there is no strike."""
        mean = self.spot.mean(1).clamp(min=1e-100)
        if self.payoff.bp_of_mean_spot:
            return mean
        strike = self.rows(getattr(self.payoff, "strike", 0.0)).abs()
        return torch.where(strike > 0, strike, mean)

    def basis_point(self) -> Tensor:
        """(n,): 1e-4 of the level, or of the notional of a payoff that does not grow with the spots."""
        notional = self.payoff.notional()
        return 1e-4 * (self.level() if notional is None else self.rows(notional).clamp(min=1e-100))


def default_weights(contract: Contract, n_assets: int) -> dict[str, float]:
    """Omitted weights are 1 / d."""
    return {"weights": 1 / n_assets} if getattr(contract.payoff, "weights", 0) is None else {}


def check_field_names(payoff: type[Payoff]) -> None:
    """A trade's numbers go by name alone, so the market's would overwrite a payoff's of the same name."""
    taken = ["spot", "maturity", *(field.name for field in fields(GBM))]
    for field in fields(payoff):
        if field.name in taken:
            raise InvalidInput(
                f"{payoff.__name__} has a field named {field.name}, which is also the name of the market's or "
                f"the trade's own number. Rename it: {', '.join(taken)} are taken."
            )


def check_payment(payoff: Payoff, paid: Tensor, shape: torch.Size) -> None:
    if paid.shape != shape:
        raise InvalidInput(
            f"{type(payoff).__name__} returned shape {tuple(paid.shape)}, not {tuple(shape)}. "
            "Return one amount for each path and trade, with no asset or date axis."
        )
