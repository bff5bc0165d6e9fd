"""Averages over independent scrambles of the Sobol sequence, whose spread gives an honest error."""

from collections.abc import Callable

import torch
from torch import Tensor

from pricing_nn.engines.engine import Effort
from pricing_nn.problem import stream
from pricing_nn.simulation.noise import SobolNormals
from pricing_nn.state import Estimate

SCRAMBLES = 16
_WORKING_SET = 2**18  # numbers in one block: small enough for the processor's cache

# From rows (m,) and normals (paths, dimension): values (paths, m), or their means (1, m).
Integrand = Callable[[Tensor, Tensor], Tensor]


def integrate(integrand: Integrand, dimension: int, unit: Tensor, effort: Effort, first: int) -> Estimate:
    """Doubles each row's points, from `first` a scramble, until it meets the tolerance.

    `unit` (n,) is each row's basis point.
    """
    sources = [SobolNormals(dimension, stream(effort.seed, "scramble", k)) for k in range(SCRAMBLES)]
    sums, counts = unit.new_zeros(SCRAMBLES, len(unit)), torch.zeros_like(unit)
    rows, done = torch.arange(len(unit), device=unit.device), 0
    while len(rows):
        more = done or first
        paths = min(more, _power_of_two(_WORKING_SET // dimension))
        for scramble, source in enumerate(sources):
            for _ in range(more // paths):
                normals = source.draw(paths).to(unit.device)
                for block in rows.split(max(1, _WORKING_SET // (paths * dimension))):
                    sums[scramble, block] += integrand(block, normals).mean(0) * paths
        done += more
        counts[rows] = done
        stderr = (sums / counts).std(0) / SCRAMBLES**0.5
        if 2 * done * SCRAMBLES > effort.max_paths:
            break
        rows = rows[stderr[rows] > effort.tolerance * unit[rows]]
    return Estimate(sums.mean(0) / counts, stderr, SCRAMBLES - 1)


def _power_of_two(n: int) -> int:
    """The largest that is not above n, or 1. Sobol points are balanced only in such numbers."""
    return 1 << max(n, 1).bit_length() - 1


def shared_normals(dimension: int, most: int, effort: Effort, device: torch.device) -> Tensor:
    """One set of points, for Greeks whose every bump must see the same."""
    source = SobolNormals(dimension, stream(effort.seed, "greeks"))
    return source.draw(_power_of_two(min(most, effort.max_paths))).to(device)
