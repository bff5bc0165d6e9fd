"""Live trades that can share their paths.

An asset's path depends on its own start and its own numbers alone. So m starts for each of d assets make m^d trades
from one set of Brownian motions, under local volatility too.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from pricing_nn.contracts.events import MONITORING
from pricing_nn.contracts.replay import TODAY
from pricing_nn.markets import LocalVol
from pricing_nn.markets.anchored import anchors
from pricing_nn.parameters import parameters_of
from pricing_nn.problem.live.legs import life_and_day
from pricing_nn.problem.live.problem import LiveProblem
from pricing_nn.problem.sampling import sample
from pricing_nn.problem.trades import Trades

Kind = Literal["training", "uniform", "hard"]

_DAY = 1 / 365
_FIRST_WEEKS = 15 * _DAY
# The shares of an asset's starts: in the core, anywhere in the domain, near a level, and out of the others' way.
_MIXES = {
    "training": (0.35, 0.07, 0.38, 0.2),
    "uniform": (1.0, 0.0, 0.0, 0.0),
    "hard": (0.1, 0.08, 0.57, 0.25),
}
# The shares of the days that come shortly before a date, and in the first weeks.
_EVES = {"training": 0.35, "uniform": 0.0, "hard": 0.75}
_FIRST_DAYS = {"training": 0.12, "uniform": 0.0, "hard": 0.1}


@dataclass(frozen=True)
class Block:
    """n trades on one day, in which each asset takes one of v x s starts."""

    markets: Trades  # v rows that share the day, the rate and the correlations. Their spots are not read
    spots: Tensor  # (v, s, d)
    choice: Tensor  # (n, d): each asset's start, as its market's row x s + its spot's
    terms: dict[str, Tensor]  # those of the payoff's numbers that vary, each (n,)

    def trades(self) -> Trades:
        n = len(self.choice)
        rows = self.choice // self.spots.shape[1]
        values = {"spot": self.spots.flatten(0, 1).gather(0, self.choice)}
        for name, value in parameters_of(self.markets.market).items():
            if len(value) > 1:
                is_by_asset = self.markets.kinds[name].asset_axes == 1
                values[name] = value.gather(0, rows) if is_by_asset else value[:1].expand(n, *value.shape[1:])
        return self.markets.with_values(maturity=self.markets.maturity[:1].expand(n), **values, **self.terms)


def draw_block(problem: LiveProblem, rng: np.random.Generator, kind: Kind, n: int) -> Block:
    """Uniform trades have any day, and spots anywhere in the core. Hard ones crowd the eves of dates, and the levels."""
    d = problem.n_assets
    n_starts = {1: 48, 2: 16}.get(d, 12)
    n_markets = n_starts // 4 if isinstance(problem.market, LocalVol) else n_starts  # each needs a table
    n_markets = min(n_markets, 6) if isinstance(problem.market, LocalVol) else n_markets
    drawn = sample(problem, n_markets, rng, edges=kind != "uniform")
    shared = {
        name: drawn.values()[name][:1].expand_as(drawn.values()[name])
        for name in problem.ranges
        if problem.kinds[name].asset_axes != 1
    }
    day = _draw_day(problem, rng, kind)
    markets = drawn.with_values(**shared | {"maturity": drawn.rows(problem.life - day)})
    spots = _draw_spots(problem, markets, n_starts // n_markets, rng, kind)
    if d == 1:
        choice = torch.arange(n)[:, None] % n_starts
    else:
        choice = torch.from_numpy(rng.integers(n_starts, size=(n, d)))
    spot = spots.flatten(0, 1).gather(0, choice)
    return Block(markets, spots, choice, _draw_terms(problem, markets, spot, rng))


def _draw_day(problem: LiveProblem, rng: np.random.Generator, kind: Kind) -> float:
    day = rng.uniform(0, problem.life)
    lot = rng.random()
    if lot < _FIRST_DAYS[kind]:
        return 0.0 if rng.random() < 0.6 else min(day, rng.uniform(0, _FIRST_WEEKS))
    if lot > 1 - _EVES[kind]:
        events = (*problem.legs.events(problem.contract), *problem.dividends)
        event = problem.life if rng.random() < 0.4 else rng.choice(events)
        wait = math.exp(rng.uniform(math.log(0.1), math.log(40))) * _DAY
        if kind == "hard" and rng.random() < 0.6:
            wait = _DAY
        day = event - wait if event > wait else day
    if rng.random() < 0.6:  # books ask about whole days, which are often monitoring dates
        whole = math.floor(day * 365 + 1e-6) * _DAY
        day = whole if problem.life - whole > TODAY else day
    return day


def _draw_spots(
    problem: LiveProblem, markets: Trades, count: int, rng: np.random.Generator, kind: Kind
) -> Tensor:
    shape = (len(markets), count, problem.n_assets)
    core, spot = problem.core_spots, problem.spot
    contract, days = life_and_day(markets)
    day = days[0].item()
    schedules = (problem.legs.events(contract), contract.dates(MONITORING))
    waits = [next((date for date in dates if date > day + TODAY), problem.life) - day for dates in schedules]
    horizon = rng.choice([waits[0], waits[0], math.sqrt(waits[0] * waits[1]), waits[1]], shape)
    vol = problem.rough_vol
    if "running_average" in problem.spans:  # it is drawn afterwards, to suit the spots
        markets = markets.with_values(running_average=markets.rows(problem.money_unit))
    levels = problem.legs.levels(markets)[0].numpy()
    # Assets that are near the same level at once make the price hardest.
    level = np.where(rng.random(shape) < 0.5, rng.choice(levels), rng.choice(levels, shape))
    for date, amounts in problem.dividends.items():  # a spot may come near a level by paying
        level = level + amounts * (
            (day + TODAY < date) & (date <= day + horizon + rng.exponential(0.05, shape))
        )
    options = [
        rng.uniform(core.low, core.high, shape),
        np.exp(rng.uniform(math.log(spot.low), math.log(spot.high), shape)),
        level * np.exp(1.4 * vol * np.sqrt(horizon) * rng.standard_normal(shape)),
        rng.uniform(0.85 * problem.money_unit, core.high, shape),
    ]
    mix = np.array(_MIXES[kind]) * [1, 1, 1, problem.n_assets > 1]
    spots = torch.from_numpy(np.choose(rng.choice(4, shape, p=mix / mix.sum()), options))
    if kind != "uniform" and day < _FIRST_WEEKS:  # quotes and a book's scenarios lie round today's spots
        spread = rng.choice([0.0, 0.03], shape) + vol * math.sqrt(day)
        near_today = _todays_spots(problem, markets) * np.exp(spread * rng.standard_normal(shape))
        is_near = rng.random(shape) < 0.6
        spots = torch.where(torch.from_numpy(is_near), torch.from_numpy(near_today), spots)
    return spots.clamp(spot.low, spot.high)


def _todays_spots(problem: LiveProblem, markets: Trades) -> np.ndarray:
    """It broadcasts to (markets, spots, d)."""
    if isinstance(markets.market, LocalVol):
        return anchors(markets.market)[:, None].numpy()
    return np.array(problem.booking.spots if problem.booking else problem.money_unit)


def _draw_terms(
    problem: LiveProblem, markets: Trades, spot: Tensor, rng: np.random.Generator
) -> dict[str, Tensor]:
    """Half the trades keep the levels round which the spots were drawn."""
    n = len(spot)
    keeps = torch.from_numpy(rng.random(n) < 0.5)
    terms = {}
    for name in parameters_of(markets.payoff):
        if name in problem.ranges:
            span = problem.ranges[name]
            own = torch.from_numpy(rng.uniform(span.low, span.high, n))
            is_level = problem.kinds[name].money and name not in problem.spans
            terms[name] = torch.where(keeps & is_level, markets.values()[name][0], own)
    return terms | problem.legs.draw_memory(problem.ranges, markets, spot, rng)
