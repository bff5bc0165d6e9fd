"""Scrambled Sobol points on the contract's own dates."""

from dataclasses import replace
from functools import partial
from typing import ClassVar

import torch
from torch import Tensor

from pricing_nn.contracts import PATH_DEPENDENT, Contract, Grid
from pricing_nn.engines.engine import Effort, Engine, gathered, rounding
from pricing_nn.engines.monte_carlo.asian import ControlledAsian, has_geometric_control
from pricing_nn.engines.monte_carlo.estimators import Estimator
from pricing_nn.engines.monte_carlo.greeks import simulated_greeks
from pricing_nn.engines.monte_carlo.tilting import LARGE_VARIANCE
from pricing_nn.engines.monte_carlo.worst_of import WorstOf, has_common_move
from pricing_nn.engines.sampled import named_means, price_goal, rare_payment
from pricing_nn.markets import GBM, CurveGBM, Market
from pricing_nn.problem import Trades, stream
from pricing_nn.simulation import joined
from pricing_nn.values import Estimate


def _has_large_variance(trades: Trades) -> Tensor:
    return trades.typical_vol().amax(1).square() * trades.maturity > LARGE_VARIANCE


class MonteCarlo(Engine):
    """For any payoff on the path."""

    name = "monte_carlo"
    handles = frozenset([PATH_DEPENDENT])
    markets: ClassVar[tuple[type[Market], ...]] = (GBM, CurveGBM)
    cost = 2
    batch_size = 16
    shared_batch_size = 256
    paths_a_path: ClassVar[int] = 1  # what each of `max_paths` buys, for a price
    most_path_steps: ClassVar[int] = 2**30  # paths x assets x steps, for a price

    def serves(self, contract: Contract, market: Market) -> bool:
        """Where steps are exact. Under curves, the path between two dates is no plain Brownian bridge."""
        needs_bridge = getattr(contract.payoff, "monitoring", None) == "continuous"
        is_exact = not market.steps_a_year and (type(market) is GBM or not needs_bridge)
        return is_exact and super().serves(contract, market)

    def estimator(self, trades: Trades, effort: Effort, for_greeks: bool = False) -> Estimator:
        """For trades of which all or none have a large variance."""
        grid = trades.grid() if trades.payoff.path_dependent else Grid()
        kind = ControlledAsian if has_geometric_control(trades) and not for_greeks else Estimator
        return kind(grid, stream(effort.seed, "tilting") if _has_large_variance(trades).any() else None)

    def price(self, trades: Trades, effort: Effort) -> Estimate:
        large = _has_large_variance(trades)
        groups = (mask.nonzero()[:, 0] for mask in (large, ~large) if mask.any())
        return gathered([(rows, self._price(trades[rows], effort)) for rows in groups])

    def _price(self, trades: Trades, effort: Effort) -> Estimate:
        estimator = self.estimator(trades, effort)
        goal = price_goal(trades, effort, rare_payment(trades, trades.payoff.is_continuous()))
        means_of_rows = estimator.means_of_rows(trades.with_shared_market())

        def means(rows: Tensor, normals: Tensor) -> dict[str, Tensor]:
            return {"price": means_of_rows(rows, estimator.draw(normals))}

        affordable = self.most_path_steps // (trades.n_assets * estimator.grid.n_steps)
        most = min(self.paths_a_path * effort.max_paths, affordable)
        noises = estimator.noises(trades, effort.seed)
        first = min(most, 4096 if trades.payoff.path_dependent else 8192)
        price = named_means(means, {"price": goal}, noises, first, most, estimator.path_cost)["price"]
        if isinstance(estimator, ControlledAsian):  # a control's noise can take a tiny price below 0
            price = replace(price, value=price.value.relu())
        return price.widened(rounding(trades, price.value))

    def _greeks(self, trades: Trades, effort: Effort) -> dict[str, Estimate]:
        found = []
        for trade in trades.chunks(1):
            estimator = self.estimator(trade, effort, for_greeks=True)
            found.append(
                simulated_greeks(estimator, trade, effort, partial(estimator.noises, trade, effort.seed))
            )
        return {name: joined([greeks[name] for greeks in found]) for name in effort.greeks}


class ConditionalMonteCarlo(MonteCarlo):
    """For notes and barrier puts on the worst asset: exact along the assets' common move."""

    name = "conditional_monte_carlo"
    cost = 3
    batch_size = 2
    paths_a_path = 4
    most_path_steps = 2**33

    def covers(self, trades: Trades) -> Tensor:
        return has_common_move(trades)

    def estimator(self, trades: Trades, effort: Effort, for_greeks: bool = False) -> Estimator:
        return WorstOf(trades, for_greeks)


class Sobol(MonteCarlo):
    """For any European payoff."""

    name = "sobol"
    handles = frozenset()
    markets = (GBM,)
    cost = 1
    batch_size = 256

    def _greeks(self, trades: Trades, effort: Effort) -> dict[str, Estimate]:
        """corr_delta is maturity x vol_i S_i gamma_ij S_j vol_j, which holds in a singular market too."""
        if "corr_delta" not in effort.greeks:
            return super()._greeks(trades, effort)
        names = dict.fromkeys("gamma" if name == "corr_delta" else name for name in effort.greeks)
        greeks = super()._greeks(trades, replace(effort, greeks=tuple(names)))
        move = trades.gbm.vol * trades.spot * trades.maturity.sqrt()[:, None]
        pairs = move[:, :, None] * move[:, None, :] * (1 - torch.eye(trades.n_assets).to(move))
        return greeks | {"corr_delta": greeks["gamma"].map(pairs.mul)}
