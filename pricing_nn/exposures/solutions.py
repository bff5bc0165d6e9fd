"""One solution of an asset's PDE, kept on every day that a simulation asks about.

It is solved on two meshes, one twice as fine as the other. Their difference extrapolates it, and is its error.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pricing_nn.contracts.replay import TODAY
from pricing_nn.engines.one_factor import timeline as pde
from pricing_nn.engines.one_factor.layout import nodes_of
from pricing_nn.engines.one_factor.mesh import Floats, cubic, curvatures
from pricing_nn.engines.one_factor.payments import Payments
from pricing_nn.engines.one_factor.stepping import backwards
from pricing_nn.exposures.timeline import Timeline
from pricing_nn.problem import Trades

_LEVEL = 24  # of the finer mesh, which so has 385 nodes
_MANY_PERIODS = 64  # from which each takes a third of the time steps
_FLOOR_BP = 0.3  # of the error, for reading smiles from their table and for the edges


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


def _events(trade: Trades, timeline: Timeline, steps: list[int]) -> tuple[pde.Timeline, Floats]:
    """The PDE's own, with these steps of the simulation among them; and each step's time there."""
    (own,), _ = pde.events_of(trade, trade.grid())
    nearest = zip(timeline.steps(own.times), own.times)
    shared = {step: time for step, time in nearest if abs(timeline.times[step] - time) < 2 * TODAY}
    times = np.array([shared.get(step, timeline.times[step]) for step in steps])
    joined = np.union1d(own.times, times)
    events = pde.Timeline(joined, np.zeros(len(joined)), np.zeros(len(joined), bool))
    places = np.searchsorted(joined, own.times)
    events.drops[places] = own.drops
    events.is_date[places] = own.is_date
    return events, times


def solved(trade: Trades, timeline: Timeline, read: Collection[int], chances: Collection[int]) -> Solution:
    """With the values on the steps `read`, and an American's choice on the steps `chances`."""
    steps = sorted({*read, *chances})
    events, times = _events(trade, timeline, steps)
    is_sharp = pde.has_sharp_drops(trade)
    time_level = _LEVEL // 3 if len(events.times) > _MANY_PERIODS else _LEVEL

    def on_mesh(coarseness: int) -> tuple[Payments, dict[int, Floats], dict[int, np.ndarray]]:
        line = pde.stacked([pde.stepped(events, time_level // coarseness, is_sharp)], np.zeros(1, int))
        payments = Payments(
            trade, *nodes_of(trade, line, pde.first_wait(line, is_sharp), _LEVEL // coarseness)
        )
        step_of = dict(zip(np.searchsorted(line.times[0], times).tolist(), steps))
        values = {}
        exercised = {}
        for column, found in backwards(trade, payments, line, tabled=True):
            step = step_of.get(column, -1)
            if step in read:
                values[step] = found
            if step in chances:
                exercised[step] = payments.exercise_region(found)[0, 0]
        return payments, values, exercised

    mesh, fine, exercised = on_mesh(1)
    coarse_mesh, coarse, _ = on_mesh(2)
    nodes = mesh.spots
    least = 0.0 if mesh.claim.min() >= 0 else -np.inf
    floor = _FLOOR_BP * trade.basis_point().item()
    gaps = np.diff(nodes[0])

    def with_error(step: int) -> Floats:
        change = (fine[step] - cubic(coarse_mesh.spots, coarse[step], nodes))[0, 0]
        bends = (
            abs(curvatures(nodes, fine[step][0])[0]) * gaps[1:] * gaps[:-1] / 8
        )  # what a straight line misses
        return np.stack([(fine[step][0, 0] + change / 3).clip(least), abs(change) + np.pad(bends, 1) + floor])

    def on_device(array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(trade.spot.device)

    return Solution(
        on_device(nodes[0]),
        {step: on_device(with_error(step)) for step in fine},
        {step: on_device(region[1:] & region[:-1]) for step, region in exercised.items()},
    )
