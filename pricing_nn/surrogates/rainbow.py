"""The surrogate for options on the best or worst of several assets."""

from itertools import combinations, product

import numpy as np
import torch
from torch import Tensor

from pricing_nn.contracts import Extreme
from pricing_nn.problem import Problem, Trades
from pricing_nn.surrogates.gated import Gated, Parts
from pricing_nn.surrogates.size import Size, fitted, has_ranged_covariance
from pricing_nn.surrogates.smoothing import (
    LEAST_VARIANCE,
    ageing_points,
    floored,
    kink_distance,
    sharpened,
    shocks,
)


class RainbowSurrogate(Gated):
    """The strike is one more leg, and there is a kink wherever two legs tie for the lead.

    One network serves every ordered pair of legs. It sees the pair, and sums over the other legs, so
    that the order of the assets does not matter.
    """

    form = "rainbow"
    has_costly_parts = True
    max_assets = 10  # the cost grows as the fourth power

    @classmethod
    def fits(cls, problem: Problem) -> bool:
        return not problem.contract.traits and isinstance(problem.contract.payoff.shape(), Extreme)

    @classmethod
    def default_size(cls, problem: Problem, model: str) -> Size:
        d = problem.n_assets
        if not has_ranged_covariance(problem):
            return fitted(20, 2, 2500, 56 if d <= 2 else 110, 4)
        if model == "mlp" and d > 2:  # a label costs a fraction of a residual
            return fitted(32, 3, 8000, 220, 2) if d == 3 else fitted(28, 3, 6000, 200, 2)
        return fitted(26, 3, 5500, 180, 3) if d == 3 else fitted(20, 3, 4000, 100, 4)

    @property
    def n_gates(self) -> int:
        shape = self.problem.contract.payoff.shape()
        d = self.problem.n_assets
        assert isinstance(shape, Extreme)
        return d * (d + 1) if shape.struck_as_a_leg else 2 * d * d

    def raw_parts(self, trades: Trades) -> Parts:
        shape = trades.payoff.shape()
        discount = trades.discount()
        assert isinstance(shape, Extreme)
        strike = trades.rows(shape.strike)
        legs = floored(torch.cat([trades.forward(), strike[:, None]], 1))
        variances = trades.gbm.ratio_variances() + LEAST_VARIANCE
        base, gate, features, _ = _extreme(legs, variances, trades.maturity, shape.side)
        if shape.struck_as_a_leg:
            base = base - strike
        elif trades.n_assets == 1:
            base = legs[:, 0] - base
            gate = -gate
        else:
            without = _extreme(legs[:, :-1], variances[:, :-1, :-1], trades.maturity, shape.side)
            base = without.base - base
            gate = torch.cat([without.gate, -gate], 1)
            features = torch.cat([without.features, features], 1)
        return Parts(shape.sign * discount * base, shape.sign * discount[:, None] * gate, features)

    def training_points(self, n: int, rng: np.random.Generator) -> Trades:
        trades = ageing_points(self.problem, n, rng, self.device)
        shape = trades.payoff.shape()
        d = trades.n_assets
        assert isinstance(shape, Extreme)
        level = trades.rows(shape.strike).clamp(min=1e-3 * self.problem.spot.middle)[:, None]
        # Kinks narrow towards expiry, so the legs must close in on each other at the same pace.
        closeness = (trades.maturity / self.problem.longest).sqrt()[:, None]
        gaps = (trades.spot / level).log() * closeness * level.new_tensor(rng.uniform(0.2, 1.2, (n, 1)))
        gaps = gaps + shocks(trades, trades.maturity, rng) * (1.2 - closeness) * level.new_tensor(
            rng.uniform(0, 2, (n, 1))
        )
        # Some legs, the strike among them, drop far behind and leave the race to the others.
        behind = level.new_tensor(rng.exponential(2, (n, d + 1)) * (rng.random((n, d + 1)) < 0.5 / (d + 1)))
        reach = trades.gbm.vol.amax(1, keepdim=True) * trades.maturity.sqrt()[:, None]
        gaps = gaps - shape.side * (reach * (behind[:, :-1] - behind[:, -1:])).clamp(-2, 2)
        growth = trades.market.forward(torch.ones_like(gaps), trades.maturity)
        return trades.with_values(spot=level * gaps.exp() / growth)

    def error_scale(self, trades: Trades) -> Tensor:
        level = trades.level()
        if trades.payoff.leader() == 1:
            level = level.maximum(trades.spot.amax(1) / 2)
        return level * (trades.maturity / self.problem.longest).clamp(min=1e-6).sqrt()


