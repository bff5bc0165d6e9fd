"""Network architectures. They know no finance."""

from pricing_nn.networks.dense import row_jacobian
from pricing_nn.networks.mlp import ACTIVATIONS, MLP

__all__ = ["ACTIVATIONS", "MLP", "row_jacobian"]
