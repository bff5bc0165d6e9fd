"""The ways to price a book's trades: a classical engine, or one of four uses of a pricer.

Each takes trades on the host, computes on its device, and gives its results on the host.
"""

import warnings
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import ClassVar

import torch
from torch import Tensor

from pricing_nn.books.live.changes import book_greeks, change_error
from pricing_nn.books.live.matching import Match, match
from pricing_nn.calculus.flat import greeks_through_flat
from pricing_nn.engines import Effort, Engine
from pricing_nn.markets import Carry
from pricing_nn.pricer import Pricer
from pricing_nn.pricer.monte_carlo import Simulation
from pricing_nn.problem import Trades
from pricing_nn.problem.live.problem import LiveProblem
from pricing_nn.simulation.noise import sobol_if_possible
from pricing_nn.values import Estimate, Greeks

_MATRIX_ENTRIES = 2**16  # of the correlation matrices in one batch
_MOST_PATHS = 2**20  # of a pricer's simulation


@dataclass(frozen=True)
class Quote:
    """Each is (n,), in price units."""

    price: Tensor
    error: Tensor
    noise: Tensor  # the part of the error that says nothing against a pricer

    def on_host(self) -> "Quote":
        return Quote(self.price.cpu(), self.error.cpu(), self.noise.cpu())


