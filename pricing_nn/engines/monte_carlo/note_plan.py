"""What `worst_of.py` works out before any path is drawn: a note's dates, offsets and payments."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pricing_nn.contracts.path import log
from pricing_nn.contracts.worst_of import Autocallable, WorstOfBarrierPut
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

    first_payment: Tensor  # (n,), in float64: on the first call, or at maturity
    loadings: Tensor  # (n, d, d): from the drivers to the noise
    mix: Tensor  # (n, d): from the drivers to z
    slopes: Tensor  # (n, d): how far a unit of z moves each last log spot
    barrier: Tensor  # (n, d, monitoring dates): offsets
    closes: Tensor  # (n, d, 1 + calls): offsets for the strike at maturity, and for each call
    lowest_barrier: Tensor  # (n,): inf if the trade has knocked in today, or else -inf
    gains: Tensor  # (n, calls): what outliving each call adds, in present value
    stake: Tensor  # (n,): what a fall to 0 loses

    def __getitem__(self, rows: Tensor | slice) -> "Plan":
        return Plan(*(value[rows] for value in vars(self).values()))

    def mean(self, barrier: Tensor, closes: Tensor, z: Tensor, slope: Tensor) -> Tensor:
        """(n,): the price, from the worst asset's thresholds as `conditional_value` takes them."""
        barrier = barrier.maximum(self.lowest_barrier[:, None])
        values = conditional_value(barrier, closes, z, slope, self.gains, self.stake)
        return self.first_payment + values.double().mean(1)


class Planner:
    """For the trades of one contract, or for the Greeks of one trade. Its lists of steps have the dates after today."""

    def __init__(self, trades: Trades, for_greeks: bool) -> None:
        self.grid = trades.grid()
        schedules = trades.contract.schedules(self.grid.maturity)
        monitored = sorted(set(self.grid.columns(schedules["monitoring_dates"])))
        calls = sorted(set(self.grid.columns(schedules.get("observation_dates", ()))))
        self.monitored_today = 0 in monitored
        self.callable_today = 0 in calls
        # Step k ends on column k + 1 of the grid.
        self.monitored = [column - 1 for column in monitored if column]
        self.calls = [column - 1 for column in calls if column]
        self.closes = [self.grid.n_steps - 1, *self.calls]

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
        for steps, level in ((self.monitored, _note(trade).barrier), (self.calls, _call_level(trade))):
            reach = widths.maximum((medians - log(level)).abs() / 3)[:, steps]
            sharpest = torch.cat([sharpest, reach], 1)
        return sharpest.amin(1)

    def plan(self, trades: Trades) -> Plan:
        market, note = trades.lognormal, _note(trades)
        loadings = market.loadings()
        mix = common_direction(loadings)[0]
        # The direction is held still under derivatives, so the assets' slopes then differ.
        common = loadings @ mix[:, :, None]
        slopes = common * self.profile.horizon(trades).sqrt()[:, None, None] * self.profile_of(trades)
        drift = market.log_drift(trades.times(self.grid)[:, 1:])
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
        rows = (trades.rows(part, *part.shape[1:]).to(self.dtype).contiguous() for part in parts)
        return Plan(trades.rows(payments[:, 0]), *rows)

    def profile_of(self, trades: Trades) -> Tensor:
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
        calls = note.redemption(times) * torch.exp(-trades.market.accrued(times))
        payments = torch.cat([trades.rows(calls, len(self.calls)), trades.rows(discount)[:, None]], 1)
        if not self.callable_today:
            return payments, discount
        called = trades.spot.amin(1) >= note.autocall_level
        return payments.where(~called[:, None], note.redemption(times.new_zeros(1, 1))), discount * ~called


def _note(trades: Trades) -> Autocallable | WorstOfBarrierPut:
    assert isinstance(trades.payoff, Autocallable | WorstOfBarrierPut)
    return trades.payoff


def _call_level(trades: Trades) -> Tensor:
    return getattr(trades.payoff, "autocall_level", trades.spot.new_ones(1))
