"""Early exercise on up to four assets, by backward induction on a lattice.

The axes are independent Brownian motions, so a step is one small matrix along each, whatever the correlations.
An American is solved on more and more dates, and extrapolated to infinitely many (Richardson).
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from pricing_nn.calculus.tolerances import greek_aim
from pricing_nn.contracts import American, Bermudan
from pricing_nn.engines.early_exercise.axes import turned_factor
from pricing_nn.engines.early_exercise.induction import Sweeps
from pricing_nn.engines.early_exercise.layout import MOST_ASSETS, Layout
from pricing_nn.engines.early_exercise.pathwise import check_slopes, regular
from pricing_nn.engines.early_exercise.refinement import Limit, Solution, bounded, last_level, refine
from pricing_nn.engines.early_exercise.structure import (
    has_ridge,
    is_convex,
    kink_vol,
    pool_like_assets,
    within_bounds,
)
from pricing_nn.engines.early_exercise.today import boundary_doubts, exercised_today, payoff_greeks
from pricing_nn.engines.engine import Effort, Engine
from pricing_nn.parameters import by_row
from pricing_nn.problem import Trades
from pricing_nn.simulation import joined
from pricing_nn.values import Estimate

_NODES_A_PATH = 24  # what `max_paths` buys: by default 1e8 nodes on the finest lattice, or a few seconds
_MOST_WORK = 2e8  # of the coarsest lattices that give an error; past it, least squares is the better engine
_MOST_TILT = 30.0  # past which the spots that matter overflow
_NODES_TOGETHER = 2**19  # rows x nodes on one date
_SAFETY = 1.5  # on the levels' spread, since a kink's place among the nodes makes them converge unevenly


def _sweeps(layout: Layout, trades: Trades, level: int) -> Sweeps:
    return Sweeps(trades, layout.meshes(level), turned_factor(trades, level), layout.tilt)


def _doubts(layout: Layout, sweeps: Sweeps, rule: list[Tensor]) -> dict[str, Tensor]:
    if layout.dates is not None:
        return {}
    wait = sweeps.meshes[1].time * sweeps.trades.maturity
    return boundary_doubts(sweeps.trades, wait, sweeps.chance_of_exercise(rule, 1))


def _solve_price(layout: Layout, trades: Trades, level: int) -> Solution:
    sweeps = _sweeps(layout, trades, level)
    first_values, rule = sweeps.backward(whole_rule=False)
    price = sweeps.today(first_values)[0]
    if trades.contract.can_be_claimed_today:
        price = price.maximum(trades.payoff(trades.spot))
    # For the tails that every level leaves out.
    floor = trades.n_assets**2 * (2e-3 * trades.basis_point() + 1e-7 * price.abs())
    return {"price": bounded(price, floor + _doubts(layout, sweeps, rule).get("price", 0))}


def _lattice_greeks(
    layout: Layout, trades: Trades, level: int
) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """Every Greek, and for an American their doubts beside the boundary."""
    sweeps = _sweeps(layout, trades, level)
    first_values, rule = sweeps.backward(whole_rule=True)
    holding, slope, curvature = sweeps.today(first_values)
    payouts = sweeps.forward(rule)
    greeks = payouts.greeks(trades, sweeps.factor)
    if trades.contract.has_listed_dates:  # they all come nearer, so the PDE holds
        change = (sweeps.drift * payouts.exposure).sum(1) + curvature.diagonal(0, 1, 2).sum(1) / 2
        greeks["theta"] = trades.market.rate * holding - change / trades.maturity
    inverse = torch.linalg.inv_ex(sweeps.loadings).inverse
    convexity = inverse.mT @ curvature @ inverse - (slope[:, None] @ inverse)[:, 0].diag_embed()
    greeks["gamma"] = convexity / (trades.spot[:, :, None] * trades.spot[:, None, :])

    wait = sweeps.meshes[0].time * trades.maturity
    exercised = exercised_today(trades, holding, wait)
    claimed = payoff_greeks(trades, greeks)
    greeks = {name: claimed[name].where(by_row(exercised, greek), greek) for name, greek in greeks.items()}
    return greeks, _doubts(layout, sweeps, rule)


def _bumped_gamma(layout: Layout, trades: Trades, level: int, delta: Tensor) -> tuple[Tensor, Tensor]:
    """Central differences of delta, and how far the one-sided ones are from them.

    The bump shrinks with the level, so that the levels show its bias.
    """
    times = layout.times(level)
    blur = math.sqrt(times[2]) if layout.dates is None else math.sqrt(times[0]) * min(0.3, 4 / level)
    width = kink_vol(trades) * trades.maturity.sqrt()[:, None]
    bump = trades.spot * (blur * width).clamp(1e-8, 3 / level)

    def slopes(sign: int) -> Tensor:
        bumped = (trades.with_values(spot=trades.spot + sign * move) for move in bump.diag_embed().unbind(1))
        change = torch.stack([_lattice_greeks(layout, one, level)[0]["delta"] - delta for one in bumped], 2)
        # What is left at the size of rounding is no curvature.
        return torch.where(change.abs() > 1e-9 * delta.abs()[..., None], change, 0) / (sign * bump[:, None])

    def symmetric(gamma: Tensor) -> Tensor:
        """Of the two estimates of a cross-gamma, that from the larger bump has less noise."""
        weight = bump.square()[:, None]
        return (gamma * weight + (gamma * weight).mT) / (weight + weight.mT)

    up, down = slopes(1), slopes(-1)
    return symmetric(up + down) / 2, symmetric((up - down).abs()) / 2


def _wants_gamma(effort: Effort) -> bool:
    return any(name.startswith("gamma") for name in effort.greeks)


def _solve_greeks(effort: Effort, layout: Layout, trades: Trades, level: int) -> Solution:
    greeks, doubts = _lattice_greeks(layout, trades, level)
    if layout.degenerate and _wants_gamma(effort):
        greeks["gamma"], skew = _bumped_gamma(layout, trades, level, greeks["delta"])
        doubts["gamma"] = doubts.get("gamma", 0) + skew
        doubts["gamma_diagonal"] = doubts["gamma"].diagonal(0, 1, 2)
    greeks["gamma_diagonal"] = greeks["gamma"].diagonal(0, 1, 2)
    greeks = pool_like_assets(trades, {name: greeks[name] for name in effort.greeks})
    floor = 0.2 * min(1, effort.greek_tolerance)  # of the aim
    return {
        name: bounded(value, doubts.get(name, 0) + floor * greek_aim(name, value, trades))
        for name, value in greeks.items()
    }


def _finest_nodes(levels: Sequence[int], values: list[Tensor]) -> tuple[Tensor, Tensor]:
    """A Bermudan's `Limit`."""
    value, spread = last_level(levels, values)
    return value, _SAFETY * spread


