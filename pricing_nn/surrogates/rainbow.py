"""The surrogate for options on the best or worst of several assets."""

import numpy as np
import torch
from torch import Tensor

from pricing_nn.contracts import Extreme
from pricing_nn.problem import Trades
from pricing_nn.surrogates.gated import Gated, Parts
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
    max_assets = 10  # the cost grows as the fourth power

    @property
    def n_gates(self) -> int:
        shape, d = self.problem.contract.payoff.shape(), self.problem.n_assets
        assert isinstance(shape, Extreme)
        return d * (d + 1) if shape.struck_as_a_leg else 2 * d * d

    def raw_parts(self, trades: Trades) -> Parts:
        shape, discount = trades.payoff.shape(), trades.discount()
        assert isinstance(shape, Extreme)
        strike = trades.rows(shape.strike)
        legs = floored(torch.cat([trades.forward(), strike[:, None]], 1))
        variances = trades.gbm.ratio_variances() + LEAST_VARIANCE
        base, gate, features = _extreme(legs, variances, trades.maturity, shape.side)
        if shape.struck_as_a_leg:
            base = base - strike
        elif trades.n_assets == 1:
            base, gate = legs[:, 0] - base, -gate
        else:
            without = _extreme(legs[:, :-1], variances[:, :-1, :-1], trades.maturity, shape.side)
            base, gate = without.base - base, torch.cat([without.gate, -gate], 1)
            features = torch.cat([without.features, features], 1)
        return Parts(shape.sign * discount * base, shape.sign * discount[:, None] * gate, features)

    def training_points(self, n: int, rng: np.random.Generator) -> Trades:
        trades = ageing_points(self.problem, n, rng)
        shape, d = trades.payoff.shape(), trades.n_assets
        assert isinstance(shape, Extreme)
        level = trades.rows(shape.strike).clamp(min=1e-3 * self.problem.spot.middle)[:, None]
        # Kinks narrow towards expiry, so the legs must close in on each other at the same pace.
        closeness = (trades.maturity / self.problem.longest).sqrt()[:, None]
        gaps = (trades.spot / level).log() * closeness * torch.from_numpy(rng.uniform(0.2, 1.2, (n, 1)))
        gaps = gaps + shocks(trades, trades.maturity, rng) * (1.2 - closeness) * torch.from_numpy(
            rng.uniform(0, 2, (n, 1))
        )
        # Some legs, the strike among them, drop far behind and leave the race to the others.
        behind = torch.from_numpy(rng.exponential(2, (n, d + 1)) * (rng.random((n, d + 1)) < 0.5 / (d + 1)))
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

    # The triangle that each other leg k makes with the pair, (n, g, m - 2).
    ij, ik, jk = variances[:, i, j][..., None], variances[:, i[:, None], k], variances[:, j[:, None], k]
    cos_i, cos_j = (ij + ik - jk) / (2 * (ij * ik).sqrt()), (ij + jk - ik) / (2 * (ij * jk).sqrt())
    over_i, over_j, own = lead[:, k, i[:, None]], lead[:, k, j[:, None]], lead[:, i, j]
    # How far k leads given that the pair ties, in standard deviations.
    sin_i, sin_j = (1.02 - cos_i.clamp(-1, 1).square()).sqrt(), (1.02 - cos_j.clamp(-1, 1).square()).sqrt()
    given_tie = ((over_i + cos_i * own[..., None]) / sin_i + (over_j - cos_j * own[..., None]) / sin_j) / 2
    a, b, c = (0.9 * over_i).sigmoid(), (0.9 * over_j).sigmoid(), (0.9 * given_tie).sigmoid()
    size = width[:, i[:, None], k]
    terms = [a, b, c, a * a, b * b, c * c, a * b, a * c, b * c]
    terms += [x * y for x in (a, b, c) for y in (cos_i, cos_j)]
    terms += [
        a * size,
        c * size,
        a * cos_i * cos_i,
        b * cos_j * cos_j,
        c * cos_i * cos_j,
        a * a * cos_i,
        b * b * cos_j,
    ]
    # How the other legs move with each other, seen from i and from j.
    among = variances[:, k[:, :, None], k[:, None, :]]
    for weight, apart in ((a, ik), (b, jk)):
        x, y = apart[..., None], apart[..., None, :]
        cosine = (x + y - among) / (2 * (x * y).sqrt())
        terms.append(weight * (weight[..., None, :] @ (1 - cosine))[..., 0, :])
    pair = [(own / 4).tanh(), width[:, i, j], chance[:, i], chance[:, j], total.expand(*own.shape)]
    features = torch.stack([*pair, *(term.sum(2) for term in terms)], 2)
    return Parts(share.sum(1), gate, features)
