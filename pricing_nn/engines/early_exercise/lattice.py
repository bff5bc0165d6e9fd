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
from pricing_nn.contracts import American, Bermudan, Extreme
from pricing_nn.engines.early_exercise.induction import Sweeps
from pricing_nn.engines.early_exercise.layout import MOST_ASSETS, Layout
from pricing_nn.engines.early_exercise.pathwise import regular
from pricing_nn.engines.early_exercise.refinement import Solution, bounded, last_level, refine
from pricing_nn.engines.early_exercise.structure import is_convex, kink_vol, pool_like_assets, within_bounds
from pricing_nn.engines.early_exercise.today import boundary_doubts, by_row, exercised_today, payoff_greeks
from pricing_nn.engines.engine import Effort, Engine
from pricing_nn.problem import Trades, stream
from pricing_nn.simulation import joined
from pricing_nn.state import Estimate

_NODES_A_PATH = 24  # what `max_paths` buys: by default 1e8 nodes on the finest lattice, or a few seconds
_MOST_WORK = 2e8  # of the coarsest lattices that give an error; past it, least squares is the better engine
_MOST_TILT = 30.0  # past which the spots that matter overflow
_NODES_TOGETHER = 2**19  # rows x nodes on one date
_WORST_CONDITION = 300.0  # of the covariance, up to which gamma is read off the lattice


def _sweeps(layout: Layout, trades: Trades, level: int) -> Sweeps:
    """Each level turns its axes another way, so that no kink lies along those of all."""
    normals = stream(level, "axes").standard_normal((trades.n_assets, trades.n_assets))
    rotation = torch.linalg.qr(torch.from_numpy(normals)).Q.to(trades.spot)
    return Sweeps(trades, layout.meshes(level), trades.market.factor() @ rotation, layout.tilt)


def _solve_price(layout: Layout, trades: Trades, level: int) -> Solution:
    sweeps = _sweeps(layout, trades, level)
    price = sweeps.today(sweeps.backward(keep_rule=False)[0])[0]
    if trades.contract.can_be_claimed_today:
        price = price.maximum(trades.payoff(trades.spot))
    # For the tails that every level leaves out.
    floor = trades.n_assets**2 * (2e-3 * trades.basis_point() + 1e-7 * price.abs())
    return {"price": bounded(price, floor)}


def _lattice_greeks(
    layout: Layout, trades: Trades, level: int
) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """Every Greek, and for an American their doubts beside the boundary."""
    sweeps = _sweeps(layout, trades, level)
    first_values, rule = sweeps.backward(keep_rule=True)
    holding, slope, curvature = sweeps.today(first_values)
    payouts, first_chance = sweeps.forward(rule)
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
    return greeks, boundary_doubts(trades, wait, first_chance) if layout.dates is None else {}


def _needs_bumps(trades: Trades) -> Tensor:
    """(n,): where some spot hardly moves across the lattice by itself, so that its gamma does not show there."""
    variances = torch.linalg.eigvalsh(trades.market.covariance()) * trades.maturity[:, None]
    degenerate = variances[:, 0] < (variances[:, -1] / _WORST_CONDITION).clamp(min=1e-8)
    return degenerate | (trades.spot.amin(1) < 1e-3 * trades.level())


def _bumped_gamma(layout: Layout, trades: Trades, level: int) -> Tensor:
    """Central differences of delta. The bump shrinks with the level, so that the levels show its bias."""
    if layout.dates is None:
        blur = (trades.maturity / level).sqrt()
    else:
        blur = (layout.dates[0] * trades.maturity).sqrt() * min(0.5, 8 / level)
    bump = trades.spot * (kink_vol(trades) * blur[:, None]).clamp(1e-7, 1 / math.sqrt(level))
    columns = []
    for move in bump.diag_embed().unbind(1):
        up, down = (
            _lattice_greeks(layout, trades.with_values(spot=spot), level)[0]["delta"]
            for spot in (trades.spot + move, trades.spot - move)
        )
        # What is left at the size of rounding is no curvature.
        change = torch.where((up - down).abs() > 1e-9 * up.abs(), up - down, 0)
        columns.append(change / (2 * move.sum(1, True)))
    gamma = torch.stack(columns, 2)
    # Of the two estimates of a cross-gamma, that from the larger bump has less noise.
    weight = bump.square()[:, None, :]
    return (gamma * weight + (gamma * weight).mT) / (weight + weight.mT)


def _solve_greeks(names: Sequence[str], layout: Layout, trades: Trades, level: int) -> Solution:
    greeks, doubts = _lattice_greeks(layout, trades, level)
    rows = _needs_bumps(trades).nonzero()[:, 0]
    if len(rows) and any(name.startswith("gamma") for name in names):
        greeks["gamma"][rows] = _bumped_gamma(layout, trades[rows], level)
    greeks["gamma_diagonal"] = greeks["gamma"].diagonal(0, 1, 2)
    greeks = pool_like_assets(trades, {name: greeks[name] for name in names})
    return {
        name: bounded(value, doubts.get(name, 0) + 0.02 * trades.n_assets * greek_aim(name, value, trades))
        for name, value in greeks.items()
    }


def _every_date(trades: Trades, levels: Sequence[int], values: list[Tensor]) -> tuple[Tensor, Tensor]:
    """An American's `Limit`. With m dates a convex payoff falls short by a multiple of 1 / m.

    One with a ridge, such as a call on the worst asset, is exercised on the ridge itself. The dates miss that
    by a multiple of 1 / sqrt(m), which is taken out in turn. A user's payoff may be of either kind.
    """
    extrapolated = [
        fine + (fine - coarse) * few / (many - few)
        for few, many, coarse, fine in zip(levels, levels[2:], values, values[2:])
    ]
    value, error = last_level(levels, extrapolated)
    if is_convex(trades):
        return value, error
    if isinstance(trades.payoff.shape(), Extreme):
        return value + (value - extrapolated[-3]) / (math.sqrt(2) - 1), 3 * error
    return value, 3 * error


def _in_blocks(
    solve: Callable[[Layout, Trades, int], Solution], layout: Layout, trades: Trades, level: int
) -> Solution:
    """So many rows at a time that their values stay in the cache, and their rules in memory."""
    nodes = [mesh.size**trades.n_assets for mesh in layout.meshes(level)]
    size = min(_NODES_TOGETHER // max(nodes), 64 * _NODES_TOGETHER // sum(nodes))
    parts = [solve(layout, block, level) for block in trades.chunks(size)]
    return {name: joined([part[name] for part in parts]) for name in parts[0]}


def _solve(solve: Callable[[Layout, Trades, int], Solution], trades: Trades, effort: Effort) -> Solution:
    parts, order = [], []
    for layout, rows in Layout.groups(trades):
        levels = layout.levels(_NODES_A_PATH * effort.max_paths)
        limit = partial(_every_date, trades) if layout.dates is None else last_level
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
        return _solve(_solve_price, trades, effort)["price"]

    def _greeks(self, trades: Trades, effort: Effort) -> Solution:
        return _solve(partial(_solve_greeks, effort.greeks), regular(trades), effort)
