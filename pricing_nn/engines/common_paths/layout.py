"""Where one trade's paths step, and which monitoring dates fall inside each step.

A lognormal path steps from each date to the next, which is exact. Under local volatility the steps are even in the
root of time, since a smile is steepest near today. Where monitoring dates are many, those inside a step are filled in.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from pricing_nn.contracts import PAYOFFS, Grid, Stepwise
from pricing_nn.contracts.dates import SAME_TIME
from pricing_nn.contracts.events import MONITORING, Event
from pricing_nn.contracts.knock import Knockable
from pricing_nn.markets import Carry, CurveGBM, LocalVol
from pricing_nn.problem import Trades

_LOCAL_STEPS = 8  # in the first year under local volatility, and in all
_FILLED_STEPS = 4  # a year, in a lognormal market where monitoring dates are filled in
_SPARSE_DATES = 26  # a year: so few monitoring dates are cheaper to step to than to fill in
_SLACK = 0.2  # of a step, by which a period may be longer before it takes another
_NEAR = 1e-3  # of the maturity: a date so near a jump stands for it


def is_settled_at_maturity(trades: Trades) -> Tensor:
    """(n,): the discrete barriers that pay nothing at a hit, and so need only the lowest and highest spots."""
    payoff = trades.payoff
    if not isinstance(payoff, Knockable) or type(payoff) not in PAYOFFS.values():
        return trades.rows(0).bool()
    return (trades.rows(payoff.at_hit()) == 0) & (payoff.monitoring == "discrete")


@dataclass(frozen=True, eq=False)
class Layout:
    grid: Grid  # the dates that are stepped to
    nodes: np.ndarray  # the ends of the steps, from 0, as columns of that grid: 1.5 is midway between two
    events: list[Event]  # each `column` is in that grid, and `monitored` in that of all the contract's dates
    monitored: np.ndarray  # the monitoring dates after today, as fractions of the maturity
    is_dense: bool  # whether those are left out of the grid
    is_exact: bool  # whether shorter steps would change nothing
    needs_highs: bool
    watches_barriers: bool  # whether it `is_settled_at_maturity`

    @classmethod
    def of(cls, trade: Trades, like: "Layout | None" = None) -> "Layout":
        """With `like`, the layout of the same trade on an earlier day, it takes that one's last steps."""
        maturity = trade.maturity.item()
        payoff = trade.payoff
        dates = Grid.of(trade.contract.schedules(maturity), maturity)
        if payoff.path_dependent and not trade.contract.schedules(maturity):
            dates = replace(trade.grid(), substeps=())
        watches_barriers = like.watches_barriers if like else bool(is_settled_at_maturity(trade))
        everywhere = range(dates.n_steps + 1)
        if isinstance(payoff, Stepwise) and payoff.is_folded():
            events = payoff.events(dates)
        elif watches_barriers:
            events = [
                Event(
                    dates.n_steps, frozenset(), dates.columns(trade.contract.schedules(maturity)[MONITORING])
                )
            ]
        else:
            events = [Event(column, frozenset(), []) for column in everywhere]

        kept = {0, *(event.column for event in events)}
        is_dense = like.is_dense if like else len(everywhere) - len(kept) > _SPARSE_DATES * maturity
        columns = sorted(kept | _turning_columns(trade, dates)) if is_dense else list(everywhere)
        places = {column: place for place, column in enumerate(columns)}
        fractions = np.array(dates.fractions)
        is_local = isinstance(trade.market, LocalVol)
        if is_local:  # near today a smile is as steep as 1 / sqrt(t), so the steps are even in sqrt(t)
            stops = _with_last_expiries(fractions[columns], trade)
            nodes = _nodes(stops, _LOCAL_STEPS * math.sqrt(max(maturity, 1)), power=0.5)
            stop_columns = np.interp(stops, fractions[columns], np.arange(len(columns)))
            nodes = np.interp(nodes, np.arange(len(stops)), stop_columns)
        else:
            nodes = _nodes(fractions[columns], _FILLED_STEPS * maturity * is_dense, power=1)
        if like:
            later = like.nodes + (nodes[-1] - like.nodes[-1])
            later = later[later >= 0]
            nodes = np.concatenate([nodes[nodes < later[0]], later])
        return cls(
            Grid(tuple(fractions[columns].tolist()), maturity),
            nodes,
            [replace(event, column=places[event.column]) for event in events],
            fractions[[column for event in events for column in event.monitored if column]],
            is_dense,
            is_exact=not (is_local or is_dense),
            needs_highs=not (type(payoff) in PAYOFFS.values() and getattr(payoff, "ranking", 0) == -1),
            watches_barriers=watches_barriers,
        )

    @property
    def n_steps(self) -> int:
        return len(self.nodes) - 1

    def halved(self) -> "Layout":
        halves = np.arange(2 * self.n_steps + 1) / 2
        return replace(self, nodes=np.interp(halves, halves[::2], self.nodes))

    @cached_property
    def fractions(self) -> np.ndarray:
        """The nodes, as fractions of the maturity."""
        return np.interp(self.nodes, np.arange(self.grid.n_steps + 1), self.grid.fractions)

    @cached_property
    def event_nodes(self) -> list[int]:
        return np.searchsorted(self.nodes, [event.column for event in self.events]).tolist()

    def times(self, trades: Trades) -> Tensor:
        """(n, steps + 1): the nodes in years. For theta they keep their places between the dates."""
        dates = trades.times(self.grid).expand(len(trades), -1)
        nodes = dates.new_tensor(self.nodes)
        before = nodes.long().clamp(max=self.grid.n_steps - 1)
        return torch.lerp(dates[:, before], dates[:, before + 1], nodes - before)

    @cached_property
    def shares(self) -> list[np.ndarray]:
        """For each step, its monitoring dates as shares of its length: above 0, and up to 1."""
        ends = self.fractions
        step = np.searchsorted(ends, self.monitored - SAME_TIME).clip(1) - 1
        shares = (self.monitored - ends[step]) / np.diff(ends)[step]
        shares[self.monitored > ends[step + 1] - SAME_TIME] = 1
        return np.split(shares, np.searchsorted(step, np.arange(1, self.n_steps)))

    def is_filled(self, step: int) -> bool:
        """Whether a monitoring date lies before its end."""
        return len(self.shares[step]) > 0 and self.shares[step][0] < 1

    @cached_property
    def splits(self) -> list[tuple[int, int, int]]:
        """A Brownian bridge, as the start, the middle and the end of each span in turn. Events come first."""
        times = self.fractions
        events = np.array(self.event_nodes)
        spans = [(0, self.n_steps)]
        splits = []
        for left, right in spans:
            if right - left > 1:
                inside = events[(left < events) & (events < right)]
                if not len(inside):
                    inside = np.arange(left + 1, right)
                middle = int(inside[abs(2 * times[inside] - times[left] - times[right]).argmin()])
                splits.append((left, middle, right))
                spans += [(left, middle), (middle, right)]
        return splits


