"""The surrogate for a European call or put under rough Bergomi."""

import numpy as np
import torch
from torch import Tensor

from pricing_nn.contracts.european import Call, Put
from pricing_nn.markets import RoughBergomi
from pricing_nn.parameters import parameters_of
from pricing_nn.problem import Problem, Trades, sample
from pricing_nn.problem.deviations import spot_at
from pricing_nn.surrogates.gated import Parts
from pricing_nn.surrogates.implied import ImpliedSurrogate
from pricing_nn.surrogates.size import Size, fitted
from pricing_nn.surrogates.smoothing import floored

_MARGIN = 1.04  # training reaches this many times as far from the strike as the domain does
_LEAST = 1e-30  # maturity and variance


class RoughSmileSurrogate(ImpliedSurrogate):
    """Black's formula at the volatility sqrt(variance) x exp(network).

    The variance is self-similar, so the network needs five numbers: hurst, spot_vol_corr, vol_of_vol x maturity^hurst,
    the standard deviation sqrt(variance x maturity), and the strike's distance in those.
    """

    form = "rough_smile"
    markets = (RoughBergomi,)
    models = ("mlp",)
    max_assets = 1

    @classmethod
    def fits(cls, problem: Problem) -> bool:
        is_vanilla = type(problem.contract.payoff) in (Call, Put) and not problem.contract.traits
        return is_vanilla and problem.ends("strike")[0] > 0

    @classmethod
    def default_size(cls, problem: Problem, model: str) -> Size:
        return fitted(18, 3, 8000, 50, 2) if has_ranged_smile(problem) else fitted(12, 2, 4000, 50, 2)

    def raw_parts(self, trades: Trades) -> Parts:
        market = trades.market
        assert isinstance(market, RoughBergomi)
        maturity = trades.maturity.clamp(min=_LEAST)
        forward = market.forward(floored(trades.spot), maturity)[:, 0]
        strike = trades.rows(trades.values()["strike"])
        width = (market.variance[:, 0].clamp(min=_LEAST) * maturity).sqrt()
        # Only a trade with no variance is further out, and its price does not depend on the network.
        most = 2 * market.most_deviations
        distance = ((forward / strike).log() / width).clamp(-most, most)
        hurst = market.hurst[:, 0]
        corr = market.spot_vol_corr[:, 0]
        size = market.vol_of_vol[:, 0] * maturity**hurst
        # The standard deviation of the mean of vol_of_vol x Y over the life, which sets the smile's size.
        spread = size * (hurst / (hurst + 1)).sqrt() / (hurst + 0.5)
        # A larger smile turns more sharply, and a skewed one does so at a strike above the forward.
        from_turn = spread * distance - 0.7 * corr * spread.square()
        turn = (
            from_turn + (1 + from_turn.square()).sqrt()
        ).log()  # asinh, which onnxruntime lacks in float64
        own = [
            distance,
            width,
            hurst.sqrt(),
            corr,
            (1.02 - corr.square()).sqrt(),
            size,
            spread,
            corr * spread,
            turn,
        ]
        return self.black_parts(trades, forward, strike, width, torch.stack(torch.broadcast_tensors(*own), 1))

    def training_points(self, n: int, rng: np.random.Generator) -> Trades:
        return self.smile_points(n, 1, rng)

    def smile_points(self, n_markets: int, n_strikes: int, rng: np.random.Generator) -> Trades:
        """Each of the domain's markets and maturities at `n_strikes` spots in a row, which are spread over its smile."""
        trades = sample(self.problem, n_markets, rng, edges=True, device=self.device)
        as_tensor = trades.spot.new_tensor
        if self.problem.ends("maturity")[0] < 0.02 * self.problem.longest:
            # The smile changes with maturity^hurst, so its last moments need their own points.
            shrink = as_tensor(np.where(rng.random(n_markets) < 0.3, 10 ** rng.uniform(-5, 0, n_markets), 1))
            shortest = max(self.problem.ends("maturity")[0], 1e-9)
            trades = trades.with_values(maturity=(shrink * trades.maturity).clamp(min=shortest))
        trades = trades.with_values(variance=trades.values()["variance"].clamp(min=1e-8))
        trades = trades[torch.arange(n_markets, device=self.device).repeat_interleave(n_strikes)]
        places = (np.arange(n_strikes) + rng.random((n_markets, n_strikes))) / n_strikes
        distance = _MARGIN * self.problem.market.most_deviations * as_tensor(2 * places.ravel() - 1)
        return trades.with_values(spot=spot_at(trades, distance)[:, None])

    def error_scale(self, trades: Trades) -> Tensor:
        return trades.level()


def has_ranged_smile(problem: Problem) -> bool:
    """Whether a number of the market that shapes the smile varies."""
    return bool(problem.ranges.keys() & parameters_of(problem.market).keys() - {"rate", "dividend"})
