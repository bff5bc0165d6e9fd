"""One trade in one market, made ready to be valued on any chunk of noise.

A spot is D + U exp(x), where D is the worth of its cash dividends to come, and x starts at 0. A step adds
a + b z + c z^2 to x, for a normal z. Inside it, where the Brownian motion is at m after a share s of the step,
it has added a s + b m + c m^2. Arrays are (d, paths), in float32.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from pricing_nn.contracts import Path, Stepwise
from pricing_nn.contracts.events import Seen
from pricing_nn.contracts.knock import Knockable
from pricing_nn.engines.common_paths.layout import Layout
from pricing_nn.engines.common_paths.moves import Extreme, Move
from pricing_nn.engines.common_paths.noise import REPLICATES
from pricing_nn.markets import CurveGBM, LocalVol
from pricing_nn.markets.correlated import common_factor
from pricing_nn.markets.curve_gbm import likeness
from pricing_nn.markets.curves import root
from pricing_nn.markets.local_paths import N_CELLS, step_table
from pricing_nn.problem import Trades

_ROWS_AT_ONCE = 32  # whose tables are made together
_SAME_FACTOR = 1e-5  # variants whose correlations agree so closely share their Brownian motions

Terms = tuple[Tensor, Tensor, Tensor | None]  # a, b and c


@dataclass(frozen=True)
class LognormalSteps:
    drift: Tensor  # (steps, d, 1)
    width: Tensor  # (steps, d, 1)

    def terms(self, step: int, x: Tensor) -> Terms:
        return self.drift[step], self.width[step], None


@dataclass(frozen=True)
class LocalSteps:
    """A `StepTable`, read at the nearest node: half the lookups, and an error of the same order in the nodes' gap."""

    nodes: Tensor  # (steps, 3, d x nodes)
    reach: Tensor  # (steps, d, 1)
    offset: Tensor  # (steps, d, 1): from x to the table's own variable
    middle: Tensor  # (d, 1): the number of each asset's middle node, and a half

    def terms(self, step: int, x: Tensor) -> Terms:
        y = x + self.offset[step]
        node = torch.addcdiv(self.middle, y, y.abs().add_(self.reach[step]), value=N_CELLS / 2)
        index = node.long().flatten()
        a, b, c = (row.index_select(0, index).view(x.shape) for row in self.nodes[step])
        return a, b, c


@dataclass(frozen=True, eq=False)
class Walk:
    trade: Trades
    layout: Layout
    steps: LognormalSteps | LocalSteps
    factors: Tensor  # (steps, d, d), of the correlations
    unit: Tensor  # (d, 1): U
    floor: Tensor | None  # (steps + 1, d, 1): D, if there are cash dividends

    @cached_property
    def noise_key(self) -> tuple[int, bytes]:
        """Walks that agree in it take the same moves."""
        return id(self.layout), (self.factors / _SAME_FACTOR).round().int().cpu().numpy().tobytes()

    @cached_property
    def _dates(self) -> tuple[Tensor, Tensor]:
        times = self.trade.times(self.layout.grid)
        return times, self.trade.market.accrued(times)

    @cached_property
    def _in_float32(self) -> Trades:
        return self.trade.to(torch.float32)

    @cached_property
    def _discount(self) -> Tensor:
        return self.trade.discount()

    def means(self, moves: list[Move]) -> Tensor:
        """(replicates,): of the discounted payoff, in float64."""
        times, accrued = self._dates
        payoff = self._in_float32.payoff
        sights = self.sights(moves)
        if isinstance(payoff, Stepwise) and payoff.is_folded():
            paid = self._discount * payoff.fold(self.layout.events, sights, times.float(), accrued.float())
        elif self.layout.watches_barriers:
            assert isinstance(payoff, Knockable)
            paid = self._discount * _barrier_payment(payoff, next(sights))
        else:
            spots = torch.stack([seen.close.permute(2, 1, 0) for seen in sights]).double().permute(3, 2, 0, 1)
            paid = self.trade.discounted_payoff(Path(spots, times, self.layout.grid, self._vol, accrued))
        return paid.reshape(-1, REPLICATES).mean(0)

    @cached_property
    def _vol(self) -> Tensor:
        return self.trade.typical_vol()

    def sights(self, moves: list[Move]) -> Iterator[Seen]:
        """What each event sees. Nothing else of the paths is kept."""
        x = torch.zeros_like(moves[0].end)
        close = self._in_float32.spot.T.expand_as(x)
        nothing = x.new_full((1, 1), torch.inf)
        step = 0
        for event, node in zip(self.layout.events, self.layout.event_nodes):
            low, high = (close, close) if 0 in event.monitored else (nothing, -nothing)
            while step < node:
                move = moves[step]
                a, b, c = self.steps.terms(step, x)
                start = x
                x = with_noise(start + a, b, c, move.end)
                if move.low:
                    low = self._spots_at(move.low, step, start, (a, b, c)).clamp_(max=low)
                if move.high:
                    high = self._spots_at(move.high, step, start, (a, b, c)).clamp_(min=high)
                step += 1
            if step:
                close = _exp(x).mul_(self.unit)
                if self.floor is not None:
                    close += self.floor[step]
            yield Seen(*(part.expand_as(x).T[:, None] for part in (close, low, high)))

    def _spots_at(self, extreme: Extreme, step: int, start: Tensor, terms: Terms) -> Tensor:
        a, b, c = terms
        x = with_noise(torch.addcmul(start, a, extreme.time), b, c, extreme.level)
        spots = _exp(x).mul_(self.unit)
        if self.floor is not None:
            spots += torch.lerp(self.floor[step], self.floor[step + 1], extreme.time)
        return spots


