"""A book: a table whose rows are trades. Reading flows one way, and any step may refuse a row.

source -> table -> columns -> products -> markets -> holdings and times -> blocks of trades
"""

import datetime
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd

from pricing_nn.books.reading.blocks import Block, BlockReader
from pricing_nn.books.reading.columns import REQUIRED, Columns, field_keys, refuse_lookalikes
from pricing_nn.books.reading.dynamics import Dynamics
from pricing_nn.books.reading.holdings import read_holdings
from pricing_nn.books.reading.markets import read_markets
from pricing_nn.books.reading.products import Catalogue, read_products, refuse_contradictions
from pricing_nn.books.reading.times import Calendar, read_elapsed, read_maturities, read_today
from pricing_nn.books.sheet import Sheet
from pricing_nn.books.table import read_table
from pricing_nn.contracts import Payoff
from pricing_nn.contracts.dates import is_schedule
from pricing_nn.markets import Market

__all__ = ["Block", "Book"]


class Book:
    """`date` is the valuation's, with or without a time of day. `keep` names columns that are only notes.
    `dynamics` names the market of the rows that name none. `payoffs` and `markets` are the user's own classes.

    table: every cell, as text.
    sheet: the columns by name, and `sheet.faults`, the reason for each row that is refused.
    blocks: the other rows, as batches of trades.
    holding: (n,) position x multiplier x notional, negative if sold.
    unread: the headers of the columns that were not read.
    """

    def __init__(
        self,
        source: str | Path | pd.DataFrame,
        date: datetime.date | str | None,
        payoffs: Collection[type[Payoff]] = (),
        keep: Collection[str] = (),
        markets: Collection[type[Market]] = (),
        dynamics: str | None = None,
    ) -> None:
        today = read_today(date)
        known = Dynamics(markets, dynamics)
        columns = Columns.of(read_table(source, REQUIRED), payoffs, known, keep)
        sheet = Sheet(columns.table, columns.of_numbers())
        sheet.column("underlyings")  # only scenarios need it, but a faulty cell must refuse its row now

        booked = read_products(sheet, columns, Catalogue(payoffs))
        refuse_lookalikes(sheet, columns, columns.lookalikes, can_keep=True)
        booked = read_markets(sheet, columns, known, booked)
        refuse_contradictions(sheet, columns, booked)
        holdings = read_holdings(sheet, columns, booked)

        calendar = Calendar(sheet, list(filter(is_schedule, columns.terms)), today)
        maturity, part_day = read_maturities(sheet, calendar)
        remembers = np.zeros(len(sheet.table), dtype=bool)
        for product, rows in booked.items():
            remembers[rows] = product.payoff.path_dependent or "elapsed" in field_keys(product.payoff)
        elapsed = read_elapsed(sheet, calendar, part_day, remembers)

        reader = BlockReader(sheet, columns, calendar, holdings, maturity, part_day, elapsed)
        self.blocks = [block for product, rows in booked.items() for block in reader.read(product, rows)]
        self.table = columns.table
        self.sheet = sheet
        self.holding = holdings.size
        self.unread = list(columns.unread.values())
