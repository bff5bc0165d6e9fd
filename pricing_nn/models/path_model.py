"""What the models that learn from simulated paths share."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pricing_nn.errors import Unsupported
from pricing_nn.models.model import Model
from pricing_nn.optim import Stage, plan
from pricing_nn.problem import Problem, Trades, stream
from pricing_nn.surrogates.walk import Walk

MOST_BATCHES_A_LOT = 32
_NUMBERS_A_LOT = 2**23


@dataclass(frozen=True)
class ResNetLayout:
    width: int = 32
    blocks: int = 1
    activation: str = "swish"
    batch_norm: bool = False
    dropout: float = 0.0


def noisy_plan(model: str, optimizer: Mapping[str, Any], steps: int, batch_size: int) -> list[Stage]:
    """The stages of a model that learns from random paths."""
    common = {"steps": steps, "batch_size": batch_size}
    stages = plan(optimizer, {"adam": common | {"lr": 1e-2}, "sgd": common | {"lr": 1e-3}, "rmsprop": common})
    if refused := {stage.name for stage in stages if stage.compares_losses}:
        raise Unsupported(
            f"optimizer={refused.pop()} cannot follow the noisy loss of model={model}. Use adam."
        )
    return stages


class PathModel(Model):
    """Stepping a market costs about as much for one batch as for dozens, so its batches are simulated in lots."""

    paths_a_trade: int
    normals_a_path: int

    def __init__(self, problem: Problem, seed: int) -> None:
        super().__init__(problem, seed)
        self._lot: tuple[tuple[object, ...], Trades, Walk] | None = None

    def simulate(self, n_trades: int, rng: np.random.Generator) -> tuple[Trades, Walk]:
        """Random trades, each with `paths_a_trade` paths of its own."""
        raise NotImplementedError

    def fresh_paths(self, n_paths: int, rng: np.random.Generator) -> tuple[Trades, Walk]:
        """The batch of the current step. A lot follows from the seed and the step, as a batch does."""
        n_trades = max(2, n_paths // self.paths_a_trade)
        numbers = n_trades * self.paths_a_trade * self.normals_a_path
        n_batches = min(MOST_BATCHES_A_LOT, _NUMBERS_A_LOT // numbers)
        stage, done = self._position(self.global_step)
        every = self.stages[stage].resample_every
        if not self.problem.market.steps_a_year or n_batches < 2 or not every:
            return self.simulate(n_trades, rng)
        lot, place = divmod(done // every, n_batches)
        key = (self.global_rank, stage, lot, n_trades, self.device)
        if self._lot is None or self._lot[0] != key:
            self._lot = None  # frees the old one first
            rng = stream(self.seed, "lot", self.global_rank, stage, lot)
            self._lot = key, *self.simulate(n_batches * n_trades, rng)
        _, trades, walked = self._lot
        rows = slice(place * n_trades, (place + 1) * n_trades)
        return trades[rows], walked.of_trades(rows)
