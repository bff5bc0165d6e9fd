"""Adam in the eigenbasis of Shampoo's preconditioner (SOAP: Vyas et al., 2024)."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.95
_MEMORY = 0.99  # of the squared gradients and the two Gram matrices
_REFRESH = 20  # steps between eigenbases
_LONGEST_SIDE = 1024  # of a matrix that is rotated


class SOAP(torch.optim.Optimizer):
    """For a matrix's gradient G it keeps means of G G' and G' G, and takes Adam's step in their eigenvectors.

    That undoes most of the loss's ill conditioning at a cost that grows with the weights, and not with their square.
    So it serves networks too large for Levenberg-Marquardt. Vectors get plain Adam.
    """

    def __init__(self, params: Iterable[Tensor], lr: float) -> None:
        super().__init__(params, {"lr": lr})

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> None:  # type: ignore[override]
        if closure:
            with torch.enable_grad():
                closure()
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None:
                    weight.sub_(self._direction(weight.grad, self.state[weight]), alpha=group["lr"])

    def _direction(self, gradient: Tensor, state: dict[str, Any]) -> Tensor:
        is_rotated = gradient.ndim == 2 and max(gradient.shape) <= _LONGEST_SIDE
        if not state:
            state.update(count=0, mean=torch.zeros_like(gradient), square=torch.zeros_like(gradient))
            if is_rotated:
                state.update(rows=gradient @ gradient.T, columns=gradient.T @ gradient)
                state.update(left=_eigenvectors(state["rows"]), right=_eigenvectors(state["columns"]))
                return torch.zeros_like(
                    gradient
                )  # in its own eigenbasis a gradient is diagonal, and misleads
        state["count"] += 1
        count = state["count"]
        mean = state["mean"].lerp_(gradient, 1 - _MOMENTUM)
        rotated = gradient
        if is_rotated:
            left, right = state["left"], state["right"]
            rotated = left.T @ gradient @ right
            mean = left.T @ mean @ right
        square = state["square"].mul_(_MEMORY).addcmul_(rotated, rotated, value=1 - _MEMORY)
        unbiasing = (1 - _MEMORY**count) ** 0.5 / (1 - _MOMENTUM**count)
        direction: Tensor = mean / square.sqrt().add_(1e-12).div_(unbiasing)
        if not is_rotated:
            return direction
        state["rows"].addmm_(gradient, gradient.T, beta=_MEMORY, alpha=1 - _MEMORY)
        state["columns"].addmm_(gradient.T, gradient, beta=_MEMORY, alpha=1 - _MEMORY)
        if count % _REFRESH == 0:
            _refresh(state)
        return left @ direction @ right.T  # type: ignore[no-any-return]


def _eigenvectors(gram: Tensor) -> Tensor:
    """As columns, the largest first."""
    return torch.linalg.eigh(gram.double().nan_to_num(0, 0, 0)).eigenvectors.flip(1).to(gram)  # type: ignore[no-any-return]


def _refresh(state: dict[str, Any]) -> None:
    """One power iteration. The squares follow their eigenvectors when those change places."""
    for axis, (gram, basis) in enumerate([("rows", "left"), ("columns", "right")]):
        image = state[gram] @ state[basis]
        order = (image * state[basis]).sum(0).argsort(descending=True)
        state["square"] = state["square"].index_select(axis, order)
        state[basis] = torch.linalg.qr(image[:, order]).Q.contiguous()
