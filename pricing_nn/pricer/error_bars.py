"""From errors measured on test trades to the error of a fresh one.

Each error is divided by its `error_unit`, which takes out the scale of money and the growth of Greeks
towards expiry. What is left is kept as one bar for each cell of moneyness and maturity.
"""

from typing import ClassVar

import torch
from torch import Tensor

from pricing_nn.contracts import American, Linear
from pricing_nn.contracts.barrier import is_continuous_barrier
from pricing_nn.markets import GBM
from pricing_nn.pricer.bounds import is_convex
from pricing_nn.pricer.cells import AXES, N_CELLS, cell_of
from pricing_nn.problem import Domain, Trades

# One fresh error in this many passes its bar. Half the 1% that is promised leaves room for the luck of the sample.
MISSED_ONE_IN = 200
FEW_POINTS = 50  # a cell with fewer cannot rely on its own alone

SPOT_AXES = {"delta": 1, "gamma": 2}
# Towards expiry, a Greek grows as these powers of 1 / sqrt(maturity).
_GROWTH_AT_A_KINK = {"gamma": 1, "theta": 1}
GROWTH_AT_A_JUMP = {"delta": 1, "gamma": 2, "theta": 2}
_SHORTEST = 1e-30


def expiry_growth(name: str, maturity: Tensor, domain: Domain) -> Tensor:
    """(n,): how many times larger a Greek can be than at the longest maturity. At expiry it is the payoff's."""
    problem = domain.problem
    powers = _GROWTH_AT_A_KINK if problem.contract.payoff.is_continuous() else GROWTH_AT_A_JUMP
    growth = (problem.longest / maturity.clamp(min=_SHORTEST)) ** (powers.get(name, 0) / 2)
    return torch.where(maturity > 0, growth, 1.0)


def money_unit(name: str, trades: Trades, domain: Domain) -> Tensor:
    """(n,): a basis point of the price, for a move of each spot by the strike, in the trades' own money."""
    unit = trades.basis_point()
    if domain.degree == 0 and trades.payoff.notional() is None:  # its price does not grow with the spots
        unit = unit / domain.scale(trades.values())
    return unit / trades.level().clamp(min=1e-30) ** SPOT_AXES.get(name, 0)


def error_unit(name: str, trades: Trades, domain: Domain) -> Tensor:
    """(n,): what the bars of `name`, which is "price" or a Greek, are multiples of."""
    return (money_unit(name, trades, domain) * expiry_growth(name, trades.maturity, domain)).detach()


def widening(count: float) -> float:
    """What the largest of `count` errors is multiplied by, to make a bar.

    A network's errors crowd into small regions, so their tail is heavy. Under a Pareto tail of index 1, a
    fresh error passes c times the largest of n with probability 1 / (c (n + 1)).
    """
    return max(1.0, MISSED_ONE_IN / (count + 1))


def cell_bar(count: float, largest: float, overall: float) -> float:
    """From a cell's own errors and, if those are few, from the bar of all cells together."""
    if count >= FEW_POINTS:
        return widening(count) * largest
    return max(largest, overall)


def largest_of(sizes: Tensor) -> float:
    """But for the one in `MISSED_ONE_IN` that may pass a bar."""
    if not len(sizes):
        return 0.0
    passed = max(1, (len(sizes) + 1) // MISSED_ONE_IN)
    return sizes.topk(passed).values[-1].item()


def measure_bars(sizes: Tensor, trades: Trades) -> list[float]:
    """A bar for each cell, from the errors `sizes` (n,) in their `error_unit`.

    No cell follows a continuous barrier, where errors gather. So bars must also hold for the trades near it alone.
    """
    cell = cell_of(trades)
    bars = _cell_bars(sizes, cell)
    if not is_continuous_barrier(payoff := trades.payoff):
        return bars
    spot = trades.spot[:, 0]
    width = trades.typical_vol()[:, 0] * trades.maturity.sqrt()
    near = ~payoff.is_hit(spot) & ((spot / payoff.barrier).log().abs() < width)
    return list(map(max, bars, _cell_bars(sizes[near], cell[near]))) if near.any() else bars


def _cell_bars(sizes: Tensor, cell: Tensor) -> list[float]:
    overall = widening(len(sizes)) * largest_of(sizes)
    groups = (sizes[cell == index] for index in range(N_CELLS))
    return [cell_bar(len(own), largest_of(own), overall) for own in groups]


class Cells:
    """How a pricer keeps its errors: a bar for each cell of a table, in a unit that each trade has."""

    axes: ClassVar[dict[str, tuple[str, ...]]] = AXES  # the labels of the rows, and of the columns
    hard_points: ClassVar[str] = "corners, short dates"  # where errors gather, in words

    def __init__(self, domain: Domain) -> None:
        self.domain = domain

    def of(self, trades: Trades) -> Tensor:
        """(n,): each trade's cell, counted along the rows."""
        return cell_of(trades)

    def unit(self, name: str, trades: Trades) -> Tensor:
        return error_unit(name, trades, self.domain)

    def bars(self, sizes: Tensor, trades: Trades) -> list[float]:
        """From the errors `sizes` (n,), in their units."""
        return measure_bars(sizes, trades)

    def error(self, name: str, bars: list[float], trades: Trades) -> Tensor:
        """(n,): of the price or a Greek."""
        return trades.spot.new_tensor(bars)[self.of(trades)] * self.unit(name, trades)


def gamma_jump(trades: Trades, price: Tensor) -> Tensor:
    """(n,): the jump in an American's gamma, for trades near its exercise boundary or past it; 0 for the rest.

    Exercise earns g a year, which is r K - q S for a put. On the boundary theta is 0, so by the PDE gamma
    jumps there from 0 to 2 g / (vol S)^2. A smooth network cannot follow that, and may be off by all of it.
    The time value x standard deviations from the boundary is about g T x^2, and "near" is x < 1/2.
    Under any market but GBM it is 0, and the measured bars take in the jump.
    """
    shape = trades.payoff.shape()
    market = trades.market
    is_american_on_one = isinstance(trades.contract.exercise, American) and trades.n_assets == 1
    if not (is_american_on_one and isinstance(shape, Linear) and isinstance(market, GBM)):
        return torch.zeros_like(price)
    spot = trades.spot[:, 0]
    held = trades.rows(shape.weights, 1)[:, 0] * spot
    earned = (shape.sign * (market.dividend[:, 0] * held - market.rate * shape.strike)).relu()
    payoff = trades.payoff(trades.spot)
    near = (payoff > 0) & (price - payoff < earned * trades.maturity / 4)
    jump = 2 * earned / (market.vol[:, 0] * spot).square().clamp(min=1e-30)
    return torch.where(near, jump, 0.0).detach()


def greek_error(
    name: str, bars: list[float], greeks: dict[str, Tensor], trades: Trades, cells: Cells
) -> Tensor:
    """The error of each entry of `greeks[name]`, (n, ...). A trade's entries share the bar of the worst."""
    value = greeks[name].detach()
    error = cells.error(name, bars, trades)
    if name == "gamma":
        error = error + gamma_jump(trades, greeks["price"])
    error = error.view(-1, *[1] * (value.ndim - 1)).expand_as(value)
    if name == "corr_delta":  # whose diagonal is 0 by definition
        return error - error.diagonal(0, 1, 2).diag_embed()
    if name == "gamma" and is_convex(trades):  # the true diagonal is never negative
        return error.maximum((-value.diagonal(0, 1, 2)).diag_embed())
    return error
