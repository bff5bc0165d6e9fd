"""Payoffs that step from one event date to the next with a small memory, and so need no whole path."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any, ClassVar

import torch
from torch import Tensor

from pricing_nn.contracts.dates import Grid
from pricing_nn.contracts.events import MONITORING, Event, Memory, Seen, Terms, sights
from pricing_nn.contracts.path import Path, PathPayoff, interest_to_maturity
from pricing_nn.contracts.replay import HIGH_SO_FAR, LOW_SO_FAR, TODAY, Replay, author, past_columns, replay
from pricing_nn.errors import InvalidInput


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
    ending: ClassVar[str] = "ended"  # in a word, what `has_ended` means
    # Whether `advance` may also be given a date that is only monitored. It holds for the class that says so alone.
    advances_on_any_date: ClassVar[bool] = False

    def advance(self, memory: Memory, seen: Seen, terms: Terms) -> tuple[Memory, Tensor | float]:
        """One event: the new memory, and the cash (paths, n) that is paid on that date.

        `memory` has a tensor (paths, n) for each name. `seen` has `close`, `low` and `high`, each (paths, n, d), and
        `terms` has `time`, `schedules`, `places` and `is_last`: see docs/payoffs.md.
        """
        raise NotImplementedError(f"{type(self).__name__} must define advance(self, memory, seen, terms).")

    def remembered(self) -> tuple[str, ...]:
        """The names in its memory. A payoff that has a term named `memory` gives them here."""
        return self.memory

    def has_ended(self, memory: Memory) -> Tensor | bool:
        """Where nothing more will be paid."""
        return False

    def is_folded(self) -> bool:
        """False for a subclass that reads the whole path after all."""
        return type(self).__call__ is Stepwise.__call__

    def events(self, grid: Grid) -> list[Event]:
        columns = {
            name: {column: place for place, column in enumerate(grid.columns(dates))}
            for name, dates in self.schedules(grid.maturity).items()
        }
        dates = {grid.n_steps}.union(*(own for name, own in columns.items() if name != MONITORING))
        events, start = [], 0
        for date in sorted(dates):
            places = {name: own[date] for name, own in columns.items() if date in own}
            monitored = [column for column in range(start, date + 1) if column in columns.get(MONITORING, ())]
            events.append(Event(date, frozenset(places), monitored, places))
            start = date + 1
        return events

    def first_memory(self, zeros: Tensor) -> Memory:
        starts = {name: getattr(self, name, None) for name in self.remembered()}
        return {name: zeros if start is None else zeros + start for name, start in starts.items()}

    def with_extremes_so_far(self, seen: Seen) -> Seen:
        if not hasattr(self, LOW_SO_FAR):
            return seen
        low, high = getattr(self, LOW_SO_FAR), getattr(self, HIGH_SO_FAR)
        return Seen(seen.close, seen.low.minimum(low), seen.high.maximum(high))

    def steps(
        self, events: list[Event], sights: Iterable[Seen], times: Tensor
    ) -> Iterator[tuple[Event, Memory, Tensor | float]]:
        """Each event, with the memory after it and the cash that it pays. It stops where `sights` do."""
        memory: Memory = {}
        for event, seen in zip(events, sights):
            if event is events[0]:
                memory = self.first_memory(torch.zeros_like(seen.close[..., 0]))
                seen = self.with_extremes_so_far(seen)
            terms = Terms(times[:, event.column], event.schedules, event is events[-1], event.places)
            memory, cash = self._checked(self.advance(memory, seen, terms), seen.close.shape[:2])
            yield event, memory, cash

    def fold(self, events: list[Event], sights: Iterable[Seen], times: Tensor, accrued: Tensor) -> Tensor:
        """(paths, n): the cash with its interest to maturity. `times` and `accrued` are as in a Path."""
        interest = interest_to_maturity(accrued)
        sights = iter(sights)
        first = next(sights)
        total = torch.zeros_like(first.close[..., 0])
        for event, _, cash in self.steps(events, chain([first], sights), times):
            total = total + cash * interest[:, event.column]
        return total

    def can_replay(self) -> bool:
        """Whether `advance` is what it pays."""
        return "advance" in vars(author(self)) and author(self) is not Stepwise

    def past_dates(self, maturity: float, years: float) -> tuple[float, ...]:
        """The dates whose closes `replayed` needs: all before `years`, with the maturity if it is."""
        grid = Grid.of(self.schedules(maturity), maturity)
        return tuple(maturity * grid.fractions[column] for column in past_columns(self, grid, years))

    def later_terms(self, maturity: float, years: float) -> dict[str, Any]:
        """The fields, other than its memory, that differ `years` later. A count of dates becomes a list."""
        terms: dict[str, Any] = {}
        for name, dates in self.schedules(maturity).items():
            listed = [maturity * (k + 1) / dates for k in range(dates)] if isinstance(dates, int) else dates
            waits = (date - years for date in listed)
            terms[name] = tuple(wait if wait > TODAY else 0.0 for wait in waits if wait >= -TODAY)
        if hasattr(self, "elapsed"):
            terms["elapsed"] = self.elapsed + years
        return terms

    def replayed(self, closes: Any, maturity: float, years: float) -> Replay:
        """The trade `years` later, once the closes since have been folded through `advance`.

        This payoff's dates, `maturity` and `years` all count from one day, such as the issue. `closes` are those on
        `past_dates(maturity, years)`, in the strike's units: (dates, d), or (n, dates, d) for n histories, whose
        state is then in tensors (n,). Those after a trade's end are not read, and may be NaN. A date at `years`
        itself is not past: it stays in its schedule, as 0.
        """
        return replay(self, closes, maturity, years)

    def _checked(self, result: object, shape: torch.Size) -> tuple[Memory, Tensor | float]:
        name = f"{type(self).__name__}.advance"
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[0], dict)):
            raise InvalidInput(
                f"{name} returned a {type(result).__name__}. Return a dict of memory, and cash."
            )
        memory, cash = result
        if memory.keys() != set(self.remembered()):
            raise InvalidInput(
                f"{name} remembered {list(memory)}, but `memory` is {self.remembered()!r}. "
                "Return just those names."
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
