"""What least squares needs of a market's paths: three exercise rules, and the means that they give."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pricing_nn.engines.early_exercise.pathwise import check_slopes
from pricing_nn.engines.early_exercise.schedule import Schedule
from pricing_nn.engines.early_exercise.structure import kink_vol
from pricing_nn.engines.early_exercise.today import boundary_doubts
from pricing_nn.engines.early_exercise.walk import Rule
from pricing_nn.engines.engine import Effort
from pricing_nn.problem import Trades
from pricing_nn.simulation import power_of_two

MOST_DATES = 64
GROUPS = 32  # of paths, whose spread gives the statistical error


def path_counts(trade: Trades, n_dates: int, effort: Effort) -> tuple[int, int, int]:
    """The paths that fit the rule, those followed together, and the most that are followed."""
    d = trade.n_assets
    work = n_dates * (1 + d / 30 + d * d / 10_000)  # of one path, in steps of a few assets
    together = min(2**14, power_of_two(2**19 // d))
    fitted = min(2**16, 8 * together, max(2**11, int(0.6 * effort.max_paths / work)))
    most = max(2**11, int(2.5 * effort.max_paths / max(work, 8)))
    return fitted, min(together, power_of_two(most)), most


def grouped(value: Tensor) -> Tensor:
    """(paths, ...) -> (paths a group, GROUPS, ...). A path and its mirror image fall in one group."""
    return value.unflatten(0, (-1, GROUPS))


class Simulation:
    """Of one trade. `flat` is the same under the nearest flat GBM, which is only a ruler. A subclass fits the rules."""

    best: Rule
    sparse: Rule | None  # on every other date, if the schedule leaves dates out
    crude: Rule  # likewise, with a smaller basis and half the paths
    batch: int  # paths in a sample
    most: int  # paths in all

    def __init__(self, trade: Trades, flat: Trades, names: Sequence[str], effort: Effort) -> None:
        if "price" not in names:
            check_slopes(flat)
        self.trade = trade
        self.flat = flat
        self.names = names
        self.schedule = Schedule.of(flat, MOST_DATES if effort.max_paths > 2**18 else MOST_DATES // 2)

    def sample(self, rng: np.random.Generator) -> dict[str, Tensor]:
        """(3, GROUPS, ...) for the price, the premium and each name: its means under the three rules."""
        raise NotImplementedError

    def pooled(self, means: dict[str, Tensor]) -> dict[str, Tensor]:
        """Averaged over the assets that are known to be alike."""
        return means

    def step_bias(self, name: str, means: dict[str, Tensor]) -> Tensor | float:
        """A bound on what the market's steps add to that quantity."""
        return 0.0

    def bump(self) -> Tensor:
        """(1, d): a move of every spot at once that is small against the noise until the rule matters."""
        trade, years = self.flat, self.schedule.fine
        blur = 0.3 * math.sqrt(years[(len(years) - 1) // 2])
        if not self.schedule.weight:
            blur = min(blur, 0.4 * math.sqrt(years[0]))
        together = 1 if trade.payoff.leader() else math.sqrt(trade.n_assets)
        return trade.spot * (kink_vol(trade) * blur / together).clamp(1e-8, 0.15)

    def doubts(self, rng: np.random.Generator) -> dict[str, Tensor]:
        """Those of a spot beside the boundary, which the rule places no better than a few dates' noise."""
        if not self.schedule.weight:
            return {}
        trade = self.best[0.0].wait.trade
        wait = self.schedule.fine[min(3, len(self.schedule.fine) - 2)]
        normals = torch.from_numpy(rng.standard_normal((self.batch, trade.n_assets))).to(trade.spot)
        spot = trade.spot * torch.exp(math.sqrt(wait) * normals @ trade.gbm.loadings()[0].T)
        stopping = self.best[wait](spot)[0]
        return boundary_doubts(trade, trade.rows(wait), stopping.to(normals).mean()[None])
