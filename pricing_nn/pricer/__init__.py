"""The trained product: prices, Greeks, the domain check and the file."""

from pricing_nn.pricer.classical import classical_greeks, classical_price
from pricing_nn.pricer.pricer import Pricer

__all__ = ["Pricer", "classical_greeks", "classical_price"]
