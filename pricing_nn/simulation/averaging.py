"""Means over paths, streamed in chunks, with their standard errors."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from pricing_nn import progress
from pricing_nn.simulation.noise import Noise
from pricing_nn.state import Estimate

MAX_PATHS = 2**33

# From rows (m,) and normals (d, paths, steps): values (paths, m). Under Sobol their means (1, m) will do.
Integrand = Callable[[Tensor, Tensor], Tensor]


def power_of_two(n: int) -> int:
    """The largest that is not above n, or 1. Sobol points are balanced only in such numbers."""
    return 1 << max(n, 1).bit_length() - 1


def chunk_paths(noise: Noise, cost: float = 1) -> int:
    """So many that a chunk stays in a processor's cache, or keeps a GPU busy."""
    numbers = 2**18 if noise.like.is_cpu else 2**26
    return max(2, power_of_two(int(numbers / (cost * noise.n_assets * noise.n_steps))))


def average(
    integrand: Integrand, noises: list[Noise], tolerance: Tensor, first: int, most: int, cost: float = 1
) -> Estimate:
    """Takes `first` paths, then doubles each row's until its error meets `tolerance` (n,), up to `most`.

    Counts round up to whole pairs, and under Sobol to a power of two a scramble. `cost` is how much more
    memory the integrand needs than its normals.
    """
    quasi, paired, device = len(noises) > 1, noises[0].paired, noises[0].like.device
    more = power_of_two(2 * math.ceil(first / len(noises)) - 1) if quasi else first + first % 2 * paired
    sums = torch.zeros(len(noises), len(tolerance), dtype=torch.float64, device=device)
    squares, counts = torch.zeros_like(sums[0]), torch.zeros_like(sums[0])
    rows, done, size = torch.arange(len(tolerance), device=device), 0, chunk_paths(noises[0], cost)
    while True:
        for total, noise in zip(sums, noises):
            for start in range(0, more, size):
                paths = min(size, more - start)
                normals = noise.draw(paths)
                progress.tick()
                for block in rows.split(size // paths):
                    values = integrand(block, normals).double()
                    if paired:
                        values = (values[: paths // 2] + values[paths // 2 :]) / 2
                    total.index_add_(0, block, values.mean(0), alpha=paths)
                    squares.index_add_(0, block, values.square().mean(0), alpha=paths)
        done = more = done + more
        counts[rows] = done
        means = sums / counts
        if quasi:
            stderr = means.std(0) / len(noises) ** 0.5
        else:
            stderr = ((squares / counts - means[0].square()).relu() / (counts / (1 + paired) - 1)).sqrt()
        if 2 * done * len(noises) > most or not len(rows := rows[stderr[rows] > tolerance[rows]]):
            return Estimate(means.mean(0), stderr, len(noises) - 1 if quasi else None, done * len(noises))


def joined(parts: Sequence[Estimate]) -> Estimate:
    """The estimates of successive rows, as one."""
    value, stderr = torch.cat([part.value for part in parts]), torch.cat([part.stderr for part in parts])
    return Estimate(value, stderr, parts[0].dof, max(part.n_paths or 0 for part in parts))
