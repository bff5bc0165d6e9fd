"""Means over a stepped market's paths, with the bias of its steps measured and counted.

The same noise drives paths of whole steps and of half steps, and the mean is that of the finer ones. For a scheme
of order p, the bias that is left in them is the gap between the two means over 2^p - 1.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from pricing_nn.contracts import Grid
from pricing_nn.markets import Market
from pricing_nn.simulation import Noise, average
from pricing_nn.simulation.averaging import path_cost
from pricing_nn.simulation.noise import MAX_SOBOL_DIMENSION, SobolNoise
from pricing_nn.values import Estimate, sigmas

MOST_HALVINGS = 4  # after the first
MOST_GROWTH = 16  # of the paths from one run to the next
_MARGIN = 1.4  # since a scheme reaches its order only as the steps get small
_BIAS_PART = 0.5  # of the tolerance, above which a bias that is surely there calls for finer steps

# From rows (m,), a grid and the normals (drivers, paths, substeps) for it: values (paths, m).
SteppedIntegrand = Callable[[Tensor, Grid, Tensor], Tensor]


@dataclass(frozen=True)
class SteppedMean:
    mean: Estimate  # on the steps of `grid`, with its noise alone
    bias: Tensor  # (n,): what the steps add to a standard error, so that `error` has the whole of their bias
    grid: Grid  # the finest that any row took

    @property
    def estimate(self) -> Estimate:
        return self.mean.widened(self.bias)


def _mean_and_gap(
    integrand: SteppedIntegrand,
    noises: list[Noise],
    coarse: Grid,
    rows: Tensor,
    n_paths: int,
    cost: float,
    unseen: Tensor,
) -> tuple[Estimate, Estimate]:
    fine = coarse.halved()

    def both(block: Tensor, normals: Tensor) -> Tensor:
        on_fine = integrand(rows[block], fine, normals)
        on_coarse = integrand(rows[block], coarse, (normals[..., ::2] + normals[..., 1::2]) / math.sqrt(2))
        return torch.stack([on_fine, on_fine - on_coarse], 2)

    unseen = torch.stack([unseen[rows], torch.zeros_like(unseen[rows])], 1)
    found = average(both, noises, torch.zeros_like(unseen), n_paths, n_paths, cost, unseen=unseen)
    return found.map(lambda pair: pair[:, 0]), found.map(lambda pair: pair[:, 1])


def _can_halve(noise: Noise) -> bool:
    return not isinstance(noise, SobolNoise) or 2 * noise.n_drivers * noise.n_steps <= MAX_SOBOL_DIMENSION


def stepped_average(
    integrand: SteppedIntegrand,
    noises_for: Callable[[Grid], list[Noise]],
    market: Market,
    grid: Grid,
    tolerance: Tensor,
    first: int,
    most: int,
    unseen: Tensor | float = 0.0,
    refine: bool = True,
) -> SteppedMean:
    """Runs `first` paths on halves of the grid's substeps. `unseen` is that of `average`.

    Rows whose noise and bias together miss a `tolerance` (n,) above 0 are run again, on finer steps if the bias is
    the cause and `refine` allows, and otherwise on more paths, up to `most`.
    """
    rows = torch.arange(len(tolerance), device=tolerance.device)
    value, noise, bias = tolerance.new_zeros(3, len(rows), dtype=torch.float64)
    unseen = unseen + torch.zeros_like(value)
    n_paths = first
    halvings_left = MOST_HALVINGS if refine else 0
    while True:
        noises = noises_for(grid.halved())
        mean, gap = _mean_and_gap(integrand, noises, grid, rows, n_paths, path_cost(market), unseen)
        shown = _MARGIN * gap.value.abs() / (2**market.weak_order - 1) / sigmas(mean.dof)
        value[rows] = mean.value
        noise[rows] = mean.stderr
        bias[rows] = shown + gap.stderr / sigmas(mean.dof)
        found = SteppedMean(Estimate(value, noise, mean.dof, mean.n_paths), bias, grid.halved())

        aim = tolerance[rows]
        stderr = noise[rows] + bias[rows]
        unmet = (stderr > aim) & (aim > 0)
        biased = unmet & (gap.value.abs() > gap.error) & (shown > _BIAS_PART * aim)
        if biased.any() and halvings_left and _can_halve(noises[0]):
            grid = grid.halved()
            halvings_left -= 1
        else:
            unmet &= mean.stderr > 0.1 * bias[rows]  # or no number of paths would help
            if not unmet.any() or n_paths >= most:
                return found
            needed = 1.3 * (stderr / aim)[unmet].max().item() ** 2
            n_paths = min(most, math.ceil(n_paths * min(max(needed, 2), MOST_GROWTH)))
        rows = rows[unmet]
