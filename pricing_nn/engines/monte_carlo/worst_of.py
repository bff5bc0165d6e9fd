"""Notes and barrier puts on the worst asset, integrated exactly along the assets' common move.

One direction of the noise, z, raises every log spot by the same amount, in proportion to a profile in time.
Given the rest, each event is a threshold on z: the trade knocks in below one, and is called above another.
So its value is a sum of normal probabilities and one Black-Scholes term. That is continuous in every input,
which the payoff is not, so its derivatives along a path are unbiased. It is conditioning in the manner of
Achtsis, Cools and Nuyens (2013).

Asset i meets a level L on date t at the threshold

    z + offset_it - noise_it / profile_t,   where offset_it = (log(L / S_i) - drift_i t) / (slope_i profile_t).

The noise holds no spot, level, rate or coupon, so trades and scenarios that differ only in those share it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from pricing_nn import progress
from pricing_nn.contracts.path import log
from pricing_nn.contracts.worst_of import Autocallable, WorstOfBarrierPut
from pricing_nn.engines.monte_carlo.estimators import Draw, Estimator
from pricing_nn.engines.monte_carlo.motion import Motion, delay_map
from pricing_nn.engines.monte_carlo.thresholds import conditional_value, highest, worst
from pricing_nn.problem import Trades
from pricing_nn.simulation import Noise
from pricing_nn.simulation.bridge import bridge_matrix, brownian_bridge, ranked_scrambles

_LEAST_COMMON_SHARE = 0.07  # of that of independent assets at the largest volatility; less smooths too little
_ROWS_AT_ONCE = 8
_LATEST_BEND = 0.125  # of the maturity


def _common_direction(loadings: Tensor) -> tuple[Tensor, Tensor]:
    """(n or 1, d): the unit mix of the drivers that moves all log spots alike; and that move's volatility."""
    loadings = loadings.detach()
    mix = torch.linalg.solve_ex(loadings, torch.ones_like(loadings[:, :, :1])).result[:, :, 0]
    size = mix.norm(dim=1, keepdim=True)
    return mix / size, 1 / size[:, 0]


def has_common_move(trades: Trades) -> Tensor:
    """(n,): the rows that `WorstOf` serves. By exact type, since a subclass may pay something else."""
    if type(trades.payoff) not in (Autocallable, WorstOfBarrierPut):
        return trades.rows(0).bool()
    vol = trades.gbm.vol
    common = _common_direction(trades.gbm.loadings())[1]
    wide = common > _LEAST_COMMON_SHARE * vol.amax(1) / trades.n_assets**0.5
    return wide & (common * trades.maturity.sqrt() > 1e-7) & (trades.spot > 0).all(1)


class BridgeDraw(Draw):
    """Its normals are in order of importance."""

    @cached_property
    def values(self) -> Tensor:
        return brownian_bridge(self.normals, self.grid)


@dataclass(frozen=True)
class Plan:
    """All that the paths need of n trades. It is worked out once, in float64, and kept in float32."""

    loadings: Tensor  # (n, d, d): from the drivers to the noise
    mix: Tensor  # (n, d): from the drivers to z
    slopes: Tensor  # (n, d): how far a unit of z moves each last log spot
    barrier: Tensor  # (n, d, monitoring dates): offsets
    closes: Tensor  # (n, d, 1 + calls): offsets for the strike at maturity, and for each call
    lowest_barrier: Tensor  # (n,): inf if the trade has knocked in today, or else -inf
    gains: Tensor  # (n, calls): what outliving each call adds, in present value
    stake: Tensor  # (n,): what a fall to 0 loses
    first_payment: Tensor  # (n,), in float64: on the first call, or at maturity

    def __getitem__(self, rows: Tensor | slice) -> "Plan":
        return Plan(*(value[rows] for value in vars(self).values()))

    def mean(self, barrier: Tensor, closes: Tensor, z: Tensor, slope: Tensor) -> Tensor:
        """(n,): the price, from the worst asset's thresholds as `conditional_value` takes them."""
        barrier = barrier.maximum(self.lowest_barrier[:, None])
        values = conditional_value(barrier, closes, z, slope, self.gains, self.stake)
        return self.first_payment + values.double().mean(1)


