"""Baskets and spreads: exact along the direction that crosses the kink, and Sobol over the rest.

The idea and the control on the forwards are from Choi (2018), Sum of all Black-Scholes-Merton models.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from pricing_nn import progress
from pricing_nn.calculus import complete_european, greek_aim
from pricing_nn.contracts import Grid, Linear
from pricing_nn.engines.engine import Effort, Engine, rounding
from pricing_nn.engines.monte_carlo.tilting import measure_of_each_path, mixture_weights
from pricing_nn.engines.sampled import Goal, greek_goal, named_means, price_goal, rare_payment
from pricing_nn.normal import cdf, pdf
from pricing_nn.problem import Trades, stream
from pricing_nn.simulation.noise import SCRAMBLES, SobolNoise, scrambles
from pricing_nn.values import Estimate

_REACH = 12.0  # standard deviations beyond which a root is as good as none
_LARGE_REST_VARIANCE = 1.0  # above which the points are tilted
_LARGEST_VARIANCE = 150.0  # beyond which the exponentials may overflow
_MOST_WORK = 2**28  # points x assets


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
    amount, width = _unit_amounts(trades) * trades.spot, trades.gbm.vol * trades.maturity.sqrt()[:, None]
    factor = trades.gbm.factor().expand(len(trades), -1, -1)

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


def _growth(split: _Split, normals: Tensor, measures: Tensor) -> tuple[Tensor, Tensor]:
    """Each asset's growth from the rest (n, d, paths), for normals (k, paths); and the paths' weights (n, 1, paths)."""
    variances = split.rest.square().sum(2, keepdim=True)
    returns = split.rest @ normals - variances / 2
    large = variances.amax(1, keepdim=True) > _LARGE_REST_VARIANCE
    if not large.any():
        return returns.exp(), torch.ones_like(returns[:1, :1])
    measures = measures.to(normals.device)
    returns = returns + (split.rest @ split.rest.mT)[:, :, measures] * (large & (measures >= 0))
    return returns.exp(), torch.where(large, mixture_weights(returns)[:, None], 1.0)


def _crossing(split: _Split, growth: Tensor) -> Tensor:
    """(n, 1, paths): the z at which the sum is 0."""
    main, reach = split.main[:, :, None], _reach(split)
    sides = torch.stack([split.amount.relu(), (-split.amount).relu()], 1)
    sums = torch.cat([sides, sides * main.mT], 1) * (-main.mT.square() / 2).exp()
    cash = torch.stack([(-split.strike).relu(), split.strike.relu()], 1)[:, :, None] + 1e-100
    z = torch.zeros_like(growth[:, :1])
    for iteration in range(60):
        # Newton on the log of one side over the other, which is nearly linear. The limit ends cycles.
        totals = sums @ ((main * z).exp() * growth)
        long, short = (totals[:, :2] + cash).split(1, 1)
        slope = (totals[:, 2:3] / long - totals[:, 3:] / short).clamp(min=1e-100)
        limit = reach * 0.8**iteration
        previous, z = z, (z - ((long / short).log() / slope).clamp(-limit, limit)).clamp(-reach, reach)
        if (z - previous).abs().max() < 1e-3:
            break
    return z


def _reach(split: _Split) -> Tensor:
    """(n, 1, 1): how far a root can lie and still matter, under any asset's measure."""
    return _REACH + split.main.abs().amax(1)[:, None, None]


def _on_points(split: _Split, normals: Tensor, measures: Tensor, curvature: bool) -> dict[str, Tensor]:
    """The price (n,), its slope in each amount (n, d) and, if asked for, its second derivatives (n, d, d).

    Each chance is divided by the mean of its weights, which should be 1. That is the control on the forwards.
    """
    growth, weights = _growth(split, normals, measures)
    main, z, weighted = split.main[:, :, None], _crossing(split, growth), growth * weights
    chances = (weighted * cdf(main - z)).mean(2) / weighted.mean(2)
    exercised = (weights * cdf(-z)).mean((1, 2)) / weights.mean((1, 2))
    found = {"price": (split.amount * chances).sum(1) - split.strike * exercised, "slopes": chances}
    if curvature:
        at_kink = growth * (main * z - main.square() / 2).exp()
        slope = (split.amount[:, :, None] * main * at_kink).sum(1, keepdim=True)
        density = torch.where(z.abs() < _reach(split), weights * pdf(z) / slope, 0)
        found["bends"] = (at_kink * density) @ at_kink.mT / normals.shape[1]
    return found


