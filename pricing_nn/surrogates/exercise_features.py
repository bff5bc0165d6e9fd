"""What a network is told of an American call or put, and where it is trained.

A call is a put that swaps its spot with its strike and its rate with its dividend (McDonald and Schroder, 1998), so
the words here are a put's. Under GBM all of it runs on a `Jet` as it does on a tensor. Every tensor is (n,).
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pricing_nn.markets import GBM
from pricing_nn.problem import Problem, Trades, sample
from pricing_nn.surrogates.gated import Parts
from pricing_nn.surrogates.heston_features import (
    gap_features,
    market_features,
    outline,
    smile_width,
    wandered_variances,
)
from pricing_nn.surrogates.kink import kink_terms
from pricing_nn.surrogates.smoothing import floored, squashed

_LEAST = 1e-20  # years, or variance a year: it stands in for 0, so that nothing divides by it
LEAST_GATE = 1e-12  # of the strike, where exercising early never pays


class Put(NamedTuple):
    sign: int  # of the payoff that this put stands for
    spot: Tensor
    strike: Tensor
    interest: Tensor  # the rate times the maturity
    dividends: Tensor  # the yield times the maturity
    width: Tensor  # the root of the expected total variance

    @classmethod
    def of(cls, trades: Trades) -> "Put":
        sign, _, strike = kink_terms(trades)
        spot = floored(trades.spot[:, 0])
        life = trades.maturity + _LEAST
        interest = trades.market.rate * life
        dividends = trades.values()["dividend"][:, 0] * life
        if type(trades.market) is GBM:
            width = ((trades.gbm.vol[:, 0].square() + _LEAST) * life).sqrt()
        else:
            width = outline(trades).width[:, 0]
        if sign > 0:
            return cls(sign, strike, spot, dividends, interest, width)
        return cls(sign, spot, strike, interest, dividends, width)

    def pace(self) -> Tensor:
        """About the largest of the interest, the dividends and a little of the variance."""
        return (
            self.interest.square() + self.dividends.square() + (0.03 * self.width.square()).square()
        ).sqrt()

    def yield_ratio(self) -> Tensor:
        """The yield over the rate, where both are positive."""
        return self.dividends.relu() / (self.interest.relu() + 0.003 * self.pace())

    def ceiling(self) -> Tensor:
        """Where the boundary ends at expiry, over the strike: min(1, rate / yield), with its corner rounded."""
        excess = self.yield_ratio() - 1
        return 1 / (1 + (excess + (excess.square() + self.width.square()).sqrt()) / 2)

    def earnings(self) -> Tensor:
        """What exercising a width under the ceiling earns by maturity, over the strike. It is 0 if it never pays."""
        kept = 1 - self.yield_ratio() * self.ceiling() / (1 + self.width)
        saved_by_negative_yield = (-self.dividends - (-self.interest).relu()).relu()
        return self.interest.relu() * kept + saved_by_negative_yield


def exercise_parts(trades: Trades) -> Parts:
    """The base is what exercising pays, and the gate about the premium for early exercise.

    The terms are Black's arguments: the discounted strike and spot, log(forward / strike), and a guess at the width.
    """
    put = Put.of(trades)
    width = put.width
    ceiling = put.ceiling()
    earnings = put.earnings()
    pace = put.pace()
    gap = (put.spot / put.strike).log()
    ceiling_gap = gap - ceiling.log()
    forward_gap = gap + put.interest - put.dividends

    if type(trades.market) is GBM:
        guess = width
        core = width
        own_features: list[Tensor] = []
    else:
        guess, core, own_features = _heston_view(trades, put.sign, forward_gap, ceiling_gap)
    distance = ceiling_gap / core
    features = [
        squashed(distance, 3),
        squashed(distance + 0.5, 1),
        squashed(gap / core, 2),
        (ceiling_gap / 2).tanh(),
        width / (1 + width),
        squashed(put.interest / width, 1),
        squashed(put.dividends / width, 1),
        put.interest / pace,
        put.dividends / pace,
        ceiling,
        squashed((put.yield_ratio() - 1) / width, 2),
        (earnings / width + 0.01).log(),
        *own_features,
    ]
    # The premium is what exercise earns, but never much more than the European's time value, which is about a width.
    premium = earnings / (1 + 2 * earnings / width) * (1 - squashed(distance + 0.5, 3)).square()
    gate = put.strike * (premium + LEAST_GATE)
    terms = put.strike * (-put.interest).exp(), put.spot * (-put.dividends).exp(), forward_gap, guess
    return Parts(put.strike - put.spot, gate[:, None], torch.stack(features, 1)[:, None], terms)


def _heston_view(
    trades: Trades, sign: int, forward_gap: Tensor, ceiling_gap: Tensor
) -> tuple[Tensor, Tensor, list[Tensor]]:
    """A guess at the implied width, the width of the distribution's core, and the features that GBM lacks."""
    shape = outline(trades)
    # The smile is that of the real spot, so a call's gaps turn back.
    on_smile = -sign * forward_gap[:, None]
    guess = smile_width(on_smile, shape)
    core = shape.width / (1 + shape.wobble.square() / 4).sqrt().sqrt().sqrt()
    features = [
        *gap_features(on_smile, shape),
        *gap_features(-sign * ceiling_gap[:, None], shape)[:3],
        *market_features(shape)[1:],  # the first is the width
        squashed(ceiling_gap[:, None] / guess, 2),
        (guess / shape.width).log(),
        # Exercise is decided over less than the whole life, so today's variance counts for more than its share.
        shape.todays_share / (shape.todays_share + shape.memory / 2),
    ]
    return guess[:, 0], core[:, 0], [feature[:, 0] for feature in features]


