"""What `price`, `solve` and `risk` are all given, loaded and checked."""

import datetime
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

import pandas as pd
import torch

from pricing_nn.books.book import Book
from pricing_nn.books.brokers.positions import open_book
from pricing_nn.books.market_data import MarketData
from pricing_nn.books.routing import Router
from pricing_nn.books.scenarios import Scenarios
from pricing_nn.books.table import Table
from pricing_nn.contracts import Payoff
from pricing_nn.errors import InvalidInput
from pricing_nn.markets import Market
from pricing_nn.pricer import Pricer

Source: TypeAlias = str | Path | pd.DataFrame


@dataclass(frozen=True)
class Inputs:
    """The fields are the arguments of `price_book`, but for the book's `table` and the market's `data`."""

    table: Table
    data: MarketData | None
    router: Router
    scenarios: Scenarios | None
    date: datetime.date | str | None
    payoffs: Collection[type[Payoff]]
    markets: Collection[type[Market]]
    dynamics: str | Sequence[str] | None
    keep: Collection[str]

    @classmethod
    def load(
        cls,
        book: Source,
        pricers: Sequence[Pricer | str | Path],
        date: datetime.date | str | None,
        market: MarketData | str | Path | None,
        repair_corr: bool,
        scenarios: Source | None,
        tolerance_bp: float,
        payoffs: Iterable[type[Payoff]],
        markets: Iterable[type[Market]],
        dynamics: str | Sequence[str] | None,
        keep: Collection[str],
        device: str | torch.device,
        exercise: str | None,
        multiplier: float | None,
    ) -> "Inputs":
        payoffs = tuple(payoffs)
        markets = tuple(markets)
        pricers = [pricers] if isinstance(pricers, Pricer | str | Path) else pricers
        loaded = [own if isinstance(own, Pricer) else Pricer.load(own, payoffs, markets) for own in pricers]
        router = Router(loaded, tolerance_bp, device=device)
        shocks = None if scenarios is None else Scenarios.read(scenarios)
        table, data = open_book(book, loaded_market(market, date, repair_corr), exercise, multiplier)
        return cls(table, data, router, shocks, date, payoffs, markets, dynamics, kept_columns(keep))

    def read(self, table: Table, dynamics: str | None) -> Book:
        """`table` is the book's own, or one that was made from it."""
        return Book(table, self.date, self.payoffs, self.keep, self.markets, dynamics, self.data)

    def keeping(self, column: str) -> "Inputs":
        return replace(self, keep=[*self.keep, column])


def kept_columns(keep: Collection[str]) -> Collection[str]:
    return [keep] if isinstance(keep, str) else keep


def loaded_market(
    market: MarketData | str | Path | None, date: datetime.date | str | None, repair_corr: bool
) -> MarketData | None:
    if isinstance(market, str | Path):
        return MarketData.load(market, date, repair_corr)
    if not isinstance(market, MarketData | None):
        raise InvalidInput(f"market is {market!r:.60}. Give a folder, a workbook or a pn.MarketData.")
    return market
