"""What each trade of a book is on, and in which currencies."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pricing_nn.books.book import Block, Book
from pricing_nn.books.market_data import MarketData
from pricing_nn.books.market_data.assembly import Request
from pricing_nn.books.market_data.source import symbol
from pricing_nn.books.reading.columns import CURRENCY
from pricing_nn.books.sheet import alike, say_something
from pricing_nn.contracts.ended import Ended
from pricing_nn.markets import Carry, Quanto


@dataclass(frozen=True)
class Underlyings:
    """Of like trades. A tuple has an entry an asset. A name or a currency that nothing states is empty."""

    names: tuple[str, ...]
    currency: str  # of the trade
    foreign: tuple[str | None, ...]  # the currency of a quanto's asset, or None for any other
    is_misnamed: bool  # whether the row has too few names or too many, so that none can be used

    @cached_property
    def owners(self) -> np.ndarray:
        """(d,): where each asset's underlying is first listed. Unnamed assets are all different."""
        return np.array([self.names.index(name) if name else asset for asset, name in enumerate(self.names)])

    def places(self, asset: int) -> list[int]:
        """Where this asset's underlying is listed."""
        return np.flatnonzero(self.owners == self.owners[asset]).tolist()


def has_ended(block: Block) -> bool:
    return isinstance(block.trades.payoff, Ended)


def live_blocks(book: Book) -> list[Block]:
    return [block for block in book.blocks if not has_ended(block)]


def listed(cell: str) -> list[str]:
    return [symbol(name) for name in cell.split("|")] if cell else []


def stated_currencies(book: Book) -> np.ndarray:
    """(n,): what the rows themselves say."""
    stated = np.full(len(book.table), "", object)
    for name in CURRENCY:
        if name in book.table:
            cells = book.table.column(name)
            says = say_something(cells)
            stated[says] = list(map(symbol, cells[says]))
    return stated


class BookUnderlyings:
    """kinds: the different `Underlyings` of a book.
    codes: (n,) each row's place in `kinds`, or -1 for a row that was refused or has ended.
    currencies: (n,) that of each row's value. A row that states none has that of the others, if they agree.
    """

    def __init__(self, book: Book) -> None:
        self.kinds: list[Underlyings] = []
        self.codes = np.full(len(book.table), -1)
        self.currencies = stated_currencies(book)
        cells = book.sheet.column("underlyings")
        for block in live_blocks(book):
            for rows in alike(block.rows, [cells[block.rows], self.currencies[block.rows]]):
                kind = _underlyings(book.data, block, cells[rows[0]], self.currencies[rows[0]])
                self.codes[rows] = len(self.kinds)
                self.currencies[rows] = kind.currency
                self.kinds.append(kind)
        known = {kind.currency for kind in self.kinds} - {""}
        if len(known) == 1:
            self.currencies[self.currencies == ""] = known.pop()
        self.held = {name for cell in set(cells) for name in listed(cell) if name}


def quantos_of(block: Block) -> tuple[Quanto | None, ...]:
    market = block.trades.market
    return market.for_assets(market.quantos) if isinstance(market, Carry) else (None,) * block.trades.n_assets


def _underlyings(data: MarketData | None, block: Block, cell: str, stated: str) -> Underlyings:
    d = block.trades.n_assets
    names = listed(cell) or [""] * d
    is_misnamed = len(names) != d
    if is_misnamed:
        names = [""] * d
    quantos = quantos_of(block)
    if data is None:
        return Underlyings(
            tuple(names), stated, tuple("" if quanto else None for quanto in quantos), is_misnamed
        )
    given = {"fx_corr": [quanto and quanto.fx_corr for quanto in quantos]}
    currency = Request.of(data, names, stated, given).currency
    foreign = (data.currency(name) if quanto else None for name, quanto in zip(names, quantos))
    return Underlyings(tuple(names), currency, tuple(foreign), is_misnamed)
