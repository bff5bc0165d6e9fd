"""A row's own cash dividends and the numbers of its quanto, which like rows share."""

from dataclasses import fields
from typing import Any

from pricing_nn.books.dates import has_dates, whole_years
from pricing_nn.books.reading.columns import field_keys
from pricing_nn.books.reading.dynamics import CASH_DIVIDENDS, QUANTO
from pricing_nn.books.reading.products import Product
from pricing_nn.books.reading.times import Calendar
from pricing_nn.books.sheet import Sheet
from pricing_nn.books.words import FILLERS, NOTHING, canonical
from pricing_nn.errors import InvalidInput
from pricing_nn.markets import Dividends


def carry_columns(sheet: Sheet, product: Product) -> list[str]:
    """Those that the book has. A field of the same name, in a payoff or a user's market, takes the column over."""
    taken = field_keys(product.payoff) | {canonical(field.name) for field in fields(product.market)}
    return [
        name for name in (*CASH_DIVIDENDS, *QUANTO) if name in sheet.table and canonical(name) not in taken
    ]


def read_carry(sheet: Sheet, calendar: Calendar, product: Product, row: int, d: int) -> dict[str, Any]:
    """As the keywords of `MarketData.market_for`."""
    cells = dict.fromkeys((*CASH_DIVIDENDS, *QUANTO), "")
    for name in carry_columns(sheet, product):
        cell = sheet.column(name)[row]
        if cell.lower() not in NOTHING:
            if "%" in sheet.table.header(name) and "%" not in cell and cell not in FILLERS:
                raise InvalidInput(f"{name} has a % in its header but not in its cell. Move it there.")
            cells[name] = cell
    given: dict[str, Any] = {}
    if any(cells[name] for name in CASH_DIVIDENDS):
        given["cash_dividends"] = _dividends(sheet, calendar, *(cells[name] for name in CASH_DIVIDENDS), d=d)
    # Three zeros stand in a row that is no quanto. They are not a foreign rate of 0.
    if not all(cells[name] and cells[name] in FILLERS for name in QUANTO):
        for name in filter(cells.get, QUANTO):
            entries = _entries(sheet, name, cells[name])
            given[name] = entries if len(entries) > 1 else entries[0]
    return given


def _entries(sheet: Sheet, name: str, cell: str) -> list[float | None]:
    """None for an entry that is empty, or says so."""
    try:
        entries = [entry.strip() for entry in cell.split("|")]
        return [None if entry.lower() in NOTHING else sheet.style.number(entry) for entry in entries]
    except ValueError as error:
        raise InvalidInput(f"{name} {error}.") from None


def _dividends(sheet: Sheet, calendar: Calendar, dates: str, amounts: str, *, d: int) -> Dividends | None:
    """Those that lie ahead. One that goes ex today has left the spot already."""
    if amounts in FILLERS[1:]:
        return None
    if not (dates and amounts):
        raise InvalidInput(
            f"{CASH_DIVIDENDS[bool(dates)]} is missing, which cash dividends need. Fill it in."
        )
    if d > 1:
        raise InvalidInput(
            "dividend_amounts does not say which asset pays them. Put them in a market folder's dividends.csv."
        )
    if "%" in amounts:
        raise InvalidInput("dividend_amounts has a percentage. Give cash, or a yield in dividend.")
    listed = [entry.strip() for entry in dates.removesuffix("|").split("|")]
    try:
        if has_dates(dates):
            times = [whole_years(calendar.today, calendar.moment(entry)) for entry in listed]
        else:
            times = list(map(sheet.style.number, listed))
    except ValueError as error:
        raise InvalidInput(f"dividend_dates {error}.") from None
    if max(times) > 100:
        raise InvalidInput(f"dividend_dates has {max(times):g}. Give dates, or years up to 100.")
    cash = _entries(sheet, "dividend_amounts", amounts.removesuffix("|"))
    if len(cash) not in (1, len(times)) or None in cash:
        raise InvalidInput(
            f"dividend_amounts does not fit {len(times)} date(s). Give one amount, or one for each."
        )
    ahead = sorted((time, paid) for time, paid in zip(times, cash * len(times)) if time > 0 and paid)
    return Dividends(*map(tuple, zip(*ahead))) if ahead else None
