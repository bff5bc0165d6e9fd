"""A reference for the Greeks of Europeans on one asset, where the market must be stepped.

The engine takes seconds for one trade's Greeks, and an error bar needs a hundred trades. But the error of a Greek
is a derivative of the error of the price. So the pricer's misses are differenced, on paths that all the trades
and their bumps share. The payoff's curvature cancels in a miss, so the bumps can be wide and the noise small.
"""

from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor

from pricing_nn.contracts import Grid
from pricing_nn.engines import Effort
from pricing_nn.engines.monte_carlo.stepped import HalvingGap
from pricing_nn.evaluation.points import joined_trades
from pricing_nn.pricer import Pricer
from pricing_nn.problem import Problem, Trades
from pricing_nn.simulation.noise import scrambles
from pricing_nn.values import Estimate, sigmas

_SPOT_BUMP = 0.25  # standard deviations
_OTHER_BUMP = 0.05  # of the maturity, the volatility, or a number's range


class Bump(NamedTuple):
    down: Trades
    up: Trades
    span: Tensor  # (n,): from one to the other, in the Greek's own input


def _bump(greek: str, trades: Trades, problem: Problem) -> Bump:
    vol = trades.rows(trades.typical_vol()[:, 0])
    if greek == "vega" and greek not in trades.greek_inputs():
        change = _OTHER_BUMP * vol[:, None]
        return Bump(trades.with_vol_shifted(-change), trades.with_vol_shifted(change), 2 * change[:, 0])
    name = "spot" if greek == "delta" else trades.greek_inputs()[greek]
    value = trades.values()[name]
    if name == "spot":
        step = _SPOT_BUMP * (vol * trades.maturity.sqrt()).clamp(max=0.5)[:, None] * value
        down, up = value - step, value + step
    elif name == "maturity":  # which falls as time passes
        down, up = (1 + _OTHER_BUMP) * value, (1 - _OTHER_BUMP) * value
    else:
        low, high = problem.ends(name)
        down = (value - _OTHER_BUMP * (high - low)).clamp(min=low)
        up = (value + _OTHER_BUMP * (high - low)).clamp(max=high)
    span = (up - down).abs().flatten()
    return Bump(trades.with_values(**{name: down}), trades.with_values(**{name: up}), span)


@torch.no_grad()
def simulated_greeks(
    pricer: Pricer, trades: Trades, greeks: dict[str, Tensor], effort: Effort
) -> dict[str, Estimate]:
    """A reference for each of the pricer's `greeks`. It is NaN for a trade at expiry or at a spot of 0."""
    bumps = {name: _bump(name, trades, pricer.problem) for name in greeks if name != "gamma"}
    every = reduce(joined_trades, [end for bump in bumps.values() for end in (bump.down, bump.up)], trades)

    def derivatives(prices: Tensor) -> dict[str, Tensor]:
        """(scrambles, trades and then their bumps) -> each Greek (scrambles, n)."""
        middle, *ends = prices.split(len(trades), 1)
        pairs = dict(zip(bumps, zip(ends[::2], ends[1::2])))
        found = {name: (up - down) / bumps[name].span for name, (down, up) in pairs.items()}
        down, up = pairs["delta"]
        return found | {"gamma": (down + up - 2 * middle) / (bumps["delta"].span / 2).square()}

    steps_a_year = max(1, trades.market.steps_a_year // 2)
    estimator = HalvingGap(Grid(maturity=pricer.problem.longest).stepped(steps_a_year))
    noises = scrambles(trades.n_drivers, estimator.grid, trades.spot, effort.seed)
    draws = [noise.draw(effort.max_paths // len(noises)) for noise in noises]
    fine = torch.stack([estimator.payments(every, normals)[0] for normals in draws])
    coarse = torch.stack([estimator.coarse_means(every, normals) for normals in draws])
    misses = derivatives(pricer.value(every) - fine)
    gaps = derivatives(fine - coarse)

    dof = len(noises) - 1
    reference = {}
    for name, ours in greeks.items():
        noise = misses[name].std(0) / len(noises) ** 0.5
        bias = gaps[name].mean(0).abs()
        value = ours - misses[name].mean(0).view_as(ours)
        reference[name] = Estimate(value, (noise + bias / sigmas(dof)).view_as(ours), dof)
    return reference
