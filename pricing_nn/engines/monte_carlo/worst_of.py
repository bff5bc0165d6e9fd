"""Notes and barrier puts on the worst asset, integrated exactly along the assets' common move.

One direction of the noise, z, raises every log spot by the same amount, in proportion to the root of time.
Given the rest, each event is a threshold on z: the trade knocks in below one, and is called above another.
So its value is a sum of normal probabilities and one Black-Scholes term. That is continuous in every input,
which the payoff is not, so its derivatives along a path are unbiased. It is conditioning in the manner of
Achtsis, Cools and Nuyens (2013).
"""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from pricing_nn.contracts.path import log
from pricing_nn.contracts.worst_of import Autocallable, WorstOfBarrierPut
from pricing_nn.engines.monte_carlo.estimators import Draw, Estimator, Paths, largest_of_the_others
from pricing_nn.engines.monte_carlo.motion import Motion, log_returns
from pricing_nn.normal import cdf, scaled_cdf
from pricing_nn.problem import Trades

_LEAST_COMMON_SHARE = 0.07  # of that of independent assets at the largest volatility; less smooths too little
_CERTAIN = 38.0  # a threshold that z never passes


def _common_direction(trades: Trades) -> tuple[Tensor, Tensor]:
    """(n or 1, d): the unit mix of the drivers that moves all log spots alike; and that move's volatility."""
    loadings = trades.gbm.loadings().detach()
    mix = torch.linalg.solve_ex(loadings, torch.ones_like(loadings[:, :, :1])).result[:, :, 0]
    size = mix.norm(dim=1, keepdim=True)
    return mix / size, 1 / size[:, 0]


def has_common_move(trades: Trades) -> Tensor:
    """(n,): the rows that `WorstOf` serves. By exact type, since a subclass may pay something else."""
    if type(trades.payoff) not in (Autocallable, WorstOfBarrierPut):
        return trades.rows(0).bool()
    vol, common = trades.gbm.vol, _common_direction(trades)[1]
    wide = (common > _LEAST_COMMON_SHARE * vol.amax(1) / trades.n_assets**0.5) & (
        common * trades.maturity.sqrt() > 1e-7
    )
    return wide & (trades.spot > 0).all(1)


