"""Simulated states on a network's dates, with the normal shocks that moved them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pricing_nn.contracts import Grid, Path
from pricing_nn.markets import GBM
from pricing_nn.problem import Problem, Trades
from pricing_nn.simulation import Noise
from pricing_nn.surrogates.dynamics import dynamics_of

_STATES_AT_ONCE = 2**14  # that a network can read within a processor's cache


@dataclass(frozen=True)
class Walk:
    state: Tensor  # (paths, n, steps + 1, s): the spots, and then the market's own states
    shocks: Tensor  # (paths, n or 1, steps, s): correlated standard normals, one for each entry of the state

    def of_trades(self, rows: slice) -> "Walk":
        return Walk(self.state[:, rows], self.shocks[:, rows])

    def pieces(self) -> Iterator["Walk"]:
        """A few paths at a time, since stepping a market is quickest on more than a network is."""
        size = (
            max(1, _STATES_AT_ONCE // self.state.shape[1:3].numel()) if self.state.is_cpu else len(self.state)
        )
        return (Walk(*parts) for parts in zip(self.state.split(size), self.shocks.split(size)))

    def path(self, trades: Trades, grid: Grid) -> Path:
        spot, states = self.state.tensor_split([trades.n_assets], 3)
        times = times_of(trades, grid)
        return Path(spot, times, grid, trades.typical_vol(), trades.market.accrued(times), states)


def network_grid(problem: Problem, trades: Trades, n_steps: int | None) -> Grid:
    """The dates on which a network acts, with substeps that suit the longest maturity."""
    return trades.with_values(maturity=trades.rows(problem.longest)).grid(n_steps)


def times_of(trades: Trades, grid: Grid) -> Tensor:
    """(n or 1, steps + 1), in years."""
    return trades.maturity[:, None] * grid.times(trades.spot)


def walk(trades: Trades, grid: Grid, normals: Tensor) -> Walk:
    """`normals` are (drivers, paths, steps of `grid.fine`), or (n, ...) likewise if each trade has its own."""
    if type(trades.market) is GBM:
        shocks = trades.steps(grid).correlate(normals)
        state = trades.scale_path(trades.unit_path(grid, shocks, correlated=True)).spot
    else:
        totals = _summed(normals if normals.ndim == 4 else normals[None], grid)
        shocks = (dynamics_of(trades).directions @ totals.flatten(2)).unflatten(2, totals.shape[2:])
        state = trades.market.simulate(trades.spot, times_of(trades, grid.fine), normals, grid.fine_columns)
        state = state.permute(1, 3, 0, 2).contiguous().permute(2, 0, 3, 1)  # with time fastest, as the shocks
    return Walk(state, shocks.permute(2, 0, 3, 1))


def _summed(normals: Tensor, grid: Grid) -> Tensor:
    """Along the last axis, one standard normal a date from those of its equal substeps."""
    if grid.fine.n_steps == grid.n_steps:
        return normals
    motion = torch.nn.functional.pad(normals.cumsum(-1), (1, 0))
    return motion[..., grid.fine_columns].diff() / normals.new_tensor(grid.substeps).sqrt()


def next_date(
    trade: Trades, grid: Grid, date: int, state: Tensor, totals: Tensor, rng: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """One trade's states (..., s) a date later, and their shocks, from the drivers' summed normals (..., drivers).

    A Brownian bridge shares each total among the substeps, so this has the law of a step of `walk`.
    """
    if type(trade.market) is GBM:
        steps = trade.steps(grid)
        shocks = totals @ steps.factor[0].T
        return state * torch.exp(steps.drift[0, :, 0, date] + steps.width[0, :, 0, date] * shocks), shocks
    dynamics = dynamics_of(trade)
    shocks = totals @ dynamics.directions[0].T
    first, last = grid.fine_columns[date : date + 2]
    times = times_of(trade, grid.fine)
    noise = Noise(trade.n_drivers, Grid(), state, rng)
    x = state.expand(shocks.shape).flatten(0, -2).T.contiguous().T[:, None]  # with the paths fastest
    to_share = totals.flatten(0, -2).T.contiguous() * (last - first) ** 0.5  # (drivers, paths)
    for step in range(first, last):
        n_left = last - step
        z = to_share / n_left
        if n_left > 1:
            z = z + (1 - 1 / n_left) ** 0.5 * noise.draw(len(x))[..., 0]
        to_share = to_share - z
        length = times[:, step + 1] - times[:, step]
        x = dynamics.market.step(times[:, step], length, x, z.T[:, None], trade.n_assets)
    return x.reshape(shocks.shape), shocks
