"""The PDE residual, and Greeks."""

from pricing_nn.calculus.forward import forward_residual
from pricing_nn.calculus.greeks import autograd_greeks, autograd_vega, complete_european
from pricing_nn.calculus.pde import PriceFunction, residual
from pricing_nn.calculus.tolerances import greek_aim

__all__ = [
    "PriceFunction",
    "autograd_greeks",
    "autograd_vega",
    "complete_european",
    "forward_residual",
    "greek_aim",
    "residual",
]