class WorstOf(Estimator):
    """Its paths hold log returns, and their weights are z."""

    def is_continuous(self, trades: Trades) -> bool:
        return True

    def follows_one_asset(self, trades: Trades) -> bool:
        return True

    def smooth_widths(self, trade: Trades) -> Tensor:
        """An event is sharp at the standard deviation to its date, if the asset can reach its level by then."""
        payoff: Any = trade.payoff
        market, times = trade.gbm, trade.times(self.grid)[0, 1:]
        widths = market.vol.T * times.sqrt()
        medians = log(trade.spot.T) + (market.growth() - market.vol.square() / 2).T * times
        sharpest = widths[:, -1:]
        for name, level in (("monitoring_dates", payoff.barrier), ("observation_dates", _call_level(trade))):
            reach = widths.maximum((medians - log(level)).abs() / 3)[:, self._steps(trade, name)]
            sharpest = torch.cat([sharpest, reach], 1)
        return sharpest.amin(1)

    def _columns(self, trades: Trades, name: str) -> list[int]:
        schedules = trades.contract.schedules(self.grid.maturity)
        return sorted(set(self.grid.columns(schedules.get(name, ()))))

    def _steps(self, trades: Trades, name: str) -> list[int]:
        """The steps that end on a schedule's dates. None ends today."""
        return [column - 1 for column in self._columns(trades, name) if column]

    @cached_property
    def _profile(self) -> Motion:
        """The motion that one unit of z adds. A root, and not a line, so that early dates are smoothed too."""
        times = torch.tensor(self.grid.fractions, dtype=torch.float64)
        normals = times.sqrt().diff() / times.diff().sqrt()
        return Motion((normals / normals.norm())[None, None], self.grid)

    def paths(self, trades: Trades, draw: Draw) -> Paths:
        z = _common_direction(trades)[0] @ (draw.normals @ self._profile.normals[0, 0].to(draw.normals))
        return Paths(log_returns(trades, draw), z)

    def _thresholds(self, trades: Trades, paths: Paths, spot: Tensor) -> tuple[Tensor, Tensor]:
        """The z at which each asset, from `spot` (n, d), meets each level, (n, d, paths, 2 + calls).

        They are its highest one for the barrier, the one for the strike at maturity, and one for each call
        date. With them comes (n or 1, d): how far a unit of z moves each last log spot.
        """
        payoff: Any = trades.payoff
        # The direction is held still under derivatives, so the assets' slopes then differ.
        common = (trades.gbm.loadings() @ _common_direction(trades)[0][:, :, None])[:, :, 0]
        profile = self._profile.at_dates_of(trades.to("cpu")).to(spot)[:, :, 0]
        slopes = (common * self._profile.horizon(trades).sqrt()[:, None])[:, :, None] * profile

        def meets(level: Tensor, steps: list[int] | slice) -> Tensor:
            distance = (log(level)[:, None] - log(spot))[:, :, None, None] - paths.returns[..., steps]
            return distance * (1 / slopes[:, :, None, steps])

        strike = meets(payoff.strike, slice(-1, None))
        watched = self._steps(trades, "monitoring_dates")
        if watched:
            every = len(watched) == self.grid.n_steps
            barrier = meets(payoff.barrier, slice(None) if every else watched).max(3, keepdim=True).values
        else:
            barrier = torch.full_like(strike, -torch.inf)
        calls = meets(_call_level(trades), self._steps(trades, "observation_dates"))
        return torch.cat([barrier, strike, calls], 3) + paths.weights[:, None, :, None], slopes[:, :, -1]

    def _mean_given(self, trades: Trades, thresholds: Tensor, slope: Tensor) -> Tensor:
        """(n,), from the worst asset's thresholds (n, paths, 2 + calls) and its last slope (n, paths)."""
        payoff: Any = trades.payoff
        worst_today = trades.spot.amin(1)
        barrier, strike, calls = thresholds[..., 0], thresholds[..., 1], thresholds[..., 2:]
        if 0 in self._columns(trades, "monitoring_dates"):
            barrier = torch.where((worst_today <= payoff.barrier)[:, None], torch.inf, barrier)
        # The trade is alive after a call date if z is below every threshold so far.
        alive_below = torch.nn.functional.pad(calls, (1, 0), value=_CERTAIN).cummin(2).values
        # At maturity the worst spot over the strike is exp(slope (z - its threshold)).
        top = barrier.minimum(strike).minimum(alive_below[..., -1]).clamp(min=-_CERTAIN)
        recovered = scaled_cdf(slope * (slope / 2 - strike.maximum(top)), top - slope)
        loss = trades.discount() * (cdf(top) - recovered).mean(1)
        if not isinstance(payoff, Autocallable):
            return payoff.strike.relu() * loss
        alive = cdf(alive_below).mean(1)
        times = trades.times(self.grid)[:, 1:][:, self._steps(trades, "observation_dates")]
        called = -alive.diff() * payoff.redemption(times) * torch.exp(-trades.market.rate[:, None] * times)
        value = called.sum(1) + trades.discount() * alive[:, -1] - loss
        if 0 in self._columns(trades, "observation_dates"):
            now = payoff.redemption(times.new_zeros(1, 1))[:, 0]
            value = torch.where(worst_today >= payoff.autocall_level, now, value)
        return value

    def means_on(self, trades: Trades, paths: Paths, draw: Draw) -> Tensor:
        thresholds, slopes = self._thresholds(trades, paths, trades.spot)
        worst = thresholds.max(1)
        slope = slopes.expand(len(trades), -1).gather(1, worst.indices[..., 1])
        return self._mean_given(trades, worst.values, slope)

    def means_with_each_spot(self, trade: Trades, draw: Draw, spots: Tensor) -> Tensor:
        paths = self.paths(trade, draw)
        thresholds, slopes = self._thresholds(trade, paths, trade.spot)
        others = largest_of_the_others(thresholds[0])[0]
        moved = (self._thresholds(trade, paths, spot[None])[0][0].maximum(others) for spot in spots)
        return torch.stack([self._mean_given(trade, worst, slopes[:, :1]) for worst in moved])


def _call_level(trades: Trades) -> Tensor:
    return getattr(trades.payoff, "autocall_level", trades.spot.new_ones(1))
