"""Surrogates of the form base + sum(gate * network(features))."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pricing_nn.calculus import forward_residual, residual
from pricing_nn.networks import MAX_NETWORK_SIZE, MLP, OwnNetwork, build_network, check_weights
from pricing_nn.problem import Problem, Trades, stream
from pricing_nn.surrogates.size import Size, exact
from pricing_nn.surrogates.surrogate import Surrogate

Residual = Callable[[], Tensor]  # (n,), as a function of the current weights
Residuals = list[tuple[str, Residual]]  # named blocks, whose squares add up to the loss


class Parts(NamedTuple):
    """All that does not depend on the weights. The network runs once for each of g gates."""

    base: Tensor  # (n,)
    gate: Tensor  # (n, g)
    features: Tensor  # (n, g, k)
    terms: tuple[Tensor, ...] = ()  # whatever else a form's own `combine` reads


class Gated(Surrogate):
    network: MLP | OwnNetwork
    max_assets: ClassVar[int] = 128
    models: ClassVar[tuple[str, ...]] = ("mlp", "pinn", "hybrid")  # those that can train it
    n_outputs: int = 1
    has_costly_parts: ClassVar[bool] = False  # so that their derivatives are best taken once a batch
    centre: Tensor
    gain: Tensor

    def __init__(
        self, problem: Problem, network: dict[str, Any], most_weights: int = MAX_NETWORK_SIZE
    ) -> None:
        super().__init__(problem, network)
        n_features = self.raw_parts(self.training_points(2, stream(0, "features"))).features.shape[-1]
        check_weights(n_features**2, most_weights)  # of the whitening
        self.network = build_network(MLP, n_features, self.n_outputs, network, most_weights)
        rng = stream(0, "calibration")
        batches = (self.training_points(128, rng) for _ in range(16 if problem.n_assets <= 5 else 4))
        features = torch.cat([self.raw_parts(batch).features.flatten(0, 1) for batch in batches])
        self.register_buffer("centre", features.mean(0))
        self.register_buffer("gain", whitening(features - self.centre))
        if isinstance(self.network, OwnNetwork):
            self.network.keep_rows_apart((features - self.centre) @ self.gain)

    @classmethod
    def fits(cls, problem: Problem) -> bool:
        """Whether the form has this problem's contract built in. The market is one of its `markets`."""
        raise NotImplementedError

    @classmethod
    def default_size(cls, problem: Problem, model: str) -> Size:
        return exact(20, 3, 3000, 200)

    @property
    def n_gates(self) -> int:
        return 1

    @property
    def row_size(self) -> int:
        d = self.problem.n_assets
        return self.n_gates * (self.network.width + len(self.centre) + d) + d * d

    def raw_parts(self, trades: Trades) -> Parts:
        raise NotImplementedError

    def training_points(self, n: int, rng: np.random.Generator) -> Trades:
        """Trades that cover what the domain's prices depend on, which reaches beyond the domain."""
        raise NotImplementedError

    def error_scale(self, trades: Trades) -> Tensor:
        """(n,): the size of a price error that counts as one."""
        raise NotImplementedError

    def parts(self, trades: Trades) -> Parts:
        raw = self.raw_parts(trades)
        return raw._replace(features=(raw.features - self.centre) @ self.gain)

    def combine(self, parts: Parts) -> Tensor:
        return parts.base + (parts.gate * self.network(parts.features)[..., 0]).sum(1)

    def forward(self, trades: Trades) -> Tensor:
        return self.combine(self.parts(trades))

    def pde(self, trades: Trades, forward: bool) -> Residual:
        """The PDE's residual in units of `error_scale`, by `forward` derivatives or by autograd."""
        weight = self.lifetime(trades) / self.error_scale(trades)
        if forward:
            evaluate = forward_residual(self.network, self.parts, trades)
        else:
            evaluate = partial(residual, self, trades)
        return lambda: weight * evaluate()

    def lifetime(self, trades: Trades) -> Tensor:
        """(n,): for how many years a residual acts on the price. A smoothed one grows as the life shrinks."""
        return trades.maturity

    def side_conditions(self, size: int, rng: np.random.Generator, device: torch.device) -> Residuals:
        """What a PINN must learn beside the PDE, for a batch of `size`. Most forms have it all built in."""
        return []


def whitening(features: Tensor, floor: float = 1e-3) -> Tensor:
    """(k, k): gives centred features unit size, and mostly undoes their correlation. Constant ones drop out."""
    spread = features.std(0)
    scale = torch.where(spread > 1e-7, 1 / spread, 0.0)
    variances, axes = torch.linalg.eigh((features * scale).T.cov())
    return scale[:, None] * (axes / (variances + floor).sqrt()) @ axes.T
