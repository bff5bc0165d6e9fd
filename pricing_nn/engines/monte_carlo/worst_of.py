"""Notes and barrier puts on the worst asset, integrated exactly along the assets' common move.

One direction of the noise, z, raises every log spot by the same amount, in proportion to a profile in time.
Given the rest, each event is a threshold on z: the trade knocks in below one, and is called above another.
So its value is a sum of normal probabilities and one Black-Scholes term. That is continuous in every input,
which the payoff is not, so its derivatives along a path are unbiased. It is conditioning in the manner of
Achtsis, Cools and Nuyens (2013).

If a unit of z moves asset i's log spot on date t by slope_it, the asset meets a level L at the threshold

    z + offset_it - noise_it,   offset_it = (log(L / S_i) - drift_i t) / slope_it,

where noise_it is its random move over slope_it. That holds no spot, level, rate or coupon, so trades and
scenarios that differ only in those share it.

Paths are in float32, and hold only numbers near 1 in size. Levels, drifts, payments and sums are in float64, as is
all of a Greek that needs very small bumps.
"""

from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor

from pricing_nn import progress
from pricing_nn.contracts.worst_of import Autocallable, Phoenix, ReverseConvertible, WorstOfBarrierPut
from pricing_nn.engines.monte_carlo.estimators import Draw, Estimator
from pricing_nn.engines.monte_carlo.motion import delay_map
from pricing_nn.engines.monte_carlo.note_plan import Plan, Planner, common_direction
from pricing_nn.engines.monte_carlo.thresholds import highest, highest_of_the_others, place_of_highest, worst
from pricing_nn.markets import CurveGBM
from pricing_nn.problem import Trades
from pricing_nn.simulation import Noise
from pricing_nn.simulation.bridge import brownian_bridge, ranked_scrambles

_LEAST_COMMON_SHARE = 0.07  # of that of independent assets at the largest volatility; less smooths too little
_ROWS_AT_ONCE = 8


def has_common_move(trades: Trades) -> Tensor:
    """(n,): the rows that `WorstOf` serves. By exact type, since a subclass may pay something else."""
    if type(trades.payoff) not in (Autocallable, Phoenix, ReverseConvertible, WorstOfBarrierPut):
        return trades.rows(0).bool()
    market = trades.lognormal
    if isinstance(market, CurveGBM) and market.vol_curves:  # no one direction then moves all the spots alike
        return trades.rows(0).bool()
    vol = market.vol
    common = common_direction(market.loadings())[1]
    wide = common > _LEAST_COMMON_SHARE * vol.amax(1) / trades.n_assets**0.5
    knocked_in = trades.values()["knocked_in"]
    is_settled = (knocked_in == 0) | (knocked_in == 1)  # a sample of a range is neither
    return wide & is_settled & (common * trades.maturity.sqrt() > 1e-7) & (trades.spot > 0).all(1)


class BridgeDraw(Draw):
    """Its normals are in order of importance."""

    @cached_property
    def values(self) -> Tensor:
        return brownian_bridge(self.normals, self.grid)


