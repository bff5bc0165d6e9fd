"""What is trained and saved: base + sum(gate * network(features))."""

from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from pricing_nn.networks import MLP
from pricing_nn.problem import Problem, Trades, stream


class Parts(NamedTuple):
    """All that does not depend on the weights. The network runs once for each of g gates."""

    base: Tensor  # (n,)
    gate: Tensor  # (n, g)
    features: Tensor  # (n, g, k)


class Surrogate(nn.Module):
    """Maps trades, in the problem's own money, to present values (n,)."""

    form: ClassVar[str]
    centre: Tensor
    gain: Tensor

    def __init__(self, problem: Problem, network: dict[str, Any]) -> None:
        super().__init__()
        self.problem, self.settings = problem, network
        count = max(64, min(2048, 2**20 // problem.n_assets**3 + 256))
        features = self.raw_parts(self.training_points(count, stream(0, "calibration"))).features.flatten(
            0, 1
        )
        spread = features.std(0)
        self.register_buffer("centre", features.mean(0))
        self.register_buffer("gain", torch.where(spread > 1e-7, 1 / spread, 0.0))  # drops constant features
        self.network = MLP(features.shape[1], 1, **network)

    @property
    def n_gates(self) -> int:
        return 1

    @property
    def row_size(self) -> int:
        """About how many numbers one trade takes in the widest step, which sizes the chunks."""
        return self.n_gates * (self.settings["width"] + self.problem.n_assets) + self.problem.n_assets**2

    def raw_parts(self, trades: Trades) -> Parts:
        raise NotImplementedError

    def training_points(self, n: int, rng: np.random.Generator) -> Trades:
        """Trades that cover what the domain's prices depend on, which reaches beyond the domain."""
        raise NotImplementedError

    def error_scale(self, trades: Trades) -> Tensor:
        """(n,): the size of a price error that counts as one."""
        raise NotImplementedError

    def parts(self, trades: Trades) -> Parts:
        base, gate, features = self.raw_parts(trades)
        return Parts(base, gate, (features - self.centre) * self.gain)

    def columns(self, trades: Trades) -> Tensor:
        """The parts side by side, (n, g, 2 + k)."""
        base, gate, features = self.parts(trades)
        share = (base / gate.shape[1])[:, None].expand_as(gate)
        return torch.cat([share[..., None], gate[..., None], features], 2)

    def combine(self, parts: Parts) -> Tensor:
        return parts.base + (parts.gate * self.network(parts.features)[..., 0]).sum(1)

    def forward(self, trades: Trades) -> Tensor:
        return self.combine(self.parts(trades))
