"""Every start of every asset in a block, stepped on the same Brownian motions.

A step adds a + b z + c z^2 to the log spot x, as in `common_paths/walk.py`. Arrays are (d, starts, paths), in float32.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from pricing_nn.contracts import Grid
from pricing_nn.contracts.events import MONITORING, Event
from pricing_nn.contracts.replay import TODAY
from pricing_nn.engines.common_paths.layout import Layout
from pricing_nn.engines.common_paths.moves import Extreme, Move
from pricing_nn.engines.common_paths.walk import Terms, with_noise
from pricing_nn.engines.live.bridges import bridged
from pricing_nn.engines.live.payments import Barrier, Sight
from pricing_nn.engines.live.payouts import Payouts, jumps_after
from pricing_nn.markets import GBM, CurveGBM, LocalVol
from pricing_nn.markets.anchored import anchors
from pricing_nn.markets.curves import root
from pricing_nn.markets.local_paths import N_CELLS, step_table
from pricing_nn.problem.live.blocks import Block
from pricing_nn.problem.live.legs import Legs, life_and_day

_LOCAL_STEPS = 18  # in the first year. They are even in sqrt(t), since a smile is as steep as 1 / sqrt(t)
_FILLED_STEPS = 5  # a year, in a lognormal market where monitoring dates lie inside the steps
# A start near a barrier is settled soon, so Sobol's points should reach there.
_FIRST_STOPS = (4 / 365, 16 / 365)
_DRIFT_RATIOS = (-0.25, 0.05)  # two usual drifts of a log spot, over its volatility
_SETTLING = 20 / 365  # until then a local volatility changes from day to day
_SLACK = 0.2  # of a step, by which a period may be longer before it takes another
_NEAR = 2 / 365  # a stop so near a jump of the volatility stands for it


def layout_of(block: Block, legs: Legs, fineness: int) -> Layout:
    """Of what is left after the block's day."""
    contract, days = life_and_day(block.markets)
    day = days[0].item()
    left = contract.life - day
    market = block.markets.market
    jumps = jumps_after(block.markets, day)
    events = legs.stops(contract, day, jumps, fineness)
    monitored = np.array([date for date in contract.dates(MONITORING) if date > day + TODAY])
    stops = [day, *{*events, *jumps}]
    wanted = list(market.breakpoints()) if isinstance(market, CurveGBM | LocalVol) else []
    if len(monitored) > 1:  # on monitoring dates, which then need no bridge
        wanted += [monitored[abs(monitored - day - wait).argmin()].item() for wait in _FIRST_STOPS]
    for date in wanted:
        if day < date < contract.life and min(abs(date - stop) for stop in stops) > _NEAR:
            stops.append(date)

    if isinstance(market, LocalVol):
        power, density = 0.5, _LOCAL_STEPS * fineness
    else:
        power, density = 1.0, _FILLED_STEPS * fineness * (len(monitored) > 1)
    times = [day]
    for start, end in pairwise(sorted(stops)):
        count = max(1, math.ceil(density * (end**power - start**power) - _SLACK))
        if isinstance(market, LocalVol) and end < _SETTLING:
            count *= 3
        times += [*np.linspace(start**power, end**power, count + 1)[1:-1] ** (1 / power), end]
    if block.markets.n_assets == 1:
        times = bridged(times, stops, monitored)
    return Layout(
        Grid(tuple((time - day) / left for time in times), left),
        np.arange(len(times), dtype=float),
        [Event(times.index(date), frozenset(), []) for date in events],
        (monitored - day) / left,
        is_dense=False,  # it draws its own bridges
        is_exact=False,
        needs_highs=False,
        watches_barriers=False,
    )


@dataclass(frozen=True)
class LognormalSteps:
    drift: Tensor  # (steps, d, starts, 1)
    width: Tensor  # (steps, d, starts, 1)

    def terms(self, step: int, x: Tensor) -> Terms:
        return self.drift[step], self.width[step], None


@dataclass(frozen=True)
class LocalSteps:
    """A `StepTable`. Paths read its nearest node, but for the first step, where no spread averages that error out."""

    cells: Tensor  # (steps, 6, nodes of every asset and market)
    first_cell: Tensor  # (d, starts, 1)
    reach: Tensor  # (steps, d, starts, 1)
    offset: Tensor  # (steps, d, starts, 1): from x to the table's own variable

    def terms(self, step: int, x: Tensor) -> Terms:
        y = x + self.offset[step]
        middle = self.first_cell + (N_CELLS / 2 + 0.5 * (step > 0))
        place = torch.addcdiv(middle, y, y.abs().add_(self.reach[step]), value=N_CELLS / 2)
        index = place.int().flatten()
        a, b, c = (row.index_select(0, index).view(x.shape) for row in self.cells[step, :3])
        if step > 0:
            return a, b, c
        rises = place.frac() * self.cells[step, 3:, index].view(3, *x.shape)
        return a + rises[0], b + rises[1], c + rises[2]


