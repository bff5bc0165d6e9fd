"""The surrogate for a barrier that is watched continuously."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pricing_nn.calculus import residual
from pricing_nn.calculus.forward import network_jet
from pricing_nn.calculus.jet import Jet
from pricing_nn.contracts.barrier import is_continuous_barrier
from pricing_nn.markets import GBM, Diffusion, Heston
from pricing_nn.problem import Problem, Trades
from pricing_nn.surrogates.barrier_features import barrier_distance, barrier_of, life_of, variance_pace, wedge
from pricing_nn.surrogates.barrier_layers import N_OUTPUTS, Piece, european, european_scale, touch
from pricing_nn.surrogates.barrier_points import near_barrier, near_strike
from pricing_nn.surrogates.gated import Gated, Parts, Residual, Residuals
from pricing_nn.surrogates.size import Size, fitted

_EUROPEAN_POINTS = 0.25  # for each point near the barrier


class BarrierSurrogate(Gated):
    """One network gives a European E and a claim D, which pays E less the rebate's worth R at the hit:

        knock-out = E - D          knock-in = D + R

    Each solves the PDE by itself, and has its payoff and its value on the barrier built in. So the jump at the
    barrier and expiry is D's alone, and the kink at the strike is E's.
    """

    form = "barrier"
    markets = (GBM, Heston)
    models = ("pinn",)
    n_outputs = N_OUTPUTS
    has_costly_parts = True

    @classmethod
    def fits(cls, problem: Problem) -> bool:
        return is_continuous_barrier(problem.contract.payoff) and not problem.contract.is_early

    @classmethod
    def default_size(cls, problem: Problem, model: str) -> Size:
        if isinstance(problem.market, Heston):
            has_many_smiles = problem.ranges.keys() & {
                "mean_variance",
                "reversion",
                "vol_of_vol",
                "spot_vol_corr",
            }
            return fitted(24, 3, 5000, 160, 2) if has_many_smiles else fitted(20, 3, 3500, 140, 2)
        return fitted(20, 3, 3000, 100, 2)

    @property
    def n_gates(self) -> int:
        return 3

    @cached_property
    def _touch(self) -> Callable[[Trades], Piece]:
        return partial(touch, has_rebate=self.problem.ends("rebate")[1] > 0)

    def raw_parts(self, trades: Trades) -> Parts:
        """The features, which set the whitening. A price is no gated sum of outputs, so the rest is 0."""
        return Parts(trades.rows(0.0), trades.rows(0.0, 2), self._touch(trades).features)

    def combine(self, parts: Parts) -> Tensor:
        raise NotImplementedError("A barrier's price does not follow from its parts. Call the surrogate.")

    def forward(self, trades: Trades) -> Tensor:
        payoff = barrier_of(trades)
        is_hit = payoff.is_hit(trades.spot[:, 0])
        vanilla = self._value(european, trades)
        claim = self._value(self._touch, trades)
        if payoff.knocks_out:
            return torch.where(is_hit, payoff.rebate, vanilla - claim)
        return torch.where(is_hit, vanilla, claim + payoff.rebate * trades.discount())

    def training_points(self, n: int, rng: np.random.Generator) -> Trades:
        return near_barrier(self.problem, n, rng, self.device)

    def error_scale(self, trades: Trades) -> Tensor:
        return trades.level()

    def pde(self, trades: Trades, forward: bool) -> Residual:
        """That of D."""
        weight = self.lifetime(trades) / self.error_scale(trades)
        evaluate = self._residual(self._touch, trades, forward)
        return lambda: weight * evaluate()

    def european_pde(self, trades: Trades, forward: bool) -> Residual:
        """That of E, which must hold on both sides of the barrier."""
        years = (trades.maturity * self.problem.longest).sqrt() / 2 * self._stay_of_the_variance(trades)
        evaluate = self._residual(european, trades, forward)
        features = self._whitened(european(trades).features)
        scale = european_scale(trades)
        return lambda: years * evaluate() / scale(self.network(features).to(features))

    def side_conditions(self, size: int, rng: np.random.Generator, device: torch.device) -> Residuals:
        n = max(2, round(_EUROPEAN_POINTS * size))
        trades = near_strike(self.problem, n, rng, self.device).to(device)
        evaluate = self.european_pde(trades, forward=True)
        return [("european", lambda: evaluate() / n**0.5)]

    def lifetime(self, trades: Trades) -> Tensor:
        """Every longer trade passes through the short maturities. A path soon leaves Heston's wedge."""
        years = trades.maturity**0.75 * self.problem.longest**0.25
        if not isinstance(trades.market, Heston):
            return years
        life = life_of(trades)
        radius = wedge(trades, barrier_distance(trades, life), life)[2]
        in_wedge = 4 * radius * life.variance / variance_pace(trades.market).square()
        return years * in_wedge / (in_wedge + trades.maturity) * self._stay_of_the_variance(trades)

    def _stay_of_the_variance(self, trades: Trades) -> Tensor:
        """(n,), from 0 to 1. A variance is seldom very high, and a restless one soon leaves any level but 0."""
        market = trades.market
        if not isinstance(market, Heston):
            return trades.rows(1.0)
        life = life_of(trades)
        usual = max(self.problem.ends("variance")[1], self.problem.ends("mean_variance")[1], 1e-4)
        stray = market.vol_of_vol.square() * market.memory(trades.rows(self.problem.longest)) / 4
        height = 1 + 0.3 * (market.variance / (usual + stray))[:, 0]
        return (1 + life.wobble.square() * life.todays_share / 4).rsqrt() / height

    def _whitened(self, features: Tensor) -> Tensor:
        return (features - self.centre) @ self.gain

    def _value(self, piece: Callable[[Trades], Piece], trades: Trades) -> Tensor:
        features, layer = piece(trades)
        return layer(self.network(self._whitened(features)).to(features))

    def _residual(self, piece: Callable[[Trades], Piece], trades: Trades, forward: bool) -> Residual:
        if not forward:
            return partial(residual, partial(self._value, piece), trades)
        features, layer = piece(_carrying_derivatives(trades))
        outputs: Callable[[], Any] = network_jet(self.network, Jet.of(self._whitened(features)))

        def evaluate() -> Tensor:
            value = Jet.of(layer(outputs()))
            return value.operator + trades.market.rate * value.value

        return evaluate


def _carrying_derivatives(trades: Trades) -> Trades:
    """With a `Jet` for the state and the maturity. Differences would step across the thin layer in Heston's wedge."""
    market = trades.market
    assert isinstance(market, Diffusion)
    today = torch.zeros_like(trades.maturity)
    state = market.today(trades.spot)
    moving = Jet(state, market.diffusion(today, state).permute(2, 0, 1), -market.drift(today, state))
    inputs: dict[str, Any] = {name: moving[:, k : k + 1] for k, name in enumerate(("spot", *market.states))}
    inputs["maturity"] = Jet(trades.maturity, today[None], torch.ones_like(today))
    return trades.with_values(**inputs)
