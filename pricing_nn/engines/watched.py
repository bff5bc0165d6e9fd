"""The engine for barriers and lookbacks on one asset that are watched on set dates."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pricing_nn.calculus import greek_aim
from pricing_nn.contracts import PATH_DEPENDENT
from pricing_nn.contracts.barrier import BARRIERS, BarrierPut
from pricing_nn.contracts.lookback import LOOKBACKS
from pricing_nn.contracts.worst_of import WorstOfBarrierPut
from pricing_nn.engines.convolution import Claim, Mesh, Payment, Walk, dead_side, present_values
from pricing_nn.engines.engine import Effort, Engine
from pricing_nn.engines.first_passage import LEAST_WIDTH, lookback_level
from pricing_nn.problem import Trades
from pricing_nn.values import GREEKS, SIGMAS, Estimate

COARSE, FINE = 4.0, 6.0  # nodes to the standard deviation of the shortest step
MOST_WORK = 4e9  # multiplications a pass. Dates that are minutes apart need more, and are simulated
_ROUNDING = 1e-14  # of a value, after a pass


@dataclass(frozen=True)
class _Watched:
    """One trade. `values` maps a walk, a mesh and spots (m,) to present values (m,)."""

    spot: float
    walk: Walk
    level: float
    side: int
    values: Callable[[Walk, Mesh, np.ndarray], np.ndarray]

    def mesh(self, nodes_a_width: float) -> Mesh:
        return Mesh.around(math.log(self.spot / self.level), self.side, self.walk, nodes_a_width)


def _barrier(terms: Any, spot: float, walk: Walk, watches_today: bool, watches_maturity: bool) -> _Watched:
    """A knock-in is the vanilla, plus a knock-out of its rebate less the vanilla. `terms` holds floats."""
    level, side = terms.barrier, terms.side
    strike, rebate = terms.strike / level, terms.rebate / level
    kink = math.log(strike) if strike > 0 else -math.inf
    vanilla = Payment(-strike, 1, low=kink) if terms.sign == 1 else Payment(strike, -1, high=kink)
    alive = dead_side(-side) if watches_maturity else (-math.inf, math.inf)
    if terms.knocks_out:
        hit = Payment(terms.at_hit() / level, 0, *dead_side(side))
        payments = (vanilla.within(*alive), hit) if watches_maturity else (vanilla,)
    else:
        hit = Payment(0, 0)
        short = replace(vanilla, cash=-vanilla.cash, shares=-vanilla.shares)
        payments = (short.within(*alive), Payment(rebate, 0, *alive))
    claim = Claim(side, payments, lambda *_: hit)
    breached = terms.knocked_in > 0 or (watches_today and side * (spot - level) <= 0)

    def values(walk: Walk, mesh: Mesh, spots: np.ndarray) -> np.ndarray:
        x = np.log(spots / level)
        knock_out = np.full_like(x, hit.cash) if breached else present_values(claim, walk, mesh, x)
        return level * (knock_out if terms.knocks_out else knock_out + walk.value(vanilla, x, walk.times[-1]))

    return _Watched(spot, walk, level, side, values)


def _lookback(trade: Trades, walk: Walk, watches_maturity: bool) -> _Watched:
    """A new record S locks in its gain over the old one, and starts the same claim again at the level S."""
    payoff: Any = trade.payoff
    side, strike = payoff.side, getattr(payoff, "strike", None)
    level, level_is_spot = (value.item() for value in lookback_level(trade))
    # A floating lookback pays nothing if the last spot is a record, watched or not.
    last_counts = watches_maturity or strike is None
    at_maturity = (Payment(-side, side, *dead_side(-side)),) if last_counts else ()

    def values(walk: Walk, mesh: Mesh, spots: np.ndarray) -> np.ndarray:
        def at_record(years_left: float, restarted: float) -> Payment:
            gain = side * math.exp(-walk.rate * years_left)
            return Payment(-gain, gain + restarted)

        maturity, levels = walk.times[-1], spots if level_is_spot else level
        to_come = levels * present_values(
            Claim(-side, at_maturity, at_record), walk, mesh, np.log(spots / levels)
        )
        against = (
            spots * math.exp((walk.rate - walk.dividend) * maturity) if strike is None else strike.item()
        )
        return to_come + math.exp(-walk.rate * maturity) * side * (levels - against)

    return _Watched(trade.spot.item(), walk, level, -side, values)


def _watched(trades: Trades) -> Iterator[_Watched]:
    payoff: Any = trades.payoff
    grid = trades.grid()
    columns = grid.columns(payoff.monitoring_dates)
    fractions = np.array(grid.fractions[1:])
    for trade in trades.chunks(1):
        numbers = {name: value.item() for name, value in trade.values().items()}
        walk = Walk(numbers["maturity"] * fractions, numbers["vol"], numbers["rate"], numbers["dividend"])
        if type(payoff) in LOOKBACKS:
            yield _lookback(trade, walk, grid.n_steps in columns)
            continue
        terms = payoff if type(payoff) in BARRIERS else BarrierPut(barrier_type="down_in")
        own = {name: numbers.get(name, 0.0) for name in ("strike", "barrier", "rebate", "knocked_in")}
        terms = replace(terms, **own)
        yield _barrier(terms, numbers["spot"], walk, 0 in columns, grid.n_steps in columns)


def _differences(
    one: _Watched, nodes_a_width: float, names: tuple[str, ...], listed: bool
) -> dict[str, tuple[float, float]]:
    """Each Greek and its rounding, by central differences on one mesh.

    The bumps shrink with the mesh, so that comparing two meshes shows their error too.
    """
    walk, mesh, share = one.walk, one.mesh(nodes_a_width), 0.03 / nodes_a_width
    maturity, first_step = walk.times[-1], walk.times[0]
    spot_bump = share * one.spot * min(walk.vol * math.sqrt(first_step), 1.0)
    down, middle, up = one.values(walk, mesh, one.spot + spot_bump * np.array([-1, 0, 1]))
    noise = _ROUNDING * (abs(middle) + max(one.spot, one.level))
    greeks = {
        "delta": ((up - down) / (2 * spot_bump), noise / spot_bump),
        "gamma": ((up - 2 * middle + down) / spot_bump**2, noise / spot_bump**2),
        "corr_delta": (0.0, 0.0),
    }

    def slope(bump: float, moved: Callable[[float], Walk]) -> tuple[float, float]:
        up, down = (one.values(moved(change), mesh, np.array([one.spot]))[0] for change in (bump, -bump))
        return (up - down) / (2 * bump), noise / bump

    # Each bump moves the log price by a small part of its standard deviation.
    width = walk.vol * math.sqrt(maturity)
    rate_bump = share * min(width, 1.0) / maturity
    crossing_time = walk.vol * math.sqrt(first_step) / (abs(walk.drift) + walk.vol**2)
    ageing = np.ones_like(walk.times) if listed else walk.times / maturity
    moves: dict[str, tuple[float, Callable[[float], Walk]]] = {
        "vega": (share * walk.vol / (1 + width), lambda change: replace(walk, vol=walk.vol + change)),
        "rho": (rate_bump, lambda change: replace(walk, rate=walk.rate + change)),
        "dividend_rho": (rate_bump, lambda change: replace(walk, dividend=walk.dividend + change)),
        "theta": (
            share * min(first_step, crossing_time),
            lambda change: replace(walk, times=walk.times - change * ageing),
        ),
    }
    return greeks | {name: slope(*moves[name]) for name in names if name in moves}


class Convolution(Engine):
    """The error is the difference between two meshes, of which the finer is some thirty times better."""

    name = "convolution"
    handles = frozenset([PATH_DEPENDENT])
    cost = 1
    batch_size = 8

    def covers(self, trades: Trades) -> Tensor:
        payoff: Any = trades.payoff
        built_in = type(payoff) in (*BARRIERS, *LOOKBACKS, WorstOfBarrierPut)  # a subclass may pay otherwise
        if not built_in or trades.n_assets > 1 or getattr(payoff, "monitoring", None) == "continuous":
            return self.everywhere(trades, False)
        level = lookback_level(trades)[0] if type(payoff) in LOOKBACKS else payoff.barrier
        width = trades.gbm.vol[:, 0] * trades.maturity.sqrt()
        covered = (width > LEAST_WIDTH) & (trades.spot[:, 0] > 0) & (level > 0)
        if type(payoff) is WorstOfBarrierPut:
            covered &= (payoff.knocked_in == 0) & bool(payoff.monitoring_dates)
        if covered.any():
            meshes = ((one.mesh(FINE), one.walk) for one in _watched(trades[covered]))
            affordable = [bool(mesh.is_finite() and mesh.work(walk) < MOST_WORK) for mesh, walk in meshes]
            covered[covered.clone()] = torch.tensor(affordable, device=covered.device)
        return covered

    def price(self, trades: Trades, effort: Effort) -> Estimate:
        prices = [
            [one.values(one.walk, one.mesh(nodes), np.array([one.spot]))[0] for nodes in (COARSE, FINE)]
            for one in _watched(trades)
        ]
        coarse, fine = trades.spot.new_tensor(prices).T
        # The two may agree by chance.
        floor = 5e-3 * trades.basis_point() + 1e-7 * fine.abs()
        return Estimate(fine.relu(), ((fine - coarse).abs() + floor) / SIGMAS)

    def _greeks(self, trades: Trades, effort: Effort) -> dict[str, Estimate]:
        listed = trades.contract.has_listed_dates
        found = [
            [_differences(one, nodes, effort.greeks, listed) for nodes in (COARSE, FINE)]
            for one in _watched(trades)
        ]
        greeks = {}
        for name in found[0][0]:
            table = trades.spot.new_tensor([[mesh[name] for mesh in pair] for pair in found])
            shape = (len(trades), *[1] * GREEKS[name])
            coarse, fine, rounding = (table[:, i, j].view(shape) for i, j in ((0, 0), (1, 0), (1, 1)))
            floor = rounding + 0.01 * greek_aim(name, fine, trades)
            greeks[name] = Estimate(fine, (2 * (fine - coarse).abs() + floor) / SIGMAS)
        return greeks
