"""Payoffs that step from one event date to the next with a small memory, and so need no whole path."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from pricing_nn.contracts.dates import Grid
from pricing_nn.contracts.path import Path, PathPayoff, interest_to_maturity
from pricing_nn.errors import InvalidInput

MONITORING = "monitoring_dates"  # the one schedule whose dates are not events

Memory = dict[str, Tensor]  # each broadcasts to (paths, n)


@dataclass(frozen=True)
class Seen:
    """What the spots did up to an event. Each is (paths, n, d).

    `low` and `high` are over the monitoring dates after the last event, up to and with this one. If there are
    none, they are inf and -inf, which touch no barrier.
    """

    close: Tensor
    low: Tensor
    high: Tensor

    def scaled(self, spot: Tensor, monitored: bool) -> "Seen":
        """From paths that begin at 1 to those that begin at `spot` (n, d)."""

        def times(unit: Tensor, factor: Tensor) -> Tensor:  # with the paths fastest in memory
            return (unit.permute(2, 1, 0) * factor.T.contiguous()[:, :, None]).permute(2, 1, 0)

        if not monitored:  # inf has no derivative, and a spot may be 0
            close = times(self.close, spot)
            return Seen(close, self.low[:, :1].expand_as(close), self.high[:, :1].expand_as(close))
        return Seen(times(self.close, spot), times(self.low, spot), times(self.high, spot))


@dataclass(frozen=True)
class Terms:
    """Which event it is."""

    time: Tensor  # (n or 1,), years from today
    schedules: frozenset[str]  # the names of those that have this date
    is_last: bool  # whether it is the maturity


@dataclass(frozen=True)
class Event:
    column: int  # of the grid
    schedules: frozenset[str]
    monitored: list[int]  # the columns since the last event, up to and with this one


@dataclass(frozen=True)
class Stepwise(PathPayoff):
    """A payoff that defines `advance`. Its events are the maturity and every date but the `monitoring_dates`.

    `memory` names what it remembers. Each starts at the field of that name, or at 0 if there is none.

    >>> @dataclass(frozen=True)
    ... class NoTouch(Stepwise):
    ...     barrier: float = 0.8
    ...     monitoring_dates: int = 50
    ...
    ...     def advance(self, memory, seen, terms):
    ...         return memory, 1.0 * (seen.low.amin(-1) > self.barrier)
    """

    memory: ClassVar[tuple[str, ...]] = ()

    def advance(self, memory: Memory, seen: Seen, terms: Terms) -> tuple[Memory, Tensor | float]:
        """One event: the new memory, and the cash (paths, n) that is paid on that date."""
        raise NotImplementedError(f"{type(self).__name__} must define advance(self, memory, seen, terms).")

    def is_folded(self) -> bool:
        """False for a subclass that reads the whole path after all."""
        return type(self).__call__ is Stepwise.__call__

    def events(self, grid: Grid) -> list[Event]:
        columns = {name: set(grid.columns(dates)) for name, dates in self.schedules(grid.maturity).items()}
        dates = {grid.n_steps}.union(*(own for name, own in columns.items() if name != MONITORING))
        events, start = [], 0
        for date in sorted(dates):
            names = frozenset(name for name, own in columns.items() if date in own)
            monitored = [column for column in range(start, date + 1) if column in columns.get(MONITORING, ())]
            events.append(Event(date, names, monitored))
            start = date + 1
        return events

    def fold(self, events: list[Event], sights: Iterable[Seen], times: Tensor, accrued: Tensor) -> Tensor:
        """(paths, n): the cash with its interest to maturity. `times` and `accrued` are as in a Path."""
        interest = interest_to_maturity(accrued)
        total = times.new_zeros(())
        memory: Memory = {}
        for event, seen in zip(events, sights):
            if event is events[0]:
                total = torch.zeros_like(seen.close[..., 0])
                memory = {name: total + getattr(self, name, 0.0) for name in self.memory}
            terms = Terms(times[:, event.column], event.schedules, event is events[-1])
            memory, cash = self._checked(self.advance(memory, seen, terms), total.shape)
            total = total + cash * interest[:, event.column]
        return total

    def _checked(self, result: object, shape: torch.Size) -> tuple[Memory, Tensor | float]:
        name = f"{type(self).__name__}.advance"
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[0], dict)):
            raise InvalidInput(
                f"{name} returned a {type(result).__name__}. Return a dict of memory, and cash."
            )
        memory, cash = result
        if memory.keys() != set(self.memory):
            raise InvalidInput(
                f"{name} remembered {list(memory)}, but `memory` is {self.memory!r}. Return just those names."
            )
        if isinstance(cash, Tensor) and cash.shape not in (shape, shape[1:], (1,), ()):
            raise InvalidInput(
                f"{name} paid shape {tuple(cash.shape)}, not {tuple(shape)}. "
                "Pay one amount for each path and trade, with no asset axis."
            )
        return memory, cash

    def __call__(self, path: Path) -> Tensor:
        events = self.events(path.grid)
        return self.fold(events, sights(path.spot, events), path.times, path.accrued)


def sights(spot: Tensor, events: list[Event]) -> Iterator[Seen]:
    """What each event sees of the paths `spot` (paths, n, steps + 1, d)."""
    by_date = spot.permute(2, 3, 1, 0).contiguous()  # so that every operation is on long rows
    for event in events:
        close, columns = by_date[event.column], event.monitored
        if not columns:
            low = close.new_full((), torch.inf).expand_as(close)
            high = close.new_full((), -torch.inf).expand_as(close)
        else:
            unbroken = columns[-1] - columns[0] == len(columns) - 1
            watched = by_date[columns[0] : columns[-1] + 1] if unbroken else by_date[columns]
            low = watched.amin(0)
            high = watched.amax(0)
        yield Seen(close.permute(2, 1, 0), low.permute(2, 1, 0), high.permute(2, 1, 0))
