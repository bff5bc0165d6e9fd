"""From normals to log returns, in a way that is smooth in every number of a trade."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import torch
from torch import Tensor

from pricing_nn.contracts import Grid
from pricing_nn.markets import CurveGBM
from pricing_nn.problem import Trades


@dataclass
class Motion:
    """Independent Brownian motions on a grid, over a unit of time."""

    normals: Tensor  # (d, paths, steps)
    grid: Grid

    @cached_property
    def values(self) -> Tensor:
        """(d, paths, steps), without today's."""
        return (self.normals * self.grid.times(self.normals).diff().sqrt()).cumsum(2)

    @cached_property
    def delay_slope(self) -> Tensor:
        """Likewise: the values' derivative as every date moves later by the same time."""
        return self.values @ delay_map(self.grid).to(self.normals)

    def delay(self, trades: Trades) -> Tensor | None:
        """(n or 1,): how much later the trades' dates are than the grid's, if that counts, in its unit of time."""
        maturity = trades.maturity
        moved = maturity.requires_grad or bool((maturity != self.grid.maturity).any())
        return maturity / self.grid.maturity - 1 if moved and _moves_together(trades, self.grid) else None

    def at_dates_of(self, trades: Trades) -> Tensor:
        """(n or 1, d, paths, steps): over each trade's own years, divided by the root of `horizon`."""
        if (delay := self.delay(trades)) is None:
            return self.values[None]
        return self.values + delay[:, None, None, None] * self.delay_slope

    def horizon(self, trades: Trades) -> Tensor:
        """(n or 1,): the years that the unit of time stands for."""
        if _moves_together(trades, self.grid):
            return trades.maturity.new_full((1,), self.grid.maturity)
        return trades.maturity


def _moves_together(trades: Trades, grid: Grid) -> bool:
    return trades.contract.has_listed_dates and grid.maturity > 0


@lru_cache(2)
def delay_map(grid: Grid) -> Tensor:
    """The symmetric L with L C + C L = 1, where C is the motion's covariance and 1 is all ones.

    A delay adds the same variance to every date, which W + delay L W does too, to first order. Stretching
    the first step alone would also do, but the noise of theta would grow without limit as that step shrinks.
    """
    times = torch.tensor(grid.fractions[1:], dtype=torch.float64)
    variances, axes = torch.linalg.eigh(torch.minimum(times[:, None], times))
    ones = axes.sum(0)
    return axes @ (ones.outer(ones) / (variances[:, None] + variances)) @ axes.T


def log_returns(trades: Trades, motion: Motion) -> Tensor:
    """(n or 1, d, paths, steps): log(spot on each date after today / today's spot)."""
    market, times = trades.lognormal, trades.times(motion.grid)
    if isinstance(market, CurveGBM) and market.vol_curves:
        return market.log_moves(times, motion.normals[None]).cumsum(3)
    brownian = motion.at_dates_of(trades)
    loadings = market.loadings() * motion.horizon(trades).sqrt()[:, None, None]
    drift = market.log_drift(times[:, 1:])
    if trades.n_assets == 1:
        return torch.addcmul(drift[:, :, None], loadings[..., None], brownian)
    return (loadings @ brownian.flatten(2)).unflatten(2, brownian.shape[2:]) + drift[:, :, None]