def prices_on_points(trades: Trades, count: int, rows_at_once: int) -> Tensor:
    """(n,), of many trades that differ in their spots alone. They share the directions of their mean spots, and
    `count` points that come in opposite pairs and have exactly the normal covariance. `count` is at least 4 d.
    """
    split = _ordered(_split(trades[:1].with_values(spot=trades.spot.mean(0, keepdim=True))))
    noise = SobolNoise(split.rest.shape[2], Grid(), trades.spot, stream(0, "points"), pca=False)
    half = noise.draw(count // 2)[:, :, 0]
    half = torch.linalg.solve(torch.linalg.cholesky(half @ half.T / half.shape[1]), half)
    points = torch.cat([half, -half], 1)
    measures = measure_of_each_path(points.shape[1], trades.n_assets, stream(0, "tilting"))
    amounts = _unit_amounts(trades[:1]) * trades.spot
    parts = (replace(split, amount=amount) for amount in amounts.split(rows_at_once))
    return torch.cat([_on_points(part, points, measures, False)["price"] for part in parts]).relu()


class Conditional(Engine):
    name = "conditional_sobol"
    cost = 1
    batch_size = 256

    def covers(self, trades: Trades) -> Tensor:
        if not isinstance(trades.payoff.shape(), Linear):
            return self.everywhere(trades, False)
        split = _split(trades)
        size = split.amount.abs()
        # A singular market may have no direction that moves every asset the right way.
        crosses = (size * split.main.abs()).sum(1) > 0.01 * (size * split.rest.norm(dim=2)).sum(1) + 1e-100
        return crosses & (trades.gbm.vol.amax(1).square() * trades.maturity < _LARGEST_VARIANCE)

    def price(self, trades: Trades, effort: Effort) -> Estimate:
        split = _ordered(_split(trades))
        goals = {"price": price_goal(trades, effort, _rare_payment(trades, split))}
        price = _means(split, lambda _, found: found, goals, effort, first=1024)["price"]
        # Newton's last step leaves an error in the root, which the price feels only to second order.
        return replace(price, value=price.value.relu()).widened(1e3 * rounding(trades, price.value))

    def _greeks(self, trades: Trades, effort: Effort) -> dict[str, Estimate]:
        split, units = _ordered(_split(trades)), _unit_amounts(trades)

        def greeks_from(rows: Tensor, found: dict[str, Tensor]) -> dict[str, Tensor]:
            gamma = units[rows, :, None] * found["bends"] * units[rows, None, :]
            known = {"price": found["price"], "delta": units[rows] * found["slopes"], "gamma": gamma}
            return complete_european(trades[rows], known) | {"gamma_diagonal": gamma.diagonal(0, 1, 2)}

        rare = _rare_payment(trades, split)
        goals = {name: greek_goal(name, trades, effort, rare, SCRAMBLES - 1) for name in effort.greeks}
        greeks = _means(split, greeks_from, goals, effort, first=4096)
        # They feel the root's error at first order.
        return {
            name: greek.widened(1e-3 * greek_aim(name, greek.value, trades)) for name, greek in greeks.items()
        }


def _rare_payment(trades: Trades, split: _Split) -> Tensor:
    """Only the directions that are sampled can hide an event, and the exact one smooths it."""
    size = split.amount.abs()
    sampled, exact = (size * split.rest.norm(dim=2)).sum(1), (size * split.main.abs()).sum(1)
    return 0.1 * rare_payment(trades, continuous=True) * sampled / sampled.hypot(exact)


def _means(
    split: _Split,
    convert: Callable[[Tensor, dict[str, Tensor]], dict[str, Tensor]],
    goals: dict[str, Goal],
    effort: Effort,
    first: int,
) -> dict[str, Estimate]:
    """`convert` turns the rows' results on a set of points into the numbers that `goals` names."""
    (_, d, dimension), rng = split.rest.shape, stream(effort.seed, "tilting")

    def means(rows: Tensor, normals: Tensor) -> dict[str, Tensor]:
        points, measures, parts = normals[:, :, 0], measure_of_each_path(normals.shape[1], d, rng), []
        for block in rows.split(max(1, 2**18 // normals.numel())):
            parts.append(convert(block, _on_points(split[block], points, measures, "price" not in goals)))
            progress.tick()
        return {name: torch.cat([part[name] for part in parts]) for name in goals}

    most = min(effort.max_paths, max(first, _MOST_WORK // d))
    return named_means(means, goals, scrambles(dimension, Grid(), split.amount, effort.seed), first, most)
