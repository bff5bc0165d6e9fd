"""Brownian paths in float32, at a few operations a number, for engines that need millions of them.

In memory the paths run fastest, so that every operation is on long rows.
"""

import math
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from pricing_nn.contracts import Grid
from pricing_nn.kernels import kernel
from pricing_nn.problem import stream
from pricing_nn.simulation.noise import SCRAMBLES, Noise, sobol_directions, sobol_points

SOBOL_DIMENSIONS = 192  # later coordinates gain nothing from Sobol's points, which are slow to scramble
_BITS = 24  # of a uniform number: all that float32 holds
_BLOCK = 256  # paths

# Giles (2010), "Approximating the erfinv function": polynomials in single precision, highest power first.
_CENTRE = (2.81022636e-08, 3.43273939e-07, -3.5233877e-06, -4.39150654e-06, 0.00021858087, -0.00125372503,
           -0.00417768164, 0.246640727, 1.50140941)  # fmt: skip
_TAIL = (-0.000200214257, 0.000100950558, 0.00134934322, -0.00367342844, 0.00573950773, -0.0076224613,
         0.00943887047, 1.00167406, 2.83297682)  # fmt: skip


def polynomial_erfinv(x: Tensor) -> Tensor:
    """To float32's precision. The compiler vectorises this, but not `torch.erfinv`."""
    w = -torch.log((1 - x) * (1 + x))
    central = w < 5
    at = torch.where(central, w - 2.5, w.sqrt() - 3)
    total = torch.zeros_like(x)
    for centre, tail in zip(_CENTRE, _TAIL):
        total = total * at + torch.where(central, centre, tail)
    return total * x


@kernel
def _normals(blocks: Tensor, places: Tensor) -> Tensor:
    """Digits (d, steps, blocks) and (d, steps, 256) -> (d, steps, blocks, 256), from their exclusive or."""
    centred = (blocks[..., None] ^ places[:, :, None]).float().sub_(2 ** (_BITS - 1)).add_(0.5)
    centred.mul_(2.0 ** (1 - _BITS))  # the middles of equal cells between -1 and 1
    normals = polynomial_erfinv(centred) if torch.compiler.is_compiling() else centred.erfinv_()
    return normals.mul_(math.sqrt(2))


class RankedNoise(Noise):
    """Normals in order of importance, for `brownian_bridge`: scrambled Sobol points, and then random ones.

    A point's digits are the exclusive or of its block's and its place's. For the random coordinates both are
    drawn at random. That makes any two points independent, which is all that the variance of a mean depends on.
    """

    def __init__(self, n_drivers: int, grid: Grid, like: Tensor, rng: np.random.Generator) -> None:
        super().__init__(n_drivers, grid, like, rng)
        dimension = min(SOBOL_DIMENSIONS, n_drivers * self.n_steps)
        directions, shift = sobol_directions(dimension, rng, like.device)
        surplus = len(directions) - _BITS
        self.directions = directions >> surplus
        self.places = self._padded(sobol_points(self.directions, 0, _BLOCK) ^ shift >> surplus)
        self.drawn = 0

    def _padded(self, digits: Tensor) -> Tensor:
        """(points, Sobol's dimensions) -> (drivers, steps, points)."""
        shape = (self.n_drivers * self.n_steps - digits.shape[1], len(digits))
        random = torch.from_numpy(self.rng.integers(2**_BITS, size=shape, dtype=np.int32)).to(digits.device)
        return (
            torch.cat([digits.T, random]).view(self.n_steps, self.n_drivers, -1).transpose(0, 1).contiguous()
        )

    def draw(self, n_paths: int) -> Tensor:
        """A block that is drawn in parts has new random digits for each."""
        start = self.drawn
        self.drawn += n_paths
        numbers = start // _BLOCK, math.ceil(self.drawn / _BLOCK)
        blocks = self._padded(sobol_points(self.directions[_BLOCK.bit_length() - 1 :], *numbers))
        first = start % _BLOCK
        if first + n_paths <= _BLOCK:
            return _normals(blocks, self.places[..., first : first + n_paths]).flatten(2).mT
        return _normals(blocks, self.places).flatten(2)[..., first : first + n_paths].mT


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
def _sparse_bridge(grid: Grid, n_drivers: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """(drivers x dates, levels) each: the few normals on which a value depends, and their weights."""
    matrix = bridge_matrix(grid)
    weights, ranks = matrix.topk(int((matrix > 0).sum(1).max()))
    rows = ranks + grid.n_steps * torch.arange(n_drivers)[:, None, None]
    return rows.flatten(0, 1).to(device), weights.repeat(n_drivers, 1).to(device, torch.float32)


def brownian_bridge(normals: Tensor, grid: Grid) -> Tensor:
    """`RankedNoise`'s normals (d, paths, steps) -> independent motions on the dates after today, likewise."""
    rows, weights = _sparse_bridge(grid, len(normals), normals.device)
    table = normals.mT.flatten(0, 1).contiguous()
    # A weighted sum of rows: ten times as quick as the dense product, at 120 dates.
    motion = torch.nn.functional.embedding_bag(rows, table, mode="sum", per_sample_weights=weights)
    return motion.view(len(normals), grid.n_steps, -1).mT
