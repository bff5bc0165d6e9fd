"""The dates on which a stepwise payoff acts, and what it sees on them."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import torch
from torch import Tensor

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
    places: dict[str, int] = field(default_factory=dict)  # which date it is of each of those, from 0


@dataclass(frozen=True)
class Event:
    column: int  # of the grid
    schedules: frozenset[str]
    monitored: list[int]  # the columns since the last event, up to and with this one
    places: dict[str, int] = field(default_factory=dict)  # as in Terms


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
