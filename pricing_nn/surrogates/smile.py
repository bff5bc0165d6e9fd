"""The surrogate for a European call or put under Heston."""

import numpy as np
import torch
from torch import Tensor

from pricing_nn.contracts import Linear
from pricing_nn.markets import Heston
from pricing_nn.problem import Problem, Trades, sample, stream
from pricing_nn.surrogates.gated import Parts
from pricing_nn.surrogates.heston_features import (
    gap_features,
    market_features,
    outline,
    smile_width,
    wandered_variances,
)
from pricing_nn.surrogates.implied import ImpliedSurrogate
from pricing_nn.surrogates.kink import kink_terms
from pricing_nn.surrogates.size import Size, fitted
from pricing_nn.surrogates.smoothing import floored


class SmileSurrogate(ImpliedSurrogate):
    """Black's formula at the width `smile_width` x exp(network)."""

    form = "smile"
    markets = (Heston,)
    max_assets = 1

    @classmethod
    def fits(cls, problem: Problem) -> bool:
        """Whether the payoff is a European one with one kink, at a positive spot."""
        if problem.n_assets > 1 or problem.contract.traits:
            return False
        if not isinstance(problem.contract.payoff.shape(), Linear):
            return False
        _, weights, strike = kink_terms(sample(problem, 256, stream(0, "structure"), edges=True))
        return bool((weights > 0).all() and (strike > 0).all())

    @classmethod
    def default_size(cls, problem: Problem, model: str) -> Size:
        return fitted(22, 3, 4000, 200, 2)

    def raw_parts(self, trades: Trades) -> Parts:
        forward, strike = _forward_and_strike(trades)
        gap = (forward / strike).log()[:, None]
        shape = outline(trades)
        features = torch.cat(gap_features(gap, shape) + market_features(shape), 1)
        return self.black_parts(trades, forward, strike, smile_width(gap, shape)[:, 0], features)

    def training_points(self, n: int, rng: np.random.Generator) -> Trades:
        """Trades of the domain at a later date, with their spots spread over the smile."""
        longest = self.problem.longest
        trades = sample(self.problem, n, rng, edges=True, device=self.device)
        as_tensor = trades.spot.new_tensor
        left = longest * as_tensor(1.03 * rng.beta(0.8, 0.9, n) + 1e-5)
        elapsed = (1.05 * longest - left) * as_tensor(rng.random(n))
        trades = trades.with_values(maturity=left, variance=wandered_variances(trades, elapsed, rng))
        shape = outline(trades)
        widths = as_tensor(1.5 * rng.standard_t(4, (n, 1)))
        gap = widths * smile_width(widths * shape.width, shape)
        forward, strike = _forward_and_strike(trades.with_values(spot=torch.ones_like(gap)))
        return trades.with_values(spot=(strike / forward)[:, None] * gap.clamp(-8, 8).exp())

    def width_weight(self, trades: Trades) -> Tensor:
        parts = self.raw_parts(trades)
        gap = parts.terms[0]
        guess = parts.gate[:, 0]
        variance = outline(trades).width[:, 0].square() / trades.maturity
        return trades.maturity.sqrt() / (1 + (gap / guess).square() / 6) / (1 + variance / 0.3)

    def error_scale(self, trades: Trades) -> Tensor:
        forward, strike = _forward_and_strike(trades)
        return strike * (forward / strike).clamp(min=1).sqrt()


def _forward_and_strike(trades: Trades) -> tuple[Tensor, Tensor]:
    """Each (n,). The forward is that of the holding, for a basket of one asset."""
    _, weights, strike = kink_terms(trades)
    forward = trades.market.forward(floored(trades.spot), trades.maturity)
    return (weights * forward)[:, 0], strike
