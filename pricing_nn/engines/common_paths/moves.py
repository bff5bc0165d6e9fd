"""The steps of correlated Brownian motions, and their extremes over the monitoring dates inside each.

Arrays are (d, paths), in float32.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import numpy as np
import torch
from torch import Tensor

from pricing_nn.engines.common_paths.layout import Layout
from pricing_nn.engines.common_paths.noise import BANK, Draw

_N_ENDS = 64  # for which a bridge's extremes are found,
_REACH = 4.0  # within so many standard deviations of 0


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

    So the paths may share a small bank of bridges, whose extremes are found for a few ends alone.
    """
    lengths = end.new_tensor(np.diff(shares, prepend=0, append=1))
    motions = (lengths.sqrt()[:, None, None] * normals).cumsum(0)
    bridges = (motions[:-1] - end.new_tensor(shares)[:, None, None] * motions[-1]).flatten(1)
    ends = torch.linspace(-_REACH, _REACH, _N_ENDS, dtype=end.dtype, device=end.device)[:, None]

    # Each path's place in a table (ends, d x bank): the nearest end, and its own bridge.
    rows = end.clamp(-_REACH, _REACH).mul_((_N_ENDS - 1) / (2 * _REACH)).add_(_N_ENDS / 2).floor_()
    columns = torch.arange(bridges.shape[1], dtype=end.dtype, device=end.device).view(-1, 1, BANK)
    places = torch.add(columns, rows.unflatten(1, (-1, BANK)), alpha=bridges.shape[1]).long().flatten()

    def extreme(pick: Callable[[Tensor, Tensor], Tensor]) -> Extreme:
        """Its time is also the slope of its level in the end, which takes it from the table's end to the path's."""
        levels = (torch.add(bridge, ends, alpha=share) for share, bridge in zip(shares.tolist(), bridges))
        table = Extreme.of(reduce(pick, levels), ends)
        parts = (table.level - table.time * ends, table.time)
        intercept, time = (part.flatten().index_select(0, places).view(end.shape) for part in parts)
        return Extreme(intercept.addcmul_(time, end), time)

    return Move(end, extreme(torch.minimum), extreme(torch.maximum) if needs_highs else None)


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
