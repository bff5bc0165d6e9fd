"""What a kind of product does with time that has passed, and the kinds that remember nothing of it."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import torch
from torch import Tensor

from pricing_nn.books.history.past import Past
from pricing_nn.books.reading.columns import field_keys
from pricing_nn.contracts import Bermudan, Contract, Dates, Grid, Path
from pricing_nn.contracts.replay import TODAY
from pricing_nn.errors import InvalidInput, Unsupported
from pricing_nn.markets import Carry
from pricing_nn.problem import Trades


@dataclass(frozen=True)
class Today:
    """Like rows with their state, and with the dates that remain."""

    contract: Contract
    ended: dict[str, Tensor] = field(default_factory=dict)  # a mask (n,) for each of `ENDINGS` that occurs


@dataclass(frozen=True)
class Later:
    """The same contracts at a later date. Each of `cash` and `ended` is (n,), or one value for all."""

    contract: Contract
    cash: Tensor | float = 0.0  # paid in the meantime
    ended: Tensor | bool = False


def dates_left(dates: Dates, maturity: float, years: float) -> tuple[float, ...]:
    """As seen `years` later. A date on that day is still to come."""
    listed = [maturity * (k + 1) / dates for k in range(dates)] if isinstance(dates, int) else dates
    return tuple(date - years if date > years + TODAY else 0.0 for date in listed if date >= years - TODAY)


def passes(dates: Dates, years: float) -> bool:
    """A count of dates stays equally spaced up to the maturity, so none of them passes."""
    return not isinstance(dates, int) and bool(dates) and dates[0] < years - TODAY


class History:
    """Of a payoff on the spots alone. A Bermudan that is still in the book was not exercised."""

    is_dated: ClassVar[bool] = True  # whether it has an expiry
    from_issue: ClassVar[str] = ""  # a schedule that begins on the issue date, if it is given as a frequency
    frequencies: ClassVar[dict[str, str]] = {}  # of the schedules that a row may leave out

    def today(self, past: Past) -> Today:
        """A row whose past is not known well enough is refused through `past`."""
        if past.ahead.get("exercise_dates") == ():
            return Today(past.contract(exercise_dates=(past.maturity,)))
        return Today(past.contract())

    def later(self, trades: Trades, years: float) -> Later:
        """If the spots stay where they are. It means nothing for a trade that matures in that time."""
        contract = self.with_terms(trades.contract, **self.elapsed(trades, years))
        if isinstance(contract.exercise, Bermudan) and contract.has_listed_dates:
            dates = contract.exercise.dates
            left = set(dates_left(dates, 0, years))
            if passes(dates, years):  # the choice that it gave is the same at the same spot
                left.add(0.0)
            contract = replace(contract, exercise=Bermudan(tuple(sorted(left))))
        return Later(contract)

    def all_cash(self, trades: Trades) -> Tensor:
        """(n,): what is paid up to and at maturity if the spots stay where they are, with no interest."""
        return trades.payoff(trades.spot)

    @staticmethod
    def with_terms(contract: Contract, **terms: Any) -> Contract:
        return replace(contract, payoff=replace(contract.payoff, **terms)) if terms else contract

    def elapsed(self, trades: Trades, years: float) -> dict[str, Tensor]:
        elapsed = getattr(trades.payoff, "elapsed", None)
        return {} if elapsed is None else {"elapsed": elapsed + years}


class StockHistory(History):
    is_dated = False

    def later(self, trades: Trades, years: float) -> Later:
        """It earns the cash dividends that go ex by the new day, as a forward no longer loses them."""
        market = trades.market
        if not isinstance(market, Carry):
            return Later(trades.contract)
        _, today = market.ex_dates()
        _, left = replace(market, age=market.age + years).ex_dates()
        return Later(trades.contract, (today - left).sum((1, 2)))


class PathHistory(History):
    """Of a payoff that reads a whole path. Its field `elapsed` says that it keeps its own past in its fields."""

    def today(self, past: Past) -> Today:
        for name in filter(past.has_passed, past.schedules):
            raise InvalidInput(
                f"{name} has past dates, which {past.product.name} cannot replay. "
                "Book only what remains, or write it as a pn.Stepwise."
            )
        if "elapsed" not in field_keys(past.product.payoff):
            past.refuse_as_begun(
                past.age > 0, "its path so far would be left out. Book only what remains, with no issue date."
            )
        return Today(past.contract())

    def later(self, trades: Trades, years: float) -> Later:
        if any(passes(dates, years) for dates in self.schedules(trades).values()):
            raise Unsupported(
                f"a scenario's days pass one of its dates, which {trades.contract.product} cannot replay. "
                "Write it as a pn.Stepwise."
            )
        return Later(self.moved(trades, years))

    def moved(self, trades: Trades, years: float, **state: Tensor) -> Contract:
        """With this state, and the dates that remain."""
        terms: dict[str, Any] = self.elapsed(trades, years)
        if trades.contract.has_listed_dates:
            maturity = trades.maturity.max().item()
            terms |= {name: dates_left(own, maturity, years) for name, own in self.schedules(trades).items()}
        return self.with_terms(trades.contract, **terms | state)

    @staticmethod
    def schedules(trades: Trades) -> dict[str, Dates]:
        return trades.contract.schedules(trades.maturity.max().item())

    def all_cash(self, trades: Trades) -> Tensor:
        grid = Grid.of(self.schedules(trades), trades.maturity.max().item())
        times = trades.times(grid)
        spot = trades.spot[None, :, None].expand(-1, -1, grid.n_steps + 1, -1)
        still = Path(spot, times, grid, torch.zeros_like(trades.spot), torch.zeros_like(times))
        return trades.payoff(still)[0]
