"""A smooth max(z, 0), with a curvature at any z."""

import torch
from torch import Tensor

_STRAIGHT = 40.0  # beyond it, it is max(z, 0) to rounding; far beyond, logaddexp's second derivative is NaN


def softplus(z: Tensor) -> Tensor:
    near = z.clamp(-_STRAIGHT, _STRAIGHT)
    return torch.logaddexp(near, 0 * near) + (z - _STRAIGHT).relu()
