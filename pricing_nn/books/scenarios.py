"""Shocks to spots and volatilities."""

import difflib
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pricing_nn.books.book import Book
from pricing_nn.books.ledger import RESULTS, greek_columns, greek_names, profit_columns
from pricing_nn.books.reading.dynamics import own_numbers
from pricing_nn.books.sheet import Sheet
from pricing_nn.books.table import Table, canonical, read_table
from pricing_nn.errors import InvalidInput
from pricing_nn.markets import Carry, Market
from pricing_nn.parameters import KINDS, outside, parameters_of
from pricing_nn.problem import Trades

MAX_REPRICINGS = 10**8  # trades x scenarios
_NUDGE = 1e-9  # of a volatility: more than rounding, and less than any shock
_CHANGES = ("spot_change", "vol_change")
_COLUMNS = ("scenario", "underlying", *_CHANGES)
_SHOCK_ENDING = re.compile(r"(?<!ex)(change|shock|shift|bump|move|chg)s?$")
_SHOCK_WORDS = {
    "spot", "price", "vol", "volatility", "iv", "rate", "rates", "ir", "dividend", "div", "yield", "corr",
    "correlation", "fx", "days", "horizon", "bp", "bps",
}  # fmt: skip


def _unread(table: Table) -> list[str]:
    """The other columns' headers. One that looks like a shock is refused, since it would be ignored."""
    read = set(map(canonical, _COLUMNS))
    headers = [header for header in table.cells.columns if header.strip() and canonical(header) not in read]
    for header in headers:
        words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", header)}
        if _SHOCK_ENDING.search(canonical(header)) or words & _SHOCK_WORDS:
            raise InvalidInput(
                f"{table.name} has a column {header!r}, which would be ignored. The shocks are spot_change "
                "and vol_change: use those, or rename it if it is only a note."
            )
    return headers


def _check_names(names: list[str], book: Book) -> None:
    uses = Counter([*RESULTS, *greek_columns(greek_names(book)), *profit_columns(names)])
    for name in names:
        if uses[name] > 1:
            raise InvalidInput(f"A scenario is named {name!r}, like another column of the result. Rename it.")


def _listed(cell: str) -> list[str]:
    return [name.strip().upper() for name in cell.split("|")]


@dataclass(frozen=True)
class Scenarios:
    names: list[str]
    underlyings: dict[str, int]  # each name's column; column 0 is for all the others
    changes: np.ndarray  # (2, scenarios, 1 + names): relative in the spot, and added to the volatility
    unread: list[str]

    @classmethod
    def read(cls, source: str | Path | pd.DataFrame) -> "Scenarios":
        table = read_table(source, ("scenario", "underlying"))
        if not len(table) or not any(name in table for name in _CHANGES):
            raise InvalidInput(f"{table.name} has no shocks. Give it rows, with spot_change or vol_change.")
        unread = _unread(table)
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
        return cls(list(names), {symbol: k for k, symbol in enumerate(symbols)}, changes, unread)

    def check(self, book: Book) -> None:
        """Before any work."""
        _check_names(self.names, book)
        n = len(book.table)
        if n * len(self.names) > MAX_REPRICINGS:
            raise InvalidInput(
                f"{n:,} trades x {len(self.names):,} scenarios is past the limit of {MAX_REPRICINGS:,}. Split them."
            )
        held = {name for cell in set(book.sheet.column("underlyings")) for name in _listed(cell) if name}
        unheld = [name for name in self.underlyings if name != "*" and name not in held]
        if not unheld:
            return
        if not held:
            advice = "Name each trade's in a column underlyings, or shock * instead."
        elif near := difflib.get_close_matches(unheld[0], held, 1):
            advice = f"Did you mean {near[0]}? If not, remove its rows."
        else:
            advice = "Check its spelling, or remove its rows."
        others = f", nor {len(unheld) - 1:,} more, such as {unheld[1]!r}" if len(unheld) > 1 else ""
        raise InvalidInput(f"No trade has the shocked underlying {unheld[0]!r}{others}. {advice}")

    def cautions(self, book: Book) -> list[str]:
        unnamed = int((book.sheet.column("underlyings") == "").sum())
        if len(self.underlyings) > 1 and unnamed:
            return [f"{unnamed:,} trade(s) name no underlyings, so only the * shocks move them."]
        return []

    def columns(self, book: Book, rows: np.ndarray, n_assets: int) -> np.ndarray:
        """(n, d): each asset's column of shocks, or -1 in a row whose names do not fit its assets."""
        codes, cells = pd.factorize(book.sheet.column("underlyings")[rows])
        columns = np.full((len(cells), n_assets), -1)
        for code, cell in enumerate(cells):
            names = _listed(cell) if cell else ["*"] * n_assets
            if len(names) == n_assets:
                columns[code] = [self.underlyings.get(name, 0) for name in names]
        return columns[codes]

    def changes_of(self, columns: np.ndarray, scenarios: np.ndarray) -> np.ndarray:
        """(2, n, d): the changes in spot and in vol, for `columns` (n, d) under one scenario each."""
        return self.changes[:, scenarios[:, None], columns]

    def shocked(self, trades: Trades, columns: np.ndarray, scenarios: np.ndarray) -> Trades:
        spot_change, vol_change = torch.from_numpy(self.changes_of(columns, scenarios))
        trades = trades.with_values(spot=trades.spot * (1 + spot_change))
        return trades.with_vol_shifted(vol_change) if vol_change.any() else trades


def impossible_shifts(trades: Trades, dynamics: type[Market], change: Tensor) -> Iterator[tuple[Tensor, str]]:
    """Masks (n,) of the trades whose volatilities cannot move by `change` (n, d), each with the reason."""
    names = own_numbers(dynamics)
    if isinstance(trades.market, Carry) and hasattr(
        trades.market, "vol"
    ):  # which is added to curves or a surface
        names = []
        yield (trades.typical_vol() + change > KINDS["vol"].high).any(1), "takes its vol out of 0 to 5"

    def numbers(shift: Tensor) -> dict[str, Tensor]:
        values = parameters_of(trades.market.shifted_vol(shift))
        return {name: values[name] for name in names}

    today = numbers(torch.zeros_like(change))
    nudged_today = numbers(torch.full_like(change, _NUDGE))
    shocked = numbers(change)
    nudged = numbers(change + _NUDGE)
    negative = (trades.typical_vol() + change < -_NUDGE).any(1)
    for name, value in shocked.items():
        # A market holds a volatility at 0, where a nudge that moves it today no longer does.
        stuck = (nudged_today[name] != today[name]) & (nudged[name] == value)
        negative = negative | stuck.reshape(len(stuck), -1).any(1)
    yield negative, "takes its vol out of range, below 0"
    for name, value in shocked.items():
        kind = trades.kinds[name]
        beyond = outside(value, kind.low, kind.high).expand(len(trades))
        yield beyond, f"takes its {name} out of {kind.low:g} to {kind.high:g}"
