"""Today's market by underlying. It never changes: a shift gives another, which shares its fitted surfaces."""
# ruff: noqa: RUF009  (`Entries` are frozen, so they may be defaults)

import datetime
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Any, Self

import numpy as np

from pricing_nn.books.dates import Moment
from pricing_nn.books.market_data import files
from pricing_nn.books.market_data.correlations import Pair, pair, read_correlations
from pricing_nn.books.market_data.nearest import at_fault, is_valid, nearest_valid
from pricing_nn.books.market_data.shifts import Change, Shift
from pricing_nn.books.market_data.source import Entries, Source, symbol
from pricing_nn.books.market_data.vols import VolQuotes, term_structure
from pricing_nn.books.reading.times import read_today
from pricing_nn.books.words import canonical, in_words
from pricing_nn.errors import InvalidInput
from pricing_nn.markets import Curve, Dividends, Heston, Market, RoughBergomi
from pricing_nn.markets.surface import Surface


def missing(entries: Entries[Any, Any], what: str, name: str, column: str) -> InvalidInput:
    """`column` is the one in which a row may give it."""
    if not name:
        return InvalidInput(f"{column} is missing. Fill it in, or name the trade's underlyings.")
    return InvalidInput(
        f"{entries.file} has no {what} for {name}. Add it there, or give the trade its {column}."
    )


