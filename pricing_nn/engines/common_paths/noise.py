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
_BANK = 8 * REPLICATES  # the bridges that a chunk's paths share between the ends of a step


@lru_cache(4)
@torch.inference_mode(False)
def _directions(seed: int, device: torch.device) -> Tensor:
    """(bits, dimensions x replicates). Scrambling is slow, so the streams of a seed differ in their shifts alone."""
    each = [
        sobol_directions(SOBOL_DIMENSIONS, stream(seed, "scramble", k), device)[0] for k in range(REPLICATES)
    ]
    directions = torch.stack(each, 2).flatten(1)
    return directions >> (len(directions) - BITS)


@dataclass(frozen=True)
class Draw:
    """Independent normals. The last of each belong to the maturity, so an older trade finds the same ones there."""

    steps: list[Tensor]  # one for each step
    bank: Tensor  # (dates and steps, d, bank)


class Source:
    """Scrambled Sobol points through a Brownian bridge. Sources of different `key` are independent."""

    def __init__(self, layout: Layout, n_assets: int, seed: int, key: int, device: torch.device) -> None:
        self.layout = layout
        self.n_assets = n_assets
        self.device = device
        self.rng = stream(seed, "common paths", key, layout.n_steps)
        self.generator = torch.Generator(device).manual_seed(int(self.rng.integers(2**32)))
        self.dimensions = min(SOBOL_DIMENSIONS, n_assets * layout.n_steps)
        self.directions = _directions(seed, device)[:, : self.dimensions * REPLICATES]
        self.places = sobol_points(self.directions, 0, BLOCK) ^ self._random(self.dimensions * REPLICATES)
        self.drawn = 0  # blocks

    def _random(self, *shape: int) -> Tensor:
        return torch.from_numpy(self.rng.integers(2**BITS, size=shape, dtype=np.int32)).to(self.device)

    def _padded(self, digits: Tensor) -> Tensor:
        """(points, Sobol's dimensions x replicates) -> (steps, d, points, replicates), as `RankedNoise` pads."""
        sobol = digits.unflatten(1, (-1, REPLICATES)).transpose(0, 1)
        random = self._random(self.layout.n_steps * self.n_assets - self.dimensions, len(digits), REPLICATES)
        return torch.cat([sobol, random]).unflatten(0, (-1, self.n_assets))

    def draw(self, n_blocks: int, layouts: list[Layout]) -> Draw:
        """The next blocks, with enough normals for any of `layouts`."""
        high_bits = self.directions[BLOCK.bit_length() - 1 :]
        blocks = self._padded(sobol_points(high_bits, self.drawn, self.drawn + n_blocks))
        self.drawn += n_blocks
        pairs = zip(blocks[:, :, :, None], self._padded(self.places)[:, :, None])
        ranked = (normals_of_words(block ^ places).flatten(1) for block, places in pairs)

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
        steps = [self._normals(*moves[0].shape) for _ in range(surplus)] + [moves[k] for k in sorted(moves)]
        rows = max((len(layout.monitored) + layout.n_steps) * layout.is_dense for layout in layouts)
        return Draw(steps, self._normals(rows, self.n_assets, _BANK))

    def _normals(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.generator, dtype=torch.float32, device=self.device)


@dataclass(frozen=True)
class Extreme:
    """The lowest or the highest point of a step's Brownian motion, over its monitoring dates."""

    level: Tensor
    time: Tensor  # as a share of the step

    @classmethod
    def of(cls, level: Tensor, end: Tensor) -> "Extreme":
        """The time is the mean, given the level and the end: the first passages' times are as their distances."""
        way_there = level.abs()
        way_back = (end - level).abs_()
        return cls(level, way_there / way_back.add_(way_there).add_(1e-20))


@dataclass(frozen=True)
class Move:
    """One step of correlated Brownian motions, in its own standard deviations. None is for what is not watched."""

    end: Tensor
    low: Extreme | None = None
    high: Extreme | None = None


def moves_of(draw: Draw, layout: Layout, factors: Tensor) -> list[Move]:
    """`factors` (steps, d, d) correlate each step's normals."""
    moves = []
    row = len(draw.bank)
    for step in reversed(range(layout.n_steps)):
        end = _correlated(factors[step], draw.steps[step - layout.n_steps])
        shares = layout.shares[step]
        if layout.is_filled(step):
            normals = _correlated(factors[step], draw.bank[row - len(shares) - 1 : row])
            row -= len(normals)
            moves.append(_filled(end, shares, normals, layout.needs_highs))
        elif len(shares):
            at_end = Extreme(end, end.new_ones(()))
            moves.append(Move(end, at_end, at_end if layout.needs_highs else None))
        else:
            moves.append(Move(end))
    return moves[::-1]


def _correlated(factor: Tensor, normals: Tensor) -> Tensor:
    return normals if len(factor) == 1 else factor @ normals


def _filled(end: Tensor, shares: np.ndarray, normals: Tensor, needs_highs: bool) -> Move:
    """At a share s of the step the motion is s x its end, plus a bridge that is independent of every end.

    So the paths may share a small bank of bridges, and a date costs them one product and one comparison.
    """
    lengths = end.new_tensor(np.diff(shares, prepend=0, append=1))
    motions = (lengths.sqrt()[:, None, None] * normals).cumsum(0)
    times = end.new_tensor(shares)[:, None, None]
    bridges = motions[:-1] - times * motions[-1]
    ends = end.unflatten(1, (-1, _BANK))
    low = torch.full_like(ends, torch.inf)
    high = -low if needs_highs else None
    level = torch.empty_like(ends)
    for share, bridge in zip(shares.tolist(), bridges[:, :, None]):
        torch.add(bridge, ends, alpha=share, out=level)
        torch.minimum(low, level, out=low)
        if high is not None:
            torch.maximum(high, level, out=high)
    return Move(
        end, Extreme.of(low.flatten(1), end), None if high is None else Extreme.of(high.flatten(1), end)
    )


def joined_in_pairs(moves: list[Move]) -> list[Move]:
    """The same motion on steps of twice the length."""
    return [_joined(first, second) for first, second in zip(moves[::2], moves[1::2])]


def _joined(first: Move, second: Move) -> Move:
    scale = math.sqrt(0.5)
    end = (first.end + second.end).mul_(scale)
    extremes: list[Extreme | None] = []
    for early, late, pick in (
        (first.low, second.low, torch.minimum),
        (first.high, second.high, torch.maximum),
    ):
        levels = ([early.level] if early else []) + ([first.end + late.level] if late else [])
        extremes.append(Extreme.of(scale * pick(levels[0], levels[-1]), end) if levels else None)
    return Move(end, *extremes)