class WorstOf(Estimator):
    """For the trades of one contract."""

    path_cost = 1 / 8  # larger chunks, since float32 is quick and the Python of a chunk is not

    def __init__(self, trades: Trades, for_greeks: bool) -> None:
        self.planner = Planner(trades, for_greeks)
        super().__init__(self.planner.grid)
        self.monitored = torch.tensor(self.planner.monitored, dtype=torch.long, device=trades.spot.device)
        self.closes = torch.tensor(self.planner.closes, device=trades.spot.device)
        if self.planner.dtype == torch.float32:
            self.precision = 2e-8
        self._last: tuple[Trades, Plan] | None = None

    def is_continuous(self, trades: Trades) -> bool:
        return True

    def follows_one_asset(self, trades: Trades) -> bool:
        return True

    def smooth_widths(self, trade: Trades) -> Tensor:
        return self.planner.smooth_widths(trade)

    def noises(self, trades: Trades, seed: int) -> list[Noise]:
        return ranked_scrambles(trades.n_assets, self.grid, trades.spot, seed)

    def draw(self, normals: Tensor) -> Draw:
        return BridgeDraw(normals.to(self.planner.dtype), self.grid)

    def _noise(self, plan: Plan, draw: Draw) -> tuple[Tensor, Tensor, Tensor]:
        """In the first row's market: on the monitoring dates and on the closes, each (d, dates, paths); and z."""
        motion = draw.values.mT
        noise = (plan.loadings[0].detach() @ motion.flatten(1)).view(motion.shape)
        noise *= self.planner.inverse_profile[:, None]
        monitored = (
            noise if len(self.monitored) == self.grid.n_steps else noise.index_select(1, self.monitored)
        )
        z = plan.mix[0].outer(self.planner.z_of_normals).flatten() @ draw.normals.mT.flatten(0, 1)
        return monitored, noise.index_select(1, self.closes), z

    def _barriers(self, plan: Plan, noise: Tensor) -> Tensor:
        """(n, d, paths): each asset's threshold, less z."""
        if not len(self.monitored):
            return noise.new_full((*plan.slopes.shape, noise.shape[2]), -torch.inf)
        return highest(plan.barrier, noise)

    def _means_of_plan(self, plan: Plan, draw: Draw) -> Tensor:
        """Rows with the same loadings share their noise."""
        markets = torch.cat([plan.loadings.flatten(1), plan.mix], 1).unique(dim=0, return_inverse=True)[1]
        means = torch.empty_like(plan.first_payment)
        for market in range(int(markets.max()) + 1):
            rows = (markets == market).nonzero()[:, 0]
            sharing = plan[rows]
            monitored, closing, z = self._noise(sharing, draw)
            for start in range(0, len(rows), _ROWS_AT_ONCE):
                block = slice(start, start + _ROWS_AT_ONCE)
                part = sharing[block]
                barrier = self._barriers(part, monitored).amax(1)
                means[rows[block]] = part.mean(barrier, worst(part.closes, closing), z, part.slopes[:, :1])
            progress.tick()
        return means

    def means_of_rows(self, trades: Trades) -> Callable[[Tensor, Draw], Tensor]:
        plan = self.planner.plan(trades)
        return lambda rows, draw: self._means_of_plan(plan[rows], draw)

    def means(self, trades: Trades, draw: Draw) -> Tensor:
        return self._means_of_plan(self.planner.plan(trades), draw)

    def _remembered_plan(self, trades: Trades) -> Plan:
        """Differences ask for the same bumps on every chunk."""
        if not (
            self._last and all(map(torch.equal, trades.values().values(), self._last[0].values().values()))
        ):
            self._last = trades, self.planner.plan(trades)
        return self._last[1]

    def means_with_each_spot(self, trade: Trades, draw: Draw, spots: Tensor) -> Tensor:
        moved = (spots != trade.spot).any(1).nonzero()[:, 0]
        plan = self._remembered_plan(trade.with_values(spot=torch.cat([trade.spot, spots[moved]])))
        monitored, closing, z = self._noise(plan, draw)
        barriers = self._barriers(plan, monitored)
        closes = plan.closes[0, :, :, None] - closing
        other_barriers = highest_of_the_others(barriers[0])
        other_closes = highest_of_the_others(closes)
        unmoved = plan[:1]
        slope = unmoved.slopes[:, :1]
        means = unmoved.mean(barriers[:1].amax(1), closes.amax(0)[None], z, slope).repeat(*spots.shape)
        for row, barrier, offsets in zip(moved.tolist(), barriers[1:], plan.closes[1:]):
            closes = (offsets[..., None] - closing).maximum(other_closes)
            means[row] = unmoved.mean(barrier.maximum(other_barriers), closes, z, slope)
        return means

    def differentiable_mean(self, trade: Trades, draw: Draw) -> Tensor:
        """On each path only the closes and one monitoring date count, so derivatives are taken on those alone."""
        plan, motion = self.planner.plan(trade), draw.values.mT
        monitored, _, z = self._noise(plan, draw)
        profile = self.planner.profile_of(trade)[0, 0].to(motion)
        delay = self.planner.profile.delay(trade)

        def thresholds(offsets: Tensor, steps: Tensor) -> Tensor:
            """Less z, (d, dates, paths), on the steps (dates, 1) or (1, paths)."""
            values = _on_steps(motion, steps)
            if delay is not None:
                values = values + delay.to(motion) * _delay_slopes(
                    motion, delay_map(self.grid).to(motion), steps
                )
            noise = (plan.loadings[0] @ values.flatten(1)).view(values.shape)
            return offsets - noise * (1 / profile[steps])

        closes = thresholds(plan.closes[0, :, :, None], self.closes[:, None])
        worst_closes = closes.amax(0)[None]
        leads = (closes[:, 0] == worst_closes[:, 0]).to(motion)
        slope = plan.slopes @ leads / leads.sum(0)
        barrier = torch.full_like(slope, -torch.inf)
        if len(self.monitored):
            nearest = place_of_highest(worst(plan.barrier.detach(), monitored)[0])
            offsets = plan.barrier[0].index_select(1, nearest)[:, None]
            barrier = thresholds(offsets, self.monitored[nearest][None]).amax(0)
        return plan.mean(barrier, worst_closes, z, slope)


def _on_steps(motion: Tensor, steps: Tensor) -> Tensor:
    """(d, steps, paths) -> (d, dates, paths), for dates that all paths share (dates, 1) or their own (1, paths)."""
    if steps.shape[1] == 1:
        return motion.index_select(1, steps[:, 0])
    return motion.gather(1, steps.expand(len(motion), -1, -1))


def _delay_slopes(motion: Tensor, delays: Tensor, steps: Tensor) -> Tensor:
    """Likewise `Motion.delay_slope`, without the cost of every date's."""
    if steps.shape[1] == 1:
        return delays[steps[:, 0]] @ motion
    return (delays[steps[0]].T.contiguous() * motion).sum(1, keepdim=True)
