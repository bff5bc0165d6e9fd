"""A book's trades as a live pricer's, or the reason why it cannot serve them. See docs/live_pricers.md."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from itertools import permutations
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pricing_nn.books.live.profiles import Projection, Steps
from pricing_nn.books.live.rest import MOST_BP, largest_difference, rest_of
from pricing_nn.books.live.terms import (
    LAG,
    LINEAR,
    Mismatch,
    Term,
    check_carry,
    check_kind,
    day_of,
    middles,
    money_unit,
    terms_of,
)
from pricing_nn.books.sheet import alike
from pricing_nn.contracts.replay import TODAY
from pricing_nn.markets import Carry
from pricing_nn.parameters import eigenvalue_below, parameters_of
from pricing_nn.problem import Trades
from pricing_nn.problem.domain import SLACK
from pricing_nn.problem.live.problem import LiveProblem

_BATCH = 4096  # rows
_MOST_REORDERED = 4  # assets
_MARKET_NUMBERS = ("corr", "rate", "dividend", "vol", "spot_change")
_SHIFTS = {"vol": "the volatility", "rate": "the rate", "dividend": "the yield"}
_BY_ASSET = ("surface", "vol_curves", "dividend_curves", "cash_dividends", "quantos")
_ASSET = re.compile(r"asset \{(\d+)\}")


@dataclass(frozen=True)
class Match:
    """Of n rows on d assets. For a row that is not served, all but its reason and `has_terms` mean nothing."""

    trades: Trades  # the pricer's, in its own money and order of assets
    order: Tensor  # (n, d): the row's asset at each of the pricer's places
    unit: Tensor  # (n,): the row's spots over the pricer's
    scale: Tensor  # (n,): likewise its price
    bound: Tensor  # (n,): on what the rest of the row's market adds to its price
    rest: Tensor  # (n,): the size of that rest, as `Rest.size`
    has_terms: Tensor  # (n,): whether it is the pricer's trade, whatever its spots and market
    reasons: np.ndarray  # (n,): empty, or words that follow a colon and call the assets "asset 1" and so on

    @property
    def served(self) -> Tensor:
        return torch.from_numpy(self.reasons == "")

    def __getitem__(self, rows: Tensor) -> "Match":
        """`rows` are places, or a mask."""
        tensors = {field.name: getattr(self, field.name)[rows] for field in fields(self)[:-1]}
        return Match(**tensors, reasons=self.reasons[rows.numpy()])

    def in_row_order(self, values: Tensor) -> Tensor:
        """(n, d), from the pricer's order of assets."""
        return torch.empty_like(values).scatter_(1, self.order, values)

    def _enter(self, problem: LiveProblem, rows: Tensor, other: "Match") -> None:
        values = self.trades.values()
        for name in problem.ranges:
            values[name][rows] = other.trades.values()[name]
        for field in fields(self)[1:-1]:
            getattr(self, field.name)[rows] = getattr(other, field.name)
        self.reasons[rows.numpy()] = other.reasons


def with_names(reason: str, underlyings: Sequence[str]) -> str:
    """One of `Match.reasons`, with each asset that has a name called by it."""
    return re.sub(r"\basset (\d+)", lambda place: underlyings[int(place[1]) - 1] or place[0], reason)


@torch.no_grad()
def match(problem: LiveProblem, trades: Trades) -> Match:
    """For ordinary trades on the host, in float64. A row's result does not depend on the others."""
    found = _blank(problem, len(trades))
    for group in alike(np.arange(len(trades)), [trades.rows(trades.maturity).numpy()]):
        try:
            check_kind(problem, trades)
            day = day_of(problem, trades[torch.from_numpy(group[:1])])
        except Mismatch as mismatch:
            found.reasons[group] = str(mismatch)
            continue
        for rows in torch.from_numpy(group).split(_BATCH):
            found._enter(problem, rows, _in_any_order(problem, trades[rows], day))
    return found


