"""Means over paths, streamed in chunks, with their standard errors."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from pricing_nn import progress
from pricing_nn.kernels import repeated
from pricing_nn.markets import Market
from pricing_nn.simulation.noise import Noise
from pricing_nn.values import Estimate

MAX_PATHS = 2**33

# From rows (m,) and normals (d, paths, steps): values (paths, m, ...). Among replicates their means will do.
Integrand = Callable[[Tensor, Tensor], Tensor]


def power_of_two(n: int) -> int:
    """The largest that is not above n, or 1. Sobol points are balanced only in such numbers."""
    return 1 << max(n, 1).bit_length() - 1


def chunk_paths(noise: Noise, cost: float = 1) -> int:
    """So many that a chunk stays in a processor's cache, or keeps a GPU busy."""
    numbers = 2**18 if noise.like.is_cpu else 2**26
    return max(2, power_of_two(int(numbers / (cost * noise.n_drivers * noise.n_steps))))


def path_cost(market: Market) -> float:
    """A market that steps holds one step at a time in the cache, so its chunks can be larger."""
    return 1 / 16 if market.steps_a_year else 1


def average(
    integrand: Integrand,
    noises: list[Noise],
    tolerance: Tensor,
    first: int,
    most: int,
    cost: float = 1,
    *,
    share: Tensor | float = 0.0,
    unseen: Tensor | float = 0.0,
    rows_at_once: int | None = None,
) -> Estimate:
    """Takes `first` paths, then doubles each row's until its errors meet `tolerance` (n, ...), up to `most`.

    A standard error of `share` of the mean is enough too, and none is taken to be under `unseen` / paths.
    Counts round up to whole pairs, and among replicates to a power of two each. `cost` is how much more
    memory the integrand needs than its normals. By default it gets as many rows as fill a chunk.
    """
    replicated, paired, device = len(noises) > 1, noises[0].paired, noises[0].like.device
    if replicated:
        more = max(2, power_of_two(2 * math.ceil(first / len(noises)) - 1))
    else:
        more = first + first % 2 * paired
    sums = torch.zeros(len(noises), *tolerance.shape, dtype=torch.float64, device=device)
    squares, counts = torch.zeros_like(sums[0]), torch.zeros_like(sums[0])
    rows, done, size = torch.arange(len(tolerance), device=device), 0, chunk_paths(noises[0], cost)
    while True:
        chunks = math.ceil(more / size)  # of each replicate
        for count in repeated(range(len(noises) * chunks)):
            replicate, chunk = divmod(count, chunks)
            paths = min(size, more - chunk * size)
            normals = noises[replicate].draw(paths)
            for block in rows.split(rows_at_once or size // paths):
                values = integrand(block, normals).double()
                if paired:
                    values = (values[: paths // 2] + values[paths // 2 :]) / 2
                sums[replicate].index_add_(0, block, values.mean(0), alpha=paths)
                squares.index_add_(0, block, values.square().mean(0), alpha=paths)
                progress.tick()
        done = more = done + more
        counts[rows] = done
        means = sums / counts
        if replicated:
            stderr = means.std(0) / len(noises) ** 0.5
        else:
            stderr = ((squares / counts - means[0].square()).relu() / (counts / (1 + paired) - 1)).sqrt()
        mean, stderr = means.mean(0), stderr.maximum(unseen / (counts * len(noises)))
        estimate = Estimate(mean, stderr, len(noises) - 1 if replicated else None, done * len(noises))
        if 2 * done * len(noises) > most:
            return estimate
        too_noisy = (stderr > tolerance) & (stderr > share * mean.abs())
        rows = rows[too_noisy.reshape(len(tolerance), -1).any(1)[rows]]
        if not len(rows):
            return estimate


def joined(parts: Sequence[Estimate]) -> Estimate:
    """The estimates of successive rows, as one."""
    value, stderr = torch.cat([part.value for part in parts]), torch.cat([part.stderr for part in parts])
    return Estimate(value, stderr, parts[0].dof, max(part.n_paths or 0 for part in parts))
