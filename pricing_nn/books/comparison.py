"""One book under several dynamics, with the prices side by side: a measure of model risk."""

import datetime
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from pricing_nn.books.bar import Bar
from pricing_nn.books.book import Book
from pricing_nn.books.brokers.positions import open_book
from pricing_nn.books.bulk.workers import Workers
from pricing_nn.books.ledger import Ledger
from pricing_nn.books.market_data import MarketData
from pricing_nn.books.reading.dynamics import Dynamics
from pricing_nn.books.routing import Router
from pricing_nn.books.scenarios import Scenarios
from pricing_nn.books.valuation import Valuation
from pricing_nn.contracts import Payoff
from pricing_nn.errors import InvalidInput
from pricing_nn.markets import Market


@dataclass(frozen=True)
class Comparison:
    """`book` is under the first of the dynamics, but for the rows that name their own. If there are several,
    `others` has it under each of them, whatever the rows name.
    """

    book: Book
    others: dict[str, Book]

    @classmethod
    def read(
        cls,
        source: str | Path | pd.DataFrame,
        date: datetime.date | str | None,
        payoffs: Collection[type[Payoff]],
        keep: Collection[str],
        markets: Collection[type[Market]],
        dynamics: str | Sequence[str] | None,
        data: MarketData | None,
        exercise: str | None = None,
        multiplier: float | None = None,
    ) -> "Comparison":
        """`dynamics` is one name, or several in a list or with commas between them. The last two are `open_book`'s."""
        listed = dynamics.split(",") if isinstance(dynamics, str) else dynamics or ()
        names = list(dict.fromkeys(Dynamics(markets).named(name.strip()).name() for name in listed))
        if "local_vol" in names and data is None:
            raise InvalidInput("dynamics is local_vol, which needs today's volatilities. Add --market.")
        table, data = open_book(source, data, exercise, multiplier)
        book = Book(table, date, payoffs, keep, markets, names[0] if names else None, data)
        if len(names) < 2:
            return cls(book, {})
        has_own = book.sheet.filled("dynamics").any()
        alone = replace(table, keys=tuple("dynamicsused" if key == "dynamics" else key for key in table.keys))
        others = {
            name: Book(alone, date, payoffs, keep, markets, name, data)
            if has_own or name != names[0]
            else book
            for name in names
        }
        return cls(book, others)

    def value(
        self,
        router: Router,
        greeks: bool,
        scenarios: Scenarios | None,
        bar: Bar,
        workers: Workers | None = None,
    ) -> Valuation:
        """Greeks and scenarios are those of `book`. An interrupt ends the work, as in `value_book`."""
        workers = workers or Workers()
        valuation = workers.value(self.book, router, greeks, scenarios, bar)
        interrupt = valuation.interrupt
        ledgers = {}
        for name, book in self.others.items():
            if book is self.book:
                ledgers[name] = valuation.ledger
            elif interrupt:
                ledgers[name] = Ledger(book, False, [], bar.advance)
            else:
                other = workers.value(book, router, False, None, bar)
                ledgers[name] = other.ledger
                interrupt = other.interrupt
        return replace(valuation, interrupt=interrupt, compared=ledgers)
