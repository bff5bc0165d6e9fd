"""Learns when to exercise, and the martingale that goes with it, from simulated paths."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pricing_nn.contracts import American, Bermudan
from pricing_nn.contracts.dates import MAX_DATES
from pricing_nn.errors import choose
from pricing_nn.markets import GBM
from pricing_nn.models.layout import architecture
from pricing_nn.models.path_model import PathModel, ResNetLayout, noisy_plan
from pricing_nn.models.sizes import normals_a_path, path_size
from pricing_nn.problem import Problem, Trades, sample, stream
from pricing_nn.problem.trades import AMERICAN_DATES
from pricing_nn.settings import check_count
from pricing_nn.simulation import Noise
from pricing_nn.surrogates import DiffusionStoppingSurrogate, StoppingSurrogate
from pricing_nn.surrogates.walk import Walk, times_of, walk

RESTARTS = 3.0  # about how many times over a path its target restarts from the network's own value


class Stopping(PathModel):
    name = "stopping"
    handles = frozenset([Bermudan.trait, American.trait])
    paths_a_trade = 2
    surrogate: StoppingSurrogate

    def __init__(
        self,
        problem: Problem,
        network: Mapping[str, Any],
        optimizer: Mapping[str, Any],
        seed: int,
        steps: int = AMERICAN_DATES,
        **unknown: Any,
    ) -> None:
        super().__init__(problem, seed)
        for name in unknown:
            choose("model setting", name, {"steps": None})
        check_count("model.steps", steps, high=MAX_DATES)
        width = 32 if problem.n_assets == 1 else 64
        layout = architecture(ResNetLayout, "resnet", network, self.name, width=width, blocks=2)
        path_size(problem, None if problem.contract.schedules(problem.longest) else steps, self.name)
        form = StoppingSurrogate if type(problem.market) is GBM else DiffusionStoppingSurrogate
        self.surrogate = form(problem, asdict(layout) | {"steps": steps})
        self.normals_a_path = normals_a_path(problem, self.surrogate.grid)
        batch_size = min(4096 // self.surrogate.grid.n_steps, 2**23 // self.normals_a_path)
        self.stages = noisy_plan(self.name, optimizer, 4000, max(32, batch_size))

    def simulate(self, n_trades: int, rng: np.random.Generator) -> tuple[Trades, Walk]:
        """Each trade's two paths mirror one another."""
        grid = self.surrogate.grid
        trades = sample(self.problem, n_trades, rng, edges=True, device=self.device).to(torch.float32)
        normals = Noise(trades.n_drivers, grid, trades.spot, rng).draw(n_trades).transpose(0, 1)[:, :, None]
        return trades, walk(trades, grid, torch.cat([normals, -normals], 2))

    def draw(self, size: int, rng: np.random.Generator) -> tuple[Trades, Walk]:
        self.seed_dropout(rng)
        return self.fresh_paths(size, rng)

    def losses(self, batch: tuple[Trades, Walk]) -> Iterator[tuple[str, Tensor]]:
        """One regression gives both: what follows each date, on the value there and on the next step's moves."""
        trades, walked = batch
        surrogate, dates = self.surrogate, slice(self.surrogate.grid.n_steps)
        state = walked.state.contiguous()
        before, after = state[:, :, :-1], state[:, :, 1:]
        outlook = surrogate.outlook(trades, before, dates)
        control = surrogate.control(trades, outlook, before, after, walked.shocks, dates)
        targets = self._targets(trades, surrogate.claim(trades, state), outlook.holding, control)
        yield "regression", ((outlook.holding + control - targets) / surrogate.unit).square().mean()

    @torch.no_grad()
    def _targets(self, trades: Trades, claim: Tensor, holding: Tensor, control: Tensor) -> Tensor:
        """(paths, n, steps): what the rule collects after each date, less the martingale from the next date on.

        Mixing in the network's own value cuts its noise.
        """
        grid = self.surrogate.grid
        discount = torch.exp(-trades.market.accrued(times_of(trades, grid)).diff())
        stops = self.surrogate.stops(claim[..., :-1], holding, slice(grid.n_steps))
        share_of_network = min(0.7, RESTARTS / grid.n_steps)
        targets = torch.empty_like(control)
        value = claim[..., -1]
        for date in reversed(range(grid.n_steps)):
            targets[..., date] = discount[:, date] * value
            held = (targets[..., date] - control[..., date]).lerp(holding[..., date], share_of_network)
            value = torch.where(stops[..., date], claim[..., date], held)
        return targets

    @cached_property
    def _held_out(self) -> list[tuple[Trades, Walk]]:
        n_trades = max(2, self.stages[0].batch_size // self.paths_a_trade)
        return [self.simulate(n_trades, stream(self.seed, "held out", k)) for k in range(16)]

    def validation_loss(self) -> float:
        return float(np.mean([loss.item() for batch in self._held_out for _, loss in self.losses(batch)]))
