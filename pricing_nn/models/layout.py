"""The settings of a model's network."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import nn

from pricing_nn.errors import InvalidInput, Unsupported
from pricing_nn.networks import NetworkFactory
from pricing_nn.settings import settings
from pricing_nn.user_code import blaming

T = TypeVar("T")


@dataclass(frozen=True)
class OwnLayout:
    own: NetworkFactory
    keywords: dict[str, Any]  # plain data, since a pricer file keeps them


def architecture(
    holder: type[T], name: str, given: Mapping[str, Any], model: str, **defaults: Any
) -> T | OwnLayout:
    """Those of the one built-in kind of network that a model uses, or a user's own with its keywords."""
    chosen = given.get("name")
    if isinstance(chosen, nn.Module):
        raise InvalidInput(
            f"network is a {type(chosen).__name__} that is already built, but its sizes depend on the problem. "
            "Give a function of (n_inputs, n_outputs) that returns the module."
        )
    if callable(chosen):
        keywords = {key: value for key, value in given.items() if key != "name" and value is not None}
        with blaming("A pricer file cannot hold the network's keywords", "Bind them with functools.partial."):
            return OwnLayout(chosen, json.loads(json.dumps(keywords)))
    if chosen not in (None, name):
        raise Unsupported(
            f"model={model} cannot use network={chosen}. Use network={name}, or a function that returns a module."
        )
    return settings(holder, "network", {**given, "name": None}, **defaults)


def training_dtype(network: Mapping[str, Any], usual_bits: int) -> torch.dtype:
    """Of the weights in training. A pricer always computes in float64."""
    bits = usual_bits if network.get("precision") is None else network["precision"]
    if bits not in (32, 64):
        raise InvalidInput(f"network.precision is {bits!r}. Give 32 or 64.")
    return torch.float32 if bits == 32 else torch.float64
