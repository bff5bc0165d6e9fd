"""Scrambled Sobol, for any European payoff."""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from pricing_nn.calculus import bumped_spot_greeks, complete_european
from pricing_nn.engines.engine import Effort, Engine, sobol_mean, sobol_points
from pricing_nn.problem import Trades
from pricing_nn.problem.trades import check_payment
from pricing_nn.state import Estimate


def _discounted_payoffs(trades: Trades, normals: Tensor) -> Tensor:
    spot = trades.market.terminal(trades.spot, trades.maturity, normals)
    check_payment(trades.payoff, paid := trades.payoff(spot), spot.shape[:2])
    return trades.discount() * paid


class Sobol(Engine):
    name = "sobol"

    def price(self, trades: Trades, effort: Effort) -> Estimate:
        def integrand(rows: Tensor, normals: Tensor) -> Tensor:
            return _discounted_payoffs(trades[rows], normals)

        estimate = sobol_mean(integrand, trades.n_assets, trades, effort, first=8192)
        # Far from the money no point may pay at all, and the scrambles agree. One that did would add this.
        unseen = (
            2000
            * trades.basis_point()
            * trades.market.vol.amax(1)
            * trades.maturity.sqrt()
            / (estimate.n_paths or 1)
        )
        return replace(estimate, stderr=estimate.stderr.maximum(unseen))

    def _greeks(self, trades: Trades, effort: Effort) -> dict[str, Tensor]:
        d = trades.n_assets
        normals = sobol_points(d, min(2**17, 2**23 // d**2 + 4096), effort, trades.spot)

        def price(growth: Tensor, bumped: Trades) -> Tensor:
            return bumped.discount() * bumped.payoff(growth * bumped.spot).mean(0)

        parts = []
        for part in trades.chunks(2**19 // normals.numel()):
            growth = part.market.terminal(torch.ones_like(part.spot), part.maturity, normals)
            parts.append(bumped_spot_greeks(partial(price, growth), part))
        return complete_european(trades, {name: torch.cat([p[name] for p in parts]) for name in parts[0]})
