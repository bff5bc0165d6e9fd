"""Running means of several variants of one trade, on common paths."""

import math
from collections.abc import Sequence
from itertools import groupby

import torch
from torch import Tensor

from pricing_nn import progress
from pricing_nn.engines.common_paths.layout import Layout
from pricing_nn.engines.common_paths.moves import joined_in_pairs, moves_of
from pricing_nn.engines.common_paths.noise import BLOCK, REPLICATES, Source
from pricing_nn.engines.common_paths.walk import Walk, walks_of
from pricing_nn.kernels import repeated
from pricing_nn.problem import Trades
from pricing_nn.simulation.averaging import power_of_two
from pricing_nn.values import Estimate, sigmas

SIGMAS = sigmas(REPLICATES - 1)
PATHS_A_BLOCK = BLOCK * REPLICATES
_STEP_NUMBERS = 2**17  # in one step of a chunk, which then stays in the cache
_CHUNK_NUMBERS = 2**23  # in all its steps

Variants = Sequence[tuple[Trades, Layout]]  # batches, each with its layout


class Tally:
    """The prices of the variants' rows, in order. The first one's layout shapes the noise.

    With `gaps`, the steps are halved, and what that adds is kept too. With `relative`, the first row is taken off each.
    """

    def __init__(self, variants: Variants, seed: int, key: int, gaps: bool = False, relative: bool = False):
        self.walks = [walk for trades, layout in variants for walk in walks_of(trades, layout)]
        self.coarse: list[Walk] = []
        if gaps:
            self.coarse = self.walks
            self.walks = [walk for trades, layout in variants for walk in walks_of(trades, layout.halved())]
        first = self.walks[0]
        spot = first.trade.spot
        self.relative = relative
        self.source = Source(first.layout, spot.shape[1], seed, key, spot.device)
        self.sums = spot.new_zeros(len(self.walks), 2, REPLICATES)
        self.counts = spot.new_zeros(len(self.walks))
        self.steps_a_path = spot.shape[1] * first.layout.n_steps
        paths = min(_STEP_NUMBERS // spot.shape[1], _CHUNK_NUMBERS // self.steps_a_path)
        self.blocks_a_chunk = power_of_two(paths // PATHS_A_BLOCK)

    @property
    def n_paths(self) -> int:
        """The most that any row has had."""
        return self.source.drawn * PATHS_A_BLOCK

    def extend(self, n_paths: float, rows: Sequence[int] | None = None) -> None:
        """Takes the rows, or all of them, on to about `n_paths`. A row that is once left out stays out."""
        chosen = range(len(self.walks)) if rows is None else {*rows, *([0] if self.relative else [])}
        order = sorted(chosen, key=lambda row: self.walks[row].noise_key)
        layouts = list({self.walks[row].layout for row in order})
        # Sobol's points are even in runs that start at a multiple of their length, a power of two.
        wanted = max(1, math.ceil(n_paths / PATHS_A_BLOCK))
        size = min(self.blocks_a_chunk, power_of_two(self.source.drawn or wanted))
        for _ in repeated(range(math.ceil((wanted - self.source.drawn) / size))):
            draw = self.source.draw(size, layouts)
            means = torch.zeros_like(self.sums)
            for _, group in groupby(order, lambda row: self.walks[row].noise_key):
                alike = list(group)
                leader = self.walks[alike[0]]
                moves = moves_of(draw, leader.layout, leader.factors)
                joined = joined_in_pairs(moves) if self.coarse else []
                for row in alike:
                    means[row, 0] = self.walks[row].means(moves)
                    if self.coarse:
                        means[row, 1] = means[row, 0] - self.coarse[row].means(joined)
                    progress.tick()
            self.sums[order] += size * (means[order] - self.relative * means[0])
            self.counts[order] += size

    def paths_by_row(self) -> Tensor:
        return self.counts * PATHS_A_BLOCK

    def means(self) -> Tensor:
        """(rows, replicates), with 0 for a row that has had no paths."""
        return self.sums[:, 0] / self.counts[:, None].clamp(min=1)

    def gaps(self) -> Tensor:
        """Likewise, or 0 if they were not asked for."""
        return self.sums[:, 1] / self.counts[:, None].clamp(min=1)


def estimate_of(means: Tensor) -> Estimate:
    """From means (..., replicates)."""
    return Estimate(means.mean(-1), means.std(-1) / math.sqrt(REPLICATES), REPLICATES - 1)
