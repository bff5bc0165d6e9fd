"""What is known of each row of a book so far, and what is still due."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from torch import Tensor

from pricing_nn.books.book import Book
from pricing_nn.books.reading.dynamics import own_greeks
from pricing_nn.contracts.ended import Ended
from pricing_nn.markets import Market
from pricing_nn.settings import LARGEST

RESULTS = ("price", "value", "method", "error", "status", "dynamics_used")
BOOK_GREEKS = ("delta", "gamma", "vega", "theta", "rho")
TOO_EXTREME = "its numbers are too extreme to price. Check their units."

Index = np.ndarray | tuple[np.ndarray, np.ndarray | int]


def greeks_of(market: type[Market]) -> list[str]:
    """What a row under this market is asked for."""
    return list(dict.fromkeys([*BOOK_GREEKS, *own_greeks(market)]))


def greek_names(book: Book) -> list[str]:
    """Those of any of its rows."""
    markets = dict.fromkeys(block.dynamics for block in book.blocks)
    return list(dict.fromkeys([*BOOK_GREEKS, *(name for market in markets for name in own_greeks(market))]))


def greek_columns(names: Sequence[str]) -> list[str]:
    """The usual Greeks and their errors, and then the markets' slopes and theirs."""
    groups = (BOOK_GREEKS, [name for name in names if name not in BOOK_GREEKS])
    return [name + ending for group in groups for ending in ("", "_error") for name in group]


def profit_columns(scenarios: Sequence[str]) -> list[str]:
    return [column for name in scenarios for column in (name, f"{name}_error")]


@dataclass(frozen=True)
class Entries:
    """All that a ledger holds of some of its rows."""

    rows: np.ndarray
    arrays: dict[str, np.ndarray]
    faults: dict[int, str]
    notes: Counter[str]
    cautions: Counter[str]


