"""Follows several exercise rules along the same fresh paths, one date at a time."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pricing_nn import progress
from pricing_nn.engines.early_exercise.rule import Decision
from pricing_nn.problem import Trades

Rule = dict[float, Decision]  # by the years from today


class Stops(NamedTuple):
    """Where each of k paths was exercised, or else ended."""

    years: Tensor  # (k,)
    spot: Tensor  # (k, d)
    motion: Tensor  # (k, d), the standard Brownian motion then
    hedge: Tensor  # (k,): the discounted gains of the hedge until then, whose mean is 0


class Walk(NamedTuple):
    stops: list[Stops]  # for each rule
    first_motion: Tensor  # (k, d), on the first date
    last_growth: Tensor  # (k, d): the spots at maturity over today's


def walk(
    trade: Trades, years: list[float], starts: Sequence[tuple[Rule, Tensor]], rng: np.random.Generator
) -> Walk:
    """Each rule has its own spots (k, d) to start from. The second half of the paths mirrors the first."""
    market, (n_paths, d) = trade.gbm, starts[0][1].shape
    loadings = market.loadings()[0]
    motion = trade.spot.new_zeros(n_paths, d)
    first_motion = motion
    martingale = torch.ones_like(motion)  # the spots over their forwards
    all_stops = [
        Stops(
            motion.new_full((n_paths,), years[-1]), motion.clone(), motion.clone(), motion.new_zeros(n_paths)
        )
        for _ in starts
    ]
    alive = [torch.arange(n_paths, device=motion.device) for _ in starts]
    units = [motion for _ in starts]  # of the martingales, in each live path's hedge
    for time, later in zip([0.0, *years], years):
        growth = martingale * torch.exp(market.growth() * time)
        for number, ((rule, start), stops) in enumerate(zip(starts, all_stops)):
            rows = alive[number]
            if time not in rule or not len(rows):
                continue
            spot = start[rows] * growth[rows]
            stopping, position = rule[time](spot)
            stopping &= time > 0  # today's choice is made on the paths' mean
            stopped = rows[stopping]
            stops.years[stopped] = time
            stops.spot[stopped] = spot[stopping]
            stops.motion[stopped] = motion[stopped]
            held = position * market.discount(trade.rows(time)) / martingale[rows].clamp(min=1e-300)
            alive[number] = rows[~stopping]
            units[number] = held[~stopping]

        normals = torch.from_numpy(rng.standard_normal((n_paths // 2, d))).to(motion)
        motion = motion + math.sqrt(later - time) * torch.cat([normals, -normals])
        if not time:
            first_motion = motion
        moved = torch.exp(motion @ loadings.T - market.vol.square() / 2 * later)
        change, martingale = moved - martingale, moved
        for stops, rows, held in zip(all_stops, alive, units):
            stops.hedge.index_add_(0, rows, (held * change[rows]).sum(1))
        progress.tick()

    growth = martingale * torch.exp(market.growth() * years[-1])
    for (_, start), stops, rows in zip(starts, all_stops, alive):
        stops.spot[rows] = start[rows] * growth[rows]
        stops.motion[rows] = motion[rows]
    return Walk(all_stops, first_motion, growth)
