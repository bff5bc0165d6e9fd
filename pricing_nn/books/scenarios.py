"""A file of shocks to spots, volatilities, rates, correlations and the date.

`scenarios.on(book)` gives the `Shocks`, whose `moves` says what a scenario does to a trade, and whose `shocked` gives
the shocked trades and the cash paid.
"""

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
from pricing_nn.books.shocks import Shocks
from pricing_nn.books.table import Table, canonical, read_table
from pricing_nn.books.underlyings import listed
from pricing_nn.errors import InvalidInput
from pricing_nn.markets import Carry, Market
from pricing_nn.parameters import KINDS, outside, parameters_of
from pricing_nn.problem import Trades

MAX_REPRICINGS = 10**8  # trades x scenarios
MAX_DAYS = 36_500
_NUDGE = 1e-9  # of a volatility: more than rounding, and less than any shock
_FALL = "Write a change as -20% or -0.2, and no fall past -100%."
# Each change's limits, the size from which it needs a % to be believed, and the advice.
_LIMITS = {
    "spot_change": (-1, np.inf, 1, _FALL),
    "vol_change": (-1, np.inf, 1, _FALL),
    "rate_change": (-0.5, 0.5, 0.25, "Write 25 bp as 0.25% or 0.0025, and no change past 50%."),
    "corr_change": (-2, 2, np.inf, "Write 10 points as 10% or 0.1."),
}
_SHOCKS = (*_LIMITS, "days")
_COLUMNS = ("scenario", "underlying", *_SHOCKS)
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
                f"{table.name} has a column {header!r}, which would be ignored. The shocks are "
                f"{', '.join(_SHOCKS)}: use those, or rename it if it is only a note."
            )
    return headers


def _check_names(names: list[str], book: Book) -> None:
    uses = Counter([*RESULTS, *greek_columns(greek_names(book)), *profit_columns(names)])
    for name in names:
        if uses[name] > 1:
            raise InvalidInput(f"A scenario is named {name!r}, like another column of the result. Rename it.")


def _read_change(sheet: Sheet, name: str) -> np.ndarray:
    """(rows,), with NaN for an empty cell."""
    low, high, large, advice = _LIMITS[name]
    cells = sheet.column(name)
    change = sheet.numbers(name, np.arange(len(cells)), empty=0.0)
    bare = np.array(["%" not in cell for cell in cells])
    for row in np.flatnonzero((change < low) | (change > high) | (bare & (abs(change) >= large))):
        sheet.refuse([int(row)], f"{name} is {cells[row]}. {advice}")
    if name != "corr_change":
        is_pair = np.array(["|" in cell for cell in sheet.column("underlying")])
        sheet.refuse(
            np.flatnonzero(is_pair & (change != 0)),
            f"a pair has a {name}, and takes only corr_change. Give each underlying a row.",
        )
    return np.where(cells == "", np.nan, change)


def _read_days(sheet: Sheet, scenario: np.ndarray) -> np.ndarray:
    """(scenarios,). Time passes for the whole book, so the rows of a scenario that give it must agree."""
    cells = sheet.column("days")
    days = sheet.numbers("days", np.arange(len(cells)), empty=0.0)
    for row in np.flatnonzero((days < 0) | (days > MAX_DAYS) | (days % 1 > 0)):
        sheet.refuse([int(row)], f"days is {cells[row]}. Give whole calendar days, from 0 to {MAX_DAYS:,}.")
    sheet.require_sound()
    longest = np.zeros(scenario.max() + 1)
    np.maximum.at(longest, scenario, days)
    sheet.refuse(
        np.flatnonzero((cells != "") & (days != longest[scenario])),
        "another row of this scenario has more days. Give a scenario one number of days.",
    )
    return longest.astype(int)


@dataclass(frozen=True)
class Scenarios:
    names: list[str]
    keys: dict[str, int]  # the column of each underlying, currency or pair; that of * is 0
    changes: dict[
        str, np.ndarray
    ]  # (scenarios, keys) for each kind that the file has; NaN where no row gives one
    days: np.ndarray  # (scenarios,)
    unread: list[str]

    @classmethod
    def read(cls, source: str | Path | pd.DataFrame) -> "Scenarios":
        table = read_table(source, ("scenario", "underlying"))
        if not len(table) or not any(name in table for name in _SHOCKS):
            raise InvalidInput(f"{table.name} has no shocks. Give it rows, with any of {', '.join(_SHOCKS)}.")
        unread = _unread(table)
        sheet = Sheet(table, _SHOCKS)
        read = {name: _read_change(sheet, name) for name in _LIMITS if name in table}
        for name in ("scenario", "underlying"):
            sheet.refuse(
                np.flatnonzero(sheet.column(name) == ""),
                f"{name} is missing. Fill it in; * is every underlying.",
            )
        scenario, names = pd.factorize(sheet.column("scenario"))
        codes, cells = pd.factorize(sheet.column("underlying"))
        for code, cell in enumerate(cells):
            if "|" in cell and not len(listed(cell)) == len(set(listed(cell)) - {"*", ""}) == 2:
                sheet.refuse(np.flatnonzero(codes == code), f"underlying is {cell}. Write a pair as A|B.")
        spelt = np.array(["*", *("|".join(sorted(listed(cell))) for cell in cells)], dtype=object)
        columns, keys = pd.factorize(spelt)
        column = columns[1:][codes]
        sheet.refuse(
            np.flatnonzero(pd.Index(scenario * len(keys) + column).duplicated()),
            "this scenario already shocks that underlying. Remove one row.",
        )
        days = _read_days(sheet, scenario)
        sheet.require_sound()
        if len(names) * len(keys) > MAX_REPRICINGS:
            raise InvalidInput(
                f"{table.name} has more than {MAX_REPRICINGS:,} scenarios x underlyings. Split it."
            )
        changes = {name: np.full((len(names), len(keys)), np.nan) for name in read}
        for name, change in read.items():
            changes[name][scenario, column] = change
        return cls(list(names), {key: place for place, key in enumerate(keys)}, changes, days, unread)

    def named(self, change: str, key: str) -> np.ndarray:
        """(scenarios,): what the rows of this key give, or NaN."""
        if change in self.changes and key in self.keys:
            return self.changes[change][:, self.keys[key]]
        return np.broadcast_to(np.nan, len(self.names))

    def change(self, change: str, key: str, scenario: np.ndarray) -> np.ndarray:
        """In each of these scenarios. A row that names the key replaces the * row, in the cells that it fills."""
        own = self.named(change, key)[scenario]
        return np.where(np.isnan(own), np.nan_to_num(self.named(change, "*")[scenario]), own)

    def on(self, book: Book) -> Shocks:
        return Shocks(self, book)

    def check(self, book: Book) -> None:
        """Before any work."""
        _check_names(self.names, book)
        n = len(book.table)
        if n * len(self.names) > MAX_REPRICINGS:
            raise InvalidInput(
                f"{n:,} trades x {len(self.names):,} scenarios is past the limit of {MAX_REPRICINGS:,}. Split them."
            )
        self.on(book)

    def cautions(self, book: Book) -> list[str]:
        unnamed = int((book.sheet.column("underlyings") == "").sum())
        names_some = any(
            np.isfinite(change[:, 1:]).any() for name, change in self.changes.items() if name != "rate_change"
        )
        if names_some and unnamed:
            return [f"{unnamed:,} trade(s) name no underlyings, so only the * shocks move them."]
        return []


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