def _blank(problem: LiveProblem, n: int) -> Match:
    values = {name: value.expand(n, *value.shape[1:]).clone() for name, value in middles(problem).items()}
    unit, scale = torch.ones(2, n, dtype=torch.float64)
    bound, rest = torch.zeros(2, n, dtype=torch.float64)
    order = torch.arange(problem.n_assets).repeat(n, 1)
    has_terms = torch.zeros(n, dtype=torch.bool)
    return Match(problem.bind(values), order, unit, scale, bound, rest, has_terms, np.full(n, "", object))


def _in_any_order(problem: LiveProblem, trades: Trades, day: float) -> Match:
    """Of rows on one day: with their assets as they are listed, or in the one other order that fits best."""
    if not 1 < trades.n_assets <= _MOST_REORDERED:
        return _in_order(problem, trades, day, list(range(trades.n_assets)))
    orders = list(map(list, permutations(range(trades.n_assets))))
    first, second = _likeliest_orders(problem, trades, orders)
    found = _blank(problem, len(trades))
    for place in first.unique().tolist():
        rows = (first == place).nonzero()[:, 0]
        found._enter(problem, rows, _in_order(problem, trades[rows], day, orders[place]))
    is_left = found.has_terms & ~found.served
    for place in second[is_left].unique().tolist():
        rows = (is_left & (second == place)).nonzero()[:, 0]
        other = _in_order(problem, trades[rows], day, orders[place])
        if other.served.any():
            found._enter(problem, rows[other.served], other[other.served])
    return found


def _likeliest_orders(problem: LiveProblem, trades: Trades, orders: list[list[int]]) -> tuple[Tensor, Tensor]:
    """(n,) each, as places in `orders`. A row's own comes first, unless another fits much better."""
    live = problem.bind(middles(problem))
    live = live.with_values(
        spot=live.rows(problem.money_unit, trades.n_assets), maturity=live.rows(problem.life)
    )

    def traits(own: Trades) -> Tensor:
        """(n, d, 2): each asset's volatility, and its growth a year."""
        years = own.maturity.clamp(min=TODAY)
        growth = own.market.forward(own.spot, years).log() - own.spot.log()
        return torch.stack(
            torch.broadcast_tensors(own.typical_vol(), growth / years[:, None]), 2
        ).nan_to_num()

    own = traits(trades)
    held = traits(live)
    corr = trades.values()["corr"]
    misses = []
    for order in orders:
        corr_miss = (corr[:, order][:, :, order] - live.values()["corr"]).abs().sum((1, 2))
        misses.append((own[:, order] - held).abs().sum((1, 2)) + corr_miss * ("corr" in problem.fixed))
    least, choice = torch.stack(misses[1:], 1).min(1)
    is_likelier = least < misses[0] / 2
    return (choice + 1) * is_likelier, (choice + 1) * ~is_likelier


def _reordered(trades: Trades, order: list[int]) -> Trades:
    values = {}
    for name, value in trades.values().items():
        for axis in range(1, value.ndim):
            value = value.index_select(axis, torch.tensor(order))
        values[name] = value
    market = trades.with_values(**values).market
    terms: dict[str, Any] = {
        name: tuple(own[asset] for asset in order)
        for name in _BY_ASSET
        if isinstance(market, Carry) and len(own := getattr(market, name, ())) > 1
    }
    return replace(trades.with_values(**values), market=replace(market, **terms))


def _in_order(problem: LiveProblem, trades: Trades, day: float, order: list[int]) -> Match:
    if order != sorted(order):
        trades = _reordered(trades, order)
    found = _blank(problem, len(trades))
    found.order[:] = torch.tensor(order)
    try:
        _enter_terms(found, problem, trades, day)
        found.has_terms[:] = found.served
        check_carry(problem, trades, day)
    except Mismatch as mismatch:
        found.reasons[found.served.numpy()] = str(mismatch)
    else:
        _enter_number(found, problem, "spot", Term(trades.spot, found.unit[:, None]))
        rows = found.served.nonzero()[:, 0]
        if len(rows) and trades.maturity[0] > TODAY:  # or else the market does not matter
            part = found[rows]
            _enter_market(part, Projection(problem, Steps.of(trades[rows]), day, part.trades))
            found._enter(problem, rows, part)
    for row in (~found.served).nonzero()[:, 0].tolist():
        found.reasons[row] = _ASSET.sub(lambda place: f"asset {order[int(place[1])] + 1}", found.reasons[row])
    return found


