"""One book under several dynamics, with the prices side by side: a measure of model risk."""

from dataclasses import dataclass, replace

from pricing_nn.books.bar import Bar
from pricing_nn.books.book import Book
from pricing_nn.books.bulk.workers import Workers
from pricing_nn.books.inputs import Inputs
from pricing_nn.books.ledger import Ledger
from pricing_nn.books.reading.dynamics import Dynamics
from pricing_nn.books.valuation import Valuation
from pricing_nn.errors import InvalidInput


@dataclass(frozen=True)
class Comparison:
    """`book` is under the first of the dynamics, but for the rows that name their own. If there are several,
    `others` has it under each of them, whatever the rows name.
    """

    inputs: Inputs
    book: Book
    others: dict[str, Book]

    @classmethod
    def read(cls, inputs: Inputs) -> "Comparison":
        """Their `dynamics` is one name, or several in a list or with commas between them."""
        dynamics = inputs.dynamics
        listed = dynamics.split(",") if isinstance(dynamics, str) else dynamics or ()
        names = list(dict.fromkeys(Dynamics(inputs.markets).named(name.strip()).name() for name in listed))
        if "local_vol" in names and inputs.data is None:
            raise InvalidInput("dynamics is local_vol, which needs today's volatilities. Add --market.")
        table = inputs.table
        book = inputs.read(table, names[0] if names else None)
        if len(names) < 2:
            return cls(inputs, book, {})
        has_own = book.sheet.filled("dynamics").any()
        alone = replace(table, keys=tuple("dynamicsused" if key == "dynamics" else key for key in table.keys))
        others = {name: inputs.read(alone, name) if has_own or name != names[0] else book for name in names}
        return cls(inputs, book, others)

    def value(self, greeks: bool, bar: Bar, workers: Workers) -> Valuation:
        """Greeks and scenarios are those of `book`. An interrupt ends the work, as in `value_book`."""
        router = self.inputs.router
        valuation = workers.value(self.book, router, greeks, self.inputs.scenarios, bar)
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
