"""Damped Gauss-Newton steps, which buy the digits that gradient descent cannot."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector

MAX_WEIGHTS = 6000  # a step costs rows x weights^2
_BLOCK = 384
_PROBE = 0.1  # how far along the step its curvature is measured


class LevenbergMarquardt(torch.optim.Optimizer):
    """Minimises |r|^2 + weight_decay |w|^2, with geodesic acceleration (Transtrum and Sethna).

    `step` takes `closure() -> (r, J)` and `residual() -> r`. It tries more and more damping until the
    loss falls, and otherwise leaves the weights as they were. A group's `lr` below 1 shortens the steps.
    `average` takes means across processes.
    """

    def __init__(
        self,
        params: Iterable[Tensor],
        weight_decay: float = 0.0,
        average: Callable[[Tensor], Tensor] = lambda x: x,
    ) -> None:
        super().__init__(params, {"lr": 1.0, "damping": 1e-3, "weight_decay": weight_decay, "failures": 0})
        self.average = average

    @torch.no_grad()
    def step(self, closure: Callable[[], Any], residual: Callable[[], Tensor]) -> Tensor:  # type: ignore[override]
        group = self.param_groups[0]
        start, decay = parameters_to_vector(group["params"]).double(), group["weight_decay"]
        r, jacobian = closure()

        def loss(r: Tensor, weights: Tensor) -> Tensor:
            return self.average(r @ r) + decay * (weights @ weights)

        def pull_back(rows: Tensor) -> Tensor:
            return self.average((rows.to(jacobian) @ jacobian).to(start))

        def residual_at(weights: Tensor) -> Tensor:
            for parameter, part in zip(group["params"], weights.split([p.numel() for p in group["params"]])):
                parameter.copy_(part.view_as(parameter))
            return residual()

        before, gradient = loss(r, start), pull_back(r) + decay * start
        gram = self.average(_lower_gram(jacobian))
        diagonal, damping = gram.diagonal().clone(), group["damping"]
        for _ in range(12):
            gram.diagonal().copy_(diagonal + damping + decay)
            factor, failed = torch.linalg.cholesky_ex(gram)
            if not failed:
                move = -group["lr"] * _solve(factor, gradient)
                linear = (jacobian @ move.to(jacobian)).to(r)
                bend = 2 / _PROBE * ((residual_at(start + _PROBE * move) - r) / _PROBE - linear)
                trial = start + move - _solve(factor, pull_back(bend)) / 2
                if loss(residual_at(trial), trial) < before:
                    # A shortened step always succeeds, which says nothing in favour of less damping.
                    eased = damping / 3 if group["lr"] >= 1 else group["damping"]
                    group.update(damping=max(eased, 1e-20), failures=0)
                    return before
            damping *= 4
        residual_at(start)
        group.update(damping=min(damping, 1e10), failures=group["failures"] + 1)
        return before


def _solve(factor: Tensor, vector: Tensor) -> Tensor:
    half = torch.linalg.solve_triangular(factor, vector[:, None].to(factor), upper=False)
    return torch.linalg.solve_triangular(factor.T, half, upper=True)[:, 0].to(vector)


def _lower_gram(jacobian: Tensor) -> Tensor:
    """The lower triangle of J'J, which is all that Cholesky reads, at about half the cost."""
    size = jacobian.shape[1]
    gram = jacobian.new_zeros(size, size)
    for start in range(0, size, _BLOCK):
        gram[start:, start : start + _BLOCK] = jacobian[:, start:].T @ jacobian[:, start : start + _BLOCK]
    return gram
