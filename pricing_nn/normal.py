"""The normal distribution in one, two and three dimensions."""

import math
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor


def pdf(x: Tensor) -> Tensor:
    return torch.exp(-x * x / 2) / math.sqrt(2 * math.pi)


def cdf(x: Tensor) -> Tensor:
    # torch.special.ndtr has no correct digit left of -9.
    return torch.erfc(-x / math.sqrt(2)) / 2


def scaled_cdf(exponent: Tensor, x: Tensor) -> Tensor:
    """exp(exponent) cdf(x), also where the first would overflow and the second vanish."""
    in_tail = x < -1
    depth = torch.where(in_tail, -x, 1.0)
    scaled_tail = torch.special.erfcx(depth / math.sqrt(2))
    tail = torch.where(in_tail, exponent - x * x / 2, 0.0).exp() * scaled_tail / 2
    return torch.where(in_tail, tail, torch.where(in_tail, 0.0, exponent).exp() * cdf(x))


@cache
def _legendre(n: int) -> np.ndarray:
    nodes, weights = np.polynomial.legendre.leggauss(n)
    return np.stack([(nodes + 1) / 2, weights / 2])


def unit_quadrature(n: int, like: Tensor) -> tuple[Tensor, ...]:
    """Gauss-Legendre nodes and weights on [0, 1]."""
    return torch.as_tensor(_legendre(n)).to(like).unbind()


def _owens_t(h: Tensor, a: Tensor) -> Tensor:
    h, sign, a = h.abs(), a.sign(), a.abs()
    # Quadrature is exact to rounding for a <= 1; Owen's reflection brings the rest there.
    steep = a > 1
    height, slope = torch.where(steep, a * h, h), torch.where(steep, 1 / a, a)
    nodes, weights = unit_quadrature(16, h)
    spread = 1 + (slope[..., None] * nodes).square()
    t = (torch.exp(-height[..., None].square() * spread / 2) / spread) @ weights * slope / (2 * math.pi)
    near, far = cdf(-h), cdf(-height)
    return sign * torch.where(steep, (near + far) / 2 - near * far - t, t)


def _cosine(rho: Tensor) -> Tensor:
    return ((1 - rho) * (1 + rho)).clamp(min=1e-30).sqrt()


class _Bivariate(torch.autograd.Function):
    """Owen's formula has removable singularities, so the derivatives are given by hand."""

    @staticmethod
    def forward(ctx: Any, h: Tensor, k: Tensor, rho: Tensor) -> Tensor:
        ctx.save_for_backward(h, k, rho)
        h, k = (torch.where(x.abs() < 1e-100, 1e-100, x) for x in (h, k))
        cosine = _cosine(rho)
        wedges = _owens_t(h, (k - rho * h) / (h * cosine)) + _owens_t(k, (h - rho * k) / (k * cosine))
        return ((cdf(h) + cdf(k) - (h * k < 0).to(h)) / 2 - wedges).clamp(0, 1)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        h, k, rho = ctx.saved_tensors
        cosine = _cosine(rho)
        k_given_h, h_given_k = (k - rho * h) / cosine, (h - rho * k) / cosine
        density = pdf(h) * pdf(k_given_h) / cosine
        return grad * pdf(h) * cdf(k_given_h), grad * pdf(k) * cdf(h_given_k), grad * density


def bivariate_cdf(h: Tensor, k: Tensor, rho: Tensor) -> Tensor:
    """P(X < h, Y < k) at correlation rho in [-1, 1], to about 1e-15."""
    return _Bivariate.apply(*torch.broadcast_tensors(h, k, rho))


def trivariate_cdf(h: Tensor, rho: Tensor, n_nodes: int) -> Tensor:
    """P(X < h) for h (..., 3), where rho[..., i] correlates the two variables other than i.

    Plackett's identity switches on the first variable's correlations along a line. The matrix must
    not be singular.
    """
    h, rho = torch.broadcast_tensors(h, rho)
    # The strongest correlation goes to the exact bivariate term, which leaves a smooth integral.
    order = rho.abs().argsort(-1, descending=True)
    h1, h2, h3 = h.gather(-1, order)[..., None].unbind(-2)
    r23, r13, r12 = rho.gather(-1, order)[..., None].unbind(-2)
    nodes, weights = unit_quadrature(n_nodes, h)
    t, weights = 1 - nodes**3, 3 * nodes**2 * weights  # dense near 1, where the matrix is nearest singular

    def rate(hj: Tensor, hk: Tensor, r1j: Tensor, r1k: Tensor) -> Tensor:
        a, b = t * r1j, t * r1k
        free = 1 - a * a
        determinant = free - b * b - r23 * r23 + 2 * a * b * r23
        third = (hk * free - h1 * (b - a * r23) - hj * (r23 - a * b)) / (free * determinant).sqrt()
        return r1j * torch.exp((a * h1 * hj - (h1 * h1 + hj * hj) / 2) / free) / free.sqrt() * cdf(third)

    start = (cdf(h1) * bivariate_cdf(h2, h3, r23))[..., 0]
    return start + (rate(h2, h3, r12, r13) + rate(h3, h2, r13, r12)) @ weights / (2 * math.pi)
