"""Differential training (Huge and Savine): single simulated payoffs, and their slopes in the spots."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from pricing_nn.calculus.pde import gradient
from pricing_nn.contracts import Grid, Path
from pricing_nn.models.targets import misses
from pricing_nn.problem import Trades
from pricing_nn.simulation import Noise
from pricing_nn.surrogates import Gated
from pricing_nn.surrogates.gated import Residuals

BUMP = 0.25  # standard deviations


def payoff_misses(
    surrogate: Gated, trades: Trades, rng: np.random.Generator, weight: float, slope_weight: float
) -> Residuals:
    grid = trades.grid() if trades.payoff.path_dependent else Grid()
    noise, batch = Noise(trades.n_assets, grid, trades.spot, rng), []
    for part in trades.chunks(max(32, 2**19 // (surrogate.row_size + trades.n_assets * grid.n_steps))):
        unit = part.unit_path(grid, noise.draw(len(part)).transpose(0, 1)[:, :, None])

        paid, share = partial(_paid, part, unit), len(part) / len(trades)
        batch += misses("payoffs", surrogate, part, paid(part.spot), weight * share)
        if slope_weight:
            signs = torch.from_numpy(rng.choice([-1.0, 1.0], tuple(part.spot.shape))).to(part.spot)
            move = signs * part.spot * (part.gbm.vol * part.maturity.sqrt()[:, None]).clamp(max=1)
            scale = (slope_weight / len(trades)) ** 0.5 / surrogate.error_scale(part)
            slope_miss = _pathwise if part.payoff.is_continuous() else _across_jumps
            batch.append(("slopes", slope_miss(surrogate, part, paid, move, scale)))
    return batch


def _paid(trades: Trades, unit: Path, spot: Tensor) -> Tensor:
    moved = trades.with_values(spot=spot)
    return moved.discounted_payoff(moved.scale_path(unit))[0]


def _pathwise(
    surrogate: Gated, trades: Trades, paid: Callable[[Tensor], Tensor], move: Tensor, scale: Tensor
) -> Callable[[], Tensor]:
    def slope(price: Callable[[Tensor], Tensor]) -> Tensor:
        differentiable = torch.is_grad_enabled()
        with torch.enable_grad():
            spot = trades.spot.clone().requires_grad_()
            return (gradient(price(spot), [spot], differentiable)[0] * move).sum(1)

    label = slope(paid).detach()
    return lambda: scale * (slope(lambda spot: surrogate(trades.with_values(spot=spot))) - label)


def _across_jumps(
    surrogate: Gated, trades: Trades, paid: Callable[[Tensor], Tensor], move: Tensor, scale: Tensor
) -> Callable[[], Tensor]:
    """A pathwise derivative misses a jump. A difference sees it, and is unbiased for the network's own."""
    up, down = trades.spot + BUMP * move, trades.spot - BUMP * move
    label = paid(up) - paid(down)
    above, below = (surrogate.parts(trades.with_values(spot=spot)) for spot in (up, down))
    return lambda: scale / (2 * BUMP) * (surrogate.combine(above) - surrogate.combine(below) - label)
