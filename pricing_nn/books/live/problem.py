"""One row of a book as the problem of a live pricer."""

import datetime
import difflib
import warnings
from collections.abc import Collection
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from pricing_nn.books.book import Block, Book, read_book
from pricing_nn.books.ids import ID_COLUMNS
from pricing_nn.books.inputs import kept_columns, loaded_market
from pricing_nn.books.live.markets import as_shifts, lowest_vol
from pricing_nn.books.market_data import MarketData
from pricing_nn.books.reading.times import read_today
from pricing_nn.books.table import Table
from pricing_nn.books.underlyings import has_ended, listed
from pricing_nn.books.words import in_words
from pricing_nn.contracts import Contract
from pricing_nn.errors import InvalidInput, Unsupported
from pricing_nn.markets import GBM, CurveGBM, LocalVol
from pricing_nn.parameters import parameters_of
from pricing_nn.problem import Problem, Trades
from pricing_nn.problem.live.booking import Booking
from pricing_nn.problem.live.families import FAMILIES, legs_of
from pricing_nn.problem.live.problem import LiveProblem, can_live, over_its_life
from pricing_nn.settings import check_number
from pricing_nn.values import Range

_SPOT_ROOM = 1.2  # the core spots reach so many times past today's


@dataclass(frozen=True)
class Spans:
    """How far each of the market's numbers may move, up or down. One of 0 stays as it is."""

    vol_change: float = 0.05
    rate_change: float = 0.01
    dividend_change: float = 0.01
    spot_change: float = 0.15  # under local volatility, against the surface

    def __post_init__(self) -> None:
        for field, most in zip(fields(self), (0.5, 0.2, 0.2, 0.8)):
            check_number(field.name, getattr(self, field.name), high=most)


def live_problem(
    book: str | Path | pd.DataFrame,
    trade: str | int | None = None,
    *,
    market: MarketData | str | Path | None = None,
    date: datetime.date | str | None = None,
    dynamics: str | None = None,
    repair_corr: bool = False,
    keep: Collection[str] = (),
    vol_change: float = Spans.vol_change,
    rate_change: float = Spans.rate_change,
    dividend_change: float = Spans.dividend_change,
    spot_change: float = Spans.spot_change,
) -> LiveProblem:
    """The row whose `id` is `trade`, with its own terms, history and market, on every day of the rest of its life.

    `trade` may be left out for a book of one row. The last four say how far up and down the pricer will cover each
    move of the market, and the other keywords are those of `price_book`. Spots and levels are fractions of the
    initial fixings, if the row has them.

    >>> pricer = fit(live_problem("book.csv", "T01", market="market", date="2026-03-02"), "mlp")
    """
    spans = Spans(vol_change, rate_change, dividend_change, spot_change)
    data = loaded_market(market, date, repair_corr)
    table = read_book(book, data)
    row, name = _find(table, trade)
    others = dict.fromkeys(np.delete(table.lines, row).tolist(), "it is another trade")
    alone = replace(
        table, faults=table.faults | others
    )  # they still settle how numbers and dates are written
    read = Book(alone, date, keep=kept_columns(keep), dynamics=dynamics, data=data)
    if row in read.sheet.faults:
        raise InvalidInput(read.sheet.faults[row])
    for caution in read.cautions:
        warnings.warn(caution, stacklevel=2)
    block = next(block for block in read.blocks if row in block.rows)
    at = torch.from_numpy(block.rows == row)
    trades = block.trades[at]
    _check_live(block, trades, name or read.table.where(row))

    problem = _first_day(trades)
    today = read_today(date) or (data.today if data else None)
    names = listed(read.sheet.column("underlyings")[row])
    booking = Booking(
        name,
        tuple(names) if len(names) == trades.n_assets else ("",) * trades.n_assets,
        tuple(block.fixings[at][0].tolist()),
        tuple(trades.spot[0].tolist()),
        str(today.day) if today else "",
    )
    return replace(over_its_life(problem, _ranges(problem, trades, spans)), booking=booking)


