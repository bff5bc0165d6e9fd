"""Network architectures. They know no finance."""

from pricing_nn.networks.dense import row_jacobian
from pricing_nn.networks.mlp import ACTIVATIONS, MLP
from pricing_nn.networks.resnet import ResNet

__all__ = ["ACTIVATIONS", "MLP", "ResNet", "row_jacobian"]
