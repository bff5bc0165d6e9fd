"""A linear layer that can tell each row's own gradient."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn


class _Tape:
    """The inputs and output gradients of every product with one layer's weights."""

    def __init__(self, layer: "Dense", anchor: Tensor) -> None:
        self.weight, self.bias, self.anchor = layer.weight.detach(), layer.bias.detach(), anchor
        self.recording = False
        self.outer: list[tuple[Tensor, Tensor]] = []  # (n, uses, out) and (n, uses, in)
        self.offsets: list[Tensor] = []  # (n, out)


class _TapedProduct(torch.autograd.Function):
    """A product with the weights, whose derivative is another. Derivatives of any order stay taped."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, anchor: Tensor, tape: _Tape, transposed: bool, biased: bool) -> Tensor:
        ctx.save_for_backward(x)
        ctx.call = tape, transposed, biased
        return nn.functional.linear(
            x, tape.weight.T if transposed else tape.weight, tape.bias if biased else None
        )

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x,), (tape, transposed, biased) = ctx.saved_tensors, ctx.call
        if tape.recording:
            before, after = (t.detach().reshape(len(t), -1, t.shape[-1]) for t in (x, grad))
            tape.outer.append((before, after) if transposed else (after, before))
            if biased:
                tape.offsets.append(after.sum(1))
        if not ctx.needs_input_grad[0]:
            return (None,) * 5
        return _TapedProduct.apply(grad, tape.anchor, tape, not transposed, False), None, None, None, None


class Dense(nn.Linear):
    tape: _Tape | None = None

    def forward(self, input: Tensor, biased: bool = True) -> Tensor:
        if self.tape is None:
            return nn.functional.linear(input, self.weight, self.bias if biased else None)
        return _TapedProduct.apply(input, self.tape.anchor, self.tape, False, biased)


def dense_row_jacobian(network: nn.Module, function: Callable[[], Tensor]) -> tuple[Tensor, Tensor]:
    """The values (n,) of `function` and their Jacobian (n, weights), from one backward pass.

    The network's weights must all lie in `Dense` layers, and value i must depend only on row i of their
    inputs. `function` may itself differentiate the network with `torch.autograd`.
    """
    layers = [module for module in network.modules() if isinstance(module, Dense)]
    # Every product takes the anchor, so asking for its gradient visits them all.
    anchor = layers[0].weight.new_zeros(()).requires_grad_()
    tapes = [_Tape(layer, anchor) for layer in layers]
    try:
        for layer, tape in zip(layers, tapes):
            layer.tape = tape
        with torch.enable_grad():
            values = function()
            for tape in tapes:
                tape.recording = True
            torch.autograd.grad(values.sum(), anchor, allow_unused=True)
    finally:
        for layer in layers:
            layer.tape = None
    columns = []
    for tape in tapes:
        after, before = (torch.cat(side, 1) for side in zip(*tape.outer))
        weights = after.mT * before if after.shape[1] == 1 else after.mT @ before
        columns += [weights.flatten(1), sum(tape.offsets, after.new_zeros(len(after), after.shape[2]))]
        tape.outer.clear()
        tape.offsets.clear()
    return values.detach(), torch.cat(columns, 1)
