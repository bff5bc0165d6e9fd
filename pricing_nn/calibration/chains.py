"""Reads an option chain: Cboe's or yfinance's export, or a plain table of bids and asks, prices or vols."""

import datetime
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd

from pricing_nn.books.dates import DateStyle, Moment, has_dates, whole_years, years_between
from pricing_nn.books.formats.rows import check_size
from pricing_nn.books.reading.times import read_today
from pricing_nn.books.sheet import Sheet, say_something
from pricing_nn.books.table import Table
from pricing_nn.books.words import canonical
from pricing_nn.calibration import listed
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
    "maturity": Kind(),
    "days": Kind(high=36_500, advice="Give up to 100 years."),
    **dict.fromkeys(["bid", "ask", "price"], Kind()),
    **dict.fromkeys(["implied_vol", "bid_vol", "ask_vol"], KINDS["vol"]),
}
_PRICES = ("bid", "ask", "price")
_VOLS = ("bid_vol", "ask_vol", "implied_vol")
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
    spot: float | None
    currency: str | None


def read_chain(
    source: str | Path | pd.DataFrame, date: datetime.date | str | None = None, underlying: str = ""
) -> Chain:
    """From a table of several dates or underlyings, the rows of `date` and `underlying`."""
    sides = read_layout(source)
    table = next(iter(sides.values()))
    _check_columns(table)
    has_prices = "price" in table or ("bid" in table and "ask" in table)
    numeric = [name for name in _LIMITS if name not in (_VOLS if has_prices else _PRICES)]
    sheets = {side: Sheet(own, numeric) for side, own in sides.items()}
    sheet = next(iter(sheets.values()))
    dates = _Dates(sheet)
    given = read_today(date)
    rows = dates.rows_of(given, _rows_of(sheet, underlying))
    title_spot, title_time = cboe_title(source, table)
    is_listed = any(listed.Symbol.of(cell).root for cell in sheet.column("symbol")[rows])
    is_listed |= bool(sheet.filled("root").any())
    today = dates.today(given, rows, title_time, is_listed)

    parts = [_read_side(own, side, rows, numeric, dates, today) for side, own in sheets.items()]
    options = pd.concat(parts).sort_values("line", kind="stable", ignore_index=True)
    spot = _only(table, "spot", options["spot"].dropna().tolist())
    if spot is None and title_spot:
        try:
            spot = sheet.style.number(title_spot)
        except ValueError as error:
            raise InvalidInput(f"{table.name}: the spot in its title {error}.") from None
    currency = _only(table, "currency", [cell.upper() for cell in sheet.column("currency")[rows] if cell])
    return Chain(table.name, options, has_prices, today, spot, currency or ("USD" if is_listed else None))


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


def _rows_of(sheet: Sheet, underlying: str) -> np.ndarray:
    """All the rows, unless they name several underlyings."""
    names = np.array([canonical(cell) for cell in sheet.column("underlying")], dtype=object)
    if len(set(names) - {""}) < 2:
        return np.arange(len(names))
    if canonical(underlying) not in set(names):
        raise InvalidInput(
            f"{sheet.table.name} has several underlyings, and {underlying!r} is none of them. "
            f"Give one, such as --underlying {max(sheet.column('underlying'))}."
        )
    return np.flatnonzero((names == canonical(underlying)) | (names == ""))


class _Dates:
    """A table's dates, all read in one style."""

    def __init__(self, sheet: Sheet) -> None:
        self.sheet = sheet
        cells = {cell for name in ("expiry", "date", "last_trade", "maturity") for cell in sheet.column(name)}
        self.moment = cache(DateStyle.of(cells, sheet.table.serial_origin).moment)

    def days(self, name: str, rows: np.ndarray) -> np.ndarray:
        """Each row's as a count of days with their fraction, or NaN."""

        def count(cell: str) -> float:
            moment = self.moment(cell)
            return moment.day.toordinal() + (moment.clock or datetime.timedelta()) / datetime.timedelta(1)

        return _parse(self.sheet, name, rows, count)

    def rows_of(self, given: Moment | None, rows: np.ndarray) -> np.ndarray:
        days = np.floor(self.days("date", rows))
        self.sheet.require_sound()
        distinct = [datetime.date.fromordinal(int(day)) for day in np.unique(days[np.isfinite(days)])]
        if len(distinct) < 2:
            return rows
        if given is None or given.day not in distinct:
            raise InvalidInput(
                f"{self.sheet.table.name} has quotes of {len(distinct):,} dates, from {distinct[0]} to "
                f"{distinct[-1]}. Choose one with --date."
            )
        return rows[days == given.day.toordinal()]

    def today(self, given: Moment | None, rows: np.ndarray, title: str, is_listed: bool) -> Moment | None:
        """The user's, or the file's, or that of its latest trade. The file may add a time of day to the user's."""
        found = self._latest("date", rows)
        if title and not (given and given.clock):
            try:
                found = found or self.moment(title)
            except ValueError as error:
                if given is None:
                    raise InvalidInput(
                        f"{self.sheet.table.name}: its title's date {error}, or add --date."
                    ) from None
        found = found or self._latest("last_trade", rows)
        if is_listed and found:
            found = listed.quote_time(found)
        if given is None or (found and found.day == given.day and not given.clock):
            return found
        return listed.quote_time(given) if is_listed else given

    def _latest(self, name: str, rows: np.ndarray) -> Moment | None:
        days = self.days(name, rows)
        return (
            None if np.isnan(days).all() else self.moment(self.sheet.column(name)[rows[np.nanargmax(days)]])
        )


