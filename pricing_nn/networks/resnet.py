"""The residual network."""

from torch import Tensor, nn

from pricing_nn.errors import choose
from pricing_nn.networks.limits import MAX_NETWORK_SIZE, check_weights
from pricing_nn.networks.mlp import ACTIVATIONS
from pricing_nn.settings import check_count, check_number


class ResNet(nn.Module):
    """A dense layer, then `blocks` of x + dropout(activation(norm(dense(x)))): (rows, in) -> (rows, out)."""

    def __init__(
        self,
        n_inputs: int,
        n_outputs: int,
        width: int,
        blocks: int,
        activation: str,
        batch_norm: bool,
        dropout: float,
        most_weights: int = MAX_NETWORK_SIZE,
    ) -> None:
        super().__init__()
        check_count("network.width", width, high=4096)
        check_count("network.blocks", blocks, low=0, high=64)
        check_number("network.dropout", dropout, high=0.9)
        check_weights(width * (n_inputs + blocks * width + n_outputs), most_weights)
        self.activation = choose("activation", activation, ACTIVATIONS)
        self.width = width
        self.is_smooth = self.activation.derivatives is not None
        self.stem, self.head = nn.Linear(n_inputs, width), nn.Linear(width, n_outputs)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Linear(width, width), *[nn.BatchNorm1d(width)] * bool(batch_norm))
            for _ in range(blocks)
        )
        self.dropout = nn.Dropout(dropout)
        for weight in self.head.parameters():
            weight.data *= 0.1

    def forward(self, x: Tensor) -> Tensor:
        x = self.activation.function(self.stem(x.to(self.stem.weight.dtype)))
        for block in self.blocks:
            x = x + self.dropout(self.activation.function(block(x)))
        # Each output is contiguous in memory, since callers use them one by one.
        return (self.head.weight @ x.T + self.head.bias[:, None]).T
