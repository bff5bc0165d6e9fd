"""Scrambled Sobol, for any European payoff."""

from functools import partial

import torch
from torch import Tensor

from pricing_nn.calculus import bumped_spot_greeks, complete_european
from pricing_nn.engines.engine import Effort, Engine, sobol_mean, sobol_points
from pricing_nn.problem import Trades
from pricing_nn.state import Estimate


def _discounted_payoffs(trades: Trades, normals: Tensor) -> Tensor:
    return trades.discount() * trades.payoff(trades.market.terminal(trades.spot, trades.maturity, normals))


class Sobol(Engine):
    name = "sobol"

    def price(self, trades: Trades, effort: Effort) -> Estimate:
        def integrand(rows: Tensor, normals: Tensor) -> Tensor:
            return _discounted_payoffs(trades[rows], normals)

        return sobol_mean(integrand, trades.n_assets, trades, effort, first=8192)

    def greeks(self, trades: Trades, effort: Effort) -> dict[str, Tensor]:
        d = trades.n_assets
        normals = sobol_points(d, min(2**17, 2**23 // d**2 + 4096), effort, trades.spot)

        def price(growth: Tensor, bumped: Trades) -> Tensor:
            return bumped.discount() * bumped.payoff(growth * bumped.spot).mean(0)

        parts = []
        for part in trades.chunks(2**19 // normals.numel()):
            growth = part.market.terminal(torch.ones_like(part.spot), part.maturity, normals)
            parts.append(bumped_spot_greeks(partial(price, growth), part))
        return complete_european(trades, {name: torch.cat([p[name] for p in parts]) for name in parts[0]})