@dataclass(frozen=True)
class ByEngine:
    engine: Engine
    effort: Effort
    device: torch.device

    @property
    def name(self) -> str:
        return self.engine.name

    @property
    def cost(self) -> int:
        return self.engine.cost

    def batch_size(self, n_assets: int) -> int:
        return min(self.engine.batch_size, max(64, _MATRIX_ENTRIES // n_assets**2))

    def shared_batch_size(self, n_assets: int) -> int:
        """For trades that differ in their spots alone."""
        return min(self.engine.shared_batch_size, max(64, 16 * _MATRIX_ENTRIES // n_assets**2))

    def covers(self, trades: Trades) -> Tensor:
        return self.engine.covers(trades)

    def quote(self, trades: Trades) -> Quote:
        estimate = self.engine.price(trades.to(self.device), self.effort)
        return Quote(estimate.value, estimate.error, estimate.error).on_host()

    def greeks(self, trades: Trades, names: tuple[str, ...]) -> dict[str, Estimate]:
        found = self.engine.greeks(trades.to(self.device), replace(self.effort, greeks=names))
        return {name: estimate.map(Tensor.cpu) for name, estimate in found.items()}


@dataclass(frozen=True)
class ByNetwork:
    """A pricer's instant price, with the error that was measured at like trades."""

    pricer: Pricer
    effort: Effort
    device: torch.device
    cost: ClassVar[int] = 0  # on the scale of `Engine.cost`

    @property
    def name(self) -> str:
        return self.pricer.origin.get("model", "network")

    def batch_size(self, n_assets: int) -> int:
        return self.pricer.chunk_size()

    def shared_batch_size(self, n_assets: int) -> int:
        return self.batch_size(n_assets)

    def covers(self, trades: Trades) -> Tensor:
        if self.flattens(trades):
            return trades.has_flat() & self.pricer.domain.covers(trades.flattened())
        return self.pricer.domain.covers(trades)

    def flattens(self, trades: Trades) -> bool:
        """Whether these are under curves, so that the pricer serves them in their equivalent flat market."""
        return isinstance(trades.market, Carry) and not isinstance(self.pricer.problem.market, Carry)

    def as_trained(self, trades: Trades) -> Trades:
        """The same trades on the device, with the pricer's own contract and fixed values."""
        trades = trades.flattened() if self.flattens(trades) else trades
        return self.pricer.domain.complete(trades.to(self.device).values())

    def sensitivities(self, trades: Trades, names: Collection[str]) -> Greeks:
        """Of trades that are on the device, as they are too."""
        if self.flattens(trades):
            return greeks_through_flat(trades, names, self.sensitivities)
        return self.pricer.sensitivities(self.as_trained(trades), names)

    def quote(self, trades: Trades) -> Quote:
        trades = self.as_trained(trades)
        return Quote(self.pricer.value(trades), self.pricer.measured_error(trades), trades.rows(0)).on_host()


class ByLivePricer(ByNetwork):
    """A live pricer's price of its own trade. The error has the bound on what it cannot see of the row's market."""

    @property
    def problem(self) -> LiveProblem:
        assert isinstance(self.pricer.problem, LiveProblem)
        return self.pricer.problem

    def match(self, trades: Trades) -> Match:
        """With the pricer's trades on the device."""
        found = match(self.problem, trades.to("cpu"))
        return replace(found, trades=found.trades.to(self.device))

    def covers(self, trades: Trades) -> Tensor:
        if type(trades.payoff) is not type(self.problem.contract.payoff):
            return trades.rows(0).bool()
        return self.match(trades).served

    def sensitivities(self, trades: Trades, names: Collection[str]) -> Greeks:
        greeks = book_greeks(self.pricer, self.match(trades), names)
        known, errors = (
            {k: v.to(trades.spot) for k, v in own.items()} for own in (greeks.known, greeks.errors)
        )
        return Greeks(known, {}, errors)

    def price(self, found: Match) -> Tensor:
        return found.scale * self.pricer.value(found.trades).cpu()

    def quote(self, trades: Trades) -> Quote:
        found = self.match(trades)
        error = found.scale * self.pricer.measured_error(found.trades).cpu() + found.bound
        return Quote(self.price(found), error, found.bound)

    def change(self, before: Match, after: Match) -> tuple[Tensor, Tensor]:
        """(n,) each: of the price, and its error. Both are served, and are the same trades."""
        error = after.scale * change_error(self.pricer, before.trades, after.trades).cpu()
        error += (after.scale - before.scale).abs() * self.pricer.measured_error(before.trades).cpu()
        return self.price(after) - self.price(before), error + before.bound + after.bound


class BySimulation(ByNetwork):
    """Fresh paths, less the pricer's control. Its error holds whatever the network has learnt."""

    cost = 2

    def batch_size(self, n_assets: int) -> int:
        return 16

    def quote(self, trades: Trades) -> Quote:
        grid = self.pricer.surrogate.grid
        sampling = sobol_if_possible(trades.n_drivers, grid.halved() if grid.substeps else grid)
        how = Simulation(_MOST_PATHS, self.effort.tolerance, self.effort.seed, sampling)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the summary names a price that missed its tolerance
            estimate = self.pricer.simulate(self.as_trained(trades), how)
        price = estimate.value.relu() if self.pricer.domain.never_negative else estimate.value
        return Quote(price, estimate.error, estimate.error).on_host()


class ByBounds(ByNetwork):
    """What the pricer's exercise rule collects. The error reaches to the dual upper bound."""

    cost = 3

    @property
    def name(self) -> str:
        return f"{super().name}_lower_bound"

    def batch_size(self, n_assets: int) -> int:
        return 1

    def quote(self, trades: Trades) -> Quote:
        lower, upper = self.pricer.bounds_of(self.as_trained(trades), self.effort.seed, None)
        gap = (upper.value - lower.value).relu()
        return Quote(lower.value, gap + lower.error.hypot(upper.error), lower.error).on_host()


Method = ByEngine | ByNetwork


def method_of(pricer: Pricer, effort: Effort, device: torch.device) -> ByNetwork:
    """A pricer that can simulate does, rather than estimate."""
    if isinstance(pricer.problem, LiveProblem):
        return ByLivePricer(pricer, effort, device)
    if pricer.is_instant:
        return ByNetwork(pricer, effort, device)
    if pricer.problem.contract.is_early:
        return ByBounds(pricer, effort, device)
    return BySimulation(pricer, effort, device)
