"""The simulated legs that a live pricer learns."""

import math
import sys
from dataclasses import dataclass, fields

import torch
from torch import Tensor
from tqdm import tqdm

from pricing_nn.engines.live import simulate_legs
from pricing_nn.models.warm_start import WarmStart
from pricing_nn.problem import stream
from pricing_nn.problem.live.blocks import Block, draw_block
from pricing_nn.surrogates import LiveSurrogate

_LEAST_BLOCKS = 24


@dataclass(frozen=True)
class LegLabels:
    """n trades, ready for the network, in float32."""

    gates: Tensor  # (n, legs, gates)
    features: Tensor  # (n, d, k)
    corr: Tensor  # (n, d, d)
    targets: Tensor  # (n, legs): the simulated legs less their bases
    weights: Tensor  # (n, legs), over a basis point

    def __len__(self) -> int:
        return len(self.targets)

    def columns(self) -> list[Tensor]:
        return [getattr(self, field.name) for field in fields(self)]

    def rows(self, rows: Tensor, device: torch.device) -> "LegLabels":
        return LegLabels(*(column.index_select(0, rows).to(device) for column in self.columns()))

    @classmethod
    def joined(cls, parts: list["LegLabels"]) -> "LegLabels":
        return cls(*(torch.cat(column) for column in zip(*(part.columns() for part in parts))))


def _labelled(surrogate: LiveSurrogate, block: Block, legs: Tensor) -> LegLabels:
    trades = block.trades().to(surrogate.device)
    base, gates, features = surrogate.parts(trades)
    d = trades.n_assets
    corr = trades.rows(trades.values()["corr"], d, d)
    weights = surrogate.problem.legs.weights(trades).legs / trades.basis_point()[:, None]
    return LegLabels(*(part.float().cpu() for part in (gates, features, corr, legs.to(base) - base, weights)))


@torch.no_grad()
def simulated_labels(
    surrogate: LiveSurrogate, n_paths: int, block_paths: int, seed: int, start: WarmStart | None
) -> list[LegLabels]:
    """One entry for each block, from `n_paths` in all. A small budget keeps its days, and takes fewer paths on each."""
    problem = surrogate.problem
    block_paths = min(block_paths, 2 ** max(5, math.floor(math.log2(n_paths / _LEAST_BLOCKS))))
    n_blocks = math.ceil(n_paths / block_paths)
    n_trades = 48 if problem.n_assets == 1 else 112
    labels = []
    # It appears only after some seconds, so that a short run prints nothing.
    for key in tqdm(
        range(n_blocks), "labels", unit="day", delay=5, leave=False, disable=not sys.stderr.isatty()
    ):
        block = draw_block(problem, stream(seed, "labels", key), "training", n_trades)
        legs = simulate_legs(block, block_paths, seed, key)[0]
        if start:
            legs -= start.noise(surrogate.outlook, block, block_paths, seed, key)
        labels.append(_labelled(surrogate, block, legs))
    return labels
