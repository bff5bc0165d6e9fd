"""Live trades' prices by simulation."""

import warnings

import torch
from torch import Tensor

from pricing_nn.engines.common_paths.noise import BLOCK
from pricing_nn.engines.live import simulate_legs
from pricing_nn.pricer.monte_carlo import Simulation
from pricing_nn.problem import Trades
from pricing_nn.problem.live.blocks import Block
from pricing_nn.problem.live.families import legs_of
from pricing_nn.problem.live.sharing import block_of
from pricing_nn.simulation import joined
from pricing_nn.simulation.averaging import power_of_two
from pricing_nn.values import Estimate, sigmas

REPLICATES = 16
FINENESS = 2  # twice the steps of the labels


def simulated_prices(
    block: Block, n_paths: int, seed: int, key: int, fineness: int = FINENESS, like: Block | None = None
) -> Tensor:
    """(replicates, n), from `n_paths` in all. The other arguments are those of `simulate_legs`."""
    trades = block.trades()
    legs = legs_of(trades.payoff)
    assert legs
    weights = legs.weights(trades)
    if not weights.legs.any():
        return weights.cash.expand(REPLICATES, -1)
    return weights.price(simulate_legs(block, n_paths, seed, key, REPLICATES, fineness, like))


def mean_of(replicates: Tensor, n_paths: int | None = None) -> Estimate:
    """(replicates, ...) -> (...)."""
    count = len(replicates)
    return Estimate(replicates.mean(0), replicates.std(0) / count**0.5, count - 1, n_paths)


@torch.no_grad()
def simulate(trades: Trades, how: Simulation) -> Estimate:
    """`trades` are in the problem's money. They share their random numbers."""
    estimate = joined([_one_trade(trade, how) for trade in trades.chunks(1)])
    if how.tolerance_bp is not None and (estimate.stderr > how.tolerance_bp * trades.basis_point()).any():
        warnings.warn(f"{estimate.n_paths:,} paths did not reach tolerance_bp. Raise n_paths.", stacklevel=4)
    return estimate


def _one_trade(trade: Trades, how: Simulation) -> Estimate:
    block = block_of(trade)
    tolerance = (how.tolerance_bp or 0) * trade.basis_point().item()
    first, most = how.path_counts()
    n_paths = max(power_of_two(2 * first - 1), BLOCK * REPLICATES)
    while True:
        estimate = mean_of(simulated_prices(block, n_paths, how.seed, 0), n_paths)
        if trade.market.steps_a_year:  # the bias of the steps is about their change when they are halved
            coarse = simulated_prices(block, n_paths, how.seed, 0, FINENESS // 2).mean(0)
            estimate = estimate.widened((estimate.value - coarse).abs() / sigmas(estimate.dof))
        if estimate.stderr.item() <= tolerance or 2 * n_paths > most:
            return estimate
        n_paths = min(4 * n_paths, power_of_two(most))