def times_of(block: Block, layout: Layout) -> Tensor:
    """(1, steps + 1): the ends of the steps, in years from the first day."""
    markets = block.markets
    day = life_and_day(markets)[1][0]
    return (day + markets.maturity[0] * markets.spot.new_tensor(layout.fractions))[None]


def steps_of(block: Block, times: Tensor) -> LognormalSteps | LocalSteps:
    markets = block.markets
    n_markets, n_spots, _ = block.spots.shape

    def by_start(value: Tensor) -> Tensor:
        """(markets or 1, d, steps) -> (steps, d, starts, 1)."""
        rows = value.expand(n_markets, -1, -1).repeat_interleave(n_spots, 0)
        return rows.permute(2, 1, 0)[..., None].float().contiguous()

    market = markets.market
    if not isinstance(market, LocalVol):
        assert isinstance(market, GBM | CurveGBM)
        width = root(market.variances(times).diff())
        return LognormalSteps(by_start(market.log_drift(times).diff()), by_start(width))

    assets = market.assets(anchors(market).expand(n_markets, -1))
    table = step_table(assets, times, n_markets, torch.float64)
    log_forward = table.pure_forward.log()
    cells = table.cells.clone()
    across = torch.arange(N_CELLS + 1, device=times.device)
    cells[:, 0, table.first_cell + across] += log_forward.diff(dim=0)
    reach, offset = (part[..., 0].permute(1, 2, 0) for part in (table.reach, table.offset - log_forward[:-1]))
    return LocalSteps(cells.float(), by_start(table.first_cell)[0], by_start(reach), by_start(offset))


def moves_of(normals: list[Tensor], layout: Layout, factor: Tensor, bank: Tensor) -> Iterator[Move]:
    """From independent `normals`, one (d, paths) a step, and a `bank` (dates and steps, d, bridges) of others.

    At a share s of a step the motion is s x its end, plus a bridge that is independent of every end. So the paths
    share a bank of bridges, each with both signs.
    """
    row = 0
    for step, independent in enumerate(normals):
        end = factor @ independent
        shares = layout.shares[step]
        if not len(shares):
            yield Move(end)
        elif not layout.is_filled(step):
            yield Move(end, Extreme(end, end.new_ones(())))
        else:
            lengths = end.new_tensor(np.diff(shares, prepend=0, append=1))[:, None, None]
            motions = (lengths.sqrt() * (factor @ bank[row : row + len(lengths)])).cumsum(0)
            row += len(lengths)
            times = end.new_tensor(shares)[:, None, None]
            bridges = motions[:-1] - times * motions[-1]
            bridges = torch.cat([bridges, -bridges], 2)[:, :, None]
            years = layout.grid.maturity * (layout.fractions[step + 1] - layout.fractions[step])
            yield _filled(end, bridges, times[..., None], math.sqrt(years))


def _filled(end: Tensor, bridges: Tensor, shares: Tensor, root_years: float) -> Move:
    """Each start has its own drift, which moves an extreme by the drift x the extreme's time.

    So the extreme is found for two drifts, and the line through both gives its level and its time. A mean time
    would do for a continuous path, but is days off for one that is watched on dates.
    """
    down, up = (ratio * root_years for ratio in _DRIFT_RATIOS)
    ends = end.unflatten(1, (-1, bridges.shape[3]))
    lower, upper = (torch.addcmul(bridges, shares, ends + drift).amin(0).flatten(1) for drift in (down, up))
    time = (upper - lower).div_(up - down)
    return Move(end, Extreme(upper.sub_(time, alpha=up), time))


def sights(
    payouts: Payouts,
    layout: Layout,
    steps: LognormalSteps | LocalSteps,
    barrier: Barrier,
    moves: Iterator[Move],
) -> Iterator[Sight]:
    """At each event, for several assets. `low` is their least over all the monitoring dates so far."""
    x = payouts.start
    low = torch.full_like(x, torch.inf)
    for step, move in enumerate(moves):
        x = payouts.paid(x, step)
        a, b, c = steps.terms(step, x)
        if move.low:
            time = _by_asset(move.low.time)
            lowest = _moved(x + a * time, b, c, move.low.level)
            low = payouts.log_spot(lowest, step, time).clamp_(max=low)
        x = _moved(x + a, b, c, move.end)
        if step + 1 in layout.event_nodes:
            yield Sight(payouts.log_spot(x, step, 1.0), partial(barrier.is_clear, low))


def _moved(drifted: Tensor, b: Tensor, c: Tensor | None, motion: Tensor) -> Tensor:
    """By the Brownian `motion` (d, paths)."""
    return with_noise(drifted.expand(-1, -1, motion.shape[1]).contiguous(), b, c, motion[:, None])


def _by_asset(time: Tensor) -> Tensor:
    return time[:, None] if time.ndim else time
