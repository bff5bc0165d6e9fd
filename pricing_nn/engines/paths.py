"""The engines for path-dependent payoffs."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from pricing_nn.calculus import GREEK_OF, autograd_greeks, bumped_market_greeks, bumped_spot_greeks
from pricing_nn.calculus.greeks import calendar_theta
from pricing_nn.contracts import PATH_DEPENDENT, Grid, Path, Payoff, asian, barrier
from pricing_nn.engines import path_formulas
from pricing_nn.engines.closed_form import rounding
from pricing_nn.engines.engine import Effort, Engine
from pricing_nn.problem import Trades
from pricing_nn.simulation import Noise, average, power_of_two, replicates
from pricing_nn.simulation.noise import SCRAMBLES, sobol_if_possible
from pricing_nn.state import Estimate

# By exact type: a subclass may pay something else.
_ASIANS: set[type[Payoff]] = {asian.AsianCall, asian.AsianPut, asian.AsianStrikeCall, asian.AsianStrikePut}
_BARRIERS: set[type[Payoff]] = {barrier.BarrierCall, barrier.BarrierPut}


class PathFormula(Engine):
    name = "closed_form"
    handles = frozenset([PATH_DEPENDENT])

    def covers(self, trades: Trades) -> Tensor:
        payoff: Any = trades.payoff
        if type(payoff) in _BARRIERS and payoff.monitoring == "continuous":
            return path_formulas.barrier_is_regular(trades)
        return self.everywhere(trades, type(payoff) in _ASIANS and payoff.average == "geometric")

    def _formula(self, trades: Trades) -> Tensor:
        geometric = type(trades.payoff) in _ASIANS
        return (
            path_formulas.geometric_asian(trades.grid(), trades)
            if geometric
            else path_formulas.continuous_barrier(trades)
        )

    def price(self, trades: Trades, effort: Effort) -> Estimate:
        return Estimate(self._formula(trades).clamp(min=0), 100 * rounding(trades))

    def _greeks(self, trades: Trades, effort: Effort) -> dict[str, Tensor]:
        greeks = autograd_greeks(self._formula, trades, list(GREEK_OF))
        if type(trades.payoff) in _ASIANS and trades.contract.has_listed_dates:
            greeks["theta"] = calendar_theta(path_formulas.geometric_asian, trades, trades.grid())
        return greeks


def _noises(trades: Trades, grid: Grid, seed: int, count: int = SCRAMBLES) -> list[Noise]:
    best = (
        "sobol_pca" if type(trades.payoff) in _ASIANS else "sobol"
    )  # an average is nearly the first component
    return replicates(
        sobol_if_possible(trades.n_assets, grid, best), trades.n_assets, grid, trades.spot, seed, count
    )


class MonteCarlo(Engine):
    """Scrambled Sobol paths on the contract's own dates."""

    name = "monte_carlo"
    handles = frozenset([PATH_DEPENDENT])

    def price(self, trades: Trades, effort: Effort) -> Estimate:
        grid = trades.grid()
        trades = trades.with_shared_maturity()
        unit_paths: list[Any] = [
            None,
            None,
        ]  # the last normals and their paths, where the trades share a market

        def integrand(rows: Tensor, normals: Tensor) -> Tensor:
            part = trades[rows]
            if not trades.share_paths():
                return part.discounted_payoff(part.path(grid, normals))
            if unit_paths[0] is not normals:
                unit_paths[:] = normals, part.unit_path(grid, normals)
            return part.discounted_payoff(part.scale_path(unit_paths[1]))

        most = min(effort.max_paths, 2**30 // (trades.n_assets * grid.n_steps))
        return average(
            integrand, _noises(trades, grid, effort.seed), effort.tolerance * trades.basis_point(), 4096, most
        )

    def _greeks(self, trades: Trades, effort: Effort) -> dict[str, Tensor]:
        """Differences on common paths, which are right for barriers too."""
        grid = trades.grid()
        n_paths = power_of_two(min(effort.max_paths // 4, 2**16, 2**24 // (trades.n_assets * grid.n_steps)))
        size, (noise,) = min(n_paths, 1024), _noises(trades, grid, effort.seed, 1)
        totals: dict[str, Tensor] = {}

        def on_common_growth(unit: Path, bumped: Trades) -> Tensor:
            return bumped.discounted_payoff(bumped.scale_path(unit)).mean(0)

        def on_common_normals(normals: Tensor, grid: Grid, bumped: Trades) -> Tensor:
            return on_common_growth(bumped.unit_path(grid, normals), bumped)

        for _ in range(n_paths // size):
            normals, parts = noise.draw(max(2, size)), []
            for part in trades.chunks(2**19 // normals.numel()):
                greeks = bumped_spot_greeks(partial(on_common_growth, part.unit_path(grid, normals)), part)
                parts.append(
                    greeks
                    | bumped_market_greeks(
                        partial(on_common_normals, normals),
                        part,
                        grid,
                        ["maturity", "vol", "rate", "dividend", "corr"],
                    )
                )
            for name in parts[0]:
                totals[name] = totals.get(name, 0) + torch.cat([part[name] for part in parts]) * (
                    size / n_paths
                )
        return totals
