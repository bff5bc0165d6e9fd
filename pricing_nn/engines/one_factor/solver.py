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
_SPOT_BUMP = 0.07  # of the spot's typical move until the first kink or jump
_NODES_TOGETHER = 2**14  # so that a step's arrays stay in the cache


def timeline_of(trades: Trades, level: int, later: Trades | None = None) -> Timeline:
    """The time steps of `trades`, or of the same a little `later`."""
    timelines, group = events_of(later or trades, trades.grid())
    return stacked([stepped(events, level, has_sharp_drops(trades)) for events in timelines], group)


def _follows_spot(trades: Trades) -> bool:
    """Whether the local volatility is taken afresh when today's spot moves."""
    return isinstance(trades.market, LocalVol) and trades.market.sticky == "strike"


def _spot_differences(prices: list[Floats], bump: Floats) -> tuple[Floats, Floats]:
    """Delta and gamma with their doubts, (2, n) each, from the prices (n,) at -2, -1, 0, 1 and 2 bumps.

    The gap between the differences over one bump and over two corrects their bias, and is the doubt.
    """

    def corrected(narrow: Floats, wide: Floats) -> Floats:
        bias = (wide - narrow) / 3
        return np.stack([narrow - bias, np.abs(bias)])

    far_down, down, middle, up, far_up = prices
    delta = corrected((up - down) / (2 * bump), (far_up - far_down) / (4 * bump))
    gamma = corrected((up - 2 * middle + down) / bump**2, (far_up - 2 * middle + far_down) / (2 * bump) ** 2)
    return delta, gamma


def _solve_block(names: Collection[str], trades: Trades, level: int, tabled: bool) -> dict[str, Floats]:
    """Each name's value and doubt, (2, n)."""
    line = timeline_of(trades, level)
    wait = first_wait(line, has_sharp_drops(trades))
    payments = Payments(trades, *nodes_of(trades, line, wait, level))
    values = march(trades, payments, line, tabled)

    spot = as_array(trades.spot[:, 0])
    yearly_move = spot * as_array(trades.typical_vol())[:, 0]
    reader = SpotReader(payments.spots, spot)
    exercised = np.take_along_axis(payments.exercise_region(values)[:, 0], reader.columns[:, 1:-1], 1)
    beside = np.asarray(exercised.any(1) & ~exercised.all(1))
    too_soon = (wait < line.times[:, -1]) & (reader.step > 2 * yearly_move * np.sqrt(wait))

    def read(field: Floats, share: float, order: int = 0) -> Floats:
        return reader.read(
            np.take_along_axis(field[:, 0], reader.columns, 1), order, share * beside, too_soon
        )

    def slope_to(bumped: Trades) -> Floats:
        return read((march(bumped, payments, line, tabled) - values) / _BUMP, 1 / 2)

    def price_at(moved: Floats) -> Floats:
        shifted = trades.with_values(spot=torch.from_numpy(moved[:, None]).to(trades.spot))
        there = SpotReader(payments.spots, moved)
        near = np.take_along_axis(march(shifted, payments, line, tabled)[:, 0], there.columns, 1)
        return (there.weights[0] * near).sum(1)

    found = {"price": read(values, 1 / 16), "delta": read(values, 1 / 4, 1), "gamma": read(values, 1, 2)}
    if _follows_spot(trades) and {"delta", "gamma", "gamma_diagonal"} & set(names):
        room = np.minimum(spot - payments.spots[:, 0], payments.spots[:, -1] - spot)
        bump = np.minimum(
            (_SPOT_BUMP * yearly_move * np.sqrt(wait)).clip(1e-5 * spot, 0.02 * spot), room / 2.5
        )
        prices = [price_at(spot + count * bump) if count else found["price"][0] for count in range(-2, 3)]
        for name, differenced in zip(("delta", "gamma"), _spot_differences(prices, bump)):
            differenced[1] += found[name][1]
            found[name] = differenced
    if "vega" in names:
        found["vega"] = slope_to(trades.with_vol_shifted(trades.spot.new_full((1, 1), _BUMP)))
    for greek, name in (("rho", "rate"), ("dividend_rho", "dividend")):
        if greek in names:
            found[greek] = slope_to(trades.with_values(**{name: trades.values()[name] + _BUMP}))
    if "theta" in names:
        # Ageing parts events that coincide, which adds a step. So both ends of the difference are aged.
        years = ageing(line)
        aged = [trades.aged(torch.from_numpy(count * years).to(trades.spot)) for count in (1, 2)]
        sooner, later = (march(one, payments, timeline_of(trades, level, one), tabled) for one in aged)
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


def solve(names: Collection[str], trades: Trades, level: int, tabled: bool = False) -> Solution:
    """The price or Greeks of those names, each with the part of its error that no comparison of levels shows."""
    blocks = [
        _solve_block(names, block, level, tabled)
        for block in trades.chunks(_NODES_TOGETHER // (SPOTS * level))
    ]
    return as_solution(trades, {name: np.concatenate([block[name] for block in blocks], 1) for name in names})
