"""From each trade's currency to that of the totals."""

from dataclasses import dataclass

import numpy as np

from pricing_nn.books.book import Book
from pricing_nn.books.ledger import Ledger
from pricing_nn.books.market_data.source import symbol
from pricing_nn.books.shocks import Shocks
from pricing_nn.books.underlyings import BookUnderlyings
from pricing_nn.books.words import in_words
from pricing_nn.errors import InvalidInput


@dataclass(frozen=True)
class Conversion:
    currency: str  # of the totals; empty if nothing names it
    currencies: np.ndarray  # (n,): the trades'
    rates: (
        np.ndarray
    )  # (n,): the price of each in the totals' currency. NaN if only refused or ended rows have it

    @classmethod
    def of(cls, book: Book, underlyings: BookUnderlyings, asked: str | None) -> "Conversion":
        """Refuses, before any work, a book whose values could not be added."""
        currencies = underlyings.currencies
        held = sorted(set(currencies[underlyings.codes >= 0]))
        if len(held) > 1 and "" in held:
            row = np.flatnonzero((currencies == "") & (underlyings.codes >= 0))[0]
            raise InvalidInput(
                f"{book.table.where(row)}: currency is missing, and other trades are in {in_words(held[1:])}. "
                "Fill it in."
            )
        if len(held) > 1 and not asked:
            folder = "" if book.data else ", and their exchange rates in the spots.csv of a --market"
            raise InvalidInput(
                f"The trades are in {in_words(held)}. Give the currency of the totals, as in "
                f"--currency {held[0]}{folder}."
            )
        currency = symbol(asked) if asked else "".join(held)
        if held == [""]:  # then `asked` only names it
            currencies = np.full(len(currencies), currency, object)
        rates = np.where(currencies == currency, 1.0, np.nan)
        for other in set(held) - {"", currency}:
            rates[currencies == other] = _exchange_rate(book, other, currency)
        return cls(currency, currencies, rates)

    def converted(self, amounts: np.ndarray) -> np.ndarray:
        """(n, 2) -> (n, 2). Nothing is worth nothing in any currency."""
        return np.where(amounts == 0, 0.0, amounts * self.rates[:, None])

    def profits(self, ledger: Ledger, shocks: Shocks, count: int) -> np.ndarray:
        """(n, count, 2): each trade's profit in the first `count` scenarios, and its error.

        That is (value + profit) x the shocked exchange rate, less value x today's.
        """
        profits = ledger.profits[:, :count].copy()
        value = ledger.price * ledger.book.holding
        error = ledger.error * abs(ledger.book.holding)
        for other in set(self.currencies[np.isfinite(self.rates)]) - {self.currency}:
            rows = self.currencies == other
            growth = shocks.exchange_growth(other, self.currency)[:count]
            growth = np.where(np.isfinite(growth), growth, np.nan)
            rate = self.rates[rows, None]
            profits[rows, :, 0] = rate * (profits[rows, :, 0] * growth + value[rows, None] * (growth - 1))
            profits[rows, :, 1] = rate * (profits[rows, :, 1] * growth + error[rows, None] * abs(growth - 1))
        return profits


def _exchange_rate(book: Book, foreign: str, domestic: str) -> float:
    data = book.data
    if data is None or data.exchange(foreign, domestic, data.spots.__contains__)[0] not in data.spots:
        place = data.spots.file if data else "the spots.csv of a --market"
        raise InvalidInput(
            f"Trades are in {foreign}, and the totals in {domestic!r:.20}, but there is no exchange rate. "
            f"Add {foreign}{domestic:.20}, the price of one {foreign}, to {place}."
        )
    if data.spot(data.exchange(foreign, domestic, data.spots.__contains__)[0]) <= 0:
        raise InvalidInput(f"In {data.spots.file} the rate of {foreign} and {domestic} is 0. Correct it.")
    return data.exchange_rate(foreign, domestic)