def _barrier_payment(payoff: Knockable, seen: Seen) -> Tensor:
    close, low, high = (part[..., 0] for part in (seen.close, seen.low, seen.high))
    is_hit = (payoff.knocked_in > 0) | (low.isfinite() & (payoff.is_hit(low) | payoff.is_hit(high)))
    unhit = ~is_hit * payoff.if_never_hit(close)
    return unhit if payoff.knocks_out else unhit + is_hit * payoff.option(close)


def _exp(x: Tensor) -> Tensor:
    """On a CPU torch's exp2 is much quicker than its exp."""
    return (x * math.log2(math.e)).exp2_()


def with_noise(x: Tensor, b: Tensor, c: Tensor | None, z: Tensor) -> Tensor:
    """In place."""
    return x.addcmul_(b if c is None else torch.addcmul(b, c, z), z)


def walks_of(trades: Trades, layout: Layout) -> list[Walk]:
    """One for each row. The rows are variants of the trade whose layout it is."""
    make = _local_walks if isinstance(trades.market, LocalVol) else _lognormal_walks
    return [walk for part in trades.chunks(_ROWS_AT_ONCE) for walk in make(part, layout, layout.times(part))]


def _lognormal_walks(trades: Trades, layout: Layout, times: Tensor) -> Iterator[Walk]:
    market = trades.lognormal
    drift = market.log_drift(times).diff().mT[..., None].float()
    width = root(market.variances(times).diff()).mT[..., None].float()
    corr = market.corr[:, None]
    # Elsewhere what this corrects is part of the steps' bias, which is measured.
    if layout.is_exact and isinstance(market, CurveGBM) and market.vol_curves:
        corr = corr * likeness(market.overlaps(times).diff().permute(0, 3, 1, 2))
    factors = common_factor(corr.flatten(0, 1)).unflatten(0, corr.shape[:2]).float()
    factors = factors.expand(len(trades), layout.n_steps, -1, -1)
    for row, trade in enumerate(trades.chunks(1)):
        steps = LognormalSteps(drift[row], width[row])
        yield Walk(trade, layout, steps, factors[row], trade.spot.T.float(), None)


def _local_walks(trades: Trades, layout: Layout, times: Tensor) -> Iterator[Walk]:
    market = trades.market
    assert isinstance(market, LocalVol)
    table = step_table(market.assets(trades.spot), times, len(trades), torch.float64)
    factors = market.factor().float()[:, None].expand(len(trades), layout.n_steps, -1, -1)
    across = torch.arange(N_CELLS + 1, device=times.device)
    middle = (N_CELLS + 1) * (torch.arange(trades.n_assets, device=times.device)[:, None] + 0.5)
    for row, trade in enumerate(trades.chunks(1)):
        forward = table.pure_forward[:, row].clamp(min=1e-30)
        growth = (forward / forward[0]).log()
        nodes = table.cells[:, :3, table.first_cell[row] + across]
        nodes[:, 0] += growth.diff(dim=0)
        offset = table.offset[:, row] - growth[:-1]
        steps = LocalSteps(
            nodes.flatten(2).float(), table.reach[:, row].float(), offset.float(), middle.float()
        )
        floor = table.floor[:, row].float() if market.cash_dividends else None
        yield Walk(trade, layout, steps, factors[row], forward[0].float(), floor)
