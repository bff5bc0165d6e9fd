"""Network architectures. They know no finance."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from torch import Tensor

from pricing_nn.networks.dense import dense_row_jacobian
from pricing_nn.networks.limits import MAX_NETWORK_SIZE, TooManyWeights, check_weights
from pricing_nn.networks.mlp import ACTIVATIONS, MLP
from pricing_nn.networks.own import NetworkFactory, OwnNetwork
from pricing_nn.networks.resnet import ResNet

BuiltIn = TypeVar("BuiltIn", MLP, ResNet)


def build_network(
    kind: type[BuiltIn], n_inputs: int, n_outputs: int, layout: Mapping[str, Any], most_weights: int
) -> BuiltIn | OwnNetwork:
    """`layout` has the arguments of `kind`, or else a user's factory as `own`, with its `keywords`."""
    if "own" in layout:
        network = OwnNetwork(layout["own"], n_inputs, n_outputs, layout["keywords"])
        return network.float() if kind is ResNet else network  # in the precision of the one it stands in for
    return kind(n_inputs, n_outputs, **layout, most_weights=most_weights)


def row_jacobian(network: MLP | OwnNetwork, function: Callable[[], Tensor]) -> tuple[Tensor, Tensor]:
    """The values (n,) of `function` and their Jacobian (n, trainable weights).

    Value i must depend only on row i of the network's inputs. `function` may itself differentiate the network.
    """
    if isinstance(network, OwnNetwork):
        return network.row_jacobian(function)
    return dense_row_jacobian(network, function)


__all__ = [
    "ACTIVATIONS",
    "MAX_NETWORK_SIZE",
    "MLP",
    "NetworkFactory",
    "OwnNetwork",
    "ResNet",
    "TooManyWeights",
    "build_network",
    "check_weights",
    "row_jacobian",
]
