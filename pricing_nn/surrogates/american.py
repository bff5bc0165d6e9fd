"""A smooth surrogate for an American call or put under GBM, which stored pricers and checkpoints name."""

import numpy as np
import torch
from torch import Tensor

from pricing_nn.contracts import American
from pricing_nn.contracts.european import Call, Put
from pricing_nn.problem import Problem, Trades
from pricing_nn.surrogates.gated import Parts, Residual
from pricing_nn.surrogates.kink import KinkSurrogate, kink_terms
from pricing_nn.surrogates.size import Size, fitted, has_ranged_covariance
from pricing_nn.surrogates.smoothing import (
    LEAST_VARIANCE,
    ageing_points,
    bump,
    floored,
    kink_distance,
    sharpened,
)

OBSTACLE_WEIGHT = 2.0  # of the premium over the payoff, against the residual


class AmericanSurrogate(KinkSurrogate):
    """Around the payoff on today's spot. Rates and dividends matter in their own right, so they are features.

    Like the price, every part depends on time only through variance, rate and dividend times maturity. A gate
    that knew more than the features would leave the network a factor that it cannot undo.
    """

    form = "american"
    models = ("pinn",)

    @classmethod
    def fits(cls, problem: Problem) -> bool:
        contract = problem.contract
        return isinstance(contract.exercise, American) and type(contract.payoff) in (Call, Put)

    @classmethod
    def default_size(cls, problem: Problem, model: str) -> Size:
        if has_ranged_covariance(problem):
            return fitted(24, 3, 5000, 240, 2)
        return fitted(16, 3, 3000, 200, 4)

    def raw_parts(self, trades: Trades) -> Parts:
        market, maturity, (sign, _, strike) = trades.gbm, trades.maturity, kink_terms(trades)
        spot, strike = floored(trades.spot[:, 0]), floored(strike)
        vol, rate, dividend = map(trades.rows, (market.vol[:, 0], market.rate, market.dividend[:, 0]))
        width, gap = (vol.square() * maturity + LEAST_VARIANCE).sqrt(), (spot / strike).log()
        distance = kink_distance(gap, width)
        logit = sharpened(distance, width)
        step = torch.sigmoid(sign * logit)
        # A yearly rate, as large as the largest of the three that move the price.
        pace = (rate * rate + dividend * dividend + (0.3 * vol * vol).square() + LEAST_VARIANCE).sqrt()
        # Deep in the money, what is left over the payoff is interest, which grows with time and not its root.
        gate = bump(width * (spot * strike).sqrt(), logit) + pace * maturity * step * strike
        root = ((maturity + LEAST_VARIANCE) / (vol * vol + 0.01 * pace)).sqrt()
        features = [
            (distance / 4).tanh(),
            width,
            (gap / 2).tanh(),
            rate * root,
            dividend * root,
            rate / pace,
            dividend / pace,
            (rate * strike - dividend * spot) / (pace * (spot + strike)),  # what exercising earns a put
        ]
        return Parts(sign * (spot - strike) * step, gate[:, None], torch.stack(features, 1)[:, None])

    def training_points(self, n: int, rng: np.random.Generator) -> Trades:
        """Half near the strike, and half anywhere, since the exercise boundary may lie far from it."""
        trades = ageing_points(self.problem, n, rng, self.device)
        width = trades.gbm.vol * trades.maturity.sqrt()[:, None]
        normals = torch.from_numpy(rng.standard_normal((n, 1))).to(self.device)
        near = trades.level()[:, None] * (1.8 * width.clamp(max=0.4) * normals).exp()
        is_near = torch.from_numpy(rng.random((n, 1)) < 0.5).to(self.device)
        return trades.with_values(spot=torch.where(is_near, near, trades.spot))

    def error_scale(self, trades: Trades) -> Tensor:
        return price_scale(trades, self.problem.longest)

    def pde(self, trades: Trades, forward: bool) -> Residual:
        evaluate, parts = super().pde(trades, forward), self.parts(trades)
        payoff, stiffness = trades.payoff(trades.spot), OBSTACLE_WEIGHT / self.error_scale(trades)
        return lambda: complementarity(evaluate(), stiffness * (self.combine(parts) - payoff))


def price_scale(trades: Trades, longest: float) -> Tensor:
    """(n,): an American's `error_scale`, which shrinks towards expiry as its time value does."""
    return trades.level().maximum(trades.spot[:, 0] / 2) * (trades.maturity / longest).clamp(min=1e-6).sqrt()


def complementarity(residual: Tensor, premium: Tensor) -> Tensor:
    """Fischer and Burmeister's function: zero just where neither is negative and one is zero."""
    return residual + premium - (residual * residual + premium * premium + 1e-30).sqrt()
