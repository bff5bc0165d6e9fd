"""Brownian paths in float32, at a few operations a number, for engines that need millions of them.

In memory the paths run fastest, so that every operation is on long rows.
"""

import math
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from pricing_nn.contracts import Grid
from pricing_nn.problem import stream
from pricing_nn.simulation.inversion import BITS, normals_of_pairs
from pricing_nn.simulation.noise import SCRAMBLES, Noise, sobol_directions, sobol_points

SOBOL_DIMENSIONS = 192  # later coordinates gain nothing from Sobol's points, which are slow to scramble
_BLOCK = 256  # paths


class RankedNoise(Noise):
    """Normals in order of importance, for `brownian_bridge`: scrambled Sobol points, and then random ones.

    A point's digits are the exclusive or of its block's and its place's. For the random coordinates both are
    drawn anew each time. That makes any two points independent, which is all that the variance of a mean depends on.
    """

    def __init__(self, n_drivers: int, grid: Grid, like: Tensor, rng: np.random.Generator) -> None:
        super().__init__(n_drivers, grid, like, rng)
        dimension = min(SOBOL_DIMENSIONS, n_drivers * self.n_steps)
        directions, shift = sobol_directions(dimension, rng, like.device)
        surplus = len(directions) - BITS
        self.directions = directions >> surplus
        self.places = sobol_points(self.directions, 0, _BLOCK) ^ (shift >> surplus)
        self.drawn = 0

    def _padded(self, digits: Tensor) -> Tensor:
        """(points, Sobol's dimensions) -> (drivers, steps, points)."""
        shape = (self.n_drivers * self.n_steps - digits.shape[1], len(digits))
        random = torch.from_numpy(self.rng.integers(2**BITS, size=shape, dtype=np.int32)).to(digits.device)
        return (
            torch.cat([digits.T, random]).view(self.n_steps, self.n_drivers, -1).transpose(0, 1).contiguous()
        )

    def draw(self, n_paths: int) -> Tensor:
        start = self.drawn
        self.drawn += n_paths
        numbers = start // _BLOCK, math.ceil(self.drawn / _BLOCK)
        blocks = self._padded(sobol_points(self.directions[_BLOCK.bit_length() - 1 :], *numbers))
        first = start % _BLOCK
        if first + n_paths <= _BLOCK:
            return normals_of_pairs(blocks, self._padded(self.places[first : first + n_paths])).flatten(2).mT
        return normals_of_pairs(blocks, self._padded(self.places)).flatten(2)[..., first : first + n_paths].mT


def ranked_scrambles(n_drivers: int, grid: Grid, like: Tensor, seed: int) -> list[Noise]:
    return [RankedNoise(n_drivers, grid, like, stream(seed, "scramble", k)) for k in range(SCRAMBLES)]


@lru_cache(4)
def bridge_matrix(grid: Grid) -> Tensor:
    """(dates, normals): a Brownian motion over a unit of time. The end comes first, then each gap's middle."""
    times, steps = grid.fractions, grid.n_steps
    matrix = np.zeros((steps + 1, steps))
    matrix[steps, 0] = 1
    gaps, rank = [(0, steps)], 0
    for left, right in gaps:
        if right - left > 1:
            middle = (left + right) // 2
            share = (times[middle] - times[left]) / (times[right] - times[left])
            rank += 1
            matrix[middle] = (1 - share) * matrix[left] + share * matrix[right]
            matrix[middle, rank] = math.sqrt(share * (times[right] - times[middle]))
            gaps += [(left, middle), (middle, right)]
    with torch.inference_mode(False):  # or a later derivative could not use it
        return torch.from_numpy(matrix[1:])


@lru_cache(4)
def _sparse_bridge(
    grid: Grid, n_drivers: int, device: torch.device, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    """(drivers x dates, levels) each: the few normals on which a value depends, and their weights."""
    matrix = bridge_matrix(grid)
    weights, ranks = matrix.topk(int((matrix > 0).sum(1).max()))
    rows = ranks + grid.n_steps * torch.arange(n_drivers)[:, None, None]
    return rows.flatten(0, 1).to(device), weights.repeat(n_drivers, 1).to(device, dtype)


def brownian_bridge(normals: Tensor, grid: Grid) -> Tensor:
    """`RankedNoise`'s normals (d, paths, steps) -> independent motions on the dates after today, likewise."""
    rows, weights = _sparse_bridge(grid, len(normals), normals.device, normals.dtype)
    table = normals.mT.flatten(0, 1).contiguous()
    # A weighted sum of rows: ten times as quick as the dense product, at 120 dates.
    motion = torch.nn.functional.embedding_bag(rows, table, mode="sum", per_sample_weights=weights)
    return motion.view(len(normals), grid.n_steps, -1).mT
