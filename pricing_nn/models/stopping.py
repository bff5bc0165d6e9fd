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
from pricing_nn.errors import Unsupported, choose
from pricing_nn.models.model import Model, architecture
from pricing_nn.models.regression import Residual, noisy_plan
from pricing_nn.models.sizes import path_size
from pricing_nn.problem import Problem, Trades, sample, stream
from pricing_nn.problem.trades import AMERICAN_DATES
from pricing_nn.settings import check_count
from pricing_nn.simulation import Noise
from pricing_nn.surrogates import StoppingSurrogate

MEMORY = 3.0  # about how many times over a path its target restarts from the network's own value


class Stopping(Model):
    name = "stopping"
    handles = frozenset([Bermudan.trait, American.trait])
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
        if not problem.contract.is_early:
            raise Unsupported(
                f"model=stopping cannot price asset={problem.contract.product}, which has no early exercise. "
                "Use model=pinn."
            )
        check_count("model.steps", steps, high=MAX_DATES)
        layout = architecture(
            Residual, "resnet", network, self.name, width=32 if problem.n_assets == 1 else 64, blocks=2
        )
        path_size(problem, None if problem.contract.schedules(problem.longest) else steps, self.name)
        self.surrogate = StoppingSurrogate(problem, asdict(layout) | {"steps": steps})
        self.stages = noisy_plan(self.name, optimizer, 4000, max(32, 4096 // self.surrogate.grid.n_steps))

    def draw(self, size: int, rng: np.random.Generator) -> tuple[Trades, Tensor]:
        """Trades, and the correlated normals (n, d, 2, steps) of a mirrored pair of paths for each."""
        self.seed_dropout(rng)
        trades, grid = (
            sample(self.problem, max(2, size // 2), rng, edges=True).to(self.device, torch.float32),
            self.surrogate.grid,
        )
        normals = Noise(trades.n_assets, grid, trades.spot, rng).draw(len(trades)).transpose(0, 1)[:, :, None]
        return trades, trades.steps(grid).correlate(torch.cat([normals, -normals], 2))

    def losses(self, batch: tuple[Trades, Tensor]) -> Iterator[tuple[str, Tensor]]:
        """One regression gives both: what follows each date, on the value there and on the next shock."""
        (trades, shocks), surrogate = batch, self.surrogate
        path, dates = (
            trades.scale_path(trades.unit_path(surrogate.grid, shocks, correlated=True)),
            slice(surrogate.grid.n_steps),
        )
        spot = path.spot.contiguous()
        outlook, claim = surrogate.outlook(trades, spot[:, :, :-1], dates), surrogate.claim(trades, spot)
        control = outlook.control(shocks.permute(2, 0, 3, 1), trades.gbm.corr)
        with torch.no_grad():
            discount = torch.exp(-trades.market.rate[:, None] * path.times.diff())
            stops, trust = (
                surrogate.stops(claim[..., :-1], outlook.holding, dates),
                min(0.7, MEMORY / surrogate.grid.n_steps),
            )
            targets, value = torch.empty_like(control), claim[..., -1]
            for date in reversed(range(surrogate.grid.n_steps)):
                targets[..., date] = discount[:, date] * value
                # What the rule collects less the martingale, mixed with the network's value to cut its noise.
                held = (targets[..., date] - control[..., date]).lerp(outlook.holding[..., date], trust)
                value = torch.where(stops[..., date], claim[..., date], held)
        yield "regression", ((outlook.holding + control - targets) / surrogate.unit).square().mean()

    @cached_property
    def _held_out(self) -> list[tuple[Trades, Tensor]]:
        return [self.draw(self.stages[0].batch_size, stream(self.seed, "held out", k)) for k in range(16)]

    def validation_loss(self) -> float:
        return float(np.mean([loss.item() for batch in self._held_out for _, loss in self.losses(batch)]))
