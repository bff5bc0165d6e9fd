"""Where the equations of a barrier are made to hold."""

import numpy as np
import torch

from pricing_nn.markets import Heston
from pricing_nn.problem import Problem, Trades, sample
from pricing_nn.surrogates.barrier_features import barrier_of, life_of, variance_pace
from pricing_nn.surrogates.smoothing import floored

_WEDGE_SHARE = 0.25  # of the points near the barrier
_FARTHEST = 8.0  # in the log spot
_LEAST_SHAPE = 0.25  # of the variance's gamma law; a smaller one would leave few points away from 0
_TINY = 1e-12


def near_strike(problem: Problem, n: int, rng: np.random.Generator, device: torch.device) -> Trades:
    """On both sides of it, whatever the barrier. Under Heston they fill the narrow core and the long tails."""
    trades = _later(problem, n, rng, device)
    as_tensor = trades.spot.new_tensor
    life = life_of(trades)
    widths = as_tensor(1.5 * rng.standard_t(5, n))
    gap = life.width * widths * (1 + life.wobble * widths.abs() / 4) ** as_tensor(rng.uniform(-1, 1, n))
    log_spot = (gap - life.carry).clamp(-_FARTHEST, _FARTHEST)
    return trades.with_values(spot=(floored(barrier_of(trades).strike) * log_spot.exp())[:, None])


def near_barrier(problem: Problem, n: int, rng: np.random.Generator, device: torch.device) -> Trades:
    """None has hit it. Under Heston some lie in the wedge where the variance and the clearance are both small."""
    trades = _later(problem, n, rng, device)
    as_tensor = trades.spot.new_tensor
    life = life_of(trades)
    reaches = as_tensor(1.5 * np.abs(rng.standard_t(5, n)))
    into_the_tail = life.wobble * reaches * as_tensor(rng.random(n))
    clearance = life.reach * reaches * (1 + into_the_tail.square() / 16).sqrt()
    market = trades.market
    if isinstance(market, Heston):
        in_wedge = as_tensor(rng.random(n)) < _WEDGE_SHARE
        radius = life.variance * as_tensor(2 * rng.random(n) ** 2)
        angle = as_tensor(np.pi / 2 * rng.random(n) ** 2)
        across = (radius * angle.cos() / variance_pace(market)).minimum(clearance)
        clearance = torch.where(in_wedge, across, clearance)
        variance = torch.where(in_wedge, radius * angle.sin() + _TINY, market.variance[:, 0])
        trades = trades.with_values(variance=variance[:, None])
    payoff = barrier_of(trades)
    log_spot = payoff.side * clearance.clamp(_TINY, _FARTHEST)
    return trades.with_values(spot=(floored(payoff.barrier) * log_spot.exp())[:, None])


def _later(problem: Problem, n: int, rng: np.random.Generator, device: torch.device) -> Trades:
    """Trades of the domain at a later date. Under Heston their variances have moved, down to 0 or far up."""
    trades = _hard_markets(problem, n, rng, device)
    as_tensor = trades.spot.new_tensor
    left = problem.longest * as_tensor(1.03 * rng.beta(0.8, 0.8, n) + 1e-5)
    trades = trades.with_values(maturity=left)
    market = trades.market
    if not isinstance(market, Heston):
        return trades
    memory = market.memory((1.05 * problem.longest - left) * as_tensor(rng.random(n)))
    mean = market.variance + market.reversion * memory * (market.mean_variance - market.variance)
    tail = market.vol_of_vol.square() * memory / 2  # the true density falls as exp(-variance / this)
    shape = (mean / (tail + _TINY)).clamp(_LEAST_SHAPE, 1)
    scale = mean / shape + tail * as_tensor(rng.random((n, 1)) ** 3)
    return trades.with_values(variance=scale * as_tensor(rng.gamma(shape.cpu().numpy())) + _TINY)


def _hard_markets(problem: Problem, n: int, rng: np.random.Generator, device: torch.device) -> Trades:
    """Trades of the domain. Under Heston most are in the markets whose variance sticks at 0."""
    if not isinstance(problem.market, Heston):
        return sample(problem, n, rng, edges=True, device=device)
    trades = sample(problem, 4 * n, rng, edges=True, device=device)
    market = trades.market
    assert isinstance(market, Heston)
    noise = market.vol_of_vol.square()
    sticks = noise / (noise + 4 * market.reversion * market.mean_variance + _TINY)  # 1/3 on Feller's bound
    odds = 1 + 10 * trades.rows(sticks[:, 0]).square().cpu().numpy()
    rows = rng.choice(len(trades), n, replace=False, p=odds / odds.sum())
    return trades[torch.from_numpy(rows).to(device)]
