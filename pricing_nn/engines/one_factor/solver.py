"""Prices and Greeks from the PDE on one asset, at one level of refinement."""

from collections.abc import Collection

import numpy as np
import torch

from pricing_nn.engines.early_exercise.refinement import Solution, bounded
from pricing_nn.engines.one_factor.layout import SPOTS, nodes_of
from pricing_nn.engines.one_factor.mesh import Floats, SpotReader, as_array
from pricing_nn.engines.one_factor.payments import Payments
from pricing_nn.engines.one_factor.stepping import march
from pricing_nn.engines.one_factor.timeline import (
    Timeline,
    ageing,
    events_of,
    first_wait,
    has_sharp_drops,
    stacked,
    stepped,
)
from pricing_nn.markets import LocalVol
from pricing_nn.problem import Trades

_BUMP = 1e-5  # on fixed nodes the solution is smooth enough for so small a step to one side
_SPOT_BUMP = 0.02  # of the log spot's typical move, to each side
_NODES_TOGETHER = 2**14  # so that a step's arrays stay in the cache


def timeline_of(trades: Trades, level: int, later: Trades | None = None) -> Timeline:
    """The time steps of `trades`, or of the same a little `later`."""
    timelines, group = events_of(later or trades, trades.grid())
    return stacked([stepped(events, level, has_sharp_drops(trades)) for events in timelines], group)


def _follows_spot(trades: Trades) -> bool:
    """Whether the local volatility is taken afresh when today's spot moves."""
    return isinstance(trades.market, LocalVol) and trades.market.sticky == "strike"


def _solve_block(names: Collection[str], trades: Trades, level: int) -> dict[str, Floats]:
    """Each name's value and doubt, (2, n)."""
    line = timeline_of(trades, level)
    wait = first_wait(line, has_sharp_drops(trades))
    payments = Payments(trades, *nodes_of(trades, line, wait, level))
    values = march(trades, payments, line)

    spot = as_array(trades.spot[:, 0])
    yearly_move = spot * as_array(trades.typical_vol())[:, 0]
    reader = SpotReader(payments.spots, spot)
    exercised = np.take_along_axis(payments.exercise_region(values)[:, 0], reader.columns[:, 1:-1], 1)
    beside = exercised.any(1) & ~exercised.all(1)
    too_soon = (wait < line.times[:, -1]) & (reader.step > 2 * yearly_move * np.sqrt(wait))

    def read(field: Floats, share: float, order: int = 0) -> Floats:
        return reader.read(
            np.take_along_axis(field[:, 0], reader.columns, 1), order, share * beside, too_soon
        )

    def slope_to(bumped: Trades) -> Floats:
        return read((march(bumped, payments, line) - values) / _BUMP, 1 / 2)

    found = {"price": read(values, 1 / 16), "delta": read(values, 1 / 4, 1), "gamma": read(values, 1, 2)}
    if _follows_spot(trades) and {"delta", "gamma", "gamma_diagonal"} & set(names):
        # V(S; s) has the local volatility for today's spot s. Delta is V_S + V_s; gamma is V_SS + 2 V_Ss + V_ss.
        bump = (_SPOT_BUMP * yearly_move * np.sqrt(line.times[:, -1])).clip(1e-6 * spot, 0.01 * spot)
        move = torch.from_numpy(bump[:, None]).to(trades.spot)
        up, down = (march(trades.with_values(spot=trades.spot + s * move), payments, line) for s in (1, -1))
        slope = (up - down) / (2 * bump[:, None, None])
        bend = (up - 2 * values + down) / bump[:, None, None] ** 2
        found["delta"] += read(slope, 1 / 2)
        found["gamma"] += 2 * read(slope, 1, 1) + read(bend, 1 / 2)
    if "vega" in names:
        found["vega"] = slope_to(trades.with_vol_shifted(trades.spot.new_full((1, 1), _BUMP)))
    for greek, name in (("rho", "rate"), ("dividend_rho", "dividend")):
        if greek in names:
            found[greek] = slope_to(trades.with_values(**{name: trades.values()[name] + _BUMP}))
    if "theta" in names:
        # Ageing parts events that coincide, which adds a step. So both ends of the difference are aged.
        years = ageing(line)
        aged = [trades.aged(torch.from_numpy(count * years).to(trades.spot)) for count in (1, 2)]
        sooner, later = (march(one, payments, timeline_of(trades, level, one)) for one in aged)
        found["theta"] = read((later - sooner) / years[:, None, None], 1 / 2)
    found["gamma_diagonal"] = found["gamma"]
    found["corr_delta"] = np.zeros((2, len(trades)))
    return {name: found[name] for name in names}


def as_solution(trades: Trades, found: dict[str, Floats]) -> Solution:
    """From each name's value and doubt, (2, n)."""
    axes = trades.greek_axes() | {"price": 0, "gamma_diagonal": 1}
    return {
        name: bounded(*torch.from_numpy(pair).to(trades.spot).view(2, -1, *[1] * axes[name]))
        for name, pair in found.items()
    }


def solve(names: Collection[str], trades: Trades, level: int) -> Solution:
    """The price or Greeks of those names, each with the part of its error that no comparison of levels shows."""
    blocks = [
        _solve_block(names, block, level) for block in trades.chunks(_NODES_TOGETHER // (SPOTS * level))
    ]
    return as_solution(trades, {name: np.concatenate([block[name] for block in blocks], 1) for name in names})