def _enter_terms(found: Match, problem: LiveProblem, trades: Trades, day: float) -> None:
    found.unit[:] = money_unit(problem, trades)
    found.scale[:] = found.unit if trades.payoff.notional() is None else 1.0
    found.trades.maturity[:] = problem.life - day
    for name, term in terms_of(problem, trades, day, found.unit).items():
        if name in LINEAR and name in problem.ranges:
            found.trades.values()[name][:] = term.of_pricer()
        else:
            _enter_number(found, problem, name, term)


def _enter_number(found: Match, problem: LiveProblem, name: str, term: Term) -> None:
    """Rows in which it leaves the domain are refused, unless they have a reason already."""
    low, high = problem.ends(name)
    value = term.of_pricer()
    slack = SLACK * max(abs(low), abs(high)) + (TODAY + LAG) * (name == "elapsed") + 1e-12
    is_outside = ~((value >= low - slack) & (value <= high + slack)).reshape(len(value), -1)
    for row in (is_outside.any(1) & found.served).nonzero()[:, 0].tolist():
        entry = int(is_outside[row].int().argmax())
        own = term.of_rows[row].flatten()[entry].item()
        covered = " to ".join(dict.fromkeys(f"{term.as_booked(end, row):.6g}" for end in (low, high)))
        subject = _subject(problem, name, value[row].ndim, entry)
        found.reasons[row] = f"{subject} {own:.6g}, and the pricer covers {covered}"
    if name in problem.ranges:
        found.trades.values()[name][:] = value.nan_to_num().clamp(low, high)


def _subject(problem: LiveProblem, name: str, asset_axes: int, entry: int) -> str:
    of_asset = f" of asset {{{entry}}}" if asset_axes else ""
    if name == "spot_change":
        return f"the spot{of_asset} has moved against the pricer's surface by"
    if name in _SHIFTS and name in problem.spans:
        return f"{_SHIFTS[name]}{of_asset} has shifted by"
    return f"the {name}{of_asset} is" if asset_axes else f"its {name} is"


def _enter_market(found: Match, projection: Projection) -> None:
    problem = projection.problem
    projection = projection.fitted()
    numbers = parameters_of(projection.live.market)
    for name in filter(problem.ranges.__contains__, _MARKET_NUMBERS):
        value = numbers[name].expand(len(found.reasons), *numbers[name].shape[1:])
        if name == "corr":
            _enter_corr(found, problem, value)
        else:
            _enter_number(found, problem, name, Term(value))
    rows = found.served.nonzero()[:, 0]
    if not len(rows):
        return
    projection = replace(projection, live=found.trades)[rows]
    found.bound[rows], found.rest[rows] = rest_of(projection)
    size = found.bound[rows] / projection.steps.trades.basis_point()
    for at in (~(size <= MOST_BP)).nonzero()[:, 0].tolist():
        words = largest_difference(projection[torch.tensor([at])])
        found.reasons[int(rows[at])] = f"{words}, which could move its price by {size[at]:,.1f} bp"


def _enter_corr(found: Match, problem: LiveProblem, corr: Tensor) -> None:
    low, high = problem.ends("corr")
    is_outside = ((corr < low - SLACK) | (corr > high + SLACK)).triu(1)
    is_weak = eigenvalue_below(corr, problem.least_eigenvalue - SLACK)
    for row in (is_outside.flatten(1).any(1) | is_weak).nonzero()[:, 0].tolist():
        found.reasons[row] = (
            f"its correlations have an eigenvalue below the pricer's {problem.least_eigenvalue:g}"
        )
        for first, second in is_outside[row].nonzero()[:1].tolist():
            found.reasons[row] = (
                f"the correlation of asset {{{first}}} and asset {{{second}}} is {corr[row, first, second]:.4g}, "
                f"and the pricer covers {problem.ranges['corr']}"
            )
    found.trades.values()["corr"][:] = corr
