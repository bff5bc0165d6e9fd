"""The PDE residual, and Greeks."""

from pricing_nn.calculus.forward import forward_residual
from pricing_nn.calculus.greeks import (
    GREEK_OF,
    autograd_greeks,
    complete_european,
)
from pricing_nn.calculus.pde import PriceFunction, residual
from pricing_nn.calculus.tolerances import greek_aim

__all__ = [
    "GREEK_OF",
    "PriceFunction",
    "autograd_greeks",
    "complete_european",
    "forward_residual",
    "greek_aim",
    "residual",
]
