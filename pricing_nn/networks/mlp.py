"""The fully connected network."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn

from pricing_nn.errors import choose
from pricing_nn.networks.dense import Dense
from pricing_nn.networks.limits import MAX_NETWORK_SIZE, check_weights
from pricing_nn.settings import check_count


@dataclass(frozen=True)
class Activation:
    function: Callable[[Tensor], Tensor]
    # The first and second derivative, from the input x and the output y. None if there is no second.
    derivatives: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]] | None


def _swish_derivatives(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    s = x.sigmoid()
    return s + y * (1 - s), s * (1 - s) * (2 + x - 2 * y)


ACTIVATIONS = {
    "relu": Activation(torch.relu, None),
    "tanh": Activation(torch.tanh, lambda x, y: (slope := 1 - y * y, -2 * y * slope)),
    "sigmoid": Activation(torch.sigmoid, lambda x, y: (slope := y * (1 - y), slope * (1 - 2 * y))),
    "swish": Activation(nn.functional.silu, _swish_derivatives),
    "sine": Activation(torch.sin, lambda x, y: (x.cos(), -y)),
}


class MLP(nn.Module):
    """`depth` hidden layers of `width` units: (..., n_inputs) -> (..., n_outputs)."""

    def __init__(
        self,
        n_inputs: int,
        n_outputs: int,
        width: int,
        depth: int,
        activation: str,
        most_weights: int = MAX_NETWORK_SIZE,
    ) -> None:
        super().__init__()
        check_count("network.width", width, high=4096)
        check_count("network.depth", depth, high=64)
        self.activation = choose("activation", activation, ACTIVATIONS)
        self.width = width
        self.is_smooth = self.activation.derivatives is not None
        sizes = [n_inputs, *[width] * depth, n_outputs]
        check_weights(sum(a * b for a, b in pairwise(sizes)), most_weights)
        layers = [Dense(a, b, dtype=torch.float64) for a, b in pairwise(sizes)]
        for layer in layers:
            gain = 0.1 if layer is layers[-1] else 1.0  # starts near whatever the network corrects
            nn.init.normal_(layer.weight, std=gain / (layer.in_features + 1) ** 0.5)
            nn.init.normal_(layer.bias, std=gain / (layer.in_features + 1) ** 0.5)
        self.layers = nn.ModuleList(layers)

    @property
    def dtype(self) -> torch.dtype:
        return next(self.parameters()).dtype

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.dtype)
        for depth, layer in enumerate(self.layers):
            x = layer(self.activation.function(x) if depth else x)
        return x