def exercise_points(problem: Problem, n: int, rng: np.random.Generator, device: torch.device) -> Trades:
    """Trades of the domain at a later date. Most spots are near the boundary or the strike, and the rest anywhere."""
    trades = sample(problem, n, rng, edges=True, device=device)
    as_tensor = trades.spot.new_tensor
    left = problem.longest * as_tensor(1.03 * rng.beta(0.8, 0.8, n) + 1e-5)
    elapsed = (1.05 * problem.longest - left) * as_tensor(rng.random(n))
    shock = (
        trades.market.typical_vol(trades.spot, elapsed)[:, 0]
        * elapsed.sqrt()
        * as_tensor(rng.standard_normal(n))
    )
    least_spot = 1e-3 * problem.spot.high
    anywhere = trades.spot[:, 0].clamp(min=least_spot) * (1.2 * shock).exp()
    trades = trades.with_values(maturity=left)
    if trades.market.states:
        trades = trades.with_values(variance=wandered_variances(trades, elapsed, rng))

    put = Put.of(trades)
    # A ceiling that is out of the spots' reach needs no points.
    deepest_spot = problem.spot.high if put.sign > 0 else max(problem.spot.low, least_spot)
    reach = (put.sign * (deepest_spot / trades.level()).log()).relu() + put.width
    depth = (-put.ceiling().log()).minimum(reach)
    depth = depth * as_tensor(rng.random(n) < 0.75)
    widths = as_tensor(rng.lognormal(-0.3, 0.5, n) * rng.normal(0.4, 1.3, n))
    near = trades.level() * (put.sign * (depth + put.width * widths).clamp(-8, 8)).exp()
    is_near = as_tensor(rng.random(n)) < 0.75
    return trades.with_values(spot=torch.where(is_near, near, anywhere)[:, None])


def hardest(trades: Trades, n: int, rng: np.random.Generator) -> Trades:
    """`n` of these trades under Heston, drawn more often where the variance is restless and exercise earns much."""
    shape = outline(trades)
    odds = (0.05 + shape.wobble * shape.width)[:, 0] ** 0.7 * (1 + 20 * Put.of(trades).earnings())
    return trades[(odds.log() + odds.new_tensor(rng.gumbel(size=len(trades)))).topk(n).indices]
