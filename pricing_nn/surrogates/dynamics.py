"""What a network is told of a diffusion: how far its state may move, and the moves that have mean zero.

States are (..., n, dates, s): the d spots, and then the market's own k states. Times are (n or 1, dates), in years.
"""

from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor

from pricing_nn.markets import CurveGBM, CurveHeston, Diffusion, Heston, LocalVol
from pricing_nn.problem import Trades

LEAST_VOL, MOST_VOL = 1e-3, 5.0
STATE_WORTH = 0.04  # about what a state's move of one `scale` adds to a price, in units of the strike
_TINY = 1e-12


class Dynamics:
    """Any diffusion dx = a dt + B dW, seen through B alone.

    Entry i of the state has the shock u_i = b_i . Z, where Z is the drivers' summed normals over a step and b_i is
    the direction of row i of today's B. So u_i is exactly standard normal, whatever the scheme does with Z.
    """

    def __init__(self, trades: Trades) -> None:
        assert isinstance(trades.market, Diffusion)
        self.trades = trades
        self.market: Diffusion = trades.market
        self.n_assets = trades.n_assets

    def _loadings_today(self) -> Tensor:
        return self.market.diffusion(self.trades.spot.new_zeros(1), self.market.today(self.trades.spot))

    @cached_property
    def directions(self) -> Tensor:
        """The unit rows b_i, (n or 1, s, m). An entry that has no noise today is given the first driver."""
        loadings = self._loadings_today().detach()
        length = loadings.norm(dim=2, keepdim=True)
        first_driver = torch.eye(1, loadings.shape[2], dtype=loadings.dtype, device=loadings.device)
        return torch.where(length > _TINY, loadings / length, first_driver)

    @cached_property
    def corr(self) -> Tensor:
        """Of the shocks, (n or 1, s, s)."""
        return self.directions @ self.directions.mT

    @cached_property
    def ruler(self) -> tuple[Tensor, Tensor]:
        """The states' centre and scale, each (n or 1, 1, k): today's value, and its reach by maturity."""
        today, years = self.market.today(self.trades.spot), self.trades.maturity[:, None].clamp(min=1e-6)
        drift = self.market.drift(today.new_zeros(1), today)
        reach = self._loadings_today().norm(dim=2) * years.sqrt() + drift.abs() * years
        return today[:, None, self.n_assets :], reach[:, None, self.n_assets :] + 1e-6

    def state_features(self, state: Tensor) -> Tensor:
        """The market's own states as numbers near 1 in size, (..., n, dates, k)."""
        centre, scale = self.ruler
        return ((state[..., self.n_assets :] - centre) / scale).asinh()

    def vols(self, state: Tensor, start: Tensor, length: Tensor) -> tuple[Tensor, Tensor]:
        """Over `length` years from `start`: the spots' log volatilities, and the states' in their own units."""
        by_date = [
            self.market.diffusion(t, x).norm(dim=-1) for t, x in zip(start.unbind(1), state.unbind(-2))
        ]
        widths, d = torch.stack(by_date, -2), self.n_assets
        spot_vol = widths[..., :d] / state[..., :d].clamp(min=_TINY)
        return spot_vol.clamp(LEAST_VOL, MOST_VOL), widths[..., d:]

    def surprises(
        self, before: Tensor, after: Tensor, shocks: Tensor, start: Tensor, length: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The spots' and the states' moves over a step, less what was expected. Their mean is exactly zero.

        The scheme's own mean is not known, so these are the leading Hermite terms: S w (u + w (u^2 - 1) / 2) for a
        spot S whose log has the standard deviation w.
        """
        spot_vol, state_vol = self.vols(before, start, length)
        root, d = length.sqrt()[..., None], self.n_assets
        width, shock = spot_vol * root, shocks[..., :d]
        of_spots = before[..., :d] * width * (shock + width / 2 * (shock * shock - 1))
        return of_spots, state_vol * root * shocks[..., d:]


class HestonDynamics(Dynamics):
    """Heston's means are known, and Andersen's scheme keeps them exactly, over any number of substeps."""

    market: Heston

    def _loadings_today(self) -> Tensor:
        """Their directions do not depend on the state, so they are read where no row is 0."""
        ones = torch.ones_like(self.trades.spot[:1])
        market = replace(self.market, variance=ones, vol_of_vol=ones)
        return market.diffusion(ones.new_zeros(1), market.today(ones))

    @cached_property
    def ruler(self) -> tuple[Tensor, Tensor]:
        """A variance has no unit: that of a 20% volatility serves as both."""
        typical = self.trades.spot.new_full((1, 1, self.n_assets), 0.04)
        return typical, typical

    def _log_growth(self, start: Tensor, length: Tensor) -> Tensor:
        return self.market.growth()[:, None] * length[..., None]

    def _decay(self, length: Tensor) -> Tensor:
        return self.market.reversion[:, None] * length[..., None]

    def _reverted(self, state: Tensor, share_left: Tensor) -> Tensor:
        level = self.market.mean_variance[:, None]
        return state[..., self.n_assets :] * share_left + level * (1 - share_left)

    def vols(self, state: Tensor, start: Tensor, length: Tensor) -> tuple[Tensor, Tensor]:
        """From the mean variance over that time, which stays above 0 when today's does not."""
        decay = self._decay(length).clamp(min=1e-6)
        vol = self._reverted(state, -torch.expm1(-decay) / decay).clamp(min=LEAST_VOL**2).sqrt()
        return vol, vol * self.market.vol_of_vol[:, None]

    def surprises(
        self, before: Tensor, after: Tensor, shocks: Tensor, start: Tensor, length: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The whole of each move: the spot less its forward, and the variance less its mean."""
        d = self.n_assets
        forward = before[..., :d] * torch.exp(self._log_growth(start, length))
        return after[..., :d] - forward, after[..., d:] - self._reverted(
            before, torch.exp(-self._decay(length))
        )


class CurveHestonDynamics(HestonDynamics):
    market: CurveHeston  # type: ignore[assignment]

    def _log_growth(self, start: Tensor, length: Tensor) -> Tensor:
        return (self.market.log_growth(start + length) - self.market.log_growth(start)).mT

    def surprises(
        self, before: Tensor, after: Tensor, shocks: Tensor, start: Tensor, length: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Under a quanto, or a dividend that the spot may be too small to pay, the means are not known."""
        if self.market.quantos or self.market.cash_dividends:
            return Dynamics.surprises(self, before, after, shocks, start, length)
        return super().surprises(before, after, shocks, start, length)


class CurveDynamics(Dynamics):
    market: CurveGBM

    def vols(self, state: Tensor, start: Tensor, length: Tensor) -> tuple[Tensor, Tensor]:
        """From the curves, over all of that time."""
        length = length.clamp(min=1e-6)
        variance = self.market.variances(start + length) - self.market.variances(start)
        vol = (variance.mT / length[..., None]).clamp(LEAST_VOL**2, MOST_VOL**2).sqrt()
        return vol.expand_as(state), state[..., :0]


class LocalDynamics(Dynamics):
    market: LocalVol

    def _loadings_today(self) -> Tensor:
        return self.market.factor()

    @cached_property
    def ruler(self) -> tuple[Tensor, Tensor]:
        no_states = self.trades.spot.new_ones(1, 1, 0)
        return no_states, no_states

    def vols(self, state: Tensor, start: Tensor, length: Tensor) -> tuple[Tensor, Tensor]:
        """At each spot, halfway through that time."""
        levels = state.reshape(-1, *state.shape[-3:]).permute(1, 3, 2, 0)
        vol = self.market.local_vols(None, start + length / 2, levels).permute(3, 0, 2, 1)
        return vol.reshape(state.shape).clamp(LEAST_VOL, MOST_VOL), state[..., :0]

    def surprises(
        self, before: Tensor, after: Tensor, shocks: Tensor, start: Tensor, length: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The spot less its forward, which a step keeps. A quanto's is not known, nor one that rests on an ex-date."""
        if self.market.quantos or self.market.cash_dividends:
            return super().surprises(before, after, shocks, start, length)
        log_growth = (self.market.log_growth(start + length) - self.market.log_growth(start)).mT
        return after - before * log_growth.exp(), after[..., :0]


_DYNAMICS: dict[type, type[Dynamics]] = {
    Heston: HestonDynamics,
    CurveHeston: CurveHestonDynamics,
    CurveGBM: CurveDynamics,
    LocalVol: LocalDynamics,
}


def dynamics_of(trades: Trades) -> Dynamics:
    return _DYNAMICS.get(type(trades.market), Dynamics)(trades)


def state_order(trades: Trades, order: Tensor, axis: int) -> Tensor:
    """From the assets' `order` along `axis`, that of the market's own states: an asset's state goes with it."""
    parts, start = [order.narrow(axis, 0, 0)], 0
    for name in trades.market.states:
        count = trades.values()[name].shape[1:].numel()
        if trades.kinds[name].asset_axes == 1:
            parts.append(start + order)
        else:
            parts += [torch.full_like(order.narrow(axis, 0, 1), start + entry) for entry in range(count)]
        start += count
    return torch.cat(parts, axis)
