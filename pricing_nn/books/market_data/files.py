"""What each of a market's files holds. Correlations have a module of their own."""

import datetime
from dataclasses import dataclass

import numpy as np

from pricing_nn.books.market_data.source import Entries, Source
from pricing_nn.books.market_data.vols import VolQuotes
from pricing_nn.books.reading.dynamics import own_numbers
from pricing_nn.errors import InvalidInput
from pricing_nn.markets import Market
from pricing_nn.markets.curves import Curve, Dividends
from pricing_nn.parameters import KINDS, Kind, kinds_of

_PRICE = Kind(low=1e-100, advice="It is a price, above 0.")
_MONEYNESS = Kind(low=1e-100, high=20, advice="It is the strike over the spot: write 0.9 or 90%.")
_SPREAD = Kind(low=0, high=5, advice="It is the ask's volatility less the bid's, from 0 to 5.")


@dataclass(frozen=True)
class Spot:
    price: float
    currency: str  # or empty


def read_spots(source: Source) -> Entries[str, Spot]:
    file = source.open("spots", ("underlying", "spot"), ["spot"])
    price = file.numbers("spot", _PRICE)
    column = "currency" if "currency" in file.table else "ccy"
    currency = np.where(file.filled(column), file.names(column), "")
    file.refuse_lookalikes("a dividend", f"Move yields to {source.label('curves')}.")

    def build(rows: np.ndarray) -> Spot:
        (row,) = file.distinct(rows, [np.zeros(len(price))], [price, currency])
        return Spot(float(price[row]), str(currency[row]))

    spots = file.entries("underlying", build)
    source.listed = {*spots, *currency} - {""}
    return spots


def read_curves(source: Source) -> Entries[str, float | Curve]:
    """A flat curve is its number."""
    if "curves" not in source:
        return Entries(source.label("curves"))
    file = source.open("curves", ("name", "rate"), ["rate"])
    rate = file.numbers("rate", KINDS["rate"])
    maturity = file.maturities()
    file.refuse_lookalikes("a rate", "Give continuously compounded zero rates, Actual/365, and remove it.")

    def build(rows: np.ndarray) -> float | Curve:
        rows = file.distinct(rows[np.argsort(maturity[rows], kind="stable")], [maturity], [rate])
        if len(set(rate[rows])) == 1:
            return float(rate[rows[0]])
        rows = rows[maturity[rows] > 0]  # rate x time is 0 there, whatever the rate
        return Curve(tuple(maturity[rows]), tuple(rate[rows]))

    return file.entries("name", build)


def read_vols(source: Source, spots: Entries[str, Spot]) -> Entries[str, VolQuotes]:
    if "vols" not in source:
        return Entries(source.label("vols"))
    file = source.open("vols", ("underlying", "vol"), ["vol", "strike", "moneyness", "spread"])
    names = file.names("underlying")
    prices = spots.sound()
    vol = file.numbers("vol", KINDS["vol"])
    maturity = file.maturities()
    has_strike = file.filled("strike")
    has_moneyness = file.filled("moneyness") & ~has_strike
    has_spread = file.filled("spread")
    strike = file.numbers("strike", _PRICE, has_strike)
    moneyness = file.numbers("moneyness", _MONEYNESS, has_moneyness)
    spread = file.numbers("spread", _SPREAD, has_spread)
    file.refuse(
        np.array(["%" in cell for cell in file.sheet.column("strike")], dtype=bool),
        "strike is a percentage. Give a price, or name the column moneyness.",
    )
    level = np.where(has_strike, strike, -np.nan_to_num(moneyness))  # tells the quotes of an expiry apart

    def build(rows: np.ndarray) -> VolQuotes:
        rows = rows[maturity[rows] > 0]
        if not len(rows):
            raise InvalidInput("its volatilities all expire today. Add later ones.")
        rows = file.distinct(rows, [maturity, level], [vol])
        spot = prices.get(names[rows[0]])
        strikes = np.where(has_strike[rows], strike[rows], moneyness[rows] * (spot.price if spot else np.nan))
        spreads = tuple(spread[rows].tolist()) if has_spread[rows].all() else None
        quotes = VolQuotes(
            tuple(maturity[rows].tolist()), tuple(strikes.tolist()), tuple(vol[rows].tolist()), spreads
        )
        if quotes.has_smile:
            file.sheet.refuse(rows[level[rows] == 0], "strike or moneyness is missing. Fill one in.")
            file.sheet.refuse(
                rows[vol[rows] == 0], "vol is 0, within a smile. Correct it, or remove the line."
            )
        return quotes

    return file.entries("underlying", build)


def read_dividends(source: Source) -> Entries[str, Dividends | None]:
    """Those that lie ahead. One that goes ex today has left the spot already."""
    if "dividends" not in source:
        return Entries(source.label("dividends"))
    file = source.open("dividends", ("underlying", "ex_date", "amount"), ["amount"])
    years = file.parse("ex_date", lambda cell: file.years(cell, whole_days=True))
    ahead = years > 0
    amount = file.numbers("amount", KINDS["rebate"], ahead)
    file.refuse(
        ahead & np.array(["%" in cell for cell in file.sheet.column("amount")], dtype=bool),
        f"amount is a percentage. Give cash, or a yield in {source.label('curves')}.",
    )
    file.refuse(years > 100, "ex_date is past 100 years. Write it as 2027-12-17.")

    def build(rows: np.ndarray) -> Dividends | None:
        rows = rows[ahead[rows] & (amount[rows] > 0)]
        rows = rows[np.argsort(years[rows], kind="stable")]
        file.sheet.refuse(
            rows[1:][np.diff(years[rows]) == 0],
            "another dividend has this ex_date. Remove one, or give their sum in one line.",
        )
        return Dividends(tuple(years[rows]), tuple(amount[rows])) if len(rows) else None

    return file.entries("underlying", build)


def read_fixings(source: Source) -> Entries[str, dict[datetime.date, float]]:
    """Each underlying's closes, in the order of their dates. A date with an empty close has none."""
    if "fixings" not in source:
        return Entries(source.label("fixings"))
    file = source.open("fixings", ("underlying", "date", "close"), ["close"])
    day = file.parse("date", lambda cell: file.moment(cell).day.toordinal())
    closed = file.filled("close")
    close = file.numbers("close", _PRICE, closed)

    def build(rows: np.ndarray) -> dict[datetime.date, float]:
        rows = rows[closed[rows]]
        rows = file.distinct(rows[np.argsort(day[rows], kind="stable")], [day], [close])
        dates = map(datetime.date.fromordinal, day[rows].astype(int).tolist())
        return dict(zip(dates, close[rows].tolist()))

    return file.entries("underlying", build)


def read_model(source: Source, market: type[Market]) -> Entries[str, dict[str, float]]:
    """Each underlying's own numbers under this market, from the file of its name."""
    if market.name() not in source:
        return Entries(source.label(market.name()))
    names = own_numbers(market)
    file = source.open(market.name(), ("underlying", *names), names)
    numbers = {name: file.numbers(name, kinds_of(market)[name]) for name in names}

    def build(rows: np.ndarray) -> dict[str, float]:
        (row,) = file.distinct(rows, [np.zeros(len(file.rows))], list(numbers.values()))
        return {name: float(values[row]) for name, values in numbers.items()}

    return file.entries("underlying", build)
