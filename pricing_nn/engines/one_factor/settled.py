"""Trades whose payment is known today, and so need no mesh."""

from collections.abc import Callable, Collection, Sequence

import torch
from torch import Tensor

from pricing_nn.calculus import PriceFunction, autograd_greeks
from pricing_nn.contracts import American
from pricing_nn.engines.early_exercise.refinement import Solution
from pricing_nn.engines.engine import gathered, greek_rounding, rounding
from pricing_nn.engines.one_factor.terms import barriers_of, dates_of, paid, was_hit
from pricing_nn.markets import Carried
from pricing_nn.problem import Trades
from pricing_nn.values import Estimate


def formula_without_vol(formula: PriceFunction, trades: Trades) -> dict[str, Tensor]:
    """The price and every Greek of a formula in which the volatility has no part."""
    greeks = autograd_greeks(formula, trades.map(Tensor.detach), trades.greek_inputs().values())
    return greeks | {"vega": torch.zeros_like(trades.spot), "gamma_diagonal": greeks["gamma"][:, 0]}


def _first_look(trades: Trades) -> Tensor:
    """(n,): the years until a barrier is first watched, or until the first chance to exercise."""
    dates = dates_of(trades)
    if dates is None:
        return trades.rows(0.0)
    grid = trades.grid()
    return trades.rows(trades.times(grid)[:, grid.columns(dates)[0]])


def is_settled(trades: Trades) -> Tensor:
    """(n,): whether what will be paid is known today. For a knock-in, whether its knock-out part is."""
    spot = trades.spot[:, 0]
    settled = (trades.maturity == 0) | (spot < 1e-12 * trades.level()) | was_hit(trades)
    for barrier in barriers_of(trades):
        settled |= (barrier.side * (spot - barrier.level) <= 0) & (_first_look(trades) == 0)
    return settled


def _chances_to_exercise(trades: Trades) -> list[Tensor]:
    """Times (n,) before maturity, among which is the best for a spot that stays at 0."""
    knots = trades.market.breakpoints() if isinstance(trades.market, Carried) else ()
    if isinstance(trades.contract.exercise, American):
        return [trades.rows(0.0), *(trades.maturity.clamp(max=knot) for knot in knots)]
    dates = dates_of(trades)
    if not knots or dates is None:
        return [_first_look(trades)]
    grid = trades.grid()
    return list(trades.times(grid)[:, grid.columns(dates)].T)


def _settled_price(trades: Trades) -> Tensor:
    """A barrier was hit or will be at its first look, or the spot has no time to move, or it stays at 0."""
    market = trades.market
    price = trades.discount() * paid(trades, trades.forward())
    for barrier in barriers_of(trades):
        is_past = barrier.side * (trades.spot[:, 0] - barrier.level) <= 0
        price = torch.where(is_past, market.discount(_first_look(trades)) * barrier.rebate, price)
    price = torch.where(was_hit(trades), 0.0, price)
    for time in _chances_to_exercise(trades) if trades.contract.is_early else []:
        early = market.discount(time) * trades.payoff(market.forward(trades.spot, time))
        price = torch.where(early > price, early, price)
    return price


def exact(names: Collection[str], trades: Trades) -> Solution:
    def error(name: str, value: Tensor) -> Tensor:
        return 100 * rounding(trades, value) if name == "price" else greek_rounding(name, value, trades)

    found = formula_without_vol(_settled_price, trades)
    return {name: Estimate(found[name], error(name, found[name])) for name in names}


def by_rows(
    names: Collection[str], trades: Trades, ways: Sequence[tuple[Tensor, Callable[[Trades], Solution]]]
) -> Solution:
    """Each way solves its own rows, which a mask (n,) picks."""
    parts = [(rows.nonzero()[:, 0], way(trades[rows])) for rows, way in ways if rows.any()]
    return {name: gathered([(rows, part[name]) for rows, part in parts]) for name in names}


def unless_settled(names: Collection[str], solve: Callable[[Trades], Solution], trades: Trades) -> Solution:
    """The price or Greeks of those names. `solve` gets the rows that are still open."""
    settled = is_settled(trades)
    return by_rows(names, trades, [(settled, lambda known: exact(names, known)), (~settled, solve)])
