"""Calls, puts and digitals under rough Bergomi, by conditioning on the variance's own noise.

Given that noise the spot is lognormal, so each path gives Black's price (Romano and Touzi, 1997). The variance is
self-similar: a trade's paths take a unit of time, at variance x maturity and vol_of_vol x maturity^hurst.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor

from pricing_nn.black import wing
from pricing_nn.calculus import autograd_greeks
from pricing_nn.contracts import VANILLAS, Contract, Grid, Jump, Linear
from pricing_nn.engines.engine import Effort, Engine, gathered, rounding
from pricing_nn.engines.monte_carlo.stepped import step_bias
from pricing_nn.engines.sampled import Goal, greek_goal, named_means, price_goal, rare_payment
from pricing_nn.markets import Market, RoughBergomi
from pricing_nn.markets.volterra import Scheme, kernel_weights
from pricing_nn.normal import cdf
from pricing_nn.problem import Trades
from pricing_nn.simulation import joined
from pricing_nn.simulation.bridge import brownian_bridge, ranked_scrambles
from pricing_nn.simulation.noise import SCRAMBLES
from pricing_nn.values import Estimate, sigmas

STEPS = (64, 128, 256)  # over a trade's life: each is taken if the one before shows too large a bias
FIRST_PATHS = 2**14
MOST_WORK = 2**27  # paths x steps
_STRETCH = (1.5, 1.15)  # of the normals for W's end and middle, so that more paths reach the wings
_NOISE_PART = 0.5  # of the aim; the rest is for the bias
_NUMBERS_AT_ONCE = 2**18
_PRECISION = 2e-6  # of a time value, since the paths are in float32


def unit_grid(n_steps: int) -> Grid:
    return Grid.of({"steps": n_steps}, 1.0)


class VarianceNoise:
    """The scheme's `normals` z and u (2, steps, paths), and each path's importance `weight` (paths,)."""

    def __init__(self, normals: Tensor, weight: Tensor) -> None:
        self.normals = normals
        self.weight = weight

    @classmethod
    def of(cls, ranked: Tensor) -> "VarianceNoise":
        """From a `RankedNoise`'s draw (2, paths, steps)."""
        n_steps = ranked.shape[2]
        stretch = ranked.new_tensor(_STRETCH)
        ranked = ranked.clone()
        leading = ranked[0, :, : len(stretch)]
        weight = (stretch * torch.exp((1 - stretch.square()) * leading.square() / 2)).prod(1)
        leading *= stretch
        motion = brownian_bridge(ranked, unit_grid(n_steps)).mT
        return cls(n_steps**0.5 * motion.diff(dim=1, prepend=torch.zeros_like(motion[:, :1])), weight)

    @cached_property
    def coarse(self) -> "VarianceNoise":
        """The same paths, in steps of twice the length."""
        return VarianceNoise((self.normals[:, ::2] + self.normals[:, 1::2]) * 0.5**0.5, self.weight)

    def lognormal(self, markets: Tensor) -> tuple[Tensor, Tensor]:
        """(n, paths) each: the log of the spot's mean over its forward, and the variance of its log.

        `markets` (n, 4) has variance, hurst, vol_of_vol and spot_vol_corr, for a maturity of 1.
        """
        z, u = self.normals
        numbers = markets[:, :, None].unbind(1)
        times = unit_grid(len(z)).times(markets)[None]
        weights = kernel_weights(times, numbers[1])
        scheme = Scheme.of(times, weights.square().sum(2), *numbers).to(z.dtype)
        size = max(1, _NUMBERS_AT_ONCE // z.numel())
        sums = []
        for own_weights, *own_scheme in zip(*(part.split(size) for part in (weights.to(z), *scheme))):
            log_factor, variance = Scheme(*own_scheme).moves(own_weights @ z, z, u)
            sums.append(torch.stack([log_factor.sum(1), variance.sum(1)]))
        log_mean, variance = torch.cat(sums, 1).to(markets)
        return log_mean, variance


def _unit_markets(trades: Trades) -> Tensor:
    """(n, 4), as `VarianceNoise.lognormal` takes them."""
    market = trades.market
    assert isinstance(market, RoughBergomi)
    maturity = trades.rows(trades.maturity)[:, None]
    vol_of_vol = market.vol_of_vol * maturity**market.hurst
    numbers = market.variance * maturity, market.hurst, vol_of_vol, market.spot_vol_corr
    return torch.cat(torch.broadcast_tensors(*numbers), 1)


def _terms(trades: Trades) -> tuple[Linear | Jump, Tensor, Tensor]:
    """The payoff's shape, and the forwards and strikes (n,)."""
    shape = trades.payoff.shape()
    assert isinstance(shape, Linear | Jump)
    return shape, trades.forward()[:, 0], trades.rows(shape.strike)


def _simulated_side(trades: Trades) -> Tensor:
    """(n,): 1 where the call is simulated, and -1 where the put is. Parity gives the other.

    It is the one out of the money. But at a large variance a call's mean lies in a tail that paths miss.
    """
    _, forward, strike = _terms(trades)
    return torch.where(_unit_markets(trades)[:, 0] > 1, -1.0, wing((forward / strike).log()))


def parity_part(trades: Trades) -> Tensor:
    """(n,): the part of the present value that needs no paths."""
    shape, forward, strike = _terms(trades)
    if isinstance(shape, Linear):
        both_sides = shape.sign * (forward - strike)
    else:
        both_sides = forward if shape.cash is None else shape.cash
    return trades.discount() * both_sides * (_simulated_side(trades) != shape.sign)


def simulated_part(trades: Trades, noise: VarianceNoise) -> Tensor:
    """(n,): the rest of it, as a mean over the paths. Strikes of one market share theirs."""
    markets = _unit_markets(trades)
    if markets.requires_grad:
        log_mean, variance = noise.lognormal(markets)
    else:
        distinct, rows = markets.unique(dim=0, return_inverse=True)
        log_mean, variance = (part[rows] for part in noise.lognormal(distinct))
    shape, forward, strike = _terms(trades)
    side = _simulated_side(trades)[:, None]
    width = variance.clamp(min=1e-30).sqrt()
    d2 = ((forward / strike).log()[:, None] + log_mean) / width - width / 2
    weight = noise.weight.to(d2) / len(noise.weight)
    chance = cdf(side * d2) @ weight
    asset = forward * ((log_mean.exp() * cdf(side * (d2 + width))) @ weight)
    if isinstance(shape, Linear):
        paid = asset - strike * chance
    else:
        paid = shape.sign * (asset if shape.cash is None else shape.cash * chance)
    return trades.discount() * side[:, 0] * paid


Means = Callable[[Trades, VarianceNoise], Mapping[str, Tensor]]
Goals = Callable[[Trades], dict[str, Goal]]


def _estimates(
    trades: Trades, means: Means, goals_of: Goals, effort: Effort, steps: tuple[int, ...] = STEPS
) -> dict[str, Estimate]:
    """Each named mean (n, ...), with the bias that the gap to steps of twice the length shows."""
    goals = goals_of(trades)
    unwatched = {
        f"gap of {name}": Goal(torch.full_like(goal.floor, torch.inf)) for name, goal in goals.items()
    }

    def with_gaps(rows: Tensor, ranked: Tensor) -> dict[str, Tensor]:
        noise = VarianceNoise.of(ranked)
        part = trades[rows]
        fine = dict(means(part, noise))
        coarse = means(part, noise.coarse)
        return fine | {f"gap of {name}": fine[name] - coarse[name] for name in goals}

    noises = ranked_scrambles(2, unit_grid(steps[0]), trades.spot, effort.seed)
    most = min(effort.max_paths, MOST_WORK // steps[0])
    found = named_means(with_gaps, goals | unwatched, noises, min(FIRST_PATHS, most), most, cost=1 / 4)
    estimates = {}
    is_biased = Engine.everywhere(trades, False)
    for name, goal in goals.items():
        mean, gap = found[name], found[f"gap of {name}"]
        estimates[name] = mean.widened(step_bias(trades, gap) / sigmas(mean.dof))
        # Finer steps afford fewer paths, so they repay only where the bias is well above the noise.
        allowed = goal.floor.maximum(goal.share * mean.value.abs()).maximum(2 * gap.error)
        is_biased |= (gap.value.abs() > allowed).reshape(len(trades), -1).any(1)
    if len(steps) == 1 or not is_biased.any():
        return estimates
    finer = _estimates(trades[is_biased], means, goals_of, effort, steps[1:])
    kept, redone = (~is_biased).nonzero()[:, 0], is_biased.nonzero()[:, 0]
    return {
        name: gathered([(kept, estimate.map(lambda value: value[kept])), (redone, finer[name])])
        for name, estimate in estimates.items()
    }


class ConditionalBergomi(Engine):
    name = "conditional_monte_carlo"
    markets = (RoughBergomi,)
    cost = 2
    batch_size = 8
    shared_batch_size = 64

    def serves(self, contract: Contract, market: Market) -> bool:
        return super().serves(contract, market) and type(contract.payoff) in VANILLAS

    def covers(self, trades: Trades) -> Tensor:
        """Where conditioning leaves the spot some variance, which is what smooths the payoff."""
        _, forward, strike = _terms(trades)
        variance, _, _, corr = _unit_markets(trades).unbind(1)
        return (forward > 0) & (strike > 0) & (variance > 1e-12) & (corr > -0.995)

    def price(self, trades: Trades, effort: Effort) -> Estimate:
        def goals_of(part: Trades) -> dict[str, Goal]:
            aim = replace(effort, tolerance=_NOISE_PART * effort.tolerance)
            return {"price": price_goal(part, aim, torch.zeros_like(part.spot[:, 0]))}

        def means(part: Trades, noise: VarianceNoise) -> dict[str, Tensor]:
            return {"price": simulated_part(part, noise)}

        parts = [_estimates(part, means, goals_of, effort)["price"] for part in trades.chunks(256)]
        simulated = joined(parts)
        price = parity_part(trades) + simulated.value
        # Where a few paths hold the whole mean, one more might have doubled it.
        is_rare = simulated.stderr >= 0.1 * simulated.value.abs()
        unseen = is_rare * rare_payment(trades, trades.payoff.is_continuous()) / FIRST_PATHS
        last_digits = _PRECISION * simulated.value.abs() + rounding(trades, price)
        return replace(simulated, value=price).widened(unseen + last_digits)

    def _greeks(self, trades: Trades, effort: Effort) -> dict[str, Estimate]:
        """By autograd through each path's price, which is smooth in every number."""

        def goals_of(trade: Trades) -> dict[str, Goal]:
            rare = rare_payment(trade, trade.payoff.is_continuous())
            return {
                name: greek_goal(name, trade, effort, rare, SCRAMBLES - 1, _NOISE_PART)
                for name in effort.greeks
            }

        def means(trade: Trades, noise: VarianceNoise) -> dict[str, Tensor]:
            greeks = autograd_greeks(
                lambda moved: parity_part(moved) + simulated_part(moved, noise),
                trade,
                list(trade.greek_inputs().values()),
            )
            vega = 2 * trade.typical_vol() * greeks["variance_slope"]
            return greeks | {"vega": vega, "gamma_diagonal": greeks["gamma"][:, 0]}

        parts = [_estimates(part, means, goals_of, effort) for part in trades.chunks(self.batch_size)]
        return {name: joined([part[name] for part in parts]) for name in effort.greeks}
