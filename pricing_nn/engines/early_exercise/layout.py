"""The lattices that a trade is solved on, from coarse to fine."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor

from pricing_nn.contracts import American, Linear
from pricing_nn.engines.early_exercise.mesh import Mesh
from pricing_nn.engines.early_exercise.structure import kink_vol, unbounded_in
from pricing_nn.problem import Trades

MOST_ASSETS = 4
# Each level is about sqrt(2) times the last. An American's is its number of dates, and a Bermudan's is the
# number of nodes in four standard deviations.
_LEVELS = (6, 8, 12, 17, 24, 34, 48, 68, 96, 136, 192, 272, 384, 544, 768, 1088, 1536)

# By the number of assets:
_FIRST_AMERICAN = {1: 24, 2: 17, 3: 12, 4: 8}
_FIRST_BERMUDAN = {1: 48, 2: 24, 3: 12, 4: 8}
_REACH = {1: 6.5, 2: 5.5, 3: 5.0, 4: 4.8}  # standard deviations on each side
_SPACING = {1: 0.6, 2: 1.0, 3: 1.25, 4: 1.35}  # of an American's nodes, in standard deviations of a step
_FINER_AT_MATURITY = {1: 8.0, 2: 2.0, 3: 1.3, 4: 1.0}  # where the payoff's own kinks are

_MOST_NODES = 2**23  # on one date: each array of values then takes 64 MB


def _grading(trades: Trades) -> Tensor:
    """(n,): how much to crowd the dates near today, where a drift that swamps the noise decides the rule."""
    shape = trades.payoff.shape()
    speeds = trades.market.growth() / kink_vol(trades) * trades.maturity.sqrt()[:, None]
    if isinstance(shape, Linear):
        speed = (speeds * trades.rows(shape.weights, trades.n_assets).sign()).sum(1).abs()
    else:
        speed = speeds.abs().amax(1)
    return torch.where(speed > 2, speed.log().ceil() + 1, 0).clamp(max=8)


@dataclass(frozen=True)
class Layout:
    """What the lattices of trades must have in common for them to be solved together."""

    n_assets: int
    dates: tuple[float, ...] | None  # a Bermudan's, as shares of the maturity; None for an American
    tilt: float  # values grow like exp(tilt |w|), so their mean comes from that much further out
    grading: float

    @classmethod
    def groups(cls, trades: Trades) -> Iterator[tuple["Layout", Tensor]]:
        """Each layout with its rows. A row's does not depend on the other rows."""
        american = isinstance(trades.contract.exercise, American)
        dates = None if american else trades.grid().fractions[1:]
        width = (trades.market.vol * unbounded_in(trades)).amax(1) * trades.maturity.sqrt()
        grading = _grading(trades) if american else torch.zeros_like(width)
        keys, group = torch.stack([(2 * width).round() / 2, grading], 1).unique(dim=0, return_inverse=True)
        for number, key in enumerate(keys.tolist()):
            yield cls(trades.n_assets, dates, *key), (group == number).nonzero()[:, 0]

    @property
    def least_levels(self) -> int:
        """Three values, each of which an American extrapolates from levels two apart."""
        return 5 if self.dates is None else 3

    def times(self, level: int) -> list[float]:
        """An American's are even in the root of time, or denser still near today."""
        if self.dates is not None:
            return list(self.dates)
        if not self.grading:
            return [(k / level) ** 2 for k in range(1, level + 1)]
        roots = (math.sinh(self.grading * k / level) / math.sinh(self.grading) for k in range(1, level + 1))
        return [root**2 for root in roots]

    def meshes(self, level: int) -> list[Mesh]:
        d, times = self.n_assets, self.times(level)
        if self.dates is None:
            spacings = [_SPACING[d] * math.sqrt(later - time) for time, later in pairwise([0.0, *times])]
            spacings[0] /= 2  # today's gamma comes from this mesh
        else:
            spacings = [4 * math.sqrt(time) / level for time in times]
        spacings[-1] /= _FINER_AT_MATURITY[d]
        return [
            Mesh.covering(time, spacing, _REACH[d] + self.tilt * math.sqrt(time), level + number)
            for number, (time, spacing) in enumerate(zip(times, spacings))
        ]

    def work(self, level: int) -> float:
        """About the nodes that one trade's sweep visits, with its matrices and calls counted as nodes."""
        sizes = [mesh.size for mesh in self.meshes(level)]
        if max(sizes) ** self.n_assets > _MOST_NODES or math.prod(sizes[-2:]) > 8 * _MOST_NODES:
            return math.inf
        return sum(size**self.n_assets + before * size / 8 + 1e4 for before, size in pairwise([1, *sizes]))

    def levels(self, budget: float) -> list[int]:
        """The fewest that give an error, and then each finer one whose work is within the budget."""
        first = (_FIRST_AMERICAN if self.dates is None else _FIRST_BERMUDAN)[self.n_assets]
        levels: list[int] = []
        for level in _LEVELS[_LEVELS.index(first) :]:
            if len(levels) >= self.least_levels and self.work(level) > budget:
                break
            levels.append(level)
        return levels
