"""The legs of live trades by simulation: a live pricer's labels, and its references."""

from pricing_nn.engines.live.simulation import simulate_legs

__all__ = ["simulate_legs"]
