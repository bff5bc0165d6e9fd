"""A book in, and the same rows out with a price or a reason each."""

import datetime
import warnings
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import pandas as pd
import torch

from pricing_nn.books.bar import Bar
from pricing_nn.books.bulk.workers import Workers
from pricing_nn.books.comparison import Comparison
from pricing_nn.books.formats.rows import is_header
from pricing_nn.books.inputs import Inputs, Source
from pricing_nn.books.market_data import MarketData
from pricing_nn.books.routing import DEFAULT_TOLERANCE_BP
from pricing_nn.books.solving.solver import Solver
from pricing_nn.books.summary import cautions, summary
from pricing_nn.books.valuation import Valuation
from pricing_nn.contracts import Payoff
from pricing_nn.errors import Interrupted
from pricing_nn.markets import Market
from pricing_nn.pricer import Pricer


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
    exercise: str | None = None,
    multiplier: float | None = None,
    workers: Workers | None = None,
) -> pd.DataFrame:
    """What `pricing-nn price` does, on a DataFrame or a file. Lists may be Python lists, and come back as such.

    `market` gives the numbers that a row does not: a `MarketData`, or the path of one, which is then loaded with
    `date` and `repair_corr`. `payoffs` and `markets` have classes of your own, which are booked under their
    `product()` and `name()`. `dynamics`, such as "heston", is the market of the rows that name none; several are
    priced side by side. `keep` names columns that are only notes. `device` is where the prices are computed.
    `exercise` and `multiplier` are those of a broker's options that state none. `workers` says who values a large
    book. The command's summary is the result's `attrs["summary"]`.

    Ctrl-C raises a `KeyboardInterrupt` whose `partial` is the table so far.
    """
    inputs = Inputs.load(
        *(book, pricers, date, market, repair_corr, scenarios, tolerance_bp),
        *(payoffs, markets, dynamics, keep, device, exercise, multiplier),
    )
    with workers or Workers() as workers:
        return _table(Comparison.read(inputs).value(greeks, Bar(progress), workers), book)


def solve(
    book: Source,
    term: str,
    target: float | str = 1.0,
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
    dynamics: str | None = None,
    keep: Collection[str] = (),
    device: str | torch.device = "cpu",
    progress: bool = True,
    exercise: str | None = None,
    multiplier: float | None = None,
    workers: Workers | None = None,
) -> pd.DataFrame:
    """What `pricing-nn solve` does: for each row, the value of `term` at which its price is `target`.

    `target` is a price, or the name of a column of prices. The result is that of `price_book` at those values,
    with `solved` and `solved_error`. A row that has no such value, or several, says so in `status`.

    >>> solve("notes.csv", "period_coupon", 0.985, market="market", date="2026-03-02")["solved"]
    """
    inputs = Inputs.load(
        *(book, pricers, date, market, repair_corr, scenarios, tolerance_bp),
        *(payoffs, markets, dynamics, keep, device, exercise, multiplier),
    )
    with workers or Workers() as workers:
        return _table(Solver(inputs, workers, Bar(progress)).solve(term, target, greeks), book)


def _table(valuation: Valuation, source: Source) -> pd.DataFrame:
    """A DataFrame's own cells come back, unless it held a broker's positions, which were translated."""
    is_book = isinstance(source, pd.DataFrame) and is_header(source.columns, ["product"])
    inputs = source if isinstance(source, pd.DataFrame) and is_book else valuation.book.table.cells
    table = valuation.joined(inputs)
    table.attrs["summary"] = summary(valuation)
    if valuation.interrupt:  # raised, since a loop or a sum would take a returned table for the whole
        stop = BookInterrupted(
            "The book is unfinished. What is done is this exception's `partial`: "
            "at a prompt or in a notebook, sys.last_value.partial."
        )
        stop.partial = table
        raise stop from None
    for caution in cautions(valuation):
        warnings.warn(caution, stacklevel=3)
    return table
