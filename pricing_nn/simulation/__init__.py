"""Noise, paths made from it, and averages over them."""

from pricing_nn.simulation.averaging import MAX_PATHS, average, joined, power_of_two
from pricing_nn.simulation.noise import Noise, replicates
from pricing_nn.simulation.simulator import Simulator

__all__ = ["MAX_PATHS", "Noise", "Simulator", "average", "joined", "power_of_two", "replicates"]
