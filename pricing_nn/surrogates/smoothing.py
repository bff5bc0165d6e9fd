"""What the surrogates with a built-in payoff share."""

import numpy as np
import torch
from torch import Tensor

from pricing_nn.devices import HOST
from pricing_nn.problem import Problem, Trades, sample

LEAST_VARIANCE = 1e-30  # stands in for none, so that nothing divides by zero


def floored(amount: Tensor) -> Tensor:
    """Keeps a logarithm finite at a spot of 0, where the derivative must still pass."""
    return amount + (1e-14 - amount.detach()).clamp(min=0)


def kink_distance(gap: Tensor, width: Tensor) -> Tensor:
    """A log gap in standard deviations, held still once the kink is out of reach."""
    return (gap / width).clamp(-25, 25)


def sharpened(distance: Tensor, width: Tensor) -> Tensor:
    """The logit of the smoothed step. Its later terms make the tails die faster than any spot grows."""
    return distance * (1 / 0.6 + width / 2 + distance * distance / 100)


def bump(size: Tensor, logit: Tensor) -> Tensor:
    """`size` on the kink, falling to nothing on both sides."""
    return 2 * size / ((logit / 2).exp() + (-logit / 2).exp())


def squashed(x: Tensor, scale: float) -> Tensor:
    """From -1 to 1. It levels off as a power of x, more slowly than tanh, so that far values stay apart."""
    return x / (x.square() + scale**2).sqrt()


def lasting(reversions: Tensor) -> Tensor:
    """The share of a life for which today's variance lasts: (1 - exp(-u)) / u, without expm1, which ONNX lacks."""
    half = (reversions / 2).tanh()
    return 2 * half / (1 + half) / reversions


def ageing_points(problem: Problem, n: int, rng: np.random.Generator, device: torch.device = HOST) -> Trades:
    """Trades of the domain at a later date, their spots having moved meanwhile."""
    trades = sample(problem, n, rng, edges=True, device=device)
    # Crowded at both ends: kinks are sharpest near expiry, and errors largest far from it.
    left = torch.from_numpy(problem.longest * (1.03 * rng.beta(0.7, 0.7, n) + 1e-5)).to(device)
    elapsed = (problem.longest - left).relu() * torch.from_numpy(rng.random(n)).to(device)
    spot = trades.spot.clamp(min=1e-3 * problem.spot.high) * (1.2 * shocks(trades, elapsed, rng)).exp()
    return trades.with_values(spot=spot, maturity=left)


def shocks(trades: Trades, time: Tensor, rng: np.random.Generator) -> Tensor:
    """Random log returns (n, d) over `time` (n,), without drift."""
    normals = torch.from_numpy(rng.standard_normal((*trades.spot.shape, 1))).to(time.device)
    return (trades.gbm.loadings() @ normals)[:, :, 0] * time.sqrt()[:, None]
