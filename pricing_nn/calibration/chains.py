"""Reads an option chain: Cboe's or yfinance's export, or a plain table of bids and asks, prices or vols."""

import datetime
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd

from pricing_nn.books.dates import Moment
from pricing_nn.books.formats.rows import check_size
from pricing_nn.books.market_data.source import MarketFile
from pricing_nn.books.reading.times import read_today
from pricing_nn.books.sheet import alike
from pricing_nn.books.table import Table
from pricing_nn.books.words import canonical
from pricing_nn.calibration import listed
from pricing_nn.calibration.chain_dates import ChainDates
from pricing_nn.calibration.layouts import cboe_title, read_layout
from pricing_nn.errors import InvalidInput
from pricing_nn.parameters import KINDS, Kind

T = TypeVar("T")

MAX_QUOTES = 200_000
_POSITIVE = Kind(low=1e-12, advice="Give a number above 0.")
_LIMITS = {
    "strike": _POSITIVE,
    "moneyness": Kind(low=1e-12, high=20, advice="It is the strike over the spot: write 0.9 for 90%."),
    "spot": _POSITIVE,
    "forward": _POSITIVE,
    "discount": Kind(low=1e-12, high=2, advice="It is the price today of 1 at the expiry."),
    "zero_rate": KINDS["rate"],
    "dividend": KINDS["dividend"],
    "days": Kind(high=36_500, advice="Give up to 100 years."),
    **dict.fromkeys(["bid", "ask", "price"], Kind()),
    **dict.fromkeys(["implied_vol", "bid_vol", "ask_vol"], KINDS["vol"]),
}
_PRICES = ("bid", "ask", "price")
_VOLS = ("bid_vol", "ask_vol", "implied_vol")
_STYLE = re.compile("^(european|american)")
_IS_PUT = {"c": 0.0, "call": 0.0, "calls": 0.0, "p": 1.0, "put": 1.0, "puts": 1.0}


@dataclass(frozen=True)
class Chain:
    """What a file says. `options` has a row an option, and NaN for a number that is not given:

    - `line`, `expiry` (text), `maturity` (years), `strike` or `moneyness`, `is_put` (0 or 1), `root`
    - `bid`, `ask` and `price`, or for a table of vols `bid_vol`, `ask_vol` and `implied_vol`
    - `idle`, the days since its last trade
    - `zero_rate`, `discount`, `dividend`, `forward`
    """

    name: str
    options: pd.DataFrame
    has_prices: bool  # rather than vols
    today: Moment | None
    date_source: str  # in words
    spot: float | None
    currency: str | None
    american: bool


def read_chain(
    source: str | Path | pd.DataFrame, date: datetime.date | str | None = None, underlying: str = ""
) -> Chain:
    """From a table of several dates or underlyings, the rows of `date` and `underlying`."""
    sides = read_layout(source)
    table = next(iter(sides.values()))
    _check_columns(table)
    has_prices = "price" in table or ("bid" in table and "ask" in table)
    files = {side: MarketFile(own, [*_numeric(has_prices), "maturity"], None) for side, own in sides.items()}
    file = next(iter(files.values()))
    dates = ChainDates(file)
    given = read_today(date)
    where = dates.of_one_date(given, _of_one_underlying(file, underlying))
    title_spot, title_time = cboe_title(source, table)
    is_listed = any(listed.Symbol.of(cell).root for cell in file.sheet.column("symbol")[where])
    is_listed |= any(map(listed.is_index, file.names("root")[where]))
    today, date_source = dates.today(given, where, title_time, is_listed)

    parts = [_read_side(own, side, where, has_prices, dates, today) for side, own in files.items()]
    options = pd.concat(parts).sort_values("line", kind="stable", ignore_index=True)
    spot = _only(table, "spot", options["spot"].dropna().tolist())
    if spot is None and title_spot:
        try:
            spot = file.sheet.style.number(title_spot)
        except ValueError as error:
            raise InvalidInput(f"{table.name}: the spot in its title {error}.") from None
    currency = _only(table, "currency", list(file.names("currency")[where & file.filled("currency")]))
    currency = currency or ("USD" if is_listed else None)
    styles = {canonical(cell) for name in ("style", "type") for cell in file.sheet.column(name)[where]}
    american = has_prices and any(style == "a" or style.startswith("american") for style in styles)
    return Chain(table.name, options, has_prices, today, date_source, spot, currency, american)


