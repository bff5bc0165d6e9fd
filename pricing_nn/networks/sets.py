"""A network on a set of assets, whose output does not depend on their order."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from pricing_nn.errors import choose
from pricing_nn.networks.limits import MAX_NETWORK_SIZE, check_weights
from pricing_nn.networks.mlp import ACTIVATIONS
from pricing_nn.settings import check_count


class SetNetwork(nn.Module):
    """Features (n, members, n_inputs) and the members' links (n or 1, members, members) -> (n, n_outputs).

    Every member passes through the same layers, which also see the mean over the members (Zaheer et al., 2017) and
    the mean weighted by the links. A head of twice the width reads the last mean.
    """

    def __init__(
        self,
        n_inputs: int,
        n_outputs: int,
        n_members: int,
        width: int,
        depth: int,
        activation: str,
        most_weights: int = MAX_NETWORK_SIZE,
    ) -> None:
        super().__init__()
        check_count("network.width", width, high=4096)
        check_count("network.depth", depth, high=64)
        chosen = choose("activation", activation, ACTIVATIONS)
        self.activation: Callable[[Tensor], Tensor] = chosen.function
        self.is_smooth = chosen.derivatives is not None
        self.width = width
        check_weights(width * (n_inputs + width * (depth + 6)), most_weights)
        n_mixing = depth if n_members > 1 else 0
        self.first = nn.Linear(n_inputs, width)
        self.own = nn.ModuleList(nn.Linear(width, width) for _ in range(depth))
        self.pooled = nn.ModuleList(nn.Linear(width, width, bias=False) for _ in range(n_mixing))
        self.linked = nn.ModuleList(nn.Linear(width, width, bias=False) for _ in range(min(n_mixing, 1)))
        self.head = nn.ModuleList([nn.Linear(width, 2 * width), nn.Linear(2 * width, 2 * width)])
        self.last = nn.Linear(2 * width, n_outputs)
        with torch.no_grad():  # starts near whatever the network corrects
            self.last.weight *= 0.1
            self.last.bias.zero_()

    def forward(self, features: Tensor, links: Tensor) -> Tensor:
        dtype = self.first.weight.dtype
        # Members first in memory, so that a mean over them adds long rows.
        hidden = self.activation(self.first(features.to(dtype).transpose(0, 1).contiguous()))
        for depth, own in enumerate(self.own):
            update = own(hidden)
            if depth < len(self.pooled):
                update = update + self.pooled[depth](hidden.mean(0))
            if depth < len(self.linked):
                weights = links.to(dtype).permute(1, 2, 0)[..., None] / len(hidden)
                linked = sum(weight * member for weight, member in zip(weights, hidden))
                update = update + self.linked[depth](linked)
            hidden = hidden + self.activation(update)
        hidden = self.activation(self.head[0](hidden.mean(0)))
        hidden = hidden + self.activation(self.head[1](hidden))
        return self.last(hidden)  # type: ignore[no-any-return]