class Ledger:
    """A result stays due until it is whole, so that an interrupt at any moment leaves a true record.

    `advance` hears how many results have ceased to be due.
    """

    def __init__(
        self, book: Book, greeks: bool, scenarios: Sequence[str], advance: Callable[[int], None]
    ) -> None:
        n = len(book.table)
        self.book = book
        self.scenarios = scenarios
        self._advance = advance

        self.leading: dict[str, np.ndarray] = {}  # columns that go before the price
        self.price = np.full(n, np.nan)
        self.error = np.full(n, np.nan)
        self.method = np.full(n, "", object)
        self.dynamics = np.full(n, "", object)
        self.greek_names = greek_names(book) if greeks else []
        self.greeks = {name: np.full(n, None, object) for name in greek_columns(self.greek_names) if greeks}
        self.profits = np.full((n, len(scenarios), 2), np.nan)  # of the holding, and its error
        # Each error over its aim. A Greek's is that of its worst entry.
        self.overshoot = {name: np.zeros(n, np.float32) for name in ("price", *self.greek_names)}
        # Sentences for the summary, each with the number of trades that it is about.
        self.notes = Counter(book.notes)
        self.cautions: Counter[str] = Counter()
        self.passed_over = np.full(n, "", object)  # why a live pricer left the row, or a profit, to an engine
        self.is_another_trade = np.zeros(n, bool)  # than that pricer's, by its terms and its id

        self.price_due = np.zeros(n, bool)
        self.greeks_due = np.zeros((n, len(self.greek_names)), bool)
        for block in book.blocks:
            self.price_due[block.rows] = True
            if not isinstance(block.trades.payoff, Ended):  # whose market is only a stand-in
                self.dynamics[block.rows] = block.dynamics.name()
            if greeks:
                self.greeks_due[block.rows] = np.isin(self.greek_names, greeks_of(block.dynamics))
        book.sheet.refuse(np.flatnonzero(abs(book.holding) > LARGEST), TOO_EXTREME)
        self.price_due[list(book.sheet.faults)] = False
        self.greeks_due &= self.price_due[:, None]
        self.profits_due = self.price_due[:, None].repeat(len(scenarios), 1)

    def count_due(self) -> int:
        return sum(int(np.count_nonzero(due)) for due in (self.price_due, self.greeks_due, self.profits_due))

    def settle(self, due: np.ndarray, index: Index) -> None:
        """Marks entries of one of the `_due` masks as no longer awaited."""
        count = int(np.count_nonzero(due[index]))
        due[index] = False
        self._advance(count)

    def abandon(self, due: np.ndarray, rows: np.ndarray, reason: str) -> None:
        """Gives up what these rows lack in one of the `_due` masks. With no price they have nothing."""
        self.book.sheet.refuse(rows, reason)
        for mask in (self.profits_due, self.greeks_due, due) if due is self.price_due else (due,):
            self.settle(mask, rows)

    def enter_prices(
        self, rows: np.ndarray, method: str, price: Tensor, error: Tensor, tolerance: Tensor
    ) -> None:
        finite = (price.isfinite() & error.isfinite()).numpy()
        self.abandon(self.price_due, rows[~finite], TOO_EXTREME)
        rows = rows[finite]
        self.method[rows] = method
        self.error[rows] = error.numpy()[finite]
        self.overshoot["price"][rows] = (error / tolerance).float().numpy()[finite]
        self.price[rows] = price.numpy()[finite]
        self.settle(self.price_due, rows)

    def enter_greek(self, rows: np.ndarray, name: str, value: Tensor, error: Tensor, aim: Tensor) -> None:
        """The tensors are (n, d), or (n, 1) for a Greek that has no asset axis."""
        finite = (value.isfinite() & error.isfinite()).all(1)
        self.book.sheet.refuse(
            rows[~finite.numpy()], f"its {name} is not a finite number. Check its numbers and their units."
        )
        known = rows[finite.numpy()]
        self.overshoot[name][known] = (error / aim).amax(1)[finite].float().numpy()
        for column, entries in ((f"{name}_error", error), (name, value)):
            cells = entries[finite].squeeze(1).tolist()
            self.greeks[column][known] = np.fromiter(cells, object, len(cells))
        self.settle(self.greeks_due, (rows, self.greek_names.index(name)))

    def enter_profits(
        self, rows: np.ndarray, scenarios: np.ndarray, change: np.ndarray, error: np.ndarray
    ) -> None:
        """For pairs of a row and a scenario: the change in the price of one contract, and its error."""
        holding = self.book.holding[rows]
        entries = np.stack([holding * change + 0.0, abs(holding) * error], 1)
        finite = np.isfinite(entries).all(1)
        self.refuse_profits(rows[~finite], scenarios[~finite], "makes its numbers too extreme to price")
        self.profits[rows[finite], scenarios[finite]] = entries[finite]
        self.settle(self.profits_due, (rows, scenarios))

    def refuse_profits(
        self, rows: np.ndarray, scenarios: np.ndarray, reason: str, fix: str = "Make that shock smaller"
    ) -> None:
        """The rows keep their prices and their other profits."""
        for first in np.unique(rows, return_index=True)[1]:
            name = self.scenarios[scenarios[first]]
            self.book.sheet.refuse([rows[first]], f"scenario {name!r} {reason}. {fix}.")
        self.settle(self.profits_due, (rows, scenarios))

    def _arrays(self) -> dict[str, np.ndarray]:
        """By name, each of which has an entry a row."""
        arrays = {name: cells for name, cells in vars(self).items() if isinstance(cells, np.ndarray)}
        for name, group in vars(self).items():
            if isinstance(group, dict):
                arrays |= {
                    f"{name}.{key}": cells for key, cells in group.items() if isinstance(cells, np.ndarray)
                }
        return arrays

    def entries(self, rows: np.ndarray) -> Entries:
        faults = self.book.sheet.faults
        return Entries(
            rows,
            {name: cells[rows] for name, cells in self._arrays().items()},
            {row: faults[row] for row in rows.tolist() if row in faults},
            self.notes,
            self.cautions,
        )

    def enter(self, entries: Entries) -> int:
        """From another ledger of the same job, for rows that are untouched here. Gives how many results that settles."""
        masks = ("price_due", "greeks_due", "profits_due")
        arrays = self._arrays()
        settled = sum(int(arrays[name][entries.rows].sum() - entries.arrays[name].sum()) for name in masks)
        self.book.sheet.faults.update(entries.faults)
        self.notes.update(entries.notes)
        self.cautions.update(entries.cautions)
        for name in sorted(arrays, key=masks.__contains__):  # the masks last, in case of an interrupt
            arrays[name][entries.rows] = entries.arrays[name]
        return settled

    def unfinished(self) -> np.ndarray:
        """(n,)."""
        return self.price_due | self.greeks_due.any(1) | self.profits_due.any(1)

    def results(self) -> pd.DataFrame:
        """A row for each of the book's."""
        lacks_greeks = self.greeks_due.any(1)
        lacks_profits = self.profits_due.any(1)
        status = np.full(len(self.price), "ok", object)
        status[lacks_greeks] = "interrupted: it has its price, but not all its Greeks"
        status[lacks_profits] = "interrupted: it has its price, but not all its scenarios"
        status[lacks_greeks & lacks_profits] = (
            "interrupted: it has its price, but not all its Greeks or scenarios"
        )
        status[np.isnan(self.price)] = "interrupted: it was not priced"
        faults = self.book.sheet.faults
        status[list(faults)] = list(faults.values())
        columns = {
            **self.leading,
            "price": self.price,
            "value": self.price * self.book.holding + 0.0,  # the sum turns -0.0 into 0.0
            "method": self.method,
            "error": self.error,
            "status": status,
            "dynamics_used": np.where(np.isnan(self.price), "", self.dynamics),
        }
        series = {
            name: pd.Series(cells, dtype=cells.dtype) for name, cells in (columns | self.greeks).items()
        }
        return pd.DataFrame(series)

    def profit_table(self) -> pd.DataFrame:
        """A row for each of the book's, and for each scenario its profit and then its error."""
        cells = self.profits.reshape(len(self.price), 2 * len(self.scenarios))
        return pd.DataFrame(cells, columns=profit_columns(self.scenarios), copy=False)
