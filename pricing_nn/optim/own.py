"""A user's own torch optimiser."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from pricing_nn.errors import InvalidInput
from pricing_nn.user_code import blaming, name_of

OptimizerFactory = Callable[..., Optimizer]  # (weights, **keywords)


def unwrapped(factory: OptimizerFactory) -> tuple[OptimizerFactory, dict[str, Any]]:
    """The class inside a `functools.partial`, and its keywords."""
    if isinstance(factory, partial) and not factory.args:
        return factory.func, dict(factory.keywords)
    return factory, {}


def takes(factory: OptimizerFactory, keyword: str) -> bool:
    return keyword in inspect.signature(factory).parameters


def needs_closure(optimizer: Optimizer) -> bool:
    """Whether it evaluates the loss for itself, as L-BFGS does."""
    closure = inspect.signature(optimizer.step).parameters.get("closure")
    return closure is not None and closure.default is closure.empty


def tried(factory: OptimizerFactory, keywords: Mapping[str, Any], weights: Iterable[Tensor]) -> Optimizer:
    """An optimiser that has taken one step on copies of `weights`."""
    copies = [nn.Parameter(weight.detach().clone()) for weight in weights]
    call = f"{name_of(factory)}({', '.join(['weights', *(f'{k}={v!r}' for k, v in keywords.items())])})"
    fix = "Give a subclass of torch.optim.Optimizer that suits the network, and only its own keywords."
    with blaming(f"The optimizer {call} failed", fix):
        optimizer = factory(copies, **keywords)
    if not isinstance(optimizer, Optimizer):
        raise InvalidInput(f"The optimizer {call} returned a {type(optimizer).__name__}. {fix}")

    def closure() -> Tensor:
        for weight in copies:
            weight.grad = 2 * weight.detach()
        return torch.stack([weight.detach().square().sum() for weight in copies]).sum()

    closure()
    fix = "It must take step(closure=...) and dense gradients, as torch.optim.Adam does."
    with blaming(f"The optimizer {call} failed in its step", fix):
        optimizer.step(closure=closure)  # type: ignore[arg-type]
    return optimizer
