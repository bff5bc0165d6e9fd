"""A book in, and the same rows out with a price or a reason each."""

import datetime
import sys
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from tqdm import tqdm

from pricing_nn.books.book import Block, Book
from pricing_nn.books.cells import DateStyle
from pricing_nn.books.routing import BOOK_GREEKS, Quotes, Router
from pricing_nn.books.scenarios import MAX_REPRICINGS, Scenarios
from pricing_nn.books.table import canonical
from pricing_nn.contracts import Payoff
from pricing_nn.errors import InvalidInput, Unsupported
from pricing_nn.parameters import LARGEST
from pricing_nn.pricer import Pricer

Source: TypeAlias = str | Path | pd.DataFrame
RESULTS = ("price", "value", "method", "error", "status")


@dataclass(frozen=True)
class Valuation:
    book: Book
    results: pd.DataFrame  # a row for each of the book's
    profits: pd.DataFrame  # likewise, with a column a scenario
    cautions: list[str]

    def joined(self, inputs: pd.DataFrame) -> pd.DataFrame:
        """An input column that has a result's name is kept, under that name with `_in`."""
        taken, headers = {canonical(name) for name in self.results} | set(self.profits), []
        for header in inputs.columns:
            while canonical(header) in taken or header in taken:
                header = f"{header}_in"
                taken |= {name for name in inputs.columns if name == header}
            headers.append(header)
        parts = [part.set_axis(inputs.index) for part in (self.results, self.profits)]
        return pd.concat([inputs.set_axis(headers, axis=1), *parts], axis=1)


def as_date(date: Any) -> datetime.date | None:
    try:
        return None if date is None else DateStyle().date(str(date))
    except ValueError as error:
        raise InvalidInput(f"The date {error}.") from None


def value_book(
    book: Book,
    router: Router,
    greeks: bool = False,
    scenarios: Scenarios | None = None,
    progress: bool = False,
) -> Valuation:
    n, names = len(book.table), scenarios.names if scenarios else []
    if n * len(names) > MAX_REPRICINGS:
        raise InvalidInput(
            f"{n:,} trades x {len(names):,} scenarios is past the limit of {MAX_REPRICINGS:,}. Split them."
        )
    if clash := set(names) & {*RESULTS, *BOOK_GREEKS}:
        raise InvalidInput(f"A scenario is named {clash.pop()!r}, like a column of the result. Rename it.")
    columns: dict[str, np.ndarray] = {"price": np.full(n, np.nan), "error": np.full(n, np.nan)}
    columns |= {"method": np.full(n, "", object)} | {
        name: np.full(n, None, object) for name in BOOK_GREEKS * greeks
    }
    shocked = np.full((n, len(names)), np.nan)
    total = sum(len(block.rows) for block in book.blocks) * (1 + len(names))
    with tqdm(
        total=total,
        unit=" prices",
        delay=2,
        mininterval=0.2 if sys.stderr.isatty() else 5,
        disable=not progress,
    ) as bar:
        for block in book.blocks:
            try:
                for quotes in router.quotes(block.trades, greeks):
                    _enter(columns, block, quotes)
                    bar.update(len(quotes.rows))
                if scenarios:
                    shocked[block.rows] = scenarios.reprice(book, block, router, bar.update)
            except (InvalidInput, Unsupported) as error:
                book.sheet.refuse(block.rows, str(error))
    price = columns["price"]
    book.sheet.refuse(
        np.flatnonzero(~np.isfinite(price) | (abs(book.position) > LARGEST)),
        "its numbers are too extreme to price. Check their units.",
    )
    status = np.full(n, "ok", object)
    status[list(book.sheet.faults)] = list(book.sheet.faults.values())
    columns |= {"value": price * book.position + 0.0, "status": status}
    results = pd.DataFrame(
        {
            name: pd.Series(columns[name], dtype=columns[name].dtype)
            for name in (*RESULTS, *BOOK_GREEKS * greeks)
        }
    )
    profits = pd.DataFrame((shocked - price[:, None]) * book.position[:, None] + 0.0, columns=names)
    poor = [
        f"The {p.problem.contract.product} pricer validated poorly: see its error column."
        for p in router.pricers
        if p.evidence.get("poor")
    ]
    return Valuation(book, results, profits, poor + (scenarios.cautions(book) if scenarios else []))


def _enter(columns: dict[str, np.ndarray], block: Block, quotes: Quotes) -> None:
    rows = block.rows[quotes.rows.numpy()]
    columns["price"][rows], columns["error"][rows] = quotes.price.numpy(), quotes.error.numpy()
    columns["method"][rows] = quotes.method
    for name, greek in quotes.greeks.items():
        if name in ("delta", "gamma"):  # in the spots as they were booked
            greek = greek / block.fixings[quotes.rows] ** (1 if name == "delta" else 2)
        entries = (greek.squeeze(1) if greek.ndim == 2 else greek).tolist()
        columns[name][rows] = np.fromiter(entries, object, len(rows))


def price_book(
    book: Source,
    pricers: Sequence[Pricer | str | Path] = (),
    *,
    greeks: bool = False,
    date: datetime.date | str | None = None,
    scenarios: Source | None = None,
    tolerance_bp: float = 0.5,
    payoffs: Iterable[type[Payoff]] = (),
) -> pd.DataFrame:
    """What `pricing-nn price` does, on a DataFrame or a file. Lists may be Python lists, and come back as such.

    `payoffs` has classes of your own, which are booked under their `product()` names.
    """
    own = tuple(payoffs)
    pricers = [pricers] if isinstance(pricers, Pricer | str | Path) else pricers
    loaded = [pricer if isinstance(pricer, Pricer) else Pricer.load(pricer, own) for pricer in pricers]
    read = Book(book, as_date(date), own)
    valuation = value_book(
        read, Router(loaded, tolerance_bp), greeks, None if scenarios is None else Scenarios.read(scenarios)
    )
    for caution in valuation.cautions:
        warnings.warn(caution, stacklevel=2)
    return valuation.joined(book if isinstance(book, pd.DataFrame) else read.table.cells)
