"""The lattices that a trade is solved on, from coarse to fine."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor

from pricing_nn.contracts import American
from pricing_nn.engines.early_exercise.mesh import Mesh
from pricing_nn.engines.early_exercise.schedule import american_dates, grading
from pricing_nn.engines.early_exercise.structure import unbounded_in
from pricing_nn.problem import Trades

MOST_ASSETS = 4
# Each level is about sqrt(2) times the last. An American's is its number of dates, and a Bermudan's is the
# number of nodes in four standard deviations.
_LEVELS = (6, 8, 12, 17, 24, 34, 48, 68, 96, 136, 192, 272, 384, 544, 768, 1088, 1536)

# By the number of assets:
_FIRST_AMERICAN = {1: 24, 2: 17, 3: 12, 4: 8}
_FIRST_BERMUDAN = {1: 48, 2: 24, 3: 12, 4: 8}
_REACH = {1: 6.5, 2: 5.5, 3: 5.0, 4: 4.8}  # standard deviations on each side
_SPACING = {1: 0.45, 2: 1.0, 3: 1.25, 4: 1.35}  # of an American's nodes, in standard deviations of a step
_FINER_AT_MATURITY = {1: 8.0, 2: 2.0, 3: 1.3, 4: 1.0}  # where the payoff's own kinks are

_MOST_NODES = 2**23  # on one date: each array of values then takes 64 MB
_WORST_CONDITION = 300.0  # of the covariance, up to which gamma is read off the lattice


def _is_degenerate(trades: Trades) -> Tensor:
    variances = torch.linalg.eigvalsh(trades.gbm.covariance()) * trades.maturity[:, None]
    flat = variances[:, 0] < (variances[:, -1] / _WORST_CONDITION).clamp(min=1e-9)
    return flat | (trades.spot.amin(1) < 1e-3 * trades.level())


@dataclass(frozen=True)
class Layout:
    """What the lattices of trades must have in common for them to be solved together."""

    n_assets: int
    dates: tuple[float, ...] | None  # a Bermudan's, as shares of the maturity; None for an American
    tilt: float  # values grow like exp(tilt |w|), so their mean comes from that much further out
    grading: float
    degenerate: bool  # some spot hardly moves across the lattice by itself, so its gamma does not show there

    @classmethod
    def groups(cls, trades: Trades) -> Iterator[tuple["Layout", Tensor]]:
        """Each layout with its rows. A row's does not depend on the other rows."""
        american = isinstance(trades.contract.exercise, American)
        dates = None if american else trades.grid().fractions[1:]
        width = (trades.gbm.vol * unbounded_in(trades)).amax(1) * trades.maturity.sqrt()
        gradings = grading(trades) if american else torch.zeros_like(width)
        columns = torch.stack([(2 * width).round() / 2, gradings, _is_degenerate(trades)], 1)
        keys, group = columns.unique(dim=0, return_inverse=True)
        for number, (tilt, crowding, degenerate) in enumerate(keys.tolist()):
            rows = (group == number).nonzero()[:, 0]
            yield cls(trades.n_assets, dates, tilt, crowding, bool(degenerate)), rows

    @property
    def least_levels(self) -> int:
        """Three values, each of which an American extrapolates from levels two apart."""
        return 5 if self.dates is None else 3

    def times(self, level: int) -> list[float]:
        return american_dates(level, self.grading) if self.dates is None else list(self.dates)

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
        return sum(size**self.n_assets + before * size / 8 + 2e4 for before, size in pairwise([1, *sizes]))

    def levels(self, budget: float) -> list[int]:
        """The fewest that give an error, and then each finer one whose work is within the budget."""
        first = (_FIRST_AMERICAN if self.dates is None else _FIRST_BERMUDAN)[self.n_assets]
        levels: list[int] = []
        for level in _LEVELS[_LEVELS.index(first) :]:
            if len(levels) >= self.least_levels and self.work(level) > budget:
                break
            levels.append(level)
        return levels
