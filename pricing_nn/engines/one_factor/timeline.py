"""When something happens in a trade's life, and the time steps between."""

from typing import NamedTuple

import numpy as np

from pricing_nn.contracts import American, Grid
from pricing_nn.contracts.dates import SAME_TIME
from pricing_nn.engines.one_factor.batches import distinct
from pricing_nn.engines.one_factor.mesh import Flags, Floats, as_array
from pricing_nn.engines.one_factor.terms import barriers_of, dates_of
from pricing_nn.markets import Carried
from pricing_nn.problem import Trades

STEPS = 4  # that each level adds, where nothing happens before maturity

_JUST_AFTER = 1e-6  # of a date
_BESIDE = (
    1e-4  # of a span: a time this near its end is graded as the end, or theta would see the root of its bump
)


class Timeline(NamedTuple):
    """Rising times from today to maturity, each (k,), or (n, k) for several trades.

    Where a date is an ex-date too, it sees the spot after the drop.
    """

    times: Floats
    drops: Floats  # the cash dividend that goes ex then
    is_date: Flags  # of exercise, or of watching a barrier


def _merged(maturity: float, dates: Floats, ex_dates: Floats, amounts: Floats, knots: Floats) -> Timeline:
    slack = SAME_TIME * maturity
    # As in a simulation, an ex-date that rounding has put just after a date is on it.
    looks = np.concatenate([[0.0], dates, [maturity]])
    last_look = looks[np.searchsorted(looks, ex_dates).clip(1) - 1]
    ex_dates = np.where((ex_dates > 0) & (ex_dates <= last_look * (1 + _JUST_AFTER)), last_look, ex_dates)
    due = (ex_dates > 0) & (ex_dates <= maturity) & (amounts > 0)
    times = np.sort(np.concatenate([[0.0], dates, ex_dates[due], knots]))
    inner = times[1:][(np.diff(times) > slack) & (times[1:] < maturity - slack)]
    times = np.concatenate([[0.0], inner, [maturity]])

    def columns(moments: Floats) -> np.ndarray:
        return np.searchsorted(times, moments - slack).clip(1, len(times) - 1)

    drops = np.bincount(columns(ex_dates[due]), amounts[due], len(times)).astype(float)
    return Timeline(times, drops, np.bincount(columns(dates[dates > 0]), minlength=len(times)) > 0)


def events_of(trades: Trades, grid: Grid) -> tuple[list[Timeline], np.ndarray]:
    """The distinct timelines of dates, ex-dates and the knots of curves, and which of them (n,) each trade has.

    `grid` is the contract's, from before any ageing.
    """
    market = trades.market
    age = trades.rows(market.age if isinstance(market, Carried) else 0.0)
    leaders, group = distinct([trades.maturity.expand(len(trades)), age])
    schedule = dates_of(trades)
    columns = [] if schedule is None else grid.columns(schedule)
    dates = as_array(trades.times(grid).expand(len(trades), -1)[leaders][:, columns])
    knots = np.array(market.breakpoints() if isinstance(market, Carried) else ())
    dividends = market.for_assets(market.cash_dividends)[0] if isinstance(market, Carried) else None
    ex_dates, amounts = np.array([dividends.times, dividends.amounts] if dividends else [(), ()])
    timelines = [
        _merged(maturity, own_dates, ex_dates - own_age, amounts, knots)
        for maturity, own_age, own_dates in zip(
            as_array(trades.rows(trades.maturity)[leaders]), as_array(age[leaders]), dates
        )
    ]
    return timelines, group.cpu().numpy()


def stepped(events: Timeline, level: int, sharp_drops: bool) -> Timeline:
    """With time steps between the events. Their number doubles with `level`, which is 2 or 3 times a power of 2.

    They are even in a clock that runs as the root of the time near both ends of a span, where a kink is sharp or
    a local volatility steep. The span is the trade's life, or with `sharp_drops` each stretch between ex-dates.
    """
    times = events.times
    is_end = (events.drops > 0) & sharp_drops
    is_end[[0, -1]] = True
    span = is_end.cumsum()[:-1] - 1  # of each period between two events
    start = times[is_end][span]
    length = np.diff(times[is_end])[span]
    shares = (np.stack([times[:-1], times[1:]]) - start) / length
    shares = np.where(np.abs(shares - 0.5) > 0.5 - _BESIDE, shares.round(), shares)
    opening, closing = np.arccos(1 - 2 * shares)

    base = 3 if level % 3 == 0 else 2
    wanted = base * STEPS * (closing - opening) / np.pi * np.sqrt(length / times[-1])
    counts = np.ceil(wanted - 0.01).clip(1).astype(int) * (level // base)
    columns = np.concatenate([[0], counts.cumsum()])
    period = np.repeat(np.arange(len(counts)), counts)
    even = (np.arange(1, columns[-1] + 1) - columns[period]) / counts[period]
    opening, closing = opening[period], closing[period]
    whole = np.cos(opening) - np.cos(closing)
    graded = (np.cos(opening) - np.cos(opening + even * (closing - opening))) / whole.clip(1e-300)
    inner = times[period] + np.diff(times)[period] * np.where(whole > 0, graded, even)

    steps = Timeline(np.concatenate([[0.0], inner]), np.zeros(len(inner) + 1), np.zeros(len(inner) + 1, bool))
    for part, of_events in zip(steps, events):
        part[columns] = of_events
    return steps


def stacked(timelines: list[Timeline], group: np.ndarray) -> Timeline:
    """(n, k): each trade's own. The shorter ones begin with steps of no length."""
    shape = (len(timelines), max(len(one.times) for one in timelines))
    table = Timeline(np.zeros(shape), np.zeros(shape), np.zeros(shape, bool))
    for row, timeline in enumerate(timelines):
        for whole, part in zip(table, timeline):
            whole[row, -len(part) :] = part
    return Timeline(table.times[group], table.drops[group], table.is_date[group])


def has_sharp_drops(trades: Trades) -> bool:
    """Whether an ex-date leaves a kink or a jump in the value."""
    is_walled = any(barrier.dates is None for barrier in barriers_of(trades))
    return is_walled or isinstance(trades.contract.exercise, American)


def first_wait(line: Timeline, sharp_drops: bool) -> Floats:
    """(n,): the years until the first kink or jump, which is the payoff's if there is no other."""
    is_sharp = line.is_date | ((line.drops > 0) & sharp_drops)
    return np.where(is_sharp, line.times, line.times[:, -1:]).min(1)


def ageing(line: Timeline) -> Floats:
    """(n,): years so few that theta is the slope over them, and that twice as many pass no event."""
    return np.minimum(1e-5 * line.times[:, -1], first_wait(line, sharp_drops=True) / 4)
