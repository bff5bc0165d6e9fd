"""The chance that a Brownian bridge is clear of a barrier on every monitoring date inside a step.

It is the density of a motion that is killed on those dates over that of a free one, and the first is a product of
Gaussian kernels, by quadrature. Distances count in the step's standard deviations.
"""

import math
from functools import lru_cache
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from pricing_nn.contracts.dates import SAME_TIME
from pricing_nn.normal import pdf

_CELLS = 256  # of a table, along the distance at each end
_CELL = 1 / 64
_REACH = 6.5  # of the quadrature: no bridge between two distances of a table goes further
_SPACING = 0.75  # of its nodes, in the standard deviations of the shortest gap: the error is 5e-8 a date
_CROWDING = 0.8  # in nodes: the scale over which they close up towards the barrier
_CROWDED = 10
_SURE = 7.0  # past this product of the two distances, the chance of a hit is under 1e-6
_MOST_GAPS = 128  # a step is at most so many times as long as its shortest gap


def bridged(times: list[float], stops: list[float], monitored: np.ndarray) -> list[float]:
    """Ends of steps, such that one with `monitored` dates inside it also starts and ends on one.

    Those of `times` that are no `stops` may move, to a date that is near.
    """
    if not len(monitored):
        return times
    same = SAME_TIME * (times[-1] - times[0])
    ends = list(times)
    for place, time in enumerate(times):
        nearest = monitored[abs(monitored - time).argmin()].item()
        if time not in stops and abs(nearest - time) < 0.49 * np.diff(times[place - 1 : place + 2]).min():
            ends[place] = nearest

    def cuts(start: float, end: float) -> list[float]:
        inner = monitored[(monitored > start + same) & (monitored < end - same)].tolist()
        if not inner:
            return []
        if abs(monitored - start).min() > same:
            cut = inner[0]
        elif abs(monitored - end).min() > same:
            cut = inner[-1]
        elif end - start > _MOST_GAPS * np.diff([start, *inner, end]).min():
            cut = inner[len(inner) // 2]
        else:
            return []
        return [*cuts(start, cut), cut, *cuts(cut, end)]

    return sorted([*ends, *(cut for start, end in pairwise(ends) for cut in cuts(start, end))])


@lru_cache(256)
@torch.inference_mode(False)
def _table(gaps: tuple[float, ...], device: torch.device) -> Tensor:
    """(start x end,), for dates that leave these `gaps` in a step of 1. The first column is for an end that is hit."""
    spacing = _SPACING * math.sqrt(min(gaps))
    numbers = torch.arange(-_CROWDED, _REACH / spacing, dtype=torch.float64) / _CROWDING
    nodes = spacing * _CROWDING * torch.logaddexp(numbers, 0 * numbers)
    weights = spacing * numbers.sigmoid()
    starts = _CELL * torch.arange(_CELLS, dtype=torch.float64)
    ends = starts - _CELL / 2

    def kernel(first: Tensor, second: Tensor, gap: float) -> Tensor:
        width = math.sqrt(gap)
        return pdf(((first[:, None] - second) / width).clamp(-12, 12)) / width

    kernels = {gap: kernel(nodes, nodes, gap) * weights for gap in set(gaps[1:-1])}
    between = weights.diag()
    for gap in gaps[1:-1]:
        between = between @ kernels[gap]
    killed = kernel(starts, nodes, gaps[0]) @ between @ kernel(nodes, ends, gaps[-1])
    chances = (killed / kernel(starts, ends, sum(gaps))).clamp(max=1)
    chances = torch.where(starts[:, None] * ends > _SURE, 1.0, chances) * (ends > 0)
    return chances.flatten().to(device, torch.float32)


def stays_clear(shares: np.ndarray, start: Tensor, end: Tensor, dither: Tensor) -> Tensor:
    """(n, paths), from the distances at a step's `start` and `end`, which it overwrites. `shares` place its dates.

    The starts may hardly vary, so they are rounded at random, by a uniform `dither` (paths,). In the mean that
    interpolates.
    """
    table = _table(tuple(np.diff(shares, prepend=0).round(8).tolist()), start.device)
    row = torch.add(dither, start, alpha=1 / _CELL, out=start).clamp_(0, _CELLS - 1).floor_()
    column = end.mul_(1 / _CELL).ceil_().clamp_(0, _CELLS - 1)
    return table.index_select(0, column.add_(row, alpha=_CELLS).int().flatten()).view(row.shape)
