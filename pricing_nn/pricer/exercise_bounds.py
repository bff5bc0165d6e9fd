"""A lower and an upper bound on an early-exercise price. Both hold whatever the network has learnt.

Under a market that must be stepped they bound the price on the scheme's paths, and the errors count its bias.
"""

import copy

import numpy as np
import torch
from torch import Tensor

from pricing_nn import progress
from pricing_nn.contracts import Grid
from pricing_nn.pricer.step_bias import stepped_average
from pricing_nn.problem import Trades, stream
from pricing_nn.simulation import Noise, average
from pricing_nn.surrogates import StoppingSurrogate
from pricing_nn.surrogates.walk import Walk, next_date, times_of, walk
from pricing_nn.values import Estimate

RELATIVE_ERROR = 3e-4
LEAST_PRICE_BP = 100  # a price below this is given the error of this
MOST_PATHS = 2**23
MOST_OUTER_PATHS = 2**13
STEPPED_COST = 8  # about what a stepped market's path costs, in exact ones


def _affordable(most: int, trade: Trades) -> int:
    return most // STEPPED_COST if trade.market.steps_a_year else most


def _discounts(network: StoppingSurrogate, trade: Trades) -> Tensor:
    """(steps + 1,): of each date."""
    return torch.exp(-trade.market.accrued(times_of(trade, network.grid))[0])


def _collected(network: StoppingSurrogate, trade: Trades, walked: Walk) -> Tensor:
    """(paths, 1): what the rule collects, less the control up to that date. No rule beats the best one."""
    state, discount, dates = (
        walked.state.contiguous(),
        _discounts(network, trade),
        slice(network.grid.n_steps),
    )
    before, after = state[:, :, :-1], state[:, :, 1:]
    outlook, claim = network.outlook(trade, before, dates), network.claim(trade, state)
    holds = network.stops(claim[..., :-1], outlook.holding, dates).cumsum(2) == 0
    control = network.control(trade, outlook, before, after, walked.shocks, dates)
    collected = (claim * discount).gather(2, holds.sum(2, keepdim=True))[..., 0]
    return collected - (holds * discount[:-1] * control).sum(2)


def _value(network: StoppingSurrogate, trade: Trades, state: Tensor, date: int) -> Tensor:
    """The network's value of the option on one date, for states (..., 1, 1, s)."""
    claim, dates = network.claim(trade, state), slice(date, date + 1)
    if date == network.grid.n_steps:
        return claim
    holding = network.holding(trade, state, dates)
    return torch.where(network.stops(claim, holding, dates), claim, holding)


def _dual(
    network: StoppingSurrogate,
    trade: Trades,
    grid: Grid,
    state: Tensor,
    points: Tensor,
    rng: np.random.Generator,
) -> Tensor:
    """(paths, 1): the best claim with hindsight, less a martingale (Rogers; Haugh and Kogan).

    The martingale's step is the next date's value less its mean, which one step from `points` (inner, drivers)
    estimates without bias. Their noise can only raise the bound, and the learnt control takes most of it out.
    """
    discount, claim = _discounts(network, trade), network.claim(trade, state)
    martingale = torch.zeros_like(claim[..., 0])
    best = claim[..., 0] if network.allowed[0] else torch.full_like(martingale, -torch.inf)
    for date in range(grid.n_steps):
        dates = slice(date, date + 1)
        here = state[:, :, dates]
        # A random shift of its own makes each path's points uniform, and independent of the others'.
        shift = torch.from_numpy(rng.random((len(here), 1, 1, points.shape[1]))).to(points)
        uniforms = (points[:, None, None, None] + shift).frac()  # (inner, paths, 1, 1, drivers)
        normals = torch.special.ndtri(uniforms.clamp(2**-24, 1 - 2**-24))
        moved, shocks = next_date(trade, grid, date, here, normals, rng)
        control = network.control(trade, network.outlook(trade, here, dates), here, moved, shocks, dates)
        inner = discount[date + 1] * _value(network, trade, moved, date + 1) - discount[date] * control
        reached = discount[date + 1] * _value(network, trade, state[:, :, date + 1 : date + 2], date + 1)
        martingale = martingale + (reached - inner.mean(0))[..., 0]
        if date + 1 == grid.n_steps or network.allowed[date + 1]:
            best = best.maximum(discount[date + 1] * claim[..., date + 1] - martingale)
        progress.tick()
    return best


def _upper_bound(
    network: StoppingSurrogate, trade: Trades, grid: Grid, seed: int, n_paths: int | None, tolerance: Tensor
) -> Estimate:
    """On the substeps of `grid`, for the outer paths and the inner ones alike."""
    n_inner = 64 if trade.n_assets == 1 else 512 if trade.n_assets <= 10 else 1024
    points = (
        torch.quasirandom.SobolEngine(trade.n_drivers, scramble=True, seed=0).draw(n_inner).to(trade.spot)
    )
    rng = stream(seed, "inner")
    at_once = (2**14 if trade.market.steps_a_year else 2**12) // n_inner

    def dual(_: Tensor, normals: Tensor) -> Tensor:
        states = walk(trade, grid, normals).state.contiguous().split(at_once)
        return torch.cat([_dual(network, trade, grid, state, points, rng) for state in states])

    first, most = (max(16, n_paths // 256),) * 2 if n_paths else (128, _affordable(MOST_OUTER_PATHS, trade))
    noise = Noise(trade.n_drivers, grid, trade.spot, stream(seed, "upper"))
    return average(dual, [noise], tolerance, first, most)


@torch.no_grad()
def exercise_bounds(
    surrogate: StoppingSurrogate, trade: Trades, seed: int, n_paths: int | None
) -> tuple[Estimate, Estimate]:
    """For one trade in the problem's money. Without `n_paths`, each bound runs to `RELATIVE_ERROR`."""
    size = surrogate(trade).abs().maximum(LEAST_PRICE_BP * trade.basis_point())
    tolerance = (0 if n_paths else 0.95 * RELATIVE_ERROR) * size
    network = copy.deepcopy(surrogate).to(trade.spot.device, torch.float32)
    trade = trade.to(torch.float32)
    first, most = (n_paths, n_paths) if n_paths else (2**14, _affordable(MOST_PATHS, trade))

    def mirrored(grid: Grid) -> list[Noise]:
        return [Noise(trade.n_drivers, grid, trade.spot, stream(seed, "lower"), paired=True)]

    if not trade.market.steps_a_year:

        def collected(_: Tensor, normals: Tensor) -> Tensor:
            return _collected(network, trade, walk(trade, network.grid, normals))

        lower = average(collected, mirrored(network.grid), tolerance, first, most, 4)
        return lower, _upper_bound(network, trade, network.grid, seed, n_paths, tolerance)

    def collected_on(_: Tensor, grid: Grid, normals: Tensor) -> Tensor:
        return torch.cat([_collected(network, trade, piece) for piece in walk(trade, grid, normals).pieces()])

    # Each further halving would double the time of both bounds, for a bias that is small beside their gap.
    stepped = stepped_average(
        collected_on, mirrored, trade.market, network.grid, tolerance, first, most, refine=False
    )
    # What the steps do to the value of a good rule, they do to the price, and so to the other bound.
    left = (tolerance - stepped.bias).maximum(tolerance / 2)
    upper = _upper_bound(network, trade, stepped.grid, seed, n_paths, left)
    return stepped.estimate, upper.widened(stepped.bias)
