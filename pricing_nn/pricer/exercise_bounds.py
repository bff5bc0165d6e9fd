"""A lower and an upper bound on an early-exercise price. Both hold whatever the network has learnt."""

import copy

import numpy as np
import torch
from torch import Tensor

from pricing_nn import progress
from pricing_nn.problem import Trades, stream
from pricing_nn.simulation import Noise, average
from pricing_nn.surrogates import StoppingSurrogate
from pricing_nn.values import Estimate

RELATIVE_ERROR = 3e-4
LEAST_PRICE_BP = 100  # a price below this is given the error of this
MOST_PATHS, MOST_OUTER_PATHS = 2**23, 2**13


def _paths(network: StoppingSurrogate, trade: Trades, normals: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Spots (paths, 1, steps + 1, d), their shocks (paths, 1, steps, d), and the dates' discount factors."""
    shocks = trade.steps(network.grid).correlate(normals)
    path = trade.scale_path(trade.unit_path(network.grid, shocks, correlated=True))
    return path.spot.contiguous(), shocks.permute(2, 0, 3, 1), torch.exp(-trade.market.rate * path.times[0])


def _collected(network: StoppingSurrogate, trade: Trades, normals: Tensor) -> Tensor:
    """(paths, 1): what the rule collects, less the control up to that date. No rule beats the best one."""
    spot, shocks, discount = _paths(network, trade, normals)
    dates = slice(network.grid.n_steps)
    outlook, claim = network.outlook(trade, spot[:, :, :-1], dates), network.claim(trade, spot)
    holds = network.stops(claim[..., :-1], outlook.holding, dates).cumsum(2) == 0
    control = (holds * discount[:-1] * outlook.control(shocks, trade.gbm.corr)).sum(2)
    return (claim * discount).gather(2, holds.sum(2, keepdim=True))[..., 0] - control


def _value(network: StoppingSurrogate, trade: Trades, spot: Tensor, date: int) -> Tensor:
    """The network's value of the option on one date, for spots (..., 1, 1, d)."""
    claim, dates = network.claim(trade, spot), slice(date, date + 1)
    if date == network.grid.n_steps:
        return claim
    holding = network.holding(trade, spot, dates)
    return torch.where(network.stops(claim, holding, dates), claim, holding)


def _dual(
    network: StoppingSurrogate, trade: Trades, normals: Tensor, points: Tensor, rng: np.random.Generator
) -> Tensor:
    """(paths, 1): the best claim with hindsight, less a martingale (Rogers; Haugh and Kogan).

    The martingale's step is the next date's value less its mean, which one step from `points` (inner, d) estimates
    without bias. Their noise can only raise the bound, and the learnt control takes most of it out.
    """
    (spot, _, discount), grid = _paths(network, trade, normals), network.grid
    steps, claim = trade.steps(grid), network.claim(trade, spot)
    martingale = torch.zeros_like(claim[..., 0])
    best = claim[..., 0] if network.allowed[0] else torch.full_like(martingale, -torch.inf)
    for date in range(grid.n_steps):
        here = spot[:, :, date : date + 1]
        # A random shift of its own makes each path's points uniform, and independent of the others'.
        shifted = (points[:, None, None, None] + torch.from_numpy(rng.random(here.shape)).to(points)).frac()
        shocks = (
            torch.special.ndtri(shifted.clamp(2**-24, 1 - 2**-24)) @ steps.factor[0].T
        )  # (inner, paths, 1, 1, d)
        moved = here * torch.exp(steps.drift[0, :, 0, date] + steps.width[0, :, 0, date] * shocks)
        control = network.outlook(trade, here, slice(date, date + 1)).control(shocks, trade.gbm.corr)
        expected = (
            discount[date + 1] * _value(network, trade, moved, date + 1) - discount[date] * control
        ).mean(0)
        reached = discount[date + 1] * _value(network, trade, spot[:, :, date + 1 : date + 2], date + 1)
        martingale = martingale + (reached - expected)[..., 0]
        if date + 1 == grid.n_steps or network.allowed[date + 1]:
            best = best.maximum(discount[date + 1] * claim[..., date + 1] - martingale)
        progress.tick()
    return best


@torch.no_grad()
def exercise_bounds(
    surrogate: StoppingSurrogate,
    trade: Trades,
    seed: int,
    n_paths: int | None,
    relative_error: float = RELATIVE_ERROR,
) -> tuple[Estimate, Estimate]:
    """For one trade in the problem's money. Without `n_paths`, each bound runs to `relative_error`."""
    grid, d = surrogate.grid, trade.n_assets
    size = surrogate(trade).abs().maximum(LEAST_PRICE_BP * trade.basis_point())
    tolerance = (0 if n_paths else 0.95 * relative_error) * size
    network, trade = copy.deepcopy(surrogate).to(trade.spot.device, torch.float32), trade.to(torch.float32)

    def noise(purpose: str, paired: bool = False) -> list[Noise]:
        return [Noise(d, grid, trade.spot, stream(seed, purpose), paired)]

    first, most = (n_paths, n_paths) if n_paths else (2**14, MOST_PATHS)
    lower = average(
        lambda _, z: _collected(network, trade, z), noise("lower", True), tolerance, first, most, 4
    )

    inner, rng = 64 if d == 1 else 512 if d <= 10 else 1024, stream(seed, "inner")
    points = torch.quasirandom.SobolEngine(d, scramble=True, seed=0).draw(inner).to(trade.spot)

    def dual(_: Tensor, normals: Tensor) -> Tensor:
        return torch.cat([_dual(network, trade, z, points, rng) for z in normals.split(4096 // inner, 1)])

    first, most = (max(16, n_paths // 256),) * 2 if n_paths else (128, MOST_OUTER_PATHS)
    return lower, average(dual, noise("upper"), tolerance, first, most)
