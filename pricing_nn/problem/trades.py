"""A batch of trades in one product: what every engine and surrogate reads."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from typing import Any

import torch
from torch import Tensor

from pricing_nn.contracts import Contract, Dates, Grid, Linear, Path, PathPayoff, Payoff
from pricing_nn.contracts.barrier import is_continuous_barrier
from pricing_nn.contracts.notes import CallableNote, Note
from pricing_nn.errors import InvalidInput
from pricing_nn.markets import GBM, Carry, CurveGBM, LogSteps, Market
from pricing_nn.parameters import Kinds, as_tensor, kinds_of, parameters_of

AMERICAN_DATES = 50  # the equally spaced dates on which a simulation lets an American be exercised


@dataclass(frozen=True)
class Trades:
    """Every number is a tensor whose first axis is n, or 1 if the trades share it.

    Nothing here checks values: that happens once, where users' numbers come in.
    """

    contract: Contract
    market: Market
    spot: Tensor  # (n, d)
    maturity: Tensor  # (n,), years

    @classmethod
    def of(cls, contract: Contract, market: Market, spot: Tensor, maturity: Tensor) -> "Trades":
        """Binds the payoff's numbers that are still plain defaults."""
        check_field_names(type(contract.payoff), type(market))
        kinds = kinds_of(type(contract.payoff), type(market))
        plain = default_weights(contract, spot.shape[1]) | parameters_of(contract.payoff)
        bound = {
            name: kinds.with_asset_axes(name, as_tensor(name, value), spot.shape[1])[None]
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

    @property
    def kinds(self) -> Kinds:
        return kinds_of(type(self.payoff), type(self.market))

    @property
    def n_drivers(self) -> int:
        return self.market.n_drivers(self.spot)

    @property
    def gbm(self) -> GBM:
        """The market, for code that serves no other."""
        assert type(self.market) is GBM
        return self.market

    @property
    def lognormal(self) -> GBM | CurveGBM:
        """Likewise for code that also serves curves and quantos, but no cash dividends."""
        assert isinstance(self.market, GBM | CurveGBM) and self.market.scales_with_spot
        return self.market

    def typical_vol(self) -> Tensor:
        """(n or 1, d): a ruler, over the trades' lives."""
        return self.market.typical_vol(self.spot, self.maturity)

    def greek_inputs(self) -> dict[str, str]:
        """Each Greek that is the slope in one number, with that number. Theta is minus its slope."""
        names = ["maturity", *parameters_of(self.market)]
        if isinstance(self.market, Carry):
            names.remove("age")  # theta moves it
        return {self.kinds[name].greek or f"{name}_slope": name for name in names}

    def greek_axes(self) -> dict[str, int]:
        """Every Greek that the market has, with its number of asset axes."""
        axes = {"delta": 1, "gamma": 2} | ({"vega": 1} if self.market.has_vol() else {})
        return axes | {greek: self.kinds[name].asset_axes for greek, name in self.greek_inputs().items()}

    def values(self) -> dict[str, Tensor]:
        own = {"spot": self.spot, "maturity": self.maturity}
        return own | parameters_of(self.payoff) | parameters_of(self.market)

    def with_values(self, **values: Tensor) -> "Trades":
        def update(holder: Any) -> Any:
            own = {name: value for name, value in values.items() if name in vars(holder)}
            return replace(holder, **own) if own else holder

        contract = replace(self.contract, payoff=update(self.payoff))
        spot, maturity = values.get("spot", self.spot), values.get("maturity", self.maturity)
        return Trades(contract, update(self.market), spot, maturity)

    def with_vol_shifted(self, change: Tensor) -> "Trades":
        """`change` (n or 1, d) is added to each asset's volatility."""
        return replace(self, market=self.market.shifted_vol(change))

    def at_state(self, state: Tensor) -> "Trades":
        """With the spots, and then the market's states, from the columns of `state` (n, s)."""
        names, values = ("spot", *self.market.states), self.values()
        parts = state.split([values[name].shape[1:].numel() for name in names], 1) if names[1:] else [state]
        shaped = (part.reshape(-1, *values[name].shape[1:]) for name, part in zip(names, parts))
        return self.with_values(**dict(zip(names, shaped)))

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

        Between them are the market's own steps. Trades whose dates are listed must share their maturity.
        """
        maturity = self.maturity.max().item()
        schedules = self.contract.schedules(maturity)
        steps = n_steps or (0 if schedules else AMERICAN_DATES if self.contract.is_early else 100)
        grid = Grid.of(schedules | ({"steps": steps} if steps else {}), maturity)
        return grid.stepped(self.market.steps_a_year)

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
        if isinstance(self.market, Carry):
            trades = trades.with_values(age=self.market.age + years)
        if isinstance(self.payoff, CallableNote) and _begins_today(self.payoff.observation_dates):
            is_alive = self.spot.amin(1) < self.payoff.autocall_level
            years = years * is_alive  # the coupon of a note that is called today accrues no further
        if isinstance(self.payoff, Note):
            return trades.with_values(elapsed=self.payoff.elapsed + years)
        return trades

    def has_flat(self) -> Tensor:
        """(n,): the trades under curves, cash dividends or a quanto that have the same price in a flat market."""
        if not isinstance(self.market, Carry):
            return self.rows(0).bool()
        return self.market.has_flat(self.maturity, european=not self.contract.traits).expand(len(self))

    def flattened(self) -> "Trades":
        """In that flat market."""
        assert isinstance(self.market, Carry)
        return replace(self, market=self.market.flattened(self.maturity))

    def with_shared_market(self) -> "Trades":
        """With one value of the maturity, and of each of the market's numbers, where all the trades agree in it."""
        values = {"maturity": self.maturity} | parameters_of(self.market)
        return self.with_values(
            **{name: value[:1] for name, value in values.items() if (value == value[0]).all()}
        )

    def share_paths(self) -> bool:
        return all(len(value) == 1 for value in (self.maturity, *parameters_of(self.market).values()))

    def steps(self, grid: Grid) -> LogSteps:
        return self.gbm.steps(self.maturity[:, None] * grid.times(self.spot), self.spot.dtype)

    def unit_path(self, grid: Grid, normals: Tensor, correlated: bool = False) -> Path:
        """GBM's paths from spots of 1. `normals` are (d, paths, steps), or have a first axis for the trades."""
        steps, times = self.steps(grid), self.maturity[:, None] * grid.times(self.spot)
        growth = steps.growth(normals if correlated else steps.correlate(normals))
        return Path(growth, times, grid, self.gbm.vol, self.market.accrued(times))

    def scale_path(self, unit: Path) -> Path:
        # Transposed, so that the result keeps the layout of the paths and not that of the spots.
        return replace(
            unit, spot=(unit.spot.permute(1, 3, 0, 2) * self.spot[:, :, None, None]).permute(2, 0, 3, 1)
        )

    def path(self, grid: Grid, normals: Tensor) -> Path:
        """On the grid's dates. `normals` are (drivers, paths, steps of `grid.fine`), or (n, ...) likewise."""
        times, d = self.times(grid), self.n_assets
        x = self.market.simulate(self.spot, grid.divided(times), normals, grid.fine_columns)
        return Path(x[..., :d], times, grid, self.typical_vol(), self.market.accrued(times), x[..., d:])

    def discounted_payoff(self, path: Path) -> Tensor:
        """(paths, n)."""
        paid = self.payoff(path) if isinstance(self.payoff, PathPayoff) else self.payoff(path.spot[:, :, -1])
        check_payment(self.payoff, paid, path.spot.shape[:2])
        return self.discount() * paid

    def at_expiry(self) -> Tensor:
        """(n,): the price where the maturity is 0. It passes through the forwards, which gives theta."""
        if not self.payoff.path_dependent:
            return self.discount() * self.payoff(self.forward())
        if is_continuous_barrier(barrier := self.payoff):  # today's spot settles it, so no path is needed
            is_hit = barrier.is_hit(self.spot[:, 0])
            vanilla = self.discount() * (barrier.sign * (self.forward()[:, 0] - barrier.strike)).relu()
            if barrier.knocks_out:
                return torch.where(is_hit, barrier.rebate, vanilla)
            return torch.where(is_hit, vanilla, self.discount() * barrier.rebate)
        grid = self.grid()
        still = self.spot.new_zeros(self.n_drivers, 1, grid.fine.n_steps)
        path = self.path(grid, still)
        if (
            self.market.steps_a_year
        ):  # a scheme has no slopes at a step of 0, where the spots stay as they are
            path = replace(path, spot=self.spot[None, :, None].expand_as(path.spot))
        return self.discounted_payoff(path)[0]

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


def _begins_today(dates: Dates | None) -> bool:
    return isinstance(dates, tuple) and dates[:1] == (0,)


def default_weights(contract: Contract, n_assets: int) -> dict[str, float]:
    """Omitted weights are 1 / d."""
    return {"weights": 1 / n_assets} if getattr(contract.payoff, "weights", 0) is None else {}


def check_field_names(payoff: type[Payoff], market: type[Market]) -> None:
    """A trade's numbers go by name alone, so the market's would overwrite a payoff's of the same name."""
    taken = ["spot", "maturity", *(field.name for field in fields(market))]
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
