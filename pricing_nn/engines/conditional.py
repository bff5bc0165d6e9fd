"""Baskets and spreads: exact along the direction that crosses the kink, and Sobol over the rest.

The idea and the control on the forwards are from Choi (2018), Sum of all Black-Scholes-Merton models.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from pricing_nn.calculus import complete_european
from pricing_nn.contracts import Linear
from pricing_nn.engines.engine import Effort, Engine, sobol_mean, sobol_points
from pricing_nn.normal import cdf, pdf
from pricing_nn.problem import Trades
from pricing_nn.state import Estimate

_REACH = 12.0  # standard deviations beyond which a root is as good as none


@dataclass(frozen=True)
class _Split:
    """The payoff is (sum_i amount_i G_i - strike)+, where log G = main z + rest . x - variance / 2."""

    amount: Tensor  # (n, d), signed and discounted
    strike: Tensor  # (n,)
    main: Tensor  # (n, d), with the signs of the amounts, so that the sum rises in z
    rest: Tensor  # (n, d, d)

    def __getitem__(self, rows: Tensor | slice) -> "_Split":
        return _Split(self.amount[rows], self.strike[rows], self.main[rows], self.rest[rows])


def _unit_amounts(trades: Trades) -> Tensor:
    """(n, d): what one unit of each spot adds to the payoff's argument, in present value."""
    shape = trades.payoff.shape()
    assert isinstance(shape, Linear)
    growth = trades.market.forward(torch.ones_like(trades.spot), trades.maturity)
    return shape.sign * trades.rows(shape.weights, trades.n_assets) * growth * trades.discount()[:, None]


def _split(trades: Trades) -> _Split:
    shape = trades.payoff.shape()
    assert isinstance(shape, Linear)
    amount, width = _unit_amounts(trades) * trades.spot, trades.market.vol * trades.maturity.sqrt()[:, None]
    factor = trades.market.factor().expand(len(trades), -1, -1)

    def unit(vector: Tensor) -> Tensor:
        return vector / vector.norm(dim=1, keepdim=True).clamp(min=1e-300)

    exposure = (factor @ unit(factor.mT @ (amount * width)[:, :, None]))[:, :, 0]
    exposure = torch.where(amount == 0, exposure, amount.sign() * (amount.sign() * exposure).clamp(min=0.05))
    direction = unit(torch.linalg.solve(factor, exposure[:, :, None]))
    main = width[:, :, None] * factor @ direction
    rest = width[:, :, None] * factor - main * direction.mT
    return _Split(amount, shape.sign * shape.strike * trades.discount(), main[:, :, 0], rest)


def _ordered(split: _Split) -> _Split:
    """With the remaining directions in order of importance, less the last, which is empty."""
    axes = torch.linalg.svd(split.amount.abs().sqrt()[:, :, None] * split.rest).Vh.mT
    return _Split(
        split.amount, split.strike, split.main, split.rest @ axes[:, :, : max(1, axes.shape[2] - 1)]
    )


def _crossing(split: _Split, normals: Tensor) -> tuple[Tensor, Tensor]:
    """Each asset's growth from the rest (n, d, paths), and the z (n, 1, paths) at which the sum is 0."""
    growth = (split.rest @ normals.T - split.rest.square().sum(2, keepdim=True) / 2).exp()
    main = split.main[:, :, None]
    sides = torch.stack([split.amount.relu(), (-split.amount).relu()], 1)
    sums = torch.cat([sides, sides * main.mT], 1) * (-main.mT.square() / 2).exp()
    cash = torch.stack([(-split.strike).relu(), split.strike.relu()], 1)[:, :, None] + 1e-100
    z = torch.zeros_like(growth[:, :1])
    for iteration in range(60):
        # Newton on the log of one side over the other, which is nearly linear. The limit ends cycles.
        totals = sums @ ((main * z).exp() * growth)
        long, short = (totals[:, :2] + cash).split(1, 1)
        slope = (totals[:, 2:3] / long - totals[:, 3:] / short).clamp(min=1e-100)
        limit = _REACH * 0.8**iteration
        previous, z = z, (z - ((long / short).log() / slope).clamp(-limit, limit)).clamp(-_REACH, _REACH)
        if (z - previous).abs().max() < 1e-3:
            break
    return growth, z


def _price(split: _Split, growth: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
    """The price (n,) and its slope in each amount (n, d)."""
    chances = (growth * cdf(split.main[:, :, None] - z)).mean(2) / growth.mean(2)
    return (split.amount * chances).sum(1) - split.strike * cdf(-z).mean((1, 2)), chances


class Conditional(Engine):
    name = "conditional_sobol"

    def covers(self, trades: Trades) -> Tensor:
        if not isinstance(trades.payoff.shape(), Linear):
            return self.everywhere(trades, False)
        split = _split(trades)
        size = split.amount.abs()
        # A singular market may have no direction that moves every asset the right way.
        return (size * split.main.abs()).sum(1) > 0.01 * (size * split.rest.norm(dim=2)).sum(1) + 1e-100

    def price(self, trades: Trades, effort: Effort) -> Estimate:
        split = _ordered(_split(trades))

        def integrand(rows: Tensor, normals: Tensor) -> Tensor:
            part = split[rows]
            return _price(part, *_crossing(part, normals))[0][None]

        estimate = sobol_mean(integrand, split.rest.shape[2], trades, effort, first=1024)
        return Estimate(estimate.value.clamp(min=0), estimate.stderr, estimate.dof)

    def _greeks(self, trades: Trades, effort: Effort) -> dict[str, Tensor]:
        split, units = _ordered(_split(trades)), _unit_amounts(trades)
        normals = sobol_points(split.rest.shape[2], 4096, effort, trades.spot)
        parts, size = [], max(1, 2**18 // normals.numel())
        for start in range(0, len(trades), size):
            part = split[start : start + size]
            growth, z = _crossing(part, normals)
            main = part.main[:, :, None]
            at_kink = growth * (main * z - main.square() / 2).exp()
            slope = (part.amount[:, :, None] * main * at_kink).sum(1, keepdim=True)
            density = torch.where(z.abs() < _REACH, pdf(z) / slope, 0)
            parts.append((*_price(part, growth, z), (at_kink * density) @ at_kink.mT / len(normals)))
        price, chances, bends = map(torch.cat, zip(*parts))
        gamma = units[:, :, None] * bends * units[:, None, :]
        return complete_european(trades, {"price": price, "delta": units * chances, "gamma": gamma})
