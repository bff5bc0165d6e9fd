"""Classical engines, each giving a value with an error estimate."""

from pricing_nn.engines.engine import Effort, Engine
from pricing_nn.engines.selection import assign, engine_names, reference_greeks, reference_price

__all__ = ["Effort", "Engine", "assign", "engine_names", "reference_greeks", "reference_price"]