def _find(table: Table, trade: str | int | None) -> tuple[int, str]:
    """The row, and its id as the book spells it."""
    column = next((name for name in ID_COLUMNS if name in table), None)
    ids = table.column(column or "id")
    if not len(table):
        raise InvalidInput(f"{table.name} has no trades. Add the row to train on.")
    if trade is None:
        if len(table) != 1:
            raise InvalidInput(
                f"{table.name} has {len(table):,} trades. Name one by its id, as in trade=T01."
            )
        return 0, ids[0]
    wanted = str(trade).strip()
    if column is None:
        raise InvalidInput(f"{table.name} has no column id in which to find {wanted!r:.40}. Add it.")
    rows = np.flatnonzero(ids == wanted) if wanted else np.array([], int)
    if len(rows) > 1:
        lines = in_words([str(line) for line in table.lines[rows[:5]]])
        raise InvalidInput(f"{table.name} has the id {wanted!r:.40} on lines {lines}. Give each its own.")
    if not len(rows):
        known = {own.lower(): own for own in ids if own}
        near = difflib.get_close_matches(wanted.lower(), known, 1, cutoff=0.8)
        advice = (
            f"Did you mean {known[near[0]]}?" if near else f"Give one from its column {table.header(column)}."
        )
        raise InvalidInput(f"{table.name} has no trade {wanted!r:.40}. {advice}")
    return int(rows[0]), wanted


def _check_live(block: Block, trades: Trades, name: str) -> None:
    if has_ended(block):
        ending = vars(trades.payoff)["ending"].replace("_", " ")
        raise InvalidInput(f"{name} ended before today ({ending}), and is worth 0. Choose a live trade.")
    if trades.maturity.item() == 0 and legs_of(trades.payoff):
        raise InvalidInput(
            f"{name} matures today, so its price is its payoff. Choose a trade with time left."
        )
    if getattr(trades.payoff, "monitoring", None) == "continuous":
        raise Unsupported(
            f"{name} has no live form, since its monitoring is continuous. Leave it to an engine."
        )
    if not legs_of(trades.payoff) or trades.contract.is_early:
        products = in_words([payoff.product() for family in FAMILIES for payoff in family.payoffs], "or")
        raise Unsupported(
            f"{name} has no live form: this {trades.contract.product} is none of {products}. "
            "Leave it to an engine, or train its product with asset=."
        )
    if type(trades.market) not in (GBM, CurveGBM, LocalVol):
        raise Unsupported(
            f"{name} is under {block.dynamics.name()}, and a live pricer needs gbm or local_vol. "
            "Choose one of those as its dynamics."
        )


def _first_day(trades: Trades) -> Problem:
    """Of one trade, with plain numbers in place of its tensors."""
    payoff = replace(trades.payoff, **_plain(trades.payoff))
    shifts = as_shifts(trades)
    market = replace(shifts, **_plain(shifts))
    spots = Range(trades.spot.min().item() / _SPOT_ROOM, max(trades.spot.max().item(), 1e-9) * _SPOT_ROOM)
    contract = Contract(payoff, trades.contract.exercise)
    problem = Problem(contract, market, spots, trades.maturity.item(), trades.n_assets)
    if not can_live(problem):
        raise Unsupported(
            f"A live pricer of {contract.product} needs a strike above 0. Leave the trade to an engine."
        )
    return problem


def _plain(holder: object) -> dict[str, Any]:
    return {name: _number(value) for name, value in parameters_of(holder).items()}


def _number(value: torch.Tensor) -> Any:
    """(1, ...) -> one number if all its entries are the same, or else tuples."""
    entries = value[0].tolist()
    if value.ndim == 3:
        return tuple(map(tuple, entries))
    return entries if value.ndim == 1 else entries[0] if len(set(entries)) == 1 else tuple(entries)


def _ranges(problem: Problem, trades: Trades, spans: Spans) -> dict[str, Range]:
    """The volatilities fall by at most half of the lowest."""
    reaches = {
        "vol": (min(spans.vol_change, lowest_vol(trades) / 2), spans.vol_change),
        "rate": (spans.rate_change, spans.rate_change),
        "dividend": (spans.dividend_change, spans.dividend_change),
        "spot_change": (spans.spot_change, spans.spot_change),
    }
    ranges = {}
    for name, (down, up) in reaches.items():
        if up and name in problem.fixed:
            low, high = problem.ends(name)
            ranges[name] = Range(low - down, high + up)
    return ranges
