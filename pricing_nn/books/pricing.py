"""A book in, and the same rows out with a price or a reason each."""

import datetime
import warnings
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import TypeAlias

import pandas as pd
import torch

from pricing_nn.books.bar import Bar
from pricing_nn.books.comparison import Comparison
from pricing_nn.books.market_data import MarketData
from pricing_nn.books.routing import DEFAULT_TOLERANCE_BP, Router
from pricing_nn.books.scenarios import Scenarios
from pricing_nn.books.summary import cautions, summary
from pricing_nn.contracts import Payoff
from pricing_nn.errors import Interrupted, InvalidInput
from pricing_nn.markets import Market
from pricing_nn.pricer import Pricer

Source: TypeAlias = str | Path | pd.DataFrame


class BookInterrupted(Interrupted):
    """`price_book` was stopped. `partial` is its table so far, with the unfinished rows marked in `status`."""

    partial: pd.DataFrame


def price_book(
    book: Source,
    pricers: Sequence[Pricer | str | Path] = (),
    *,
    greeks: bool = False,
    date: datetime.date | str | None = None,
    market: MarketData | str | Path | None = None,
    repair_corr: bool = False,
    scenarios: Source | None = None,
    tolerance_bp: float = DEFAULT_TOLERANCE_BP,
    payoffs: Iterable[type[Payoff]] = (),
    markets: Iterable[type[Market]] = (),
    dynamics: str | Sequence[str] | None = None,
    keep: Collection[str] = (),
    device: str | torch.device = "cpu",
    progress: bool = True,
) -> pd.DataFrame:
    """What `pricing-nn price` does, on a DataFrame or a file. Lists may be Python lists, and come back as such.

    `market` gives the numbers that a row does not: a `MarketData`, or the path of one, which is then loaded with
    `date` and `repair_corr`. `payoffs` and `markets` have classes of your own, which are booked under their
    `product()` and `name()`. `dynamics`, such as "heston", is the market of the rows that name none; several are
    priced side by side. `keep` names columns that are only notes. `device` is where the prices are computed. The
    command's summary is the result's `attrs["summary"]`.

    Ctrl-C raises a `KeyboardInterrupt` whose `partial` is the table so far.
    """
    payoffs = tuple(payoffs)
    markets = tuple(markets)
    pricers = [pricers] if isinstance(pricers, Pricer | str | Path) else pricers
    loaded = [
        pricer if isinstance(pricer, Pricer) else Pricer.load(pricer, payoffs, markets) for pricer in pricers
    ]
    router = Router(loaded, tolerance_bp, device=device)
    shocks = None if scenarios is None else Scenarios.read(scenarios)
    if isinstance(market, str | Path):
        market = MarketData.load(market, date, repair_corr)
    elif not isinstance(market, MarketData | None):
        raise InvalidInput(f"market is {market!r:.60}. Give a folder, a workbook or a pn.MarketData.")
    read = Comparison.read(
        book, date, payoffs, [keep] if isinstance(keep, str) else keep, markets, dynamics, market
    )
    valuation = read.value(router, greeks, shocks, Bar(progress))

    table = valuation.joined(book if isinstance(book, pd.DataFrame) else read.book.table.cells)
    table.attrs["summary"] = summary(valuation)
    if valuation.interrupt:  # raised, since a loop or a sum would take a returned table for the whole
        stop = BookInterrupted(
            "The book is unfinished. What is done is this exception's `partial`: "
            "at a prompt or in a notebook, sys.last_value.partial."
        )
        stop.partial = table
        raise stop from None
    for caution in cautions(valuation):
        warnings.warn(caution, stacklevel=2)
    return table