def _parse(sheet: Sheet, name: str, rows: np.ndarray, read: Callable[[str], float]) -> np.ndarray:
    """NaN where a cell is empty, or says so."""
    filled = say_something(sheet.column(name)[rows])
    values = np.full(len(rows), np.nan)
    values[filled] = sheet.parse(name, rows[filled], read)[:, 0]
    return values


def _numbers(sheet: Sheet, name: str, rows: np.ndarray) -> np.ndarray:
    filled = say_something(sheet.column(name)[rows])
    values = np.full(len(rows), np.nan)
    if filled.any():
        values[filled] = sheet.numbers(name, rows[filled], kinds={})
    kind = _LIMITS[name]
    for at in np.flatnonzero((values < kind.low) | (values > kind.high)):
        sheet.refuse([rows[at]], f"{sheet.table.header(name)} is {values[at]:g}. {kind.advice}")
    return values


def _read_side(
    sheet: Sheet, side: str, rows: np.ndarray, numeric: list[str], dates: _Dates, today: Moment | None
) -> pd.DataFrame:
    symbols = [listed.Symbol.of(cell) for cell in sheet.column("symbol")[rows]]
    options = pd.DataFrame({"line": sheet.table.lines[rows]})
    for name in _LIMITS:
        options[name] = _numbers(sheet, name, rows) if name in numeric and name != "maturity" else np.nan
    sheet.refuse(
        rows[options["strike"].isna() & options["moneyness"].isna()], "strike is missing. Fill it in."
    )
    options["root"] = [
        symbol.root or cell.upper() for symbol, cell in zip(symbols, sheet.column("root")[rows])
    ]

    words = [side or cell or symbol.type for symbol, cell in zip(symbols, sheet.column("type")[rows])]
    options["is_put"] = [
        _IS_PUT.get(canonical(word).removeprefix("european").removeprefix("american"), np.nan)
        for word in words
    ]
    if "price" in numeric:
        for at in np.flatnonzero(options["is_put"].isna()):
            said = f"is {words[at]!r:.40}" if words[at] else "is missing"
            sheet.refuse([rows[at]], f"type {said}. Write call or put, in a column type.")

    @cache
    def ends(expiry: str, maturity: str, root: str) -> tuple[str, float]:
        return _expiry(expiry, maturity, root, dates, today)

    found = []
    cells = zip(rows, symbols, sheet.column("expiry")[rows], sheet.column("maturity")[rows], options["root"])
    for row, symbol, expiry, maturity, root in cells:
        try:
            found.append(ends(expiry or symbol.expiry, maturity, root))
        except ValueError as error:
            sheet.refuse([row], f"{'maturity' if maturity and not expiry else 'expiry'} {error}.")
            found.append(("", np.nan))
    options["expiry"] = [text for text, _ in found]
    options["maturity"] = pd.Series([years for _, years in found]).fillna(options.pop("days") / 365)
    need = (
        "--date, to count the time to it"
        if today is None and any(options["expiry"])
        else "expiry, maturity or days"
    )
    sheet.refuse(rows[options["maturity"].isna()], f"its expiry is not known. Add {need}.")
    options["idle"] = (today.day.toordinal() if today else np.nan) - np.floor(dates.days("last_trade", rows))
    sheet.require_sound()
    return options


def _expiry(expiry: str, maturity: str, root: str, dates: _Dates, today: Moment | None) -> tuple[str, float]:
    """As text if it is a date, and in years. Raises ValueError, in words that follow a column's name."""
    if has_dates(maturity):
        expiry = expiry or maturity
        maturity = ""
    then = dates.moment(expiry) if expiry else None
    if then and today:
        if root:
            then = listed.settlement(root, then)
        years = whole_years(today, then) if today.clock is None else years_between(today, then)
        return str(then), years
    years = dates.sheet.style.number(maturity) if maturity else np.nan
    if years > 100:
        raise ValueError(f"is {years:g}, and is in years, up to 100. Name a column of days `days`")
    return str(then or ""), years
