"""A book in, and its risk out."""

import datetime
import warnings
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from pricing_nn.books.bar import Bar
from pricing_nn.books.bulk.workers import Workers
from pricing_nn.books.comparison import Comparison
from pricing_nn.books.inputs import Inputs, Source
from pricing_nn.books.market_data import MarketData
from pricing_nn.books.reading.times import read_today
from pricing_nn.books.underlyings import BookUnderlyings
from pricing_nn.contracts import Payoff
from pricing_nn.errors import Interrupted, InvalidInput
from pricing_nn.markets import Market
from pricing_nn.pricer import Pricer
from pricing_nn.risks.conversion import Conversion
from pricing_nn.risks.events import NoteOutcomes
from pricing_nn.risks.ladder import LADDER, NO_SCENARIOS, joined
from pricing_nn.risks.probes import Probes
from pricing_nn.risks.result import Risk
from pricing_nn.risks.tables import Tables

DEFAULT_TOLERANCE_BP = 3.0


class RiskInterrupted(Interrupted):
    """`risk` was stopped. `partial` is the risk so far, in which each total says what it lacks."""

    partial: Risk


class Measurement:
    """Making one refuses a bad call before any work. `run` does the work, and `risk` tabulates what is done."""

    def __init__(self, inputs: Inputs, ladder: bool, currency: str | None) -> None:
        read = Comparison.read(inputs)
        if read.others:
            raise InvalidInput("Risk is under one dynamics at a time. Name one, or compare them with price.")
        book = self._book = read.book
        today = read_today(inputs.date) or (book.data.today if book.data else None)
        self._day = today.day if today else None
        underlyings = BookUnderlyings(book)
        self._conversion = Conversion.of(book, underlyings, currency)
        misnamed = [code for code, kind in enumerate(underlyings.kinds) if kind.is_misnamed]
        book.sheet.refuse(
            np.flatnonzero(np.isin(underlyings.codes, misnamed)),
            "underlyings must name each of its assets, with |.",
        )
        self._rungs = LADDER if ladder else ()
        self._router = inputs.router
        self._scenarios = joined(inputs.scenarios or NO_SCENARIOS, self._rungs, Probes(book, underlyings))

    def run(self, workers: Workers, bar: Bar) -> KeyboardInterrupt | None:
        """An interrupt ends the work early and is returned, for the caller to raise."""
        scenarios = self._scenarios if self._scenarios.names else None
        self._valuation = workers.value(self._book, self._router, True, scenarios, bar)
        self._outcomes = NoteOutcomes(self._valuation.ledger)
        if not self._valuation.interrupt:
            try:
                self._outcomes.work_out(self._router, bar)
            except KeyboardInterrupt as stop:
                self._valuation = replace(self._valuation, interrupt=stop)
        return self._valuation.interrupt

    def risk(self) -> Risk:
        shocks = self._scenarios.on(self._book)
        return Tables(self._valuation, shocks, self._rungs, self._conversion, self._outcomes).risk(self._day)


def risk(
    book: Source,
    pricers: Sequence[Pricer | str | Path] = (),
    *,
    date: datetime.date | str | None = None,
    market: MarketData | str | Path | None = None,
    repair_corr: bool = False,
    scenarios: Source | None = None,
    ladder: bool = False,
    currency: str | None = None,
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
) -> Risk:
    """What `pricing-nn risk` does: see docs/risk.md. The result's `save(folder)` writes the command's files.

    `ladder` adds a grid of moves in all spots and volatilities. `currency` is that of the totals, which a book in
    several needs. The other arguments are those of `price_book`.

    Ctrl-C raises a `KeyboardInterrupt` whose `partial` is the risk so far.

    >>> found = risk("docs/examples/trades.csv", market="docs/examples/market", date="2026-03-02")
    >>> deltas = found.underlyings.set_index("underlying")["cash_delta"]
    """
    inputs = Inputs.load(
        *(book, pricers, date, market, repair_corr, scenarios, tolerance_bp),
        *(payoffs, markets, dynamics, keep, device, exercise, multiplier),
    )
    measurement = Measurement(inputs, ladder, currency)
    with workers or Workers() as workers:
        interrupt = measurement.run(workers, Bar(progress))
        found = measurement.risk()
        if interrupt:
            stop = RiskInterrupted(
                "The risk is unfinished. What is done is this exception's `partial`: "
                "at a prompt or in a notebook, sys.last_value.partial."
            )
            stop.partial = found
            raise stop from None
    for caution in found.summary["warnings"]:
        warnings.warn(caution, stacklevel=2)
    return found
