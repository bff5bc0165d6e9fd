"""Trials of a user's module, on random rows. Each takes it in float64 and in evaluation mode."""

import copy
import zlib

import torch
from torch import Tensor, nn

from pricing_nn.networks.smooth_layers import exact_derivatives

N_ROWS = 6
N_LINES = 8
POINTS_A_LINE = 513


def normals(*shape: int, seed: int = 0) -> Tensor:
    return torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


def agree(found: Tensor, expected: Tensor) -> bool:
    return torch.allclose(found.flatten(), expected.flatten(), 1e-7, 1e-9, equal_nan=True)


@torch.no_grad()
def jolted(module: nn.Module) -> nn.Module:
    """A copy with nearby weights, since a layer that starts at zero would hide all that comes before it."""
    other = copy.deepcopy(module).requires_grad_(False)
    for seed, weight in enumerate(other.parameters()):
        size = weight.abs().mean().clamp(min=0.1)
        weight.add_(0.2 * size * normals(*weight.shape, seed=seed).to(weight))
    return other


@torch.no_grad()
def rows_are_apart(module: nn.Module, n_inputs: int) -> bool:
    """Whether a row gets the same outputs alone as among others, and so every time."""
    rows = normals(N_ROWS, n_inputs)
    alone = torch.cat([module(row[None].clone()).flatten() for row in rows])
    return agree(alone, module(rows))


@torch.no_grad()
def rows_are_apart_in_training(module: nn.Module, n_inputs: int) -> bool:
    """Whether other rows leave a row's outputs as they are, under the same dropout."""
    rows = normals(N_ROWS, n_inputs)
    others = rows.clone()
    others[1::2] = normals(N_ROWS // 2, n_inputs, seed=1)
    outputs = []
    for batch in (rows, others):
        torch.default_generator.manual_seed(0)
        outputs.append(copy.deepcopy(module).train()(batch)[::2])
    return agree(*outputs)


def _derivative(values: Tensor, place: Tensor) -> Tensor:
    if not values.requires_grad:
        return torch.zeros_like(place)
    return torch.autograd.grad(values.sum(), place, create_graph=True, materialize_grads=True)[0]


@torch.enable_grad()
def slopes_are_right(module: nn.Module, n_inputs: int) -> bool:
    """Whether autograd's slopes are those of differences, at most rows: a kink may lie within a step of one."""
    step = 1e-6
    rows, direction = normals(2, 32, n_inputs)
    place = rows.new_zeros(len(rows)).requires_grad_()

    def along(place: Tensor) -> Tensor:
        return module(rows + place[:, None] * direction).reshape(len(rows), -1).sum(1)

    with exact_derivatives():
        slope = _derivative(along(place), place)
        difference = (along(place + step) - along(place - step)) / (2 * step)
    return not (slope - difference).abs().median() > 1e-4 * difference.abs().median() + 1e-8


@torch.enable_grad()
def is_smooth(module: nn.Module, n_inputs: int, n_outputs: int) -> bool:
    """Whether autograd's second derivative is the whole of it, which at a kink it is not.

    Along a line, the second derivative must integrate to the change in the first. What the trapezium rule misses
    falls in proportion to its step, or faster, but a jump in the slope is missed at any step.
    """
    start, direction = normals(2, N_LINES, 1, n_inputs)
    place = torch.linspace(0, 1, POINTS_A_LINE, dtype=torch.float64).repeat(N_LINES, 1).requires_grad_()
    rows = (start + place[..., None] * direction).flatten(0, 1)
    with exact_derivatives():
        values = module(rows.clone()).reshape(-1, n_outputs) @ normals(n_outputs)
    slope = _derivative(values, place)
    curvature = _derivative(slope, place)

    def missed(stride: int) -> Tensor:
        step = stride / (POINTS_A_LINE - 1)
        integral = step * curvature[:, ::stride].unfold(1, 2, 1).mean(2)
        return (slope[:, ::stride].diff() - integral).abs().sum()

    return not missed(1) > 0.6 * missed(8) + 1e-8 * slope.abs().mean()


@torch.no_grad()
def fingerprint(module: nn.Module, n_inputs: int) -> str:
    """Tells one architecture from another, whatever their weights."""
    other = copy.deepcopy(module)
    layout = [(name, list(weight.shape), weight.requires_grad) for name, weight in other.named_parameters()]
    for seed, weight in enumerate(other.parameters()):
        weight.copy_(0.3 * normals(*weight.shape, seed=seed))
    for seed, buffer in enumerate(other.buffers()):
        if buffer.is_floating_point():
            buffer.copy_(normals(*buffer.shape, seed=seed).sigmoid())
    return f"{zlib.crc32(repr(layout).encode()):x} {other(normals(N_ROWS, n_inputs)).sum():.6g}"
