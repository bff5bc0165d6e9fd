"""What is averaged over the paths."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from pricing_nn import progress
from pricing_nn.contracts import Extreme, Grid, Path, Stepwise
from pricing_nn.contracts.asian import ASIANS
from pricing_nn.contracts.path import log
from pricing_nn.contracts.stepwise import Event, Seen, sights
from pricing_nn.engines.monte_carlo.motion import Motion, log_returns
from pricing_nn.engines.monte_carlo.tilting import dates_with_measures, measure_of_each_path, tilted
from pricing_nn.parameters import by_row
from pricing_nn.problem import Trades
from pricing_nn.simulation.noise import Noise, scrambles

_NUMBERS_AT_ONCE = 2**18  # so that a chunk stays in the processor's cache


@dataclass(frozen=True)
class Paths:
    """Of unit spots, so that trades in one market share them."""

    growth: Tensor  # (n or 1, d, paths, dates)
    weights: Tensor  # (n or 1, paths)


@dataclass(frozen=True)
class Sights:
    """All that a stepwise payoff needs of unit paths. A trade then costs a few operations an event."""

    events: list[Event]
    seen: list[Seen]
    weights: Tensor  # (n or 1, paths)


@dataclass
class Draw(Motion):
    """A chunk of noise. `measures` (paths,) says how each path is tilted, if any is."""

    measures: Tensor | None = None


class Estimator:
    """The discounted payoff itself. With a generator in `tilting`, paths are tilted towards large spots."""

    path_cost: ClassVar[float] = 1  # the memory that a chunk needs, over that of its normals in float64
    precision: float = 1e-14  # of a mean, as a share of the trade's size

    def __init__(self, grid: Grid, tilting: np.random.Generator | None = None) -> None:
        self.grid, self.tilting = grid, tilting

    def is_continuous(self, trades: Trades) -> bool:
        """Whether its derivative along a path is unbiased."""
        return trades.payoff.is_continuous()

    def follows_one_asset(self, trades: Trades) -> bool:
        """Whether moving each spot in turn costs about one price in all, and not one for each."""
        return isinstance(trades.payoff.shape(), Extreme)

    def smooth_widths(self, trade: Trades) -> Tensor:
        """(d,): about how far each log spot can move before the price's shape changes."""
        years = trade.maturity
        if not trade.payoff.is_continuous():  # the first date may hold a jump, and the last may
            years = years * self.grid.fractions[1] ** 0.5
        shape = trade.payoff.shape()
        if not (self.follows_one_asset(trade) and isinstance(shape, Extreme)):
            return trade.typical_vol()[0] * years.sqrt()
        # There is a kink against each other asset and the strike. One that is out of reach is as good as wide.
        legs = log(torch.cat([trade.forward()[0], trade.rows(shape.strike)]))
        widths = (trade.gbm.ratio_variances()[0] * years).sqrt().maximum((legs[:, None] - legs).abs() / 5)
        return widths.fill_diagonal_(torch.inf).amin(1)[:-1]

    def noises(self, trades: Trades, seed: int) -> list[Noise]:
        # An average is nearly the path's first principal component.
        return scrambles(trades.n_assets, self.grid, trades.spot, seed, pca=type(trades.payoff) in ASIANS)

    def draw(self, normals: Tensor) -> Draw:
        if self.tilting is None:
            return Draw(normals, self.grid)
        d, n_paths, n_steps = normals.shape
        n_measures = d * len(dates_with_measures(d, n_steps))
        return Draw(normals, self.grid, measure_of_each_path(n_paths, n_measures, self.tilting))

    def paths(self, trades: Trades, draw: Draw) -> Paths:
        returns = log_returns(trades, draw)
        weights = returns.new_ones(1, returns.shape[2])
        if draw.measures is not None:
            returns, weights = tilted(returns, trades, trades.times(self.grid)[:, 1:], draw.measures)
        growth = returns.exp()
        if trades.payoff.path_dependent:
            growth = torch.nn.functional.pad(growth, (1, 0), value=1.0)
        return Paths(growth, weights)

    def _kept(self, trades: Trades, draw: Draw) -> Paths | Sights:
        paths, payoff = self.paths(trades, draw), trades.payoff
        if not (isinstance(payoff, Stepwise) and payoff.is_folded()):
            return paths
        events = payoff.events(self.grid)
        return Sights(events, list(sights(paths.growth.permute(2, 0, 3, 1), events)), paths.weights)

    def _means_on(self, trades: Trades, kept: Paths | Sights) -> Tensor:
        """(n,)."""
        payoff, times = trades.payoff, trades.times(self.grid)
        accrued = trades.market.accrued(times)
        if isinstance(kept, Sights):
            assert isinstance(payoff, Stepwise)
            seen = (
                unit.scaled(trades.spot, bool(event.monitored)) for event, unit in zip(kept.events, kept.seen)
            )
            paid = trades.discount() * payoff.fold(kept.events, seen, times, accrued)
        else:
            unit = Path(kept.growth.permute(2, 0, 3, 1), times, self.grid, trades.typical_vol(), accrued)
            paid = trades.discounted_payoff(trades.scale_path(unit))
        return (paid * kept.weights.T).mean(0)

    def means(self, trades: Trades, draw: Draw) -> Tensor:
        """(n,): each trade's estimate from one chunk of noise."""
        shared = self._kept(trades, draw) if trades.share_paths() else None
        numbers = draw.normals[..., 0].numel() * 4 if isinstance(shared, Sights) else draw.normals.numel()
        size, means = _NUMBERS_AT_ONCE // numbers, []
        for part in trades.chunks(size) if len(trades) > max(1, size) else [trades]:
            means.append(self._means_on(part, shared or self._kept(part, draw)))
            progress.tick()
        return torch.cat(means)

    def means_of_rows(self, trades: Trades) -> Callable[[Tensor, Draw], Tensor]:
        """`means` for some of the trades' rows, with whatever serves every chunk worked out now."""
        return lambda rows, draw: self.means(trades[rows], draw)

    def differentiable_mean(self, trade: Trades, draw: Draw) -> Tensor:
        """`means` for one trade whose numbers need derivatives."""
        return self.means(trade, draw)

    def means_with_each_spot(self, trade: Trades, draw: Draw, spots: Tensor) -> Tensor:
        """(k, d): for one trade, with asset i alone moved to spots[k, i]."""
        shape = trade.payoff.shape()
        if not (self.follows_one_asset(trade) and isinstance(shape, Extreme)):
            alone = torch.eye(trade.n_assets, dtype=torch.bool, device=spots.device)
            moved = torch.where(alone, spots[:, None], trade.spot).flatten(0, 1)
            return self.means(trade.with_values(spot=moved), draw).view(spots.shape)
        paths = self.paths(trade, draw)
        growth = shape.side * paths.growth[0, :, :, 0]
        leader = torch.maximum(spots[:, :, None] * growth, largest_of_the_others(trade.spot.T * growth)[0])
        paid = (shape.sign * (shape.side * leader - shape.strike)).relu()
        return trade.discount() * (paid * paths.weights).mean(2)


def largest_of_the_others(values: Tensor) -> tuple[Tensor, Tensor]:
    """For each asset i of `values` (d, ...), the largest value of another asset, and that asset."""
    largest, leader = values.max(0, keepdim=True)
    runner_up, rival = values.scatter(0, leader, -torch.inf).max(0, keepdim=True)
    leads = leader == by_row(torch.arange(len(values), device=values.device), values)
    return torch.where(leads, runner_up, largest), torch.where(leads, rival, leader)
