"""What `worst_of.py` works out before any path is drawn: a note's dates, offsets and payments."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from pricing_nn.contracts.notes import OBSERVATIONS, CallableNote, Note
from pricing_nn.contracts.path import log
from pricing_nn.contracts.worst_of import Phoenix, ReverseConvertible, WorstOfBarrierPut
from pricing_nn.engines.monte_carlo.coupons import expected_coupons
from pricing_nn.engines.monte_carlo.motion import Motion
from pricing_nn.engines.monte_carlo.thresholds import conditional_value
from pricing_nn.problem import Trades
from pricing_nn.simulation.bridge import bridge_matrix

_LATEST_BEND = 0.125  # of the maturity
_NARROW = 0.005  # of the strike: over a smaller move of a spot, float32 would lose its gamma


def common_direction(loadings: Tensor) -> tuple[Tensor, Tensor]:
    """(n or 1, d): the unit mix of the drivers that moves all log spots alike; and that move's volatility."""
    loadings = loadings.detach()
    mix = torch.linalg.solve_ex(loadings, torch.ones_like(loadings[:, :, :1])).result[:, :, 0]
    size = mix.norm(dim=1, keepdim=True)
    return mix / size, 1 / size[:, 0]


@dataclass(frozen=True)
class Plan:
    """All that the paths need of n trades. It is worked out once, in float64, and then rounded."""

    first_payment: Tensor  # (n,), in float64: on the first call or at maturity, and the sure coupons
    has_memory: bool
    loadings: Tensor  # (n, d, d): from the drivers to the noise
    mix: Tensor  # (n, d): from the drivers to z
    slopes: Tensor  # (n, d): how far a unit of z moves each last log spot
    barrier: Tensor  # (n, d, monitoring dates): offsets
    closes: Tensor  # (n, d, closes): offsets for the strike at maturity, each call, and each coupon barrier
    lowest_barrier: Tensor  # (n,): inf if the trade has knocked in, or else -inf
    gains: Tensor  # (n, calls): what outliving each call adds, in present value
    stake: Tensor  # (n,): what a fall to 0 loses
    coupons: Tensor  # (n, coupon barriers): a coupon on each date, in present value
    owed: Tensor  # (n,): the coupons that have been missed

    def __getitem__(self, rows: Tensor | slice) -> "Plan":
        parts = {name: value[rows] for name, value in vars(self).items() if name != "has_memory"}
        return replace(self, **parts)

    def mean(self, barrier: Tensor, closes: Tensor, z: Tensor, slope: Tensor) -> Tensor:
        """(n,): the price, from the worst asset's thresholds as `conditional_value` takes them."""
        barrier = barrier.maximum(self.lowest_barrier[:, None])
        end = 1 + self.gains.shape[1]
        values = conditional_value(barrier, closes[:, :end], z, slope, self.gains, self.stake)
        if self.coupons.shape[1]:
            owed = self.owed if self.has_memory else None
            counts = expected_coupons(closes[:, 1:end] + z, closes[:, end:] + z, owed)
            values = values + (counts * self.coupons[:, :, None]).sum(1)
        return self.first_payment + values.double().mean(1)


