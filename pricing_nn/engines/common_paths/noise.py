"""The noise of a chunk of paths, which holds nothing of the market but its correlations.

Arrays are (d, paths), in float32. Successive paths belong to successive replicates, whose spread gives the errors.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from pricing_nn.engines.common_paths.layout import Layout
from pricing_nn.problem import stream
from pricing_nn.simulation.bridge import SOBOL_DIMENSIONS
from pricing_nn.simulation.inversion import BITS, normals_of_words
from pricing_nn.simulation.noise import sobol_directions, sobol_points

REPLICATES = 32
BLOCK = 32  # points of each replicate: paths come in whole blocks
BANK = 4 * REPLICATES  # the bridges that a chunk's paths share between the ends of a step
_EXACT_RANKS = (
    4  # of the bridge: these first normals, and those of a layout with no bias, keep their far tails
)
_CELL_BITS = 13  # the others are read from a table with so many bits


@lru_cache(8)
@torch.inference_mode(False)
def _directions(seed: int, device: torch.device, replicates: int) -> Tensor:
    """(bits, dimensions x replicates). Scrambling is slow, so the streams of a seed differ in their shifts alone."""
    each = [
        sobol_directions(SOBOL_DIMENSIONS, stream(seed, "scramble", k), device)[0] for k in range(replicates)
    ]
    directions = torch.stack(each, 2).flatten(1)
    return directions >> (len(directions) - BITS)


def _cell_normals(device: torch.device) -> Tensor:
    """A normal's mean in each of some equally likely cells, scaled to a variance of 1. The kurtosis is 2.999."""
    edges = torch.special.ndtri(torch.linspace(0, 1, 2**_CELL_BITS + 1, dtype=torch.float64, device=device))
    means = -(-edges.square() / 2).exp().diff()
    return (means / means.square().mean().sqrt()).float()


@dataclass(frozen=True)
class Draw:
    """Independent normals. The last of each belong to the maturity, so an older trade finds the same ones there."""

    steps: list[Tensor]  # one for each step
    bank: Tensor  # (dates and steps, d, bank)


class Source:
    """Scrambled Sobol points through a Brownian bridge. Sources of different `key` are independent."""

    def __init__(
        self,
        layout: Layout,
        n_assets: int,
        seed: int,
        key: int,
        device: torch.device,
        replicates: int = REPLICATES,
    ) -> None:
        self.layout = layout
        self.n_assets = n_assets
        self.device = device
        self.replicates = replicates
        self.rng = stream(seed, "common paths", key, layout.n_steps)
        self.generator = torch.Generator(device).manual_seed(int(self.rng.integers(2**32)))
        self.dimensions = min(SOBOL_DIMENSIONS, n_assets * layout.n_steps)
        self.directions = _directions(seed, device, replicates)[:, : self.dimensions * self.replicates]
        self.places = sobol_points(self.directions, 0, BLOCK) ^ self._random(
            self.dimensions * self.replicates
        )
        self.cells = _cell_normals(device)
        self.drawn = 0  # blocks

    def _random(self, *shape: int) -> Tensor:
        return torch.from_numpy(self.rng.integers(2**BITS, size=shape, dtype=np.int32)).to(self.device)

    def _padded(self, digits: Tensor) -> Tensor:
        """(points, Sobol's dimensions x replicates) -> (steps, d, points, replicates), as `RankedNoise` pads."""
        sobol = digits.unflatten(1, (-1, self.replicates)).transpose(0, 1)
        random = self._random(
            self.layout.n_steps * self.n_assets - self.dimensions, len(digits), self.replicates
        )
        return torch.cat([sobol, random]).unflatten(0, (-1, self.n_assets))

    def draw(self, n_blocks: int, layouts: list[Layout]) -> Draw:
        """The next blocks, with enough normals for any of `layouts`."""
        high_bits = self.directions[BLOCK.bit_length() - 1 :]
        blocks = self._padded(sobol_points(high_bits, self.drawn, self.drawn + n_blocks))
        self.drawn += n_blocks
        pairs = zip(blocks[:, :, :, None], self._padded(self.places)[:, :, None])
        ranked = (self._inverted(rank, *pair).flatten(1) for rank, pair in enumerate(pairs))

        # Each span's move, in its own standard deviations, is rotated with a new normal into those of its parts.
        times = self.layout.fractions
        moves = {0: next(ranked)}
        for (left, middle, right), normal in zip(self.layout.splits, ranked):
            share = (times[middle] - times[left]) / (times[right] - times[left])
            cosine = math.sqrt(share)
            sine = math.sqrt(1 - share)
            moves[middle] = (sine * moves[left]).sub_(normal, alpha=cosine)
            moves[left].mul_(cosine).add_(normal, alpha=sine)

        surplus = max(layout.n_steps for layout in layouts) - len(moves)
        steps = [self.normals(*moves[0].shape) for _ in range(surplus)] + [moves[k] for k in sorted(moves)]
        rows = max((len(layout.monitored) + layout.n_steps) * layout.is_dense for layout in layouts)
        return Draw(steps, self.normals(rows, self.n_assets, BANK))

    def _inverted(self, rank: int, blocks: Tensor, places: Tensor) -> Tensor:
        """Normals from the exclusive or of the digits. A table is four times as quick as the inverse itself."""
        if rank < _EXACT_RANKS or self.layout.is_exact:
            return normals_of_words(blocks ^ places)
        cells = (blocks >> (BITS - _CELL_BITS)).long() ^ (places >> (BITS - _CELL_BITS)).long()
        return self.cells.index_select(0, cells.flatten()).view(cells.shape)

    def normals(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.generator, dtype=torch.float32, device=self.device)
