"""Normals in float32 from random digits, by the inverse of their distribution function."""

import math

import torch
from torch import Tensor

from pricing_nn.kernels import kernel

BITS = 24  # of a uniform number: all that float32 holds. The largest normal is then 5.4.

# Giles (2010), "Approximating the erfinv function": polynomials in single precision, highest power first.
_CENTRE = (2.81022636e-08, 3.43273939e-07, -3.5233877e-06, -4.39150654e-06, 0.00021858087, -0.00125372503,
           -0.00417768164, 0.246640727, 1.50140941)  # fmt: skip
_TAIL = (-0.000200214257, 0.000100950558, 0.00134934322, -0.00367342844, 0.00573950773, -0.0076224613,
         0.00943887047, 1.00167406, 2.83297682)  # fmt: skip


def polynomial_erfinv(x: Tensor) -> Tensor:
    """To float32's precision. The compiler vectorises this, but not `torch.erfinv`."""
    w = -torch.log((1 - x) * (1 + x))
    central = w < 5
    at = torch.where(central, w - 2.5, w.sqrt() - 3)
    total = torch.zeros_like(x)
    for centre, tail in zip(_CENTRE, _TAIL):
        total = total * at + torch.where(central, centre, tail)
    return total * x


def _inverted(digits: Tensor) -> Tensor:
    """Whole numbers below 2^BITS stand for the middles of equal cells between -1 and 1."""
    centred = digits.float().sub_(2 ** (BITS - 1)).add_(0.5).mul_(2.0 ** (1 - BITS))
    normals = polynomial_erfinv(centred) if torch.compiler.is_compiling() else centred.erfinv_()
    return normals.mul_(math.sqrt(2))


@kernel
def normals_of_words(words: Tensor) -> Tensor:
    """From random int32, one each."""
    return _inverted(words & (2**BITS - 1))


@kernel
def normals_of_pairs(blocks: Tensor, places: Tensor) -> Tensor:
    """Digits (..., blocks) and (..., places) -> (..., blocks, places), from their exclusive or."""
    return _inverted(blocks[..., None] ^ places[..., None, :])
