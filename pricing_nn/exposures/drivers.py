"""What moves a book: one Brownian motion for each underlying and exchange rate, and their correlations."""

from collections import Counter
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np

from pricing_nn.books.book import Book
from pricing_nn.books.market_data import MarketData
from pricing_nn.books.market_data.correlations import Pair, pair
from pricing_nn.books.market_data.nearest import at_fault, is_valid
from pricing_nn.books.words import in_words
from pricing_nn.errors import InvalidInput, PricingError
from pricing_nn.exposures.trades import Held
from pricing_nn.markets import Curve

MOST_DRIVERS = 500
_SAME_CORR = 1e-6


@dataclass(frozen=True)
class Exchange:
    """The price of a foreign currency in that of the totals. It is lognormal, at the volatilities at the money."""

    driver: str  # its name in the market's spots
    sign: int  # -1 if that is the inverse rate
    spellings: dict[
        str, int
    ]  # the names under which its correlations may stand, each with its sign to the driver
    vols: Curve
    foreign_rates: Curve
    rates: Curve

    @classmethod
    def of(cls, data: MarketData, foreign: str, domestic: str) -> "Exchange":
        driver, sign = data.exchange(foreign, domestic, data.spots.__contains__)
        quoted, _ = data.exchange(foreign, domestic, data.vols.__contains__)
        if quoted not in data.vols:
            raise InvalidInput(
                f"it is in {foreign}, so its exposure in {domestic} needs the volatility of {driver}. "
                f"Add that to {data.vols.file}."
            )
        curves = []
        for currency in (foreign, domestic):
            if (rate := data.rate(currency)) is None:
                raise InvalidInput(
                    f"it is in {foreign}, so its exposure in {domestic} needs the rates of {currency}. "
                    f"Add them to {data.curves.file}."
                )
            curves.append(Curve.of(rate))
        spellings = {driver: 1, foreign + domestic: sign, domestic + foreign: -sign}
        return cls(driver, sign, spellings, Curve.of(data.vol_curve(quoted)), *curves)


@dataclass(frozen=True)
class Drivers:
    names: list[str]
    corr: np.ndarray  # (m, m)
    exchanges: dict[str, Exchange]  # by foreign currency
    held: list[Held]  # the rows that they serve

    @classmethod
    def of(cls, book: Book, rows: list[Held], currency: str) -> "Drivers":
        """A pair has the correlation that its trades have, or else the market's. Rows that lack one are refused."""
        exchanges: dict[str, Exchange] = {}
        stated: dict[Pair, tuple[float, int]] = {}
        for held in rows:
            try:
                if held.currency not in ("", currency, *exchanges):
                    assert book.data
                    exchanges[held.currency] = Exchange.of(book.data, held.currency, currency)
                stated = stated | _own_correlations(held, stated, book)
            except PricingError as error:
                book.sheet.refuse([held.row], str(error))

        def drivers_of(held: Held) -> list[str]:
            return [*held.names, *([exchanges[held.currency].driver] if held.currency in exchanges else [])]

        def sound() -> list[Held]:
            return [held for held in rows if held.row not in book.sheet.faults]

        names = list(dict.fromkeys(name for held in sound() for name in drivers_of(held)))
        if len(names) > MOST_DRIVERS:
            raise InvalidInput(
                f"The book has {len(names):,} underlyings, and the limit is {MOST_DRIVERS}. Split it."
            )
        table = _table(names, stated, exchanges, book.data)
        while True:
            counts = Counter(name for held in sound() for name in drivers_of(held))
            kept = [place for place, name in enumerate(names) if counts[name]]
            names, table = [names[place] for place in kept], table[np.ix_(kept, kept)]
            gaps = np.isnan(table)
            if not gaps.any():
                break
            # The name that is most to blame, and of those the one that costs the fewest trades.
            worst = max(
                range(len(names)), key=lambda place: (gaps[place].sum(), -counts[names[place]], place)
            )
            others = [name for name, lacks in zip(names, gaps[worst]) if lacks]
            lacking = [held.row for held in sound() if names[worst] in drivers_of(held)]
            book.sheet.refuse(lacking, _lack(names[worst], others, book.data))
        if names and not is_valid(table):
            raise InvalidInput(
                f"The correlations among {in_words([names[place] for place in at_fault(table)])} contradict each "
                "other, so the book cannot be simulated as one. Correct them, in its rows or in the market."
            )
        used = {
            foreign: own
            for foreign, own in exchanges.items()
            if foreign in {held.currency for held in sound()}
        }
        return cls(names, table, used, sound())


def _own_correlations(
    held: Held, stated: dict[Pair, tuple[float, int]], book: Book
) -> dict[Pair, tuple[float, int]]:
    """Those of its pairs that are not yet `stated`, each with its row. The others must agree."""
    corr = held.trade.values()["corr"][0].tolist()
    found: dict[Pair, tuple[float, int]] = {}
    for (first, name), (second, other) in combinations(enumerate(held.names), 2):
        own = corr[first][second]
        key = pair(name, other)
        if name == other and own < 1 - _SAME_CORR:
            raise InvalidInput(
                f"it names {name} twice, with a correlation of {own:g}. Give each asset its own name."
            )
        known, row = stated.get(key) or found.setdefault(key, (own, held.row))
        if abs(known - own) > _SAME_CORR:
            raise InvalidInput(
                f"its correlation of {name} and {other} is {own:g}, and that of {book.table.where(row)} is "
                f"{known:g}. One simulation has one: make them agree."
            )
    return found


def _table(
    names: list[str],
    stated: dict[Pair, tuple[float, int]],
    exchanges: dict[str, Exchange],
    data: MarketData | None,
) -> np.ndarray:
    """(m, m), with NaN for a pair that nothing gives."""
    spellings = {name: {name: 1} for name in names} | {
        own.driver: own.spellings for own in exchanges.values()
    }

    def corr(name: str, other: str) -> float:
        if pair(name, other) in stated:
            return stated[pair(name, other)][0]
        for (first, sign), (second, other_sign) in product(spellings[name].items(), spellings[other].items()):
            if data and pair(first, second) in data.correlations:
                return sign * other_sign * data.correlation(first, second)
        return np.nan

    table = np.eye(len(names))
    for (row, name), (column, other) in combinations(enumerate(names), 2):
        table[row, column] = table[column, row] = corr(name, other)
    return table


def _lack(name: str, others: list[str], data: MarketData | None) -> str:
    listed = in_words(others if len(others) <= 5 else [*others[:4], f"{len(others) - 4} more"])
    place = data.correlations.file if data else "the correlations.csv of a --market"
    return f"netting it needs the correlation of {name} with {listed}. Add that to {place}."
