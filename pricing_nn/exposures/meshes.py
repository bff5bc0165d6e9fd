"""Europeans, Americans, Bermudans and barriers on one asset. One solution of the PDE has their values on every day.

Each is solved on two meshes, one twice as fine as the other. Their difference extrapolates it, and is its error.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pricing_nn.contracts import American, Bermudan
from pricing_nn.engines.one_factor import timeline as pde
from pricing_nn.engines.one_factor.layout import nodes_of
from pricing_nn.engines.one_factor.mesh import Floats, cubic, curvatures
from pricing_nn.engines.one_factor.payments import Payments
from pricing_nn.engines.one_factor.settled import is_settled
from pricing_nn.engines.one_factor.stepping import backwards
from pricing_nn.engines.one_factor.terms import Barrier, barriers_of, dates_of, knock_in_whole, was_hit
from pricing_nn.exposures.assets import ex_dates, with_curves
from pricing_nn.exposures.positions import Position, Worth
from pricing_nn.exposures.timeline import Timeline
from pricing_nn.problem import Trades

_LEVEL = 24  # of the finer mesh, which so has 385 nodes
_MANY_PERIODS = 64  # from which each takes a third of the time steps
_TABLE_BP = 0.3  # for reading smiles from their table, as in the engine
_INSTANT = 1e-4  # years before an ex-date: an American's last chance at the higher spot


@dataclass(frozen=True)
class Solution:
    """On the `nodes` (i,), by step of the simulation, just after the events of that step."""

    nodes: Tensor
    values: dict[int, Tensor]  # (2, i): the value and its error
    exercised: dict[int, Tensor]  # (i - 1,): an American's cells of exercise

    def _cells(self, spot: Tensor) -> Tensor:
        return torch.bucketize(spot.contiguous(), self.nodes[1:-1])

    def at(self, step: int, spot: Tensor) -> Tensor:
        """(2, paths). It is straight between the nodes, and past the edges, as the PDE takes it to be there."""
        cell = self._cells(spot)
        share = (spot - self.nodes[cell]) / self.nodes.diff()[cell]
        value, error = self.values[step]
        return torch.stack([value[cell] + share * value.diff()[cell], error[1:].maximum(error[:-1])[cell]])

    def is_exercised(self, step: int, spot: Tensor) -> Tensor:
        return self.exercised[step][self._cells(spot)]


def _events(trade: Trades, times: Floats) -> tuple[pde.Timeline, np.ndarray]:
    """The PDE's own, with these `times` among them; and each one's column."""
    (own,), _ = pde.events_of(trade, trade.grid())
    is_new = abs(own.times[Timeline(own.times).steps(times)] - times) > 2e-6
    joined = np.sort(np.concatenate([own.times, times[is_new]]))
    events = pde.Timeline(joined, np.zeros(len(joined)), np.zeros(len(joined), bool))
    places = np.searchsorted(joined, own.times)
    events.drops[places] = own.drops
    events.is_date[places] = own.is_date
    return events, np.array(Timeline(joined).steps(times))


def _solved(trade: Trades, timeline: Timeline, read: Collection[int], chances: Collection[int]) -> Solution:
    """With the values on the steps `read`, and an American's choice on the steps `chances`."""
    steps = sorted({*read, *chances})
    events, columns = _events(trade, timeline.times[steps])
    is_sharp = pde.has_sharp_drops(trade)
    time_level = _LEVEL // 3 if len(events.times) > _MANY_PERIODS else _LEVEL

    def on_mesh(coarseness: int) -> tuple[Floats, dict[int, Floats], dict[int, np.ndarray]]:
        line = pde.stacked([pde.stepped(events, time_level // coarseness, is_sharp)], np.zeros(1, int))
        payments = Payments(
            trade, *nodes_of(trade, line, pde.first_wait(line, is_sharp), _LEVEL // coarseness)
        )
        step_of = dict(zip(np.searchsorted(line.times[0], events.times[columns]).tolist(), steps))
        values = {}
        exercised = {}
        for column, found in backwards(trade, payments, line, tabled=True):
            step = step_of.get(column)
            if step in read:
                values[step] = found
            if step in chances:
                exercised[step] = payments.exercise_region(found)[0, 0]
        return payments.spots, values, exercised

    nodes, fine, exercised = on_mesh(1)
    coarse_nodes, coarse, _ = on_mesh(2)
    floor = _TABLE_BP * trade.basis_point().item()
    gaps = np.diff(nodes[0])

    def with_error(step: int) -> Floats:
        change = (fine[step] - cubic(coarse_nodes, coarse[step], nodes))[0, 0]
        bends = (
            abs(curvatures(nodes, fine[step][0])[0]) * gaps[1:] * gaps[:-1] / 8
        )  # what a straight line misses
        return np.stack([fine[step][0, 0] + change / 3, abs(change) + np.pad(bends, 1) + floor])

    def on_device(array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(trade.spot.device)

    return Solution(
        on_device(nodes[0]),
        {step: on_device(with_error(step)) for step in fine},
        {step: on_device(region[1:] & region[:-1]) for step, region in exercised.items()},
    )


class OnMesh(Position):
    """The holder exercises when that is best: an American is looked at once a day, and just before each ex-date.

    Between two steps a continuous barrier is hit with the chance that a Brownian bridge gives.
    """

    method = "finite_differences"

    def __init__(self, trade: Trades) -> None:
        self._market = with_curves(trade.market)
        super().__init__(replace(trade, market=self._market))
        self._barriers = barriers_of(trade)
        self._whole = knock_in_whole(trade)
        self._is_american = isinstance(trade.contract.exercise, American)
        self._is_walled = any(barrier.dates is None for barrier in self._barriers)

    def _listed(self) -> np.ndarray:
        """The dates of exercise, or those on which its barriers are watched."""
        grid = self.trade.grid()
        return grid.maturity * np.array(grid.fractions)[grid.columns(dates_of(self.trade) or ())]

    def dates(self) -> np.ndarray:
        maturity = self.trade.maturity.item()
        times = [self._listed(), [maturity]]
        if self._is_american or self._is_walled:
            drops = ex_dates(self._market)
            times += [np.arange(0, 365 * maturity) / 365, (drops[drops <= maturity] - _INSTANT).clip(0)]
        return np.concatenate(times)

    def lay_on(self, timeline: Timeline) -> None:
        super().lay_on(timeline)
        trade = self.trade
        reach = min(self.last_step, len(timeline.walked))
        valued = {step for step in timeline.exposures if step < reach}
        self._looks = set(timeline.steps(self._listed()))
        self.steps = (
            range(self.last_step + 1) if self._is_walled else {*timeline.steps(self.dates()), *valued}
        )
        chances = {step for step in self.steps if step < reach and self._is_american}
        is_bermudan = isinstance(trade.contract.exercise, Bermudan)
        read = valued | {step for step in self._looks if step < reach and is_bermudan}
        has_time = self.last_step > 0
        # A knock-in is a European less a knock-out, which is the `_part`. For any other trade the part is all.
        self._part = _solved(trade, timeline, read, chances) if has_time and not is_settled(trade) else None
        if self._whole and has_time:
            self._european = _solved(replace(trade, contract=self._whole), timeline, read, ())
        if self._is_walled:
            times = trade.spot.new_tensor(timeline.times[: self.last_step + 1])
            self._variances = [self._variances_at(barrier, times) for barrier in self._barriers]

    def _variances_at(self, barrier: Barrier, times: Tensor) -> list[float]:
        """Of the log spot over each step, at the barrier."""
        if len(times) < 2:
            return []
        middle = (times[1:] + times[:-1]) / 2
        each = self.trade[torch.zeros_like(middle, dtype=torch.long)]
        market: Any = each.market
        yearly = market.spot_variance(each.spot, middle, barrier.level.expand(len(middle))[:, None])
        return (yearly[:, 0] * times.diff()).clamp(min=1e-30).tolist()

    def start(self, n_paths: int, seed: int) -> None:
        self._is_open = (~was_hit(self.trade)).expand(n_paths)  # neither hit nor exercised
        self._previous = self.trade.spot[0].expand(n_paths)
        self._generator = torch.Generator(self.trade.spot.device).manual_seed(seed)

    def _is_hit(self, step: int, spot: Tensor) -> Tensor:
        payoff: Any = self.trade.payoff
        is_hit = payoff.is_hit(spot[:, None])[:, 0]
        if self._is_walled and step:
            luck = torch.rand(len(spot), generator=self._generator, device=spot.device)
            for barrier, variances in zip(self._barriers, self._variances):
                clearances = (self._previous / barrier.level).log() * (spot / barrier.level).log()
                chance = (-2 * clearances / variances[step - 1]).exp()
                is_hit = is_hit | ((luck if barrier.side == 1 else 1 - luck) < chance)
        self._previous = spot
        return is_hit

    def _is_exercised(self, step: int, spot: Tensor, claim: Tensor) -> Tensor:
        assert self._part
        if self._is_american:
            return self._part.is_exercised(step, spot)
        return (claim > self._part.at(step, spot)[0]) & (claim != 0)

    def pay(self, step: int, spot: Tensor) -> Tensor:
        payoff: Any = self.trade.payoff
        cash = torch.zeros_like(spot[:, 0])
        if self._barriers and (self._is_walled or step in self._looks):
            ends = self._is_open & self._is_hit(step, spot[:, 0])
            cash = ends * self._barriers[0].rebate
            self._is_open = self._is_open & ~ends
        elif (
            self.trade.contract.is_early
            and step < self.last_step
            and (self._is_american or step in self._looks)
        ):
            claim = payoff(spot[:, None])[:, 0]
            ends = self._is_open & self._is_exercised(step, spot[:, 0], claim)
            cash = ends * claim
            self._is_open = self._is_open & ~ends
        if step < self.last_step:
            return cash
        if not payoff.path_dependent:
            return self._is_open * payoff(spot[:, None])[:, 0]
        if_hit = payoff.option(spot) if self._whole else 0.0
        return cash + torch.where(self._is_open[:, None], payoff.if_never_hit(spot), if_hit)[:, 0]

    def worth(self, step: int, spot: Tensor, cash: Tensor) -> Worth:
        part = self._part.at(step, spot[:, 0]) * self._is_open if self._part else spot.new_zeros(2, len(spot))
        if not self._whole:
            return Worth(cash + part[0], part[1])
        european = self._european.at(step, spot[:, 0])
        return Worth(european[0] - part[0], european[1] + part[1])
