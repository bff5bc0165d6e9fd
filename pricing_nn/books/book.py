"""A book: a table whose rows are trades. Reading flows one way, and any step may refuse a row.

source -> table -> columns -> products -> markets -> holdings and times -> + history
       -> + market data -> blocks of trades
"""

import datetime
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd

from pricing_nn.books.dates import Moment
from pricing_nn.books.formats.rows import NoHeader
from pricing_nn.books.history import history_of
from pricing_nn.books.history.closes import Closes
from pricing_nn.books.market_data import MarketData
from pricing_nn.books.reading.blocks import Block, BlockReader
from pricing_nn.books.reading.columns import CURRENCY, REQUIRED, Columns, field_keys, refuse_lookalikes
from pricing_nn.books.reading.dynamics import CASH_DIVIDENDS, QUANTO, Dynamics
from pricing_nn.books.reading.holdings import read_holdings
from pricing_nn.books.reading.markets import read_markets
from pricing_nn.books.reading.products import Catalogue, read_products, refuse_contradictions
from pricing_nn.books.reading.supply import Supply
from pricing_nn.books.reading.times import Calendar, read_elapsed, read_maturities, read_today
from pricing_nn.books.sheet import Sheet
from pricing_nn.books.table import Table, read_table
from pricing_nn.contracts import Payoff
from pricing_nn.contracts.dates import is_schedule
from pricing_nn.errors import InvalidInput
from pricing_nn.markets import Market

__all__ = ["Block", "Book", "read_book"]


def read_book(source: str | Path | pd.DataFrame, data: MarketData | None) -> Table:
    """With market data, a book needs no spots."""
    if data:
        return read_table(source, ("product",))
    try:
        return read_table(source, REQUIRED)
    except NoHeader as error:
        raise InvalidInput(f"{error} A book that holds only trades needs --market.") from None


def _today(date: datetime.date | str | None, data: MarketData | None) -> Moment | None:
    today = read_today(date)
    if not (data and data.today):
        return today
    if today and today.day != data.today.day:
        raise InvalidInput(
            f"The date is {today.day}, but the market was loaded for {data.today.day}. Give one date."
        )
    return today or data.today


class Book:
    """`date` is the valuation's, with or without a time of day. `keep` names columns that are only notes.
    `dynamics` names the market of the rows that name none. `payoffs` and `markets` are the user's own classes.
    `data` gives the market's numbers that a row does not.

    table: every cell, as text.
    sheet: the columns by name, and `sheet.faults`, the reason for each row that is refused.
    blocks: the other rows, as batches of trades. Those that have ended hold the payoff `Ended`.
    holding: (n,) position x multiplier x notional, negative if sold.
    unread: the headers of the columns that were not read.
    notes: sentences on how the market data were used, each with the number of trades that it is about.
    cautions: warnings about the market data.
    """

    def __init__(
        self,
        source: str | Path | pd.DataFrame | Table,
        date: datetime.date | str | None,
        payoffs: Collection[type[Payoff]] = (),
        keep: Collection[str] = (),
        markets: Collection[type[Market]] = (),
        dynamics: str | None = None,
        data: MarketData | None = None,
    ) -> None:
        today = _today(date, data)
        known = Dynamics(markets, dynamics)
        table = source if isinstance(source, Table) else read_book(source, data)
        columns = Columns.of(
            table, payoffs, known, keep, (*CASH_DIVIDENDS, *QUANTO, *(CURRENCY if data else ()))
        )
        sheet = Sheet(columns.table, columns.of_numbers())
        sheet.column("underlyings")  # even if only scenarios need it, a faulty cell must refuse its row now

        booked = read_products(sheet, columns, Catalogue(payoffs))
        refuse_lookalikes(sheet, columns, columns.lookalikes, can_keep=True)
        booked = read_markets(sheet, columns, known, booked, data)
        refuse_contradictions(sheet, columns, booked)
        holdings = read_holdings(sheet, columns, booked)

        calendar = Calendar(sheet, [*filter(is_schedule, columns.terms), "dividend_dates"], today)
        undated, remembers = np.zeros((2, len(sheet.table)), dtype=bool)
        for product, rows in booked.items():
            undated[rows] = not history_of(product.payoff).is_dated
            remembers[rows] = product.payoff.path_dependent or "elapsed" in field_keys(product.payoff)
        maturity, part_day = read_maturities(sheet, calendar, undated)
        elapsed = read_elapsed(sheet, calendar, part_day, remembers)

        supply = Supply(sheet, calendar, data)
        closes = Closes(data, today.day if today else None)
        reader = BlockReader(sheet, columns, calendar, supply, closes, holdings, maturity, part_day, elapsed)
        self.blocks = [block for product, rows in booked.items() for block in reader.read(product, rows)]
        self.table = columns.table
        self.sheet = sheet
        self.holding = holdings.size
        self.unread = list(columns.unread.values())
        self.data = data
        self.notes = supply.notes
        self.cautions = supply.cautions()
