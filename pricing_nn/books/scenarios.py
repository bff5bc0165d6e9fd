"""Shocks to spots and volatilities, and the profit and loss that they bring."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from pricing_nn.books.book import Block, Book
from pricing_nn.books.routing import Router
from pricing_nn.books.sheet import Sheet
from pricing_nn.books.table import canonical, read_table
from pricing_nn.errors import InvalidInput
from pricing_nn.parameters import KINDS

MAX_REPRICINGS = 10**8  # trades x scenarios
_CHANGES = ("spot_change", "vol_change")


@dataclass(frozen=True)
class Scenarios:
    names: list[str]
    underlyings: dict[str, int]  # each name's column; column 0 is for all the others
    changes: np.ndarray  # (2, scenarios, 1 + names): relative in the spot, and added to the volatility

    @classmethod
    def read(cls, source: str | Path | pd.DataFrame) -> "Scenarios":
        table = read_table(source, ("scenario", "underlying"))
        if not len(table) or not any(name in table for name in _CHANGES):
            raise InvalidInput(f"{table.name} has no shocks. Give it rows, with spot_change or vol_change.")
        for header in table.cells.columns:
            name = canonical(header)
            if re.search("(?<!ex)(change|shock|shift|bump)$", name) and name not in map(canonical, _CHANGES):
                raise InvalidInput(
                    f"{table.name} has a column {header!r}, which would be ignored. Use spot_change and vol_change."
                )
        sheet, everyone = Sheet(table, _CHANGES), np.arange(len(table))
        spot, vol = (sheet.numbers(name, everyone, empty=0.0) for name in _CHANGES)
        for name, change, low, high in zip(_CHANGES, (spot, vol), (-1, -1), (1, 1)):
            bare = np.array(["%" not in cell for cell in sheet.column(name)])
            for row in np.flatnonzero((change < low) | (bare & (abs(change) >= high))):
                sheet.refuse(
                    [int(row)],
                    f"{name} is {sheet.column(name)[row]}. Write a change as -20% or -0.2, and no fall past -100%.",
                )
        for name in ("scenario", "underlying"):
            sheet.refuse(
                np.flatnonzero(sheet.column(name) == ""),
                f"{name} is missing. Fill it in; * is every underlying.",
            )
        scenario, names = pd.factorize(sheet.column("scenario"))
        underlying, symbols = pd.factorize(
            np.array(["*", *(cell.upper() for cell in sheet.column("underlying"))], dtype=object)
        )
        underlying = underlying[1:]
        sheet.refuse(
            np.flatnonzero(pd.Index(scenario * len(symbols) + underlying).duplicated()),
            "this scenario already shocks that underlying. Remove one row.",
        )
        sheet.require_sound()
        if len(names) * len(symbols) > MAX_REPRICINGS:
            raise InvalidInput(
                f"{table.name} has more than {MAX_REPRICINGS:,} scenarios x underlyings. Split it."
            )
        changes, general = np.zeros((2, len(names), len(symbols))), underlying == 0
        for values, change, name in zip(changes, (spot, vol), _CHANGES):
            values[scenario[general]] = change[general, None]
            # A row that names an underlying replaces the * row for it, in the cells that it fills.
            named = ~general & (sheet.column(name) != "")
            values[scenario[named], underlying[named]] = change[named]
        return cls(list(names), {symbol: k for k, symbol in enumerate(symbols)}, changes)

    def _columns(self, book: Book, block: Block) -> np.ndarray:
        """(n, d): each asset's column of shocks, or -1 in a row whose names do not fit its assets."""
        d, columns = block.trades.n_assets, []
        for cell in book.sheet.column("underlyings")[block.rows]:
            names = [name.strip().upper() for name in cell.split("|")] if cell else ["*"] * d
            columns.append([self.underlyings.get(name, 0) for name in names] if len(names) == d else [-1] * d)
        return np.array(columns)

    def cautions(self, book: Book) -> list[str]:
        cells = book.sheet.column("underlyings")
        held = {name.strip().upper() for cell in set(cells) for name in cell.split("|")}
        unheld, notes = [name for name in self.underlyings if name != "*" and name not in held], []
        if unheld:
            notes.append(
                f"No trade has the shocked underlying {', '.join(map(repr, unheld[:5]))}. Check its spelling."
            )
        if len(self.underlyings) > 1 and (unnamed := int((cells == "").sum())):
            notes.append(f"{unnamed:,} trade(s) name no underlyings, so only the * shocks move them.")
        return notes

    def reprice(
        self, book: Book, block: Block, router: Router, advance: Callable[[int], object]
    ) -> np.ndarray:
        """Prices (n, scenarios). Each shocked trade is routed afresh, so no pricer leaves its domain."""
        columns, count = self._columns(book, block), len(self.names)
        book.sheet.refuse(block.rows[columns[:, 0] < 0], "underlyings must name each of its assets, with |.")
        prices = np.full(len(block.rows) * count, np.nan)
        size = max(64, 2**20 // block.trades.n_assets**2)
        for start in range(0, len(prices), size):
            index = np.arange(start, min(start + size, len(prices)))
            trade, scenario = np.divmod(index, count)
            spot, vol = torch.from_numpy(self.changes[:, scenario[:, None], columns[trade]])
            trades = block.trades[torch.from_numpy(trade)]
            trades = trades.with_values(spot=trades.spot * (1 + spot), vol=trades.market.vol + vol)
            possible = ((trades.market.vol > -1e-12) & (trades.market.vol <= KINDS["vol"].high)).all(1)
            for at in np.flatnonzero(~possible.numpy()):
                book.sheet.refuse(
                    [block.rows[trade[at]]],
                    f"scenario {self.names[scenario[at]]!r} takes its vol out of 0 to 3. Make that shock smaller.",
                )
            valid = possible & torch.from_numpy(columns[trade, 0] >= 0)
            if valid.any():
                trades = trades if valid.all() else trades[valid]
                prices[index[valid.numpy()]] = router.prices(
                    trades.with_values(vol=trades.market.vol.relu())
                ).numpy()
            advance(len(index))
        return prices.reshape(-1, count)
