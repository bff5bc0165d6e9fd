"""The surrogate for a European call or put under Heston."""

import numpy as np
import torch
from torch import Tensor

from pricing_nn.contracts import Linear
from pricing_nn.markets import Heston
from pricing_nn.problem import Problem, Trades, sample
from pricing_nn.surrogates.gated import Parts
from pricing_nn.surrogates.heston_features import (
    gap_features,
    market_features,
    outline,
    smile_width,
    wandered_variances,
)
from pricing_nn.surrogates.implied import ImpliedSurrogate
from pricing_nn.surrogates.kink import bends_at_a_positive_spot, kink_terms
from pricing_nn.surrogates.size import Size, fitted
from pricing_nn.surrogates.smoothing import floored

_WING_SHARE = 0.1  # of the training points
_SHORT_SHARE = 0.3  # likewise: on the smile, with up to 100 times less life
_WING_WEIGHT = 0.01  # of the equation there, against 1 at the money
_WIDEST_GAP = 6.0  # in log(forward / strike)


class SmileSurrogate(ImpliedSurrogate):
    """Black's formula at the width `smile_width` x exp(network).

    The features level off in the wings, so the implied variance grows there as the guess does: linearly.
    """

    form = "smile"
    markets = (Heston,)
    max_assets = 1

    @classmethod
    def fits(cls, problem: Problem) -> bool:
        return bends_at_a_positive_spot(problem) and isinstance(problem.contract.payoff.shape(), Linear)

    @classmethod
    def default_size(cls, problem: Problem, model: str) -> Size:
        dynamics = {"mean_variance", "reversion", "vol_of_vol", "spot_vol_corr"}
        if dynamics.isdisjoint(problem.ranges):
            return fitted(20, 3, 3000, 160, 2)
        return fitted(26, 3, 5000, 220, 2) if model == "pinn" else fitted(24, 3, 4000, 160, 2)

    def raw_parts(self, trades: Trades) -> Parts:
        forward, strike = _forward_and_strike(trades)
        gap = (forward / strike).log()[:, None]
        shape = outline(trades)
        features = torch.cat(gap_features(gap, shape) + market_features(shape), 1)
        return self.black_parts(trades, forward, strike, smile_width(gap, shape)[:, 0], features)

    def training_points(self, n: int, rng: np.random.Generator) -> Trades:
        """Most have their spots spread over the smile. The rest keep the domain's, and are far out in the wings."""
        trades = self._aged_trades(n, rng)
        as_tensor = trades.spot.new_tensor
        lot = rng.random(n)
        in_wing = as_tensor(lot) < _WING_SHARE
        decades = np.select([lot < _WING_SHARE, lot < _WING_SHARE + _SHORT_SHARE], [3.0, 2.0])
        trades = trades.with_values(maturity=trades.maturity * as_tensor(10 ** -(decades * rng.random(n))))
        shape = outline(trades)
        widths = as_tensor(1.3 * rng.standard_t(6, (n, 1)))
        on_smile = widths * smile_width(widths * shape.width, shape)
        forward, strike = _forward_and_strike(trades)
        own = (forward / strike).log()[:, None]
        gap = torch.where(in_wing[:, None], own, on_smile).clamp(-_WIDEST_GAP, _WIDEST_GAP)
        return trades.with_values(spot=floored(trades.spot) * (gap - own).exp())

    def _aged_trades(self, n: int, rng: np.random.Generator) -> Trades:
        """Trades of the domain at a later date. Those with a restless variance are the hardest, and are favoured."""
        longest = self.problem.longest
        n_candidates = n + min(7 * n, 400_000)
        trades = sample(self.problem, n_candidates, rng, edges=True, device=self.device)
        as_tensor = trades.spot.new_tensor
        left = longest * as_tensor(1.03 * rng.beta(0.8, 0.9, n_candidates) + 1e-5)
        elapsed = (1.05 * longest - left) * as_tensor(rng.random(n_candidates))
        variance = wandered_variances(trades, elapsed + longest / 10, rng)
        aged = trades.with_values(maturity=left, variance=variance)
        at_issue = trades.with_values(maturity=left + elapsed)
        wobble = outline(aged).wobble.maximum(outline(at_issue).wobble)[:, 0]
        chance = 0.7 + wobble.clamp(max=4).square()
        # The winners of a race of exponential clocks are a weighted sample without replacement.
        winners = (chance / as_tensor(rng.standard_exponential(n_candidates))).topk(n).indices
        return aged[winners.sort().values]

    def width_weight(self, trades: Trades) -> Tensor:
        """It falls off as vega does, but not to 0: the equation in the far wings keeps gamma positive there."""
        parts = self.raw_parts(trades)
        widths = parts.terms[0] / parts.gate[:, 0]
        shape = outline(trades)
        variance = shape.width[:, 0].square() / trades.maturity
        nearness = (1 + widths.square() / 10) ** -2 + _WING_WEIGHT / (1 + widths.square() / 400)
        # Near a variance that sticks at 0 the equation's terms are huge, and the prices tiny.
        stickiness = 1 + (shape.wobble[:, 0] / 10).square()
        return nearness * trades.maturity.sqrt() / (1 + variance) / stickiness

    def error_scale(self, trades: Trades) -> Tensor:
        """A tenth of the strike, so that in a hybrid the labels' misses are not lost among the residuals."""
        forward, strike = _forward_and_strike(trades)
        return strike * (forward / strike).clamp(min=1).sqrt() / 10


def _forward_and_strike(trades: Trades) -> tuple[Tensor, Tensor]:
    """Each (n,). The forward is that of the holding, for a basket of one asset."""
    _, weights, strike = kink_terms(trades)
    forward = trades.market.forward(floored(trades.spot), trades.maturity)
    return (weights * forward)[:, 0], strike
