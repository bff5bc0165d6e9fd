"""The exercise rule and its martingale control under a market that must be stepped, such as Heston's."""

import torch
from torch import Tensor

from pricing_nn.contracts import Linear
from pricing_nn.markets import Diffusion
from pricing_nn.parameters import parameters_of
from pricing_nn.problem import Trades
from pricing_nn.surrogates.dynamics import STATE_WORTH, dynamics_of, state_order
from pricing_nn.surrogates.stopping import Outlook, StoppingSurrogate, View


class DiffusionStoppingSurrogate(StoppingSurrogate):
    """The rule also sees the market's own states, and the control also weights their surprises."""

    form = "diffusion_stopping"
    markets = (Diffusion,)

    @property
    def row_size(self) -> int:
        return super().row_size + 4 * self.problem.n_assets

    def _asset_numbers(self) -> list[str]:
        market, kinds = self.problem.market, self.problem.kinds
        names = [name for name in parameters_of(market) if name not in market.states]
        return [name for name in names if kinds[name].asset_axes == 1]

    def today(self, trades: Trades) -> Tensor:
        return dynamics_of(trades).market.today(trades.spot)[:, None]

    def _starts(self, trades: Trades, dates: slice) -> Tensor:
        return self.fractions[dates].to(trades.spot) * trades.maturity[:, None]

    def _kink_features(self, trades: Trades, spot: Tensor, width: Tensor, order: Tensor | None) -> Tensor:
        """(..., 2): the gap to the strike in standard deviations, and a cusp like that of an option's time value.

        `width` (..., d) is each log spot's standard deviation to expiry.
        """
        shape, width = trades.payoff.shape(), width * spot / self.unit
        strike = trades.rows(getattr(shape, "strike", self.unit))[:, None, None]
        if isinstance(shape, Linear):
            weights = trades.rows(shape.weights, trades.n_assets)[:, None]
            level = (weights * spot).sum(-1, keepdim=True)
            width = (weights.abs() * width).sum(-1, keepdim=True)
        elif order is not None:
            level = spot.gather(-1, order[..., :1])
            width = width.gather(-1, order[..., :1])
        else:
            level = spot.mean(-1, keepdim=True)
            width = width.mean(-1, keepdim=True)
        distance = (level - strike) / self.unit / width.clamp(min=1e-9)
        return torch.cat([(0.8 * distance).tanh(), 3 * width * torch.exp(-1.25 * distance.abs())], -1)

    def _market_features(
        self, trades: Trades, state: Tensor, order: Tensor | None, dates: slice
    ) -> list[Tensor]:
        """The volatilities to expiry, the states, the numbers in which the leading assets differ, and the kink."""
        dynamics, start = dynamics_of(trades), self._starts(trades, dates)
        left = (trades.maturity[:, None] - start).clamp(min=1e-12)
        vol, _ = dynamics.vols(state, start, left)
        blocks = [5 * vol - 1, dynamics.state_features(state)]
        if order is not None:
            blocks = [blocks[0].gather(-1, order), blocks[1].gather(-1, state_order(trades, order, -1))]
            for name in self.unlike:
                low, high = self.problem.ends(name)
                values = (2 * trades.values()[name] - low - high) / (high - low)
                blocks.append(values[:, None].expand(vol.shape).gather(-1, order[..., :3]))
        blocks.append(
            self._kink_features(trades, state[..., : trades.n_assets], vol * left.sqrt()[..., None], order)
        )
        return [column for block in blocks for column in block.unbind(-1)]

    def _view(self, trades: Trades, state: Tensor, dates: slice) -> View:
        view = super()._view(trades, state, dates)
        if view.order is None:
            return view
        states = trades.n_assets + state_order(trades, view.order, -1)
        return view._replace(order=torch.cat([view.order, states], -1))

    def outlook(self, trades: Trades, state: Tensor, dates: slice) -> Outlook:
        """`linear` is a slope in the state: the deltas, and then the vegas."""
        (value, slope, gamma, cross), pooled = self._outputs(trades, state, dates)
        dynamics, d, length = dynamics_of(trades), trades.n_assets, self._lengths(trades, dates)
        spot, worth = state[..., :d], STATE_WORTH / dynamics.ruler[1]
        delta = slope[..., :d] + pooled / spot.clamp(min=1e-6 * self.unit)
        linear = torch.cat([delta, slope[..., d:] * (worth * self.unit)], -1)

        spot_vol, state_vol = dynamics.vols(state, self._starts(trades, dates), length)
        size = torch.cat([spot * spot_vol, state_vol * (worth * self.unit)], -1) * length.sqrt()[..., None]
        return Outlook(self.unit * value, linear, 0.3 * gamma * size, cross * size.sqrt())

    def control(
        self, trades: Trades, outlook: Outlook, before: Tensor, after: Tensor, shocks: Tensor, dates: slice
    ) -> Tensor:
        dynamics = dynamics_of(trades)
        start, length = self._starts(trades, dates), self._lengths(trades, dates)
        surprises = torch.cat(dynamics.surprises(before, after, shocks, start, length), -1)
        return outlook.control(surprises, shocks, dynamics.corr)
