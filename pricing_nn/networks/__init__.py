"""Network architectures. They know no finance."""

from pricing_nn.networks.dense import row_jacobian
from pricing_nn.networks.limits import MAX_NETWORK_SIZE, TooManyWeights, check_weights
from pricing_nn.networks.mlp import ACTIVATIONS, MLP
from pricing_nn.networks.resnet import ResNet

__all__ = [
    "ACTIVATIONS",
    "MAX_NETWORK_SIZE",
    "MLP",
    "ResNet",
    "TooManyWeights",
    "check_weights",
    "row_jacobian",
]