def _check_columns(table: Table) -> None:
    if not len(table):
        raise InvalidInput(f"{table.name} has no quotes beneath its header. Add them.")
    check_size(table.name, len(table), MAX_QUOTES, "rows")
    pairs = [("bid", "ask"), ("bid_vol", "ask_vol"), ("price",), ("implied_vol",)]
    if not any(all(name in table for name in names) for names in pairs) or ("bid" in table) != (
        "ask" in table
    ):
        raise InvalidInput(f"{table.name} needs the columns bid and ask, or price, or implied_vol. Add them.")
    if not any(name in table for name in ("expiry", "maturity", "days", "symbol")):
        raise InvalidInput(f"{table.name} needs a column expiry, maturity (in years) or days. Add it.")


def _only(table: Table, name: str, values: list[T]) -> T | None:
    distinct = list(dict.fromkeys(values))
    if len(distinct) > 1:
        raise InvalidInput(
            f"{table.name} has both {distinct[0]} and {distinct[1]} as its {name}. "
            "Give the quotes of one underlying at one time."
        )
    return distinct[0] if distinct else None


def _of_one_underlying(file: MarketFile, underlying: str) -> np.ndarray:
    """A mask of all the lines, unless they name several underlyings, in a column or by their symbols."""
    symbols = file.sheet.column("symbol")
    cells = [listed.underlying_of(listed.Symbol.of(symbol).root) for symbol in symbols]
    if "underlying" in file.table:
        cells = list(file.sheet.column("underlying"))
    elif not any(cells) and 2 * len(set(symbols)) < len(symbols):  # they name stocks, and not contracts
        cells = list(symbols)
    names = np.array([canonical(cell) for cell in cells])
    wanted = canonical(underlying)
    if len(set(names) - {""}) < 2:
        return np.ones(len(names), dtype=bool)
    if not wanted or wanted not in set(names):
        raise InvalidInput(
            f"{file.table.name} has several underlyings, and {underlying!r} is none of them. "
            f"Give one, such as --underlying {max(cells)}."
        )
    return (names == wanted) | (names == "")


def _read_side(
    file: MarketFile, side: str, where: np.ndarray, has_prices: bool, dates: ChainDates, today: Moment | None
) -> pd.DataFrame:
    """The options of the lines in the mask `where`. `side` is their type, if the layout tells it."""
    symbols = [listed.Symbol.of(cell) for cell in file.sheet.column("symbol")]
    options = pd.DataFrame({"line": file.table.lines})
    for name, kind in _LIMITS.items():
        is_read = name in file.table and name in _numeric(has_prices)
        options[name] = file.numbers(name, kind, where & file.filled(name)) if is_read else np.nan
    no_strike = options[["strike", "moneyness"]].isna().all(axis=1).to_numpy()
    file.refuse(where & no_strike, "strike is missing. Fill it in.")
    roots = [cell if listed.is_index(cell) else "" for cell in file.names("root")]
    options["root"] = [symbol.root or root for symbol, root in zip(symbols, roots)]

    words = [side or symbol.type or cell for symbol, cell in zip(symbols, file.sheet.column("type"))]
    options["is_put"] = [_IS_PUT.get(_STYLE.sub("", canonical(word)), np.nan) for word in words]
    for row in np.flatnonzero(where & options["is_put"].isna().to_numpy() & has_prices).tolist():
        said = f"type is {words[row]!r:.40}" if words[row] else "type is missing"
        if "symbol" in file.table:
            said += ", and the symbol is not one like SPX260417C05000000"
        file.sheet.refuse([row], f"{said}. Write call or put, in a column type.")

    expiries = [cell or symbol.expiry for symbol, cell in zip(symbols, file.sheet.column("expiry"))]
    cells = [
        np.array(expiries, dtype=object),
        file.sheet.column("maturity"),
        options["root"].to_numpy(object),
    ]
    texts = np.full(len(options), "", dtype=object)
    years = np.full(len(options), np.nan)
    for rows in alike(np.flatnonzero(where), [column[where] for column in cells]):
        expiry, maturity, root = (column[rows[0]] for column in cells)
        try:
            texts[rows], years[rows] = dates.expiry(expiry, maturity, root, today)
        except ValueError as error:
            file.sheet.refuse(rows, f"{'maturity' if maturity and not expiry else 'expiry'} {error}.")
    options["expiry"] = texts
    options["maturity"] = np.where(np.isnan(years), options.pop("days") / 365, years)
    unknown = where & options["maturity"].isna().to_numpy()
    file.refuse(unknown & (texts != ""), "its expiry is a date, so today's is needed too. Add --date.")
    file.refuse(unknown, "its expiry is missing. Fill it in.")
    options["idle"] = (today.day.toordinal() if today else np.nan) - np.floor(dates.days("last_trade", where))
    file.sheet.require_sound()
    return options[where]


def _numeric(has_prices: bool) -> list[str]:
    """The columns of numbers that are read. The vols in an export with prices are its vendor's."""
    return [name for name in _LIMITS if name not in (_VOLS if has_prices else _PRICES)]