class Planner:
    """For the trades of one contract, or for the Greeks of one trade. Its lists of steps have the dates after today."""

    def __init__(self, trades: Trades, for_greeks: bool) -> None:
        self.grid = trades.grid()
        schedules = trades.contract.schedules(self.grid.maturity)
        monitored = sorted(set(self.grid.columns(schedules["monitoring_dates"])))
        self.observations = self.grid.columns(schedules.get(OBSERVATIONS, ()))
        calls = self.observations if isinstance(trades.payoff, CallableNote) else []
        self.monitored_today = 0 in monitored
        self.callable_today = 0 in calls
        # Step k ends on column k + 1 of the grid.
        self.monitored = [column - 1 for column in monitored if column]
        self.calls = [column - 1 for column in calls if column]
        self.coupons = self.calls if isinstance(trades.payoff, Phoenix) else []
        self.closes = [self.grid.n_steps - 1, *self.calls, *self.coupons]

        self.dtype = torch.float32
        if for_greeks and (self.smooth_widths(trades) * trades.spot / trades.level()).min() < _NARROW:
            self.dtype = torch.float64

        # A line smooths the last date most, and a root the early ones too. Derivatives need those smoothed
        # wherever the spots are. A price gains by a line up to the first call.
        first_call = self.grid.fractions[min(self.closes) + 1]
        bend = self.grid.fractions[1] if for_greeks else min(first_call, _LATEST_BEND)
        times = torch.tensor(self.grid.fractions, dtype=torch.float64)
        normals = (times / times.clamp(min=bend).sqrt()).diff() / times.diff().sqrt()
        self.profile = Motion((normals / normals.norm())[None, None], self.grid)
        profile = self.profile.values[0, 0]
        self.inverse_profile = (1 / profile).to(trades.spot.device, self.dtype)
        bridge = bridge_matrix(self.grid)
        rotation = bridge.diff(dim=0, prepend=torch.zeros_like(bridge[:1])) / times.diff().sqrt()[:, None]
        self.z_of_normals = (self.profile.normals[0, 0] @ rotation).to(self.inverse_profile)

    def smooth_widths(self, trade: Trades) -> Tensor:
        """An event is sharp at the standard deviation to its date, if the asset can reach its level by then."""
        market, times = trade.lognormal, trade.times(self.grid)[0, 1:]
        widths = market.vol.T * times.sqrt()
        medians = log(trade.spot.T) + market.log_drift(times[None])[0]
        sharpest = widths[:, -1:]
        for steps, levels in [(self.monitored, _note(trade).barrier[:, None]), *self._observed_levels(trade)]:
            reach = widths[:, steps].maximum((medians[:, steps] - log(levels)).abs() / 3)
            sharpest = torch.cat([sharpest, reach], 1)
        return sharpest.amin(1)

    def _observed_levels(self, trades: Trades) -> list[tuple[list[int], Tensor]]:
        """The steps of the calls and then of the coupon barriers, each with its levels (n or 1, steps or 1)."""
        note = trades.payoff
        found = []
        if isinstance(note, CallableNote) and self.calls:
            found.append((self.calls, note.call_levels(len(self.observations))[:, -len(self.calls) :]))
        if isinstance(note, Phoenix):
            found.append((self.coupons, note.coupon_barrier[:, None]))
        return found

    def plan(self, trades: Trades) -> Plan:
        market, note = trades.lognormal, _note(trades)
        loadings = market.loadings()
        mix = common_direction(loadings)[0]
        # The direction is held still under derivatives, so the assets' slopes then differ.
        common = loadings @ mix[:, :, None]
        slopes = common * self.profile.horizon(trades).sqrt()[:, None, None] * self.profile_of(trades)
        drift = market.log_drift(trades.times(self.grid)[:, 1:])
        medians = log(trades.spot)[:, :, None] + drift

        def offsets(steps: list[int], levels: Tensor) -> Tensor:
            gaps = log(levels)[:, None] - medians[..., steps]
            return (gaps / slopes[..., steps]).expand(len(trades), -1, -1)

        closes = [offsets(self.closes[:1], note.strike[:, None])]
        closes += [offsets(steps, levels) for steps, levels in self._observed_levels(trades)]
        hit_today = (trades.spot.amin(1) <= note.barrier) & self.monitored_today
        knocked_in = hit_today | (note.knocked_in == 1)
        payments, stake = self._payments(trades)
        sure_coupons, coupons, owed = self._coupons(trades)
        parts = [
            loadings / common,
            mix,
            slopes[:, :, -1],
            offsets(self.monitored, note.barrier[:, None]),
            torch.cat(closes, 2),
            torch.where(knocked_in, torch.inf, -torch.inf),
            payments.diff(),
            stake,
            coupons,
            owed,
        ]
        rows = (trades.rows(part, *part.shape[1:]).to(self.dtype).contiguous() for part in parts)
        has_memory = isinstance(note, Phoenix) and note.memory
        return Plan(trades.rows(payments[:, 0] + sure_coupons), has_memory, *rows)

    def profile_of(self, trades: Trades) -> Tensor:
        """(n or 1, 1, steps)."""
        profile = self.profile.values
        if (delay := self.profile.delay(trades)) is None:
            return profile.to(trades.spot)
        return profile.to(delay) + delay[:, None, None] * self.profile.delay_slope.to(delay)

    def _payments(self, trades: Trades) -> tuple[Tensor, Tensor]:
        """In present value: what each call and then the maturity pays, (n or 1, calls + 1); and the stake."""
        note, discount = _note(trades), trades.discount()
        if not isinstance(note, Note):
            return discount.new_zeros(1, 1), -note.strike.relu() * discount
        if not isinstance(note, CallableNote):
            return discount[:, None], discount
        times = trades.times(self.grid)[:, 1:][:, self.calls]
        calls = note.redemption(times) * torch.exp(-trades.market.accrued(times))
        payments = torch.cat([trades.rows(calls, len(self.calls)), trades.rows(discount)[:, None]], 1)
        called = self._is_called_today(trades)
        return payments.where(~called[:, None], note.redemption(times.new_zeros(1, 1))), discount * ~called

    def _is_called_today(self, trades: Trades) -> Tensor:
        note = trades.payoff
        assert isinstance(note, CallableNote)
        if not self.callable_today:
            return trades.rows(0).bool()
        return trades.spot.amin(1) >= note.call_levels(len(self.observations))[:, 0]

    def _coupons(self, trades: Trades) -> tuple[Tensor, Tensor, Tensor]:
        """In present value: the coupons that are sure, (n or 1,); and a Plan's `coupons` and `owed`."""
        note, zero = trades.payoff, trades.spot.new_zeros(1)
        if not isinstance(note, Phoenix | ReverseConvertible):
            return zero, zero.new_zeros(1, 0), zero
        times = trades.times(self.grid)[:, self.observations]
        coupons = note.period_coupon[:, None] * torch.exp(-trades.market.accrued(times))
        if isinstance(note, ReverseConvertible):
            return coupons.sum(1), zero.new_zeros(1, 0), zero
        if not self.callable_today:
            return zero, coupons, note.missed_coupons
        is_paid = trades.spot.amin(1) >= note.coupon_barrier
        due = 1 + note.missed_coupons
        today = is_paid * note.period_coupon * (due if note.memory else 1)
        return today, coupons[:, 1:] * ~self._is_called_today(trades)[:, None], due * ~is_paid


def _note(trades: Trades) -> Note | WorstOfBarrierPut:
    assert isinstance(trades.payoff, Note | WorstOfBarrierPut)
    return trades.payoff
