"""The regression and its martingale control under a market that must be stepped, such as Heston's."""

from typing import Any

import torch
from torch import Tensor

from pricing_nn.contracts import Path
from pricing_nn.errors import Unsupported
from pricing_nn.markets import Diffusion
from pricing_nn.networks import MAX_NETWORK_SIZE
from pricing_nn.problem import Problem, Trades
from pricing_nn.surrogates.dynamics import STATE_WORTH, dynamics_of, state_order
from pricing_nn.surrogates.path_state import Assets, PathState, assets_first, ranked
from pricing_nn.surrogates.regression import RegressionSurrogate
from pricing_nn.surrogates.walk import Walk


def _check_discrete(problem: Problem) -> None:
    """Between two dates, only GBM's path is a Brownian bridge."""
    if getattr(problem.contract.payoff, "monitoring", None) == "continuous":
        raise Unsupported(
            f"{problem.contract.product} with continuous monitoring cannot be simulated under "
            f"{type(problem.market).__name__}. Use discrete monitoring, or pn.classical_price."
        )


class DiffusionState(PathState):
    """With volatilities that move, and the market's own states. An asset's state is ranked with it."""

    def __init__(self, trades: Trades, path: Path, walked: Walk, unit: float) -> None:
        dynamics, d = dynamics_of(trades), trades.n_assets
        before, after = walked.state[:, :, :-1], walked.state[:, :, 1:]
        start, length = path.times[:, :-1], path.times.diff()
        vol, state_vol = dynamics.vols(before, start, length)
        vol_to_expiry, _ = dynamics.vols(before, start, path.time_left()[:, :-1])
        assets = Assets(*map(assets_first, (before[..., :d], walked.shocks[..., :d], vol, vol_to_expiry)))
        super().__init__(trades, path, assets, dynamics.corr[:, :d, :d], unit)

        spot_surprise, state_surprise = dynamics.surprises(before, after, walked.shocks, start, length)
        worth = STATE_WORTH / dynamics.ruler[1]
        order = None if self.order is None else state_order(trades, self.order, 0)
        self.spot_surprise = ranked(assets_first(spot_surprise / unit), self.order)
        self.states = ranked(assets_first(dynamics.state_features(before)), order)
        self.state_surprise = ranked(assets_first(state_surprise * worth), order)

        # Second-order terms are only for the first state, which is the leading asset's if each has one.
        first = None if order is None else order[:1]
        self.state_size = ranked(assets_first(state_vol * worth), first)[:1] * self.step.sqrt()
        self.state_shock = ranked(assets_first(walked.shocks[..., d:]), first)[:1]
        if self.order is None or first is None or not len(first):
            self.state_corr = dynamics.corr[:, 0, d : d + 1].T[:, None, :, None]
        else:
            rows = torch.arange(len(trades), device=first.device)[:, None]
            self.state_corr = dynamics.corr.expand(len(trades), -1, -1)[rows, self.order[:1], d + first]

    def features(self) -> list[Tensor]:
        return [*super().features(), *self.states, 5 * self.assets.vol_to_expiry[0] - 1]

    def spot_moves(self) -> list[Tensor]:
        return list(self.spot_surprise)

    def moves(self) -> list[Tensor]:
        """Also each state's surprise, whose weight is a vega, and the Hermite terms of vanna and volga."""
        size, shock = self.state_size * self.urgency, self.state_shock
        vanna = size * (shock * self.assets.shock[0] - self.state_corr)
        volga = size * (shock * shock - 1)
        return [*super().moves(), *self.state_surprise, *vanna, *volga]


class DiffusionRegressionSurrogate(RegressionSurrogate):
    """The networks act on the grid's dates alone, so the same weights serve any number of substeps."""

    form = "diffusion_regression"
    markets = (Diffusion,)

    def __init__(
        self, problem: Problem, settings: dict[str, Any], most_weights: int = MAX_NETWORK_SIZE
    ) -> None:
        _check_discrete(problem)
        if settings["observe"]:
            raise Unsupported(
                f"model.observe regresses on spots alone, which is for GBM. Leave it out under "
                f"{type(problem.market).__name__}."
            )
        super().__init__(problem, settings, most_weights)

    @property
    def row_size(self) -> int:
        return 2 * super().row_size

    def _still(self, trades: Trades) -> Walk:
        """The state stays as it is today, so that the instant price does not depend on the market's scheme."""
        today = dynamics_of(trades).market.today(trades.spot)
        state = today[None, :, None].expand(-1, -1, self.grid.n_steps + 1, -1)
        return Walk(state, torch.zeros_like(state[:, :, 1:]))

    def _path_state(self, trades: Trades, path: Path, walked: Walk) -> PathState:
        return DiffusionState(trades, path, walked, self.unit)