@dataclass(frozen=True, eq=False, repr=False)
class MarketData:
    """What a market folder holds: docs/market_data.md. A number that it lacks raises InvalidInput, and is never 0.

    >>> data = MarketData.load("docs/examples/market", date="2026-03-02")
    >>> market = data.market_for(["ACME", "BOLT"])
    """

    today: Moment | None = None
    spots: Entries[str, files.Spot] = Entries("spots.csv")
    curves: Entries[str, float | Curve] = Entries("curves.csv")
    vols: Entries[str, VolQuotes] = Entries("vols.csv")
    dividends: Entries[str, Dividends | None] = Entries("dividends.csv")
    correlations: Entries[Pair, float] = Entries("correlations.csv")
    closes: Entries[str, dict[datetime.date, float]] = Entries("fixings.csv")
    heston: Entries[str, dict[str, float]] = Entries("heston.csv")
    rough_bergomi: Entries[str, dict[str, float]] = Entries("rough_bergomi.csv")
    paths: tuple[Path, ...] = ()  # of the files that were read
    notes: tuple[str, ...] = ()  # sentences for a summary
    cautions: tuple[str, ...] = ()  # and for warnings
    shifts: tuple[Shift, ...] = ()
    _surfaces: dict[tuple[str, float | Curve, Dividends | None], Surface | str] = field(default_factory=dict)

    @classmethod
    def load(
        cls, path: str | Path, date: datetime.date | str | None = None, repair_corr: bool = False
    ) -> "MarketData":
        """From a folder, or a workbook. `date` is today, from which the files' dates are counted.

        With `repair_corr` an impossible table of correlations becomes the nearest valid one, as `cautions` says.
        """
        source = Source(Path(path), read_today(date))
        spots = files.read_spots(source)
        vols = files.read_vols(source, spots)
        correlations, repairs = read_correlations(source, {*spots, *vols}, repair_corr)
        data = cls(
            source.today,
            spots,
            files.read_curves(source),
            vols,
            files.read_dividends(source),
            correlations,
            files.read_fixings(source),
            files.read_model(source, Heston),
            files.read_model(source, RoughBergomi),
            source.paths(),
        )
        unread = [f"{title} is not read: its name is not one of a market's." for title in source.unread]
        return replace(data, notes=tuple(source.notes()), cautions=(*repairs, *unread, *data._strays()))

    def _strays(self) -> list[str]:
        """A misspelt name would leave its underlying paying nothing, and no row would be refused for that."""
        yields = [name for name in self.curves if name not in self.currencies]
        quoted = [name for name in self.vols if name not in self.spots and not self.exchanged(name)[0]]
        return [
            f"{entries.file} names {in_words(strays[:5])}, which {self.spots.file} does not. Check the spelling."
            for entries, names in (
                (self.curves, yields),
                (self.dividends, self.dividends),
                (self.vols, quoted),
            )
            if (strays := [name for name in names if name not in self.spots])
        ]

    def __repr__(self) -> str:
        return f"MarketData({len(list(self.spots)):,} underlyings, date={self.today})"

    @cached_property
    def currencies(self) -> tuple[str, ...]:
        """The names of the curves that are rates, and not yields."""
        stated = {spot.currency for spot in self.spots.sound().values()}
        return tuple(
            name
            for name in self.curves
            if name in stated or (len(name) == 3 and not any(name in e for e in (self.spots, self.vols)))
        )

    def spot(self, name: str) -> float:
        """In the underlying's own currency."""
        found = self.spots.get(name := symbol(name))
        if found is None:
            raise missing(self.spots, "spot", name, "spot")
        return found.price * float(np.prod([1 + shift.spots.of(name) for shift in self.shifts]))

    def currency(self, name: str) -> str:
        """That which the market states for an underlying, or else empty."""
        found = self.spots.get(name := symbol(name))
        return (found.currency if found else "") or self.exchanged(name)[1]

    def exchanged(self, name: str) -> tuple[str, str]:
        """The two currencies of an exchange rate: USDEUR is the price of USD in EUR. Empty for any other name."""
        letters = canonical(name).upper()
        base, quote = letters[:3], letters[3:]
        found = self.spots.get(name)
        is_quoted = quote in self.currencies or (found and found.currency == quote)
        return (base, quote) if len(quote) == 3 and is_quoted else ("", "")

    def rate(self, currency: str) -> float | Curve | None:
        """Zero rates: a `Curve`, or one number if it is flat."""
        found = self.curves.get(currency := symbol(currency))
        change = sum(shift.rates.of(currency) for shift in self.shifts)
        if isinstance(found, Curve):
            return Curve(found.times, tuple(np.add(found.values, change))) if change else found
        return None if found is None else found + change

    def dividend(self, name: str) -> float | Curve:
        """The yield. That of an exchange rate is the interest on the currency that it prices."""
        if (found := self.curves.get(name := symbol(name))) is not None:
            return found
        if not (base := self.exchanged(name)[0]):
            return 0.0
        if (found := self.rate(base)) is None:
            raise missing(self.curves, f"{base} rate", name, "dividend")
        return found

    def cash_dividends(self, name: str) -> Dividends | None:
        """Those still to come, or None."""
        return self.dividends.get(symbol(name))

    def exchange(self, foreign: str, domestic: str, is_known: Callable[[str], bool]) -> tuple[str, int]:
        """This exchange rate's name as `is_known` has it, or else the spots; and -1 if that is its inverse, or 1."""
        foreign = symbol(foreign)
        domestic = symbol(domestic)
        spellings = [
            (base + joint + quote, sign)
            for base, quote, sign in ((foreign, domestic, 1), (domestic, foreign, -1))
            for joint in ("", "/", "-", "_", ".", " ")
        ]
        found = (each for has in (is_known, self.spots.__contains__) for each in spellings if has(each[0]))
        return next(found, spellings[0])

    def exchange_rate(self, foreign: str, domestic: str) -> float:
        """The price of one unit of `foreign` in `domestic`."""
        if symbol(foreign) == symbol(domestic):
            return 1.0
        name, sign = self.exchange(foreign, domestic, self.spots.__contains__)
        return self.spot(name) ** sign

    def correlation(self, name: str, other: str, column: str = "corr") -> float:
        key = pair(symbol(name), symbol(other))
        if key[0] == key[1] != "":
            return 1.0
        if (found := self.correlations.get(key)) is None:
            raise missing(self.correlations, "correlation", name and f"{name} and {other}", column)
        return min(1.0, max(-1.0, found + sum(shift.correlations.of(key) for shift in self.shifts)))

    def corr(self, names: Sequence[str]) -> np.ndarray:
        """(d, d). Where a shift makes it impossible, it is the nearest that is not."""
        matrix = np.eye(len(names))
        for row, column in combinations(range(len(names)), 2):
            matrix[row, column] = matrix[column, row] = self.correlation(names[row], names[column])
        if is_valid(matrix):
            return matrix
        if self.shifts:
            return nearest_valid(matrix)
        raise InvalidInput(
            f"in {self.correlations.file}, the correlations among {in_words([names[k] for k in at_fault(matrix)])} "
            "contradict each other. Correct them."
        )

    def fixings(self, name: str) -> dict[datetime.date, float]:
        """The closes up to today, in order. Today's is the spot."""
        closes = self.closes.get(symbol(name)) or {}
        if self.today is None:
            return dict(closes)
        past = {day: close for day, close in closes.items() if day < self.today.day}
        return past | {self.today.day: self.spot(name)}

    def vol_quotes(self, name: str) -> VolQuotes:
        if (found := self.vols.get(name := symbol(name))) is None:
            raise missing(self.vols, "volatility", name, "vol")
        return found

    def vol_change(self, name: str) -> float:
        """What the shifts add to an underlying's implied volatilities."""
        return sum(shift.vols.of(symbol(name)) for shift in self.shifts)

    def vol_curve(self, name: str) -> float | Curve:
        """The Black volatilities at the money."""
        quotes = self.vol_quotes(name)
        times, vols = quotes.at_the_money(self.unshifted.spot(name) if quotes.has_smile else np.nan)
        return term_structure(times, (vols + self.vol_change(name)).clip(0))

    def surface(self, name: str, **given: Any) -> Surface:
        """Fitted once, to the quotes as they were loaded. A `rate` serves if the market has none for the
        underlying, and `cash_dividends` replace its own.
        """
        data = self.unshifted
        quotes = data.vol_quotes(name := symbol(name))
        currency = data.currency(name) or data.only_currency
        rate = data.rate(currency)
        if rate is None and (rate := given.get("rate")) is None:
            raise data.no_rate(currency, name)
        dividends = given["cash_dividends"] if "cash_dividends" in given else data.cash_dividends(name)
        key = (name, rate, dividends)
        if key not in self._surfaces:
            spot = data.spot(name)
            dividend = data.dividend(name)
            try:
                self._surfaces[key] = quotes.fit(spot, rate, dividend, dividends)
            except InvalidInput as error:
                self._surfaces[key] = f"{name} in {self.vols.file}: {error}"
        found = self._surfaces[key]
        if isinstance(found, str):
            raise InvalidInput(found)
        return found

    @property
    def only_currency(self) -> str:
        """That of an underlying that states none. Empty unless just one has a curve."""
        return self.currencies[0] if len(self.currencies) == 1 else ""

    @cached_property
    def has_all_rates(self) -> bool:
        """Whether every underlying's currency has a curve."""
        return all(
            (spot.currency or self.only_currency) in self.curves for spot in self.spots.sound().values()
        )

    def no_rate(self, currency: str, name: str, column: str = "rate") -> InvalidInput:
        """Why the rate of `currency`, which is empty if it is not known, is lacking for this underlying."""
        if not currency and len(self.currencies) > 1:
            lack = f"{self.spots.file} has no currency for {name}" if name else "currency is missing"
            return InvalidInput(
                f"{lack}, and {self.curves.file} has {in_words(self.currencies[:9])}. Give one."
            )
        return missing(self.curves, f"{currency} rate".strip(), name or (currency and "the trade"), column)

    def market_for(
        self,
        names: str | Sequence[str],
        currency: str | None = None,
        dynamics: str | None = None,
        **given: Any,
    ) -> Market:
        """The market of a trade on these underlyings. It is a quanto in those whose currency is not `currency`.

        `dynamics` is "gbm", "local_vol", "heston" or "rough_bergomi"; by default, local volatility if there are
        smiles. `given` overrides the folder's: `rate`, `dividend`, `corr`, `vol`, a model's own numbers,
        `cash_dividends`, `foreign_rate`, `fx_vol` or `fx_corr`. The last four may be lists with None.
        """
        from pricing_nn.books.market_data.assembly import Request  # which imports this module

        return Request.of(self, names, currency, given).market(dynamics)

    def shifted(
        self,
        spots: float | Mapping[str, float] = 0.0,
        vols: float | Mapping[str, float] = 0.0,
        rates: float | Mapping[str, float] = 0.0,
        correlations: float | Mapping[Pair, float] = 0.0,
    ) -> Self:
        """Each is one change for all, or a mapping by underlying, currency or pair. Those of spots are relative,
        and the others are added. Nothing is read or fitted again, and a surface stays fixed in strike.
        """
        shift = Shift(
            Change.checked("spots", spots, self.spots, least=-1),
            Change.checked("vols", vols, {*self.spots, *self.vols}),
            Change.checked("rates", rates, self.currencies),
            Change.checked("correlations", correlations, self.correlations),
        )
        return replace(self, shifts=(*self.shifts, shift))

    @cached_property
    def unshifted(self) -> Self:
        return replace(self, shifts=()) if self.shifts else self