def _extreme(legs: Tensor, variances: Tensor, maturity: Tensor, side: int) -> Parts:
    """The parts of the expected largest (side 1) or smallest of the forwards `legs` (n, m)."""
    m = legs.shape[1]
    pairs = [(i, j) for i in range(m) for j in range(m) if i != j]
    i, j = torch.tensor(pairs, device=legs.device).unbind(1)
    k = torch.tensor(
        [[k for k in range(m) if k not in pair] for pair in pairs], dtype=i.dtype, device=i.device
    )

    score = side * legs.log()
    # A leg's lead over itself is 0. Any width will do but a tiny one, which would swamp autograd's sums.
    least = LEAST_VARIANCE + torch.eye(m, dtype=legs.dtype, device=legs.device)
    width = (variances * maturity[:, None, None] + least).sqrt()
    lead = kink_distance(score[:, :, None] - score[:, None, :], width)
    # The multivariate logistic chance of leading every other leg.
    chance = 1 / (-sharpened(lead, width)).exp().sum(2)
    total = chance.sum(1)[:, None]
    share = chance / total * legs
    root = share.sqrt()
    gate = side * width[:, i, j] * root[:, i] * root[:, j]

    pair_lead = lead[:, i, j]
    of_pair = [
        (pair_lead / 4).tanh(),
        width[:, i, j],
        chance[:, i],
        chance[:, j],
        total.expand(*pair_lead.shape),
    ]
    of_rivals = [term.sum(2) for term in _rival_terms(lead, width, variances, i, j, k).values()]
    return Parts(share.sum(1), gate, torch.stack([*of_pair, *of_rivals], 2))


def _rival_terms(
    lead: Tensor, width: Tensor, variances: Tensor, i: Tensor, j: Tensor, k: Tensor
) -> dict[str, Tensor]:
    """How each other leg k (g, m - 2) threatens the pairs i and j (g,). Each term is (n, g, m - 2).

    The three log ratios make a triangle whose squared sides are their variances, so that the cosine at a corner
    is the correlation of the two ratios that meet there. Stored weights depend on the terms' order.
    """
    variance_ij = variances[:, i, j][..., None]
    variance_ik = variances[:, i[:, None], k]
    variance_jk = variances[:, j[:, None], k]
    cos_i = _cosine(variance_ij, variance_ik, opposite=variance_jk)
    cos_j = _cosine(variance_ij, variance_jk, opposite=variance_ik)
    sin_i = (1.02 - cos_i.clamp(-1, 1).square()).sqrt()
    sin_j = (1.02 - cos_j.clamp(-1, 1).square()).sqrt()

    # In standard deviations: how far k leads i, leads j, and leads both given that they tie.
    over_i = lead[:, k, i[:, None]]
    over_j = lead[:, k, j[:, None]]
    pair_lead = lead[:, i, j][..., None]
    over_tie = ((over_i + cos_i * pair_lead) / sin_i + (over_j - cos_j * pair_lead) / sin_j) / 2
    beats_i, beats_j, beats_tie = ((0.9 * over).sigmoid() for over in (over_i, over_j, over_tie))
    width_ik = width[:, i[:, None], k]
    among_rivals = variances[:, k[:, :, None], k[:, None, :]]

    def diversity(beats: Tensor, variance: Tensor) -> Tensor:
        """How differently the rivals that may win move, seen from one of the pair."""
        cosine = _cosine(variance[..., None], variance[..., None, :], opposite=among_rivals)
        return beats * (beats[..., None, :] @ (1 - cosine))[..., 0, :]

    chances = {"beats i": beats_i, "beats j": beats_j, "beats the tie": beats_tie}
    cosines = {"cosine at i": cos_i, "cosine at j": cos_j}
    return {
        **chances,
        **{f"{name}, squared": chance * chance for name, chance in chances.items()},
        **{f"{one} x {other}": chances[one] * chances[other] for one, other in combinations(chances, 2)},
        **{f"{one} x {other}": chances[one] * cosines[other] for one, other in product(chances, cosines)},
        "beats i x width": beats_i * width_ik,
        "beats the tie x width": beats_tie * width_ik,
        "beats i x cosine squared": beats_i * cos_i * cos_i,
        "beats j x cosine squared": beats_j * cos_j * cos_j,
        "beats the tie x both cosines": beats_tie * cos_i * cos_j,
        "beats i, squared, x cosine": beats_i * beats_i * cos_i,
        "beats j, squared, x cosine": beats_j * beats_j * cos_j,
        "diversity from i": diversity(beats_i, variance_ik),
        "diversity from j": diversity(beats_j, variance_jk),
    }


def _cosine(first: Tensor, second: Tensor, opposite: Tensor) -> Tensor:
    """The law of cosines, from a triangle's squared sides."""
    return (first + second - opposite) / (2 * (first * second).sqrt())