def _every_date(
    order: float, safety: float, levels: Sequence[int], values: list[Tensor]
) -> tuple[Tensor, Tensor]:
    """An American's `Limit`, if with m dates the values are off by a multiple of 1 / m^order."""
    extrapolated = [
        fine + (fine - coarse) / ((many / few) ** order - 1)
        for few, many, coarse, fine in zip(levels, levels[2:], values, values[2:])
    ]
    value, spread = last_level(levels, extrapolated)
    return value, safety * spread + 0.1 * (value - values[-1]).abs()


def _limit(trades: Trades, of_price: bool) -> Limit:
    """The order is 1 for a convex payoff, and a half on a ridge.

    Where it may be either, or the Greeks' noise would swamp an extrapolation of the lower order, the error is
    doubled instead.
    """
    if isinstance(trades.contract.exercise, Bermudan):
        return _finest_nodes
    if of_price and has_ridge(trades):
        return partial(_every_date, 0.5, _SAFETY)
    return partial(_every_date, 1.0, _SAFETY if is_convex(trades) else 2 * _SAFETY)


def _in_blocks(
    solve: Callable[[Layout, Trades, int], Solution], layout: Layout, trades: Trades, level: int
) -> Solution:
    """So many rows at a time that their values stay in the cache, and their rules in memory."""
    nodes = [mesh.size**trades.n_assets for mesh in layout.meshes(level)]
    size = min(_NODES_TOGETHER // max(nodes), 64 * _NODES_TOGETHER // sum(nodes))
    parts = [solve(layout, block, level) for block in trades.chunks(size)]
    return {name: joined([part[name] for part in parts]) for name in parts[0]}


def _solve(trades: Trades, effort: Effort, of_price: bool) -> Solution:
    """The price, or else the Greeks."""
    solve = _solve_price if of_price else partial(_solve_greeks, effort)
    limit = _limit(trades, of_price)
    parts, order = [], []
    for layout, rows in Layout.groups(trades):
        cost = 1 if of_price else 3  # in backward sweeps
        if not of_price and layout.degenerate and _wants_gamma(effort):
            cost *= 1 + 2 * trades.n_assets
        levels = layout.levels(_NODES_A_PATH * effort.max_paths / cost)
        solver = partial(_in_blocks, solve, layout)
        parts.append(refine(solver, levels, limit, trades[rows], effort, layout.least_levels))
        order.append(rows)
    places = torch.cat(order).argsort()
    solution = {name: joined([part[name] for part in parts]).map(lambda x: x[places]) for name in parts[0]}
    return within_bounds(trades, solution)


class Lattice(Engine):
    name = "finite_differences"
    handles = frozenset([American.trait, Bermudan.trait])
    cost = 2
    batch_size = 16

    def covers(self, trades: Trades) -> Tensor:
        covered = self.everywhere(trades, False)
        if trades.n_assets <= MOST_ASSETS:
            for layout, rows in Layout.groups(trades):
                covered[rows] = layout.tilt <= _MOST_TILT and layout.work(layout.levels(0)[-1]) <= _MOST_WORK
        return covered

    def price(self, trades: Trades, effort: Effort) -> Estimate:
        return _solve(trades, effort, of_price=True)["price"]

    def _greeks(self, trades: Trades, effort: Effort) -> Solution:
        check_slopes(trades)
        return _solve(regular(trades), effort, of_price=False)