class WorstOf(Estimator):
    """For the trades of one contract."""

    path_cost = 1 / 8  # its numbers are small, and the Python of a chunk is not
    precision = 2e-8

    def __init__(self, trades: Trades, for_greeks: bool) -> None:
        super().__init__(trades.grid())
        schedules = trades.contract.schedules(self.grid.maturity)
        monitored = sorted(set(self.grid.columns(schedules["monitoring_dates"])))
        calls = sorted(set(self.grid.columns(schedules.get("observation_dates", ()))))
        self.monitored_today = 0 in monitored
        self.callable_today = 0 in calls
        # Step k ends on column k + 1 of the grid.
        self.monitored = [column - 1 for column in monitored if column]
        self.calls = [column - 1 for column in calls if column]
        self.closes = [self.grid.n_steps - 1, *self.calls]
        self._closes = torch.tensor(self.closes, device=trades.spot.device)

        # A line smooths the last date most, and a root the early ones too. Derivatives need those smoothed
        # wherever the spots are. A price gains by a line up to the first call.
        first_call = self.grid.fractions[min(self.closes) + 1]
        bend = self.grid.fractions[1] if for_greeks else min(first_call, _LATEST_BEND)
        times = torch.tensor(self.grid.fractions, dtype=torch.float64)
        normals = (times / times.clamp(min=bend).sqrt()).diff() / times.diff().sqrt()
        self.profile = Motion((normals / normals.norm())[None, None], self.grid)
        profile = self.profile.values[0, 0]
        self.weights = (1 / profile).to(trades.spot.device, torch.float32)
        self.z_of_normals = torch.linalg.solve(bridge_matrix(self.grid), profile).to(self.weights)

    def is_continuous(self, trades: Trades) -> bool:
        return True

    def follows_one_asset(self, trades: Trades) -> bool:
        return True

    def smooth_widths(self, trade: Trades) -> Tensor:
        """An event is sharp at the standard deviation to its date, if the asset can reach its level by then."""
        market, times = trade.gbm, trade.times(self.grid)[0, 1:]
        widths = market.vol.T * times.sqrt()
        medians = log(trade.spot.T) + (market.growth() - market.vol.square() / 2).T * times
        sharpest = widths[:, -1:]
        for steps, level in ((self.monitored, _note(trade).barrier), (self.calls, _call_level(trade))):
            reach = widths.maximum((medians - log(level)).abs() / 3)[:, steps]
            sharpest = torch.cat([sharpest, reach], 1)
        return sharpest.amin(1)

    def noises(self, trades: Trades, seed: int) -> list[Noise]:
        return ranked_scrambles(trades.n_assets, self.grid, trades.spot, seed)

    def draw(self, normals: Tensor) -> Draw:
        return BridgeDraw(normals, self.grid)

    def plan(self, trades: Trades) -> Plan:
        market, note = trades.gbm, _note(trades)
        loadings = market.loadings()
        mix = _common_direction(loadings)[0]
        # The direction is held still under derivatives, so the assets' slopes then differ.
        common = loadings @ mix[:, :, None]
        slopes = common * self.profile.horizon(trades).sqrt()[:, None, None] * self._profile_of(trades)
        drift = (market.growth() - market.vol.square() / 2)[:, :, None] * trades.times(self.grid)[:, None, 1:]
        medians = log(trades.spot)[:, :, None] + drift

        def offsets(level: Tensor, steps: list[int]) -> Tensor:
            return ((log(level)[:, None, None] - medians) / slopes)[..., steps].expand(len(trades), -1, -1)

        closes = [offsets(note.strike, self.closes[:1]), offsets(_call_level(trades), self.calls)]
        knocked_in = (trades.spot.amin(1) <= note.barrier) & self.monitored_today
        payments, stake = self._payments(trades)
        parts = [
            loadings / common,
            mix,
            slopes[:, :, -1],
            offsets(note.barrier, self.monitored),
            torch.cat(closes, 2),
            torch.where(knocked_in, torch.inf, -torch.inf),
            payments.diff(),
            stake,
        ]
        rows = (trades.rows(part, *part.shape[1:]).float().contiguous() for part in parts)
        return Plan(*rows, trades.rows(payments[:, 0]))  # type: ignore[call-arg, arg-type]

    def _profile_of(self, trades: Trades) -> Tensor:
        """(n or 1, 1, steps)."""
        profile = self.profile.values
        if (delay := self.profile.delay(trades)) is None:
            return profile.to(trades.spot)
        return profile.to(delay) + delay[:, None, None] * self.profile.delay_slope.to(delay)

    def _payments(self, trades: Trades) -> tuple[Tensor, Tensor]:
        """In present value: what each call and then the maturity pays, (n or 1, calls + 1); and the stake."""
        note, discount = _note(trades), trades.discount()
        if not isinstance(note, Autocallable):
            return discount.new_zeros(1, 1), -note.strike.relu() * discount
        times = trades.times(self.grid)[:, 1:][:, self.calls]
        calls = note.redemption(times) * torch.exp(-trades.market.rate[:, None] * times)
        payments = torch.cat([trades.rows(calls, len(self.calls)), trades.rows(discount)[:, None]], 1)
        if not self.callable_today:
            return payments, discount
        called = trades.spot.amin(1) >= note.autocall_level
        return payments.where(~called[:, None], note.redemption(times.new_zeros(1, 1))), discount * ~called

    def _noise(self, plan: Plan, draw: Draw) -> tuple[Tensor, Tensor, Tensor]:
        """In the first row's market: on the monitoring dates and on the closes, each (d, dates, paths); and z."""
        motion = draw.values.mT
        noise = (plan.loadings[0] @ motion.flatten(1)).view(motion.shape)
        monitored = noise if len(self.monitored) == self.grid.n_steps else noise[:, self.monitored]
        return monitored, noise.index_select(1, self._closes), self._z(plan, draw)

    def _z(self, plan: Plan, draw: Draw) -> Tensor:
        return plan.mix[0].outer(self.z_of_normals).flatten() @ draw.normals.mT.flatten(0, 1)

    def _barriers(self, plan: Plan, noise: Tensor) -> Tensor:
        """(n, d, paths): each asset's threshold, less z."""
        if not self.monitored:
            return noise.new_full((*plan.slopes.shape, noise.shape[2]), -torch.inf)
        return highest(plan.barrier, noise, self.weights[self.monitored])

    def _planned_means(self, plan: Plan, draw: Draw) -> Tensor:
        markets = torch.cat([plan.loadings.flatten(1), plan.mix], 1).unique(dim=0, return_inverse=True)[1]
        means = torch.empty_like(plan.first_payment)
        for market in range(int(markets.max()) + 1):
            rows = (markets == market).nonzero()[:, 0]
            monitored, closing, z = self._noise(plan[rows[:1]], draw)
            for block in rows.split(_ROWS_AT_ONCE):
                part = plan[block]
                barrier = self._barriers(part, monitored).amax(1)
                closes = worst(part.closes, closing, self.weights[self.closes])
                means[block] = part.mean(barrier, closes, z, part.slopes[:, :1])
            progress.tick()
        return means

    def means_of_rows(self, trades: Trades) -> Callable[[Tensor, Draw], Tensor]:
        plan = self.plan(trades)
        return lambda rows, draw: self._planned_means(plan[rows], draw)

    def means(self, trades: Trades, draw: Draw) -> Tensor:
        return self._planned_means(self.plan(trades), draw)

    def differentiable_mean(self, trade: Trades, draw: Draw) -> Tensor:
        """Only the closes and one monitoring date count on each path, so derivatives are taken on those alone."""
        plan, motion = self.plan(trade), draw.values.mT
        d, _, n_paths = motion.shape
        with torch.no_grad():
            monitored, _, z = self._noise(plan, draw)
        steps = motion.new_tensor(self.closes, dtype=torch.long)[:, None].expand(-1, n_paths)
        offsets = plan.closes[0, :, :, None]
        if self.monitored:
            by_date = worst(plan.barrier.detach(), monitored, self.weights[self.monitored])
            nearest = by_date[0].max(0).indices
            steps = torch.cat([steps, steps.new_tensor(self.monitored)[nearest][None]])
            barrier = plan.barrier[0].index_select(1, nearest)
            offsets = torch.cat([offsets.expand(-1, -1, n_paths), barrier[:, None]], 1)
        decisive = self._on_steps(motion, steps)
        if (delay := self.profile.delay(trade)) is not None:
            decisive = decisive + delay.float() * self._delay_slopes(motion, steps)
        noise = (plan.loadings[0] @ decisive.flatten(1)).view(d, -1, n_paths)
        thresholds = offsets - noise / self._on_steps(self._profile_of(trade).mT.float(), steps)
        highest_of_all = thresholds.amax(0)[None]
        leads = (thresholds[:, 0] == highest_of_all[:, 0]).float()
        slope = plan.slopes @ leads / leads.sum(0)
        barrier = highest_of_all[:, -1] if self.monitored else torch.full_like(slope, -torch.inf)
        return plan.mean(barrier, highest_of_all[:, : len(self.closes)], z, slope)

    def _on_steps(self, values: Tensor, steps: Tensor) -> Tensor:
        """(d, steps, paths or 1) -> (d, events, paths), on the closes and then on each path's own last step."""
        values = values.expand(-1, -1, steps.shape[1]) if values.shape[2] > 1 else values
        closes = values[:, self.closes].expand(-1, -1, steps.shape[1])
        if not self.monitored:
            return closes
        if values.shape[2] == 1:
            return torch.cat([closes, values[:, :, 0].index_select(1, steps[-1])[:, None]], 1)
        return torch.cat([closes, values.gather(1, steps[-1:].expand(len(values), 1, -1))], 1)

    def _delay_slopes(self, motion: Tensor, steps: Tensor) -> Tensor:
        """`Motion.delay_slope`, as `_on_steps` would give it, without the cost of every date's."""
        delays = delay_map(self.grid).to(motion)
        closes = delays[self.closes] @ motion
        if not self.monitored:
            return closes
        return torch.cat([closes, (delays[steps[-1]].T.contiguous() * motion).sum(1, keepdim=True)], 1)

    def means_with_each_spot(self, trade: Trades, draw: Draw, spots: Tensor) -> Tensor:
        plan = self.plan(trade.with_values(spot=torch.cat([trade.spot, spots])))
        monitored, closing, z = self._noise(plan, draw)
        closes = torch.addcmul(plan.closes[..., None], closing, self.weights[self.closes][:, None], value=-1)
        barriers = self._barriers(plan, monitored)
        other_barriers, other_closes = _highest_of_the_others(barriers[0]), _highest_of_the_others(closes[0])
        unmoved = plan[:1]
        means = [
            unmoved.mean(
                barrier.maximum(other_barriers), close.maximum(other_closes), z, unmoved.slopes[:, :1]
            )
            for barrier, close in zip(barriers[1:], closes[1:])
        ]
        return torch.stack(means)


def _highest_of_the_others(values: Tensor) -> Tensor:
    """For each asset of `values` (d, ...): the highest of those before it and those after it."""
    before = [torch.full_like(values[0], -torch.inf)]
    after = before.copy()
    for first, last in zip(values[:-1], reversed(values[1:].unbind())):
        before.append(before[-1].maximum(first))
        after.append(after[-1].maximum(last))
    return torch.stack(before).maximum(torch.stack(after[::-1]))


def _note(trades: Trades) -> Autocallable | WorstOfBarrierPut:
    assert isinstance(trades.payoff, Autocallable | WorstOfBarrierPut)
    return trades.payoff


def _call_level(trades: Trades) -> Tensor:
    return getattr(trades.payoff, "autocall_level", trades.spot.new_ones(1))
