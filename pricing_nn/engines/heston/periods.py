"""The stretches of a trade's life in which Heston's PDE has one operator and equal steps."""

from typing import NamedTuple

import numpy as np
import torch

from pricing_nn.engines.one_factor.mesh import Flags, Floats, as_array
from pricing_nn.engines.one_factor.timeline import Timeline, events_of, has_sharp_drops, stacked
from pricing_nn.markets import Carried, Heston
from pricing_nn.problem import Trades

STEPS = 4  # that each level adds, at least

_STAGES = np.array([0.31, 0.62, 0.88])  # of a span: steps are short while the kink at its end is sharp
_SHORTEST_STAGED = 0.123  # of the maturity; not round, so that theta's bump takes no usual span across it


class Period(NamedTuple):
    years: Floats  # (n,)
    n_steps: int
    carry: Floats  # (3, n): the means of the rate, of the spot's growth, and of a quanto's fx_corr x fx_vol
    drop: Floats  # (n,): the cash dividend at its end
    ends_on_date: Flags  # (n,)


def _staged(events: Timeline, sharp_drops: bool) -> Timeline:
    """Cuts the trade's life into stages, or with `sharp_drops` each long span between ex-dates."""
    if events.is_date.any():
        return events
    is_end = (events.drops > 0) & sharp_drops
    is_end[[0, -1]] = True
    ends = events.times[is_end]
    cuts = ends[:-1, None] + np.diff(ends)[:, None] * _STAGES
    times = np.union1d(events.times, cuts[np.diff(ends) > _SHORTEST_STAGED * ends[-1]])
    drops = np.bincount(np.searchsorted(times, events.times), events.drops, len(times)).astype(float)
    return Timeline(times, drops, np.zeros(len(times), bool))


def timeline_of(trades: Trades, later: Trades | None = None) -> Timeline:
    """The ends of the periods of `trades`, or of the same a little `later`."""
    timelines, group = events_of(later or trades, trades.grid())
    return stacked([_staged(events, has_sharp_drops(trades)) for events in timelines], group)


def _mean_carry(trades: Trades, times: Floats) -> Floats:
    """(3, n, k) for the periods between `times` (n, k + 1)."""
    market = trades.market
    years = np.diff(times)
    if isinstance(market, Heston):
        rates = (market.rate[:, None], market.growth(), market.rate.new_zeros(1, 1))
        return np.stack([np.broadcast_to(as_array(rate), years.shape) for rate in rates])
    assert isinstance(market, Carried)
    ends = torch.from_numpy(times).to(trades.spot)
    totals = [market.accrued(ends), market.log_growth(ends)[:, 0], market.quanto_totals(ends)[:, 0]]
    return as_array(torch.stack(totals).diff()) / years.clip(1e-300)


def periods_of(trades: Trades, line: Timeline, level: int) -> list[Period]:
    """Back from maturity."""
    years = np.diff(line.times)
    longest_step = 1 / STEPS if line.is_date.any() else _STAGES[0]  # of the maturity, at level 1
    counts = np.ceil((years / line.times[:, -1:]).max(0) / longest_step - 0.01).clip(1)
    carry = _mean_carry(trades, line.times)
    return [
        Period(
            years[:, k], level * int(counts[k]), carry[..., k], line.drops[:, k + 1], line.is_date[:, k + 1]
        )
        for k in reversed(range(len(counts)))
    ]
