"""One contract as it lives through simulated paths: what it pays, what it remembers, and what is left of it.

Amounts are for one contract, in the trade's own currency. Spots are (paths, d), and amounts (paths,).
"""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from pricing_nn.contracts import Grid, Stepwise
from pricing_nn.contracts.events import MONITORING, Event, Memory, Seen, Terms
from pricing_nn.exposures.assets import drops_of, one_asset
from pricing_nn.exposures.timeline import Timeline
from pricing_nn.problem import Trades


class Worth(NamedTuple):
    value: Tensor
    error: Tensor
    n_outside: int = 0  # of the paths, how many had left a pricer's domain


class Position:
    """It is laid on a timeline once. Then each chunk of paths starts it, and visits its `steps` in order."""

    method: str
    steps: Collection[int]  # on which it may pay or remember, if they are no exposure dates

    def __init__(self, trade: Trades) -> None:
        self.trade = trade

    def dates(self) -> np.ndarray:
        """The times at which it must see its spots."""
        raise NotImplementedError

    def lay_on(self, timeline: Timeline) -> None:
        self.timeline = timeline
        self.last_step = timeline.steps([self.trade.maturity.item()])[0]

    def start(self, n_paths: int, seed: int) -> None:
        """`seed` is the same for the trades on one underlying."""
        raise NotImplementedError

    def pay(self, step: int, spot: Tensor) -> Tensor:
        """The cash of this step, whose events it also remembers."""
        raise NotImplementedError

    def worth(self, step: int, spot: Tensor, cash: Tensor) -> Worth:
        """On an exposure date before the last step, with the `cash` that `pay` has just given for it."""
        raise NotImplementedError


class Shares(Position):
    """A stock. It is worth its spot, and its dividends have been paid by the end of their step."""

    method = "closed_form"

    def dates(self) -> np.ndarray:
        return np.zeros(1)

    def lay_on(self, timeline: Timeline) -> None:
        self.timeline = timeline
        self.last_step = len(timeline.times)
        self.steps = range(len(timeline.walked))
        market = one_asset(self.trade.market, 0)
        times = self.trade.spot.new_tensor(timeline.walked)[None]
        yields = market.accrued(times)[0] - market.log_growth(times)[0, 0]
        self._yields = [0.0, *yields.diff().expm1().tolist()]
        self._drops = drops_of(market, timeline).tolist()

    def start(self, n_paths: int, seed: int) -> None:
        pass

    def pay(self, step: int, spot: Tensor) -> Tensor:
        return self._drops[step] + self._yields[step] * (spot[:, 0] + self._drops[step])

    def worth(self, step: int, spot: Tensor, cash: Tensor) -> Worth:
        return Worth(spot[:, 0], torch.zeros_like(cash))


class Valuer(Protocol):
    method: str

    def __call__(self, years: float, spot: Tensor, memory: Memory) -> Worth:
        """The trade `years` from today, with the memory (paths,) that it has before the events of that day."""


class Folded(Position):
    """A European, or a payoff that steps its memory through its own `advance`. One that matures today has no valuer."""

    def __init__(self, trade: Trades, valuer: Valuer | None) -> None:
        super().__init__(trade)
        self.method = valuer.method if valuer else "payoff"
        self.valuer = valuer
        payoff = trade.payoff
        maturity = trade.maturity.item()
        grid = Grid.of(trade.contract.schedules(maturity), maturity)
        self._events = (
            _every_date(payoff, grid) if isinstance(payoff, Stepwise) else [Event(1, frozenset(), [])]
        )
        self._times = maturity * np.array(grid.fractions)[[event.column for event in self._events]]

    def dates(self) -> np.ndarray:
        return self._times

    def lay_on(self, timeline: Timeline) -> None:
        super().lay_on(timeline)
        self._due: dict[int, list[tuple[Event, Terms]]] = {}
        times = self.trade.spot.new_tensor(self._times)[:, None]
        for event, step, time in zip(self._events, timeline.steps(self._times), times):
            terms = Terms(time, event.schedules, event is self._events[-1], event.places)
            self._due.setdefault(step, []).append((event, terms))
        self.steps = self._due.keys()

    def start(self, n_paths: int, seed: int) -> None:
        payoff = self.trade.payoff
        self._zeros = self.trade.spot.new_zeros(n_paths, 1)
        self._memory = payoff.first_memory(self._zeros) if isinstance(payoff, Stepwise) else {}
        self._earlier = self._memory  # before the events of the latest step

    def pay(self, step: int, spot: Tensor) -> Tensor:
        payoff = self.trade.payoff
        close = spot[:, None]
        total = self._zeros
        self._earlier = self._memory
        for event, terms in self._due.get(step, ()):
            if isinstance(payoff, Stepwise):
                unwatched = close.new_full((), torch.inf)
                extremes = (close, close) if event.monitored else (unwatched, -unwatched)
                seen = Seen(close, *(extreme.expand_as(close) for extreme in extremes))
                self._memory, cash = payoff.advance(self._memory, seen, terms)
            else:
                cash = payoff(close)
            total = total + cash
        return total[:, 0]

    def _have_ended(self, memory: Memory) -> Tensor:
        payoff = self.trade.payoff
        return (self._zeros + (isinstance(payoff, Stepwise) and payoff.has_ended(memory)))[:, 0] > 0

    def worth(self, step: int, spot: Tensor, cash: Tensor) -> Worth:
        """A path on which it has ended, today or before, needs no valuer."""
        alive = (~self._have_ended(self._memory)).nonzero()[:, 0]
        error = torch.zeros_like(cash)
        if not len(alive):
            return Worth(cash, error)
        memory = {name: (self._zeros + value)[alive, 0] for name, value in self._earlier.items()}
        assert self.valuer
        found = self.valuer(float(self.timeline.times[step]), spot[alive], memory)
        return Worth(
            cash.index_put((alive,), found.value), error.index_put((alive,), found.error), found.n_outside
        )


def _every_date(payoff: Stepwise, grid: Grid) -> list[Event]:
    """With an event for each date that is only monitored, so that the memory is whole on any day."""
    events = []
    for event in payoff.events(grid):
        earlier = [column for column in event.monitored if column < event.column]
        assert payoff.advances_on_any_date or not earlier
        events += [Event(column, frozenset([MONITORING]), [column]) for column in earlier]
        events.append(replace(event, monitored=event.monitored[len(earlier) :]))
    return events