def _nodes(fractions: np.ndarray, n_steps: float, power: float) -> np.ndarray:
    """About `n_steps` steps that are even in that power of the time, and at least one from each date to the next."""
    nodes = [0.0]
    for column, (start, end) in enumerate(pairwise(fractions.tolist())):
        length = end**power - start**power
        count = math.ceil(n_steps * length - _SLACK)
        inner = ((start**power + length * k / count) ** (1 / power) for k in range(1, count))
        nodes += [column + (time - start) / (end - start) for time in inner]
        nodes.append(column + 1.0)
    return np.array(nodes)


def _with_last_expiries(fractions: np.ndarray, trade: Trades) -> np.ndarray:
    """A local volatility jumps at its surface's last expiry. Halving would not measure the bias of a step across it."""
    assert isinstance(trade.market, LocalVol)
    for surface in trade.market.surfaces():
        expiry = surface.smiles.times[-1] / trade.maturity.item()
        if expiry < 1 and not surface.smiles.flat and abs(fractions - expiry).min() > _NEAR:
            fractions = np.union1d(fractions, [expiry])
    return fractions


def _turning_columns(trade: Trades, dates: Grid) -> set[int]:
    """The dates on both sides of each ex-date, and at each jump of a lognormal volatility.

    A step that is filled in may then take its spot to be continuous, and its volatility to be steady.
    """
    market = trade.market
    years = np.array(dates.fractions) * dates.maturity
    columns: list[int] = []
    if isinstance(market, Carry) and market.cash_dividends:
        after = np.searchsorted(years, market.ex_dates()[0][0].cpu().numpy() * (1 - 1e-6))
        after = after[(after > 0) & (after < len(years))]
        columns += [*(after - 1).tolist(), *after.tolist()]
    if isinstance(market, CurveGBM):
        columns += np.searchsorted(years, market.forward_vols()[0].cpu().numpy()).tolist()
    return {column for column in columns if column < len(years)}
