"""How a note is likely to end, under the pricing measure, in any market."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from pricing_nn.contracts import Grid
from pricing_nn.contracts.events import sights
from pricing_nn.contracts.notes import OBSERVATIONS, CallableNote, Note
from pricing_nn.engines.engine import Effort
from pricing_nn.engines.sampled import Goal, named_means
from pricing_nn.errors import InvalidInput, Unsupported
from pricing_nn.problem import Trades
from pricing_nn.simulation import joined
from pricing_nn.simulation.averaging import path_cost
from pricing_nn.simulation.noise import scrambles
from pricing_nn.values import Array, Estimate, sigmas

_FIRST_PATHS = 4096
_MOST_NORMALS = 2**28  # for a trade
_NAMES = ("call", "knock_in", "life")


@dataclass(frozen=True)
class Outcomes:
    """Under the pricing measure, so they are no forecast. Each estimate's leading axes are those of the trades.

    dates: (..., dates), on which it may be called, in years from today.
    call: (..., dates), the probability that it is called on each.
    knock_in: the probability that it has knocked in by the day on which it ends.
    life: the expected years from today to that day.
    """

    dates: Array
    call: Estimate
    knock_in: Estimate
    life: Estimate

    @classmethod
    def joined(cls, parts: list["Outcomes"]) -> "Outcomes":
        """Those of successive rows, as one."""
        if len({part.dates.shape[1] for part in parts}) > 1:
            raise InvalidInput("The maturities give different numbers of call dates. Ask for one at a time.")
        estimates = (joined([getattr(part, name) for part in parts]) for name in _NAMES)
        return cls(torch.cat([part.dates for part in parts]), *estimates)


def _on_paths(trade: Trades, note: Note, grid: Grid, normals: Tensor) -> dict[str, Tensor]:
    """One trade's means over the paths. They are read from the memory of the `advance` that prices it."""
    path = trade.path(grid, normals)
    events = note.events(grid)
    alive = torch.ones_like(path.spot[:, :, 0, 0])
    knocked_in = torch.zeros_like(alive)
    life = trade.maturity
    calls = [alive.new_zeros(1, 0)]
    for event, memory, _ in note.steps(events, sights(path.spot, events), path.times):
        knocked_in = knocked_in.maximum(alive * memory["knocked_in"])
        if isinstance(note, CallableNote) and OBSERVATIONS in event.schedules:
            called = alive * note.has_ended(memory)
            alive = alive - called
            calls.append(called.mean(0)[:, None])
            life = life - called.mean(0) * path.time_left()[:, event.column]
    return {"call": torch.cat(calls, 1), "knock_in": knocked_in.mean(0), "life": life}


def _of_one(trade: Trades, effort: Effort) -> Outcomes:
    """Where the market is stepped, the same noise drives steps of twice the length, whose gap is the bias."""
    note = trade.payoff
    assert isinstance(note, Note)
    coarse = trade.grid().stepped(math.ceil(trade.market.steps_a_year / 2))
    is_stepped = bool(trade.market.steps_a_year)
    grid = coarse.halved() if is_stepped else coarse
    events = note.events(grid) if isinstance(note, CallableNote) else []
    dates = trade.times(grid)[:, [event.column for event in events if OBSERVATIONS in event.schedules]]

    def means(rows: Tensor, normals: Tensor) -> dict[str, Tensor]:
        found = _on_paths(trade, note, grid, normals)
        if not is_stepped:
            return found
        rough = _on_paths(trade, note, coarse, (normals[..., ::2] + normals[..., 1::2]) / math.sqrt(2))
        return found | {f"{name}_gap": found[name] - rough[name] for name in _NAMES}

    sizes = {"call": torch.ones_like(dates), "knock_in": dates.new_ones(1), "life": trade.maturity}
    goals = {name: Goal(1e-4 * effort.tolerance * size, unseen=size) for name, size in sizes.items()}
    if is_stepped:
        goals |= {f"{name}_gap": Goal(torch.full_like(size, torch.inf)) for name, size in sizes.items()}
    noises = scrambles(trade.n_drivers, grid, trade.spot, effort.seed)
    most = min(effort.max_paths, _MOST_NORMALS // (trade.n_drivers * grid.fine.n_steps))
    found = named_means(means, goals, noises, min(most, _FIRST_PATHS), most, path_cost(trade.market))
    for name in _NAMES if is_stepped else ():
        gap = found[f"{name}_gap"]
        bias = (gap.value.abs() + gap.stderr) / (2**trade.market.weak_order - 1)
        found[name] = found[name].widened(bias / sigmas(gap.dof))
    return Outcomes(dates, *(found[name] for name in _NAMES))


def note_outcomes(trades: Trades, effort: Effort | None = None) -> Outcomes:
    """For n notes with the same number of call dates.

    It aims at standard errors of `effort.tolerance` bp, of 1 for a probability and of the maturity for the life.
    """
    if not (isinstance(trades.payoff, Note) and trades.payoff.can_replay()):
        raise Unsupported(
            f"{trades.contract.product} is not a note. Give an autocallable, a phoenix or a reverse_convertible."
        )
    return Outcomes.joined([_of_one(trade, effort or Effort(tolerance=20)) for trade in trades.chunks(1)])
